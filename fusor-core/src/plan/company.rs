//! Which work is better kept out of a kernel that could take it.
//!
//! A kernel that takes `total += u` from 50 steps keeps 50 fields alive. One that takes the unrelated sums of
//! 50 steps is long, slow to compile, and unlike any other. Neither saves anything but launches.

use smallvec::SmallVec;

use super::facts::{Facts, Form};
use super::fuse::Fuser;
use super::group::Group;

/// A row of up to this many elements stays in a workgroup's registers.
const ROW_IN_REGISTERS: usize = 4096;
/// Each pass over a longer row computes it again from its loads.
const MOST_PASSES: usize = 4;
/// The most unrelated stores, or reductions, that share a kernel to save launches.
const MOST_STRANGERS: usize = 8;
const FEW_FIELDS: usize = 3;
/// What an element is taken to cost, beside a launch.
const ELEMENT_COST: usize = 32;
/// Results count as temporaries of some size from this share of the bytes that a kernel may wait for.
const LEAST_SHARE: usize = 64;
/// A group further back than this has had its chance.
const RECENT_GROUPS: usize = 64;

impl Fuser<'_> {
    fn outweighs_launch(&self, elements: usize) -> bool {
        elements.saturating_mul(ELEMENT_COST) >= self.target.launch_cost
    }

    /// The groups that read most of what a value is computed from, if that is large.
    pub(super) fn neighbours(&self, value: &Facts) -> SmallVec<[usize; 8]> {
        let anchor = value.anchor.filter(|&anchor| {
            self.values[anchor].bytes().saturating_mul(LEAST_SHARE) >= self.target.awaited_bytes
        });
        let Some((anchor, own)) = anchor.map(|anchor| (&self.values[anchor], &self.demands[anchor].uses))
        else {
            return SmallVec::new();
        };
        let own = own
            .iter()
            .rev()
            .take(RECENT_GROUPS)
            .filter(|&&read| self.points(anchor, &[read]) > anchor.len / 2);
        own.map(|&read| self.uses[read].group).collect()
    }

    /// Whether a group may store one more value of its own chain for later groups.
    pub(super) fn takes_temporary(&self, group: usize, value: &Facts) -> bool {
        let count = self.groups[group].results;
        count < FEW_FIELDS || value.bytes().saturating_mul(count + 1) <= self.target.awaited_bytes
    }

    /// Whether a group should take a reduction along its columns, which this many others follow.
    pub(super) fn takes_reduction(&self, group: usize, index: usize, phase: usize) -> bool {
        let is_neighbour = self.neighbours(&self.values[index]).contains(&group);
        let (group, reduced) = (&self.groups[group], &self.values[self.values[index].operands[0]]);
        let is_short = reduced.len / self.values[index].len <= ROW_IN_REGISTERS;
        let beside = || group.reductions.iter().filter(|(own, _)| *own == phase).map(|&(_, source)| source);
        let is_related =
            reduced.latest_source.is_some() && beside().any(|source| source == reduced.latest_source);
        let are_apart =
            !is_neighbour && reduced.latest_source.is_some() && beside().any(|source| source.is_some());
        let is_oversized = reduced.is_oversized() && reduced.latest_source.is_none();
        phase < if is_short { self.target.max_phases } else { MOST_PASSES }
            && (is_related
                || is_oversized
                || (beside().count() < MOST_STRANGERS && !(are_apart && self.outweighs_launch(reduced.len))))
    }

    /// Whether a group should store a value that it does not read. A task between them suggests that they
    /// belong to different turns of a loop.
    pub(super) fn takes_sibling(&self, group: usize, index: usize) -> bool {
        let (group, value) = (&self.groups[group], &self.values[index]);
        group.later_tasks == self.tasks
            || value
                .operands
                .iter()
                .any(|operand| group.frontier.contains(operand) && self.values[*operand].computes())
            || (group.stores.len() < MOST_STRANGERS
                && value.bytes().saturating_mul(LEAST_SHARE) < self.target.awaited_bytes)
    }

    /// Tells the groups that run after `level` that one more result comes before them, from a task or a group.
    pub(super) fn note_result(&mut self, value: &Facts, level: usize, producer: Option<usize>) {
        let is_sizeable = value.bytes().saturating_mul(LEAST_SHARE) >= self.target.awaited_bytes;
        // The few fields of one kernel count once.
        let is_new = is_sizeable
            && producer.is_none_or(|group| {
                self.groups[group].results += 1;
                !(2..=FEW_FIELDS).contains(&self.groups[group].results)
            });
        let recent = self.groups.iter_mut().rev().take(RECENT_GROUPS);
        for Group { awaited: (count, bytes), .. } in recent.filter(|group| group.level < level) {
            *count += usize::from(is_new);
            *bytes = bytes.saturating_add(value.bytes());
        }
    }

    /// Whether a group already waits for so many results of other steps, that computing a value there
    /// would keep too much in memory.
    pub(super) fn would_wait_too_long(&self, group: usize, value: &Facts) -> bool {
        let (count, bytes) = self.groups[group].awaited;
        if count == 0 || bytes <= self.target.awaited_bytes {
            return false;
        }
        let read = if value.is_reduction() { &self.values[value.operands[0]] } else { value };
        let made = |&source: &usize| match self.values[source].form {
            Form::Leaf { .. } => 0,
            _ => self.values[source].bytes(),
        };
        let awaited = read
            .sources
            .as_ref()
            .map_or(usize::MAX, |sources| sources.iter().map(made).fold(0, usize::saturating_add));
        let is_long = count > 1 && read.weight() > 2 * self.target.recomputed_cost;
        value.computes() && !value.is_oversized() && (is_long || awaited > value.bytes())
    }
}
