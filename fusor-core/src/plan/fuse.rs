//! The fuser, which decides for each value whether a kernel computes it on the way, or it is stored.
//!
//! In `(a * b).sum(..)` the product has one reader, so the sum's kernel computes it. In a stencil on
//! `a * b` it is read at five places, so it is stored once instead.
//!
//! One pass goes from the outputs to the inputs. When it reaches a value, all its readers have been
//! placed, so every use of it is known: which group reads it, and at which coordinates.

use smallvec::SmallVec;

use super::coordinates::{self, Coordinate, Coordinates, Variable};
use super::facts::{Facts, Form};
use super::group::{AxisSet, Fit, Group, GroupStore, ReducedAxes};
use super::keep::HeldValuePolicy;
use crate::ir::{MapOp, Op, Reading, Target, ValueId};

/// How many of the latest groups or uses are searched for a match, which keeps planning linear.
const SEARCH_WINDOW: usize = 64;

/// How a group gets the value of a use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Loaded,
    Computed,
    Reduced(Fit),
}

/// A value as one group reads it at one place.
pub(super) struct Use {
    pub(super) value: usize,
    pub(super) group: usize,
    pub(super) at: Coordinates,
    /// The axes that its readers run over.
    context: AxisSet,
    pub(super) role: Role,
    /// Unless it is loaded, the uses of the value's inputs.
    pub(super) inputs: SmallVec<[usize; 3]>,
}

/// Where a value's elements end up.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum StorageChoice {
    /// Nowhere new.
    #[default]
    Transient,
    /// A group stores it, or the task of an earlier result.
    Stored,
    /// A step of its own stores it, at this level.
    OwnTask(usize),
    /// It is a reshape, and shares its stored input's buffer.
    Alias,
}

/// What is known of a value once its consumers are placed, and what is decided for it.
#[derive(Default)]
pub(super) struct Demand {
    uses: Vec<usize>,
    /// It must be contiguous in memory, stored at this level or higher.
    stored_from: Option<usize>,
    /// The same, but with any strides that are not negative.
    strided_from: Option<usize>,
    /// Whether it, or a view of it, is held.
    pub(super) is_held: bool,
    /// Whether anything could still read it after the plan has run.
    pub(super) is_reachable: bool,
    pub(super) storage: StorageChoice,
}

pub(super) struct Fusion {
    pub(super) groups: Vec<Group>,
    pub(super) uses: Vec<Use>,
    /// By value.
    pub(super) demands: Vec<Demand>,
}

struct Fuser<'a> {
    values: &'a [Facts<'a>],
    policy: HeldValuePolicy,
    target: Target,
    groups: Vec<Group>,
    uses: Vec<Use>,
    demands: Vec<Demand>,
}

/// Groups the values within a device's limits.
///
/// Midway, a group cannot tell which of its undecided inputs will be buffers, and most will not. So
/// they are counted only in a second try, if the first has ended with too many.
pub(super) fn fuse(values: &[Facts], policy: HeldValuePolicy, target: &Target) -> Fusion {
    let hopeful = fuse_within(values, policy.clone(), Target { max_buffers: usize::MAX, ..*target });
    if hopeful.groups.iter().all(|group| group.buffers() <= target.max_buffers) {
        return hopeful;
    }
    fuse_within(values, policy, *target)
}

fn fuse_within(values: &[Facts], policy: HeldValuePolicy, target: Target) -> Fusion {
    let demands = values.iter().map(|value| Demand {
        stored_from: value.is_output.then_some(0),
        is_held: value.hold.is_held,
        is_reachable: value.hold.is_held,
        ..Demand::default()
    });
    let (groups, uses) = Default::default();
    let mut fuser = Fuser { values, policy, target, groups, uses, demands: demands.collect() };
    // A constant is placed straight after its first reader, so that storing it joins no far earlier kernel.
    let mut first_readers = Vec::from_iter(0..values.len());
    for (reader, value) in values.iter().enumerate().rev() {
        let constants =
            value.operands.iter().filter(|&&operand| matches!(values[operand].form, Form::Splat(_)));
        constants.for_each(|&constant| first_readers[constant] = reader);
    }
    let mut order = Vec::from_iter(0..values.len());
    order.sort_by_key(|&index| first_readers[index]);
    order.into_iter().rev().for_each(|index| fuser.place(index));
    Fusion { groups: fuser.groups, uses: fuser.uses, demands: fuser.demands }
}

