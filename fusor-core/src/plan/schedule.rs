//! Ordering the steps, and giving each result a buffer.
//!
//! In `x = &x * 2.0` nothing reads the old `x` afterwards, and the kernel reads each element just before
//! it writes there. So the result takes over the old buffer.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::builder::Lowered;
use super::facts::{Facts, Form};
use super::fuse::{Fusion, StorageChoice};
use super::{Action, Origin, Output, Place, Plan, Request, ScalarArgument, Step, lower};
use crate::ir::{Layout, Op, Reading, RowOp, Scope, Target, Task};
use crate::{Result, error};

/// Where a value can be read from.
#[derive(Clone)]
pub(super) struct Location {
    pub(super) slot: usize,
    pub(super) layout: Layout,
}

impl Location {
    /// The start of a dense value.
    fn place(&self, value: &Facts) -> Place {
        Place { slot: self.slot, offset: self.layout.offset * value.dtype.size() }
    }
}

/// A step whose row programs may still change.
#[derive(Default)]
struct Draft {
    level: usize,
    outputs: Vec<Output>,
    programs: Vec<Lowered>,
    task: Option<Action<Task>>,
}

impl Draft {
    fn bound_slots(&self) -> impl Iterator<Item = usize> {
        let places = self.task.iter().flat_map(|task| &task.buffers).map(|place| place.slot);
        self.programs.iter().flat_map(|program| program.slots.iter().copied()).chain(places)
    }
}

fn action(Lowered { program, geometry, slots, scalars }: Lowered) -> Action<Task> {
    let (bytes, buffers) =
        (program.bytes_moved(&geometry), slots.iter().map(|&slot| Place { slot, offset: 0 }));
    Action { work: Task::Rows(program, geometry), buffers: buffers.collect(), scalars, bytes }
}

pub(super) fn schedule(
    values: &[Facts],
    fusion: &Fusion,
    request: &Request,
    target: &Target,
) -> Result<Plan> {
    // For each slot, its size if a result may take its buffer over after the last read.
    let mut reusable = Vec::from_iter(
        request.buffers.iter().map(|buffer| buffer.may_overwrite.then_some(buffer.freed_bytes)),
    );
    let locations = locate(values, fusion, &mut reusable);
    // Step 0 runs nothing: it commits the reshapes of inputs.
    let mut drafts = vec![Draft { level: usize::MAX, ..Draft::default() }];
    drafts.extend(draft(values, fusion, &locations));
    drafts.sort_by_key(|draft| Reverse(draft.level));

    let (mut filled_by, mut last_use) = (vec![0; reusable.len()], vec![0; reusable.len()]);
    for (step, draft) in drafts.iter().enumerate() {
        draft.bound_slots().for_each(|slot| last_use[slot] = step);
        for output in &draft.outputs {
            if output.bytes as u64 > target.max_buffer_bytes {
                return Err(error::too_large(
                    "eval",
                    output.bytes as u128,
                    target.max_buffer_bytes.into(),
                    "bytes in one buffer",
                ));
            }
            (filled_by[output.slot], last_use[output.slot]) = (step, step);
            if let Origin::Copied(base) = output.origin {
                last_use[base.slot] = step;
            }
        }
    }

    let mut plan = Plan { steps: Vec::new(), slots: reusable.len(), unstored: Vec::new(), peak_bytes: 0 };
    for (step, mut draft) in drafts.into_iter().enumerate() {
        let spare_bytes =
            |slot: usize| reusable[slot].filter(|_| last_use[slot] == step && filled_by[slot] < step);
        (0..draft.outputs.len()).for_each(|output| reuse(&mut draft, output, spare_bytes));
        let actions = draft.programs.into_iter().map(action).chain(draft.task).collect();
        plan.steps.push(Step { outputs: draft.outputs, actions, commits: Vec::new(), released: Vec::new() });
    }
    last_use.iter().enumerate().for_each(|(slot, &step)| plan.steps[step].released.push(slot));
    for ((value, demand), location) in values.iter().zip(&fusion.demands).zip(&locations) {
        match (value.original, location) {
            (Some(id), Some(location)) if demand.storage != StorageChoice::Transient => {
                plan.steps[filled_by[location.slot]].commits.push((id, location.place(value)));
            }
            (Some(id), _) if demand.is_held && value.computes() => plan.unstored.push(id),
            _ => {}
        }
    }
    plan.steps.retain(|step| step.outputs.len() + step.commits.len() + step.released.len() > 0);
    plan.peak_bytes = peak_bytes(&plan.steps, reusable);
    Ok(plan)
}

