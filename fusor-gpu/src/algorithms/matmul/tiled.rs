//! The general matrix product, in tiles held in registers.
//!
//! A workgroup owns a tile of the result, say 128 × 128, and goes along the contracted axis in [slabs](super::slab). Each thread
//! multiplies for one or more 4 × 4 blocks of it. With tensor cores, each subgroup does so for its share of the tile.

use fusor_core::Result;
use fusor_core::ir::{Contraction, ProductSink, ProductSource, RegisterType, Storage};

use super::ends::{Destination, Ending, OwnedSums};
use super::slab::Slabs;
use super::source::Source;
use super::tiling::{BLOCK, Tiling};
use super::{matrices, sum_type};
use crate::draft::KernelDraft;
use crate::kernel::{MATRIX_LANES, MATRIX_SIDE, Side, SourceBuilder, TensorCores, Val};
use crate::{BufferSlot, Capabilities, GpuWork, LaunchList, maps, rows};

pub(super) fn add(
    launches: &mut LaunchList,
    capabilities: &Capabilities,
    (task, tiling): (&Contraction, &Tiling),
    destination: Destination<'_>,
) -> Result<()> {
    let (product, k) = (&task.product, &SourceBuilder::new(capabilities, tiling.threads() as u32));
    let parts = product.k.div_ceil(tiling.part_len);
    let draft = &KernelDraft::new(
        k,
        capabilities
            .index_type(reach(task, destination).max(parts * matrices(product) * product.m * product.n))?,
    );
    if let Destination::TakenFrom(_) = destination {
        // An operand may be in the same buffer, which can be bound only once.
        draft.buffer(BufferSlot::Task(0), Storage::of(product.dtype), true);
    }
    let size = |number: usize| draft.size(draft.index, number);
    k.keep_resident(if tiling.has_cores() { 2 } else { (512 / tiling.threads() as u32).min(4) });
    let ([m, n, depth, part_len], count) =
        ([product.m, product.n, product.k, tiling.part_len].map(size), size(matrices(product)));
    let (rest, tile_column) = k.flat_group().cast(draft.index).div_rem(n.div_ceil(tiling.tile[1]));
    let (output_matrix, tile_row) = rest.div_rem(m.div_ceil(tiling.tile[0]));
    let (part, matrix) = output_matrix.div_rem(count);
    k.return_if(part.ge(depth.div_ceil(part_len)));
    let (depths, origin) = (
        [part * part_len, (part * part_len + part_len).min(depth)],
        [tile_row * tiling.tile[0], tile_column * tiling.tile[1]],
    );

    let (at, cores) = (
        batch_coordinates(draft, matrix, &product.batch),
        tiling.has_cores().then(|| TensorCores::new(k, product.dtype)),
    );
    let slabs = [0, 1].map(|side| {
        let source = (Source::new(draft, task, side, &at), product.dtype);
        Slabs::new(draft, source, tiling.slabs[side], [origin[side], [m, n][side]], cores.as_ref())
    });
    let mut sums = match &cores {
        Some(cores) => by_tensor_cores(cores, tiling, &slabs, depths),
        None => by_blocks(tiling, &slabs, depths, sum_type(product.dtype)),
    };
    sums.corner = [0, 1].map(|side| origin[side] + sums.corner[side].cast(draft.index));
    let sources = [&slabs[0].source, &slabs[1].source];
    Ending { draft, task, destination, sources, matrix: output_matrix, extents: [m, n], depths }.finish(sums);

    let mapped = match &task.sink {
        ProductSink::Mapped(stage) if parts == 1 => {
            rows::cell_work(&stage.stencil.program, &stage.stencil.geometry)
        }
        _ => GpuWork(0),
    };
    let work =
        tiling.work(product) * tiling.part_len.min(product.k) + mapped * (tiling.tile[0] * tiling.tile[1]);
    let name = format!(
        "matmul by {} × {} tiles{}",
        tiling.tile[0],
        tiling.tile[1],
        if cores.is_some() { " on tensor cores" } else { "" }
    );
    draft.finish(launches, name, tiling.groups(product) * parts, work)
}

/// The largest address or position.
fn reach(task: &Contraction, destination: Destination<'_>) -> usize {
    let of_source = |side: usize| match &task.sources[side] {
        ProductSource::Stored(_) => task.product.span(side),
        ProductSource::Windows(_, own) => own.layout.span(&own.shape).end,
        ProductSource::Mapped(stage) => maps::reach(stage),
    };
    let of_sink = match (destination, &task.sink) {
        (Destination::TakenFrom(target), _) => {
            target.span(&task.product.batch, [task.product.m, task.product.n])
        }
        (_, ProductSink::Mapped(stage)) => maps::reach(stage),
        (_, ProductSink::Stored(_)) => 0,
    };
    of_source(0).max(of_source(1)).max(of_sink).max(task.product.k)
}

