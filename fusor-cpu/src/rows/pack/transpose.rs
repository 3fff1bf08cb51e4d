//! Transposes tiles of words with AVX2, in blocks of 32 bytes by 16.
//!
//! The last block along a side overlaps the one before, so rows of 33 leave nothing to a scalar loop.

use std::arch::x86_64::*;

use super::{Cursor, Extent};
use crate::rows::tiling::SHORT_ROW;

/// Copies a tile of `W`s, if that is a transposition of at least one block, and tells whether it did.
///
/// # Safety
/// Both cursors cover the tile, and they do not overlap.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn try_copy<W>(source: Cursor, target: Cursor, tile: Extent) -> bool {
    let size = size_of::<W>() as isize;
    let (source, target, tile) = match source.lane == size && target.step == size {
        true => (source.transposed(), target.transposed(), tile.transposed()),
        false => (source, target, tile),
    };
    let (long, short) = (32 / size_of::<W>(), 16 / size_of::<W>());
    let (longer, shorter) = (tile.lanes.max(tile.steps), tile.lanes.min(tile.steps));
    if source.step != size || target.lane != size || longer < long || shorter < short {
        return false;
    }
    // A short side goes inside, which reads or writes its rows in order.
    // SAFETY: every block is within the tile, whose layout and size were just tested.
    unsafe {
        if shorter > SHORT_ROW {
            by_cache_lines::<W>(source, target, tile);
        } else if tile.steps <= tile.lanes {
            blocks(0, tile.lanes, long, |lane| {
                let (from, to) = (source.moved(lane, 0), target.moved(lane, 0));
                blocks(0, tile.steps, short, |step| wide_block::<W>(from.moved(0, step), to.moved(0, step)));
            });
        } else {
            blocks(0, tile.steps, long, |step| {
                let (from, to) = (source.moved(0, step), target.moved(0, step));
                blocks(0, tile.lanes, short, |lane| tall_block::<W>(from.moved(lane, 0), to.moved(lane, 0)));
            });
        }
    }
    true
}

/// Visits the starts of blocks of `side` that cover `first..end`. The last may start before `first`.
#[inline(always)]
fn blocks(mut first: usize, end: usize, side: usize, mut visit: impl FnMut(usize)) {
    while first + side <= end {
        visit(first);
        first += side;
    }
    if first < end {
        visit(end - side);
    }
}

/// # Safety
/// Both cursors cover the tile, which holds a block. `source` is contiguous along its steps, and
/// `target` along its lanes.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn by_cache_lines<W>(source: Cursor, target: Cursor, tile: Extent) {
    let (line, long, short) = (64 / size_of::<W>(), 32 / size_of::<W>(), 16 / size_of::<W>());
    for first_lane in (0..tile.lanes).step_by(line) {
        for first_step in (0..tile.steps).step_by(line) {
            blocks(first_lane, tile.lanes.min(first_lane + line), long, |lane| {
                for ahead in lane + line..tile.lanes.min(lane + line + long) {
                    _mm_prefetch::<_MM_HINT_T1>(source.moved(ahead, first_step).start.cast());
                }
                blocks(first_step, tile.steps.min(first_step + line), short, |step| {
                    // SAFETY: it is a block of the tile.
                    unsafe { wide_block::<W>(source.moved(lane, step), target.moved(lane, step)) }
                });
            });
        }
    }
}

/// Reads pairs of 16 bytes, which does a third of the shuffling in the loads.
///
/// # Safety
/// As for [`by_cache_lines`], with a tile of 32 bytes of lanes and 16 of steps.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn wide_block<W>(from: Cursor, to: Cursor) {
    let half = 16 / size_of::<W>();
    // SAFETY: both halves are within the block.
    let load = |n| unsafe {
        _mm256_loadu2_m128(from.moved(n + half, 0).start.cast(), from.moved(n, 0).start.cast())
    };
    // SAFETY: it is one step of the block.
    let store = |n, line| unsafe { _mm256_storeu_ps(to.moved(0, n).start.cast(), line) };
    transpose_halves::<W>(load, store);
}

/// Writes pairs of 16 bytes.
///
/// # Safety
/// As for [`by_cache_lines`], with a tile of 16 bytes of lanes and 32 of steps.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn tall_block<W>(from: Cursor, to: Cursor) {
    let half = 16 / size_of::<W>();
    // SAFETY: it is one lane of the block.
    let load = |n| unsafe { _mm256_loadu_ps(from.moved(n, 0).start.cast()) };
    // SAFETY: both halves are within the block.
    let store = |n, line| unsafe {
        _mm256_storeu2_m128(to.moved(0, n + half).start.cast(), to.moved(0, n).start.cast(), line);
    };
    transpose_halves::<W>(load, store);
}

/// Transposes the square of `W`s in the lower halves of some vectors, and that in their upper halves.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose_halves<W>(load: impl Fn(usize) -> __m256, store: impl Fn(usize, __m256)) {
    let (a, b) = (load(0), load(1));
    if size_of::<W>() == 8 {
        store(0, _mm256_shuffle_ps::<0x44>(a, b));
        store(1, _mm256_shuffle_ps::<0xee>(a, b));
    } else {
        let (c, d) = (load(2), load(3));
        let low = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
        let high = (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
        store(0, _mm256_shuffle_ps::<0x44>(low.0, low.1));
        store(1, _mm256_shuffle_ps::<0xee>(low.0, low.1));
        store(2, _mm256_shuffle_ps::<0x44>(high.0, high.1));
        store(3, _mm256_shuffle_ps::<0xee>(high.0, high.1));
    }
}
