//! Emits each instruction, with the registers that the allocator gives it.

mod memory;

use smallvec::SmallVec;

use super::assembler::Address;
use super::opcodes::{Opcode, Special, bif, bit, bsl, ins, ldr_q, orr, str_q, umov};
use super::{FRAME, SCRATCH, SLOT};
use crate::rows::native::allocate::{Allocator, Home};
use crate::rows::native::machine::{Inst, MachineVar};

impl Allocator<'_> {
    /// The register of the result and then those of the operands. It may be one of theirs.
    fn registers(&mut self, result: MachineVar, reads: &[MachineVar]) -> SmallVec<[usize; 4]> {
        let mut registers: SmallVec<_> = reads.iter().map(|&var| self.in_register(var, reads)).collect();
        reads.iter().for_each(|&var| self.release_if_dead(var));
        registers.insert(0, self.define(result, &[]));
        registers
    }

    pub fn plain(&mut self, inst: &Inst, opcode: Opcode, reads: &[MachineVar], _: bool) {
        let result = inst.result.expect("what has no result is special");
        let registers = self.registers(result, reads);
        self.assembler.emit(opcode, &registers);
        self.defined(result);
    }

    pub fn special(&mut self, inst: &Inst, special: Special, reads: &[MachineVar], inner: bool) {
        let result = || inst.result.expect("only stores, tests and prefetches have no result");
        let (first, [x, y, _]) = (inst.args[0], SCRATCH);
        match special {
            Special::Fma(opcode) => self.overwrite(opcode, result(), [reads[2], reads[0], reads[1]]),
            Special::Select => self.select(result(), [reads[0], reads[1], reads[2]]),
            Special::Lanewise { opcode, size } => {
                // Each lane is read before it is written, so the result may be an operand.
                let registers = self.registers(result(), reads);
                for lane in 0..self.lanes {
                    self.assembler.emit(umov(size, lane), &[x.0, registers[1]]);
                    self.assembler.emit(umov(size, lane), &[y.0, registers[2]]);
                    self.assembler.scalar(opcode, [x, x, y]);
                    self.assembler.emit(ins(size, lane), &[registers[0], x.0]);
                }
            }
            Special::ToSingle { opcode, lane } => {
                let registers = self.registers(result(), reads);
                self.assembler.emit(umov(8, lane), &[x.0, registers[1]]);
                self.assembler.emit(opcode, &[registers[0], x.0]);
            }
            Special::Test => {
                let mask = self.in_register(reads[0], reads);
                self.assembler.emit(umov(8, 0), &[x.0, mask]);
            }
            Special::LoadCopies { size } => self.load_copies(result(), first, size, inner),
            Special::Load { size, is_partial } => self.load_run(result(), first, size, is_partial, inner),
            Special::Store { size, lanes } => self.store_run(reads[0], first, size * lanes, inner),
            Special::StorePartial { size } => self.store_partial(reads[0], first, size, inner),
            Special::Prefetch => self.prefetch(first, inner),
        }
        inst.result.into_iter().for_each(|result| self.defined(result));
    }

    /// An instruction whose result starts as its first operand.
    fn overwrite(&mut self, opcode: Opcode, result: MachineVar, operands: [MachineVar; 3]) {
        let [second, third] = [operands[1], operands[2]].map(|var| self.in_register(var, &operands));
        let register = self.define_as(result, operands[0], &operands);
        self.assembler.emit(opcode, &[register, second, third]);
    }

    /// There is an instruction that overwrites each operand. An accumulator that is one must be that one;
    /// otherwise one that is not needed again, or must be loaded anyway, saves a copy.
    fn select(&mut self, result: MachineVar, [mask, a, b]: [MachineVar; 3]) {
        let forms = [(bsl(), [mask, a, b]), (bit(), [b, a, mask]), (bif(), [a, b, mask])];
        let cost = |var| (var != result, !self.is_spent(var), self.register(var).is_some());
        let (opcode, operands) = forms.into_iter().min_by_key(|form| cost(form.1[0])).unwrap_or(forms[0]);
        self.overwrite(opcode, result, operands);
    }

    pub fn emit_copy(&mut self, target: usize, source: usize) {
        if target != source {
            self.assembler.emit(orr(), &[target, source, source]);
        }
    }

    pub fn emit_store(&mut self, _: MachineVar, register: usize, home: Home) {
        let Home::Frame(place) = home else { unreachable!("a constant is never stored") };
        self.assembler.access(str_q, SLOT, register, Address(FRAME, place));
    }

    pub fn emit_load(&mut self, _: MachineVar, register: usize, home: Home) {
        match home {
            Home::Constant(place) => self.assembler.load_constant(register, place),
            Home::Frame(place) => self.assembler.access(ldr_q, SLOT, register, Address(FRAME, place)),
        }
    }
}
