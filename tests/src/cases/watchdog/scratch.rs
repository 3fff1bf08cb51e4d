//! A reduction of a broadcast takes little memory, however large the broadcast.

use fusor_core::ir::Task;

use super::recorder::{Recorder, stored, task_of, with_planner};
use crate::prelude::*;

type A = Array<f32>;

/// The most that any of these may take: 32 MiB for a first stage, and a little for later ones.
const SMALL: usize = 36 << 20;

fn scratch(task: &Task, gpu: &Recorder) -> Outcome<usize> {
    Ok(fusor_gpu::generate(task, &gpu.capabilities)?.scratch.iter().sum())
}

fn gpus() -> [Recorder; 3] {
    [Recorder::integrated(), Recorder::discrete(), Recorder::nvidia()]
}

pub fn no_reduction_of_a_broadcast_takes_much_scratch(cx: &Context) -> Outcome {
    const N: usize = 300_000;
    const PAIRS: [[&[usize]; 2]; 8] = [
        [&[N, 1], &[N]],
        [&[30_000_000, 1], &[5000]],
        [&[2000, 1], &[100_000_000]],
        [&[5_000_001, 1], &[5_000_001]],
        [&[N, 1, 3], &[N, 3]],
        [&[4096, 1, 30_000], &[4096, 30_000]],
        [&[4096, 30_000, 1], &[30_000, 4096]],
        [&[1024, 1, 1024, 1], &[1024, 1, 1024]],
    ];
    with_planner(cx, || {
        let points = stored(&[N, 3])?;
        let farthest = task_of((points.expand_dims(1)? - &points).square().sum(-1)?.sqrt().max(1))?;
        let banded = task_of(banded(&stored(&[DEPTH, 1, SIDE, 1])?, &stored(&[DEPTH, 1, SIDE])?))?;
        for gpu in gpus() {
            assert_eq!(scratch(&farthest, &gpu)?, 0);
            let dispatches = fusor_gpu::generate(&banded, &gpu.capabilities)?.dispatches;
            ensure!(dispatches.len() > 2, "{} is one band", dispatches[0].name);
        }
        let mut tasks = Vec::new();
        for [left, right] in PAIRS {
            let (left, right) = (stored(left)?, stored(right)?);
            let (gaps, rank) = (|| &left - &right, left.shape().len() as i32);
            for set in 1..1 << rank {
                let axes: Vec<i32> = (0..rank).filter(|axis| set >> axis & 1 == 1).collect();
                tasks.extend([task_of(gaps().max(&axes[..]))?, task_of(gaps().sin().sum(&axes[..]))?]);
            }
            for axis in 0..rank {
                tasks.push(task_of(gaps().argmin(axis))?);
            }
        }
        let line = || stored(&[50_000]);
        let cube = line()?.reshape([50_000, 1, 1])? * line()?.expand_dims(1)? - line()?;
        tasks.push(task_of(cube.sin().sum(..))?);
        // Two passes over long rows, which NVIDIA's workgroups share.
        let rows = stored(&[2000, 1, 100_000])? - stored(&[500, 100_000])?;
        tasks.push(task_of((&rows - rows.max(Keep(2))?).sum(2))?);
        for (task, gpu) in tasks.iter().flat_map(|task| gpus().map(|gpu| (task, gpu))) {
            let bytes = scratch(task, &gpu)?;
            // A single result may also take a word for each coordinate of one axis.
            let Task::Rows(program, geometry) = task else { return fail(task) };
            let axis = if program.row_axes == 0 { 4 * geometry.extents[0] } else { 0 };
            ensure!(bytes <= SMALL + axis, "{task} takes {bytes} bytes");
        }
        Ok(())
    })
}

fn stored_from(values: Vec<f32>, shape: &[usize]) -> Result<A> {
    let array = Array::from_vec(values, shape)?;
    array.eval().map(|()| array)
}

pub fn all_pairs_take_little_memory(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    let n = if cx.device().is_gpu() { cx.size(9001, 300_000) } else { 9001 };
    let x = stored_from((0..n).map(|i| i as f32).collect(), &[n])?;
    let gaps = || Ok::<_, Error>((x.expand_dims(1)? - &x).abs());
    let (farthest, position) = (gaps()?.max(1)?, gaps()?.argmin(0)?);
    let ((), counts) = cx.count(|| Ok(farthest.eval().and_then(|()| position.eval())?))?;
    ensure!(counts.peak <= 64 * n as u64, "{counts:?}");
    check_equal(&farthest, &[n], &(0..n).map(|i| i.max(n - 1 - i) as f32).collect::<Vec<_>>())?;
    check_equal(&position, &[n], &(0..n as u32).collect::<Vec<_>>())
}

/// Equal terms are the worst for a serial sum, since every addition rounds the same way.
pub fn long_loops_keep_sums_accurate(cx: &Context) -> Outcome {
    if cx.device().is_cpu() {
        return skip("for GPUs");
    }
    cx.require_real_driver()?;
    let (rows, columns) = (cx.size(256, 8192), 2_000_000);
    let terms: Vec<f32> = (0..rows).map(|row| 0.1 + row as f32 / rows as f32).collect();
    let expected: Vec<f64> = terms.iter().map(|&term| f64::from(term) * columns as f64).collect();
    let sums = (stored_from(terms, &[rows, 1])? * stored_from(vec![1.0; columns], &[columns])?).sum(1)?;
    check_close(&sums, &[rows], &expected, 2e-6)
}

const SIDE: usize = 2001;
const DEPTH: usize = 300;

/// Many rows, each of which several workgroups share.
fn banded(left: &A, right: &A) -> Result<A> {
    (left.roll(5, 2)? + right.roll(5, 2)?).max([0, 1])
}

pub fn bands_of_rows_are_right(cx: &Context) -> Outcome {
    if cx.device().is_cpu() {
        return skip("for GPUs");
    }
    cx.require_large()?;
    let (side, depth) = (SIDE, DEPTH);
    let table = |of: fn(usize, usize) -> usize| (0..side * depth).map(move |i| of(i % side, i / side) as f32);
    let left = stored_from(table(|i, k| i + k).collect(), &[depth, 1, side, 1])?;
    let right = stored_from(table(|j, l| 3 * j + l).collect(), &[depth, 1, side])?;
    let greatest = banded(&left, &right)?;
    let first_stages = greatest.explain().matches("kernel: reduce in parts").count();
    ensure!(first_stages > 1, "{first_stages} bands");
    let ((), counts) = cx.count(|| Ok(greatest.eval()?))?;
    ensure!(counts.peak as usize <= SMALL + 8 * side * side, "{counts:?}");
    let rolled = |i: usize| (i + side - 5) % side;
    let expected =
        (0..side * side).map(|i| (rolled(i / side) + 3 * rolled(i % side) + 2 * (depth - 1)) as f32);
    check_equal(&greatest, &[side, side], &expected.collect::<Vec<_>>())
}
