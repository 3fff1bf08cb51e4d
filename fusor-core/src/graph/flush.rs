//! Keeping the pending graph small, so that loops need no `eval`.
//!
//! In `for _ in 0..1000 { u = step(&u) }`, pending work keeps growing. At a depth of 96, an older node
//! is evaluated: the cut. Each node carries cheap upper bounds on the work under it, and when one passes
//! its limit, a walk finds the true figures.
//!
//! The cut must land on the same spot of the body every time, or each spot would compile its own kernel.
//! An older array that the program still holds is the loop's variable, so it comes first. Failing that,
//! the node with the least signature wins, and signatures repeat with the loop.

use std::cmp::Reverse;

use super::claim::Claim;
use super::evaluate::evaluate_for;
use super::node::{Body, Node};
use super::walk::{Found, Walk};
use crate::plan::Purpose;
use crate::runtime::Device;

/// More than twice the longest loop body that is sure to be cut in phase.
const MAX_DEPTH: u32 = 96;
const MAX_NODES: u32 = 512;
/// The bound counts a shared node once for each path to it, so it gets some slack.
const NODE_BOUND_REVIEWED: u32 = 4 * MAX_NODES;
const PINNED_ALLOWANCE: u64 = 16 << 20;
/// Beyond the allowance, pending work may keep this many of its largest buffers alive.
const PINNED_BUFFERS: u64 = 4;
const MAX_CUTS: usize = 8;

/// Upper bounds on the work pending under a node.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PendingCost {
    depth: u32,
    nodes: u32,
    /// The bytes of the buffers that it keeps alive, and the largest of them.
    pinned: u64,
    largest: u64,
    /// A hash of the operations of the last 32 levels, evaluated or not.
    signature: u32,
    /// After a failed cut, the levels still to be recorded before the next is tried.
    retry_after: u32,
}

impl PendingCost {
    /// That of an `operation` on these inputs.
    #[inline]
    pub(super) fn over(inputs: impl Iterator<Item = PendingCost>, operation: u32) -> Self {
        let mut sum = Self::default();
        for input in inputs {
            sum.depth = sum.depth.max(input.depth);
            sum.nodes = sum.nodes.saturating_add(input.nodes);
            sum.pinned = sum.pinned.saturating_add(input.pinned);
            sum.largest = sum.largest.max(input.largest);
            sum.signature = sum.signature.wrapping_add(input.signature);
            sum.retry_after = sum.retry_after.max(input.retry_after.saturating_sub(1));
        }
        let signature = (sum.signature << 1).wrapping_add(operation);
        Self { depth: sum.depth + 1, nodes: sum.nodes.saturating_add(1), signature, ..sum }
    }

    /// That of the same node, once it is in a buffer of `bytes`.
    pub(super) fn settled(self, bytes: usize) -> Self {
        Self { pinned: bytes as u64, largest: bytes as u64, signature: self.signature, ..Self::default() }
    }

    fn pins_too_much(&self, device: Device) -> bool {
        is_too_much_pinned(device, self.pinned, self.largest)
    }

    /// Whether [`flush_if_large`] should look at the node.
    #[inline]
    pub(super) fn needs_review(&self, device: Device) -> bool {
        (self.depth >= MAX_DEPTH || self.nodes > NODE_BOUND_REVIEWED || self.pins_too_much(device))
            && self.retry_after == 0
    }
}

/// The bytes of dropped arrays that pending work may always keep alive. That leaves most of a device's
/// memory limit to the arrays that the user holds.
pub(super) fn pinned_allowance(device: Device) -> u64 {
    (device.memory_limit() / 16).min(PINNED_ALLOWANCE)
}

/// Whether pending work may not keep `pinned` bytes alive, in buffers of at most `largest`.
pub(super) fn is_too_much_pinned(device: Device, pinned: u64, largest: u64) -> bool {
    pinned > PINNED_BUFFERS * largest && pinned > pinned_allowance(device)
}

/// Evaluates older work until what is pending under `node` is within the limits.
pub(super) fn flush_if_large(node: &Node) {
    let device = node.device();
    for _ in 0..MAX_CUTS {
        let Some(cut) = choose_cut(&Claim::of_pending(device, &[node], Purpose::Cut)) else { break };
        if evaluate_for(Purpose::Cut, device, &[&cut]).is_err() {
            // The work stays pending, and the next read reports the failure. Each try walks all of
            // it, so the next waits until it has doubled.
            let cost = &mut node.state().cost;
            cost.retry_after = cost.depth;
            return;
        }
    }
    let cost = &mut node.state().cost;
    if cost.needs_review(device) {
        // What cannot be relieved now is not looked at again until as much more has built up.
        *cost = cost.settled(cost.largest as usize);
    }
}

