//! The work that a planner hands to an executor. No task is empty.

use std::fmt;

use smallvec::SmallVec;

use crate::DType;
use crate::ir::{Geometry, Reduction, RegisterType, RowOp, RowProgram};

/// One step of a plan.
///
/// Unless a variant says otherwise, a launch binds its inputs and then its output, each contiguous
/// from the start of its binding. An output starts with arbitrary contents, and inputs stay whole.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    /// A row program.
    Rows(RowProgram, Geometry),
    /// See [`Matmul`].
    Matmul(Matmul),
    /// See [`Cumulative`].
    Cumulative(Cumulative),
    /// See [`Sort`].
    Sort(Sort),
    /// See [`Fft`].
    Fft(Fft),
    /// See [`ScatterAdd`].
    ScatterAdd(ScatterAdd),
}

/// What it computes, in a few words.
impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows(program, Geometry { extents, .. }) => {
                let (rows, rest) = extents.split_at(program.row_axes);
                write!(f, "map {rows:?}")?;
                if !rest.is_empty() {
                    write!(f, " x {rest:?}")?;
                }
                for line in &program.body {
                    if let RowOp::Reduce(reduction, _) | RowOp::Nested(reduction, _) = line.op {
                        write!(f, " {}", format!("{reduction:?}").to_lowercase())?;
                    }
                }
                write!(f, ", {} instructions", program.body.len())
            }
            Self::Matmul(Matmul { dtype, batch, m, n, k, .. }) => {
                write!(f, "matmul {dtype} {batch:?} x [{m}, {k}] @ [{k}, {n}]")
            }
            Self::Cumulative(Cumulative { op, outer, len, inner, .. }) => {
                write!(f, "scan {op:?} [{outer}, {len}, {inner}]")
            }
            Self::Sort(Sort { rows, len, positions: false, .. }) => write!(f, "sort [{rows}, {len}]"),
            Self::Sort(Sort { rows, len, positions: true, .. }) => write!(f, "argsort [{rows}, {len}]"),
            Self::Fft(Fft { kind, rows, len, .. }) => write!(f, "fft {kind:?} [{rows}, {len}]"),
            Self::ScatterAdd(ScatterAdd { outer, len, count, inner, .. }) => {
                write!(f, "scatter_add {count} into [{outer}, {len}, {inner}]")
            }
        }
    }
}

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

/// An inclusive scan along the middle axis of `[outer, len, inner]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cumulative {
    /// `Sum`, `Prod`, `Min` or `Max`. Sums are as accurate as a reduction's.
    pub op: Reduction,
    /// Any but `Bool`.
    pub ty: RegisterType,
    /// The product of the axes before.
    pub outer: usize,
    /// The scanned extent.
    pub len: usize,
    /// The product of the axes after.
    pub inner: usize,
}

/// A stable ascending sort of each row of `[rows, len]`. Every NaN is last, and `-0.0` equals `0.0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    /// Any but `Bool`.
    pub ty: RegisterType,
    /// Independent rows.
    pub rows: usize,
    /// At most `u32::MAX`.
    pub len: usize,
    /// Whether the output is the `U32` positions within each row, not the values.
    pub positions: bool,
}

/// Which Fourier transform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FftKind {
    /// `len` complex to `len` complex, with a negative exponent.
    Forward,
    /// The same with a positive exponent.
    Inverse,
    /// `len` real to `len / 2 + 1` complex.
    RealForward,
    /// `len / 2 + 1` complex to `len` real, ignoring the imaginary parts that must be zero.
    RealInverse,
}

/// An unscaled transform of each row. Complex numbers are interleaved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fft {
    /// Which transform.
    pub kind: FftKind,
    /// `F32` or `F64`.
    pub ty: RegisterType,
    /// Independent rows.
    pub rows: usize,
    /// The length of the signal: any, from 1.
    pub len: usize,
}

/// `target[o, indices[c], i] += values[o, c, i]`, in an order that is the same on every run.
///
/// A launch binds `indices` (`U32`, `[count]`), `values` (`[outer, count, inner]`), and `target`
/// (`[outer, len, inner]`), which it updates. An index of `len` or more is skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScatterAdd {
    /// Any but `Bool`.
    pub ty: RegisterType,
    /// The product of the axes before.
    pub outer: usize,
    /// The target's extent along the axis.
    pub len: usize,
    /// The number of indices, at most `u32::MAX`.
    pub count: usize,
    /// The product of the axes after.
    pub inner: usize,
}
