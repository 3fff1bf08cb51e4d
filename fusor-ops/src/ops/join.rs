//! Joining, padding, repeating and splitting.
//!
//! A join is one operation, whose parts the planner fuses with the work before and after it. Padding
//! with a constant is `select(inside, shifted, constant)`, and any other is only the shift.

use fusor_core::graph::{NO_OPERANDS, record};
use fusor_core::ir::{EdgeRule, Layout, Mark, Op, Shape};
use fusor_core::{DType, Result};

use super::check::{check_positions, checked_len, invalid, mismatch, out_of_range, too_large};
use crate::{Tensor, line};

const MOST_SECTIONS: usize = 1 << 24;

/// The shape that the axis of a join refers to.
pub fn first_shape<'a>(parts: &[&'a Tensor]) -> Result<&'a [usize]> {
    parts.first().map(|first| first.shape()).ok_or_else(|| invalid("there are no arrays; give at least one"))
}

/// Joins at least one part along a new axis.
pub fn stack(parts: &[&Tensor], axis: usize) -> Result<Tensor> {
    if let Some(odd) = parts.iter().find(|part| part.shape() != parts[0].shape()) {
        return Err(mismatch(parts[0].shape(), odd.shape(), "all must be the same"));
    }
    parts.iter().try_for_each(|part| parts[0].check_same_device(part))?;
    if let [only] = parts {
        return only.expand_dims(axis);
    }
    let mut shape = Shape::from_slice(parts[0].shape());
    shape.insert(axis, parts.len());
    checked_len(&shape)?;
    let mut strides = Layout::contiguous(&shape).strides;
    let pitch = strides.remove(axis) as usize;
    let regions = (0..parts.len()).map(|part| Layout { offset: part * pitch, strides: strides.clone() });
    Ok(Tensor::record(Op::Assemble(regions.collect()), parts, parts[0].dtype(), &shape))
}

/// Joins at least one part along an axis of the first.
pub fn concat(parts: &[&Tensor], axis: usize) -> Result<Tensor> {
    let first = parts[0];
    let mut shape = first.shape_with(axis, &[0]);
    for &part in parts {
        first.check_same_device(part)?;
        let agrees = |other: usize| other == axis || part.shape()[other] == shape[other];
        if part.rank() != first.rank() || !(0..first.rank()).all(agrees) {
            let expected = "they must be the same along every axis but the joined one";
            return Err(mismatch(first.shape(), part.shape(), expected));
        }
        shape[axis] = shape[axis].saturating_add(part.shape()[axis]);
    }
    checked_len(&shape)?;
    let parts = Vec::from_iter(parts.iter().copied().filter(|part| !part.is_empty()));
    match parts[..] {
        [] => Ok(first.zeros(first.dtype(), &shape)),
        [only] => Ok(only.clone()),
        [head, tail] => head.appended(tail, axis),
        _ => Ok(joined(&parts, axis)),
    }
}

/// The parts fit, and none is empty.
pub(super) fn joined(parts: &[&Tensor], axis: usize) -> Tensor {
    let shape = parts[0].shape_with(axis, &[parts.iter().map(|part| part.shape()[axis]).sum()]);
    let (Layout { strides, .. }, mut start) = (Layout::contiguous(&shape), 0);
    let region = |part: &&Tensor| {
        let offset = start * strides[axis] as usize;
        start += part.shape()[axis];
        Layout { offset, strides: strides.clone() }
    };
    Tensor::record(Op::Assemble(parts.iter().map(region).collect()), parts, parts[0].dtype(), &shape)
}

/// What lies beyond the ends of an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Boundary<T> {
    /// This value: `0 0 | 1 2 3 | 0 0`.
    Constant(T),
    /// The other end: `2 3 | 1 2 3 | 1 2`.
    Wrap,
    /// The nearer end: `1 1 | 1 2 3 | 3 3`.
    Edge,
    /// The mirror image in the nearer end: `3 2 | 1 2 3 | 2 1`.
    Reflect,
}

/// Where to split: into a count of equal parts, or before some positions.
pub enum Cuts<'a> {
    Equal(usize),
    At(&'a [usize]),
}

impl Tensor {
    /// Placed at `start` of an axis of `extent`, with its ends repeated beyond it. A single slice is
    /// left to broadcast.
    fn stretched(&self, axis: usize, start: usize, extent: usize) -> Result<Self> {
        if [1, extent].contains(&self.shape()[axis]) {
            return Ok(self.clone());
        }
        self.clamped_for_padding(axis, -(start as isize), extent)
    }

    /// A clamped shift, for a caller who hides what is beyond the ends.
    pub(crate) fn clamped_for_padding(&self, axis: usize, start: isize, extent: usize) -> Result<Self> {
        Ok(self.shifted(axis, EdgeRule::Clamp, start, extent)?.marked(Mark::Padded { axis, start }, &[self]))
    }

    /// Placed at `start` of an axis of `extent`, with `rest` beyond it. It must not be empty.
    fn laid_over(&self, axis: usize, start: usize, extent: usize, rest: &Self) -> Result<Self> {
        self.inside(axis, -(start as isize), extent).try_select(&self.stretched(axis, start, extent)?, rest)
    }

    /// Which of `extent` positions from `start` on are within `axis`.
    fn inside(&self, axis: usize, start: isize, extent: usize) -> Self {
        let inside = Op::Inside { axis, start, len: self.shape()[axis] };
        record(self.device(), DType::Bool, &line(self.rank(), axis, extent), inside, NO_OPERANDS).into()
    }

