//! The thread pool that shares one task's chunks among the cores.
//!
//! In `run(100, work)` on 4 threads, the caller offers the job to 3 idle workers. Each thread starts on its
//! own 25 chunks and then helps with the rest, and the caller waits for the workers that joined. It never
//! runs another caller's work, so it may hold claims or locks, or be a rayon worker.

mod job;
mod workers;

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use fusor_core::{Error, Result, error};
use once_cell::sync::Lazy;
use parking_lot::Mutex;

use workers::share;

const MAX_THREADS: usize = 1024;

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

/// Part `number` of `0..count`, in `parts` that are as even as can be. However many there are, the
/// first half of the parts cover about the first half of the range.
pub(crate) fn part(number: usize, parts: usize, count: usize) -> Range<usize> {
    let start = |number: usize| count / parts * number + count % parts * number / parts;
    start(number)..start(number + 1)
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

#[cfg(test)]
mod tests {
    use std::panic;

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
