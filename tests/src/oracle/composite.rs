//! Operations that are defined by others.

use fusor::DType;

use super::op::{Binary, Cut, Op, Reduction, Statistic, Unary};
use super::tensor::{Tensor, given};
use super::value::{Value, working_type};
use super::{Arithmetic, apply};

/// A formula may be arranged in other ways than the one here, which relaxed arithmetic allows for.
fn step(op: Op, operands: &[&Tensor]) -> Option<Tensor> {
    apply(&op, operands, Arithmetic::Relaxed)
}

fn reduced(kind: Reduction, a: &Tensor, axes: &[usize], keep: bool) -> Option<Tensor> {
    step(Op::Reduce { kind, axes: axes.to_vec(), keep }, &[a])
}

/// A float array in the type that its formulas are worked in.
fn widened(a: &Tensor) -> Option<Tensor> {
    given(a.dtype.is_float())?;
    step(Op::Cast(working_type(a.dtype)), &[a])
}

fn scalar(dtype: DType, x: f64) -> Tensor {
    Tensor { dtype, shape: Vec::new(), values: vec![Value::real(x)] }
}

/// Positions `start..end` of one axis.
pub fn part(a: &Tensor, axis: usize, start: usize, end: usize) -> Option<Tensor> {
    let mut cuts: Vec<_> = a.shape.iter().map(|&len| Cut::Range(0, len, 1)).collect();
    *cuts.get_mut(axis)? = Cut::Range(start, end, 1);
    step(Op::Slice(cuts), &[a])
}

pub fn variance(a: &Tensor, axes: &[usize], ddof: usize, root: bool) -> Option<Tensor> {
    let x = if a.dtype.is_complex() { a.clone() } else { widened(a)? };
    let distance = step(Op::Binary(Binary::Sub), &[&x, &reduced(Reduction::Mean, &x, axes, true)?])?;
    let square = |part| step(Op::Unary(Unary::Square), &[&step(Op::Unary(part), &[&distance])?]);
    let mut squares = match a.dtype.is_complex() {
        true => step(Op::Binary(Binary::Add), &[&square(Unary::Real)?, &square(Unary::Imag)?])?,
        false => square(Unary::Abs)?,
    };
    // A square that overflows here need not spoil the result, which is computed at another scale.
    let is_infinite = |value: &&mut Value| value.span().is_some_and(|span| span.magnitude().is_infinite());
    squares.values.iter_mut().filter(is_infinite).for_each(|value| *value = Value::Any);
    let count = axes.iter().map(|&axis| a.shape[axis]).product::<usize>().saturating_sub(ddof);
    let count = scalar(squares.dtype, count as f64);
    let mean = step(Op::Binary(Binary::Div), &[&reduced(Reduction::Sum, &squares, axes, false)?, &count])?;
    // The allowance for rounding reaches below zero, where a sum of squares never is.
    let mean = step(Op::Unary(Unary::Abs), &[&mean])?;
    let result = if root { step(Op::Unary(Unary::Sqrt), &[&mean])? } else { mean };
    step(Op::Cast(if a.dtype.is_complex() { result.dtype } else { a.dtype }), &[&result])
}

pub fn statistic(kind: Statistic, a: &Tensor, axis: usize) -> Option<Tensor> {
    let (mut x, len) = (widened(a)?, *a.shape.get(axis).filter(|&&len| len > 0)?);
    let binary = |op, a: &Tensor, b: &Tensor| step(Op::Binary(op), &[a, b]);
    for value in &mut x.values {
        *value = match value.span() {
            Some(span) if span.is_nan() && kind == Statistic::Nansum => Value::real(0.0),
            // Formulas differ in what they make of infinities, and in where they overflow.
            Some(span) if span.magnitude() < 1e30 => *value,
            _ => Value::Any,
        };
    }
    let result = match kind {
        Statistic::Nansum => reduced(Reduction::Sum, &x, &[axis], true)?,
        Statistic::Median => {
            let sorted = step(Op::Sort(axis), &[&x])?;
            let middle = |position| part(&sorted, axis, position, position + 1);
            let sum = binary(Binary::Add, &middle((len - 1) / 2)?, &middle(len / 2)?)?;
            binary(Binary::Div, &sum, &scalar(x.dtype, 2.0))?
        }
        Statistic::Softmax | Statistic::Logsumexp => {
            let top = reduced(Reduction::Max, &x, &[axis], true)?;
            let e = step(Op::Unary(Unary::Exp), &[&binary(Binary::Sub, &x, &top)?])?;
            let sum = reduced(Reduction::Sum, &e, &[axis], true)?;
            match kind {
                Statistic::Softmax => binary(Binary::Div, &e, &sum)?,
                _ => binary(Binary::Add, &step(Op::Unary(Unary::Ln), &[&sum])?, &top)?,
            }
        }
    };
    step(Op::Cast(a.dtype), &[&result])
}

pub fn diff(a: &Tensor, times: usize, axis: usize, arithmetic: Arithmetic) -> Option<Tensor> {
    let op = Op::Binary(if a.dtype == DType::Bool { Binary::Ne } else { Binary::Sub });
    given(axis < a.rank())?;
    (0..times).try_fold(a.clone(), |a, _| {
        let (len, lost) = (a.shape[axis], a.shape[axis].min(1));
        apply(&op, &[&part(&a, axis, lost, len)?, &part(&a, axis, 0, len - lost)?], arithmetic)
    })
}

/// A stable sort of the reversed axis, read backwards, has the first of equal elements first.
pub fn top_k(a: &Tensor, k: usize, axis: usize, positions: bool, arithmetic: Arithmetic) -> Option<Tensor> {
    let sort = if positions { Op::Argsort(axis) } else { Op::Sort(axis) };
    let sorted = apply(&sort, &[&step(Op::Flip(axis), &[a])?], arithmetic)?;
    let mut top = part(&step(Op::Flip(axis), &[&sorted])?, axis, 0, k)?;
    for value in top.values.iter_mut().filter(|_| positions) {
        *value = value.int().map_or(Value::Any, |position| Value::Int(a.shape[axis] as i128 - 1 - position));
    }
    Some(top)
}

pub fn isin(a: &Tensor, members: &Tensor, arithmetic: Arithmetic) -> Option<Tensor> {
    let column = Tensor { shape: [&a.shape[..], &[1]].concat(), ..a.clone() };
    let row = Tensor { shape: vec![members.values.len()], ..members.clone() };
    reduced(
        Reduction::Any,
        &apply(&Op::Binary(Binary::Eq), &[&column, &row], arithmetic)?,
        &[a.rank()],
        false,
    )
}
