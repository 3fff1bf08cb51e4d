//! Writing to parts of an array. A write that fails leaves the array as it was.

use fusor_core::graph::{Node, Piece};

use super::OutOfRange;
use super::positions::Indices;
use super::take::replaced;
use crate::args::axis_of;
use crate::elementwise::complex::Parts;
use crate::elementwise::{Source, source};
use crate::slice::Selection;
use crate::{Array, Element, Int, Integer, Number, Operand, Result, SliceItem};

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
        *self = Self::from_node(assign(&self.node, items.as_ref(), source(&value))?);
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
        self.scatter(Indices::of(indices, None), source(&values), axis)
    }

    /// As [`scatter_add`](Self::scatter_add), with a rule for indices outside the axis in place of the
    /// check.
    pub fn scatter_add_with<I: Integer>(
        &mut self,
        indices: &Array<I>,
        values: impl Operand<T>,
        axis: impl Int,
        rule: OutOfRange,
    ) -> Result<()> {
        self.scatter(Indices::of(indices, Some(rule)), source(&values), axis)
    }

    fn scatter(&mut self, indices: Indices<'_>, values: Source<'_>, axis: impl Int) -> Result<()> {
        let axis = axis_of("scatter_add", axis, self.shape())?;
        *self = Self::from_node(scatter_add(&self.node, indices, values, axis)?);
        Ok(())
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
    let Selection { map, shape } = Selection::of("assign", items, x.shape())?;
    let value = fitted("assign", x, value, &shape)?;
    if value.len() == x.len() && map.terms.iter().all(|term| term.step == 1) {
        return value.reshape("assign", x.shape());
    }
    x.assigned("assign", Piece { region: map, value })
}

fn scatter_add(x: &Node, indices: Indices<'_>, values: Source<'_>, axis: usize) -> Result<Node> {
    const OP: &str = "scatter_add";
    let count = [indices.node.len()];
    let values = fitted(OP, x, values, &replaced(x.shape(), axis, indices.node.shape()))?;
    let values = values.reshape(OP, &replaced(x.shape(), axis, &count))?;
    let positions = indices.positions(OP, x, axis)?.reshape(OP, &count)?;
    if !x.dtype().is_complex() {
        return x.scatter_add(OP, axis, &positions, &values);
    }
    let (x, values) = (Parts::of(x), Parts::of(&values));
    let re = x.re.0.scatter_add(OP, axis, &positions, &values.re.0)?;
    Node::complex(OP, &re, &x.im.0.scatter_add(OP, axis, &positions, &values.im.0)?)
}
