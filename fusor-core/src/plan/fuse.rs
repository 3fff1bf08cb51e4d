//! The fuser, which decides for each value whether a kernel computes it on the way, or it is stored.
//!
//! In `(a * b).sum(..)` the product has one reader, so the sum's kernel computes it. In a stencil on
//! `a * b` it is read at five places, so it is stored once instead.
//!
//! One pass goes from the outputs to the inputs. When it reaches a value, all its readers have been
//! placed, so every use of it is known: which group reads it, and at which coordinates.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::arguments::{argument_bytes, own_argument_bytes};
use super::coordinates::{self, Coordinate, Coordinates, Variable};
use super::facts::{Facts, Form};
use super::group::{AxisSet, Fit, Group, ReducedAxes};
use super::keep::HeldValuePolicy;
use super::overlay::layers;
use super::pieces::{Update, is_stored_by_pieces};
use super::{Purpose, Request};
use crate::ir::{Op, Reading, Target};

/// A slice of this many elements is a stream of its own through the caches.
const LONG_PIECE: usize = 4096;
/// How many of the latest groups or uses are searched for a match, which keeps planning linear.
pub(super) const SEARCH_WINDOW: usize = 64;

/// How a group gets the value of a use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Loaded,
    Computed,
    Reduced(Fit),
}

impl Role {
    pub(super) fn adds_phase(self) -> bool {
        matches!(self, Self::Reduced(fit) if fit != Fit::Nested)
    }
}

/// A value as one group reads it at one place.
pub(super) struct Use {
    pub(super) value: usize,
    pub(super) group: usize,
    pub(super) at: Coordinates,
    /// The axes that its readers run over.
    pub(super) context: AxisSet,
    pub(super) path: Path,
    pub(super) role: Role,
    /// Unless it is loaded, the uses of the value's inputs.
    pub(super) inputs: SmallVec<[usize; 3]>,
}

/// What lies between a use and the stores that it serves.
#[derive(Clone, Copy, Default)]
pub(super) struct Path {
    /// The most reductions along the columns.
    phase: usize,
    /// The axes along which it shows at one position only, as a boundary line does.
    pub(super) thin: AxisSet,
}

/// Where a value's elements end up.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum StorageChoice {
    /// Nowhere new.
    #[default]
    Transient,
    /// A group stores it, or the task of an earlier result.
    Stored,
    /// A task stores it at this level, or its pieces are all stored by then.
    OwnStep(usize),
    /// A group stores it in its assembly.
    Piece,
    /// It is a reshape, and shares its stored input's buffer.
    Alias,
}

/// What is known of a value once its consumers are placed, and what is decided for it.
#[derive(Default)]
pub(super) struct Demand {
    pub(super) uses: Vec<usize>,
    /// It must be contiguous in memory, stored at this level or higher.
    pub(super) stored_from: Option<usize>,
    /// The same, but with any strides; and whether those must not be negative.
    strided_from: Option<usize>,
    must_rise: bool,
    /// Whether it, or a view of it, is held.
    pub(super) is_held: bool,
    /// Whether anything could still read it after the plan has run.
    pub(super) is_reachable: bool,
    /// Whether work after a cut will.
    is_due: bool,
    /// Whether the plan computes most of it.
    pub(super) is_computed_whole: bool,
    pub(super) storage: StorageChoice,
    /// The use that a group stores.
    pub(super) store: Option<usize>,
}

pub(super) struct Fusion {
    pub(super) groups: Vec<Group>,
    pub(super) uses: Vec<Use>,
    /// By value.
    pub(super) demands: Vec<Demand>,
    /// By value: where in the program it would best be computed.
    pub(super) positions: Vec<usize>,
}

pub(super) struct Fuser<'a> {
    pub(super) values: &'a [Facts<'a>],
    policy: HeldValuePolicy,
    pub(super) target: Target,
    pub(super) groups: Vec<Group>,
    pub(super) uses: Vec<Use>,
    pub(super) demands: Vec<Demand>,
    /// For the binding of an array that is updated, its first update so far.
    pub(super) updates: FxHashMap<usize, Update>,
    /// How many tasks have been placed.
    pub(super) tasks: usize,
}

