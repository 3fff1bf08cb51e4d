//! Taking multiples of π out of an angle.

use std::f64::consts::{FRAC_1_PI, PI};

use super::coefficients::{INVERSE_PI_DIGITS, PI_LOW, PI_PARTS, PI_SHORT_PARTS};
use super::exact::{product, sum};
use super::primitives::{Bits, ByWidth, Mask, Primitives, Real, two_to};

/// The angles that are taken out: `(n + phase) π / divisions` for integers `n`.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    /// 1 or 2.
    pub divisions: f64,
    /// 0 or -0.5.
    pub phase: f64,
}

/// What is left of an angle, and bits whose lowest says whether `n` is odd.
pub(super) type Reduced<P> = (Real<P>, Bits<P>);

/// Whether `x` is beyond [`reduce`].
#[inline(always)]
pub(super) fn is_huge<P: Primitives>(x: Real<P>) -> Mask<P> {
    x.abs().gt(if P::ieee() { ByWidth(1e5, 1e9) } else { ByWidth(6e3, 3e6) })
}

/// Cody and Waite's reduction.
#[inline(always)]
pub(super) fn reduce<P: Primitives>(x: Real<P>, grid: Grid) -> Reduced<P> {
    let factor = FRAC_1_PI * grid.divisions;
    let shifted = if grid.phase == 0.0 {
        x.fma(factor, Real::<P>::ROUNDER).opaque()
    } else {
        (x.fma(factor, -grid.phase).opaque() + Real::<P>::ROUNDER).opaque()
    };
    let mut n = (shifted - Real::<P>::ROUNDER).opaque();
    if grid.phase != 0.0 {
        n = (n + grid.phase).opaque();
    }
    let mut rest = x;
    for part in if P::ieee() { PI_PARTS } else { PI_SHORT_PARTS }.get::<P>() {
        rest = n.fma(-part / grid.divisions, rest).opaque();
    }
    (rest, shifted.bits())
}

/// Payne and Hanek's reduction, for any `x` where [`is_huge`]. Infinity leaves NaN.
pub(super) fn reduce_huge<P: Primitives>(x: Real<P>, grid: Grid) -> Reduced<P> {
    const WINDOW: usize = 5;
    let precision = Real::<P>::FRACTION_BITS as i32 + 1;
    let digits = INVERSE_PI_DIGITS.get::<P>();

    // Leading digits of 1/π whose product with `x` is an even integer are skipped.
    let mut scaled = x;
    let mut window: [Real<P>; WINDOW] = std::array::from_fn(|i| digits[i].into());
    for skipped in 1..=digits.len() - WINDOW {
        let skip = scaled.abs().ge(two_to(2 * precision));
        scaled = skip.select(scaled * two_to(-precision), scaled).opaque();
        window = std::array::from_fn(|i| skip.select(digits[skipped + i], window[i]));
    }

    // Each product, modulo 2, is cut into limbs with room to spare, so that the upper two add exactly.
    let limb = precision - 5;
    let multiple = |value: Real<P>, bits: i32| ((value * two_to(bits)).round() * two_to(-bits)).opaque();
    let mut limbs = [Real::from(0.0); 3];
    for (i, digit) in window.into_iter().enumerate() {
        scaled = (scaled * two_to(-precision)).opaque();
        let term = product(scaled, digit);
        for mut rest in [term.high, term.low] {
            if i < 2 {
                rest = (rest - multiple(rest, -1)).opaque();
            }
            for (total, bits) in limbs.iter_mut().zip([limb, 2 * limb]) {
                let part = multiple(rest, bits);
                *total = (*total + part).opaque();
                rest = (rest - part).opaque();
            }
            limbs[2] = limbs[2] + rest;
        }
    }

    let turns = limbs[0].fma(grid.divisions, -grid.phase).opaque();
    let n = turns.round();
    let turns = sum((turns - n).opaque() * grid.divisions.recip(), limbs[1]);
    let turns = sum(turns.high, turns.low + limbs[2]);
    let small = turns.high.fma(PI_LOW, turns.low * PI).opaque();
    let rest = x.abs().lt(f64::INFINITY).select(turns.high.fma(PI, small), f64::NAN);
    (rest.opaque(), (n + Real::<P>::ROUNDER).bits())
}
