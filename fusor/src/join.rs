//! Joining, padding, repeating and splitting arrays.

use fusor_core::error;
use fusor_core::graph::{Node, Piece};
use fusor_core::ir::{EdgeRule, ViewMap, check_positions, checked_len};

use crate::args::{Dims, axis_of, new_axis_of};
use crate::elementwise::Source;
use crate::elementwise::expr::Expr;
use crate::view::{line, with_new_axis};
use crate::{Array, Element, Int, Result, Shape};

/// A fused join reads every part at every position, so more parts than this are copied instead.
const MOST_FUSED_PARTS: usize = 4;

const MOST_SECTIONS: usize = 1 << 24;

/// Joins arrays end to end along `axis`.
///
/// ```
/// # use fusor::prelude::*;
/// let (a, b) = (Array::arange(0, 2, 1)?, Array::arange(5, 8, 1)?);
/// assert_eq!(concat(&[&a, &b], 0)?.to_vec()?, [0, 1, 5, 6, 7]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there are no arrays, `axis` is out of range, or they differ in device or along another axis.
pub fn concat<T: Element>(arrays: &[&Array<T>], axis: impl Int) -> Result<Array<T>> {
    let parts = nodes("concat", arrays)?;
    concatenate("concat", &parts, axis_of("concat", axis, parts[0].shape())?).map(Array::from_node)
}

/// Joins arrays of one shape along a new axis, which is `axis` of the result.
///
/// ```
/// # use fusor::prelude::*;
/// let (a, b) = (Array::arange(0, 2, 1)?, Array::arange(5, 7, 1)?);
/// assert_eq!(stack(&[&a, &b], -1)?.to_string(), "[[0 5]\n [1 6]]");
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there are no arrays, `axis` is out of range, or they differ in shape or device.
pub fn stack<T: Element>(arrays: &[&Array<T>], axis: impl Int) -> Result<Array<T>> {
    let parts = nodes("stack", arrays)?;
    stacked("stack", &parts, new_axis_of("stack", axis, parts[0].shape())?).map(Array::from_node)
}

