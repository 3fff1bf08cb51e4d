//! Colour spaces and grey levels. The channels are the last axis. White is 1 in floats, and the greatest value in integers.

use fusor_ops::science::ndimage::colour;

use crate::{Array, Real, Result};

/// A row is a function's name, and its example's input and output.
macro_rules! conversions {
    ($($(#[$doc:meta])* $name:ident $given:literal $found:literal;)*) => {wrappers! {$(
        $(#[$doc])*
        ///
        /// ```
        /// # use fusor::{ndimage, prelude::*};
        #[doc = concat!("let a = Array::<u8>::from_slice(&", $given, ", [3])?;")]
        #[doc = concat!("assert_eq!(ndimage::", stringify!($name), "(&a)?.to_vec()?, ", $found, ");")]
        /// # Ok::<(), Error>(())
        /// ```
        pub fn $name<T: Real>(image: &Array<T>) -> Result<Array<T>> = colour::$name(&image.tensor);
    )*}};
}

conversions! {
    /// The luminance of the red, green and blue along the last axis, which it removes.
    rgb2gray "[255, 0, 0]" "[54]";
    /// Each element three times, along a new last axis.
    gray2rgb "[1, 2, 3]" "[1, 1, 1, 2, 2, 2, 3, 3, 3]";
    /// Hue, saturation and value. Each goes up to white: 1 in floats, and the greatest value in integers.
    rgb2hsv "[0, 200, 0]" "[85, 255, 200]";
    /// The inverse of [`rgb2hsv`].
    hsv2rgb "[85, 255, 200]" "[0, 200, 0]";
    /// Luma and chroma by ITU-R BT.601. Floats and bytes give a luma from 16 to 235, and wider integers those shares of their range.
    rgb2ycbcr "[255, 255, 255]" "[235, 128, 128]";
    /// The inverse of [`rgb2ycbcr`].
    ycbcr2rgb "[235, 128, 128]" "[255, 255, 255]";
    /// Spreads the levels evenly up to white. Integers of up to 16 bits have a bin for each value, and others 256 bins.
    equalize_hist "[7, 8, 9]" "[85, 170, 255]";
}
