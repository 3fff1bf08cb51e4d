//! Operations that only move elements.

use super::map::zero;
use super::op::{Cut, Edge, Op};
use super::tensor::{Tensor, broadcast, given};
use super::value::Value;

pub fn apply(op: &Op, operands: &[&Tensor]) -> Option<Tensor> {
    let a = *operands.first()?;
    match (op, &operands[1..]) {
        (Op::Reshape(shape), []) => {
            given(shape.iter().product::<usize>() == a.values.len())?;
            Some(Tensor { shape: shape.clone(), ..a.clone() })
        }
        (Op::Permute(axes), []) => {
            given(axes.len() == a.rank() && (0..a.rank()).all(|axis| axes.contains(&axis)))?;
            let shape: Vec<_> = axes.iter().map(|&axis| a.shape[axis]).collect();
            gather(a, &shape, |index, source| axes.iter().zip(index).for_each(|(&axis, &i)| source[axis] = i))
        }
        (Op::Broadcast(shape), []) => {
            given(broadcast(&a.shape, shape)? == *shape)?;
            Tensor::from_fn(a.dtype, shape, |index| a.at(index))
        }
        (&Op::Flip(axis), []) => along(a, axis, |i, len| len - 1 - i),
        (&Op::Roll(shift, axis), []) => {
            along(a, axis, |i, len| (i as isize - shift).rem_euclid(len as isize) as usize)
        }
        (Op::Slice(cuts), []) => slice(a, cuts),
        (Op::Tile(counts), []) if counts.len() == a.rank() => {
            let shape: Vec<_> = a.shape.iter().zip(counts).map(|(len, count)| len * count).collect();
            gather(a, &shape, |index, source| {
                (0..a.rank()).for_each(|axis| source[axis] = index[axis] % a.shape[axis])
            })
        }
        (&Op::Repeat(count, axis), []) => {
            let mut shape = a.shape.clone();
            *shape.get_mut(axis)? *= count;
            gather(a, &shape, |index, source| {
                source.copy_from_slice(index);
                source[axis] /= count;
            })
        }
        (&Op::Windows(window, axis), []) => {
            let mut shape = [&a.shape[..], &[window]].concat();
            shape[axis] = a.shape.get(axis)?.checked_sub(window)? + 1;
            gather(a, &shape, |index, source| {
                source.copy_from_slice(&index[..a.rank()]);
                source[axis] += index[a.rank()];
            })
        }
        (&Op::Diagonal(offset), []) => diagonal(a, offset),
        (&Op::Tril(offset), []) => triangle(a, |above| above <= offset),
        (&Op::Triu(offset), []) => triangle(a, |above| above >= offset),
        (&Op::Concat(axis), _) => concat(operands, axis),
        (&Op::Stack(axis), _) => {
            given(axis <= a.rank() && operands.iter().all(|part| part.shape == a.shape))?;
            let shape = [&a.shape[..axis], &[1], &a.shape[axis..]].concat();
            let parts: Vec<_> =
                operands.iter().map(|&part| Tensor { shape: shape.clone(), ..part.clone() }).collect();
            concat(&parts.iter().collect::<Vec<_>>(), axis)
        }
        (Op::Pad(widths, Edge::Constant), [fill]) if fill.dtype == a.dtype && fill.rank() == 0 => {
            pad(a, widths, Edge::Constant, fill.values[0])
        }
        (Op::Pad(widths, edge), []) if *edge != Edge::Constant => pad(a, widths, *edge, Value::Any),
        (&Op::Take { axis, wrap }, [indices]) => take(a, indices, axis, wrap),
        (&Op::TakeAlong { axis, wrap }, [indices]) => take_along(a, indices, axis, wrap),
        (&Op::Put(axis), [indices, values]) => {
            write(a, |positions| take(positions, indices, axis, true), values)
        }
        (Op::Assign(cuts), [source]) => assign(a, cuts, source),
        _ => None,
    }
}

/// An array whose element at each index is `a`'s at the index that `locate` writes.
fn gather(a: &Tensor, shape: &[usize], locate: impl Fn(&[usize], &mut [usize])) -> Option<Tensor> {
    let mut source = vec![0; a.rank()];
    Tensor::from_fn(a.dtype, shape, |index| {
        locate(index, &mut source);
        a.at(&source)
    })
}

fn along(a: &Tensor, axis: usize, locate: impl Fn(usize, usize) -> usize) -> Option<Tensor> {
    let len = *a.shape.get(axis)?;
    gather(a, &a.shape, |index, source| {
        source.copy_from_slice(index);
        source[axis] = locate(index[axis], len);
    })
}

fn diagonal(a: &Tensor, offset: isize) -> Option<Tensor> {
    let (batch, &[rows, columns]) = a.shape.split_last_chunk()?;
    let (row, column) = (offset.min(0).unsigned_abs(), offset.max(0) as usize);
    let len = rows.saturating_sub(row).min(columns.saturating_sub(column));
    gather(a, &[batch, &[len]].concat(), |index, source| {
        let i = index[batch.len()];
        source.copy_from_slice(&[&index[..batch.len()], &[row + i, column + i]].concat());
    })
}

/// Zeros all but the elements that `keeps`, given how far each is above the diagonal.
fn triangle(a: &Tensor, keeps: impl Fn(isize) -> bool) -> Option<Tensor> {
    let row_axis = a.rank().checked_sub(2)?;
    Tensor::from_fn(a.dtype, &a.shape, |index| {
        if keeps(index[row_axis + 1] as isize - index[row_axis] as isize) {
            a.at(index)
        } else {
            zero(a.dtype)
        }
    })
}

