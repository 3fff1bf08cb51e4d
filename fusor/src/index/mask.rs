//! Reading and writing where a mask is true.
//!
//! Where a shape depends on the mask, one number comes to the host: how many elements are true.

use fusor_core::graph::Node;
use fusor_core::ir::{Layout, Reduction, check_positions};
use fusor_core::{DType, error, eval};

use super::positions::read_integer;
use super::take::take_positions;
use super::write::fitted;
use crate::args::{Dims, axis_of};
use crate::elementwise::arithmetic::is_nonzero;
use crate::elementwise::expr::Expr;
use crate::elementwise::{Source, source};
use crate::{Array, Element, Int, Operand, Result, join};

impl<T: Element> Array<T> {
    /// The coordinates of the `n` elements that are true or other than 0, in row-major order, with
    /// shape `[n, ndim]`: NumPy's `argwhere`. It waits for `n`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![0, 7, 8, 0], [2, 2])?;
    /// assert_eq!(a.nonzero()?.to_string(), "[[0 1]\n [1 0]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the array has more than `u32::MAX` elements, or the device fails.
    pub fn nonzero(&self) -> Result<Array<u32>> {
        Ok(Array::positions(nonzero(&self.tensor.node)?, self.shape().iter().copied().max().unwrap_or(0)))
    }

    /// As [`nonzero`](Self::nonzero), with a row-major position for each element.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![0, 7, 8, 0], [2, 2])?;
    /// assert_eq!(a.flatnonzero()?.to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn flatnonzero(&self) -> Result<Array<u32>> {
        Ok(Array::positions(Tally::of("flatnonzero", &self.tensor.node)?.positions()?, self.len()))
    }

    /// The elements where `mask` is true, in row-major order: NumPy's `a[mask]`. A mask of only the
    /// leading axes picks whole slices. It waits for their number.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![3, -1, -4, 1], [2, 2])?;
    /// assert_eq!(a.extract(&a.gt(0)?)?.to_vec()?, [3, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the array's shape does not begin with the mask's, the devices differ, or the device fails.
    pub fn extract(&self, mask: &Array<bool>) -> Result<Self> {
        const OP: &str = "extract";
        let slices = masked_slices(OP, &self.tensor.node, &mask.tensor.node)?;
        Ok(self.part(take_positions(OP, &slices, &Tally::of(OP, &mask.tensor.node)?.positions()?, 0)?))
    }

    /// The slices along `axis` where the 1-d `mask` is true. It waits for their number.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(0, 6, 1)?.reshape([2, 3])?;
    /// let mask = Array::from_slice(&[true, false, true], [3])?;
    /// assert_eq!(a.compress(&mask, 1)?.to_string(), "[[0 2]\n [3 5]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range or not of the mask's length, the devices differ, or the device fails.
    pub fn compress(&self, mask: &Array<bool>, axis: impl Int) -> Result<Self> {
        const OP: &str = "compress";
        let axis = axis_of(OP, axis, self.shape())?;
        self.tensor.node.device().check_same(OP, mask.tensor.node.device())?;
        if mask.shape() != [self.shape()[axis]] {
            return Err(error::shape_mismatch(
                OP,
                self.shape(),
                mask.shape(),
                "the mask must be 1-d, and as long as the axis",
            ));
        }
        Ok(self.part(take_positions(
            OP,
            &self.tensor.node,
            &Tally::of(OP, &mask.tensor.node)?.positions()?,
            axis,
        )?))
    }

    /// Where `mask` is true, writes the element of `value` at the same position. Both broadcast to the
    /// array's shape, and nothing waits.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let mut a = Array::from_slice(&[3, -1, -4], [3])?;
    /// a.putmask(&a.lt(0)?, 0)?;
    /// assert_eq!(a.to_vec()?, [3, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If either does not broadcast to the array's shape, or the devices differ.
    pub fn putmask(&mut self, mask: &Array<bool>, value: impl Operand<T>) -> Result<()> {
        const OP: &str = "putmask";
        let (mask, value) = (
            mask.tensor.node.broadcast_to(OP, self.shape())?,
            fitted(OP, &self.tensor.node, source(&value), self.shape())?,
        );
        *self = Self::from_node(Node::select(OP, &mask, &value, &self.tensor.node)?);
        Ok(())
    }

    /// Writes `values` in order to where `mask` is true: NumPy's `a[mask] = values`, and the inverse of
    /// [`extract`](Self::extract). With more than one value or slice, it waits to check their number.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let mut a = Array::from_slice(&[3, -1, -4], [3])?;
    /// a.place(&a.lt(0)?, Array::from_slice(&[10, 20], [2])?)?;
    /// assert_eq!(a.to_vec()?, [3, 10, 20]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `extract`, and if `values` does not broadcast to what that would give.
    pub fn place(&mut self, mask: &Array<bool>, values: impl Operand<T>) -> Result<()> {
        *self = Self::from_node(place(&self.tensor.node, &mask.tensor.node, source(&values))?);
        Ok(())
    }
}

