//! The forms in which shapes, axes and positions are passed: `-1`, `[0, 2]`, `(0, -1)` or `..` for axes.

use std::ops::RangeFull;

use fusor_core::Result;
use smallvec::SmallVec;

/// The extents of an array.
pub(crate) type Dims = SmallVec<[usize; 4]>;

/// Integers of any accepted type, widened so that none is changed.
pub(crate) type WideInts = SmallVec<[i128; 4]>;

pub(crate) mod sealed {
    use super::{Dims, WideInts};

    pub trait Int: Copy {
        fn widen(self) -> i128;
    }

    pub trait Ints {
        fn widen_all(&self) -> WideInts;
    }

    pub trait Shape {
        fn to_dims(&self) -> Dims;
    }

    pub trait Axes {
        fn to_request(&self) -> AxesRequest;
    }

    /// Axes as the caller wrote them, before they meet a shape.
    pub struct AxesRequest {
        /// `None` for all.
        pub(crate) axes: Option<WideInts>,
        pub(crate) keep: bool,
    }
}

use sealed::AxesRequest;

/// An axis, shift or position: an `i32`, `isize` or `usize`. Negative axes count from the end.
pub trait Int: sealed::Int + Ints {}

/// One [`Int`], or several in an array, slice, `Vec` or tuple, by value or by reference.
pub trait Ints: sealed::Ints {}

/// The extents of a new array: one `usize`, or several in an array, slice, `Vec` or tuple, by value
/// or by reference. `[]` and `()` are the shape of a 0-d array.
pub trait Shape: sealed::Shape {}

/// The axes to reduce: `..` for all, any [`Ints`], or either in [`Keep`].
pub trait Axes: sealed::Axes {}

/// Keeps reduced axes, with length 1, so that the result broadcasts against its source.
///
/// ```
/// # use fusor::prelude::*;
/// let a = Array::<f32>::ones([2, 3])?;
/// assert_eq!(a.sum(Keep(-1))?.shape(), [2, 1]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Keep<A>(pub A);

macro_rules! ints {
    ($([$($generics:tt)*] $type:ty, $this:pat => $widened:expr;)*) => {$(
        impl<$($generics)*> Ints for $type {}
        impl<$($generics)*> sealed::Ints for $type {
            #[inline]
            fn widen_all(&self) -> WideInts {
                let $this = self;
                $widened
            }
        }
        impl<$($generics)*> Axes for $type {}
        impl<$($generics)*> sealed::Axes for $type {
            #[inline]
            fn to_request(&self) -> AxesRequest {
                AxesRequest { axes: Some(sealed::Ints::widen_all(self)), keep: false }
            }
        }
    )*};
}

fn widen_each<I: Int>(list: &[I]) -> WideInts {
    list.iter().map(|int| int.widen()).collect()
}

macro_rules! int {
    ($($type:ty)*) => {$(
        impl Int for $type {}
        impl sealed::Int for $type {
            #[inline]
            fn widen(self) -> i128 {
                self as i128
            }
        }
        ints! { [] $type, int => widen_each(&[*int]); }
    )*};
}
int!(i32 isize usize);

impl<I: Int> Int for &I {}
impl<I: Int> sealed::Int for &I {
    fn widen(self) -> i128 {
        I::widen(*self)
    }
}

ints! {
    [const N: usize] [usize; N], list => widen_each(list);
    [I: Int] [I], list => widen_each(list);
    [I: Int] Vec<I>, list => widen_each(list);
    [] (), () => WideInts::new();
    [A: Int] (A,), (a,) => widen_each(&[a]);
    [A: Int, B: Int] (A, B), (a, b) => WideInts::from_slice(&[a.widen(), b.widen()]);
    [A: Int, B: Int, C: Int] (A, B, C), (a, b, c) => WideInts::from_slice(&[a.widen(), b.widen(), c.widen()]);
    [A: Int, B: Int, C: Int, D: Int] (A, B, C, D), (a, b, c, d) =>
        WideInts::from_slice(&[a.widen(), b.widen(), c.widen(), d.widen()]);
}

// Only `usize` has a list of length 0, so that the type of a bare `[]` can be inferred. The lengths
// go past the greatest rank, for which the answer is an `Err`.
macro_rules! signed_lists {
    ($($len:literal)*) => {$(
        ints! {
            [] [i32; $len], list => widen_each(list);
            [] [isize; $len], list => widen_each(list);
        }
    )*};
}
signed_lists!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
signed_lists!(33 34 35 36 37 38 39 40 48 64);

impl<L: Ints + ?Sized> Ints for &L {}
impl<L: Ints + ?Sized> sealed::Ints for &L {
    fn widen_all(&self) -> WideInts {
        L::widen_all(self)
    }
}

impl<A: Axes + ?Sized> Axes for &A {}
impl<A: Axes + ?Sized> sealed::Axes for &A {
    fn to_request(&self) -> AxesRequest {
        A::to_request(self)
    }
}

impl Axes for RangeFull {}
impl sealed::Axes for RangeFull {
    #[inline]
    fn to_request(&self) -> AxesRequest {
        AxesRequest { axes: None, keep: false }
    }
}

impl<A: Axes> Axes for Keep<A> {}
impl<A: Axes> sealed::Axes for Keep<A> {
    fn to_request(&self) -> AxesRequest {
        AxesRequest { keep: true, ..self.0.to_request() }
    }
}

macro_rules! shapes {
    ($([$($generics:tt)*] $type:ty, $this:pat => $extents:expr;)*) => {$(
        impl<$($generics)*> Shape for $type {}
        impl<$($generics)*> sealed::Shape for $type {
            #[inline]
            fn to_dims(&self) -> Dims {
                let $this = self;
                Dims::from_slice($extents)
            }
        }
    )*};
}

shapes! {
    [] usize, len => &[*len];
    [const N: usize] [usize; N], extents => extents;
    [] [usize], extents => extents;
    [] Vec<usize>, extents => extents;
    [S: Shape + ?Sized] &S, shape => &S::to_dims(shape);
    [] (), () => &[];
    [] (usize,), &(a,) => &[a];
    [] (usize, usize), &(a, b) => &[a, b];
    [] (usize, usize, usize), &(a, b, c) => &[a, b, c];
    [] (usize, usize, usize, usize), &(a, b, c, d) => &[a, b, c, d];
}

/// The axes of `shape` that `axes` name, and whether they were wrapped in [`Keep`].
#[inline]
pub(crate) fn chosen_axes(axes: impl Axes, shape: &[usize]) -> Result<(Dims, bool)> {
    let AxesRequest { axes, keep } = axes.to_request();
    Ok((fusor_ops::axes_of(axes.as_deref(), shape)?, keep))
}
