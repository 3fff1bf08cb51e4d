//! Cuts a program's domain into two-axis tiles, and groups those into units of work for the threads.
//!
//! For the row sums of a contiguous `[1000, 1000]`, vectors run along each row. For its column sums they
//! run across neighbouring sums, so that memory is still read in order; a rough cost picks the axes. Only
//! the program and its sizes decide, so neither the processor nor the number of threads can change a sum.

use std::ops::{Range, RangeInclusive};

use fusor_core::ir::Storage;
use smallvec::SmallVec;

use super::flat::{Flat, SourceOrigin, StreamSource};
use super::kernel::{Extent, LANES, Order, RUN};

/// The most values that one accumulator of a kernel takes: two levels of runs.
const MAX_TERMS: usize = RUN * RUN;
/// The elements of a tile that several passes or a packed copy should find in the first cache.
const CACHED_TILE: usize = 4096;
const LARGEST_TILE: usize = 16384;
/// The elements of a tile that takes many turns. Its states stay in the first cache, and few are worth a thread.
const RECURRENT_TILE: RangeInclusive<usize> = 128..=2048;
/// Each turn of a scan reads on in another row, which the processor prefetches only in runs of this many elements.
const RECURRENT_ROW: usize = 1024;
/// A transposed tile has whole rows of up to this length, so that it is one block of memory.
pub(super) const SHORT_ROW: usize = 128;
/// The lanes whose alignment gains more than another tile costs.
const ALIGNED_PIECE: usize = 1000;
/// The cycles of a tile or a unit of work that make the cost of starting it negligible.
pub(super) const GRAIN: f64 = 30_000.0;
/// With this many units of work, 16 threads or more finish close together.
const ENOUGH_UNITS: usize = 256;
/// A map that is shared has a multiple of this many tiles, which the usual numbers of threads divide.
const EVEN_TILES: usize = 16;

/// The axes of a tile.
#[derive(Clone, Copy, Debug)]
pub(super) struct View {
    pub lanes: usize,
    pub steps: usize,
    pub order: Order,
}

impl View {
    /// Whether a kernel needs a copy of `source`, at least for some tiles.
    pub fn packs(&self, flat: &Flat, source: &StreamSource) -> bool {
        match source.origin {
            SourceOrigin::Buffer(..) if source.gathered => false,
            SourceOrigin::Buffer(_, Storage::Word(_)) => {
                self.is_strided(flat, source) || !flat.is_steady(&source.access, self.lanes)
            }
            SourceOrigin::Buffer(..) | SourceOrigin::Address => true,
            _ => false,
        }
    }

    fn is_strided(&self, flat: &Flat, source: &StreamSource) -> bool {
        source.axes >> self.lanes & 1 == 1 && flat.stride(&source.access, self.lanes, None) != 1
    }

    /// Roughly the cycles that an element takes.
    fn cost(&self, flat: &Flat) -> f64 {
        let (lanes, steps) = (flat.extents[self.lanes], flat.extents[self.steps]);
        let vectors = lanes.div_ceil(LANES) as f64 / lanes as f64;
        let (inner, turns) = match self.order {
            Order::Along => (self.lanes, 1.0 / lanes as f64),
            Order::Across => (self.steps, vectors / steps.min(MAX_TERMS) as f64),
        };
        let nodes = flat.nodes.iter().filter(|node| node.axes != 0);
        let arithmetic =
            nodes.map(|node| node.code.cost() * if node.axes >> inner & 1 == 1 { vectors } else { turns });
        let finish = if self.order == Order::Along { 12 } else { 2 } * flat.reductions.len();
        let loops = (4 * flat.passes + flat.sources.len() + finish) as f64 * turns;
        let calls =
            (100 * flat.passes + 20 * flat.sources.len()) as f64 / (lanes * steps).min(LARGEST_TILE) as f64;
        let buffers = flat.sources.iter().filter(|source| matches!(source.origin, SourceOrigin::Buffer(..)));
        arithmetic.sum::<f64>()
            + loops
            + calls
            + buffers.map(|source| self.traffic(flat, source)).sum::<f64>()
    }

