//! The thread pool that shares one task's chunks among the cores.
//!
//! In `run(100, work)` on 4 threads, the caller offers the job to 3 idle workers. Each thread starts on its
//! own 25 chunks and then helps with the rest, and the caller waits for the workers that joined. It never
//! runs another caller's work, so it may hold claims or locks, or be a rayon worker.

use std::any::Any;
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use fusor_core::runtime::fork;
use fusor_core::{Error, Result, error};
use once_cell::sync::Lazy;
use parking_lot::Mutex;
use smallvec::SmallVec;

const MAX_THREADS: usize = 1024;

/// How long an idle thread polls before it sleeps. It spans the gap between the steps of a loop,
/// and is about what a sleep and a wake-up would cost.
const POLL: Duration = Duration::from_micros(100);

/// What `set_threads` chose, or 0.
static CHOSEN: AtomicUsize = AtomicUsize::new(0);

static CONFIGURED: Lazy<Result<usize>> = Lazy::new(|| match std::env::var_os("FUSOR_THREADS") {
    Some(text) if !text.is_empty() => parse_threads(&text.to_string_lossy()),
    _ => Ok(cores()),
});

fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS)
}

fn parse_threads(text: &str) -> Result<usize> {
    text.trim().parse().ok().filter(|count| (1..=MAX_THREADS).contains(count)).ok_or_else(|| {
        error::invalid("FUSOR_THREADS", format_args!("{text:?} is not a number from 1 to {MAX_THREADS}"))
    })
}

/// Fails if `FUSOR_THREADS` is set to something that is no thread count.
pub(crate) fn check_environment() -> Result<()> {
    CONFIGURED.clone().map(drop)
}

/// Sets how many threads work on one task, the calling thread included. Results do not depend on it.
///
/// # Errors
/// `InvalidArgument` unless `count` is from 1 to 1024.
pub fn set_threads(count: usize) -> Result<()> {
    if !(1..=MAX_THREADS).contains(&count) {
        return Err(error::invalid("set_threads", format_args!("{count} is not from 1 to {MAX_THREADS}")));
    }
    CHOSEN.store(count, Ordering::Relaxed);
    Ok(())
}

/// How many threads work on one task: what [`set_threads`] chose, or `FUSOR_THREADS`, or one per core.
pub fn threads() -> usize {
    match CHOSEN.load(Ordering::Relaxed) {
        0 => CONFIGURED.as_ref().map_or_else(|_| cores(), |&count| count),
        count => count,
    }
}

/// Calls `work` once with each of `0..chunks`, in any order and on any threads, and returns when
/// all calls have. A single chunk runs on the caller at no cost, so cut work into chunks of 20 µs
/// or more. Calls may nest. A panic in `work` resumes on the caller.
pub fn run(chunks: usize, work: impl Fn(usize) + Sync) {
    run_with(chunks, || (), |(), chunk| work(chunk));
}

/// As [`run`], with a state that each thread makes once and uses for all its chunks.
pub fn run_with<S>(chunks: usize, state: impl Fn() -> S + Sync, work: impl Fn(&mut S, usize) + Sync) {
    share(chunks, &|claimed| {
        let mut own = None;
        for chunk in claimed {
            work(own.get_or_insert_with(&state), chunk);
        }
    });
}

/// Does every chunk, with a state for each thread. Making the state or doing a chunk may fail.
///
/// A chunk that gives `OutOfMemory` must have changed nothing. It is tried again once the others are
/// done and have freed theirs, so a job that fits on one thread never fails for having more.
///
/// # Errors
/// One of those that the calls gave.
pub fn try_run_with<S>(
    chunks: usize,
    state: impl Fn() -> Result<S> + Sync,
    work: impl Fn(&mut S, usize) -> Result<()> + Sync,
) -> Result<()> {
    let failures = Mutex::new(Vec::new());
    run_with(chunks, &state, |state, chunk| {
        let done = state.as_mut().map_err(|error| error.clone()).and_then(|state| work(state, chunk));
        if let Err(error) = done {
            failures.lock().push((chunk, error));
        }
    });
    let failures = failures.into_inner();
    if failures.is_empty() {
        return Ok(());
    }
    let mut state = state()?;
    failures.into_iter().try_for_each(|(chunk, error)| match error {
        Error::OutOfMemory { .. } => work(&mut state, chunk),
        other => Err(other),
    })
}

/// A pointer that the chunks of a job share. Whoever follows it answers for races.
#[derive(Clone, Copy)]
pub struct SharedPtr<T>(pub *mut T);

