//! Assemblies whose pieces are stored in their places, and the reads that must come before those writes.
//!
//! In `t[k] = t[k - 1] + t[k]` the first read misses the write, and the second is of the very element
//! that is being written. So one kernel updates `t` in place. In `t[1:5] = t[0:4]` they overlap, so the
//! four elements are stored first.

use super::facts::{Facts, Form};
use super::fuse::{Fuser, Role, StorageChoice, raise};
use super::overlay::FEW_PARTS;
use super::updates::{Slice, is_small_part};
use crate::ir::{Overlap, ValueId};

/// A value that may be written over its base, which can be read down to this level.
#[derive(Clone, Copy)]
pub(super) struct Update {
    pub whole: ValueId,
    pub base: ValueId,
    pub level: usize,
}

/// The part of an assembly that a piece fills.
pub(super) fn region_of(values: &[Facts], whole: ValueId, piece: usize) -> Slice {
    let Facts { regions, operands, note, .. } = values[whole];
    Slice {
        layout: regions[piece].clone(),
        shape: values[operands[piece]].shape.into(),
        drift: note.drift(piece),
    }
}

/// Whether an overlay that must be stored is better stored a piece at a time. Pieces of one shape share
/// a kernel, which then computes each only where it goes.
pub(super) fn is_stored_by_pieces(values: &[Facts], overlay: &Facts) -> bool {
    let shape = |&piece: &ValueId| values[piece].shape;
    let is_even = overlay.operands.iter().all(|piece| shape(piece) == shape(&overlay.operands[0]));
    overlay.base().is_none() && (is_even || overlay.operands.len() > FEW_PARTS)
        || overlay.operands.len() > FEW_PARTS
}

impl Fuser<'_> {
    /// Has an assembly complete at `level`.
    pub(super) fn place_assembly(&mut self, index: ValueId, level: usize) -> StorageChoice {
        let value = &self.values[index];
        for &piece in &value.operands[..value.regions.len()] {
            self.demands[piece].stored_from = Some(level);
        }
        if let Some(base) = value.base() {
            self.note_update(Update { whole: index, base, level });
        }
        StorageChoice::OwnStep(level)
    }

    pub(super) fn note_update(&mut self, update: Update) {
        self.updates.insert(self.values[update.base].binding.unwrap_or(update.base), update);
    }

    /// The assembly that a value is stored in, if it is a piece of one that is stored by pieces.
    pub(super) fn whole_of(&self, index: ValueId) -> Option<ValueId> {
        let (whole, _) = self.values[index].piece_of?;
        matches!(self.demands[whole].storage, StorageChoice::OwnStep(_)).then_some(whole)
    }

    /// Stores a piece of `whole`, at `level` or higher, from the kernel that first computes its value.
    pub(super) fn place_piece(&mut self, index: ValueId, whole: ValueId, uses: &[usize], level: usize) {
        let value = &self.values[index];
        let others = self.demands[value.operands[0]].uses.clone();
        let others = if self.values[value.operands[0]].computes() { &others[..] } else { &[] };
        let first = others.iter().map(|&read| self.level(read)).max().filter(|&first| first >= level);
        let earliest = Vec::from_iter(
            others.iter().copied().filter(|&read| uses.is_empty() && Some(self.level(read)) == first),
        );
        let is_shared = earliest.len() > 1
            && (earliest.iter().any(|&read| self.uses[read].group != self.uses[earliest[0]].group)
                || !self.is_worth_repeating(&self.values[value.operands[0]], &earliest));
        let beside = earliest.iter().filter(|_| !is_shared).find_map(|&read| {
            let (group, at) = (self.uses[read].group, &self.uses[read].at);
            let axes = self.groups[group].covering(value.shape, at)?;
            self.storing_role(index, group, at, axes, axes).map(|_| (group, at.clone(), axes))
        });
        if let Some((group, at, axes)) = beside {
            let read = self.add_use(group, index, at, axes, Default::default());
            self.add_store(read, axes);
            self.compute(read, Role::Computed);
        } else if !self.try_storing_in_consumer(index, uses, Some(level)) {
            let before = uses.iter().map(|&read| self.level(read)).chain(first).max().map(|last| last + 1);
            self.store_apart(index, level.max(before.unwrap_or(0)));
        }
        if let Some(base) = self.values[whole].base() {
            let before = self.demands[index].store.map(|read| self.level(read) + 1);
            raise(&mut self.demands[base].stored_from, before);
        }
    }

    /// The highest level at which one of a value's sources is updated in place. A kernel that computed the
    /// value later would need a copy of that source.
    pub(super) fn level_of_overwriting(&self, value: &Facts) -> Option<usize> {
        let read = if value.is_reduction() { &self.values[value.operands[0]] } else { value };
        let level = |source: &usize| {
            self.updates.get(source).filter(|_| !self.values[*source].hold.is_held).map(|update| update.level)
        };
        let direct = value.operands.iter().filter_map(|&operand| self.values[operand].binding.as_ref());
        read.sources.iter().flatten().filter(|_| value.computes()).chain(direct).filter_map(level).max()
    }

    /// If `uses` of a view would keep its array from being updated in place: the level to store it at.
    pub(super) fn level_before_write(&self, index: ValueId, uses: &[usize]) -> Option<usize> {
        let (value, values) = (&self.values[index], self.values);
        let Form::View { map, .. } = &value.form else { return None };
        let Update { whole, base, level } = *self.updates.get(&value.binding?)?;
        let viewed = &values[value.operands[0]];
        let read = match viewed.form {
            Form::Leaf { layout, .. } => {
                let mut drift = viewed.note.drift(0);
                value
                    .note
                    .drifts
                    .iter()
                    .zip(&layout.strides)
                    .for_each(|(along, &stride)| drift.add(along, stride));
                Slice { layout: layout.viewed(map, value.shape.len()), shape: value.shape.into(), drift }
            }
            _ if value.operands[0] == base => {
                Slice::viewed(viewed.shape, map, value.shape, &value.note.drifts)
            }
            _ => return None,
        };
        if !is_small_part(value.len, values[whole].len) || values[base].hold.is_held {
            return None;
        }
        let mut is_safe =
            !self.demands[index].is_reachable && uses.iter().all(|&own| self.level(own) >= level);
        let mut least = level;
        for (piece, &id) in values[whole].operands[..values[whole].regions.len()].iter().enumerate() {
            let overlap = read.overlap(&region_of(values, whole, piece), values[whole].shape);
            let Some(store) = self.demands[id].store.filter(|_| overlap != Overlap::Disjoint) else {
                continue;
            };
            let is_in_step = |own: usize| {
                let (own, store) = (&self.uses[own], &self.uses[store]);
                overlap == Overlap::Same
                    && (own.group, &own.at, own.context) == (store.group, &store.at, store.context)
            };
            is_safe &= uses.iter().all(|&own| self.level(own) > self.level(store) || is_in_step(own));
            least = least.max(self.level(store) + 1);
        }
        (!is_safe).then_some(least)
    }
}