    /// Roughly the cycles an element that it takes to bring a buffer to the kernel.
    fn traffic(&self, flat: &Flat, source: &StreamSource) -> f64 {
        let [lane, step] =
            [self.lanes, self.steps].map(|axis| flat.stride(&source.access, axis, None).unsigned_abs());
        let [lanes, steps] = [self.lanes, self.steps].map(|axis| flat.extents[axis]);
        let run = match (lane, step) {
            (0, _) => return 0.0,
            (1, _) if step == lanes => LARGEST_TILE,
            (1, _) => lanes,
            (_, 1) => steps,
            _ => 1,
        };
        // A cache line is fetched whole, however little of it a tile uses.
        let waste = (LANES as f64 / run as f64).clamp(1.0, lane.max(step).min(LANES) as f64);
        let copy = match (lane, step) {
            (1, _) => 0.0,
            (_, 1) if steps >= 8 && lanes >= 8 => 0.4,
            _ => 1.0,
        };
        let reuse = if step == 0 { steps.min(64) } else { 1 };
        (0.15 * waste + copy) / reuse as f64
    }
}

/// One axis cut into ranges, in each of which every access is affine.
#[derive(Debug)]
pub(super) struct AxisCuts {
    pub axis: usize,
    /// The longest range.
    pub longest: usize,
    /// The affine pieces, each with the number of its first range.
    pieces: SmallVec<[(usize, Range<usize>); 3]>,
    count: usize,
}

impl AxisCuts {
    fn new(flat: &Flat, axis: usize, longest: usize, is_lanes: bool) -> Self {
        let (extent, mut bounds) = (flat.extents[axis], flat.affine_bounds(axis));
        // A long piece starts on a whole vector, so that the inside of a stencil is aligned.
        let long = bounds.windows(2).filter(|piece| is_lanes && piece[1] - piece[0] >= ALIGNED_PIECE);
        let aligned: SmallVec<[usize; 4]> = long.map(|piece| piece[0].next_multiple_of(LANES)).collect();
        bounds.extend(aligned);
        bounds.sort_unstable();
        bounds.dedup();
        let mut cuts = Self { axis, longest: longest.clamp(1, extent), pieces: SmallVec::new(), count: 0 };
        for piece in bounds.windows(2) {
            cuts.pieces.push((cuts.count, piece[0]..piece[1]));
            cuts.count += (piece[1] - piece[0]).div_ceil(cuts.longest);
        }
        cuts
    }

    fn range(&self, number: usize) -> Range<usize> {
        let (first, piece) =
            self.pieces.iter().rfind(|(first, _)| *first <= number).unwrap_or(&self.pieces[0]);
        let start = piece.start + (number - first) * self.longest;
        start..piece.end.min(start + self.longest)
    }
}

/// The tiles along one set of axes: every coordinate of the others, with each range of one.
#[derive(Debug)]
pub(super) struct Tiles {
    pub cuts: AxisCuts,
    others: SmallVec<[(usize, usize); 4]>,
    pub count: usize,
}

impl Tiles {
    fn new(flat: &Flat, axes: Range<usize>, view: View, cuts: AxisCuts) -> Self {
        let others = axes.filter(|&axis| axis != view.lanes && axis != view.steps);
        let others: SmallVec<_> = others.map(|axis| (axis, flat.extents[axis])).collect();
        let count = others.iter().map(|(_, extent)| extent).product::<usize>() * cuts.count;
        Self { cuts, others, count }
    }

    /// Moves `at` to the start of a tile, and returns its length.
    pub fn enter(&self, mut tile: usize, at: &mut [usize]) -> usize {
        let mut number = tile;
        if !self.others.is_empty() {
            (tile, number) = (tile / self.cuts.count, tile % self.cuts.count);
            for &(axis, extent) in self.others.iter().rev() {
                (tile, at[axis]) = (tile / extent, tile % extent);
            }
        }
        let range = self.cuts.range(number);
        at[self.cuts.axis] = range.start;
        range.len()
    }
}