// SAFETY: it only carries an address; using that takes `unsafe`.
unsafe impl<T: Send> Send for SharedPtr<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for SharedPtr<T> {}

impl<T> SharedPtr<T> {
    /// The pointer. A closure that calls this captures the wrapper, not its field.
    pub fn get(&self) -> *mut T {
        self.0
    }
}

/// What each thread of a job does with the chunks that it can claim.
type ChunkWork<'a> = &'a (dyn Fn(&mut dyn Iterator<Item = usize>) + Sync);

/// One thread's run of chunks. A thread empties its own before it turns to the others', so it
/// streams through memory, and meets the data that it left in its cache on the previous step.
#[repr(align(128))]
struct ThreadShare {
    next: AtomicUsize,
    end: usize,
}

impl ThreadShare {
    fn is_open(&self) -> bool {
        self.next.load(Ordering::Relaxed) < self.end
    }

    fn claim(&self) -> Option<usize> {
        self.is_open().then(|| self.next.fetch_add(1, Ordering::Relaxed)).filter(|&chunk| chunk < self.end)
    }
}

struct PoolJob<'a> {
    work: ChunkWork<'a>,
    shares: SmallVec<[ThreadShare; 16]>,
    caller: Thread,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl PoolJob<'_> {
    /// Works until no chunk is left, calling `on_claim` before each.
    fn work_as(&self, rank: usize, mut on_claim: impl FnMut()) {
        let (before, after) = self.shares.split_at(rank % self.shares.len());
        let claimed = after.iter().chain(before).flat_map(|share| std::iter::from_fn(|| share.claim()));
        let mut claimed = claimed.inspect(|_| on_claim());
        if let Err(cause) = panic::catch_unwind(AssertUnwindSafe(|| (self.work)(&mut claimed))) {
            *self.panic.lock() = Some(cause);
        }
    }
}

/// A job on its caller's stack, which stays there while any mailbox holds it.
type Offer = *mut PoolJob<'static>;

/// What a worker turns an offer into while it works on it.
fn accepted(offer: Offer) -> Offer {
    offer.map_addr(|address| address | 1)
}

/// Each has a mailbox to itself, so that starting a job takes no lock, and the same threads get the
/// same shares each time.
#[repr(align(128))]
struct Worker {
    /// Null, an offer, or an [`accepted`] one.
    mailbox: AtomicPtr<PoolJob<'static>>,
    /// Null until it is first woken, then [`NO_THREAD`] until it has started. The handle is never freed.
    thread: AtomicPtr<Thread>,
}

/// By rank: a thread's number in the pool. The caller has rank 0.
static WORKERS: [Worker; MAX_THREADS] =
    [const { Worker { mailbox: AtomicPtr::new(ptr::null_mut()), thread: AtomicPtr::new(ptr::null_mut()) } };
        MAX_THREADS];

/// Waking is slow, so it spreads as a tree: each rank wakes this many.
const FAN_OUT: usize = 3;

/// It stays where the system refuses a thread, whose share the others then take.
const NO_THREAD: *mut Thread = ptr::dangling_mut();

fn wake(rank: usize) {
    let thread = WORKERS[rank].thread.load(Ordering::Acquire);
    if thread.is_null() {
        start(rank);
    } else if thread != NO_THREAD {
        // SAFETY: `start` leaked it.
        unsafe { &*thread }.unpark();
    }
}

#[cold]
fn start(rank: usize) {
    static WATCHES_FORKS: Once = Once::new();
    WATCHES_FORKS.call_once(|| fork::in_each_child(forget_workers));
    let slot = &WORKERS[rank].thread;
    if slot.compare_exchange(ptr::null_mut(), NO_THREAD, Ordering::AcqRel, Ordering::Acquire).is_ok()
        && let Ok(handle) = thread::Builder::new().name(format!("fusor-{rank}")).spawn(move || serve(rank))
    {
        slot.store(Box::into_raw(Box::new(handle.thread().clone())), Ordering::Release);
        // An offer may have come, and its wake been passed over, after the thread first looked.
        handle.thread().unpark();
    }
}

/// The child of a `fork` has none of the threads, and starts its own.
extern "C" fn forget_workers() {
    for worker in WORKERS.iter().filter(|worker| !worker.thread.load(Ordering::Relaxed).is_null()) {
        worker.mailbox.store(ptr::null_mut(), Ordering::Relaxed);
        worker.thread.store(ptr::null_mut(), Ordering::Relaxed);
    }
}

