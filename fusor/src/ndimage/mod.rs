//! Filters, morphology, interpolation and colour for images of any rank, with the conventions of SciPy's `ndimage` and
//! scikit-image.
//!
//! ```
//! # use fusor::{ndimage::{self, Connectivity, Mode}, prelude::*};
//! let mut photo = Array::<u8>::zeros([64, 64, 3])?;
//! photo.assign(s![8..24, 8..24], 255)?;
//! photo.assign(s![40..56, 30..60], 200)?;
//! let blurred = ndimage::gaussian_filter(&photo, [1.5, 1.5, 0.0], Mode::Reflect)?; // not across the channels
//! let bright = ndimage::rgb2gray(&blurred)?.gt(100)?;
//! assert_eq!(ndimage::label(&bright, Connectivity(1))?.1, 2);
//! # Ok::<(), Error>(())
//! ```
//!
//! A result has its image's element type. Integers are worked on as floats, and then rounded and saturated, where SciPy would
//! truncate and wrap. So [`cast`](crate::Array::cast) an unsigned image before [`sobel`], to keep the negative slopes.
//!
//! Each function fails if a parameter is out of range or does not fit the image's rank, and names it.

mod colour;
mod filters;
mod geometry;
mod morphology;
mod parameters;

#[doc(inline)]
pub use fusor_ops::science::ndimage::{Mode, resample::Order};

pub use self::parameters::{Connectivity, Footprint, PerAxis};
pub use self::{colour::*, filters::*, geometry::*, morphology::*};