fn nodes<'a, T>(op: &'static str, arrays: &[&'a Array<T>]) -> Result<Vec<&'a Node>> {
    if arrays.is_empty() {
        return Err(error::invalid(op, "there are no arrays; give at least one"));
    }
    Ok(arrays.iter().map(|array| &array.node).collect())
}

pub(crate) fn stacked(op: &'static str, parts: &[&Node], axis: usize) -> Result<Node> {
    if let Some(odd) = parts.iter().find(|part| part.shape() != parts[0].shape()) {
        return Err(error::shape_mismatch(op, parts[0].shape(), odd.shape(), "all must be the same"));
    }
    let parts = parts.iter().map(|part| with_new_axis(op, part, axis)).collect::<Result<Vec<_>>>()?;
    concatenate(op, &parts.iter().collect::<Vec<_>>(), axis)
}

/// Joins at least one part along an axis of the first.
pub(crate) fn concatenate(op: &'static str, parts: &[&Node], axis: usize) -> Result<Node> {
    let (first, device) = (parts[0], parts[0].device());
    let mut shape = Dims::from_slice(first.shape());
    shape[axis] = 0;
    let mut placed = Vec::with_capacity(parts.len());
    for &part in parts {
        device.check_same(op, part.device())?;
        let agrees = |other: usize| other == axis || part.shape()[other] == shape[other];
        if part.rank() != first.rank() || !(0..first.rank()).all(agrees) {
            let expected = "they must be the same along every axis but the joined one";
            return Err(error::shape_mismatch(op, first.shape(), part.shape(), expected));
        }
        placed.extend((!part.is_empty()).then_some((shape[axis], part)));
        shape[axis] = shape[axis].saturating_add(part.shape()[axis]);
    }
    checked_len(op, &shape)?;
    match placed.split_last() {
        None => Ok(Node::splat(device, first.dtype(), shape, &[])),
        Some((&(start, last), others)) if others.len() < MOST_FUSED_PARTS => {
            let rest = stretched(op, last, axis, start, shape[axis])?;
            others
                .iter()
                .try_rfold(rest, |rest, &(start, part)| laid_over(op, part, axis, start, shape[axis], &rest))
        }
        Some(_) => {
            let piece = |&(start, part): &(usize, &Node)| {
                let mut region = ViewMap::permuting(0..shape.len());
                region.starts[axis] = start;
                Piece { region, value: part.clone() }
            };
            Node::assemble(op, device, first.dtype(), &shape, placed.iter().map(piece).collect())
        }
    }
}

/// A part placed at `start` of an axis of `extent`, with its ends repeated beyond it. A single slice
/// is left to broadcast.
fn stretched(op: &'static str, part: &Node, axis: usize, start: usize, extent: usize) -> Result<Node> {
    if [1, extent].contains(&part.shape()[axis]) {
        return Ok(part.clone());
    }
    part.fold(op, axis, EdgeRule::Clamp, -(start as isize), extent)
}

/// A part placed at `start` of an axis of `extent`, with `rest` beyond it.
fn laid_over(
    op: &'static str,
    part: &Node,
    axis: usize,
    start: usize,
    extent: usize,
    rest: &Node,
) -> Result<Node> {
    let along = line(part.rank(), axis, extent);
    let inside = Node::inside(part.device(), &along, axis, -(start as isize), part.shape()[axis]);
    Node::select(op, &inside, &stretched(op, part, axis, start, extent)?, rest)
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

impl<T: Element> Boundary<T> {
    fn untyped(&self) -> Boundary<Source<'_>> {
        match self {
            Self::Constant(value) => Boundary::Constant(Source::Scalar(bytemuck::bytes_of(value))),
            Self::Wrap => Boundary::Wrap,
            Self::Edge => Boundary::Edge,
            Self::Reflect => Boundary::Reflect,
        }
    }
}

fn pad(x: &Node, widths: &[(usize, usize)], boundary: Boundary<Source<'_>>) -> Result<Node> {
    if widths.len() != x.rank() {
        let reason =
            format_args!("give a (before, after) for each axis of shape {:?}, not {widths:?}", x.shape());
        return Err(error::invalid("pad", reason));
    }
    let grown =
        |(len, &(before, after)): (&usize, &(usize, usize))| len.saturating_add(before).saturating_add(after);
    let shape: Dims = x.shape().iter().zip(widths).map(grown).collect();
    checked_len("pad", &shape)?;
    let mut padded_axes = (0..x.rank()).filter(|&axis| widths[axis] != (0, 0));
    padded_axes.try_fold(x.clone(), |padded, axis| {
        let ((before, after), len, extent) = (widths[axis], x.shape()[axis], shape[axis]);
        let folded = |kind| padded.fold("pad", axis, kind, -(before as isize), extent);
        match boundary {
            Boundary::Constant(value) if x.is_empty() => value.beside(x).broadcast_to("pad", &shape),
            Boundary::Constant(value) => laid_over("pad", &padded, axis, before, extent, &value.beside(x)),
            _ if len == 0 => {
                let reason =
                    format_args!("axis {axis} of shape {:?} is empty; pad it with a constant", x.shape());
                Err(error::invalid("pad", reason))
            }
            Boundary::Wrap if before.max(after) <= len => folded(EdgeRule::Wrap),
            Boundary::Reflect if before.max(after) < len => folded(EdgeRule::Reflect),
            Boundary::Wrap if len > 1 => periodic(&padded, axis, len, before, extent),
            Boundary::Reflect if len > 1 => periodic(&padded, axis, 2 * (len - 1), before, extent),
            _ => folded(EdgeRule::Clamp),
        }
    })
}

/// Padding wider than its axis. What a period has beyond the axis is the axis mirrored.
fn periodic(x: &Node, axis: usize, period: usize, before: usize, extent: usize) -> Result<Node> {
    let (len, lead) = (x.shape()[axis], period - before % period);
    check_positions("pad", extent + lead)?;
    let phase = (Expr::iota(x.device(), &line(x.rank(), axis, extent))? + lead as f64) % period as f64;
    x.gather("pad", axis, &phase.ge(len as f64).select(period as f64 - &phase, phase).0)
}

/// Repeats `x` along `axis`: as a whole if `at` is `axis`, and slice by slice if it is `axis + 1`.
fn repeated(op: &'static str, x: &Node, axis: usize, at: usize, count: usize) -> Result<Node> {
    if count == 1 {
        return Ok(x.clone());
    }
    let (mut spread, mut shape) = (Dims::from_slice(x.shape()), Dims::from_slice(x.shape()));
    spread.insert(at, count);
    shape[axis] = shape[axis].saturating_mul(count);
    with_new_axis(op, x, at)?.broadcast_to(op, &spread)?.reshape(op, &shape)
}

fn tile(x: &Node, counts: &[usize]) -> Result<Node> {
    let rank = x.rank().max(counts.len());
    let raised = |extents: &[usize]| std::iter::repeat_n(1, rank - extents.len()).chain(extents.to_vec());
    let x = x.reshape("tile", &raised(x.shape()).collect::<Dims>())?;
    raised(counts).enumerate().try_fold(x, |x, (axis, count)| repeated("tile", &x, axis, axis, count))
}

mod sealed {
    pub enum Cuts<'a> {
        Equal(usize),
        At(&'a [usize]),
    }

    pub trait Sealed {
        fn cuts(&self) -> Cuts<'_>;
    }
}

use sealed::Cuts;

/// How to [`split`](Array::split): a `usize` count of equal parts, or the positions to cut before,
/// in an array, slice or `Vec`.
pub trait Sections: sealed::Sealed {}

macro_rules! sections {
    ($([$($generics:tt)*] $type:ty, $this:ident => $cuts:expr;)*) => {$(
        impl<$($generics)*> Sections for $type {}
        impl<$($generics)*> sealed::Sealed for $type {
            fn cuts(&self) -> Cuts<'_> {
                let $this = self;
                $cuts
            }
        }
    )*};
}

