//! Evenly spaced numbers. `arange(0.5, 0.6, 0.1)` has one element, whichever way 0.5 + 0.1 rounds.

use fusor_core::ir::part_of;
use fusor_core::runtime::Device;
use fusor_core::{DType, Result};

use super::bounds::Bounds;
use super::check::invalid;
use crate::{Exact, Tensor, rounded, working};

/// The positions below `len`, in the working type of `dtype`.
fn steps(device: Device, dtype: DType, len: usize) -> Result<Tensor> {
    device.check_new(dtype, &[len])?;
    Ok(Tensor::iota(device, &[len]).cast(working(dtype)))
}

pub fn arange(device: Device, dtype: DType, arguments: [Exact; 3]) -> Result<Tensor> {
    match arguments {
        [Exact::Integer(start), Exact::Integer(stop), Exact::Integer(step)] if step != 0 => {
            let len = (((stop - start) * step.signum()).max(0) as u128).div_ceil(step.unsigned_abs());
            let steps = steps(device, dtype, len.try_into().unwrap_or(usize::MAX))?;
            let last = start + (len as i128 - 1) * step;
            let values = &steps * steps.integer(step) + steps.integer(start);
            Ok(values.with_bounds(Bounds::new(start.min(last), start.max(last), true)))
        }
        [Exact::Real(start), Exact::Real(stop), Exact::Real(step)]
            if step != 0.0 && [start, stop, step].iter().all(|number| number.is_finite()) =>
        {
            real_arange(device, dtype, start, stop, step)
        }
        _ => Err(invalid("the arguments must be finite real numbers, and the step not 0")),
    }
}

fn real_arange(device: Device, dtype: DType, start: f64, stop: f64, step: f64) -> Result<Tensor> {
    let is_before_stop = |value: f64| if step > 0.0 { value < stop } else { value > stop };
    let share = safe_share(working(dtype), start, stop);
    let span = (stop * share - start * share) / (step * share);
    // Digits that the arguments do not have must not add an element: 0.3 / 0.1 in `f32` is 3.
    let is_rough = dtype != DType::F64 && (0.5..f64::from(1 << f32::MANTISSA_DIGITS)).contains(&span);
    let span = if is_rough { f64::from(span as f32) } else { span };
    let len = (span.ceil() as usize).max(is_before_stop(start).into());

    // Nor is there an element that is `stop` but for rounding, as 0.5 + 0.1 is 0.6 in `f32`.
    let last = len.saturating_sub(1) as f64;
    let reach = rounded(working(dtype), last * (step * share));
    let is_stop = span - last < 0.5 && !is_before_stop(rounded(dtype, (reach + start * share) / share));
    let steps = steps(device, dtype, len - usize::from(is_stop && len > 0))?;
    let values = unshared(steps * (step * share) + start * share, share).cast(dtype);

    // A step finer than the type repeats elements, and the last of those would round to `stop`.
    let limit = neighbour(dtype, stop, -step);
    Ok(if step > 0.0 { values.minimum(limit) } else { values.maximum(limit) })
}

pub fn linspace(device: Device, dtype: DType, start: Exact, stop: Exact, n: usize) -> Result<Tensor> {
    device.check_new(dtype, &[n])?;
    let (positions, gaps) = (Tensor::iota(device, &[n]), n.saturating_sub(1).max(1) as f64);
    let steps = positions.cast(working(part_of(dtype)));
    let spaced = |start: f64, stop: f64| {
        let share = safe_share(steps.dtype(), start, stop);
        let span = stop * share - start * share;
        // A step rounded to `f32` would miss round values, and a subnormal one has few digits.
        let is_step_rough = steps.dtype() == DType::F32 || !(span / gaps).is_normal();
        let divides_last = is_step_rough && rounded(steps.dtype(), span * gaps).is_finite();
        let offsets = if divides_last { &steps * span / gaps } else { &steps * (span / gaps) };
        let values = unshared(offsets + start * share, share);
        // The span is rounded too, which must carry no element past the end.
        let values = if stop < start { values.maximum(stop) } else { values.minimum(stop) };
        positions.eq(gaps).select(stop, values)
    };
    Ok(match (start, stop) {
        (Exact::Real(start), Exact::Real(stop)) => spaced(start, stop).cast(dtype),
        (Exact::Complex(a, b), Exact::Complex(c, d)) => Tensor::complex(&spaced(a, c), &spaced(b, d))?,
        _ => unreachable!("both ends are of one inexact type"),
    })
}

/// The share of the ends to compute with: all, unless the distance between them could overflow.
fn safe_share(dtype: DType, start: f64, stop: f64) -> f64 {
    if rounded(dtype, 2.0 * (stop - start)).is_infinite() { 0.25 } else { 1.0 }
}

fn unshared(values: Tensor, share: f64) -> Tensor {
    if share == 1.0 { values } else { values * share.recip() }
}

/// The float of `dtype` that is next to `value`, on the side that the sign of `direction` gives.
fn neighbour(dtype: DType, value: f64, direction: f64) -> f64 {
    let nearest = if direction > 0.0 { value.next_up() - value } else { value.next_down() - value };
    let gaps = std::iter::successors(Some(nearest), |gap| Some(2.0 * gap));
    gaps.map(|gap| rounded(dtype, value + gap)).find(|&next| next != value).expect("the gaps keep growing")
}
