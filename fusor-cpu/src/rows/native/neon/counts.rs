//! Counts the instructions of a kernel's inner loop, from its machine code, for `explain`.

use std::fmt;

use super::FRAME;
use super::assembler::{Assembler, SKIP};
use super::opcodes::{Opcode, ldr_q, ldr_q_literal, str_q};

/// What one pass through the loop runs, if no lane takes a slow path.
#[derive(Clone, Copy, Debug, Default)]
pub struct LoopCounts {
    lanes: usize,
    instructions: usize,
    /// Loads of constants that have no register of their own.
    constants: usize,
    /// Loads of vectors from the frame: what was spilled, and invariants that have no register.
    reloads: usize,
    /// Stores of vectors to the frame.
    spills: usize,
}

impl LoopCounts {
    /// A pass through the loop covers `lanes`.
    pub(in crate::rows::native) fn new(assembler: &Assembler, lanes: usize) -> Self {
        let mut counts = Self { lanes, ..Self::default() };
        // The widest inner loop is the first loop to end.
        let Some((end, _, start)) = assembler.jumps().find(|&(at, _, to)| to <= at) else { return counts };
        let skipped = assembler.jumps().filter(|&(_, jump, _)| jump == SKIP);
        let skipped = Vec::from_iter(skipped.map(|(at, _, to)| at + 1..to));
        for at in (start..=end).filter(|at| !skipped.iter().any(|path| path.contains(at))) {
            // The bits in which the least form differs from the greatest are the offset and the vector.
            let is = |opcode: fn(usize) -> Opcode, bits: u32, base: usize| {
                let (least, greatest) =
                    (opcode(0).with(&[0, base]), opcode((1 << bits) - 1).with(&[31, base]));
                usize::from(assembler.words()[at] & !(least ^ greatest) == least)
            };
            counts.instructions += 1;
            counts.constants += is(ldr_q_literal, 19, 0);
            counts.reloads += is(ldr_q, 12, FRAME.0);
            counts.spills += is(str_q, 12, FRAME.0);
        }
        counts
    }
}

impl fmt::Display for LoopCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { lanes, instructions, constants, reloads, spills } = self;
        write!(
            f,
            "inner loop: {lanes} lanes, {instructions} instructions, {constants} constants loaded, \
             {reloads} reloads, {spills} spills"
        )
    }
}
