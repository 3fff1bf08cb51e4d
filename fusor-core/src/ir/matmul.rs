//! A matrix product, as the strides that a library such as cuBLAS takes.
//!
//! `[8, 64, 32] @ [32, 16]` is not eight products but one `[512, 32] @ [32, 16]`, if the first operand's
//! matrices lie end to end.

use std::fmt;

use smallvec::SmallVec;

use super::{DType, Layout, Type, ViewMap};

/// Where the elements of a stack of matrices are, counted from the start of the binding.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matrices {
    /// The first element.
    pub offset: usize,
    /// One for each batch axis; zero where broadcast, and never negative.
    pub batch_strides: SmallVec<[usize; 2]>,
    /// From one row to the next.
    pub row_stride: usize,
    /// From one column to the next.
    pub column_stride: usize,
}

/// `[batch.., m, k] × [batch.., k, n]` to a contiguous `[batch.., m, n]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matmul {
    /// `F32` or `F64`; or `F16` or `BF16`, which accumulate in `f32`.
    pub dtype: DType,
    /// The extents of the batch axes, merged where possible; there may be none.
    pub batch: SmallVec<[usize; 2]>,
    /// Rows of the result.
    pub m: usize,
    /// Columns of the result.
    pub n: usize,
    /// The contracted extent.
    pub k: usize,
    /// The first input.
    pub left: Matrices,
    /// The second input, which may be in the same buffer.
    pub right: Matrices,
}

impl Matrices {
    /// The address of the last element of a stack of these extents.
    pub fn span(&self, batch: &[usize], [rows, columns]: [usize; 2]) -> usize {
        let stacked = batch.iter().zip(&self.batch_strides).map(|(extent, stride)| (extent - 1) * stride);
        self.offset
            + stacked.sum::<usize>()
            + (rows - 1) * self.row_stride
            + (columns - 1) * self.column_stride
    }
}

impl Matmul {
    /// The stride and extent of each axis of the left or right operand: the batch's, then the one that the result has, then the contracted one.
    pub fn axes(&self, side: usize) -> Vec<(usize, usize)> {
        let (own, [left, right]) = ([&self.left, &self.right][side], [&self.left, &self.right]);
        let ends = [
            [(left.row_stride, self.m), (left.column_stride, self.k)],
            [(right.column_stride, self.n), (right.row_stride, self.k)],
        ];
        own.batch_strides.iter().copied().zip(self.batch.iter().copied()).chain(ends[side]).collect()
    }

    /// The address of that operand's last element.
    pub fn span(&self, side: usize) -> usize {
        [&self.left, &self.right][side].span(&self.batch, [[self.m, self.k], [self.k, self.n]][side])
    }

    /// Whether that operand is the first `len` elements of its binding, in any order of its axes.
    pub fn covers(&self, side: usize, len: usize) -> bool {
        [&self.left, &self.right][side].offset == 0
            && Layout::nested_len(self.axes(side).into_iter()) == Some(len)
    }
}

/// The task that multiplies two operands of these types and layouts.
pub(super) fn matmul(operands: &[(&Type, &Layout)], product: &Type) -> Matmul {
    let rank = product.shape.len();
    let (mut m, n, k) = (
        product.shape[rank - 2],
        product.shape[rank - 1],
        operands[0].0.shape[operands[0].0.shape.len() - 1],
    );
    let [left, right] = [0, 1]
        .map(|side| operands[side].1.viewed(&ViewMap::broadcasting(&operands[side].0.shape, rank), rank));
    let strides_along = |axis: usize| [&left, &right].map(|layout| layout.strides[axis] as usize);

    let mut batch: Vec<(usize, [usize; 2])> = Vec::new();
    for axis in (0..rank - 2).filter(|&axis| product.shape[axis] != 1) {
        let (extent, strides) = (product.shape[axis], strides_along(axis));
        match batch.last_mut() {
            Some(outer) if outer.1 == strides.map(|stride| stride * extent) => {
                *outer = (outer.0 * extent, strides)
            }
            _ => batch.push((extent, strides)),
        }
    }
    let ([mut left_rows, right_rows], [left_columns, right_columns]) =
        (strides_along(rank - 2), strides_along(rank - 1));
    // A stack of matrices times one matrix is one taller product.
    if let Some(&(extent, [stride, 0])) = batch.last()
        && (m == 1 || stride == m * left_rows)
    {
        (left_rows, m) = (stride / m, m * extent);
        batch.pop();
    }

    let matrices = |side: usize, [rows, columns]: [usize; 2], [row_stride, column_stride]: [usize; 2]| {
        // The stride of a lone row or column is free, so it is made one that libraries accept.
        let column_stride = if columns == 1 { 1 } else { column_stride };
        Matrices {
            offset: operands[side].1.offset,
            batch_strides: batch.iter().map(|(_, strides)| strides[side]).collect(),
            row_stride: if rows > 1 {
                row_stride
            } else if column_stride == 1 {
                columns
            } else {
                1
            },
            column_stride,
        }
    };
    Matmul {
        dtype: product.dtype,
        batch: batch.iter().map(|(extent, _)| *extent).collect(),
        left: matrices(0, [m, k], [left_rows, left_columns]),
        right: matrices(1, [k, n], [right_rows, right_columns]),
        m,
        n,
        k,
    }
}

impl fmt::Display for Matmul {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dtype, batch, m, n, k, .. } = self;
        write!(f, "matmul {dtype} {batch:?} x [{m}, {k}] @ [{k}, {n}]")
    }
}
