//! A kernel: the two innermost loops of one pass over a tile.
//!
//! To sum each row of a `[4, 1000]` tile, a kernel takes 4 *steps*, and in each goes through 1000 *lanes*,
//! a vector at a time. It sees memory only as streams of words that are contiguous or constant along the
//! lanes; whoever calls it packs everything else. It holds no sizes or addresses, so it is the key under
//! which native code is cached.
//!
//! # The order of a reduction
//!
//! The interpreter and native code give the same bits because both keep to this. [`Order::Along`]
//! has [`LANES`] accumulators, element `i` going to number `i % LANES`; [`Order::Across`] has one for
//! each lane. An accumulator takes values in order, as its right operand. A float sum starts
//! afresh after [`RUN`] values, and each run is added to a total. Last, `Along` combines the lower
//! half of its accumulators (on the left) with the upper half, until one is left.

use std::fmt;

use fusor_core::ir::{Binary, MathFn, MathFn2, RegisterType, Storage, Unary};
use smallvec::SmallVec;

/// The accumulators of a reduction along the lanes, whatever the processor's vectors hold.
pub(super) const LANES: usize = 16;

/// The longest serial run of a float sum.
pub(super) const RUN: usize = 16;

/// The position of a line, which names its value.
pub(super) type LineId = usize;

/// What a line computes. A `Bool` is all ones or all zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Code {
    Constant(u64),
    /// The word of this stream.
    Load(usize),
    /// The element of this stream at a computed index.
    Gather(usize, Storage, LineId),
    Unary(Unary, LineId),
    /// The `Min` and `Max` of floats are `NAN` if either is NaN, and the second of two equal ones.
    Binary(Binary, LineId, LineId),
    MathFn(MathFn, LineId),
    MathFn2(MathFn2, LineId, LineId),
    MulAdd(LineId, LineId, LineId),
    Select(LineId, LineId, LineId),
}

impl Code {
    /// The same code, with `rename` applied to each operand in turn.
    pub fn renamed(self, mut rename: impl FnMut(LineId) -> LineId) -> Self {
        match self {
            Self::Constant(_) | Self::Load(_) => self,
            Self::Gather(stream, storage, index) => Self::Gather(stream, storage, rename(index)),
            Self::Unary(op, a) => Self::Unary(op, rename(a)),
            Self::Binary(op, a, b) => Self::Binary(op, rename(a), rename(b)),
            Self::MathFn(function, a) => Self::MathFn(function, rename(a)),
            Self::MathFn2(function, a, b) => Self::MathFn2(function, rename(a), rename(b)),
            Self::MulAdd(a, b, c) => Self::MulAdd(rename(a), rename(b), rename(c)),
            Self::Select(mask, a, b) => Self::Select(rename(mask), rename(a), rename(b)),
        }
    }

    pub fn operands(self) -> SmallVec<[LineId; 3]> {
        let mut operands = SmallVec::new();
        self.renamed(|id| {
            operands.push(id);
            id
        });
        operands
    }

    /// Roughly the cycles that a vector of it takes.
    pub fn cost(self) -> f64 {
        match self {
            Self::Constant(_) => 0.0,
            Self::Gather(..) => 24.0,
            Self::MathFn(..) => 16.0,
            Self::MathFn2(..) => 48.0,
            Self::Unary(Unary::Sqrt, _) | Self::Binary(Binary::Div | Binary::Rem, ..) => 10.0,
            _ => 0.5,
        }
    }
}

/// Which of a tile's axes a value changes along.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Varies {
    pub lanes: bool,
    pub steps: bool,
}

/// Which loop is inside, and so which axis is reduced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Order {
    /// Each step is a row, and the lanes run along it.
    Along,
    /// Each lane is a row, and the steps run along it.
    Across,
}

/// How often a value has to be computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Call,
    Outer,
    Inner,
}

impl Order {
    pub fn level(self, varies: Varies) -> Level {
        match (self, varies.lanes, varies.steps) {
            (_, false, false) => Level::Call,
            (Self::Along, false, true) | (Self::Across, true, false) => Level::Outer,
            _ => Level::Inner,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Line {
    pub code: Code,
    pub ty: RegisterType,
    pub varies: Varies,
}

/// What a kernel knows of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stream {
    /// Of its words; never `Bool`.
    pub ty: RegisterType,
    pub varies: Varies,
    /// The first stream whose [`Cursor::step`] always equals this one's.
    pub pace: usize,
    pub role: StreamRole,
    /// For the stream of a [`Code::Gather`], which is never packed.
    pub table: Option<Table>,
}

impl Stream {
    /// The bytes from one lane to the next, unless only [`Cursor::lane`] tells.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    pub fn lane_bytes(&self, order: Order) -> Option<usize> {
        match self.table {
            _ if !self.varies.lanes => Some(0),
            Some(table) => table.has_adjacent_lanes.then_some(table.storage.size()),
            None if self.role == StreamRole::Prefetched && order == Order::Across => None,
            None => Some(self.ty.size()),
        }
    }
}

/// The layout of what a gather reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Table {
    pub storage: Storage,
    /// Whether [`Cursor::lane`] is always one element.
    pub has_adjacent_lanes: bool,
    /// Whether [`Cursor::index`] is.
    pub has_adjacent_indices: bool,
}

