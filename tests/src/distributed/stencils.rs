//! Halos and tasks, against scalar loops over the whole array.

use fusor::dist::{Domain, Stencil, Task, World};
use fusor::prelude::*;

use super::{coordinates, filled, label, own, window};

/// What padding an array of `label`s axis by axis puts at `at`.
fn padded(shape: &[usize], boundaries: &[Boundary<i32>], at: &[isize]) -> i32 {
    let mut at = at.to_vec();
    for axis in (0..shape.len()).rev() {
        let last = shape[axis] as isize - 1;
        while !(0..=last).contains(&at[axis]) {
            at[axis] = match boundaries[axis] {
                Boundary::Constant(value) => return value,
                Boundary::Wrap => at[axis].rem_euclid(last + 1),
                Boundary::Reflect if last > 0 && at[axis] < 0 => -at[axis],
                Boundary::Reflect if last > 0 => 2 * last - at[axis],
                _ => at[axis].clamp(0, last),
            };
        }
    }
    label(&at)
}

fn stencil(widths: &[(usize, usize)], boundaries: &[Boundary<i32>]) -> Result<Stencil<i32>> {
    let start = Stencil::new(widths, Boundary::Edge);
    boundaries
        .iter()
        .enumerate()
        .try_fold(start, |stencil, (axis, &boundary)| stencil.boundary(axis, boundary))
}

/// Steps follow each other with no synchronisation between them.
pub fn spreading(world: &World) -> Result<()> {
    let u = filled(&Domain::new(world, [6], 0)?, |at| f32::from(at == [0]))?;
    let task = Task::new("spread", Stencil::new(&[(1, 1)], Boundary::Wrap), |u: &[Array<f32>]| {
        Ok(vec![u[0].slice(s![..-2])? + u[0].slice(s![2..])?])
    });
    let whole = task.iterate(&[&u], 3)?[0].gather(0)?.map(|whole| whole.to_vec()).transpose()?;
    assert_eq!(whole, (world.rank() == 0).then(|| vec![0.0, 3.0, 0.0, 2.0, 0.0, 3.0]));
    Ok(())
}

pub(super) fn heat_task() -> Task<f32> {
    Task::new("heat", Stencil::new(&[(1, 1), (1, 1)], Boundary::Wrap).star(), |u: &[Array<f32>]| {
        let (u, centre) = (&u[0], u[0].slice(s![1..-1, 1..-1])?);
        let neighbours = u.slice(s![..-2, 1..-1])?
            + u.slice(s![2.., 1..-1])?
            + u.slice(s![1..-1, ..-2])?
            + u.slice(s![1..-1, 2..])?;
        Ok(vec![&centre + 0.2 * (neighbours - 4.0 * &centre)])
    })
}

/// An uneven grid gives the bits of one scalar loop, on a device that keeps IEEE arithmetic.
pub fn heat(world: &World) -> Result<()> {
    let (height, width, steps) = (23, 19, 4);
    let start = |at: &[isize]| (label(at) * 37 % 101) as f32 / 7.0;
    let all = coordinates(&[height as usize, width as usize]);
    let place = |y: isize, x: isize| (y.rem_euclid(height) * width + x.rem_euclid(width)) as usize;
    let mut whole: Vec<_> = all.iter().map(|at| start(at)).collect();
    for _ in 0..steps {
        let step = |at: &Vec<isize>| {
            let u = |dy, dx| whole[place(at[0] + dy, at[1] + dx)];
            u(0, 0) + 0.2 * (u(-1, 0) + u(1, 0) + u(0, -1) + u(0, 1) - 4.0 * u(0, 0))
        };
        whole = all.iter().map(step).collect();
    }

    let domain = Domain::new(world, [height as usize, width as usize], ..)?;
    let u = heat_task().iterate(&[&filled(&domain, start)?], steps - 1)?;
    let found = heat_task().run_sync(&[&u[0]])?[0].local().to_vec()?;
    let tolerance = if get_active_device()?.info().ieee { 0.0 } else { 1e-5 };
    let wanted = own(&domain, |at| whole[place(at[0], at[1])]);
    assert!(found.iter().zip(&wanted).all(|(a, b)| (a - b).abs() <= tolerance), "{found:?}, not {wanted:?}");
    Ok(())
}