/// Groups the values within a device's limits.
///
/// Midway, a group cannot tell which of its undecided inputs will be buffers, and most will not. So
/// they are counted only in a second try, if the first has ended with too many. A view that comes to be
/// stored is a buffer that even that count misses, so further tries leave more room.
pub(super) fn fuse(values: &[Facts], request: &Request, target: &Target) -> Fusion {
    let mut max_buffers = usize::MAX;
    loop {
        let fusion = fuse_within(values, request, Target { max_buffers, ..*target });
        let most = fusion.most_buffers(values);
        if most <= target.max_buffers || max_buffers == 0 {
            return fusion;
        }
        max_buffers = if max_buffers > target.max_buffers {
            target.max_buffers
        } else {
            max_buffers * target.max_buffers / most
        };
    }
}

impl Fusion {
    /// The most that one group binds.
    fn most_buffers(&self, values: &[Facts]) -> usize {
        let mut bound = Vec::from_iter(self.groups.iter().map(|group| group.written.clone()));
        for read in self.uses.iter().filter(|read| read.role == Role::Loaded) {
            let mut id = read.value;
            while self.demands[id].storage == StorageChoice::Alias {
                id = values[id].operands[0];
            }
            bound[read.group].insert(match (&values[id].form, values[id].piece_of) {
                (Form::Leaf { .. }, _) => values[id].binding.unwrap_or(id),
                (_, Some((whole, _))) if self.demands[id].storage == StorageChoice::Piece => whole,
                _ => id,
            });
        }
        bound.iter().map(|own| own.len()).max().unwrap_or(0)
    }
}

fn fuse_within(values: &[Facts], request: &Request, target: Target) -> Fusion {
    let demands = values.iter().map(|value| Demand {
        stored_from: (value.is_output && request.purpose != Purpose::Cut).then_some(0),
        is_due: value.is_output,
        is_held: value.hold.is_held,
        is_reachable: value.hold.is_held,
        ..Demand::default()
    });
    let ((groups, uses, updates), policy) = (Default::default(), HeldValuePolicy::new(request, &target));
    let mut fuser =
        Fuser { values, policy, target, groups, uses, demands: demands.collect(), updates, tasks: 0 };
    let positions = positions(values);
    let mut order = Vec::from_iter(0..values.len());
    order.sort_by_key(|&index| positions[index]);
    order.into_iter().rev().for_each(|index| fuser.place(index));
    Fusion { groups: fuser.groups, uses: fuser.uses, demands: fuser.demands, positions }
}

/// Where in the program each value is best computed. A part of a join belongs with its own operand, and a
/// constant where it is first read. Otherwise storing it would join a kernel from far away.
fn positions(values: &[Facts]) -> Vec<usize> {
    let is_constant = |id: usize| matches!(values[id].form, Form::Splat(_));
    let mut positions =
        Vec::from_iter((0..values.len()).map(|id| if is_constant(id) { usize::MAX } else { id }));
    for (id, value) in values.iter().enumerate() {
        if value.piece_of.is_some_and(|(whole, _)| values[whole].base().is_none()) && value.depth > 1 {
            positions[id] = positions[value.operands[0]];
        }
        // A base is read by the first piece.
        let first = value.operands[..value.regions.len()]
            .iter()
            .fold(positions[id], |first, &piece| first.min(positions[piece]));
        for &constant in value.operands.iter().filter(|&&operand| is_constant(operand)) {
            positions[constant] = positions[constant].min(first);
        }
    }
    positions
}

pub(super) fn raise(level: &mut Option<usize>, least: Option<usize>) {
    *level = (*level).max(least);
}

