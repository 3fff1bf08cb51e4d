//! [`s!`](crate::s) and what it builds.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use fusor_core::ir::{Term, ViewMap};
use fusor_core::{Result, error};

use crate::args::{Dims, Int, position};

/// Describes a part of an array, for [`slice`](crate::Array::slice) and
/// [`assign`](crate::Array::assign).
///
/// Each item is for the next axis, and axes left over are taken whole:
///
/// - a position takes one element and removes the axis;
/// - a range, with an optional `;step`, takes the range first and then steps through it, from its far
///   end when the step is negative;
/// - [`NewAxis`] inserts an axis of length 1.
///
/// Negative positions and bounds count from the end.
///
/// ```
/// # use fusor::prelude::*;
/// let a = Array::arange(0, 6, 1)?;
/// assert_eq!(a.slice(s![1..-1])?.to_vec()?, [1, 2, 3, 4]);
/// assert_eq!(a.slice(s![1..5;-2])?.to_vec()?, [4, 2]);
/// assert_eq!(a.slice(s![NewAxis, ..;2])?.shape(), [1, 3]);
/// # Ok::<(), Error>(())
/// ```
#[macro_export]
macro_rules! s {
    (@item $item:expr) => { $crate::SliceItem::from($item) };
    (@item $range:expr; $step:expr) => { $crate::SliceItem::stepped($range, $step) };
    () => { [$crate::SliceItem::from(..); 0] };
    ($($item:expr $(; $step:expr)?),+ $(,)?) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let items = [$($crate::s!(@item $item $(; $step)?)),+];
        items
    }};
}

/// In [`s!`], inserts an axis of length 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NewAxis;

/// One item of [`s!`]. Build a list of them by hand when the rank is known only at run time.
///
/// ```
/// # use fusor::{SliceItem, prelude::*};
/// let a = Array::<f32>::zeros([4, 4, 4])?;
/// let interior = vec![SliceItem::from(1..3); a.ndim()];
/// assert_eq!(a.slice(&interior)?.shape(), [2, 2, 2]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SliceItem(Item);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Item {
    Position(i128),
    Range(sealed::Bounds, i128),
    NewAxis,
}

mod sealed {
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Bounds {
        pub(super) start: i128,
        pub(super) end: std::ops::Bound<i128>,
    }

    pub trait SliceRange {
        fn bounds(self) -> Bounds;
    }
}

/// Any of Rust's ranges, over an [`Int`].
pub trait SliceRange: sealed::SliceRange {}

impl SliceItem {
    /// What `range;step` is in [`s!`].
    pub fn stepped(range: impl SliceRange, step: impl Int) -> Self {
        Self(Item::Range(range.bounds(), step.widen()))
    }
}

impl From<NewAxis> for SliceItem {
    fn from(_: NewAxis) -> Self {
        Self(Item::NewAxis)
    }
}

impl<I: Int> From<I> for SliceItem {
    fn from(position: I) -> Self {
        Self(Item::Position(position.widen()))
    }
}

macro_rules! ranges {
    ($([$($generics:tt)*] $type:ty, $range:pat => $start:expr, $end:expr;)*) => {$(
        impl<$($generics)*> SliceRange for $type {}
        impl<$($generics)*> sealed::SliceRange for $type {
            fn bounds(self) -> sealed::Bounds {
                use std::ops::Bound::*;
                let $range = self;
                sealed::Bounds { start: $start, end: $end }
            }
        }
        impl<$($generics)*> From<$type> for SliceItem {
            fn from(range: $type) -> Self {
                Self::stepped(range, 1)
            }
        }
    )*};
}

ranges! {
    [] RangeFull, _ => 0, Unbounded;
    [I: Int] Range<I>, range => range.start.widen(), Excluded(range.end.widen());
    [I: Int] RangeFrom<I>, range => range.start.widen(), Unbounded;
    [I: Int] RangeTo<I>, range => 0, Excluded(range.end.widen());
    [I: Int] RangeInclusive<I>, range => range.start().widen(), Included(range.end().widen());
    [I: Int] RangeToInclusive<I>, range => 0, Included(range.end.widen());
}

/// The positions `first + step * i` of one axis, for `i` in `0..len`.
struct Span {
    first: usize,
    step: isize,
    len: usize,
}

/// A slice of one shape, checked.
pub(crate) struct Selection {
    /// From the slice's coordinates to its source's.
    pub map: ViewMap,
    pub shape: Dims,
}

impl Selection {
    pub fn of(op: &'static str, items: &[SliceItem], source: &[usize]) -> Result<Self> {
        let used = items.iter().filter(|item| item.0 != Item::NewAxis).count();
        let Some(left_over) = source.len().checked_sub(used) else {
            let reason = format_args!("{used} axes are indexed, but shape {source:?} has {}", source.len());
            return Err(error::invalid(op, reason));
        };
        let (mut map, mut shape) = (ViewMap::permuting(0..0), Dims::new());
        for item in items.iter().copied().chain(std::iter::repeat_n(SliceItem::from(..), left_over)) {
            let input = map.starts.len();
            match item.0 {
                Item::NewAxis => shape.push(1),
                Item::Position(index) => {
                    let outside = || error::index_out_of_range(op, index, source[input]);
                    map.starts.push(position(index, source[input]).ok_or_else(outside)?);
                }
                Item::Range(bounds, step) => {
                    let Span { first, step, len } = span(op, bounds, step, source[input])?;
                    map.starts.push(first);
                    map.terms.push(Term { output: shape.len(), input, step });
                    shape.push(len);
                }
            }
        }
        Ok(Self { map, shape })
    }
}

fn span(op: &'static str, bounds: sealed::Bounds, step: i128, len: usize) -> Result<Span> {
    use std::ops::Bound::*;
    if step == 0 {
        return Err(error::invalid(op, "a step cannot be 0"));
    }
    let edge = |bound: i128, past: i128| {
        let edge = past + if bound < 0 { bound + len as i128 } else { bound };
        (0..=len as i128)
            .contains(&edge)
            .then_some(edge)
            .ok_or_else(|| error::index_out_of_range(op, bound, len))
    };
    let start = edge(bounds.start, 0)?;
    let end = match bounds.end {
        Unbounded => len as i128,
        Excluded(end) => edge(end, 0)?,
        Included(end) => edge(end, 1)?,
    };
    let len = ((end - start).max(0) as u128).div_ceil(step.unsigned_abs()) as usize;
    let first = if step > 0 { start } else { end - 1 };
    // A step that is never taken may be too large for a stride.
    Ok(match len {
        0 => Span { first: 0, step: 1, len },
        1 => Span { first: first as usize, step: 1, len },
        _ => Span { first: first as usize, step: step as isize, len },
    })
}
