//! Sine, cosine and tangent.

use super::coefficients::SIN;
use super::primitives::{Branched, Primitives, Real};
use super::reduction::{Grid, Reduced, is_huge, reduce, reduce_huge};

/// `sin(r + nπ)` for `|r| <= π/2`.
#[inline(always)]
fn sin_reduced<P: Primitives>((r, n): Reduced<P>) -> Real<P> {
    let z = r * r;
    // Adding zero makes the correction +0, which keeps the sign of a zero `r`.
    r.fma(z.fma(z.polynomial(SIN), Real::from(0.0).opaque()).opaque(), r).negated_if_odd(n)
}

#[inline(always)]
fn sinusoid<P: Primitives>(x: Real<P>, phase: f64) -> Branched<P> {
    let grid = Grid { divisions: 1.0, phase };
    is_huge(x).rarely(sin_reduced(reduce(x, grid)), || sin_reduced(reduce_huge(x, grid)))
}

#[inline(always)]
pub(super) fn sin<P: Primitives>(x: Real<P>) -> Branched<P> {
    sinusoid(x, 0.0)
}

#[inline(always)]
pub(super) fn cos<P: Primitives>(x: Real<P>) -> Branched<P> {
    sinusoid(x, -0.5)
}