fn raise(level: &mut Option<usize>, least: Option<usize>) {
    *level = (*level).max(least);
}

impl<'a> Fuser<'a> {
    fn place(&mut self, index: usize) {
        let value = &self.values[index];
        let uses = std::mem::take(&mut self.demands[index].uses);
        let Demand { mut stored_from, strided_from, is_held, is_reachable, .. } = self.demands[index];
        if stored_from.is_none() && self.is_strided_view(value) {
            raise(&mut self.demands[value.operands[0]].strided_from, strided_from);
        } else {
            raise(&mut stored_from, strided_from);
        }
        let before_uses = uses.iter().map(|&read| self.level(read) + 1).max();

        let storage = match &value.form {
            Form::Leaf { .. } => return,
            Form::Op(op) if op.needs_own_task() => {
                self.place_task(index, op, stored_from.max(before_uses).unwrap_or(0))
            }
            &Form::LaterResult(first) => {
                raise(&mut self.demands[first].stored_from, stored_from.max(before_uses));
                StorageChoice::Stored
            }
            Form::Op(Op::Reshape) => self.alias(value, stored_from.max(before_uses)),
            // These are free to follow, so their uses never wait for a stored copy.
            Form::Splat(_) | Form::Inline(_) | Form::View { .. } | Form::Op(Op::Iota) => {
                uses.iter().for_each(|&read| self.compute(read, Role::Computed));
                match stored_from {
                    None => StorageChoice::Transient,
                    Some(_) if value.is_reshape() => self.alias(value, stored_from),
                    Some(level) => self.store_apart(index, level),
                }
            }
            Form::Op(_) => {
                let is_wanted =
                    stored_from.is_some() || (is_reachable && self.policy.keeps(self.values, value, is_held));
                if !is_wanted && self.try_computing_in_place(index, &uses) {
                    StorageChoice::Transient
                } else if self.try_storing_in_consumer(index, &uses, stored_from) {
                    StorageChoice::Stored
                } else {
                    self.store_apart(index, stored_from.max(before_uses).unwrap_or(0))
                }
            }
        };

        self.demands[index].storage = storage;
        if matches!(storage, StorageChoice::Transient | StorageChoice::Alias) {
            for &input in value.operands {
                self.demands[input].is_reachable |= is_reachable;
                self.demands[input].is_held |= is_held && !value.computes();
            }
        }
    }

    fn level(&self, read: usize) -> usize {
        self.groups[self.uses[read].group].level
    }

    /// Whether a matmul should read through this view, rather than from a copy of it.
    fn is_strided_view(&self, value: &Facts) -> bool {
        let Form::View { map, .. } = &value.form else { return false };
        let input = &self.values[value.operands[0]];
        map.terms.iter().all(|term| term.step >= 0) && (value.len >= input.len || !input.computes())
    }

    fn alias(&mut self, value: &Facts, level: Option<usize>) -> StorageChoice {
        raise(&mut self.demands[value.operands[0]].stored_from, level);
        StorageChoice::Alias
    }

    fn place_task(&mut self, index: usize, op: &Op, level: usize) -> StorageChoice {
        let (values, before) = (self.values, Some(level + 1));
        for (position, &operand) in values[index].operands.iter().enumerate() {
            match op.reading(position) {
                _ if values[operand].len == 0 => {}
                Reading::Argument => {}
                Reading::Strided => raise(&mut self.demands[operand].strided_from, before),
                Reading::Dense | Reading::Base(_) => raise(&mut self.demands[operand].stored_from, before),
                Reading::Fused => {
                    if self.is_stored_before_writing(&values[operand], &values[index]) {
                        raise(&mut self.demands[operand].stored_from, before);
                    }
                    self.groups.push(Group {
                        piece: Some((index, position)),
                        ..Group::over(values[operand].shape, level)
                    });
                    let group = self.groups.len() - 1;
                    self.add_store(group, operand, self.groups[group].rows);
                }
            }
        }
        StorageChoice::OwnTask(level)
    }

