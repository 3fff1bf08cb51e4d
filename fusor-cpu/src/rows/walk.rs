//! Runs a prepared row program: it shares the units of work among threads, and calls each pass's kernel on
//! each tile, packing inputs where needed.

use std::cell::Cell;
use std::ops::Range;

use fusor_core::ir::{Storage, Turns};
use fusor_core::runtime::Launch;
use smallvec::{SmallVec, smallvec};

use super::flat::{SourceOrigin, StreamSource};
use super::kernel::{Cursor, Extent, StreamRole};
use super::partials::Stack;
use super::pass::{CACHE_LINE, Pass, Port};
use super::tiling::GRAIN;
use super::{RowTask, Stage, pack};
use crate::backend::address;
use crate::pool;

/// More chunks than this would only add to the cost of claiming them.
const MAX_CHUNKS: usize = 2048;

/// The cycles that are worth one more thread, once a launch is shared at all.
const SMALLEST_SHARE: f64 = GRAIN / 4.0;

/// What [`SourceOrigin::Inside`] points at.
static TRUTHS: [u32; 2] = [0, 1];

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "it is used through pointers")] [u8; CACHE_LINE]);

/// What a thread keeps between launches, so that a launch allocates nothing.
#[derive(Default)]
struct Workspace {
    memory: Vec<CacheLine>,
    cursors: Vec<Cursor>,
    /// For a recurrence: each stream's cursor, and the bytes that it moves on with each turn.
    turning: Vec<(Cursor, isize)>,
}

thread_local! {
    static WORKSPACE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) };
}

/// # Safety
/// As for `Prepared::launch`.
pub(super) unsafe fn launch(task: &RowTask, launch: Launch<'_>) {
    let tiling = &task.tiling;
    in_chunks(task, launch, tiling.rows.count * tiling.groups, tiling.cycles, |walker, unit| {
        walker.unit(unit)
    });
    if let [bytes] = task.partials[..] {
        in_chunks(task, launch, tiling.rows.count, bytes as f64 / 4.0, |walker, tile| walker.gather(tile));
    }
}

/// Shares `count` pieces of work, of `cycles` in all, between as many threads as they are worth.
fn in_chunks(
    task: &RowTask,
    launch: Launch<'_>,
    count: usize,
    cycles: f64,
    work: fn(&mut Walker<'_>, usize),
) {
    if count == 1 || cycles < 2.0 * GRAIN {
        let mut walker = Walker::new(task, launch);
        return (0..count).for_each(|piece| work(&mut walker, piece));
    }
    let chunks = chunks(count, cycles, pool::threads());
    pool::run_with(
        chunks,
        || Walker::new(task, launch),
        |walker, chunk| pool::part(chunk, chunks, count).for_each(|piece| work(walker, piece)),
    );
}

/// How many chunks to make of `count` pieces. Each thread gets equally many, so that the kernels of a loop
/// give it the same part of their arrays whatever they cost, and it finds that in its own cache.
pub(super) fn chunks(count: usize, cycles: f64, threads: usize) -> usize {
    let threads = threads.min((cycles / SMALLEST_SHARE) as usize).max(1);
    let each = ((cycles / GRAIN) as usize).min(MAX_CHUNKS) / threads;
    count.min(threads * each.max(1))
}

/// Part `number` of `0..count`, in parts of `each`.
fn span(number: usize, each: usize, count: usize) -> Range<usize> {
    number * each..count.min((number + 1) * each)
}

/// One thread's progress through a launch. It exists only while the launch's promises hold.
struct Walker<'a> {
    task: &'a RowTask,
    launch: Launch<'a>,
    workspace: Option<Box<Workspace>>,
    memory: *mut u8,
    /// The first element of the tile.
    at: SmallVec<[usize; 8]>,
    column_tile: usize,
    /// For a recurrence, the launch's scalars at this turn.
    advanced: Vec<Cell<u64>>,
}

impl Drop for Walker<'_> {
    fn drop(&mut self) {
        if self.task.streams {
            #[cfg(target_arch = "x86_64")]
            super::native::fence();
        }
        _ = WORKSPACE.try_with(|kept| kept.set(self.workspace.take()));
    }
}

