//! Normalised exponentials. Each subtracts the greatest element first, so none overflows.

use fusor_core::graph::Node;
use fusor_core::ir::MathFn::{Exp, Ln1p};
use fusor_core::ir::Reduction::Sum;

use crate::args::ChosenAxes;
use crate::elementwise::expr::Expr;
use crate::{Array, Axes, Float, Result};

impl<T: Float> Array<T> {
    /// The exponentials, divided by their sum along `axes`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let logits = Array::from_slice(&[1000.0, f32::NEG_INFINITY, 1000.0], [3])?;
    /// assert!(logits.softmax(-1)?.allclose(Array::from_slice(&[0.5, 0.0, 0.5], [3])?, 1e-6, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range or named twice.
    pub fn softmax(&self, axes: impl Axes) -> Result<Self> {
        const OP: &str = "softmax";
        let axes = ChosenAxes::of(OP, axes, self.shape())?.axes;
        softmax(OP, &self.tensor.node, &axes).map(Self::from_node)
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays finite where that rounds to 0.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let logits = Array::from_slice(&[0.0f32, 1000.0], [2])?;
    /// assert_eq!(logits.log_softmax(-1)?.round().to_vec()?, [-1000.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn log_softmax(&self, axes: impl Axes) -> Result<Self> {
        const OP: &str = "log_softmax";
        let axes = ChosenAxes::of(OP, axes, self.shape())?.axes;
        log_softmax(OP, &self.tensor.node, &axes).map(Self::from_node)
    }

    /// The logarithm of the sum of the exponentials along `axes`, which is `-inf` for no elements.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::full([2], 1000.0f32)?;
    /// assert_eq!(format!("{:.2}", a.logsumexp(..)?.item()?), "1000.69");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn logsumexp(&self, axes: impl Axes) -> Result<Self> {
        self.reduced_node("logsumexp", axes, logsumexp)
    }
}

fn softmax(op: &'static str, x: &Node, axes: &[usize]) -> Result<Node> {
    let wide = Expr::widened(x);
    let exponentials = (&wide - wide.greatest_or_zero(op, axes)?).apply(Exp);
    Ok((&exponentials / exponentials.reduce(op, Sum, axes)?).cast(x.dtype()).0)
}

/// The greatest element, and how far [`logsumexp`] is above it.
///
/// The greatest element's exponential is 1, which would absorb the others: those of [0, -40] add up
/// to 1 in any float. So the ones are counted apart.
fn greatest_and_excess(op: &'static str, x: &Expr, axes: &[usize]) -> Result<(Expr, Expr)> {
    let greatest = x.greatest_or_zero(op, axes)?;
    let is_greatest = x.eq(&greatest);
    let others = is_greatest.select(0.0, (x - &greatest).apply(Exp)).reduce(op, Sum, axes)?;
    let ties = is_greatest.cast(x.dtype()).reduce(op, Sum, axes)? - 1.0;
    Ok((greatest, (others + ties).apply(Ln1p)))
}

fn log_softmax(op: &'static str, x: &Node, axes: &[usize]) -> Result<Node> {
    let wide = Expr::widened(x);
    let (greatest, excess) = greatest_and_excess(op, &wide, axes)?;
    Ok((wide - greatest - excess).cast(x.dtype()).0)
}

fn logsumexp(op: &'static str, x: &Node, axes: &[usize]) -> Result<Node> {
    let (greatest, excess) = greatest_and_excess(op, &Expr::widened(x), axes)?;
    Ok((greatest + excess).cast(x.dtype()).0)
}
