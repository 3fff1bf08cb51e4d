//! The error and gamma functions.

use super::coefficients::ERF;
use super::exponential::exp_m1_saturating;
use super::primitives::{ByWidth, Primitives, Real};

/// `1 - e^(x Q(x))` with `Q(x) = ln(erfc x) / x`: one formula that is accurate both near 0 and near 1.
#[inline(always)]
pub(super) fn erf<P: Primitives>(x: Real<P>) -> Real<P> {
    let a = x.abs().at_most(ByWidth(4.0, 6.0));
    exp_m1_saturating((a * a.polynomial(ERF)).opaque()).abs().times_sign_of(x)
}
