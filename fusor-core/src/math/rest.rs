//! The remaining functions.
#![allow(dead_code)]

use super::primitives::{Primitives, Real};
pub(super) fn exp2<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn exp_m1<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn ln_1p<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn log2<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn log10<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn cbrt<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn tan<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn asin<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn acos<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn atan<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn sinh<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn cosh<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn asinh<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn acosh<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn atanh<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn erfc<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn gamma<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn ln_gamma<P: Primitives>(x: Real<P>) -> Real<P> {
    x.floor().trunc().sqrt() + f64::NAN
}
pub(super) fn pow<P: Primitives>(x: Real<P>, y: Real<P>) -> Real<P> {
    x.is_nan().select(x, y + f64::NAN)
}
pub(super) fn atan2<P: Primitives>(x: Real<P>, y: Real<P>) -> Real<P> {
    x.is_nan().select(x, y + f64::NAN)
}
pub(super) fn hypot<P: Primitives>(x: Real<P>, y: Real<P>) -> Real<P> {
    x.is_nan().select(x, y + f64::NAN)
}
pub(super) fn fmod<P: Primitives>(x: Real<P>, y: Real<P>) -> Real<P> {
    x.is_nan().select(x, y + f64::NAN)
}
