//! Emits what works on one lane at a time: gathers, and the division of 64-bit integers.
//!
//! The operands go through the frame to general registers, and each result is inserted into a vector.
//! The gather instructions are no substitute: they load neither bytes nor shorts, their offsets would need
//! 64-bit lanes, and AMD's processors and Intel's with the Downfall microcode run them slowly.

use std::mem::offset_of;

use iced_x86::{Code, Register};

use super::super::addresses::cursor;
use super::super::assembler::{AsmOperand, Assembler};
use super::super::opcodes::{INSERT_8, INSERT_16, INSERT_32, INSERT_64, INSERT_LOW, STORE, XOR_LOW};
use super::super::{FRAME, REST, SCRATCH, SCRATCH_32, SLOT};
use crate::rows::kernel::Cursor;
use crate::rows::native::allocate::Allocator;
use crate::rows::native::machine::{Arg, MachineVar, Part};

/// A second general register, which is put back afterwards. Division overwrites this one, and no
/// address needs it.
const BORROWED: Register = Register::RDX;

/// The part of a vector that an element can be inserted into.
const LOW_BYTES: usize = 16;

impl Allocator<'_> {
    pub fn gather(&mut self, result: MachineVar, source: Arg, is_partial: bool, inner: bool) {
        let Arg::Indexed(number, ahead, index) = source else { unreachable!("a gather has indices") };
        let stream = self.addresses.kernel.streams[number];
        let table = stream.table.expect("a gather reads a table");
        let lane_bytes = stream.lane_bytes(self.addresses.kernel.order);
        let (indices, size) = (self.spread_out(&[index]), table.storage.size());
        let first = self.addresses.operand(&mut self.assembler, number, ahead, inner);
        self.assembler.emit(Code::Push_r64, &[BORROWED.into()]);
        self.assembler.emit(Code::Lea_r64_m, &[BORROWED.into(), first]);
        self.build(result, size, is_partial, |assembler, lane| {
            assembler
                .emit(Code::Mov_r32_rm32, &[SCRATCH_32.into(), AsmOperand::at(FRAME, indices + 4 * lane)]);
            if !table.has_adjacent_indices {
                assembler
                    .emit(Code::Imul_r64_rm64, &[SCRATCH.into(), cursor(number, offset_of!(Cursor, index))]);
            }
            if lane > 0 && lane_bytes.is_none() {
                assembler
                    .emit(Code::Add_r64_rm64, &[BORROWED.into(), cursor(number, offset_of!(Cursor, lane))]);
            }
            AsmOperand::Memory {
                base: BORROWED,
                index: SCRATCH,
                scale: if table.has_adjacent_indices { size } else { 1 },
                displacement: lane * lane_bytes.unwrap_or(0),
            }
        });
        self.assembler.emit(Code::Pop_r64, &[BORROWED.into()]);
    }

    pub(super) fn divide(
        &mut self,
        result: MachineVar,
        operands: [MachineVar; 2],
        is_signed: bool,
        is_remainder: bool,
    ) {
        let dividends = self.spread_out(&operands);
        self.assembler.emit(Code::Push_r64, &[BORROWED.into()]);
        self.build(result, 8, false, |assembler, lane| {
            let [dividend, divisor] =
                [0, SLOT].map(|slot| AsmOperand::at(FRAME, dividends + slot + 8 * lane));
            assembler.emit(Code::Mov_r64_rm64, &[SCRATCH.into(), dividend]);
            if is_signed {
                assembler.emit(Code::Cqo, &[]);
                assembler.emit(Code::Idiv_rm64, &[divisor]);
            } else {
                assembler.emit(Code::Xor_r64_rm64, &[BORROWED.into(); 2]);
                assembler.emit(Code::Div_rm64, &[divisor]);
            }
            if is_remainder { BORROWED } else { SCRATCH }.into()
        });
        self.assembler.emit(Code::Pop_r64, &[BORROWED.into()]);
    }

    /// Stores one operand or two in neighbouring places of the frame, and returns the first place.
    fn spread_out(&mut self, operands: &[MachineVar]) -> usize {
        for (number, &var) in operands.iter().enumerate() {
            let register = self.named_register(var, Part::Whole, operands);
            let place = AsmOperand::at(FRAME, self.addresses.spread() + number * SLOT);
            self.assembler.emit(STORE.code(self.avx512()), &[place, register.into()]);
        }
        operands.iter().for_each(|&var| self.release_if_dead(var));
        self.addresses.spread()
    }

    /// Defines `result` from elements of `size` bytes. `element` emits what a lane needs, and tells
    /// where its element then is.
    fn build(
        &mut self,
        result: MachineVar,
        size: usize,
        is_partial: bool,
        mut element: impl FnMut(&mut Assembler, usize) -> AsmOperand,
    ) {
        let (avx512, word) = (self.avx512(), size.max(4));
        let insert = [INSERT_8, INSERT_16, INSERT_32, INSERT_64][size.ilog2() as usize].code(avx512);
        let register = self.define(result, &[]);
        let spare = self.vacate(result, &[result]);
        let whole = self.name(result, register, Part::Whole).into();
        let each = LOW_BYTES / word;
        for part in 0..self.lanes / each {
            let low = self.name(result, if part == 0 { register } else { spare }, Part::Low).into();
            let assembler = &mut self.assembler;
            let end = assembler.label();
            assembler.emit(XOR_LOW.code(avx512), &[low; 3]);
            for lane in part * each..(part + 1) * each {
                if is_partial {
                    assembler
                        .emit(Code::Cmp_rm64_imm32, &[AsmOperand::at(FRAME, REST), AsmOperand::Number(lane)]);
                    assembler.jump(Code::Jbe_rel32_64, end);
                }
                let (element, position) = (element(assembler, lane), lane % each * word / size);
                assembler.emit(insert, &[low, low, element, AsmOperand::Byte(position as u8)]);
            }
            assembler.place(end);
            if part > 0 {
                assembler.emit(INSERT_LOW.code(avx512), &[whole, whole, low, AsmOperand::Byte(part as u8)]);
            }
        }
        self.defined(result);
    }
}
