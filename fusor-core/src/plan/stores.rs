//! Which group stores a value that must be in memory.
//!
//! Best is the first group that reads it, which has it in a register anyway. Next comes a group over the same
//! elements, and last a new one.

use smallvec::SmallVec;

use super::coordinates::{self, Coordinate, Coordinates};
use super::fuse::{Fuser, Path, Role, SEARCH_WINDOW, StorageChoice, Use};
use super::group::{AxisSet, Fit, Group, GroupStore};

impl Fuser<'_> {
    /// Has the earliest group that uses a value compute it and store it for the others.
    pub(super) fn try_storing_in_consumer(
        &mut self,
        index: usize,
        uses: &[usize],
        stored_from: Option<usize>,
    ) -> bool {
        let (value, earliest) = (&self.values[index], uses.iter().map(|&read| self.level(read)).max());
        let first: SmallVec<[usize; 4]> =
            uses.iter().copied().filter(|&read| Some(self.level(read)) == earliest).collect();
        let Some(group) =
            first.first().map(|&read| self.uses[read].group).filter(|_| stored_from <= earliest)
        else {
            return false;
        };
        let is_temporary = !self.demands[index].is_reachable && value.piece_of.is_none();
        if first.iter().any(|&read| self.uses[read].group != group)
            || (is_temporary && !self.takes_temporary(group, value))
        {
            return false;
        }
        let may_repeat =
            self.is_worth_repeating(value, &first) && self.has_room(group, index, first.len(), true);
        let storing = first.iter().find_map(|&read| {
            let Use { ref at, context, .. } = self.uses[read];
            let axes = self.groups[group].covering(value.shape, at)?;
            self.storing_role(index, group, at, context, axes).map(|_| (read, axes))
        });
        let (Some((read, axes)), Some(roles)) =
            (storing.filter(|_| first.len() == 1 || may_repeat), self.roles(index, &first))
        else {
            return false;
        };
        self.add_store(read, axes);
        first.iter().zip(roles).for_each(|(&read, role)| self.compute(read, role));
        true
    }

    /// As [`Self::role`], if the group can also store the value, which has these `axes`.
    pub(super) fn storing_role(
        &self,
        index: usize,
        group: usize,
        at: &[Coordinate],
        context: AxisSet,
        axes: AxisSet,
    ) -> Option<Role> {
        let role = self.role(index, group, at, context).filter(|_| self.has_room(group, index, 1, true))?;
        let becomes_rows = matches!(role, Role::Reduced(Fit::RowsToColumns(_)));
        (becomes_rows || self.groups[group].can_store(axes)).then_some(role)
    }

    /// Stores a value at `level` or higher: with siblings on the same domain, or in a new group.
    pub(super) fn store_apart(&mut self, index: usize, level: usize) -> StorageChoice {
        let shape = self.values[index].shape;
        let neighbours = self.neighbours(&self.values[index]);
        let recent = (self.groups.len().saturating_sub(SEARCH_WINDOW)..self.groups.len()).rev();
        let siblings = recent.filter(|&group| self.groups[group].level >= level).filter_map(|group| {
            let axes = self.groups[group].prefix(shape)?;
            let role = self.storing_role(index, group, &self.whole(group, index, axes), axes, axes)?;
            let suits = role != Role::Reduced(Fit::Nested)
                && self.takes_sibling(group, index)
                && (!role.adds_phase() || self.takes_reduction(group, index, 0));
            suits.then_some((group, axes, role))
        });
        let sibling =
            siblings.min_by_key(|&(group, ..)| (!neighbours.contains(&group), self.groups[group].level));
        let (group, axes, role) = sibling.unwrap_or_else(|| {
            // Just before the others that read its operand, a reduction's kernel can compute and store that.
            let first = neighbours.iter().map(|&group| self.groups[group].level + 1).max();
            let level = level.max(first.filter(|_| self.values[index].is_reduction()).unwrap_or(0));
            self.groups.push(Group { later_tasks: self.tasks, ..Group::over(shape, level) });
            let group = self.groups.len() - 1;
            let is_reduction = self.values[index].is_reduction();
            (
                group,
                self.groups[group].rows,
                if is_reduction { Role::Reduced(Fit::Extend) } else { Role::Computed },
            )
        });
        let read = self.add_use(group, index, self.whole(group, index, axes), axes, Path::default());
        self.add_store(read, axes);
        self.compute(read, role);
        StorageChoice::Stored
    }

    /// The coordinates that cover a value along these axes of a group, rows first.
    fn whole(&self, group: usize, index: usize, axes: AxisSet) -> Coordinates {
        let Group { rows, columns, .. } = self.groups[group];
        let order = rows.iter().chain(columns.iter()).filter(|&axis| axes.meets(AxisSet(1 << axis)));
        coordinates::along(self.values[index].shape, order)
    }

    pub(super) fn add_store(&mut self, read: usize, axes: AxisSet) {
        let Use { value: index, group, .. } = self.uses[read];
        let (written, is_long) = (self.whole_of(index).unwrap_or(index), self.is_long_piece(index));
        let group = &mut self.groups[group];
        group.stores.push(GroupStore { read, axes });
        group.written.insert(written);
        group.largest_store = group.largest_store.max(self.values[index].len);
        group.long_pieces += usize::from(is_long);
        group.argument_bytes += 4;
        self.demands[index].store = Some(read);
    }
}
