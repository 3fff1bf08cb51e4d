//! The row program, which is what every fused kernel computes.
//!
//! Softmax of a `[64, 100]` is a program over 64 rows and 100 columns. Its maximum and its sum have one
//! value for each row, and the rest one for each element. The [`RowProgram`] is only that structure, so
//! it can find a kernel; the 64, the 100 and the strides are its [`Geometry`], and scalars come with
//! each launch.
//!
//! # The domain
//!
//! Axes are numbered rows first, then columns, then the inner axis if there is one; each set is in
//! row-major order, with adjacent axes merged where every access allows. No extent is 0. There may
//! be no row axes (a single row) and no column axes (a plain map, with no `Reduce`).
//!
//! A value's [`Scope`] says which axes it varies along. `Reduce` turns a per-element value into a
//! per-row one, which broadcasts back to the elements. `Nested` does the same along the inner axis,
//! of at most [`NESTED_LIMIT`] steps; its operand depends on no reduction of either kind.
//!
//! A program of one [phase](RowProgram::phases) has reductions that feed only per-row values, so a
//! backend may split its rows' columns and finish in a second stage. With more phases, rows are
//! short or many, and a backend can give each one to a single thread or workgroup.

use std::ops::Range;

use smallvec::SmallVec;

use crate::ir::{Binary, MathFn, MathFn2, Reduction, RegisterType, Storage, Unary};

/// The longest inner axis.
pub const NESTED_LIMIT: usize = 32;

/// The result of the instruction at this position of [`RowProgram::body`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RowValue(pub u32);

impl RowValue {
    /// Its position in the body.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// The axes that a value may vary along: each scope has those of the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    /// None.
    Uniform,
    /// The row axes.
    Row,
    /// The column axes too.
    Element,
    /// The inner axis too.
    Inner,
}

/// What an instruction computes. Operands come earlier in the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RowOp {
    /// These bits, zero-extended; a `Bool` is 0 or 1. Never a user's number.
    Constant(u64),
    /// This entry of the launch's scalars, encoded as `Constant` is.
    Scalar(usize),
    /// The element of `buffer` at the address of `access`, plus `index` (a `U32`, already within
    /// bounds) times that access's `index_stride`. Every address of the domain is within bounds.
    Load {
        /// An entry of [`RowProgram::buffers`].
        buffer: usize,
        /// An entry of [`Geometry::accesses`].
        access: usize,
        /// The computed part of the address.
        index: Option<RowValue>,
    },
    /// The address of this access itself, as a `U32` or `U64`.
    Address(usize),
    /// Whether the position of this edge index is within `0..len` before its rule applies.
    Inside(usize),
    /// See [`Unary`].
    Unary(Unary, RowValue),
    /// See [`Binary`].
    Binary(Binary, RowValue, RowValue),
    /// See [`MathFn`].
    MathFn(MathFn, RowValue),
    /// See [`MathFn2`].
    MathFn2(MathFn2, RowValue, RowValue),
    /// `a * b + c` of floats, rounded once.
    MulAdd(RowValue, RowValue, RowValue),
    /// The second where the first is true, else the third. Any type.
    Select(RowValue, RowValue, RowValue),
    /// Reduces a number, of any scope up to `Element`, along the column axes.
    Reduce(Reduction, RowValue),
    /// Reduces a number, of any scope, along the inner axis.
    Nested(Reduction, RowValue),
}

impl RowOp {
    /// The same operation on other values.
    pub fn with_operands(self, mut new: impl FnMut(RowValue) -> RowValue) -> Self {
        match self {
            Self::Constant(_) | Self::Scalar(_) | Self::Address(_) | Self::Inside(_) => self,
            Self::Load { buffer, access, index } => Self::Load { buffer, access, index: index.map(new) },
            Self::Unary(op, a) => Self::Unary(op, new(a)),
            Self::Binary(op, a, b) => Self::Binary(op, new(a), new(b)),
            Self::MathFn(op, a) => Self::MathFn(op, new(a)),
            Self::MathFn2(op, a, b) => Self::MathFn2(op, new(a), new(b)),
            Self::MulAdd(a, b, c) => Self::MulAdd(new(a), new(b), new(c)),
            Self::Select(a, b, c) => Self::Select(new(a), new(b), new(c)),
            Self::Reduce(op, a) => Self::Reduce(op, new(a)),
            Self::Nested(op, a) => Self::Nested(op, new(a)),
        }
    }

