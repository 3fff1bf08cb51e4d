//! Looking into the pending work under a trace's captures, which other threads may be evaluating meanwhile.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::node::{Body, Inputs, Node};
use crate::ir::Op;

/// How far down a capture is searched for what it is broadcast from.
const DEEPEST_SEARCH: usize = 32;
/// A broadcast that costs more than this for each element is better stored than computed in each step.
const CHEAP: usize = 16;

/// How a pending node is to be computed.
enum Record {
    Computed(Op, Inputs),
    Result(usize, Node),
}

impl Record {
    fn of(node: &Node) -> Option<Self> {
        match &node.state().body {
            Body::Pending(op, operands) => Some(Self::Computed(op.clone(), operands.clone())),
            Body::Result(position, task) => Some(Self::Result(*position, task.clone())),
            _ => None,
        }
    }

    /// Apart from their operands. A task has no values to compare, so its results answer for it.
    fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Computed(op, own), Self::Computed(other, others)) => {
                op == other && own.len() == others.len()
            }
            (Self::Result(position, own), Self::Result(other, others)) => {
                let tasks = Self::of(own).zip(Self::of(others));
                position == other
                    && own.result_types() == others.result_types()
                    && tasks.is_some_and(|(own, others)| own.is_like(&others))
            }
            _ => false,
        }
    }

    fn operands(&self) -> &[Node] {
        match self {
            Self::Computed(_, operands) => operands,
            Self::Result(_, task) => std::slice::from_ref(task),
        }
    }
}

/// How a node is computed, if it is pending and no result of a call or a loop.
pub(super) fn operation_of(node: &Node) -> Option<(Op, Inputs)> {
    let Record::Computed(op, operands) = Record::of(node)? else { return None };
    Some((op, operands))
}

/// How a node is computed, if it is pending and larger than all that it is computed from, and is cheap or else too
/// large to store.
pub(super) fn cheap_broadcast(node: &Node) -> Option<(Op, Inputs)> {
    let (op, operands) = operation_of(node)?;
    let (mut agenda, mut cost, mut seen) = (vec![node.clone()], 0, FxHashSet::default());
    while let Some(next) = agenda.pop() {
        let distinct = |stored: super::Stored| stored.layout.span(next.shape()).len();
        let is_small =
            next.len() < node.len() || next.as_stored().is_some_and(|own| distinct(own) < node.len());
        if is_small || next.splat_element().is_some() || !seen.insert(next.address()) {
            continue;
        }
        match Record::of(&next).filter(|_| seen.len() <= DEEPEST_SEARCH && next.len() == node.len()) {
            Some(Record::Computed(op @ (Op::Map(_) | Op::View(_) | Op::Reshape), operands)) => {
                cost += op.cost();
                agenda.extend(operands);
            }
            _ => return None,
        }
    }
    (cost <= CHEAP || node.bytes() > node.device().room()).then_some((op, operands))
}

/// The pairs of nodes at which the recordings of `a` and `b` part. If each pair has equal values, so have they.
pub fn differences(a: &Node, b: &Node) -> Vec<(Node, Node)> {
    let (mut agenda, mut seen, mut found) = (vec![(a.clone(), b.clone())], FxHashMap::default(), Vec::new());
    while let Some((a, b)) = agenda.pop() {
        // The map keeps the nodes, so that no others get their addresses.
        if a.is(&b) || seen.insert((a.address(), b.address()), (a.clone(), b.clone())).is_some() {
            continue;
        }
        match (Record::of(&a), Record::of(&b)) {
            (Some(first), Some(second)) if first.is_like(&second) && a.result_types() == b.result_types() => {
                agenda.extend(first.operands().iter().cloned().zip(second.operands().iter().cloned()))
            }
            _ if have_one_source(&a, &b) => {}
            _ => found.push((a, b)),
        }
    }
    found
}

/// Whether the two repeat one element, or are the same elements of one buffer.
fn have_one_source(a: &Node, b: &Node) -> bool {
    let place = |node: &Node| node.as_stored().map(|own| (Arc::as_ptr(&own.buffer), own.layout));
    let (elements, places) = ([a, b].map(Node::splat_element), [a, b].map(place));
    let is_known = elements[0].is_some() || places[0].is_some();
    is_known && a.ty() == b.ty() && elements[0] == elements[1] && places[0] == places[1]
}
