//! Binary search in sorted arrays.

use fusor_core::graph::Node;
use fusor_core::ir::{broadcast, check_positions, checked_len};
use fusor_core::{DType, error};

use super::sort::nan_class;
use crate::args::Dims;
use crate::elementwise::complex::Parts;
use crate::elementwise::expr::Expr;
use crate::view::with_rank;
use crate::{Array, Element, Operand, Result};

/// Where [`searchsorted`](Array::searchsorted) places a value among elements that equal it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Side {
    /// Before them.
    #[default]
    Left,
    /// After them.
    Right,
}

impl<T: Element> Array<T> {
    /// Where each of `values` would go in this array, which must be in the order of
    /// [`sort`](Self::sort). That is not checked.
    ///
    /// If the array is 1-d, `values` has any shape. Otherwise each line along the last axis is
    /// searched for its own line of `values`, and the axes before broadcast.
    ///
    /// ```
    /// # use fusor::{Side, prelude::*};
    /// let (sorted, values) = (Array::from_slice(&[1, 2, 2, 5], [4])?, Array::from_slice(&[2, 9], [2])?);
    /// assert_eq!(sorted.searchsorted(&values, Side::Left)?.to_vec()?, [1, 4]);
    /// assert_eq!(sorted.searchsorted(&values, Side::Right)?.to_vec()?, [3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the array is 0-d or its last axis longer than `u32::MAX`, the axes before do not broadcast,
    /// or the devices differ.
    pub fn searchsorted(&self, values: impl Operand<T>, side: Side) -> Result<Array<u32>> {
        let found = search("searchsorted", &self.tensor.node, &self.operand(&values).node, side)?;
        Ok(Array::positions(found.0, self.shape()[self.ndim() - 1] + 1))
    }
}

/// [`Array::searchsorted`], as one gather for each halving, which fuse.
pub(crate) fn search(op: &'static str, sorted: &Node, values: &Node, side: Side) -> Result<Expr> {
    sorted.device().check_same(op, values.device())?;
    let Some((&len, batch)) = sorted.shape().split_last() else {
        return Err(error::invalid(op, "the sorted array is 0-d; it needs an axis to search along"));
    };
    check_positions(op, len)?;
    let shape = broadcast(op, &[batch, &[1]].concat(), values.shape()).map_err(|_| {
        error::shape_mismatch(op, sorted.shape(), values.shape(), "the axes before the last must broadcast")
    })?;
    checked_len(op, &shape)?;
    let (axis, sorted) = (shape.len() - 1, with_rank(op, sorted, shape.len())?);

    let is_passed = |position: &Expr| -> Result<Expr> {
        let element = sorted.gather(op, axis, &position.0)?;
        Ok(if side == Side::Left { sorts_before(&element, values) } else { !sorts_before(values, &element) })
    };
    let mut position = Expr(Node::splat(sorted.device(), DType::U32, Dims::from_elem(1, shape.len()), &[]));
    let mut remaining = len;
    while remaining > 1 {
        let middle = &position + (remaining / 2) as f64;
        position = is_passed(&middle)?.select(&middle, position);
        remaining -= remaining / 2;
    }
    if len > 0 {
        position = &position + is_passed(&position)?.cast(DType::U32);
    }
    let found = position.0.broadcast_to(op, &shape)?;
    if batch.is_empty() { found.reshape(op, values.shape()) } else { Ok(found) }.map(Expr)
}

/// Whether sorting puts `a` strictly before `b`.
fn sorts_before(a: &Node, b: &Node) -> Expr {
    let before = |a: &Expr, b: &Expr| if a.dtype().is_float() { !(b.le(a) | a.is_nan()) } else { a.lt(b) };
    if !a.dtype().is_complex() {
        return before(&Expr::of(a), &Expr::of(b));
    }
    let (a, b) = (Parts::of(a), Parts::of(b));
    let (class_a, class_b) = (nan_class(&a), nan_class(&b));
    let by_parts = before(&a.re, &b.re) | (!before(&b.re, &a.re) & before(&a.im, &b.im));
    class_a.lt(&class_b) | (class_a.eq(&class_b) & by_parts)
}
