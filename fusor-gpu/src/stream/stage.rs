//! One stage of a chain at a thread's cells, in one turn.
//!
//! Cells in a workgroup's border compute from arbitrary values, and those past the grid have arbitrary positions. So every
//! coordinate and computed index is brought into range before it makes an address.

use std::collections::HashMap;

use fusor_core::ir::{
    Access, Binary, EdgeRule, Offsets, RegisterType, RowOp, RowValue, ShiftedTap, Stage, StageBuffer, Stencil,
};

use super::Strip;
use super::fields::FieldValues;
use super::zone::ClearZone;
use crate::kernel::{KernelArray, Val};

pub(super) struct StageTurn<'a, 'k> {
    strip: &'a Strip<'k>,
    number: usize,
    stage: &'k Stage,
    /// Its tile, counted from the workgroup's first.
    tile: Val<'k>,
    /// Where all its cells are, if that is known.
    zone: Option<&'a ClearZone>,
    fields: &'a FieldValues<'k>,
    /// Each at every cell.
    values: HashMap<RowValue, Vec<Val<'k>>>,
}

impl<'a, 'k> StageTurn<'a, 'k> {
    /// `tile` is that of the chain's last result.
    pub fn new(
        strip: &'a Strip<'k>,
        number: usize,
        tile: Val<'k>,
        zone: Option<&'a ClearZone>,
        fields: &'a FieldValues<'k>,
    ) -> Self {
        let (stage, tile) = (&strip.chain.stages[number], tile + strip.pipeline.leads[number]);
        Self { strip, number, stage, tile, zone, fields, values: HashMap::new() }
    }

