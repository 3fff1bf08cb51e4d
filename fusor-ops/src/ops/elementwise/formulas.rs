//! The elementwise functions that are formulas over the primitives. Complex ones are in `complex.rs`.

use fusor_core::ir::{Binary, MapOp, MathFn2, Op, Unary};
use fusor_core::{DType, Result};

use super::complex::Parts;
use crate::ops::check::invalid;
use crate::{Beside, Exact, Tensor, is_signed};

macro_rules! formulas {
    ($($(#[$doc:meta])* $name:ident = |$x:ident| $body:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self) -> Self {
            let $x = self;
            $body
        }
    )*};
}

impl Tensor {
    /// The slope of `ln_gamma`: Stirling's series eight places on, and the reflection formula below a half.
    pub(crate) fn digamma(&self) -> Self {
        const SHIFT: u8 = 8;
        const SERIES: [f64; 7] =
            [1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0, 1.0 / 132.0, -691.0 / 32760.0, 1.0 / 12.0];
        let (x, is_low) = (self, self.lt(0.5));
        let near = is_low.select(1.0 - x, x);
        let far = &near + f64::from(SHIFT);
        let square = far.recip().square();
        let tail = SERIES.iter().rev().fold(x.constant(0.0), |sum, &term| (sum + term) * &square);
        let value =
            (0..SHIFT).fold(far.ln() - 0.5 / &far - tail, |sum, by| sum - (&near + f64::from(by)).recip());
        let turn = is_low.select(x - x.round(), 0.25) * std::f64::consts::PI;
        is_low.select(&value - turn.cos() / turn.sin() * std::f64::consts::PI, &value)
    }

    formulas! {
        floor = |x| x.unary(Unary::Floor);
        ceil = |x| x.unary(Unary::Ceil);
        trunc = |x| x.unary(Unary::Trunc);
        round = |x| x.unary(Unary::Round);
        fract = |x| x.rounded_once(|x| x - x.trunc());
        abs = |x| x.either(|x| x.unary(Unary::Abs), Parts::abs);
        /// The size of the larger part, which unlike `abs` never overflows.
        larger_part = |x| x.either(Self::abs, Parts::larger_part);
        sqrt = |x| x.either(|x| x.unary(Unary::Sqrt), |z| z.sqrt().join().differentiated_like(Op::Map(MapOp::Unary(Unary::Sqrt)), &[x]));
        square = |x| x.powi(2);
        recip = |x| x.powi(-1);
        conj = |x| x.either(Self::clone, |z| z.conj().join());
        angle = |x| x.either(|x| x.rounded_once(|x| x.constant(0.0).apply2(MathFn2::Atan2, x)), Parts::arg);
        signum = |x| x.either(|x| x.rounded_once(signum), |z| z.signum().join());
        sigmoid = |x| x.rounded_once(sigmoid);
        to_degrees = |x| x.rounded_once(|x| x * 1f64.to_degrees());
        to_radians = |x| x.rounded_once(|x| x * 1f64.to_radians());
        is_nan = |x| x.any_part(|x| x.unary(Unary::IsNan));
        is_infinite = |x| x.any_part(|x| x.abs().eq(f64::INFINITY));
        is_finite = |x| if x.dtype().is_float() { x.abs().lt(f64::INFINITY) } else { !(x.is_nan() | x.is_infinite()) };
        is_nonzero = |x| x.cast(DType::Bool);
        /// `F32` keeps the sign of every float.
        is_sign_negative = |x| x.cast(DType::F32).bitcast(DType::I32).expect("they are of one size").lt(0.0);
    }

    /// A formula of several steps, worked in `f32` if this is a 16-bit float.
    fn rounded_once(&self, formula: impl FnOnce(&Self) -> Self) -> Self {
        formula(&self.widened()).cast(self.dtype())
    }

    /// As [`rounded_once`](Self::rounded_once), of two real tensors.
    fn rounded_once_with(&self, other: &Self, formula: fn(&Self, &Self) -> Self) -> Result<Self> {
        if self.dtype().is_complex() {
            return Err(invalid(format_args!("it takes real numbers, not {}", self.dtype())));
        }
        self.check_fits(other).map(|()| self.rounded_once(|x| formula(x, &other.widened())))
    }

    /// A test that only a float can pass; a complex number passes it if either part does.
    fn any_part(&self, test: fn(&Self) -> Self) -> Self {
        if self.dtype().is_integer() || self.dtype() == DType::Bool {
            return self.zeros(DType::Bool, self.shape());
        }
        self.either(test, |z| test(&z.re) | test(&z.im))
    }

    /// `x * 2^exponent`, even where the power itself is out of range.
    pub(crate) fn times_two_to(&self, exponent: impl Beside) -> Self {
        let exponent = &*exponent.beside(self);
        self.each_part(&|part| part.apply2(MathFn2::Ldexp, exponent))
    }

    /// An exponent near this number's, and the normal number `2^-exponent` that scales it to about 1.
    pub(crate) fn exponent_and_scale(&self) -> (Self, Self) {
        let furthest = self.by_width(126.0, 1022.0);
        let exponent = self.exponent().maximum(-furthest).minimum(furthest);
        (exponent.clone(), self.constant(1.0).times_two_to(-exponent))
    }

    pub(crate) fn with_sign_of(&self, sign: &Self) -> Self {
        let size = self.abs();
        sign.is_sign_negative().select(-&size, size)
    }

    pub fn copysign(&self, sign: &Self) -> Result<Self> {
        self.rounded_once_with(sign, Self::with_sign_of)
    }

