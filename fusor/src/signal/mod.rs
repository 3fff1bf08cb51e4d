//! Convolution, filters, spectra, rolling statistics and interpolation, with the conventions of SciPy and NumPy.
//!
//! ```
//! # use fusor::{prelude::*, signal::{self, Mode}};
//! // One 3 × 3 blur of each of 8 images.
//! let images = Array::<f32>::ones([8, 32, 32])?;
//! let blurred = signal::convolve(&images, &Array::full([3, 3], 1.0 / 9.0)?, Mode::Same)?;
//! assert_eq!(blurred.shape(), [8, 32, 32]);
//! # Ok::<(), Error>(())
//! ```

mod filters;
mod interpolation;
mod rolling;
mod spectra;

#[doc(inline)]
pub use fusor_ops::{Conv2d, Method, Mode};
pub use {filters::*, interpolation::interp, rolling::*, spectra::*};

use crate::{Array, Axes, Number, Result};

wrappers! {
    /// The convolution of `a` with `kernel`: the sum of their products wherever they overlap. A NaN or
    /// infinity reaches only the results that it is a factor of.
    ///
    /// It runs along as many last axes as the operand of lower rank has: a 1-d kernel filters each row,
    /// a 2-d one each image, and a 3-d one each volume. The axes before are a batch.
    ///
    /// ```
    /// # use fusor::{prelude::*, signal::{self, Mode}};
    /// let (a, kernel) = (Array::from_slice(&[1, 2, 3], [3])?, Array::from_slice(&[1, 10], [2])?);
    /// assert_eq!(signal::convolve(&a, &kernel, Mode::Full)?.to_vec()?, [1, 12, 23, 30]);
    /// assert_eq!(signal::convolve(&a, &kernel, Mode::Same)?.to_vec()?, [1, 12, 23]);
    /// assert_eq!(signal::convolve(&a, &kernel, Mode::Valid)?.to_vec()?, [12, 23]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If one of those axes is empty, the devices differ, or in `Valid` mode neither lies within the other.
    pub fn convolve<T: Number>(a: &Array<T>, kernel: &Array<T>, mode: Mode) -> Result<Array<T>> =
        a.tensor.convolve(&kernel.tensor, mode, &shared_axes(a, kernel), Method::Auto);

    /// [`convolve`] along `axes`, by a chosen method. The other axes broadcast, so each signal can have
    /// a kernel of its own. The operand of lower rank gains leading axes of extent 1.
    ///
    /// ```
    /// # use fusor::{prelude::*, signal::{self, Method, Mode}};
    /// let a = Array::from_slice(&[1.0f32, 2.0, 3.0], [3])?;
    /// let sum_and_difference = Array::from_vec(vec![1.0, 1.0, 1.0, -1.0], [2, 2])?;
    /// let both = signal::convolve_with(&a, &sum_and_difference, Mode::Valid, -1, Method::Fft)?;
    /// assert_eq!(both.round().to_vec()?, [3.0, 5.0, 1.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `convolve`, and if an axis is out of range or named twice, the other axes do not broadcast, or
    /// integers are to go by `Fft`.
    pub fn convolve_with<T: Number>(
        a: &Array<T>, kernel: &Array<T>, mode: Mode, axes: impl Axes, method: Method,
    ) -> Result<Array<T>> =
        a.tensor.convolve(&kernel.tensor, mode, &of_higher_rank(a, kernel).axes(axes)?, method);

    /// The cross-correlation: [`convolve`] with the kernel reversed and conjugated.
    ///
    /// ```
    /// # use fusor::{prelude::*, signal::{self, Mode}};
    /// let (a, kernel) = (Array::from_slice(&[1, 2, 3], [3])?, Array::from_slice(&[1, 10], [2])?);
    /// assert_eq!(signal::correlate(&a, &kernel, Mode::Valid)?.to_vec()?, [21, 32]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn correlate<T: Number>(a: &Array<T>, kernel: &Array<T>, mode: Mode) -> Result<Array<T>> =
        a.tensor.correlate(&kernel.tensor, mode, &shared_axes(a, kernel), Method::Auto);

    /// [`correlate`], with the choices of [`convolve_with`].
    ///
    /// ```
    /// # use fusor::{prelude::*, signal::{self, Method, Mode}};
    /// let rows = Array::from_vec(vec![1, 2, 3, 4], [2, 2])?;
    /// let each_with_itself = signal::correlate_with(&rows, &rows, Mode::Full, 1, Method::Direct)?;
    /// assert_eq!(each_with_itself.to_vec()?, [2, 5, 2, 12, 25, 12]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn correlate_with<T: Number>(
        a: &Array<T>, kernel: &Array<T>, mode: Mode, axes: impl Axes, method: Method,
    ) -> Result<Array<T>> =
        a.tensor.correlate(&kernel.tensor, mode, &of_higher_rank(a, kernel).axes(axes)?, method);

    /// Slides each of `filters` over each of `images`, summing over the channels: PyTorch's `conv2d`.
    /// As there, the filters are not reversed.
    ///
    /// `images` is `[.., channels, rows, columns]`, and `filters` is `[count, channels, rows, columns]`.
    /// The result has a channel for each filter.
    ///
    /// ```
    /// # use fusor::{prelude::*, signal};
    /// let features = signal::conv2d(&Array::<f32>::ones([2, 3, 8, 8])?, &Array::ones([16, 3, 3, 3])?)?;
    /// assert_eq!(features.shape(), [2, 16, 6, 6]);
    /// assert_eq!(features.max(..)?.item()?, 27.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the ranks or channels do not fit, a filter is empty or larger than an image, or the devices
    /// differ.
    pub fn conv2d<T: Number>(images: &Array<T>, filters: &Array<T>) -> Result<Array<T>> =
        images.tensor.conv2d(&filters.tensor, Conv2d::new());

    /// [`conv2d`] with a stride, padding, dilation or groups. A filter has the channels of one group.
    ///
    /// ```
    /// # use fusor::{prelude::*, signal::{self, Conv2d}};
    /// let (images, filters) = (Array::<f32>::ones([2, 4, 8, 8])?, Array::ones([4, 1, 3, 3])?);
    /// let depthwise = Conv2d::new().padding([1, 1]).stride([2, 2]).groups(4);
    /// assert_eq!(signal::conv2d_with(&images, &filters, depthwise)?.shape(), [2, 4, 4, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `conv2d`, and if the stride, dilation or group count is 0, or the groups are uneven.
    pub fn conv2d_with<T: Number>(images: &Array<T>, filters: &Array<T>, options: Conv2d)
        -> Result<Array<T>> = images.tensor.conv2d(&filters.tensor, options);
}

fn shared_axes<T>(a: &Array<T>, b: &Array<T>) -> Vec<usize> {
    (a.ndim().abs_diff(b.ndim())..a.ndim().max(b.ndim())).collect()
}

fn of_higher_rank<'a, T>(a: &'a Array<T>, b: &'a Array<T>) -> &'a Array<T> {
    if a.ndim() >= b.ndim() { a } else { b }
}
