//! One matrix product on one thread: by faer or matrixmultiply, or by a plain loop if it is tiny.

use std::ops::{Add, Mul, Range};

/// A matrix in memory.
#[derive(Clone, Copy)]
pub(super) struct Matrix<T> {
    pub start: *const T,
    pub rows: usize,
    pub columns: usize,
    pub row_stride: usize,
    pub column_stride: usize,
}

impl<T: Copy> Matrix<T> {
    pub(super) fn at(self, row: usize, column: usize) -> *const T {
        self.start.wrapping_add(row * self.row_stride + column * self.column_stride)
    }

    pub(super) fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        Self { start: self.at(rows.start, columns.start), rows: rows.len(), columns: columns.len(), ..self }
    }

    pub(super) fn transposed(self) -> Self {
        let Self { start, rows, columns, row_stride, column_stride } = self;
        Self { start, rows: columns, columns: rows, row_stride: column_stride, column_stride: row_stride }
    }

    fn strides(&self) -> (isize, isize) {
        (self.row_stride as isize, self.column_stride as isize)
    }
}

/// Where a product goes: rows of adjacent elements.
#[derive(Clone, Copy)]
pub(super) struct GemmTarget<T> {
    pub start: *mut T,
    pub row_stride: usize,
    /// Whether the product is added to what is there.
    pub accumulate: bool,
}

/// The library that multiplies, and the products that suit it.
pub(super) struct Library {
    pub name: &'static str,
    /// Up to this many multiplications, calling it costs more than they do.
    tiny: usize,
    /// The rows and columns of its best tile.
    pub tile: [usize; 2],
}

/// faer measures a quarter faster. It packs only the right operand, which should fit the second cache;
/// matrixmultiply packs both, so it wants large, square tiles.
pub(super) const LIBRARY: Library = match cfg!(feature = "faer") {
    true => Library { name: "faer", tiny: 64, tile: [384, 192] },
    false => Library { name: "matrixmultiply", tiny: 512, tile: [1024, 1024] },
};

/// `f32` or `f64`.
pub(super) trait GemmFloat:
    Copy + Default + Send + Sync + Add<Output = Self> + Mul<Output = Self> + Into<f64> + 'static
{
    /// # Safety
    /// As for [`multiply`].
    unsafe fn by_library(left: Matrix<Self>, right: Matrix<Self>, target: GemmTarget<Self>);
}

macro_rules! gemm {
    ($float:ty, $function:ident) => {
        impl GemmFloat for $float {
            #[cfg(not(feature = "faer"))]
            unsafe fn by_library(left: Matrix<Self>, right: Matrix<Self>, target: GemmTarget<Self>) {
                let (m, k, n) = (left.rows, left.columns, right.columns);
                let (a, (a_rows, a_columns)) = (left.start, left.strides());
                let (b, (b_rows, b_columns)) = (right.start, right.strides());
                let (c, c_rows, beta) = (target.start, target.row_stride as isize, target.accumulate.into());
                use matrixmultiply::$function as gemm;
                // SAFETY: the caller's promise.
                unsafe { gemm(m, k, n, 1.0, a, a_rows, a_columns, b, b_rows, b_columns, beta, c, c_rows, 1) }
            }

            #[cfg(feature = "faer")]
            unsafe fn by_library(left: Matrix<Self>, right: Matrix<Self>, target: GemmTarget<Self>) {
                use faer::{Accum, MatMut, MatRef, Par};
                // faer prefers a column-major result, so it gets the transposed problem.
                let (m, n, stride) = (left.rows, right.columns, target.row_stride as isize);
                // SAFETY: the caller's promise.
                let ([left, right], result) = unsafe {
                    let operands = [left.transposed(), right.transposed()].map(|matrix| {
                        let (down, across) = matrix.strides();
                        MatRef::from_raw_parts(matrix.start, matrix.rows, matrix.columns, down, across)
                    });
                    (operands, MatMut::from_raw_parts_mut(target.start, n, m, 1isize, stride))
                };
                let accumulate = if target.accumulate { Accum::Add } else { Accum::Replace };
                faer::linalg::matmul::matmul(result, accumulate, right, left, 1.0, Par::Seq);
            }
        }
    };
}

gemm!(f32, sgemm);
gemm!(f64, dgemm);

/// `target = left × right`, or `+=`.
///
/// # Safety
/// The shapes agree, all three are in memory, and nothing else uses the target meanwhile.
pub(super) unsafe fn multiply<T: GemmFloat>(left: Matrix<T>, right: Matrix<T>, target: GemmTarget<T>) {
    // SAFETY: the caller's promise, and the indices are within the shapes.
    unsafe {
        if (left.rows * left.columns).saturating_mul(right.columns) > LIBRARY.tiny {
            return T::by_library(left, right, target);
        }
        for row in 0..left.rows {
            for column in 0..right.columns {
                let result = target.start.add(row * target.row_stride + column);
                let start = if target.accumulate { *result } else { T::default() };
                *result =
                    (0..left.columns).fold(start, |sum, k| sum + *left.at(row, k) * *right.at(k, column));
            }
        }
    }
}
