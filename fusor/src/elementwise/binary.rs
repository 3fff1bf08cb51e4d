//! The methods of an array with other arrays or scalars.

use fusor_core::ir::Binary::*;
use fusor_core::ir::MathFn2::*;
use fusor_ops::Tensor;

use super::{Operand, source};
use crate::wrappers::Typed;
use crate::{Array, Complex, Element, Float, Inexact, Number, Result};

/// A row is a method's name, its example's elements, operand and printed result, and what it calls.
macro_rules! methods {
    ($($family:ident -> $output:ty {$(
        $(#[$doc:meta])*
        $name:ident $example:literal $operand:literal $printed:literal = $method:ident($($which:expr)?);
    )*})*) => {$(
        wrappers! { impl<T: $family> Array<T>: $(
            $(#[$doc])*
            ///
            /// ```
            /// # use fusor::prelude::*;
            #[doc = concat!("let a = Array::from_slice(&", $example, ", [2])?;")]
            #[doc = concat!(
                "assert_eq!(format!(\"{:.3}\", a.", stringify!($name), "(", $operand, ")?), \"", $printed, "\");"
            )]
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// If the shapes do not broadcast or the devices differ.
            pub fn $name(&self, other: impl Operand<T>) -> Result<Array<$output>> =
                self.tensor.$method($($which,)? &self.operand(&other));
        )*}
    )*};
}

methods! {
    Element -> bool {
        /// Whether each element equals `other`. NaN equals nothing.
        eq "[1, 2]" "2" "[False  True]" = try_binary(Eq);
        /// Whether each element differs from `other`. NaN differs from everything.
        ne "[1, 2]" "2" "[ True False]" = try_binary(Ne);
        /// Whether each element is less than `other`. Complex numbers are ordered as in NumPy: by
        /// their real parts, then by their imaginary parts.
        lt "[1, 2]" "2" "[ True False]" = try_binary(Lt);
        /// Whether each element is less than or equal to `other`.
        le "[2, 3]" "2" "[ True False]" = try_binary(Le);
        /// Whether each element is greater than `other`.
        gt "[2, 3]" "2" "[False  True]" = try_reversed(Lt);
        /// Whether each element is greater than or equal to `other`.
        ge "[1, 2]" "2" "[False  True]" = try_reversed(Le);
    }
    Element -> T {
        /// The greater of each element and `other`. NaN propagates.
        maximum "[-1.0f32, 2.0]" "0.0" "[0. 2.]" = try_binary(Max);
        /// The lesser of each element and `other`. NaN propagates.
        minimum "[-1.0f32, 2.0]" "0.0" "[-1.  0.]" = try_binary(Min);
    }
    Number -> T {
        /// The quotient rounded down: NumPy's `//`. Integers give 0 for a divisor of 0, and complex
        /// numbers an error.
        floor_div "[7, -7]" "2" "[ 3 -4]" = floor_div();
        /// The remainder with the sign of `other`: NumPy's `%`. Integers give 0 for a divisor of 0,
        /// and complex numbers an error.
        floor_mod "[7, -7]" "3" "[1 2]" = floor_mod();
    }
    Float -> T {
        /// The angle of the point whose y is each element and whose x is `other`.
        atan2 "[1.0f32, -1.0]" "-1.0" "[ 2.356 -2.356]" = try_apply2(Atan2);
        /// `sqrt(x² + other²)`, without overflow on the way.
        hypot "[3.0f32, 0.0]" "4.0" "[5. 4.]" = try_apply2(Hypot);
        /// The size of each element with the sign of `other`.
        copysign "[1.0f32, -2.0]" "-0.0" "[-1. -2.]" = copysign();
    }
}

wrappers! { impl<T: Number> Array<T>:
    /// Each element to the power `exponent`. Floats follow C's `pow`. Integers wrap, and their
    /// negative powers truncate as `1 / x` does.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_slice(&[2, 3], [2])?;
    /// assert_eq!(a.pow(3)?.to_vec()?, [8, 27]);
    /// assert_eq!(a.pow(&a)?.to_vec()?, [4, 27]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast or the devices differ.
    pub fn pow(&self, exponent: impl Operand<T>) -> Result<Self> =
        self.tensor.pow(&self.operand(&exponent), source(&exponent).scalar(T::DTYPE));

    /// `self * factor + addend`, which real floats round once. Fusion never does that unasked.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_slice(&[1.0f32, 2.0], [2])?;
    /// assert_eq!(a.mul_add(&a, 0.5)?.to_vec()?, [1.5, 4.5]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast or the devices differ.
    pub fn mul_add(&self, factor: impl Operand<T>, addend: impl Operand<T>) -> Result<Self> =
        self.tensor.mul_add(&self.operand(&factor), &self.operand(&addend));
}

wrappers! { impl<T: Element> Array<T>:
    /// Each element, raised to `low` and then lowered to `high`. NaN propagates.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(0, 5, 1)?.clip(1, 3)?.to_vec()?, [1, 1, 2, 3, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast or the devices differ.
    pub fn clip(&self, low: impl Operand<T>, high: impl Operand<T>) -> Result<Self> =
        self.tensor.clip(&self.operand(&low), &self.operand(&high));
}

wrappers! { impl Array<bool>:
    /// `chosen` where this mask is true, and `other` elsewhere: NumPy's `where`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_slice(&[-1.0f32, 2.0], [2])?;
    /// assert_eq!(a.gt(0.0)?.select(&a, 0.0)?.to_vec()?, [0.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast, the devices differ, or the device lacks `T`.
    pub fn select<T: Element>(&self, chosen: impl Operand<T>, other: impl Operand<T>) -> Result<Array<T>> =
        self.tensor.try_select(&self.operand(&chosen), &self.operand(&other));
}

impl<T: Float> Array<Complex<T>>
where
    Complex<T>: Inexact,
{
    /// Complex numbers from their real and imaginary parts.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let z = Array::from_parts(&Array::from_slice(&[3.0f32, 0.0], [2])?, 4.0)?;
    /// assert_eq!(z.to_string(), "[3.+4.j 0.+4.j]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast or the devices differ.
    pub fn from_parts(real: &Array<T>, imag: impl Operand<T>) -> Result<Self> {
        real.tensor.device().check_dtype(Complex::<T>::DTYPE)?;
        Typed::typed("from_parts", Tensor::complex(&real.tensor, &real.operand(&imag)))
    }
}
