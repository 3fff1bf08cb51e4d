//! Keeping unread reductions from holding on to what they reduce.
//!
//! A loop that logs `energy.push(u.sum(..)?)` makes nodes that nothing later depends on, so no
//! [backlog](super::backlog) ever counts them, yet each keeps a whole `u` alive. So each thread
//! remembers the reductions that it recorded, and evaluates them once together they pin too much.
//! The list is the thread's own, so that one program's plans never depend on another's timing.

use std::cell::RefCell;

use super::backlog::is_too_much_pinned;
use super::walk::{Found, Walk};
use super::{Purpose, evaluate_for};
use crate::graph::{Node, WeakNode};
use crate::runtime::Device;

/// A result that is not this many times smaller than its input frees too little.
const LEAST_SHRINKAGE: usize = 8;
/// The list is reviewed at least this often.
const REVIEW_PERIOD: usize = 64;
/// A longer list is settled whatever it pins, and forgotten.
const MAX_WATCHED: usize = 256;

#[derive(Default)]
struct Watched {
    /// The oldest first.
    reductions: Vec<(Device, WeakNode)>,
    /// How many have been added since the last review, and the bytes of their inputs.
    unreviewed: (usize, u64),
}

thread_local! {
    static WATCHED: RefCell<Watched> = RefCell::default();
}

impl Watched {
    /// Forgets those of a device's reductions that are gone or stored, and returns the others.
    fn pending_on(&mut self, device: Device) -> Vec<Node> {
        // A walk takes what is not held for unreachable, so no handle may appear on a node that it has.
        let claims = device.state().evaluator.claims.lock();
        let mut pending = Vec::new();
        self.reductions.retain(|(owner, reduction)| {
            if *owner != device {
                return true;
            }
            let Some(node) = reduction.upgrade().filter(Node::is_pending) else { return false };
            if !claims.active.contains(&{ node.state().visit.0 }) {
                pending.push(node);
            }
            true
        });
        pending
    }
}

/// Notes a new reduction of `input_bytes`, and evaluates older ones that keep too much alive.
pub(crate) fn track_unread_reduction(reduction: &Node, input_bytes: usize) {
    if reduction.bytes() > input_bytes / LEAST_SHRINKAGE {
        return;
    }
    let device = reduction.device();
    let review = |watched: &mut Watched| {
        let (count, bytes) = (watched.unreviewed.0 + 1, watched.unreviewed.1 + input_bytes as u64);
        let is_due = count >= REVIEW_PERIOD || bytes >= device.state().evaluator.pinned_allowance();
        watched.unreviewed = if is_due { (0, 0) } else { (count, bytes) };
        let older = if is_due { watched.pending_on(device) } else { Vec::new() };
        let is_full = is_due && watched.reductions.len() >= MAX_WATCHED;
        if is_full {
            watched.reductions.clear();
        }
        watched.reductions.push((device, reduction.downgrade()));
        (older, is_full)
    };
    // Arrays may be made by the destructors of other thread-locals.
    let (older, is_full) = WATCHED.try_with(|watched| review(&mut watched.borrow_mut())).unwrap_or_default();
    if older.is_empty() {
        return;
    }
    let due = pinning(&Walk::claim(device, &older.iter().collect::<Vec<_>>(), Purpose::Cut), is_full);
    drop(older);
    // One at a time, so that each turn of a loop has the same plan. After a failure the work stays
    // pending, and the next read reports it.
    let _ = due.into_iter().try_for_each(|node| evaluate_for(Purpose::Cut, device, &[&node]));
}

/// The outermost roots of a walk that keep dropped arrays alive, if those are too many.
fn pinning(walk: &Walk, is_full: bool) -> Vec<Node> {
    let abandoned =
        || walk.slots.iter().filter(|slot| slot.is_abandoned).map(|slot| slot.buffer.size() as u64);
    if !is_full && !is_too_much_pinned(walk.device, abandoned().sum(), abandoned().max().unwrap_or(0)) {
        return Vec::new();
    }
    let mut pins: Vec<bool> = Vec::with_capacity(walk.entries.len());
    for entry in &walk.entries {
        pins.push(match entry.found {
            Found::Stored { slot, .. } => walk.slots[slot].is_abandoned,
            _ => walk.inputs(entry).any(|input| pins[input]),
        });
    }
    let outermost = walk.entries.iter().zip(pins).filter(|(entry, pins)| *pins && entry.consumers == 0);
    outermost.map(|(entry, _)| entry.node.clone()).collect()
}
