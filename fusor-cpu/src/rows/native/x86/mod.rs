//! Native code for AVX2 and AVX-512. This file emits the loops, which move the `addresses`; `lower` picks
//! the instructions inside them, and `allocate` gives those registers.

mod addresses;
mod allocate;
mod assembler;
mod interleave;
mod lower;
mod machine;
mod opcodes;
mod select;

use std::mem::offset_of;

use iced_x86::Code::*;
use iced_x86::Register;

use addresses::{Addresses, cursor};
use allocate::Allocator;
use assembler::{AsmOperand, AsmOperand::Number, Assembler};
use lower::LoweredKernel;
use machine::{MachineIr, SLOT, Section};

use super::Image;
use crate::host::Isa;
use crate::rows::kernel::{Cursor, LANES, Order, RUN, TileKernel};

/// Takes the cursors, the lanes, the steps and the frame. One convention serves every system.
pub(super) type EntryPoint = unsafe extern "sysv64" fn(*mut Cursor, usize, usize, *mut u8);

const CURSORS: Register = Register::RDI;
const FRAME: Register = Register::RCX;
/// What is left of the outer loop, of the inner loop, and of its current run.
const OUTER: Register = Register::RSI;
const INNER: Register = Register::RDX;
const RUNNING: Register = Register::R8;
const SCRATCH: Register = Register::RAX;
const SCRATCH_32: Register = Register::EAX;
/// For offsets and pointers. Those from the fourth on belong to the caller.
const ADDRESSING: [Register; 9] = {
    use Register::*;
    [R9, R10, R11, RBX, RBP, R12, R13, R14, R15]
};

/// Places in the frame: the lanes after the last whole vector, and the turns of the inner loop.
const REST: usize = 0;
const TURNS: usize = 8;
const OFFSETS: usize = 16;

pub(super) fn assemble(kernel: &TileKernel, isa: Isa) -> Option<Image> {
    let avx512 = isa == Isa::Avx512;
    let LoweredKernel { machine, lanes } = lower::lower(kernel, avx512)?;
    let addresses = Addresses::new(kernel);
    let reserved = (OFFSETS + 8 * addresses.offsets.len()).next_multiple_of(SLOT);
    let allocator = Allocator::new(&machine, &addresses, avx512, lanes, reserved);
    let mut nest = LoopNest { kernel, addresses: &addresses, machine: &machine, allocator, lanes };
    nest.function();
    let Allocator { assembler, frame_bytes, .. } = nest.allocator;
    Some(Image { bytes: assembler.finish()?, entry: machine.constants.len() * SLOT, frame_bytes })
}

/// Orders this thread's streamed stores before whatever it does next.
pub(in crate::rows) fn fence() {
    // SAFETY: SSE is part of x86-64.
    unsafe { std::arch::x86_64::_mm_sfence() }
}

struct LoopNest<'a> {
    kernel: &'a TileKernel,
    addresses: &'a Addresses<'a>,
    machine: &'a MachineIr,
    allocator: Allocator<'a>,
    /// The lanes of a vector.
    lanes: usize,
}

