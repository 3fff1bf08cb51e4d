//! The methods of one array.

use fusor_core::graph::Node;
use fusor_core::ir::MathFn::*;
use fusor_core::ir::Unary;

use super::arithmetic::{self, classify, either, filled, formula, function};
use super::expr::Expr;
use super::real;
use crate::{Array, Element, Float, Inexact, Number, Result};

/// A row is a method's name, its example's elements and printed result, and its untyped body.
macro_rules! methods {
    ($($family:ident -> $output:ty {$(
        $(#[$doc:meta])*
        $name:ident $example:literal $printed:literal = $body:expr;
    )*})*) => {$(
        impl<T: $family> Array<T> {$(
            $(#[$doc])*
            ///
            /// ```
            /// # use fusor::prelude::*;
            #[doc = concat!("let a = Array::from_slice(&", $example, ", [2])?;")]
            #[doc = concat!("assert_eq!(format!(\"{:.3}\", a.", stringify!($name), "()), \"", $printed, "\");")]
            /// # Ok::<(), Error>(())
            /// ```
            #[must_use]
            pub fn $name(&self) -> Array<$output> {
                fn untyped(x: &Node) -> Node {
                    let body: fn(&Node) -> Node = $body;
                    body(x)
                }
                Array::from_node(untyped(&self.node))
            }
        )*}
    )*};
}

methods! {
    Element -> bool {
        /// Whether each element, or either part of it, is NaN.
        is_nan "[1.0, f32::NAN]" "[False  True]" = |x| classify(x, Expr::is_nan);
        /// Whether each element, or either part of it, is infinite.
        is_infinite "[1.0, f32::INFINITY]" "[False  True]" = |x| classify(x, Expr::is_infinite);
        /// Whether each element is neither NaN nor infinite.
        is_finite "[1.0, f32::NAN]" "[ True False]" = |x| classify(x, |x| x.is_nan() | x.is_infinite()).unary(Unary::Not);
    }
    Number -> T::Real {
        /// The absolute value. The least signed integer stays as it is.
        abs "[-2, 3]" "[2 3]" = arithmetic::abs;
        /// The real part. A real number is its own.
        real "[Complex::new(1.0f32, 2.0), Complex::new(3.0, 4.0)]" "[1. 3.]" = arithmetic::real_part;
        /// The imaginary part, which is 0 for a real number.
        imag "[Complex::new(1.0f32, 2.0), Complex::new(3.0, 4.0)]" "[2. 4.]" = |x| either(x, |x| filled(x, 0.0), |z| z.im.0.clone());
    }
    Number -> T {
        /// The complex conjugate. A real number is its own.
        conj "[Complex::new(1.0f32, 2.0), Complex::new(3.0, -4.0)]" "[1.-2.j 3.+4.j]" = arithmetic::conj;
        /// Each element over its absolute value. As in NumPy, and unlike [`f32::signum`], 0 gives 0.
        signum "[-2.5f32, 0.0]" "[-1.  0.]" = |x| either(x, |x| formula(x, real::signum), |z| z.signum().join());
        /// Each element times itself.
        square "[-2, 3]" "[4 9]" = |x| arithmetic::powi(x, 2);
    }
    Inexact -> T::Real {
        /// The angle from the positive real axis, from -π to π.
        angle "[Complex::new(0.0f32, 1.0), Complex::new(-1.0, 0.0)]" "[1.571 3.142]" = |x| either(x, |x| formula(x, real::angle), |z| z.arg().0);
    }
    Inexact -> T {
        /// The square root, correctly rounded for real numbers.
        sqrt "[4.0f32, 2.0]" "[2.    1.414]" = |x| either(x, |x| x.unary(Unary::Sqrt), |z| z.sqrt().join());
        /// `1 / x`.
        recip "[2.0f32, 4.0]" "[0.5  0.25]" = |x| arithmetic::powi(x, -1);
        /// `e^x`.
        exp "[0.0f32, 1.0]" "[1.    2.718]" = |x| function(x, Exp);
        /// `2^x`.
        exp2 "[3.0f32, 0.5]" "[8.    1.414]" = |x| function(x, Exp2);
        /// `e^x - 1`, accurate near 0.
        exp_m1 "[0.0f32, 1.0]" "[0.    1.718]" = |x| function(x, ExpM1);
        /// The natural logarithm.
        ln "[3.0f32, 2.0]" "[1.099 0.693]" = |x| function(x, Ln);
        /// `ln(1 + x)`, accurate near 0.
        ln_1p "[0.0f32, 1.0]" "[0.    0.693]" = |x| function(x, Ln1p);
        /// The logarithm to base 2.
        log2 "[8.0f32, 3.0]" "[3.    1.585]" = |x| function(x, Log2);
        /// The logarithm to base 10.
        log10 "[100.0f32, 2.0]" "[2.    0.301]" = |x| function(x, Log10);
        /// The sine, of radians.
        sin "[0.0f32, 1.0]" "[0.    0.841]" = |x| function(x, Sin);
        /// The cosine, of radians.
        cos "[0.0f32, 1.0]" "[1.   0.54]" = |x| function(x, Cos);
        /// The tangent, of radians.
        tan "[0.0f32, 1.0]" "[0.    1.557]" = |x| function(x, Tan);
        /// The inverse sine.
        asin "[0.5f32, 1.0]" "[0.524 1.571]" = |x| function(x, Asin);
        /// The inverse cosine.
        acos "[0.5f32, -1.0]" "[1.047 3.142]" = |x| function(x, Acos);
        /// The inverse tangent.
        atan "[0.0f32, 1.0]" "[0.    0.785]" = |x| function(x, Atan);
        /// The hyperbolic sine.
        sinh "[0.0f32, 1.0]" "[0.    1.175]" = |x| function(x, Sinh);
        /// The hyperbolic cosine.
        cosh "[0.0f32, 1.0]" "[1.    1.543]" = |x| function(x, Cosh);
        /// The hyperbolic tangent.
        tanh "[1.0f32, 50.0]" "[0.762 1.   ]" = |x| function(x, Tanh);
        /// The inverse hyperbolic sine.
        asinh "[0.0f32, 1.0]" "[0.    0.881]" = |x| function(x, Asinh);
        /// The inverse hyperbolic cosine.
        acosh "[1.0f32, 2.0]" "[0.    1.317]" = |x| function(x, Acosh);
        /// The inverse hyperbolic tangent.
        atanh "[0.0f32, 0.5]" "[0.    0.549]" = |x| function(x, Atanh);
    }
    Float -> T {
        /// The greatest whole number that is not greater.
        floor "[1.7f32, -1.2]" "[ 1. -2.]" = |x| x.unary(Unary::Floor);
        /// The least whole number that is not less.
        ceil "[1.2f32, -1.7]" "[ 2. -1.]" = |x| x.unary(Unary::Ceil);
        /// The whole part.
        trunc "[1.7f32, -1.7]" "[ 1. -1.]" = |x| x.unary(Unary::Trunc);
        /// The nearest whole number. As in NumPy, and unlike [`f32::round`], ties go to the even one.
        round "[2.5f32, 3.5]" "[2. 4.]" = |x| x.unary(Unary::Round);
        /// `x - trunc(x)`.
        fract "[1.25f32, -1.5]" "[ 0.25 -0.5 ]" = |x| formula(x, |x| x - x.unary(Unary::Trunc));
        /// The cube root.
        cbrt "[27.0f32, -8.0]" "[ 3. -2.]" = |x| x.function(Cbrt);
        /// The error function.
        erf "[0.0f32, 1.0]" "[0.    0.843]" = |x| x.function(Erf);
        /// `1 - erf(x)`, accurate for large `x`.
        erfc "[0.0f32, 1.0]" "[1.    0.157]" = |x| x.function(Erfc);
        /// The gamma function.
        gamma "[5.0f32, 0.5]" "[24.     1.772]" = |x| x.function(Gamma);
        /// The logarithm of the absolute value of the gamma function.
        ln_gamma "[5.0f32, 0.5]" "[3.178 0.572]" = |x| x.function(LnGamma);
        /// The logistic function, `1 / (1 + e^-x)`.
        sigmoid "[0.0f32, 2.0]" "[0.5   0.881]" = |x| formula(x, real::sigmoid);
        /// Radians in degrees.
        to_degrees "[0.0f32, 1.0]" "[ 0.    57.296]" = |x| formula(x, |x| x * 1f64.to_degrees());
        /// Degrees in radians.
        to_radians "[0.0f32, 180.0]" "[0.    3.142]" = |x| formula(x, |x| x * 1f64.to_radians());
    }
    Float -> bool {
        /// Whether the sign bit is set, as it is in `-0.0`.
        is_sign_negative "[0.0f32, -0.0]" "[False  True]" = |x| Expr::of(x).is_sign_negative().0;
    }
}

impl<T: Number> Array<T> {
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
    pub fn powi(&self, n: i32) -> Self {
        Self::from_node(arithmetic::powi(&self.node, n.into()))
    }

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
    pub fn bitcast<U: Number>(&self) -> Result<Array<U>> {
        self.node.bitcast(U::DTYPE).map(Array::from_node)
    }
}

impl<T: Element> Array<T> {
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
    pub fn cast<U: Element>(&self) -> Result<Array<U>> {
        let bounds = self.bounds.and_then(|bounds| bounds.cast(U::DTYPE));
        let node = crate::oversized::derive(&self.node, |node| node.cast(U::DTYPE))?;
        Ok(Array::from_node(node).with_bounds(bounds))
    }
}