impl<'a> Fuser<'a> {
    fn place(&mut self, index: usize) {
        let (values, value) = (self.values, &self.values[index]);
        let uses = std::mem::take(&mut self.demands[index].uses);
        let Demand { mut stored_from, strided_from, must_rise, is_held, is_reachable, is_due, .. } =
            self.demands[index];
        let is_held_slice = value.hold.is_held && matches!(value.form, Form::View { is_reshape: false, .. });
        let is_kept = (is_due && self.policy.ends_cut(values, value))
            || (is_held_slice && self.policy.releases_much(values, value));
        raise(&mut stored_from, is_kept.then_some(0));
        if is_due && stored_from.is_some() {
            // What replaces an input is the first to be paid for by its buffer.
            self.policy.frees_enough(values, value);
        }
        let before_write = self.level_before_write(index, &uses);
        if stored_from.is_none() && before_write.is_none() && self.is_strided_view(value, must_rise) {
            raise(&mut self.demands[value.operands[0]].strided_from, strided_from);
            self.demands[value.operands[0]].must_rise |= must_rise;
        } else {
            raise(&mut stored_from, strided_from);
        }
        let before_uses = uses.iter().map(|&read| self.level(read) + 1).max();
        let before_updates = self.level_of_overwriting(value).map(|level| level + 1);
        let level =
            stored_from.max(before_uses).max(before_updates.filter(|_| value.base().is_none())).unwrap_or(0);
        let points = self.points(value, &uses);
        self.demands[index].is_computed_whole = value.computes() && points >= value.len.div_ceil(2);

        let storage = match (&value.form, self.whole_of(index)) {
            (Form::Leaf { .. }, _) => return,
            (_, Some(whole)) => {
                self.place_piece(index, whole, &uses, stored_from.unwrap_or(0));
                StorageChoice::Piece
            }
            (Form::Op(op @ Op::Task(_)), _) => self.place_task(index, op, level),
            (Form::Op(Op::Assemble(_)), _) => {
                let is_wanted = stored_from.max(before_uses).is_some()
                    || is_due
                    || (is_reachable && value.base().is_some());
                if is_wanted { self.place_assembly(index, level) } else { StorageChoice::Transient }
            }
            (&Form::LaterResult(first), _) => {
                raise(&mut self.demands[first].stored_from, Some(level));
                StorageChoice::Stored
            }
            (Form::Op(Op::Reshape), _) if stored_from.max(before_uses).is_none() => StorageChoice::Transient,
            (Form::Op(Op::Reshape), _) => self.alias(value, Some(level)),
            (Form::View { .. }, _) if before_write.is_some() => {
                self.store_apart(index, level.max(before_write.unwrap_or(0)))
            }
            // These are free to follow, so their uses never wait for a stored copy.
            (Form::Splat(_) | Form::Inline(_) | Form::View { .. } | Form::Op(Op::Iota), _) => {
                uses.iter().for_each(|&read| self.compute(read, Role::Computed));
                match stored_from {
                    None => StorageChoice::Transient,
                    Some(_) if value.is_reshape() => self.alias(value, stored_from),
                    Some(level) => self.store_apart(index, level),
                }
            }
            (Form::Op(_) | Form::Overlay(_), _) => {
                let is_wanted = stored_from.is_some()
                    || (is_reachable && self.policy.keeps(values, value, is_held, points));
                if !is_wanted && self.try_computing_in_place(index, &uses) {
                    StorageChoice::Transient
                } else if !value.regions.is_empty() && is_stored_by_pieces(values, value) {
                    self.place_assembly(index, level)
                } else if self.try_storing_in_consumer(index, &uses, stored_from) {
                    StorageChoice::Stored
                } else {
                    self.store_apart(index, level)
                }
            }
        };

        self.demands[index].storage = storage;
        match storage {
            StorageChoice::Transient | StorageChoice::Alias => {
                for &input in value.operands {
                    self.demands[input].is_reachable |= is_reachable;
                    self.demands[input].is_due |= is_due;
                    self.demands[input].is_held |= is_held && !value.computes();
                }
            }
            StorageChoice::OwnStep(level) if value.base().is_none() => self.note_result(value, level, None),
            StorageChoice::Stored => self.demands[index]
                .store
                .into_iter()
                .for_each(|read| self.note_result(value, self.level(read), Some(self.uses[read].group))),
            _ => {}
        }
    }

    pub(super) fn level(&self, read: usize) -> usize {
        self.groups[self.uses[read].group].level
    }

    /// Whether a matmul or a loop should read through this view, rather than from a copy of it.
    fn is_strided_view(&self, value: &Facts, must_rise: bool) -> bool {
        let Form::View { map, .. } = &value.form else { return false };
        let input = &self.values[value.operands[0]];
        let suits = match input.form {
            Form::Leaf { layout, .. } => {
                input.note.is_fixed() && layout.strides.iter().all(|&stride| stride >= 0 || !must_rise)
            }
            Form::Inline(_) => false,
            _ => value.len >= input.len || !input.computes(),
        };
        suits && value.note.is_fixed() && map.terms.iter().all(|term| term.step >= 0 || !must_rise)
    }

