//! Runs a chain of stencils. A thread takes one tile through all the stages, with the fields in its own cache.
//!
//! Each stage is an ordinary [`RowTask`], whose fields have the strides of the tile's working arrays. Every load of a
//! field is a buffer of its own there, so one pointer moves it to the right cells, even round the grid's edge.

use std::ops::Range;

use fusor_core::Result;
use fusor_core::ir::{
    Access, Chain, Layout, RowOp, Shape, Stage, StageBuffer, Stencil, Tap, TileOrder, hull, laps,
};
use fusor_core::runtime::{KernelReport, Launch, Prepared};
use smallvec::SmallVec;

use super::kernel::LANES;
use super::pass::CACHE_LINE;
use super::tiling::InChain;
use super::walk::{self, CacheLine};
use super::{Compiler, Engine, RowTask};
use crate::backend::address;
use crate::pool;

/// A row of this many elements gains more from being aligned than another call costs.
const ALIGNED_ROW: usize = 128;

thread_local! {
    static WORKING_ARRAYS: std::cell::Cell<Vec<CacheLine>> = const { std::cell::Cell::new(Vec::new()) };
}

pub(crate) struct ChainTask {
    chain: Chain,
    /// By stage.
    tasks: Vec<RowTask>,
    /// By axis, and then by tile along it.
    cuts: Vec<Vec<Cut>>,
    /// By tile along the first axis: which stage computes which piece of that axis, in order.
    orders: Vec<Vec<(usize, Piece)>>,
    /// The extents and the strides of a working array.
    window: Shape,
    pitches: Vec<isize>,
    /// For each field, the byte where its working array starts, and how many planes that has.
    places: Vec<(usize, usize)>,
    bytes: usize,
}

/// How often some coordinates have gone round the grid, and those. In them, every access is affine.
type Piece = (isize, Range<usize>);

/// Some coordinates along each axis of a task, the spare one included.
type Block = SmallVec<[Range<usize>; 4]>;

/// What the tiles at one place along an axis compute.
struct Cut {
    /// The unrolled position of the working arrays' first cell.
    origin: isize,
    /// See [`Chain::is_whole`].
    is_whole: bool,
    /// By stage.
    pieces: Vec<SmallVec<[Piece; 3]>>,
}

impl ChainTask {
    pub(crate) fn new(chain: &Chain, compiler: &Compiler, engine: Engine) -> Self {
        let last = chain.tile.len() - 1;
        let spans = Vec::from_iter(
            (0..=last)
                .map(|axis| Vec::from_iter((0..chain.tiles(axis)).map(|number| chain.spans(axis, number)))),
        );
        // A row may start up to a vector early, and what it then loads is up to a vector out on either side.
        let around = |axis: usize, spans: &[Range<isize>]| match (
            spans.iter().cloned().fold(0..0, hull),
            LANES as isize,
        ) {
            (all, lanes) if axis == last => (all.start.div_euclid(lanes) - 1) * lanes..all.end + lanes,
            (all, _) => all,
        };
        let widest = |axis: usize| spans[axis].iter().map(|own| around(axis, own).len()).max().unwrap_or(1);
        let mut window = Shape::from_iter((0..=last).map(widest));
        // An odd number of cache lines, so that a column's cells do not meet in one set of the cache.
        let line = CACHE_LINE / chain.element_size();
        window[last] = (window[last].div_ceil(line) | 1) * line;
        let pitches = Layout::contiguous(&window).strides.to_vec();

        let mut at_once = window.clone();
        at_once[0] = if chain.order == TileOrder::Swept { 1 } else { window[0] };
        let task = |stage: &Stage| {
            let (Stencil { program, geometry, .. }, is_field) = with_working_arrays(stage, &pitches);
            RowTask::new(
                &program,
                &geometry,
                compiler,
                engine,
                Some(InChain { window: &at_once, is_field: &is_field }),
            )
        };
        let tasks = Vec::from_iter(chain.stages.iter().map(task));
        let cut = |axis: usize, spans: &[Range<isize>]| {
            let stages = chain.stages.iter().zip(&tasks).zip(spans);
            let pieces = stages.map(|((stage, task), span)| pieces(stage, task, axis, span)).collect();
            Cut { origin: around(axis, spans).start, is_whole: chain.is_whole(axis), pieces }
        };
        let cuts = Vec::from_iter(
            (0..=last).map(|axis| Vec::from_iter(spans[axis].iter().map(|own| cut(axis, own)))),
        );

        let plane_bytes = pitches[0] as usize * chain.element_size();
        let (orders, places): (_, Vec<_>) = if chain.order == TileOrder::Swept {
            let sweeps = Vec::from_iter((0..chain.tiles(0)).map(|number| chain.sweep(number)));
            let piece = |&(stage, at): &(usize, isize)| {
                laps(&(at..at + 1), chain.stages[stage].extents()[0]).map(move |own| (stage, own))
            };
            let kept = (0..chain.fields.len())
                .map(|field| sweeps.iter().map(|sweep| sweep.kept[field]).fold(1, usize::max));
            let places = kept.scan(0, |start, planes| {
                Some((std::mem::replace(start, *start + planes * plane_bytes), planes))
            });
            (
                sweeps.iter().map(|sweep| sweep.planes.iter().flat_map(piece).collect()).collect(),
                places.collect(),
            )
        } else {
            let order = |cut: &Cut| {
                Vec::from_iter(
                    (0..)
                        .zip(cut.pieces.clone())
                        .flat_map(|(stage, all)| all.into_iter().map(move |own| (stage, own))),
                )
            };
            (
                cuts[0].iter().map(order).collect(),
                chain.places().0.iter().map(|place| (place * window[0] * plane_bytes, window[0])).collect(),
            )
        };
        let bytes = places.iter().map(|(start, planes)| start + planes * plane_bytes).fold(0, usize::max);
        Self { chain: chain.clone(), tasks, cuts, orders, window, pitches, places, bytes }
    }

