//! Chains of stencils, in the tiles that a device really picks. `programs/chains.rs` tries many more, in tiny ones.

use fusor::iterate;

use crate::prelude::*;
use crate::programs::chains::check_seed;

pub const CASES: &[Case] = cases![
    most_random_stencils_are_chained,
    large_grids_take_several_steps_in_a_pass,
    a_chain_gives_way_when_memory_is_short,
];

type Grid = Array<f32>;

fn require_chains(cx: &Context) -> Outcome {
    if cx.device().is_cpu() { Ok(()) } else { skip("only the CPU runs chains") }
}

/// Otherwise the fuzzer would pass without testing any.
fn most_random_stencils_are_chained(cx: &Context) -> Outcome {
    require_chains(cx)?;
    let chained = (0..60).map(check_seed).collect::<Result<Vec<_>, _>>().map_err(Stop::Failed)?;
    ensure!(chained.iter().filter(|&&own| own).count() >= 25, "{chained:?}");
    Ok(())
}

fn heat(u: Grid) -> Result<Grid> {
    let sum = (0..u.ndim())
        .try_fold(u.clone(), |sum, axis| Ok::<_, Error>(sum + u.roll(1, axis)? + u.roll(-1, axis)?))?;
    Ok(sum * ((1 + 2 * u.ndim()) as f32).recip())
}

fn with_walls(mut u: Grid) -> Result<Grid> {
    let sides = u.slice(s![2.., 1..-1])?
        + u.slice(s![..-2, 1..-1])?
        + u.slice(s![1..-1, 2..])?
        + u.slice(s![1..-1, ..-2])?;
    u.assign(s![1..-1, 1..-1], sides * 0.25)?;
    u.assign(s![0], u.slice(s![1])?)?;
    u.assign(s![.., -1], 1.0).map(|()| u)
}

fn large_grids_take_several_steps_in_a_pass(cx: &Context) -> Outcome {
    require_chains(cx)?;
    const STEPS: usize = 12;
    let (line, square, cube) = (&[1 << 25][..], &[5801, 5799][..], &[323, 321, 325][..]);
    for (shape, step) in [(line, heat as fn(Grid) -> _), (square, heat), (square, with_walls), (cube, heat)] {
        let (start, bytes) = (Rng::new(1).uniform::<f32>(shape)?, 4 * shape.iter().product::<usize>() as u64);
        start.eval()?;
        let expected =
            (0..STEPS).try_fold(start.clone(), |u, _| step(u).and_then(|u| u.eval().map(|()| u)))?;
        for is_compiled in [false, true] {
            let run = || {
                if is_compiled {
                    iterate(STEPS, &start, |u, _| step(u))
                } else {
                    (0..STEPS).try_fold(start.clone(), |u, _| step(u))
                }
            };
            let (found, counts) = cx.count(|| Ok(run().and_then(|u| u.eval().map(|()| u))?))?;
            ensure!(
                counts.launched <= STEPS as u64 / 2 && counts.peak <= 2 * bytes + bytes / 4,
                "{shape:?}: {counts:?}"
            );
            ensure!(found.eq(&expected)?.all(..)?.item()?, "{shape:?} has other bits");
        }
    }
    Ok(())
}

/// One at a time, the steps of a wave are written over its two fields. A chain needs two more.
fn a_chain_gives_way_when_memory_is_short(cx: &Context) -> Outcome {
    require_chains(cx)?;
    let device = cx.device();
    let run = |spare: Option<u64>| {
        let [mut height, mut before] =
            [1, 2].map(|seed| Rng::new(seed).uniform::<f32>([4096, 4096]).expect("it is only recorded"));
        device.resolve_batch(&[&height, &before])?;
        device.set_memory_limit(spare.map_or(u64::MAX, |spare| device.stats().bytes_live + spare));
        for _ in 0..6 {
            let around =
                height.roll(1, 0)? + height.roll(-1, 0)? + height.roll(1, 1)? + height.roll(-1, 1)?;
            (height, before) = (around * 0.5 - before, height);
        }
        let evaluated = device.resolve_batch(&[&height, &before]);
        device.set_memory_limit(u64::MAX);
        evaluated.map(|()| height)
    };
    ensure!(run(Some(80 << 20))?.eq(run(None)?)?.all(..)?.item()?);
    Ok(())
}
