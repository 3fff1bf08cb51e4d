//! Adding an operation to the graph. This is the one place that decides to run work unasked.

use std::borrow::Borrow;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::evaluate::evaluate_for;
use super::node::{Body, Lineage, Node, Stored, WeakNode};
use super::tape::{Kind, Recorded, Tape, with_tape};
use super::{evaluate, flush, pins, trace};
use crate::ir::{Op, TaskOp, Type};
use crate::plan::{Purpose, is_small_part};
use crate::runtime::Device;
use crate::{DType, Result};

/// For an operation such as `Iota`.
pub const NO_OPERANDS: &[&Node] = &[];

/// No tape sees all of a chain that passes from thread to thread, so it is evaluated after this many hops.
const MOST_HOPS: u8 = 64;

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
    let is_view = matches!(op, Op::View(_) | Op::Reshape | Op::Shifted { .. });
    if let Op::View(_) | Op::Reshape = op
        && let Some(view) = free_view(operands[0].borrow(), shape, &op)
    {
        return view;
    }
    if innermost_trace(operands) != 0 {
        return record_traced(device, dtype, shape, op, operands);
    }
    let (hash, cost) = match op {
        Op::Map(map) => (FxBuildHasher.hash_one(map), op.cost()),
        _ => (FxBuildHasher.hash_one(std::mem::discriminant(&op)), op.cost().min(u16::MAX.into())),
    };
    let (lineage, back, is_review_due) = note_readers(operands, is_view);
    let kind = match &op {
        _ if is_view => Kind::View(back),
        Op::Assemble(regions) if operands.len() > regions.len() => Kind::Update,
        Op::Task(TaskOp::Put { .. }) => Kind::Update,
        _ => Kind::Computed,
    };
    let node = Node::pending(device, dtype, shape, op, operands, lineage);
    // SAFETY: it has just been made.
    add_to_tape(&node, unsafe { node.first_weak() }, hash, cost, kind);
    if lineage.hops >= MOST_HOPS {
        operands.iter().for_each(|&operand| end_hops(operand.borrow(), &node));
    }
    if is_review_due {
        pins::review(&node);
    }
    node
}

#[inline(always)]
fn innermost_trace(operands: &[&impl Borrow<Node>]) -> u64 {
    operands.iter().fold(0, |trace, &operand| trace.max(operand.borrow().trace()))
}

#[inline(never)]
fn record_traced(
    device: Device,
    dtype: DType,
    shape: &[usize],
    op: Op,
    operands: &[&impl Borrow<Node>],
) -> Node {
    Node::pending(device, dtype, shape, op, operands, trace::lineage(innermost_trace(operands)))
}

/// Tells the tape that the next operation reads `operands`. Gives that one's lineage, how far back its last operand
/// is, and whether pending work is due to be searched for what it pins.
#[inline(always)]
fn note_readers(operands: &[&impl Borrow<Node>], is_view: bool) -> (Lineage, u16, bool) {
    let (mut lineage, mut back) = (Lineage { hops: 1, ..Lineage::default() }, 0);
    let is_review_due = with_tape(|tape| {
        for operand in operands.iter().map(|&operand| operand.borrow()).filter(|operand| operand.height() > 0)
        {
            back = tape.note_reader(operand, is_view).unwrap_or(0);
            tape.hops = tape.hops.max(if back == 0 { operand.hops().saturating_add(1) } else { 0 });
        }
        (lineage.serial, lineage.hops) = (tape.next_serial(), tape.hops);
        tape.unreviewed < 0
    });
    (lineage, back, is_review_due == Some(true))
}

