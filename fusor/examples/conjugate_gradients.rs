//! Solves Poisson's equation on a square with fixed edges by conjugate gradients.
//!
//! The matrix is never built: multiplying by it is a stencil. The whole iteration is a `while_loop`,
//! so its step is planned once, and the test for convergence runs on the device.

use std::time::Instant;

use fusor::prelude::*;
use fusor::{Tree, linalg, while_loop};

const SIDE: usize = 256;
const TOLERANCE: f32 = 1e-6;
const MOST_ITERATIONS: usize = 10 * SIDE;

type Grid = Array<f32>;

/// Minus the five-point Laplacian, with zeros beyond the edges.
fn stencil(u: &Grid) -> Result<Grid> {
    let padded = u.pad(&[(1, 1), (1, 1)], Boundary::Constant(0.0))?;
    let vertical = padded.slice(s![..-2, 1..-1])? + padded.slice(s![2.., 1..-1])?;
    let horizontal = padded.slice(s![1..-1, ..-2])? + padded.slice(s![1..-1, 2..])?;
    Ok(4.0 * u - vertical - horizontal)
}

#[derive(Clone, Tree)]
struct Search {
    x: Grid,
    residual: Grid,
    direction: Grid,
    /// The residual's squared length, which is 0-d.
    squared: Array<f32>,
}

/// The `x` for which `multiply(x)` is `b`, where `multiply` is symmetric and positive definite. It
/// is `None` if the iterations run out.
fn conjugate_gradients(multiply: impl Fn(&Grid) -> Result<Grid> + Sync, b: &Grid) -> Result<Option<Grid>> {
    let start =
        Search { x: b.zeros_like(), residual: b.clone(), direction: b.clone(), squared: b.square().sum(..)? };
    let goal = TOLERANCE * TOLERANCE * &start.squared;
    let improve = |Search { x, residual, direction, squared }| {
        let image = multiply(&direction)?;
        let step = &squared / (&direction * &image).sum(..)?;
        let (x, residual) = (x + &step * &direction, residual - step * image);
        let next = residual.square().sum(..)?;
        Ok(Search { x, direction: &residual + &next / squared * direction, residual, squared: next })
    };
    let (end, iterations) = while_loop(MOST_ITERATIONS, &start, |now| now.squared.gt(&goal), improve)?;
    let relative = (&end.squared / start.squared).sqrt().item()?;
    println!("{} iterations: relative residual {relative:.2e}", iterations.item()?);
    Ok(end.squared.le(&goal)?.item()?.then_some(end.x))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("{SIDE} × {SIDE} unknowns on {}", get_active_device()?.info());
    // Starting from an answer lets the error be measured.
    let answer = Rng::new(7).normal::<f32>([SIDE, SIDE])?;
    let start = Instant::now();
    let x = conjugate_gradients(stencil, &stencil(&answer)?)?.ok_or("the iteration did not converge")?;
    let error = linalg::norm(&(x - &answer), ..)? / linalg::norm(&answer, ..)?;
    println!("relative error {:.2e}, in {:.2?}", error.item()?, start.elapsed());
    Ok(())
}
