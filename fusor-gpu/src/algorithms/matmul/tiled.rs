//! The general matrix product, in tiles held in registers.
//!
//! A workgroup owns a tile of the result, say 64 × 64, and each thread one or more 4 × 4 blocks of it. It
//! goes along the contracted axis in *slabs* of 8 or 16 steps. Shared memory holds two slabs of each input,
//! so that the next is fetched while one is multiplied.

use fusor_core::DType;
use fusor_core::ir::{Matmul, Matrices, RegisterType, Storage};

use super::{MatmulSide, MatmulSignature, ProductView, has_vectors, matrices};
use crate::kernel::{KernelArray, Lanes, SourceBuilder, Val, Var};
use crate::{Capabilities, Dialect, GpuWork, KernelSource, KernelSpec};

const BLOCK: usize = 4;

/// How a slab of one input is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Reading {
    /// Whether neighbouring threads go along the contracted axis, or across it.
    along_depth: bool,
    lanes: usize,
}

impl Reading {
    fn new(side: &Matrices, [lines, depth]: [usize; 2], [line_stride, depth_stride]: [usize; 2]) -> Self {
        let along_depth = depth_stride == 1 || (line_stride != 1 && depth_stride < line_stride);
        let vectors = match along_depth {
            true => has_vectors(side, depth_stride, depth, line_stride),
            false => has_vectors(side, line_stride, lines, depth_stride),
        };
        Self { along_depth, lanes: if vectors { 4 } else { 1 } }
    }
}

/// Each pair is for rows and columns, or for the left and the right input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiled {
    tile: [usize; 2],
    /// The blocks of one thread.
    blocks: [usize; 2],
    slab_depth: usize,
    /// Spare elements after each step of a slab, which spread a transposing store over the banks.
    padding: usize,
    readings: [Reading; 2],
    stores_vectors: bool,
}

impl Tiled {
    /// The largest tile that fits the device and leaves it enough workgroups, if any fits.
    pub fn new(capabilities: &Capabilities, task: &Matmul) -> Option<Self> {
        let (left, right) = (&task.left, &task.right);
        let readings = [
            Reading::new(left, [task.m, task.k], [left.row_stride, left.column_stride]),
            Reading::new(right, [task.n, task.k], [right.column_stride, right.row_stride]),
        ];
        let size = if task.dtype == DType::F64 { 8 } else { 4 };
        let shape = |side: usize, blocks: [usize; 2], slab_depth: usize| {
            let tile = [task.m, task.n].map(|extent| extent.next_power_of_two().clamp(16, side));
            let stores_vectors = task.n.is_multiple_of(BLOCK);
            let padded = |padding| Self { tile, blocks, slab_depth, padding, readings, stores_vectors };
            [padded(BLOCK), padded(0)].into_iter().find(|tiled| {
                2 * slab_depth * (tile[0] + tile[1] + 2 * tiled.padding) * size
                    <= capabilities.max_shared_bytes
                    && tiled.threads() <= capabilities.max_threads as usize
            })
        };
        let fills_device = |tiled: &Self| {
            // Parts of the contracted axis make workgroups too.
            tiled.groups(task) * (task.k / 512).clamp(1, 4) >= capabilities.compute_units as usize
        };
        let is_large = size == 4 && !capabilities.software && task.m.min(task.n) > 64;
        // WGSL cannot limit registers, so a workgroup may have a multiprocessor to itself. Then only a
        // deeper slab hides the wait for the next one.
        let runs_alone = capabilities.dialect == Dialect::Wgsl && capabilities.max_shared_bytes >= 48 << 10;
        let large = shape(128, [2, 2], if runs_alone && task.k > 8 { 16 } else { 8 })
            .filter(|tiled| is_large && fills_device(tiled));
        let deep = shape(64, [1, 1], 16)
            .filter(|tiled| !capabilities.software && task.k > 8 && tiled.threads() >= 128);
        large.or(deep).or_else(|| shape(64, [1, 1], 8)).or_else(|| shape(32, [1, 1], 8))
    }

    pub fn name(&self) -> String {
        format!("matmul by {} × {} tiles", self.tile[0], self.tile[1])
    }

    /// The workgroups for one part.
    pub fn groups(&self, task: &Matmul) -> usize {
        matrices(task) * task.m.div_ceil(self.tile[0]) * task.n.div_ceil(self.tile[1])
    }

    /// A workgroup's work for each term of its sums.
    pub fn work(&self, task: &Matmul) -> GpuWork {
        let [rows, columns] = self.tile;
        // A short sum still has a whole slab multiplied, and its result stored.
        let ends = super::work(task, self.slab_depth, 1) * (rows * columns);
        super::work(task, rows * columns, rows + columns) + ends.per(task.k)
    }

