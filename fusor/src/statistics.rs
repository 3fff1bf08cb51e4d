//! Statistics beyond the basic reductions.

use fusor_ops::{Binning, Tensor};

use crate::args::chosen_axes;
use crate::element::exact;
use crate::{Array, Axes, Float, Inexact, Integer, Operand, Result};

/// The bins of a [`histogram`](Array::histogram). Each holds its lower edge, and the last its upper
/// edge too.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Bins<'a, T> {
    /// This many of one width, from the least element to the greatest. It waits for those two.
    Count(usize),
    /// This many of one width, from the first value to the second.
    Range(usize, T, T),
    /// Those between these edges, which are 1-d and never fall. It waits to check that.
    Edges(&'a Array<T>),
}

impl<'a, T: Float> Bins<'a, T> {
    fn untyped(self) -> Binning<'a> {
        match self {
            Self::Count(count) => Binning::Count(count),
            Self::Range(count, low, high) => Binning::Range(count, exact(low).real(), exact(high).real()),
            Self::Edges(edges) => Binning::Edges(&edges.tensor),
        }
    }
}

wrappers! { impl<T: Inexact> Array<T>:
    /// The mean along `axes`, with each element counted by its weight. Weights that sum to 0 give NaN.
    ///
    /// `weights` has the extents of `axes`, in their order, or else broadcasts to the array's shape.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let marks = Array::from_vec(vec![2.0f32, 4.0, 6.0, 8.0], [2, 2])?;
    /// let weights = Array::from_slice(&[3.0, 1.0], [2])?;
    /// assert_eq!(marks.average(0, &weights)?.to_vec()?, [3.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range or named twice, `weights` has another shape, or the devices differ.
    pub fn average(&self, axes: impl Axes, weights: &Array<T::Real>) -> Result<Self> =
        self.reduced(axes, |x, axes| x.average(axes, &weights.tensor));

    /// The covariance of each row with each row: the last axis holds a variable's observations, and
    /// axes before the last two are a batch. A 1-d array gives its variance.
    ///
    /// The sums are divided by the number of observations less `ddof`, for which NumPy's default is 1.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![0.0f32, 1.0, 2.0, 4.0, 2.0, 0.0], [2, 3])?;
    /// assert_eq!(a.cov(1)?.round().to_vec()?, [1.0, -2.0, -2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the array is 0-d.
    pub fn cov(&self, ddof: usize) -> Result<Self> = self.tensor.cov(ddof);

    /// Pearson's correlation of each row with each row, arranged as in [`cov`](Self::cov). A constant
    /// row has none, and gives NaN.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![0.0f32, 1.0, 2.0, 4.0, 2.0, 0.0], [2, 3])?;
    /// assert_eq!(a.corrcoef()?.round().to_vec()?, [1.0, -1.0, -1.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn corrcoef(&self) -> Result<Self> = self.tensor.corrcoef();

    /// Whether each element is within `absolute + relative * |other|` of `other`'s. An infinity is
    /// close only to itself, and NaN to nothing. NumPy's defaults are 1e-5 and 1e-8.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_slice(&[100.0f32, 103.0, f32::NAN], [3])?;
    /// assert_eq!(a.isclose(101.0, 0.01, 0.0)?.to_vec()?, [true, false, false]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast, the devices differ, or a tolerance is negative or NaN.
    pub fn isclose(&self, other: impl Operand<T>, relative: f64, absolute: f64) -> Result<Array<bool>> =
        self.tensor.isclose(&self.operand(&other), relative, absolute);

    /// Whether [`isclose`](Self::isclose) holds everywhere. It waits for the answer.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::linspace(1.0f32, 2.0, 5)?;
    /// assert!(a.ln().exp().allclose(&a, 1e-5, 1e-8)?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `isclose`, and if the device fails.
    pub fn allclose(&self, other: impl Operand<T>, relative: f64, absolute: f64) -> Result<bool> =
        self.tensor.allclose(&self.operand(&other), relative, absolute);
}

