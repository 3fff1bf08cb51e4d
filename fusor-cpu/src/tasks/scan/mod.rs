//! Scans, such as cumulative sums.
//!
//! A long axis is cut into segments, so that threads can share it. For `[1, 2 | 3, 4]`, a first pass finds
//! the totals 3 and 7. A second scans each segment from what precedes it, 0 and 3, to give
//! `[1, 3 | 6, 10]`.

mod accumulators;

use std::marker::PhantomData;
use std::ops::Range;

use fusor_core::Result;
use fusor_core::ir::{Cumulative, Reduction, RegisterType};
use fusor_core::runtime::{KernelReport, Launch, Prepared};

use self::accumulators::{
    CompensatedSum, FloatProduct, Greatest, IntegerProduct, IntegerSum, Least, ScanAccumulator, WidenedSum,
};
use super::{GRAIN, Pieces, SharedSlice, report, vectorised};
use crate::pool;

/// With this many independent lines or strips, segments are not worth their second pass.
const ENOUGH_JOBS: usize = 16;
/// The most columns that are scanned side by side.
const STRIP: usize = 512;
/// The independent accumulators that total one line.
const LANES: usize = 16;
/// Lanes that are this many times their total are added again, in order.
const MOST_CANCELLED: f64 = 1e6;

pub(super) fn prepare(task: Cumulative) -> Option<Box<dyn Prepared>> {
    use Reduction::{Max, Min, Prod, Sum};
    let prepare = match (task.op, task.ty) {
        (Sum, RegisterType::F32) => prepare_with::<WidenedSum>,
        (Sum, RegisterType::F64) => prepare_with::<CompensatedSum>,
        (Sum, RegisterType::I32 | RegisterType::U32) => prepare_with::<IntegerSum<u32>>,
        (Sum, RegisterType::I64 | RegisterType::U64) => prepare_with::<IntegerSum<u64>>,
        (Prod, RegisterType::F32) => prepare_with::<FloatProduct<f32>>,
        (Prod, RegisterType::F64) => prepare_with::<FloatProduct<f64>>,
        (Prod, RegisterType::I32 | RegisterType::U32) => prepare_with::<IntegerProduct<u32>>,
        (Prod, RegisterType::I64 | RegisterType::U64) => prepare_with::<IntegerProduct<u64>>,
        (Min, RegisterType::F32) => prepare_with::<Least<f32>>,
        (Min, RegisterType::F64) => prepare_with::<Least<f64>>,
        (Min, RegisterType::I32) => prepare_with::<Least<i32>>,
        (Min, RegisterType::U32) => prepare_with::<Least<u32>>,
        (Min, RegisterType::I64) => prepare_with::<Least<i64>>,
        (Min, RegisterType::U64) => prepare_with::<Least<u64>>,
        (Max, RegisterType::F32) => prepare_with::<Greatest<f32>>,
        (Max, RegisterType::F64) => prepare_with::<Greatest<f64>>,
        (Max, RegisterType::I32) => prepare_with::<Greatest<i32>>,
        (Max, RegisterType::U32) => prepare_with::<Greatest<u32>>,
        (Max, RegisterType::I64) => prepare_with::<Greatest<i64>>,
        (Max, RegisterType::U64) => prepare_with::<Greatest<u64>>,
        _ => return None,
    };
    Some(prepare(task))
}

/// How a scan is cut. It is the same for every accumulator, so it is compiled once.
struct Blocks {
    task: Cumulative,
    slabs: Pieces,
    segments: Pieces,
    strips: Pieces,
}

struct Scanner<A> {
    blocks: Blocks,
    /// Room for the accumulators of `[outer, segments, inner]`, if there are several segments.
    carries: Option<usize>,
    accumulator: PhantomData<A>,
}

fn prepare_with<A: ScanAccumulator>(task: Cumulative) -> Box<dyn Prepared> {
    let blocks = Blocks::new(task);
    let segments = blocks.segments.count();
    let carries = (segments > 1).then(|| task.outer * segments * task.inner * size_of::<A>());
    Box::new(Scanner::<A> { blocks, carries, accumulator: PhantomData })
}

/// The rows and columns of one segment of one strip.
struct ScanBlock {
    start: usize,
    rows: usize,
    columns: usize,
    /// Where its accumulators start among the carries.
    carries: usize,
    /// Whether no segment follows it.
    is_last: bool,
}

impl Blocks {
    #[inline(never)]
    fn new(task: Cumulative) -> Self {
        let Cumulative { op, ty, outer, len, inner } = task;
        let strips = Pieces::new(inner, STRIP);
        // A product of floats does not vectorise, so a second pass would cost what the threads gain.
        let whole = outer * strips.count() >= ENOUGH_JOBS || (op == Reduction::Prod && ty.is_float());
        let segments = Pieces::new(len, if whole { len } else { 2 * GRAIN / strips.size });
        Self { task, slabs: Pieces::new(outer, GRAIN / (segments.size * strips.size)), segments, strips }
    }

