//! Reductions along any set of axes.

use fusor_ops::Tensor;

use crate::{Array, Axes, Element, Inexact, Integer, Number, Result};

wrappers! { impl<T: Number> Array<T>:
    /// The sum along `axes`: `..` for all, `1`, `-1`, `[0, 2]`, or any of them in [`Keep`](crate::Keep).
    ///
    /// Integers add as `i64` or `u64`. Floats add in a tree, 16-bit ones in `f32`. The sum of nothing is 0.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::<i32>::from_vec(vec![1, 2, 3, 4, 5, 6], [2, 3])?;
    /// assert_eq!(a.sum(..)?.item()?, 21);
    /// assert_eq!(a.sum(0)?.to_vec()?, [5, 7, 9]);
    /// assert_eq!(a.sum(Keep(-1))?.shape(), [2, 1]);
    /// assert_eq!(Array::from_slice(&[200u8, 100], [2])?.sum(..)?.item()?, 300u64);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range or named twice, as for every reduction.
    pub fn sum(&self, axes: impl Axes) -> Result<Array<T::Sum>> = self.reduced(axes, Tensor::sum);

    /// The product along `axes`, which is 1 of nothing. Integers multiply as `i64` or `u64`. Floats
    /// overflow or vanish only if the whole product does.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(1i32, 5, 1)?.prod(..)?.item()?, 24);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn prod(&self, axes: impl Axes) -> Result<Array<T::Sum>> = self.reduced(axes, Tensor::prod);
}

wrappers! { impl<T: Integer> Array<T>:
    /// [`sum`](Self::sum) in the elements' own type, in which it wraps.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[200u8, 100], [2])?.wrapping_sum(..)?.item()?, 44u8);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn wrapping_sum(&self, axes: impl Axes) -> Result<Self> = self.reduced(axes, Tensor::wrapping_sum);

    /// [`prod`](Self::prod) in the elements' own type, in which it wraps.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[20u8, 15], [2])?.wrapping_prod(..)?.item()?, 44u8);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn wrapping_prod(&self, axes: impl Axes) -> Result<Self> = self.reduced(axes, Tensor::wrapping_prod);
}

wrappers! { impl<T: Inexact> Array<T>:
    /// The mean along `axes`; NaN of nothing. [`cast`](Self::cast) integers first.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(1.0f32, 5.0, 1.0)?.mean(..)?.item()?, 2.5);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn mean(&self, axes: impl Axes) -> Result<Self> = self.reduced(axes, Tensor::mean);

    /// The variance along `axes`: the sum of squared distances from the mean, over the count less
    /// `ddof`. That is 0 for a population, and 1 for a sample. Equal elements give exactly 0.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_slice(&[1.0f32, 3.0, 5.0], [3])?;
    /// assert_eq!(a.var(.., 1)?.item()?, 4.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn var(&self, axes: impl Axes, ddof: usize) -> Result<Array<T::Real>> =
        self.reduced(axes, |x, axes| x.var(axes, ddof));

    /// The standard deviation along `axes`: the square root of [`var`](Self::var).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_slice(&[1.0f32, 3.0, 5.0], [3])?;
    /// assert_eq!(a.std(.., 1)?.item()?, 2.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn std(&self, axes: impl Axes, ddof: usize) -> Result<Array<T::Real>> =
        self.reduced(axes, |x, axes| x.std(axes, ddof));
}

wrappers! { impl<T: Element> Array<T>:
    /// The least element along `axes`. NaN propagates.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![3, 1, 4, 1, 5, 9], [2, 3])?;
    /// assert_eq!(a.min(1)?.to_vec()?, [1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no elements along `axes`, or an axis is out of range or named twice.
    pub fn min(&self, axes: impl Axes) -> Result<Self> = self.reduced(axes, Tensor::min);

    /// The greatest element along `axes`, as [`min`](Self::min) is the least.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![3, 1, 4, 1, 5, 9], [2, 3])?;
    /// assert_eq!(a.max(..)?.item()?, 9);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn max(&self, axes: impl Axes) -> Result<Self> = self.reduced(axes, Tensor::max);

    /// The position of the first NaN along `axes`, or else of the first least element. Over several
    /// axes it is a row-major position among them.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![3, 1, 4, 1, 5, 9], [2, 3])?;
    /// assert_eq!(a.argmin(..)?.item()?, 1);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`min`](Self::min), and if a position could be past `u32::MAX`.
    pub fn argmin(&self, axes: impl Axes) -> Result<Array<u32>> = self.reduced(axes, Tensor::argmin);

    /// The position of the greatest element, as [`argmin`](Self::argmin) is of the least.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![3, 1, 4, 1, 5, 9], [2, 3])?;
    /// assert_eq!(a.argmax(0)?.to_vec()?, [0, 1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn argmax(&self, axes: impl Axes) -> Result<Array<u32>> = self.reduced(axes, Tensor::argmax);

    /// Whether every element along `axes` is true, or other than 0. It is true of nothing.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![true, false, true, true], [2, 2])?;
    /// assert_eq!(a.all(1)?.to_vec()?, [false, true]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn all(&self, axes: impl Axes) -> Result<Array<bool>> = self.reduced(axes, Tensor::all);

    /// Whether any element along `axes` is true, or other than 0. It is false of nothing.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_slice(&[false, true], [2])?;
    /// assert!(a.any(..)?.item()?);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn any(&self, axes: impl Axes) -> Result<Array<bool>> = self.reduced(axes, Tensor::any);

    /// How many elements along `axes` are true, or other than 0.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(0, 10, 1)?.gt(6)?.count_nonzero(..)?.item()?, 3);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If a count could be past `u32::MAX`, or an axis is out of range or named twice.
    pub fn count_nonzero(&self, axes: impl Axes) -> Result<Array<u32>> =
        self.reduced(axes, Tensor::count_nonzero);
}
