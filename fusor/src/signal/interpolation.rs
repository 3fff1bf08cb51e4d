//! Piecewise linear interpolation.

use fusor_core::error;
use fusor_core::graph::Node;
use fusor_core::ir::broadcast;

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
    interpolate(&source(&x).beside(&xp.tensor.node), &xp.tensor.node, &fp.tensor.node).map(Array::from_node)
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
    // An infinite height would make NaN, where the line is infinite too.
    let is_infinite = f0.is_infinite() | f1.is_infinite();
    let sloped = is_infinite.select(&f0 + &f1, along_line(&wide, [&x0, &x1], [&f0, &f1]));
    let value = wide.is_nan().select(&wide, (x0.eq(&x1) | wide.eq(&x0)).select(&f0, sloped));
    value.cast(x.dtype()).0.reshape(OP, if xp.rank().max(fp.rank()) == 1 { x.shape() } else { &shape })
}

/// The height at `x` of the line between two points.
fn along_line(x: &Expr, [x0, x1]: [&Expr; 2], [f0, f1]: [&Expr; 2]) -> Expr {
    // Huge ends are halved, so that their differences do not overflow.
    let share = |difference: Expr| difference.is_infinite().select(0.5, difference.constant(1.0));
    let (across, up) = (share(x1 - x0), share(f1 - f0));
    let ([x, x0, x1], [f0, f1]) = ([x, x0, x1].map(|x| x * &across), [f0, f1].map(|f| f * &up));
    // From the further end, a huge height there would absorb a small one here.
    let (from_first, from_second) = (&x - &x0, x - &x1);
    let is_second_nearer = from_second.abs().lt(from_first.abs());
    let (run, start) =
        (is_second_nearer.select(from_second, from_first), is_second_nearer.select(&f1, f0.clone()));

    let (rise, width) = (f1 - f0, x1 - x0);
    let slope = &rise / &width;
    let is_normal = slope.is_finite() & slope.abs().ge(slope.by_width(f32::MIN_POSITIVE, f64::MIN_POSITIVE));
    (is_normal.select(slope * &run, run / width * rise) + start) / up
}
