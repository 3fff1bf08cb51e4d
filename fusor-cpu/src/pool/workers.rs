//! The pool's threads: how they are offered a job, and how they sleep and wake.
//!
//! While jobs follow each other closely, nobody sleeps. A job then takes no system call, and its threads
//! write to no cache line that they all share.

use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use fusor_core::runtime::fork;
use smallvec::SmallVec;
use web_time::Instant;

use super::job::{ChunkWork, PoolJob};
use super::{MAX_THREADS, threads};

/// How long an idle worker polls before it sleeps. It spans the time in which a loop records its next
/// steps, after which waking the pool would take longer than several small kernels do.
const IDLE_POLL: Duration = Duration::from_millis(1);

/// How long a caller polls for its workers. It is about what a sleep and a wake-up would cost.
const CALLER_POLL: Duration = Duration::from_micros(100);

/// The polls, some 10 µs of them, that come before each system call. In some sandboxes, reading the clock
/// is one.
const POLLS_PER_ROUND: usize = 512;

/// A job on its caller's stack, which stays there while any mailbox holds it.
type Offer = *mut PoolJob<'static>;

/// What a worker turns an offer into while it works on it.
fn accepted(offer: Offer) -> Offer {
    offer.map_addr(|address| address | 1)
}

/// What the caller turns that into if it sleeps until the worker is done.
fn awaited(offer: Offer) -> Offer {
    offer.map_addr(|address| address | 3)
}

