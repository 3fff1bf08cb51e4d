//! Slopes, integrals and polynomials of samples, and NumPy's other small tools.

use fusor_core::ir::part_of;
use fusor_core::{DType, Result};

use super::{require, require_all};
use crate::check::{check_positions, checked_len, invalid, mismatch};
use crate::{Tensor, axis_of, concat, line, stack};

/// The gaps between the samples of `y` along `axis`, from one spacing or from their coordinates.
fn gaps(y: &Tensor, spacing: &Tensor, axis: usize) -> Result<Tensor> {
    let len = y.shape()[axis];
    y.check_same_device(spacing)?;
    match spacing.shape() {
        [] => spacing.widened().broadcast_to(&line(y.rank(), axis, len.saturating_sub(1))),
        &[own] if own == len => {
            spacing.widened().diff(1, 0).reshape(&line(y.rank(), axis, len.saturating_sub(1)))
        }
        other => Err(mismatch(
            y.shape(),
            other,
            "give one spacing, or a coordinate for each sample along the axis",
        )),
    }
}

pub fn gradient(y: &Tensor, spacing: &Tensor, axis: usize) -> Result<Tensor> {
    let (len, wide) = (y.shape()[axis], y.widened());
    require(len >= 2, "axis", "2 or more long", len)?;
    let (gaps, inner) = (gaps(y, spacing, axis)?, |x: &Tensor, start| x.stretch(axis, start, len - 2));
    let slopes = wide.diff(1, axis) / &gaps;
    let middle = if spacing.rank() == 0 {
        (inner(&wide, 2) - inner(&wide, 0)) / (spacing.widened() * 2.0)
    } else {
        // The slope of the parabola through three samples, in which the nearer neighbour counts for more.
        (inner(&slopes, 0) * inner(&gaps, 1) + inner(&slopes, 1) * inner(&gaps, 0))
            / (inner(&gaps, 0) + inner(&gaps, 1))
    };
    Ok(concat(&[&slopes.stretch(axis, 0, 1), &middle, &slopes.stretch(axis, len - 2, 1)], axis)?
        .cast(y.dtype()))
}

pub fn trapezoid(y: &Tensor, spacing: &Tensor, axis: usize) -> Result<Tensor> {
    let (gaps, wide) = (gaps(y, spacing, axis)?, y.widened());
    let [left, right] = [0, y.shape()[axis].min(1)].map(|start| wide.stretch(axis, start, gaps.len()));
    ((left + right) * (gaps * 0.5)).sum(&[axis])?.cast(y.dtype()).squeeze(&[axis])
}

pub fn polyval(coefficients: &Tensor, x: &Tensor) -> Result<Tensor> {
    x.check_same_device(coefficients)?;
    require(
        coefficients.rank() == 1,
        "coefficients",
        "1-d",
        format_args!("of shape {:?}", coefficients.shape()),
    )?;
    let (wide, all) = (x.widened(), coefficients.widened());
    let mut terms = (0..all.len()).map(|at| all.stretch(0, at, 1).reshape(&[]));
    let first = terms.next().unwrap_or_else(|| Ok(wide.filled(0.0)))?;
    terms
        .try_fold(first, |sum, next| next.map(|next| sum * &wide + next))?
        .cast(x.dtype())
        .broadcast_to(x.shape())
}

pub fn polyfit(x: &Tensor, y: &Tensor, degree: usize) -> Result<Tensor> {
    if x.rank() != 1 || !(1..=2).contains(&y.rank()) || y.shape()[0] != x.len() {
        return Err(mismatch(
            x.shape(),
            y.shape(),
            "`x` must be 1-d, and `y` have an element or a row for each of its elements",
        ));
    }
    require(degree < x.len(), "degree", "less than the number of samples", degree)?;
    let powers = Vec::from_iter((0..=degree).rev().map(|power| x.widened().powi(power as i128)));
    let powers = stack(&Vec::from_iter(&powers), 1)?;
    // Columns of one length keep the small ones from passing for roundings.
    let lengths = powers.norm(&[0], 2.0)?.stop_gradient();
    let lengths = lengths.eq(0.0).select(1.0, &lengths);
    let [fit, ..] = (powers / &lengths).lstsq(&y.widened(), None)?;
    Ok((fit / lengths.reshape(&line(y.rank(), 0, degree + 1))?).cast(y.dtype()))
}

