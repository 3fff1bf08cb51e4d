//! Spectra of overlapping segments, and the analytic signal.

#[doc(inline)]
pub use fusor_ops::science::signal::spectra::Segments;
use fusor_ops::science::signal::{self, Window, spectra};

use crate::{Array, Complex, Float, Inexact, Int, Result, get_active_device};

wrappers! {
    /// One period of a `window`, as for a spectrum, on the active device. [`Window::symmetric`] gives the other form.
    ///
    /// ```
    /// # use fusor::{prelude::*, signal::{self, Window}};
    /// assert_eq!(signal::get_window::<f32>(Window::Bartlett, 4)?.to_vec()?, [0.0, 0.5, 1.0, 0.5]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the window's parameter is out of range, and as every constructor.
    pub fn get_window<T: Float>(window: Window, len: usize) -> Result<Array<T>> =
        signal::get_window(get_active_device()?.0, T::DTYPE, window, len);

    /// The spectrum of each segment of the last axis, as `[.., frequencies, times]`, scaled as by SciPy's `stft`. The first
    /// segment is centred on the first sample.
    ///
    /// ```
    /// # use fusor::{prelude::*, signal::{self, Segments}};
    /// let (sound, segments) = (Rng::new(1).normal::<f32>([1024])?, Segments::new(64).overlap(48));
    /// let spectra = signal::stft(&sound, segments)?;
    /// assert_eq!(spectra.shape(), [33, 65]);
    /// assert!((signal::istft(&spectra, segments)? - sound).abs().max(..)?.item()? < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the last axis is empty, or the overlap is not less than a segment.
    pub fn stft<T: Float>(a: &Array<T>, segments: Segments) -> Result<Array<Complex<T>>>
        where Complex<T>: Inexact = spectra::stft(&a.tensor, segments);

    /// The inverse of [`stft`], with the zeros that filled its last segment.
    ///
    /// # Errors
    /// If the shape does not fit the segments, or their windows leave a sample out.
    pub fn istft<T: Float>(a: &Array<Complex<T>>, segments: Segments) -> Result<Array<T>> =
        spectra::istft(&a.tensor, segments);

    /// The frequencies and the power density along the last axis, of samples taken at this `rate`. It is the mean over segments,
    /// each without its own mean.
    ///
    /// ```
    /// # use fusor::{prelude::*, signal::{self, Segments}};
    /// let hum = (Array::arange(0.0f32, 4.0, 0.001)? * 50.0 * std::f32::consts::TAU).sin();
    /// let (frequencies, power) = signal::welch(&hum, 1000.0, Segments::new(200))?;
    /// assert_eq!(frequencies.take(&power.argmax(0)?, 0)?.round().item()?, 50.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`stft`], and if `rate` is not positive.
    pub fn welch<T: Float>(a: &Array<T>, rate: f64, segments: Segments) -> Result<(Array<T>, Array<T>)>
        where Complex<T>: Inexact = spectra::welch(&a.tensor, rate, segments);

    /// The analytic signal along `axis`. Its real part is `a`, and its `abs` is the envelope.
    ///
    /// ```
    /// # use fusor::{prelude::*, signal};
    /// let tone = Array::from_slice(&[3.0f32, 0.0, -3.0, 0.0], [4])?;
    /// assert_eq!(signal::hilbert(&tone, 0)?.abs().round().to_vec()?, [3.0; 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range or empty.
    pub fn hilbert<T: Float>(a: &Array<T>, axis: impl Int) -> Result<Array<Complex<T>>>
        where Complex<T>: Inexact = spectra::hilbert(&a.tensor, a.axis(axis)?);
}
