//! The fuser: one pass over the graph, from the roots to the leaves.
//!
//! When the pass reaches a vertex, all its consumers have been placed, so every use of it is known:
//! which group reads it, and at which coordinates. It is then either computed inside each of those
//! groups, which passes the uses on to its inputs, or stored by one group and loaded by the rest.

use smallvec::SmallVec;

use super::coordinates::{self, Coordinate, Coordinates, Variable};
use super::group::{Axes, Fit, Group, Reduced, Target};
use super::keep::HeldValuePolicy;
use super::vertex::{Form, Vertex};
use crate::graph::{MapOp, Op};
use crate::runtime::Limits;

/// Bounds a kernel's size, and so its compile time and registers.
const MAX_GROUP_COST: usize = 400;
/// OpenCL promises only 1,024 bytes of arguments, of which buffers and a kernel's tiling take theirs.
const MAX_ARGUMENT_BYTES: usize = 640;
/// A value that costs more is stored rather than computed by several groups.
const RECOMPUTED_COST: usize = 24;
/// A value that costs more is stored rather than computed for each of many broadcast copies.
const BROADCAST_COST: usize = 4;
const MANY_COPIES: usize = 4;
/// How many of the latest groups or uses are searched for a match, which keeps planning linear.
const SEARCH_WINDOW: usize = 64;

/// How a group gets the value of a use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Loaded,
    Computed,
    Reduced(Fit),
}

/// A vertex as one group reads it at one place.
pub(super) struct Use {
    pub(super) vertex: usize,
    pub(super) group: usize,
    pub(super) at: Coordinates,
    /// The axes that its readers run over.
    context: Axes,
    pub(super) role: Role,
    /// Unless it is loaded, the uses of the vertex's inputs.
    pub(super) inputs: SmallVec<[usize; 3]>,
}

/// Where a vertex's elements end up.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum StorageChoice {
    /// Nowhere new.
    #[default]
    Transient,
    /// A group stores it.
    Stored,
    /// A step of its own stores it, at this level.
    Heavy(usize),
    /// It is a reshape, and shares its stored input's buffer.
    Alias,
}

/// What is known of a vertex once its consumers are placed, and what is decided for it.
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
    /// By vertex.
    pub(super) demands: Vec<Demand>,
}

struct Fuser<'a> {
    vertices: &'a [Vertex],
    policy: HeldValuePolicy,
    max_buffers: usize,
    groups: Vec<Group>,
    uses: Vec<Use>,
    demands: Vec<Demand>,
}

/// Groups the vertices within a device's limits.
///
/// Midway, a group cannot tell which of its undecided inputs will be buffers, and most will not. So
/// they are counted only in a second try, if the first has ended with too many.
pub(super) fn fuse(vertices: &[Vertex], policy: HeldValuePolicy, limits: Limits) -> Fusion {
    let hopeful = fuse_within(vertices, policy.clone(), usize::MAX);
    if hopeful.groups.iter().all(|group| group.buffers() <= limits.max_buffers) {
        return hopeful;
    }
    fuse_within(vertices, policy, limits.max_buffers)
}

fn fuse_within(vertices: &[Vertex], policy: HeldValuePolicy, max_buffers: usize) -> Fusion {
    let demands = vertices.iter().map(|vertex| Demand {
        stored_from: vertex.is_root.then_some(0),
        is_held: vertex.is_held,
        is_reachable: vertex.is_held,
        ..Demand::default()
    });
    let (groups, uses) = Default::default();
    let mut fuser = Fuser { vertices, policy, max_buffers, groups, uses, demands: demands.collect() };
    for index in (0..vertices.len()).rev() {
        fuser.place(index);
    }
    Fusion { groups: fuser.groups, uses: fuser.uses, demands: fuser.demands }
}

fn raise(level: &mut Option<usize>, least: Option<usize>) {
    *level = (*level).max(least);
}

