//! Ranks as threads of one process.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fusor_core::error;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Ballot, Transport};
use crate::Result;

/// A sender's bytes, until they have been received or the sender has given up. A copy of them could
/// fail for lack of memory, in the midst of a call that must succeed on all ranks or on none.
struct LentBytes {
    bytes: Mutex<Option<*const [u8]>>,
    /// Read under the hub's lock, which must not wait for a copy.
    is_received: AtomicBool,
}

// SAFETY: the bytes are only read, and only under the lock that their owner takes to end the loan.
unsafe impl Send for LentBytes {}
// SAFETY: as above.
unsafe impl Sync for LentBytes {}

/// Ends its loans when dropped, however the sender leaves the exchange.
struct Lender(Vec<Arc<LentBytes>>);

impl Drop for Lender {
    fn drop(&mut self) {
        self.0.iter().for_each(|loan| *loan.bytes.lock() = None);
    }
}

#[derive(Default)]
struct HubState {
    /// By sender and receiver.
    messages: HashMap<(usize, usize), VecDeque<Arc<LentBytes>>>,
    /// The agreement under way, and how many ranks have joined it.
    tally: Ballot,
    voters: usize,
    /// The last one finished, and how many have been. No rank can be two behind.
    result: Ballot,
    round: u64,
    aborted_by: Option<usize>,
}

struct Hub {
    state: Mutex<HubState>,
    /// One for each rank to wait on.
    bells: Vec<Condvar>,
}

#[derive(Clone)]
pub(in crate::dist) struct Threads {
    hub: Arc<Hub>,
    rank: usize,
}

impl Threads {
    /// The ends of `ranks` ranks, in order.
    pub fn connect(ranks: usize) -> impl Iterator<Item = Self> {
        let hub =
            Arc::new(Hub { state: Mutex::default(), bells: (0..ranks).map(|_| Condvar::new()).collect() });
        (0..ranks).map(move |rank| Self { hub: hub.clone(), rank })
    }

    fn wait<R>(
        &self,
        mut state: MutexGuard<'_, HubState>,
        mut ready: impl FnMut(&mut HubState) -> Option<R>,
    ) -> Result<R> {
        loop {
            if let Some(found) = ready(&mut state) {
                return Ok(found);
            }
            if let Some(rank) = state.aborted_by {
                return Err(error::rank(rank, "it aborted the job"));
            }
            self.hub.bells[self.rank].wait(&mut state);
        }
    }

    fn wake_all(&self) {
        for bell in &self.hub.bells {
            bell.notify_one();
        }
    }
}

impl Transport for Threads {
    fn greatest(&self, ballot: Ballot) -> Result<Ballot> {
        let mut state = self.hub.state.lock();
        let round = state.round;
        state.tally = std::array::from_fn(|word| state.tally[word].max(ballot[word]));
        state.voters += 1;
        if state.voters == self.hub.bells.len() && state.aborted_by.is_none() {
            (state.result, state.voters, state.round) = (std::mem::take(&mut state.tally), 0, round + 1);
            self.wake_all();
        }
        self.wait(state, |state| (state.round > round).then_some(state.result))
    }

    fn exchange(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let mut lender = Lender(Vec::new());
        for &(to, bytes) in sends {
            let loan = Arc::new(LentBytes { bytes: Mutex::new(Some(bytes)), is_received: false.into() });
            lender.0.push(loan.clone());
            self.hub.state.lock().messages.entry((self.rank, to)).or_default().push_back(loan);
            self.hub.bells[to].notify_one();
        }
        meanwhile();
        for (from, target) in receives {
            let next = |state: &mut HubState| state.messages.get_mut(&(*from, self.rank))?.pop_front();
            let loan = self.wait(self.hub.state.lock(), next)?;
            match *loan.bytes.lock() {
                // SAFETY: the sender is still in its exchange, and cannot leave while the loan is locked.
                Some(bytes) => target.copy_from_slice(unsafe { &*bytes }),
                None => return Err(error::rank(*from, "it aborted the job")),
            }
            // The sender holds this lock from looking at its loans until it waits.
            let _state = self.hub.state.lock();
            loan.is_received.store(true, Ordering::Relaxed);
            self.hub.bells[*from].notify_one();
        }
        let is_done = || lender.0.iter().all(|loan| loan.is_received.load(Ordering::Relaxed));
        self.wait(self.hub.state.lock(), |_| is_done().then_some(()))
    }

    fn abort(&self) {
        self.hub.state.lock().aborted_by.get_or_insert(self.rank);
        self.wake_all();
    }
}