    pub fn clip(&self, low: &Self, high: &Self) -> Result<Self> {
        let clipped = self.try_binary(Binary::Max, low)?.try_binary(Binary::Min, high)?;
        Ok(if self.dtype().is_float() {
            clipped.with_bounds(Self::bounds_between(low, high))
        } else {
            clipped
        })
    }

    pub fn floor_div(&self, divisor: &Self) -> Result<Self> {
        Ok(self.rounded_once_with(divisor, floor_div)?.stop_gradient())
    }

    pub fn floor_mod(&self, divisor: &Self) -> Result<Self> {
        self.rounded_once_with(divisor, floor_mod)
    }

    pub fn powi(&self, exponent: i128) -> Self {
        if exponent == 0 {
            return self.filled(1.0);
        }
        let power = self.either(|x| x.rounded_once(|x| powi(x, exponent)), |z| z.powi(exponent).join());
        if exponent < 0 && self.dtype().is_complex() {
            power.differentiated_as(|| (1.0 / self).powi(-exponent))
        } else {
            power
        }
    }

    /// `scalar` is the exponent's value, if it was given as one. Multiplying serves some better.
    pub fn pow(&self, exponent: &Self, scalar: Option<Exact>) -> Result<Self> {
        match (scalar, self.dtype()) {
            (Some(Exact::Integer(exponent)), _) => Ok(self.powi(exponent)),
            (Some(Exact::Real(2.0) | Exact::Complex(2.0, 0.0)), _) => Ok(self.square()),
            (_, dtype) if dtype.is_float() => self.try_apply2(MathFn2::Pow, exponent),
            (_, dtype) if dtype.is_integer() => self.rounded_once_with(exponent, integer_pow),
            _ => self.check_fits(exponent).map(|()| {
                let power = Parts::of(self).pow(&Parts::of(exponent)).join();
                power.differentiated_like(Op::Map(MapOp::MathFn2(MathFn2::Pow)), &[self, exponent])
            }),
        }
    }
}

fn signum(x: &Tensor) -> Tensor {
    let sign = x.gt(0.0).cast(x.dtype()) - x.lt(0.0).cast(x.dtype());
    if x.dtype().is_float() { x.is_nan().select(x, sign) } else { sign }
}

/// The exponential is of a number that is not positive, so it never overflows. `abs` would have no slope at 0.
fn sigmoid(x: &Tensor) -> Tensor {
    let small = x.ge(0.0).select(-x, x).exp();
    x.ge(0.0).select(1.0, &small) / (small + 1.0)
}

/// The truncated remainder, and whether flooring the quotient instead changes it.
fn remainder(a: &Tensor, b: &Tensor) -> (Tensor, Tensor) {
    let rest = a % b;
    let differs = rest.ne(0.0) & (rest.lt(0.0) ^ b.lt(0.0));
    (rest, differs)
}

fn floor_mod(a: &Tensor, b: &Tensor) -> Tensor {
    if a.dtype().is_integer() && !is_signed(a.dtype()) {
        return a % b;
    }
    let (rest, differs) = remainder(a, b);
    let floored = differs.select(&rest + b, &rest);
    if a.dtype().is_float() {
        return rest.eq(0.0).select(b.constant(0.0).with_sign_of(b), &floored).differentiated_as(|| floored);
    }
    floored.with_bounds(b.bounds_of_residues())
}

fn floor_div(a: &Tensor, b: &Tensor) -> Tensor {
    if a.dtype().is_integer() && !is_signed(a.dtype()) {
        return a / b;
    }
    let (rest, differs) = remainder(a, b);
    if a.dtype().is_integer() {
        return a / b - differs.cast(a.dtype());
    }
    // Flooring `a / b` would disagree with `floor_mod` where the quotient rounds up to a whole number.
    let near_whole = (a - rest) / b - differs.cast(a.dtype());
    let floor = near_whole.floor();
    let whole = &floor + (&near_whole - &floor).gt(0.5).cast(a.dtype());
    let quotient = a / b;
    b.eq(0.0).select(&quotient, near_whole.eq(0.0).select(b.constant(0.0).with_sign_of(&quotient), whole))
}

/// `base` to a power of at least 1, by squaring.
pub(super) fn power<X: Clone>(base: &X, exponent: u64, multiply: fn(&X, &X) -> X) -> X {
    (0..exponent.ilog2()).rev().fold(base.clone(), |result, bit| {
        let squared = multiply(&result, &result);
        if exponent >> bit & 1 == 1 { multiply(&squared, base) } else { squared }
    })
}

/// To a power other than 0.
fn powi(x: &Tensor, exponent: i128) -> Tensor {
    let size = exponent.unsigned_abs() as u64;
    let raised = |size| power(x, size, |a, b| a * b);
    match exponent {
        0.. => raised(size),
        _ if x.dtype().is_integer() => x.abs().eq(1.0).select(raised(size), 0.0),
        -1 => 1.0 / x,
        _ => {
            // The power may overflow where its reciprocal is still a subnormal number.
            let (scale, root) = (x.abs().gt(1.0).select(0.5f64.powi(60), x.constant(1.0)), raised(size / 2));
            let squared = &root * &scale * &root;
            scale / if size % 2 == 1 { squared * x } else { squared }
        }
    }
}

/// Wrapping, with one step for each bit of the exponent. A negative power truncates to 0, 1 or -1.
fn integer_pow(base: &Tensor, exponent: &Tensor) -> Tensor {
    let (mut result, mut square, mut bits) = (base.constant(1.0), base.clone(), exponent.clone());
    let one = base.constant(1.0);
    for _ in 0..8 * base.dtype().size() {
        result = (&bits & &one).eq(&one).select(&result * &square, result);
        (square, bits) = (&square * &square, bits >> &one);
    }
    (exponent.lt(0.0) & base.abs().ne(one)).select(0.0, result)
}
