//! The work that a device is given.
//!
//! A [`TaskOp`] is an operation as a function has it: "sort along the last axis". A [`Task`] is the same
//! with its sizes filled in: "sort 8 rows of 100 `f32`s". Only factorisations and users' kernels are ever
//! given an empty array.

use std::fmt;
use std::sync::Arc;

use super::{
    Attending, Attention, Chain, Contraction, Factor, FactorJob, Geometry, KernelCall, Layout, Loop,
    LoopTask, Matmul, Reading, Reduction, RegisterType, RowOp, RowProgram, Sliding, Type,
};

/// An operation that never fuses, because it is an algorithm of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the task of the same name explains each")]
pub enum TaskOp {
    /// The batch axes of its operands broadcast.
    Matmul,
    /// Of filters and images; see [`Windows`](super::Windows). It has no derivative of its own.
    Convolve(Sliding),
    /// Nor has this, which only some GPUs run.
    Attention(Attending),
    /// A running total.
    Cumulative {
        op: Reduction,
        axis: usize,
    },
    /// Along the last axis.
    Sort {
        positions: bool,
    },
    /// Along the last axis.
    Fft {
        kind: FftKind,
        len: usize,
    },
    /// Of positions, values and a base.
    ScatterAdd {
        axis: usize,
    },
    /// Of segments, values, a base, and perhaps an order.
    SegmentSum {
        axis: usize,
        by: Segments,
    },
    /// A sparse matrix times dense rows, by a [`SegmentSum`]: of its row starts, those rows, a base, its columns and its values. It has no
    /// derivative of its own.
    SparseProduct,
    /// Of positions, values and a base.
    Put {
        axis: usize,
    },
    /// Of matrices, right-hand sides, and an `F64` tolerance. Its errors name this call.
    Factor(FactorJob, &'static str),
    /// A user's.
    Kernel(Arc<KernelCall>),
    Loop(Arc<Loop>),
}

impl TaskOp {
    pub(super) fn reading(&self, operand: usize) -> Reading {
        match self {
            Self::Matmul | Self::Convolve(_) | Self::Attention(_) => Reading::Strided,
            Self::Loop(_) => Reading::AsItIs,
            Self::ScatterAdd { .. } | Self::SegmentSum { .. } | Self::SparseProduct | Self::Put { .. }
                if operand == 2 =>
            {
                Reading::Base(0)
            }
            Self::Factor(..) if operand == 2 => Reading::Argument,
            Self::Kernel(call) => call.reading(operand),
            Self::Cumulative { .. } | Self::Sort { .. } | Self::Fft { .. } => Reading::Dense,
            Self::ScatterAdd { .. }
            | Self::SegmentSum { .. }
            | Self::SparseProduct
            | Self::Put { .. }
            | Self::Factor(..) => Reading::Dense,
        }
    }

