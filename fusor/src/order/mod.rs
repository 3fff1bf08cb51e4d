//! Operations that depend on the order of elements, or put them in order.

mod keys;
mod scan;
mod search;
mod sets;
mod sort;

use fusor_core::graph::Node;
use fusor_core::{DType, Result, error};

use crate::elementwise::expr::Expr;
use crate::view::line;

pub use search::Side;
pub(crate) use search::search;

pub(crate) fn check_positions(op: &'static str, len: usize) -> Result<()> {
    if len > u32::MAX as usize {
        return Err(error::too_large(op, len as u128, u32::MAX.into(), "positions"));
    }
    Ok(())
}

/// The `U32` position along `axis`, which broadcasts against `x`.
fn positions_along(op: &'static str, x: &Node, axis: usize) -> Result<Expr> {
    let len = x.shape()[axis];
    check_positions(op, len)?;
    Ok(Expr(Node::iota(x.device(), DType::U32, &line(x.rank(), axis, len))))
}
