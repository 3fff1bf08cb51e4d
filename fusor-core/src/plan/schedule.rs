//! Ordering the steps, and giving each result a buffer.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::builder::Lowered;
use super::compile::{Work, compile_all};
use super::fuse::{Fusion, StorageChoice};
use super::vertex::{Form, Vertex};
use super::{Commit, Origin, Output, Place, Plan, Step, heavy, lower};
use crate::Result;
use crate::eval::walk::Walk;
use crate::graph::Op;
use crate::ir::{Layout, RowOp, Scope};

/// Where a vertex can be read from.
#[derive(Clone)]
pub(super) struct Location {
    pub(super) slot: usize,
    pub(super) layout: Layout,
}

impl Location {
    /// The start of a dense vertex.
    pub(super) fn place(&self, vertex: &Vertex) -> Place {
        Place { slot: self.slot, offset: self.layout.offset * vertex.dtype.size() }
    }
}

/// A step that is not compiled yet.
struct Draft {
    level: usize,
    outputs: Vec<Output>,
    works: Vec<Work>,
}

pub(super) fn schedule(walk: &Walk, vertices: &[Vertex], fusion: &Fusion) -> Result<Plan> {
    // For each slot, its size if a result may take its buffer over after the last read.
    let reusable = walk.slots.iter().map(|slot| slot.is_reusable(walk.device).then(|| slot.buffer.size()));
    let mut reusable: Vec<Option<usize>> = reusable.collect();
    let locations = locate(vertices, fusion, &mut reusable);
    let mut drafts = draft(vertices, fusion, &locations);
    drafts.sort_by_key(|draft| Reverse(draft.level));

    // Step 0 runs nothing: it commits the reshapes of what is stored already.
    let (mut filled_by, mut last_use) = (vec![0; reusable.len()], vec![0; reusable.len()]);
    for (step, draft) in (1..).zip(&drafts) {
        draft.works.iter().flat_map(Work::places).for_each(|place| last_use[place.slot] = step);
        for output in &draft.outputs {
            walk.device.check_fits("eval", output.bytes)?;
            (filled_by[output.slot], last_use[output.slot]) = (step, step);
            if let Origin::Copied(base) = output.origin {
                last_use[base.slot] = step;
            }
        }
    }

    for (step, draft) in (1..).zip(&mut drafts) {
        let spare_bytes =
            |slot: usize| reusable[slot].filter(|_| last_use[slot] == step && filled_by[slot] < step);
        draft.outputs.iter_mut().for_each(|output| reuse(output, &mut draft.works, spare_bytes));
    }
    let counts: Vec<usize> = drafts.iter().map(|draft| draft.works.len()).collect();
    let works = drafts.iter_mut().flat_map(|draft| std::mem::take(&mut draft.works)).collect();
    let mut actions = compile_all(walk.device, works)?.into_iter();
    let mut steps = vec![Step::default()];
    for (Draft { outputs, .. }, count) in drafts.into_iter().zip(counts) {
        steps.push(Step { outputs, actions: actions.by_ref().take(count).collect(), ..Step::default() });
    }
    for (slot, &step) in last_use.iter().enumerate() {
        steps[step].released.push(slot);
    }
    let mut recomputable = Vec::new();
    for (entry, demand) in fusion.demands.iter().enumerate() {
        match &locations[entry] {
            &Some(Location { slot, .. }) if demand.storage != StorageChoice::Transient => {
                steps[filled_by[slot]].commits.push(Commit { entry, slot });
            }
            _ if demand.is_held && vertices[entry].computes() => recomputable.push(entry),
            _ => {}
        }
    }
    Ok(Plan { steps, slots: reusable.len(), recomputable })
}

