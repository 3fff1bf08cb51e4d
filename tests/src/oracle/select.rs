//! Operations that hang on their operands' elements. Each is refused unless those are certain.

use fusor::DType;

use super::composite::part;
use super::op::{Op, Reduction};
use super::reduce::{bounds, order};
use super::tensor::{Tensor, for_each_index, given};
use super::value::Value;
use super::{Arithmetic, apply};

fn list(dtype: DType, values: Vec<Value>) -> Tensor {
    Tensor { dtype, shape: vec![values.len()], values }
}

/// The row-major positions where a mask is true.
fn chosen(mask: &Tensor) -> Option<Vec<usize>> {
    given(mask.dtype == DType::Bool && !mask.values.contains(&Value::Any))?;
    Some((0..mask.values.len()).filter(|&i| mask.values[i] == Value::Int(1)).collect())
}

fn take(a: &Tensor, positions: &[usize], axis: usize) -> Option<Tensor> {
    if positions.is_empty() {
        return part(a, axis, 0, 0);
    }
    let positions = list(DType::U32, positions.iter().map(|&i| Value::Int(i as i128)).collect());
    apply(&Op::Take { axis, wrap: false }, &[a, &positions], Arithmetic::Ieee)
}

pub fn nonzero(a: &Tensor, arithmetic: Arithmetic) -> Option<Tensor> {
    let mask = apply(&Op::Cast(DType::Bool), &[a], arithmetic)?;
    let (count, mut values) = (chosen(&mask)?.len(), Vec::new());
    for_each_index(&a.shape, |index| {
        if mask.at(index) == Value::Int(1) {
            values.extend(index.iter().map(|&i| Value::Int(i as i128)));
        }
    });
    Some(Tensor { dtype: DType::U32, shape: vec![count, a.rank()], values })
}

pub fn compress(a: &Tensor, mask: &Tensor, axis: usize) -> Option<Tensor> {
    given(mask.shape == [*a.shape.get(axis)?])?;
    take(a, &chosen(mask)?, axis)
}

pub fn extract(a: &Tensor, mask: &Tensor) -> Option<Tensor> {
    let rest = a.shape.strip_prefix(&mask.shape[..])?;
    take(&Tensor { shape: [&[mask.values.len()], rest].concat(), ..a.clone() }, &chosen(mask)?, 0)
}

pub fn place(a: &Tensor, mask: &Tensor, values: &Tensor) -> Option<Tensor> {
    super::arrange::write(a, |positions| extract(positions, mask), values)
}

/// The elements, if none may compare otherwise than it seems to.
fn certain(a: &Tensor, arithmetic: Arithmetic) -> Option<&[Value]> {
    let is_certain =
        bounds(a.dtype, &a.values, arithmetic)?.iter().all(|&(low, high)| order(low, high).is_eq());
    is_certain.then_some(&a.values)
}

pub fn search(sorted: &Tensor, values: &Tensor, right: bool, arithmetic: Arithmetic) -> Option<Tensor> {
    let line = certain(sorted, arithmetic)?;
    given(
        sorted.rank() == 1 && sorted.dtype == values.dtype && line.is_sorted_by(|&a, &b| order(a, b).is_le()),
    )?;
    let place = |value| {
        line.partition_point(|&x| if right { order(x, value).is_le() } else { order(x, value).is_lt() })
    };
    let places = certain(values, arithmetic)?.iter().map(|&value| Value::Int(place(value) as i128));
    Some(Tensor { dtype: DType::U32, shape: values.shape.clone(), values: places.collect() })
}

pub fn unique(a: &Tensor, counts: bool, arithmetic: Arithmetic) -> Option<Tensor> {
    let mut sorted = certain(a, arithmetic)?.to_vec();
    sorted.sort_by(|&a, &b| order(a, b));
    let runs = sorted.chunk_by(|&a, &b| order(a, b).is_eq());
    Some(match counts {
        true => list(DType::U32, runs.map(|run| Value::Int(run.len() as i128)).collect()),
        false => list(
            a.dtype,
            runs.map(|run| run[0].span().map_or(run[0], |x| Value::Real(x.either_zero()))).collect(),
        ),
    })
}

pub fn by_key(
    kind: Reduction,
    a: &Tensor,
    keys: &Tensor,
    axis: usize,
    arithmetic: Arithmetic,
) -> Option<Tensor> {
    // Joining the runs takes time for each of them at each element.
    const MOST_KEYS: usize = 1100;
    given(keys.dtype == DType::I32 && keys.shape == [*a.shape.get(axis)?])?;
    given(keys.values.len() <= MOST_KEYS && !keys.values.contains(&Value::Any))?;
    let mut end = 0;
    let reduce = |run: &[Value]| {
        end += run.len();
        let op = Op::Reduce { kind, axes: vec![axis], keep: true };
        apply(&op, &[&part(a, axis, end - run.len(), end)?], arithmetic)
    };
    let runs: Vec<_> = keys.values.chunk_by(|a, b| a == b).map(reduce).collect::<Option<_>>()?;
    apply(&Op::Concat(axis), &runs.iter().collect::<Vec<_>>(), arithmetic)
}
