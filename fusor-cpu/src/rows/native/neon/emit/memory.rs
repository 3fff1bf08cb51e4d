//! Emits loads, stores and gathers. NEON has no masks for them, so a partial vector goes lane by lane.

use std::mem::offset_of;

use super::super::addresses::cursor;
use super::super::assembler::{Address, Assembler, Jump, Register, ZERO};
use super::super::opcodes::*;
use super::super::{REST, SCRATCH};
use crate::rows::kernel::Cursor;
use crate::rows::native::allocate::Allocator;
use crate::rows::native::machine::{Arg, MachineVar};

impl Allocator<'_> {
    /// The address of a stream, or of a table at its first index.
    fn address(&mut self, memory: Arg, inner: bool) -> Address {
        match memory {
            Arg::Stream(stream, ahead) => self.addresses.address(&mut self.assembler, stream, ahead, inner),
            Arg::Indexed(stream, ahead, index) => {
                let indices = self.in_register(index, &[index]);
                let Address(base, bytes) = self.addresses.address(&mut self.assembler, stream, ahead, inner);
                self.add_index(SCRATCH[0], base, stream, indices, 0);
                Address(SCRATCH[0], bytes)
            }
            _ => unreachable!("{memory:?} is not in memory"),
        }
    }

    /// The same in the first of [`SCRATCH`], which may then be moved on.
    fn pointer(&mut self, memory: Arg, inner: bool) -> Register {
        let Address(base, bytes) = self.address(memory, inner);
        self.assembler.add(SCRATCH[0], base, bytes);
        SCRATCH[0]
    }

    /// Moves a pointer into a table on by one lane of `indices`, with the help of the rest of [`SCRATCH`].
    fn add_index(&mut self, result: Register, pointer: Register, stream: usize, indices: usize, lane: usize) {
        let table = self.addresses.kernel.streams[stream].table.expect("indices are into a table");
        let [_, index, stride] = SCRATCH;
        self.assembler.emit(umov(4, lane), &[index.0, indices]);
        if table.has_adjacent_indices {
            return self.assembler.scalar(add_x(table.storage.size()), [result, pointer, index]);
        }
        self.assembler.load(stride, cursor(stream, offset_of!(Cursor, index)));
        self.assembler.scalar(madd_x(), [result, index, stride, pointer]);
    }

    /// Emits `each` lane, or for a partial vector those that it has: at least one, and never all.
    fn for_lanes(&mut self, is_partial: bool, mut each: impl FnMut(&mut Self, usize)) {
        let end = self.assembler.label();
        for lane in 0..self.lanes - usize::from(is_partial) {
            if is_partial && lane > 0 {
                self.assembler.subtract(ZERO, REST, lane);
                self.assembler.jump(Jump::If(Condition::BelowOrEqual), end);
            }
            each(self, lane);
        }
        self.assembler.place(end);
    }

    pub(super) fn load_copies(&mut self, result: MachineVar, source: Arg, size: usize, inner: bool) {
        let (opcode, from) = match source {
            Arg::Rest => (dup(size), REST),
            // What is the same in all lanes is never ahead.
            _ => (ld1r(size), self.address(source, inner).0),
        };
        let register = self.define(result, &[]);
        self.assembler.emit(opcode, &[register, from.0]);
    }

    pub(super) fn load_run(
        &mut self,
        result: MachineVar,
        source: Arg,
        size: usize,
        is_partial: bool,
        inner: bool,
    ) {
        if is_partial {
            let (pointer, register) = (self.pointer(source, inner), self.define(result, &[]));
            self.assembler.emit(zero(), &[register]);
            return self.for_lanes(true, |this, lane| {
                this.assembler.add(pointer, pointer, if lane > 0 { size } else { 0 });
                load_lane(&mut this.assembler, register, pointer, size, lane);
            });
        }
        let (address, register) = (self.address(source, inner), self.define(result, &[]));
        let bytes = size * self.lanes;
        self.assembler.access(
            [ldr_h, ldr_s, ldr_d, ldr_q][bytes.ilog2() as usize - 1],
            bytes,
            register,
            address,
        );
        for narrow in [1, 2].into_iter().filter(|&narrow| narrow >= size) {
            self.assembler.emit(uxtl(narrow), &[register, register]);
        }
    }

    pub fn gather(&mut self, result: MachineVar, source: Arg, is_partial: bool, inner: bool) {
        let Arg::Indexed(stream, ahead, index) = source else { unreachable!("a gather has indices") };
        let size =
            self.addresses.kernel.streams[stream].table.expect("a gather reads a table").storage.size();
        let (indices, register) = (self.in_register(index, &[index]), self.define(result, &[index]));
        let (pointer, element) = (self.pointer(Arg::Stream(stream, ahead), inner), SCRATCH[1]);
        self.assembler.emit(zero(), &[register]);
        self.for_lanes(is_partial, |this, lane| {
            if lane > 0 {
                this.addresses.add_lanes(&mut this.assembler, pointer, pointer, stream, 1);
            }
            this.add_index(element, pointer, stream, indices, lane);
            load_lane(&mut this.assembler, register, element, size, lane);
        });
        self.defined(result);
    }

    pub(super) fn store_run(&mut self, value: MachineVar, target: Arg, bytes: usize, inner: bool) {
        let (register, address) = (self.in_register(value, &[value]), self.address(target, inner));
        self.assembler.access([str_s, str_d, str_q][bytes.ilog2() as usize - 2], bytes, register, address);
    }

    pub(super) fn store_partial(&mut self, value: MachineVar, target: Arg, size: usize, inner: bool) {
        let (register, pointer) = (self.in_register(value, &[value]), self.pointer(target, inner));
        self.for_lanes(true, |this, lane| {
            this.assembler.add(pointer, pointer, if lane > 0 { size } else { 0 });
            this.assembler.emit(if size == 8 { st1_64(lane) } else { st1_32(lane) }, &[register, pointer.0]);
        });
    }

    pub(super) fn prefetch(&mut self, source: Arg, inner: bool) {
        // One of the turns that are unrolled together is enough, since they span only a cache line or two.
        if let Arg::Stream(_, 0) = source {
            let address = self.address(source, inner);
            self.assembler.access(prfm, 8, INTO_SECOND_CACHE, address);
        }
    }
}

/// Loads an element of `size` into a lane that is zero. A byte or a short goes at the foot of a word.
fn load_lane(assembler: &mut Assembler, vector: usize, pointer: Register, size: usize, lane: usize) {
    assembler.emit(ld1(size, lane * size.max(4) / size), &[vector, pointer.0]);
}
