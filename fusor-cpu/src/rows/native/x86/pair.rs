//! Interleaves two iterations of the inner loop, so that the processor overlaps them.
//!
//! A maths function such as `exp` is one long chain of dependent instructions, longer than the processor
//! looks ahead, so alone it leaves most of the vector units idle. Two chains `a` and `b` are therefore
//! emitted as `a1 b1 a2 b2 ..`.

use rustc_hash::FxHashMap;

use super::machine::{Arg, Inst, InstKind, MachineIr, MachineVar, Section};

/// The processor overlaps shorter turns by itself.
const SHORTEST: usize = 12;
/// AVX2 has too few registers for two vectors, so there only a turn too long to overlap repays the spills.
const SHORTEST_ON_AVX2: usize = 150;

/// Fills [`Section::Pair`]. The first `independent` instructions of a turn need nothing from the
/// turn before; the rest, which accumulate and store, keep their order. A turn moves on by `lanes`.
pub fn interleave(machine: &mut MachineIr, independent: usize, lanes: usize, avx512: bool) {
    let first = machine.sections[Section::Inner as usize].clone();
    if first.len() < if avx512 { SHORTEST } else { SHORTEST_ON_AVX2 } {
        return;
    }
    let mut twins: FxHashMap<MachineVar, MachineVar> = FxHashMap::default();
    let mut twin = |var: &mut MachineVar| {
        let info = machine.vars[var.0];
        if !info.lasting {
            *var = *twins.entry(*var).or_insert_with(|| machine.var(info.bank));
        }
    };
    let mut second = first.clone();
    for inst in &mut second {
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

    let pair = &mut machine.sections[Section::Pair as usize];
    let mut start = 0;
    while start < first.len() {
        let len = if start < independent { inseparable(&first[start..]) } else { first.len() - start };
        pair.extend([&first, &second].into_iter().flat_map(|turn| &turn[start..start + len]).cloned());
        start += len;
    }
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