    /// The values that it reads.
    pub fn operands(&self) -> SmallVec<[RowValue; 3]> {
        let mut operands = SmallVec::new();
        self.with_operands(|operand| {
            operands.push(operand);
            operand
        });
        operands
    }
}

/// One line of a program's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowInstruction {
    /// What it computes.
    pub op: RowOp,
    /// The type of the result.
    pub ty: RegisterType,
    /// The axes that the result may vary along.
    pub scope: Scope,
    /// How many reductions lie on the longest path to it, its own included. The `Reduce`s of phase
    /// `p` are computed together, in pass `p` over the row, from values of earlier phases.
    pub phase: u32,
}

/// A write of `value` to `buffer`. The access has no edges, and no two writes meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    /// An entry of [`RowProgram::buffers`].
    pub buffer: usize,
    /// An entry of [`Geometry::accesses`].
    pub access: usize,
    /// Of the type that the buffer's storage takes; its scope is at most the store's.
    pub value: RowValue,
    /// `Row` or `Element`: once per row, or once per element. Always `Row` without column axes.
    pub scope: Scope,
}

/// How a position outside `0..len` is brought back into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EdgeRule {
    /// Adds or subtracts `len`, once.
    Wrap,
    /// Takes the nearer end.
    Clamp,
    /// Mirrors in the nearer end, once, without repeating it: `-1` is 1, and `len` is `len - 2`.
    Reflect,
}

/// A coordinate that is not affine: the position `start + step * i`, brought into `0..len`, where
/// `i` is the coordinate along `axis`. Rolls, pads and concatenations are made of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EdgeIndex {
    /// An axis of the domain.
    pub axis: usize,
    /// What happens outside `0..len`.
    pub rule: EdgeRule,
}

/// One buffer of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferUse {
    /// How it holds its elements.
    pub storage: Storage,
    /// Whether any store writes it.
    ///
    /// A written buffer may be loaded too, which is how a step works in place. Such a load reads nothing
    /// that the program writes, or else it has a store's very access, and serves nothing of a wider scope
    /// than that store's. So it is enough to store in the last pass, to visit each element once there,
    /// and to do all its loads before its stores.
    pub written: bool,
}

/// A fused computation, without its sizes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RowProgram {
    /// The number of row axes.
    pub row_axes: usize,
    /// The number of column axes.
    pub column_axes: usize,
    /// Whether there is an inner axis.
    pub has_inner_axis: bool,
    /// The buffers, in the order that a launch binds them. A written one is bound once only.
    pub buffers: Vec<BufferUse>,
    /// The types of the launch's scalars.
    pub scalars: Vec<RegisterType>,
    /// The edge indices that accesses and `Inside` refer to.
    pub edges: Vec<EdgeIndex>,
    /// Static single assignment, with no dead or repeated instruction.
    pub body: Vec<RowInstruction>,
    /// The outputs.
    pub stores: Vec<Store>,
    /// For a map with no inner axis that runs for several [turns](Geometry::turns).
    pub recurrence: Option<Box<Recurrence>>,
}

/// What passes from one turn of a program to the next. A launch does what a launch for each turn would, and each
/// element's turns depend on no other's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Recurrence {
    /// Each load of a written buffer, and the entry of [`RowProgram::stores`] that has its access.
    pub carries: Vec<(RowValue, usize)>,
    /// The program's scalars that grow with each turn. They are `U32`s.
    pub counters: Vec<usize>,
    /// What tells that an element is finished, if anything does. Then no access moves from turn to turn.
    pub settling: Option<Settling>,
}

/// Where a state's byte is 1, or 0, no later turn changes any state of that element. A backend may leave those turns out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Settling {
    /// An entry of [`RowProgram::stores`], which has a carry.
    pub store: usize,
    /// Whether that is 1.
    pub truth: bool,
}

/// The numbers of a [`Recurrence`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Turns {
    /// How many there are; 0 for a program that is no recurrence.
    pub count: usize,
    /// What each turn adds to each scalar of the launch, the drifts included.
    pub advances: Box<[isize]>,
}

