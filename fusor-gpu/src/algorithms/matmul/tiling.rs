//! The shape of a tiled product's tiles, and the parts of its sums. They follow from its extents, and never from timing.
//!
//! Large tiles load least for each product, but may leave part of the device idle. So may long sums.

use fusor_core::DType;
use fusor_core::ir::{Contraction, Matmul, ProductSource};

use super::matrices;
use super::slab::{Reading, SlabShape};
use crate::kernel::{MATRIX_LANES, MATRIX_SIDE, TensorCores};
use crate::{Capabilities, Dialect, GpuWork};

/// The rows and columns of a thread's block, without tensor cores.
pub(super) const BLOCK: usize = 4;
/// With fewer threads than this, a compute unit is no quicker.
const BUSY_THREADS: usize = 320;
/// A part has at least this many slabs.
const FEWEST_SLABS: usize = 16;
/// Starting and ending a tile takes as long as this many slabs.
const END_SLABS: usize = 4;
/// Storing a partial sum and adding it later takes as long as this many products without tensor cores.
const PARTIAL_COST: f64 = 80.0;

/// Each pair is for rows and columns, or for the left and the right operand.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub tile: [usize; 2],
    /// The blocks of one thread, or with tensor cores the matrices of one subgroup.
    pub blocks: [usize; 2],
    pub slabs: [SlabShape; 2],
    /// Of each part of the contracted axis.
    pub part_len: usize,
}

impl Tiling {
    /// The quickest that fits the device, if any does. Only if it `may_split` has it several parts.
    pub fn new(capabilities: &Capabilities, task: &Contraction, may_split: bool) -> Option<Self> {
        let Matmul { dtype, m, n, k, .. } = task.product;
        let has_cores = capabilities.has_tensor_cores(dtype) && m.min(n).min(k) >= MATRIX_SIDE;
        let is_large = dtype != DType::F64 && !capabilities.software && m.min(n) > 32;
        // A deeper slab hides the wait for the next one, but takes registers that computed operands need. WGSL cannot limit those
        // anyway, so there a workgroup may have a multiprocessor to itself.
        let is_stored = task.sources.iter().all(|own| matches!(own, ProductSource::Stored(_)));
        let may_be_deep = capabilities.dialect == Dialect::Wgsl || is_stored;
        let depth = if may_be_deep && capabilities.max_shared_bytes >= 40 << 10 && k > 8 { 16 } else { 8 };
        let copies = SlabShape::copies(capabilities, has_cores || !is_stored);
        // Each is a tile, its blocks, the slabs' depth, and its speed.
        let mut options = Vec::new();
        if has_cores {
            let by_cores =
                |(tile, speed): ([usize; 2], f64)| (tile, tile.map(|side| side / 2 / MATRIX_SIDE), 32, speed);
            // With one copy, a wider tile has the room, and loads less for each product.
            options.extend((is_stored && copies == 1).then_some(([128, 256], [4, 4], 32, 7.0)));
            options.extend(
                [([128, 128], 6.0), ([128, 64], 4.5), ([64, 128], 4.5), ([64, 64], 3.0)].map(by_cores),
            );
        } else {
            let large =
                [([128, 128], [2, 2], depth, 1.0), ([128, 64], [2, 2], 8, 0.93), ([64, 128], [2, 2], 8, 0.9)];
            options.extend(large.into_iter().filter(|_| is_large));
            let fitted = |side: usize| [m, n].map(|extent| extent.next_power_of_two().clamp(16, side));
            let is_deep = !capabilities.software
                && k > 8
                && fitted(64).iter().product::<usize>() >= 128 * BLOCK * BLOCK;
            options.extend(is_deep.then_some((fitted(64), [1, 1], 16, 0.6)));
            options.extend(
                [(64, 0.55), (32, 0.2), (16, 0.05)].map(|(side, speed)| (fitted(side), [1, 1], 8, speed)),
            );
        }
        let fitting = options.into_iter().filter_map(|(tile, blocks, depth, speed)| {
            let padded = |padding| Self {
                tile,
                blocks,
                slabs: [0, 1].map(|side| slab(task, side, [tile[side], depth, padding, copies], has_cores)),
                part_len: k,
            };
            let paddings = if has_cores { &[4][..] } else { &[4, 0] };
            paddings
                .iter()
                .map(|&padding| padded(padding))
                .find(|own| own.fits(capabilities, dtype))
                .map(|own| own.in_parts(capabilities, task, speed, may_split))
        });
        fitting.min_by(|a, b| a.1.total_cmp(&b.1)).map(|own| own.0)
    }