/// Finds where each vertex will be in memory, adding a slot for each result.
fn locate(vertices: &[Vertex], fusion: &Fusion, reusable: &mut Vec<Option<usize>>) -> Vec<Option<Location>> {
    let mut locations: Vec<Option<Location>> = Vec::with_capacity(vertices.len());
    for (vertex, demand) in vertices.iter().zip(&fusion.demands) {
        let input = || locations[vertex.inputs[0]].as_ref();
        let contiguous = |slot| Location { slot, layout: Layout::contiguous(&vertex.shape) };
        let location = match (&vertex.form, demand.storage) {
            (Form::Leaf { slot, layout, .. }, _) => Some(Location { slot: *slot, layout: layout.clone() }),
            (Form::View { map, .. }, StorageChoice::Transient) => input().map(|input| Location {
                slot: input.slot,
                layout: input.layout.viewed(map, vertex.shape.len()),
            }),
            (_, StorageChoice::Transient) => None,
            (_, StorageChoice::Alias) => input().map(|input| contiguous(input.slot)),
            (_, StorageChoice::Stored | StorageChoice::Heavy(_)) => {
                reusable.push(Some(vertex.bytes()));
                Some(contiguous(reusable.len() - 1))
            }
        };
        if let Some(location) = &location
            && demand.is_reachable
        {
            reusable[location.slot] = None;
        }
        locations.push(location);
    }
    locations
}

fn draft(vertices: &[Vertex], fusion: &Fusion, locations: &[Option<Location>]) -> Vec<Draft> {
    let located = |index: usize| (&vertices[index], locations[index].as_ref().expect("it is stored"));
    let output =
        |index: usize, origin| Output { slot: located(index).1.slot, bytes: vertices[index].bytes(), origin };
    let mut drafts = Vec::new();
    let mut pieces: FxHashMap<usize, Vec<Work>> = FxHashMap::default();
    for group in fusion.groups.iter().rev() {
        let work = Work::Rows(lower::lower(vertices, fusion, locations, group));
        if let Some((whole, _)) = group.piece {
            pieces.entry(whole).or_default().push(work);
        } else {
            let outputs =
                group.targets.iter().map(|target| output(fusion.uses[target.value].vertex, Origin::Fresh));
            drafts.push(Draft { level: group.level, outputs: outputs.collect(), works: vec![work] });
        }
    }
    for (index, vertex) in vertices.iter().enumerate() {
        let (Form::Op(kind), StorageChoice::Heavy(level)) = (&vertex.form, fusion.demands[index].storage)
        else {
            continue;
        };
        let base = match kind {
            Op::Assemble(regions) => vertex.inputs.get(regions.len()),
            Op::ScatterAdd { .. } => vertex.inputs.last(),
            _ => None,
        };
        let origin = base
            .map(|&base| located(base))
            .map_or(Origin::Fresh, |(base, at)| Origin::Copied(at.place(base)));
        let output = output(index, origin);
        let works = pieces.remove(&index).unwrap_or_else(|| {
            let inputs: Vec<_> = vertex.inputs.iter().map(|&input| located(input)).collect();
            let (task, mut places) = heavy::task(kind, vertex, &inputs);
            let read = inputs
                .iter()
                .map(|(input, at)| input.len.min(at.layout.span(&input.shape).len()) * input.dtype.size());
            places.push(Place { slot: output.slot, offset: 0 });
            vec![Work::Heavy(task, places, read.sum::<usize>() + output.bytes)]
        });
        drafts.push(Draft { level, outputs: vec![output], works });
    }
    drafts
}

/// Has an output take over the buffer of an input that nothing reads afterwards, where that is sound.
fn reuse(output: &mut Output, works: &mut [Work], spare_bytes: impl Fn(usize) -> Option<usize>) {
    let is_spare = |slot: usize| spare_bytes(slot) == Some(output.bytes);
    match (output.origin, works) {
        (Origin::Copied(base), works)
            if is_spare(base.slot) && !works.iter().any(|work| work.binds(base.slot)) =>
        {
            output.origin = Origin::Reused(base.slot);
        }
        (Origin::Fresh, [Work::Rows(lowered)]) => {
            let written =
                lowered.slots.iter().position(|&slot| slot == output.slot).expect("its program stores it");
            let mut buffers = 0..lowered.slots.len();
            let Some(read) =
                buffers.find(|&read| is_spare(lowered.slots[read]) && can_overwrite(lowered, read, written))
            else {
                return;
            };
            output.origin = Origin::Reused(lowered.slots[read]);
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
