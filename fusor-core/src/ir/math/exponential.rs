//! Exponentials and hyperbolic functions.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients::{EXP, LN_2_HIGH, LN_2_LOW, SINH};
use super::exact::{Pair, ordered_sum, quotient, sum};
use super::primitives::{Bits, ByWidth, Primitives, Real, two_to};

/// A limit on an exponent of e, near the most that [`scale`] takes. A result is zero long before, but
/// Intel's processors take a hundred cycles over a product that only just underflows.
const FAR: ByWidth<f64> = ByWidth(170.0, 1400.0);

/// The integer nearest `x * factor`, and bits whose low end holds it plus `bias`.
#[inline(always)]
fn nearest<P: Primitives>(x: Real<P>, factor: f64, bias: i32) -> (Real<P>, Bits<P>) {
    let rounder = Real::<P>::ROUNDER + f64::from(bias);
    let shifted = x.fma(factor, rounder).opaque();
    ((shifted - rounder).opaque(), shifted.bits())
}

/// `x - n ln 2`.
#[inline(always)]
fn remainder<P: Primitives>(x: Real<P>, n: Real<P>) -> Real<P> {
    n.fma(-LN_2_LOW.get::<P>(), n.fma(-LN_2_HIGH.get::<P>(), x).opaque()).opaque()
}

/// `e^r` for `|r| <= ln 2 / 2`.
#[inline(always)]
fn exp_reduced<P: Primitives>(r: Real<P>) -> Real<P> {
    r.polynomial(EXP).fma(r, 1.0).fma(r, 1.0)
}

/// `value * 2^n`, given `n + 2 BIAS` in the low bits. Two factors reach subnormals and infinity.
#[inline(always)]
fn scale<P: Primitives>(value: Real<P>, biased: Bits<P>) -> Real<P> {
    let first = (biased >> 1) << Real::<P>::FRACTION_BITS;
    let second = (biased << Real::<P>::FRACTION_BITS) - first;
    (value * first.float()).opaque() * second.float()
}

#[inline(always)]
pub(super) fn exp<P: Primitives>(x: Real<P>) -> Real<P> {
    let x = x.at_least(-FAR.get::<P>()).at_most(ByWidth(89.0, 710.0));
    let (n, biased) = nearest(x, LOG2_E, 2 * Real::<P>::BIAS);
    scale(exp_reduced(remainder(x, n)), biased)
}

/// `e^x - 1` for `|x| < 40`, to be used where the error of `n ln 2` is damped.
#[inline(always)]
pub(super) fn exp_m1_saturating<P: Primitives>(x: Real<P>) -> Real<P> {
    let (n, biased) = nearest(x, LOG2_E, Real::<P>::BIAS);
    let r = n.fma(-LN_2, x).opaque();
    let power = (biased << Real::<P>::FRACTION_BITS).float();
    (r * r).fma(r.polynomial(EXP), r).opaque().fma(power, (power - 1.0).opaque())
}

#[inline(always)]
pub(super) fn tanh<P: Primitives>(x: Real<P>) -> Real<P> {
    let t = exp_m1_saturating(x.abs().at_most(ByWidth(10.0, 19.5)) * 2.0).opaque();
    quotient(t, t + 2.0).times_sign_of(x)
}

/// `2^n` for the exponent of a normal number.
#[inline(always)]
pub(super) fn power_of_two<P: Primitives>(n: Real<P>) -> Real<P> {
    let rounder = Real::<P>::ROUNDER + f64::from(Real::<P>::BIAS);
    ((n.opaque() + rounder).bits() << Real::<P>::FRACTION_BITS).float()
}

/// `value * 2^n`, for `n` up to twice a normal exponent.
#[inline(always)]
pub(super) fn times_two_to<P: Primitives>(value: Real<P>, n: Real<P>) -> Real<P> {
    scale(value, nearest(n, 1.0, 2 * Real::<P>::BIAS).1)
}

#[inline(always)]
pub(super) fn exp2<P: Primitives>(x: Real<P>) -> Real<P> {
    let x = x.at_least(-FAR.get::<P>() * LOG2_E).at_most(ByWidth(129.0, 1025.0));
    let (n, biased) = nearest(x, 1.0, 2 * Real::<P>::BIAS);
    scale(exp_reduced((x - n).opaque() * LN_2), biased)
}

/// `factor * e^x` with one rounding of note, so that results which are floats come out exactly.
#[inline(always)]
pub(super) fn exp_times<P: Primitives>(x: Pair<P>, factor: Option<Pair<P>>) -> Real<P> {
    let limit = FAR.get::<P>();
    let high = x.high.at_least(-limit).at_most(limit);
    let low = high.eq(x.high).select(x.low, 0.0);
    let (n, biased) = nearest(high, LOG2_E, 2 * Real::<P>::BIAS);
    let r = sum(n.fma(-LN_2_HIGH.get::<P>(), high), n.fma(-LN_2_LOW.get::<P>(), low));
    let linear = ordered_sum(Real::from(1.0), r.high);
    let rest = (r.high * r.high).fma(r.high.polynomial(EXP), r.low.fma(linear.high, linear.low));
    let value = match factor {
        Some(factor) => ordered_sum(linear.high, rest) * factor,
        None => Pair::new(linear.high, rest),
    };
    scale(value.value(), biased)
}

#[inline(always)]
pub(super) fn exp_m1<P: Primitives>(x: Real<P>) -> Real<P> {
    let clamped = x.at_least(-40.0).at_most(ByWidth(89.0, 710.0));
    // Half the result comes first, because 2^n itself may overflow.
    let (n, biased) = nearest(clamped, LOG2_E, Real::<P>::BIAS - 1);
    let r = remainder(clamped, n);
    let power = (biased << Real::<P>::FRACTION_BITS).float();
    let half = (r * r).fma(r.polynomial(EXP), r).opaque().fma(power, (power - 0.5).opaque()).opaque();
    x.abs().lt(two_to(-60)).select(x, half * 2.0)
}

/// `e^|x| / 2`, which is finite for longer than `e^|x|`.
#[inline(always)]
fn half_exp<P: Primitives>(x: Real<P>) -> Real<P> {
    let a = x.abs().at_most(ByWidth(90.0, 711.0));
    let (n, biased) = nearest(a, LOG2_E, 2 * Real::<P>::BIAS - 1);
    scale(exp_reduced(remainder(a, n)), biased).opaque()
}

#[inline(always)]
pub(super) fn sinh<P: Primitives>(x: Real<P>) -> Real<P> {
    let (a, z, half) = (x.abs(), x * x, half_exp(x));
    a.lt(1.0).select(a.fma(z * z.polynomial(SINH), a), half - 0.25 / half).times_sign_of(x)
}

#[inline(always)]
pub(super) fn cosh<P: Primitives>(x: Real<P>) -> Real<P> {
    let half = half_exp(x);
    half + 0.25 / half
}
