//! A job's chunks, and how threads claim them.

use std::any::Any;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Thread};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::part;

/// What each thread of a job does with the chunks that it can claim.
pub type ChunkWork<'a> = &'a (dyn Fn(&mut dyn Iterator<Item = usize>) + Sync);

/// One thread's run of chunks. A thread empties its own before it turns to the others', so it
/// streams through memory, and meets the data that it left in its cache on the previous step.
/// Helpers take from the far end, so that few chunks change hands, and the same ones each time.
#[repr(align(128))]
struct ThreadShare {
    len: usize,
    /// The claims from both ends. Only the first `len` get a chunk, so the ends never cross.
    claims: AtomicUsize,
    next: AtomicUsize,
    end: AtomicUsize,
}

impl ThreadShare {
    fn new(chunks: Range<usize>) -> Self {
        Self { len: chunks.len(), claims: 0.into(), next: chunks.start.into(), end: chunks.end.into() }
    }

    fn claim(&self, is_own: bool) -> Option<usize> {
        let is_granted = self.claims.load(Relaxed) < self.len && self.claims.fetch_add(1, Relaxed) < self.len;
        is_granted.then(|| {
            if is_own { self.next.fetch_add(1, Relaxed) } else { self.end.fetch_sub(1, Relaxed) - 1 }
        })
    }
}

pub struct PoolJob<'a> {
    work: ChunkWork<'a>,
    shares: SmallVec<[ThreadShare; 16]>,
    pub caller: Thread,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl<'a> PoolJob<'a> {
    /// The calling thread's job, with a share for each of `ranks`.
    pub fn new(chunks: usize, ranks: usize, work: ChunkWork<'a>) -> Self {
        let shares = (0..ranks).map(|rank| ThreadShare::new(part(rank, ranks, chunks))).collect();
        Self { work, shares, caller: thread::current(), panic: Mutex::new(None) }
    }

    /// Works until no chunk is left, calling `on_claim` before each.
    pub fn work_as(&self, rank: usize, mut on_claim: impl FnMut()) {
        let (before, after) = self.shares.split_at(rank % self.shares.len());
        let shares = after.iter().chain(before).enumerate();
        let claimed = shares.flat_map(|(turn, share)| std::iter::from_fn(move || share.claim(turn == 0)));
        let mut claimed = claimed.inspect(|_| on_claim());
        if let Err(cause) = panic::catch_unwind(AssertUnwindSafe(|| (self.work)(&mut claimed))) {
            *self.panic.lock() = Some(cause);
        }
    }

    /// Resumes the panic of a chunk, if there was one.
    pub fn finish(&self) {
        if let Some(cause) = self.panic.lock().take() {
            panic::resume_unwind(cause);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_starts_on_its_own_share_and_takes_the_others_from_their_ends() {
        let order = Mutex::new(Vec::new());
        PoolJob::new(8, 3, &|claimed| order.lock().extend(claimed)).work_as(1, || ());
        assert_eq!(order.into_inner(), [2, 3, 4, 7, 6, 5, 1, 0]);
    }
}
