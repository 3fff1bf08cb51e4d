//! Tridiagonal systems, by elimination with exchanges of neighbouring rows. It is two loops along the rows, each over the whole batch.

use fusor_core::{DType, Result, error};

use crate::Tensor;
use crate::check::{broadcast, mismatch};
use crate::tracing::Status;
use crate::transform::repeat;

/// The diagonals and the right-hand sides lie along the last axis. `lower` and `upper` are one element shorter.
pub fn solve_tridiagonal([lower, diagonal, upper]: [&Tensor; 3], sides: &Tensor) -> Result<Tensor> {
    let (device, len) = (sides.device(), sides.shape().last().copied().unwrap_or(0));
    let mut batch = Vec::new();
    for (own, shortfall) in [(sides, 0), (diagonal, 0), (lower, 1), (upper, 1)] {
        sides.check_same_device(own)?;
        let reason = "each needs a last axis as long as the sides', less one for `lower` and `upper`";
        let (_, others) = own
            .shape()
            .split_last()
            .filter(|own| *own.0 == len.saturating_sub(shortfall))
            .ok_or_else(|| mismatch(own.shape(), sides.shape(), reason))?;
        batch = broadcast(&batch, others)?.to_vec();
    }
    let shape = [&batch[..], &[len]].concat();
    device.check_new(sides.dtype(), &shape)?;
    if shape.contains(&0) {
        return Ok(sides.zeros(sides.dtype(), &shape));
    }
    let by_rows = |own: &Tensor, start: isize| {
        Ok::<_, fusor_core::Error>(
            own.widened()
                .padded_slice(own.rank() - 1, start, len)?
                .broadcast_to(&shape)?
                .move_axis(batch.len(), 0),
        )
    };
    let first = |own: &Tensor| by_rows(own, 0)?.stretch(0, 0, 1).squeeze(&[0]);
    // The row at hand meets the next, which after the last is all 0. The one with the greater pivot is done.
    let next_rows = [by_rows(lower, 0)?, by_rows(diagonal, 1)?, by_rows(upper, 1)?, by_rows(sides, 1)?];
    let start = [first(diagonal)?, first(upper)?, first(sides)?];
    let done = repeat(device, (len, None), &start, &next_rows, &|_, own, next| {
        let own = [own[0].clone(), own[1].clone(), own[0].filled(0.0), own[2].clone()];
        let exchanges = next[0].abs().gt(own[0].abs());
        let [top, bottom] = [[&next[..], &own], [&own, &next]]
            .map(|[a, b]| Vec::from_iter(a.iter().zip(b).map(|(a, b)| exchanges.select(a, b))));
        let factor = &bottom[0] / top[0].eq(0.0).select(1.0, &top[0]);
        Ok((1..4).map(|at| &bottom[at] - &factor * &top[at]).chain(top.clone()).collect())
    })?
    .split_off(start.len());
    let has_failed = done[0].eq(0.0).any(&done[0].all_axes())?;
    let explain = |_| error::linalg(error::UNNAMED, "a matrix is singular");
    Status::of(&has_failed, &has_failed.zeros(DType::I64, &[]), explain)?.settle()?;
    let backwards = done.iter().map(|own| own.flip(&[0])).collect::<Result<Vec<_>>>()?;
    let found = repeat(
        device,
        (len, None),
        &[start[0].filled(0.0), start[0].filled(0.0)],
        &backwards,
        &|_, later, row| {
            let own = (&row[3] - &row[1] * &later[0] - &row[2] * &later[1]) / &row[0];
            Ok(vec![own.clone(), later[0].clone(), own])
        },
    )?;
    Ok(found[2].flip(&[0])?.move_axis(0, batch.len()).cast(sides.dtype()))
}
