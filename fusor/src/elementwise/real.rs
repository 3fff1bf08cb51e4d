//! Formulas for what the graph has no primitive for, on real numbers.

use fusor_core::ir::{MathFn, MathFn2, Unary};

use super::expr::Expr;
use crate::element::is_signed;

pub fn signum(x: &Expr) -> Expr {
    let sign = x.gt(0.0).cast(x.dtype()) - x.lt(0.0).cast(x.dtype());
    if x.dtype().is_float() { x.is_nan().select(x, sign) } else { sign }
}

/// The exponential is of a number that is not positive, so it never overflows.
pub fn sigmoid(x: &Expr) -> Expr {
    let small = (-x.abs()).apply(MathFn::Exp);
    x.ge(0.0).select(1.0, small.clone()) / (small + 1.0)
}

/// The truncated remainder, and whether flooring the quotient instead changes it.
fn remainder(a: &Expr, b: &Expr) -> (Expr, Expr) {
    let rest = if a.dtype().is_float() { a.apply2(MathFn2::Fmod, b) } else { a % b };
    let differs = rest.ne(0.0) & (rest.lt(0.0) ^ b.lt(0.0));
    (rest, differs)
}

pub fn floor_mod(a: &Expr, b: &Expr) -> Expr {
    if a.dtype().is_integer() && !is_signed(a.dtype()) {
        return a % b;
    }
    let (rest, differs) = remainder(a, b);
    let floored = differs.select(&rest + b, rest.clone());
    if a.dtype().is_float() { rest.eq(0.0).select(b.constant(0.0).copysign(b), floored) } else { floored }
}

pub fn floor_div(a: &Expr, b: &Expr) -> Expr {
    if a.dtype().is_integer() && !is_signed(a.dtype()) {
        return a / b;
    }
    let (rest, differs) = remainder(a, b);
    if a.dtype().is_integer() {
        return a / b - differs.cast(a.dtype());
    }
    // Flooring `a / b` would disagree with `floor_mod` where the quotient rounds up to a whole number.
    let near_whole = (a - rest) / b - differs.cast(a.dtype());
    let floor = near_whole.unary(Unary::Floor);
    let whole = &floor + (&near_whole - &floor).gt(0.5).cast(a.dtype());
    let quotient = a / b;
    b.eq(0.0).select(&quotient, near_whole.eq(0.0).select(b.constant(0.0).copysign(&quotient), whole))
}

/// `base` to a power of at least 1, by squaring.
pub fn power<X: Clone>(base: &X, exponent: u64, multiply: fn(&X, &X) -> X) -> X {
    (0..exponent.ilog2()).rev().fold(base.clone(), |result, bit| {
        let squared = multiply(&result, &result);
        if exponent >> bit & 1 == 1 { multiply(&squared, base) } else { squared }
    })
}

/// To a power other than 0.
pub fn powi(x: &Expr, exponent: i128) -> Expr {
    let size = exponent.unsigned_abs() as u64;
    let raised = |size| power(x, size, |a, b| a * b);
    match exponent {
        0.. => raised(size),
        _ if x.dtype().is_integer() => x.abs().eq(1.0).select(raised(size), x.constant(0.0)),
        -1 => 1.0 / x,
        _ => {
            // The power may overflow where its reciprocal is still a subnormal number.
            let (scale, root) = (x.abs().gt(1.0).select(0.5f64.powi(60), x.constant(1.0)), raised(size / 2));
            let squared = &root * &scale * &root;
            scale / if size % 2 == 1 { squared * x } else { squared }
        }
    }
}

/// Wrapping, with one step for each bit of the exponent. A negative power truncates to 0, 1 or -1.
pub fn integer_pow(base: &Expr, exponent: &Expr) -> Expr {
    let (mut result, mut square, mut bits) = (base.constant(1.0), base.clone(), exponent.clone());
    let one = base.constant(1.0);
    for _ in 0..8 * base.dtype().size() {
        result = (&bits & &one).eq(&one).select(&result * &square, result);
        (square, bits) = (&square * &square, bits >> &one);
    }
    (exponent.lt(0.0) & base.abs().ne(one)).select(0.0, result)
}

pub fn angle(x: &Expr) -> Expr {
    x.constant(0.0).apply2(MathFn2::Atan2, x)
}
