//! The register allocator: it maps virtual registers to real ones, and emits the instructions.
//!
//! The inner loop gets as many registers as its own values need. In `sum(x * s)` that leaves plenty, so the
//! sum and `s` each keep one throughout. The spare registers are pinned like that to the accumulators and
//! invariants that the loop uses most; other lasting values live in the frame. When a section runs out, the
//! value whose next use is furthest away gives up its register first.

mod lanewise;

use iced_x86::{Code, Register};
use smallvec::SmallVec;

use super::addresses::Addresses;
use super::assembler::{AsmOperand, Assembler, Label};
use super::machine::{Arg, Bank, Inst, InstKind, MachineIr, MachineVar, Part, SLOT, Section};
use super::opcodes::{COPY, FIRST_32, Opcode, OperandForm, STORE, STREAM};
use super::{FRAME, REST, SCRATCH, SCRATCH_32};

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

/// The registers as they were where a slow path was skipped, each with whether it was saved.
type Skip = (Label, Vec<(MachineVar, usize, bool)>);

pub struct Allocator<'a> {
    pub assembler: Assembler,
    pub frame_bytes: usize,
    machine: &'a MachineIr,
    addresses: &'a Addresses<'a>,
    avx512: bool,
    /// The lanes of a vector.
    lanes: usize,
    /// Two places in the frame, for operands that are read lane by lane.
    spread: usize,
    states: Vec<VarState>,
    /// By bank, what each unpinned register holds.
    holders: [Vec<Option<MachineVar>>; 2],
    skip: Option<Skip>,
}