/// A unit of work is one row tile with one group of column tiles. A map has no column axes of its
/// own, so its lanes count as its columns.
#[derive(Debug)]
pub(super) struct Tiling {
    pub view: View,
    pub rows: Tiles,
    pub columns: Tiles,
    /// The column tiles of a group.
    pub group: usize,
    pub groups: usize,
    /// Roughly the cycles of the whole program.
    pub cycles: f64,
    /// Whether a tile has parts of several long rows, so that memory is not walked in order.
    pub is_blocked: bool,
    /// For a stage of a chain, whether each buffer is a field, and so in cache.
    is_field: Vec<bool>,
}

/// What a stage of a chain knows of its tiles.
pub(crate) struct InChain<'a> {
    /// The most that it computes at a time along each axis.
    pub window: &'a [usize],
    pub is_field: &'a [bool],
}

impl Tiling {
    /// Only its view and its largest tile count, since the chain says what to compute.
    pub fn in_chain(flat: &Flat, InChain { window, is_field }: InChain<'_>) -> Self {
        let mut part = flat.clone();
        part.extents.iter_mut().zip(window).for_each(|(extent, &most)| *extent = most.min(*extent));
        let Self { view, .. } = Self::new(&part);
        let mut own = Self::with_tile(flat, view, tile_size(&part, view, 0.0), 0.0);
        (own.is_blocked, own.is_field) = (window.len() > 1, is_field.into());
        own
    }

    pub fn is_field(&self, source: &StreamSource) -> bool {
        matches!(source.origin, SourceOrigin::Buffer(buffer, _) if self.is_field.get(buffer) == Some(&true))
    }

