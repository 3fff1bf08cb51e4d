//! Building a row program a line at a time. `x * x` loads `x` once, since a repeated instruction is
//! merged with the first, and what no store needs is dropped at the end.

use rustc_hash::FxHashMap;

use super::{Drift, ScalarArgument};
use crate::ir::{
    Access, AccessDrift, Binary, BufferUse, EdgeIndex, EdgeRange, Geometry, RegisterType, RowInstruction,
    RowOp, RowProgram, RowValue, Scope, Storage, Store, Unary,
};

/// A row program, with what its launch binds.
#[derive(Clone)]
pub(super) struct Lowered {
    pub(super) program: RowProgram,
    pub(super) geometry: Geometry,
    /// By buffer.
    pub(super) slots: Vec<usize>,
    pub(super) scalars: Vec<ScalarArgument>,
    pub(super) drifts: Vec<Drift>,
}

pub(super) struct RowBuilder {
    made: Lowered,
    known: FxHashMap<(RowOp, RegisterType), RowValue>,
}

pub(super) fn position_or_push<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

impl RowBuilder {
    /// A program over `extents`: the rows, then the columns, then any inner axis.
    pub(super) fn new(extents: &[usize], row_axes: usize, column_axes: usize) -> Self {
        let has_inner_axis = extents.len() > row_axes + column_axes;
        let program = RowProgram { row_axes, column_axes, has_inner_axis, ..RowProgram::default() };
        let geometry = Geometry { extents: extents.into(), ..Geometry::default() };
        Self {
            made: Lowered { program, geometry, slots: Vec::new(), scalars: Vec::new(), drifts: Vec::new() },
            known: FxHashMap::default(),
        }
    }

    pub(super) fn ty(&self, value: RowValue) -> RegisterType {
        self.made.program.body[value.index()].ty
    }

    pub(super) fn push(&mut self, op: RowOp, ty: RegisterType) -> RowValue {
        if let Some(&value) = self.known.get(&(op, ty)) {
            return value;
        }
        let body = &self.made.program.body;
        let operands = || op.operands().into_iter().map(|operand| body[operand.index()]);
        let widest = operands().map(|operand| operand.scope).max().unwrap_or(Scope::Uniform);
        let phase = operands().map(|operand| operand.phase).max().unwrap_or(0);
        let scope = match op {
            RowOp::Load { access, .. } | RowOp::Address(access) => widest.max(self.scope_of(access)),
            RowOp::Inside(edge) => self.scope_along(self.made.program.edges[edge].axis),
            RowOp::Reduce(..) => Scope::Row,
            RowOp::Nested(_, operand) => self.scope_beneath(operand),
            _ => widest,
        };
        let (value, phase) =
            (RowValue(body.len() as u32), phase + u32::from(matches!(op, RowOp::Reduce(..))));
        self.made.program.body.push(RowInstruction { op, ty, scope, phase });
        self.known.insert((op, ty), value);
        value
    }

    fn scope_along(&self, axis: usize) -> Scope {
        let RowProgram { row_axes, column_axes, .. } = self.made.program;
        match axis {
            _ if axis < row_axes => Scope::Row,
            _ if axis < row_axes + column_axes => Scope::Element,
            _ => Scope::Inner,
        }
    }

    /// The scope of each axis that an access moves along.
    fn scopes_of(&self, access: usize) -> impl Iterator<Item = Scope> {
        let Access { strides, edges, .. } = &self.made.geometry.accesses[access];
        let strided = (0..strides.len()).filter(|&axis| strides[axis] != 0);
        strided
            .chain(edges.iter().map(|&(edge, _)| self.made.program.edges[edge].axis))
            .map(|axis| self.scope_along(axis))
    }

    fn scope_of(&self, access: usize) -> Scope {
        self.scopes_of(access).max().unwrap_or(Scope::Uniform)
    }

    /// The scope that `value` has apart from the inner axis.
    fn scope_beneath(&self, value: RowValue) -> Scope {
        let body = &self.made.program.body[..=value.index()];
        let (mut is_needed, mut widest) = (vec![false; body.len()], Scope::Uniform);
        is_needed[value.index()] = true;
        for (index, line) in body.iter().enumerate().rev() {
            if !is_needed[index] {
                continue;
            }
            line.op.operands().iter().for_each(|operand| is_needed[operand.index()] = true);
            let outer = match line.op {
                RowOp::Load { access, .. } | RowOp::Address(access) => {
                    self.scopes_of(access).filter(|&scope| scope != Scope::Inner).max()
                }
                _ => Some(line.scope).filter(|&scope| scope != Scope::Inner),
            };
            widest = widest.max(outer.unwrap_or(Scope::Uniform));
        }
        widest
    }

