//! A scalar evaluator of programs that follows their definition and shares nothing with the engine.

use fusor_core::ir::math::Native;
use fusor_core::ir::{Binary, Reduction, RegisterType, RowOp, RowValue, Scope, Unary};
use half::f16;

use super::random::Case;

/// A value widened without loss.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum WideNumber {
    Whole(i128),
    Real(f64),
}

use WideNumber::{Real, Whole};

fn decode(bits: u64, ty: RegisterType) -> WideNumber {
    match ty {
        RegisterType::F32 => Real(f32::from_bits(bits as u32).into()),
        RegisterType::F64 => Real(f64::from_bits(bits)),
        RegisterType::I32 => Whole((bits as i32).into()),
        RegisterType::I64 => Whole((bits as i64).into()),
        _ => Whole(bits.into()),
    }
}

/// Rust's `as`. Rounding an `f64` result of `+ - * / sqrt` to `f32` rounds correctly.
fn encode(number: WideNumber, ty: RegisterType) -> u64 {
    macro_rules! cast {
        ($value:expr) => {
            match ty {
                RegisterType::Bool => u64::from($value as f64 != 0.0),
                RegisterType::I32 => u64::from($value as i32 as u32),
                RegisterType::U32 => u64::from($value as u32),
                RegisterType::I64 => $value as i64 as u64,
                RegisterType::U64 => $value as u64,
                RegisterType::F32 => u64::from(($value as f32).to_bits()),
                RegisterType::F64 => ($value as f64).to_bits(),
            }
        };
    }
    #[allow(clippy::unnecessary_cast, reason = "one line casts from both")]
    match number {
        Whole(value) => cast!(value),
        Real(value) => cast!(value),
    }
}

fn unary(op: Unary, bits: u64, from: RegisterType, to: RegisterType) -> u64 {
    let result = match (op, decode(bits, from)) {
        (Unary::Bitcast(_), _) => return bits,
        (Unary::Cast(_), number) => number,
        (Unary::Not, Whole(a)) => Whole(if from == RegisterType::Bool { 1 - a } else { !a }),
        (Unary::Neg, Whole(a)) => Whole(-a),
        (Unary::Abs, Whole(a)) => Whole(a.abs()),
        (Unary::FromHalf, Whole(a)) => Real(f16::from_bits(a as u16).to_f64()),
        (Unary::ToHalf, Real(a)) => Whole(f16::from_f32(a as f32).to_bits().into()),
        (Unary::IsNan, Real(a)) => Whole(a.is_nan().into()),
        (Unary::Neg, Real(a)) => Real(-a),
        (Unary::Abs, Real(a)) => Real(a.abs()),
        (Unary::Sqrt, Real(a)) => Real(a.sqrt()),
        (Unary::Floor, Real(a)) => Real(a.floor()),
        (Unary::Ceil, Real(a)) => Real(a.ceil()),
        (Unary::Trunc, Real(a)) => Real(a.trunc()),
        (Unary::Round, Real(a)) => Real(a.round_ties_even()),
        other => panic!("{other:?}"),
    };
    encode(result, to)
}

fn binary(op: Binary, a: u64, count: u64, ty: RegisterType) -> u64 {
    let result = match (op, decode(a, ty), decode(count, ty)) {
        (Binary::Eq, a, b) => return (a == b).into(),
        (Binary::Ne, a, b) => return (a != b).into(),
        (Binary::Lt, a, b) => return (a < b).into(),
        (Binary::Le, a, b) => return (a <= b).into(),
        (Binary::Min | Binary::Max, a, b) if a.partial_cmp(&b).is_none() => Real(f64::NAN),
        (Binary::Min, a, b) if a < b => a,
        (Binary::Max, a, b) if a > b => a,
        (Binary::Min | Binary::Max, _, b) => b,
        (Binary::Add, Real(a), Real(b)) => Real(a + b),
        (Binary::Sub, Real(a), Real(b)) => Real(a - b),
        (Binary::Mul, Real(a), Real(b)) => Real(a * b),
        (Binary::Div, Real(a), Real(b)) => Real(a / b),
        (op, Whole(a), Whole(b)) => Whole(match op {
            Binary::Add => a + b,
            Binary::Sub => a - b,
            Binary::Mul => a.wrapping_mul(b),
            Binary::MulHigh => (a * b) >> 32,
            Binary::Div => a.checked_div(b).unwrap_or(0),
            Binary::Rem => a.checked_rem(b).unwrap_or(0),
            Binary::And => a & b,
            Binary::Or => a | b,
            Binary::Xor => a ^ b,
            Binary::Shl => a << count.min(64),
            _ => a >> count.min(64),
        }),
        other => panic!("{other:?}"),
    };
    encode(result, ty)
}

