//! Batched matrix products and convolutions, cut into tiles for the threads.

mod gemm;
mod tiles;
mod windows;

use std::marker::PhantomData;
use std::sync::Arc;

use fusor_core::ir::{Matmul, Matrices, Windows};
use fusor_core::runtime::{Counters, KernelReport, Launch, Prepared};
use fusor_core::{DType, Result};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::{GRAIN, Pieces, SharedSlice, report};
use crate::{pool, with_faer};
use gemm::{GemmFloat, GemmTarget, LIBRARY, Matrix, multiply};
use tiles::MatmulTiles;
use windows::Images;

/// How much of the contracted axis of a 16-bit operand is widened at a time.
const WIDENED_DEPTH: usize = 512;
/// And how much of a convolution's windows is copied, at most.
const WINDOWS_DEPTH: usize = 320;

/// The right operand is stored, or is these `windows` of images that are.
pub(super) fn prepare(
    task: &Matmul,
    windows: Option<&Windows>,
    counters: Arc<Counters>,
) -> Option<Box<dyn Prepared>> {
    Some(match task.dtype {
        DType::F32 => Box::new(PreparedMatmul::<f32>::new(task, windows, counters)),
        DType::F64 => Box::new(PreparedMatmul::<f64>::new(task, windows, counters)),
        DType::F16 => Box::new(PreparedMatmul::<f16>::new(task, windows, counters)),
        DType::BF16 => Box::new(PreparedMatmul::<bf16>::new(task, windows, counters)),
        _ => return None,
    })
}

/// An element of the operands and the result.
trait MatmulElement: Copy + Send + Sync + 'static {
    /// What products are summed in.
    type Wide: GemmFloat;
    const NARROW: bool = size_of::<Self>() < size_of::<Self::Wide>();

    /// The same values as `Wide`, in `room` if they must be converted.
    ///
    /// # Safety
    /// The matrix is in memory.
    unsafe fn widen(matrix: Matrix<Self>, room: &mut Vec<Self::Wide>) -> Matrix<Self::Wide>;

    fn widened(self) -> Self::Wide;

    fn narrow(wide: &[Self::Wide], out: &mut [Self]);
}

macro_rules! elements {
    (wide: $($float:ty),*) => {$(
        impl MatmulElement for $float {
            type Wide = Self;

            unsafe fn widen(matrix: Matrix<Self>, _room: &mut Vec<Self>) -> Matrix<Self> {
                matrix
            }

            fn widened(self) -> Self {
                self
            }

            fn narrow(wide: &[Self], out: &mut [Self]) {
                out.copy_from_slice(wide);
            }
        }
    )*};
    (narrow: $($float:ty),*) => {$(
        impl MatmulElement for $float {
            type Wide = f32;

            unsafe fn widen(matrix: Matrix<Self>, room: &mut Vec<f32>) -> Matrix<f32> {
                let Matrix { rows, columns, row_stride, column_stride, .. } = matrix;
                if row_stride == 1 && column_stride != 1 {
                    // SAFETY: the same elements.
                    return unsafe { Self::widen(matrix.transposed(), room) }.transposed();
                }
                room.resize(rows * columns, 0.0);
                for (row, wide) in room.chunks_exact_mut(columns).enumerate() {
                    if column_stride == 1 {
                        // SAFETY: one row of the matrix.
                        unsafe { std::slice::from_raw_parts(matrix.at(row, 0), columns) }.convert_to_f32_slice(wide);
                    } else {
                        for (column, wide) in wide.iter_mut().enumerate() {
                            // SAFETY: one element of the matrix.
                            *wide = unsafe { *matrix.at(row, column) }.to_f32();
                        }
                    }
                }
                Matrix { start: room.as_ptr(), rows, columns, row_stride: columns, column_stride: 1 }
            }

            fn widened(self) -> f32 {
                self.to_f32()
            }

            fn narrow(wide: &[f32], out: &mut [Self]) {
                out.convert_from_f32_slice(wide);
            }
        }
    )*};
}

elements!(wide: f32, f64);
elements!(narrow: f16, bf16);

struct PreparedMatmul<T> {
    task: Matmul,
    windows: Option<Windows>,
    batches: usize,
    depths: Pieces,
    /// Room for a wide result for each part of `k`, unless tiles write straight to the output.
    partials: Option<usize>,
    counters: Arc<Counters>,
    element: PhantomData<T>,
}

