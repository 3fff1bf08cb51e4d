//! The register allocator: it maps virtual registers to real ones, and has the target emit the instructions.
//!
//! The inner loop gets as many registers as its own values need. In `sum(x * s)` that leaves plenty, so the
//! sum and `s` each keep one throughout. The spare registers are pinned like that to the accumulators and
//! invariants that the loop uses most; other lasting values live in the frame. When a section runs out, the
//! value whose next use is furthest away gives up its register first.

use smallvec::SmallVec;

use super::machine::{Bank, Inst, InstKind, MachineIr, MachineVar, Section};
use super::target::{self, Addresses, Assembler, Label, SLOT};
use crate::host::Isa;

const NEVER: usize = usize::MAX;

/// The most registers that one instruction holds at a time, and one to spare.
const FEWEST_TEMPORARIES: usize = 5;

/// Where a virtual register is.
#[derive(Clone, Copy, Debug)]
struct VarState {
    register: Option<usize>,
    pinned: bool,
    /// Whether its place in memory has its value.
    saved: bool,
    /// Its place in the frame, once it needs one.
    slot: Option<usize>,
    next_use: usize,
}

/// The place in memory of a virtual register, in bytes.
#[derive(Clone, Copy, Debug)]
pub enum Home {
    /// From the start of the image.
    Constant(usize),
    Frame(usize),
}

/// The registers as they were where a slow path was skipped, each with whether it was saved.
type Skip = (Label, Vec<(MachineVar, usize, bool)>);

pub struct Allocator<'a> {
    pub assembler: Assembler,
    pub frame_bytes: usize,
    pub machine: &'a MachineIr,
    pub addresses: &'a Addresses<'a>,
    /// The lanes of a vector.
    pub lanes: usize,
    states: Vec<VarState>,
    /// By bank, what each unpinned register holds.
    holders: [Vec<Option<MachineVar>>; 2],
    skip: Option<Skip>,
}

impl<'a> Allocator<'a> {
    pub fn new(machine: &'a MachineIr, addresses: &'a Addresses<'a>, isa: Isa, lanes: usize) -> Self {
        let frame_bytes = addresses.reserved_bytes();
        let assembler = Assembler::new(machine.constants.as_flattened().to_vec(), isa);
        let state = VarState { register: None, pinned: false, saved: false, slot: None, next_use: NEVER };
        let mut states = vec![state; machine.vars.len()];
        let registers = target::vector_registers(isa);
        let pinned = worth_pinning(machine, registers);
        let temporaries = registers - pinned.len();
        for (register, var) in (temporaries..).zip(pinned) {
            states[var.0] = VarState { register: Some(register), pinned: true, ..state };
        }
        let holders = [vec![None; temporaries], vec![None; 7]];
        Self { assembler, frame_bytes, machine, addresses, lanes, states, holders, skip: None }
    }

    pub fn load_pinned_constants(&mut self) {
        for var in (0..self.states.len()).map(MachineVar) {
            if let (Some(register), Some(_)) =
                (self.states[var.0].register, self.machine.vars[var.0].constant)
            {
                self.load(var, register);
            }
        }
    }

    /// Emits a section, for whole vectors or for the last, partial one.
    pub fn section(&mut self, section: Section, partial: bool) {
        let insts: Vec<&Inst> =
            self.machine.sections[section as usize].iter().map(|inst| inst.when(partial)).collect();
        // Backwards, note for each mention of a register when it is read next.
        let mut later: Vec<usize> = Vec::with_capacity(4 * insts.len());
        for (position, inst) in insts.iter().enumerate().rev() {
            later.extend(inst.result.map(|var| self.states[var.0].next_use));
            let reads: SmallVec<[MachineVar; 4]> = inst.reads().collect();
            later.extend(reads.iter().rev().map(|var| self.states[var.0].next_use));
            reads.iter().for_each(|var| self.states[var.0].next_use = position);
        }
        for inst in insts {
            for var in inst.reads().chain(inst.result) {
                self.states[var.0].next_use = later.pop().unwrap_or(NEVER);
            }
            self.instruction(inst, matches!(section, Section::Inner | Section::Interleaved));
            inst.reads().chain(inst.result).for_each(|var| self.release_if_dead(var));
        }
        debug_assert!(self.holders.iter().flatten().all(Option::is_none));
    }

