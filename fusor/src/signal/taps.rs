//! The weighted sum of a window, which every direct filter comes down to.

use fusor_core::graph::Node;
use fusor_core::ir::{Binary, Reduction};
use fusor_core::{DType, Result};

use crate::args::Dims;
use crate::bounds::{Bounds, is_ordinary};
use crate::elementwise::arithmetic::{binary, each_part, real_part};
use crate::elementwise::expr::Expr;
use crate::reduce::reduce;

/// Up to this many taps are written out as a stencil, which vectorises along the output.
pub(super) const MOST_UNROLLED: usize = 64;

/// What is done with the zeros beyond the edges of an array, of which an infinite weight would make NaN.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Padding {
    /// There are none, or the weights are known to be finite.
    Harmless,
    /// They are told from the array's own zeros by their sign, which costs less than a mask for each tap.
    Skipped,
}

impl Padding {
    pub fn of(is_padded: bool, weights: &Node, bounds: Option<Bounds>) -> Self {
        if is_padded && !is_ordinary(weights, bounds) { Self::Skipped } else { Self::Harmless }
    }

    /// The array, ready to be padded: no element of it is positive zero.
    pub fn prepare(self, x: &Node) -> Node {
        if self == Self::Harmless {
            return x.clone();
        }
        each_part(&Expr::widened(x).0, &|part| part.eq(0.0).select(-0.0, part.clone()))
    }
}

/// The sum of `windows * weights` over their last `tap_axes` axes, along which they agree. They have
/// one rank, and the other axes broadcast. The windows are on an array that `padding` has prepared.
pub(super) fn weighted_sum(
    op: &'static str,
    windows: &Node,
    weights: &Node,
    tap_axes: usize,
    padding: Padding,
) -> Result<Node> {
    let kept = windows.rank() - tap_axes;
    let (axes, taps): (Dims, usize) =
        ((kept..windows.rank()).collect(), windows.shape()[kept..].iter().product());
    let skips_padding = padding == Padding::Skipped;
    let zero = Expr::of(windows).constant(0.0).0;
    let no_bits = skips_padding.then(|| bits(&zero)).transpose()?;
    let product = |a: &Node, b: &Node| {
        let product = binary(op, Binary::Mul, &Expr::widened(a).0, &Expr::widened(b).0)?;
        match &no_bits {
            Some(no_bits) => Node::select(op, &bits(a)?.eq(no_bits).0, &zero, &product),
            None => Ok(product),
        }
    };
    let sum = if (1..=MOST_UNROLLED).contains(&taps) {
        let term = |tap| product(&one_tap(windows, &axes, tap), &one_tap(weights, &axes, tap));
        (1..taps).try_fold(term(0)?, |sum, tap| binary(op, Binary::Add, &sum, &term(tap)?))?
    } else {
        reduce(op, Reduction::Sum, &product(windows, weights)?, &axes)?
    };
    // A sum of the array's own zeros is positive again.
    let sum = if skips_padding { binary(op, Binary::Add, &sum, &zero)? } else { sum };
    sum.reshape(op, &sum.shape()[..kept])?.cast(weights.dtype())
}

/// The bits of the real parts of `F32`, `F64` or complex elements.
fn bits(x: &Node) -> Result<Expr> {
    let real = real_part(x);
    real.bitcast(if real.dtype() == DType::F64 { DType::U64 } else { DType::U32 }).map(Expr)
}

/// The slice at a row-major position among `axes`.
fn one_tap(x: &Node, axes: &[usize], mut position: usize) -> Node {
    axes.iter().rev().fold(x.clone(), |x, &axis| {
        let start = position % x.shape()[axis];
        position /= x.shape()[axis];
        x.slice_axis(axis, start, 1, 1)
    })
}