impl<T: MatmulElement> PreparedMatmul<T> {
    fn new(task: &Matmul, windows: Option<&Windows>, counters: Arc<Counters>) -> Self {
        let batches = task.batch.iter().product();
        let depths = tiles::depths(task, batches);
        let parts = depths.count();
        let partials =
            (T::NARROW || parts > 1).then(|| parts * batches * task.m * task.n * size_of::<T::Wide>());
        Self {
            task: task.clone(),
            windows: windows.cloned(),
            batches,
            depths,
            partials,
            counters,
            element: PhantomData,
        }
    }

    fn tiles(&self) -> MatmulTiles {
        MatmulTiles::new(&self.task, self.batches, self.depths, pool::threads(), self.windows.is_some())
    }

    fn operand(&self, buffer: &SharedSlice<T>, layout: &Matrices, mut batch: usize) -> Matrix<T> {
        let mut offset = layout.offset;
        for (extent, stride) in self.task.batch.iter().zip(&layout.batch_strides).rev() {
            offset += batch % extent * stride;
            batch /= extent;
        }
        let &Matrices { row_stride, column_stride, .. } = layout;
        Matrix { start: buffer.pointer(offset), rows: 0, columns: 0, row_stride, column_stride }
    }
}

impl<T: MatmulElement> Prepared for PreparedMatmul<T> {
    fn scratch(&self) -> &[usize] {
        self.partials.as_slice()
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let Matmul { m, n, .. } = self.task;
        let [left, right, output] = [0, 1, 2].map(|index| SharedSlice::<T>::of(&launch.buffers[index]));
        let results = SharedSlice::<T::Wide>::of(launch.scratch.first().unwrap_or(&launch.buffers[2]));
        let len = self.batches * m * n;

        let (depths, MatmulTiles { batches, rows, columns }) = (self.depths, self.tiles());
        let tiles = batches.count() * depths.count() * rows.count * columns.count;
        let multiply_tile = |[left_room, right_room]: &mut [Vec<T::Wide>; 2], tile: usize| {
            let (tile, columns) = (tile / columns.count, columns.get(tile % columns.count));
            let (tile, rows) = (tile / rows.count, rows.get(tile % rows.count));
            let (tile, part) = (tile / depths.count(), tile % depths.count());
            let depths = depths.get(part);
            let step_len = match self.windows {
                Some(_) => depths.len().div_ceil(depths.len().div_ceil(WINDOWS_DEPTH)),
                None if T::NARROW => WIDENED_DEPTH,
                None => usize::MAX,
            };
            for batch in batches.get(tile) {
                let left = self.operand(&left, &self.task.left, batch).block(rows.clone(), depths.clone());
                let stored = self.operand(&right, &self.task.right, batch);
                let images = self.windows.as_ref().map(|own| Images::new(own, right.pointer(0), batch));
                let start = results.pointer(part * len + (batch * m + rows.start) * n + columns.start);
                let target = GemmTarget { start, row_stride: n, accumulate: false };
                for step in Pieces::new(depths.len(), step_len).iter() {
                    let (own, target) = (
                        depths.start + step.start..depths.start + step.end,
                        GemmTarget { accumulate: step.start > 0, ..target },
                    );
                    // SAFETY: the bindings cover the task, and each tile has its own block of results.
                    unsafe {
                        let right = match images {
                            Some(images) => images.block(own, columns.clone(), right_room),
                            None => T::widen(stored.block(own, columns.clone()), right_room),
                        };
                        multiply(T::widen(left.block(0..left.rows, step), left_room), right, target);
                    }
                }
                if let Some(images) = images {
                    // SAFETY: as above, and the tile's products are done.
                    unsafe { images.take_out_padding((left, depths.start), columns.clone(), target) };
                }
            }
        };
        let in_fit_thread =
            |rooms: &mut _, tile| with_faer(&self.counters.account, || multiply_tile(rooms, tile));
        pool::try_run_with(tiles, || Ok(Default::default()), in_fit_thread)?;

        if self.partials.is_some() {
            let pieces = Pieces::new(len, GRAIN);
            pool::run(pieces.count(), |piece| {
                let piece = pieces.get(piece);
                // SAFETY: this piece of each part, and of the output, is this call's alone.
                unsafe {
                    let sums = results.part_mut(piece.start, piece.len());
                    for part in 1..depths.count() {
                        let terms = results.part(part * len + piece.start, piece.len());
                        sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = *sum + term);
                    }
                    T::narrow(sums, output.part_mut(piece.start, piece.len()));
                }
            });
        }
        Ok(())
    }

    fn describe(&self) -> Vec<KernelReport> {
        let MatmulTiles { rows, columns, .. } = self.tiles();
        let (m, n, k) = (rows.size(), columns.size(), self.depths.size);
        report(format!("matmul by {}, in tiles of {m}×{n}×{k}", LIBRARY.name))
    }
}