/// A lopsided box over two fields, with a boundary per axis and two outputs of another type.
pub fn box_in_3d(world: &World) -> Result<()> {
    let (shape, widths) = ([13, 11, 10], [(1, 1), (2, 0), (0, 1)]);
    let boundaries = [Boundary::Reflect, Boundary::Wrap, Boundary::Constant(-7)];
    let offsets = coordinates(&[3, 3, 2]);
    let task = Task::new("box", stencil(&widths, &boundaries)?, |blocks: &[Array<i32>]| {
        let shifted = |field: usize, by: &[isize]| {
            let span = |axis: usize| {
                let len = blocks[0].shape()[axis] - widths[axis].0 - widths[axis].1;
                by[axis] as usize..by[axis] as usize + len
            };
            blocks[field].slice(s![span(0), span(1), span(2)])
        };
        let mut sum = shifted(1, &offsets[0])?.zeros_like();
        for (weight, by) in (1..).zip(&offsets) {
            sum += shifted(0, by)? * weight;
        }
        Ok(vec![sum.cast::<u32>()?, shifted(1, &[2, 0, 1])?.cast::<u32>()?])
    });
    let read = |at: &[isize], by: &[isize]| {
        padded(&shape, &boundaries, &[0, 1, 2].map(|axis| at[axis] + by[axis] - widths[axis].0 as isize))
    };
    let domain = Domain::new(world, shape, ..)?;
    let outputs = task.run(&[&filled(&domain, label)?, &filled(&domain, |at| label(at) + 5)?])?;
    let sum =
        |at: &[isize]| (1..).zip(&offsets).map(|(weight, by)| read(at, by) * weight).sum::<i32>() as u32;
    assert_eq!(outputs[0].local().to_vec()?, own(&domain, sum));
    let corner = |at: &[isize]| if at[2] == 9 { -7_i32 as u32 } else { read(at, &[2, 0, 1]) as u32 + 5 };
    assert_eq!(outputs[1].local().to_vec()?, own(&domain, corner));
    Ok(())
}

/// Every boundary and mix of them, halos wider than a block or the domain, and empty blocks.
pub fn halos(world: &World) -> Result<()> {
    use Boundary::{Constant, Edge, Reflect, Wrap};
    let kinds = [Wrap, Edge, Reflect, Constant(-1)];
    type Layout<'a> = (&'a [usize], &'a [usize], &'a [(usize, usize)]);
    let layouts: [Layout<'_>; 8] = [
        (&[7, 5], &[0, 1], &[(2, 1), (1, 3)]),
        (&[2, 3], &[0], &[(5, 4), (1, 1)]),
        (&[20], &[0], &[(9, 0)]),
        (&[1], &[0], &[(3, 2)]),
        (&[3], &[0], &[(11, 13)]),
        (&[4, 25], &[1], &[(1, 2), (2, 1)]),
        (&[17, 16], &[0, 1], &[(0, 2), (2, 1)]),
        (&[3, 4, 5], &[0, 2], &[(1, 1), (0, 5), (2, 2)]),
    ];
    // Each layout compiles many small kernels, which only the CPU does quickly.
    let (layouts, mixes) =
        if get_active_device()?.is_cpu() { (&layouts[..], 0..16) } else { (&layouts[..1], 11..12) };
    for &(shape, split, widths) in layouts {
        let domain = Domain::new(world, shape, split)?;
        let a = filled(&domain, label)?;
        for mix in mixes.clone() {
            let boundary = |axis: usize| match kinds[[mix % 4, mix / 4, (mix + 1) % 4][axis]] {
                Constant(value) => Constant(value - axis as i32),
                other => other,
            };
            let boundaries: Vec<_> = (0..shape.len()).map(boundary).collect();
            let stencil = stencil(widths, &boundaries)?;
            let wanted: Vec<_> =
                window(&domain, widths).iter().map(|at| padded(shape, &boundaries, at)).collect();
            assert_eq!(a.with_halo(&stencil)?.to_vec()?, wanted, "{domain:?} {stencil:?}");

            // A task that reads the two farthest corners sees the same, whether it overlaps or not.
            let corners = Task::new("corners", stencil.clone(), |a: &[Array<i32>]| {
                let (mut first, mut last) = (a[0].clone(), a[0].clone());
                for (axis, &(before, after)) in widths.iter().enumerate() {
                    let len = a[0].shape()[axis] - before - after;
                    first = first.swap_axes(0, axis)?.slice(s![..len])?.swap_axes(0, axis)?;
                    last = last.swap_axes(0, axis)?.slice(s![before + after..])?.swap_axes(0, axis)?;
                }
                Ok(vec![first * 3 - last])
            });
            let wanted = own(&domain, |at| {
                let first: Vec<_> = at.iter().zip(widths).map(|(at, width)| at - width.0 as isize).collect();
                let last: Vec<_> = at.iter().zip(widths).map(|(at, width)| at + width.1 as isize).collect();
                padded(shape, &boundaries, &first) * 3 - padded(shape, &boundaries, &last)
            });
            assert_eq!(corners.run(&[&a])?[0].local().to_vec()?, wanted, "{domain:?} {stencil:?}");
        }
    }
    Ok(())
}

