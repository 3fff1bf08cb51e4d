//! Runs a prepared row program: it shares the units of work among threads, and calls each pass's kernel on
//! each tile, packing inputs where needed.

use std::ops::Range;

use fusor_core::ir::{Storage, Turns};
use fusor_core::runtime::Launch;
use smallvec::{SmallVec, smallvec};

use super::cells::{Base, Cell};
use super::flat::SourceOrigin;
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

/// What [`Base::Truths`] points at.
static TRUTHS: [u32; 2] = [0, 1];

#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct CacheLine(
    #[expect(dead_code, reason = "it is used through pointers")] pub [u8; CACHE_LINE],
);

/// What a thread keeps between launches, so that a launch allocates nothing.
#[derive(Default)]
struct Workspace {
    memory: Vec<CacheLine>,
    /// See [`Base`].
    bases: Vec<*mut u8>,
    cursors: Vec<Cursor>,
    /// The staged outputs of a tile: each one's port, and where it belongs.
    unpacked: Vec<(usize, Cursor)>,
    /// For a recurrence: each stream's cursor, and the bytes that it moves on with each turn.
    turning: Vec<(Cursor, isize)>,
}

thread_local! {
    static WORKSPACE: std::cell::Cell<Option<Box<Workspace>>> = const { std::cell::Cell::new(None) };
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

/// Runs a map on this thread, for a `block` of coordinates in which every access is affine.
///
/// # Safety
/// As for `Prepared::launch`, with `bases` for the buffers, and for the addresses of this block only.
pub(super) unsafe fn run_block(
    task: &RowTask,
    scalars: &[u64],
    bases: impl Iterator<Item = *mut u8>,
    block: &[Range<usize>],
) {
    let (view, largest) = (task.tiling.view, task.tiling.largest());
    let mut walker = Walker::new(task, Launch { buffers: &[], scratch: &[], scalars });
    walker.workspace.as_mut().expect("a walker has one between tiles").bases.extend(bases);
    walker.at.iter_mut().zip(block).for_each(|(at, own)| *at = own.start);
    'tiles: loop {
        let left = |axis: usize| block[axis].end - walker.at[axis];
        let tile =
            Extent { lanes: largest.lanes.min(left(view.lanes)), steps: largest.steps.min(left(view.steps)) };
        walker.run_tile(0, tile, walker.totals());
        for (axis, (at, own)) in walker.at.iter_mut().zip(block).enumerate().rev() {
            *at += if axis == view.lanes {
                tile.lanes
            } else if axis == view.steps {
                tile.steps
            } else {
                1
            };
            if *at < own.end {
                continue 'tiles;
            }
            *at = own.start;
        }
        return;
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
    advanced: Vec<u64>,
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
        #[cfg(target_arch = "aarch64")]
        super::native::discard_fetched_instructions();
        let mut workspace = WORKSPACE.try_with(std::cell::Cell::take).ok().flatten().unwrap_or_default();
        let lines = task.workspace_bytes.div_ceil(CACHE_LINE);
        if workspace.memory.len() < lines {
            workspace.memory.resize(lines, CacheLine([0; CACHE_LINE]));
        }
        let memory = workspace.memory.as_mut_ptr().cast::<u8>();
        let (totals, truths) = (memory.wrapping_add(task.stack_offset), TRUTHS.as_ptr().cast_mut().cast());
        workspace.bases.clear();
        workspace.bases.extend([launch.scalars.as_ptr().cast_mut().cast(), truths, totals, totals]);
        workspace.bases.extend(launch.buffers.iter().map(address));
        let at = smallvec![0; task.flat.extents.len()];
        Self { task, launch, workspace: Some(workspace), memory, at, column_tile: 0, advanced: Vec::new() }
    }

    #[inline]
    fn scalar(&self, entry: usize) -> isize {
        *self.advanced.get(entry).unwrap_or(&self.launch.scalars[entry]) as isize
    }

    fn unit(&mut self, unit: usize) {
        let (task, tiling) = (self.task, &self.task.tiling);
        let (row_tile, group) = match tiling.groups {
            1 => (unit, 0),
            groups => (unit / groups, unit % groups),
        };
        let rows = tiling.rows.enter(row_tile, &mut self.at);
        for (pass, stage) in task.stages.iter().enumerate() {
            let mut stack = self.stack(&stage.pass, rows);
            for tile in span(group, tiling.group, tiling.columns.count) {
                let columns = tiling.columns.enter(tile, &mut self.at);
                self.column_tile = tile;
                self.run_tile(pass, tiling.extent(rows, columns), stack.next());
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
        if self.task.row_stage.is_some() {
            self.run_tile(self.task.stages.len(), Extent { lanes: rows, steps: 1 }, self.totals());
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

    /// Runs a pass on the tile at `self.at`; its reductions go to `record`.
    fn run_tile(&mut self, pass: usize, tile: Extent, record: *mut u8) {
        let (mut workspace, mut spare) = (self.workspace.take().expect("only this takes it"), None);
        let cell = self.task.cell(pass, &self.at, &mut spare);
        let stage = self.task.stage(pass, cell.zone);
        workspace.bases[Base::Record as usize] = record;
        match self.task.flat.turns.count {
            0 => self.call(&mut workspace, stage, cell, tile),
            _ => self.take_turns(&mut workspace, stage, cell, tile),
        }
        self.workspace = Some(workspace);
    }

    #[inline]
    fn call(&self, workspace: &mut Workspace, stage: &Stage, cell: &Cell, tile: Extent) {
        self.open(workspace, &stage.pass, cell, tile);
        // SAFETY: each cursor covers the tile as its stream says, and the frame is the kernel's own.
        unsafe { stage.code.run(&mut workspace.cursors, tile, self.memory.add(self.task.frame_offset)) };
        for &(stream, target) in &workspace.unpacked {
            let port = &stage.pass.ports[stream];
            let SourceOrigin::Buffer(_, storage) = port.source.origin else { continue };
            let unpack = if port.role == StreamRole::Streamed { pack::unpack_streamed } else { pack::unpack };
            port.for_each_copy(storage, target, self.staging(port), tile, |target, staged, tile| {
                // SAFETY: the kernel has filled the staged tiles, and the targets are this unit's alone.
                unsafe { unpack(self.task.isa, storage, staged, target, tile) }
            });
        }
    }

    /// Runs all of a recurrence's turns on the tile at `self.at`, whose states so stay in cache.
    fn take_turns(&mut self, workspace: &mut Workspace, stage: &Stage, cell: &Cell, tile: Extent) {
        let (Turns { count, advances }, ports) = (&self.task.flat.turns, &stage.pass.ports);
        self.advanced.clear();
        self.advanced.extend(self.launch.scalars);
        let moving = SmallVec::<[_; 8]>::from_iter(advances.iter().enumerate().filter(|(_, by)| **by != 0));
        let advance = |scalars: &mut [u64]| {
            moving.iter().for_each(|&(at, &by)| scalars[at] = scalars[at].wrapping_add(by as u64));
            scalars.as_mut_ptr().cast::<u8>()
        };
        workspace.bases[Base::Scalars as usize] = self.advanced.as_mut_ptr().cast();
        // What is packed must be packed in each turn, unless no turn changes it.
        let is_constant = |port: &Port| {
            let moves =
                port.source.access.drift.is_some_and(|drift| advances[self.task.scalars + drift.entry] != 0);
            port.role == StreamRole::Read && !moves
        };
        if !cell.staged.iter().all(|&stream| is_constant(&ports[stream])) {
            for _ in 0..*count {
                self.call(workspace, stage, cell, tile);
                if self.has_settled(workspace, ports, tile) {
                    break;
                }
                workspace.bases[Base::Scalars as usize] = advance(&mut self.advanced);
            }
            return;
        }
        self.open(workspace, &stage.pass, cell, tile);
        let Workspace { cursors, turning, bases, .. } = workspace;
        turning.clear();
        turning.extend(cursors.iter().map(|&cursor| (cursor, 0)));
        cell.drifts.iter().for_each(|&(stream, entry, size)| turning[stream].1 = advances[entry] * size);
        let (scalars, own) = (bases[Base::Scalars as usize].cast::<u64>(), self.task.scalars);
        for turn in 0..*count as isize {
            for (cursor, &(first, by)) in cursors.iter_mut().zip(&*turning) {
                cursor.start = first.start.wrapping_offset(turn * by);
            }
            // SAFETY: as in `call`, since the launch's bindings cover the addresses of every turn.
            unsafe { stage.code.run(cursors, tile, self.memory.add(self.task.frame_offset)) };
            for &(at, &by) in moving.iter().take_while(|(at, _)| *at < own) {
                // SAFETY: it is within our copy of the scalars, and written through the pointer that the cursors have.
                unsafe { *scalars.add(at) = (*scalars.add(at)).wrapping_add(by as u64) };
            }
        }
    }

    /// Whether the turn that has just run has finished every element of the tile.
    fn has_settled(&self, workspace: &Workspace, ports: &[Port], tile: Extent) -> bool {
        let Some((buffer, finished)) = self.task.flat.settling else { return false };
        let mut staged = workspace.unpacked.iter().map(|&(stream, _)| &ports[stream]);
        staged.find(|port| port.source.origin == SourceOrigin::Buffer(buffer, Storage::Byte)).is_some_and(
            |port| {
                let (flags, Extent { lanes, steps }) = (self.staging(port), tile.of(port.varies));
                (0..steps).all(|step| {
                    // SAFETY: the kernel has filled the staged tile, in which each byte has an aligned word.
                    let row = unsafe {
                        std::slice::from_raw_parts(flags.moved(0, step).start.cast::<u32>(), lanes)
                    };
                    row.iter().fold(0, |differing, flag| differing | (flag ^ finished)) == 0
                })
            },
        )
    }

    /// Makes the cursors of the tile at `self.at`, and packs the inputs that need it.
    #[inline]
    fn open(&self, workspace: &mut Workspace, pass: &Pass, cell: &Cell, tile: Extent) {
        let Workspace { bases, cursors, unpacked, .. } = workspace;
        cell.fill(cursors, bases, &self.at);
        for &(stream, entry, size) in &cell.drifts {
            cursors[stream].start = cursors[stream].start.wrapping_offset(self.scalar(entry) * size);
        }
        unpacked.clear();
        for &stream in &cell.staged {
            let (port, flat) = (&pass.ports[stream], &self.task.flat);
            let (direct, mut staged, part) = (cursors[stream], self.staging(port), tile.of(port.varies));
            match port.source.origin {
                SourceOrigin::Buffer(..) if port.role.writes() => unpacked.push((stream, direct)),
                SourceOrigin::Buffer(_, storage) => {
                    port.for_each_copy(storage, direct, staged, part, |direct, staged, part| {
                        // SAFETY: every address of the domain is in the buffer, and the staging has room.
                        unsafe { pack::pack(self.task.isa, storage, direct, staged, part) }
                    })
                }
                SourceOrigin::Kept(tile_bytes) => {
                    staged.start = staged.start.wrapping_add(self.column_tile * tile_bytes)
                }
                _ => {
                    let access = &port.source.access;
                    let drift = access.drift.map_or(0, |drift| self.scalar(self.task.scalars + drift.entry));
                    let strides = [pass.view.lanes, pass.view.steps]
                        .map(|axis| flat.stride(access, axis, Some(self.at[axis])));
                    // SAFETY: the staging has room for the tile.
                    unsafe {
                        pack::count(
                            port.source.ty,
                            flat.address(access, &self.at) + drift,
                            strides,
                            staged,
                            part,
                        )
                    };
                }
            }
            cursors[stream] = staged;
        }
    }

    #[inline]
    fn staging(&self, port: &Port) -> Cursor {
        let staging = port.staging.expect("it is staged");
        Cursor {
            start: self.memory.wrapping_add(staging.offset),
            step: if port.varies.steps { staging.pitch as isize } else { 0 },
            lane: port.source.ty.size() as isize,
            index: 0,
        }
    }
}
