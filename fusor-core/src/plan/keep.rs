//! Which of the values that the user can still reach are worth storing.
//!
//! After `let e = x.exp(); e.sum(..)?.item()?`, the program still has `e`. That is no reason to store it,
//! since a `let` lives to the end of its scope. It is stored if it is computed a second time, or if that
//! frees the buffer of `x`. Nothing is stored unasked unless it fits the request's room.

use super::Request;
use super::facts::{Facts, Form};
use crate::ir::{Op, Target};

/// A cut stores what has a longer chain beneath it, whatever its size: that is a loop's variable.
const DEEPEST_UNSTORED: usize = 64;
/// The same for a chain of views.
const MOST_VIEWS: usize = 8;
/// A result this many times smaller than its input is stored so that it stops holding the input.
pub(crate) const LEAST_SHRINKAGE: usize = 8;

#[derive(Clone)]
pub(super) struct HeldValuePolicy {
    /// For each slot, the bytes that come free once nothing pending reads it.
    freeable: Vec<usize>,
    /// For each slot, whether something else holds it.
    is_held: Vec<bool>,
    room: usize,
    target: Target,
}

impl HeldValuePolicy {
    pub(super) fn new(request: &Request, target: &Target) -> Self {
        let freeable = request.buffers.iter().map(|buffer| buffer.freed_bytes).collect();
        let largest = usize::try_from(target.max_buffer_bytes).unwrap_or(usize::MAX);
        Self {
            freeable,
            is_held: request.buffers.iter().map(|buffer| buffer.freed_bytes == 0).collect(),
            room: request.room.min(largest),
            target: *target,
        }
    }

    /// Whether to store a reachable value, which `is_held` itself or through views. The plan computes
    /// this many of its `points` anyway.
    pub(super) fn keeps(&mut self, values: &[Facts], value: &Facts, is_held: bool, points: usize) -> bool {
        if !value.computes() || value.note.original.is_none() {
            return false;
        }
        if is_held && self.releases_much(values, value) {
            return true;
        }
        if value.is_reduction() {
            return !value.is_oversized();
        }
        let is_repeated = value.hold.was_computed && points >= value.len.div_ceil(2);
        is_held
            && ((is_repeated && self.is_cheaper_stored(value))
                || (!value.is_oversized() && self.frees_enough(values, value)))
    }

    /// Whether a value that will be read again is better loaded than computed. One that is larger than
    /// its sources costs more to load than they do, so only arithmetic can make up for that.
    fn is_cheaper_stored(&self, value: &Facts) -> bool {
        value.bytes() <= self.room && (!value.is_oversized() || value.cost > self.target.stencil_cost)
    }

    /// Whether a cut stores a value that later work reads. If not, the same is asked of its operands.
    pub(super) fn ends_cut(&self, values: &[Facts], value: &Facts) -> bool {
        match value.form {
            _ if value.note.original.is_none() => false,
            _ if value.note.ends_call => true,
            Form::View { .. } | Form::Op(Op::Shifted { .. }) => {
                value.views > MOST_VIEWS || self.releases_much(values, value)
            }
            _ if !value.computes() => false,
            _ if value.depth > DEEPEST_UNSTORED => true,
            _ if self.pins_nothing(values, value) => {
                value.cost > self.target.broadcast_cost && self.is_cheaper_stored(value)
            }
            _ => !value.is_oversized() || self.is_cheaper_stored(value),
        }
    }

    /// Whether it is computed only from arrays that the program holds anyway.
    fn pins_nothing(&self, values: &[Facts], value: &Facts) -> bool {
        let is_lasting =
            |&source: &usize| matches!(values[source].form, Form::Leaf { slot, .. } if self.is_held[slot]);
        value.sources.as_ref().is_some_and(|sources| sources.iter().all(is_lasting))
    }

    /// Whether it is a sample that would keep a large array alive.
    pub(super) fn releases_much(&self, values: &[Facts], value: &Facts) -> bool {
        let is_sample = value.is_sample() && !self.pins_nothing(values, value);
        value.note.original.is_some()
            && (is_sample || value.len.saturating_mul(LEAST_SHRINKAGE) <= value.pinned)
    }

    /// Whether storing it frees as much as it takes. Each buffer pays for one value only.
    pub(super) fn frees_enough(&mut self, values: &[Facts], value: &Facts) -> bool {
        let Some(sources) = &value.sources else { return value.bytes() <= self.room };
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
