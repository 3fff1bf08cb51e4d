//! Reductions, scans and sorts: what is done to each lane of an array.

use std::cmp::Ordering;

use fusor::DType;

use super::Arithmetic;
use super::map::{element, floats};
use super::op::{Binary, Op, Reduction};
use super::real::image2;
use super::sum::{Sum, TREE_DEPTH};
use super::tensor::{Tensor, for_each_index, given};
use super::value::{Span, Value, least_normal, roundoff, working_type};

/// The positions of the elements of each lane along `axes`; both in row-major order.
pub fn lanes(a: &Tensor, axes: &[usize]) -> Option<Vec<Vec<usize>>> {
    given(axes.iter().enumerate().all(|(i, axis)| *axis < a.rank() && !axes[..i].contains(axis)))?;
    let others: Vec<_> = (0..a.rank()).filter(|axis| !axes.contains(axis)).collect();
    let mut lanes = vec![Vec::new(); others.iter().map(|&axis| a.shape[axis]).product()];
    let mut position = 0;
    for_each_index(&a.shape, |index| {
        lanes[others.iter().fold(0, |lane, &axis| lane * a.shape[axis] + index[axis])].push(position);
        position += 1;
    });
    Some(lanes)
}

fn is_real_number(dtype: DType) -> bool {
    dtype.is_integer() || dtype.is_float()
}

/// The same values, in the type that `kind` works in.
fn widened(kind: Reduction, a: &Tensor) -> Tensor {
    let dtype = match (kind, a.dtype) {
        (Reduction::Sum | Reduction::Prod, DType::I8 | DType::I16 | DType::I32) => DType::I64,
        (Reduction::Sum | Reduction::Prod, DType::U8 | DType::U16 | DType::U32) => DType::U64,
        (_, dtype) => dtype,
    };
    Tensor { dtype, ..a.clone() }
}

/// The low bits of the wide result.
pub fn wrapping(kind: Reduction, a: &Tensor, axis: usize, is_running: bool) -> Option<Tensor> {
    given(a.dtype.is_integer() && matches!(kind, Reduction::Sum | Reduction::Prod))?;
    let exact = Arithmetic::Ieee;
    let wide = if is_running { scan(kind, a, axis, exact) } else { reduce(kind, a, &[axis], false, exact) }?;
    super::apply(&Op::Cast(a.dtype), &[&wide], exact)
}

/// `Sum`, `Prod`, `Min` or `Max` of the first element of a lane, of the first two, and so on.
fn running(kind: Reduction, dtype: DType, lane: &[Value], arithmetic: Arithmetic) -> Vec<Value> {
    let op = match kind {
        Reduction::Sum => {
            let mut sum = Sum::new(dtype, arithmetic);
            let add = |&term| {
                sum.add(term);
                sum.total(TREE_DEPTH)
            };
            return lane.iter().map(add).collect();
        }
        Reduction::Prod if dtype.is_float() => return running_product(dtype, lane, arithmetic),
        Reduction::Prod => Op::Binary(Binary::Mul),
        Reduction::Min => Op::Binary(Binary::Minimum),
        _ => Op::Binary(Binary::Maximum),
    };
    let mut total = if kind == Reduction::Prod { Some(Value::Int(1)) } else { None };
    let step =
        |&x| *total.insert(element(&op, dtype, &[total.unwrap_or(x), x], arithmetic).unwrap_or(Value::Any));
    lane.iter().map(step).collect()
}

