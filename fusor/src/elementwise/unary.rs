//! The methods of one array.

use crate::{Array, Element, Float, Inexact, Number, Result};

/// A row is a method's name, which is its name on `Tensor` too, and its example's elements and printed result.
macro_rules! methods {
    ($($family:ident -> $output:ty {$(
        $(#[$doc:meta])*
        $name:ident $example:literal $printed:literal;
    )*})*) => {$(
        wrappers! { impl<T: $family> Array<T>: $(
            $(#[$doc])*
            ///
            /// ```
            /// # use fusor::prelude::*;
            #[doc = concat!("let a = Array::from_slice(&", $example, ", [2])?;")]
            #[doc = concat!("assert_eq!(format!(\"{:.3}\", a.", stringify!($name), "()), \"", $printed, "\");")]
            /// # Ok::<(), Error>(())
            /// ```
            #[must_use]
            pub fn $name(&self) -> Array<$output> = self.tensor.$name();
        )*}
    )*};
}

methods! {
    Element -> bool {
        /// Whether each element, or either part of it, is NaN.
        is_nan "[1.0, f32::NAN]" "[False  True]";
        /// Whether each element, or either part of it, is infinite.
        is_infinite "[1.0, f32::INFINITY]" "[False  True]";
        /// Whether each element is neither NaN nor infinite.
        is_finite "[1.0, f32::NAN]" "[ True False]";
    }
    Number -> T::Real {
        /// The absolute value. The least signed integer stays as it is.
        abs "[-2, 3]" "[2 3]";
        /// The real part. A real number is its own.
        real "[Complex::new(1.0f32, 2.0), Complex::new(3.0, 4.0)]" "[1. 3.]";
        /// The imaginary part, which is 0 for a real number.
        imag "[Complex::new(1.0f32, 2.0), Complex::new(3.0, 4.0)]" "[2. 4.]";
    }
    Number -> T {
        /// The complex conjugate. A real number is its own.
        conj "[Complex::new(1.0f32, 2.0), Complex::new(3.0, -4.0)]" "[1.-2.j 3.+4.j]";
        /// Each element over its absolute value. As in NumPy, and unlike [`f32::signum`], 0 gives 0.
        signum "[-2.5f32, 0.0]" "[-1.  0.]";
        /// Each element times itself.
        square "[-2, 3]" "[4 9]";
    }
    Inexact -> T::Real {
        /// The angle from the positive real axis, from -π to π.
        angle "[Complex::new(0.0f32, 1.0), Complex::new(-1.0, 0.0)]" "[1.571 3.142]";
    }
    Inexact -> T {
        /// The square root, correctly rounded for real numbers.
        sqrt "[4.0f32, 2.0]" "[2.    1.414]";
        /// `1 / x`.
        recip "[2.0f32, 4.0]" "[0.5  0.25]";
        /// `e^x`.
        exp "[0.0f32, 1.0]" "[1.    2.718]";
        /// `2^x`.
        exp2 "[3.0f32, 0.5]" "[8.    1.414]";
        /// `e^x - 1`, accurate near 0.
        exp_m1 "[0.0f32, 1.0]" "[0.    1.718]";
        /// The natural logarithm.
        ln "[3.0f32, 2.0]" "[1.099 0.693]";
        /// `ln(1 + x)`, accurate near 0.
        ln_1p "[0.0f32, 1.0]" "[0.    0.693]";
        /// The logarithm to base 2.
        log2 "[8.0f32, 3.0]" "[3.    1.585]";
        /// The logarithm to base 10.
        log10 "[100.0f32, 2.0]" "[2.    0.301]";
        /// The sine, of radians.
        sin "[0.0f32, 1.0]" "[0.    0.841]";
        /// The cosine, of radians.
        cos "[0.0f32, 1.0]" "[1.   0.54]";
        /// The tangent, of radians.
        tan "[0.0f32, 1.0]" "[0.    1.557]";
        /// The inverse sine.
        asin "[0.5f32, 1.0]" "[0.524 1.571]";
        /// The inverse cosine.
        acos "[0.5f32, -1.0]" "[1.047 3.142]";
        /// The inverse tangent.
        atan "[0.0f32, 1.0]" "[0.    0.785]";
        /// The hyperbolic sine.
        sinh "[0.0f32, 1.0]" "[0.    1.175]";
        /// The hyperbolic cosine.
        cosh "[0.0f32, 1.0]" "[1.    1.543]";
        /// The hyperbolic tangent.
        tanh "[1.0f32, 50.0]" "[0.762 1.   ]";
        /// The inverse hyperbolic sine.
        asinh "[0.0f32, 1.0]" "[0.    0.881]";
        /// The inverse hyperbolic cosine.
        acosh "[1.0f32, 2.0]" "[0.    1.317]";
        /// The inverse hyperbolic tangent.
        atanh "[0.0f32, 0.5]" "[0.    0.549]";
    }
    Float -> T {
        /// The greatest whole number that is not greater.
        floor "[1.7f32, -1.2]" "[ 1. -2.]";
        /// The least whole number that is not less.
        ceil "[1.2f32, -1.7]" "[ 2. -1.]";
        /// The whole part.
        trunc "[1.7f32, -1.7]" "[ 1. -1.]";
        /// The nearest whole number. As in NumPy, and unlike [`f32::round`], ties go to the even one.
        round "[2.5f32, 3.5]" "[2. 4.]";
        /// `x - trunc(x)`.
        fract "[1.25f32, -1.5]" "[ 0.25 -0.5 ]";
        /// The cube root.
        cbrt "[27.0f32, -8.0]" "[ 3. -2.]";
        /// The error function.
        erf "[0.0f32, 1.0]" "[0.    0.843]";
        /// `1 - erf(x)`, accurate for large `x`.
        erfc "[0.0f32, 1.0]" "[1.    0.157]";
        /// The gamma function.
        gamma "[5.0f32, 0.5]" "[24.     1.772]";
        /// The logarithm of the absolute value of the gamma function.
        ln_gamma "[5.0f32, 0.5]" "[3.178 0.572]";
        /// The logistic function, `1 / (1 + e^-x)`.
        sigmoid "[0.0f32, 2.0]" "[0.5   0.881]";
        /// Radians in degrees.
        to_degrees "[0.0f32, 1.0]" "[ 0.    57.296]";
        /// Degrees in radians.
        to_radians "[0.0f32, 180.0]" "[0.    3.142]";
    }
    Float -> bool {
        /// Whether the sign bit is set, as it is in `-0.0`.
        is_sign_negative "[0.0f32, -0.0]" "[False  True]";
    }
}

wrappers! { impl<T: Number> Array<T>:
    /// Each element to a whole power, by repeated multiplication. Integers wrap, and their negative
    /// powers truncate as `1 / x` does.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_slice(&[2.0f32, -3.0], [2])?;
    /// assert_eq!(a.powi(3).to_vec()?, [8.0, -27.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn powi(&self, n: i32) -> Self = self.tensor.powi(n.into());

    /// The same bits read as another real number type of the same size.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::scalar(1.0f32)?.bitcast::<u32>()?.item()?, 0x3f80_0000);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the sizes differ, either type is complex, or the device lacks `U`.
    pub fn bitcast<U: Number>(&self) -> Result<Array<U>> = self.tensor.bitcast(U::DTYPE);
}

wrappers! { impl<T: Element> Array<T>:
    /// Converts each element as Rust's `as` does: a float saturates to an integer, with 0 for NaN,
    /// and an integer wraps. Any number but 0 is `true`, and a complex number gives its real part.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_slice(&[-3.5f32, 7.9, 300.0], [3])?;
    /// assert_eq!(a.cast::<u8>()?.to_vec()?, [0, 7, 255]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device lacks `U`.
    pub fn cast<U: Element>(&self) -> Result<Array<U>> = self.tensor.try_cast(U::DTYPE);
}
