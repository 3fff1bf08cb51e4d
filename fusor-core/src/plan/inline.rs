//! Putting each call's instructions in its place, so that they fuse with what is around them.
//!
//! In `step(&x).sum(..)`, where `step` came from `jit`, the sum's kernel then computes the step. What only
//! an unused result needs is left out.

use super::Request;
use super::rewrite::{Note, Noted, Rewriter};
use crate::ir::{Callee, Op, ValueId};

pub(super) fn with_calls_inlined(old: Noted, request: &Request) -> Noted {
    if !old.function.body().iter().any(|line| matches!(line.op, Op::Call(_))) {
        return old;
    }
    let mut is_wanted = Vec::from_iter(request.holds.iter().map(|hold| hold.is_held));
    let originals = old.function.outputs().iter().filter_map(|&output| old.notes[output].original);
    originals.for_each(|original| is_wanted[original] = true);
    let is_wanted = |note: &Note| note.original.is_some_and(|original| is_wanted[original]);

    let mut new = Rewriter::new(&old);
    for (first, line) in old.lines() {
        let Op::Call(callee) = &line.op else {
            new.keep(first, line);
            continue;
        };
        let arguments = line.operands.iter().map(|&operand| new.renamed[operand]).collect();
        for (id, result) in (first..).zip(expand(&mut new, callee, arguments)) {
            // One value can stand for one node only.
            let is_taken = result < old.function.inputs().len() || is_wanted(&new.notes[result]);
            if is_taken && !is_wanted(&old.notes[id]) {
                new.renamed[id] = result;
                continue;
            }
            let result = if is_taken { new.copy(result) } else { result };
            new.replace(id, result);
            new.notes[result].ends_call = true;
        }
    }
    without_unused(&new.finish())
}

/// Adds the instructions of `callee`, whose first `values` are its arguments, and gives its results.
fn expand(new: &mut Rewriter, callee: &Callee, mut values: Vec<ValueId>) -> Vec<ValueId> {
    for (line, &site) in callee.function.body().iter().zip(&callee.sites) {
        let operands = line.operands.iter().map(|&operand| values[operand]);
        match &line.op {
            Op::Call(inner) => values.extend(expand(new, inner, operands.collect())),
            Op::Mark(_) => values.extend(Vec::from_iter(operands.take(line.results.len()))),
            _ => values.extend(new.add(line, operands.collect(), |_| Note { site, ..Note::default() })),
        }
    }
    callee.function.outputs().iter().map(|&output| values[output]).collect()
}

fn without_unused(old: &Noted) -> Noted {
    let (mut is_used, mut lines) = (vec![false; old.notes.len()], old.lines());
    old.function.outputs().iter().for_each(|&output| is_used[output] = true);
    lines.reverse();
    lines.retain(|&(first, line)| {
        // A task with only empty results is evaluated for its errors.
        let is_kept = is_used[first..][..line.results.len()].contains(&true)
            || line.results.iter().all(|result| result.len() == 0);
        line.operands.iter().for_each(|&operand| is_used[operand] |= is_kept);
        is_kept
    });
    let mut new = Rewriter::new(old);
    lines.into_iter().rev().for_each(|(first, line)| new.keep(first, line));
    new.finish()
}