    /// Each of its stores, at each cell.
    pub fn compute(mut self) -> Vec<Val<'k>> {
        let program = &self.stage.stencil.program;
        let (mut answers, mut is_wanted) = (Vec::new(), vec![false; program.body.len()]);
        for line in &program.body {
            answers.push(match line.op {
                RowOp::Inside(edge) => self.zone.and_then(|zone| zone.is_inside(&self.stage.stencil, edge)),
                RowOp::Binary(Binary::And, a, b) => match (answers[a.index()], answers[b.index()]) {
                    (Some(false), _) | (_, Some(false)) => Some(false),
                    (a, b) => a.and(b),
                },
                _ => None,
            });
        }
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
        for line in (0..program.body.len()).filter(|&line| is_wanted[line]) {
            let values =
                simplified(line).map_or_else(|same| self.values[&same].clone(), |op| self.evaluate(line, op));
            self.values.insert(RowValue(line as u32), values);
        }
        program.stores.iter().flat_map(|store| self.values[&store.value].clone()).collect()
    }

    /// Stores those of its `values` that are results, and in the workgroup's own tiles.
    pub fn store(&self, values: &[Val<'k>]) {
        let (strip, Stencil { program, geometry, .. }) = (self.strip, &*self.stage.stencil);
        for (store, values) in program.stores.iter().zip(values.chunks(strip.cells.len())) {
            let StageBuffer::Bound(buffer) = self.stage.buffers[store.buffer] else { continue };
            let access = &geometry.accesses[store.access];
            let width = self.vector_width(access);
            for (cell, values) in strip.cells.iter().step_by(width).zip(values.chunks(width)) {
                let is_own = (0..cell.len()).fold(self.tile.lt(strip.tiles), |is_own, axis| {
                    let is_in_tile = (strip.within[axis] + cell[axis]).lt(strip.chain.tile[axis]);
                    is_own
                        & is_in_tile
                        & self.position(axis, cell).lt(strip.numbers.u32(geometry.extents[axis]))
                });
                let address = self.address(access, |axis| self.position(axis, cell));
                strip.numbers.k.when(is_own, || strip.buffers[buffer].store_vector(address, values));
            }
        }
    }

    fn evaluate(&self, line: usize, op: RowOp) -> Vec<Val<'k>> {
        let (strip, Stencil { program, geometry, .. }) = (self.strip, &*self.stage.stencil);
        let (numbers, ty) = (strip.numbers, program.body[line].ty);
        if let RowOp::Load { buffer, access, index } = op
            && let StageBuffer::Bound(entry) = self.stage.buffers[buffer]
        {
            let array = (strip.buffers[entry], geometry.spans[buffer]);
            return self.load(array, &geometry.accesses[access], index);
        }
        let at_cell = |(at, cell): (usize, &Offsets)| match op {
            RowOp::Scalar(scalar) => numbers.scalar(ty, self.stage.scalars[scalar]),
            RowOp::Load { .. } => match strip.taps[self.number].iter().find(|tap| tap.line == line) {
                Some(tap) => self.tap(tap, cell, Offsets::new()),
                None => numbers.k.bits(ty, 0),
            },
            RowOp::Address(access) => {
                self.address(&geometry.accesses[access], |axis| self.coordinate(axis, cell)).as_address(ty)
            }
            RowOp::Inside(edge) => {
                let coordinate = self.coordinate(program.edges[edge].axis, cell);
                self.edge_position(edge, coordinate).lt(self.index(geometry.edges[edge].len as isize))
            }
            _ => numbers.k.row_op(op, ty, |operand| self.values[&operand][at]),
        };
        strip.cells.iter().enumerate().map(at_cell).collect()
    }

    /// What a tap reads, given its `shift` along the first few axes.
    fn tap(&self, tap: &ShiftedTap, cell: &Offsets, shift: Offsets) -> Val<'k> {
        let (strip, axis) = (self.strip, shift.len());
        let Some(shifts) = tap.shifts.get(axis) else {
            let (leads, (ahead, cell)) = (&strip.pipeline.leads, strip.stream.moved(cell, &shift));
            let age = leads[strip.chain.fields[tap.field].0] - leads[self.number] - ahead;
            return self.fields.get(tap.field, cell, age as usize);
        };
        let read = |own: isize| self.tap(tap, cell, [&shift[..], &[own]].concat().into());
        if let Some(zone) = self.zone {
            return read(shifts.iter().rfind(|own| own.0 <= zone.position(axis)).unwrap_or(&shifts[0]).1);
        }
        shifts[1..].iter().fold(read(shifts[0].1), |earlier, &(first, own)| {
            let position = self.position(axis, cell).bitcast(RegisterType::I32);
            position.lt(strip.numbers.of(RegisterType::I32, first)).select(earlier, read(own))
        })
    }

    /// From a buffer of this `span`, at each cell.
    fn load(
        &self,
        (array, span): (KernelArray<'k>, usize),
        access: &Access,
        index: Option<RowValue>,
    ) -> Vec<Val<'k>> {
        let width = if index.is_some() { 1 } else { self.vector_width(access) };
        let mut loaded = HashMap::new();
        let vector = |(at, cell): (usize, &Offsets)| {
            let mut address = self.address(access, |axis| self.coordinate(axis, cell));
            if let Some(index) = index {
                let moved =
                    address + self.values[&index][at].cast(address.ty()) * self.index(access.index_stride);
                let drift = self.drift(access);
                address = (moved - drift).min(self.index(span as isize - 1)) + drift;
            }
            loaded.entry(address.key()).or_insert_with(|| array.load_vector(address, width)).clone()
        };
        self.strip.cells.iter().enumerate().step_by(width).flat_map(vector).collect()
    }

    /// How many of a thread's cells are one aligned vector of an access.
    fn vector_width(&self, access: &Access) -> usize {
        let (last, edges) = (access.strides.len() - 1, &self.stage.stencil.program.edges);
        let mut terms = (access.strides[..last].iter().chain(access.edges.iter().map(|own| &own.1)).copied())
            .chain([access.offset, access.drift.map_or(0, |drift| drift.unit)]);
        let width = self.aligned_cells(last);
        let is_aligned = access.strides[last] == 1
            && width.is_power_of_two()
            && access.edges.iter().all(|own| edges[own.0].axis != last)
            && terms.all(|term| term % width as isize == 0);
        if is_aligned { width } else { 1 }
    }

    /// How many of a thread's cells along `axis` are never parted by the grid's end.
    fn aligned_cells(&self, axis: usize) -> usize {
        let (cells, extents) = (self.strip.stream.cells[axis], self.stage.extents());
        if axis + 1 == extents.len() && extents[axis].is_multiple_of(cells) { cells } else { 1 }
    }

    fn index(&self, number: isize) -> Val<'k> {
        self.strip.numbers.of(self.strip.index, number)
    }

    fn position(&self, axis: usize, cell: &[isize]) -> Val<'k> {
        self.strip.start(axis, self.tile) + self.strip.within[axis] + cell[axis]
    }

    /// The position, brought into the grid.
    fn coordinate(&self, axis: usize, cell: &[isize]) -> Val<'k> {
        let (len, aligned) = (self.strip.numbers.u32(self.stage.extents()[axis]), self.aligned_cells(axis));
        let lane = cell[axis] % aligned as isize;
        let first = self.strip.start(axis, self.tile) + self.strip.within[axis] + (cell[axis] - lane);
        first.within(EdgeRule::Wrap, len).min(len - aligned) + lane
    }

    /// An edge index's position before its rule applies.
    fn edge_position(&self, edge: usize, coordinate: Val<'k>) -> Val<'k> {
        let range = self.stage.stencil.geometry.edges[edge];
        coordinate.cast(self.strip.index) * self.index(range.step) + self.index(range.start)
    }

    fn drift(&self, access: &Access) -> Val<'k> {
        let entry =
            access.drift.map(|own| self.stage.scalars[self.stage.stencil.program.scalars.len() + own.entry]);
        entry.map_or(self.index(0), |entry| self.strip.numbers.scalar(self.strip.index, entry))
    }

    fn address(&self, access: &Access, coordinate: impl Fn(usize) -> Val<'k>) -> Val<'k> {
        let Stencil { program, geometry, .. } = &*self.stage.stencil;
        let moving = access.strides.iter().enumerate().filter(|(_, stride)| **stride != 0);
        let along =
            moving.map(|(axis, &stride)| coordinate(axis).cast(self.strip.index) * self.index(stride));
        let mapped = access.edges.iter().map(|&(edge, stride)| {
            let (own, len) = (program.edges[edge], self.index(geometry.edges[edge].len as isize));
            self.edge_position(edge, coordinate(own.axis)).within(own.rule, len) * self.index(stride)
        });
        along.chain(mapped).fold(self.index(access.offset) + self.drift(access), |sum, term| sum + term)
    }
}
