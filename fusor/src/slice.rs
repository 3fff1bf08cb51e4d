//! [`s!`](crate::s) and what it builds.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use fusor_ops::Pick;
use smallvec::SmallVec;

use crate::args::Int;

/// Describes a part of an array, for [`slice`](crate::Array::slice) and
/// [`assign`](crate::Array::assign).
///
/// Each item is for the next axis, and axes left over are taken whole:
///
/// - a position takes one element and removes the axis;
/// - a range, with an optional `;step`, takes the range first and then steps through it, from its far
///   end when the step is negative;
/// - [`NewAxis`] inserts an axis of length 1;
/// - `...` stands for the axes left over, so that the items after it are for the last axes.
///
/// Negative positions and bounds count from the end.
///
/// ```
/// # use fusor::prelude::*;
/// let a = Array::arange(0, 6, 1)?;
/// assert_eq!(a.slice(s![1..-1])?.to_vec()?, [1, 2, 3, 4]);
/// assert_eq!(a.slice(s![1..5;-2])?.to_vec()?, [4, 2]);
/// assert_eq!(a.slice(s![NewAxis, ..;2])?.shape(), [1, 3]);
/// assert_eq!(a.reshape([1, 2, 3])?.slice(s![..., 0])?.to_vec()?, [0, 3]);
/// # Ok::<(), Error>(())
/// ```
#[macro_export]
macro_rules! s {
    (@after [$($done:expr),*]) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let items: [$crate::SliceItem; _] = [$($done),*];
        items
    }};
    (@after [$($done:expr),*] ... $(, $($rest:tt)*)?) => {
        $crate::s!(@after [$($done),*] $crate::Ellipsis $(, $($rest)*)?)
    };
    (@after [$($done:expr),*] $range:expr; $step:expr $(, $($rest:tt)*)?) => {
        $crate::s!(@after [$($done,)* $crate::SliceItem::stepped($range, $step)] $($($rest)*)?)
    };
    (@after [$($done:expr),*] $item:expr $(, $($rest:tt)*)?) => {
        $crate::s!(@after [$($done,)* $crate::SliceItem::from($item)] $($($rest)*)?)
    };
    (@$($rest:tt)*) => { compile_error!("each item of `s!` is a position, a range with an optional `;step`, `NewAxis` or `...`") };
    ($($items:tt)*) => { $crate::s!(@after [] $($items)*) };
}

/// What `...` is in [`s!`]: all of as many axes as the other items leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ellipsis;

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
pub struct SliceItem(Pick);

mod sealed {
    pub trait SliceRange {
        fn with_step(self, step: i128) -> fusor_ops::Pick;
    }
}

/// Any of Rust's ranges, over an [`Int`].
pub trait SliceRange: sealed::SliceRange {}

impl SliceItem {
    /// What `range;step` is in [`s!`].
    pub fn stepped(range: impl SliceRange, step: impl Int) -> Self {
        Self(range.with_step(step.widen()))
    }
}

impl From<NewAxis> for SliceItem {
    fn from(_: NewAxis) -> Self {
        Self(Pick::NewAxis)
    }
}

impl From<Ellipsis> for SliceItem {
    fn from(_: Ellipsis) -> Self {
        Self(Pick::Ellipsis)
    }
}

impl<I: Int> From<I> for SliceItem {
    fn from(position: I) -> Self {
        Self(Pick::Position(position.widen()))
    }
}

macro_rules! ranges {
    ($([$($generics:tt)*] $type:ty, $range:pat => $start:expr, $end:expr;)*) => {$(
        impl<$($generics)*> SliceRange for $type {}
        impl<$($generics)*> sealed::SliceRange for $type {
            fn with_step(self, step: i128) -> Pick {
                use std::ops::Bound::*;
                let $range = self;
                Pick::Range($start, $end, step)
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

pub(crate) fn picks(items: &[SliceItem]) -> SmallVec<[Pick; 4]> {
    items.iter().map(|item| item.0).collect()
}
