//! Convolution, correlation and interpolation, with the conventions of SciPy and NumPy.
//!
//! ```
//! # use fusor::{prelude::*, signal::{self, Mode}};
//! // One 3 × 3 blur of each of 8 images.
//! let images = Array::<f32>::ones([8, 32, 32])?;
//! let blurred = signal::convolve(&images, &Array::full([3, 3], 1.0 / 9.0)?, Mode::Same)?;
//! assert_eq!(blurred.shape(), [8, 32, 32]);
//! # Ok::<(), Error>(())
//! ```

mod channels;
mod convolution;
mod interpolation;
mod taps;
mod transformed;

pub use channels::{Conv2d, conv2d, conv2d_with};
pub use convolution::{Method, Mode, convolve, convolve_with, correlate, correlate_with};
pub use interpolation::interp;
