//! Interleaves a few turns of the inner loop, so that the processor overlaps them.
//!
//! A maths function such as `exp` is one long chain of dependent instructions, longer than the processor
//! looks ahead, so alone it leaves most of the vector units idle. Two chains `a` and `b` are therefore
//! emitted as `a1 b1 a2 b2 ..`.

use rustc_hash::FxHashMap;

use super::machine::{Arg, Inst, InstKind, MachineIr, MachineVar, Section};
use super::target;
use crate::host::Isa;

/// How a target wants an inner loop unrolled.
pub struct Interleaving {
    pub turns: usize,
    /// How many of them are interleaved at a time.
    pub together: usize,
    /// Whether each turn adds to its own accumulator of each ring, so that none moves. The turns are
    /// then as many as a ring has.
    pub holds_rings_still: bool,
}

/// Fills [`Section::Interleaved`]. The first `independent` instructions of a turn need nothing from the
/// turn before; the rest, which accumulate and store, keep their order. A turn moves on by `lanes`.
pub fn interleave(machine: &mut MachineIr, independent: usize, lanes: usize, isa: Isa) {
    let mut first = machine.sections[Section::Inner as usize].clone();
    let Some(Interleaving { turns, together, holds_rings_still }) =
        target::interleaving(machine, &first, isa)
    else {
        return;
    };
    let rings = if holds_rings_still { machine.rings.clone() } else { Vec::new() };
    rings.iter().for_each(|ring| hold_still(&mut first, ring));
    machine.turns = turns;
    let turns = Vec::from_iter((0..turns).map(|turn| {
        later_turn(machine, &first, turn * lanes, rings.iter().map(|ring| (ring[0], ring[turn])).collect())
    }));
    let all = &mut machine.sections[Section::Interleaved as usize];
    for turns in turns.chunks(together) {
        let mut start = 0;
        while start < first.len() {
            let len = if start < independent { inseparable(&first[start..]) } else { first.len() - start };
            all.extend(turns.iter().flat_map(|turn| &turn[start..start + len]).cloned());
            start += len;
        }
    }
}

/// Has a turn leave its result in the first accumulator of `ring`, and move none.
fn hold_still(turn: &mut Vec<Inst>, ring: &[MachineVar]) {
    // The moves come in the ring's order, straight after the instruction that gives the result.
    let moves = turn.iter().position(|inst| inst.result == Some(ring[0])).expect("each turn moves the ring");
    turn.drain(moves..moves + ring.len());
    turn[moves - 1].result = Some(ring[0]);
}

/// The same instructions with variables of their own, this many `lanes` on, and with `renamed` lasting ones.
fn later_turn(
    machine: &mut MachineIr,
    first: &[Inst],
    lanes: usize,
    renamed: FxHashMap<MachineVar, MachineVar>,
) -> Vec<Inst> {
    let mut twins = renamed;
    let mut twin = |var: &mut MachineVar| {
        let info = machine.vars[var.0];
        if !info.lasting || twins.contains_key(var) {
            *var = *twins.entry(*var).or_insert_with(|| machine.var(info.bank));
        }
    };
    let mut later = first.to_vec();
    for inst in &mut later {
        inst.result.iter_mut().chain(&mut inst.mask).for_each(&mut twin);
        for arg in &mut inst.args {
            match arg {
                Arg::Var(var, _) => twin(var),
                Arg::Stream(_, ahead) => *ahead = lanes,
                Arg::Indexed(_, ahead, index) => {
                    *ahead = lanes;
                    twin(index);
                }
                _ => {}
            }
        }
    }
    later
}

/// How many instructions must stay together: one, or a test with the slow path that it skips.
fn inseparable(insts: &[Inst]) -> usize {
    match insts.get(1).map(|inst| inst.kind) {
        Some(InstKind::SkipIfZero) => {
            1 + insts.iter().take_while(|inst| !matches!(inst.kind, InstKind::Join)).count()
        }
        _ => 1,
    }
}
