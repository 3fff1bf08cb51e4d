//! Which of the values that the user can still reach are worth storing.
//!
//! After `let e = x.exp(); e.sum(..)?.item()?`, the program still has `e`. That is no reason to store it,
//! since a `let` lives to the end of its scope. It is stored if it is computed a second time, or if that
//! frees the buffer of `x`.

use super::facts::{Facts, Form};
use super::{Purpose, Request};
use crate::ir::Op;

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
    pub(super) fn new(request: &Request, values: &[Facts]) -> Self {
        let storable = || values.iter().filter(|value| !value.is_oversized());
        let outliving = storable().filter(|value| value.hold.is_held && value.computes()).map(Facts::bytes);
        let largest = storable().map(Facts::bytes).max().unwrap_or(0);
        Self {
            freeable: request.buffers.iter().map(|buffer| buffer.freed_bytes).collect(),
            keeps_all_held: request.purpose == Purpose::Cut
                && outliving.sum::<usize>() <= MAX_CUT_WIDTH * largest,
        }
    }

    /// Whether to store a reachable value, which `is_held` itself or through views.
    pub(super) fn keeps(&mut self, values: &[Facts], value: &Facts, is_held: bool) -> bool {
        if value.is_oversized() || !value.computes() {
            return false;
        }
        if matches!(value.form, Form::Op(Op::Reduce { .. })) {
            return true;
        }
        is_held && (self.keeps_all_held || value.hold.was_computed || self.frees_enough(values, value))
    }

    /// Whether storing it frees as much as it takes. Each buffer pays for one value only.
    fn frees_enough(&mut self, values: &[Facts], value: &Facts) -> bool {
        let Some(sources) = &value.sources else { return true };
        let slots = || {
            sources.iter().filter_map(|&source| match values[source].form {
                Form::Leaf { slot, .. } => Some(slot),
                _ => None,
            })
        };
        let is_enough = slots().map(|slot| self.freeable[slot]).sum::<usize>() >= value.bytes();
        if is_enough {
            slots().for_each(|slot| self.freeable[slot] = 0);
        }
        is_enough
    }
}