wrappers! { impl<T: Float> Array<T>:
    /// The middle element along `axes`, or the mean of the middle two. It is NaN if any element is,
    /// or if there are none. [`cast`](Self::cast) integers first.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![7.0f32, 1.0, 4.0, 9.0, 2.0, 3.0], [2, 3])?;
    /// assert_eq!(a.median(1)?.to_vec()?, [4.0, 3.0]);
    /// assert_eq!(a.median(..)?.item()?, 3.5);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range or named twice, or more than `u32::MAX` elements make one result.
    pub fn median(&self, axes: impl Axes) -> Result<Self> =
        self.reduced(axes, |x, axes| x.quantile(0.5, axes));

    /// The value that is the fraction `q` of the way through the sorted elements along `axes`,
    /// interpolated linearly between its neighbours. NaN is as in [`median`](Self::median).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_slice(&[30.0f32, 10.0, 20.0], [3])?;
    /// assert_eq!(a.quantile(0.75, ..)?.item()?, 25.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `median`, and if `q` is not from 0 to 1.
    pub fn quantile(&self, q: f64, axes: impl Axes) -> Result<Self> =
        self.reduced(axes, |x, axes| x.quantile(q, axes));

    /// The [`quantile`](Self::quantile) at each of `qs`, along a new first axis. It sorts once.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let quartiles = Array::arange(0.0f32, 9.0, 1.0)?.quantiles(&[0.25, 0.5, 0.75], ..)?;
    /// assert_eq!(quartiles.to_vec()?, [2.0, 4.0, 6.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn quantiles(&self, qs: &[f64], axes: impl Axes) -> Result<Self> =
        self.tensor.quantiles(qs, chosen_axes(axes, self.shape())?);

    /// The [`median`](Self::median) of the elements that are not NaN.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[6.0, f32::NAN, 2.0], [3])?.nanmedian(..)?.item()?, 4.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn nanmedian(&self, axes: impl Axes) -> Result<Self> =
        self.reduced(axes, |x, axes| x.nanquantile(0.5, axes));

    /// The [`quantile`](Self::quantile) of the elements that are not NaN.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[6.0, f32::NAN, 2.0], [3])?.nanquantile(0.25, ..)?.item()?, 3.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn nanquantile(&self, q: f64, axes: impl Axes) -> Result<Self> =
        self.reduced(axes, |x, axes| x.nanquantile(q, axes));

    /// The exponentials, divided by their sum along `axes`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let logits = Array::from_slice(&[1000.0, f32::NEG_INFINITY, 1000.0], [3])?;
    /// assert!(logits.softmax(-1)?.allclose(Array::from_slice(&[0.5, 0.0, 0.5], [3])?, 1e-6, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range or named twice.
    pub fn softmax(&self, axes: impl Axes) -> Result<Self> = self.tensor.softmax(&self.axes(axes)?);

    /// The logarithm of [`softmax`](Self::softmax), which stays finite where that rounds to 0.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let logits = Array::from_slice(&[0.0f32, 1000.0], [2])?;
    /// assert_eq!(logits.log_softmax(-1)?.round().to_vec()?, [-1000.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn log_softmax(&self, axes: impl Axes) -> Result<Self> = self.tensor.log_softmax(&self.axes(axes)?);

    /// The logarithm of the sum of the exponentials along `axes`, which is `-inf` for no elements.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::full([2], 1000.0f32)?;
    /// assert_eq!(format!("{:.2}", a.logsumexp(..)?.item()?), "1000.69");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn logsumexp(&self, axes: impl Axes) -> Result<Self> = self.reduced(axes, Tensor::logsumexp);

    /// How many elements are in each bin, and the edges of the bins. NaN is in none.
    ///
    /// ```
    /// # use fusor::{Bins, prelude::*};
    /// let a = Array::from_slice(&[0.0f32, 0.5, 1.0, 4.0, 9.0], [5])?;
    /// let (counts, edges) = a.histogram(Bins::Range(4, 0.0, 4.0))?;
    /// assert_eq!(counts.to_vec()?, [2, 1, 0, 1]);
    /// assert_eq!(edges.to_vec()?, [0.0, 1.0, 2.0, 3.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no bins, their range is not finite or too narrow for that many, their edges fall,
    /// the array has more than `u32::MAX` elements, or the devices differ.
    pub fn histogram(&self, bins: Bins<'_, T>) -> Result<(Array<u32>, Self)> =
        self.tensor.histogram(bins.untyped(), None);

    /// As [`histogram`](Self::histogram), with the sum of the elements' `weights` in each bin.
    ///
    /// ```
    /// # use fusor::{Bins, prelude::*};
    /// let a = Array::from_slice(&[1.0f32, 2.0, 5.0], [3])?;
    /// assert_eq!(a.histogram_weighted(Bins::Count(2), &a)?.0.to_vec()?, [3.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `histogram`, and if the shapes differ.
    pub fn histogram_weighted(&self, bins: Bins<'_, T>, weights: &Self) -> Result<(Self, Self)> =
        self.tensor.histogram(bins.untyped(), Some(&weights.tensor));

    /// The position of the first [`nanmin`](Self::nanmin). It waits, to learn whether there is one.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[6.0, f32::NAN, 2.0], [3])?.nanargmin(0)?.item()?, 2);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`argmin`](Self::argmin), and if all the elements that make one result are NaN.
    pub fn nanargmin(&self, axes: impl Axes) -> Result<Array<u32>> = self.reduced(axes, Tensor::nanargmin);

    /// The position of the first [`nanmax`](Self::nanmax), as [`nanargmin`](Self::nanargmin).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[6.0, f32::NAN, 2.0], [3])?.nanargmax(0)?.item()?, 0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn nanargmax(&self, axes: impl Axes) -> Result<Array<u32>> = self.reduced(axes, Tensor::nanargmax);
}

wrappers! {
    /// How many pairs of `x` and `y` fall in each cell of a grid, and the grid's edges along `x` and along `y`.
    ///
    /// ```
    /// # use fusor::{Bins, histogram2d, prelude::*};
    /// let (x, y) = (Array::from_slice(&[0.0f32, 0.1, 1.0], [3])?, Array::from_slice(&[5.0, 5.0, 8.0], [3])?);
    /// let (counts, _, _) = histogram2d(&x, &y, [Bins::Count(2), Bins::Count(3)])?;
    /// assert_eq!(counts.to_string(), "[[2 0 0]\n [0 0 1]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Array::histogram`], and if the shapes differ.
    pub fn histogram2d<T: Float>(x: &Array<T>, y: &Array<T>, bins: [Bins<'_, T>; 2])
        -> Result<(Array<u32>, Array<T>, Array<T>)> = x.tensor.histogram2d(&y.tensor, bins.map(Bins::untyped), None);

    /// As [`histogram2d`], with the sum of the pairs' `weights` in each cell.
    pub fn histogram2d_weighted<T: Float>(x: &Array<T>, y: &Array<T>, bins: [Bins<'_, T>; 2], weights: &Array<T>)
        -> Result<(Array<T>, Array<T>, Array<T>)> =
        x.tensor.histogram2d(&y.tensor, bins.map(Bins::untyped), Some(&weights.tensor));
}

wrappers! { impl<T: Integer> Array<T>:
    /// How often each value from 0 to the greatest occurs, padded with zeros to `min_len` counts. It
    /// waits for the least and greatest elements.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[3, 0, 3, 1], [4])?.bincount(0)?.to_vec()?, [1, 1, 0, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an element is negative, or there are more than `u32::MAX` elements or counts.
    pub fn bincount(&self, min_len: usize) -> Result<Array<u32>> = self.tensor.bincount(min_len, None);

    /// As [`bincount`](Self::bincount), with the sum of the `weights` of each value.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let weights = Array::from_slice(&[0.5f32, 2.0, 0.25], [3])?;
    /// let sums = Array::from_slice(&[1, 0, 1], [3])?.bincount_weighted(3, &weights)?;
    /// assert_eq!(sums.to_vec()?, [2.0, 0.75, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `bincount`, and if the shapes or devices differ.
    pub fn bincount_weighted<W: Float>(&self, min_len: usize, weights: &Array<W>) -> Result<Array<W>> =
        self.tensor.bincount(min_len, Some(&weights.tensor));
}

/// Reductions that skip NaN, each with the same example.
macro_rules! nan_reductions {
    ($($(#[$doc:meta])* $name:ident($($ddof:ident = $example:literal)?) $value:literal;)*) => {wrappers! {$(
        $(#[$doc])*
        ///
        /// ```
        /// # use fusor::prelude::*;
        /// let a = Array::from_slice(&[6.0, f32::NAN, 2.0], [3])?;
        #[doc = concat!("assert_eq!(a.", stringify!($name), "(..", $(", ", $example,)? ")?.item()?, ", $value, ");")]
        /// # Ok::<(), Error>(())
        /// ```
        pub fn $name(&self, axes: impl Axes $(, $ddof: usize)?) -> Result<Self> =
            self.reduced(axes, |x, axes| x.$name(axes $(, $ddof)?));
    )*}};
}

impl<T: Float> Array<T> {
    nan_reductions! {
        /// [`sum`](Self::sum), with NaN as 0.
        nansum() "8.0";
        /// [`prod`](Self::prod), with NaN as 1.
        nanprod() "12.0";
        /// The [`mean`](Self::mean) of the elements that are not NaN, or NaN if there are none.
        nanmean() "4.0";
        /// The [`var`](Self::var) of the elements that are not NaN, or NaN if there are `ddof` or fewer.
        nanvar(ddof = "1") "8.0";
        /// The square root of [`nanvar`](Self::nanvar).
        nanstd(ddof = "0") "2.0";
        /// The [`min`](Self::min) of the elements that are not NaN, or NaN if all are.
        nanmin() "2.0";
        /// The [`max`](Self::max) of the elements that are not NaN, or NaN if all are.
        nanmax() "6.0";
    }
}
