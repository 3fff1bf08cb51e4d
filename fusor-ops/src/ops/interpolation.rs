//! Piecewise linear interpolation: a search finds the two points around each `x`, and a line joins them.

use fusor_core::Result;

use super::check::{broadcast, mismatch};
use crate::{Side, Tensor};

pub fn interp(x: &Tensor, xp: &Tensor, fp: &Tensor) -> Result<Tensor> {
    xp.check_same_device(fp)?;
    if matches!(xp.shape(), [] | [.., 0]) || xp.shape().last() != fp.shape().last() {
        return Err(mismatch(xp.shape(), fp.shape(), "both need as many points, at least one"));
    }
    let passed = xp.searchsorted(x, Side::Right)?;
    let shape = broadcast(passed.shape(), &fp.shape_with(fp.rank() - 1, &[1]))
        .map_err(|_| mismatch(x.shape(), fp.shape(), "the axes before the last must broadcast"))?;

    // A gather stops at the last point, so beyond either end both neighbours are the same point.
    let after = passed.with_rank(shape.len())?;
    let before = after.maximum(1.0) - 1.0;
    let at = |points: &Tensor, position| {
        points.with_rank(shape.len())?.gather(shape.len() - 1, position).map(|value| value.widened())
    };
    let (x0, x1, f0, f1) = (at(xp, &before)?, at(xp, &after)?, at(fp, &before)?, at(fp, &after)?);
    // An infinite height would make NaN, where the line is infinite too.
    let (wide, is_infinite) = (x.widened(), f0.is_infinite() | f1.is_infinite());
    let sloped = is_infinite.select(&f0 + &f1, along_line(&wide, [&x0, &x1], [&f0, &f1]));
    let value = wide.is_nan().select(&wide, (x0.eq(&x1) | wide.eq(&x0)).select(&f0, sloped));
    let value = value.differentiated_as(|| {
        (&f1 - &f0) * x0.eq(&x1).select(0.0, &wide - &x0) / x0.eq(&x1).select(1.0, &x1 - &x0) + &f0
    });
    value.cast(x.dtype()).reshape(if xp.rank().max(fp.rank()) == 1 { x.shape() } else { &shape })
}

/// The height at `x` of the line between two points.
fn along_line(x: &Tensor, [x0, x1]: [&Tensor; 2], [f0, f1]: [&Tensor; 2]) -> Tensor {
    // Huge ends are halved, so that their differences do not overflow.
    let share = |difference: Tensor| difference.is_infinite().select(0.5, difference.constant(1.0));
    let (across, up) = (share(x1 - x0), share(f1 - f0));
    let ([x, x0, x1], [f0, f1]) = ([x, x0, x1].map(|x| x * &across), [f0, f1].map(|f| f * &up));
    // From the further end, a huge height there would absorb a small one here.
    let (from_first, from_second) = (&x - &x0, x - &x1);
    let is_second_nearer = from_second.abs().lt(from_first.abs());
    let (run, start) = (is_second_nearer.select(from_second, from_first), is_second_nearer.select(&f1, &f0));

    let (rise, width) = (f1 - f0, x1 - x0);
    let slope = &rise / &width;
    let is_normal = slope.is_finite() & slope.abs().ge(slope.by_width(f32::MIN_POSITIVE, f64::MIN_POSITIVE));
    (is_normal.select(slope * &run, run / width * rise) + start) / up
}
