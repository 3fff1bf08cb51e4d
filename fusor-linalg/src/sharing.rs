//! Hands out the parts of a matrix to threads.
//!
//! The parts depend only on the shape, and one thread does all of a part's work in a step. So the bits do not depend on the
//! number of threads.

use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use faer::{Mat, MatMut};

use crate::{MatrixFault, Scalar, by_tiles};

/// Calls a function once with each number below a count, on any threads, and returns when all have. If it lacks the memory for
/// a call, it leaves that out, and its owner then discards the results.
pub type Threads<'a> = &'a (dyn Fn(usize, &(dyn Fn(usize) + Sync)) + Sync);

/// The calling thread.
pub const ALONE: Threads<'_> = &|count, work| (0..count).for_each(work);

/// The rows or columns that a thread takes in a plain pass over a matrix.
pub const BAND: usize = 64;

/// A matrix of these elements. Each thread is the first to touch its own columns, since fresh pages take longer than the copy.
pub fn filled<T: Scalar>(
    threads: Threads<'_>,
    (rows, columns): (usize, usize),
    element: impl Fn(usize, usize) -> T + Sync,
) -> Result<Mat<T>, MatrixFault> {
    if rows == 0 || columns == 0 {
        return Ok(Mat::zeros(rows, columns));
    }
    // Columns that are a power of two apart would push each other out of the caches.
    let mut made = Mat::<T>::with_capacity(rows + usize::from(rows.is_multiple_of(256)), columns);
    let pitch = made.col_stride() as usize;
    // SAFETY: the matrix has room for this many elements, and nothing else refers to them.
    let room = unsafe {
        std::slice::from_raw_parts_mut(made.as_ptr_mut().cast::<MaybeUninit<T>>(), pitch * columns)
    };
    in_chunks(threads, room, pitch * BAND, &|start, own| {
        let first = start / pitch;
        by_tiles((rows, own.len() / pitch), |i, j| _ = own[j * pitch + i].write(element(i, first + j)));
    })?;
    // SAFETY: every chunk has been filled, or else there was a fault.
    unsafe { made.set_dims(rows, columns) };
    Ok(made)
}

/// The greatest that `measure` gives for any number below `count`, or 0.
pub fn greatest(threads: Threads<'_>, count: usize, measure: &(dyn Fn(usize) -> u64 + Sync)) -> u64 {
    let (most, of_band) = (AtomicU64::new(0), |band: usize| {
        (band * BAND..count.min((band + 1) * BAND)).map(measure).fold(0, u64::max)
    });
    if count <= BAND {
        return of_band(0);
    }
    threads(count.div_ceil(BAND), &|band| _ = most.fetch_max(of_band(band), Relaxed));
    most.into_inner()
}

/// Calls `work` with each of the `parts`, and gives the first fault.
pub fn each<P: Send>(
    threads: Threads<'_>,
    parts: Vec<P>,
    work: &(dyn Fn(P) -> Result<(), MatrixFault> + Sync),
) -> Result<(), MatrixFault> {
    if parts.len() == 1 {
        return parts.into_iter().try_for_each(work);
    }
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
    if items.len() <= len {
        work(0, items);
        return Ok(());
    }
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
        blocks.push((blocks.len() * width, block));
        rest = later;
    }
    // The only fault is a call that was left out, of which the threads' owner knows.
    _ = each(threads, blocks, &|(first, block)| {
        work(first, block);
        Ok(())
    });
}
