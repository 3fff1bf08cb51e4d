//! A long loop that draws a progress bar, and stops when its time is up.
//!
//! It grows Gray and Scott's spots: two chemicals that diffuse and react on a periodic grid.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use fusor::prelude::*;
use fusor::{Tree, iterate_with};

const SIDE: usize = 256;
const STEPS: usize = 20_000;
const TIME_LIMIT: Duration = Duration::from_secs(30);
const BAR_WIDTH: usize = 40;
const FEED: f32 = 0.035;
const KILL: f32 = 0.06;

#[derive(Clone, Tree)]
struct Chemicals {
    food: Array<f32>,
    feeder: Array<f32>,
}

fn laplacian(a: &Array<f32>) -> Result<Array<f32>> {
    Ok(a.roll(1, 0)? + a.roll(-1, 0)? + a.roll(1, 1)? + a.roll(-1, 1)? - 4.0 * a)
}

fn step(Chemicals { food, feeder }: Chemicals, _: &Array<u32>) -> Result<Chemicals> {
    let eaten = &food * feeder.square();
    Ok(Chemicals {
        food: 0.16 * laplacian(&food)? - &eaten + FEED * (1.0 - &food) + food,
        feeder: 0.08 * laplacian(&feeder)? + eaten - (FEED + KILL) * &feeder + feeder,
    })
}

fn main() -> Result<()> {
    let mut feeder = Array::zeros([SIDE, SIDE])?;
    feeder.assign(s![120..136, 120..136], 0.5 * Rng::new(7).uniform::<f32>([16, 16])?)?;
    let (seeded, start) = (Chemicals { food: 1.0 - &feeder, feeder }, Instant::now());
    let (grown, steps) = iterate_with(STEPS, &seeded, step, |steps, _| {
        eprint!("\r[{:BAR_WIDTH$}] {steps} of {STEPS}", "#".repeat(BAR_WIDTH * steps / STEPS));
        if start.elapsed() < TIME_LIMIT { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    eprintln!();
    let share = grown.feeder.gt(0.2)?.cast::<f32>()?.mean(..)?.item()?;
    println!(
        "after {steps} steps and {:.2?}, spots cover {:.0}% of the grid",
        start.elapsed(),
        100.0 * share
    );
    Ok(())
}
