//! Writes the kernel of a chain of stencils, which a workgroup [streams](Stream) through its registers.

mod fields;
mod stage;
mod zone;

use fusor_core::Result;
use fusor_core::ir::{BufferUse, Chain, Offsets, Pipeline, RegisterType, ShiftedTap, StageBuffer, Stream};

use self::fields::{FieldValues, FieldVariables};
use self::stage::StageTurn;
use self::zone::ClearZone;
use crate::kernel::{KernelArray, Lanes, SourceBuilder, Val};
use crate::printed::Numbers;
use crate::{BufferSlot, Capabilities, GpuWork, LaunchList, rows};

/// What stays the same through all of a thread's turns. Positions are unrolled, in `U32`s that wrap.
struct Strip<'k> {
    numbers: &'k Numbers<'k>,
    chain: &'k Chain,
    stream: &'k Stream,
    taps: Vec<Vec<ShiftedTap>>,
    pipeline: Pipeline,
    cells: Vec<Offsets>,
    buffers: Vec<KernelArray<'k>>,
    /// The type of addresses.
    index: RegisterType,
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
    let numbers = &Numbers::new(k);
    let along = |axis: usize| chain.tiles(axis).div_ceil(if axis == stream.axis { stream.tiles } else { 1 });
    let counts = Vec::from_iter((0..chain.tile.len()).map(along));
    let strip = Strip::new(numbers, chain, stream, &counts);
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
    let moved = GpuWork::bytes(strip.buffers.iter().map(|buffer| buffer.storage().size()).sum());
    let work = (cell + moved) * (threads * strip.cells.len() * (stream.tiles + strip.pipeline.warm_up));
    let name = format!(
        "{:?} cells to a thread, along axis {} for {} tiles",
        stream.cells, stream.axis, stream.tiles
    );
    let slots = Vec::from_iter((0..strip.buffers.len()).map(BufferSlot::Task));
    numbers.finish(launches, name, (counts.iter().product(), work), &slots).map(drop)
}

impl<'k> Strip<'k> {
    /// `counts` are the workgroups along each axis.
    fn new(numbers: &'k Numbers<'k>, chain: &'k Chain, stream: &'k Stream, counts: &[usize]) -> Self {
        let (k, taps) = (numbers.k, chain.shifted_taps().expect("the planner has streamed it"));
        let (mut bound, mut largest) = (Vec::<&BufferUse>::new(), 0);
        for stage in &chain.stages {
            let stencil = &stage.stencil;
            for ((buffer, own), &span) in
                stage.buffers.iter().zip(&stencil.program.buffers).zip(&stencil.geometry.spans)
            {
                bound.extend((*buffer == StageBuffer::Bound(bound.len())).then_some(own));
                largest = largest.max(span).max(stage.extents().iter().product());
            }
        }
        let buffers = bound.iter().map(|own| k.buffer(own.storage, own.written)).collect();
        let border = |axis| stream.border_and_tile(chain, &taps, axis).expect("the planner found a tile").0;
        let borders = Vec::from_iter((0..counts.len()).map(border));

        let (mut group, mut thread, mut tiles) = (k.flat_group(), k.thread(), k.u32(0));
        k.return_if(group.ge(numbers.size(counts.iter().product())));
        let (mut corner, mut within) = (vec![group; counts.len()], vec![group; counts.len()]);
        for axis in (0..counts.len()).rev() {
            let (mut tile, lane);
            (group, tile) =
                if axis == 0 { (group, group) } else { group.div_rem(numbers.size(counts[axis])) };
            (thread, lane) = thread.div_rem(stream.threads[axis]);
            if axis == stream.axis {
                let most = numbers.size(stream.tiles);
                tile = tile * most;
                tiles = most.min(numbers.size(chain.tiles(axis)) - tile);
            }
            (corner[axis], within[axis]) =
                (tile * chain.tile[axis], lane * stream.cells[axis] - borders[axis]);
        }
        let index = if largest > i32::MAX as usize { RegisterType::U64 } else { RegisterType::U32 };
        let (pipeline, cells) = (Pipeline::new(chain, &taps, stream), stream.own_cells());
        Self { numbers, chain, stream, taps, pipeline, cells, buffers, index, corner, borders, within, tiles }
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
        let k = self.numbers.k;
        // Loads from memory go first, and stay out of the branch, so that nothing waits for them in this turn.
        let (loaders, readers): (Vec<_>, Vec<_>) =
            (0..self.taps.len()).partition(|&stage| self.taps[stage].is_empty());
        let run = |stages: &[usize], zone: Option<&ClearZone>, mut fields: FieldValues<'k>| {
            let mut all = Lanes::new();
            for &stage in stages {
                let values = StageTurn::new(self, stage, tile, zone, &fields).compute();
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
            StageTurn::new(self, stage, tile, None, fields).store(&own);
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
