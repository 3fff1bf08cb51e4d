//! A map as part of a larger kernel, such as a stage of a chain or the bias after a product, at any points.
//!
//! The points may compute from arbitrary values, as those in a tile's border do. So a computed index is brought into range
//! before it makes an address.

use std::collections::HashMap;

use fusor_core::ir::{Access, Binary, RowOp, RowValue, Stage, StageBuffer, Stencil};

use crate::BufferSlot;
use crate::draft::KernelDraft;
use crate::kernel::{KernelArray, Lanes, Val};

pub(crate) struct MapAt<'k> {
    pub draft: &'k KernelDraft<'k>,
    pub stage: &'k Stage,
    /// The coordinates of each, which are in the map's domain and of the type of addresses.
    pub points: Vec<Lanes<'k>>,
    /// An axis, and how many points at a time lie side by side along it, from a multiple of that many.
    pub runs: (usize, usize),
}

/// The largest address or position of a map.
pub(crate) fn reach(stage: &Stage) -> usize {
    stage.stencil.geometry.spans.iter().copied().fold(stage.extents().iter().product(), usize::max)
}

impl<'k> MapAt<'k> {
    /// Each of its stores, at each point. `is_inside` may know what an edge's test says, and `field` gives what a line loads at a point.
    pub fn compute(
        &self,
        is_inside: impl Fn(usize) -> Option<bool>,
        field: impl Fn(usize, usize) -> Val<'k>,
    ) -> Vec<Val<'k>> {
        let program = &self.stage.stencil.program;
        let (mut answers, mut is_wanted) = (Vec::new(), vec![false; program.body.len()]);
        for line in &program.body {
            answers.push(match line.op {
                RowOp::Inside(edge) => is_inside(edge),
                RowOp::Binary(Binary::And, a, b) => match (answers[a.index()], answers[b.index()]) {
                    (Some(false), _) | (_, Some(false)) => Some(false),
                    (a, b) => a.and(b),
                },
                _ => None,
            });
        }
        // A line's instruction, or the earlier line that it equals.
        let simplified = |line: usize| match (answers[line], program.body[line].op) {
            (Some(answer), _) => Ok(RowOp::Constant(answer.into())),
            (_, op @ RowOp::Select(mask, a, b)) => {
                answers[mask.index()].map_or(Ok(op), |own| Err(if own { a } else { b }))
            }
            (_, op) => Ok(op),
        };
        program.stores.iter().for_each(|store| is_wanted[store.value.index()] = true);
        for line in (0..program.body.len()).rev() {
            if is_wanted[line] {
                let operands = simplified(line).map_or_else(|same| [same][..].into(), |op| op.operands());
                operands.iter().for_each(|operand| is_wanted[operand.index()] = true);
            }
        }
        let mut values: Vec<Vec<Val>> = Vec::new();
        for (line, &is_wanted) in is_wanted.iter().enumerate() {
            values.push(match simplified(line) {
                _ if !is_wanted => Vec::new(),
                Err(same) => values[same.index()].clone(),
                Ok(RowOp::Load { buffer, access, index }) => match self.array(buffer) {
                    Some(array) => {
                        self.load((array, buffer), access, index.map(|index| &values[index.index()][..]))
                    }
                    None => (0..self.points.len()).map(|point| field(line, point)).collect(),
                },
                Ok(op) => (0..self.points.len())
                    .map(|point| self.evaluate(line, op, point, |own| values[own.index()][point]))
                    .collect(),
            });
        }
        program.stores.iter().flat_map(|store| values[store.value.index()].clone()).collect()
    }

    /// Stores those of its `values` that are no fields, at the points of which `is_own` says so.
    pub fn store(&self, values: &[Val<'k>], is_own: impl Fn(usize) -> Val<'k>) {
        let Stencil { program, geometry, .. } = &*self.stage.stencil;
        for (store, values) in program.stores.iter().zip(values.chunks(self.points.len())) {
            let Some(array) = self.array(store.buffer) else { continue };
            let access = &geometry.accesses[store.access];
            let width = self.vector_width(access);
            for (point, values) in (0..).step_by(width).zip(values.chunks(width)) {
                let address = self.address(access, point);
                self.draft.k.when(is_own(point), || array.store_vector(address, values));
            }
        }
    }

    fn array(&self, buffer: usize) -> Option<KernelArray<'k>> {
        let (StageBuffer::Bound(entry), own) =
            (self.stage.buffers[buffer], self.stage.stencil.program.buffers[buffer])
        else {
            return None;
        };
        Some(self.draft.buffer(BufferSlot::Task(entry), own.storage, own.written))
    }

    fn evaluate(&self, line: usize, op: RowOp, point: usize, at: impl Fn(RowValue) -> Val<'k>) -> Val<'k> {
        let Stencil { program, geometry, .. } = &*self.stage.stencil;
        let ty = program.body[line].ty;
        match op {
            RowOp::Scalar(scalar) => self.draft.scalar(ty, self.stage.scalars[scalar]),
            RowOp::Address(access) => self.address(&geometry.accesses[access], point).as_address(ty),
            RowOp::Inside(edge) => {
                self.edge_position(edge, point).lt(self.draft.index(geometry.edges[edge].len as isize))
            }
            _ => self.draft.k.row_op(op, ty, at),
        }
    }

    fn load(
        &self,
        (array, buffer): (KernelArray<'k>, usize),
        access: usize,
        indices: Option<&[Val<'k>]>,
    ) -> Vec<Val<'k>> {
        let (draft, geometry) = (self.draft, &self.stage.stencil.geometry);
        let (access, mut loaded) = (&geometry.accesses[access], HashMap::new());
        let width = if indices.is_some() { 1 } else { self.vector_width(access) };
        let vector = |point: usize| {
            let mut address = self.address(access, point);
            if let Some(indices) = indices {
                let (moved, drift) = (
                    address + indices[point].cast(draft.index) * draft.index(access.index_stride),
                    self.drift(access),
                );
                address = (moved - drift).min(draft.index(geometry.spans[buffer] as isize - 1)) + drift;
            }
            loaded.entry(address.key()).or_insert_with(|| array.load_vector(address, width)).clone()
        };
        (0..self.points.len()).step_by(width).flat_map(vector).collect()
    }

    /// How many points at a time are one aligned vector of an access.
    fn vector_width(&self, access: &Access) -> usize {
        let ((axis, width), edges) = (self.runs, &self.stage.stencil.program.edges);
        let others = access.strides.iter().enumerate().filter(|own| own.0 != axis).map(|own| *own.1);
        let mut terms = (others.chain(access.edges.iter().map(|own| own.1)))
            .chain([access.offset, access.drift.map_or(0, |drift| drift.unit)]);
        let is_aligned = access.strides.get(axis) == Some(&1)
            && width.is_power_of_two()
            && access.edges.iter().all(|own| edges[own.0].axis != axis)
            && terms.all(|term| term % width as isize == 0);
        if is_aligned { width } else { 1 }
    }

    /// An edge index's position before its rule applies.
    fn edge_position(&self, edge: usize, point: usize) -> Val<'k> {
        let (axis, range) =
            (self.stage.stencil.program.edges[edge].axis, self.stage.stencil.geometry.edges[edge]);
        self.points[point][axis] * self.draft.index(range.step) + self.draft.index(range.start)
    }

    fn drift(&self, access: &Access) -> Val<'k> {
        let entry =
            access.drift.map(|own| self.stage.scalars[self.stage.stencil.program.scalars.len() + own.entry]);
        entry.map_or(self.draft.index(0), |entry| self.draft.scalar(self.draft.index, entry))
    }

    fn address(&self, access: &Access, point: usize) -> Val<'k> {
        let (draft, Stencil { program, geometry, .. }) = (self.draft, &*self.stage.stencil);
        let along = self.points[point]
            .iter()
            .zip(&access.strides)
            .map(|(&coordinate, &stride)| coordinate * draft.index(stride));
        let mapped = access.edges.iter().map(|&(edge, stride)| {
            let len = draft.index(geometry.edges[edge].len as isize);
            self.edge_position(edge, point).within(program.edges[edge].rule, len) * draft.index(stride)
        });
        along.chain(mapped).fold(draft.index(access.offset) + self.drift(access), |sum, term| sum + term)
    }
}
