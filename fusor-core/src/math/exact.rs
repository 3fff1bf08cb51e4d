//! Sums and products that keep their rounding error, for about twice the precision.

use super::primitives::{ByWidth, Primitives, Real};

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
