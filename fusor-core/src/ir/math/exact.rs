//! Sums and products that keep their rounding error, for about twice the precision.

use std::ops::{Add, Mul, Neg};

use super::primitives::{ByWidth, Mask, Primitives, Real, two_to};

/// The unevaluated sum of a float and a much smaller one.
#[derive(Clone, Copy)]
pub(super) struct Pair<P: Primitives> {
    pub high: Real<P>,
    pub low: Real<P>,
}

/// `a + b`.
#[inline(always)]
pub(super) fn sum<P: Primitives>(a: Real<P>, b: Real<P>) -> Pair<P> {
    let (a, b) = (a.opaque(), b.opaque());
    let high = (a + b).opaque();
    let from_b = (high - a).opaque();
    let from_a = (high - from_b).opaque();
    Pair { high, low: ((a - from_a).opaque() + (b - from_b).opaque()).opaque() }
}

/// `a * b`, barring overflow and underflow.
#[inline(always)]
pub(super) fn product<P: Primitives>(a: Real<P>, b: Real<P>) -> Pair<P> {
    let high = (a * b).opaque();
    if P::ieee() {
        return Pair { high, low: a.fma(b, -high) };
    }
    // Dekker's product: the products of halves are exact, fused or not.
    let (a, b) = (halves(a), halves(b));
    let low = a.high.fma(b.high, -high).opaque();
    let low = a.high.fma(b.low, low).opaque();
    let low = a.low.fma(b.high, low).opaque();
    Pair { high, low: a.low.fma(b.low, low).opaque() }
}

/// Two parts of at most half the precision each.
#[inline(always)]
fn halves<P: Primitives>(x: Real<P>) -> Pair<P> {
    let dropped = ByWidth(12, 27).get::<P>();
    let x = x.opaque();
    let high = ((x.bits() + (1u64 << (dropped - 1))) & (u64::MAX << dropped)).float();
    Pair { high, low: (x - high).opaque() }
}

/// `a + b`, where `a` is zero or at least as large as `b`.
#[inline(always)]
pub(super) fn ordered_sum<P: Primitives>(a: Real<P>, b: Real<P>) -> Pair<P> {
    let (a, b) = (a.opaque(), b.opaque());
    let high = (a + b).opaque();
    Pair { high, low: ((a - high).opaque() + b).opaque() }
}

/// `a - q * b`, exactly when the two nearly cancel.
#[inline(always)]
pub(super) fn residual<P: Primitives>(a: Real<P>, q: Real<P>, b: Real<P>) -> Real<P> {
    if P::ieee() {
        return (-q).fma(b, a);
    }
    let taken = product(q, b);
    ((a.opaque() - taken.high).opaque() - taken.low).opaque()
}

/// `a / b` for ordinary numbers. A loose device's division may be 2.5 ulp out, and is corrected.
#[inline(always)]
pub(super) fn quotient<P: Primitives>(a: Real<P>, b: Real<P>) -> Real<P> {
    let q = (a / b.opaque()).opaque();
    if P::ieee() {
        return q;
    }
    // The parts of a tiny residual are subnormal, and a loose device may flush some of them.
    let tiny = a.abs().at_most(q.abs()).lt(two_to(60 - Real::<P>::BIAS));
    tiny.select(q, q + residual(a, q, b) / b).opaque()
}

/// The square root of zero or an ordinary number, corrected likewise.
#[inline(always)]
pub(super) fn root<P: Primitives>(x: Real<P>) -> Real<P> {
    let s = x.sqrt().opaque();
    if P::ieee() { s } else { x.gt(0.0).select(s + residual(x, s, s) / (s + s), s).opaque() }
}

impl<P: Primitives> Pair<P> {
    #[inline(always)]
    pub(super) fn new(high: impl Into<Real<P>>, low: impl Into<Real<P>>) -> Self {
        Pair { high: high.into(), low: low.into() }
    }

    /// `if mask { self } else { other }`.
    #[inline(always)]
    pub(super) fn when(self, mask: Mask<P>, other: Self) -> Self {
        Pair { high: mask.select(self.high, other.high), low: mask.select(self.low, other.low) }
    }

    /// `self / other`.
    #[inline(always)]
    pub(super) fn over(self, other: Self) -> Self {
        let inverse = (1.0 / other.high).opaque();
        let high = (self.high * inverse).opaque();
        let rest = (-high).fma(other.low, residual(self.high, high, other.high) + self.low);
        Pair { high, low: (rest * inverse).opaque() }
    }

    /// The nearest float.
    #[inline(always)]
    pub(super) fn value(self) -> Real<P> {
        (self.high.opaque() + self.low.opaque()).opaque()
    }
}

impl<P: Primitives> Neg for Pair<P> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Pair { high: -self.high, low: -self.low }
    }
}

impl<P: Primitives> Add for Pair<P> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let total = sum(self.high, other.high);
        Pair { high: total.high, low: total.low + (self.low + other.low) }
    }
}

impl<P: Primitives> Mul for Pair<P> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let total = product(self.high, other.high);
        Pair { high: total.high, low: self.high.fma(other.low, self.low.fma(other.high, total.low)) }
    }
}

impl<P: Primitives> Mul<Real<P>> for Pair<P> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: Real<P>) -> Self {
        let total = product(self.high, other);
        Pair { high: total.high, low: self.low.fma(other, total.low) }
    }
}