impl LoopNest<'_> {
    fn asm(&mut self) -> &mut Assembler {
        &mut self.allocator.assembler
    }

    fn function(&mut self) {
        let borrowed = ADDRESSING.get(3..self.addresses.registers).unwrap_or_default();
        borrowed.iter().for_each(|&register| self.asm().emit(Push_r64, &[register.into()]));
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
        self.allocator.load_pinned_constants();
        self.allocator.section(Section::Call, false);

        self.count_down(OUTER, |nest| {
            nest.outer_turn(false);
            nest.move_pointers();
        });
        if !along {
            self.if_rest(|nest| nest.outer_turn(true));
        }
        self.asm().emit(VEX_Vzeroupper, &[]);
        borrowed.iter().rev().for_each(|&register| self.asm().emit(Pop_r64, &[register.into()]));
        self.asm().emit(Retnq, &[]);
    }

    /// Repeats `body` as often as `counter` says, which may be never.
    fn count_down(&mut self, counter: Register, body: impl FnOnce(&mut Self)) {
        let end = self.asm().label();
        self.asm().emit(Test_rm64_r64, &[counter.into(), counter.into()]);
        self.asm().jump(Je_rel32_64, end);
        let start = self.asm().here();
        body(self);
        self.asm().emit(Dec_rm64, &[counter.into()]);
        self.asm().jump(Jne_rel32_64, start);
        self.asm().place(end);
    }

    /// Runs `body` if there are lanes after the last whole vector.
    fn if_rest(&mut self, body: impl FnOnce(&mut Self)) {
        let end = self.asm().label();
        self.asm().emit(Cmp_rm64_imm32, &[AsmOperand::at(FRAME, REST), Number(0)]);
        self.asm().jump(Je_rel32_64, end);
        body(self);
        self.asm().place(end);
    }

    fn outer_turn(&mut self, partial: bool) {
        let along = self.kernel.order == Order::Along;
        let ring = if along { LANES / self.lanes } else { 1 };
        self.allocator.section(Section::Outer, partial);
        for &(offset, _) in &self.addresses.offsets {
            self.asm().emit(Mov_rm64_imm32, &[offset, Number(0)]);
        }
        self.asm().emit(Mov_r64_rm64, &[INNER.into(), AsmOperand::at(FRAME, TURNS)]);
        if self.machine.has(Section::Flush) {
            // Each whole run is flushed. What is left, if anything, is added when the sum is finished.
            let asm = self.asm();
            let (start, end) = (asm.here(), asm.label());
            asm.emit(Mov_rm64_imm32, &[RUNNING.into(), Number(RUN * ring)]);
            asm.emit(Cmp_r64_rm64, &[INNER.into(), RUNNING.into()]);
            asm.emit(Cmovb_r64_rm64, &[RUNNING.into(), INNER.into()]);
            self.inner_loop(RUNNING, partial);
            self.asm().emit(Sub_rm64_imm32, &[INNER.into(), Number(RUN * ring)]);
            self.asm().jump(Jb_rel32_64, end);
            self.allocator.section(Section::Flush, partial);
            self.asm().jump(Jmp_rel32_64, start);
            self.asm().place(end);
        } else {
            self.inner_loop(INNER, partial);
        }
        if along {
            self.asm().emit(Mov_r64_rm64, &[INNER.into(), AsmOperand::at(FRAME, TURNS)]);
            self.if_rest(|nest| {
                nest.allocator.section(Section::Inner, true);
                nest.asm().emit(Inc_rm64, &[INNER.into()]);
            });
        }
        if self.machine.has(Section::Rotate) {
            // The rings turn on until they are back where they started.
            self.asm().emit(Neg_rm64, &[INNER.into()]);
            self.asm().emit(And_rm64_imm32, &[INNER.into(), Number(ring - 1)]);
            self.count_down(INNER, |nest| nest.allocator.section(Section::Rotate, false));
        }
        self.allocator.section(Section::Finish, partial);
    }

    fn inner_loop(&mut self, counter: Register, partial: bool) {
        if self.machine.has(Section::Interleaved) {
            let (turns, asm) = (Number(self.machine.turns), self.asm());
            let (start, end) = (asm.here(), asm.label());
            asm.emit(Cmp_rm64_imm32, &[counter.into(), turns]);
            asm.jump(Jb_rel32_64, end);
            self.inner_turn(Section::Interleaved, partial);
            self.asm().emit(Sub_rm64_imm32, &[counter.into(), turns]);
            self.asm().jump(Jmp_rel32_64, start);
            self.asm().place(end);
        }
        self.count_down(counter, |nest| nest.inner_turn(Section::Inner, partial));
    }

    fn inner_turn(&mut self, section: Section, partial: bool) {
        self.allocator.section(section, partial);
        let lanes =
            if section == Section::Interleaved { self.machine.turns * self.lanes } else { self.lanes };
        for &(offset, pace) in &self.addresses.offsets {
            match self.kernel.order {
                Order::Along => self.allocator.assembler.emit(Add_rm64_imm32, &[offset, Number(lanes)]),
                Order::Across => self.add_step(offset, pace),
            }
        }
    }

    fn move_pointers(&mut self) {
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
