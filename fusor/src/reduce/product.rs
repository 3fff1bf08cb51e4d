//! Products of floats that overflow or vanish only if their result does.
//!
//! Devices group the factors as they like. In [2, 0.5, 2, 0.5, ..] one lane of a vector gets all the
//! twos and the next all the halves, and infinity times zero is NaN. So the exponents are kept apart.

use fusor_core::graph::Node;
use fusor_core::ir::Reduction::{Prod, Sum};
use fusor_core::ir::{Binary, MathFn, Unary};
use fusor_core::{DType, Result};

use super::count;
use crate::elementwise::arithmetic::{binary, each_part, larger_part};
use crate::elementwise::expr::Expr;
use crate::join::concatenate;

/// Real or complex numbers of any size: `significand * 2^exponent`.
#[derive(Clone)]
pub(crate) struct Scaled {
    /// Near 1, unless it is zero, infinite or NaN.
    pub significand: Node,
    /// A whole number, in the type of the significand's parts.
    pub exponent: Expr,
}

impl Scaled {
    /// The same numbers, in their working type.
    pub fn of(x: &Node) -> Self {
        let x = Expr::widened(x).0;
        let exponent = larger_part(&x).exponent();
        Self { significand: each_part(&x, &|part| part.times_two_to(-&exponent)), exponent }
    }

    /// The nearest floats.
    pub fn value(&self) -> Node {
        each_part(&self.significand, &|part| part.times_two_to(&self.exponent))
    }

    pub fn times(&self, op: &'static str, other: &Self) -> Result<Self> {
        let product = Self::of(&binary(op, Binary::Mul, &self.significand, &other.significand)?);
        Ok(Self { exponent: product.exponent + &self.exponent + &other.exponent, ..product })
    }

    /// The significand, then the exponent.
    pub fn into_nodes(self) -> [Node; 2] {
        [self.significand, self.exponent.0]
    }

    /// The inverse of [`into_nodes`](Self::into_nodes).
    pub fn from_nodes([significand, exponent]: [Node; 2]) -> Self {
        Self { significand, exponent: Expr(exponent) }
    }

    /// The product of floats or complex numbers along `axes`, keeping each with extent 1.
    pub fn product(op: &'static str, x: &Node, axes: &[usize]) -> Result<Self> {
        if x.is_empty() {
            return Ok(Self::of(&larger_part(x).reduce(op, Prod, axes)?.0.cast(x.dtype())?));
        }
        if x.dtype().is_complex() {
            return axes.iter().try_fold(Self::of(x), |x, &axis| x.product_by_halves(op, axis));
        }
        real_product(op, &Expr::widened(x), axes)
    }

    /// Multiplies one half of the axis by the other until one element is left.
    fn product_by_halves(mut self, op: &'static str, axis: usize) -> Result<Self> {
        while let len @ 2.. = self.significand.shape()[axis] {
            let part = |start, extent| {
                Self::from_nodes(self.clone().into_nodes().map(|x| x.slice_axis(axis, start, 1, extent)))
            };
            let paired = part(0, len / 2).times(op, &part(len / 2, len / 2))?;
            let odd = part(len / 2 * 2 % len, len % 2);
            self = Self {
                significand: concatenate(op, &[&paired.significand, &odd.significand], axis)?,
                exponent: Expr(concatenate(op, &[&paired.exponent.0, &odd.exponent.0], axis)?),
            };
        }
        Ok(self)
    }
}

/// The plain product where the sum of the logarithms confirms it, and else 2 to that sum. The sum is as
/// accurate as a long product and never leaves the range, but would not make exactly 24 of 2 × 3 × 4.
/// Both take one pass together, and store nothing.
fn real_product(op: &'static str, x: &Expr, axes: &[usize]) -> Result<Scaled> {
    let factors = count(&x.0, axes);
    // A significand from 0.75 to 1.5 keeps all the digits of a factor just below 1.
    let size = x.abs().apply(MathFn::Significand);
    let is_high = size.ge(1.5);
    let logarithm = is_high.select(&size * 0.5, size).apply(MathFn::Log2);
    let exponent = x.exponent() + is_high.cast(x.dtype());

    // The exponents add exactly as integers, unless their total is too large to matter.
    let (rough, exact) = (exponent.reduce(op, Sum, axes)?, exponent.cast(DType::I32).reduce(op, Sum, axes)?);
    let exponent = rough.abs().gt(1e9).select(&rough, exact.cast(x.dtype()));
    // So do the logarithms' first digits, as floats.
    let steps =
        ((x.by_width(f32::EPSILON, f64::EPSILON) * factors.next_power_of_two() as f64).recip()).max(1.0);
    let digits = logarithm
        .is_finite()
        .select((&logarithm * steps).unary(Unary::Round) * steps.recip(), x.constant(0.0));
    // Zeros, infinities and NaN have their say in the rest.
    let (digits, rest) = (digits.reduce(op, Sum, axes)?, (logarithm - digits).reduce(op, Sum, axes)?);
    let whole = (&digits + &rest).unary(Unary::Round);
    let whole = whole.is_finite().select(&whole, x.constant(0.0));
    let sign = x.is_sign_negative().select(-1.0, x.constant(1.0)).reduce(op, Prod, axes)?;
    let (estimate, exponent) = ((digits - &whole + rest).apply(MathFn::Exp2) * sign, exponent + whole);

    let plain = x.reduce(op, Prod, axes)?.times_two_to(-&exponent);
    let roundings = 4.0 * factors as f64 + 8.0;
    let tolerance = (roundings * x.by_width(f32::EPSILON, f64::EPSILON)).min(0.25);
    let is_confirmed = (&plain - &estimate).abs().lt(estimate.abs() * tolerance);
    Ok(Scaled { significand: is_confirmed.select(plain, estimate).0, exponent })
}
