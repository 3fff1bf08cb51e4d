//! Arrays that show another's elements in a new arrangement. None copies when it can fuse.

use fusor_ops::science::numerics::roll;
use fusor_ops::{axes_of, new_axis_of};

use crate::slice::picks;
use crate::{Array, Axes, Element, Int, Ints, Result, Shape, SliceItem};

wrappers! { impl<T: Element> Array<T>:
    /// The same elements in the same row-major order, in another shape. One extent may be -1, for
    /// whatever is left.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(0, 12, 1)?.reshape([-1, 4])?.shape(), [3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `shape` cannot have as many elements.
    pub fn reshape(&self, shape: impl Ints) -> Result<Self> =
        self.tensor.reshape_inferring(&shape.widen_all());

    /// The same elements in the same order, along one axis.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::<f32>::zeros([2, 3])?.flatten().shape(), [6]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn flatten(&self) -> Self = self.tensor.flatten();

    /// The transpose: all axes in reverse order. For a stack of matrices, use `swap_axes(-1, -2)`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::<f32>::zeros([2, 3, 4])?;
    /// assert_eq!(a.t().shape(), [4, 3, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn t(&self) -> Self = self.tensor.permuted((0..self.ndim()).rev());

    /// Exchanges two axes.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::<f32>::zeros([2, 3, 4])?;
    /// assert_eq!(a.swap_axes(-1, -2)?.shape(), [2, 4, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If either is out of range.
    pub fn swap_axes(&self, a: impl Int, b: impl Int) -> Result<Self> =
        Ok(self.tensor.swap_axes(self.axis(a)?, self.axis(b)?));

    /// Moves one axis to position `to`, and keeps the others in order.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::<f32>::zeros([2, 3, 4])?.move_axis(0, -1)?.shape(), [3, 4, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If either is out of range.
    pub fn move_axis(&self, from: impl Int, to: impl Int) -> Result<Self> =
        Ok(self.tensor.move_axis(self.axis(from)?, self.axis(to)?));

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of this array.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::<f32>::zeros([2, 3, 4])?.permute([2, 0, 1])?.shape(), [4, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless `order` names each axis once.
    pub fn permute(&self, order: impl Ints) -> Result<Self> =
        self.tensor.permute(&axes_of(Some(&order.widen_all()), self.shape())?);

    /// Repeats the array along new leading axes and along axes of length 1, without copying.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(0, 2, 1)?.broadcast_to([2, 2])?.to_vec()?, [0, 1, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If it does not broadcast to `shape`.
    pub fn broadcast_to(&self, shape: impl Shape) -> Result<Self> =
        self.tensor.broadcast_to(&shape.to_dims());

    /// Inserts an axis of length 1, which is `axis` of the result.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let column = Array::<f32>::zeros([3])?.expand_dims(-1)?;
    /// assert_eq!(column.shape(), [3, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range.
    pub fn expand_dims(&self, axis: impl Int) -> Result<Self> =
        self.tensor.expand_dims(new_axis_of(axis.widen(), self.shape())?);

    /// Removes an axis of length 1, or several.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::<f32>::zeros([1, 3, 1])?.squeeze(-1)?.shape(), [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If one is out of range, or has another length.
    pub fn squeeze(&self, axes: impl Ints) -> Result<Self> =
        self.tensor.squeeze(&axes_of(Some(&axes.widen_all()), self.shape())?);

    /// Reverses the elements along one axis, several, or `..` for all.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(0, 3, 1)?.flip(0)?.to_vec()?, [2, 1, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range or named twice.
    pub fn flip(&self, axes: impl Axes) -> Result<Self> = self.tensor.flip(&self.axes(axes)?);

    /// Moves the elements `shift` places along `axis`; those that leave one end enter the other. Several
    /// axes take one shift for them all, or one each.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(0, 4, 1)?;
    /// assert_eq!(a.roll(1, 0)?.to_vec()?, [3, 0, 1, 2]);
    /// assert_eq!(a.reshape([2, 2])?.roll([1, -1], [0, 1])?.to_vec()?, [3, 2, 1, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range, or there are several shifts but not one for each axis.
    pub fn roll(&self, shift: impl Ints, axis: impl Ints) -> Result<Self> =
        roll(&self.tensor, &shift.widen_all(), &axis.widen_all());

    /// The part of the array that [`s!`](crate::s) describes.
    ///
    /// It is an array of its own, so **writing to it does not change this one**. For that, use
    /// [`slice_mut`](Self::slice_mut) or [`assign`](Self::assign). It keeps this one's memory alive, unless you
    /// [`copy`](Self::copy) it.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(0, 12, 1)?.reshape([3, 4])?;
    /// assert_eq!(a.slice(s![1.., ..;2])?.to_string(), "[[ 4  6]\n [ 8 10]]");
    /// assert_eq!(a.slice(s![-1])?.to_vec()?, [8, 9, 10, 11]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If a position or bound is outside its axis, a step is 0, or there are more items than axes.
    pub fn slice(&self, items: impl AsRef<[SliceItem]>) -> Result<Self> =
        self.tensor.slice(&picks(items.as_ref()));

    /// The elements at `i` along axis `first` and `i + offset` along axis `second`. Those two axes
    /// are replaced by one at the end.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(0, 9, 1)?.reshape([3, 3])?;
    /// assert_eq!(a.diagonal(0, 0, 1)?.to_vec()?, [0, 4, 8]);
    /// assert_eq!(a.diagonal(1, -2, -1)?.to_vec()?, [1, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range, or the two are the same.
    pub fn diagonal(&self, offset: impl Int, first: impl Int, second: impl Int) -> Result<Self> =
        self.tensor.diagonal(offset.widen(), &self.axes((first, second))?);

    /// Every run of `window` neighbours along `axis`, on a new last axis, without copying.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let windows = Array::arange(0, 4, 1)?.sliding_window_view(3, 0)?;
    /// assert_eq!(windows.to_string(), "[[0 1 2]\n [1 2 3]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range or shorter than `window`.
    pub fn sliding_window_view(&self, window: usize, axis: impl Int) -> Result<Self> =
        self.tensor.sliding_window_view(window, self.axis(axis)?);
}
