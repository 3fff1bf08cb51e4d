//! Elementwise operations: their types, their broadcasting, and casts.

use fusor::DType;
use half::{bf16, f16};

use super::op::{Binary, Op, Unary};
use super::real::{self, Floats};
use super::tensor::{Tensor, broadcast, given};
use super::value::{Span, Value, integer_range, round_to, working_type};
use super::{Arithmetic, complex, integer};

pub fn apply(op: &Op, operands: &[&Tensor], arithmetic: Arithmetic) -> Option<Tensor> {
    let typed = match (op, operands) {
        (Op::Select, [mask, rest @ ..]) if mask.dtype == DType::Bool => rest,
        (Op::Select, _) => return None,
        _ => operands,
    };
    let dtype = typed.first()?.dtype;
    given(typed.iter().all(|operand| operand.dtype == dtype))?;
    // Trying it on zeros tells whether the operation exists, even for an empty array.
    let zeros: Vec<_> = operands.iter().map(|operand| zero(operand.dtype)).collect();
    element(op, dtype, &zeros, arithmetic)?;
    let shape = operands.iter().try_fold(Vec::new(), |shape, operand| broadcast(&shape, &operand.shape))?;
    let mut values = zeros;
    Tensor::from_fn(result_type(op, dtype), &shape, |index| {
        values.iter_mut().zip(operands).for_each(|(value, operand)| *value = operand.at(index));
        element(op, dtype, &values, arithmetic).unwrap_or(Value::Any)
    })
}

pub fn zero(dtype: DType) -> Value {
    match dtype {
        _ if dtype.is_complex() => Value::complex(0.0, 0.0),
        _ if dtype.is_float() => Value::real(0.0),
        _ => Value::Int(0),
    }
}

fn result_type(op: &Op, dtype: DType) -> DType {
    match op {
        Op::Cast(target) | Op::Bitcast(target) => *target,
        Op::Unary(Unary::IsNan | Unary::IsFinite | Unary::IsInfinite | Unary::IsSignNegative) => DType::Bool,
        Op::Unary(Unary::Real | Unary::Imag | Unary::Abs | Unary::Angle) if dtype.is_complex() => {
            working_type(dtype)
        }
        Op::FromParts => complex::of_parts(dtype),
        Op::Binary(op) if op.compares() => DType::Bool,
        _ => dtype,
    }
}

/// The arithmetic of a float type, or of a complex type's parts.
pub fn floats(dtype: DType, arithmetic: Arithmetic) -> Floats {
    Floats { dtype: if dtype.is_complex() { working_type(dtype) } else { dtype }, arithmetic }
}

/// `None` if there is no such operation, or if nothing is known of an operand.
pub fn element(op: &Op, dtype: DType, operands: &[Value], arithmetic: Arithmetic) -> Option<Value> {
    use Value::{Complex, Int, Real};
    let floats = floats(dtype, arithmetic);
    let binary = |op, a, b| element(&Op::Binary(op), dtype, &[a, b], arithmetic);
    match (op, operands) {
        (Op::Unary(op), &[Int(a)]) => integer::unary(*op, dtype, a).map(Int),
        (Op::Unary(op), &[Real(a)]) => floats.unary(*op, a),
        (Op::Unary(op), &[Complex(re, im)]) => complex::unary(floats, *op, (re, im)),
        (Op::Binary(op), &[Int(a), Int(b)]) => integer::binary(*op, dtype, a, b).map(Int),
        (Op::Binary(op), &[Real(a), Real(b)]) => floats.binary(*op, a, b),
        (Op::Binary(op), &[Complex(a, b), Complex(c, d)]) => complex::binary(floats, *op, (a, b), (c, d)),
        (Op::Powi(n), &[Real(a)]) => Some(floats.powi(a, *n)),
        (Op::Powi(n), &[Int(a)]) => binary(Binary::Pow, Int(a), Int((*n).into())),
        (Op::MulAdd, &[Int(a), b, c]) => binary(Binary::Add, binary(Binary::Mul, Int(a), b)?, c),
        (Op::MulAdd, &[Real(a), Real(b), Real(c)]) => Some(floats.mul_add(a, b, c)),
        (Op::Select, &[Int(mask), a, b]) => Some(if mask == 1 { a } else { b }),
        (Op::Clip, &[a, low, high]) => binary(Binary::Minimum, binary(Binary::Maximum, a, low)?, high),
        (Op::FromParts, &[Real(re), Real(im)]) if dtype == working_type(dtype) => {
            Some(Complex(floats.seen(re), floats.seen(im)))
        }
        (Op::Cast(target), &[a]) => cast(a, dtype, *target, arithmetic),
        (Op::Bitcast(target), &[a]) => bitcast(a, dtype, *target),
        _ => None,
    }
}

fn cast(value: Value, from: DType, to: DType, arithmetic: Arithmetic) -> Option<Value> {
    let (source, target) = (floats(from, arithmetic), floats(to, arithmetic));
    Some(match value {
        Value::Any => return None,
        Value::Complex(re, im) => {
            given(to.is_complex())?;
            Value::Complex(target.convert(source.seen(re)), target.convert(source.seen(im)))
        }
        _ if to.is_complex() => complex::join(cast(value, from, target.dtype, arithmetic)?, Value::real(0.0)),
        Value::Int(n) if to == DType::Bool => (n != 0).into(),
        Value::Int(n) if to.is_integer() => Value::Int(integer::wrap(to, n)),
        Value::Int(n) => {
            let nearest = if working_type(to) == DType::F32 { f64::from(n as f32) } else { n as f64 };
            let direct = if to.size() == 2 { round_to(to, n as f64) } else { nearest };
            Value::Real(Span::exact(round_to(to, nearest)).hull(Span::exact(direct)))
        }
        Value::Real(x) if to == DType::Bool => real::settle(source.seen(x), |x| (x != 0.0).into()),
        Value::Real(x) if to.is_integer() => {
            let (least, greatest) = integer_range(to);
            real::settle(x, |x| (x as i128).clamp(least, greatest))
        }
        Value::Real(x) => Value::Real(target.convert(source.seen(x))),
    })
}

fn bitcast(value: Value, from: DType, to: DType) -> Option<Value> {
    let is_number = |dtype: DType| dtype.is_integer() || dtype.is_float();
    given(is_number(from) && is_number(to) && from.size() == to.size())?;
    let bits = match value {
        Value::Int(n) => n as u64,
        // A NaN's payload is not promised.
        Value::Real(x) if x.is_exact() && !x.is_nan() => match from {
            DType::F16 => f16::from_f64(x.low).to_bits().into(),
            DType::BF16 => bf16::from_f64(x.low).to_bits().into(),
            DType::F32 => (x.low as f32).to_bits().into(),
            _ => x.low.to_bits(),
        },
        _ => return None,
    };
    Some(match to {
        DType::F16 => Value::real(f16::from_bits(bits as u16).to_f64()),
        DType::BF16 => Value::real(bf16::from_bits(bits as u16).to_f64()),
        DType::F32 => Value::real(f32::from_bits(bits as u32).into()),
        DType::F64 => Value::real(f64::from_bits(bits)),
        _ => Value::Int(integer::wrap(to, bits.into())),
    })
}