/// Follows the bytes in use from step to step. `freed` has the size of each slot that nothing outlives.
fn peak_bytes(steps: &[Step<Task>], mut freed: Vec<Option<usize>>) -> usize {
    let (mut added, mut peak) = (0, 0);
    for step in steps {
        for output in &step.outputs {
            match output.origin {
                Origin::Reused(slot) => freed[slot] = None,
                Origin::Fresh | Origin::Copied(_) => added += output.bytes as isize,
            }
        }
        peak = peak.max(added);
        added -= step.released.iter().filter_map(|&slot| freed[slot]).sum::<usize>() as isize;
    }
    peak as usize
}

/// Finds where each value will be in memory, adding a slot for each result.
fn locate(values: &[Facts], fusion: &Fusion, reusable: &mut Vec<Option<usize>>) -> Vec<Option<Location>> {
    let mut locations: Vec<Option<Location>> = Vec::with_capacity(values.len());
    for (value, demand) in values.iter().zip(&fusion.demands) {
        let operand = || locations[value.operands[0]].as_ref();
        let contiguous =
            |slot, offset| Location { slot, layout: Layout { offset, ..Layout::contiguous(value.shape) } };
        let location = match (&value.form, demand.storage) {
            (&Form::Leaf { slot, layout, .. }, _) => Some(Location { slot, layout: layout.clone() }),
            (Form::View { map, .. }, StorageChoice::Transient) => {
                operand().map(|Location { slot, layout }| Location {
                    slot: *slot,
                    layout: layout.viewed(map, value.shape.len()),
                })
            }
            (_, StorageChoice::Transient) if value.len > 0 => None,
            (_, StorageChoice::Alias) => {
                operand().map(|operand| contiguous(operand.slot, operand.layout.offset))
            }
            _ => {
                reusable.push(Some(value.bytes()));
                Some(contiguous(reusable.len() - 1, 0))
            }
        };
        if let Some(location) = location.as_ref().filter(|_| demand.is_reachable) {
            reusable[location.slot] = None;
        }
        locations.push(location);
    }
    locations
}

