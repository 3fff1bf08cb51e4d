//! The weighted sum of a window, which every direct filter comes down to.

use fusor_core::Result;
use fusor_core::graph::Node;
use fusor_core::op::{Binary, Reduction};

use crate::args::Dims;
use crate::elementwise::arithmetic::binary;
use crate::elementwise::expr::Expr;
use crate::reduce::reduce;

/// Up to this many taps are written out as a stencil, which vectorises along the output.
pub(super) const MOST_UNROLLED: usize = 64;

/// The sum of `windows * weights` over their last `tap_axes` axes, along which they agree. They have
/// one rank, and the other axes broadcast.
pub(super) fn weighted_sum(
    op: &'static str,
    windows: &Node,
    weights: &Node,
    tap_axes: usize,
) -> Result<Node> {
    let kept = windows.rank() - tap_axes;
    let (axes, taps): (Dims, usize) =
        ((kept..windows.rank()).collect(), windows.shape()[kept..].iter().product());
    let product = |a: &Node, b: &Node| binary(op, Binary::Mul, &Expr::widened(a).0, &Expr::widened(b).0);
    let sum = if (1..=MOST_UNROLLED).contains(&taps) {
        let term = |tap| product(&one_tap(windows, &axes, tap), &one_tap(weights, &axes, tap));
        (1..taps).try_fold(term(0)?, |sum, tap| binary(op, Binary::Add, &sum, &term(tap)?))?
    } else {
        reduce(op, Reduction::Sum, &product(windows, weights)?, &axes)?
    };
    sum.reshape(op, &sum.shape()[..kept])?.cast(windows.dtype())
}

/// The slice at a row-major position among `axes`.
fn one_tap(x: &Node, axes: &[usize], mut position: usize) -> Node {
    axes.iter().rev().fold(x.clone(), |x, &axis| {
        let start = position % x.shape()[axis];
        position /= x.shape()[axis];
        x.slice_axis(axis, start, 1, 1)
    })
}