impl<'a> Allocator<'a> {
    pub fn new(
        machine: &'a MachineIr,
        addresses: &'a Addresses<'a>,
        avx512: bool,
        lanes: usize,
        reserved: usize,
    ) -> Self {
        let (spread, frame_bytes) = (reserved, reserved + 2 * SLOT);
        let assembler = Assembler::new(machine.constants.as_flattened().to_vec());
        let state = VarState { register: None, pinned: false, saved: false, slot: None, next_use: NEVER };
        let mut states = vec![state; machine.vars.len()];
        let registers = if avx512 { 32 } else { 16 };
        let pinned = worth_pinning(machine, registers);
        let temporaries = registers - pinned.len();
        for (register, var) in (temporaries..).zip(pinned) {
            states[var.0] = VarState { register: Some(register), pinned: true, ..state };
        }
        let holders = [vec![None; temporaries], vec![None; 7]];
        Self {
            assembler,
            frame_bytes,
            machine,
            addresses,
            avx512,
            lanes,
            spread,
            states,
            holders,
            skip: None,
        }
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
            (InstKind::Move, Some(result)) => self.copy(result, reads[0]),
            (InstKind::Fma(forms), Some(result)) => self.fma(forms, result, [reads[0], reads[1], reads[2]]),
            (InstKind::Join, Some(result)) => self.join(result, reads[0]),
            (InstKind::Stream, _) => self.stream(inst.args[0], reads[0]),
            (InstKind::Gather { is_partial }, Some(result)) => {
                self.gather(result, inst.args[0], is_partial, inner)
            }
            (InstKind::Divide { is_signed, is_remainder }, Some(result)) => {
                self.divide(result, [reads[0], reads[1]], is_signed, is_remainder);
            }
            _ => self.skip_if_zero(),
        }
    }

    fn plain(&mut self, inst: &Inst, opcode: Opcode, reads: &[MachineVar], inner: bool) {
        let mut args = inst.args.clone();
        let in_memory = |arg: Arg| matches!(arg, Arg::Var(var, _) if self.states[var.0].register.is_none());
        if opcode.form == OperandForm::Commuting && in_memory(args[0]) {
            args.swap(0, 1);
        }
        let may_be_memory = match opcode.form {
            OperandForm::Extracting | OperandForm::Registers => None,
            OperandForm::Blending => Some(1),
            _ => args.iter().rposition(|arg| !matches!(arg, Arg::Byte(_))),
        };
        let mask = inst.mask.map_or(Register::None, |mask| self.in_register(mask, Part::Whole, reads));
        let mut operands: SmallVec<[AsmOperand; 5]> = SmallVec::new();
        for (position, &arg) in args.iter().enumerate() {
            operands.push(match arg {
                Arg::Var(var, part) if may_be_memory == Some(position) => self.anywhere(var, part),
                Arg::Var(var, part) => self.in_register(var, part, reads).into(),
                Arg::Stream(stream, ahead) => {
                    self.addresses.operand(&mut self.assembler, stream, ahead, inner)
                }
                Arg::Indexed(stream, ahead, index) => {
                    let first = self.anywhere(index, Part::Low);
                    let is_held = matches!(first, AsmOperand::Register(_));
                    let code = if is_held { FIRST_32.code(self.avx512) } else { Code::Mov_r32_rm32 };
                    self.assembler.emit(code, &[SCRATCH_32.into(), first]);
                    self.addresses.indexed(&mut self.assembler, stream, ahead, inner)
                }
                Arg::Rest => AsmOperand::at(FRAME, REST),
                Arg::Byte(byte) => AsmOperand::Byte(byte),
            });
        }
        let code = opcode.code(self.avx512);
        let Some(result) = inst.result else {
            return self.assembler.emit_masked(code, &operands, mask, false);
        };
        reads.iter().for_each(|&var| self.release_if_dead(var));
        let halved = matches!(opcode.form, OperandForm::Narrowing | OperandForm::Extracting);
        let register = self.define(result, &[]);
        operands.insert(0, self.name(result, register, if halved { Part::Half } else { Part::Whole }).into());
        let loads = inst.mask.is_some() && matches!(args[0], Arg::Stream(..) | Arg::Indexed(..));
        self.assembler.emit_masked(code, &operands, mask, loads);
        self.defined(result);
    }

    fn stream(&mut self, target: Arg, value: MachineVar) {
        let Arg::Stream(stream, ahead) = target else { unreachable!("a store's first operand is a stream") };
        let value = self.in_register(value, Part::Whole, &[value]);
        let address = self.addresses.operand(&mut self.assembler, stream, ahead, true);
        let (assembler, operands) = (&mut self.assembler, [AsmOperand::at(SCRATCH, 0), value.into()]);
        let (unaligned, end) = (assembler.label(), assembler.label());
        assembler.emit(Code::Lea_r64_m, &[SCRATCH.into(), address]);
        assembler.emit(
            Code::Test_rm64_imm32,
            &[SCRATCH.into(), AsmOperand::Number(if self.avx512 { 63 } else { 31 })],
        );
        assembler.jump(Code::Jne_rel32_64, unaligned);
        assembler.emit(STREAM.code(self.avx512), &operands);
        assembler.jump(Code::Jmp_rel32_64, end);
        assembler.place(unaligned);
        assembler.emit(STORE.code(self.avx512), &operands);
        assembler.place(end);
    }

    /// The instruction overwrites one of its operands, so it is given one that is not needed again.
    fn fma(
        &mut self,
        [form_132, form_213, form_231]: [Opcode; 3],
        result: MachineVar,
        [mut a, mut b, c]: [MachineVar; 3],
    ) {
        let held = [a, b, c];
        if self.is_spent(b) || !self.is_spent(a) && self.states[a.0].register.is_none() {
            (a, b) = (b, a);
        }
        let (opcode, [first, second, third]) = match self.states[b.0].register {
            _ if self.is_spent(c) || !self.is_spent(a) => (form_231, [c, a, b]),
            Some(_) => (form_213, [a, b, c]),
            None => (form_132, [a, c, b]),
        };
        let second = self.in_register(second, Part::Whole, &held);
        let third = self.anywhere(third, Part::Whole);
        let register = self.define_as(result, first, &held);
        let target = self.name(result, register, Part::Whole);
        self.assembler.emit(opcode.code(self.avx512), &[target.into(), second.into(), third]);
        self.defined(result);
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
        self.assembler.jump(Code::Je_rel32_64, label);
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

    /// Whether `var` is in a register that is free after the current instruction.
    fn is_spent(&self, var: MachineVar) -> bool {
        let state = self.states[var.0];
        state.register.is_some() && !state.pinned && state.next_use == NEVER
    }

    fn is_saved(&self, var: MachineVar) -> bool {
        self.states[var.0].saved || self.machine.vars[var.0].constant.is_some()
    }

    fn name(&self, var: MachineVar, register: usize, part: Part) -> Register {
        let first = match (self.machine.vars[var.0].bank, part, self.avx512) {
            (Bank::Mask, ..) => Register::K1,
            (_, Part::Whole, true) => Register::ZMM0,
            (_, Part::Whole, false) | (_, Part::Half, true) => Register::YMM0,
            _ => Register::XMM0,
        };
        first + register as u32
    }

    fn home(&mut self, var: MachineVar) -> AsmOperand {
        if let Some(constant) = self.machine.vars[var.0].constant {
            return AsmOperand::at(Register::RIP, constant * SLOT);
        }
        let slot = *self.states[var.0].slot.get_or_insert(self.frame_bytes);
        self.frame_bytes = self.frame_bytes.max(slot + SLOT);
        AsmOperand::at(FRAME, slot)
    }

    fn anywhere(&mut self, var: MachineVar, part: Part) -> AsmOperand {
        match self.states[var.0].register {
            Some(register) => self.name(var, register, part).into(),
            None => self.home(var),
        }
    }

    /// Brings `var` into a register, which is none of `held`'s.
    fn in_register(&mut self, var: MachineVar, part: Part, held: &[MachineVar]) -> Register {
        let register = self.states[var.0].register.unwrap_or_else(|| {
            let register = self.vacate(var, held);
            self.load(var, register);
            self.hold(var, register);
            self.states[var.0].saved = true;
            register
        });
        self.name(var, register, part)
    }

    /// The register for a new value of `var`, which is none of `held`'s.
    fn define(&mut self, var: MachineVar, held: &[MachineVar]) -> usize {
        let register = self.states[var.0].register.unwrap_or_else(|| self.vacate(var, held));
        if !self.states[var.0].pinned {
            self.hold(var, register);
        }
        register
    }

    /// As `define`, with the value of the vector `source` in that register.
    fn define_as(&mut self, var: MachineVar, source: MachineVar, held: &[MachineVar]) -> usize {
        let from = self.anywhere(source, Part::Whole);
        if let Some(register) = self.states[source.0].register
            && self.is_spent(source)
            && self.states[var.0].register.is_none()
        {
            self.release(source);
            self.hold(var, register);
            return register;
        }
        let register = self.define(var, held);
        self.assembler.emit(COPY.code(self.avx512), &[self.name(var, register, Part::Whole).into(), from]);
        register
    }

    /// Follows the instruction that gave `var` a value.
    fn defined(&mut self, var: MachineVar) {
        self.states[var.0].saved = false;
        if self.machine.vars[var.0].lasting && !self.states[var.0].pinned {
            self.save(var);
        }
    }

    /// A free register of `var`'s bank.
    fn vacate(&mut self, var: MachineVar, held: &[MachineVar]) -> usize {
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

    fn release_if_dead(&mut self, var: MachineVar) {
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
        let is_mask = self.machine.vars[var.0].bank == Bank::Mask;
        let operands = [self.home(var), self.name(var, register, Part::Whole).into()];
        self.assembler
            .emit(if is_mask { Code::VEX_Kmovw_m16_kr } else { STORE.code(self.avx512) }, &operands);
        self.states[var.0].saved = true;
    }

    fn load(&mut self, var: MachineVar, register: usize) {
        let is_mask = self.machine.vars[var.0].bank == Bank::Mask;
        let operands = [self.name(var, register, Part::Whole).into(), self.home(var)];
        self.assembler
            .emit(if is_mask { Code::VEX_Kmovw_kr_km16 } else { COPY.code(self.avx512) }, &operands);
    }
}

/// The lasting vectors that get a register of their own, out of `registers`.
fn worth_pinning(machine: &MachineIr, registers: usize) -> Vec<MachineVar> {
    let mut weights = vec![0; machine.vars.len()];
    let mut is_live = vec![false; machine.vars.len()];
    let (mut live, mut most_live, mut is_slow) = (0, 0, false);
    let hottest = if machine.has(Section::Interleaved) { Section::Interleaved } else { Section::Inner };
    for inst in machine.sections[hottest as usize].iter().rev() {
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
    let mut wanted: Vec<MachineVar> =
        (0..weights.len()).filter(|&var| weights[var] > 0).map(MachineVar).collect();
    wanted.sort_by_key(|var| std::cmp::Reverse(weights[var.0]));
    wanted.truncate(registers - (most_live + 2).clamp(FEWEST_TEMPORARIES, registers * 3 / 4));
    wanted
}