    #[inline(never)]
    fn for_each(&self, work: &(dyn Fn(ScanBlock) + Sync)) {
        let (Cumulative { len, inner, .. }, segments, strips) = (self.task, self.segments, self.strips);
        pool::run(self.slabs.count() * segments.count() * strips.count(), |job| {
            let (job, columns) = (job / strips.count(), strips.get(job % strips.count()));
            let (job, segment) = (job / segments.count(), job % segments.count());
            let rows = segments.get(segment);
            for slab in self.slabs.get(job) {
                let start = (slab * len + rows.start) * inner + columns.start;
                let carries = (slab * segments.count() + segment) * inner + columns.start;
                let is_last = segment + 1 == segments.count();
                work(ScanBlock { start, rows: rows.len(), columns: columns.len(), carries, is_last });
            }
        });
    }
}

/// Adds a row to its columns' accumulators.
#[inline(always)]
fn take_row<A: ScanAccumulator>(accumulators: &mut [A], row: &[A::Element]) {
    for (accumulator, &element) in accumulators.iter_mut().zip(row) {
        *accumulator = accumulator.then(A::of(element));
    }
}

#[inline(always)]
fn total<A: ScanAccumulator>(line: &[A::Element]) -> A {
    let mut lanes = [A::EMPTY; LANES];
    let (rows, rest) = line.as_chunks::<LANES>();
    for row in rows {
        take_row(&mut lanes, row);
    }
    let total = rest.iter().map(|&element| A::of(element)).chain(lanes).fold(A::EMPTY, A::then);
    // In [1e30, -1e30, 1, 1, ..] two lanes absorb their ones, or overflow, where neighbours would cancel.
    let is_sound =
        total.size().is_finite() && lanes.iter().all(|lane| lane.size() <= MOST_CANCELLED * total.size());
    if is_sound { total } else { line.iter().map(|&element| A::of(element)).fold(A::EMPTY, A::then) }
}

/// The rows of a segment that must change, for it to end on the very value that the `next` starts from. Its
/// total was added in another order, and a sum that is one rounding lower would seem to fall there. `at`
/// gives a row's element and its result.
fn rows_to_end_on<T: Copy + Default + PartialEq>(
    next: T,
    rows: usize,
    at: impl Fn(usize) -> (T, T),
) -> Range<usize> {
    let last = at(rows - 1).1;
    if last == next {
        return rows..rows;
    }
    // The change goes where the sum last moved, or else at the last element that could have moved it.
    let moved = (0..rows).rposition(|row| at(row).1 != last).map(|row| row + 1);
    moved.or_else(|| (0..rows).rposition(|row| at(row).0 != T::default())).unwrap_or(rows)..rows
}

impl<A: ScanAccumulator> Prepared for Scanner<A> {
    fn scratch(&self) -> &[usize] {
        self.carries.as_slice()
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let Cumulative { outer, inner, .. } = self.blocks.task;
        let [input, output] = [0, 1].map(|index| SharedSlice::<A::Element>::of(&launch.buffers[index]));
        let carries = launch.scratch.first().map(SharedSlice::<A>::of);

        if let Some(carries) = &carries {
            // SAFETY: the bindings cover the task, and each block has its own carries.
            self.blocks.for_each(&|block| unsafe {
                let totals = carries.part_mut(block.carries, block.columns);
                if inner == 1 {
                    totals[0] = vectorised(
                        #[inline(always)]
                        || total(input.part(block.start, block.rows)),
                    );
                } else {
                    totals.fill(A::EMPTY);
                    for row in 0..block.rows {
                        take_row(totals, input.part(block.start + row * inner, block.columns));
                    }
                }
            });
            let slab = self.blocks.segments.count() * inner;
            // SAFETY: the threads are done with the carries.
            for totals in unsafe { carries.part_mut(0, outer * slab) }.chunks_exact_mut(slab) {
                for column in 0..inner {
                    let mut before = A::EMPTY;
                    for total in totals[column..].iter_mut().step_by(inner) {
                        (*total, before) = (before, before.then(*total));
                    }
                }
            }
        }

        // SAFETY: the bindings cover the task, and each block has its own part of the output.
        self.blocks.for_each(&|block| unsafe {
            let carried = carries.as_ref().map(|carries| carries.part(block.carries, block.columns));
            if inner == 1 {
                let before = carried.map_or(A::EMPTY, |carried| carried[0]);
                before.scan(input.part(block.start, block.rows), output.part_mut(block.start, block.rows));
            } else {
                let mut running = smallvec::SmallVec::<[A; STRIP]>::from_elem(A::EMPTY, block.columns);
                if let Some(carried) = carried {
                    running.copy_from_slice(carried);
                }
                for start in (0..block.rows).map(|row| block.start + row * inner) {
                    A::scan_row(
                        &mut running,
                        input.part(start, block.columns),
                        output.part_mut(start, block.columns),
                    );
                }
            }
            let Some(carries) = carries.as_ref().filter(|_| !block.is_last) else { return };
            for (first, next) in (block.start..).zip(carries.part(block.carries + inner, block.columns)) {
                let place = |row: usize| first + row * inner;
                let at = |row| (input.part(place(row), 1)[0], output.part(place(row), 1)[0]);
                for row in rows_to_end_on(next.value(), block.rows, at) {
                    output.part_mut(place(row), 1)[0] = next.value();
                }
            }
        });
        Ok(())
    }

    fn describe(&self) -> Vec<KernelReport> {
        report(format!("scan, in blocks of {}×{}", self.blocks.segments.size, self.blocks.strips.size))
    }
}