    /// `extent` elements along `axis` from position `start` on, with zeros beyond either end.
    pub(crate) fn padded_slice(&self, axis: usize, start: isize, extent: usize) -> Result<Self> {
        let (len, zero) = (self.shape()[axis], self.zeros(self.dtype(), &[]));
        match usize::try_from(start) {
            Ok(0) if extent == len => Ok(self.clone()),
            _ if len == 0 => zero.broadcast_to(&self.shape_with(axis, &[extent])),
            Ok(start) if start + extent <= len => Ok(self.slice_axis(axis, start, 1, extent)),
            _ => {
                let shifted = self.clamped_for_padding(axis, start, extent)?;
                self.inside(axis, start, extent).try_select(&shifted, &zero)
            }
        }
    }

    pub fn pad<T: bytemuck::NoUninit>(
        &self,
        widths: &[(usize, usize)],
        boundary: &Boundary<T>,
    ) -> Result<Self> {
        match boundary {
            Boundary::Constant(value) => self.pad_by(widths, Err(bytemuck::bytes_of(value))),
            Boundary::Wrap => self.pad_by(widths, Ok(EdgeRule::Wrap)),
            Boundary::Edge => self.pad_by(widths, Ok(EdgeRule::Clamp)),
            Boundary::Reflect => self.pad_by(widths, Ok(EdgeRule::Reflect)),
        }
    }

    /// Pads by a rule, or else with one element's native bytes.
    pub fn pad_by(&self, widths: &[(usize, usize)], rule: Result<EdgeRule, &[u8]>) -> Result<Self> {
        let (own, splat) =
            (self.shape(), |shape, bytes| Self::splat(self.device(), self.dtype(), shape, bytes));
        if widths.len() != self.rank() {
            return Err(invalid(format_args!(
                "give a (before, after) for each axis of shape {own:?}, not {widths:?}"
            )));
        }
        let grown = |(len, &(before, after)): (&usize, &(usize, usize))| {
            len.saturating_add(before).saturating_add(after)
        };
        let shape: Shape = own.iter().zip(widths).map(grown).collect();
        checked_len(&shape)?;
        (0..self.rank()).filter(|&axis| widths[axis] != (0, 0)).try_fold(self.clone(), |padded, axis| {
            let ((before, after), len, extent) = (widths[axis], own[axis], shape[axis]);
            let shifted = |rule| padded.shifted(axis, rule, -(before as isize), extent);
            match rule {
                Err(bytes) if self.is_empty() => Ok(splat(&shape, bytes)),
                Err(bytes) => padded.laid_over(axis, before, extent, &splat(&[], bytes)),
                _ if len == 0 => Err(invalid(format_args!(
                    "axis {axis} of shape {own:?} is empty; pad it with a constant"
                ))),
                Ok(EdgeRule::Wrap) if before.max(after) <= len => shifted(EdgeRule::Wrap),
                Ok(EdgeRule::Reflect) if before.max(after) < len => shifted(EdgeRule::Reflect),
                Ok(EdgeRule::Wrap) if len > 1 => padded.periodic(axis, len, before, extent),
                Ok(EdgeRule::Reflect) if len > 1 => padded.periodic(axis, 2 * (len - 1), before, extent),
                _ => shifted(EdgeRule::Clamp),
            }
        })
    }

    /// Padding wider than its axis. What a period has beyond the axis is the axis mirrored.
    fn periodic(&self, axis: usize, period: usize, before: usize, extent: usize) -> Result<Self> {
        let (len, lead) = (self.shape()[axis], period - before % period);
        check_positions(extent + lead)?;
        let phase =
            (Self::iota(self.device(), &line(self.rank(), axis, extent)) + lead as f64) % period as f64;
        self.gather(axis, &phase.ge(len as f64).select(period as f64 - &phase, &phase))
    }

    /// Repeats along `axis`: as a whole if `at` is `axis`, and slice by slice if it is `axis + 1`.
    fn repeated(&self, axis: usize, at: usize, count: usize) -> Result<Self> {
        if count == 1 {
            return Ok(self.clone());
        }
        let (spread, len) = (self.expand_dims(at)?, self.shape()[axis].saturating_mul(count));
        spread.broadcast_to(&spread.shape_with(at, &[count]))?.reshape(&self.shape_with(axis, &[len]))
    }

    pub fn repeat(&self, count: usize, axis: usize) -> Result<Self> {
        self.repeated(axis, axis + 1, count)
    }

    pub fn tile(&self, counts: &[usize]) -> Result<Self> {
        let rank = self.rank().max(counts.len());
        (rank - counts.len()..)
            .zip(counts)
            .try_fold(self.with_rank(rank)?, |x, (axis, &count)| x.repeated(axis, axis, count))
    }

    pub fn split(&self, cuts: Cuts<'_>, axis: usize) -> Result<Vec<Self>> {
        let (len, shape) = (self.shape()[axis], self.shape());
        let edges: Vec<usize> = match cuts {
            Cuts::Equal(count) if count == 0 || !len.is_multiple_of(count) => {
                let reason = format_args!(
                    "axis {axis} of shape {shape:?} does not make {count} equal parts; give positions"
                );
                return Err(invalid(reason));
            }
            Cuts::Equal(count) if count > MOST_SECTIONS => {
                return Err(too_large(count, MOST_SECTIONS as u128, "parts"));
            }
            Cuts::Equal(count) => (0..=count).map(|part| part * (len / count)).collect(),
            Cuts::At(positions) => [&[0], positions, &[len]].concat(),
        };
        if let Some(&outside) = edges.iter().find(|&&edge| edge > len) {
            return Err(out_of_range(outside as i128, len));
        }
        Ok(edges
            .windows(2)
            .map(|ends| self.slice_axis(axis, ends[0], 1, ends[1].saturating_sub(ends[0])))
            .collect())
    }
}
