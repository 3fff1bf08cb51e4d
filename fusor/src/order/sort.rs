//! Sorting, and picking the greatest elements.

use fusor_core::graph::Node;
use fusor_core::ir::{Reduction, check_positions};
use fusor_core::{DType, error};

use crate::args::{Dims, axis_of};
use crate::elementwise::complex::Parts;
use crate::elementwise::expr::Expr;
use crate::join::concatenate;
use crate::view::{line, with_new_axis};
use crate::{Array, Element, Int, Result};

/// `top_k` sorts the whole axis unless it can rule out blocks of at least this many elements.
const LEAST_BLOCK: usize = 16;

impl<T: Element> Array<T> {
    /// The elements in rising order along `axis`, with NaN last. Complex numbers are ordered by their
    /// real parts, then by their imaginary parts.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![3, 1, 2, 9, 0, 5], [2, 3])?;
    /// assert_eq!(a.sort(-1)?.to_vec()?, [1, 2, 3, 0, 5, 9]);
    /// assert_eq!(a.sort(-1)?.flip(-1)?.to_vec()?, [3, 2, 1, 9, 5, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, or longer than `u32::MAX`.
    pub fn sort(&self, axis: impl Int) -> Result<Self> {
        Ok(self.rearranged(sort("sort", &self.tensor.node, axis_of("sort", axis, self.shape())?)?))
    }

    /// The positions along `axis` that [`sort`](Self::sort) the array. Equal elements keep their order.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let ages = Array::from_slice(&[30, 10, 30, 20], [4])?;
    /// let order = ages.argsort(0)?;
    /// assert_eq!(order.to_vec()?, [1, 3, 0, 2]);
    /// assert_eq!(ages.take(&order, 0)?.to_vec()?, [10, 20, 30, 30]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`sort`](Self::sort).
    pub fn argsort(&self, axis: impl Int) -> Result<Array<u32>> {
        let axis = axis_of("argsort", axis, self.shape())?;
        Ok(Array::positions(argsort("argsort", &self.tensor.node, axis)?, self.shape()[axis]))
    }

    /// The `k` greatest elements along `axis`, from the greatest down, and their positions. NaN is
    /// greater than any number, and of equal elements the first comes first.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (values, positions) = Array::from_slice(&[3, 9, 4, 9], [4])?.top_k(3, 0)?;
    /// assert_eq!(values.to_vec()?, [9, 9, 4]);
    /// assert_eq!(positions.to_vec()?, [1, 3, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`sort`](Self::sort), and if the axis is shorter than `k`.
    pub fn top_k(&self, k: usize, axis: impl Int) -> Result<(Self, Array<u32>)> {
        let axis = axis_of(TOP_K, axis, self.shape())?;
        let positions = top_positions(&self.tensor.node, k, axis)?;
        let values = self.tensor.node.gather(TOP_K, axis, &positions)?;
        Ok((self.part(values), Array::positions(positions, self.shape()[axis])))
    }
}

/// Sorts a node of any dtype.
pub(super) fn sort(op: &'static str, x: &Node, axis: usize) -> Result<Node> {
    if x.dtype().is_complex() { x.gather(op, axis, &argsort(op, x, axis)?) } else { x.sort(op, axis, false) }
}

/// The positions that sort a node of any dtype.
pub(super) fn argsort(op: &'static str, x: &Node, axis: usize) -> Result<Node> {
    if !x.dtype().is_complex() {
        return x.sort(op, axis, true);
    }
    // Stable sorts by each key, the most significant last.
    let z = Parts::of(x);
    [&z.re, &nan_class(&z)].into_iter().try_fold(z.im.0.sort(op, axis, true)?, |order, key| {
        order.gather(op, axis, &key.0.gather(op, axis, &order)?.sort(op, axis, true)?)
    })
}

/// NumPy sorts complex numbers by this first: no NaN, an imaginary one, a real one, then both.
pub(super) fn nan_class(z: &Parts) -> Expr {
    z.re.is_nan().cast(DType::U32) * 2.0 + z.im.is_nan().cast(DType::U32)
}

const TOP_K: &str = "top_k";

fn top_positions(x: &Node, k: usize, axis: usize) -> Result<Node> {
    let len = x.shape()[axis];
    check_positions(TOP_K, len)?;
    if k > len {
        let reason = format_args!("axis {axis} of shape {:?} has fewer than {k} elements", x.shape());
        return Err(error::invalid(TOP_K, reason));
    }
    if k == 0 || x.is_empty() {
        return x.slice_axis(axis, 0, 1, k).cast(DType::U32);
    }
    let block = (len / k).isqrt();
    if block < LEAST_BLOCK || x.dtype().is_complex() {
        return top_by_sorting(x, k, axis);
    }
    let candidates = candidates(x, k, axis, block)?;
    candidates.gather(TOP_K, axis, &top_by_sorting(&x.gather(TOP_K, axis, &candidates)?, k, axis)?)
}

/// Sorting the reversed axis and reading that backwards keeps equal elements in their order.
fn top_by_sorting(x: &Node, k: usize, axis: usize) -> Result<Node> {
    let len = x.shape()[axis];
    let order = argsort(TOP_K, &x.slice_axis(axis, len - 1, -1, len), axis)?;
    Ok(((len - 1) as f64 - Expr(order.slice_axis(axis, len - 1, -1, k))).0)
}

/// Rising positions among which the top `k` are: those of the `k` blocks with the greatest maxima,
/// and those after the last whole block.
fn candidates(x: &Node, k: usize, axis: usize, block: usize) -> Result<Node> {
    let (blocks, rest) = (x.shape()[axis] / block, x.shape()[axis] % block);
    let with_axis = |extents: &[usize]| -> Dims {
        x.shape()[..axis].iter().chain(extents).chain(&x.shape()[axis + 1..]).copied().collect()
    };
    let counting = |rank, axis, len| Expr(Node::iota(x.device(), DType::U32, &line(rank, axis, len)));

    let split = x.slice_axis(axis, 0, 1, blocks * block).reshape(TOP_K, &with_axis(&[blocks, block]))?;
    let maxima = split.reduce(TOP_K, Reduction::Max, &[axis + 1])?.reshape(TOP_K, &with_axis(&[blocks]))?;
    let best = top_by_sorting(&maxima, k, axis)?.sort(TOP_K, axis, false)?;
    let starts = Expr(with_new_axis(TOP_K, &best, axis + 1)?) * block as f64;
    let inside =
        (starts + counting(x.rank() + 1, axis + 1, block)).0.reshape(TOP_K, &with_axis(&[k * block]))?;
    let after = (counting(x.rank(), axis, rest) + (blocks * block) as f64).0;
    concatenate(TOP_K, &[&inside, &after.broadcast_to(TOP_K, &with_axis(&[rest]))?], axis)
}
