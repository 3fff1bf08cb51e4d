//! Running a plan on the nodes of a walk.
//!
//! A step allocates before it launches, and commits its results to the graph afterwards, so a
//! failure at any point leaves every array with its value.

use std::sync::Arc;

use smallvec::SmallVec;

use super::walk::{Slot, Walk};
use crate::Result;
use crate::graph::{Body, Node, Stored, transfer};
use crate::ir::Placement;
use crate::plan::{Action, Origin, Place, Plan};
use crate::runtime::{Binding, Buffer, Device, Launch, profile};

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

pub(super) fn run(plan: &Plan, walk: &mut Walk) -> Result<()> {
    let device = walk.device;
    for &entry in &plan.recomputable {
        walk.entries[entry].node.state().computed = true;
    }
    // Letting go of the other nodes has each buffer freed as soon as its last reader is stored.
    let mut results: SmallVec<[Node; 4]> = SmallVec::new();
    for commit in plan.steps.iter().rev().flat_map(|step| step.commits.iter().rev()) {
        results.push(walk.entries[commit.entry].node.clone());
    }
    walk.entries.clear();

    let mut slots = Slots(SmallVec::new());
    for input in walk.slots.drain(..) {
        slots.0.push(Some(reachable(device, input)?));
    }
    (slots.0.len()..plan.slots).for_each(|_| slots.0.push(None));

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
            launch(device, action, &slots, &walk.literals)?;
        }
        for commit in &step.commits {
            let node = results.pop().expect("each commit has its node");
            settle(&node, slots.get(Place { slot: commit.slot, offset: 0 }).0.clone());
        }
        for &slot in &step.released {
            slots.0[slot] = None;
        }
    }
    Ok(())
}

fn launch(device: Device, action: &Action, slots: &Slots, literals: &[u8]) -> Result<()> {
    // Pushing, unlike collecting, builds these where they stay, which shows in a launch of a microsecond.
    let mut temporaries: SmallVec<[Buffer; 2]> = SmallVec::new();
    for &bytes in action.prepared.scratch() {
        temporaries.push(Buffer::new(device, bytes)?);
    }
    let mut bindings: SmallVec<[Binding; 10]> = SmallVec::new();
    for &place in &action.buffers {
        let (buffer, offset) = slots.get(place);
        bindings.push(buffer.binding(offset));
    }
    temporaries.iter().for_each(|buffer| bindings.push(buffer.binding(0)));
    let (buffers, scratch) = bindings.split_at(action.buffers.len());
    let mut scalars: SmallVec<[u64; 16]> = SmallVec::new();
    action.scalars.iter().for_each(|scalar| scalars.push(scalar.read(literals)));

    let launch = Launch { buffers, scratch, scalars: &scalars };
    // SAFETY: the plan's addresses come from the layouts of the nodes in these buffers. What it
    // writes is fresh, or is an input that nothing outside this claimed walk can reach.
    profile::observe(device, || action.name(), action.bytes, || unsafe { action.prepared.launch(launch) })
}

/// Makes a pending node a stored one.
fn settle(node: &Node, buffer: Arc<Buffer>) {
    let mut state = node.state();
    (state.backlog, state.height) = (state.backlog.settled(buffer.size()), 0);
    let stored = Stored::whole(buffer, node.shape());
    let recipe = std::mem::replace(&mut state.body, Body::Stored(stored));
    drop(state);
    drop(recipe);
}
