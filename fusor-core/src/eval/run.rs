//! Running a plan on the nodes of a walk.
//!
//! A step allocates before it launches, and commits its results to the graph afterwards, so a
//! failure at any point leaves every array with its value.

use std::sync::Arc;

use smallvec::SmallVec;

use super::walk::{Slot, Walk};
use crate::backend::{Binding, Launch};
use crate::device::Device;
use crate::graph::{Body, Node, Stored};
use crate::placement::Placement;
use crate::plan::{Action, Origin, Place, Plan};
use crate::pool::Buffer;
use crate::{Result, profile, transfer};

/// A buffer, and the byte where a slot starts in it.
type Filled = (Arc<Buffer>, usize);

/// The slots of a plan, each filled while it is in use.
struct Slots(SmallVec<[Option<Filled>; 8]>);

impl Slots {
    fn get(&self, Place { slot, offset }: Place) -> (&Arc<Buffer>, usize) {
        let (buffer, start) = self.0[slot].as_ref().expect("a plan uses a slot only while it is filled");
        (buffer, start + offset)
    }
}

/// A slot's buffer where the device can read it.
fn reachable(device: Device, slot: Slot) -> Result<Filled> {
    if device.is_cpu() || slot.buffer.placement() != Placement::Host {
        return Ok((slot.buffer, slot.start));
    }
    let uploaded = Buffer::new(device, slot.end - slot.start)?;
    transfer::copy_to(&uploaded, &slot.buffer, slot.start)?;
    Ok((Arc::new(uploaded), 0))
}

pub(super) fn run(plan: &Plan, walk: Walk) -> Result<()> {
    let Walk { device, entries, slots: inputs, literals, claim: _claim, .. } = walk;
    for &entry in &plan.recomputable {
        entries[entry].node.state().computed = true;
    }
    // Letting go of the other nodes has each buffer freed as soon as its last reader is stored.
    let commits = plan.steps.iter().flat_map(|step| &step.commits);
    let results: SmallVec<[Node; 4]> = commits.map(|commit| entries[commit.entry].node.clone()).collect();
    let mut results = results.into_iter();
    drop(entries);

    let mut slots = Slots(SmallVec::with_capacity(plan.slots));
    for input in inputs {
        slots.0.push(Some(reachable(device, input)?));
    }
    slots.0.resize(plan.slots, None);

    for step in &plan.steps {
        for output in &step.outputs {
            let buffer = match output.origin {
                Origin::Fresh => Arc::new(Buffer::new(device, output.bytes)?),
                Origin::Reused(slot) => slots.get(Place { slot, offset: 0 }).0.clone(),
                Origin::Copied(base) => {
                    let (copy, (source, offset)) = (Buffer::new(device, output.bytes)?, slots.get(base));
                    transfer::copy_to(&copy, source, offset)?;
                    Arc::new(copy)
                }
            };
            slots.0[output.slot] = Some((buffer, 0));
        }
        for action in &step.actions {
            launch(device, action, &slots, &literals)?;
        }
        for (commit, node) in step.commits.iter().zip(&mut results) {
            settle(&node, slots.get(Place { slot: commit.slot, offset: 0 }).0.clone());
        }
        for &slot in &step.released {
            slots.0[slot] = None;
        }
    }
    Ok(())
}

fn launch(device: Device, action: &Action, slots: &Slots, literals: &[u8]) -> Result<()> {
    let mut temporaries: SmallVec<[Buffer; 2]> = SmallVec::new();
    for &bytes in action.prepared.scratch() {
        temporaries.push(Buffer::new(device, bytes)?);
    }
    let scratch: SmallVec<[Binding; 2]> = temporaries.iter().map(|buffer| buffer.binding(0)).collect();
    let places = action.buffers.iter().map(|&place| slots.get(place));
    let buffers: SmallVec<[Binding; 8]> = places.map(|(buffer, offset)| buffer.binding(offset)).collect();
    let scalars: SmallVec<[u64; 16]> = action.scalars.iter().map(|scalar| scalar.read(literals)).collect();

    let launch = Launch { buffers: &buffers, scratch: &scratch, scalars: &scalars };
    // SAFETY: the plan's addresses come from the layouts of the nodes in these buffers. What it
    // writes is fresh, or is an input that nothing outside this claimed walk can reach.
    profile::observe(device, || action.name(), action.bytes, || unsafe { action.prepared.launch(launch) })
}

/// Makes a pending node a stored one.
fn settle(node: &Node, buffer: Arc<Buffer>) {
    let mut state = node.state();
    state.backlog = state.backlog.settled(buffer.size());
    let stored = Stored::whole(buffer, node.shape());
    let recipe = std::mem::replace(&mut state.body, Body::Stored(stored));
    drop(state);
    drop(recipe);
}
