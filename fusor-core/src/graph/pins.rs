//! Keeping small things from holding on to large arrays.
//!
//! A loop that logs `u.take(&sensors, 0)?` or `u.sum(..)?` makes nodes that nothing reads until the end,
//! yet each keeps a whole `u` alive. So whenever a thread has allocated a few megabytes, the pending
//! results that keep more alive than they would take are evaluated.
//!
//! They would also make an update copy its array, as would a row of it that has a name. So before such a
//! copy, the small results are evaluated, and the small slices get buffers of their own.

use super::claim::Claim;
use super::evaluate::evaluate_for;
use super::node::Node;
use super::tape::{Kind, Recorded, with_tape};
use super::walk::{Found, Walk};
use crate::ir::{MapOp, Op};
use crate::plan::{LEAST_SHRINKAGE, Purpose};
use crate::runtime::Device;

/// The bytes of dropped arrays that pending work may always keep alive.
const ALLOWANCE: u64 = 2 << 20;
/// A search that finds nothing is not repeated until this many more bytes for each of its nodes.
const BYTES_PER_NODE_SEARCHED: u64 = 64 << 10;
/// A smaller array is as quickly copied as freed of its holders.
pub(super) const LARGE_ARRAY: usize = 16 << 10;

/// That leaves most of a device's memory limit to the arrays that the user holds.
fn allowance(device: Device) -> u64 {
    (device.memory_limit() / 16).min(ALLOWANCE)
}

/// Counts `bytes` that the program has had allocated.
#[inline]
pub(super) fn note_allocation(device: Device, bytes: usize) {
    with_tape(|tape| {
        let left = if allowance(device) < ALLOWANCE {
            tape.unreviewed.min(allowance(device) as i64)
        } else {
            tape.unreviewed
        };
        tape.unreviewed = left.saturating_sub(bytes as i64)
    });
}

/// Evaluates the pending results from before the `newest` that keep too much alive.
pub(super) fn review(newest: &Node) {
    let pending = with_tape(|tape| {
        let (len, is_pending) =
            (tape.position(newest).unwrap_or(0), |_, own: &Recorded| own.kind != Kind::Slice);
        tape.unreviewed = ALLOWANCE as i64;
        Vec::from_iter(
            tape.devices(len).into_iter().map(|device| (device, tape.nodes(device, len, is_pending))),
        )
    });
    for (device, nodes) in pending.unwrap_or_default() {
        let walk = Claim::of_pending(device, &Vec::from_iter(&nodes), Purpose::Cut);
        let (due, searched) = (pinning(&walk, allowance(device)), walk.entries.len() as u64);
        drop((walk, nodes));
        if due.is_empty() && allowance(device) == ALLOWANCE {
            with_tape(|tape| {
                tape.unreviewed = tape.unreviewed.max((searched * BYTES_PER_NODE_SEARCHED) as i64)
            });
        }
        evaluate_each(due);
    }
}

/// One at a time, so that each turn of a loop has the same plan. After a failure the work stays pending,
/// and the next read reports it.
fn evaluate_each(nodes: Vec<Node>) {
    let _ =
        nodes.into_iter().try_for_each(|node| evaluate_for(Purpose::Cut, node.device(), &[&node]).map(drop));
}

