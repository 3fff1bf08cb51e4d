//! Joining, padding, repeating and splitting arrays.

use fusor_ops::{self as ops, Cuts, axis_of, first_shape, new_axis_of};

use crate::wrappers::tensors;
use crate::{Array, Boundary, Element, Int, Result, Shape};

wrappers! {
    /// Joins arrays end to end along `axis`.
    ///
    /// A loop may keep adding to one array, as in `log = concat(&[&log, &row], 0)?`. That takes linear time, since the result
    /// soon becomes a slice of an array up to twice as long. [`copy`](Array::copy) frees the rest. Each step still
    /// copies the whole array if the loop calls `eval` on it every time, or if the longer array would take over an eighth of the
    /// device's memory, rounded down to a power of two.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (a, b) = (Array::arange(0, 2, 1)?, Array::arange(5, 8, 1)?);
    /// assert_eq!(concat(&[&a, &b], 0)?.to_vec()?, [0, 1, 5, 6, 7]);
    /// let parts: Vec<Array<i32>> = vec![b, a];
    /// assert_eq!(concat(&parts, 0)?.to_vec()?, [5, 6, 7, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no arrays, `axis` is out of range, or they differ in device or along another axis.
    pub fn concat<T: Element>(arrays: &[impl AsRef<Array<T>>], axis: impl Int) -> Result<Array<T>> =
        ops::concat(&tensors(arrays), axis_of(axis.widen(), first_shape(&tensors(arrays))?)?);

    /// Joins arrays of one shape along a new axis, which is `axis` of the result.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (a, b) = (Array::arange(0, 2, 1)?, Array::arange(5, 7, 1)?);
    /// assert_eq!(stack(&[&a, &b], -1)?.to_string(), "[[0 5]\n [1 6]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no arrays, `axis` is out of range, or they differ in shape or device.
    pub fn stack<T: Element>(arrays: &[impl AsRef<Array<T>>], axis: impl Int) -> Result<Array<T>> =
        ops::stack(&tensors(arrays), new_axis_of(axis.widen(), first_shape(&tensors(arrays))?)?);
}

mod sealed {
    pub trait Sealed {
        fn cuts(&self) -> fusor_ops::Cuts<'_>;
    }
}

/// How to [`split`](Array::split): a `usize` count of equal parts, or the positions to cut before,
/// in an array, slice or `Vec`.
pub trait Sections: sealed::Sealed {}

macro_rules! sections {
    ($([$($generics:tt)*] $type:ty, $this:ident => $cuts:expr;)*) => {$(
        impl<$($generics)*> Sections for $type {}
        impl<$($generics)*> sealed::Sealed for $type {
            fn cuts(&self) -> Cuts<'_> {
                let $this = self;
                $cuts
            }
        }
    )*};
}

sections! {
    [] usize, count => Cuts::Equal(*count);
    [const N: usize] [usize; N], positions => Cuts::At(positions);
    [] [usize], positions => Cuts::At(positions);
    [] Vec<usize>, positions => Cuts::At(positions);
    [S: Sections + ?Sized] &S, sections => S::cuts(sections);
}

wrappers! { impl<T: Element> Array<T>:
    /// Extends each axis by its `(before, after)` elements.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(1, 4, 1)?;
    /// assert_eq!(a.pad(&[(1, 2)], Boundary::Constant(0))?.to_vec()?, [0, 1, 2, 3, 0, 0]);
    /// assert_eq!(a.pad(&[(1, 2)], Boundary::Reflect)?.to_vec()?, [2, 1, 2, 3, 2, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless there is one pair for each axis, or if an empty axis is padded from its own elements.
    pub fn pad(&self, widths: &[(usize, usize)], boundary: Boundary<T>) -> Result<Self> =
        self.tensor.pad(widths, &boundary);

    /// The whole array repeated `counts` times along each axis. The shorter of `counts` and the
    /// array's shape gains leading 1s.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(0, 2, 1)?.tile([2, 2])?.to_string(), "[[0 1 0 1]\n [0 1 0 1]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the result would be too large.
    pub fn tile(&self, counts: impl Shape) -> Result<Self> = self.tensor.tile(&counts.to_dims());

    /// Each element repeated `count` times along `axis`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(0, 2, 1)?.repeat(3, 0)?.to_vec()?, [0, 0, 0, 1, 1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, or the result would be too large.
    pub fn repeat(&self, count: usize, axis: impl Int) -> Result<Self> =
        self.tensor.repeat(count, self.axis(axis)?);

    /// Cuts the array along `axis` into a number of equal views, or before each of some positions.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(0, 6, 1)?;
    /// assert_eq!(a.split(3, 0)?[1].to_vec()?, [2, 3]);
    /// assert_eq!(a.split([1, 5], 0)?[1].to_vec()?, [1, 2, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` or a position is out of range, or the count does not divide the axis.
    pub fn split(&self, sections: impl Sections, axis: impl Int) -> Result<Vec<Self>> =
        self.tensor.split(sections.cuts(), self.axis(axis)?);
}
