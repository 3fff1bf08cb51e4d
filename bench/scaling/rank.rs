//! One rank of a timed job: `heat` on rows of a periodic grid.

use std::time::{Duration, Instant};

use fusor::dist::{Domain, ReduceOp, Stencil, Task, World};
use fusor::prelude::*;

use crate::{Fallible, Timing};

const ROUNDS: usize = 7;
const ROUND_TIME: Duration = Duration::from_millis(40);

fn update(centre: &Array<f32>, neighbours: Array<f32>) -> Array<f32> {
    centre + 0.2 * (neighbours - 4.0 * centre)
}

fn plain_heat(u: &Array<f32>) -> Result<Array<f32>> {
    Ok(update(u, u.roll(1, 0)? + u.roll(-1, 0)? + u.roll(1, 1)? + u.roll(-1, 1)?))
}

fn block_heat(blocks: &[Array<f32>]) -> Result<Vec<Array<f32>>> {
    let u = &blocks[0];
    let vertical = u.slice(s![..-2, 1..-1])? + u.slice(s![2.., 1..-1])?;
    let neighbours = vertical + u.slice(s![1..-1, ..-2])? + u.slice(s![1..-1, 2..])?;
    Ok(vec![update(&u.slice(s![1..-1, 1..-1])?, neighbours)])
}

fn greatest(world: &World, value: f64) -> Result<f64> {
    world.all_reduce(&Device::cpu().full([], value)?, ReduceOp::Max)?.item()
}

/// Seconds for each of the `steps` of `work` on the slowest rank, when all start together.
fn time(world: &World, steps: usize, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    world.barrier()?;
    let start = Instant::now();
    work()?;
    get_active_device()?.sync()?;
    greatest(world, start.elapsed().as_secs_f64() / steps as f64)
}

/// Times the job, and in alternate rounds as many independent copies of one block.
fn measure(world: &World, [rows, columns]: [usize; 2]) -> Fallible<Timing> {
    let mut copy = Rng::new(1).uniform::<f32>([rows, columns])?;
    copy.eval()?;
    let mut shard = Domain::new(world, [rows * world.size(), columns], 0)?.shard(copy.clone())?;
    let task = Task::new("heat", Stencil::new(&[(1, 1), (1, 1)], Boundary::Wrap).star(), block_heat);
    let mut round = |steps| {
        let job = time(world, steps, || {
            shard = task.iterate(&[&shard], steps)?.remove(0);
            Ok(())
        })?;
        let copies = time(world, steps, || {
            (0..steps).try_for_each(|_| {
                copy = plain_heat(&copy)?;
                copy.eval()
            })
        })?;
        Result::<_>::Ok(Timing { job, copies })
    };
    round(3)?;
    let steps = (ROUND_TIME.as_secs_f64() / round(1)?.job).ceil() as usize;
    let rounds = (0..ROUNDS).map(|_| round(steps)).collect::<Result<Vec<_>>>()?;

    // Equal blocks make a grid whose period is one block, so the job and a copy must agree.
    let error = greatest(world, (shard.local() - &copy).abs().max(..)?.item()?.into())?;
    let tolerance = if copy.device().info().ieee { 0.0 } else { 1e-5 };
    if error.is_nan() || error > tolerance {
        return Err(format!("the distributed result is off by {error}").into());
    }
    let median = |of: fn(&Timing) -> f64| {
        let mut times: Vec<_> = rounds.iter().map(of).collect();
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    };
    Ok(Timing { job: median(|round| round.job), copies: median(|round| round.copies) })
}

/// Has rank 0 print a JSON list with a timing for each shape of block.
pub fn run(blocks: &[[usize; 2]]) -> Fallible<()> {
    let world = World::mpi()?;
    let timings = blocks.iter().map(|&block| measure(&world, block)).collect::<Fallible<Vec<_>>>()?;
    if world.rank() == 0 {
        println!("{}", serde_json::to_string(&timings)?);
    }
    Ok(())
}
