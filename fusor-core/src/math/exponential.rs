//! Exponentials and hyperbolic functions.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients::{EXP, LN_2_HIGH, LN_2_LOW};
use super::primitives::{Bits, ByWidth, Primitives, Real};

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
    let x = x.at_least(ByWidth(-104.0, -746.0)).at_most(ByWidth(89.0, 710.0));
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
    (t / (t + 2.0)).times_sign_of(x)
}
