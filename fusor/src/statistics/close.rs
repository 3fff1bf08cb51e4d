//! Comparison within a tolerance.

use fusor_core::error;
use fusor_core::graph::Node;
use fusor_core::ir::Binary;

use crate::elementwise::arithmetic::{abs, binary, classify};
use crate::elementwise::expr::Expr;
use crate::{Array, Inexact, Operand, Result};

impl<T: Inexact> Array<T> {
    /// Whether each element is within `absolute + relative * |other|` of `other`'s. An infinity is
    /// close only to itself, and NaN to nothing. NumPy's defaults are 1e-5 and 1e-8.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_slice(&[100.0f32, 103.0, f32::NAN], [3])?;
    /// assert_eq!(a.isclose(101.0, 0.01, 0.0)?.to_vec()?, [true, false, false]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast, the devices differ, or a tolerance is negative or NaN.
    pub fn isclose(&self, other: impl Operand<T>, relative: f64, absolute: f64) -> Result<Array<bool>> {
        is_close("isclose", &self.tensor.node, &self.operand(&other).node, relative, absolute)
    }

    /// Whether [`isclose`](Self::isclose) holds everywhere. It waits for the answer.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::linspace(1.0f32, 2.0, 5)?;
    /// assert!(a.ln().exp().allclose(&a, 1e-5, 1e-8)?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `isclose`, and if the device fails.
    pub fn allclose(&self, other: impl Operand<T>, relative: f64, absolute: f64) -> Result<bool> {
        is_close("allclose", &self.tensor.node, &self.operand(&other).node, relative, absolute)?
            .all(..)?
            .item()
    }
}

fn is_close(op: &'static str, a: &Node, b: &Node, relative: f64, absolute: f64) -> Result<Array<bool>> {
    if !(relative >= 0.0 && absolute >= 0.0) {
        let reason = format_args!("the tolerances must be 0 or more, not {relative} and {absolute}");
        return Err(error::invalid(op, reason));
    }
    let (a, b) = (Expr::widened(a).0, Expr::widened(b).0);
    let distance = Expr(abs(&binary(op, Binary::Sub, &a, &b)?));
    let is_within = distance.le(Expr(abs(&b)) * relative + absolute) & !Expr(classify(&b, Expr::is_infinite));
    Ok(Array::from_node((is_within | Expr(binary(op, Binary::Eq, &a, &b)?)).0))
}