    pub(super) fn constant(&mut self, ty: RegisterType, bits: u64) -> RowValue {
        self.push(RowOp::Constant(bits), ty)
    }

    pub(super) fn unary(&mut self, unary: Unary, operand: RowValue) -> RowValue {
        let ty = match unary {
            Unary::Cast(ty) | Unary::Bitcast(ty) if ty == self.ty(operand) => return operand,
            Unary::Cast(ty) | Unary::Bitcast(ty) => ty,
            Unary::IsNan => RegisterType::Bool,
            Unary::FromHalf => RegisterType::F32,
            Unary::ToHalf => RegisterType::U32,
            _ => self.ty(operand),
        };
        self.push(RowOp::Unary(unary, operand), ty)
    }

    pub(super) fn binary(&mut self, binary: Binary, left: RowValue, right: RowValue) -> RowValue {
        self.push(
            RowOp::Binary(binary, left, right),
            if binary.compares() { RegisterType::Bool } else { self.ty(left) },
        )
    }

    /// With the constant of these bits as its second operand.
    pub(super) fn binary_with(&mut self, binary: Binary, left: RowValue, bits: u64) -> RowValue {
        let right = self.constant(self.ty(left), bits);
        self.binary(binary, left, right)
    }

    pub(super) fn select(&mut self, mask: RowValue, chosen: RowValue, other: RowValue) -> RowValue {
        self.push(RowOp::Select(mask, chosen, other), self.ty(chosen))
    }

    /// What a load of `storage` would give, from this place among the literals.
    pub(super) fn scalar(&mut self, at: usize, storage: Storage) -> RowValue {
        let scalar = position_or_push(&mut self.made.scalars, ScalarArgument { at, size: storage.size() });
        self.push(RowOp::Scalar(scalar), storage.ty())
    }

    pub(super) fn drift(&mut self, drift: Drift) -> Option<AccessDrift> {
        let unit = drift.unit();
        (!drift.is_none())
            .then(|| AccessDrift { entry: position_or_push(&mut self.made.drifts, drift), unit })
    }

    pub(super) fn access(&mut self, access: Access) -> usize {
        position_or_push(&mut self.made.geometry.accesses, access)
    }

    pub(super) fn edge(&mut self, edge: EdgeIndex, range: EdgeRange) -> usize {
        let (edges, ranges) = (&mut self.made.program.edges, &mut self.made.geometry.edges);
        (0..edges.len()).find(|&known| (edges[known], ranges[known]) == (edge, range)).unwrap_or_else(|| {
            edges.push(edge);
            ranges.push(range);
            edges.len() - 1
        })
    }

    /// The buffer of `slot`, of which `span` elements are addressed.
    pub(super) fn buffer(&mut self, slot: usize, storage: Storage, span: usize) -> usize {
        let buffer = position_or_push(&mut self.made.slots, slot);
        if buffer == self.made.program.buffers.len() {
            self.made.program.buffers.push(BufferUse { storage, written: false });
            self.made.geometry.spans.push(0);
        }
        self.made.geometry.spans[buffer] = self.made.geometry.spans[buffer].max(span);
        buffer
    }

    pub(super) fn store(&mut self, store: Store) {
        self.made.program.buffers[store.buffer].written = true;
        self.made.program.stores.push(store);
    }

    pub(super) fn finish(self) -> Lowered {
        let mut lowered = self.made.compacted();
        lowered.merge_axes();
        lowered
    }
}

/// Numbers entries of a table in the order that they are first asked for.
#[derive(Default)]
struct Renumbering(Vec<usize>);

impl Renumbering {
    fn of(&mut self, old: usize) -> usize {
        position_or_push(&mut self.0, old)
    }

    fn apply<T: Clone, C: FromIterator<T>>(&self, table: &[T]) -> C {
        self.0.iter().map(|&old| table[old].clone()).collect()
    }
}

impl Lowered {
    /// If it binds both slots, has it read the first through the second, whose buffer is the same.
    pub(super) fn merge_buffers(&mut self, read: usize, written: usize) {
        let [Some(read), Some(written)] =
            [read, written].map(|slot| self.slots.iter().position(|&own| own == slot))
        else {
            return;
        };
        for line in &mut self.program.body {
            if let RowOp::Load { buffer, .. } = &mut line.op
                && *buffer == read
            {
                *buffer = written;
            }
        }
        self.geometry.spans[written] = self.geometry.spans[written].max(self.geometry.spans[read]);
        *self = self.compacted();
    }

