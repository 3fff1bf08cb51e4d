//! Discrete Fourier transforms of any length, with NumPy's conventions.
//!
//! The forward transforms are unscaled, and the inverses divide by the length. The axes that are not
//! transformed are a batch. Elements are `f32`, `f64` or complex numbers of either;
//! [`cast`](Array::cast) others first. To transform at another length, [`pad`](Array::pad) or
//! [`slice`](Array::slice) first.
//!
//! ```
//! # use fusor::{fft, prelude::*};
//! // Two seconds of a 5 Hz tone, at 32 samples a second.
//! let time = Array::arange(0.0f32, 2.0, 1.0 / 32.0)?;
//! let tone = (time * 5.0 * std::f32::consts::TAU).sin();
//! let loudest = fft::rfft(&tone, 0)?.abs().argmax(0)?;
//! assert_eq!(fft::rfftfreq(64, 1.0f32 / 32.0)?.take(&loudest, 0)?.item()?, 5.0);
//! # Ok::<(), Error>(())
//! ```

use fusor_ops::frequencies;
#[doc(inline)]
pub use fusor_ops::science::Norm;
use fusor_ops::science::Trigonometric;

use crate::element::exact;
use crate::{Array, Axes, Complex, Element, Float, Inexact, Int, Result, Shape, get_active_device};

wrappers! {
    /// The transform along `axis` of real or complex elements.
    ///
    /// ```
    /// # use fusor::{fft, prelude::*};
    /// let spectrum = fft::fft(&Array::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [4])?, 0)?;
    /// assert_eq!(spectrum.real().round().to_vec()?, [10.0, -2.0, -2.0, -2.0]);
    /// assert_eq!(spectrum.imag().round().to_vec()?, [0.0, 2.0, 0.0, -2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range or empty, as for every transform.
    pub fn fft<T: Inexact>(a: &Array<T>, axis: impl Int) -> Result<Array<Complex<T::Part>>>
        where Complex<T::Part>: Inexact = a.tensor.fft(&[a.axis(axis)?]);

    /// The inverse of [`fft`].
    ///
    /// ```
    /// # use fusor::{fft, prelude::*};
    /// let a = Array::from_slice(&[1.0f32, 2.0, 3.0], [3])?;
    /// assert_eq!(fft::ifft(&fft::fft(&a, 0)?, 0)?.real().round().to_vec()?, [1.0, 2.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn ifft<T: Inexact>(a: &Array<T>, axis: impl Int) -> Result<Array<Complex<T::Part>>>
        where Complex<T::Part>: Inexact = a.tensor.ifft(&[a.axis(axis)?]);

    /// [`fft`] along each of `axes`: `..` for all, or a list such as `[-2, -1]`.
    ///
    /// ```
    /// # use fusor::{fft, prelude::*};
    /// let spectrum = fft::fftn(&Array::<f32>::ones([2, 2])?, ..)?;
    /// assert_eq!(spectrum.real().to_vec()?, [4.0, 0.0, 0.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range, empty or named twice.
    pub fn fftn<T: Inexact>(a: &Array<T>, axes: impl Axes) -> Result<Array<Complex<T::Part>>>
        where Complex<T::Part>: Inexact = a.tensor.fft(&a.axes(axes)?);

    /// The inverse of [`fftn`].
    ///
    /// ```
    /// # use fusor::{fft, prelude::*};
    /// let impulse = fft::ifftn(&Array::<f32>::ones([2, 2])?, ..)?;
    /// assert_eq!(impulse.real().to_vec()?, [1.0, 0.0, 0.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn ifftn<T: Inexact>(a: &Array<T>, axes: impl Axes) -> Result<Array<Complex<T::Part>>>
        where Complex<T::Part>: Inexact = a.tensor.ifft(&a.axes(axes)?);

    /// The first `n / 2 + 1` terms of the [`fft`] of `n` real elements. The others are their conjugates.
    ///
    /// ```
    /// # use fusor::{fft, prelude::*};
    /// let spectrum = fft::rfft(&Array::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [4])?, 0)?;
    /// assert_eq!(spectrum.real().round().to_vec()?, [10.0, -2.0, -2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn rfft<T: Float>(a: &Array<T>, axis: impl Int) -> Result<Array<Complex<T>>>
        where Complex<T>: Inexact = a.tensor.rfft(&[a.axis(axis)?]);

    /// The `len` real elements whose [`rfft`] is `a`, which is cut or padded with zeros to `len / 2 + 1`
    /// terms.
    ///
    /// ```
    /// # use fusor::{fft, prelude::*};
    /// let a = Array::from_slice(&[1.0f32, 2.0, 3.0], [3])?;
    /// assert_eq!(fft::irfft(&fft::rfft(&a, 0)?, 3, 0)?.round().to_vec()?, [1.0, 2.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, or `len` is 0 or too large.
    pub fn irfft<T: Float>(a: &Array<Complex<T>>, len: usize, axis: impl Int) -> Result<Array<T>> =
        a.tensor.irfft(&[len], &[a.axis(axis)?]);

    /// [`rfft`] along the last of `axes`, and then [`fft`] along the others.
    ///
    /// ```
    /// # use fusor::{fft, prelude::*};
    /// assert_eq!(fft::rfftn(&Array::<f32>::ones([4, 6])?, ..)?.shape(), [4, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no axes, or one is out of range, empty or named twice.
    pub fn rfftn<T: Float>(a: &Array<T>, axes: impl Axes) -> Result<Array<Complex<T>>>
        where Complex<T>: Inexact = a.tensor.rfft(&a.axes(axes)?);

    /// The inverse of [`rfftn`]. The result has `lens` along `axes`, and `a` is cut or padded with zeros
    /// to fit.
    ///
    /// ```
    /// # use fusor::{fft, prelude::*};
    /// let a = Array::arange(0.0f32, 6.0, 1.0)?.reshape([2, 3])?;
    /// let back = fft::irfftn(&fft::rfftn(&a, ..)?, a.shape(), ..)?;
    /// assert_eq!(back.round().to_vec()?, a.to_vec()?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no axes, one is out of range or named twice, or `lens` does not have a length of at
    /// least 1 for each.
    pub fn irfftn<T: Float>(a: &Array<Complex<T>>, lens: impl Shape, axes: impl Axes) -> Result<Array<T>> =
        a.tensor.irfft(&lens.to_dims(), &a.axes(axes)?);

    /// Rolls each of `axes` so that frequency 0 is in the middle.
    ///
    /// ```
    /// # use fusor::{fft, prelude::*};
    /// let frequencies = Array::from_slice(&[0, 1, 2, -2, -1], [5])?;
    /// assert_eq!(fft::fftshift(&frequencies, ..)?.to_vec()?, [-2, -1, 0, 1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range or named twice.
    pub fn fftshift<T: Element>(a: &Array<T>, axes: impl Axes) -> Result<Array<T>> =
        a.tensor.fftshift(&a.axes(axes)?);

    /// The inverse of [`fftshift`], from which it differs at odd lengths.
    ///
    /// ```
    /// # use fusor::{fft, prelude::*};
    /// assert_eq!(fft::ifftshift(&Array::arange(-2, 3, 1)?, ..)?.to_vec()?, [0, 1, 2, -2, -1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn ifftshift<T: Element>(a: &Array<T>, axes: impl Axes) -> Result<Array<T>> =
        a.tensor.ifftshift(&a.axes(axes)?);

    /// The frequency of each term of the [`fft`] of `len` samples that are `spacing` apart, in cycles per
    /// unit of the spacing. The array is on the active device.
    ///
    /// ```
    /// # use fusor::{fft, prelude::*};
    /// assert_eq!(fft::fftfreq(4, 0.5f32)?.to_vec()?, [0.0, 0.5, -1.0, -0.5]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `len` or `spacing` is 0, and as every constructor.
    pub fn fftfreq<T: Float>(len: usize, spacing: T) -> Result<Array<T>> =
        frequencies(get_active_device()?.0, T::DTYPE, len, exact(spacing).real(), false);

    /// As [`fftfreq`], for the `len / 2 + 1` terms of an [`rfft`].
    ///
    /// ```
    /// # use fusor::{fft, prelude::*};
    /// assert_eq!(fft::rfftfreq(4, 0.5f32)?.to_vec()?, [0.0, 0.5, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn rfftfreq<T: Float>(len: usize, spacing: T) -> Result<Array<T>> =
        frequencies(get_active_device()?.0, T::DTYPE, len, exact(spacing).real(), true);
}

