//! The methods of an array with other arrays or scalars.

use fusor_core::graph::Node;
use fusor_core::ir::Binary::*;
use fusor_core::ir::MathFn2::*;

use super::arithmetic::{self, binary, formula2, reversed};
use super::expr::Expr;
use super::{Operand, Source, real, source};
use crate::{Array, Complex, Element, Float, Inexact, Number, Result};

/// A row is a method's name, its example's elements, operand and printed result, and its untyped body.
macro_rules! methods {
    ($($family:ident -> $output:ty {$(
        $(#[$doc:meta])*
        $name:ident $example:literal $operand:literal $printed:literal = $body:expr;
    )*})*) => {$(
        impl<T: $family> Array<T> {$(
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
            pub fn $name(&self, other: impl Operand<T>) -> Result<Array<$output>> {
                fn untyped(a: &Node, b: Source<'_>) -> Result<Node> {
                    let body: fn(&'static str, &Node, &Node) -> Result<Node> = $body;
                    body(stringify!($name), a, &b.beside(a))
                }
                untyped(&self.node, source(&other)).map(Array::from_node)
            }
        )*}
    )*};
}

methods! {
    Element -> bool {
        /// Whether each element equals `other`. NaN equals nothing.
        eq "[1, 2]" "2" "[False  True]" = |op, a, b| binary(op, Eq, a, b);
        /// Whether each element differs from `other`. NaN differs from everything.
        ne "[1, 2]" "2" "[ True False]" = |op, a, b| binary(op, Ne, a, b);
        /// Whether each element is less than `other`. Complex numbers are ordered as in NumPy: by
        /// their real parts, then by their imaginary parts.
        lt "[1, 2]" "2" "[ True False]" = |op, a, b| binary(op, Lt, a, b);
        /// Whether each element is less than or equal to `other`.
        le "[2, 3]" "2" "[ True False]" = |op, a, b| binary(op, Le, a, b);
        /// Whether each element is greater than `other`.
        gt "[2, 3]" "2" "[False  True]" = |op, a, b| reversed(op, Lt, a, b);
        /// Whether each element is greater than or equal to `other`.
        ge "[1, 2]" "2" "[False  True]" = |op, a, b| reversed(op, Le, a, b);
    }
    Element -> T {
        /// The greater of each element and `other`. NaN propagates.
        maximum "[-1.0f32, 2.0]" "0.0" "[0. 2.]" = |op, a, b| binary(op, Max, a, b);
        /// The lesser of each element and `other`. NaN propagates.
        minimum "[-1.0f32, 2.0]" "0.0" "[-1.  0.]" = |op, a, b| binary(op, Min, a, b);
    }
    Number -> T {
        /// The quotient rounded down: NumPy's `//`. Integers give 0 for a divisor of 0, and complex
        /// numbers an error.
        floor_div "[7, -7]" "2" "[ 3 -4]" = |op, a, b| formula2(op, a, b, real::floor_div);
        /// The remainder with the sign of `other`: NumPy's `%`. Integers give 0 for a divisor of 0,
        /// and complex numbers an error.
        floor_mod "[7, -7]" "3" "[1 2]" = |op, a, b| formula2(op, a, b, real::floor_mod);
    }
    Float -> T {
        /// The angle of the point whose y is each element and whose x is `other`.
        atan2 "[1.0f32, -1.0]" "-1.0" "[ 2.356 -2.356]" = |op, a, b| Node::function2(op, Atan2, a, b);
        /// `sqrt(x² + other²)`, without overflow on the way.
        hypot "[3.0f32, 0.0]" "4.0" "[5. 4.]" = |op, a, b| Node::function2(op, Hypot, a, b);
        /// The size of each element with the sign of `other`.
        copysign "[1.0f32, -2.0]" "-0.0" "[-1. -2.]" = |op, a, b| formula2(op, a, b, Expr::copysign);
    }
}

impl<T: Number> Array<T> {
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
    pub fn pow(&self, exponent: impl Operand<T>) -> Result<Self> {
        arithmetic::pow(&self.node, source(&exponent)).map(Self::from_node)
    }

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
    pub fn mul_add(&self, factor: impl Operand<T>, addend: impl Operand<T>) -> Result<Self> {
        let (factor, addend) = (source(&factor).beside(&self.node), source(&addend).beside(&self.node));
        arithmetic::mul_add(&self.node, &factor, &addend).map(Self::from_node)
    }
}

impl<T: Element> Array<T> {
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
    pub fn clip(&self, low: impl Operand<T>, high: impl Operand<T>) -> Result<Self> {
        let raised = binary("clip", Max, &self.node, &source(&low).beside(&self.node))?;
        binary("clip", Min, &raised, &source(&high).beside(&self.node)).map(Self::from_node)
    }
}

impl Array<bool> {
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
    pub fn select<T: Element>(&self, chosen: impl Operand<T>, other: impl Operand<T>) -> Result<Array<T>> {
        let device = self.node.device();
        let (chosen, other) = (source(&chosen).on(device, T::DTYPE), source(&other).on(device, T::DTYPE));
        let selected = Node::select("select", &self.node, &chosen, &other)?;
        device.check_dtype(T::DTYPE)?;
        Ok(Array::from_node(selected))
    }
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
        real.node.device().check_dtype(Complex::<T>::DTYPE)?;
        Node::complex("from_parts", &real.node, &source(&imag).beside(&real.node)).map(Self::from_node)
    }
}
