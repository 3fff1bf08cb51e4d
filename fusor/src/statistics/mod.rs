//! Statistics beyond the basic reductions. All but sorting and counting fuse with the work around them.

mod close;
mod counting;
mod moments;
mod nan;
mod quantile;
mod softmax;

use fusor_core::op::Reduction;

use crate::Result;
use crate::elementwise::expr::Expr;

pub use counting::Bins;

/// Reduces a formula along `axes`, keeping each with extent 1.
fn reduce(op: &'static str, reduction: Reduction, x: &Expr, axes: &[usize]) -> Result<Expr> {
    x.0.reduce(op, reduction, axes).map(Expr)
}
