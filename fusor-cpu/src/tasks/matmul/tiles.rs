//! Cuts an `[m, k] × [k, n]` product into tiles for the threads.
//!
//! A cut along `k` splits each sum into parts and so changes the rounding. It therefore follows from the
//! shape alone. Cuts along `m` and `n` may follow the thread count: they fall between the libraries' own
//! register tiles, and change no sum.

use std::ops::Range;

use fusor_core::ir::Matmul;

use super::gemm::LIBRARY;
use crate::tasks::Pieces;

/// The least [`cost`] that is worth handing to another thread.
const LEAST_COST: usize = 1 << 21;
/// With this many tiles each, threads finish close together.
const TILES_PER_THREAD: usize = 4;
/// The parts of `k` that keep a large machine busy.
const WANTED_PARTS: usize = 32;
const TALLEST_COPYING: usize = 1024;
/// Multiples of the rows, and of the columns, of every register tile.
const UNITS: [usize; 2] = [32, 96];

/// The time that a product takes, in multiplications; reading an operand costs about 16 each.
fn cost(m: usize, n: usize, k: usize) -> usize {
    (m * n + 16 * (m + n)).saturating_mul(k).saturating_add(1024)
}

/// The parts of `k`. Their results must be added up, so only a long, thin product has several.
pub(super) fn depths(task: &Matmul, batches: usize) -> Pieces {
    let Matmul { m, n, k, .. } = *task;
    // A few rows times a row-major matrix: cutting `n` would leave each thread only short runs of it.
    let least = if m <= 4 && task.right.column_stride == 1 { 128 * m } else { 16 * m.max(n).max(64) };
    let mut depths = Pieces::new(k, k);
    while batches * depths.count() < WANTED_PARTS
        && depths.size >= least
        && cost(m, n, depths.size) >= 2 * LEAST_COST
    {
        depths.size = depths.size.div_ceil(2).next_multiple_of(32);
    }
    depths
}

/// An axis in nearly equal bands of whole units. The last is more than half a unit long, because a
/// library sums a thin product in another order.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bands {
    len: usize,
    unit: usize,
    units: usize,
    pub count: usize,
}

impl Bands {
    fn new(len: usize, unit: usize, size: usize) -> Self {
        let units = ((len + unit / 2 - 1) / unit).max(1);
        Self { len, unit, units, count: len.div_ceil(size).min(units) }
    }

    pub fn size(self) -> usize {
        self.len.div_ceil(self.count)
    }

    pub fn get(self, index: usize) -> Range<usize> {
        let start = |index: usize| index * self.units / self.count * self.unit;
        start(index)..if index + 1 == self.count { self.len } else { start(index + 1) }
    }

    fn can_split(self) -> bool {
        self.count < self.units
    }

    fn split(&mut self) {
        self.count = self.units.min(2 * self.count);
    }
}

pub(super) struct MatmulTiles {
    pub batches: Pieces,
    pub rows: Bands,
    pub columns: Bands,
}

impl MatmulTiles {
    /// If each tile `copies` its right operand, the rows are cut only to give each thread a tile.
    pub fn new(task: &Matmul, batches: usize, depths: Pieces, threads: usize, copies: bool) -> Self {
        let [tall, wide] = LIBRARY.tile;
        let tall = if copies { tall.max(TALLEST_COPYING) } else { tall };
        // Filters that far outnumber their windows are better read once, though each thread then copies every window.
        let has_many_filters = copies && task.m >= 2 * task.n;
        let most_columns = if task.m < UNITS[0] {
            // A few rows reuse nothing, and read memory fastest in long lines.
            4096
        } else if has_many_filters {
            2 * wide
        } else {
            wide
        };
        let (mut rows, mut columns) =
            (Bands::new(task.m, UNITS[0], tall), Bands::new(task.n, UNITS[1], most_columns));
        let wanted = if threads > 1 { TILES_PER_THREAD * threads } else { 1 };
        let each = |rows: Bands, columns: Bands| cost(rows.size(), columns.size(), depths.size);
        while batches * depths.count() * rows.count * columns.count < wanted
            && each(rows, columns) >= 2 * LEAST_COST
        {
            let is_enough = copies && batches * depths.count() * rows.count * columns.count >= threads;
            match (rows.can_split() && !is_enough, columns.can_split()) {
                (true, _) if has_many_filters => rows.split(),
                (false, _) if has_many_filters && is_enough => break,
                (true, true) if rows.size() * wide < columns.size() * tall => columns.split(),
                (true, _) => rows.split(),
                (false, true) => columns.split(),
                (false, false) => break,
            }
        }
        Self { batches: Pieces::new(batches, LEAST_COST / each(rows, columns)), rows, columns }
    }
}
