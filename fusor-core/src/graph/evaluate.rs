//! Evaluation: walk the pending graph, find its plan, run it, and store the results in their nodes.

use std::sync::Arc;

use smallvec::SmallVec;

use super::claim::Claim;
use super::node::Node;
use super::pins::{self, Holders};
use super::tape::{Tape, with_tape};
use super::{flush, trace, varying};
use crate::plan::{Parameters, Purpose, plan};
use crate::runtime::{Arguments, Device, Executable, profile};
use crate::{Error, Result, error};

/// Slices may be held by results, so it can take two rounds to free an array of both.
const RELEASES: usize = 2;
/// The most pending nodes that are planned together. The planner takes some kilobytes for each.
const LONGEST_WALK: usize = 1 << 15;

/// Starts computing every pending one of `roots` in one plan, and does not wait for a GPU. Traced ones are left.
///
/// # Errors
/// If a root is on another device, or the device fails. What was not computed stays pending.
pub fn evaluate(device: Device, roots: &[&Node]) -> Result<()> {
    roots.iter().try_for_each(|root| device.check_same("resolve_batch", root.device()))?;
    if roots.iter().any(|root| root.height() > 0 && !root.is_traced()) {
        flush::catch_up();
    }
    let allocated = evaluate_for(Purpose::Read, device, roots)?;
    if let Some(bytes) = allocated {
        with_tape(Tape::tidy);
        pins::note_allocation(device, bytes);
    }
    Ok(())
}

/// Gives the bytes that it added at most, unless nothing was pending.
pub(super) fn evaluate_for(purpose: Purpose, device: Device, roots: &[&Node]) -> Result<Option<usize>> {
    evaluate_by(device, roots, purpose, false)
}

/// The same, for work whose sizes may be [`varying`].
pub(super) fn evaluate_by(
    device: Device,
    roots: &[&Node],
    purpose: Purpose,
    is_varying: bool,
) -> Result<Option<usize>> {
    let (mut room, mut releases, mut companions) = (device.room(), 0, Vec::new());
    let mut is_cleared = false;
    loop {
        let mut walk = match &companions[..] {
            [] => Claim::of_pending(device, roots, purpose),
            more => Claim::of_pending(device, &Vec::from_iter(roots.iter().copied().chain(more)), purpose),
        };
        if walk.entries.is_empty() {
            return Ok(None);
        }
        if walk.computed.len() > LONGEST_WALK && !std::mem::replace(&mut is_cleared, true) {
            flush::clear_backlog(walk)?;
            continue;
        }
        if !walk.updates.is_empty() && releases < RELEASES {
            walk = match Holders::of(walk) {
                Err(walk) => walk,
                Ok(mut holders) => {
                    let later = std::mem::take(&mut holders.later);
                    releases = if holders.release() { releases + 1 } else { RELEASES };
                    // Their own updates must start no search, which could find these roots.
                    companions = if releases == RELEASES { later } else { Vec::new() };
                    continue;
                }
            };
        }
        let mut parameters = Parameters::new();
        walk.extend_key(room);
        let of_class = if is_varying { varying::executable_of_class(&mut walk, room) } else { None };
        let executable = match of_class.unwrap_or_else(|| executable(&walk, purpose, room, &mut parameters)) {
            Err(_) if !std::mem::take(&mut companions).is_empty() => continue,
            found => found?,
        };
        let result = run(&executable, &mut walk, &parameters);
        drop(walk);
        // A failed step leaves the graph whole, so the rest can be planned again.
        match result {
            Ok(()) => return device.executor().submit().map(|()| Some(executable.plan.peak_bytes)),
            Err(_) if device.has_outgrown(&executable) => device.forget_plans(),
            Err(Error::OutOfMemory { .. }) if executable.plan.uses_room && room > 0 => room = 0,
            Err(_) if !std::mem::take(&mut companions).is_empty() => {}
            Err(error) => return Err(error),
        }
    }
}

fn executable(
    walk: &Claim,
    purpose: Purpose,
    room: usize,
    parameters: &mut Parameters,
) -> Result<Arc<Executable>> {
    let make_plan = |starts: &_, target: &_| {
        let request = walk.request(walk.device, purpose, room, starts);
        tracing::Span::current().record("nodes", request.holds.len());
        plan(&walk.function(), &request, target)
    };
    walk.device.executable(walk.key(), &walk.starts, parameters, &make_plan)
}

fn run(executable: &Arc<Executable>, walk: &mut Claim, parameters: &[isize]) -> Result<()> {
    executable.announce(walk.device, 1)?;
    for node in executable.plan.unstored.iter().filter_map(|&value| walk.node_of(value)) {
        node.state().was_computed = true;
    }
    // Letting go of the other nodes has each buffer freed as soon as its last reader is stored.
    let mut results: SmallVec<[Option<Node>; 4]> = SmallVec::new();
    for &(value, _) in executable.plan.steps.iter().rev().flat_map(|step| step.commits.iter().rev()) {
        results.push(walk.node_of(value));
    }
    let (device, walk) = (walk.device, &mut **walk);
    let values = if profile::is_open(device) { walk.leaves.len() + walk.computed.len() } else { 0 };
    let sites = Vec::from_iter((0..values).map(|value| walk.node_of(value)?.site()));
    walk.let_go();
    let inputs = walk.slots.drain(..).map(|slot| slot.span);
    executable.run(
        device,
        inputs,
        Arguments { literals: &walk.literals, parameters, sites: &sites },
        |buffer, offset| {
            if let Some(node) = results.pop().expect("each commit has its node") {
                node.settle(buffer, offset, executable);
            }
        },
    )
}

/// The function that evaluating `node` would compute, and its steps with their kernels' source. It
/// compiles them, but runs nothing.
pub fn explain(node: &Node) -> Result<String> {
    if node.is_traced() {
        return Err(error::named("explain", trace::unreadable()));
    }
    let (device, mut walk) = (node.device(), Claim::of_pending(node.device(), &[node], Purpose::Read));
    let title = format!("{} {:?} on {device:?}", node.dtype(), node.shape());
    let origin = |name: &str, node: &Node| {
        Some(format!("\n\n{name} ran at its call{}", node.as_stored()?.made_by?.upgrade()?))
    };
    if walk.entries.is_empty() {
        return Ok(format!("{title}: nothing is pending{}", origin("it", node).unwrap_or_default()));
    }
    walk.extend_key(device.room());
    let (executable, function) =
        (executable(&walk, Purpose::Read, device.room(), &mut Parameters::new())?, walk.function());
    let (count, peak) = (executable.kernel_count(), executable.plan.peak_bytes);
    let kernels = if count == 1 { "kernel" } else { "kernels" };
    let mut text = format!("{title}: {count} {kernels}, {peak} new bytes at most\n\n{function}");
    for slot in walk.slots.iter().filter(|slot| slot.span.is_out_of_reach(device)) {
        text += &format!("\n\nfirst: upload of {} bytes from the host", slot.span.end - slot.span.start);
    }
    text += &executable.to_string();
    text.extend((0..function.inputs().len()).filter_map(|id| origin(&format!("v{id}"), &walk.node_of(id)?)));
    Ok(text)
}
