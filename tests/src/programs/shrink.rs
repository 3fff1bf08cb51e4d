//! Cuts a failing program down to one that a person can read.

use std::collections::BTreeSet;
use std::time::Duration;

use web_time::Instant;

use super::data::Flavour;
use super::program::{Id, Program, Source, Step};
use super::verify::{Tensors, expect};
use crate::oracle::{Arithmetic, Value};

/// Each trial may compile kernels, so the search is bounded by time.
const TIME_LIMIT: Duration = Duration::from_secs(20);

struct Shrinker<F> {
    program: Program,
    failure: String,
    /// The oracle's values for `program`.
    tensors: Tensors,
    arithmetic: Arithmetic,
    run: F,
    deadline: Instant,
}

pub fn shrink(
    program: Program,
    failure: String,
    arithmetic: Arithmetic,
    run: impl Fn(&Program) -> Result<(), String>,
) -> (Program, String) {
    let tensors = values_of(&program, arithmetic).expect("it has run");
    let mut shrinker =
        Shrinker { program, failure, tensors, arithmetic, run, deadline: Instant::now() + TIME_LIMIT };
    while shrinker.remove_steps() | shrinker.simplify_steps() | shrinker.shorten_axes() {}
    (shrinker.program, shrinker.failure)
}

fn values_of(program: &Program, arithmetic: Arithmetic) -> Option<Tensors> {
    expect(program, arithmetic, &Tensors::new())
}

/// Leaves out whatever uses a variable that is no longer there.
fn prune(steps: Vec<Step>) -> Program {
    let mut live = BTreeSet::<Id>::new();
    let keep = |mut step: Step| {
        if let Step::Batch(ids) = &mut step {
            ids.retain(|id| live.contains(id));
            ids.first()?;
        }
        if !step.uses().iter().all(|id| live.contains(id)) {
            return None;
        }
        live.extend(step.defines());
        if let Step::Drop(id) = &step {
            live.remove(id);
        }
        Some(step)
    };
    Program { steps: steps.into_iter().filter_map(keep).collect() }
}

impl<F: Fn(&Program) -> Result<(), String>> Shrinker<F> {
    /// Moves to the program that `edit` makes, if that is well formed and fails too.
    fn attempt(&mut self, edit: impl FnOnce(&mut Vec<Step>)) -> bool {
        if Instant::now() > self.deadline {
            return false;
        }
        let mut steps = self.program.steps.clone();
        edit(&mut steps);
        let program = prune(steps);
        let Some(tensors) = values_of(&program, self.arithmetic).filter(|_| program != self.program) else {
            return false;
        };
        let Err(failure) = (self.run)(&program) else { return false };
        (self.program, self.failure, self.tensors) = (program, failure, tensors);
        true
    }

    fn remove_steps(&mut self) -> bool {
        let mut changed = false;
        let mut run = self.program.steps.len().next_power_of_two() / 2;
        while run > 0 {
            for start in (0..self.program.steps.len()).step_by(run).rev() {
                let len = self.program.steps.len();
                changed |= self.attempt(|steps| drop(steps.drain(start.min(len)..(start + run).min(len))));
            }
            run /= 2;
        }
        changed
    }

    /// Replaces an operation by one of its operands or by a buffer, or reads it instead of later ones.
    fn simplify_steps(&mut self) -> bool {
        let mut changed = false;
        for index in (0..self.program.steps.len()).rev() {
            let Some(Step::Apply { id, operands, .. }) = self.program.steps.get(index).cloned() else {
                continue;
            };
            let tensor = self.tensors[&id].clone();
            let is_exact = |value: &Value| *value != Value::Any && value.span().is_none_or(|x| x.is_exact());
            let source = match tensor.values.iter().all(is_exact) && !tensor.dtype.is_complex() {
                true => Source::Listed(tensor.values),
                false => Source::Data(Flavour::Signed, 0),
            };
            let bypass = |operand: Id| {
                move |steps: &mut Vec<Step>| {
                    steps.remove(index);
                    steps.retain(|step| *step != Step::Drop(operand));
                    steps
                        .iter_mut()
                        .for_each(|step| step.rename(|used| if used == id { operand } else { used }));
                }
            };
            changed |= operands.into_iter().any(|operand| self.attempt(bypass(operand)))
                || self.attempt(|steps| {
                    steps[index] = Step::Make { id, dtype: tensor.dtype, shape: tensor.shape, source }
                });
        }
        changed
    }

    /// Shortens every input axis of one length alike, which keeps most programs well formed.
    fn shorten_axes(&mut self) -> bool {
        let extents: BTreeSet<_> = self.tensors.values().flat_map(|tensor| tensor.shape.clone()).collect();
        let mut changed = false;
        for old in extents.into_iter().rev().filter(|&extent| extent > 1) {
            changed |= [1, 2, old / 2, old - 1].into_iter().any(|new| {
                self.attempt(|steps| {
                    for step in steps {
                        if let Step::Make { shape, .. } = step {
                            shape
                                .iter_mut()
                                .filter(|extent| **extent == old)
                                .for_each(|extent| *extent = new);
                        }
                    }
                })
            });
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use fusor::DType;

    use super::*;
    use crate::oracle::{Op, Reduction};
    use crate::programs::generate::generate;

    #[test]
    fn a_fault_in_one_operation_shrinks_to_that_operation() {
        let is_faulty =
            |step: &Step| matches!(step, Step::Apply { op: Op::Reduce { kind: Reduction::Max, .. }, .. });
        let run = |program: &Program| match program.steps.iter().any(is_faulty) {
            true => Err("planted".to_string()),
            false => Ok(()),
        };
        let mut programs = (0..).map(|seed| generate(seed, DType::ALL, Arithmetic::Ieee));
        let program = programs
            .find(|program| (40..200).contains(&program.steps.len()) && run(program).is_err())
            .unwrap();
        let failure = run(&program).unwrap_err();
        let (least, _) = shrink(program, failure, Arithmetic::Ieee, run);
        assert_eq!(least.steps.len(), 2, "{least}");
    }
}
