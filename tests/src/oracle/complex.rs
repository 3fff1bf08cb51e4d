//! Arithmetic on complex values. Products and quotients are bounded by their modulus, so that any
//! sound formula passes.

use fusor::DType;
use num_complex::Complex;

use super::op::{Binary, Unary};
use super::real::Floats;
use super::value::{Span, Value, least_normal, roundoff};

pub type Parts = (Span, Span);

/// The complex type whose parts are `f32`, or else `f64`.
pub fn of_parts(part: DType) -> DType {
    if part == DType::F32 { DType::Complex64 } else { DType::Complex128 }
}

pub fn join(re: Value, im: Value) -> Value {
    re.span().zip(im.span()).map_or(Value::Any, |(re, im)| Value::Complex(re, im))
}

/// The middle of a finite value, and how far from it the value may be.
pub fn disc((re, im): Parts) -> Option<(Complex<f64>, f64)> {
    let middle = |x: Span| x.low.midpoint(x.high);
    let radius = (re.high - re.low) + (im.high - im.low);
    (re.is_finite() && im.is_finite()).then(|| (Complex::new(middle(re), middle(im)), radius))
}

pub fn unary(parts: Floats, op: Unary, (re, im): Parts) -> Option<Value> {
    Some(match op {
        Unary::Neg => join(parts.unary(op, re)?, parts.unary(op, im)?),
        Unary::Conj => join(Value::Real(parts.seen(re)), parts.unary(Unary::Neg, im)?),
        Unary::Real => Value::Real(re),
        Unary::Imag => Value::Real(im),
        Unary::Abs => parts.binary(Binary::Hypot, re, im)?,
        Unary::Angle => parts.binary(Binary::Atan2, im, re)?,
        Unary::Square => binary(parts, Binary::Mul, (re, im), (re, im))?,
        Unary::Recip => binary(parts, Binary::Div, (Span::exact(1.0), Span::exact(0.0)), (re, im))?,
        _ => analytic(parts, function(op)?, (re, im)).unwrap_or(Value::Any),
    })
}

type Function = fn(Complex<f64>) -> Complex<f64>;

fn function(op: Unary) -> Option<Function> {
    Some(match op {
        Unary::Signum => |z| z / z.norm(),
        Unary::Sqrt => Complex::sqrt,
        Unary::Exp => Complex::exp,
        Unary::Exp2 => Complex::exp2,
        Unary::ExpM1 => |z| z.exp() - 1.0,
        Unary::Ln => Complex::ln,
        Unary::Ln1p => |z| (z + 1.0).ln(),
        Unary::Log2 => Complex::log2,
        Unary::Log10 => Complex::log10,
        Unary::Sin => Complex::sin,
        Unary::Cos => Complex::cos,
        Unary::Tan => Complex::tan,
        Unary::Asin => Complex::asin,
        Unary::Acos => Complex::acos,
        Unary::Atan => Complex::atan,
        Unary::Sinh => Complex::sinh,
        Unary::Cosh => Complex::cosh,
        Unary::Tanh => Complex::tanh,
        Unary::Asinh => Complex::asinh,
        Unary::Acosh => Complex::acosh,
        Unary::Atanh => Complex::atanh,
        _ => return None,
    })
}

/// Known only near the origin and off the axes, where all the poles and branch cuts are. There the
/// textbook formulas, which are the reference, lose a few bits at most.
fn analytic(parts: Floats, f: Function, (re, im): Parts) -> Option<Value> {
    let is_plain = |x: Span| x.is_exact() && (0.1..=3.0).contains(&x.magnitude());
    let middle = (is_plain(re) && is_plain(im)).then(|| f(Complex::new(re.low, im.low)))?;
    let rounding = 24.0 * roundoff(parts.dtype) + 128.0 * roundoff(DType::F64);
    Some(around(parts, middle, rounding * middle.norm().max(1.0)))
}

/// The values within `radius` of `middle`, in each part.
pub fn around(parts: Floats, middle: Complex<f64>, radius: f64) -> Value {
    let part = |x| parts.seen(Span::exact(x).widen(|_| radius).round(parts.dtype).either_zero());
    Value::Complex(part(middle.re), part(middle.im))
}

pub fn binary(parts: Floats, op: Binary, a: Parts, b: Parts) -> Option<Value> {
    let each = || Some((parts.binary(op, a.0, b.0)?, parts.binary(op, a.1, b.1)?));
    Some(match op {
        Binary::Add | Binary::Sub => each().map(|(re, im)| join(re, im))?,
        Binary::Eq | Binary::Ne => match each()? {
            (Value::Int(re), Value::Int(im)) => Value::Int(if op == Binary::Eq { re & im } else { re | im }),
            _ => Value::Any,
        },
        Binary::Mul | Binary::Div => scale(parts, op, a, b).unwrap_or(Value::Any),
        _ => return None,
    })
}

fn scale(parts: Floats, op: Binary, a: Parts, b: Parts) -> Option<Value> {
    let ((a, a_radius), (b, b_radius)) = (disc(a)?, disc(b)?);
    // Past these bounds, formulas differ in where they overflow and underflow.
    let least = least_normal(parts.dtype).sqrt() / roundoff(parts.dtype);
    let is_tame = |z: Complex<f64>| (least..1.0 / least).contains(&z.norm());
    let (middle, carried) = match op {
        _ if !((is_tame(a) || a.norm() == 0.0) && is_tame(b)) => return None,
        Binary::Mul => (a * b, a_radius * (b.norm() + b_radius) + b_radius * a.norm()),
        _ if b.norm() <= 2.0 * b_radius => return None,
        _ => (a / b, 2.0 * (a_radius + (a / b).norm() * b_radius) / b.norm()),
    };
    Some(around(parts, middle, carried + 16.0 * roundoff(parts.dtype) * (middle.norm() + carried)))
}
