//! Writes the kernel of a chain of stencils, which a workgroup [streams](Stream) through its registers.

mod fields;
mod stage;
mod zone;

use fusor_core::Result;
use fusor_core::ir::{Chain, Offsets, Pipeline, RegisterType, ShiftedTap, StageBuffer, Stream};

use self::fields::{FieldValues, FieldVariables};
use self::stage::StageTurn;
use self::zone::ClearZone;
use crate::draft::KernelDraft;
use crate::kernel::{Lanes, SourceBuilder, Val};
use crate::{Capabilities, GpuWork, LaunchList, maps, rows};

/// What stays the same through all of a thread's turns. Positions are unrolled, in `U32`s that wrap.
struct Strip<'k> {
    draft: &'k KernelDraft<'k>,
    chain: &'k Chain,
    stream: &'k Stream,
    taps: Vec<Vec<ShiftedTap>>,
    pipeline: Pipeline,
    cells: Vec<Offsets>,
    /// By axis, where the workgroup's first tile starts.
    corner: Vec<Val<'k>>,
    /// By axis, how far its cells start before a tile.
    borders: Vec<usize>,
    /// By axis, the thread's first cell, from the start of a tile.
    within: Vec<Val<'k>>,
    /// How many tiles the workgroup stores.
    tiles: Val<'k>,
}

pub fn add(
    launches: &mut LaunchList,
    capabilities: &Capabilities,
    chain: &Chain,
    stream: &Stream,
) -> Result<()> {
    let threads: usize = stream.threads.iter().product();
    let k = &SourceBuilder::new(capabilities, threads as u32);
    let draft = &KernelDraft::new(
        k,
        capabilities.index_type(chain.stages.iter().map(maps::reach).fold(0, usize::max))?,
    );
    let along = |axis: usize| chain.tiles(axis).div_ceil(if axis == stream.axis { stream.tiles } else { 1 });
    let counts = Vec::from_iter((0..chain.tile.len()).map(along));
    let strip = Strip::new(draft, chain, stream, &counts);
    let variables = FieldVariables::new(&strip);
    let zone = ClearZone::new(&strip);
    k.keep_resident(stream.resident as u32);
    k.for_range_rolled(strip.tiles + strip.pipeline.warm_up, |turn| {
        let mut values = variables.values();
        strip.take_turn(turn - strip.pipeline.warm_up, zone.as_ref(), &mut values);
        variables.age(&strip, &values);
    });

    let cell: GpuWork =
        chain.stages.iter().map(|own| rows::cell_work(&own.stencil.program, &own.stencil.geometry)).sum();
    let bound = chain.stages.iter().flat_map(|own| own.buffers.iter().zip(&own.stencil.program.buffers));
    let moved = GpuWork::bytes(
        bound.filter(|own| matches!(own.0, StageBuffer::Bound(_))).map(|own| own.1.storage.size()).sum(),
    );
    let work = (cell + moved) * (threads * strip.cells.len() * (stream.tiles + strip.pipeline.warm_up));
    let name = format!(
        "{:?} cells to a thread, along axis {} for {} tiles",
        stream.cells, stream.axis, stream.tiles
    );
    draft.finish(launches, name, counts.iter().product(), work)
}

impl<'k> Strip<'k> {
    /// `counts` are the workgroups along each axis.
    fn new(draft: &'k KernelDraft<'k>, chain: &'k Chain, stream: &'k Stream, counts: &[usize]) -> Self {
        let (k, taps) = (draft.k, chain.shifted_taps().expect("the planner has streamed it"));
        let border = |axis| stream.border_and_tile(chain, &taps, axis).expect("the planner found a tile").0;
        let borders = Vec::from_iter((0..counts.len()).map(border));

        let (mut group, mut thread, mut tiles) = (k.flat_group(), k.thread(), k.u32(0));
        k.return_if(group.ge(draft.size(RegisterType::U32, counts.iter().product())));
        let (mut corner, mut within) = (vec![group; counts.len()], vec![group; counts.len()]);
        for axis in (0..counts.len()).rev() {
            let (mut tile, lane);
            (group, tile) = if axis == 0 {
                (group, group)
            } else {
                group.div_rem(draft.size(RegisterType::U32, counts[axis]))
            };
            (thread, lane) = thread.div_rem(stream.threads[axis]);
            if axis == stream.axis {
                let most = draft.size(RegisterType::U32, stream.tiles);
                tile = tile * most;
                tiles = most.min(draft.size(RegisterType::U32, chain.tiles(axis)) - tile);
            }
            (corner[axis], within[axis]) =
                (tile * chain.tile[axis], lane * stream.cells[axis] - borders[axis]);
        }
        let (pipeline, cells) = (Pipeline::new(chain, &taps, stream), stream.own_cells());
        Self { draft, chain, stream, taps, pipeline, cells, corner, borders, within, tiles }
    }

    /// Where the tile starts along `axis` that is this many on from the workgroup's first.
    fn start(&self, axis: usize, tile: Val<'k>) -> Val<'k> {
        if axis == self.stream.axis {
            self.corner[axis] + tile * self.chain.tile[axis]
        } else {
            self.corner[axis]
        }
    }

    /// Runs each stage once. `tile` is that of the last result, and is negative while the pipeline fills.
    fn take_turn(&self, tile: Val<'k>, zone: Option<&ClearZone>, fields: &mut FieldValues<'k>) {
        let k = self.draft.k;
        // Loads from memory go first, and stay out of the branch, so that nothing waits for them in this turn.
        let (loaders, readers): (Vec<_>, Vec<_>) =
            (0..self.taps.len()).partition(|&stage| self.taps[stage].is_empty());
        let run = |stages: &[usize], zone: Option<&ClearZone>, mut fields: FieldValues<'k>| {
            let mut all = Lanes::new();
            for &stage in stages {
                let values = StageTurn::new(self, stage, tile).compute(zone, &fields);
                fields.set(self, stage, &values);
                all.extend(values);
            }
            all
        };
        let mut values = run(&loaders, None, fields.clone()).into_vec();
        let general = || run(&readers, None, fields.clone());
        values.extend(match zone {
            None => general(),
            Some(zone) => {
                let zeros = Vec::from_iter(
                    readers.iter().flat_map(|&stage| self.types(stage)).map(|ty| k.bits(ty, 0)),
                );
                k.either(
                    zone.holds(self, tile),
                    &zeros,
                    || run(&readers, Some(zone), fields.clone()),
                    general,
                )
            }
        });
        let mut values = values.into_iter();
        for stage in loaders.into_iter().chain(readers) {
            let own = Vec::from_iter(values.by_ref().take(self.types(stage).count()));
            fields.set(self, stage, &own);
            StageTurn::new(self, stage, tile).store(&own);
        }
    }

    /// Those of what a stage computes in a turn: each of its stores, at each cell.
    fn types(&self, stage: usize) -> impl Iterator<Item = RegisterType> {
        let program = &self.chain.stages[stage].stencil.program;
        program
            .stores
            .iter()
            .flat_map(|store| std::iter::repeat_n(program.body[store.value.index()].ty, self.cells.len()))
    }
}
