//! Conjugate gradients over MPI ranks: `mpirun -n N cg_mpi [SIDE]`.
//!
//! Solves Poisson's equation on the unit square, zero on its edges, for a right-hand side whose
//! solution is known. The matrix is a stencil, and the dot products are reductions over the ranks.

use std::process::ExitCode;

use fusor::dist::{Domain, ReduceOp, Shard, Stencil, Task, World};
use fusor::prelude::*;

const TOLERANCE: f64 = 1e-10;

/// The five-point negative Laplacian, times the square of the spacing.
fn laplacian(blocks: &[Array<f64>]) -> Result<Vec<Array<f64>>> {
    let u = &blocks[0];
    let vertical = u.slice(s![..-2, 1..-1])? + u.slice(s![2.., 1..-1])?;
    let horizontal = u.slice(s![1..-1, ..-2])? + u.slice(s![1..-1, 2..])?;
    Ok(vec![4.0 * u.slice(s![1..-1, 1..-1])? - vertical - horizontal])
}

/// Solves `matrix x = b`, and counts the iterations.
fn solve(matrix: &Task<f64>, b: &Shard<f64>, most_iterations: usize) -> Result<(Array<f64>, usize)> {
    let domain = b.domain();
    let dot =
        |a: &Array<f64>, b: &Array<f64>| domain.world().all_reduce(&(a * b).sum(..)?, ReduceOp::Sum)?.item();
    let (mut x, mut r, mut p) = (b.local().zeros_like(), b.local().clone(), b.clone());
    let mut residual = dot(&r, &r)?;
    let enough = residual * TOLERANCE * TOLERANCE;
    let mut iterations = 0;
    // Every rank has the same bits of the residual, so all leave the loop together.
    while residual > enough && iterations < most_iterations {
        let q = matrix.run(&[&p])?.remove(0);
        let alpha = residual / dot(p.local(), q.local())?;
        x += alpha * p.local();
        r -= alpha * q.local();
        let next = dot(&r, &r)?;
        p = domain.shard(&r + next / residual * p.local())?;
        (residual, iterations) = (next, iterations + 1);
    }
    Ok((x, iterations))
}

/// Whether the solver finds the known solution on `side` by `side` points.
fn run(world: &World, side: usize) -> Result<bool> {
    let domain = Domain::new(world, [side, side], ..)?;
    let coordinates = |axis: usize| {
        let first = domain.local_offset()[axis] as f64 + 1.0;
        let points = Array::arange(first, first + domain.local_shape()[axis] as f64, 1.0);
        points.map(|points| points / (side as f64 + 1.0))
    };
    let (y, x) = (coordinates(0)?.expand_dims(1)?, coordinates(1)?);
    let known = domain.shard(&x * (1.0 - &x) * &y * (1.0 - &y) * (3.0 * &x * &y).exp())?;

    let stencil = Stencil::new(&[(1, 1), (1, 1)], Boundary::Constant(0.0)).star();
    let matrix: Task<f64> = Task::new("laplacian", stencil, laplacian);
    let (found, iterations) = solve(&matrix, &matrix.run(&[&known])?[0], 10 * side)?;

    let distance = Task::new("distance", Stencil::none(), |a: &[Array<f64>]| Ok(vec![(&a[0] - &a[1]).abs()]));
    let error = distance.reduce(&[&domain.shard(found)?, &known], ReduceOp::Max)?[0];
    if world.rank() == 0 {
        let grid = domain.grid();
        println!(
            "{side} x {side} points in {grid:?} blocks: {iterations} iterations, largest error {error:.1e}"
        );
    }
    Ok(error < 1e-7)
}

fn main() -> Result<ExitCode, String> {
    let world = World::mpi().map_err(|error| error.to_string())?;
    let side = std::env::args().nth(1).map_or(Some(256), |side| side.parse().ok()).filter(|&side| side > 0);
    let failure = match side.map(|side| run(&world, side)) {
        Some(Ok(true)) => return Ok(ExitCode::SUCCESS),
        Some(Ok(false)) => "the solver did not converge".to_owned(),
        Some(Err(error)) => error.to_string(),
        None => "usage: mpirun -n N cg_mpi [SIDE], with a SIDE of 1 or more".to_owned(),
    };
    if world.rank() == 0 {
        eprintln!("cg_mpi: {failure}");
    }
    Ok(ExitCode::FAILURE)
}