/// Known while the oracle's own `f64` holds it. Where some grouping of the factors leaves the normal
/// range, it may come from logarithms, which round more.
fn running_product(dtype: DType, lane: &[Value], arithmetic: Arithmetic) -> Vec<Value> {
    let working = floats(working_type(dtype), arithmetic);
    let (mut product, mut growth, mut decay) = (Some(Span::exact(1.0)), 1.0, 1.0);
    let mut is_held = true;
    let step = |(count, factor): (usize, &Value)| {
        let factor = factor.span().map(|x| working.seen(x));
        if let Some(x) = factor {
            growth *= x.magnitude().max(1.0);
            decay *= if x.magnitude() == 0.0 { 1.0 } else { x.low.abs().min(x.high.abs()).min(1.0) };
        }
        product = product.zip(factor).and_then(|(product, x)| image2(product, x, |a, b| a * b));
        let stays_normal = f64::min(decay, 1.0 / growth) > 2.0 * least_normal(working.dtype);
        let error = if stays_normal { 2 * count } else { 4 * count + 16 } as f64 * roundoff(working.dtype);
        let is_within = |x: Span, dtype| {
            let (least, margin) = (x.low.abs().min(x.high.abs()), 4.0 * least_normal(dtype));
            x.low.signum() == x.high.signum() && least > margin && x.magnitude() < margin.recip()
        };
        is_held &= product.is_some_and(|x| is_within(x, DType::F64));
        let known = product.filter(|&x| stays_normal || (is_held && is_within(x, working.dtype)));
        known.map_or(Value::Any, |x| Value::Real(x.widen(|x| error * x.abs()).round(dtype)))
    };
    lane.iter().enumerate().map(step).collect()
}

/// The least and greatest that each element may be taken for.
pub fn bounds(dtype: DType, lane: &[Value], arithmetic: Arithmetic) -> Option<Vec<(Value, Value)>> {
    let ends = |&value| match value {
        Value::Real(x) => {
            let x = floats(dtype, arithmetic).seen(x);
            Some((Value::real(x.low), Value::real(x.high)))
        }
        Value::Int(_) => Some((value, value)),
        _ => None,
    };
    lane.iter().map(ends).collect()
}

/// The order of exact values, with NaN last.
pub fn order(a: Value, b: Value) -> Ordering {
    match (a, b) {
        (Value::Real(a), Value::Real(b)) => a.low.partial_cmp(&b.low).unwrap_or(a.is_nan().cmp(&b.is_nan())),
        _ => a.int().cmp(&b.int()),
    }
}

/// The position of the first NaN, or else of the first element that nothing `beats`.
fn position(lane: &[(Value, Value)], beats: Ordering) -> Option<usize> {
    if let Some(nan) = lane.iter().position(|(x, _)| x.span().is_some_and(Span::is_nan)) {
        return Some(nan);
    }
    let (worst, best): (Vec<_>, Vec<_>) =
        lane.iter().map(|&(low, high)| if beats.is_gt() { (low, high) } else { (high, low) }).unzip();
    let winner = (0..lane.len())
        .reduce(|winner, i| if order(worst[i], worst[winner]) == beats { i } else { winner })?;
    let is_beaten = |i: usize| match order(worst[winner], best[i]) {
        Ordering::Equal => i >= winner,
        other => other == beats || i == winner,
    };
    (0..lane.len()).all(is_beaten).then_some(winner)
}

fn reduce_lane(kind: Reduction, dtype: DType, lane: &[Value], arithmetic: Arithmetic) -> Option<Value> {
    let nonzero = || -> Option<i128> {
        lane.iter().map(|&x| element(&Op::Cast(DType::Bool), dtype, &[x], arithmetic)?.int()).sum()
    };
    let sum = || {
        let mut sum = Sum::new(dtype, arithmetic);
        lane.iter().for_each(|&term| sum.add(term));
        sum
    };
    let place = |beats| Some(Value::Int(position(&bounds(dtype, lane, arithmetic)?, beats)? as i128));
    match kind {
        Reduction::Sum => Some(sum().total(TREE_DEPTH)),
        Reduction::Mean => Some(sum().mean()),
        Reduction::Prod if lane.is_empty() => {
            element(&Op::Cast(dtype), DType::U8, &[Value::Int(1)], arithmetic)
        }
        Reduction::Prod | Reduction::Min | Reduction::Max => running(kind, dtype, lane, arithmetic).pop(),
        Reduction::All => Some((nonzero()? == lane.len() as i128).into()),
        Reduction::Any => Some((nonzero()? > 0).into()),
        Reduction::CountNonzero => nonzero().map(Value::Int),
        Reduction::Argmin => place(Ordering::Less),
        Reduction::Argmax => place(Ordering::Greater),
    }
}