impl<'a> Walker<'a> {
    fn new(task: &'a RowTask, launch: Launch<'a>) -> Self {
        let mut workspace = WORKSPACE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let lines = task.workspace_bytes.div_ceil(CACHE_LINE);
        if workspace.memory.len() < lines {
            workspace.memory.resize(lines, CacheLine([0; CACHE_LINE]));
        }
        let memory = workspace.memory.as_mut_ptr().cast();
        let at = smallvec![0; task.flat.extents.len()];
        Self { task, launch, workspace: Some(workspace), memory, at, column_tile: 0, advanced: Vec::new() }
    }

    #[inline]
    fn scalar(&self, entry: usize) -> *const u64 {
        self.advanced.get(entry).map_or(&raw const self.launch.scalars[entry], |own| own.as_ptr())
    }

    fn unit(&mut self, unit: usize) {
        let (task, tiling) = (self.task, &self.task.tiling);
        let (row_tile, group) = match tiling.groups {
            1 => (unit, 0),
            groups => (unit / groups, unit % groups),
        };
        let rows = tiling.rows.enter(row_tile, &mut self.at);
        for stage in &task.stages {
            let mut stack = self.stack(&stage.pass, rows);
            for tile in span(group, tiling.group, tiling.columns.count) {
                let columns = tiling.columns.enter(tile, &mut self.at);
                self.column_tile = tile;
                let (here, extent) = (self.stage_here().unwrap_or(stage), tiling.extent(rows, columns));
                if task.flat.turns.count > 0 {
                    self.take_turns(here, extent);
                } else {
                    self.call(here, extent, stack.next());
                }
                if !stage.pass.reductions.is_empty() {
                    stack.place(|| self.position(), task.position_stride);
                    stack.push();
                }
            }
            stack.finish();
        }
        if task.partials.is_empty() {
            self.store_rows(rows);
        } else {
            // SAFETY: the launch's scratch has a record for each unit, and this one is ours.
            unsafe { std::ptr::copy_nonoverlapping(self.totals(), self.partial(unit), task.records.bytes) }
        }
    }

