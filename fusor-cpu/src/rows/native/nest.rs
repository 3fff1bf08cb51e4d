//! Emits a kernel's two loops, with the sections of its code in them.
//!
//! The target adds the methods that take a few instructions each, on the counters `OUTER`, `INNER` and
//! `RUNNING`:
//!
//! - `enter` sets `OUTER`, and keeps the turns of the inner loop and the *rest*, the lanes after the last
//!   whole vector. `leave` returns.
//! - `load_turns` sets `INNER` to those turns, and `start_run` sets `RUNNING` to `INNER` or a limit.
//! - `rewind` puts the addresses at the start of an inner loop, `advance` moves them on by one turn of it,
//!   and `move_pointers` by one of the outer loop.
//! - The rest count and jump.

use super::allocate::Allocator;
use super::machine::{MachineIr, Section};
use super::target::{Addresses, Assembler, INNER, OUTER, RUNNING, Register};
use crate::rows::kernel::{LANES, Order, RUN, TileKernel};

pub struct LoopNest<'a> {
    pub kernel: &'a TileKernel,
    pub addresses: &'a Addresses<'a>,
    pub machine: &'a MachineIr,
    pub allocator: Allocator<'a>,
    /// The lanes of a vector.
    pub lanes: usize,
}

impl LoopNest<'_> {
    pub fn asm(&mut self) -> &mut Assembler {
        &mut self.allocator.assembler
    }

    pub fn function(&mut self) {
        self.enter();
        self.allocator.load_pinned_constants();
        self.allocator.section(Section::Call, false);
        self.count_down(OUTER, |nest| {
            nest.outer_turn(false);
            nest.move_pointers();
        });
        if self.kernel.order == Order::Across {
            self.if_rest(|nest| nest.outer_turn(true));
        }
        self.leave();
    }

    /// Repeats `body` as often as `counter` says, which may be never.
    fn count_down(&mut self, counter: Register, body: impl FnOnce(&mut Self)) {
        let end = self.asm().label();
        self.jump_if_zero(counter, end);
        let start = self.asm().here();
        body(self);
        self.count_and_repeat(counter, start);
        self.asm().place(end);
    }

    /// Runs `body` if there are lanes after the last whole vector.
    fn if_rest(&mut self, body: impl FnOnce(&mut Self)) {
        let end = self.asm().label();
        self.jump_if_no_rest(end);
        body(self);
        self.asm().place(end);
    }

    fn outer_turn(&mut self, partial: bool) {
        let along = self.kernel.order == Order::Along;
        let ring = if along { LANES / self.lanes } else { 1 };
        self.allocator.section(Section::Outer, partial);
        self.rewind();
        self.load_turns();
        if self.machine.has(Section::Flush) {
            // Each whole run is flushed. What is left, if anything, is added when the sum is finished.
            let (start, end) = (self.asm().here(), self.asm().label());
            self.start_run(RUN * ring);
            self.inner_loop(RUNNING, partial);
            self.subtract_or_jump(INNER, RUN * ring, end);
            self.allocator.section(Section::Flush, partial);
            self.jump(start);
            self.asm().place(end);
        } else {
            self.inner_loop(INNER, partial);
        }
        if along {
            self.load_turns();
            self.if_rest(|nest| {
                nest.allocator.section(Section::Inner, true);
                nest.increment(INNER);
            });
        }
        if self.machine.has(Section::Rotate) {
            // The rings turn on until they are back where they started.
            self.negate_modulo(INNER, ring);
            self.count_down(INNER, |nest| nest.allocator.section(Section::Rotate, false));
        }
        self.allocator.section(Section::Finish, partial);
    }

    fn inner_loop(&mut self, counter: Register, partial: bool) {
        if self.machine.has(Section::Interleaved) {
            let (turns, start, end) = (self.machine.turns, self.asm().here(), self.asm().label());
            self.jump_if_below(counter, turns, end);
            self.allocator.section(Section::Interleaved, partial);
            self.advance(turns * self.lanes);
            self.subtract(counter, turns);
            self.jump(start);
            self.asm().place(end);
        }
        self.count_down(counter, |nest| {
            nest.allocator.section(Section::Inner, partial);
            nest.advance(nest.lanes);
        });
    }
}