/// What a kernel does with a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum StreamRole {
    Read,
    /// Reads what it may also write, through another stream.
    Overwritten,
    Written,
    /// Writes, past the caches if it can. Its caller must fence.
    Streamed,
    /// Prefetches, if it can. The addresses need not be in any buffer.
    Prefetched,
}

impl StreamRole {
    pub fn writes(self) -> bool {
        matches!(self, Self::Written | Self::Streamed)
    }
}

/// How values become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Combine {
    /// By `Add`, `Mul`, `Min` or `Max`.
    By(Binary),
    /// The least of signed integers, and the first position that has it.
    Least,
}

impl Combine {
    /// The bits of the value that changes nothing.
    pub fn identity(self, ty: RegisterType) -> u64 {
        let by_type = |f32: f32, f64: f64, i32: i32, i64: i64, unsigned: u64| match ty {
            RegisterType::F32 => f32.to_bits().into(),
            RegisterType::F64 => f64.to_bits(),
            RegisterType::I32 => (i32 as u32).into(),
            RegisterType::I64 => i64 as u64,
            RegisterType::U32 | RegisterType::Bool => unsigned & u64::from(u32::MAX),
            RegisterType::U64 => unsigned,
        };
        match self {
            Self::By(Binary::Add) => 0,
            Self::By(Binary::Mul) => by_type(1.0, 1.0, 1, 1, 1),
            Self::By(Binary::Max) => by_type(f32::NEG_INFINITY, f64::NEG_INFINITY, i32::MIN, i64::MIN, 0),
            _ => by_type(f32::INFINITY, f64::INFINITY, i32::MAX, i64::MAX, u64::MAX),
        }
    }

    /// Whether it is a float sum, which adds in runs.
    pub fn has_runs(self, ty: RegisterType) -> bool {
        self == Self::By(Binary::Add) && ty.is_float()
    }
}

/// A reduction along the inner loop, written once for each turn of the outer one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Accumulation {
    pub combine: Combine,
    pub value: LineId,
    /// The stream of the results. The `U32` positions of [`Combine::Least`] go to the next one.
    pub stream: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct TileKernel {
    pub order: Order,
    pub streams: Vec<Stream>,
    /// Operands come first.
    pub lines: Vec<Line>,
    /// Streams with the values written to them, after all of an element's loads.
    pub stores: Vec<(usize, LineId)>,
    pub accumulations: Vec<Accumulation>,
}

impl TileKernel {
    pub fn prefetches(&self) -> impl Iterator<Item = usize> {
        (0..self.streams.len()).filter(|&stream| self.streams[stream].role == StreamRole::Prefetched)
    }
}

/// Where a stream is during one call. Distances are in bytes.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Cursor {
    pub start: *mut u8,
    /// From one step to the next: 0 for a stream that does not vary with them.
    pub step: isize,
    /// From one lane to the next. Only a gather or a prefetch reads it.
    pub lane: isize,
    /// What a gather's index is multiplied by.
    pub index: isize,
}

/// The size of a tile; neither count is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Extent {
    pub lanes: usize,
    pub steps: usize,
}

impl Extent {
    /// The part of a tile in which something that `varies` so has different values.
    pub fn of(self, varies: Varies) -> Self {
        Self {
            lanes: if varies.lanes { self.lanes } else { 1 },
            steps: if varies.steps { self.steps } else { 1 },
        }
    }
}

impl fmt::Display for TileKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (id, line) in self.lines.iter().enumerate() {
            let indent = 2 * self.order.level(line.varies) as usize;
            writeln!(f, "{:indent$}{id}: {:?} = {:?}", "", line.ty, line.code)?;
        }
        for (stream, value) in &self.stores {
            let verb = if self.streams[*stream].role == StreamRole::Streamed { "Stream" } else { "Store" };
            writeln!(f, "    {verb}({stream}, {value})")?;
        }
        for stream in self.prefetches() {
            writeln!(f, "    Prefetch({stream})")?;
        }
        for Accumulation { combine, value, stream } in &self.accumulations {
            writeln!(f, "  Store({stream}, {combine:?} of {value})")?;
        }
        Ok(())
    }
}
