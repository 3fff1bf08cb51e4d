//! Writing to parts of an array. A write that fails leaves the array as it was.

use fusor_core::graph::{Node, Piece};
use fusor_core::ir::EdgeRule;

use super::OutOfRange;
use super::positions::Indices;
use super::take::replaced;
use crate::args::{Dims, axis_of};
use crate::elementwise::complex::Parts;
use crate::elementwise::expr::Expr;
use crate::elementwise::{Source, source};
use crate::slice::picks;
use crate::view::line;
use crate::{Array, DType, Element, Int, Integer, Number, Operand, Result, SliceItem};

impl<T: Element> Array<T> {
    /// Writes `value`, an array or a scalar, to the part that [`s!`](crate::s) describes.
    ///
    /// The write is in place if nothing else shares the array's memory. Clones and views made
    /// earlier keep the old elements, so `value` may overlap what it replaces.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let mut a = Array::arange(0, 5, 1)?;
    /// a.assign(s![1..], a.slice(s![..-1])?)?;
    /// a.assign(s![0], 9)?;
    /// assert_eq!(a.to_vec()?, [9, 0, 1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`slice`](Self::slice), and if `value` does not broadcast to the part or the devices differ.
    pub fn assign(&mut self, items: impl AsRef<[SliceItem]>, value: impl Operand<T>) -> Result<()> {
        *self = Self::from_node(assign(&self.tensor.node, items.as_ref(), source(&value))?);
        Ok(())
    }

    /// Writes `values` to the slices at `indices` along `axis`: NumPy's `a[indices] = values`. An index
    /// that repeats gets the last of its values.
    ///
    /// `values` broadcasts to the shape that [`take`](Self::take) would give, and the indices are
    /// checked as there. It costs a sort of the indices and a pass over the whole array.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let mut a = Array::<i32>::zeros([3])?;
    /// a.put(&Array::from_slice(&[2, 0, 2], [3])?, Array::from_slice(&[7, 8, 9], [3])?, 0)?;
    /// assert_eq!(a.to_vec()?, [8, 0, 9]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` or an index is out of range, `values` does not broadcast, or the devices differ.
    pub fn put<I: Integer>(
        &mut self,
        indices: &Array<I>,
        values: impl Operand<T>,
        axis: impl Int,
    ) -> Result<()> {
        self.write("put", put, Indices::of(indices, None), source(&values), axis)
    }

    /// As [`put`](Self::put), with a rule for indices outside the axis in place of the check.
    ///
    /// ```
    /// # use fusor::{OutOfRange, prelude::*};
    /// let mut a = Array::<i32>::zeros([3])?;
    /// a.put_with(&Array::scalar(4)?, 9, 0, OutOfRange::Wrap)?;
    /// assert_eq!(a.to_vec()?, [0, 9, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn put_with<I: Integer>(
        &mut self,
        indices: &Array<I>,
        values: impl Operand<T>,
        axis: impl Int,
        rule: OutOfRange,
    ) -> Result<()> {
        self.write("put", put, Indices::of(indices, Some(rule)), source(&values), axis)
    }

    fn write(
        &mut self,
        op: &'static str,
        how: fn(&Node, Slices) -> Result<Node>,
        indices: Indices<'_>,
        values: Source<'_>,
        axis: impl Int,
    ) -> Result<()> {
        let slices = Slices::of(op, &self.tensor.node, indices, values, axis_of(op, axis, self.shape())?)?;
        *self = Self::from_node(how(&self.tensor.node, slices)?);
        Ok(())
    }
}

impl<T: Number> Array<T> {
    /// Adds `values` to the slices at `indices` along `axis`: NumPy's `add.at`. An index that repeats
    /// gets every one of its values, in an order that is the same on each run.
    ///
    /// `values` broadcasts to the shape that [`take`](Self::take) would give, and the indices are
    /// checked as there.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let mut counts = Array::<u32>::zeros([3])?;
    /// counts.scatter_add(&Array::from_slice(&[2, 0, 2], [3])?, 1, 0)?;
    /// assert_eq!(counts.to_vec()?, [1, 0, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` or an index is out of range, `values` does not broadcast, or the devices differ.
    pub fn scatter_add<I: Integer>(
        &mut self,
        indices: &Array<I>,
        values: impl Operand<T>,
        axis: impl Int,
    ) -> Result<()> {
        self.write("scatter_add", scatter_add, Indices::of(indices, None), source(&values), axis)
    }