    /// The task that makes `results`. An operand is given if the task binds it, unlike a base or an argument.
    pub fn task(&self, all: &[Option<(&Type, &Layout)>], results: &[Type]) -> Task {
        let operands = &Vec::from_iter(all.iter().copied().flatten());
        let (shape, types) = (&results[0].shape, operands.iter().map(|&(ty, _)| ty.clone()));
        let around =
            |axis: usize| (shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product());
        let ty = RegisterType::carrying(operands.last().map_or(results[0].dtype, |(last, _)| last.dtype));
        let rows = shape.iter().rev().skip(1).product();
        match *self {
            Self::Matmul => Task::Matmul(super::matmul::matmul(operands, &results[0])),
            Self::Convolve(sliding) => {
                Task::Contract(Contraction::convolution(sliding, operands, &results[0]).into())
            }
            Self::Attention(options) => Task::Attention(Attention::new(options, operands, &results[0])),
            Self::Cumulative { op, axis } => {
                let (outer, len, inner) = around(axis);
                Task::Cumulative(Cumulative { op, ty, outer, len, inner })
            }
            Self::Sort { positions } => Task::Sort(Sort { ty, rows, len: shape[shape.len() - 1], positions }),
            Self::Fft { kind, len } => Task::Fft(Fft { kind, ty, rows, len }),
            Self::ScatterAdd { axis } => {
                let (outer, len, inner) = around(axis);
                let count = operands[0].0.shape[0];
                let has_one_value = operands[1].0.len() < count;
                Task::ScatterAdd(ScatterAdd { ty, outer, len, count, inner, has_one_value })
            }
            Self::SegmentSum { axis, by } => {
                let ((outer, len, inner), count) = (around(axis), operands[1].0.shape[axis]);
                let (ty, has_order) = (RegisterType::carrying(results[0].dtype), operands.len() > 2);
                Task::SegmentSum(SegmentSum {
                    ty,
                    by,
                    has_order,
                    weighted_rows: None,
                    outer,
                    len,
                    count,
                    inner,
                })
            }
            Self::SparseProduct => {
                let ((outer, len, inner), count, weighted_rows) =
                    (around(0), operands[2].0.len(), Some(operands[1].0.shape[0]));
                Task::SegmentSum(SegmentSum {
                    ty,
                    by: Segments::Starts,
                    has_order: true,
                    weighted_rows,
                    outer,
                    len,
                    count,
                    inner,
                })
            }
            Self::Put { axis } => {
                let ((outer, len, inner), count) = (around(axis), operands[0].0.shape[0]);
                Task::Put(Put { size: results[0].dtype.size(), outer, len, count, inner })
            }
            Self::Loop(ref repeated) => {
                let layouts = all.iter().map(|operand| operand.map(|(_, layout)| layout.clone())).collect();
                Task::Loop(LoopTask { repeated: Loop::clone(repeated), layouts, results: results.to_vec() })
            }
            Self::Factor(job, call) => {
                Task::Factor(Factor { job, call, operands: types.collect(), results: results.to_vec() })
            }
            Self::Kernel(ref call) => Task::Kernel(call.clone(), types.chain(results.to_vec()).collect()),
        }
    }
}

impl fmt::Display for TaskOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Matmul => f.write_str("matmul"),
            Self::Convolve(Sliding { taps, .. }) => write!(f, "convolve{taps:?}"),
            Self::Attention(_) => f.write_str("attention"),
            Self::Cumulative { op, axis } => write!(f, "cum{}[{axis}]", format!("{op:?}").to_lowercase()),
            Self::Sort { positions } => f.write_str(if *positions { "argsort" } else { "sort" }),
            Self::Fft { kind, len } => write!(f, "fft[{kind:?}, {len}]"),
            Self::ScatterAdd { axis } => write!(f, "scatter_add[{axis}]"),
            Self::SegmentSum { axis, by } => write!(f, "segment_sum[{axis}, {by:?}]"),
            Self::SparseProduct => f.write_str("sparse_product"),
            Self::Put { axis } => write!(f, "put[{axis}]"),
            Self::Factor(job, _) => job.fmt(f),
            Self::Loop(repeated) => repeated.fmt(f),
            Self::Kernel(call) => write!(f, "kernel[{:?}]", call.kernel.name),
        }
    }
}

/// One step of a plan.
///
/// Unless a variant says otherwise, a launch binds its inputs and then its outputs, each contiguous
/// from the start of its binding. An output starts with arbitrary contents, and inputs stay whole.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each variant's struct explains it")]
pub enum Task {
    Rows(RowProgram, Geometry),
    Chain(Chain),
    Matmul(Matmul),
    Contract(Box<Contraction>),
    Attention(Attention),
    Cumulative(Cumulative),
    Sort(Sort),
    Fft(Fft),
    ScatterAdd(ScatterAdd),
    SegmentSum(SegmentSum),
    Put(Put),
    Factor(Factor),
    Loop(LoopTask),
    /// A user's kernel, with the type of each array that it binds.
    Kernel(Arc<KernelCall>, Vec<Type>),
}