/// Whatever a body does, overlapping gives what one call on the block with its halo gives.
pub fn any_body(world: &World) -> Result<()> {
    let domain = Domain::new(world, [23, 19], ..)?;
    let (a, weights) = (filled(&domain, |at| label(at) * 37 % 101)?, filled(&domain, label)?);
    let stencil = Stencil::new(&[(2, 2), (2, 2)], Boundary::Reflect).boundary(1, Boundary::Constant(3))?;
    let inner = |u: &Array<i32>| u.slice(s![2..-2, 2..-2]);
    let diagonal = |u: &Array<i32>| Ok(u.slice(s![2.., 2..])? - 2 * u.slice(s![..-2, ..-2])?) as Result<_>;
    type Body<'a> = &'a dyn Fn(&Array<i32>) -> Result<Array<i32>>;
    let bodies: [Body<'_>; 9] = [
        // An array from outside, two stages, and values that vary with position.
        &|u| Ok(diagonal(&diagonal(u)?)? * weights.local()),
        &|u| Ok(inner(&u.roll(1, 0)?)? + Array::arange(0, u.shape()[1] as i32 - 4, 1)?),
        // These reach further than the stencil says.
        &|u| Ok(inner(u)? - u.wrapping_sum(..)?),
        &|u| inner(&u.wrapping_cumsum(0)?),
        &|u| inner(&u.roll(5, 1)?.flip(0)?),
        // Views, joins and reductions on the way.
        &|u| inner(&u.t().flip(1)?.roll(-2, 1)?.flip(1)?.t()),
        &|u| stack(&[&u.slice(s![4.., ..-4])?, &u.slice(s![..-4, 4..])?], -1)?.max(-1),
        &|u| {
            inner(
                &u.slice(s![1.., ..])?
                    .pad(&[(0, 1), (0, 0)], Boundary::Edge)?
                    .flatten()
                    .reshape(u.shape())?,
            )
        },
        &|u| {
            let stage = diagonal(u)?;
            stage.eval().and_then(|()| diagonal(&stage))
        },
    ];
    let count = if get_active_device()?.is_cpu() { bodies.len() } else { 1 };
    for (number, body) in bodies[..count].iter().enumerate() {
        let task = Task::new("any", stencil.clone(), |u: &[Array<i32>]| Ok(vec![body(&u[0])?]));
        let wanted = body(&a.with_halo(&stencil)?)?.to_vec()?;
        assert_eq!(task.run(&[&a])?[0].local().to_vec()?, wanted, "body {number} on {domain:?}");
    }
    Ok(())
}

/// By the counters of a device that all the ranks share, as threads do: a step moves only faces,
/// stores only its result, and compiles nothing new.
pub fn only_faces_move(world: &World) -> Result<()> {
    let (height, width, steps, device) = (64 * world.size(), 256, 10, get_active_device()?);
    let u = filled(&Domain::new(world, [height, width], 0)?, |at| at[0] as f32)?;
    let mut u = heat_task().iterate(&[&u], 2)?;
    device.sync()?;
    world.barrier()?;
    device.reset_peak();
    world.barrier()?;
    let before = device.stats();
    world.barrier()?;
    for _ in 0..steps {
        u = heat_task().run_sync(&[&u[0]])?;
    }
    let after = device.stats();
    world.barrier()?;

    let runs = (steps * world.size()) as u64;
    let faces = if world.size() == 1 || device.is_cpu() { 0 } else { runs * 2 * width as u64 * 4 };
    assert_eq!(after.bytes_downloaded - before.bytes_downloaded, faces);
    assert_eq!(after.bytes_uploaded - before.bytes_uploaded, faces);
    assert_eq!(after.kernels_compiled, before.kernels_compiled);
    let (launched, most) =
        (after.kernels_launched - before.kernels_launched, if world.size() == 1 { 1 } else { 6 });
    assert!(launched <= most * runs, "{launched} kernels in {runs} runs");
    let (peak, result) = (after.bytes_peak - before.bytes_live, (height * width * 4) as u64);
    // Of four ranks, not one may hold a copy of its block.
    assert!(peak <= result * 5 / 4, "{peak} bytes for a result of {result}");
    Ok(())
}
