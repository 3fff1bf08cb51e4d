//! A loop within one kernel, for steps in which each element depends only on its own past.
//!
//! A chunk of `x = x * x + c` is one map, which loads `x` only where it stores the next `x`. So no thread needs
//! another's results, and each can go on through many chunks by itself. Those are the kernel's *turns*.

use super::builder::Lowered;
use super::settling::settling;
use super::{Action, Origin, Place, Plan, Step};
use crate::ir::{Recurrence, RowOp, RowValue, Task, Turns, ValueId};

/// More offsets that move from turn to turn might pass a GPU's limit on arguments.
const MOST_MOVING: usize = 64;

/// How to repeat a chunk's plan.
#[derive(Clone, Hash)]
pub(crate) struct Repeat {
    pub turns: usize,
    /// The steps of one turn.
    pub steps: usize,
    /// The loop's states are the first slots, and the first outputs.
    pub states: usize,
    /// The literal bytes from here on are the steps' numbers.
    pub first_step_number: usize,
    /// What a turn reads and writes of the arrays that have a row for each step.
    pub row_bytes: usize,
}

/// Whether a recurrence's kernel stops once its elements are finished.
pub(super) fn settles(plan: &Plan) -> bool {
    plan.steps.iter().flat_map(|step| &step.actions).any(|action| match &action.work {
        Task::Rows(program, _) => program.recurrence.as_ref().is_some_and(|own| own.settling.is_some()),
        _ => false,
    })
}

/// The same plan with its turns in its kernel, if that is a recurrence. It then writes over its states.
pub(super) fn repeated(mut plan: Plan, outputs: &[ValueId], repeat: &Repeat) -> Option<Plan> {
    let commits = Vec::from_iter(plan.steps.iter().flat_map(|step| &step.commits).copied());
    let mut working = plan.steps.iter_mut().filter(|step| !step.actions.is_empty());
    let (Some(Step { actions, outputs: allocated, .. }), None) = (working.next(), working.next()) else {
        return None;
    };
    let [Action { work: Task::Rows(program, geometry), copies, buffers, scalars, drifts, bytes, .. }] =
        &mut actions[..]
    else {
        return None;
    };
    let moving = geometry.accesses.iter().filter(|access| access.drift.is_some()).count();
    let is_map = program.column_axes == 0 && !program.has_inner_axis;
    if !is_map || !copies.is_empty() || moving > MOST_MOVING || allocated.len() != outputs.len() {
        return None;
    }
    let slots = buffers.iter().map(|place| place.slot).collect();
    let (scalars_before, drifts_before) = (scalars.clone(), drifts.clone());
    let mut kernel = Lowered {
        program: program.clone(),
        geometry: geometry.clone(),
        slots,
        scalars: scalars_before,
        drifts: drifts_before,
    };
    let mut unclaimed = Vec::from_iter(allocated.iter_mut());
    for (state, output) in outputs.iter().enumerate() {
        let (_, Place { slot, offset: 0 }) = *commits.iter().find(|commit| commit.0 == *output)? else {
            return None;
        };
        let own = unclaimed.swap_remove(unclaimed.iter().position(|own| own.slot == slot)?);
        if state < repeat.states {
            let storage = |slot| {
                kernel.slots.iter().position(|&own| own == slot).map(|at| kernel.program.buffers[at].storage)
            };
            storage(state).is_none_or(|read| Some(read) == storage(slot)).then_some(())?;
            kernel.merge_buffers(state, slot);
            own.origin = Origin::Reused(state);
        }
    }

    let Lowered { program: merged, .. } = &kernel;
    let mut carries = Vec::new();
    for (line, value) in merged.body.iter().zip((0..).map(RowValue)) {
        if let RowOp::Load { buffer, access, index } = line.op
            && merged.buffers[buffer].written
        {
            let store =
                merged.stores.iter().position(|store| (store.buffer, store.access) == (buffer, access));
            carries.push((
                value,
                store.filter(|_| index.is_none() && kernel.geometry.accesses[access].drift.is_none())?,
            ));
        }
    }
    let is_counter = |scalar: &usize| kernel.scalars[*scalar].at >= repeat.first_step_number;
    let counters = Vec::from_iter((0..kernel.scalars.len()).filter(is_counter));
    let of_scalars =
        (0..kernel.scalars.len()).map(|scalar| if is_counter(&scalar) { repeat.steps as isize } else { 0 });
    let advances =
        of_scalars.chain(kernel.drifts.iter().map(|drift| drift.at(&[repeat.steps as isize]))).collect();
    let settling = settling(merged, &carries).filter(|_| moving == 0);
    kernel.program.recurrence = Some(Box::new(Recurrence { carries, counters, settling }));
    kernel.geometry.turns = Turns { count: repeat.turns, advances };

    *buffers = kernel.slots.iter().map(|&slot| Place { slot, offset: 0 }).collect();
    *bytes = bytes.saturating_add(repeat.row_bytes.saturating_mul(repeat.turns - 1));
    (*program, *geometry, *scalars) = (kernel.program, kernel.geometry, kernel.scalars);
    // Even a state that the kernel never reads now lends it its buffer.
    plan.steps.iter_mut().for_each(|step| step.released.retain(|&slot| slot >= repeat.states));
    Some(plan)
}
