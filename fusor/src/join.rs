//! Joining, padding, repeating and splitting arrays.

use fusor_core::error;
use fusor_core::graph::{Node, Piece};
use fusor_core::ir::{EdgeRule, ViewMap, checked_len};
use fusor_ops::{self as ops, Cuts, axis_of, first_shape, new_axis_of};

use crate::args::Dims;
use crate::view::{line, with_new_axis};
use crate::wrappers::tensors;
use crate::{Array, Boundary, Element, Int, Result, Shape};

/// A fused join reads every part at every position, so more parts than this are copied instead.
const MOST_FUSED_PARTS: usize = 4;

wrappers! {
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
    pub fn concat<T: Element>(arrays: &[&Array<T>], axis: impl Int) -> Result<Array<T>> =
        ops::concat(&tensors(arrays), axis_of(axis.widen(), first_shape(&tensors(arrays))?)?);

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
    pub fn stack<T: Element>(arrays: &[&Array<T>], axis: impl Int) -> Result<Array<T>> =
        ops::stack(&tensors(arrays), new_axis_of(axis.widen(), first_shape(&tensors(arrays))?)?);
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

mod sealed {
    pub trait Sealed {
        fn cuts(&self) -> fusor_ops::Cuts<'_>;
    }
}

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

wrappers! { impl<T: Element> Array<T>:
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
    pub fn pad(&self, widths: &[(usize, usize)], boundary: Boundary<T>) -> Result<Self> =
        self.tensor.pad(widths, &boundary);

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
    pub fn tile(&self, counts: impl Shape) -> Result<Self> = self.tensor.tile(&counts.to_dims());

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
    pub fn repeat(&self, count: usize, axis: impl Int) -> Result<Self> =
        self.tensor.repeat(count, self.axis(axis)?);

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
    pub fn split(&self, sections: impl Sections, axis: impl Int) -> Result<Vec<Self>> =
        self.tensor.split(sections.cuts(), self.axis(axis)?);
}
