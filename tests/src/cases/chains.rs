//! Chains of stencils, in the tiles that a device really picks. `programs/chains.rs` tries many more, in tiny ones.

use fusor::iterate;

use crate::harness::tiles;
use crate::prelude::*;
use crate::programs::chains::check_seed;

pub const CASES: &[Case] = cases![
    most_random_stencils_are_chained,
    large_grids_take_several_steps_in_a_pass,
    a_chain_gives_way_when_memory_is_short,
];

type Grid = Array<f32>;

/// Otherwise the fuzzer would pass without testing any.
fn most_random_stencils_are_chained(cx: &Context) -> Outcome {
    tiles::prepared(cx, || {
        let (device, count) = (cx.device(), cx.size(24, 60));
        let chained = (0..count)
            .map(|seed| check_seed(seed, &device))
            .collect::<Result<Vec<_>, _>>()
            .map_err(Stop::Failed)?;
        ensure!(chained.iter().filter(|&&own| own).count() as u64 >= count * 5 / 12, "{chained:?}");
        Ok(())
    })
}

/// Bit for bit, except where a compiler may contract.
fn are_same(found: &Grid, expected: &Grid) -> Result<bool> {
    let tolerance = if found.device().info().ieee { 0.0 } else { 1e-4 };
    (found - expected).abs().le(tolerance)?.all(..)?.item()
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
    if !cx.device().is_cpu() {
        cx.require_large()?;
    }
    const STEPS: usize = 12;
    let (line, square, cube) = (&[1 << 25][..], &[5791, 5789][..], &[321, 319, 325][..]);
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
            ensure!(are_same(&found, &expected)?, "{shape:?} has other values");
        }
    }
    Ok(())
}

/// One at a time, the steps of a wave are written over its two fields. A chain needs two more.
fn a_chain_gives_way_when_memory_is_short(cx: &Context) -> Outcome {
    if !cx.device().is_cpu() {
        cx.require_large()?;
    }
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
    ensure!(are_same(&run(Some(80 << 20))?, &run(None)?)?);
    Ok(())
}
