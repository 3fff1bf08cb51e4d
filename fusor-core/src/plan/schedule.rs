//! Giving each result a buffer, and each kernel a step.
//!
//! In `x = &x * 2.0` nothing reads the old `x` afterwards, so the result takes over its buffer. A step
//! allocates before it launches, and commits its results afterwards. A buffer is written over only in a
//! step whose commits leave no pending node that reads it. So whichever step fails, every array still has
//! its value. An update in place that takes several kernels is therefore one step.

use super::alias::{Accesses, can_overwrite};
use super::builder::Lowered;
use super::facts::{Facts, Form};
use super::fuse::{Fusion, StorageChoice};
use super::joining::{Candidate, Joined, SlotUse};
use super::locate::Locations;
use super::needs::{Commit, FOR_GOOD, needed_until};
use super::order::{Footing, Weight, order};
use super::{
    Action, Origin, Output, Place, Plan, Purpose, Request, ScalarArgument, Step, chain, lower, products,
};
use crate::ir::{Function, Op, Products, Reading, RowOp, Storage, Target, Task, ValueId};
use crate::{Result, error};

/// A launch whose buffers may still change.
struct Draft {
    footing: Footing,
    work: Work,
    /// The value that it is known by.
    result: ValueId,
}

enum Work {
    Rows(usize, Lowered),
    Task(Action<Task>),
}

/// The life of a slot, by the numbers of the launches. Those count from 1.
#[derive(Clone, Copy, Default)]
struct Life {
    bytes: usize,
    /// Whether a result may take its buffer over, once nothing needs it.
    is_ours: bool,
    /// What it starts as a copy of, and for an update the value that it holds.
    base: Option<(Place, ValueId)>,
    first_write: usize,
    last_write: usize,
    last_use: usize,
    /// The launch after which no pending node reads it.
    needed_until: usize,
}

struct Scheduler<'a> {
    function: &'a Function,
    request: &'a Request,
    values: &'a [Facts<'a>],
    locations: &'a Locations,
    /// The values whose nodes get their buffers, each with its number in the function that was asked for.
    commits: Vec<(ValueId, ValueId)>,
    lives: Vec<Life>,
}

pub(super) fn schedule(
    function: &Function,
    values: &[Facts],
    fusion: &Fusion,
    request: &Request,
    target: &Target,
) -> Result<Plan> {
    let locations = &Locations::new(values, fusion, request);
    let mut lives = Vec::from_iter(locations.slots.iter().map(|slot| Life {
        bytes: slot.bytes,
        is_ours: true,
        ..Life::default()
    }));
    lives.iter_mut().zip(&request.buffers).for_each(|(life, buffer)| life.is_ours = buffer.may_overwrite);
    if let Some(life) =
        lives[request.buffers.len()..].iter().find(|life| life.bytes as u64 > target.max_buffer_bytes)
    {
        let limit = target.max_buffer_bytes.into();
        return Err(error::too_large("eval", life.bytes as u128, limit, "bytes in one buffer"));
    }
    let (mut commits, mut unstored) = (Vec::new(), Vec::new());
    for (id, (value, demand)) in values.iter().zip(&fusion.demands).enumerate() {
        match (value.note.original, demand.storage) {
            (Some(original), StorageChoice::Transient) => {
                unstored.extend((demand.is_held && demand.is_computed_whole).then_some(original))
            }
            (Some(original), _) => commits.push((id, original)),
            (None, _) => {}
        }
    }
    let is_kept =
        |&(id, _): &(ValueId, ValueId)| values[id].hold.was_computed || request.purpose == Purpose::Cut;
    let mut uses_room = commits.iter().any(is_kept);
    let mut scheduler = Scheduler { function, request, values, locations, commits, lives };
    let drafts = scheduler.drafts(fusion);
    let mut drafts = scheduler.in_order(drafts, fusion);
    let is_product = |draft: &Draft| matches!(&draft.work, Work::Task(own) if matches!(own.work, Task::Matmul(_) | Task::Contract(_)));
    if target.products != Products::Plain && drafts.len() > 1 && drafts.iter().any(is_product) {
        drafts = scheduler
            .joined(drafts, fusion, |launches, slots| products::contractions(launches, slots, target));
    }
    if let Some(tiles) = target.tiles
        && drafts.len() > 1
        && (request.room > 0 || request.purpose == Purpose::Chunk)
    {
        let launches = drafts.len();
        drafts =
            scheduler.joined(drafts, fusion, |launches, slots| chain::chains(launches, slots, tiles, target));
        uses_room |= drafts.len() < launches;
    }
    let steps = scheduler.steps(drafts, &Accesses::new(fusion, locations));
    Ok(Plan {
        peak_bytes: scheduler.peak_bytes(&steps),
        steps,
        slots: scheduler.lives.len(),
        unstored,
        uses_room,
    })
}

