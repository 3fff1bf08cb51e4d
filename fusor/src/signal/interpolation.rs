//! Piecewise linear interpolation.

use fusor_core::error;
use fusor_core::graph::Node;
use fusor_core::layout::broadcast;

use crate::elementwise::expr::Expr;
use crate::elementwise::source;
use crate::order::{Side, search};
use crate::view::with_rank;
use crate::{Array, Float, Operand, Result};

/// The broken line through the points (`xp`, `fp`), at each of `x`. It is level beyond the first and
/// last points. `xp` must never fall, which is not checked.
///
/// If `xp` and `fp` are 1-d, `x` has any shape. Otherwise each line along their last axis is a curve
/// for its own line of `x`, and the axes before broadcast.
///
/// ```
/// # use fusor::{prelude::*, signal};
/// let (xp, fp) = (Array::from_slice(&[0.0f32, 2.0], [2])?, Array::from_slice(&[10.0, 30.0], [2])?);
/// let x = Array::from_slice(&[-1.0, 0.5, 9.0], [3])?;
/// assert_eq!(signal::interp(&x, &xp, &fp)?.to_vec()?, [10.0, 15.0, 30.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If `xp` and `fp` differ in their number of points or have none, the other axes do not broadcast,
/// or the devices differ.
pub fn interp<T: Float>(x: impl Operand<T>, xp: &Array<T>, fp: &Array<T>) -> Result<Array<T>> {
    interpolate(&source(&x).beside(&xp.node), &xp.node, &fp.node).map(Array::from_node)
}

fn interpolate(x: &Node, xp: &Node, fp: &Node) -> Result<Node> {
    const OP: &str = "interp";
    xp.device().check_same(OP, fp.device())?;
    let (Some((1.., _)), true) = (xp.shape().split_last(), xp.shape().last() == fp.shape().last()) else {
        return Err(error::shape_mismatch(
            OP,
            xp.shape(),
            fp.shape(),
            "both need as many points, at least one",
        ));
    };
    let passed = search(OP, xp, x, Side::Right)?;
    let curves = [&fp.shape()[..fp.rank() - 1], &[1]].concat();
    let shape = broadcast(OP, passed.0.shape(), &curves).map_err(|_| {
        error::shape_mismatch(OP, x.shape(), fp.shape(), "the axes before the last must broadcast")
    })?;

    // A gather stops at the last point, so beyond either end both neighbours are the same point.
    let after = Expr(with_rank(OP, &passed.0, shape.len())?);
    let before = after.max(1.0) - 1.0;
    let at = |points: &Node, position: &Expr| {
        with_rank(OP, points, shape.len())?
            .gather(OP, shape.len() - 1, &position.0)
            .map(|value| Expr::widened(&value))
    };
    let (x0, x1, f0, f1, wide) =
        (at(xp, &before)?, at(xp, &after)?, at(fp, &before)?, at(fp, &after)?, Expr::widened(x));
    let sloped = (&f1 - &f0) / (&x1 - &x0) * (&wide - &x0) + &f0;
    // An infinite height makes that NaN, where the line is infinite too.
    let sloped = f0.is_infinite().select(&f0 + &f1, sloped);
    let value = wide.is_nan().select(&wide, (x0.eq(&x1) | wide.eq(&x0)).select(&f0, sloped));
    value.cast(x.dtype()).0.reshape(OP, if xp.rank().max(fp.rank()) == 1 { x.shape() } else { &shape })
}