    pub fn part_len(&self, capabilities: &Capabilities, task: &Matmul) -> usize {
        let for_device =
            super::part_len(capabilities, task, self.groups(task), 512 / self.threads(), self.slab_depth);
        let parts = task.k.div_ceil(GpuWork::LONGEST_GROUP.fits(self.work(task)));
        for_device.min(task.k.div_ceil(parts).next_multiple_of(self.slab_depth))
    }

    /// The threads along the rows, or along the columns.
    fn threads_along(&self, axis: usize) -> usize {
        self.tile[axis] / (self.blocks[axis] * BLOCK)
    }

    fn threads(&self) -> usize {
        self.threads_along(0) * self.threads_along(1)
    }

    /// The first row and column of a thread's first block.
    fn corner<'k>(&self, k: &'k SourceBuilder) -> [Val<'k>; 2] {
        // 32 threads that run together cover 4 × 8 blocks, which takes the fewest shared loads.
        let (across, patch_width) = (self.threads_along(1), self.threads_along(1).min(8));
        let patch_height = (32 / patch_width).min(self.threads_along(0));
        let (patch, lane) = k.thread().div_rem(patch_width * patch_height);
        let ((patch_row, patch_column), (row, column)) =
            (patch.div_rem(across / patch_width), lane.div_rem(patch_width));
        [(patch_row * patch_height + row) * BLOCK, (patch_column * patch_width + column) * BLOCK]
    }
}

/// The way of one input's slabs from its buffer, through registers, to shared memory.
struct SlabLoader<'k> {
    side: MatmulSide<'k>,
    signature: MatmulSignature,
    reading: Reading,
    /// Two slabs, each by depth and then by line.
    shared: KernelArray<'k>,
    pitch: usize,
    slab_len: usize,
    /// The accesses of all threads to one slab.
    accesses: usize,
    fetches: Vec<Fetch<'k>>,
}

/// One access of a thread to each slab.
struct Fetch<'k> {
    depth: Val<'k>,
    place: Val<'k>,
    address: Var<'k>,
    held: Vec<Var<'k>>,
}

impl<'k> SlabLoader<'k> {
    fn new(
        tiled: &Tiled,
        signature: MatmulSignature,
        axis: usize,
        side: MatmulSide<'k>,
        first_line: Val<'k>,
        lines: Val<'k>,
    ) -> Self {
        let (k, reading, index) = (lines.builder(), tiled.readings[axis], signature.index);
        let (width, pitch) = (tiled.tile[axis], tiled.tile[axis] + tiled.padding);
        let accesses = width * tiled.slab_depth / reading.lanes;
        let fetch = |first_access: usize| {
            // Where threads outnumber the accesses, the surplus repeat them, and store nothing.
            let element = (k.thread() % accesses + first_access) * reading.lanes;
            let (line, depth) = match reading.along_depth {
                true => element.div_rem(tiled.slab_depth),
                false => (element % width, element / width),
            };
            // Lines past the edge repeat the last, and reach only results that are not stored.
            let last = lines - if reading.along_depth { 1 } else { reading.lanes };
            let start = (first_line + line.cast(index)).min(last) * side.line_stride;
            Fetch {
                depth: depth.cast(index),
                place: depth * pitch + line,
                address: k.var(side.offset + start + depth.cast(index) * side.depth_stride),
                held: (0..reading.lanes)
                    .map(|_| k.var(k.constant(Storage::of(signature.input).ty(), 0)))
                    .collect(),
            }
        };
        let fetches = (0..accesses).step_by(tiled.threads()).map(fetch).collect();
        let slab_len = pitch * tiled.slab_depth;
        Self {
            side,
            signature,
            reading,
            shared: k.shared(signature.ty(), 2 * slab_len),
            pitch,
            slab_len,
            accesses,
            fetches,
        }
    }

    fn fetch(&self, fetch: &Fetch<'k>) {
        let values = self.side.buffer.load_vector(fetch.address.get(), self.reading.lanes);
        fetch.held.iter().zip(values).for_each(|(held, value)| held.set(value));
    }

    fn advance(&self, steps: Val<'k>) {
        let distance = steps * self.side.depth_stride;
        self.fetches.iter().for_each(|fetch| fetch.address.set(fetch.address.get() + distance));
    }

