//! Copies a tile between its buffer's layout and the contiguous words that kernels use.
//!
//! A kernel cannot read `u8`s, every second element or a transposed matrix directly. Those are packed into
//! working memory before it runs, and such outputs are unpacked afterwards.

use fusor_core::ir::{RegisterType, Storage};

use super::kernel::{Cursor, Extent};
use crate::host::Isa;

/// Copies a tile of `storage` at `source` to words at `target`.
///
/// # Safety
/// Both cursors cover the tile, they do not overlap, and the processor runs `isa`.
pub(super) unsafe fn pack(isa: Isa, storage: Storage, source: Cursor, target: Cursor, tile: Extent) {
    // SAFETY: the caller's promise, with the types that `storage` names.
    unsafe {
        match storage {
            Storage::Byte => convert::<u8, u32>(source, target, tile, u32::from),
            Storage::Short => convert::<u16, u32>(source, target, tile, u32::from),
            Storage::Word(ty) => copy_words(isa, ty, source, target, tile),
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
        match storage {
            Storage::Byte => convert(source, target, tile, |word: u32| word as u8),
            Storage::Short => convert(source, target, tile, |word: u32| word as u16),
            Storage::Word(ty) => copy_words(isa, ty, source, target, tile),
        }
    }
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
    fn moved(self, lanes: usize, steps: usize) -> Self {
        Self {
            start: self.start.wrapping_offset(lanes as isize * self.lane + steps as isize * self.step),
            ..self
        }
    }

    fn transposed(self) -> Self {
        Self { lane: self.step, step: self.lane, ..self }
    }
}

/// # Safety
/// As for [`pack`].
unsafe fn copy_words(isa: Isa, ty: RegisterType, source: Cursor, target: Cursor, tile: Extent) {
    let size = ty.size() as isize;
    let plain = |source: Cursor, target: Cursor, tile: Extent| {
        // SAFETY: each call is for a part of the tile.
        unsafe {
            match size {
                8 => convert(source, target, tile, |word: u64| word),
                _ => convert(source, target, tile, |word: u32| word),
            }
        }
    };
    let (source, target, tile) = match source.lane == size && target.step == size {
        true => (source.transposed(), target.transposed(), Extent { lanes: tile.steps, steps: tile.lanes }),
        false => (source, target, tile),
    };
    let side = 32 / ty.size();
    let blocks = Extent { lanes: tile.lanes / side * side, steps: tile.steps / side * side };
    if isa == Isa::Baseline || source.step != size || target.lane != size || blocks.lanes * blocks.steps == 0
    {
        return plain(source, target, tile);
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the blocks are part of the tile, and every set but the baseline has AVX2.
    unsafe {
        match size {
            8 => x86::transpose::<4>(source, target, blocks),
            _ => x86::transpose::<8>(source, target, blocks),
        }
    }
    let right = Extent { lanes: tile.lanes - blocks.lanes, steps: blocks.steps };
    plain(source.moved(blocks.lanes, 0), target.moved(blocks.lanes, 0), right);
    let bottom = Extent { lanes: tile.lanes, steps: tile.steps - blocks.steps };
    plain(source.moved(0, blocks.steps), target.moved(0, blocks.steps), bottom);
}

/// # Safety
/// Both cursors cover the tile, in elements of their types, and they do not overlap.
unsafe fn convert<S: Copy, T>(source: Cursor, target: Cursor, tile: Extent, change: impl Fn(S) -> T) {
    // The longer side goes inside, unless that would give up a contiguous copy.
    let contiguous = source.lane == size_of::<S>() as isize && target.lane == size_of::<T>() as isize;
    let (source, target, tile) = match tile.lanes < 8 && tile.steps > tile.lanes && !contiguous {
        true => (source.transposed(), target.transposed(), Extent { lanes: tile.steps, steps: tile.lanes }),
        false => (source, target, tile),
    };
    const BACKWARDS: isize = -1;
    let strides = (source.lane / size_of::<S>() as isize, target.lane / size_of::<T>() as isize);
    for step in 0..tile.steps {
        let (from, to) = (source.moved(0, step).start.cast::<S>(), target.moved(0, step).start.cast::<T>());
        macro_rules! line {
            ($from:expr, $to:expr) => {
                for lane in 0..tile.lanes as isize {
                    // SAFETY: both are elements of the tile.
                    unsafe { to.offset(lane * $to).write(change(from.offset(lane * $from).read())) }
                }
            };
        }
        // The compiler vectorises the strides that it knows.
        match strides {
            (1, 1) => line!(1, 1),
            (0, 1) => line!(0, 1),
            (BACKWARDS, 1) => line!(BACKWARDS, 1),
            (2, 1) => line!(2, 1),
            (from_stride, to_stride) => line!(from_stride, to_stride),
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Cursor, Extent};

    /// Copies a tile of whole square blocks of `SIDE` words, which is 32 bytes.
    ///
    /// # Safety
    /// Both cursors cover the tile; `source` is contiguous along its steps, and `target` along its lanes.
    #[target_feature(enable = "avx2")]
    pub(super) unsafe fn transpose<const SIDE: usize>(source: Cursor, target: Cursor, tile: Extent) {
        // Two blocks by two are whole cache lines of both sides.
        let span = |first: usize, len: usize, by: usize| (first..len.min(first + 2 * SIDE)).step_by(by);
        for first_lane in (0..tile.lanes).step_by(2 * SIDE) {
            for first_step in (0..tile.steps).step_by(2 * SIDE) {
                for lane in span(first_lane, tile.lanes, SIDE) {
                    for ahead in lane + 2 * SIDE..tile.lanes.min(lane + 3 * SIDE) {
                        _mm_prefetch::<_MM_HINT_T1>(source.moved(ahead, first_step).start.cast());
                    }
                    for step in span(first_step, tile.steps, SIDE / 2) {
                        // SAFETY: it is half of one of the tile's blocks.
                        unsafe { half_block::<SIDE>(source.moved(lane, step), target.moved(lane, step)) }
                    }
                }
            }
        }
    }

    /// Reads 16-byte pairs, which does a third of the shuffling in the loads.
    ///
    /// # Safety
    /// As for [`transpose`], with a tile of `SIDE` lanes and half as many steps.
    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn half_block<const SIDE: usize>(from: Cursor, to: Cursor) {
        // SAFETY: both halves are within the block.
        let load = |n| unsafe {
            _mm256_loadu2_m128(from.moved(n + SIDE / 2, 0).start.cast(), from.moved(n, 0).start.cast())
        };
        // SAFETY: it is one step of the block.
        let store = |n, line| unsafe { _mm256_storeu_ps(to.moved(0, n).start.cast(), line) };
        let (a, b) = (load(0), load(1));
        if SIDE == 4 {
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
}