fn slice(a: &Tensor, cuts: &[Cut]) -> Option<Tensor> {
    // For each axis of `a`, the positions kept and the axis of the result that runs over them.
    let (mut kept, mut shape) = (Vec::new(), Vec::new());
    for &cut in cuts {
        let len = a.shape.get(kept.len()).copied();
        match cut {
            Cut::NewAxis => shape.push(1),
            Cut::At(i) if i < len? => kept.push((vec![i], None)),
            Cut::Range(start, end, step) if start <= end && end <= len? && step != 0 => {
                let stride = step.unsigned_abs();
                let positions: Vec<_> = match step > 0 {
                    true => (start..end).step_by(stride).collect(),
                    false => (start..end).rev().step_by(stride).collect(),
                };
                shape.push(positions.len());
                kept.push((positions, Some(shape.len() - 1)));
            }
            _ => return None,
        }
    }
    given(kept.len() == a.rank())?;
    gather(a, &shape, |index, source| {
        for (i, (positions, axis)) in source.iter_mut().zip(&kept) {
            *i = positions[axis.map_or(0, |axis| index[axis])];
        }
    })
}

fn assign(target: &Tensor, cuts: &[Cut], source: &Tensor) -> Option<Tensor> {
    write(target, |positions| slice(positions, cuts), source)
}

/// `target`, with `source` at the places that `choose` picks from an array of its shape.
pub fn write(target: &Tensor, choose: impl Fn(&Tensor) -> Option<Tensor>, source: &Tensor) -> Option<Tensor> {
    let positions = (0..target.values.len() as i128).map(Value::Int).collect();
    let places = choose(&Tensor { values: positions, ..target.clone() })?;
    given(source.dtype == target.dtype)?;
    let source = apply(&Op::Broadcast(places.shape), &[source])?;
    let mut result = target.clone();
    for (place, value) in places.values.iter().zip(source.values) {
        result.values[place.int()? as usize] = value;
    }
    Some(result)
}

fn concat(parts: &[&Tensor], axis: usize) -> Option<Tensor> {
    let first = parts[0];
    let others = |part: &Tensor| Some([part.shape.get(..axis)?, part.shape.get(axis + 1..)?].concat());
    given(
        others(first).is_some()
            && parts.iter().all(|part| part.dtype == first.dtype && others(part) == others(first)),
    )?;
    let mut shape = first.shape.clone();
    shape[axis] = parts.iter().map(|part| part.shape[axis]).sum();
    let mut source = shape.clone();
    Tensor::from_fn(first.dtype, &shape, |index| {
        source.copy_from_slice(index);
        let mut part = 0;
        while source[axis] >= parts[part].shape[axis] {
            source[axis] -= parts[part].shape[axis];
            part += 1;
        }
        parts[part].at(&source)
    })
}

fn pad(a: &Tensor, widths: &[(usize, usize)], edge: Edge, fill: Value) -> Option<Tensor> {
    given(widths.len() == a.rank() && (edge == Edge::Constant || !a.values.is_empty()))?;
    let shape: Vec<_> =
        a.shape.iter().zip(widths).map(|(len, (before, after))| before + len + after).collect();
    let mut source = shape.clone();
    Tensor::from_fn(a.dtype, &shape, |index| {
        for axis in 0..a.rank() {
            let (i, len) = (index[axis] as isize - widths[axis].0 as isize, a.shape[axis] as isize);
            source[axis] = match edge {
                _ if (0..len).contains(&i) => i,
                Edge::Constant => return fill,
                Edge::Wrap => i.rem_euclid(len),
                Edge::Edge => i.clamp(0, len - 1),
                Edge::Reflect => {
                    let period = (2 * len - 2).max(1);
                    i.rem_euclid(period).min((-i).rem_euclid(period))
                }
            } as usize;
        }
        a.at(&source)
    })
}

fn take(a: &Tensor, indices: &Tensor, axis: usize, wrap: bool) -> Option<Tensor> {
    let len = *a.shape.get(axis).filter(|&&len| len > 0 && indices.dtype.is_integer())? as i128;
    let shape = [&a.shape[..axis], &indices.shape, &a.shape[axis + 1..]].concat();
    let end = axis + indices.rank();
    Tensor::from_fn(a.dtype, &shape, |index| {
        let Value::Int(i) = indices.at(&index[axis..end]) else { return Value::Any };
        a.at(&[&index[..axis], &[within(i, len, wrap)], &index[end..]].concat())
    })
}

fn take_along(a: &Tensor, indices: &Tensor, axis: usize, wrap: bool) -> Option<Tensor> {
    let len = *a.shape.get(axis).filter(|&&len| len > 0 && indices.dtype.is_integer())? as i128;
    given(
        indices.rank() == a.rank()
            && (0..a.rank()).all(|other| other == axis || a.shape[other] == indices.shape[other]),
    )?;
    Tensor::from_fn(a.dtype, &indices.shape, |index| {
        let Value::Int(i) = indices.at(index) else { return Value::Any };
        a.at(&[&index[..axis], &[within(i, len, wrap)], &index[axis + 1..]].concat())
    })
}

fn within(position: i128, len: i128, wrap: bool) -> usize {
    (if wrap { position.rem_euclid(len) } else { position.clamp(0, len - 1) }) as usize
}
