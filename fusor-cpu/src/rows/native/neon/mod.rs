//! Native code for AArch64's NEON. It uses only what every such processor has.

mod addresses;
mod assembler;
mod counts;
mod emit;
mod loops;
mod opcodes;
mod select;

pub(super) use addresses::Addresses;
pub(super) use assembler::{Assembler, Label, Register};
pub(in crate::rows) use counts::LoopCounts;
pub(super) use opcodes::{Opcode, Special};
pub(super) use select::Selector;

use super::allocate::{Demand, demand};
use super::interleave::Interleaving;
use super::machine::{Inst, MachineIr};
use crate::host::Isa;
use crate::rows::kernel::Cursor;

/// The size of a vector, and so of a constant and of a place in the frame.
pub(super) const SLOT: usize = 16;

/// Takes the cursors, the lanes, the steps and the frame.
pub(super) type EntryPoint = unsafe extern "C" fn(*mut Cursor, usize, usize, *mut u8);

const CURSORS: Register = Register(0);
/// What is left of the outer loop, of the inner loop, and of its current run.
pub(super) const OUTER: Register = Register(1);
pub(super) const INNER: Register = Register(2);
pub(super) const RUNNING: Register = Register(4);
const FRAME: Register = Register(3);
/// The lanes after the last whole vector, and the turns of the inner loop.
const REST: Register = Register(5);
const TURNS: Register = Register(6);
/// An address is formed in the first, with the help of the second.
const SCRATCH: [Register; 3] = [Register(7), Register(8), Register(9)];
/// For pointers and steps. Register 18 is the system's, and those after it belong to the caller.
const ADDRESSING: [usize; 18] = [10, 11, 12, 13, 14, 15, 16, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28];
const FIRST_BORROWED: usize = 19;
/// The vector registers whose lower halves belong to the caller.
const BORROWED_VECTORS: std::ops::Range<usize> = 8..16;

/// Places in the frame: the caller's halves of vectors, its general registers, and pointers that have none.
const SAVED_VECTORS: usize = 0;
const SAVED_REGISTERS: usize = 64;
const POINTERS: usize = 144;

pub(super) fn vector_registers(_: Isa) -> usize {
    32
}

/// A vector has so few lanes that a float reduction has a ring of four accumulators or eight, and moving
/// those would be most of a short turn. So the loop is unrolled by the ring. Turns go in pairs where the
/// registers hold two.
pub(super) fn interleaving(machine: &MachineIr, turn: &[Inst], isa: Isa) -> Option<Interleaving> {
    /// Longer unrolled loops would crowd the instruction cache, for moves that hardly count.
    const MOST_INSTRUCTIONS: usize = 2048;

    let Demand { most_live, lasting } = demand(machine, turn);
    let variables = lasting.iter().filter(|var| machine.vars[var.0].constant.is_none()).count();
    let registers = vector_registers(isa);
    let together = if 2 * most_live + 2 + variables.max(registers / 4) <= registers { 2 } else { 1 };
    let ring = machine.rings.first().map(Vec::len).filter(|ring| ring * turn.len() <= MOST_INSTRUCTIONS);
    let turns = ring.unwrap_or(together);
    (turns > 1 && turns * turn.len() <= MOST_INSTRUCTIONS).then_some(Interleaving {
        turns,
        together,
        holds_rings_still: ring.is_some(),
    })
}