/// Each worker has one to itself, so that starting a job takes no lock, and the same threads get the
/// same shares each time. It holds null, an offer, or an [`accepted`] or [`awaited`] one.
#[repr(align(128))]
struct Mailbox(AtomicPtr<PoolJob<'static>>);

/// By rank: a thread's number in the pool. The caller has rank 0.
static MAILBOXES: [Mailbox; MAX_THREADS] = [const { Mailbox(AtomicPtr::new(ptr::null_mut())) }; MAX_THREADS];

fn mailbox(rank: usize) -> &'static AtomicPtr<PoolJob<'static>> {
    &MAILBOXES[rank].0
}

/// What changes only when a worker sleeps or wakes, and so stays in every core's cache.
struct Worker {
    /// Whether it finds an offer without being woken. A worker clears this and then looks in its mailbox,
    /// and a waker reads it after the offer was made. All four are `SeqCst`, so one sees the other.
    is_awake: AtomicBool,
    /// Null until it is first woken, then [`NO_THREAD`] until it has started. The handle is never freed.
    thread: AtomicPtr<Thread>,
}

static WORKERS: [Worker; MAX_THREADS] =
    [const { Worker { is_awake: AtomicBool::new(false), thread: AtomicPtr::new(ptr::null_mut()) } };
        MAX_THREADS];

/// Waking is slow, so it spreads as a tree: each rank wakes this many.
const FAN_OUT: usize = 3;

/// It stays where the system refuses a thread, whose share the others then take.
const NO_THREAD: *mut Thread = ptr::dangling_mut();

/// Wakes a worker if it sleeps on this offer.
fn wake(rank: usize, offer: Offer) {
    let worker = &WORKERS[rank];
    if worker.is_awake.load(Ordering::SeqCst) || mailbox(rank).load(Ordering::Relaxed) != offer {
        return;
    }
    let thread = worker.thread.load(Ordering::Acquire);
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
    for (rank, worker) in WORKERS.iter().enumerate() {
        if !worker.thread.load(Ordering::Relaxed).is_null() {
            mailbox(rank).store(ptr::null_mut(), Ordering::Relaxed);
            worker.is_awake.store(false, Ordering::Relaxed);
            worker.thread.store(ptr::null_mut(), Ordering::Relaxed);
        }
    }
}

/// Offers a job to idle workers until it has `wanted` helpers.
fn recruit(offer: Offer, helpers: &mut SmallVec<[usize; 16]>, wanted: usize) {
    let known = helpers.len();
    let idle = |&rank: &usize| mailbox(rank).load(Ordering::Relaxed).is_null();
    let ranks: SmallVec<[usize; 16]> = (1..threads()).filter(idle).take(wanted - known).collect();
    // Later ranks come first, so that a worker finds the offers of those that it is to wake.
    helpers.extend(ranks.into_iter().rev().filter(|&rank| {
        mailbox(rank).compare_exchange(ptr::null_mut(), offer, Ordering::SeqCst, Ordering::Relaxed).is_ok()
    }));
    let new = &helpers[known..];
    new.iter().filter(|&rank| !new.contains(&((rank - 1) / FAN_OUT))).for_each(|&rank| wake(rank, offer));
}

pub fn share(chunks: usize, work: ChunkWork<'_>) {
    let ranks = if chunks > 1 { threads().min(chunks) } else { 1 };
    if ranks == 1 {
        return work(&mut (0..chunks));
    }
    let job = PoolJob::new(chunks, ranks, work);
    let (offer, mut helpers) = ((&raw const job).cast_mut().cast(), SmallVec::new());
    // Workers that are busy with another caller's job are asked again before each chunk.
    job.work_as(0, || {
        if helpers.len() + 1 < ranks {
            recruit(offer, &mut helpers, ranks - 1);
        }
    });
    dismiss(offer, &helpers);
    job.finish();
}

/// Takes back the offers that nobody accepted, and waits for the workers that did.
fn dismiss(offer: Offer, helpers: &[usize]) {
    let mailboxes = || helpers.iter().map(|&rank| mailbox(rank));
    // Even an exchange that fails takes the cache line from the worker that polls it.
    for mailbox in mailboxes().filter(|mailbox| mailbox.load(Ordering::Acquire) == offer) {
        _ = mailbox.compare_exchange(offer, ptr::null_mut(), Ordering::AcqRel, Ordering::Acquire);
    }
    if poll(CALLER_POLL, || mailboxes().all(|mailbox| mailbox.load(Ordering::Acquire) != accepted(offer))) {
        return;
    }
    for mailbox in mailboxes() {
        _ = mailbox.compare_exchange(accepted(offer), awaited(offer), Ordering::AcqRel, Ordering::Acquire);
        while mailbox.load(Ordering::Acquire) == awaited(offer) {
            thread::park();
        }
    }
}

/// Whether `ready` came true within about `limit`.
fn poll(limit: Duration, ready: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..POLLS_PER_ROUND {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        let now = Instant::now();
        if now - *start.get_or_insert(now) >= limit {
            return false;
        }
        // On a busy machine, the thread that this one waits for may be waiting for its core.
        thread::yield_now();
    }
}

/// Returns when the worker has had an offer, which may since have been taken back.
fn wait_for_offer(rank: usize) {
    let has_offer = || !mailbox(rank).load(Ordering::SeqCst).is_null();
    let is_awake = &WORKERS[rank].is_awake;
    while !poll(IDLE_POLL, has_offer) {
        is_awake.store(false, Ordering::SeqCst);
        if !has_offer() {
            thread::park();
        }
        is_awake.store(true, Ordering::SeqCst);
    }
}

fn serve(rank: usize) {
    let mailbox = mailbox(rank);
    let wake_children =
        |offer| (FAN_OUT * rank + 1..MAX_THREADS).take(FAN_OUT).for_each(|child| wake(child, offer));
    WORKERS[rank].is_awake.store(true, Ordering::SeqCst);
    loop {
        wait_for_offer(rank);
        let offer = mailbox.load(Ordering::SeqCst);
        if offer.is_null() {
            continue;
        }
        // The caller waits for whoever has accepted, so system calls come before that.
        wake_children(offer);
        if mailbox.compare_exchange(offer, accepted(offer), Ordering::SeqCst, Ordering::Relaxed).is_err() {
            continue;
        }
        // This may by now be a later job at the same address.
        wake_children(offer);
        // SAFETY: its caller waits until the mailbox no longer holds the accepted or awaited offer.
        let job = unsafe { &*offer };
        job.work_as(rank, || ());
        if mailbox
            .compare_exchange(accepted(offer), ptr::null_mut(), Ordering::Release, Ordering::Acquire)
            .is_err()
        {
            let caller = job.caller.clone();
            mailbox.store(ptr::null_mut(), Ordering::Release);
            caller.unpark();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    /// Waits for `ready`, for far longer than it should take.
    fn eventually(ready: impl Fn() -> bool) -> bool {
        let start = Instant::now();
        while !ready() && start.elapsed() < Duration::from_secs(30) {
            thread::sleep(Duration::from_millis(1));
        }
        start.elapsed() < Duration::from_secs(30)
    }

    #[test]
    fn a_worker_sleeps_when_idle_and_wakes_its_sleeping_caller() {
        // No other test has this many threads.
        const RANK: usize = MAX_THREADS - 1;
        let (started, finished) = (AtomicUsize::new(0), AtomicUsize::new(0));
        for round in 1..4 {
            let work = |_: &mut dyn Iterator<Item = usize>| {
                started.fetch_add(1, Ordering::Relaxed);
                if eventually(|| mailbox(RANK).load(Ordering::Relaxed).addr() & 3 == 3) {
                    finished.fetch_add(1, Ordering::Relaxed);
                }
            };
            let job = PoolJob::new(2, 2, &work);
            let offer = (&raw const job).cast_mut().cast();
            mailbox(RANK).store(offer, Ordering::SeqCst);
            wake(RANK, offer);
            eventually(|| started.load(Ordering::Relaxed) == round);
            dismiss(offer, &[RANK]);
            assert_eq!(finished.load(Ordering::Relaxed), round);
            assert!(eventually(|| !WORKERS[RANK].is_awake.load(Ordering::SeqCst)));
        }
    }
}
