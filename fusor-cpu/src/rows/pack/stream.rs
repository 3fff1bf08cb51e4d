//! Unpacks short rows past the caches.
//!
//! Such stores are fast only if they fill whole cache lines in order, so the rows are first put together
//! in a small buffer.

use std::arch::x86_64::*;
use std::mem::MaybeUninit;
use std::ptr::copy_nonoverlapping;

use fusor_core::ir::Storage;

use super::{Cursor, Extent};
use crate::host::Isa;
use crate::rows::kernel::LANES;
use crate::rows::pass::CACHE_LINE;

const BUFFER_BYTES: usize = 8192;

#[repr(align(64))]
struct Buffer(MaybeUninit<[u8; BUFFER_BYTES]>);

/// Whether [`unpack`] can write this tile.
pub(super) fn covers(storage: Storage, target: Cursor, tile: Extent) -> bool {
    target.is_interleaved(storage.size(), tile) && LANES * target.lane as usize <= BUFFER_BYTES
}

/// # Safety
/// As for [`super::unpack`], of a tile that it [`covers`].
#[target_feature(enable = "avx2")]
pub(super) unsafe fn unpack(isa: Isa, storage: Storage, source: Cursor, target: Cursor, tile: Extent) {
    let mut buffer = Buffer(MaybeUninit::uninit());
    let (start, row_bytes) = (buffer.0.as_mut_ptr().cast(), target.lane as usize);
    let each = BUFFER_BYTES / row_bytes / LANES * LANES;
    for first in (0..tile.lanes).step_by(each) {
        let part = Extent { lanes: each.min(tile.lanes - first), ..tile };
        // SAFETY: the part is within the tile and fits the buffer, and all its bytes are written first.
        unsafe {
            super::unpack(isa, storage, source.moved(first, 0), Cursor { start, ..target }, part);
            write(start, target.moved(first, 0).start, part.lanes * row_bytes);
        }
    }
}

/// # Safety
/// As for `copy_nonoverlapping`.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn write(from: *const u8, to: *mut u8, bytes: usize) {
    let first = (to.addr().wrapping_neg() % CACHE_LINE).min(bytes);
    let end = bytes - (bytes - first) % CACHE_LINE;
    // SAFETY: the three ranges make up `0..bytes`, and the middle one is whole cache lines of `to`.
    unsafe {
        if first > 0 {
            copy_nonoverlapping(from, to, first);
        }
        for at in (first..end).step_by(32) {
            _mm256_stream_si256(to.add(at).cast(), _mm256_loadu_si256(from.add(at).cast()));
        }
        if end < bytes {
            copy_nonoverlapping(from.add(end), to.add(end), bytes - end);
        }
    }
}