impl RowProgram {
    /// The passes over a row: one for each round of reductions, and one more if a per-element store
    /// needs the last round. A plain map has one.
    pub fn phases(&self) -> u32 {
        let reductions = self.body.iter().map(|line| line.phase);
        let stores = self.stores.iter().filter(|store| store.scope == Scope::Element);
        let stores = stores.map(|store| self.body[store.value.index()].phase + 1);
        reductions.chain(stores).max().unwrap_or(0).max(1)
    }

    /// The bytes that it must read and write, counting each element once in each direction.
    pub fn bytes_moved(&self, geometry: &Geometry) -> usize {
        let reached = |access: usize, is_indirect: bool| {
            let Access { strides, edges, .. } = &geometry.accesses[access];
            let has_edge = |axis: usize| edges.iter().any(|&(edge, _)| self.edges[edge].axis == axis);
            let moving =
                (0..strides.len()).filter(|&axis| is_indirect || strides[axis] != 0 || has_edge(axis));
            moving.map(|axis| geometry.extents[axis]).fold(1, usize::saturating_mul)
        };
        let mut read = vec![0_usize; self.buffers.len()];
        for line in &self.body {
            if let RowOp::Load { buffer, access, index } = line.op {
                read[buffer] =
                    read[buffer].saturating_add(reached(access, index.is_some())).min(geometry.spans[buffer]);
            }
        }
        let written = self.stores.iter().map(|store| (store.buffer, reached(store.access, false)));
        let moved = read.into_iter().enumerate().chain(written);
        moved
            .map(|(buffer, elements)| elements.saturating_mul(self.buffers[buffer].storage.size()))
            .fold(0, usize::saturating_add)
    }
}

/// The numbers of a [`EdgeIndex`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EdgeRange {
    /// The position at coordinate 0.
    pub start: isize,
    /// How far each step along the axis moves it.
    pub step: isize,
    /// The length that it is brought into; at least 1.
    pub len: usize,
}

impl EdgeRange {
    /// The coordinates below `extent` at which it is inside, if it moves by 1.
    pub fn inside(self, extent: usize) -> Option<Range<usize>> {
        let (first, end) = match self.step {
            1 => (-self.start, self.len as isize - self.start),
            -1 => (self.start + 1 - self.len as isize, self.start + 1),
            _ => return None,
        };
        Some(first.clamp(0, extent as isize) as usize..end.clamp(0, extent as isize) as usize)
    }

    /// The position, within `0..len`, at coordinate `i`.
    #[inline]
    pub fn at(&self, rule: EdgeRule, i: usize) -> isize {
        let (position, len) = (self.start + self.step * i as isize, self.len as isize);
        match rule {
            _ if (0..len).contains(&position) => position,
            EdgeRule::Wrap if position < 0 => position + len,
            EdgeRule::Wrap => position - len,
            EdgeRule::Clamp => position.clamp(0, len - 1),
            EdgeRule::Reflect if position < 0 => -position,
            EdgeRule::Reflect => 2 * (len - 1) - position,
        }
    }
}

/// An address, in elements of the buffer's storage from the start of its binding:
/// `offset + Σ strides[axis] × coordinate + Σ stride × edge position`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Access {
    /// The constant term.
    pub offset: isize,
    /// One for each axis of the domain; any sign, or zero.
    pub strides: SmallVec<[isize; 4]>,
    /// Entries of [`RowProgram::edges`], each with its stride.
    pub edges: SmallVec<[(usize, isize); 2]>,
    /// What a load's computed index is multiplied by.
    pub index_stride: isize,
    /// What each launch adds to the offset.
    pub drift: Option<AccessDrift>,
}

/// The part of an offset that comes with the launch, as a loop's row number does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AccessDrift {
    /// Its entry among the launch's scalars that follow the program's own. It is an `I64`.
    pub entry: usize,
    /// It is always a multiple of this.
    pub unit: isize,
}

/// The sizes that a [`RowProgram`] runs at.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Geometry {
    /// One for each axis of the domain.
    pub extents: SmallVec<[usize; 4]>,
    /// The addresses that loads, stores and `Address` refer to.
    pub accesses: Vec<Access>,
    /// One for each of [`RowProgram::edges`].
    pub edges: Vec<EdgeRange>,
    /// For each buffer, a count of elements from the start of its binding that covers every address. With
    /// a drift it covers those at a drift of 0, and is over 2^31 if any can be.
    pub spans: SmallVec<[usize; 8]>,
    /// For a recurrence.
    pub turns: Turns,
}