    /// The same program with only the instructions and table entries that its stores need.
    fn compacted(&self) -> Self {
        let Self { program, geometry, .. } = self;
        let mut is_live = vec![false; program.body.len()];
        program.stores.iter().for_each(|store| is_live[store.value.index()] = true);
        for (index, line) in program.body.iter().enumerate().rev() {
            if is_live[index] {
                line.op.operands().iter().for_each(|operand| is_live[operand.index()] = true);
            }
        }

        let [mut buffers, mut accesses, mut scalars, mut edges] = [(); 4].map(|()| Renumbering::default());
        let (mut body, mut moved, mut scalar_types) =
            (Vec::new(), vec![RowValue(0); is_live.len()], Vec::new());
        for (index, line) in program.body.iter().enumerate().filter(|&(index, _)| is_live[index]) {
            let op = match line.op.with_operands(|value| moved[value.index()]) {
                RowOp::Scalar(scalar) => {
                    scalar_types.push(line.ty);
                    RowOp::Scalar(scalars.of(scalar))
                }
                RowOp::Load { buffer, access, index } => {
                    RowOp::Load { buffer: buffers.of(buffer), access: accesses.of(access), index }
                }
                RowOp::Address(access) => RowOp::Address(accesses.of(access)),
                RowOp::Inside(edge) => RowOp::Inside(edges.of(edge)),
                op => op,
            };
            moved[index] = RowValue(body.len() as u32);
            body.push(RowInstruction { op, ..*line });
        }
        let renumber = |store: &Store| Store {
            buffer: buffers.of(store.buffer),
            access: accesses.of(store.access),
            value: moved[store.value.index()],
            scope: store.scope,
        };
        let stores = program.stores.iter().map(renumber).collect();
        let mut kept_accesses: Vec<Access> = accesses.apply(&geometry.accesses);
        for (edge, _) in kept_accesses.iter_mut().flat_map(|access| &mut access.edges) {
            *edge = edges.of(*edge);
        }

        Self {
            program: RowProgram {
                buffers: buffers.apply(&program.buffers),
                scalars: scalar_types,
                edges: edges.apply(&program.edges),
                body,
                stores,
                recurrence: None,
                ..*program
            },
            geometry: Geometry {
                extents: geometry.extents.clone(),
                accesses: kept_accesses,
                edges: edges.apply(&geometry.edges),
                spans: buffers.apply(&geometry.spans),
                ..Geometry::default()
            },
            slots: buffers.apply(&self.slots),
            scalars: scalars.apply(&self.scalars),
            drifts: self.drifts.clone(),
        }
    }

    /// A plain map with the `extents` that it had before [`merge_axes`](Self::merge_axes).
    pub(super) fn with_axes(&self, extents: &[usize]) -> Option<Self> {
        (self.program.column_axes == 0 && !self.program.has_inner_axis && !extents.is_empty())
            .then_some(())?;
        let mut own = self.clone();
        let Self { program, geometry, .. } = &mut own;
        for (axis, &extent) in extents.iter().enumerate() {
            let inner = geometry.extents[axis] / extent;
            if inner > 1 {
                geometry.extents[axis] = inner;
                geometry.extents.insert(axis, extent);
                geometry
                    .accesses
                    .iter_mut()
                    .for_each(|own| own.strides.insert(axis, own.strides[axis] * inner as isize));
                program.edges.iter_mut().filter(|edge| edge.axis > axis).for_each(|edge| edge.axis += 1);
            }
        }
        program.row_axes = extents.len();
        Some(own)
    }

    /// Joins neighbouring row axes, and neighbouring column axes, that every access crosses as one.
    fn merge_axes(&mut self) {
        let Self { program, geometry, .. } = self;
        for axis in (1..program.row_axes + program.column_axes).rev() {
            let extent = geometry.extents[axis];
            if axis == program.row_axes
                || program.edges.iter().any(|edge| edge.axis == axis || edge.axis == axis - 1)
                || geometry
                    .accesses
                    .iter()
                    .any(|Access { strides, .. }| strides[axis - 1] != strides[axis] * extent as isize)
            {
                continue;
            }
            geometry.extents[axis] *= geometry.extents[axis - 1];
            geometry.extents.remove(axis - 1);
            for access in &mut geometry.accesses {
                access.strides.remove(axis - 1);
            }
            program.edges.iter_mut().filter(|edge| edge.axis > axis).for_each(|edge| edge.axis -= 1);
            *(if axis < program.row_axes { &mut program.row_axes } else { &mut program.column_axes }) -= 1;
        }
    }
}
