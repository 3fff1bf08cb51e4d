//! Dividing the target of a scatter among threads.
//!
//! Each thread has some rows. It looks at every index, 64 at a time, and takes those of its own rows in
//! order. So a row gets its values in the same order however the rows are divided.

use std::ops::Range;

use fusor_core::runtime::Launch;

use super::{GRAIN, Pieces, SharedSlice, vectorised};
use crate::pool;

/// The indices that are looked at to give each thread as many as the others.
const SAMPLES: usize = 512;
/// A thread with no more bytes of the target than this works in a copy. Otherwise many of its writes would
/// go to cache lines that it shares with its neighbours.
const SMALL_PART: usize = 16 << 10;

/// Some rows of one slab of the target, and the values of that slab.
pub(super) struct Share<'a, T> {
    indices: &'a [u32],
    values: &'a [T],
    rows: Range<usize>,
    is_whole_slab: bool,
    inner: usize,
    /// Where the rows start in the target.
    start: usize,
}

/// Calls `work`, on several threads, with shares that cover the target once.
///
/// # Safety
/// The first two bindings hold `count` indices, and values of shape `[outer, count, inner]`.
pub(super) unsafe fn for_each_share<T: Send + Sync>(
    [outer, len, count, inner]: [usize; 4],
    launch: &Launch<'_>,
    work: impl Fn(&Share<'_, T>) + Sync,
) {
    let (indices, values) =
        (SharedSlice::<u32>::of(&launch.buffers[0]), SharedSlice::<T>::of(&launch.buffers[1]));
    // SAFETY: the caller's promise.
    let indices = unsafe { indices.part(0, count) };
    let slabs = Pieces::new(outer, GRAIN / (count * inner));
    let cuts = cuts(indices, len, (pool::threads() / outer).min(count * inner / GRAIN));
    let shares = cuts.len() + 1;
    pool::run(slabs.count() * shares, |job| {
        let share = job % shares;
        let rows = share.checked_sub(1).map_or(0, |cut| cuts[cut])..cuts.get(share).copied().unwrap_or(len);
        for slab in slabs.get(job / shares) {
            // SAFETY: the caller's promise.
            let values = unsafe { values.part(slab * count * inner, count * inner) };
            let start = (slab * len + rows.start) * inner;
            work(&Share { indices, values, rows: rows.clone(), is_whole_slab: shares == 1, inner, start });
        }
    });
}

/// The rising rows that cut `0..len` into at most `parts`, with about as many of the indices in each.
fn cuts(indices: &[u32], len: usize, parts: usize) -> Vec<usize> {
    if parts <= 1 {
        return Vec::new();
    }
    // An odd step keeps clear of the commonest periods.
    let samples = indices.iter().step_by((indices.len() / SAMPLES) | 1).map(|&index| index as usize);
    let mut samples = Vec::from_iter(samples.filter(|&row| row < len));
    samples.sort_unstable();
    let cuts = (1..parts).filter_map(|part| samples.get(part * samples.len() / parts).copied());
    let mut cuts = Vec::from_iter(cuts.filter(|&row| row > samples[0]));
    cuts.dedup();
    cuts
}

impl<T: Copy> Share<'_, T> {
    /// # Safety
    /// `buffer` is as long as the target, and nothing else uses this share of it meanwhile.
    #[expect(clippy::mut_from_ref)]
    pub unsafe fn part_of<'b, S>(&self, buffer: &'b SharedSlice<S>) -> &'b mut [S] {
        // SAFETY: the caller's promise.
        unsafe { buffer.part_mut(self.start, self.rows.len() * self.inner) }
    }

    /// Calls `apply` with each value that goes to its `part` of the target, and the element that it goes to.
    pub fn update<S: Copy>(&self, part: &mut [S], apply: impl Fn(&mut S, T)) {
        let is_copied = !self.is_whole_slab && size_of_val(part) <= SMALL_PART;
        let mut copy = is_copied.then(|| part.to_vec());
        let (elements, values, inner) = (copy.as_deref_mut().unwrap_or(part), self.values, self.inner);
        match inner {
            1 if self.is_whole_slab => {
                for (&index, &value) in self.indices.iter().zip(values) {
                    if let Some(element) = elements.get_mut(index as usize) {
                        apply(element, value);
                    }
                }
            }
            1 => self.for_each_entry(move |entry, row| apply(&mut elements[row], values[entry])),
            _ => self.for_each_entry(move |entry, row| {
                let pairs = elements[row * inner..][..inner].iter_mut().zip(&values[entry * inner..]);
                pairs.for_each(|(element, &value)| apply(element, value));
            }),
        }
        if let Some(copy) = copy {
            part.copy_from_slice(&copy);
        }
    }

    /// Copies at least the rows that the indices reach, in no more steps than there are indices.
    pub fn copy_reached<A: Copy, B>(&self, from: &[A], to: &mut [B], convert: impl Fn(A) -> B) {
        let mut copy = |part: Range<usize>| {
            to[part.clone()].iter_mut().zip(&from[part]).for_each(|(to, &from)| *to = convert(from));
        };
        if self.rows.len() <= self.indices.len() {
            copy(0..from.len());
        } else {
            self.for_each_entry(|_, row| copy(row * self.inner..(row + 1) * self.inner));
        }
    }

    /// Calls `visit`, in order, with the number of each index that names one of its rows, and which that is.
    #[inline(always)]
    fn for_each_entry(&self, visit: impl FnMut(usize, usize)) {
        let (first, rows) = (self.rows.start as u32, u32::try_from(self.rows.len()).unwrap_or(u32::MAX));
        // A branch on each index is free where all go one way. Among several shares it would be mispredicted.
        let blocks = if self.is_whole_slab { &[] } else { self.indices.as_chunks::<64>().0 };
        vectorised(
            #[inline(always)]
            move || {
                // As a local it stays in registers, where each store would otherwise have it read again.
                let mut visit = visit;
                for (number, block) in blocks.iter().enumerate() {
                    let mut own = 0;
                    for (half, indices) in block.as_chunks::<32>().0.iter().enumerate() {
                        let mut bits = 0;
                        for (bit, index) in indices.iter().enumerate() {
                            bits |= u32::from(index.wrapping_sub(first) < rows) << bit;
                        }
                        own |= u64::from(bits) << (32 * half);
                    }
                    while own != 0 {
                        let bit = own.trailing_zeros() as usize;
                        visit(64 * number + bit, (block[bit] - first) as usize);
                        own &= own - 1;
                    }
                }
                for (entry, index) in self.indices.iter().enumerate().skip(64 * blocks.len()) {
                    if index.wrapping_sub(first) < rows {
                        visit(entry, (index - first) as usize);
                    }
                }
            },
        );
    }
}
