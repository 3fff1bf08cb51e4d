//! Taking a float's exponent off and putting it back, which keeps long formulas within range.

use super::exponential::power_of_two;
use super::primitives::{ByWidth, Mask, Primitives, Real, two_to};

/// `|x|` made normal by a power of two, that power's exponent, and whether `x` has an exponent at all.
#[inline(always)]
fn normal<P: Primitives>(x: Real<P>) -> (Real<P>, Real<P>, Mask<P>) {
    let size = x.abs();
    let is_subnormal = size.lt(Real::<P>::MIN_NORMAL);
    let is_ordinary = size.gt(0.0) & size.lt(f64::INFINITY);
    (size * is_subnormal.select(two_to(64), 1.0), is_subnormal.select(64.0, 0.0), is_ordinary)
}

/// The `e` for which `|x| / 2^e` is from 1 to 2. Zero and infinity have none, and give 0.
#[inline(always)]
pub(super) fn exponent<P: Primitives>(x: Real<P>) -> Real<P> {
    let (size, raised, is_ordinary) = normal(x);
    let field = size.bits() >> Real::<P>::FRACTION_BITS;
    is_ordinary.select(field.value_less(Real::<P>::BIAS.into()) - raised, x.is_nan().select(x, 0.0))
}

/// `x / 2^exponent(x)`.
#[inline(always)]
pub(super) fn significand<P: Primitives>(x: Real<P>) -> Real<P> {
    let (size, _, is_ordinary) = normal(x);
    let fraction = size.bits() & ((1u64 << Real::<P>::FRACTION_BITS) - 1);
    is_ordinary.select((fraction | Real::from(1.0).bits()).float().times_sign_of(x), x)
}

/// `x * 2^n`. Three factors reach from the least number to past the greatest.
#[inline(always)]
pub(super) fn ldexp<P: Primitives>(x: Real<P>, n: Real<P>) -> Real<P> {
    let far = ByWidth(300.0, 2200.0).get::<P>();
    let whole = n.at_least(-far).at_most(far).round();
    let third = (whole * (1.0 / 3.0)).round();
    let (factor, last) = (power_of_two(third), power_of_two(whole - (third + third)));
    n.is_nan().select(f64::NAN, ((x * factor).opaque() * factor).opaque() * last)
}
