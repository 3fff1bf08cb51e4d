//! Slopes, integrals and polynomials of samples, and NumPy's other small tools.

use fusor_ops::science::numerics;

use crate::{Array, Float, Inexact, Int, Integer, Number, Operand, Result, Shape};

wrappers! { impl<T: Inexact> Array<T>:
    /// The slope along `axis`, by central differences inside and one-sided ones at the ends. `spacing` is the distance between
    /// samples, or a 1-d array of their coordinates.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let squares = Array::from_slice(&[0.0f32, 1.0, 4.0, 9.0], [4])?;
    /// assert_eq!(squares.gradient(1.0, 0)?.to_vec()?, [1.0, 2.0, 4.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range or shorter than 2, or the coordinates do not fit it.
    pub fn gradient(&self, spacing: impl Operand<T::Part>, axis: impl Int) -> Result<Self> =
        numerics::gradient(&self.tensor, &self.operand(&spacing), self.axis(axis)?);

    /// The integral along `axis` by the trapezoid rule, with a `spacing` as in [`gradient`](Self::gradient).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[1.0f32, 2.0, 3.0], [3])?.trapezoid(0.5, 0)?.item()?, 2.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, or the coordinates do not fit it.
    pub fn trapezoid(&self, spacing: impl Operand<T::Part>, axis: impl Int) -> Result<Self> =
        numerics::trapezoid(&self.tensor, &self.operand(&spacing), self.axis(axis)?);

    /// NaN becomes 0, and each infinity the furthest finite number on its side.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_slice(&[f32::NAN, f32::INFINITY, 2.0], [3])?;
    /// assert_eq!(a.nan_to_num().to_vec()?, [0.0, f32::MAX, 2.0]);
    /// assert_eq!(a.nan_to_num_with(-1.0, 9.0, -9.0).to_vec()?, [-1.0, 9.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn nan_to_num(&self) -> Self = numerics::nan_to_num(&self.tensor, None);

    /// [`nan_to_num`](Self::nan_to_num), with your own numbers for NaN and the two infinities.
    #[must_use]
    pub fn nan_to_num_with(&self, nan: f64, positive: f64, negative: f64) -> Self =
        numerics::nan_to_num(&self.tensor, Some([nan, positive, negative]));
}

wrappers! { impl<T: Float> Array<T>:
    /// The float next to each element, on the way to `towards`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::scalar(1.0f32)?.nextafter(2.0)?.item()?, 1.0 + f32::EPSILON);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast or the devices differ.
    pub fn nextafter(&self, towards: impl Operand<T>) -> Result<Self> =
        numerics::nextafter(&self.tensor, &self.operand(&towards));
}

wrappers! { impl<T: Integer> Array<T>:
    /// For row-major positions in `shape`, an array of coordinates for each of its axes.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![1, 2, 3, 4, 9, 5], [2, 3])?;
    /// let peak = a.argmax(..)?.unravel_index(a.shape())?;
    /// assert_eq!((peak[0].item()?, peak[1].item()?, a.take_at(&peak)?.item()?), (1, 1, 9));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If a position is outside `shape`, or that has more than `u32::MAX` elements.
    pub fn unravel_index(&self, shape: impl Shape) -> Result<Vec<Array<u32>>> =
        numerics::unravel_index(&self.tensor, &shape.to_dims());
}

wrappers! {
    /// The value at each `x` of the polynomial with these `coefficients`, the highest power first.
    ///
    /// ```
    /// # use fusor::{polyval, prelude::*};
    /// assert_eq!(polyval(&Array::from_slice(&[3, 0, 1], [3])?, &Array::arange(0, 3, 1)?)?.to_vec()?, [1, 4, 13]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the coefficients are not 1-d, or the devices differ.
    pub fn polyval<T: Number>(coefficients: &Array<T>, x: &Array<T>) -> Result<Array<T>> =
        numerics::polyval(&coefficients.tensor, &x.tensor);

    /// The coefficients for [`polyval`] of the polynomial nearest the points `(x, y)`, by least squares. Each column of a 2-d `y`
    /// is fitted by itself. Needs the feature `linalg`.
    ///
    /// ```
    /// # use fusor::{polyfit, prelude::*};
    /// let x = Array::arange(0.0f32, 5.0, 1.0)?;
    /// assert_eq!(polyfit(&x, &(&x * 2.0 + 7.0), 1)?.round().to_vec()?, [2.0, 7.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not fit, there are no more points than `degree`, or one is not finite.
    #[cfg(feature = "linalg")]
    pub fn polyfit<T: Float>(x: &Array<T>, y: &Array<T>, degree: usize) -> Result<Array<T>> =
        numerics::polyfit(&x.tensor, &y.tensor, degree);
}