    fn fits(&self, capabilities: &Capabilities, dtype: DType) -> bool {
        let stages_sums = self.has_cores() && capabilities.dialect == Dialect::Wgsl;
        let staged = if stages_sums { TensorCores::staging_bytes(self.threads()) } else { 0 };
        let cells: usize = self.slabs.iter().map(|own| own.copies * own.len()).sum();
        // Single 16-bit elements wait in a register each.
        let is_light = |own: &SlabShape| !own.is_paired || own.reading.has_vectors || own.lines <= 64;
        cells * super::sum_type(dtype).size() + staged <= capabilities.max_shared_bytes
            && self.threads() <= capabilities.max_threads as usize
            && self.slabs.iter().all(is_light)
    }

    /// With the contracted axis in its best number of parts, and the time that this takes.
    fn in_parts(
        self,
        capabilities: &Capabilities,
        task: &Contraction,
        speed: f64,
        may_split: bool,
    ) -> (Self, f64) {
        let (product, units, depth) =
            (&task.product, capabilities.compute_units.max(1) as usize, self.slabs[0].depth);
        // A row with a NaN is added up again, a step at a time.
        let steps = if matches!(task.sources[1], ProductSource::Windows(..)) { 16 } else { 1 };
        let most_len = capabilities
            .max_loop_iterations
            .map_or(usize::MAX, |limit| limit as usize / 2 / steps * if steps > 1 { 1 } else { depth });
        let fewest = product.k.div_ceil(GpuWork::LONGEST_GROUP.fits(self.work(product)).min(most_len).max(1));
        let timed = |parts: usize| {
            let part_len = product.k.div_ceil(parts).next_multiple_of(depth);
            let parts = product.k.div_ceil(part_len);
            let threads = (self.groups(product).saturating_mul(parts).div_ceil(units) * self.threads())
                .max(BUSY_THREADS);
            let each = (self.tile[0] * self.tile[1] / self.threads() * (part_len + END_SLABS * depth)) as f64
                / speed;
            let partials =
                if parts > 1 { (parts * matrices(product) * product.m * product.n) as f64 } else { 0.0 };
            (Self { part_len, ..self }, threads as f64 * each + partials * PARTIAL_COST / units as f64)
        };
        if !may_split {
            return timed(1);
        }
        // Past a few parts, their sums may take no more room than the smaller operand.
        let most = (product.k / product.m.max(product.n)).max(8);
        let more = (2..8)
            .chain((3..12).map(|power| 1 << power))
            .filter(|&parts| parts > fewest && parts <= most && parts * FEWEST_SLABS * depth <= product.k);
        more.map(timed).fold(timed(fewest), |best, own| if own.1 < best.1 { own } else { best })
    }

    pub fn has_cores(&self) -> bool {
        self.slabs[0].is_paired
    }

    /// The workgroups for one part.
    pub fn groups(&self, task: &Matmul) -> usize {
        matrices(task) * task.m.div_ceil(self.tile[0]) * task.n.div_ceil(self.tile[1])
    }

    /// A workgroup's work for each term of its sums.
    pub fn work(&self, task: &Matmul) -> GpuWork {
        let [rows, columns] = self.tile;
        // A short sum still has a whole slab multiplied, and its result stored.
        let ends = super::work(task, self.slabs[0].depth, 1) * (rows * columns);
        super::work(task, rows * columns, rows + columns) + ends.per(task.k)
    }

    /// The threads along the rows or along the columns, or with tensor cores the subgroups.
    pub fn workers_along(&self, axis: usize) -> usize {
        self.tile[axis] / (self.blocks[axis] * if self.has_cores() { MATRIX_SIDE } else { BLOCK })
    }

    pub fn threads(&self) -> usize {
        self.workers_along(0) * self.workers_along(1) * if self.has_cores() { MATRIX_LANES } else { 1 }
    }
}

fn slab(
    task: &Contraction,
    side: usize,
    [lines, depth, padding, copies]: [usize; 4],
    is_paired: bool,
) -> SlabShape {
    let [.., (line_stride, extent), (depth_stride, k)] = task.product.axes(side)[..] else {
        unreachable!("it has two at least")
    };
    let stack = [&task.product.left, &task.product.right][side];
    let mut reading =
        Reading::new(stack, [extent, k], [line_stride, depth_stride], SlabShape::vector(is_paired));
    reading.has_vectors &= matches!(task.sources[side], ProductSource::Stored(_));
    SlabShape { lines, depth, padding, reading, is_paired, copies }
}
