//! A kernel as a list of statements, which the builder writes and the printer reads.

use std::collections::HashMap;

use fusor_core::ir::{Binary, DType, MathFn, MathFn2, RegisterType, Storage, Unary};
use smallvec::SmallVec;

use super::matrix::MatrixOp;

/// Where a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TermPlace {
    /// A numbered local.
    Local(u32),
    /// These bits, zero-extended.
    Constant(u64),
    /// A field of the parameter block, by its first word.
    Parameter(usize),
    Builtin(Builtin),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    Thread,
    Group(usize),
    Groups(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelTerm {
    pub ty: RegisterType,
    pub place: TermPlace,
}

/// Which lane of its subgroup a thread reads from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shuffle {
    /// The given one.
    Lane,
    /// Its own, xor the operand.
    Xor,
}

/// What a GPU has one approximate instruction for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Estimate {
    /// `1 / x`.
    Reciprocal,
    /// `1 / sqrt(x)`.
    InverseRoot,
    /// `2 ^ x`.
    Exp2,
}

/// A change to a `U32` in memory that no other thread can interleave with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Atomic {
    Add,
    And,
    Or,
    Max,
}

/// An operation as the dialect has it, with whatever it does at the edges of its domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NativeOp {
    Copy,
    Unary(Unary),
    Binary(Binary),
    MathFn(MathFn),
    MathFn2(MathFn2),
    MulAdd,
    Select,
    CountOnes,
    LeadingZeros,
    Estimate(Estimate),
    Shuffle(Shuffle),
    LanesThatDiffer,
    /// Two floats, rounded to a 16-bit dtype, as one word.
    Pair(DType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressSpace {
    Buffer { written: bool },
    Shared { len: usize },
}

/// An array, with the uses that decide how WGSL declares it.
#[derive(Clone, Copy, Debug)]
pub struct Declaration {
    pub space: AddressSpace,
    pub storage: Storage,
    pub widest_access: usize,
    pub narrowest_store: usize,
    pub atomic: bool,
    pub coherent: bool,
    /// Whether its words are read only as cooperative matrices. NVIDIA's compiler fails unless they are declared as `f16`s.
    pub holds_halves: bool,
}

/// Cell `index + offset` of an array seen as made of `cell`s.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub array: usize,
    pub cell: Storage,
    pub index: KernelTerm,
    pub offset: usize,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Let {
        result: KernelTerm,
        op: NativeOp,
        operands: SmallVec<[KernelTerm; 3]>,
    },
    Var {
        variable: KernelTerm,
        value: KernelTerm,
    },
    Assign {
        variable: KernelTerm,
        value: KernelTerm,
    },
    Load {
        results: SmallVec<[KernelTerm; 4]>,
        address: Address,
    },
    Prefetch(Address),
    Store {
        values: SmallVec<[KernelTerm; 4]>,
        address: Address,
    },
    Atomic {
        result: KernelTerm,
        op: Atomic,
        address: Address,
        value: KernelTerm,
    },
    /// A step of [tensor cores](super::TensorCores).
    Matrix {
        op: MatrixOp,
        results: Vec<KernelTerm>,
        operands: Vec<KernelTerm>,
        addresses: Vec<Address>,
    },
    If(KernelTerm),
    Else,
    For {
        counter: KernelTerm,
        start: KernelTerm,
        end: KernelTerm,
        step: KernelTerm,
    },
    /// Asks that the next loop be not unrolled.
    KeepRolled,
    Loop,
    End,
    Break,
    Return,
    Barrier {
        has_buffers: bool,
    },
}

type Operation = (NativeOp, SmallVec<[KernelTerm; 3]>);

#[derive(Debug, Default)]
pub struct KernelModule {
    pub threads: u32,
    pub resident_groups: Option<u32>,
    pub arrays: Vec<Declaration>,
    /// Each field of the parameter block, padding included.
    pub parameters: Vec<RegisterType>,
    pub locals: u32,
    pub body: Vec<Statement>,
    /// The results that the open blocks have computed, each with the depth of its block.
    pub computed: HashMap<Operation, (KernelTerm, usize)>,
    /// The product behind each value that hides one.
    pub products: HashMap<KernelTerm, KernelTerm>,
    /// The two factors of each product.
    pub factors: HashMap<KernelTerm, [KernelTerm; 2]>,
    /// The blocks that are open.
    pub depth: usize,
}

impl KernelModule {
    pub fn parameter_words(&self) -> usize {
        self.parameters.iter().map(|ty| ty.size() / 4).sum()
    }
}