sections! {
    [] usize, count => Cuts::Equal(*count);
    [const N: usize] [usize; N], positions => Cuts::At(positions);
    [] [usize], positions => Cuts::At(positions);
    [] Vec<usize>, positions => Cuts::At(positions);
    [S: Sections + ?Sized] &S, sections => S::cuts(sections);
}

fn split(x: &Node, cuts: Cuts<'_>, axis: usize) -> Result<Vec<Node>> {
    let (len, shape) = (x.shape()[axis], x.shape());
    let edges: Vec<usize> = match cuts {
        Cuts::Equal(count) if count == 0 || !len.is_multiple_of(count) => {
            let reason = format_args!(
                "axis {axis} of shape {shape:?} does not make {count} equal parts; give positions"
            );
            return Err(error::invalid("split", reason));
        }
        Cuts::Equal(count) if count > MOST_SECTIONS => {
            return Err(error::too_large("split", count as u128, MOST_SECTIONS as u128, "parts"));
        }
        Cuts::Equal(count) => (0..=count).map(|part| part * (len / count)).collect(),
        Cuts::At(positions) => [&[0], positions, &[len]].concat(),
    };
    if let Some(&outside) = edges.iter().find(|&&edge| edge > len) {
        return Err(error::index_out_of_range("split", outside as i128, len));
    }
    Ok(edges.windows(2).map(|ends| x.slice_axis(axis, ends[0], 1, ends[1].saturating_sub(ends[0]))).collect())
}

impl<T: Element> Array<T> {
    /// Extends each axis by its `(before, after)` elements.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(1, 4, 1)?;
    /// assert_eq!(a.pad(&[(1, 2)], Boundary::Constant(0))?.to_vec()?, [0, 1, 2, 3, 0, 0]);
    /// assert_eq!(a.pad(&[(1, 2)], Boundary::Reflect)?.to_vec()?, [2, 1, 2, 3, 2, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless there is one pair for each axis, or if an empty axis is padded from its own elements.
    pub fn pad(&self, widths: &[(usize, usize)], boundary: Boundary<T>) -> Result<Self> {
        pad(&self.node, widths, boundary.untyped()).map(Self::from_node)
    }

    /// The whole array repeated `counts` times along each axis. The shorter of `counts` and the
    /// array's shape gains leading 1s.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(0, 2, 1)?.tile([2, 2])?.to_string(), "[[0 1 0 1]\n [0 1 0 1]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the result would be too large.
    pub fn tile(&self, counts: impl Shape) -> Result<Self> {
        Ok(self.rearranged(tile(&self.node, &counts.to_dims())?))
    }

    /// Each element repeated `count` times along `axis`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(0, 2, 1)?.repeat(3, 0)?.to_vec()?, [0, 0, 0, 1, 1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, or the result would be too large.
    pub fn repeat(&self, count: usize, axis: impl Int) -> Result<Self> {
        let axis = axis_of("repeat", axis, self.shape())?;
        Ok(self.rearranged(repeated("repeat", &self.node, axis, axis + 1, count)?))
    }

    /// Cuts the array along `axis` into a number of equal views, or before each of some positions.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(0, 6, 1)?;
    /// assert_eq!(a.split(3, 0)?[1].to_vec()?, [2, 3]);
    /// assert_eq!(a.split([1, 5], 0)?[1].to_vec()?, [1, 2, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` or a position is out of range, or the count does not divide the axis.
    pub fn split(&self, sections: impl Sections, axis: impl Int) -> Result<Vec<Self>> {
        let parts = split(&self.node, sections.cuts(), axis_of("split", axis, self.shape())?)?;
        Ok(parts.into_iter().map(|part| self.part(part)).collect())
    }
}
