//! Logarithms.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::coefficients::LN;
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