impl<'a> Fuser<'a> {
    fn place(&mut self, index: usize) {
        let vertex = &self.vertices[index];
        let uses = std::mem::take(&mut self.demands[index].uses);
        let Demand { mut stored_from, strided_from, is_held, is_reachable, .. } = self.demands[index];
        if stored_from.is_none() && self.is_strided_view(vertex) {
            raise(&mut self.demands[vertex.inputs[0]].strided_from, strided_from);
        } else {
            raise(&mut stored_from, strided_from);
        }
        let before_uses = uses.iter().map(|&read| self.level(read) + 1).max();

        let storage = match &vertex.form {
            Form::Leaf { .. } => return,
            Form::Op(kind) if kind.needs_own_task() => {
                self.place_heavy(index, kind, stored_from.max(before_uses).unwrap_or(0))
            }
            Form::Op(Op::Reshape) => self.alias(vertex, stored_from.max(before_uses)),
            // These are free to follow, so their uses never wait for a stored copy.
            Form::Splat(_) | Form::Inline(_) | Form::View { .. } | Form::Op(Op::Iota) => {
                uses.iter().for_each(|&read| self.compute(read, Role::Computed));
                match stored_from {
                    None => StorageChoice::Transient,
                    Some(_) if vertex.is_reshape() => self.alias(vertex, stored_from),
                    Some(level) => self.store_apart(index, level),
                }
            }
            Form::Op(_) => {
                let is_wanted = stored_from.is_some()
                    || (is_reachable && self.policy.keeps(self.vertices, vertex, is_held));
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
            for &input in &vertex.inputs {
                self.demands[input].is_reachable |= is_reachable;
                self.demands[input].is_held |= is_held && !vertex.computes();
            }
        }
    }

    fn level(&self, read: usize) -> usize {
        self.groups[self.uses[read].group].level
    }

    /// Whether a matmul should read through this view, rather than from a copy of it.
    fn is_strided_view(&self, vertex: &Vertex) -> bool {
        let Form::View { map, .. } = &vertex.form else { return false };
        let input = &self.vertices[vertex.inputs[0]];
        map.terms.iter().all(|term| term.step >= 0) && (vertex.len >= input.len || !input.computes())
    }

    fn alias(&mut self, vertex: &Vertex, level: Option<usize>) -> StorageChoice {
        raise(&mut self.demands[vertex.inputs[0]].stored_from, level);
        StorageChoice::Alias
    }

    fn place_heavy(&mut self, index: usize, kind: &Op, level: usize) -> StorageChoice {
        let vertex = &self.vertices[index];
        let pieces = if let Op::Assemble(regions) = kind { regions.len() } else { 0 };
        for &input in &vertex.inputs[pieces..] {
            let demand = &mut self.demands[input];
            let from = if *kind == Op::Matmul { &mut demand.strided_from } else { &mut demand.stored_from };
            raise(from, Some(level + 1));
        }
        for (piece, &input) in vertex.inputs[..pieces].iter().enumerate() {
            let value = &self.vertices[input];
            // Storing a small value that reads the base lets the base be updated in place.
            if let Some(&base) = vertex.inputs.get(pieces)
                && matches!(value.form, Form::Op(Op::Map(MapOp::Copy)))
                && value.len * 4 <= vertex.len
                && value
                    .sources
                    .as_ref()
                    .zip(self.vertices[base].binding)
                    .is_none_or(|(all, base)| all.contains(&base))
                && value.sources.as_ref().is_none_or(|all| !all.is_empty())
            {
                raise(&mut self.demands[input].stored_from, Some(level + 1));
            }
            self.groups.push(Group { piece: Some((index, piece)), ..Group::over(&value.shape, level) });
            let group = self.groups.len() - 1;
            self.add_target(group, input, self.groups[group].rows);
        }
        StorageChoice::Heavy(level)
    }

    /// Computes a vertex inside every group that uses it, if that is possible and pays.
    fn try_computing_in_place(&mut self, index: usize, uses: &[usize]) -> bool {
        let vertex = &self.vertices[index];
        let mut groups: SmallVec<[usize; 4]> = uses.iter().map(|&read| self.uses[read].group).collect();
        groups.sort_unstable();
        let shares = || groups.chunk_by(|a, b| a == b);
        if !self.is_worth_repeating(vertex, uses, shares().count())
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

    fn is_worth_repeating(&self, vertex: &Vertex, uses: &[usize], groups: usize) -> bool {
        if matches!(vertex.form, Form::Op(Op::Reduce { .. })) {
            return uses.len() == 1;
        }
        if !vertex.computes() || vertex.cost == 0 {
            return true;
        }
        let is_cheap = vertex.cost <= RECOMPUTED_COST;
        // One group reads it at several places, as a stencil does.
        if uses.len() > groups && !(vertex.is_oversized && is_cheap) {
            return false;
        }
        if groups > 1 && !vertex.is_oversized {
            let sources = vertex.sources.iter().flatten().map(|&source| self.vertices[source].bytes_read());
            let rereads_less = (groups - 1) * sources.sum::<usize>() <= groups * vertex.bytes();
            if !is_cheap || !(vertex.len == 1 || (vertex.sources.is_some() && rereads_less)) {
                return false;
            }
        }
        let is_broadcast = uses
            .iter()
            .map(|&read| &self.uses[read])
            .any(|read| self.groups[read.group].size(read.context) >= MANY_COPIES * vertex.len);
        // Backends compute a per-row or uniform value once for many elements.
        let is_hoisted = vertex.follows_reduction || vertex.len == 1;
        !is_broadcast || vertex.cost <= if is_hoisted { 2 * RECOMPUTED_COST } else { BROADCAST_COST }
    }

    /// Whether a group stays within its limits with `copies` of a vertex and `stores` more stores.
    fn has_room(&self, group: usize, index: usize, copies: usize, stores: usize) -> bool {
        let (group, vertex) = (&self.groups[group], &self.vertices[index]);
        let inputs = || vertex.inputs.iter().map(|&input| &self.vertices[input]);
        let mut added: SmallVec<[usize; 4]> = inputs().filter_map(|input| input.binding).collect();
        added.retain(|binding| !group.frontier.contains(binding));
        added.sort_unstable();
        added.dedup();
        group.buffers() - usize::from(group.frontier.contains(&index)) + added.len() + stores
            <= self.max_buffers
            && group.cost + copies * vertex.own_cost().max(1) <= MAX_GROUP_COST
            && group.argument_bytes + copies * inputs().map(argument_bytes).sum::<usize>()
                <= MAX_ARGUMENT_BYTES
    }

    /// How a group could compute a vertex `at` these coordinates, if it can.
    fn role(&self, index: usize, group: usize, at: &[Coordinate], context: Axes) -> Option<Role> {
        let (vertex, group) = (&self.vertices[index], &self.groups[group]);
        let folds =
            |axis: usize, start, len| at[axis].shifted(start, len, &group.extents).map(|_| Role::Computed);
        match vertex.form {
            Form::Op(Op::Reduce { .. }) => {
                group.fit(self.reduced(vertex), &vertex.shape, at, context).map(Role::Reduced)
            }
            Form::Op(Op::Inside { axis, start, len }) => folds(axis, start, len),
            Form::Op(Op::Shifted { axis, start, .. }) => {
                folds(axis, start, self.vertices[vertex.inputs[0]].shape[axis])
            }
            // A load has one computed index.
            Form::Op(Op::Gather { axis }) => {
                (0..at.len()).all(|other| other == axis || !at[other].is_indirect()).then_some(Role::Computed)
            }
            _ => Some(Role::Computed),
        }
    }

    fn reduced(&self, vertex: &Vertex) -> Reduced<'a> {
        let Form::Op(Op::Reduce { axes, .. }) = vertex.form else {
            unreachable!("only a reduction has a fit")
        };
        Reduced { shape: &self.vertices[vertex.inputs[0]].shape, axes: Axes(axes) }
    }

    /// Has the earliest group that uses a vertex compute it and store it for the others.
    fn try_storing_in_consumer(&mut self, index: usize, uses: &[usize], stored_from: Option<usize>) -> bool {
        let earliest = uses.iter().map(|&read| self.level(read)).max();
        let mut first_uses = uses.iter().filter(|&&read| Some(self.level(read)) == earliest);
        let (Some(&value), None) = (first_uses.next(), first_uses.next()) else { return false };
        let Use { group, ref at, context, .. } = self.uses[value];
        let axes =
            self.groups[group].covering(&self.vertices[index].shape, at).filter(|_| stored_from <= earliest);
        let Some((axes, role)) =
            axes.and_then(|axes| Some((axes, self.storing_role(index, group, at, context, axes)?)))
        else {
            return false;
        };
        self.groups[group].targets.push(Target { value, axes });
        self.compute(value, role);
        true
    }

    /// As [`Self::role`], if the group can also store the vertex, which has these `axes`.
    fn storing_role(
        &self,
        index: usize,
        group: usize,
        at: &[Coordinate],
        context: Axes,
        axes: Axes,
    ) -> Option<Role> {
        let role = self.role(index, group, at, context).filter(|_| self.has_room(group, index, 1, 1))?;
        let becomes_rows =
            matches!(role, Role::Reduced(Fit::RowsToColumns(_))) && self.groups[group].piece.is_none();
        (becomes_rows || self.groups[group].can_store(axes)).then_some(role)
    }

    /// Stores a vertex at `level` or higher: with siblings on the same domain, or in a new group.
    fn store_apart(&mut self, index: usize, level: usize) -> StorageChoice {
        let shape = &self.vertices[index].shape;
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
            let is_reduction = matches!(self.vertices[index].form, Form::Op(Op::Reduce { .. }));
            (
                group,
                self.groups[group].rows,
                if is_reduction { Role::Reduced(Fit::Extend) } else { Role::Computed },
            )
        });
        let value = self.add_target(group, index, axes);
        self.compute(value, role);
        StorageChoice::Stored
    }

    /// The coordinates that cover a vertex along these axes of a group, rows first.
    fn whole(&self, group: usize, index: usize, axes: Axes) -> Coordinates {
        let Group { rows, columns, .. } = self.groups[group];
        let order = rows.iter().chain(columns.iter()).filter(|&axis| axes.meets(Axes(1 << axis)));
        coordinates::along(&self.vertices[index].shape, order)
    }

    fn add_target(&mut self, group: usize, index: usize, axes: Axes) -> usize {
        let value = self.add_use(group, index, self.whole(group, index, axes), axes);
        self.groups[group].targets.push(Target { value, axes });
        value
    }

    fn add_use(&mut self, group: usize, vertex: usize, at: Coordinates, context: Axes) -> usize {
        let mut known = self.demands[vertex].uses.iter().rev().take(SEARCH_WINDOW);
        if let Some(&read) = known.find(|&&read| self.uses[read].group == group && self.uses[read].at == at) {
            self.uses[read].context = self.uses[read].context.with(context);
            return read;
        }
        self.groups[group].frontier.extend(self.vertices[vertex].binding);
        self.groups[group].argument_bytes += argument_bytes(&self.vertices[vertex]);
        self.uses.push(Use { vertex, group, at, context, role: Role::Loaded, inputs: SmallVec::new() });
        self.demands[vertex].uses.push(self.uses.len() - 1);
        self.uses.len() - 1
    }

    /// Has a use computed by its group, which then uses the vertex's inputs.
    fn compute(&mut self, read: usize, role: Role) {
        let Use { vertex: index, group, mut context, .. } = self.uses[read];
        let (vertices, mut at) = (self.vertices, self.uses[read].at.clone());
        let vertex = &vertices[index];
        self.groups[group].frontier.remove(&index);
        self.groups[group].cost += vertex.own_cost().max(usize::from(vertex.computes()));

        let mut inputs = SmallVec::new();
        for (position, &input) in vertex.inputs.iter().enumerate() {
            let shape = &vertices[input].shape;
            match (&vertex.form, role) {
                (Form::View { map, .. }, _) => at = coordinates::through(&at, map),
                (&Form::Op(Op::Shifted { axis, kind, start }), _) => {
                    let shifted = at[axis].shifted(start, shape[axis], &self.groups[group].extents);
                    at[axis] = shifted.expect("its role was checked").folded(kind);
                }
                (&Form::Op(Op::Gather { axis }), _) if position == 1 => {
                    at[axis] = Coordinate::of(Variable::Position { of: inputs[0], len: shape[axis] });
                }
                (_, Role::Reduced(fit)) => {
                    let reduced = self.reduced(vertex);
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

/// An estimate of the kernel arguments that one use of a vertex adds.
fn argument_bytes(vertex: &Vertex) -> usize {
    match vertex.form {
        Form::Splat(_) => vertex.dtype.size().max(4),
        Form::Inline(_) => vertex.len * vertex.dtype.size().max(4),
        _ if vertex.computes() => 0,
        _ => 4 * (1 + vertex.shape.iter().filter(|&&extent| extent != 1).count()),
    }
}
