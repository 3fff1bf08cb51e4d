//! Normalised exponentials. Each subtracts the greatest element first, so none overflows.

use fusor_core::graph::Node;
use fusor_core::op::Function::{Exp, Ln};
use fusor_core::op::Reduction::{Max, Sum};

use super::reduce;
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
        let axes = ChosenAxes::of("softmax", axes, self.shape())?.axes;
        normalised("softmax", &self.node, &axes, |shifted, sum| shifted.apply(Exp) / sum).map(Self::from_node)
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
        let axes = ChosenAxes::of("log_softmax", axes, self.shape())?.axes;
        normalised("log_softmax", &self.node, &axes, |shifted, sum| shifted - sum.apply(Ln))
            .map(Self::from_node)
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
        self.reduced("logsumexp", axes, logsumexp)
    }
}

/// `finish` of the elements less their greatest, and the sum of the exponentials of those.
fn normalised(op: &'static str, x: &Node, axes: &[usize], finish: fn(&Expr, &Expr) -> Expr) -> Result<Node> {
    if x.is_empty() {
        return Ok(x.clone());
    }
    let wide = Expr::widened(x);
    let shifted = &wide - reduce(op, Max, &wide, axes)?;
    Ok(finish(&shifted, &reduce(op, Sum, &shifted.apply(Exp), axes)?).cast(x.dtype()).0)
}

fn logsumexp(op: &'static str, x: &Node, axes: &[usize]) -> Result<Node> {
    let wide = Expr::widened(x);
    let greatest = if x.is_empty() { wide.constant(0.0) } else { reduce(op, Max, &wide, axes)? };
    let shift = greatest.is_infinite().select(0.0, greatest);
    Ok((reduce(op, Sum, &(&wide - &shift).apply(Exp), axes)?.apply(Ln) + shift).cast(x.dtype()).0)
}
