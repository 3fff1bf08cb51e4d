//! The derivatives of elementwise operations. One table serves both modes, and real and complex numbers.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use fusor_core::Result;
use fusor_core::ir::{Binary, MapOp, MathFn, MathFn2, Unary};

use super::{Step, no_rule};
use crate::Tensor;

/// `change` times the slope of a step's result in its operand `at`, or `None` where that is 0 everywhere.
pub(super) fn scaled(map: MapOp, step: Step<'_>, at: usize, change: &Tensor) -> Result<Option<Tensor>> {
    let (x, y, t) = (
        Vec::from_iter(step.operands.iter().map(Tensor::widened)),
        step.results[0].widened(),
        change.widened(),
    );
    let scaled = match map {
        MapOp::Copy => Some(t),
        MapOp::Unary(op) => unary(op, &x[0], &y, t),
        MapOp::Binary(op) => binary(op, [&x[0], &x[1], &y], at, t),
        MapOp::MathFn(function) => of_function(function, &x[0], &y, t),
        MapOp::MathFn2(function) => of_function2(function, [&x[0], &x[1], &y], at, t)?,
        MapOp::MulAdd => Some(if at == 2 { t } else { t * &x[1 - at] }),
        MapOp::Select => Some(if at == 1 { x[0].select(t, 0.0) } else { x[0].select(0.0, t) }),
        MapOp::Bitcast => return Err(no_rule("`bitcast`")),
        MapOp::Cast | MapOp::Real | MapOp::Imaginary | MapOp::Complex => {
            unreachable!("{map:?} changes the dtype")
        }
        MapOp::Philox(_) => None,
    };
    Ok(scaled.map(|scaled| scaled.cast(change.dtype())))
}

fn unary(op: Unary, x: &Tensor, y: &Tensor, t: Tensor) -> Option<Tensor> {
    Some(match op {
        Unary::Neg => -t,
        Unary::Abs => x.eq(0.0).select(0.0, x.lt(0.0).select(-&t, &t)),
        Unary::Sqrt => t * 0.5 / y,
        Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::Round | Unary::Not | Unary::IsNan => return None,
        Unary::Cast(_) | Unary::Bitcast(_) | Unary::FromHalf | Unary::ToHalf => {
            unreachable!("only kernels have {op:?}")
        }
    })
}

fn binary(op: Binary, [a, b, y]: [&Tensor; 3], at: usize, t: Tensor) -> Option<Tensor> {
    use Binary::*;
    let (own, other) = if at == 0 { (a, b) } else { (b, a) };
    let shared = |wins: Tensor| own.eq(other).select(&t * 0.5, wins.select(&t, 0.0));
    Some(match op {
        Add => t,
        Sub => {
            if at == 0 {
                t
            } else {
                -t
            }
        }
        Mul => t * other,
        Div => {
            if at == 0 {
                t / b
            } else {
                -(t / b * y)
            }
        }
        Min => shared(own.lt(other)),
        Max => shared(own.gt(other)),
        MulHigh | Rem | And | Or | Xor | Shl | Shr | Eq | Ne | Lt | Le => return None,
    })
}

fn of_function(function: MathFn, x: &Tensor, y: &Tensor, t: Tensor) -> Option<Tensor> {
    use MathFn::*;
    Some(match function {
        Exp => t * y,
        Exp2 => t * y * LN_2,
        ExpM1 => t * x.exp(),
        Ln => t / x,
        Ln1p => t / (x + 1.0),
        Log2 => t / (x * LN_2),
        Log10 => t / (x * LN_10),
        Cbrt => t / (y.square() * 3.0),
        Sin => t * x.cos(),
        Cos => -t * x.sin(),
        Tan => t * (y.square() + 1.0),
        Asin => t / ((1.0 - x) * (x + 1.0)).sqrt(),
        Acos => -t / ((1.0 - x) * (x + 1.0)).sqrt(),
        Atan => t / (x.square() + 1.0),
        Sinh => t * x.cosh(),
        Cosh => t * x.sinh(),
        Tanh => t * ((1.0 - y) * (y + 1.0)),
        Asinh => t / y.cosh(),
        Acosh => t / ((x - 1.0).sqrt() * (x + 1.0).sqrt()),
        Atanh => t / ((1.0 - x) * (x + 1.0)),
        Erf => t * (-x.square()).exp() * FRAC_2_SQRT_PI,
        Erfc => t * (-x.square()).exp() * -FRAC_2_SQRT_PI,
        Gamma => t * y * x.digamma(),
        LnGamma => t * x.digamma(),
        Significand => t.times_two_to(-x.exponent()),
        Exponent => return None,
    })
}

fn of_function2(function: MathFn2, [a, b, y]: [&Tensor; 3], at: usize, t: Tensor) -> Result<Option<Tensor>> {
    let unless_zero = |x: &Tensor| x.eq(0.0).select(1.0, x);
    Ok(Some(match (function, at) {
        // 0⁰ and 0² have slopes of 0 in both, where the formulas alone would give NaN.
        (MathFn2::Pow, 0) => t * b * a.pow(&(a.eq(0.0) & b.eq(0.0)).select(0.0, b - 1.0), None)?,
        (MathFn2::Pow, _) => t * y * unless_zero(a).ln(),
        (MathFn2::Atan2, _) => {
            let radius = unless_zero(&a.apply2(MathFn2::Hypot, b));
            t * (if at == 0 { b.clone() } else { -a } / &radius) / &radius
        }
        (MathFn2::Hypot, _) => t * ([a, b][at] / unless_zero(y)),
        (MathFn2::Fmod, 0) => t,
        (MathFn2::Fmod, _) => t * ((y - a) / b).round(),
        (MathFn2::Ldexp, 0) => t.times_two_to(b),
        (MathFn2::Ldexp, _) => return Ok(None),
    }))
}
