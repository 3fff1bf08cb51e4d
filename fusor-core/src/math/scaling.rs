//! Taking a float's exponent off and putting it back, which keeps long formulas within range.

use super::exponential::power_of_two;
use super::primitives::{ByWidth, Primitives, Real, two_to};

/// The `e` for which `|x| / 2^e` is from 1 to 2. Zero, infinity and NaN have none, and give 0.
#[inline(always)]
pub(super) fn exponent<P: Primitives>(x: Real<P>) -> Real<P> {
    let size = x.abs();
    let is_subnormal = size.lt(Real::<P>::MIN_NORMAL);
    let field = (size * is_subnormal.select(two_to(64), 1.0)).bits() >> Real::<P>::FRACTION_BITS;
    let value = field.value_less(Real::<P>::BIAS.into()) - is_subnormal.select(64.0, 0.0);
    (size.gt(0.0) & size.lt(f64::INFINITY)).select(value, 0.0)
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
