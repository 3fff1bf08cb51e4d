//! Copies a tile between its buffer's layout and the contiguous words that kernels use.
//!
//! A kernel cannot read `u8`s, every second element or a transposed matrix directly. Those are packed into
//! working memory before it runs, and such outputs are unpacked afterwards.

mod loops;
#[cfg(target_arch = "x86_64")]
mod stream;
#[cfg(target_arch = "x86_64")]
mod transpose;

use fusor_core::ir::{RegisterType, Storage};

use super::kernel::{Cursor, Extent};
use crate::host::Isa;
use loops::copy;

/// Copies a tile of `storage` at `source` to words at `target`.
///
/// # Safety
/// Both cursors cover the tile, they do not overlap, and the processor runs `isa`.
pub(super) unsafe fn pack(isa: Isa, storage: Storage, source: Cursor, target: Cursor, tile: Extent) {
    // SAFETY: the caller's promise, with the types that `storage` names.
    unsafe {
        match storage.size() {
            1 => copy::<u8, u32>(isa, source, target, tile),
            2 => copy::<u16, u32>(isa, source, target, tile),
            4 => copy::<u32, u32>(isa, source, target, tile),
            _ => copy::<u64, u64>(isa, source, target, tile),
        }
    }
}

/// The reverse of [`pack`].
///
/// # Safety
/// As for [`pack`].
pub(super) unsafe fn unpack(isa: Isa, storage: Storage, source: Cursor, target: Cursor, tile: Extent) {
    // SAFETY: the caller's promise, with the types that `storage` names.
    unsafe {
        match storage.size() {
            1 => copy::<u32, u8>(isa, source, target, tile),
            2 => copy::<u32, u16>(isa, source, target, tile),
            _ => pack(isa, storage, source, target, tile),
        }
    }
}

/// As [`unpack`], past the caches if it can. Its caller must fence.
///
/// # Safety
/// As for [`pack`].
pub(super) unsafe fn unpack_streamed(
    isa: Isa,
    storage: Storage,
    source: Cursor,
    target: Cursor,
    tile: Extent,
) {
    #[cfg(target_arch = "x86_64")]
    if isa != Isa::Baseline && stream::covers(storage, target, tile) {
        // SAFETY: the caller's promise, and every set but the baseline has AVX2.
        return unsafe { stream::unpack(isa, storage, source, target, tile) };
    }
    // SAFETY: the caller's promise is passed on.
    unsafe { unpack(isa, storage, source, target, tile) }
}

/// Fills a tile of `ty` with `first` plus the distance of each element, by `lane` and `step`.
///
/// # Safety
/// `target` covers the tile, and is contiguous along the lanes.
pub(super) unsafe fn count(
    ty: RegisterType,
    first: isize,
    [lane, step]: [isize; 2],
    target: Cursor,
    tile: Extent,
) {
    for number in 0..tile.steps as isize {
        let (first, line) = (first + number * step, target.start.wrapping_offset(number * target.step));
        if ty.size() == 8 {
            // SAFETY: this is one step of the tile.
            let line = unsafe { std::slice::from_raw_parts_mut(line.cast::<i64>(), tile.lanes) };
            line.iter_mut().fold(first as i64, |next, word| {
                *word = next;
                next.wrapping_add(lane as i64)
            });
        } else {
            // SAFETY: as above.
            let line = unsafe { std::slice::from_raw_parts_mut(line.cast::<i32>(), tile.lanes) };
            line.iter_mut().fold(first as i32, |next, word| {
                *word = next;
                next.wrapping_add(lane as i32)
            });
        }
    }
}

impl Cursor {
    pub(super) fn moved(self, lanes: usize, steps: usize) -> Self {
        Self {
            start: self.start.wrapping_offset(lanes as isize * self.lane + steps as isize * self.step),
            ..self
        }
    }

    fn transposed(self) -> Self {
        Self { lane: self.step, step: self.lane, ..self }
    }

    /// Whether its elements of `size` bytes are one block, with the steps of each lane together.
    fn is_interleaved(self, size: usize, tile: Extent) -> bool {
        self.step == size as isize && self.lane == (tile.steps * size) as isize
    }
}

impl Extent {
    fn transposed(self) -> Self {
        Self { lanes: self.steps, steps: self.lanes }
    }
}
