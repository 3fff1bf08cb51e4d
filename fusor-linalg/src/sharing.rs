//! Hands out the parts of a matrix to threads.
//!
//! The parts depend only on the shape, and one thread does all of a part's work in a step. So the bits do not depend on the
//! number of threads.

use std::sync::Mutex;

use faer::MatMut;
use faer::reborrow::ReborrowMut;

use crate::{MatrixFault, Scalar};

/// Calls a function once with each number below a count, on any threads, and returns when all have. If it lacks the memory for
/// a call, it leaves that out, and its owner then discards the results.
pub type Threads<'a> = &'a (dyn Fn(usize, &(dyn Fn(usize) + Sync)) + Sync);

/// Calls `work` with each of the `parts`, and gives the first fault.
pub fn each<P: Send>(
    threads: Threads<'_>,
    parts: Vec<P>,
    work: &(dyn Fn(P) -> Result<(), MatrixFault> + Sync),
) -> Result<(), MatrixFault> {
    let slots = Vec::from_iter(
        parts.into_iter().map(|part| Mutex::new((Some(part), Err(MatrixFault::NoConvergence)))),
    );
    threads(slots.len(), &|at| {
        let (part, outcome) = &mut *slots[at].lock().expect("one thread has it");
        *outcome = work(part.take().expect("each is given once"));
    });
    slots.into_iter().try_for_each(|slot| slot.into_inner().expect("one thread had it").1)
}

/// Calls `work` with each run of `len` items, and its start.
pub fn in_chunks<I: Send>(
    threads: Threads<'_>,
    items: &mut [I],
    len: usize,
    work: &(dyn Fn(usize, &mut [I]) + Sync),
) -> Result<(), MatrixFault> {
    each(threads, (0..).step_by(len).zip(items.chunks_mut(len)).collect(), &|(first, own)| {
        work(first, own);
        Ok(())
    })
}

/// Calls `work` with each block of `width` columns, and its first column.
pub fn each_block<T: Scalar>(
    threads: Threads<'_>,
    (a, width): (MatMut<'_, T>, usize),
    work: &(dyn Fn(usize, MatMut<'_, T>) + Sync),
) {
    if a.ncols() <= width {
        return work(0, a);
    }
    let (mut rest, mut blocks) = (a, Vec::new());
    while rest.ncols() > 0 {
        let own = rest.ncols().min(width);
        let (block, later) = rest.split_at_col_mut(own);
        blocks.push(Mutex::new(block));
        rest = later;
    }
    threads(blocks.len(), &|at| work(at * width, blocks[at].lock().expect("one thread has it").rb_mut()));
}