    fn instruction(&mut self, inst: &Inst, inner: bool) {
        let reads: SmallVec<[MachineVar; 4]> = inst.reads().collect();
        match (inst.kind, inst.result) {
            (InstKind::Plain(opcode), _) => self.plain(inst, opcode, &reads, inner),
            (InstKind::Special(special), _) => self.special(inst, special, &reads, inner),
            (InstKind::Move, Some(result)) => self.copy(result, reads[0]),
            (InstKind::Join, Some(result)) => self.join(result, reads[0]),
            (InstKind::Gather { is_partial }, Some(result)) => {
                self.gather(result, inst.args[0], is_partial, inner)
            }
            _ => self.skip_if_zero(),
        }
    }

    fn copy(&mut self, result: MachineVar, source: MachineVar) {
        match self.states[source.0].register {
            Some(register) if self.machine.vars[result.0].lasting && !self.states[result.0].pinned => {
                self.release(result);
                self.store(result, register);
            }
            _ => {
                self.define_as(result, source, &[source]);
                self.defined(result);
            }
        }
    }

    fn skip_if_zero(&mut self) {
        let label = self.assembler.label();
        self.assembler.skip_if_zero(label);
        let held = self.holders.iter().flat_map(|bank| bank.iter().enumerate());
        let held: Vec<_> =
            held.filter_map(|(register, var)| var.map(|var| (var, register, self.is_saved(var)))).collect();
        held.iter().for_each(|&(var, ..)| self.save(var));
        self.skip = Some((label, held));
    }

    /// Ends a slow path, putting every register back as the skipped path has it.
    fn join(&mut self, result: MachineVar, value: MachineVar) {
        let (label, held) = self.skip.take().expect("a join follows a skip");
        self.copy(result, value);
        if !self.states[result.0].pinned {
            self.save(result);
        }
        for var in self.holders.iter_mut().flatten().filter_map(Option::take) {
            self.states[var.0].register = None;
        }
        for (var, register, saved) in held {
            if self.states[var.0].next_use != NEVER {
                self.load(var, register);
                self.hold(var, register);
                self.states[var.0].saved = saved;
            }
        }
        self.assembler.place(label);
    }

    pub fn register(&self, var: MachineVar) -> Option<usize> {
        self.states[var.0].register
    }

    /// Whether `var` is in a register that is free after the current instruction.
    pub fn is_spent(&self, var: MachineVar) -> bool {
        let state = self.states[var.0];
        state.register.is_some() && !state.pinned && state.next_use == NEVER
    }

    fn is_saved(&self, var: MachineVar) -> bool {
        self.states[var.0].saved || self.machine.vars[var.0].constant.is_some()
    }

    pub fn home(&mut self, var: MachineVar) -> Home {
        if let Some(constant) = self.machine.vars[var.0].constant {
            return Home::Constant(constant * SLOT);
        }
        let slot = *self.states[var.0].slot.get_or_insert(self.frame_bytes);
        self.frame_bytes = self.frame_bytes.max(slot + SLOT);
        Home::Frame(slot)
    }

    /// Brings `var` into a register, which is none of `held`'s.
    pub fn in_register(&mut self, var: MachineVar, held: &[MachineVar]) -> usize {
        self.states[var.0].register.unwrap_or_else(|| {
            let register = self.vacate(var, held);
            self.load(var, register);
            self.hold(var, register);
            self.states[var.0].saved = true;
            register
        })
    }

    /// The register for a new value of `var`, which is none of `held`'s.
    pub fn define(&mut self, var: MachineVar, held: &[MachineVar]) -> usize {
        let register = self.states[var.0].register.unwrap_or_else(|| self.vacate(var, held));
        if !self.states[var.0].pinned {
            self.hold(var, register);
        }
        register
    }

    /// As `define`, with the value of the vector `source` in that register.
    pub fn define_as(&mut self, var: MachineVar, source: MachineVar, held: &[MachineVar]) -> usize {
        let from = self.states[source.0].register;
        if let Some(register) = from
            && self.is_spent(source)
            && self.states[var.0].register.is_none()
        {
            self.release(source);
            self.hold(var, register);
            return register;
        }
        let register = self.define(var, held);
        match from {
            Some(from) => self.emit_copy(register, from),
            None => self.load(source, register),
        }
        register
    }

