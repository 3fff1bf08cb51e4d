//! Filters that look at a window round each element.

use fusor_core::ir::Reduction;
use fusor_ops::science::ndimage::{self as ops, filters, ranks};

use super::{Footprint, Mode, PerAxis};
use crate::{Array, Int, Real, Result};

wrappers! {
    /// The sum of each window times `weights`, which have the image's rank.
    ///
    /// ```
    /// # use fusor::{ndimage::{self, Mode}, prelude::*};
    /// let (a, weights) = (Array::from_slice(&[10u8, 20, 200], [3])?, Array::from_slice(&[0.0f32, 1.0, 0.5], [3])?);
    /// assert_eq!(ndimage::correlate(&a, &weights, Mode::Nearest)?.to_vec()?, [20, 120, 255]);
    /// assert_eq!(ndimage::convolve(&a, &weights, Mode::Constant(0.0))?.to_vec()?, [10, 25, 210]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn correlate<T: Real, W: Real>(image: &Array<T>, weights: &Array<W>, mode: Mode) -> Result<Array<T>> =
        filters::correlate(&image.tensor, &weights.tensor, mode, false);

    /// [`correlate`] with the weights reversed.
    pub fn convolve<T: Real, W: Real>(image: &Array<T>, weights: &Array<W>, mode: Mode) -> Result<Array<T>> =
        filters::correlate(&image.tensor, &weights.tensor, mode, true);

    /// A Gaussian blur with a deviation of `sigma` cells, cut off at four of those. An axis whose `sigma` is 0 is left alone.
    ///
    /// ```
    /// # use fusor::{ndimage::{self, Mode}, prelude::*};
    /// let spot = Array::from_slice(&[0u8, 0, 100, 0, 0], [5])?;
    /// assert_eq!(ndimage::gaussian_filter(&spot, 1.0, Mode::Constant(0.0))?.to_vec()?, [5, 24, 40, 24, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn gaussian_filter<T: Real>(image: &Array<T>, sigma: impl PerAxis<f64>, mode: Mode) -> Result<Array<T>> =
        filters::gaussian(&image.tensor, &sigma.for_shape("sigma", image.shape())?, &vec![0; image.ndim()], 4.0, mode);

    /// The derivative of [`gaussian_filter`] of some `order` along each axis, cut off at `truncate` deviations.
    pub fn gaussian_filter_with<T: Real>(
        image: &Array<T>, sigma: impl PerAxis<f64>, order: impl PerAxis<usize>, truncate: f64, mode: Mode,
    ) -> Result<Array<T>> = filters::gaussian(
        &image.tensor, &sigma.for_shape("sigma", image.shape())?, &order.for_shape("order", image.shape())?, truncate, mode,
    );

    /// The mean of each box, at a cost that does not grow with its `size`.
    ///
    /// ```
    /// # use fusor::{ndimage::{self, Mode}, prelude::*};
    /// let a = Array::from_slice(&[3, 9, 0, 6], [4])?;
    /// assert_eq!(ndimage::uniform_filter(&a, 3, Mode::Wrap)?.to_vec()?, [6, 4, 5, 3]);
    /// assert_eq!(ndimage::median_filter(&a, 3, Mode::Wrap)?.to_vec()?, [6, 3, 6, 3]);
    /// assert_eq!(ndimage::maximum_filter(&a, 3, Mode::Wrap)?.to_vec()?, [9, 9, 9, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn uniform_filter<T: Real>(image: &Array<T>, size: impl PerAxis<usize>, mode: Mode) -> Result<Array<T>> =
        filters::uniform(&image.tensor, &ops::Footprint::of_size(&size.for_shape("size", image.shape())?)?, mode);

    /// The median of each window: of an even count, the greater of the middle two. It is NaN if any element is.
    pub fn median_filter<T: Real>(image: &Array<T>, footprint: impl Footprint, mode: Mode) -> Result<Array<T>> =
        ranks::median(&image.tensor, &footprint.for_image(image.shape())?, mode);

    /// The least element of each window, or NaN if any is.
    pub fn minimum_filter<T: Real>(image: &Array<T>, footprint: impl Footprint, mode: Mode) -> Result<Array<T>> =
        ranks::extreme(&image.tensor, &footprint.for_image(image.shape())?, mode, Reduction::Min);

    /// The greatest element of each window, or NaN if any is.
    pub fn maximum_filter<T: Real>(image: &Array<T>, footprint: impl Footprint, mode: Mode) -> Result<Array<T>> =
        ranks::extreme(&image.tensor, &footprint.for_image(image.shape())?, mode, Reduction::Max);

    /// The slope along `axis` by the weights `[-1, 0, 1]`, smoothed by `[1, 2, 1]` along every other.
    ///
    /// ```
    /// # use fusor::{ndimage::{self, Mode}, prelude::*};
    /// let edge = Array::from_slice(&[0, 0, 5, 5], [4])?;
    /// assert_eq!(ndimage::sobel(&edge, 0, Mode::Reflect)?.to_vec()?, [0, 5, 5, 0]);
    /// assert_eq!(ndimage::laplace(&edge, Mode::Reflect)?.to_vec()?, [0, 5, -5, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn sobel<T: Real>(image: &Array<T>, axis: impl Int, mode: Mode) -> Result<Array<T>> =
        filters::sobel(&image.tensor, image.axis(axis)?, mode);

    /// The sum of the second differences along all axes.
    pub fn laplace<T: Real>(image: &Array<T>, mode: Mode) -> Result<Array<T>> = filters::laplace(&image.tensor, mode);

    /// A blur that keeps edges. Each cell within three `sigma` counts by a Gaussian of its distance, times one of how far its value
    /// is from the centre's, with a deviation of `sigma_value`.
    ///
    /// ```
    /// # use fusor::{ndimage::{self, Mode}, prelude::*};
    /// let a = Array::from_slice(&[10u8, 14, 200, 204], [4])?;
    /// assert_eq!(ndimage::bilateral_filter(&a, 2.0, 20.0, Mode::Wrap)?.to_vec()?, [12, 12, 202, 202]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn bilateral_filter<T: Real>(image: &Array<T>, sigma: impl PerAxis<f64>, sigma_value: f64, mode: Mode) -> Result<Array<T>> =
        filters::bilateral(&image.tensor, &sigma.for_shape("sigma", image.shape())?, sigma_value, mode);
}