/// A row is a transform, its form with options, whether it is a sine transform and an inverse, and what it makes of `[1, 2]`.
macro_rules! trigonometric {
    ($($(#[$doc:meta])* $name:ident $with:ident ($is_sine:literal, $is_inverse:literal) $printed:literal;)*) => {wrappers! {$(
        $(#[$doc])*
        ///
        /// ```
        /// # use fusor::{fft, prelude::*};
        #[doc = concat!("let found = fft::", stringify!($name), "(&Array::from_slice(&[1.0f32, 2.0], [2])?, 0)?;")]
        #[doc = concat!("assert_eq!(format!(\"{found:.3}\"), \"", $printed, "\");")]
        /// # Ok::<(), Error>(())
        /// ```
        ///
        /// # Errors
        /// If `axis` is out of range or empty.
        pub fn $name<T: Inexact>(a: &Array<T>, axis: impl Int) -> Result<Array<T>> =
            Trigonometric { is_sine: $is_sine, is_inverse: $is_inverse, kind: 2, norm: Norm::Backward }.apply(&a.tensor, a.axis(axis)?);

        #[doc = concat!("[`", stringify!($name), "`] of SciPy's type `kind`, from 1 to 4, and with a chosen scaling.")]
        pub fn $with<T: Inexact>(a: &Array<T>, axis: impl Int, kind: usize, norm: Norm) -> Result<Array<T>> =
            Trigonometric { is_sine: $is_sine, is_inverse: $is_inverse, kind, norm }.apply(&a.tensor, a.axis(axis)?);
    )*}};
}

trigonometric! {
    /// The cosine transform of type 2 along `axis`: term `k` is `2 Σ a[j] cos(π k (2j + 1) / 2n)`.
    dct dct_with (false, false) "[ 6.    -1.414]";
    /// The inverse of [`dct`].
    idct idct_with (false, true) "[ 0.957 -0.457]";
    /// The sine transform of type 2 along `axis`: term `k` is `2 Σ a[j] sin(π (k + 1) (2j + 1) / 2n)`.
    dst dst_with (true, false) "[ 4.243 -2.   ]";
    /// The inverse of [`dst`].
    idst idst_with (true, true) "[ 0.854 -0.146]";
}
