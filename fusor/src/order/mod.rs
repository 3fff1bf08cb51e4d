//! Operations that depend on the order of elements, or put them in order.

mod keys;
mod scan;
mod search;
mod sets;
mod sort;

use fusor_core::graph::Node;
use fusor_core::ir::check_positions;
use fusor_core::{DType, Result};

use crate::elementwise::expr::Expr;
use crate::view::line;

pub use search::Side;
pub(crate) use search::search;

/// The `U32` position along `axis`, which broadcasts against `x`.
fn positions_along(op: &'static str, x: &Node, axis: usize) -> Result<Expr> {
    let len = x.shape()[axis];
    check_positions(op, len)?;
    Ok(Expr(Node::iota(x.device(), DType::U32, &line(x.rank(), axis, len))))
}
