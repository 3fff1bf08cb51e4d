//! Emits each instruction, with the registers that the allocator gives it.

mod lanewise;

use iced_x86::{Code, Register};
use smallvec::SmallVec;

use super::assembler::AsmOperand;
use super::opcodes::{COPY, FIRST_32, Opcode, OperandForm, STORE, STREAM, Special};
use super::{FRAME, REST, SCRATCH, SCRATCH_32};
use crate::rows::native::allocate::{Allocator, Home};
use crate::rows::native::machine::{Arg, Bank, Inst, MachineVar, Part};

impl From<Home> for AsmOperand {
    fn from(home: Home) -> Self {
        match home {
            Home::Constant(place) => Self::at(Register::RIP, place),
            Home::Frame(place) => Self::at(FRAME, place),
        }
    }
}

impl Allocator<'_> {
    fn avx512(&self) -> bool {
        self.assembler.avx512
    }

    pub fn special(&mut self, inst: &Inst, special: Special, reads: &[MachineVar], inner: bool) {
        let result = || inst.result.expect("only a store has no result");
        match special {
            Special::Fma(forms) => self.fma(forms, result(), [reads[0], reads[1], reads[2]]),
            Special::Stream => self.stream(inst.args[0], reads[0], inner),
            Special::Divide { is_signed, is_remainder } => {
                self.divide(result(), [reads[0], reads[1]], is_signed, is_remainder);
            }
        }
    }

    pub fn plain(&mut self, inst: &Inst, opcode: Opcode, reads: &[MachineVar], inner: bool) {
        let mut args = inst.args.clone();
        let in_memory = |arg: Arg| matches!(arg, Arg::Var(var, _) if self.register(var).is_none());
        if opcode.form == OperandForm::Commuting && in_memory(args[0]) {
            args.swap(0, 1);
        }
        let may_be_memory = match opcode.form {
            OperandForm::Extracting | OperandForm::Registers => None,
            OperandForm::Blending => Some(1),
            _ => args.iter().rposition(|arg| !matches!(arg, Arg::Byte(_))),
        };
        let mask = inst.mask.map_or(Register::None, |mask| self.named_register(mask, Part::Whole, reads));
        let mut operands: SmallVec<[AsmOperand; 5]> = SmallVec::new();
        for (position, &arg) in args.iter().enumerate() {
            operands.push(match arg {
                Arg::Var(var, part) if may_be_memory == Some(position) => self.anywhere(var, part),
                Arg::Var(var, part) => self.named_register(var, part, reads).into(),
                Arg::Stream(stream, ahead) => {
                    self.addresses.operand(&mut self.assembler, stream, ahead, inner)
                }
                Arg::Indexed(stream, ahead, index) => {
                    let first = self.anywhere(index, Part::Low);
                    let is_held = matches!(first, AsmOperand::Register(_));
                    let code = if is_held { FIRST_32.code(self.avx512()) } else { Code::Mov_r32_rm32 };
                    self.assembler.emit(code, &[SCRATCH_32.into(), first]);
                    self.addresses.indexed(&mut self.assembler, stream, ahead, inner)
                }
                Arg::Rest => AsmOperand::at(FRAME, REST),
                Arg::Byte(byte) => AsmOperand::Byte(byte),
            });
        }
        let code = opcode.code(self.avx512());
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

    fn stream(&mut self, target: Arg, value: MachineVar, inner: bool) {
        let Arg::Stream(stream, ahead) = target else { unreachable!("a store's first operand is a stream") };
        let value = self.named_register(value, Part::Whole, &[value]);
        let address = self.addresses.operand(&mut self.assembler, stream, ahead, inner);
        let avx512 = self.avx512();
        let (assembler, operands) = (&mut self.assembler, [AsmOperand::at(SCRATCH, 0), value.into()]);
        let (unaligned, end) = (assembler.label(), assembler.label());
        assembler.emit(Code::Lea_r64_m, &[SCRATCH.into(), address]);
        assembler
            .emit(Code::Test_rm64_imm32, &[SCRATCH.into(), AsmOperand::Number(if avx512 { 63 } else { 31 })]);
        assembler.jump(Code::Jne_rel32_64, unaligned);
        assembler.emit(STREAM.code(avx512), &operands);
        assembler.jump(Code::Jmp_rel32_64, end);
        assembler.place(unaligned);
        assembler.emit(STORE.code(avx512), &operands);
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
        if self.is_spent(b) || !self.is_spent(a) && self.register(a).is_none() {
            (a, b) = (b, a);
        }
        let (opcode, [first, second, third]) = match self.register(b) {
            _ if self.is_spent(c) || !self.is_spent(a) => (form_231, [c, a, b]),
            Some(_) => (form_213, [a, b, c]),
            None => (form_132, [a, c, b]),
        };
        let second = self.named_register(second, Part::Whole, &held);
        let third = self.anywhere(third, Part::Whole);
        let register = self.define_as(result, first, &held);
        let target = self.name(result, register, Part::Whole);
        self.assembler.emit(opcode.code(self.avx512()), &[target.into(), second.into(), third]);
        self.defined(result);
    }

    fn name(&self, var: MachineVar, register: usize, part: Part) -> Register {
        let first = match (self.machine.vars[var.0].bank, part, self.avx512()) {
            (Bank::Mask, ..) => Register::K1,
            (_, Part::Whole, true) => Register::ZMM0,
            (_, Part::Whole, false) | (_, Part::Half, true) => Register::YMM0,
            _ => Register::XMM0,
        };
        first + register as u32
    }

    fn anywhere(&mut self, var: MachineVar, part: Part) -> AsmOperand {
        match self.register(var) {
            Some(register) => self.name(var, register, part).into(),
            None => self.home(var).into(),
        }
    }

    /// Brings `var` into a register, which is none of `held`'s.
    fn named_register(&mut self, var: MachineVar, part: Part, held: &[MachineVar]) -> Register {
        let register = self.in_register(var, held);
        self.name(var, register, part)
    }

    pub fn emit_copy(&mut self, target: usize, source: usize) {
        let first = if self.avx512() { Register::ZMM0 } else { Register::YMM0 };
        self.assembler
            .emit(COPY.code(self.avx512()), &[target, source].map(|number| (first + number as u32).into()));
    }

    pub fn emit_store(&mut self, var: MachineVar, register: usize, home: Home) {
        let is_mask = self.machine.vars[var.0].bank == Bank::Mask;
        let code = if is_mask { Code::VEX_Kmovw_m16_kr } else { STORE.code(self.avx512()) };
        self.assembler.emit(code, &[home.into(), self.name(var, register, Part::Whole).into()]);
    }

    pub fn emit_load(&mut self, var: MachineVar, register: usize, home: Home) {
        let is_mask = self.machine.vars[var.0].bank == Bank::Mask;
        let code = if is_mask { Code::VEX_Kmovw_kr_km16 } else { COPY.code(self.avx512()) };
        self.assembler.emit(code, &[self.name(var, register, Part::Whole).into(), home.into()]);
    }
}
