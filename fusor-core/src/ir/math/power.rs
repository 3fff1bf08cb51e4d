//! Powers and roots.

use super::coefficients::CBRT;
use super::exact::{product, root};
use super::exponential::{exp_times, power_of_two};
use super::logarithm::{ln_precise, split_finite};
use super::primitives::{ByWidth, Primitives, Real, two_to};

#[inline(always)]
pub(super) fn pow<P: Primitives>(x: Real<P>, y: Real<P>) -> Real<P> {
    let a = x.abs();
    // Any base but ±1 has overflowed or vanished by this power.
    let power = y.at_least(-two_to(80)).at_most(two_to(80));
    let value = exp_times(ln_precise(a) * power, None);

    // Zero or infinity. In `f64`, NVIDIA's Vulkan compiler loses the second of two tests for them.
    let extreme = (a + a).opaque().eq(a);
    let grows = (a.gt(1.0) & y.gt(0.0)) | (a.lt(1.0) & y.lt(0.0));
    let value = extreme.select(grows.select(f64::INFINITY, 0.0), value);

    let whole = power.trunc().eq(power);
    let odd = whole & !(power * 0.5).trunc().eq(power * 0.5);
    let value = odd.select(value.times_sign_of(x), value);
    let undefined = x.is_nan() | y.is_nan() | (x.lt(0.0) & !(whole | extreme));
    let one = (x.eq(1.0) & !x.is_nan()) | (y.eq(0.0) & !y.is_nan());
    one.select(1.0, undefined.select(f64::NAN, value))
}

#[inline(always)]
pub(super) fn cbrt<P: Primitives>(x: Real<P>) -> Real<P> {
    const CBRT_2: f64 = 1.259_921_049_894_873_2;
    let a = x.abs();
    let (exponent, f) = split_finite(a);
    let third = (exponent * (1.0 / 3.0)).round();
    let rest = third.fma(-3.0, exponent);
    let cube = ((f + 1.0).opaque() * power_of_two(rest)).opaque();
    let guess = f.polynomial(CBRT) * rest.gt(0.0).select(CBRT_2, rest.lt(0.0).select(1.0 / CBRT_2, 1.0));
    // One step of Newton's method doubles the precision.
    let guess = guess.opaque();
    let square = product(guess, guess);
    let guessed = square * guess;
    let value = (guess + ((cube - guessed.high).opaque() - guessed.low) / (square.high * 3.0)).opaque();
    // Doubling keeps zero and infinity, and makes zero of a subnormal that compares as one.
    (a.gt(0.0) & a.lt(f64::INFINITY)).select((value * power_of_two(third)).times_sign_of(x), x + x)
}

#[inline(always)]
pub(super) fn hypot<P: Primitives>(x: Real<P>, y: Real<P>) -> Real<P> {
    let (a, b) = (x.abs(), y.abs());
    let (greater, lesser) = (a.at_least(b), a.at_most(b));
    let (limit, step) = ByWidth((40, 90), (400, 600)).get::<P>();
    let (huge, tiny) = (greater.gt(two_to(limit)), greater.lt(two_to(-limit)));
    let scale = huge.select(two_to(-step), tiny.select(two_to(step), 1.0));
    let unscale = huge.select(two_to(step), tiny.select(two_to(-step), 1.0));
    let (greater, lesser) = ((greater * scale).opaque(), (lesser * scale).opaque());
    let value = root(greater.fma(greater, lesser * lesser)) * unscale;
    let infinite = (a.eq(f64::INFINITY) & !x.is_nan()) | (b.eq(f64::INFINITY) & !y.is_nan());
    infinite.select(f64::INFINITY, (x.is_nan() | y.is_nan()).select(f64::NAN, value))
}
