//! Keeping two threads from evaluating the same node.
//!
//! If both read `y = f(&x)`, the first claims every pending node under `y`. The second meets a claimed
//! node, lets go of all that it has, and waits. So no two can wait for each other, and no lock is held
//! while kernels compile or run.

use std::hash::Hash;
use std::ops::{Deref, DerefMut};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Node;
use super::walk::Walk;
use crate::plan::Purpose;
use crate::runtime::Device;

/// A larger walk is not kept for the next to reuse.
const MAX_SPARE_ENTRIES: usize = 2048;

/// The walks under way on a device. Each has claimed the pending nodes that it visited.
pub(super) struct Claims {
    last_walk: u64,
    pub active: Vec<u64>,
    /// An empty walk whose lists have room, which spares a small evaluation most of its allocations.
    spare: Option<Box<Walk>>,
}

/// Each device's claims, and the signal that one has ended. Devices past the last share with earlier ones.
static CLAIMS: [(Mutex<Claims>, Condvar); 32] =
    [const { (Mutex::new(Claims { last_walk: 0, active: Vec::new(), spare: None }), Condvar::new()) }; 32];

fn share_of(device: Device) -> &'static (Mutex<Claims>, Condvar) {
    &CLAIMS[device.number() % CLAIMS.len()]
}

pub(super) fn lock_claims(device: Device) -> MutexGuard<'static, Claims> {
    share_of(device).0.lock()
}

/// A walk, whose pending nodes no other walk touches until this is dropped.
pub(super) struct Claim {
    pub device: Device,
    id: u64,
    /// `None` only while it is being dropped.
    walk: Option<Box<Walk>>,
}

impl Claim {
    /// Walks from those of `roots` that are pending.
    pub fn of_pending(device: Device, roots: &[&Node], purpose: Purpose) -> Self {
        Self::of(device, roots, purpose, |root| !root.is_traced() && root.is_pending())
    }

    /// Walks from those of `roots` that are `wanted` once no other walk has them.
    pub fn of(device: Device, roots: &[&Node], purpose: Purpose, wanted: fn(&Node) -> bool) -> Self {
        let mut claims = lock_claims(device);
        let mut walk = claims.spare.take().unwrap_or_default();
        loop {
            claims.last_walk += 1;
            let id = claims.last_walk;
            purpose.hash(&mut walk.key);
            if roots.iter().filter(|root| wanted(root)).all(|root| walk.visit_all(root, id, &claims)) {
                walk.find_holders(device, id);
                claims.active.push(id);
                return Self { device, id, walk: Some(walk) };
            }
            walk.clear();
            share_of(device).1.wait(&mut claims);
        }
    }
}

impl Deref for Claim {
    type Target = Walk;

    fn deref(&self) -> &Walk {
        self.walk.as_ref().expect("a claim has its walk")
    }
}

impl DerefMut for Claim {
    fn deref_mut(&mut self) -> &mut Walk {
        self.walk.as_mut().expect("a claim has its walk")
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // First, so that the next walk does not take our references for a user's.
        self.clear();
        let (claims, released) = share_of(self.device);
        let mut claims = claims.lock();
        claims.active.retain(|walk| *walk != self.id);
        claims.spare = self.walk.take().filter(|walk| walk.entries.capacity() <= MAX_SPARE_ENTRIES);
        drop(claims);
        released.notify_all();
    }
}
