//! The form between a kernel and its machine code: vector instructions on unlimited virtual registers.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::target::{Opcode, SLOT, Special};

/// A virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MachineVar(pub usize);

/// The kinds of register. Only AVX-512 has any for masks; the others keep those in vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bank {
    Vector,
    #[cfg(target_arch = "x86_64")]
    Mask,
}

/// How much of a vector register an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    #[cfg(target_arch = "x86_64")]
    Half,
    /// The first 16 bytes.
    #[cfg(target_arch = "x86_64")]
    Low,
}

#[derive(Clone, Copy, Debug)]
pub enum Arg {
    Var(MachineVar, #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "always whole"))] Part),
    /// The current word or words of a stream, and a number of lanes to add to their address.
    Stream(usize, usize),
    /// As `Stream`, for a table at these indices. Only [`InstKind::Gather`] reads more than the first.
    Indexed(usize, usize, MachineVar),
    /// The `U32` count of the lanes after the last whole vector.
    Rest,
    #[cfg(target_arch = "x86_64")]
    Byte(u8),
}

pub fn whole(var: MachineVar) -> Arg {
    Arg::Var(var, Part::Whole)
}

#[derive(Clone, Copy, Debug)]
pub enum InstKind {
    /// One instruction, which may put its result in any register.
    Plain(Opcode),
    /// What overwrites an operand, or takes several instructions.
    Special(Special),
    Move,
    /// Loads each lane from an [`Arg::Indexed`]. If it is partial, the lanes that are absent are zero.
    Gather {
        is_partial: bool,
    },
    /// Goes to the next `Join` if the instruction before found no lane set.
    SkipIfZero,
    /// Replaces its result with its first operand. The second is the result's earlier value.
    Join,
}

#[derive(Clone, Debug)]
pub struct Inst {
    pub kind: InstKind,
    pub result: Option<MachineVar>,
    pub args: SmallVec<[Arg; 3]>,
    /// AVX-512's write mask. Where it is off, a load gives zero.
    pub mask: Option<MachineVar>,
    /// What takes its place for the last, partial vector.
    pub partial: Option<Box<Inst>>,
}

impl Inst {
    pub fn new(kind: InstKind, result: Option<MachineVar>, args: impl IntoIterator<Item = Arg>) -> Self {
        Self { kind, result, args: args.into_iter().collect(), mask: None, partial: None }
    }

    pub fn reads(&self) -> impl Iterator<Item = MachineVar> {
        let vars = self.args.iter().filter_map(|arg| match *arg {
            Arg::Var(var, _) | Arg::Indexed(.., var) => Some(var),
            _ => None,
        });
        vars.chain(self.mask)
    }

    /// Itself, or what takes its place.
    pub fn when(&self, partial: bool) -> &Self {
        self.partial.as_deref().filter(|_| partial).unwrap_or(self)
    }
}

/// The straight runs of code that the loops are made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    /// Once for each call.
    Call,
    /// Before the inner loop.
    Outer,
    Inner,
    /// Several turns of the inner loop at once, where that is worth it.
    Interleaved,
    /// Ends a run of the float sums.
    Flush,
    /// Moves each ring of accumulators on by one.
    Rotate,
    /// After the inner loop.
    Finish,
}

#[derive(Clone, Copy, Debug)]
pub struct VarInfo {
    pub bank: Bank,
    /// Its entry in [`MachineIr::constants`].
    pub constant: Option<usize>,
    /// Whether it keeps its value from one section to another.
    pub lasting: bool,
    section: Section,
}

#[derive(Debug)]
pub struct MachineIr {
    pub vars: Vec<VarInfo>,
    pub constants: Vec<[u8; SLOT]>,
    /// By [`Section`].
    pub sections: [Vec<Inst>; 7],
    /// The accumulators that [`Section::Inner`] moves on by one, each ring from the one that it adds to.
    pub rings: Vec<Vec<MachineVar>>,
    /// How many turns [`Section::Interleaved`] takes.
    pub turns: usize,
    /// Where new instructions go.
    pub section: Section,
    known: FxHashMap<[u8; SLOT], MachineVar>,
}

impl MachineIr {
    pub fn new() -> Self {
        let (vars, constants, sections, rings, known) = Default::default();
        Self { vars, constants, sections, rings, turns: 1, section: Section::Call, known }
    }

    pub fn var(&mut self, bank: Bank) -> MachineVar {
        self.vars.push(VarInfo { bank, constant: None, lasting: false, section: self.section });
        MachineVar(self.vars.len() - 1)
    }

    /// A vector whose lanes of `size` bytes hold `lane(0)`, `lane(1)` and so on.
    pub fn constant(&mut self, size: usize, lane: impl Fn(usize) -> u64) -> MachineVar {
        let mut bytes = [0; SLOT];
        for (number, word) in bytes.chunks_mut(size).enumerate() {
            word.copy_from_slice(&lane(number).to_le_bytes()[..size]);
        }
        *self.known.entry(bytes).or_insert_with(|| {
            let constant = Some(self.constants.len());
            self.constants.push(bytes);
            self.vars.push(VarInfo { bank: Bank::Vector, constant, lasting: true, section: Section::Call });
            MachineVar(self.vars.len() - 1)
        })
    }

    pub fn has(&self, section: Section) -> bool {
        !self.sections[section as usize].is_empty()
    }

    pub fn push(&mut self, inst: Inst) {
        for var in inst.reads().chain(inst.when(true).reads()).chain(inst.result) {
            self.vars[var.0].lasting |= self.vars[var.0].section != self.section;
        }
        self.sections[self.section as usize].push(inst);
    }
}
