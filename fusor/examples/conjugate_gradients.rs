//! Solves Poisson's equation on a square with fixed edges by conjugate gradients.
//!
//! The matrix is never built: multiplying by it is a stencil. The step lengths are 0-d arrays that
//! stay on the device, so the loop waits only when it reads the residual.

use std::time::Instant;

use fusor::linalg;
use fusor::prelude::*;

const SIDE: usize = 256;
const TOLERANCE: f32 = 1e-6;
const MOST_ITERATIONS: usize = 10 * SIDE;
const ITERATIONS_PER_READ: usize = 50;

type Grid = Array<f32>;

/// Minus the five-point Laplacian, with zeros beyond the edges.
fn stencil(u: &Grid) -> Result<Grid> {
    let padded = u.pad(&[(1, 1), (1, 1)], Boundary::Constant(0.0))?;
    let vertical = padded.slice(s![..-2, 1..-1])? + padded.slice(s![2.., 1..-1])?;
    let horizontal = padded.slice(s![1..-1, ..-2])? + padded.slice(s![1..-1, 2..])?;
    Ok(4.0 * u - vertical - horizontal)
}

/// The `x` for which `multiply(x)` is `b`, where `multiply` is symmetric and positive definite. It
/// is `None` if the iterations run out.
fn conjugate_gradients(multiply: impl Fn(&Grid) -> Result<Grid>, b: &Grid) -> Result<Option<Grid>> {
    let (mut x, mut residual, mut direction) = (b.zeros_like(), b.clone(), b.clone());
    let mut squared = residual.square().sum(..)?;
    let initial = squared.item()?;
    for iteration in 1..=MOST_ITERATIONS {
        let image = multiply(&direction)?;
        let step = &squared / (&direction * &image).sum(..)?;
        x += &step * &direction;
        residual -= step * image;
        let next = residual.square().sum(..)?;
        direction = &residual + &next / squared * direction;
        squared = next;

        if iteration % ITERATIONS_PER_READ == 0 {
            let relative = (squared.item()? / initial).sqrt();
            println!("iteration {iteration:4}: relative residual {relative:.2e}");
            if relative < TOLERANCE {
                return Ok(Some(x));
            }
        }
    }
    Ok(None)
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