    /// # Safety
    /// As for [`Prepared::launch`], with `arrays` for this thread alone. No other thread may have this `tile`.
    unsafe fn run_tile(&self, mut tile: usize, launch: Launch<'_>, scalars: &[Vec<u64>], arrays: *mut u8) {
        let mut cuts = SmallVec::<[&Cut; 4]>::new();
        for all in self.cuts[1..].iter().rev() {
            cuts.insert(0, &all[tile % all.len()]);
            tile /= all.len();
        }
        cuts.insert(0, &self.cuts[0][tile]);
        // An address is a sum over the axes, so all but the first one's terms serve every plane.
        let mut across = Vec::from_iter(self.chain.stages.iter().map(|stage| {
            vec![(Block::from_elem(0..1, cuts.len() + 1), self.pointers(stage, launch, arrays))]
        }));
        for (number, blocks) in across.iter_mut().enumerate() {
            for (axis, cut) in cuts.iter().enumerate().skip(1) {
                let pairs = blocks
                    .iter()
                    .flat_map(|block| cut.pieces[number].iter().map(move |piece| (block.clone(), piece)));
                let longer = pairs.map(|((mut block, mut pointers), piece)| {
                    block[axis] = piece.1.clone();
                    let offsets = self.offsets(number, axis, cut, piece);
                    pointers
                        .iter_mut()
                        .zip(offsets)
                        .for_each(|(pointer, by)| *pointer = pointer.wrapping_offset(by));
                    (block, pointers)
                });
                *blocks = longer.collect();
            }
        }
        let mut offsets = Vec::new();
        for &(number, ref first) in &self.orders[tile] {
            offsets.clear();
            offsets.extend(self.offsets(number, 0, cuts[0], first));
            for (block, pointers) in &mut across[number] {
                block[0] = first.1.clone();
                let bases = pointers.iter().zip(&offsets).map(|(pointer, &by)| pointer.wrapping_offset(by));
                // SAFETY: the offsets keep the block within each working array, and a stage reads none that it writes. Any
                // other address is the stage's own, and only this tile stores these results.
                unsafe { walk::run_block(&self.tasks[number], &scalars[number], bases, block) }
            }
        }
    }

    /// The start of each buffer of a stage's task.
    fn pointers(&self, stage: &Stage, launch: Launch<'_>, arrays: *mut u8) -> SmallVec<[*mut u8; 12]> {
        let buffers =
            stage.buffers.iter().copied().chain(stage.taps().map(|(_, field)| StageBuffer::Field(field)));
        let pointer = |buffer| match buffer {
            StageBuffer::Bound(entry) => address(&launch.buffers[entry]),
            StageBuffer::Field(field) => arrays.wrapping_add(self.places[field].0),
        };
        buffers.map(pointer).collect()
    }

