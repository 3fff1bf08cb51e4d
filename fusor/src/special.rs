//! Special functions, by SciPy's names. Each is a formula that fuses like any other, and has derivatives.
//!
//! [`erf`](Array::erf), [`gamma`](Array::gamma) and [`ln_gamma`](Array::ln_gamma) are methods of the array. The manual's page
//! on accuracy gives each function's error.
//!
//! ```
//! # use fusor::{prelude::*, special};
//! // The share of a normal distribution within one, two and three deviations.
//! let deviations = Array::arange(1.0f32, 4.0, 1.0)?;
//! assert_eq!(format!("{:.3}", special::ndtr(&deviations) * 2.0 - 1.0), "[0.683 0.954 0.997]");
//! # Ok::<(), Error>(())
//! ```

use fusor_ops::science::special;

use crate::{Array, Float, Operand, Result};

/// A row is a function's name, and what it makes of 0.25.
macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident $printed:literal;)*) => {wrappers! {$(
        $(#[$doc])*
        ///
        /// ```
        /// # use fusor::{prelude::*, special};
        #[doc = concat!("let found = special::", stringify!($name), "(&Array::scalar(0.25f32)?).item()?;")]
        #[doc = concat!("assert_eq!(format!(\"{found:.4}\"), \"", $printed, "\");")]
        /// # Ok::<(), Error>(())
        /// ```
        #[must_use]
        pub fn $name<T: Float>(x: &Array<T>) -> Array<T> = special::apply(&x.tensor, special::$name);
    )*}};
}

functions! {
    /// Bessel's function of the first kind and order 0.
    j0 "0.9844";
    /// Bessel's function of the first kind and order 1.
    j1 "0.1240";
    /// Bessel's function of the second kind and order 0, which is NaN below 0.
    y0 "-0.9316";
    /// Bessel's function of the second kind and order 1, which is NaN below 0.
    y1 "-2.7041";
    /// The modified Bessel function of the first kind and order 0.
    i0 "1.0157";
    /// The modified Bessel function of the first kind and order 1.
    i1 "0.1260";
    /// The slope of [`ln_gamma`](Array::ln_gamma).
    digamma "-4.2275";
    /// The inverse of [`erf`](Array::erf), from -1 to 1.
    erfinv "0.2253";
    /// The share of the standard normal distribution that is below `x`.
    ndtr "0.5987";
    /// The inverse of [`ndtr`], from 0 to 1.
    ndtri "-0.6745";
    /// `sin(πx) / πx`, which is 1 at 0.
    sinc "0.9003";
}

wrappers! {
    /// `ln(e^a + e^b)`, with no overflow.
    ///
    /// ```
    /// # use fusor::{prelude::*, special};
    /// assert_eq!(special::logaddexp(&Array::scalar(1000.0f32)?, 0.0)?.item()?, 1000.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast or the devices differ.
    pub fn logaddexp<T: Float>(a: &Array<T>, b: impl Operand<T>) -> Result<Array<T>> =
        special::apply2(&a.tensor, &a.operand(&b), special::logaddexp);

    /// `x ln y`, which is 0 where `x` is, unless `y` is NaN.
    ///
    /// ```
    /// # use fusor::{prelude::*, special};
    /// let chances = Array::from_slice(&[0.0f32, 1.0], [2])?;
    /// assert_eq!(special::xlogy(&chances, &chances)?.sum(..)?.item()?, 0.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast or the devices differ.
    pub fn xlogy<T: Float>(x: &Array<T>, y: impl Operand<T>) -> Result<Array<T>> =
        special::apply2(&x.tensor, &x.operand(&y), special::xlogy);
}