    fn alias(&mut self, value: &Facts, level: Option<usize>) -> StorageChoice {
        raise(&mut self.demands[value.operands[0]].stored_from, level);
        StorageChoice::Alias
    }

    fn place_task(&mut self, index: usize, op: &Op, level: usize) -> StorageChoice {
        let (values, before) = (self.values, Some(level + 1));
        self.tasks += 1;
        for (position, &operand) in values[index].operands.iter().enumerate() {
            match op.reading(position) {
                _ if values[operand].len == 0 => {}
                Reading::Argument | Reading::Fused => {}
                Reading::AsItIs if matches!(values[operand].form, Form::Splat(_)) => {}
                reading @ (Reading::Strided | Reading::AsItIs) => {
                    raise(&mut self.demands[operand].strided_from, before);
                    self.demands[operand].must_rise |= reading == Reading::Strided;
                }
                Reading::Dense => raise(&mut self.demands[operand].stored_from, before),
                Reading::Base(_) => {
                    raise(&mut self.demands[operand].stored_from, before);
                    self.note_update(Update { whole: index, base: operand, level: level + 1 });
                }
            }
        }
        StorageChoice::OwnStep(level)
    }

    /// Computes a value inside every group that uses it, if that is possible and pays.
    fn try_computing_in_place(&mut self, index: usize, uses: &[usize]) -> bool {
        let mut groups: SmallVec<[usize; 4]> = uses.iter().map(|&read| self.uses[read].group).collect();
        groups.sort_unstable();
        if !self.is_worth_repeating(&self.values[index], uses)
            || !groups.chunk_by(|a, b| a == b).all(|share| self.has_room(share[0], index, share.len(), false))
        {
            return false;
        }
        let Some(roles) = self.roles(index, uses) else { return false };
        uses.iter().zip(roles).for_each(|(&read, role)| self.compute(read, role));
        true
    }

    pub(super) fn roles(&self, index: usize, uses: &[usize]) -> Option<SmallVec<[Role; 4]>> {
        let role = |&read: &usize| {
            let Use { group, ref at, context, path: Path { phase, .. }, .. } = self.uses[read];
            let role = self.role(index, group, at, context)?;
            (!role.adds_phase() || self.takes_reduction(group, index, phase)).then_some(role)
        };
        uses.iter().map(role).collect()
    }

    /// Whether a group stays within its limits with `copies` of a value, which it perhaps `stores`.
    pub(super) fn has_room(&self, number: usize, index: usize, copies: usize, stores: bool) -> bool {
        let (group, value) = (&self.groups[number], &self.values[index]);
        let inputs = || value.operands.iter().map(|&input| &self.values[input]);
        let mut added: SmallVec<[usize; 4]> = inputs().filter_map(|input| input.binding).collect();
        added.retain(|binding| !group.frontier.contains(binding));
        added.sort_unstable();
        added.dedup();
        let written = usize::from(stores && !group.written.contains(&self.whole_of(index).unwrap_or(index)));
        let arguments = inputs().map(argument_bytes).sum::<usize>() + own_argument_bytes(value);
        group.buffers() - usize::from(group.frontier.contains(&index)) + added.len() + written
            <= self.target.max_buffers
            && group.cost + copies * value.own_cost.max(1) <= self.target.max_kernel_cost
            && group.argument_bytes + copies * arguments <= self.target.max_argument_bytes
            && !(stores && self.is_long_piece(index) && group.long_pieces >= self.target.max_long_pieces)
            && !self.would_wait_too_long(number, value)
            && self.level_of_overwriting(value).is_none_or(|level| level <= group.level || !value.computes())
    }

    pub(super) fn is_long_piece(&self, index: usize) -> bool {
        self.values[index].len >= LONG_PIECE
            && self.whole_of(index).is_some_and(|whole| self.values[whole].base().is_some())
    }