    /// The stage of the tile's zone, unless that is the largest.
    #[inline]
    fn stage_here(&self) -> Option<&'a Stage> {
        let (largest, others) = &self.task.zones;
        let here = (!others.is_empty()).then(|| largest.at(&self.task.flat.edges, &self.at))?;
        others.iter().find(|(zone, _)| *zone == here).map(|(_, stage)| stage)
    }

    /// Finishes a row tile whose columns were shared between units.
    fn gather(&mut self, row_tile: usize) {
        let (task, groups) = (self.task, self.task.tiling.groups);
        let rows = task.tiling.rows.enter(row_tile, &mut self.at);
        let mut stack = self.stack(&task.stages[0].pass, rows);
        for unit in row_tile * groups..(row_tile + 1) * groups {
            // SAFETY: every unit has written its record, and the stack has room.
            unsafe { std::ptr::copy_nonoverlapping(self.partial(unit), stack.next(), task.records.bytes) }
            stack.push();
        }
        stack.finish();
        self.store_rows(rows);
    }

    fn store_rows(&mut self, rows: usize) {
        if let Some(stage) = &self.task.row_stage {
            self.call(stage, Extent { lanes: rows, steps: 1 }, self.totals());
        }
    }

    fn stack(&self, pass: &'a Pass, rows: usize) -> Stack<'a> {
        // SAFETY: the workspace has a stack for all of a row's column tiles, used by one pass at a time.
        unsafe { Stack::new(&self.task.records, &pass.reductions, self.totals(), rows) }
    }

    /// The record of the finished reductions.
    fn totals(&self) -> *mut u8 {
        self.memory.wrapping_add(self.task.stack_offset)
    }

    fn partial(&self, unit: usize) -> *mut u8 {
        address(&self.launch.scratch[0]).wrapping_add(unit * self.task.records.bytes)
    }

    /// The row-major position of the tile's first column.
    fn position(&self) -> usize {
        let flat = &self.task.flat;
        (flat.row_axes..flat.spare_axis())
            .fold(0, |position, axis| position * flat.extents[axis] + self.at[axis])
    }

    /// Runs a kernel on the tile at `self.at`; its reductions go to `record`.
    fn call(&mut self, stage: &Stage, tile: Extent, record: *mut u8) {
        let mut workspace = self.workspace.take().unwrap_or_default();
        workspace.cursors.clear();
        workspace
            .cursors
            .extend(stage.pass.ports.iter().map(|port| self.open(&stage.pass, port, tile, record)));
        // SAFETY: each cursor covers the tile as its stream says, and the frame is the kernel's own.
        unsafe { stage.code.run(&mut workspace.cursors, tile, self.memory.add(self.task.frame_offset)) };
        self.workspace = Some(workspace);
        for port in stage
            .pass
            .ports
            .iter()
            .filter(|port| port.role.writes() && port.staging.is_some() && port.copies > 0)
        {
            if let SourceOrigin::Buffer(buffer, storage) = port.source.origin {
                let target = self.locate(&stage.pass, &port.source, buffer, storage);
                if let Some(staged) = self.staged(port, storage, target, tile) {
                    let unpack =
                        if port.role == StreamRole::Streamed { pack::unpack_streamed } else { pack::unpack };
                    port.for_each_copy(storage, target, staged, tile, |target, staged, tile| {
                        // SAFETY: the kernel has filled the staged tiles, and the targets are this unit's alone.
                        unsafe { unpack(self.task.isa, storage, staged, target, tile) }
                    });
                }
            }
        }
    }

    /// Runs all of a recurrence's turns on the tile at `self.at`, whose states so stay in cache.
    fn take_turns(&mut self, stage: &Stage, tile: Extent) {
        let (Turns { count, advances }, pass, record) = (&self.task.flat.turns, &stage.pass, self.totals());
        self.advanced.clear();
        self.advanced.extend(self.launch.scalars.iter().copied().map(Cell::new));
        let moving = || advances.iter().enumerate().filter(|(_, advance)| **advance != 0);
        let advance = |scalars: &[Cell<u64>], (at, &by): (usize, &isize)| {
            scalars[at].update(|own| own.wrapping_add(by as u64))
        };
        // What is packed must be packed in each turn, unless no turn changes it.
        let moves = |port: &Port| {
            port.source.access.drift.map_or(0, |drift| advances[self.task.scalars + drift.entry])
        };
        let is_direct = |port: &Port| match port.source.origin {
            SourceOrigin::Buffer(buffer, storage) => {
                self.staged(port, storage, self.locate(pass, &port.source, buffer, storage), tile).is_none()
            }
            _ => port.staging.is_none(),
        };
        let is_constant = |port: &Port| port.role == StreamRole::Read && moves(port) == 0;
        if !pass.ports.iter().all(|port| is_direct(port) || is_constant(port)) {
            for _ in 0..*count {
                self.call(stage, tile, record);
                moving().for_each(|entry| advance(&self.advanced, entry));
            }
            return;
        }
        let bytes = |port: &Port| match port.source.origin {
            SourceOrigin::Buffer(_, storage) => moves(port) * storage.size() as isize,
            _ => 0,
        };
        let mut workspace = self.workspace.take().unwrap_or_default();
        let Workspace { cursors, turning, .. } = &mut *workspace;
        turning.clear();
        turning.extend(pass.ports.iter().map(|port| (self.open(pass, port, tile, record), bytes(port))));
        let counters = SmallVec::<[_; 8]>::from_iter(moving().filter(|(at, _)| *at < self.task.scalars));
        for turn in 0..*count as isize {
            cursors.clear();
            cursors.extend(
                turning
                    .iter()
                    .map(|&(own, by)| Cursor { start: own.start.wrapping_offset(turn * by), ..own }),
            );
            // SAFETY: as in `call`, since the launch's bindings cover the addresses of every turn.
            unsafe { stage.code.run(cursors, tile, self.memory.add(self.task.frame_offset)) };
            counters.iter().for_each(|&entry| advance(&self.advanced, entry));
        }
        self.workspace = Some(workspace);
    }

    /// The cursor of a stream, packed if need be.
    #[inline]
    fn open(&self, pass: &Pass, port: &Port, tile: Extent, record: *mut u8) -> Cursor {
        let (flat, source) = (&self.task.flat, &port.source);
        let size = source.ty.size() as isize;
        let step = if port.varies.steps { size } else { 0 };
        let words = |start: *mut u8| Cursor { start, step, lane: size, index: 0 };
        let record = if port.role.writes() { record } else { self.totals() };
        match source.origin {
            SourceOrigin::Buffer(buffer, storage) => {
                let direct = self.locate(pass, source, buffer, storage);
                let Some(staged) = self.staged(port, storage, direct, tile) else { return direct };
                if !port.role.writes() {
                    port.for_each_copy(
                        storage,
                        direct,
                        staged,
                        tile.of(port.varies),
                        |direct, staged, tile| {
                            // SAFETY: every address of the domain is in the buffer, and the staging has room.
                            unsafe { pack::pack(self.task.isa, storage, direct, staged, tile) }
                        },
                    );
                }
                staged
            }
            SourceOrigin::Scalar(scalar) => {
                let low_half = if cfg!(target_endian = "big") { 8 - size } else { 0 };
                words(self.scalar(scalar).cast::<u8>().cast_mut().wrapping_offset(low_half))
            }
            SourceOrigin::Address => {
                let staged = self.staging(port).expect("an address is always staged");
                let (first, strides) = (self.address(source), self.strides(pass, source));
                // SAFETY: the staging has room for the tile.
                unsafe { pack::count(source.ty, first, strides, staged, tile.of(port.varies)) };
                staged
            }
            SourceOrigin::Kept(tile_bytes) => {
                let first = self.staging(port).expect("a kept value is always staged");
                Cursor { start: first.start.wrapping_add(self.column_tile * tile_bytes), ..first }
            }
            SourceOrigin::Inside(edge) => {
                let edge = &flat.edges[edge];
                words((&raw const TRUTHS[usize::from(edge.is_inside(self.at[edge.axis]))]).cast_mut().cast())
            }
            SourceOrigin::Reduced(number) => {
                words(record.wrapping_add(self.task.records.fields[number].values))
            }
            SourceOrigin::Position(number) => {
                words(record.wrapping_add(self.task.records.fields[number].positions))
            }
        }
    }

    /// Of the tile's first element.
    #[inline]
    fn address(&self, StreamSource { access, .. }: &StreamSource) -> isize {
        let drift = access.drift.map_or(0, |drift| {
            // SAFETY: it points at one of the launch's scalars, or at our copy of it.
            unsafe { *self.scalar(self.task.scalars + drift.entry) as isize }
        });
        self.task.flat.address(access, &self.at) + drift
    }

    /// From one lane, and from one step, to the next, in elements.
    #[inline]
    fn strides(&self, pass: &Pass, source: &StreamSource) -> [isize; 2] {
        let stride = |axis: usize| self.task.flat.stride(&source.access, axis, Some(self.at[axis]));
        [stride(pass.view.lanes), stride(pass.view.steps)]
    }

    /// The tile in its buffer.
    #[inline]
    fn locate(&self, pass: &Pass, source: &StreamSource, buffer: usize, storage: Storage) -> Cursor {
        let size = storage.size() as isize;
        let [lane, step] = self.strides(pass, source);
        let offset = self.address(source) * size;
        let start = address(&self.launch.buffers[buffer]).wrapping_offset(offset);
        Cursor { start, step: step * size, lane: lane * size, index: source.access.index_stride * size }
    }

    fn staging(&self, port: &Port) -> Option<Cursor> {
        port.staging.map(|staging| Cursor {
            start: self.memory.wrapping_add(staging.offset),
            step: if port.varies.steps { staging.pitch as isize } else { 0 },
            lane: port.source.ty.size() as isize,
            index: 0,
        })
    }

    /// The staging of a tile, unless a kernel can use it where it is.
    #[inline]
    fn staged(&self, port: &Port, storage: Storage, direct: Cursor, tile: Extent) -> Option<Cursor> {
        let contiguous = || tile.of(port.varies).lanes == 1 || direct.lane == storage.size() as isize;
        self.staging(port).filter(|_| !(matches!(storage, Storage::Word(_)) && contiguous()))
    }
}
