//! The instructions that count the loops and move the addresses.

use std::mem::offset_of;

use super::addresses::{Place, cursor};
use super::assembler::{Address, Jump, Label, Register, ZERO};
use super::opcodes::{
    Condition, Opcode, add_x, csel, ldr_d, ldr_x, low_bits, lsr, ret, str_d, str_x, subs_x,
};
use super::{
    BORROWED_VECTORS, FRAME, INNER, OUTER, REST, RUNNING, SAVED_REGISTERS, SAVED_VECTORS, SCRATCH, TURNS,
};
use crate::rows::kernel::{Cursor, Order};
use crate::rows::native::nest::LoopNest;

impl LoopNest<'_> {
    /// Saves or restores the caller's registers. They go in the frame, so the stack is never touched.
    fn move_borrowed(&mut self, of_vectors: fn(usize) -> Opcode, of_others: fn(usize) -> Opcode) {
        for (rank, vector) in BORROWED_VECTORS.enumerate() {
            self.asm().access(of_vectors, 8, vector, Address(FRAME, SAVED_VECTORS + 8 * rank));
        }
        for (rank, register) in self.addresses.borrowed().enumerate() {
            self.asm().access(of_others, 8, register.0, Address(FRAME, SAVED_REGISTERS + 8 * rank));
        }
    }

    pub fn enter(&mut self) {
        self.move_borrowed(str_d, str_x);
        for (stream, &step) in self.addresses.steps.iter().enumerate() {
            if let Place::Register(register) = step {
                self.asm().load(register, cursor(stream, offset_of!(Cursor, step)));
            }
        }
        // The lanes arrive in `OUTER`, and the steps in `INNER`.
        let (bits, along) = (self.lanes.ilog2() as usize, self.kernel.order == Order::Along);
        let asm = self.asm();
        asm.scalar(low_bits(bits), [REST, OUTER]);
        asm.scalar(lsr(bits), [if along { TURNS } else { OUTER }, OUTER]);
        asm.add(if along { OUTER } else { TURNS }, INNER, 0);
    }

    pub fn leave(&mut self) {
        self.move_borrowed(ldr_d, ldr_x);
        self.asm().emit(ret(), &[]);
    }

    pub fn jump(&mut self, label: Label) {
        self.asm().jump(Jump::Always, label);
    }

    pub fn jump_if_zero(&mut self, counter: Register, label: Label) {
        self.asm().jump(Jump::IfZero(counter), label);
    }

    pub fn jump_if_below(&mut self, counter: Register, count: usize, label: Label) {
        self.asm().subtract(ZERO, counter, count);
        self.asm().jump(Jump::If(Condition::Below), label);
    }

    pub fn jump_if_no_rest(&mut self, label: Label) {
        self.jump_if_zero(REST, label);
    }

    pub fn count_and_repeat(&mut self, counter: Register, start: Label) {
        self.subtract(counter, 1);
        self.asm().jump(Jump::If(Condition::NotEqual), start);
    }

    pub fn subtract(&mut self, counter: Register, count: usize) {
        self.asm().subtract(counter, counter, count);
    }

    pub fn subtract_or_jump(&mut self, counter: Register, count: usize, label: Label) {
        self.subtract(counter, count);
        self.asm().jump(Jump::If(Condition::Below), label);
    }

    pub fn increment(&mut self, counter: Register) {
        self.asm().add(counter, counter, 1);
    }

    pub fn negate_modulo(&mut self, counter: Register, power_of_two: usize) {
        self.asm().scalar(subs_x(), [counter, ZERO, counter]);
        self.asm().scalar(low_bits(power_of_two.ilog2() as usize), [counter, counter]);
    }

    pub fn load_turns(&mut self) {
        self.asm().add(INNER, TURNS, 0);
    }

    pub fn start_run(&mut self, longest: usize) {
        self.asm().set(RUNNING, longest);
        self.asm().subtract(ZERO, INNER, longest);
        self.asm().scalar(csel(Condition::Below as usize), [RUNNING, INNER, RUNNING]);
    }

    pub fn rewind(&mut self) {
        for (stream, running) in self.addresses.running.iter().enumerate() {
            let Some(place) = *running else { continue };
            let register = if let Place::Register(own) = place { own } else { SCRATCH[0] };
            self.asm().load(register, cursor(stream, offset_of!(Cursor, start)));
            place.write_back(self.asm(), register);
        }
    }

    pub fn advance(&mut self, lanes: usize) {
        let lanes = (self.kernel.order == Order::Along).then_some(lanes);
        for (stream, running) in self.addresses.running.iter().enumerate() {
            if let Some(pointer) = *running {
                self.move_on(pointer, stream, lanes);
            }
        }
    }

    pub fn move_pointers(&mut self) {
        let lanes = (self.kernel.order == Order::Across).then_some(self.lanes);
        for (number, stream) in self.kernel.streams.iter().enumerate() {
            if if lanes.is_some() { stream.varies.lanes } else { stream.varies.steps } {
                self.move_on(Place::Memory(cursor(number, offset_of!(Cursor, start))), number, lanes);
            }
        }
    }

    /// Moves a pointer into a stream by so many lanes, or else by a step.
    fn move_on(&mut self, pointer: Place, stream: usize, lanes: Option<usize>) {
        let (addresses, asm) = (self.addresses, self.asm());
        let register = pointer.read(asm, SCRATCH[0]);
        if let Some(lanes) = lanes {
            addresses.add_lanes(asm, register, register, stream, lanes);
        } else {
            let step = addresses.steps[stream].read(asm, SCRATCH[1]);
            asm.scalar(add_x(1), [register, register, step]);
        }
        pointer.write_back(asm, register);
    }
}