    /// For each of those pointers, the bytes that bring its addresses in this `piece` of `axis` into its working array.
    fn offsets(
        &self,
        number: usize,
        axis: usize,
        cut: &Cut,
        (lap, own): &Piece,
    ) -> impl Iterator<Item = isize> {
        let (stage, flat, first) = (&self.chain.stages[number], &self.tasks[number].flat, own.start as isize);
        // The `position` that the first coordinate reads, what the access adds for that, and its `slope`.
        let offset = move |field: usize, [position, moved, slope]: [isize; 3]| {
            let (writer, storage) = self.chain.fields[field];
            let len = self.chain.stages[writer].extents()[axis] as isize;
            let unrolled = if cut.is_whole { position.rem_euclid(len) } else { position + lap * len };
            let reach = slope * (own.len() as isize - 1);
            let cell = match axis == 0 && self.chain.order == TileOrder::Swept {
                true => unrolled.rem_euclid(self.places[field].1 as isize),
                // The limits move only a tap that does not show here, but that a kernel without zones still loads.
                false => (unrolled - cut.origin)
                    .clamp((-reach).max(0), self.window[axis] as isize - 1 - reach.max(0)),
            };
            (cell - moved) * self.pitches[axis] * storage.size() as isize
        };
        let of_stores =
            stage.buffers.iter().zip(&stage.stencil.program.buffers).map(
                move |(buffer, own)| match *buffer {
                    StageBuffer::Field(field) if own.written => offset(field, [first, first, 1]),
                    _ => 0,
                },
            );
        of_stores.chain(stage.taps().map(move |(Tap { steps, pieces, .. }, field)| {
            let piece = pieces[axis]
                .iter()
                .find(|piece| piece.coordinates.start < own.end && own.start < piece.coordinates.end);
            let position = piece.map_or(0, |piece| piece.start + piece.step * first);
            offset(
                field,
                [position, flat.position(steps, axis, own.start), flat.stride(steps, axis, Some(own.start))],
            )
        }))
    }
}

/// A stage's stencil with these `pitches` for its fields, and a further buffer for each tap. Also says which buffers are fields.
fn with_working_arrays(stage: &Stage, pitches: &[isize]) -> (Stencil, Vec<bool>) {
    let mut own = Stencil::clone(&stage.stencil);
    let Stencil { program, geometry, .. } = &mut own;
    let mut is_field =
        Vec::from_iter(stage.buffers.iter().map(|buffer| matches!(buffer, StageBuffer::Field(_))));
    for (tap, _) in stage.taps() {
        let mut access = tap.steps.clone();
        access.strides.iter_mut().zip(pitches).for_each(|(stride, pitch)| *stride *= pitch);
        access.edges.iter_mut().for_each(|(edge, stride)| *stride *= pitches[program.edges[*edge].axis]);
        program.body[tap.line].op =
            RowOp::Load { buffer: program.buffers.len(), access: geometry.accesses.len(), index: None };
        program.buffers.push(program.buffers[tap.buffer]);
        geometry.accesses.push(access);
        is_field.push(true);
    }
    if !stage.is_last() {
        program.stores.iter_mut().for_each(|store| store.access = geometry.accesses.len());
        geometry.accesses.push(Access { strides: pitches.into(), ..Access::default() });
    }
    (own, is_field)
}

/// An entry of [`Cut::pieces`].
fn pieces(stage: &Stage, task: &RowTask, axis: usize, span: &Range<isize>) -> SmallVec<[Piece; 3]> {
    let (bounds, mut pieces) = (task.flat.affine_bounds(axis), SmallVec::new());
    for (lap, part) in laps(span, stage.extents()[axis]) {
        for ends in bounds.windows(2) {
            let mut own = part.start.max(ends[0])..part.end.min(ends[1]);
            if axis + 1 == stage.extents().len() && own.len() >= ALIGNED_ROW && own.start % LANES != 0 {
                // Nothing reads a field's cells before the span, so any values may go there.
                let (early, late) = (own.start / LANES * LANES, own.start.next_multiple_of(LANES));
                let may_start_early = !stage.is_last() && early >= ends[0] && pieces.is_empty();
                pieces.extend((!may_start_early).then_some((lap, own.start..late)));
                own.start = if may_start_early { early } else { late };
            }
            pieces.extend((!own.is_empty()).then_some((lap, own)));
        }
    }
    pieces
}

impl Prepared for ChainTask {
    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let own = |stage: &Stage| Vec::from_iter(stage.scalars.iter().map(|&entry| launch.scalars[entry]));
        let scalars = Vec::from_iter(self.chain.stages.iter().map(own));
        pool::run(self.cuts.iter().map(Vec::len).product(), |tile| {
            let mut arrays = WORKING_ARRAYS.try_with(std::cell::Cell::take).unwrap_or_default();
            arrays.resize(arrays.len().max(self.bytes / CACHE_LINE), CacheLine([0; CACHE_LINE]));
            // SAFETY: the caller's promise is passed on, the arrays have been taken, and the pool gives out each tile once.
            unsafe { self.run_tile(tile, launch, &scalars, arrays.as_mut_ptr().cast()) };
            _ = WORKING_ARRAYS.try_with(|kept| kept.set(arrays));
        });
        Ok(())
    }

    fn describe(&self) -> Vec<KernelReport> {
        let (engine, kibibytes) = (self.tasks[0].stages[0].code.engine(), self.bytes.div_ceil(1024));
        let name = format!(
            "chain, {engine}, {} tiles with {kibibytes} KiB of fields",
            self.cuts.iter().map(Vec::len).product::<usize>()
        );
        let source = self
            .tasks
            .iter()
            .enumerate()
            .map(|(number, task)| format!("stage {number}: {}", task.stages[0].code));
        vec![KernelReport { name, source: Some(source.collect()) }]
    }
}