/// Offers a job to idle workers until it has `wanted` helpers.
fn recruit(offer: Offer, helpers: &mut SmallVec<[usize; 16]>, wanted: usize) {
    let known = helpers.len();
    let idle = |&rank: &usize| WORKERS[rank].mailbox.load(Ordering::Relaxed).is_null();
    let ranks: SmallVec<[usize; 16]> = (1..threads()).filter(idle).take(wanted - known).collect();
    // Later ranks come first, so that a worker finds the offers of those that it is to wake.
    helpers.extend(ranks.into_iter().rev().filter(|&rank| {
        WORKERS[rank]
            .mailbox
            .compare_exchange(ptr::null_mut(), offer, Ordering::Release, Ordering::Relaxed)
            .is_ok()
    }));
    let new = &helpers[known..];
    new.iter().filter(|&rank| !new.contains(&((rank - 1) / FAN_OUT))).for_each(|&rank| wake(rank));
}

fn share(chunks: usize, work: ChunkWork<'_>) {
    let ranks = if chunks > 1 { threads().min(chunks) } else { 1 };
    if ranks == 1 {
        return work(&mut (0..chunks));
    }
    let start = |rank: usize| rank * (chunks / ranks) + rank.min(chunks % ranks);
    let shares =
        (0..ranks).map(|rank| ThreadShare { next: start(rank).into(), end: start(rank + 1) }).collect();
    let job = PoolJob { work, shares, caller: thread::current(), panic: Mutex::new(None) };
    let (offer, mut helpers) = ((&raw const job).cast_mut().cast(), SmallVec::new());
    // Workers that are busy with another caller's job are asked again before each chunk.
    job.work_as(0, || {
        if helpers.len() + 1 < ranks {
            recruit(offer, &mut helpers, ranks - 1);
        }
    });
    let mailboxes = || helpers.iter().map(|&rank| &WORKERS[rank].mailbox);
    for mailbox in mailboxes() {
        _ = mailbox.compare_exchange(offer, ptr::null_mut(), Ordering::AcqRel, Ordering::Acquire);
    }
    while !poll(|| mailboxes().all(|mailbox| mailbox.load(Ordering::Acquire) != accepted(offer))) {
        thread::park();
    }
    if let Some(cause) = job.panic.lock().take() {
        panic::resume_unwind(cause);
    }
}

/// Whether `ready` came true within [`POLL`].
fn poll(ready: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < POLL {
        for _ in 0..32 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
    }
    ready()
}

fn serve(rank: usize) {
    let mailbox = &WORKERS[rank].mailbox;
    loop {
        while !poll(|| !mailbox.load(Ordering::Relaxed).is_null()) {
            thread::park();
        }
        let offer = mailbox.load(Ordering::Relaxed);
        if offer.is_null()
            || mailbox.compare_exchange(offer, accepted(offer), Ordering::AcqRel, Ordering::Relaxed).is_err()
        {
            continue;
        }
        let children = (FAN_OUT * rank + 1..MAX_THREADS).take(FAN_OUT);
        children.filter(|&child| WORKERS[child].mailbox.load(Ordering::Relaxed) == offer).for_each(wake);
        // SAFETY: its caller waits until the mailbox no longer holds the accepted offer.
        let job = unsafe { &*offer };
        let caller = job.caller.clone();
        job.work_as(rank, || ());
        mailbox.store(ptr::null_mut(), Ordering::Release);
        caller.unpark();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_each_chunk_once_for_many_nested_callers() {
        let count_nested = |chunks: usize| {
            let hits: Vec<AtomicUsize> = (0..chunks * 3).map(|_| 0.into()).collect();
            run(chunks, |outer| run(3, |inner| _ = hits[outer * 3 + inner].fetch_add(1, Ordering::Relaxed)));
            assert!(hits.iter().all(|hit| hit.load(Ordering::Relaxed) == 1));
        };
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..60).for_each(count_nested));
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_caller() {
        assert!(panic::catch_unwind(|| run(64, |chunk| assert_ne!(chunk, 63))).is_err());
    }

    #[test]
    fn bad_counts_are_refused() {
        assert_eq!(parse_threads(" 3"), Ok(3));
        for text in ["0", "-1", "many", "1025"] {
            assert!(parse_threads(text).unwrap_err().to_string().contains("FUSOR_THREADS"));
        }
        assert!(set_threads(0).is_err());
    }
}
