//! Adding an operation to the graph. This is the one place that decides to run work unasked.

use std::borrow::Borrow;

use super::node::{Body, Node, Stored};
use super::{evaluate, flush, unread};
use crate::ir::{Op, TaskOp, Type};
use crate::runtime::Device;
use crate::{DType, Result};

/// For an operation such as `Iota`.
pub const NO_OPERANDS: &[&Node] = &[];

/// Records `op`, whose `operands` are on `device` and give a result of this dtype and shape. Older work
/// is evaluated if too much is now pending.
#[inline(always)]
pub fn record(
    device: Device,
    dtype: DType,
    shape: &[usize],
    op: Op,
    operands: &[&impl Borrow<Node>],
) -> Node {
    if shape.contains(&0) {
        return Node::splat(device, dtype, shape, &[]);
    }
    if let Op::View(_) | Op::Reshape = op
        && let Some(view) = free_view(operands[0].borrow(), shape, &op)
    {
        return view;
    }
    let is_reduction = matches!(op, Op::Reduce { .. });
    let (node, cost) = Node::pending(device, dtype, shape, op, operands);
    if cost.needs_review(device) {
        flush::flush_if_large(&node);
    }
    if is_reduction {
        unread::track_unread_reduction(&node, operands[0].borrow().bytes());
    }
    node
}

/// A view that leaves nothing to evaluate: the transpose of a stored matrix is its buffer with the
/// strides exchanged.
fn free_view(source: &Node, shape: &[usize], op: &Op) -> Option<Node> {
    let (device, dtype) = (source.device(), source.dtype());
    let sharing =
        |stored: &Stored, layout| Node::sharing(device, dtype, shape, Stored { layout, ..stored.clone() });
    Some(match (&source.state().body, op) {
        (Body::Splat(element), _) => Node::splat(device, dtype, shape, element),
        (Body::Stored(stored), Op::View(map)) => sharing(stored, stored.layout.viewed(map, shape.len())),
        (Body::Stored(stored), _) => sharing(stored, stored.layout.reshaped(source.shape(), shape)?),
        (Body::Pending(Op::Iota, _), Op::Reshape) => {
            Node::pending(device, dtype, shape, Op::Iota, NO_OPERANDS).0
        }
        _ => return None,
    })
}

/// Records a task with these `results`, and evaluates it at once, so that it fails at its call.
///
/// # Safety
/// If it is a user's kernel, that must stay within its arrays and write nothing but its outputs.
pub unsafe fn run_now(
    device: Device,
    op: TaskOp,
    operands: Vec<Node>,
    results: &[Type],
) -> Result<Vec<Node>> {
    let (task, results) = Node::task(device, op, operands, results);
    evaluate(device, &Vec::from_iter([&task].into_iter().chain(&results)))?;
    Ok(results)
}
