//! The matrix product.

use fusor_core::error;
use fusor_core::graph::Node;
use fusor_core::ir::{Binary, Reduction, broadcast};

use crate::args::Dims;
use crate::elementwise::complex::Parts;
use crate::elementwise::expr::Expr;
use crate::view::with_new_axis;
use crate::{Array, Number, Result};

wrappers! { impl<T: Number> Array<T>:
    /// The matrix product over the last two axes; the axes before them broadcast.
    ///
    /// A 1-d array is a row on the left and a column on the right, and its axis is not in the result.
    /// Integers wrap, and 16-bit floats accumulate in `f32`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
    /// assert_eq!(a.matmul(&a)?.to_vec()?, [7.0, 10.0, 15.0, 22.0]);
    /// assert_eq!(a.matmul(&Array::ones([2])?)?.to_vec()?, [3.0, 7.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If either is 0-d, the inner extents differ, the leading axes do not broadcast, or the devices
    /// differ.
    pub fn matmul(&self, other: &Self) -> Result<Self> = self.tensor.matmul(&other.tensor);
}

/// NumPy's `matmul`, of two nodes of one numeric dtype.
pub(crate) fn matmul(op: &'static str, left: &Node, right: &Node) -> Result<Node> {
    left.device().check_same(op, right.device())?;
    let mismatch = |expected| error::shape_mismatch(op, left.shape(), right.shape(), expected);
    if left.rank() == 0 || right.rank() == 0 {
        return Err(mismatch("both need at least one axis; scale with `*`"));
    }
    let a = if left.rank() == 1 { with_new_axis(op, left, 0)? } else { left.clone() };
    let b = if right.rank() == 1 { with_new_axis(op, right, 1)? } else { right.clone() };
    let ((a_batch, a_matrix), (b_batch, b_matrix)) =
        (a.shape().split_at(a.rank() - 2), b.shape().split_at(b.rank() - 2));
    if a_matrix[1] != b_matrix[0] {
        return Err(mismatch("the first needs as many columns as the second has rows"));
    }
    let mut shape: Dims =
        broadcast(op, a_batch, b_batch).map_err(|_| mismatch("the batch axes must broadcast"))?;
    shape.extend((left.rank() > 1).then_some(a_matrix[0]));
    shape.extend((right.rank() > 1).then_some(b_matrix[1]));

    let product = |a: &Expr, b: &Expr| real_product(op, &a.0, &b.0)?.reshape(op, &shape).map(Expr);
    if !left.dtype().is_complex() {
        return Ok(product(&Expr(a), &Expr(b))?.0);
    }
    let (a, b) = (Parts::of(&a), Parts::of(&b));
    let re = product(&a.re, &b.re)? - product(&a.im, &b.im)?;
    let im = product(&a.re, &b.im)? + product(&a.im, &b.re)?;
    Ok(Parts { re, im }.join())
}

/// The product of two stacks of real matrices, perhaps with an extra axis of length 1.
fn real_product(op: &'static str, a: &Node, b: &Node) -> Result<Node> {
    let (m, k, n) = (a.shape()[a.rank() - 2], a.shape()[a.rank() - 1], b.shape()[b.rank() - 1]);
    if a.dtype().is_float() && m.min(k).min(n) > 1 {
        return Node::matmul(op, a, b);
    }
    // With a vector on either side there is nothing for tiles to reuse, and a plain sum fuses with
    // the work around it.
    let rows = Expr::widened(&with_new_axis(op, a, a.rank())?);
    let columns = Expr::widened(&with_new_axis(op, b, b.rank() - 2)?);
    let products = Node::binary(op, Binary::Mul, &rows.0, &columns.0)?;
    products.reduce(op, Reduction::Sum, &[products.rank() - 2])?.cast(a.dtype())
}