    /// In `a[0] = a[1] * 2`, storing the small new row first lets `a` be updated in place.
    fn is_stored_before_writing(&self, piece: &Facts, whole: &Facts) -> bool {
        let (Form::Op(Op::Map(MapOp::Copy)), Form::Op(Op::Assemble(regions))) = (&piece.form, &whole.form)
        else {
            return false;
        };
        let may_read = |base: &ValueId| match (&piece.sources, self.values[*base].binding) {
            (Some(sources), Some(base)) => sources.contains(&base),
            (sources, _) => sources.as_ref().is_none_or(|sources| !sources.is_empty()),
        };
        piece.len * 4 <= whole.len && whole.operands.get(regions.len()).is_some_and(may_read)
    }

    /// Computes a value inside every group that uses it, if that is possible and pays.
    fn try_computing_in_place(&mut self, index: usize, uses: &[usize]) -> bool {
        let value = &self.values[index];
        let mut groups: SmallVec<[usize; 4]> = uses.iter().map(|&read| self.uses[read].group).collect();
        groups.sort_unstable();
        let shares = || groups.chunk_by(|a, b| a == b);
        if !self.is_worth_repeating(value, uses, shares().count())
            || !shares().all(|share| self.has_room(share[0], index, share.len(), 0))
        {
            return false;
        }
        let roles = uses
            .iter()
            .map(|&read| &self.uses[read])
            .map(|read| self.role(index, read.group, &read.at, read.context));
        let Some(roles) = roles.collect::<Option<SmallVec<[Role; 4]>>>() else { return false };
        uses.iter().zip(roles).for_each(|(&read, role)| self.compute(read, role));
        true
    }

    fn is_worth_repeating(&self, value: &Facts, uses: &[usize], groups: usize) -> bool {
        if matches!(value.form, Form::Op(Op::Reduce { .. })) {
            return uses.len() == 1;
        }
        if !value.computes() || value.cost == 0 {
            return true;
        }
        let is_cheap = value.cost <= self.target.recomputed_cost;
        // One group reads it at several places, as a stencil does.
        if uses.len() > groups && !(value.is_oversized() && is_cheap) {
            return false;
        }
        if groups > 1 && !value.is_oversized() {
            let sources = value.sources.iter().flatten().map(|&source| self.values[source].bytes_read());
            let rereads_less = (groups - 1) * sources.sum::<usize>() <= groups * value.bytes();
            if !is_cheap || !(value.len == 1 || (value.sources.is_some() && rereads_less)) {
                return false;
            }
        }
        let is_broadcast = uses
            .iter()
            .map(|&read| &self.uses[read])
            .any(|read| self.groups[read.group].size(read.context) >= self.target.many_copies * value.len);
        // Backends compute a per-row or uniform value once for many elements.
        let is_hoisted = value.follows_reduction || value.len == 1;
        !is_broadcast
            || value.cost
                <= if is_hoisted { 2 * self.target.recomputed_cost } else { self.target.broadcast_cost }
    }

    /// Whether a group stays within its limits with `copies` of a value and `stores` more stores.
    fn has_room(&self, group: usize, index: usize, copies: usize, stores: usize) -> bool {
        let (group, value) = (&self.groups[group], &self.values[index]);
        let inputs = || value.operands.iter().map(|&input| &self.values[input]);
        let mut added: SmallVec<[usize; 4]> = inputs().filter_map(|input| input.binding).collect();
        added.retain(|binding| !group.frontier.contains(binding));
        added.sort_unstable();
        added.dedup();
        group.buffers() - usize::from(group.frontier.contains(&index)) + added.len() + stores
            <= self.target.max_buffers
            && group.cost + copies * value.own_cost().max(1) <= self.target.max_kernel_cost
            && group.argument_bytes + copies * inputs().map(argument_bytes).sum::<usize>()
                <= self.target.max_argument_bytes
    }

