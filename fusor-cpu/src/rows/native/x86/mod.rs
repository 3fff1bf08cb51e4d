//! Native code for AVX2 and AVX-512.

mod addresses;
mod assembler;
mod emit;
mod loops;
mod opcodes;
mod select;

pub(super) use addresses::Addresses;
pub(super) use assembler::{Assembler, Label};
pub(super) use iced_x86::Register;
pub(super) use opcodes::{Opcode, Special};
pub(super) use select::Selector;

use super::interleave::Interleaving;
use super::machine::{Inst, MachineIr};
use crate::host::Isa;
use crate::rows::kernel::Cursor;

/// The size of a constant, and of a place in the frame: the widest vector.
pub(super) const SLOT: usize = 64;

/// Takes the cursors, the lanes, the steps and the frame. One convention serves every system.
pub(super) type EntryPoint = unsafe extern "sysv64" fn(*mut Cursor, usize, usize, *mut u8);

const CURSORS: Register = Register::RDI;
const FRAME: Register = Register::RCX;
/// What is left of the outer loop, of the inner loop, and of its current run.
pub(super) const OUTER: Register = Register::RSI;
pub(super) const INNER: Register = Register::RDX;
pub(super) const RUNNING: Register = Register::R8;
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

pub(super) fn vector_registers(isa: Isa) -> usize {
    if isa == Isa::Avx512 { 32 } else { 16 }
}

pub(super) fn interleaving(machine: &MachineIr, turn: &[Inst], isa: Isa) -> Option<Interleaving> {
    /// The processor overlaps shorter turns by itself.
    const SHORTEST: usize = 12;
    /// AVX2 has too few registers for two vectors, so there only a turn too long to overlap repays the spills.
    const LONG: usize = 150;
    /// A long turn with fewer instructions than this for each link of its longest chain mostly waits.
    const NARROW: usize = 4;

    (turn.len() >= if isa == Isa::Avx512 { SHORTEST } else { LONG }).then(|| {
        let is_waiting = turn.len() >= LONG && turn.len() < NARROW * longest_chain(machine, turn);
        let turns = if is_waiting { 3 } else { 2 };
        Interleaving { turns, together: turns, holds_rings_still: false }
    })
}

/// The most instructions that each wait for the one before.
fn longest_chain(machine: &MachineIr, insts: &[Inst]) -> usize {
    let mut depths = vec![0; machine.vars.len()];
    for inst in insts {
        if let Some(result) = inst.result {
            depths[result.0] = 1 + inst.reads().map(|var| depths[var.0]).max().unwrap_or(0);
        }
    }
    depths.into_iter().max().unwrap_or(0)
}

/// Orders this thread's streamed stores before whatever it does next.
pub(in crate::rows) fn fence() {
    // SAFETY: SSE is part of x86-64.
    unsafe { std::arch::x86_64::_mm_sfence() }
}