impl Scheduler<'_> {
    fn drafts(&mut self, fusion: &Fusion) -> Vec<Draft> {
        let (values, locations, mut drafts) = (self.values, self.locations, Vec::new());
        for (number, group) in fusion.groups.iter().enumerate() {
            let lowered = lower::lower(values, fusion, locations, group);
            let result =
                group.stores.iter().map(|store| fusion.uses[store.read].value).max().expect("it stores");
            let mut footing =
                Footing { level: group.level, position: fusion.positions[result], ..Footing::default() };
            for (buffer, &slot) in lowered.slots.iter().enumerate() {
                let loads = |op: RowOp| matches!(op, RowOp::Load { buffer: loaded, .. } if loaded == buffer);
                footing.writes.extend(lowered.program.buffers[buffer].written.then_some(slot));
                footing.reads.extend(lowered.program.body.iter().any(|line| loads(line.op)).then_some(slot));
            }
            drafts.push(Draft { footing, work: Work::Rows(number, lowered), result });
        }
        for (id, value) in values.iter().enumerate() {
            match (&value.form, fusion.demands[id].storage, value.base()) {
                (Form::Op(Op::Task(_)), StorageChoice::OwnStep(level), _) => {
                    drafts.push(self.task(id, level))
                }
                (_, StorageChoice::OwnStep(_), Some(base)) => {
                    self.lives[locations[id].slot].base = Some((locations[base].place(&values[base]), id))
                }
                _ => {}
            }
        }
        for Draft { footing: Footing { reads, writes, .. }, .. } in &mut drafts {
            reads.extend(writes.iter().filter_map(|&slot| Some(self.lives[slot].base?.0.slot)));
            reads.sort_unstable();
            reads.dedup();
        }
        drafts
    }

    fn task(&mut self, id: ValueId, level: usize) -> Draft {
        let (value, locations) = (&self.values[id], self.locations);
        let Form::Op(op @ Op::Task(task)) = value.form else { unreachable!("it is a task") };
        let results = id..id + value.types.len();
        let writes = Vec::from_iter(results.clone().map(|result| locations[result].slot));
        let mut footing = Footing { level, position: id, reads: Vec::new(), writes: writes.clone() };
        let (mut bound, mut buffers, mut scalars) = (Vec::new(), Vec::new(), Vec::new());
        let mut bytes = results.map(|result| self.values[result].bytes()).sum();
        for (position, &read) in value.operands.iter().enumerate() {
            let operand = &self.values[read];
            bound.push(None);
            match (op.reading(position), &operand.form) {
                (Reading::Argument | Reading::AsItIs, &Form::Splat(at)) => {
                    scalars.push(ScalarArgument { at, size: operand.dtype.size() })
                }
                (Reading::Base(_), _) if operand.len == 0 => {}
                (Reading::Base(result), _) => {
                    self.lives[writes[result]].base = Some((locations[read].place(operand), id));
                    bytes += operand.bytes();
                }
                (reading, _) => {
                    let location = &locations[read];
                    bound[position] = Some((&operand.types[0], &location.layout));
                    // A task that takes strides takes its first element's position with them.
                    let place = location.place(operand);
                    buffers.push(if matches!(reading, Reading::Strided | Reading::AsItIs) {
                        Place { offset: 0, ..place }
                    } else {
                        place
                    });
                    if operand.len == 0 {
                        footing.writes.push(place.slot);
                    } else {
                        footing.reads.push(place.slot);
                        bytes +=
                            operand.len.min(location.layout.span(operand.shape).len()) * operand.dtype.size();
                    }
                }
            }
        }
        buffers.extend(writes.iter().map(|&slot| Place { slot, offset: 0 }));
        Draft {
            footing,
            work: Work::Task(Action::new(task.task(&bound, value.types), buffers, scalars, bytes)),
            result: id,
        }
    }

    /// Finds how long pending nodes need each slot, given when each is complete.
    fn note_needs(&mut self) -> Vec<usize> {
        let mut committed = vec![None; self.request.holds.len()];
        for &(id, original) in &self.commits {
            let Life { last_write, last_use, .. } = self.lives[self.locations[id].slot];
            committed[original] = Some(Commit { after: last_write, last_use });
        }
        let needed = needed_until(self.function, self.request, &mut committed);
        self.commits.retain(|&(_, original)| committed[original].is_some());
        let inputs =
            (0..self.request.inputs.len()).filter(|&id| matches!(self.values[id].form, Form::Leaf { .. }));
        let inputs = inputs.map(|id| (id, committed[id].map_or(needed[id], |commit| commit.after)));
        for (id, until) in inputs.chain(self.commits.iter().map(|&(id, original)| (id, needed[original]))) {
            let life = &mut self.lives[self.locations[id].slot];
            life.needed_until = life.needed_until.max(until);
        }
        needed
    }

    fn in_order(&mut self, drafts: Vec<Draft>, fusion: &Fusion) -> Vec<Draft> {
        self.note_needs();
        let weight = |life: &Life| Weight {
            bytes: life.bytes,
            is_freed: life.needed_until != FOR_GOOD,
            over: life.base.and_then(|(base, id)| match fusion.demands[id].storage {
                StorageChoice::OwnStep(level) if self.lives[base.slot].needed_until != FOR_GOOD => {
                    Some((base.slot, level))
                }
                _ => None,
            }),
        };
        let (footings, rest): (Vec<_>, Vec<_>) =
            drafts.into_iter().map(|draft| (draft.footing, (draft.work, draft.result))).unzip();
        let order = order(&footings, &Vec::from_iter(self.lives.iter().map(weight)));
        let mut drafts = Vec::from_iter(
            footings
                .into_iter()
                .zip(rest)
                .map(|(footing, (work, result))| Some(Draft { footing, work, result })),
        );
        let drafts = Vec::from_iter(order.into_iter().filter_map(|step| drafts[step].take()));
        self.note_launches(&drafts);
        drafts
    }

    fn note_launches(&mut self, drafts: &[Draft]) {
        self.lives.iter_mut().for_each(|life| (life.first_write, life.last_write, life.last_use) = (0, 0, 0));
        for (draft, launch) in drafts.iter().zip(1..) {
            draft.footing.reads.iter().for_each(|&slot| self.lives[slot].last_use = launch);
            for &slot in &draft.footing.writes {
                let life = &mut self.lives[slot];
                let first_write = if life.first_write == 0 { launch } else { life.first_write };
                *life = Life { first_write, last_write: launch, last_use: launch, ..*life };
            }
        }
    }

    /// With the launches that `join` finds put in the place of their parts.
    fn joined(
        &mut self,
        drafts: Vec<Draft>,
        fusion: &Fusion,
        join: impl FnOnce(&[Candidate], &[SlotUse]) -> Vec<Joined>,
    ) -> Vec<Draft> {
        // What is needed for how long will change with the launches' numbers.
        let before = (self.lives.clone(), self.commits.clone());
        self.note_needs();
        let slots =
            Vec::from_iter(self.lives.iter().zip(&self.locations.slots).map(|(life, slot)| SlotUse {
                bytes: life.bytes,
                until: life.last_use.max(life.needed_until),
                array:
                    slot.array.map(|id| (self.values[id].shape.into(), Storage::of(self.values[id].dtype))),
            }));
        (self.lives, self.commits) = before;
        let candidates = Vec::from_iter(drafts.iter().map(|Draft { footing, work, .. }| Candidate {
            footing,
            rows: if let Work::Rows(group, lowered) = work {
                Some((lowered, &fusion.groups[*group].extents[..]))
            } else {
                None
            },
            task: if let Work::Task(action) = work { Some(action) } else { None },
            has_base: footing.writes.iter().any(|&slot| self.lives[slot].base.is_some()),
        }));
        let joined = join(&candidates, &slots);
        let mut drafts = Vec::from_iter(drafts.into_iter().map(Some));
        for Joined { launches, action, footing, fields } in joined {
            let members = Vec::from_iter(launches.iter().filter_map(|&launch| drafts[launch].take()));
            let result = members[members.len() - 1].result;
            drafts[launches[launches.len() - 1]] = Some(Draft { footing, work: Work::Task(action), result });
            self.commits.retain(|&(id, _)| !fields.contains(&self.locations[id].slot));
            fields.into_iter().for_each(|slot| self.lives[slot] = Life::default());
        }
        let drafts = Vec::from_iter(drafts.into_iter().flatten());
        self.note_launches(&drafts);
        drafts
    }

    fn steps(&mut self, mut drafts: Vec<Draft>, accesses: &Accesses) -> Vec<Step<Task>> {
        let needed = self.note_needs();
        // The first runs nothing: it commits the reshapes of inputs.
        let (mut steps, mut step_of) = (vec![Step::default()], vec![0]);
        // The last launch of each step.
        let mut ends = vec![0];
        for launch in 1..=drafts.len() {
            if launch > ends[ends.len() - 1] {
                steps.push(Step::default());
                ends.push(launch);
            }
            let (step, end) = (steps.len() - 1, ends.last_mut().expect("it is not empty"));
            step_of.push(step);
            let mut copies = Vec::new();
            for slot in drafts[launch - 1].footing.writes.clone() {
                if self.lives[slot].first_write != launch {
                    continue;
                }
                let taken = match self.lives[slot].base {
                    Some(_) => self.take_base(slot, &mut drafts, end, accesses),
                    None => self.take_input(slot, &mut drafts[launch - 1], *end),
                };
                copies
                    .extend(self.lives[slot].base.filter(|_| taken.is_none()).map(|(base, _)| (base, slot)));
                // A step of several launches allocates at its start, so it recycles its own buffers.
                let is_done = |&old: &usize| {
                    let Life { last_use, .. } = self.lives[old];
                    last_use < launch && step_of[last_use] == step && self.is_spare(old, slot, *end)
                };
                let taken = taken.or_else(|| {
                    (0..self.lives.len()).filter(|_| !steps[step].actions.is_empty()).find(is_done)
                });
                taken.iter().for_each(|&old| self.lives[old].is_ours = false);
                let origin = taken.map_or(Origin::Fresh, Origin::Reused);
                steps[step].outputs.push(Output { slot, bytes: self.lives[slot].bytes, origin });
            }
            steps[step].actions.push(Action { copies, ..self.action(&drafts[launch - 1]) });
        }
        self.lives
            .iter()
            .enumerate()
            .for_each(|(slot, life)| steps[step_of[life.last_use]].released.push(slot));
        for &(id, original) in &self.commits {
            let (location, is_input) = (&self.locations[id], original < self.request.inputs.len());
            let step = step_of[self.lives[location.slot].last_write];
            if is_input || needed[original] > ends[step] {
                steps[step].commits.push((original, location.place(&self.values[id])));
            }
        }
        steps.retain(|step| step.actions.len() + step.commits.len() + step.released.len() > 0);
        steps
    }

    /// Whether `slot` could take the buffer of `old` in the step that ends with the launch `end`.
    fn is_spare(&self, old: usize, slot: usize, end: usize) -> bool {
        let Life { is_ours, bytes, needed_until, .. } = self.lives[old];
        is_ours && bytes == self.lives[slot].bytes && needed_until <= end
    }

    /// The slot of the base of `slot`, if it can be written over. That may move the `end` of the step.
    fn take_base(
        &self,
        slot: usize,
        drafts: &mut [Draft],
        end: &mut usize,
        accesses: &Accesses,
    ) -> Option<usize> {
        let (Life { first_write, .. }, (Place { slot: base, .. }, id)) =
            (self.lives[slot], self.lives[slot].base?);
        let Life { last_use, needed_until, .. } = self.lives[base];
        if let Work::Task(task) = &drafts[first_write - 1].work {
            let starts_from_base =
                |&&other: &&usize| self.lives[other].base.is_some_and(|(place, _)| place.slot == base);
            let is_alone = drafts[first_write - 1].footing.writes.iter().filter(starts_from_base).count()
                == 1
                && task.buffers.iter().all(|place| place.slot != base);
            return (is_alone && last_use == first_write && self.is_spare(base, slot, *end)).then_some(base);
        }
        let last = (*end).max(last_use).max(needed_until);
        let during = drafts.get_mut(first_write - 1..last).filter(|_| self.is_spare(base, slot, last))?;
        let group = |draft: &Draft| match draft.work {
            Work::Rows(group, _) => Some(group),
            Work::Task(_) => None,
        };
        let groups: Vec<usize> = during.iter().map(group).collect::<Option<_>>()?;
        let reading = &mut during[..=last_use - first_write];
        let is_copied = |&other: &usize| {
            other != slot && self.lives[other].base.is_some_and(|(place, _)| place.slot == base)
        };
        let is_in_the_way = |Draft { footing, .. }: &Draft| {
            footing.reads.contains(&slot) || footing.writes.iter().any(is_copied)
        };
        if reading.iter().any(is_in_the_way)
            || !accesses.can_update(&groups[..reading.len()], base, slot, self.values[id].shape)
        {
            return None;
        }
        for draft in reading {
            if let Work::Rows(_, lowered) = &mut draft.work {
                lowered.merge_buffers(base, slot);
            }
        }
        *end = last;
        Some(base)
    }

    /// A slot that the one kernel that writes `slot` reads last, and can write over.
    fn take_input(&self, slot: usize, draft: &mut Draft, end: usize) -> Option<usize> {
        let (Work::Rows(_, lowered), Life { first_write, last_write, .. }) =
            (&mut draft.work, self.lives[slot])
        else {
            return None;
        };
        let written =
            lowered.slots.iter().position(|&own| own == slot).filter(|_| first_write == last_write)?;
        let is_base = |old: usize| {
            draft
                .footing
                .writes
                .iter()
                .any(|&own| self.lives[own].base.is_some_and(|base| base.0.slot == old))
        };
        let is_free = |&(read, &old): &(usize, &usize)| {
            let life = self.lives[old];
            life.last_use == first_write
                && life.last_write < first_write
                && self.is_spare(old, slot, end)
                && !is_base(old)
                && can_overwrite(lowered, read, written)
        };
        let (_, &old) = lowered.slots.iter().enumerate().find(is_free)?;
        lowered.merge_buffers(old, slot);
        Some(old)
    }

    fn action(&self, draft: &Draft) -> Action<Task> {
        let action = match &draft.work {
            Work::Task(action) => action.clone(),
            Work::Rows(_, Lowered { program, geometry, slots, scalars, drifts }) => {
                let buffers = slots.iter().map(|&slot| Place { slot, offset: 0 }).collect();
                let task = Task::Rows(program.clone(), geometry.clone());
                Action {
                    drifts: drifts.clone(),
                    ..Action::new(task, buffers, scalars.clone(), program.bytes_moved(geometry))
                }
            }
        };
        let named = |id: ValueId| self.values[id].note.original;
        let whole = self.values[draft.result].piece_of.and_then(|(whole, _)| named(whole));
        // A copy that a pass has added is from the line of what it copies.
        let copied = std::iter::successors(Some(draft.result), |&id| {
            self.values[id].operands.first().copied().filter(|_| self.values[id].note.original.is_none())
        });
        let site = copied.into_iter().find_map(|id| self.values[id].note.site);
        Action { result: whole.or_else(|| (draft.result..self.values.len()).find_map(named)), site, ..action }
    }

    /// Follows the bytes in use from step to step.
    fn peak_bytes(&self, steps: &[Step<Task>]) -> usize {
        let mut freed = Vec::from_iter(
            self.lives.iter().map(|life| if life.needed_until == FOR_GOOD { 0 } else { life.bytes }),
        );
        let (mut added, mut peak) = (0, 0);
        for step in steps {
            for output in &step.outputs {
                match output.origin {
                    Origin::Reused(slot) => freed[slot] = 0,
                    Origin::Fresh => added += output.bytes as isize,
                }
            }
            peak = peak.max(added);
            added -= step.released.iter().map(|&slot| freed[slot]).sum::<usize>() as isize;
        }
        peak as usize
    }
}
