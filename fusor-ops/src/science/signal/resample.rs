//! Changing a signal's rate by a fraction, without ever making the zeros that go between its samples.

use fusor_core::Result;

use super::Window;
use super::design::{Band, firwin};
use super::recursive::on_rows;
use crate::check::too_large;
use crate::science::{require, table};
use crate::{Tensor, concat, stack};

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
    let weight = |at: usize| {
        filter
            .get((at / taps * down + half) % up + (taps - 1 - at % taps) * up)
            .map_or(0.0, |own| own * up as f64)
    };
    let (blocks, start) = (len.div_ceil(up), |phase: usize| latest(phase) - latest(0));
    on_rows(x, axis, &|x| {
        let (last, span) = (x.rank() - 1, start(up - 1) + taps);
        let weights = || table(x, &[up, taps], (0..up * taps).map(weight));
        let framed = |x: &Tensor| {
            x.padded_slice(last, latest(0) as isize + 1 - taps as isize, (blocks - 1) * down + span)?
                .frames(span, down)
        };
        let found = if up <= FEW_PHASES {
            let (frames, weights) = (framed(x)?, weights()?);
            let phase = |phase| {
                (frames.stretch(last + 1, start(phase), taps) * weights.stretch(0, phase, 1)).sum(&[last + 1])
            };
            stack(&Vec::from_iter(&(0..up).map(phase).collect::<Result<Vec<_>>>()?), last + 1)?
        } else if up * span <= LARGEST_TABLE {
            // A product would spread a NaN through its zero weights, so another one finds the results that it reaches.
            let frames = [framed(&x.is_finite().select(x, 0.0))?, framed(&(!x.is_finite()).cast(x.dtype()))?];
            let group = |first: usize| {
                let count = up.div_ceil(GROUPS).min(up - first);
                let width = start(first + count - 1) - start(first) + taps;
                let tap = |at: usize| {
                    (start(first) + at / count)
                        .checked_sub(start(first + at % count))
                        .filter(|&tap| tap < taps)
                };
                let times = |frames: &Tensor, entry: &dyn Fn(usize) -> f64| {
                    let entries = (0..width * count)
                        .map(|at| tap(at).map_or(0.0, |tap| entry((first + at % count) * taps + tap)));
                    frames.stretch(last + 1, start(first), width).matmul(&table(x, &[width, count], entries)?)
                };
                Ok(times(&frames[1], &|_| 1.0)?.gt(0.0).select(f64::NAN, times(&frames[0], &weight)?))
            };
            let groups = (0..up).step_by(up.div_ceil(GROUPS)).map(group).collect::<Result<Vec<_>>>()?;
            concat(&Vec::from_iter(&groups), last + 1)?
        } else {
            let positions = (0..up * taps).map(|at| (start(at / taps) + at % taps) as f64);
            let positions = table(&x.positions_along(last)?, &[up, taps], positions)?;
            (framed(x)?.take(&positions, last + 1, None)? * weights()?).sum(&[last + 2])?
        };
        Ok(found.reshape(&x.shape_with(last, &[blocks * up]))?.stretch(last, 0, len))
    })
}
