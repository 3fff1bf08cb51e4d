//! Keeping unread reductions from holding on to what they reduce.
//!
//! A loop that logs `energy.push(u.sum(..)?)` makes nodes that nothing later depends on, so no
//! [flush](super::flush) ever reaches them, yet each keeps a whole `u` alive. So each thread
//! remembers the reductions that it recorded, and evaluates them once together they pin too much.
//! The list is the thread's own, so that one program's plans never depend on another's timing.

use std::cell::RefCell;

use super::claim::{Claim, lock_claims};
use super::evaluate::evaluate_for;
use super::flush::{is_too_much_pinned, pinned_allowance};
use super::node::{Node, WeakNode};
use super::walk::Found;
use crate::plan::Purpose;
use crate::runtime::Device;

/// A result that is not this many times smaller than its input frees too little.
const LEAST_SHRINKAGE: usize = 8;
/// The list is reviewed at least this often.
const REVIEW_PERIOD: usize = 64;
/// A longer list is settled whatever it pins, and forgotten.
const MAX_UNREAD: usize = 256;

#[derive(Default)]
struct Unread {
    /// The oldest first.
    reductions: Vec<(Device, WeakNode)>,
    /// How many have been added since the last review, and the bytes of their inputs.
    unreviewed: (usize, u64),
}

thread_local! {
    static UNREAD: RefCell<Unread> = RefCell::default();
}

impl Unread {
    /// Forgets those of a device's reductions that are gone or stored, and returns the others.
    fn pending_on(&mut self, device: Device) -> Vec<Node> {
        // A walk takes what is not held for unreachable, so no handle may appear on a node that it has.
        let claims = lock_claims(device);
        let mut pending = Vec::new();
        self.reductions.retain(|(owner, reduction)| {
            if *owner != device {
                return true;
            }
            let Some(node) = reduction.upgrade().filter(Node::is_pending) else { return false };
            if !claims.active.contains(&{ node.state().walk }) {
                pending.push(node);
            }
            true
        });
        pending
    }
}

/// Notes a new reduction of `input_bytes`, and evaluates older ones that keep too much alive.
pub(super) fn track_unread_reduction(reduction: &Node, input_bytes: usize) {
    if reduction.bytes() > input_bytes / LEAST_SHRINKAGE {
        return;
    }
    let device = reduction.device();
    let review = |unread: &mut Unread| {
        let (count, bytes) = (unread.unreviewed.0 + 1, unread.unreviewed.1 + input_bytes as u64);
        let is_due = count >= REVIEW_PERIOD || bytes >= pinned_allowance(device);
        unread.unreviewed = if is_due { (0, 0) } else { (count, bytes) };
        let older = if is_due { unread.pending_on(device) } else { Vec::new() };
        let is_full = is_due && unread.reductions.len() >= MAX_UNREAD;
        if is_full {
            unread.reductions.clear();
        }
        unread.reductions.push((device, reduction.downgrade()));
        (older, is_full)
    };
    // Arrays may be made by the destructors of other thread-locals.
    let (older, is_full) = UNREAD.try_with(|unread| review(&mut unread.borrow_mut())).unwrap_or_default();
    if older.is_empty() {
        return;
    }
    let due = pinning(&Claim::of_pending(device, &older.iter().collect::<Vec<_>>(), Purpose::Cut), is_full);
    drop(older);
    // One at a time, so that each turn of a loop has the same plan. After a failure the work stays
    // pending, and the next read reports it.
    let _ = due.into_iter().try_for_each(|node| evaluate_for(Purpose::Cut, device, &[&node]));
}

/// The outermost roots of a walk that keep dropped arrays alive, if those are too many.
fn pinning(walk: &Claim, is_full: bool) -> Vec<Node> {
    let abandoned = || walk.slots.iter().map(|slot| slot.freed_bytes() as u64);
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
