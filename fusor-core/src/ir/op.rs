//! The primitive operations. Every other operation is a formula over these, in `fusor-ops`.

#![allow(missing_docs, reason = "each variant's text covers its fields")]

use std::fmt;
use std::sync::Arc;

use super::{Binary, Callee, EdgeRule, Layout, Mark, MathFn, MathFn2, Reduction, TaskOp, Unary, ViewMap};

/// An elementwise operation. Its operands broadcast to the result's shape.
///
/// They take every real dtype for which they have a meaning. Only `Copy`, `Cast`, `Select`, `Real` and
/// `Imaginary` take complex operands.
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

/// How a value follows from its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The row-major position.
    Iota,
    /// Whether `start` plus the coordinate along `axis` is within `0..len`.
    Inside { axis: usize, start: isize, len: usize },
    /// Each element from those of the operands at the same place.
    Map(MapOp),
    /// The operand, read at other coordinates.
    View(Box<ViewMap>),
    /// The same elements in the same order.
    Reshape,
    /// The operand at `start` plus the coordinate along `axis`, which `rule` brings into range.
    Shifted { axis: usize, rule: EdgeRule, start: isize },
    /// Of positions and a source, which both broadcast along the other axes.
    Gather { axis: usize },
    /// `axes` is a bit set of axes longer than 1, which the result keeps with extent 1.
    Reduce { op: Reduction, axes: u64 },
    /// Writes a region from each operand: a join, or with a base to start from, an update. The base is
    /// the last operand. No two regions meet.
    Assemble(Vec<Layout>),
    /// An algorithm of its own.
    Task(TaskOp),
    /// The outputs of a function, which the planner puts in its place.
    Call(Arc<Callee>),
    /// Its first operands, with another derivative. Only a function within another has one.
    Mark(Arc<Mark>),
}

/// How an operation reads one of its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// An element at a time, so the operand can be computed in the same kernel.
    Fused,
    /// From memory, with any strides that are not negative.
    Strided,
    /// From memory with any strides, or as an argument if it is a scalar input.
    AsItIs,
    /// From row-major memory that starts at an aligned offset.
    Dense,
    /// As `Dense`, but the result at this position starts as a copy of it, or takes its buffer over.
    Base(usize),
    /// As an argument of the launch. The operand is a scalar input.
    Argument,
}

impl Op {
    /// The arithmetic for one element, in additions.
    #[inline]
    pub fn cost(&self) -> usize {
        match self {
            Self::Map(MapOp::Copy | MapOp::Cast | MapOp::Bitcast) => 0,
            Self::Map(MapOp::Real | MapOp::Imaginary | MapOp::Complex) => 0,
            Self::Map(MapOp::Unary(Unary::Sqrt) | MapOp::Binary(Binary::Div | Binary::Rem)) => 4,
            Self::Map(MapOp::MathFn(_) | MapOp::MathFn2(_)) => 16,
            Self::Map(MapOp::Philox(_)) => 64,
            Self::Map(_) | Self::Gather { .. } | Self::Reduce { .. } => 1,
            Self::Assemble(regions) => regions.len(),
            Self::Iota | Self::Inside { .. } | Self::View(_) | Self::Reshape | Self::Shifted { .. } => 0,
            Self::Call(callee) => callee.cost,
            Self::Task(_) | Self::Mark(_) => 0,
        }
    }

    /// How it reads the operand at this position.
    pub fn reading(&self, operand: usize) -> Reading {
        match self {
            Self::Task(task) => task.reading(operand),
            Self::Assemble(regions) if operand == regions.len() => Reading::Base(0),
            _ => Reading::Fused,
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Iota | Self::Reshape => format!("{self:?}"),
            Self::Inside { axis, start, len } => format!("inside[axis {axis} from {start}, of {len}]"),
            Self::Map(MapOp::Unary(op)) => format!("{op:?}"),
            Self::Map(MapOp::Binary(op)) => format!("{op:?}"),
            Self::Map(MapOp::MathFn(function)) => function.name().into(),
            Self::Map(MapOp::MathFn2(function)) => function.name().into(),
            Self::Map(op) => format!("{op:?}"),
            Self::View(map) => format!("view[{map}]"),
            Self::Shifted { axis, rule, start } => format!("{rule:?}[axis {axis} from {start}]"),
            Self::Gather { axis } => format!("gather[{axis}]"),
            Self::Reduce { op, axes } => {
                format!("{op:?}{:?}", Vec::from_iter((0..64).filter(|axis| axes >> axis & 1 == 1)))
            }
            Self::Assemble(regions) => {
                format!("assemble{:?}", Vec::from_iter(regions.iter().map(|region| region.offset)))
            }
            Self::Task(task) => return task.fmt(f),
            Self::Call(_) => "call".into(),
            Self::Mark(mark) => return mark.fmt(f),
        };
        f.write_str(&text.to_lowercase())
    }
}