    /// How a group could compute a value `at` these coordinates, if it can.
    pub(super) fn role(
        &self,
        index: usize,
        group: usize,
        at: &[Coordinate],
        context: AxisSet,
    ) -> Option<Role> {
        let (value, group) = (&self.values[index], &self.groups[group]);
        let shifts = |axis: usize, start, len| at[axis].shifted(start, len, &group.extents);
        match value.form {
            Form::Op(Op::Reduce { .. }) => {
                group.fit(self.reduced(value), value.shape, at, context, &self.target).map(Role::Reduced)
            }
            Form::Op(&Op::Inside { axis, start, len }) => shifts(axis, start, len).map(|_| Role::Computed),
            Form::Op(&Op::Shifted { axis, rule, start }) => {
                let shifted = shifts(axis, start, self.values[value.operands[0]].shape[axis])?;
                shifted.suits(rule, &group.extents).then_some(Role::Computed)
            }
            Form::Overlay(ref blocks) => {
                layers(value, blocks, self.values, at, &group.extents).map(|_| Role::Computed)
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

    pub(super) fn add_use(
        &mut self,
        group: usize,
        value: usize,
        mut at: Coordinates,
        context: AxisSet,
        path: Path,
    ) -> usize {
        // Without needless masks, two readers of one element are seen to be such.
        for (coordinate, &extent) in at.iter_mut().zip(self.values[value].shape) {
            let plain = coordinate.unmasked(|_| true);
            if plain.is_within(extent, &self.groups[group].extents) {
                *coordinate = plain;
            }
        }
        let mut known = self.demands[value].uses.iter().rev().take(SEARCH_WINDOW);
        if let Some(&read) = known.find(|&&read| self.uses[read].group == group && self.uses[read].at == at) {
            let known = &mut self.uses[read];
            known.context = known.context.with(context);
            known.path = Path {
                phase: known.path.phase.max(path.phase),
                thin: AxisSet(known.path.thin.0 & path.thin.0),
            };
            return read;
        }
        // Further uses of an input mostly share its strides.
        let is_again = matches!(self.values[value].form, Form::Leaf { .. })
            && self.demands[value].uses.last().is_some_and(|&read| self.uses[read].group == group);
        self.groups[group].frontier.extend(self.values[value].binding);
        self.groups[group].argument_bytes += if is_again { 4 } else { argument_bytes(&self.values[value]) };
        self.uses.push(Use { value, group, at, context, path, role: Role::Loaded, inputs: SmallVec::new() });
        self.demands[value].uses.push(self.uses.len() - 1);
        self.uses.len() - 1
    }

    /// Has a use computed by its group, which then uses the value's inputs.
    pub(super) fn compute(&mut self, read: usize, role: Role) {
        let Use { value: index, group, mut context, mut path, .. } = self.uses[read];
        let (values, mut at) = (self.values, self.uses[read].at.clone());
        let value = &values[index];
        self.groups[group].frontier.remove(&index);
        self.groups[group].cost += value.own_cost.max(usize::from(value.computes()));
        self.groups[group].argument_bytes += own_argument_bytes(value);

        if role.adds_phase() {
            self.groups[group].reductions.push((path.phase, values[value.operands[0]].latest_source));
            path.phase += 1;
        }
        let mut inputs = SmallVec::new();
        if let Form::Overlay(blocks) = &value.form {
            let layers = layers(value, blocks, values, &at, &self.groups[group].extents);
            for layer in layers.expect("its role was checked") {
                let lines = layer.masks.iter().filter(|(_, range)| range.len == 1);
                let thin = lines.fold(path.thin, |thin, &(axis, _)| thin.with(AxisSet(1 << axis)));
                inputs.push(self.add_use(
                    group,
                    value.operands[layer.operand],
                    layer.at,
                    context,
                    Path { thin, ..path },
                ));
            }
            (self.uses[read].role, self.uses[read].inputs) = (role, inputs);
            return;
        }
        for (position, &input) in value.operands.iter().enumerate() {
            let shape = values[input].shape;
            match (&value.form, role) {
                (Form::View { map, .. }, _) => at = coordinates::through(&at, map, &value.note.drifts),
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
            inputs.push(self.add_use(group, input, coordinates::broadcast(&at, shape), context, path));
        }
        (self.uses[read].role, self.uses[read].inputs) = (role, inputs);
    }
}
