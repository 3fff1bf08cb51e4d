//! The primitive operations.

#![allow(missing_docs)]

use super::{Binary, EdgeRule, FftKind, Layout, MathFn, MathFn2, Reduction, Unary, ViewMap};

/// An elementwise operation. Its inputs broadcast to the node's shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MapOp {
    Copy,
    Cast,
    Bitcast,
    Unary(Unary),
    Binary(Binary),
    MathFn(MathFn),
    MathFn2(MathFn2),
    MulAdd,
    Select,
    Real,
    Imaginary,
    Complex,
    /// This word of Philox 4×32-10 of four counter words and two key words.
    Philox(u8),
}

/// How a pending node follows from its inputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The row-major position.
    Iota,
    /// Whether `start` plus the coordinate along `axis` is within `0..len`.
    Inside {
        axis: usize,
        start: isize,
        len: usize,
    },
    Map(MapOp),
    View(Box<ViewMap>),
    /// The same elements in the same order.
    Reshape,
    /// The input at `start` plus the coordinate along `axis`, folded into range.
    Shifted {
        axis: usize,
        kind: EdgeRule,
        start: isize,
    },
    /// Of positions and a source, which both broadcast along the other axes.
    Gather {
        axis: usize,
    },
    /// `axes` is a bit set of axes longer than 1, which the node keeps with extent 1.
    Reduce {
        op: Reduction,
        axes: u64,
    },
    /// Writes a region from each input. A base to start from, if there is one, is the last input.
    Assemble(Vec<Layout>),
    Matmul,
    Cumulative {
        op: Reduction,
        axis: usize,
    },
    Sort {
        positions: bool,
    },
    Fft {
        kind: FftKind,
        len: usize,
    },
    /// Of positions, values and a base.
    ScatterAdd {
        axis: usize,
    },
}

impl Op {
    /// Whether it is a task of its own, and never part of a row program.
    pub fn needs_own_task(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Assemble(_) | Matmul | Cumulative { .. } | Sort { .. } | Fft { .. } | ScatterAdd { .. }
        )
    }
}