fn draft(values: &[Facts], fusion: &Fusion, locations: &[Option<Location>]) -> Vec<Draft> {
    let location = |id: usize| locations[id].as_ref().expect("it is stored");
    let fresh =
        |id: usize| Output { slot: location(id).slot, bytes: values[id].bytes(), origin: Origin::Fresh };
    let (mut drafts, mut pieces) = (Vec::new(), FxHashMap::<usize, Vec<Lowered>>::default());
    for group in fusion.groups.iter().rev() {
        let program = lower::lower(values, fusion, locations, group);
        if let Some((whole, _)) = group.piece {
            pieces.entry(whole).or_default().push(program);
        } else {
            let outputs = group.stores.iter().map(|store| fresh(fusion.uses[store.read].value)).collect();
            drafts.push(Draft { level: group.level, outputs, programs: vec![program], task: None });
        }
    }
    for (id, value) in values.iter().enumerate() {
        let (Form::Op(op), StorageChoice::OwnTask(level)) = (&value.form, fusion.demands[id].storage) else {
            continue;
        };
        let mut outputs = Vec::from_iter((id..id + value.types.len()).map(fresh));
        let (mut bound, mut buffers, mut scalars) = (Vec::new(), Vec::new(), Vec::new());
        let mut bytes = outputs.iter().map(|output| output.bytes).sum();
        for (position, &id) in value.operands.iter().enumerate() {
            let operand = &values[id];
            match (op.reading(position), &operand.form) {
                (Reading::Fused, _) => {}
                (Reading::Argument, &Form::Splat(at)) => {
                    scalars.push(ScalarArgument { at, size: operand.dtype.size() })
                }
                (Reading::Base(_), _) if operand.len == 0 => {}
                (Reading::Base(result), _) => {
                    outputs[result].origin = Origin::Copied(location(id).place(operand));
                    bytes += operand.bytes();
                }
                (reading, _) => {
                    let Location { slot, layout } = location(id);
                    bound.push((&operand.types[0], layout));
                    // A task that takes strides takes its first element's position with them.
                    buffers.push(if reading == Reading::Strided {
                        Place { slot: *slot, offset: 0 }
                    } else {
                        location(id).place(operand)
                    });
                    match operand.len {
                        0 => outputs.push(fresh(id)),
                        len => bytes += len.min(layout.span(operand.shape).len()) * operand.dtype.size(),
                    }
                }
            }
        }
        buffers
            .extend(outputs[..value.types.len()].iter().map(|output| Place { slot: output.slot, offset: 0 }));
        let task = if let Op::Task(op) = op {
            Some(Action { work: op.task(&bound, value.types), buffers, scalars, bytes })
        } else {
            None
        };
        drafts.push(Draft { level, outputs, programs: pieces.remove(&id).unwrap_or_default(), task });
    }
    drafts
}

/// Has an output take over the buffer of an input that nothing reads afterwards, where that is sound.
fn reuse(draft: &mut Draft, position: usize, spare_bytes: impl Fn(usize) -> Option<usize>) {
    let is_spare = |slot: usize| spare_bytes(slot) == Some(draft.outputs[position].bytes);
    let is_unread = |base: Place| {
        let sharers = draft.outputs.iter().filter(|output| output.origin == Origin::Copied(base));
        sharers.count() == 1 && draft.bound_slots().all(|slot| slot != base.slot)
    };
    match (draft.outputs[position].origin, &draft.programs[..]) {
        (Origin::Copied(base), _) if is_spare(base.slot) && is_unread(base) => {
            draft.outputs[position].origin = Origin::Reused(base.slot)
        }
        (Origin::Fresh, [lowered]) => {
            let output = &draft.outputs[position];
            let written =
                lowered.slots.iter().position(|&slot| slot == output.slot).expect("its program stores it");
            let mut buffers = 0..lowered.slots.len();
            let Some(read) =
                buffers.find(|&read| is_spare(lowered.slots[read]) && can_overwrite(lowered, read, written))
            else {
                return;
            };
            let lowered = &mut draft.programs[0];
            draft.outputs[position].origin = Origin::Reused(lowered.slots[read]);
            for line in &mut lowered.program.body {
                if let RowOp::Load { buffer, .. } = &mut line.op
                    && *buffer == read
                {
                    *buffer = written;
                }
            }
            *lowered = lowered.compacted();
        }
        _ => {}
    }
}

/// Whether a program keeps the promise of `BufferUse::written` with these two buffers as one.
fn can_overwrite(Lowered { program, .. }: &Lowered, read: usize, written: usize) -> bool {
    let widest = if program.column_axes == 0 { Scope::Row } else { Scope::Element };
    let stores = || program.stores.iter().filter(|store| store.buffer == written);
    let is_in_step = |op: RowOp| match op {
        RowOp::Load { buffer, access, index } if buffer == read => {
            index.is_none() && stores().any(|store| store.access == access)
        }
        _ => true,
    };
    program.buffers[read].storage == program.buffers[written].storage
        && stores().all(|store| {
            store.scope == widest && program.body[store.value.index()].phase + 1 == program.phases()
        })
        && program.body.iter().all(|line| is_in_step(line.op))
}