    /// How a group could compute a value `at` these coordinates, if it can.
    fn role(&self, index: usize, group: usize, at: &[Coordinate], context: AxisSet) -> Option<Role> {
        let (value, group) = (&self.values[index], &self.groups[group]);
        let shifts =
            |axis: usize, start, len| at[axis].shifted(start, len, &group.extents).map(|_| Role::Computed);
        match value.form {
            Form::Op(Op::Reduce { .. }) => {
                group.fit(self.reduced(value), value.shape, at, context, &self.target).map(Role::Reduced)
            }
            Form::Op(&Op::Inside { axis, start, len }) => shifts(axis, start, len),
            Form::Op(&Op::Shifted { axis, start, .. }) => {
                shifts(axis, start, self.values[value.operands[0]].shape[axis])
            }
            // A load has one computed index.
            Form::Op(&Op::Gather { axis }) => {
                (0..at.len()).all(|other| other == axis || !at[other].is_indirect()).then_some(Role::Computed)
            }
            _ => Some(Role::Computed),
        }
    }

    fn reduced(&self, value: &Facts) -> ReducedAxes<'a> {
        let Form::Op(&Op::Reduce { axes, .. }) = value.form else {
            unreachable!("only a reduction has a fit")
        };
        ReducedAxes { shape: self.values[value.operands[0]].shape, axes: AxisSet(axes) }
    }

    /// Has the earliest group that uses a value compute it and store it for the others.
    fn try_storing_in_consumer(&mut self, index: usize, uses: &[usize], stored_from: Option<usize>) -> bool {
        let earliest = uses.iter().map(|&read| self.level(read)).max();
        let mut first_uses = uses.iter().filter(|&&read| Some(self.level(read)) == earliest);
        let (Some(&read), None) = (first_uses.next(), first_uses.next()) else { return false };
        let Use { group, ref at, context, .. } = self.uses[read];
        let axes =
            self.groups[group].covering(self.values[index].shape, at).filter(|_| stored_from <= earliest);
        let Some((axes, role)) =
            axes.and_then(|axes| Some((axes, self.storing_role(index, group, at, context, axes)?)))
        else {
            return false;
        };
        self.groups[group].stores.push(GroupStore { read, axes });
        self.compute(read, role);
        true
    }

    /// As [`Self::role`], if the group can also store the value, which has these `axes`.
    fn storing_role(
        &self,
        index: usize,
        group: usize,
        at: &[Coordinate],
        context: AxisSet,
        axes: AxisSet,
    ) -> Option<Role> {
        let role = self.role(index, group, at, context).filter(|_| self.has_room(group, index, 1, 1))?;
        let becomes_rows =
            matches!(role, Role::Reduced(Fit::RowsToColumns(_))) && self.groups[group].piece.is_none();
        (becomes_rows || self.groups[group].can_store(axes)).then_some(role)
    }

    /// Stores a value at `level` or higher: with siblings on the same domain, or in a new group.
    fn store_apart(&mut self, index: usize, level: usize) -> StorageChoice {
        let shape = self.values[index].shape;
        let recent = (self.groups.len().saturating_sub(SEARCH_WINDOW)..self.groups.len()).rev();
        let siblings = recent.filter(|&group| self.groups[group].level >= level).filter_map(|group| {
            let axes = self.groups[group].prefix(shape)?;
            let role = self.storing_role(index, group, &self.whole(group, index, axes), axes, axes)?;
            (role != Role::Reduced(Fit::Nested)).then_some((group, axes, role))
        });
        let sibling = siblings.min_by_key(|&(group, ..)| self.groups[group].level);
        let (group, axes, role) = sibling.unwrap_or_else(|| {
            self.groups.push(Group::over(shape, level));
            let group = self.groups.len() - 1;
            let is_reduction = matches!(self.values[index].form, Form::Op(Op::Reduce { .. }));
            (
                group,
                self.groups[group].rows,
                if is_reduction { Role::Reduced(Fit::Extend) } else { Role::Computed },
            )
        });
        let read = self.add_store(group, index, axes);
        self.compute(read, role);
        StorageChoice::Stored
    }

    /// The coordinates that cover a value along these axes of a group, rows first.
    fn whole(&self, group: usize, index: usize, axes: AxisSet) -> Coordinates {
        let Group { rows, columns, .. } = self.groups[group];
        let order = rows.iter().chain(columns.iter()).filter(|&axis| axes.meets(AxisSet(1 << axis)));
        coordinates::along(self.values[index].shape, order)
    }

    fn add_store(&mut self, group: usize, index: usize, axes: AxisSet) -> usize {
        let read = self.add_use(group, index, self.whole(group, index, axes), axes);
        self.groups[group].stores.push(GroupStore { read, axes });
        read
    }

    fn add_use(&mut self, group: usize, value: usize, at: Coordinates, context: AxisSet) -> usize {
        let mut known = self.demands[value].uses.iter().rev().take(SEARCH_WINDOW);
        if let Some(&read) = known.find(|&&read| self.uses[read].group == group && self.uses[read].at == at) {
            self.uses[read].context = self.uses[read].context.with(context);
            return read;
        }
        self.groups[group].frontier.extend(self.values[value].binding);
        self.groups[group].argument_bytes += argument_bytes(&self.values[value]);
        self.uses.push(Use { value, group, at, context, role: Role::Loaded, inputs: SmallVec::new() });
        self.demands[value].uses.push(self.uses.len() - 1);
        self.uses.len() - 1
    }

    /// Has a use computed by its group, which then uses the value's inputs.
    fn compute(&mut self, read: usize, role: Role) {
        let Use { value: index, group, mut context, .. } = self.uses[read];
        let (values, mut at) = (self.values, self.uses[read].at.clone());
        let value = &values[index];
        self.groups[group].frontier.remove(&index);
        self.groups[group].cost += value.own_cost().max(usize::from(value.computes()));

        let mut inputs = SmallVec::new();
        for (position, &input) in value.operands.iter().enumerate() {
            let shape = values[input].shape;
            match (&value.form, role) {
                (Form::View { map, .. }, _) => at = coordinates::through(&at, map),
                (&Form::Op(&Op::Shifted { axis, rule, start }), _) => {
                    let shifted = at[axis].shifted(start, shape[axis], &self.groups[group].extents);
                    at[axis] = shifted.expect("its role was checked").brought_inside(rule);
                }
                (&Form::Op(&Op::Gather { axis }), _) if position == 1 => {
                    at[axis] = Coordinate::of(Variable::Position { of: inputs[0], len: shape[axis] });
                }
                (_, Role::Reduced(fit)) => {
                    let reduced = self.reduced(value);
                    let along = self.groups[group].admit(fit, reduced);
                    for (own, axis) in reduced.axes.iter().zip(along.iter()) {
                        at[own] = Coordinate::of(Variable::Axis(axis));
                    }
                    context = context.with(along);
                }
                _ => {}
            }
            inputs.push(self.add_use(group, input, coordinates::broadcast(&at, shape), context));
        }
        (self.uses[read].role, self.uses[read].inputs) = (role, inputs);
    }
}

/// An estimate of the kernel arguments that one use of a value adds.
fn argument_bytes(value: &Facts) -> usize {
    match value.form {
        Form::Splat(_) => value.dtype.size().max(4),
        Form::Inline(_) => value.len * value.dtype.size().max(4),
        _ if value.computes() => 0,
        _ => 4 * (1 + value.shape.iter().filter(|&&extent| extent != 1).count()),
    }
}
