//! The copying loops. The compiler vectorises those whose strides are constants.

use super::{Cursor, Extent};
use crate::host::Isa;

/// An unsigned integer, which converts to the others as by `as`.
pub(super) trait Element: Copy + Into<u64> {
    fn truncated(bits: u64) -> Self;
}

macro_rules! elements {
    ($($type:ty),*) => {
        $(impl Element for $type {
            #[inline(always)]
            fn truncated(bits: u64) -> Self {
                bits as Self
            }
        })*
    };
}

elements!(u8, u16, u32, u64);

/// # Safety
/// Both cursors cover the tile, in elements of their types. They do not overlap, and the processor
/// runs `isa`.
pub(super) unsafe fn copy<S: Element, T: Element>(isa: Isa, source: Cursor, target: Cursor, tile: Extent) {
    #[cfg(target_arch = "x86_64")]
    if isa != Isa::Baseline {
        // SAFETY: the caller's promise, and every set but the baseline has AVX2.
        return unsafe { copy_with_avx2::<S, T>(source, target, tile) };
    }
    _ = isa;
    // SAFETY: the caller's promise is passed on.
    unsafe { by_strides::<S, T>(source, target, tile) }
}

/// # Safety
/// As for [`copy`].
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn copy_with_avx2<S: Element, T: Element>(source: Cursor, target: Cursor, tile: Extent) {
    let is_words = size_of::<S>() == size_of::<T>();
    // SAFETY: the caller's promise is passed on.
    unsafe {
        if !(is_words && super::transpose::try_copy::<S>(source, target, tile)) {
            by_strides::<S, T>(source, target, tile);
        }
    }
}

/// # Safety
/// As for [`copy`].
#[inline(always)]
unsafe fn by_strides<S: Element, T: Element>(source: Cursor, target: Cursor, tile: Extent) {
    let adjacent = (source.lane == size_of::<S>() as isize, target.lane == size_of::<T>() as isize);
    let splits = adjacent.1 && source.is_interleaved(size_of::<S>(), tile);
    let merges = adjacent.0 && target.is_interleaved(size_of::<T>(), tile);
    // SAFETY: the caller's promise, with the layouts that were just tested.
    unsafe {
        match tile.steps {
            2 if splits => split::<S, T, 2>(source, target, tile.lanes),
            3 if splits => split::<S, T, 3>(source, target, tile.lanes),
            4 if splits => split::<S, T, 4>(source, target, tile.lanes),
            2 if merges => merge::<S, T, 2>(source, target, tile.lanes),
            3 if merges => merge::<S, T, 3>(source, target, tile.lanes),
            4 if merges => merge::<S, T, 4>(source, target, tile.lanes),
            // The longer side goes inside, unless that would give up a contiguous copy.
            steps => match tile.lanes < 8 && steps > tile.lanes && adjacent != (true, true) {
                true => by_lines::<S, T>(source.transposed(), target.transposed(), tile.transposed()),
                false => by_lines::<S, T>(source, target, tile),
            },
        }
    }
}

/// # Safety
/// As for [`copy`], of `STEPS` steps. `source` is interleaved, and `target` contiguous along the lanes.
#[inline(always)]
unsafe fn split<S: Element, T: Element, const STEPS: usize>(source: Cursor, target: Cursor, lanes: usize) {
    let from = source.start.cast::<S>();
    let to: [*mut T; STEPS] = std::array::from_fn(|step| target.moved(0, step).start.cast());
    for lane in 0..lanes {
        // SAFETY: all are elements of the tile.
        unsafe {
            let elements: [S; STEPS] = std::array::from_fn(|step| from.add(lane * STEPS + step).read());
            (0..STEPS).for_each(|step| to[step].add(lane).write(T::truncated(elements[step].into())));
        }
    }
}

/// # Safety
/// As for [`split`], with the layouts exchanged.
#[inline(always)]
unsafe fn merge<S: Element, T: Element, const STEPS: usize>(source: Cursor, target: Cursor, lanes: usize) {
    let from: [*mut S; STEPS] = std::array::from_fn(|step| source.moved(0, step).start.cast());
    let to = target.start.cast::<T>();
    for lane in 0..lanes {
        // SAFETY: all are elements of the tile.
        unsafe {
            let elements: [S; STEPS] = std::array::from_fn(|step| from[step].add(lane).read());
            (0..STEPS)
                .for_each(|step| to.add(lane * STEPS + step).write(T::truncated(elements[step].into())));
        }
    }
}

/// # Safety
/// As for [`copy`].
#[inline(always)]
unsafe fn by_lines<S: Element, T: Element>(source: Cursor, target: Cursor, tile: Extent) {
    const BACKWARDS: isize = -1;
    let strides = (source.lane / size_of::<S>() as isize, target.lane / size_of::<T>() as isize);
    for step in 0..tile.steps {
        let (from, to) = (source.moved(0, step).start.cast::<S>(), target.moved(0, step).start.cast::<T>());
        macro_rules! line {
            ($from:expr, $to:expr) => {
                for lane in 0..tile.lanes as isize {
                    // SAFETY: both are elements of the tile.
                    unsafe {
                        to.offset(lane * $to).write(T::truncated(from.offset(lane * $from).read().into()))
                    }
                }
            };
        }
        match strides {
            (1, 1) => line!(1, 1),
            (0, 1) => line!(0, 1),
            (BACKWARDS, 1) => line!(BACKWARDS, 1),
            (2, 1) => line!(2, 1),
            (3, 1) => line!(3, 1),
            (4, 1) => line!(4, 1),
            (from_stride, to_stride) => line!(from_stride, to_stride),
        }
    }
}
