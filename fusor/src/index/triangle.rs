//! The triangles and diagonals of matrices.

use fusor_core::error;
use fusor_core::graph::Node;
use fusor_core::ir::{Term, ViewMap};

use crate::elementwise::expr::Expr;
use crate::{Array, Element, Int, Result};

impl<T: Element> Array<T> {
    /// Each matrix of the last two axes with zeros above diagonal `k`. The main diagonal is 0, and
    /// those above it are positive.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(1, 5, 1)?.reshape([2, 2])?;
    /// assert_eq!(a.tril(0)?.to_vec()?, [1, 0, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the array has fewer than two axes.
    pub fn tril(&self, k: impl Int) -> Result<Self> {
        band("tril", &self.tensor.node, i128::MIN, k.widen()).map(Self::from_node)
    }

    /// Each matrix with zeros below diagonal `k`, as [`tril`](Self::tril) has them above.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(1, 5, 1)?.reshape([2, 2])?;
    /// assert_eq!(a.triu(1)?.to_vec()?, [0, 2, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn triu(&self, k: impl Int) -> Result<Self> {
        band("triu", &self.tensor.node, k.widen(), i128::MAX).map(Self::from_node)
    }

    /// The square matrix with the flattened array on diagonal `k`, and zeros elsewhere.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(1, 3, 1)?.diagflat(0)?.to_string(), "[[1 0]\n [0 2]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrix would be too large.
    pub fn diagflat(&self, k: impl Int) -> Result<Self> {
        let (k, gap) = (k.widen(), k.widen().unsigned_abs() as usize);
        let padding = if k < 0 { (gap, 0) } else { (0, gap) };
        let column =
            self.flatten().pad(&[padding], crate::Boundary::Constant(T::default()))?.expand_dims(1)?;
        band("diagflat", &column.tensor.node.broadcast_to("diagflat", &[column.len(); 2])?, k, k)
            .map(Self::from_node)
    }
}

/// Zeroes what is outside diagonals `lowest..=highest`.
fn band(op: &'static str, x: &Node, lowest: i128, highest: i128) -> Result<Node> {
    let &[.., rows, columns] = x.shape() else {
        return Err(error::invalid(
            op,
            format_args!("shape {:?} is not of a matrix or a stack of them", x.shape()),
        ));
    };
    if x.is_empty() {
        return Ok(x.clone());
    }
    // The diagonals are numbered from 0 at the bottom left corner, which keeps them unsigned.
    let count = rows + columns - 1;
    let terms = [Term { output: 0, input: 0, step: -1 }, Term { output: 1, input: 0, step: 1 }];
    let map = ViewMap { starts: [rows - 1].into_iter().collect(), terms: terms.into_iter().collect() };
    let numbers = Expr(Expr::iota(x.device(), &[count])?.0.view(op, &[rows, columns], &map)?);
    let number_of = |diagonal: i128, past| {
        diagonal.saturating_add(rows as i128 - 1 + past).clamp(0, count as i128) as f64
    };
    let inside = numbers.ge(number_of(lowest, 0)) & numbers.lt(number_of(highest, 1));
    Node::select(op, &inside.0, x, &Expr::of(x).constant(0.0).0)
}