    pub fn new(flat: &Flat) -> Self {
        let spare = flat.spare_axis();
        let (view, cost) = views(flat)
            .map(|view| (view, view.cost(flat)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or((View { lanes: spare, steps: spare, order: Order::Along }, 1.0));
        Self::with_tile(flat, view, tile_size(flat, view, cost), cost)
    }

    fn with_tile(flat: &Flat, view: View, tile: Extent, cost: f64) -> Self {
        let spare = flat.spare_axis();
        let (lanes, steps) = (
            AxisCuts::new(flat, view.lanes, tile.lanes, true),
            AxisCuts::new(flat, view.steps, tile.steps, false),
        );
        let (rows, columns) = if view.order == Order::Along { (steps, lanes) } else { (lanes, steps) };
        let rows = Tiles::new(flat, 0..flat.row_axes, view, rows);
        let columns = Tiles::new(flat, flat.row_axes..spare, view, columns);
        let cycles = cost * flat.extents.iter().product::<usize>() as f64 * flat.turns.count.max(1) as f64;

        let mut groups = 1;
        if flat.passes == 1 && rows.count < ENOUGH_UNITS {
            groups = ENOUGH_UNITS.div_ceil(rows.count);
            if !is_plain_map(flat) || rows.count >= EVEN_TILES {
                groups = groups.min((cycles / GRAIN) as usize / rows.count);
            }
            if !flat.reductions.is_empty() {
                // Partial results go through memory, so they must be few beside what they stand for.
                groups = groups.min(flat.extents[flat.row_axes..].iter().product::<usize>() / 128);
            }
        }
        let group = columns.count.div_ceil(groups.max(1));
        let is_blocked = rows.cuts.longest > 1 && columns.cuts.longest < flat.extents[columns.cuts.axis];
        Self {
            is_blocked,
            view,
            groups: columns.count.div_ceil(group),
            group,
            rows,
            columns,
            cycles,
            is_field: Vec::new(),
        }
    }

    pub fn largest(&self) -> Extent {
        self.extent(self.rows.cuts.longest, self.columns.cuts.longest)
    }

    /// The tile of these many rows and columns.
    pub fn extent(&self, rows: usize, columns: usize) -> Extent {
        match self.view.order {
            Order::Along => Extent { lanes: columns, steps: rows },
            Order::Across => Extent { lanes: rows, steps: columns },
        }
    }
}

/// Every pair of axes that a tile could have, later axes first: they win ties.
fn views(flat: &Flat) -> impl Iterator<Item = View> {
    let (rows, spare) = (flat.row_axes, flat.spare_axis());
    let is_map = rows == spare;
    (if is_map { 0 } else { rows }..spare).rev().flat_map(move |column| {
        let others = (0..rows).rev().filter(move |&row| row != column).chain([spare]);
        others.flat_map(move |row| {
            let along = View { lanes: column, steps: row, order: Order::Along };
            let across = View { lanes: row, steps: column, order: Order::Across };
            [along].into_iter().chain((!is_map && row != spare).then_some(across))
        })
    })
}

/// Whether the program only stores elements, so that its tiles leave nothing to combine.
fn is_plain_map(flat: &Flat) -> bool {
    flat.reductions.is_empty() && flat.row_stores.is_empty()
}

fn tile_size(flat: &Flat, view: View, cost: f64) -> Extent {
    let (all_lanes, all_steps) = (flat.extents[view.lanes], flat.extents[view.steps]);
    let along = |source: &StreamSource, axis: usize| source.axes >> axis & 1 == 1;
    let packed =
        || flat.sources.iter().filter(|source| view.packs(flat, source) && along(source, view.lanes));
    let planes = packed().filter(|source| along(source, view.steps)).count();
    let mut elements = ((GRAIN / cost) as usize).clamp(CACHED_TILE / 2, LARGEST_TILE);
    let all: usize = flat.extents.iter().product();
    if is_plain_map(flat) && cost * all as f64 >= 2.0 * GRAIN {
        let even = all.div_ceil(all.div_ceil(elements).next_multiple_of(EVEN_TILES)).max(CACHED_TILE / 2);
        elements = if all_lanes <= even { even.next_multiple_of(all_lanes) } else { even };
    }
    if flat.turns.count > 0 {
        let reads_rows = flat.sources.iter().any(|source| source.access.drift.is_some());
        let least = if reads_rows { RECURRENT_ROW } else { *RECURRENT_TILE.start() };
        elements = all.div_ceil(EVEN_TILES).clamp(least, *RECURRENT_TILE.end());
    }
    if planes > 0 || flat.passes > 1 {
        elements = elements.min(CACHED_TILE).min(4 * CACHED_TILE / planes.max(1)).max(RUN * LANES);
    }
    let whole = |lanes: usize| lanes.next_multiple_of(LANES).min(all_lanes);
    let most_lanes = whole((2 * LARGEST_TILE / packed().count().max(1)).min(elements));
    let is_transposed = packed().any(|source| {
        along(source, view.steps)
            && flat.stride(&source.access, view.lanes, None).unsigned_abs() >= LANES
            && flat.stride(&source.access, view.steps, None).unsigned_abs() < LANES
    });
    if is_transposed {
        // What comes from memory is read in long runs both ways, at the price of packing to the second cache.
        let is_large = all_lanes.min(all_steps) >= MAX_TERMS && all >= 1 << 22;
        if is_large && flat.passes == 1 && planes <= 2 {
            return Extent { lanes: MAX_TERMS / planes, steps: MAX_TERMS };
        }
        let steps = if all_steps <= SHORT_ROW { all_steps } else { 64 };
        return Extent { lanes: whole((elements / steps).min(MAX_TERMS * LANES)), steps };
    }
    if view.order == Order::Along {
        let lanes = if flat.reductions.is_empty() { most_lanes } else { most_lanes.min(MAX_TERMS * LANES) };
        return Extent { lanes, steps: elements / lanes };
    }
    // A plane of memory is read a few long lines at a time, which the prefetcher can follow.
    let reads_plane =
        flat.sources.iter().any(|source| along(source, view.lanes) && along(source, view.steps));
    let (mut lanes, fewest_steps) = match reads_plane && all_steps > 4 * RUN {
        true => (most_lanes.min(2048), 8),
        // Long rows are shared between units, so there are enough even of the interpreter's whole blocks.
        false if all_steps >= 4 * MAX_TERMS => (most_lanes.min(RUN * LANES), MAX_TERMS),
        false => (most_lanes.min(whole(elements / all_steps.min(MAX_TERMS))), all_steps.min(MAX_TERMS)),
    };
    if flat.passes > 1 {
        lanes = lanes.min(whole(all_lanes.div_ceil(32).max(4 * LANES)));
    }
    let steps = if lanes >= 512 && reads_plane { 0 } else { elements / lanes };
    Extent { lanes, steps: steps.clamp(fewest_steps, MAX_TERMS) }
}