/// A flattened mask, counted.
struct Tally {
    op: &'static str,
    mask: Expr,
    /// For a true element, how many come before it.
    ranks: Expr,
    total: usize,
}

impl Tally {
    fn of(op: &'static str, x: &Node) -> Result<Self> {
        check_positions(op, x.len())?;
        let mask = Expr(is_nonzero(x).reshape(op, &[x.len()])?);
        let running = mask.cast(DType::U32).0.scan(Reduction::Sum, 0)?;
        eval::evaluate(x.device(), &[&running])?;
        let total = if x.is_empty() { 0 } else { read_integer(&running.slice_axis(0, x.len() - 1, 1, 1))? };
        Ok(Self { op, mask, ranks: Expr(running) - 1.0, total: total as usize })
    }

    /// The positions of the true elements: each is written to its rank, and the others nowhere.
    fn positions(&self) -> Result<Node> {
        let device = self.mask.0.device();
        let empty = Node::splat(device, DType::U32, Dims::from_elem(self.total, 1), &[]);
        if self.total == 0 {
            return Ok(empty);
        }
        let targets = self.mask.select(&self.ranks, self.ranks.integer(u32::MAX.into()));
        empty.scatter_add(self.op, 0, &targets.0, &Node::iota(device, DType::U32, self.mask.0.shape()))
    }
}

fn nonzero(x: &Node) -> Result<Node> {
    let flat = Expr(Tally::of("nonzero", x)?.positions()?);
    if x.rank() == 0 {
        return Ok(Node::splat(x.device(), DType::U32, Dims::from_slice(&[flat.0.len(), 0]), &[]));
    }
    let coordinate = |(&len, stride): (&usize, isize)| (&flat / stride as f64 % len as f64).0;
    let coordinates: Vec<Node> =
        x.shape().iter().zip(Layout::contiguous(x.shape()).strides).map(coordinate).collect();
    join::stacked("nonzero", &coordinates.iter().collect::<Vec<_>>(), 1)
}

/// `x` with the axes that `mask` covers merged into the first.
fn masked_slices(op: &'static str, x: &Node, mask: &Node) -> Result<Node> {
    x.device().check_same(op, mask.device())?;
    let Some(rest) = x.shape().strip_prefix(mask.shape()) else {
        return Err(error::shape_mismatch(
            op,
            x.shape(),
            mask.shape(),
            "the array's must begin with the mask's",
        ));
    };
    x.reshape(op, &[&[mask.len()], rest].concat())
}

fn place(x: &Node, mask: &Node, values: Source<'_>) -> Result<Node> {
    const OP: &str = "place";
    let slices = masked_slices(OP, x, mask)?;
    let (column, mut picked) =
        (crate::view::line(slices.rank(), 0, mask.len()), Dims::from_slice(slices.shape()));
    picked[0] = 1;
    let spread = match fitted(OP, x, values, &picked) {
        Ok(same_for_all) => same_for_all,
        Err(_) => {
            let tally = Tally::of(OP, mask)?;
            picked[0] = tally.total;
            let values = fitted(OP, x, values, &picked)?;
            if values.is_empty() {
                return Ok(x.clone());
            }
            take_positions(OP, &values, &tally.ranks.0, 0)?
        }
    };
    Node::select(OP, &mask.reshape(OP, &column)?, &spread, &slices)?.reshape(OP, x.shape())
}
