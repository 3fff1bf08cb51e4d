//! The error and gamma functions.

use std::f64::consts::PI;

use super::coefficients::{
    ERF, ERFC, ERFC_POLE, LN_GAMMA_1, LN_GAMMA_2, LN_SQRT_2PI, LN_SQRT_2PI_LOW, PI_LOW, STIRLING,
};
use super::exact::{Pair, product, quotient, sum};
use super::exponential::{exp_m1_saturating, exp_times};
use super::logarithm::ln_precise;
use super::primitives::{ByWidth, Mask, Primitives, Real, two_to};
use super::trigonometric::sin_pi;

/// `1 - e^(x Q(x))` with `Q(x) = ln(erfc x) / x`: one formula that is accurate both near 0 and near 1.
#[inline(always)]
pub(super) fn erf<P: Primitives>(x: Real<P>) -> Real<P> {
    let a = x.abs().at_most(ByWidth(4.0, 6.0));
    exp_m1_saturating((a * a.polynomial(ERF)).opaque()).with_sign_of(x)
}

#[inline(always)]
pub(super) fn erfc<P: Primitives>(x: Real<P>) -> Real<P> {
    let a = x.abs().at_most(ByWidth(10.1, 27.3));
    let t = quotient(a, a + ERFC_POLE);
    let numerator = sum(Real::from(1.0), t * (t - 0.5).opaque().polynomial(ERFC));
    let value = exp_times(-product(a, a), Some(numerator.over(sum(Real::from(1.0), a + a))));
    x.lt(0.0).select(2.0 - value, value)
}

/// Below this, `Γ(x)` is `1/x`.
const TINY: ByWidth<f64> = ByWidth(two_to(-26), two_to(-55));

/// `(exponent, factor)` with `Γ(x) = factor * e^exponent`, where `z = |x|` is neither tiny nor huge.
#[inline(always)]
fn gamma_parts<P: Primitives>(z: Real<P>, negative: Mask<P>) -> (Pair<P>, Pair<P>) {
    // Stirling's series needs a large argument: Γ(z) = Γ(z + 8) / (z (z + 1) .. (z + 7)).
    let small = z.lt(8.0);
    let near = z.at_most(8.0);
    let mut rising = Pair::new(near, 0.0);
    for k in 1..8 {
        rising = rising * sum(near, f64::from(k).into());
    }
    let one = Pair::new(1.0, 0.0);
    let rising = rising.when(small, one);

    let w = sum(z, small.select(8.0, 0.0));
    let inverse = 1.0 / w.high;
    let mut ln_w = ln_precise(w.high);
    ln_w.low = w.low.fma(inverse, ln_w.low);
    let series = inverse.fma((inverse * inverse).polynomial(STIRLING), LN_SQRT_2PI_LOW);
    let exponent = (w + Pair::new(-0.5, 0.0)) * ln_w + -w + sum(LN_SQRT_2PI.into(), series);

    // Γ(-z) = -π / (z sin(πz) Γ(z)).
    let numerator = (-Pair::new(PI, PI_LOW) * rising).when(negative, one);
    let denominator = (sin_pi(z) * z).when(negative, rising);
    ((-exponent).when(negative, exponent), numerator.over(denominator))
}

#[inline(always)]
pub(super) fn gamma<P: Primitives>(x: Real<P>) -> Real<P> {
    let (z, negative) = (x.abs(), x.lt(0.0));
    // Far out only the sign matters, so an even number is taken off.
    let limit = ByWidth(48.0, 200.0).get::<P>();
    let near = z.gt(limit).select((z * 0.5).floor().fma(-2.0, z).opaque() + limit, z);
    let (exponent, factor) = gamma_parts(near, negative);
    let value = z.lt(TINY).select(1.0 / x, exp_times(exponent, Some(factor)));
    let value = x.gt(limit).select(f64::INFINITY, value);
    (negative & z.floor().eq(z)).select(f64::NAN, value)
}

#[inline(always)]
pub(super) fn ln_gamma<P: Primitives>(x: Real<P>) -> Real<P> {
    let z = x.abs();
    let (exponent, factor) = gamma_parts(z, x.lt(0.0));
    // The two ends need only `ln z`, and borrow the factor's logarithm.
    let (tiny, huge) = (z.lt(TINY), z.gt(two_to(60)));
    let ln = ln_precise((tiny | huge).select(z, factor.high.abs()));
    let value = (exponent + Pair::new(ln.high, ln.low + factor.low / factor.high)).value();
    let value = tiny.select(-ln.high, huge.select(z * ((ln.high - 1.0).opaque() + ln.low), value));

    // Near its zeros the terms cancel.
    let (from_1, from_2) = ((x - 1.0).opaque(), (x - 2.0).opaque());
    let value = from_1.abs().le(0.125).select(from_1.fma(from_1.polynomial(LN_GAMMA_1), 0.0), value);
    let value = from_2.abs().le(0.125).select(from_2 * from_2.polynomial(LN_GAMMA_2), value);
    let pole = (x.le(0.0) & z.floor().eq(z)) | z.eq(f64::INFINITY);
    x.is_nan().select(x, pole.select(f64::INFINITY, value))
}