/// The outermost results of a walk that keep much more alive than their own size, if that is too much.
fn pinning(walk: &Walk, allowance: u64) -> Vec<Node> {
    let freed =
        Vec::from_iter(walk.slots.iter().map(|slot| slot.freed_bytes() as u64).filter(|&bytes| bytes > 0));
    if freed.iter().sum::<u64>() < allowance {
        return Vec::new();
    }
    // Each dropped buffer is a bit, and the last bit stands for all the rest.
    let mut numbers = 0..;
    let bit = |slot: &super::walk::Slot| {
        if slot.is_abandoned { 1 << numbers.next().unwrap_or(0).min(127) } else { 0 }
    };
    let bits: Vec<u128> = walk.slots.iter().map(bit).collect();
    let mut pins: Vec<u128> = Vec::with_capacity(walk.entries.len());
    for entry in &walk.entries {
        pins.push(match entry.found {
            Found::Stored { slot, .. } => bits[slot],
            _ => walk.inputs(entry).fold(0, |pinned, input| pinned | pins[input]),
        });
    }
    let bytes = |pins: u128| {
        (0..freed.len().min(128)).filter(|bit| pins >> bit & 1 == 1).map(|bit| freed[bit]).sum::<u64>()
    };
    let outermost =
        walk.entries.iter().zip(pins).filter(|(entry, _)| entry.consumers == 0 && entry.found.is_pending());
    let gains = outermost.filter(|(entry, pins)| bytes(*pins) >= 2 * entry.node.bytes() as u64);
    gains.map(|(entry, _)| Node::clone(&entry.node)).collect()
}

/// What stands in the way of a walk's updates.
#[derive(Default)]
pub(super) struct Holders {
    results: Vec<Node>,
    /// The results from after the last update that is in doubt. They need it, so are evaluated with it.
    pub later: Vec<Node>,
    slices: Vec<Node>,
}

impl Holders {
    /// Finds the small results and slices that may be all that keeps a large array from being updated in place.
    pub fn of(walk: Claim) -> Result<Self, Claim> {
        let (mut last_update, mut buffers) = (None, Vec::new());
        for update in walk.updates.iter().map(|&entry| &walk.entries[entry as usize]) {
            let base = &walk.entries[walk.inputs(update).last().expect("an update has a base")];
            match base.found {
                Found::Stored { slot, .. } if !base.is_held && !walk.slots[slot].is_abandoned => {
                    buffers.push(std::sync::Arc::as_ptr(&walk.slots[slot].span.buffer))
                }
                _ if base.is_held => last_update = Some(update),
                _ => {}
            }
        }
        if last_update.is_none() && buffers.is_empty() {
            return Err(walk);
        }
        let (device, bytes) = (walk.device, last_update.map_or(0, |update| update.node.bytes()));
        let before =
            last_update.and_then(|update| with_tape(|tape| tape.position(&update.node))?).unwrap_or(0);
        // The slices that only the walk reads are the planner's to deal with.
        let own = walk.entries.iter().filter(|entry| !entry.is_held && !entry.found.is_pending());
        let own = Vec::from_iter(own.map(|entry| entry.node.downgrade()));
        drop(walk);
        let is_small_result = |_, own: &Recorded| {
            own.kind != Kind::Slice && own.readers == 0 && own.bytes <= (bytes / LEAST_SHRINKAGE) as u64
        };
        let holds_base = |slice: &Node| {
            slice.as_stored().is_some_and(|stored| buffers.contains(&std::sync::Arc::as_ptr(&stored.buffer)))
                && !own.iter().any(|known| known.is(slice))
        };
        let found = with_tape(|tape| Self {
            results: tape.nodes(device, before, is_small_result),
            later: tape.nodes(device, usize::MAX, |at, own| at > before && is_small_result(at, own)),
            slices: tape.nodes(device, usize::MAX, |_, own| own.kind == Kind::Slice),
        });
        let mut found = found.unwrap_or_default();
        found.results.retain(Node::is_pending);
        found.later.retain(Node::is_pending);
        found.slices.retain(holds_base);
        Ok(found)
    }

    /// Has them let go, and says whether there were any. A failure here only leaves the update its copy.
    pub fn release(self) -> bool {
        let has_any = self.results.len() + self.slices.len() > 0;
        evaluate_each(self.results);
        for slice in self.slices {
            let (device, operands) = (slice.device(), [&slice]);
            let copy = Node::pending(
                device,
                slice.dtype(),
                slice.shape(),
                Op::Map(MapOp::Copy),
                &operands,
                Default::default(),
            );
            let stored = evaluate_for(Purpose::Read, device, &[&copy]).ok().and_then(|_| copy.as_stored());
            stored.into_iter().for_each(|stored| slice.move_to(stored));
        }
        has_any
    }
}
