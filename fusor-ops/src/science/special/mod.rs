//! SciPy's special functions, as formulas.
//!
//! Each branch is given an operand from its own range, so that the one not taken makes no NaN for a derivative to meet.

mod fits;

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, PI, SQRT_2};

use fusor_core::{DType, Result};

use self::fits::*;
use super::{as_one, horner};
use crate::Tensor;

/// A `formula` in the working type, as one call.
pub fn apply(x: &Tensor, formula: fn(&Tensor) -> Tensor) -> Tensor {
    let plainly = |x: &Tensor| formula(&x.widened()).cast(x.dtype());
    // What stops a call, such as an escaped operand, is reported when the result is read.
    as_one([x], |[x]| Ok(plainly(x))).unwrap_or_else(|_| plainly(x))
}

pub fn apply2(a: &Tensor, b: &Tensor, formula: fn(&Tensor, &Tensor) -> Tensor) -> Result<Tensor> {
    a.check_fits(b).map(|()| formula(&a.widened(), &b.widened()).cast(a.dtype()))
}

/// A fit from `low` to `high`.
fn fitted(x: &Tensor, fit: Fit, [low, high]: [f64; 2]) -> Tensor {
    horner(&((x - (low + high) / 2.0) * (2.0 / (high - low))), fit[usize::from(x.dtype() == DType::F64)])
}

/// `near` of an `x` of at most this size, and else `far` of its size.
fn in_two_ranges(
    x: &Tensor,
    split: f64,
    near: impl Fn(&Tensor) -> Tensor,
    far: impl Fn(&Tensor) -> Tensor,
) -> Tensor {
    let is_near = x.abs().le(split);
    is_near.select(near(&is_near.select(x, 1.0)), far(&is_near.select(split, x.abs())))
}

fn of_square(x: &Tensor, fit: Fit) -> Tensor {
    fitted(&x.square(), fit, [0.0, BESSEL_SPLIT * BESSEL_SPLIT])
}

/// Far out, a Bessel function is a wave whose phase lags by an odd number of eighths of a turn.
fn wave(x: &Tensor, [p, q]: [Fit; 2], eighths: u8) -> Tensor {
    let phase = x.is_infinite().select(0.0, x);
    let (square, sum, difference) =
        ((BESSEL_SPLIT / x).square(), phase.sin() + phase.cos(), phase.sin() - phase.cos());
    let [cosine, sine] = match eighths {
        1 => [sum, difference],
        3 => [difference, -sum],
        _ => [-sum, -difference],
    };
    (fitted(&square, p, [0.0, 1.0]) * cosine - fitted(&square, q, [0.0, 1.0]) / x * sine) / x.sqrt()
        * PI.sqrt().recip()
}

fn odd(x: &Tensor, of_size: Tensor) -> Tensor {
    x.lt(0.0).select(-&of_size, of_size)
}

pub fn j0(x: &Tensor) -> Tensor {
    in_two_ranges(x, BESSEL_SPLIT, |x| of_square(x, J0), |size| wave(size, [P0, Q0], 1))
}

pub fn j1(x: &Tensor) -> Tensor {
    in_two_ranges(x, BESSEL_SPLIT, |x| x * of_square(x, J1), |size| odd(x, wave(size, [P1, Q1], 3)))
}

pub fn y0(x: &Tensor) -> Tensor {
    let near = |x: &Tensor| x.ln() * of_square(x, J0) * FRAC_2_PI + of_square(x, Y0);
    x.lt(0.0).select(f64::NAN, in_two_ranges(x, BESSEL_SPLIT, near, |size| wave(size, [P0, Q0], 3)))
}

pub fn y1(x: &Tensor) -> Tensor {
    let near = |x: &Tensor| (x.ln() * of_square(x, J1) * FRAC_2_PI + of_square(x, Y1)) * x - FRAC_2_PI / x;
    let value = in_two_ranges(x, BESSEL_SPLIT, near, |size| wave(size, [P1, Q1], 5));
    x.lt(0.0).select(f64::NAN, x.eq(0.0).select(f64::NEG_INFINITY, value))
}

/// The power series of a modified Bessel function, over `(x / 2)^order`. Its terms are all positive.
fn modified_series(x: &Tensor, order: u8) -> Tensor {
    let next = |term: &mut f64, k: u8| {
        Some(std::mem::replace(term, *term / f64::from(k + 1) / f64::from(k + 1 + order)))
    };
    let mut terms = Vec::from_iter((0..if x.dtype() == DType::F64 { 23 } else { 15 }).scan(1.0, next));
    terms.reverse();
    horner(&(x.square() * 0.25), &terms)
}

