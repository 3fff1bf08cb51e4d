//! Logarithms and inverse hyperbolic functions.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_2, LOG10_E};

use super::coefficients::{LN, LN_2_HIGH, LN_2_LOW, LN_TAIL, LOG10_2_LOW, TWO_THIRDS_LOW};
use super::exact::{Pair, ordered_sum, product, quotient, root};
use super::primitives::{Branched, ByWidth, Primitives, Real, two_to};

/// `(e, f)` with `x = 2^e (1 + f)` and `1 + f` within `√2` of 1, for positive normal `x`.
#[inline(always)]
fn split<P: Primitives>(x: Real<P>) -> (Real<P>, Real<P>) {
    let least = ByWidth(u64::from((FRAC_1_SQRT_2 as f32).to_bits()), FRAC_1_SQRT_2.to_bits()).get::<P>();
    let width = Real::<P>::FRACTION_BITS;
    let moved = x.bits() + (((Real::<P>::BIAS as u64) << width) - least);
    let significand = ((moved & ((1u64 << width) - 1)) + least).float();
    ((moved >> width).value_less(Real::<P>::BIAS.into()), (significand - 1.0).opaque())
}

/// `ln(1 + f)` for `f` from [`split`].
#[inline(always)]
fn ln_reduced<P: Primitives>(f: Real<P>) -> Real<P> {
    if P::DOUBLE {
        // 2 atanh(s) = 2s + s³ Q(s²), and 2s = f - sf.
        let s = f / (f + 2.0);
        let z = s * s;
        s.fma(z.fma(z.polynomial(LN), -f).opaque(), f)
    } else {
        (f * f).fma(f.polynomial(LN), f)
    }
}

/// A logarithm, given how to combine the exponent with the logarithm of the significand.
#[inline(always)]
fn logarithm<P: Primitives>(x: Real<P>, combine: impl Fn(Real<P>, Real<P>) -> Real<P>) -> Branched<P> {
    let (exponent, f) = split(x);
    let ordinary = x.ge(Real::<P>::MIN_NORMAL) & x.lt(f64::INFINITY);
    (!ordinary).rarely(combine(exponent, ln_reduced(f).opaque()), || {
        let (exponent, f) = split(x * two_to(64));
        let subnormal = combine(exponent - 64.0, ln_reduced(f).opaque());
        let positive = x.lt(1.0).select(subnormal, x);
        x.eq(0.0).select(f64::NEG_INFINITY, x.lt(0.0).select(f64::NAN, positive))
    })
}

#[inline(always)]
pub(super) fn ln<P: Primitives>(x: Real<P>) -> Branched<P> {
    logarithm(
        x,
        #[inline(always)]
        |exponent, rest| exponent.fma(LN_2, rest),
    )
}

#[inline(always)]
pub(super) fn log2<P: Primitives>(x: Real<P>) -> Branched<P> {
    logarithm(x, |exponent, rest| rest.fma(LOG2_E, exponent))
}

#[inline(always)]
pub(super) fn log10<P: Primitives>(x: Real<P>) -> Branched<P> {
    logarithm(x, |exponent, rest| {
        let whole = product(exponent, LOG10_2.into());
        whole.high + rest.fma(LOG10_E, exponent.fma(LOG10_2_LOW, whole.low)).opaque()
    })
}

/// [`split`] for subnormals too.
#[inline(always)]
pub(super) fn split_finite<P: Primitives>(x: Real<P>) -> (Real<P>, Real<P>) {
    let tiny = x.lt(Real::<P>::MIN_NORMAL);
    let (exponent, f) = split(x * tiny.select(two_to(64), 1.0));
    ((exponent - tiny.select(64.0, 0.0)).opaque(), f)
}

/// `ln x` for positive finite `x`, with as many extra bits as an exponent has.
#[inline(always)]
pub(super) fn ln_precise<P: Primitives>(x: Real<P>) -> Pair<P> {
    let (exponent, f) = split_finite(x);
    let s = Pair::new(f, 0.0).over(ordered_sum(Real::from(2.0), f));
    let z = s * s;
    let series = ordered_sum(Real::from(2.0 / 3.0), z.high.fma(z.high.polynomial(LN_TAIL), TWO_THIRDS_LOW));
    let tail = s * z * series;
    let head = ordered_sum(exponent * LN_2_HIGH, s.high * 2.0);
    let total = ordered_sum(head.high, tail.high);
    ordered_sum(total.high, exponent.fma(LN_2_LOW, s.low.fma(2.0, tail.low) + (head.low + total.low)))
}

/// `ln(1 + x) + doublings * ln 2` for `x > -1`.
#[inline(always)]
fn ln_1p_doubled<P: Primitives>(x: Real<P>, doublings: Real<P>) -> Real<P> {
    let x = x.opaque();
    let u = (x + 1.0).opaque();
    let (exponent, f) = split(u);
    let lost = (x - (u - 1.0).opaque()) / u;
    let value = (exponent + doublings).opaque().fma(LN_2, (ln_reduced(f).opaque() + lost).opaque());
    x.lt(f64::INFINITY).select(value, x)
}

#[inline(always)]
pub(super) fn ln_1p<P: Primitives>(x: Real<P>) -> Real<P> {
    let value = x.abs().lt(two_to(-60)).select(x, ln_1p_doubled(x, 0.0.into()));
    x.le(-1.0).select(x.eq(-1.0).select(f64::NEG_INFINITY, f64::NAN), value)
}

/// `ln(1 + argument)`, or `ln 2a` where `a` is so large that the argument may have overflowed.
#[inline(always)]
fn area<P: Primitives>(a: Real<P>, argument: Real<P>) -> Real<P> {
    let large = a.gt(two_to(30));
    ln_1p_doubled(large.select(a - 1.0, argument), large.select(1.0, 0.0))
}

#[inline(always)]
pub(super) fn asinh<P: Primitives>(x: Real<P>) -> Real<P> {
    let a = x.abs();
    area(a, a.fma(a / (a.fma(a, 1.0).sqrt() + 1.0), a)).times_sign_of(x)
}

#[inline(always)]
pub(super) fn acosh<P: Primitives>(x: Real<P>) -> Real<P> {
    let t = (x - 1.0).opaque();
    x.lt(1.0).select(f64::NAN, area(x, t + root(t.fma(t, t + t))))
}

#[inline(always)]
pub(super) fn atanh<P: Primitives>(x: Real<P>) -> Real<P> {
    let a = x.abs();
    let twice = a + a;
    let value = ln_1p_doubled(twice.fma(quotient(a, 1.0 - a), twice), 0.0.into()) * 0.5;
    a.ge(1.0).select(a.eq(1.0).select(f64::INFINITY, f64::NAN), value).times_sign_of(x)
}
