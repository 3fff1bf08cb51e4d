//! One stage of a chain at a thread's cells, in one turn.

use fusor_core::ir::{EdgeRule, Offsets, RegisterType, ShiftedTap};

use super::Strip;
use super::fields::FieldValues;
use super::zone::ClearZone;
use crate::kernel::Val;
use crate::maps::MapAt;

pub(super) struct StageTurn<'a, 'k> {
    strip: &'a Strip<'k>,
    number: usize,
    /// Its tile, counted from the workgroup's first.
    tile: Val<'k>,
}

impl<'a, 'k> StageTurn<'a, 'k> {
    /// `tile` is that of the chain's last result.
    pub fn new(strip: &'a Strip<'k>, number: usize, tile: Val<'k>) -> Self {
        Self { strip, number, tile: tile + strip.pipeline.leads[number] }
    }

    /// Each of its stores, at each cell. All those are in the `zone`, if one is given.
    pub fn compute(&self, zone: Option<&ClearZone>, fields: &FieldValues<'k>) -> Vec<Val<'k>> {
        let (strip, map) = (self.strip, self.map());
        let field =
            |line: usize, cell: usize| match strip.taps[self.number].iter().find(|tap| tap.line == line) {
                Some(tap) => self.tap(tap, &strip.cells[cell], Offsets::new(), zone, fields),
                None => strip.draft.k.bits(map.stage.stencil.program.body[line].ty, 0),
            };
        map.compute(|edge| zone?.is_inside(&map.stage.stencil, edge), field)
    }

    /// Stores those of its `values` that are results, and in the workgroup's own tiles.
    pub fn store(&self, values: &[Val<'k>]) {
        let (strip, map) = (self.strip, self.map());
        map.store(values, |cell| {
            let along = strip.cells[cell].iter().zip(map.stage.extents()).enumerate();
            along.fold(self.tile.lt(strip.tiles), |is_own, (axis, (&at, &len))| {
                let is_in_tile = (strip.within[axis] + at).lt(strip.chain.tile[axis]);
                is_own & is_in_tile & self.position(axis, at).lt(strip.draft.u32(len))
            })
        });
    }

    /// Its map at the thread's cells. One past the grid stands for another, or for any.
    fn map(&self) -> MapAt<'k> {
        let (Strip { draft, stream, cells, .. }, stage) = (self.strip, &self.strip.chain.stages[self.number]);
        let last = stream.cells.len() - 1;
        let run =
            if stage.extents()[last].is_multiple_of(stream.cells[last]) { stream.cells[last] } else { 1 };
        let coordinate = |(axis, &at): (usize, &isize)| {
            let (len, run) = (draft.u32(stage.extents()[axis]), if axis == last { run as isize } else { 1 });
            (self.position(axis, at - at % run).within(EdgeRule::Wrap, len).min(len - run) + at % run)
                .cast(draft.index)
        };
        let points = cells.iter().map(|cell| cell.iter().enumerate().map(coordinate).collect()).collect();
        MapAt { draft, stage, points, runs: (last, run) }
    }

    /// What a tap reads, given its `shift` along the first few axes.
    fn tap(
        &self,
        tap: &ShiftedTap,
        cell: &Offsets,
        shift: Offsets,
        zone: Option<&ClearZone>,
        fields: &FieldValues<'k>,
    ) -> Val<'k> {
        let (strip, axis) = (self.strip, shift.len());
        let Some(shifts) = tap.shifts.get(axis) else {
            let (leads, (ahead, cell)) = (&strip.pipeline.leads, strip.stream.moved(cell, &shift));
            let age = leads[strip.chain.fields[tap.field].0] - leads[self.number] - ahead;
            return fields.get(tap.field, cell, age as usize);
        };
        let read = |own: isize| self.tap(tap, cell, [&shift[..], &[own]].concat().into(), zone, fields);
        if let Some(zone) = zone {
            return read(shifts.iter().rfind(|own| own.0 <= zone.position(axis)).unwrap_or(&shifts[0]).1);
        }
        shifts[1..].iter().fold(read(shifts[0].1), |earlier, &(first, own)| {
            let position = self.position(axis, cell[axis]).bitcast(RegisterType::I32);
            position.lt(strip.draft.of(RegisterType::I32, first)).select(earlier, read(own))
        })
    }

    fn position(&self, axis: usize, cell: isize) -> Val<'k> {
        self.strip.start(axis, self.tile) + self.strip.within[axis] + cell
    }
}