/// Those of the matrix of this number.
pub(super) fn batch_coordinates<'k>(
    draft: &KernelDraft<'k>,
    mut matrix: Val<'k>,
    batch: &[usize],
) -> Vec<Val<'k>> {
    let mut at = vec![matrix; batch.len()];
    for axis in (1..batch.len()).rev() {
        (matrix, at[axis]) = matrix.div_rem(draft.size(draft.index, batch[axis]));
        at[0] = matrix;
    }
    at
}

fn by_blocks<'k>(
    tiling: &Tiling,
    slabs: &[Slabs<'k>; 2],
    depths: [Val<'k>; 2],
    ty: RegisterType,
) -> OwnedSums<'k> {
    let k = depths[0].builder();
    // 32 threads that run together cover 4 × 8 blocks, which takes the fewest shared loads.
    let (across, patch_width) = (tiling.workers_along(1), tiling.workers_along(1).min(8));
    let patch_height = (32 / patch_width).min(tiling.workers_along(0));
    let (patch, lane) = k.thread().div_rem(patch_width * patch_height);
    let ((patch_row, patch_column), (row, column)) =
        (patch.div_rem(across / patch_width), lane.div_rem(patch_width));
    let corner = [(patch_row * patch_height + row) * BLOCK, (patch_column * patch_width + column) * BLOCK];
    let runs = [0, 1].map(|axis| (BLOCK, tiling.workers_along(axis) * BLOCK));

    let zeros = |_| Vec::from_iter((0..tiling.blocks[1] * BLOCK).map(|_| k.var(k.constant(ty, 0))));
    let sums = Vec::from_iter((0..tiling.blocks[0] * BLOCK).map(zeros));
    let values = || Vec::from_iter(sums.iter().map(|row| Vec::from_iter(row.iter().map(|sum| sum.get()))));
    Slabs::each(slabs, depths, |current, _| {
        let mut running = values();
        for depth in 0..tiling.slabs[0].depth {
            let [left, right] = [0, 1].map(|axis| {
                let (shape, shared) = (&slabs[axis].shape, slabs[axis].shared);
                let block = |block: usize| {
                    shared
                        .skip(depth * shape.pitch() + block * runs[axis].1)
                        .load_vector(current * shape.len() + corner[axis], BLOCK)
                };
                Vec::from_iter((0..tiling.blocks[axis]).flat_map(block))
            });
            for (number, (row, left)) in running.iter_mut().zip(left).enumerate() {
                // To and fro, so that each product shares a register with the one before.
                for column in (0..row.len()).map(|i| if number % 2 == 0 { i } else { right.len() - 1 - i }) {
                    row[column] = left.mul_add(right[column], row[column]);
                }
            }
        }
        sums.iter().flatten().zip(running.into_iter().flatten()).for_each(|(sum, value)| sum.set(value));
    });
    OwnedSums { corner, runs, values: values() }
}

fn by_tensor_cores<'k>(
    cores: &TensorCores<'k>,
    tiling: &Tiling,
    slabs: &[Slabs<'k>; 2],
    depths: [Val<'k>; 2],
) -> OwnedSums<'k> {
    let (down, across) = (depths[0].builder().thread() / MATRIX_LANES).div_rem(tiling.workers_along(1));
    let share = [down * (tiling.blocks[0] * MATRIX_SIDE), across * (tiling.blocks[1] * MATRIX_SIDE)];
    let sums = Vec::from_iter(
        (0..tiling.blocks[0]).map(|_| Vec::from_iter((0..tiling.blocks[1]).map(|_| cores.zeros()))),
    );
    Slabs::each(slabs, depths, |current, _| {
        for depth in (0..tiling.slabs[0].depth).step_by(MATRIX_SIDE) {
            let factor = |axis: usize, side: Side, block: usize| {
                slabs[axis].factor(cores, side, current, share[axis], [block * MATRIX_SIDE, depth], true)
            };
            let right = Vec::from_iter((0..tiling.blocks[1]).map(|block| factor(1, Side::Right, block)));
            for (block, sums) in sums.iter().enumerate() {
                let left = factor(0, Side::Left, block);
                sums.iter().zip(&right).for_each(|(sum, right)| cores.multiply_add(sum, &left, right));
            }
        }
    });
    let corner = [0, 1].map(|axis| share[axis] + cores.corner()[axis]);
    OwnedSums {
        corner,
        runs: [(1, 8), (2, 8)],
        values: sums.iter().flat_map(|row| cores.rows(row)).collect(),
    }
}
