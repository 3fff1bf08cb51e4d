//! Erosion and dilation, regions and distances.

use fusor_ops::science::ndimage::ranks::{self, Morph::*};
use fusor_ops::science::ndimage::regions;

use super::{Footprint, Mode, PerAxis};
use crate::{Array, Float, Real, Result};

/// A row is an operation's grey and binary names, its steps, and what each makes of the example with a size of 3.
macro_rules! morphology {
    ($($(#[$doc:meta])* $grey:ident $binary:ident $steps:tt $of_grey:literal $of_binary:literal;)*) => {wrappers! {$(
        $(#[$doc])*
        ///
        /// ```
        /// # use fusor::{ndimage::{self, Mode}, prelude::*};
        /// let a = Array::from_slice(&[0, 0, 5, 6, 7, 0, 9, 0, 0], [9])?;
        #[doc = concat!("assert_eq!(ndimage::", stringify!($grey), "(&a, 3, Mode::Reflect)?.to_vec()?, ", $of_grey, ");")]
        #[doc = concat!("assert_eq!(ndimage::", stringify!($binary), "(&a.gt(0)?, 3, 1)?.flatnonzero()?.to_vec()?, ", $of_binary, ");")]
        /// # Ok::<(), Error>(())
        /// ```
        pub fn $grey<T: Real>(image: &Array<T>, footprint: impl Footprint, mode: Mode) -> Result<Array<T>> =
            ranks::grey(&image.tensor, &$steps, &footprint.for_image(image.shape())?, mode);

        #[doc = concat!("[`", stringify!($grey), "`] of a mask, which is false beyond its edges. Each step is repeated")]
        /// `iterations` times, or for 0 until nothing changes.
        pub fn $binary(mask: &Array<bool>, structure: impl Footprint, iterations: usize) -> Result<Array<bool>> =
            ranks::binary(&mask.tensor, &$steps, &structure.for_image(mask.shape())?, iterations);
    )*}};
}

morphology! {
    /// The least element of each window, which shrinks what is bright.
    grey_erosion binary_erosion [Erode] "[0, 0, 0, 5, 0, 0, 0, 0, 0]" "[3]";
    /// The greatest element of each reversed window, which spreads what is bright.
    grey_dilation binary_dilation [Dilate] "[0, 5, 6, 7, 7, 9, 9, 9, 0]" "[1, 2, 3, 4, 5, 6, 7]";
    /// An erosion and then a dilation, which removes bright specks.
    grey_opening binary_opening [Erode, Dilate] "[0, 0, 5, 5, 5, 0, 0, 0, 0]" "[2, 3, 4]";
    /// A dilation and then an erosion, which fills dark specks.
    grey_closing binary_closing [Dilate, Erode] "[0, 0, 5, 6, 7, 7, 9, 0, 0]" "[2, 3, 4, 5, 6]";
}

wrappers! {
    /// Numbers the connected regions of a mask from 1, in the order of their first elements, and counts them. It waits for the
    /// device, so it cannot be traced.
    ///
    /// ```
    /// # use fusor::{ndimage::{self, Connectivity}, prelude::*};
    /// let diagonal = Array::from_vec(vec![true, false, false, true], [2, 2])?;
    /// let (labels, count) = ndimage::label(&diagonal, Connectivity(1))?;
    /// assert_eq!((labels.to_vec()?, count), (vec![1, 0, 0, 2], 2));
    /// assert_eq!(ndimage::label(&diagonal, Connectivity(2))?.1, 1);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless `structure` is 3 long on each axis and symmetric about its centre.
    pub fn label(mask: &Array<bool>, structure: impl Footprint) -> Result<(Array<u32>, usize)> =
        regions::label(&mask.tensor, &structure.for_image(mask.shape())?);

    /// Each element's distance from the nearest false one, with cells `sampling` apart. It is infinite if none is false.
    ///
    /// It waits for the device, so it cannot be traced. Its time grows with the greatest distance.
    ///
    /// ```
    /// # use fusor::{ndimage, prelude::*};
    /// let mask = Array::from_vec(vec![false, true, true, true], [2, 2])?;
    /// assert_eq!(ndimage::distance_transform_edt::<f32>(&mask, [3.0, 4.0])?.round().to_vec()?, [0.0, 4.0, 3.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn distance_transform_edt<T: Float>(mask: &Array<bool>, sampling: impl PerAxis<f64>) -> Result<Array<T>> =
        regions::distances(&mask.tensor, &sampling.for_shape("sampling", mask.shape())?, T::DTYPE);
}
