//! The exact remainder.

use super::exact::residual;
use super::exponential::{power_of_two, times_two_to};
use super::logarithm::split_finite;
use super::primitives::{Branched, Primitives, Real, two_to};

/// The bits of a quotient that even a loose division gets right to within one.
const fn quotient_bits<P: Primitives>() -> i32 {
    Real::<P>::FRACTION_BITS as i32 - 5
}

/// `a` less a multiple of `b`, between `-b` and `b`.
#[inline(always)]
fn centred<P: Primitives>(a: Real<P>, b: Real<P>) -> Real<P> {
    residual(a, (a / b).round(), b)
}

#[inline(always)]
fn positive<P: Primitives>(rest: Real<P>, b: Real<P>) -> Real<P> {
    (rest + rest.lt(0.0).select(b, 0.0)).abs().opaque()
}

/// Long division of finite `a >= b > 0`.
fn long_division<P: Primitives>(a: Real<P>, b: Real<P>) -> Real<P> {
    let ((a_exponent, a), (b_exponent, b)) = (split_finite(a), split_finite(b));
    let (mut rest, b) = ((a + 1.0).opaque(), (b + 1.0).opaque());
    let mut left = a_exponent - b_exponent;
    let widest = 2 * Real::<P>::BIAS + Real::<P>::FRACTION_BITS as i32;
    for _ in 0..=widest / quotient_bits::<P>() {
        let step = left.at_most(f64::from(quotient_bits::<P>()));
        rest = centred(rest * power_of_two(step), b);
        left = left - step;
    }
    times_two_to(positive(rest, b), b_exponent)
}

#[inline(always)]
pub(super) fn fmod<P: Primitives>(x: Real<P>, y: Real<P>) -> Branched<P> {
    let (a, b) = (x.abs(), y.abs());
    let undefined = x.is_nan() | y.is_nan() | a.eq(f64::INFINITY) | b.eq(0.0);
    let mut long = a.ge(b * two_to(quotient_bits::<P>()));
    if !P::ieee() {
        // The halves of an unfused product must neither overflow nor underflow.
        long = long | a.gt(two_to(Real::<P>::BIAS - 4)) | b.lt(two_to(60 - Real::<P>::BIAS));
    }
    let fast = a.lt(b).select(x, positive(centred(a, b), b).times_sign_of(x));
    (long & a.ge(b) & !undefined)
        .rarely(undefined.select(f64::NAN, fast), || long_division(a, b).times_sign_of(x))
}
