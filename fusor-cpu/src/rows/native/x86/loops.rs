//! The instructions that count the loops and move the addresses.

use std::mem::offset_of;

use iced_x86::Code::*;
use iced_x86::Register;

use super::addresses::cursor;
use super::assembler::{AsmOperand, AsmOperand::Number, Label};
use super::{ADDRESSING, FRAME, INNER, OUTER, REST, RUNNING, SCRATCH, TURNS};
use crate::rows::kernel::{Cursor, Order};
use crate::rows::native::nest::LoopNest;

impl LoopNest<'_> {
    /// The registers in use that belong to the caller.
    fn borrowed(&self) -> &'static [Register] {
        ADDRESSING.get(3..self.addresses.registers).unwrap_or_default()
    }

    pub fn enter(&mut self) {
        self.borrowed().iter().for_each(|&register| self.asm().emit(Push_r64, &[register.into()]));
        for (stream, &pointer) in self.addresses.pointers.iter().enumerate() {
            if let AsmOperand::Register(_) = pointer {
                self.asm().emit(Mov_r64_rm64, &[pointer, cursor(stream, offset_of!(Cursor, start))]);
            }
        }
        // The lanes arrive in `OUTER`, and the steps in `INNER`.
        let (lanes, along) = (self.lanes, self.kernel.order == Order::Along);
        let asm = self.asm();
        asm.emit(Mov_r64_rm64, &[SCRATCH.into(), OUTER.into()]);
        asm.emit(And_rm64_imm32, &[SCRATCH.into(), Number(lanes - 1)]);
        asm.emit(Mov_rm64_r64, &[AsmOperand::at(FRAME, REST), SCRATCH.into()]);
        asm.emit(Shr_rm64_imm8, &[OUTER.into(), AsmOperand::Byte(lanes.ilog2() as u8)]);
        asm.emit(Mov_rm64_r64, &[AsmOperand::at(FRAME, TURNS), if along { OUTER } else { INNER }.into()]);
        if along {
            asm.emit(Mov_r64_rm64, &[OUTER.into(), INNER.into()]);
        }
    }

    pub fn leave(&mut self) {
        self.asm().emit(VEX_Vzeroupper, &[]);
        self.borrowed().iter().rev().for_each(|&register| self.asm().emit(Pop_r64, &[register.into()]));
        self.asm().emit(Retnq, &[]);
    }

    pub fn jump(&mut self, label: Label) {
        self.asm().jump(Jmp_rel32_64, label);
    }

    pub fn jump_if_zero(&mut self, counter: Register, label: Label) {
        self.asm().emit(Test_rm64_r64, &[counter.into(), counter.into()]);
        self.asm().jump(Je_rel32_64, label);
    }

    pub fn jump_if_below(&mut self, counter: Register, count: usize, label: Label) {
        self.asm().emit(Cmp_rm64_imm32, &[counter.into(), Number(count)]);
        self.asm().jump(Jb_rel32_64, label);
    }

    pub fn jump_if_no_rest(&mut self, label: Label) {
        self.asm().emit(Cmp_rm64_imm32, &[AsmOperand::at(FRAME, REST), Number(0)]);
        self.asm().jump(Je_rel32_64, label);
    }

    pub fn count_and_repeat(&mut self, counter: Register, start: Label) {
        self.asm().emit(Dec_rm64, &[counter.into()]);
        self.asm().jump(Jne_rel32_64, start);
    }

    pub fn subtract(&mut self, counter: Register, count: usize) {
        self.asm().emit(Sub_rm64_imm32, &[counter.into(), Number(count)]);
    }

    pub fn subtract_or_jump(&mut self, counter: Register, count: usize, label: Label) {
        self.subtract(counter, count);
        self.asm().jump(Jb_rel32_64, label);
    }

    pub fn increment(&mut self, counter: Register) {
        self.asm().emit(Inc_rm64, &[counter.into()]);
    }

    pub fn negate_modulo(&mut self, counter: Register, power_of_two: usize) {
        self.asm().emit(Neg_rm64, &[counter.into()]);
        self.asm().emit(And_rm64_imm32, &[counter.into(), Number(power_of_two - 1)]);
    }

    pub fn load_turns(&mut self) {
        self.asm().emit(Mov_r64_rm64, &[INNER.into(), AsmOperand::at(FRAME, TURNS)]);
    }

    pub fn start_run(&mut self, longest: usize) {
        self.asm().emit(Mov_rm64_imm32, &[RUNNING.into(), Number(longest)]);
        self.asm().emit(Cmp_r64_rm64, &[INNER.into(), RUNNING.into()]);
        self.asm().emit(Cmovb_r64_rm64, &[RUNNING.into(), INNER.into()]);
    }

    pub fn rewind(&mut self) {
        for &(offset, _) in &self.addresses.offsets {
            self.asm().emit(Mov_rm64_imm32, &[offset, Number(0)]);
        }
    }

    pub fn advance(&mut self, lanes: usize) {
        for &(offset, pace) in &self.addresses.offsets {
            match self.kernel.order {
                Order::Along => self.asm().emit(Add_rm64_imm32, &[offset, Number(lanes)]),
                Order::Across => self.add_step(offset, pace),
            }
        }
    }

    pub fn move_pointers(&mut self) {
        for (number, (stream, &pointer)) in
            self.kernel.streams.iter().zip(&self.addresses.pointers).enumerate()
        {
            let lanes = self.lanes;
            match (self.kernel.order, stream.lane_bytes(self.kernel.order)) {
                (Order::Along, _) if stream.varies.steps => self.add_step(pointer, number),
                (Order::Along, _) | (Order::Across, Some(0)) => {}
                (Order::Across, Some(bytes)) => {
                    self.asm().emit(Add_rm64_imm32, &[pointer, Number(lanes * bytes)])
                }
                (Order::Across, None) => {
                    let lane = cursor(number, offset_of!(Cursor, lane));
                    self.asm().emit(Imul_r64_rm64_imm32, &[SCRATCH.into(), lane, Number(lanes)]);
                    self.asm().emit(Add_rm64_r64, &[pointer, SCRATCH.into()]);
                }
            }
        }
    }

    fn add_step(&mut self, target: AsmOperand, stream: usize) {
        let step = cursor(stream, offset_of!(Cursor, step));
        if let AsmOperand::Register(_) = target {
            return self.asm().emit(Add_r64_rm64, &[target, step]);
        }
        self.asm().emit(Mov_r64_rm64, &[SCRATCH.into(), step]);
        self.asm().emit(Add_rm64_r64, &[target, SCRATCH.into()]);
    }
}