/// With no `replacements` for NaN and the two infinities, they are 0 and the extreme finite numbers.
pub fn nan_to_num(x: &Tensor, replacements: Option<[f64; 3]>) -> Tensor {
    let greatest = match part_of(x.dtype()) {
        DType::F16 => half::f16::MAX.into(),
        DType::BF16 => half::bf16::MAX.into(),
        _ => x.by_width(f32::MAX, f64::MAX),
    };
    let [nan, high, low] = replacements.unwrap_or([0.0, greatest, -greatest]);
    x.each_part(&|x| {
        x.is_nan().select(nan, x.eq(f64::INFINITY).select(high, x.eq(f64::NEG_INFINITY).select(low, x)))
    })
}

pub fn nextafter(x: &Tensor, towards: &Tensor) -> Result<Tensor> {
    x.check_fits(towards)?;
    let (size, words) = (x.dtype().size(), [DType::I16, DType::I32, DType::I64]);
    // Integers that order as the floats do, with one zero. A device may take subnormals for 0 in a comparison.
    let [own, goal] = [x, towards].map(|own| own.bitcast(words[size / 4]).expect("they are of one size"));
    let sign = own.integer(1 << (8 * size - 1));
    let ordered = |bits: &Tensor| bits.lt(0.0).select(&sign - bits, bits);
    let (rank, goal) = (ordered(&own), ordered(&goal));
    let next = rank.lt(&goal).select(&rank + 1.0, &rank - 1.0);
    let next = next.eq(0.0).select(own & &sign, ordered(&next)).bitcast(x.dtype())?;
    let next = (x.is_nan() | towards.is_nan()).select(f64::NAN, rank.eq(goal).select(towards, next));
    Ok(next.differentiated_as(|| x.clone()))
}

pub fn unravel_index(indices: &Tensor, shape: &[usize]) -> Result<Vec<Tensor>> {
    let len = checked_len(shape)?;
    check_positions(len)?;
    if !indices.are_positions_below(len) {
        let reason = format!("every index must be from 0 to below the {len} elements of shape {shape:?}");
        require_all(&indices.cast(DType::U64).lt(len as f64), reason)?;
    }
    let along = |axis: usize| {
        let pitch = shape[axis + 1..].iter().product::<usize>().max(1);
        (indices.cast(DType::U32) / pitch as f64 % shape[axis] as f64).positions_below(shape[axis])
    };
    Ok((0..shape.len()).map(along).collect())
}

/// `x` with one axis from `first` on merged for each of the `indices`, and the positions there that they mean together.
pub fn raveled(x: &Tensor, first: usize, indices: &[&Tensor]) -> Result<(Tensor, Tensor)> {
    if indices.is_empty() || first + indices.len() > x.rank() {
        return Err(invalid(format_args!(
            "give from 1 to {} arrays of indices for shape {:?}, not {}",
            x.rank(),
            x.shape(),
            indices.len()
        )));
    }
    let (indexed, rest) = x.shape()[first..].split_at(indices.len());
    let len = indexed.iter().product();
    check_positions(len)?;
    let positions = indices.iter().enumerate().try_fold(x.zeros(DType::U32, &[]), |outer, (axis, own)| {
        outer.check_fits(own)?;
        Ok::<_, fusor_core::Error>(outer * indexed[axis] as f64 + x.positions_of(own, first + axis, None)?)
    })?;
    Ok((x.reshape(&[&x.shape()[..first], &[len], rest].concat())?, positions.positions_below(len)))
}

/// `x` rolled along each of `axes`. One shift serves them all, and an axis may be named twice.
pub fn roll(x: &Tensor, shifts: &[i128], axes: &[i128]) -> Result<Tensor> {
    let wanted = format_args!("one, or one for each of the {} axes", axes.len());
    require(shifts.len() == 1 || shifts.len() == axes.len(), "shift", wanted, shifts.len())?;
    let mut pairs = shifts.iter().cycle().zip(axes);
    pairs.try_fold(x.clone(), |x, (&shift, &axis)| x.roll(shift, axis_of(axis, x.shape())?))
}

/// `x` after `write` has changed its [`raveled`] form at the positions that `indices` mean.
pub fn written_at(
    x: &Tensor,
    indices: &[&Tensor],
    write: impl FnOnce(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let (merged, positions) = raveled(x, 0, indices)?;
    write(&merged, &positions)?.reshape(x.shape())
}
