//! Trigonometric functions and their inverses.

use std::f64::consts::{FRAC_PI_2, PI};

use super::coefficients::{ASIN, ATAN, PI_LOW, SIN, TAN};
use super::exact::{Pair, ordered_sum, quotient, root};
use super::primitives::{Branched, Primitives, Real, two_to};
use super::reduction::{Grid, Reduced, is_huge, reduce, reduce_huge};

/// `sin(r + nπ)` for `|r| <= π/2`.
#[inline(always)]
fn sin_reduced<P: Primitives>((r, n): Reduced<P>) -> Real<P> {
    let z = r * r;
    // Adding zero makes the correction +0, which keeps the sign of a zero `r`.
    let sine = r.fma(z.fma(z.polynomial(SIN), Real::from(0.0).opaque()).opaque(), r);
    // Rounding may pass 1, and `acos(cos(x))` must not be NaN.
    sine.at_most(1.0).at_least(-1.0).negated_if_odd(n)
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

/// `sin πx`.
#[inline(always)]
pub(super) fn sin_pi<P: Primitives>(x: Real<P>) -> Pair<P> {
    let n = x.round();
    let r = Pair::new(PI, PI_LOW) * (x - n).opaque();
    let z = r.high * r.high;
    // The cosine's first term is enough for the low part.
    let sine = ordered_sum(r.high, r.high.fma(z * z.polynomial(SIN), r.low * z.fma(-0.4, 1.0)));
    sine.when((n * 0.5).floor().eq(n * 0.5), -sine)
}

/// `tan(r + nπ/2)` for `|r| <= π/4`.
#[inline(always)]
fn tan_reduced<P: Primitives>((r, n): Reduced<P>) -> Real<P> {
    let z = r * r;
    let t = r.fma((z * z.polynomial(TAN)).opaque(), r).opaque();
    Real::from(1.0).negated_if_odd(n).lt(0.0).select(quotient((-1.0).into(), t), t)
}

#[inline(always)]
pub(super) fn tan<P: Primitives>(x: Real<P>) -> Branched<P> {
    let grid = Grid { divisions: 2.0, phase: 0.0 };
    is_huge(x).rarely(tan_reduced(reduce(x, grid)), || tan_reduced(reduce_huge(x, grid)))
}

/// `turns * π - angle`, for `turns` of 0, 1/2 or 1.
#[inline(always)]
fn from_half_turns<P: Primitives>(turns: impl Into<Real<P>> + Copy, angle: Real<P>) -> Real<P> {
    turns.into().fma(PI, turns.into().fma(PI_LOW, -angle.opaque()).opaque())
}

/// `asin a` up to 1/2, and `acos(a) / 2` beyond.
#[inline(always)]
fn asin_folded<P: Primitives>(a: Real<P>) -> Real<P> {
    let small = a.le(0.5);
    let z = small.select(a * a, a.fma(-0.5, 0.5));
    let s = small.select(a, root(z));
    s.fma((z * z.polynomial(ASIN)).opaque(), s).opaque()
}

#[inline(always)]
pub(super) fn asin<P: Primitives>(x: Real<P>) -> Real<P> {
    let a = x.abs();
    let angle = asin_folded(a);
    let large = (angle.fma(-2.0, FRAC_PI_2)).opaque() + PI_LOW.get::<P>() / 2.0;
    a.gt(1.0).select(f64::NAN, a.le(0.5).select(angle, large).times_sign_of(x))
}

#[inline(always)]
pub(super) fn acos<P: Primitives>(x: Real<P>) -> Real<P> {
    let a = x.abs();
    let small = a.le(0.5);
    let angle = asin_folded(a).times_sign_of(x);
    let turns = small.select(0.5, x.lt(0.0).select(1.0, 0.0));
    let value = from_half_turns(turns, small.select(angle, angle * -2.0));
    a.gt(1.0).select(f64::NAN, value)
}

/// `atan t` for `0 <= t <= 1`.
#[inline(always)]
fn atan_reduced<P: Primitives>(t: Real<P>) -> Real<P> {
    let z = t * t;
    t.fma((z * z.polynomial(ATAN)).opaque(), t).opaque()
}

#[inline(always)]
pub(super) fn atan<P: Primitives>(x: Real<P>) -> Real<P> {
    let a = x.abs();
    let steep = a.gt(1.0);
    let angle = atan_reduced(steep.select(1.0 / a, a));
    steep.select(from_half_turns(0.5, angle), angle).times_sign_of(x)
}

#[inline(always)]
pub(super) fn atan2<P: Primitives>(y: Real<P>, x: Real<P>) -> Real<P> {
    let (rise, run) = (y.abs(), x.abs());
    let (mut lesser, mut greater) = (rise.at_most(run), rise.at_least(run));
    let flat = greater.eq(f64::INFINITY) | greater.eq(0.0);
    if !P::ieee() {
        // A loose division may go through a reciprocal, which must be a normal number.
        let scale = greater.gt(two_to(64)).select(two_to(-32), greater.lt(1.0).select(two_to(64), 1.0));
        (lesser, greater) = ((lesser * scale).opaque(), (greater * scale).opaque());
    }
    let slope = flat.select(lesser.eq(f64::INFINITY).select(1.0, 0.0), quotient(lesser, greater));
    let angle = atan_reduced(slope).times_sign_of(x);
    let backwards = Real::from(1.0).times_sign_of(x).lt(0.0);
    let steep = rise.gt(run);
    let value = from_half_turns(steep.select(0.5, backwards.select(1.0, 0.0)), steep.select(angle, -angle));
    (x.is_nan() | y.is_nan()).select(f64::NAN, value.with_sign_of(y))
}
