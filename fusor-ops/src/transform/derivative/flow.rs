//! Which values a derivative passes through.
//!
//! In `(x.floor() * w).sum(..)` a change of `x` *reaches* `floor`, but the sum *needs* none from it. A value is
//! *live* if it is both reached and needed. Only those get a derivative, so only their operations need a rule.

use fusor_core::ir::{Function, Instruction, Loop, MapOp, Mark, MathFn, MathFn2, Op, TaskOp, Type, Unary};

use crate::transform::program::picked;

/// For each value of `function`, whether it is live between these `inputs` and these `outputs`.
pub(super) fn live(function: &Function, inputs: &[bool], outputs: &[bool]) -> Vec<bool> {
    both(reached(function, inputs), &needed(function, outputs))
}

/// For each input and each output of a loop's body, whether it is live in any step.
pub(super) fn live_in_body(repeated: &Loop, operands: &[bool], results: &[bool]) -> (Vec<bool>, Vec<bool>) {
    let ((given, reached), (asked, needed)) = (reached_in(repeated, operands), needed_in(repeated, results));
    (both(given, &asked), both(reached, &needed))
}

fn both(first: Vec<bool>, second: &[bool]) -> Vec<bool> {
    first.into_iter().zip(second).map(|(first, second)| first && *second).collect()
}

/// Whether a small change of this operand can change the results.
fn passes(op: &Op, operand: usize, results: usize) -> bool {
    match op {
        Op::Map(MapOp::Unary(Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::Round)) => false,
        Op::Map(MapOp::MathFn(MathFn::Exponent)) => false,
        Op::Map(MapOp::MathFn2(MathFn2::Ldexp)) => operand == 0,
        Op::Task(TaskOp::Factor(..)) => operand < 2,
        Op::Mark(_) => operand >= results,
        _ => true,
    }
}

/// The function that says which of an instruction's operands affect which results, and how many come before those.
fn inner(Instruction { op, results, .. }: &Instruction) -> Option<(&Function, usize)> {
    match op {
        Op::Call(callee) => Some((&callee.function, 0)),
        Op::Mark(mark) if let Mark::Like(Op::Call(callee)) = &**mark => {
            Some((&callee.function, results.len()))
        }
        _ => None,
    }
}

fn reached(function: &Function, inputs: &[bool]) -> Vec<bool> {
    let can_change = |(flag, ty): (bool, &Type)| flag && ty.dtype.is_inexact() && ty.len() > 0;
    let mut flags = Vec::from_iter(inputs.iter().copied().zip(function.inputs()).map(can_change));
    for line @ Instruction { op, operands, results } in function.body() {
        let given = picked(&flags, operands);
        let own = match (op, inner(line)) {
            _ if !given.contains(&true) => vec![false; results.len()],
            (_, Some((inner, first))) => picked(&reached(inner, &given[first..]), inner.outputs()),
            (Op::Task(TaskOp::Loop(repeated)), _) => reached_in(repeated, &given).1,
            _ => vec![(0..given.len()).any(|at| given[at] && passes(op, at, results.len())); results.len()],
        };
        flags.extend(own.into_iter().zip(results).map(can_change));
    }
    flags
}

fn needed(function: &Function, outputs: &[bool]) -> Vec<bool> {
    let types = Vec::from_iter(function.values().map(|(ty, _)| ty));
    let (mut flags, mut end) = (vec![false; types.len()], types.len());
    let need = |flags: &mut [bool], values: &[usize], own: &[bool]| {
        values
            .iter()
            .zip(own)
            .for_each(|(&value, &flag)| flags[value] |= flag && types[value].dtype.is_inexact())
    };
    need(&mut flags, function.outputs(), outputs);
    for line @ Instruction { op, operands, results } in function.body().iter().rev() {
        end -= results.len();
        let wanted = &flags[end..][..results.len()];
        let own = match (op, inner(line)) {
            _ if !wanted.contains(&true) => continue,
            (_, Some((inner, first))) => [vec![false; first], needed(inner, wanted)].concat(),
            (Op::Task(TaskOp::Loop(repeated)), _) => needed_in(repeated, wanted).0.split_off(1),
            _ => Vec::from_iter((0..operands.len()).map(|at| passes(op, at, results.len()))),
        };
        need(&mut flags, operands, &own);
    }
    flags
}

/// Whether each input and each output of a loop's body is reached in some step.
fn reached_in(&Loop { ref body, states, .. }: &Loop, operands: &[bool]) -> (Vec<bool>, Vec<bool>) {
    let mut inputs = [&[false], operands].concat();
    loop {
        let mut outputs = picked(&reached(&body.function, &inputs), body.function.outputs());
        if !unite(&mut inputs[1..][..states], &mut outputs[..states]) {
            return (inputs, outputs);
        }
    }
}

fn needed_in(&Loop { ref body, states, .. }: &Loop, results: &[bool]) -> (Vec<bool>, Vec<bool>) {
    let mut outputs = results.to_vec();
    loop {
        let mut inputs = needed(&body.function, &outputs);
        inputs.truncate(body.function.inputs().len());
        if !unite(&mut outputs[..states], &mut inputs[1..][..states]) {
            return (inputs, outputs);
        }
    }
}

/// Sets in both what is set in either, and says whether that changed `known`.
fn unite(known: &mut [bool], found: &mut [bool]) -> bool {
    let has_grown = known.iter().zip(&*found).any(|(known, found)| found > known);
    known
        .iter_mut()
        .zip(found)
        .for_each(|(known, found)| (*known, *found) = (*known | *found, *known | *found));
    has_grown
}