/// The exponential is taken in halves, since it overflows before the result does.
fn modified_far(size: &Tensor, fit: Fit) -> Tensor {
    let size = size.minimum(1000.0);
    let half = (&size * 0.5).exp();
    let part = &half * (fitted(&(MODIFIED_SPLIT / &size), fit, [0.0, 1.0]) / size.sqrt());
    // It is positive. The maximum keeps a compiler that regroups products from multiplying the halves first.
    part.maximum(0.0) * half
}

pub fn i0(x: &Tensor) -> Tensor {
    in_two_ranges(x, MODIFIED_SPLIT, |x| modified_series(x, 0), |size| modified_far(size, I0))
}

pub fn i1(x: &Tensor) -> Tensor {
    in_two_ranges(
        x,
        MODIFIED_SPLIT,
        |x| x * 0.5 * modified_series(x, 1),
        |size| odd(x, modified_far(size, I1)),
    )
}

pub fn digamma(x: &Tensor) -> Tensor {
    (x.lt(0.0) & x.eq(x.round())).select(f64::NAN, x.eq(0.0).select(-x.recip(), x.digamma()))
}

/// The `y` whose `erf` is `x`, given `1 - x²` with all its digits.
fn inverse_erf(x: &Tensor, room: &Tensor) -> Tensor {
    let (w, last) = (-room.ln(), x.by_width(TAIL_ENDS.0, TAIL_ENDS.1));
    let is_central = w.le(CENTRE_END);
    let (near, far) = (is_central.select(&w, 0.0), is_central.select(CENTRE_END, &w));
    let [shoulder, tail] =
        [(ERFINV_SHOULDER, [CENTRE_END, SHOULDER_END]), (ERFINV_TAIL, [SHOULDER_END, last])]
            .map(|(fit, ends)| fitted(&far.ln(), fit, ends.map(f64::ln)));
    let outer = far.le(SHOULDER_END).select(shoulder, tail) * far.sqrt();
    let ratio = is_central.select(fitted(&near, ERFINV_CENTRE, [0.0, CENTRE_END]), outer);
    room.eq(0.0).select(f64::INFINITY, ratio) * x
}

pub fn erfinv(x: &Tensor) -> Tensor {
    inverse_erf(x, &((1.0 - x) * (x + 1.0)))
}

pub fn ndtri(p: &Tensor) -> Tensor {
    inverse_erf(&(p * 2.0 - 1.0), &(p * 4.0 * (1.0 - p))) * SQRT_2
}

/// In the lower tail, the rounding of `x / √2` would grow by `x²`, so it is taken back.
pub fn ndtr(x: &Tensor) -> Tensor {
    // The product of these short parts is exact, on a device without a fused multiply-add too.
    const SHORT: f64 = 2896.0 / 4096.0;
    const REST: f64 = 7.55311865475244e-5;
    // The bounds change no result. They keep a compiler from fusing a product into a sum or regrouping one, which would skip a rounding.
    let (z, short) = ((x * -FRAC_1_SQRT_2).maximum(-40.0), (x * 64.0).round() * (1.0 / 64.0));
    let error = ((&short * -SHORT - &z).maximum(-1.0) - (x - short).maximum(-1.0) * SHORT) - x * REST;
    let change = (z.gt(1.0) & z.lt(30.0)).select((&z * 2.0 + z.recip()) * error, 0.0).stop_gradient();
    // The change alone might be subnormal, which some GPUs flush.
    z.erfc() * 0.5 * (1.0 - change).maximum(0.0)
}

pub fn sinc(x: &Tensor) -> Tensor {
    let next = |term: &mut f64, k: u8| {
        Some(std::mem::replace(term, *term * -PI * PI / f64::from(2 * k + 2) / f64::from(2 * k + 3)))
    };
    let mut series = Vec::from_iter((0..if x.dtype() == DType::F64 { 9 } else { 5 }).scan(1.0, next));
    series.reverse();
    let far = |size: &Tensor| {
        let whole = size.round();
        let sine = ((size - &whole) * PI).sin();
        (whole * 0.5).fract().eq(0.0).select(&sine, -&sine) / size * PI.recip()
    };
    in_two_ranges(x, 0.25, |x| horner(&x.square(), &series), far)
}

pub fn logaddexp(a: &Tensor, b: &Tensor) -> Tensor {
    let (greater, lesser) = (a.ge(b).select(a, b), a.ge(b).select(b, a));
    (a.eq(b) & a.is_infinite()).select(0.0, lesser - &greater).exp().ln_1p() + greater
}

pub fn xlogy(x: &Tensor, y: &Tensor) -> Tensor {
    x * (x.eq(0.0) & (y.le(0.0) | y.is_infinite())).select(1.0, y).ln()
}
