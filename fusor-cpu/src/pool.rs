//! fusor's own worker threads.
//!
//! A caller posts a job, works on it too, and then waits for the workers that joined it. It never
//! runs another caller's work, so it may hold claims or locks, or be a rayon worker.

use std::any::Any;
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use fusor_core::{Result, error};
use once_cell::sync::Lazy;
use parking_lot::{Condvar, Mutex, MutexGuard};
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

/// A pointer that the chunks of a job share. Whoever follows it answers for races.
#[derive(Clone, Copy)]
pub struct Shared<T>(pub *mut T);

// SAFETY: it only carries an address; using that takes `unsafe`.
unsafe impl<T: Send> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// The pointer. A closure that calls this captures the wrapper, not its field.
    pub fn get(&self) -> *mut T {
        self.0
    }
}

/// What each thread of a job does with the chunks that it can claim.
type Work<'a> = &'a (dyn Fn(&mut dyn Iterator<Item = usize>) + Sync);

/// One thread's run of chunks. A thread empties its own before it turns to the others', so it
/// streams through memory, and meets the data that it left in its cache on the previous step.
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl Share {
    fn is_open(&self) -> bool {
        self.next.load(Ordering::Relaxed) < self.end
    }

    fn claim(&self) -> Option<usize> {
        self.is_open().then(|| self.next.fetch_add(1, Ordering::Relaxed)).filter(|&chunk| chunk < self.end)
    }
}

struct Job<'a> {
    work: Work<'a>,
    shares: SmallVec<[Share; 16]>,
    /// The workers inside the job. They enter under the board's lock, while the job is posted.
    workers: AtomicUsize,
    caller: Thread,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    fn has_room(&self) -> bool {
        self.workers.load(Ordering::Relaxed) + 1 < self.shares.len() && self.shares.iter().any(Share::is_open)
    }

    fn work_as(&self, seat: usize) {
        let (before, after) = self.shares.split_at(seat % self.shares.len());
        let mut claimed = after.iter().chain(before).flat_map(|share| std::iter::from_fn(|| share.claim()));
        if let Err(cause) = panic::catch_unwind(AssertUnwindSafe(|| (self.work)(&mut claimed))) {
            *self.panic.lock() = Some(cause);
        }
    }
}

/// A job on its caller's stack. The caller takes it off the board, and waits for its workers, first.
#[derive(Clone, Copy, PartialEq)]
struct Posted(*const Job<'static>);

// SAFETY: a `Job` is `Sync`, and is used only while its caller waits.
unsafe impl Send for Posted {}

struct Board {
    jobs: Vec<Posted>,
    spawned: usize,
}

static BOARD: Mutex<Board> = Mutex::new(Board { jobs: Vec::new(), spawned: 0 });
static SLEEPERS: Condvar = Condvar::new();
/// Counts the jobs ever posted, so that workers poll without the lock.
static POSTINGS: AtomicUsize = AtomicUsize::new(0);

fn share(chunks: usize, work: Work<'_>) {
    let seats = if chunks > 1 { threads().min(chunks) } else { 1 };
    if seats == 1 {
        return work(&mut (0..chunks));
    }
    let start = |seat: usize| seat * (chunks / seats) + seat.min(chunks % seats);
    let shares = (0..seats).map(|seat| Share { next: start(seat).into(), end: start(seat + 1) }).collect();
    let job = Job { work, shares, workers: 0.into(), caller: thread::current(), panic: Mutex::new(None) };
    let posted = Posted((&raw const job).cast());
    {
        let mut board = BOARD.lock();
        while board.spawned + 1 < seats {
            let seat = board.spawned + 1;
            // The caller does the work itself where the system refuses a thread.
            if thread::Builder::new().name(format!("fusor-{seat}")).spawn(move || serve(seat)).is_err() {
                break;
            }
            board.spawned = seat;
        }
        board.jobs.push(posted);
    }
    POSTINGS.fetch_add(1, Ordering::Release);
    SLEEPERS.notify_one();
    job.work_as(0);
    BOARD.lock().jobs.retain(|&other| other != posted);
    while !poll(|| job.workers.load(Ordering::Acquire) == 0) {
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

fn serve(seat: usize) {
    let mut board = BOARD.lock();
    loop {
        let seen = POSTINGS.load(Ordering::Acquire);
        // SAFETY: a posted job is alive while the lock is held, and then while `workers` counts us.
        let open = board.jobs.iter().map(|posted| unsafe { &*posted.0 }).find(|job| job.has_room());
        if let Some(job) = open {
            let joined = job.workers.fetch_add(1, Ordering::Relaxed) + 1;
            MutexGuard::unlocked(&mut board, || {
                // Waking is slow, so it spreads as a tree and the caller pays for one thread only.
                for _ in 0..(job.shares.len() - 1 - joined).min(3) {
                    SLEEPERS.notify_one();
                }
                job.work_as(seat);
                let caller = job.caller.clone();
                if job.workers.fetch_sub(1, Ordering::Release) == 1 {
                    caller.unpark();
                }
            });
            continue;
        }
        let posted = || POSTINGS.load(Ordering::Acquire) != seen;
        if !MutexGuard::unlocked(&mut board, || poll(posted)) && !posted() && !has_open_job(&board) {
            SLEEPERS.wait(&mut board);
        }
    }
}

fn has_open_job(board: &Board) -> bool {
    // SAFETY: a posted job is alive while the board is locked.
    board.jobs.iter().any(|posted| unsafe { &*posted.0 }.has_room())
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