/// What it computes, in a few words.
impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows(program, Geometry { extents, turns, .. }) => {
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
                if turns.count > 0 {
                    write!(f, " for {} turns", turns.count)?;
                }
                write!(f, ", {} instructions", program.body.len())
            }
            Self::Matmul(product) => product.fmt(f),
            Self::Contract(own) => own.fmt(f),
            Self::Attention(Attention { dtype, batch, queries, keys, .. }) => {
                write!(f, "attention {dtype} {batch:?} x [{queries}, {keys}]")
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
            Self::SegmentSum(SegmentSum { outer, len, count, inner, .. }) => {
                write!(f, "segment_sum {count} into [{outer}, {len}, {inner}]")
            }
            Self::Put(Put { outer, len, count, inner, .. }) => {
                write!(f, "put {count} into [{outer}, {len}, {inner}]")
            }
            Self::Factor(Factor { job, operands, .. }) => write!(f, "{job} {}", operands[0]),
            Self::Chain(chain) => chain.fmt(f),
            Self::Loop(task) => task.repeated.fmt(f),
            Self::Kernel(call, _) => f.write_str(&call.kernel.name),
        }
    }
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
    /// Whether `values` is one element, which every index adds. Only a [tally](Self::is_tally) of integers may have that.
    pub has_one_value: bool,
}

impl ScatterAdd {
    /// Whether `count` single values go to so few elements that parts of them are added up in tables of their own.
    /// A CPU's caches hold larger tables than a GPU's shared memory.
    pub fn is_tally(len: usize, count: usize, is_cpu: bool) -> bool {
        count >= 1 << 16 && len <= (count / 64).min(if is_cpu { 1 << 16 } else { 6000 })
    }
}

/// How a list of `U32`s says which of `count` entries are in each of `len` segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Segments {
    /// The first entry of each segment, and then `count`: `[0, 2, 2, 3]`. They start at 0 and never fall.
    Starts,
    /// The segment of each entry: `[0, 0, 2]`. They never fall, but for those of `len` or more, which come
    /// last and are skipped.
    Keys,
}

/// `target[o, s, i] += values[o, c, i]` for each entry `c` of each segment `s`, which is a run of entries.
///
/// A launch binds the segments, `values` (`[outer, count, inner]`), the order if there is one, and `target`
/// (`[outer, len, inner]`), which it updates. Of more than 32 entries, the sums have the bits of any
/// [`ScatterAdd`] whose indices sort stably into these segments, however those are given, apart from a
/// [tally](ScatterAdd::is_tally).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SegmentSum {
    /// `F32` or `F64`.
    pub ty: RegisterType,
    /// How the segments are given.
    pub by: Segments,
    /// Whether entry `c` is `values[o, order[c], i]`, for `count` `U32`s that are each below `count`.
    pub has_order: bool,
    /// For a sparse product: the rows of `values`, to which the order is then clamped. Each entry is multiplied by one of `count` weights,
    /// which are bound after the order.
    pub weighted_rows: Option<usize>,
    /// The product of the axes before.
    pub outer: usize,
    /// The number of segments, at most `u32::MAX`.
    pub len: usize,
    /// The number of entries, at most `u32::MAX`.
    pub count: usize,
    /// The product of the axes after.
    pub inner: usize,
}

/// `target[o, indices[c], i] = values[o, c, i]`, where an index that repeats gets the last of its values.
///
/// A launch binds what a [`ScatterAdd`] does, and touches no other element of the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Put {
    /// The bytes of an element: 1, 2, 4, 8 or 16.
    pub size: usize,
    /// The product of the axes before.
    pub outer: usize,
    /// The target's extent along the axis.
    pub len: usize,
    /// The number of indices, at most `u32::MAX`.
    pub count: usize,
    /// The product of the axes after.
    pub inner: usize,
}