    /// Follows the instruction that gave `var` a value.
    pub fn defined(&mut self, var: MachineVar) {
        self.states[var.0].saved = false;
        if self.machine.vars[var.0].lasting && !self.states[var.0].pinned {
            self.save(var);
        }
    }

    /// A free register of `var`'s bank.
    pub fn vacate(&mut self, var: MachineVar, held: &[MachineVar]) -> usize {
        let holders = &self.holders[self.machine.vars[var.0].bank as usize];
        if let Some(free) = holders.iter().position(Option::is_none) {
            return free;
        }
        let candidates = holders.iter().flatten().enumerate().filter(|(_, var)| !held.contains(var));
        let furthest = candidates.max_by_key(|&(_, &var)| (self.is_saved(var), self.states[var.0].next_use));
        let (register, &evicted) = furthest.expect("no instruction holds every register");
        self.save(evicted);
        self.release(evicted);
        register
    }

    fn hold(&mut self, var: MachineVar, register: usize) {
        self.holders[self.machine.vars[var.0].bank as usize][register] = Some(var);
        self.states[var.0].register = Some(register);
    }

    fn release(&mut self, var: MachineVar) {
        let state = &mut self.states[var.0];
        if !state.pinned
            && let Some(register) = state.register.take()
        {
            self.holders[self.machine.vars[var.0].bank as usize][register] = None;
        }
    }

    pub fn release_if_dead(&mut self, var: MachineVar) {
        if self.states[var.0].next_use == NEVER {
            self.release(var);
        }
    }

    fn save(&mut self, var: MachineVar) {
        if let Some(register) = self.states[var.0].register.filter(|_| !self.is_saved(var)) {
            self.store(var, register);
        }
    }

    fn store(&mut self, var: MachineVar, register: usize) {
        let home = self.home(var);
        self.emit_store(var, register, home);
        self.states[var.0].saved = true;
    }

    fn load(&mut self, var: MachineVar, register: usize) {
        let home = self.home(var);
        self.emit_load(var, register, home);
    }
}

/// What a turn of the inner loop asks of the vector registers, slow paths aside.
pub struct Demand {
    /// The most of its own values that are live at once.
    pub most_live: usize,
    /// The lasting values that it mentions, the most used first.
    pub lasting: Vec<MachineVar>,
}

pub fn demand(machine: &MachineIr, turn: &[Inst]) -> Demand {
    let mut weights = vec![0; machine.vars.len()];
    let mut is_live = vec![false; machine.vars.len()];
    let (mut live, mut most_live, mut is_slow) = (0, 0, false);
    for inst in turn.iter().rev() {
        if matches!(inst.kind, InstKind::Join | InstKind::SkipIfZero) {
            is_slow = matches!(inst.kind, InstKind::Join);
        }
        if is_slow {
            continue;
        }
        let mentions =
            inst.result.map(|var| (var, true)).into_iter().chain(inst.reads().map(|var| (var, false)));
        for (var, written) in mentions.filter(|(var, _)| machine.vars[var.0].bank == Bank::Vector) {
            if machine.vars[var.0].lasting {
                // An accumulator in memory adds a store and a load to the loop's longest chain.
                weights[var.0] += if written { 8 } else { 1 };
            } else if is_live[var.0] == written {
                is_live[var.0] = !written;
                live = if written { live - 1 } else { live + 1 };
            }
        }
        most_live = most_live.max(live);
    }
    let mut lasting: Vec<MachineVar> =
        (0..weights.len()).filter(|&var| weights[var] > 0).map(MachineVar).collect();
    lasting.sort_by_key(|var| std::cmp::Reverse(weights[var.0]));
    Demand { most_live, lasting }
}

/// The lasting vectors that get a register of their own, out of `registers`.
fn worth_pinning(machine: &MachineIr, registers: usize) -> Vec<MachineVar> {
    let hottest = if machine.has(Section::Interleaved) { Section::Interleaved } else { Section::Inner };
    let Demand { most_live, lasting: mut wanted } = demand(machine, &machine.sections[hottest as usize]);
    wanted.truncate(registers - (most_live + 2).clamp(FEWEST_TEMPORARIES, registers * 3 / 4));
    wanted
}
