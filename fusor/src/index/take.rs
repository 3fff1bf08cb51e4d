//! Reading the elements at given indices.

use fusor_core::graph::{Node, transfer};

use super::OutOfRange;
use super::positions::Indices;
use crate::args::{Dims, axis_of};
use crate::{Array, Element, Int, Integer, Result, oversized};

impl<T: Element> Array<T> {
    /// The slices at `indices` along `axis`, whose place in the shape `indices`' axes take. Negative
    /// indices count from the end.
    ///
    /// Checking the indices waits for them to be computed, unless their bounds are known: for host data
    /// of up to 2²⁰ elements, `arange`, `Rng::integers`, `argmax`, `argsort` and the like, and for
    /// views and casts of those. [`take_with`](Self::take_with) never waits.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let table = Array::arange(0, 6, 1)?.reshape([3, 2])?;
    /// let rows = Array::from_slice(&[-1, 0], [2])?;
    /// assert_eq!(table.take(&rows, 0)?.to_string(), "[[4 5]\n [0 1]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` or an index is out of range, or the devices differ.
    pub fn take<I: Integer>(&self, indices: &Array<I>, axis: impl Int) -> Result<Self> {
        let axis = axis_of("take", axis, self.shape())?;
        Ok(self.part(take(&self.tensor.node, Indices::of(indices, None), axis)?))
    }

    /// As [`take`](Self::take), with a rule for indices outside the axis in place of the check.
    ///
    /// ```
    /// # use fusor::{OutOfRange, prelude::*};
    /// let (a, indices) = (Array::arange(10, 13, 1)?, Array::from_slice(&[-1, 4], [2])?);
    /// assert_eq!(a.take_with(&indices, 0, OutOfRange::Clip)?.to_vec()?, [10, 12]);
    /// assert_eq!(a.take_with(&indices, 0, OutOfRange::Wrap)?.to_vec()?, [12, 11]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range or empty, or the devices differ.
    pub fn take_with<I: Integer>(
        &self,
        indices: &Array<I>,
        axis: impl Int,
        rule: OutOfRange,
    ) -> Result<Self> {
        let axis = axis_of("take", axis, self.shape())?;
        Ok(self.part(take(&self.tensor.node, Indices::of(indices, Some(rule)), axis)?))
    }

    /// From each line along `axis`, the elements at that line's own `indices`, which have the array's
    /// rank and broadcast with it along the other axes. They are checked as by [`take`](Self::take).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![3, 9, 4, 8, 1, 5], [2, 3])?;
    /// assert_eq!(a.take_along_axis(&a.argmax(Keep(1))?, 1)?.to_vec()?, [9, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` or an index is out of range, the shapes do not fit, or the devices differ.
    pub fn take_along_axis<I: Integer>(&self, indices: &Array<I>, axis: impl Int) -> Result<Self> {
        self.take_along(Indices::of(indices, None), axis)
    }

    /// As [`take_along_axis`](Self::take_along_axis), with a rule for indices outside the axis in place
    /// of the check.
    ///
    /// ```
    /// # use fusor::{OutOfRange, prelude::*};
    /// let (a, indices) = (Array::arange(0, 4, 1)?.reshape([2, 2])?, Array::from_vec(vec![3, 2], [2, 1])?);
    /// assert_eq!(a.take_along_axis_with(&indices, 1, OutOfRange::Wrap)?.to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn take_along_axis_with<I: Integer>(
        &self,
        indices: &Array<I>,
        axis: impl Int,
        rule: OutOfRange,
    ) -> Result<Self> {
        self.take_along(Indices::of(indices, Some(rule)), axis)
    }

    fn take_along(&self, indices: Indices<'_>, axis: impl Int) -> Result<Self> {
        const OP: &str = "take_along_axis";
        let axis = axis_of(OP, axis, self.shape())?;
        Ok(self.part(gather(OP, &self.tensor.node, axis, &indices.positions(OP, &self.tensor.node, axis)?)?))
    }
}

fn take(x: &Node, indices: Indices<'_>, axis: usize) -> Result<Node> {
    take_positions("take", x, &indices.positions("take", x, axis)?, axis)
}

/// `shape` with `inserted` in place of `axis`.
pub(super) fn replaced(shape: &[usize], axis: usize, inserted: &[usize]) -> Dims {
    shape[..axis].iter().chain(inserted).chain(&shape[axis + 1..]).copied().collect()
}

/// The slices at `U32` positions of any shape. Both sides gain axes of length 1, which unlike
/// flattening the positions never needs a copy.
pub(super) fn take_positions(op: &'static str, x: &Node, positions: &Node, axis: usize) -> Result<Node> {
    let picked = if positions.rank() == 0 { &[1] } else { positions.shape() };
    let source =
        x.reshape(op, &replaced(x.shape(), axis, &crate::view::line(picked.len(), 0, x.shape()[axis])))?;
    let spread = positions.reshape(op, &replaced(&Dims::from_elem(1, x.rank()), axis, picked))?;
    gather(op, &source, axis, &spread)?.reshape(op, &replaced(x.shape(), axis, positions.shape()))
}

/// Gathers from `x`. If it is kept on the host, the positions go there and only the result comes back.
fn gather(op: &'static str, x: &Node, axis: usize, positions: &Node) -> Result<Node> {
    oversized::derive(x, |source| {
        if source.device() == x.device() {
            return source.gather(op, axis, positions);
        }
        source.gather(op, axis, &pollster::block_on(transfer::to_device(positions, source.device()))?)
    })
}