    /// As [`scatter_add`](Self::scatter_add), with a rule for indices outside the axis in place of the
    /// check.
    ///
    /// ```
    /// # use fusor::{OutOfRange, prelude::*};
    /// let mut counts = Array::<u32>::zeros([3])?;
    /// counts.scatter_add_with(&Array::from_slice(&[-5, 2, 9], [3])?, 1, 0, OutOfRange::Clip)?;
    /// assert_eq!(counts.to_vec()?, [1, 0, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn scatter_add_with<I: Integer>(
        &mut self,
        indices: &Array<I>,
        values: impl Operand<T>,
        axis: impl Int,
        rule: OutOfRange,
    ) -> Result<()> {
        self.write("scatter_add", scatter_add, Indices::of(indices, Some(rule)), source(&values), axis)
    }
}

/// `value` broadcast to `shape`, on the device of `target`. As in NumPy, it may have extra leading
/// axes of length 1.
pub(super) fn fitted(op: &'static str, target: &Node, value: Source<'_>, shape: &[usize]) -> Result<Node> {
    let value = value.beside(target);
    target.device().check_same(op, value.device())?;
    let (extra, rest) = value.shape().split_at(value.rank().saturating_sub(shape.len()));
    let trimmed = if extra.iter().all(|&extent| extent == 1) { rest } else { value.shape() };
    value.reshape(op, trimmed)?.broadcast_to(op, shape)
}

fn assign(x: &Node, items: &[SliceItem], value: Source<'_>) -> Result<Node> {
    let (shape, map) = fusor_ops::Tensor::from(x.clone())
        .selection(&picks(items))
        .map_err(|cause| fusor_core::error::named("assign", cause))?;
    let value = fitted("assign", x, value, &shape)?;
    if value.len() == x.len() && map.terms.iter().all(|term| term.step == 1) {
        return value.reshape("assign", x.shape());
    }
    x.assigned("assign", Piece { region: map, value })
}

/// Slices of values, and the 1-d positions along `axis` that they go to.
struct Slices {
    op: &'static str,
    axis: usize,
    positions: Node,
    values: Node,
}

impl Slices {
    fn of(op: &'static str, x: &Node, indices: Indices<'_>, values: Source<'_>, axis: usize) -> Result<Self> {
        let count = [indices.node.len()];
        let values = fitted(op, x, values, &replaced(x.shape(), axis, indices.node.shape()))?;
        let values = values.reshape(op, &replaced(x.shape(), axis, &count))?;
        Ok(Self { op, axis, positions: indices.positions(op, x, axis)?.reshape(op, &count)?, values })
    }
}

fn scatter_add(x: &Node, Slices { op, axis, positions, values }: Slices) -> Result<Node> {
    if !x.dtype().is_complex() {
        return x.scatter_add(op, axis, &positions, &values);
    }
    let (x, values) = (Parts::of(x), Parts::of(&values));
    let re = x.re.0.scatter_add(op, axis, &positions, &values.re.0)?;
    Node::complex(op, &re, &x.im.0.scatter_add(op, axis, &positions, &values.im.0)?)
}

/// Each position learns which slice is the last to name it, and reads that, so no two writes race.
fn put(x: &Node, Slices { op, axis, positions, values }: Slices) -> Result<Node> {
    if values.is_empty() {
        return Ok(x.clone());
    }
    let (count, len) = (positions.len(), x.shape()[axis]);
    let order = Expr(positions.sort(op, 0, true)?);
    let sorted = Expr(positions.gather(op, 0, &order.0)?);
    let next = Expr(sorted.0.fold(op, 0, EdgeRule::Clamp, 1, count)?);
    let is_last = sorted.ne(next) | Expr::iota(x.device(), &[count])?.eq((count - 1) as f64);
    // Slices are numbered from 1, which leaves 0 for a position that none names.
    let numbers = is_last.select(&order + 1.0, order.constant(0.0));
    let none = Node::splat(x.device(), DType::U32, Dims::from_elem(len, 1), &[]);
    let winner =
        Expr(none.scatter_add(op, 0, &sorted.0, &numbers.0)?.reshape(op, &line(x.rank(), axis, len))?);
    Node::select(op, &winner.ne(0.0).0, &values.gather(op, axis, &(winner - 1.0).0)?, x)
}
