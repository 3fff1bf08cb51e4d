//! Interleaves two or three iterations of the inner loop, so that the processor overlaps them.
//!
//! A maths function such as `exp` is one long chain of dependent instructions, longer than the processor
//! looks ahead, so alone it leaves most of the vector units idle. Two chains `a` and `b` are therefore
//! emitted as `a1 b1 a2 b2 ..`.

use rustc_hash::FxHashMap;

use super::machine::{Arg, Inst, InstKind, MachineIr, MachineVar, Section};

/// The processor overlaps shorter turns by itself.
const SHORTEST: usize = 12;
/// AVX2 has too few registers for two vectors, so there only a turn too long to overlap repays the spills.
const LONG: usize = 150;

/// A long turn with fewer instructions than this for each link of its longest chain mostly waits.
const NARROW: usize = 4;

/// Fills [`Section::Interleaved`]. The first `independent` instructions of a turn need nothing from the
/// turn before; the rest, which accumulate and store, keep their order. A turn moves on by `lanes`.
pub fn interleave(machine: &mut MachineIr, independent: usize, lanes: usize, avx512: bool) {
    let first = machine.sections[Section::Inner as usize].clone();
    if first.len() < if avx512 { SHORTEST } else { LONG } {
        return;
    }
    let is_waiting = first.len() >= LONG && first.len() < NARROW * longest_chain(machine, &first);
    machine.turns = if is_waiting { 3 } else { 2 };
    let turns = Vec::from_iter((0..machine.turns).map(|turn| later_turn(machine, &first, turn * lanes)));
    let all = &mut machine.sections[Section::Interleaved as usize];
    let mut start = 0;
    while start < first.len() {
        let len = if start < independent { inseparable(&first[start..]) } else { first.len() - start };
        all.extend(turns.iter().flat_map(|turn| &turn[start..start + len]).cloned());
        start += len;
    }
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

/// The same instructions with variables of their own, this many `lanes` on.
fn later_turn(machine: &mut MachineIr, first: &[Inst], lanes: usize) -> Vec<Inst> {
    let mut twins: FxHashMap<MachineVar, MachineVar> = FxHashMap::default();
    let mut twin = |var: &mut MachineVar| {
        let info = machine.vars[var.0];
        if !info.lasting {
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
                Arg::Rest | Arg::Byte(_) => {}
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
