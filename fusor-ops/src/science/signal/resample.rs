//! Changing a signal's rate by a fraction, without ever making the zeros that go between its samples.

use fusor_core::ir::Reduction;
use fusor_core::{DType, Result};

use super::Window;
use super::design::{Band, firwin};
use super::recursive::on_rows;
use crate::check::too_large;
use crate::science::{require, table};
use crate::{OutOfRange, Tensor, concat, stack};

const LARGEST_FACTOR: usize = 1 << 20;
/// Up to this many phases are each a filter of their own.
const FEW_PHASES: usize = 4;
/// More are cut into this many groups, each a matrix product, unless their weights with the zeros round them are too many.
const GROUPS: usize = 5;
const LARGEST_TABLE: usize = 1 << 20;

/// Every `up` results come from the next `down` samples, and each of those `up` *phases* has its own weights.
pub fn resample_poly(x: &Tensor, up: usize, down: usize, axis: usize) -> Result<Tensor> {
    require(up > 0, "up", "1 or more", up).and(require(down > 0, "down", "1 or more", down))?;
    let common = std::iter::successors(Some([up, down]), |&[a, b]| (b > 0).then(|| [b, a % b]))
        .last()
        .map_or(1, |pair| pair[0]);
    let (up, down) = (up / common, down / common);
    if up.max(down) > LARGEST_FACTOR {
        return Err(too_large(up.max(down), LARGEST_FACTOR as u128, "as a factor of the rate"));
    }
    let (len, half) = (x.shape()[axis].saturating_mul(up).div_ceil(down), 10 * up.max(down));
    x.device().check_new(x.dtype(), &x.shape_with(axis, &[len]))?;
    if up == down || x.is_empty() {
        return Ok(if up == down { x.clone() } else { x.zeros(x.dtype(), &x.shape_with(axis, &[len])) });
    }
    let filter = firwin(2 * half + 1, Band::Lowpass((up.max(down) as f64).recip()), Window::Kaiser(5.0))?;
    let (taps, latest) = (filter.len().div_ceil(up), |phase: usize| (phase * down + half) / up);
    let weights_of = |phase: usize| {
        let (filter, first) = (&filter, (phase * down + half) % up);
        (0..taps).rev().map(move |tap| filter.get(first + tap * up).map_or(0.0, |own| own * up as f64))
    };
    let (blocks, start) = (len.div_ceil(up), |phase: usize| latest(phase) - latest(0));
    on_rows(x, axis, &|x| {
        let (last, span) = (x.rank() - 1, start(up - 1) + taps);
        let weights = || table(x, &[up, taps], (0..up).flat_map(weights_of));
        // The samples that the results need, and some `more` before them.
        let padded = |x: &Tensor, more: usize| {
            let first = latest(0) as isize + 1 - (taps + more) as isize;
            x.padded_slice(last, first, (blocks - 1) * down + span + more)
        };
        let framed = |x: &Tensor| padded(x, 0)?.frames(span, down);
        let found = if up <= FEW_PHASES {
            let (frames, weights) = (framed(x)?, weights()?);
            let phase = |phase| {
                (frames.stretch(last + 1, start(phase), taps) * weights.stretch(0, phase, 1)).sum(&[last + 1])
            };
            stack(&Vec::from_iter(&(0..up).map(phase).collect::<Result<Vec<_>>>()?), last + 1)?
        } else if up * span <= LARGEST_TABLE {
            // A product would spread a NaN through its zero weights, so a running count finds the results that it reaches.
            let (frames, per_group) = (framed(&x.is_finite().select(x, 0.0))?, up.div_ceil(GROUPS));
            let counts = padded(&!x.is_finite(), 1)?.cast(DType::U32).cumulative(Reduction::Sum, last);
            let counts = counts.frames(span + 1, down)?;
            let starts = table(&x.positions_along(last)?, &[up], (0..up).map(|phase| start(phase) as f64))?;
            let [before, after] = [0, taps].map(|by| {
                counts.take(
                    &(&starts + by as f64).positions_below(span + 1),
                    last + 1,
                    Some(OutOfRange::Clip),
                )
            });
            // Each phase has a row, with its weights where its samples are among its group's.
            let shift = |phase: usize| start(phase) - start(phase / per_group * per_group);
            let pitch = (0..up).map(shift).fold(0, usize::max) + taps;
            let mut entries = vec![0.0; up * pitch];
            for (phase, row) in entries.chunks_mut(pitch).enumerate() {
                row[shift(phase)..].iter_mut().zip(weights_of(phase)).for_each(|(entry, own)| *entry = own);
            }
            let rows = table(x, &[up, pitch], entries)?;
            let group = |first: usize| {
                let count = per_group.min(up - first);
                let width = shift(first + count - 1) + taps;
                let weights = rows.stretch(0, first, count).stretch(1, 0, width).swap_axes(0, 1);
                frames.stretch(last + 1, start(first), width).matmul(&weights)
            };
            let groups = (0..up).step_by(per_group).map(group).collect::<Result<Vec<_>>>()?;
            before?.eq(after?).select(concat(&Vec::from_iter(&groups), last + 1)?, f64::NAN)
        } else {
            let positions = (0..up * taps).map(|at| (start(at / taps) + at % taps) as f64);
            let positions = table(&x.positions_along(last)?, &[up, taps], positions)?;
            (framed(x)?.take(&positions, last + 1, None)? * weights()?).sum(&[last + 2])?
        };
        Ok(found.reshape(&x.shape_with(last, &[blocks * up]))?.stretch(last, 0, len))
    })
}
