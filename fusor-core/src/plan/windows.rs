//! Sums, minima and maxima of long sliding windows, from those of shorter ones.
//!
//! A rolling sum of 200 is a rolling sum of 10, and then a sum of 20 of those, 10 apart: 30 additions
//! for each element. Longer windows take more levels, so the cost grows with the logarithm. Nothing is
//! subtracted, so a NaN or a huge value spoils only the windows that hold it.

use super::rewrite::{Noted, Rewriter};
use super::{InputSource, Request};
use crate::ir::{Binary, Instruction, Layout, MapOp, Op, Reduction, Term, Type, ValueId, ViewMap};

/// A window up to this long is quicker in one pass.
const DIRECT: usize = 32;
/// The longest window of a level that has another above it.
const LONGEST_LEVEL: usize = 16;

/// Windows that slide along one axis of an array.
struct Windows {
    op: Reduction,
    /// The axis that counts the windows.
    along: usize,
    /// The axis within a window. Every array here has it, with extent 1.
    within: usize,
}

pub(super) fn with_windows_in_levels(old: &Noted, request: &Request) -> Noted {
    let (mut new, types, definitions) = (Rewriter::new(old), old.types(), old.definitions());
    for (id, line) in old.lines() {
        let rewrite = |new: &mut Rewriter| {
            let Op::Reduce { op: op @ (Reduction::Sum | Reduction::Min | Reduction::Max), axes } = line.op
            else {
                return None;
            };
            let (reduced, within) = (types[line.operands[0]], axes.ilog2() as usize);
            let len = reduced.shape[within];
            if !axes.is_power_of_two() || len <= DIRECT || reduced.dtype.size() < 4 {
                return None;
            }
            let view = match definitions[line.operands[0]] {
                Some(Instruction { op: Op::Map(MapOp::Cast), operands, .. }) => operands[0],
                _ => line.operands[0],
            };
            let (source, map, along) = unwindowed(old, request, view, definitions[view], within)?;
            let (count, mut shape) = (reduced.shape[along], types[id].shape.clone());
            if count * len < (count + len).saturating_mul(2 * LONGEST_LEVEL) {
                return None;
            }
            shape[along] = count + len - 1;
            let mut series = new.push_shaped(Op::View(Box::new(map)), &[new.renamed[source]], &shape);
            if view != line.operands[0] {
                series = new.push(Op::Map(MapOp::Cast), &[series], Type { dtype: reduced.dtype, shape });
            }
            Some(Windows { op, along, within }.in_levels(new, series, len, 1, count))
        };
        match rewrite(&mut new) {
            Some(result) => new.replace(id, result),
            None => new.keep(id, line),
        }
    }
    new.finish()
}

/// If `view` has windows along its axis `within`: what it views, the same view without them, and the axis
/// that they slide along.
fn unwindowed(
    old: &Noted,
    request: &Request,
    view: ValueId,
    definition: Option<&Instruction>,
    within: usize,
) -> Option<(ValueId, ViewMap, usize)> {
    let (source, mut map, along) = match (definition, request.inputs.get(view)) {
        (Some(Instruction { op: Op::View(map), operands, results }), _) if old.notes[view].is_fixed() => {
            let moves =
                |axis| map.terms.iter().filter(move |term| term.output == axis).map(|t| (t.input, t.step));
            let is_twin = |&axis: &usize| {
                axis != within && moves(axis).next().is_some() && moves(axis).eq(moves(within))
            };
            (operands[0], (**map).clone(), (0..results[0].shape.len()).find(is_twin)?)
        }
        // Such an input is only ever loaded, so its coordinate may run on past its extent.
        (None, Some(InputSource::Buffer { layout, .. })) => {
            let shape = &old.function.inputs()[view].shape;
            (view, ViewMap::broadcasting(shape, shape.len()), sliding_axis(layout, shape, within)?)
        }
        _ => return None,
    };
    map.terms.retain(|term| term.output != within);
    Some((source, map, along))
}

/// The axis that a stored array's windows slide along, if it has windows along `within`.
pub(super) fn sliding_axis(Layout { strides, .. }: &Layout, shape: &[usize], within: usize) -> Option<usize> {
    let is_twin = |&axis: &usize| axis != within && shape[axis] > 1 && strides[axis] == strides[within];
    (0..shape.len()).find(is_twin).filter(|_| strides[within] != 0 && shape[within] > 1)
}

impl Windows {
    /// The first `count` windows of `series`, each of `len` elements that are `step` apart.
    fn in_levels(
        &self,
        new: &mut Rewriter,
        series: ValueId,
        len: usize,
        step: usize,
        count: usize,
    ) -> ValueId {
        if len <= DIRECT {
            return self.directly(new, series, 0, len, step, count);
        }
        let cost = |&short: &usize| short + (len / short).min(2 * DIRECT) + len % short;
        let shortest = if len > 2 * DIRECT * LONGEST_LEVEL { LONGEST_LEVEL } else { 4 };
        let short = (shortest..=LONGEST_LEVEL).min_by_key(cost).expect("there is a choice");
        let (whole, rest) = (len / short, len % short);
        let shorter = self.directly(new, series, 0, short, step, count + (whole - 1) * short * step);
        let most = self.in_levels(new, shorter, whole, short * step, count);
        if rest == 0 {
            return most;
        }
        let end = self.directly(new, series, (len - rest) * step, rest, step, count);
        let binary = match self.op {
            Reduction::Min => Binary::Min,
            Reduction::Max => Binary::Max,
            _ => Binary::Add,
        };
        new.push(Op::Map(MapOp::Binary(binary)), &[most, end], new.types[most].clone())
    }

    /// As [`in_levels`](Self::in_levels), in one pass, from the window at `start`.
    fn directly(
        &self,
        new: &mut Rewriter,
        series: ValueId,
        start: usize,
        len: usize,
        step: usize,
        count: usize,
    ) -> ValueId {
        let mut shape = new.types[series].shape.clone();
        let mut map = ViewMap::broadcasting(&shape, shape.len());
        map.starts[self.along] = start;
        map.terms.extend((len > 1).then_some(Term {
            output: self.within,
            input: self.along,
            step: step as isize,
        }));
        (shape[self.along], shape[self.within]) = (count, len);
        let windows = new.push_shaped(Op::View(Box::new(map)), &[series], &shape);
        shape[self.within] = 1;
        if len == 1 {
            windows
        } else {
            new.push_shaped(Op::Reduce { op: self.op, axes: 1 << self.within }, &[windows], &shape)
        }
    }
}
