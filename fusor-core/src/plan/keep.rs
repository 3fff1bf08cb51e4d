//! Which of the values that the user can still reach are worth storing.
//!
//! Being held is no reason in itself: `let` temporaries live to the end of their scope.

use super::vertex::{Form, Vertex};
use crate::eval::Purpose;
use crate::eval::walk::Walk;
use crate::graph::Op;

/// A cut stores the values that outlive it, unless they outweigh this many of its largest inputs:
/// then they are a loop's history, and not its variables.
const MAX_CUT_WIDTH: usize = 8;

#[derive(Clone)]
pub(super) struct HeldValuePolicy {
    /// For each slot, the bytes that come free once nothing pending reads it.
    freeable: Vec<usize>,
    keeps_all_held: bool,
}

impl HeldValuePolicy {
    pub(super) fn new(walk: &Walk, vertices: &[Vertex], purpose: Purpose) -> Self {
        let storable = || vertices.iter().filter(|vertex| !vertex.is_oversized);
        let outliving = storable().filter(|vertex| vertex.is_held && vertex.computes()).map(Vertex::bytes);
        let largest = storable().map(Vertex::bytes).max().unwrap_or(0);
        let freeable = walk.slots.iter().map(|slot| if slot.is_abandoned { slot.buffer.size() } else { 0 });
        Self {
            freeable: freeable.collect(),
            keeps_all_held: purpose == Purpose::Cut && outliving.sum::<usize>() <= MAX_CUT_WIDTH * largest,
        }
    }

    /// Whether to store a reachable vertex, which `is_held` itself or through views.
    pub(super) fn keeps(&mut self, vertices: &[Vertex], vertex: &Vertex, is_held: bool) -> bool {
        if vertex.is_oversized || !vertex.computes() {
            return false;
        }
        if matches!(vertex.form, Form::Op(Op::Reduce { .. })) {
            return true;
        }
        is_held && (self.keeps_all_held || vertex.was_computed || self.frees_enough(vertices, vertex))
    }

    /// Whether storing it frees as much as it takes. Each buffer pays for one value only.
    fn frees_enough(&mut self, vertices: &[Vertex], vertex: &Vertex) -> bool {
        let Some(sources) = &vertex.sources else { return true };
        let slots = || {
            sources.iter().filter_map(|&source| match vertices[source].form {
                Form::Leaf { slot, .. } => Some(slot),
                _ => None,
            })
        };
        let is_enough = slots().map(|slot| self.freeable[slot]).sum::<usize>() >= vertex.bytes();
        if is_enough {
            slots().for_each(|slot| self.freeable[slot] = 0);
        }
        is_enough
    }
}
