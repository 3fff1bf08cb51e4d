//! Designing filters, and running them along an axis.

use fusor_core::error::named;
#[doc(inline)]
pub use fusor_ops::science::signal::{Window, design::Band};
use fusor_ops::science::signal::{design, recursive, resample};

use crate::{Array, Inexact, Int, Result};

/// Butterworth's filter of this `order`, from 1 to 64, as the `(b, a)` of [`lfilter`]. In this form a high order or a narrow
/// band loses digits, so prefer [`butter_sos`].
///
/// ```
/// # use fusor::signal::{self, Band};
/// let (b, a) = signal::butter(1, Band::Lowpass(0.5))?;
/// assert_eq!(format!("{b:.1?} {:.1}", a[0]), "[0.5, 0.5] 1.0");
/// # Ok::<(), fusor::Error>(())
/// ```
///
/// # Errors
/// If the order or a frequency is out of range.
pub fn butter(order: usize, band: Band) -> Result<(Vec<f64>, Vec<f64>)> {
    Ok(design::multiplied(&design::butter(order, band).map_err(|cause| named("butter", cause))?))
}

/// [`butter`] as the sections of [`sosfilt`]: SciPy's `output="sos"`. The filter is SciPy's, but each section has its own share
/// of the gain.
///
/// # Errors
/// As `butter`.
pub fn butter_sos(order: usize, band: Band) -> Result<Vec<[f64; 6]>> {
    design::butter(order, band).map_err(|cause| named("butter_sos", cause))
}

/// The weights of a filter without feedback, by the window method. SciPy's default is [`Window::Hamming`].
///
/// ```
/// # use fusor::{prelude::*, signal::{self, Band, Window}};
/// let weights = signal::firwin(31, Band::Lowpass(0.2), Window::Hamming)?;
/// let smooth = signal::lfilter(&weights, &[1.0], &Array::<f32>::ones([100])?, 0)?;
/// assert!((smooth.to_vec()?[99] - 1.0).abs() < 1e-5);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If a frequency is out of range, there are no `taps`, or they are even and the highest frequency is to pass.
pub fn firwin(taps: usize, band: Band, window: Window) -> Result<Vec<f64>> {
    design::firwin(taps, band, window).map_err(|cause| named("firwin", cause))
}

wrappers! {
    /// Filters `x` along `axis` from rest, so that `a[0] y[n] + a[1] y[n - 1] + .. = b[0] x[n] + b[1] x[n - 1] + ..`.
    ///
    /// It works on blocks of samples at once, so one long channel uses every core. If there is feedback, all is NaN from the
    /// first NaN or infinity on.
    ///
    /// ```
    /// # use fusor::{prelude::*, signal};
    /// let impulse = Array::from_slice(&[8.0f32, 0.0, 0.0, 0.0], [4])?;
    /// assert_eq!(signal::lfilter(&[1.0], &[1.0, -0.5], &impulse, 0)?.round().to_vec()?, [8.0, 4.0, 2.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, a coefficient is not finite, `a[0]` is 0, or the feedback has over 128 delays.
    pub fn lfilter<T: Inexact>(b: &[f64], a: &[f64], x: &Array<T>, axis: impl Int) -> Result<Array<T>> =
        recursive::lfilter(b, a, &x.tensor, x.axis(axis)?);

    /// [`lfilter`] by one section `[b0, b1, b2, a0, a1, a2]` after another.
    ///
    /// ```
    /// # use fusor::{prelude::*, signal::{self, Band}};
    /// let without_drift = signal::butter_sos(4, Band::Highpass(0.1))?;
    /// let found = signal::sosfilt(&without_drift, &Array::<f32>::ones([500])?, 0)?;
    /// assert!(found.to_vec()?[499].abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `lfilter`, and if there is no section.
    pub fn sosfilt<T: Inexact>(sos: &[[f64; 6]], x: &Array<T>, axis: impl Int) -> Result<Array<T>> =
        recursive::sosfilt(sos, &x.tensor, x.axis(axis)?);

    /// [`sosfilt`] forwards and then backwards, which delays nothing. As in SciPy, each end is first continued by its own
    /// samples, turned about it.
    ///
    /// # Errors
    /// As `sosfilt`, and if the axis is no longer than that margin of about six samples a section.
    pub fn sosfiltfilt<T: Inexact>(sos: &[[f64; 6]], x: &Array<T>, axis: impl Int) -> Result<Array<T>> =
        recursive::sosfiltfilt(sos, &x.tensor, x.axis(axis)?);

    /// `x` at `up / down` times its rate along `axis`, through a Kaiser filter that keeps out aliases.
    ///
    /// ```
    /// # use fusor::{prelude::*, signal};
    /// let second = Array::<f32>::zeros([44_100])?;
    /// assert_eq!(signal::resample_poly(&second, 16_000, 44_100, 0)?.shape(), [16_000]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, or a factor is 0, or over 2²⁰ in lowest terms.
    pub fn resample_poly<T: Inexact>(x: &Array<T>, up: usize, down: usize, axis: impl Int) -> Result<Array<T>> =
        resample::resample_poly(&x.tensor, up, down, x.axis(axis)?);
}
