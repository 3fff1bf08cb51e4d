//! Products of floats that overflow or vanish only if their result does.
//!
//! Devices group the factors as they like. In [2, 0.5, 2, 0.5, ..] one lane of a vector gets all the
//! twos and the next all the halves, and infinity times zero is NaN. So the exponents are kept apart.

use fusor_core::ir::Reduction::Prod;
use fusor_core::{DType, Result};

use crate::{Tensor, concat};

/// Real or complex numbers of any size: `significand * 2^exponent`.
#[derive(Clone)]
pub struct Scaled {
    /// Near 1, unless it is zero, infinite or NaN.
    pub significand: Tensor,
    /// A whole number, in the type of the significand's parts.
    pub exponent: Tensor,
}

impl Scaled {
    /// The same numbers, in their working type.
    pub fn of(x: &Tensor) -> Self {
        let x = x.widened();
        let exponent = x.larger_part().exponent();
        Self { significand: x.times_two_to(-&exponent), exponent }
    }

    /// The nearest floats.
    pub fn value(&self) -> Tensor {
        self.significand.times_two_to(&self.exponent)
    }

    pub fn times(&self, other: &Self) -> Self {
        let product = Self::of(&(&self.significand * &other.significand));
        Self { exponent: product.exponent + &self.exponent + &other.exponent, ..product }
    }

    /// The product of floats or complex numbers along `axes`, keeping each with extent 1.
    pub fn product(x: &Tensor, axes: &[usize]) -> Result<Self> {
        if x.is_empty() {
            return Ok(Self::of(&x.zeros(x.dtype(), &x.reduced_shape(axes, true)).filled(1.0)));
        }
        if x.dtype().is_complex() {
            return axes.iter().try_fold(Self::of(x), |x, &axis| x.product_by_halves(axis));
        }
        real_product(&x.widened(), axes)
    }

    /// Multiplies one half of the axis by the other until one element is left.
    fn product_by_halves(mut self, axis: usize) -> Result<Self> {
        while let len @ 2.. = self.significand.shape()[axis] {
            let part = |start, extent| Self {
                significand: self.significand.slice_axis(axis, start, 1, extent),
                exponent: self.exponent.slice_axis(axis, start, 1, extent),
            };
            let (paired, odd) =
                (part(0, len / 2).times(&part(len / 2, len / 2)), part(len / 2 * 2 % len, len % 2));
            self = Self {
                significand: concat(&[&paired.significand, &odd.significand], axis)?,
                exponent: concat(&[&paired.exponent, &odd.exponent], axis)?,
            };
        }
        Ok(self)
    }
}

/// The plain product where the sum of the logarithms confirms it, and else 2 to that sum. The sum is as
/// accurate as a long product and never leaves the range, but would not make exactly 24 of 2 × 3 × 4.
/// Both take one pass together, and store nothing.
fn real_product(x: &Tensor, axes: &[usize]) -> Result<Scaled> {
    let (factors, epsilon) = (x.count(axes), x.by_width(f32::EPSILON, f64::EPSILON));
    // A significand from 0.75 to 1.5 keeps all the digits of a factor just below 1.
    let size = x.abs().significand();
    let is_high = size.ge(1.5);
    let logarithm = is_high.select(&size * 0.5, size).log2();
    let exponent = x.exponent() + is_high.cast(x.dtype());

    // The exponents add exactly as integers, unless their total is too large to matter.
    let (rough, exact) = (exponent.sum(axes)?, exponent.cast(DType::I32).wrapping_sum(axes)?);
    let exponent = rough.abs().gt(1e9).select(&rough, exact.cast(x.dtype()));
    // So do the logarithms' first digits, as floats.
    let steps = (epsilon * factors.next_power_of_two() as f64).recip().max(1.0);
    let digits = logarithm.is_finite().select((&logarithm * steps).round() * steps.recip(), 0.0);
    // Zeros, infinities and NaN have their say in the rest.
    let (digits, rest) = (digits.sum(axes)?, (logarithm - digits).sum(axes)?);
    let whole = (&digits + &rest).round();
    let whole = whole.is_finite().select(&whole, 0.0);
    let sign = x.is_sign_negative().select(-1.0, x.constant(1.0)).reduce_real(Prod, axes)?;
    let (estimate, exponent) = ((digits - &whole + rest).exp2() * sign, exponent + whole);

    let plain = x.reduce_real(Prod, axes)?.times_two_to(-&exponent);
    let tolerance = ((4.0 * factors as f64 + 8.0) * epsilon).min(0.25);
    let is_confirmed = (&plain - &estimate).abs().lt(estimate.abs() * tolerance);
    Ok(Scaled { significand: is_confirmed.select(plain, estimate), exponent })
}