fn reduce(reduction: Reduction, values: &[u64], ty: RegisterType) -> u64 {
    let fold = |op| values[1..].iter().fold(values[0], |total, &value| binary(op, total, value, ty));
    let first = |op| {
        let best = fold(op);
        let is_best =
            |&value| binary(Binary::Eq, value, best, ty) | binary(Binary::Ne, value, value, ty) == 1;
        values.iter().position(is_best).unwrap() as u64
    };
    match reduction {
        Reduction::Sum => fold(Binary::Add),
        Reduction::Prod => fold(Binary::Mul),
        Reduction::Min => fold(Binary::Min),
        Reduction::Max => fold(Binary::Max),
        Reduction::ArgMin => first(Binary::Min),
        Reduction::ArgMax => first(Binary::Max),
    }
}

/// Runs `case` on buffers of one `u64` for each element.
pub fn evaluate(case: &Case, buffers: &mut [Vec<u64>]) {
    let (program, geometry) = (&case.program, &case.geometry);
    let axes = [0, program.row_axes, program.row_axes + program.column_axes, geometry.extents.len()];
    let count = |scope: Scope| geometry.extents[..axes[scope as usize]].iter().product::<usize>();
    let coordinate = |scope: Scope, point: usize, axis: usize| {
        let later = geometry.extents[..axes[scope as usize]].get(axis + 1..);
        later.map_or(0, |later| point / later.iter().product::<usize>() % geometry.extents[axis])
    };
    let address = |access: usize, scope: Scope, point: usize| {
        let access = &geometry.accesses[access];
        let mut address = access.offset;
        for (axis, stride) in access.strides.iter().enumerate() {
            address += stride * coordinate(scope, point, axis) as isize;
        }
        for &(edge, stride) in &access.edges {
            let at = coordinate(scope, point, program.edges[edge].axis);
            address += stride * geometry.edges[edge].at(program.edges[edge].rule, at);
        }
        address
    };
    let ty = |value: RowValue| program.body[value.index()].ty;
    let read = |values: &[Vec<u64>], value: RowValue, points: usize, point: usize| {
        let all = &values[value.index()];
        all[point / (points / all.len())]
    };

    let mut values: Vec<Vec<u64>> = Vec::new();
    for line in &program.body {
        let points = count(line.scope);
        let compute = |point: usize| {
            let get = |value| read(&values, value, points, point);
            let single = |value| f32::from_bits(get(value) as u32);
            let double = |value| f64::from_bits(get(value));
            let fold = |reduction, value, scope| {
                let len = count(scope) / points;
                let terms = (point * len..(point + 1) * len).map(|at| read(&values, value, count(scope), at));
                reduce(reduction, &terms.collect::<Vec<_>>(), ty(value))
            };
            match (line.op, line.ty) {
                (RowOp::Constant(bits), _) => bits,
                (RowOp::Scalar(scalar), _) => case.scalars[scalar],
                (RowOp::Load { buffer, access, index }, _) => {
                    let moved = index.map_or(0, get) as isize * geometry.accesses[access].index_stride;
                    buffers[buffer][(address(access, line.scope, point) + moved) as usize]
                }
                (RowOp::Address(access), _) => address(access, line.scope, point) as u64,
                (RowOp::Inside(edge), _) => {
                    let (range, axis) = (geometry.edges[edge], program.edges[edge].axis);
                    let position = range.start + range.step * coordinate(line.scope, point, axis) as isize;
                    (0..range.len as isize).contains(&position).into()
                }
                (RowOp::Unary(op, a), to) => unary(op, get(a), ty(a), to),
                (RowOp::Binary(op, a, b), _) => binary(op, get(a), get(b), ty(a)),
                (RowOp::MathFn(f, a), RegisterType::F32) => f32::function(f, single(a)).to_bits().into(),
                (RowOp::MathFn(f, a), _) => f64::function(f, double(a)).to_bits(),
                (RowOp::MathFn2(f, a, b), RegisterType::F32) => {
                    f32::function2(f, single(a), single(b)).to_bits().into()
                }
                (RowOp::MathFn2(f, a, b), _) => f64::function2(f, double(a), double(b)).to_bits(),
                (RowOp::MulAdd(a, b, c), RegisterType::F32) => {
                    single(a).mul_add(single(b), single(c)).to_bits().into()
                }
                (RowOp::MulAdd(a, b, c), _) => double(a).mul_add(double(b), double(c)).to_bits(),
                (RowOp::Select(mask, a, b), _) => get(if get(mask) == 1 { a } else { b }),
                (RowOp::Reduce(reduction, a), _) => fold(reduction, a, Scope::Element),
                (RowOp::Nested(reduction, a), _) => fold(reduction, a, Scope::Inner),
            }
        };
        values.push((0..points).map(compute).collect());
    }
    for store in &program.stores {
        let kept = u64::MAX >> (64 - 8 * program.buffers[store.buffer].storage.size());
        for point in 0..count(store.scope) {
            let value = read(&values, store.value, count(store.scope), point);
            buffers[store.buffer][address(store.access, store.scope, point) as usize] = value & kept;
        }
    }
}