pub fn reduce(
    kind: Reduction,
    a: &Tensor,
    axes: &[usize],
    keep: bool,
    arithmetic: Arithmetic,
) -> Option<Tensor> {
    let (lanes, a) = (lanes(a, axes)?, &widened(kind, a));
    let has_extreme = !a.dtype.is_complex() && axes.iter().all(|&axis| a.shape[axis] > 0);
    let (exists, dtype) = match kind {
        Reduction::Sum => (a.dtype != DType::Bool, a.dtype),
        Reduction::Prod => (is_real_number(a.dtype), a.dtype),
        Reduction::Mean => (a.dtype.is_float() || a.dtype.is_complex(), a.dtype),
        Reduction::Min | Reduction::Max => (has_extreme, a.dtype),
        Reduction::Argmin | Reduction::Argmax => (has_extreme, DType::U32),
        Reduction::All | Reduction::Any => (!a.dtype.is_complex(), DType::Bool),
        Reduction::CountNonzero => (!a.dtype.is_complex(), DType::U32),
    };
    given(exists)?;
    let extent = |axis| if axes.contains(&axis) { keep.then_some(1) } else { Some(a.shape[axis]) };
    let values = lanes.iter().map(|lane| {
        let lane: Vec<_> = lane.iter().map(|&i| a.values[i]).collect();
        reduce_lane(kind, a.dtype, &lane, arithmetic).unwrap_or(Value::Any)
    });
    Some(Tensor { dtype, shape: (0..a.rank()).filter_map(extent).collect(), values: values.collect() })
}

/// Replaces each lane along `axis` by what `change` makes of it, or by unknowns.
fn map_lanes(a: &Tensor, axis: usize, change: impl Fn(&[Value]) -> Option<Vec<Value>>) -> Option<Tensor> {
    let mut result = a.clone();
    for lane in lanes(a, &[axis])? {
        let changed = change(&lane.iter().map(|&i| a.values[i]).collect::<Vec<_>>());
        let changed = changed.unwrap_or_else(|| vec![Value::Any; lane.len()]);
        lane.iter().zip(changed).for_each(|(&i, value)| result.values[i] = value);
    }
    Some(result)
}

pub fn scan(kind: Reduction, a: &Tensor, axis: usize, arithmetic: Arithmetic) -> Option<Tensor> {
    given(match kind {
        Reduction::Sum => a.dtype != DType::Bool,
        Reduction::Prod => is_real_number(a.dtype),
        Reduction::Min | Reduction::Max => !a.dtype.is_complex(),
        _ => false,
    })?;
    let a = &widened(kind, a);
    map_lanes(a, axis, |lane| Some(running(kind, a.dtype, lane, arithmetic)))
}

pub fn sort(a: &Tensor, axis: usize, positions: bool, arithmetic: Arithmetic) -> Option<Tensor> {
    given(!a.dtype.is_complex())?;
    let sorted = map_lanes(a, axis, |lane| {
        let bounds = bounds(a.dtype, lane, arithmetic)?;
        let (mut by_low, mut by_high): (Vec<_>, Vec<_>) = (0..lane.len()).map(|i| (i, i)).unzip();
        by_low.sort_by(|&i, &j| order(bounds[i].0, bounds[j].0));
        let apart =
            |pair: &[usize]| order(bounds[pair[0]].1, bounds[pair[1]].0).then(pair[0].cmp(&pair[1])).is_lt();
        if by_low.windows(2).all(apart) {
            return Some(
                by_low.iter().map(|&i| if positions { Value::Int(i as i128) } else { lane[i] }).collect(),
            );
        }
        // The order is in doubt, but the kth least still lies between the kth least of each bound.
        given(!positions)?;
        by_high.sort_by(|&i, &j| order(bounds[i].1, bounds[j].1));
        let span = |(&i, &j): (&usize, &usize)| {
            Some(Value::Real(
                Span { low: bounds[i].0.span()?.low, high: bounds[j].1.span()?.low }.either_zero(),
            ))
        };
        by_low.iter().zip(&by_high).map(span).collect()
    })?;
    Some(Tensor { dtype: if positions { DType::U32 } else { a.dtype }, ..sorted })
}