/// Tightens the bounds of a walk's nodes, and returns their true figures, counting each node and
/// abandoned buffer under the first entry that reached it.
fn measure(walk: &Walk) -> Vec<PendingCost> {
    let mut is_counted = vec![false; walk.slots.len()];
    // Pending nodes and abandoned bytes before each entry.
    let mut before = vec![(0, 0)];
    let mut figures: Vec<PendingCost> = Vec::with_capacity(walk.entries.len());
    for entry in &walk.entries {
        let (mut nodes, mut pinned) = before[figures.len()];
        let inputs = || walk.inputs(entry).map(|input| figures[input]);
        let mut own = PendingCost::over(inputs(), 0);
        match entry.found {
            Found::Pending | Found::Task | Found::Result(_) => nodes += 1,
            Found::Literal(_) => own = PendingCost::default(),
            Found::Stored { slot, .. } => {
                own = own.settled(walk.slots[slot].span.buffer.size());
                if walk.slots[slot].is_abandoned && !std::mem::replace(&mut is_counted[slot], true) {
                    pinned += own.largest;
                }
            }
        }
        before.push((nodes, pinned));
        let (nodes_before, pinned_before) = before[entry.first_beneath as usize];
        figures.push(PendingCost { nodes: nodes - nodes_before, pinned: pinned - pinned_before, ..own });
    }
    let (nodes, pinned) = before[figures.len()];
    for (entry, figure) in
        walk.entries.iter().zip(&mut figures).filter(|(entry, _)| entry.found == Found::Pending)
    {
        let bounds = &mut entry.node.state().cost;
        (bounds.depth, bounds.largest, figure.signature) = (figure.depth, figure.largest, bounds.signature);
        bounds.nodes = bounds.nodes.min(nodes);
        // A buffer that is held now may be dropped later, so one is always counted.
        bounds.pinned = bounds.pinned.min(pinned).max(figure.largest);
    }
    figures
}

/// The node to evaluate, if the walk's one root has too much pending under it.
fn choose_cut(walk: &Claim) -> Option<Node> {
    let figures = measure(walk);
    let (root, whole) = (walk.entries.last()?, figures.last()?);
    let excess: fn(&PendingCost) -> u64 = if whole.depth >= MAX_DEPTH {
        |figure| figure.depth.into()
    } else if whole.pins_too_much(walk.device) {
        |figure| figure.pinned
    } else if whole.nodes > MAX_NODES {
        |figure| figure.nodes.into()
    } else {
        return None;
    };

    let oversized = oversized(walk);
    let candidates = || {
        (0..figures.len() - 1).filter(|&index| {
            let entry = &walk.entries[index];
            entry.found == Found::Pending
                && !oversized[index]
                && excess(&figures[index]) * 5 >= excess(whole) * 2
        })
    };
    // An operand is held by the call that is recording the root, which says nothing about it.
    let is_variable =
        |&index: &usize| walk.entries[index].is_held && walk.inputs(root).all(|input| input != index);
    let by_signature = |&index: &usize| (figures[index].signature, Reverse(figures[index].depth));
    let cut = candidates().filter(is_variable).min_by_key(|&index| figures[index].depth);
    let cut = cut.or_else(|| candidates().min_by_key(by_signature));
    // A loop whose variable is itself larger than its sources must still be cut somewhere.
    let deepest = || walk.inputs(root).max_by_key(|&input| figures[input].depth);
    let cut = cut.or_else(|| deepest().filter(|_| whole.depth >= MAX_DEPTH))?;
    Some(walk.entries[cut].node.clone())
}

/// For each entry, whether it has more elements than anything that it is computed from, as all-pairs
/// differences do. Such a value makes a poor cut.
fn oversized(walk: &Walk) -> Vec<bool> {
    let mut largest_source: Vec<usize> = Vec::with_capacity(walk.entries.len());
    for entry in &walk.entries {
        let inherited = walk.inputs(entry).map(|input| largest_source[input]).max();
        largest_source.push(match &entry.node.state().body {
            Body::Stored(stored) => entry.node.len().min(stored.layout.span(entry.node.shape()).len()),
            Body::Pending(op, _) if !op.needs_own_task() => inherited.unwrap_or(entry.node.len()),
            _ => entry.node.len(),
        });
    }
    walk.entries.iter().zip(largest_source).map(|(entry, source)| entry.node.len() > source).collect()
}