    /// Stores what was fetched as slab 0 or 1.
    fn publish(&self, slab: Val<'k>) {
        let k = slab.builder();
        let stores = if self.accesses < k.threads() as usize {
            k.thread().lt(self.accesses)
        } else {
            k.constant(RegisterType::Bool, 1)
        };
        k.when(stores, || {
            for fetch in &self.fetches {
                let values: Lanes = fetch.held.iter().map(|held| self.signature.widen(held.get())).collect();
                let place = slab * self.slab_len + fetch.place;
                match self.reading.along_depth {
                    true => (0..values.len())
                        .for_each(|lane| self.shared.skip(lane * self.pitch).store(place, values[lane])),
                    false => self.shared.store_vector(place, &values),
                }
            }
        });
    }
}

impl KernelSpec for (Tiled, MatmulSignature) {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let (tiled, signature) = *self;
        let (k, index) = (&SourceBuilder::new(capabilities, tiled.threads() as u32), signature.index);
        k.keep_resident(2);
        let product = ProductView::new(k, signature);
        let extents = [product.m, product.n];
        let (rest, tile_column) = k.flat_group().cast(index).div_rem(product.n.div_ceil(tiled.tile[1]));
        let (output_matrix, tile_row) = rest.div_rem(product.m.div_ceil(tiled.tile[0]));
        let (part, matrix) = output_matrix.div_rem(product.matrices);
        let (start, end) = product.range_of(part);
        let (origin, sides) =
            ([tile_row * tiled.tile[0], tile_column * tiled.tile[1]], product.sides_of(matrix));
        let loaders = [0, 1]
            .map(|axis| SlabLoader::new(&tiled, signature, axis, sides[axis], origin[axis], extents[axis]));

        // The slab that falls short comes first, so that the loop checks no bounds.
        let short = (end - start - 1) % tiled.slab_depth + 1;
        for loader in &loaders {
            loader.advance(start);
            loader.fetches.iter().for_each(|fetch| k.when(fetch.depth.lt(short), || loader.fetch(fetch)));
            loader.advance(short);
            loader.publish(k.u32(0));
        }
        k.barrier();

        let corner = tiled.corner(k);
        let block_offsets =
            |axis: usize| (0..tiled.blocks[axis]).map(move |block| block * tiled.threads_along(axis) * BLOCK);
        let zeros = |_| (0..tiled.blocks[1] * BLOCK).map(|_| k.var(k.constant(signature.ty(), 0))).collect();
        let sums: Vec<Vec<Var>> = (0..tiled.blocks[0] * BLOCK).map(zeros).collect();
        let slabs = (end - start).div_ceil(tiled.slab_depth);
        k.for_range(0, slabs, 1, |slab| {
            k.when((slab + 1).lt(slabs), || {
                for loader in &loaders {
                    loader.fetches.iter().for_each(|fetch| loader.fetch(fetch));
                    loader.advance(slab.like(tiled.slab_depth));
                }
            });
            let current = slab.cast(RegisterType::U32) & 1;
            let firsts = [0, 1].map(|axis| current * loaders[axis].slab_len + corner[axis]);
            let mut running: Vec<Vec<Val>> =
                sums.iter().map(|row| row.iter().map(|sum| sum.get()).collect()).collect();
            for depth in 0..tiled.slab_depth {
                let [left, right] = [0, 1].map(|axis| {
                    let step = loaders[axis].shared.skip(depth * loaders[axis].pitch);
                    block_offsets(axis)
                        .flat_map(|offset| step.skip(offset).load_vector(firsts[axis], BLOCK))
                        .collect::<Vec<_>>()
                });
                for (number, (row, left)) in running.iter_mut().zip(left).enumerate() {
                    // To and fro, so that each product shares a register with the one before.
                    for column in
                        (0..row.len()).map(|i| if number % 2 == 0 { i } else { right.len() - 1 - i })
                    {
                        row[column] = left.mul_add(right[column], row[column]);
                    }
                }
            }
            sums.iter().flatten().zip(running.into_iter().flatten()).for_each(|(sum, value)| sum.set(value));
            loaders.iter().for_each(|loader| loader.publish(current ^ 1));
            k.barrier();
        });

        let [first_row, first_column] = [0, 1].map(|axis| origin[axis] + corner[axis].cast(index));
        let lanes = if tiled.stores_vectors { BLOCK } else { 1 };
        for (sums, row) in sums.iter().zip(block_offsets(0).flat_map(|offset| offset..offset + BLOCK)) {
            let row = first_row + row;
            let address = (output_matrix * product.m + row) * product.n + first_column;
            let columns = block_offsets(1).flat_map(|offset| (offset..offset + BLOCK).step_by(lanes));
            for (sums, column) in sums.chunks(lanes).zip(columns) {
                k.when(row.lt(product.m) & (first_column + column).lt(product.n), || {
                    let values: Lanes = sums.iter().map(|sum| signature.narrow(sum.get())).collect();
                    product.output.skip(column).store_vector(address, &values);
                });
            }
        }
        k.finish()
    }
}