/// As [`record`], for a call or a loop. It has one or more `results`, and none is empty.
pub fn record_call(device: Device, op: Op, operands: &[Node], results: &[Type]) -> Vec<Node> {
    let read = &Vec::from_iter(operands);
    if let id @ 1.. = innermost_trace(read) {
        return Node::task(device, op, operands, results, Some(trace::lineage(id))).1;
    }
    let (hash, [instructions, cost]) = (FxBuildHasher.hash_one(&op), op.weight());
    let (lineage, _, is_review_due) = note_readers(read, false);
    flush::make_room_for_call(instructions);
    let nodes = Node::task(device, op, operands, results, Some(lineage)).1;
    let [instructions, cost] = [instructions, cost].map(|count| count.min(u16::MAX.into()));
    for (number, node) in nodes.iter().enumerate() {
        let kind = Kind::Result { number: number as u16, instructions: instructions as u16 };
        add_to_tape(node, node.downgrade(), hash, if number == 0 { cost } else { 0 }, kind);
    }
    if lineage.hops >= MOST_HOPS {
        operands.iter().for_each(|operand| end_hops(operand, &nodes[0]));
        nodes.iter().for_each(Node::forget_hops);
    }
    if is_review_due {
        pins::review(&nodes[0]);
    }
    nodes
}

#[inline(always)]
fn add_to_tape(node: &Node, weak: WeakNode, hash: u64, cost: usize, kind: Kind) {
    let (device, bytes) = (node.device(), node.bytes() as u64);
    let mixed = |bits: u64| bits.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let (op_hash, hash) = ((mixed(hash) >> 56) as u8, (mixed(hash.wrapping_add(bytes)) >> 32) as u32);
    let add = |tape: &mut Tape| {
        let (node, cost) = (weak, cost as u16);
        tape.recorded.push_back(Recorded {
            node,
            device,
            bytes,
            hash,
            op_hash,
            varies: None,
            cost,
            kind,
            readers: 0,
            views: 0,
            last_reader: 0,
        });
        tape.recorded.len() >= flush::FULL_TAPE
    };
    if with_tape(add) == Some(true) {
        flush::cut();
    }
}

#[cold]
fn end_hops(operand: &Node, reader: &Node) {
    // After a failure the work stays pending, and the next read reports it.
    let _ = evaluate_for(Purpose::Cut, operand.device(), &[operand]);
    with_tape(|tape| tape.hops = 0);
    [operand, reader].into_iter().for_each(Node::forget_hops);
}

/// A view that leaves nothing to evaluate: the transpose of a stored matrix is its buffer with the
/// strides exchanged.
fn free_view(source: &Node, shape: &[usize], op: &Op) -> Option<Node> {
    let (device, dtype) = (source.device(), source.dtype());
    let stored = match (&source.state().body, op) {
        (Body::Splat(element), _) => return Some(Node::splat(device, dtype, shape, element)),
        (Body::Pending(Op::Iota, _), Op::Reshape) => {
            return Some(Node::pending(device, dtype, shape, Op::Iota, NO_OPERANDS, Lineage::default()));
        }
        (Body::Stored(stored), Op::View(map)) => stored.with_layout(stored.layout.viewed(map, shape.len())),
        (Body::Stored(stored), _) => stored.with_layout(stored.layout.reshaped(source.shape(), shape)?),
        _ => return None,
    };
    let whole = stored.buffer.size();
    let is_slice =
        whole >= pins::LARGE_ARRAY && is_small_part(shape.iter().product::<usize>() * dtype.size(), whole);
    let view = Node::sharing(device, dtype, shape, stored);
    if is_slice {
        add_to_tape(&view, view.downgrade(), 0, 0, Kind::Slice);
    }
    Some(view)
}

impl Stored {
    fn with_layout(&self, layout: crate::ir::Layout) -> Self {
        Self { buffer: self.buffer.clone(), layout, placement: self.placement, made_by: self.made_by.clone() }
    }
}

/// Records a task with these `results`, and evaluates it at once, so that it fails at its call. A traced one
/// is only recorded.
///
/// # Safety
/// If it is a user's kernel, that must stay within its arrays and write nothing but its outputs.
pub unsafe fn run_now(
    device: Device,
    op: TaskOp,
    operands: Vec<Node>,
    results: &[Type],
) -> Result<Vec<Node>> {
    let lineage = operands.iter().map(Node::trace).max().filter(|&id| id != 0).map(trace::lineage);
    let (task, results) = Node::task(device, Op::Task(op), &operands, results, lineage);
    // The task may write over what nothing else holds.
    drop(operands);
    evaluate(device, &Vec::from_iter([&task].into_iter().chain(&results)))?;
    Ok(results)
}
