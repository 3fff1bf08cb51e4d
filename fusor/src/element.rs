//! The types that an array can hold, and the families that they fall into.

use std::fmt::{Debug, Display};

use fusor_core::DType;
use half::{bf16, f16};
use num_complex::Complex;

pub(crate) use fusor_ops::Exact;

mod sealed {
    /// The types that a float literal can have.
    pub trait Literal {}
    impl Literal for f32 {}
    impl Literal for f64 {}

    pub trait Sealed: bytemuck::NoUninit + bytemuck::CheckedBitPattern {
        /// A type of the same size for which any bytes are a value.
        type Raw: bytemuck::Pod + Send;

        fn from_raw_vec(raw: Vec<Self::Raw>) -> Vec<Self>;
    }
}

/// A type that an [`Array`](crate::Array) can hold: `bool`, `i8` to `i64`, `u8` to `u64`,
/// [`f16`](struct@f16), [`bf16`], `f32`, `f64`, `Complex<f32>` or `Complex<f64>`.
///
/// ```
/// # use fusor::{Float, prelude::*};
/// fn halve<T: Float>(a: &Array<T>) -> Array<T> {
///     a * T::from_f64(0.5)
/// }
/// assert_eq!(halve(&Array::scalar(3.0f32)?).item()?, 1.5);
/// # Ok::<(), Error>(())
/// ```
pub trait Element:
    sealed::Sealed + Copy + Debug + Default + Display + PartialEq + Send + Sync + 'static
{
    /// Its name at run time.
    const DTYPE: DType;

    /// `value as Self`, which is how generic code makes a constant. Any number but 0 is `true`.
    fn from_f64(value: f64) -> Self;
}

/// An element with arithmetic: any but `bool`.
pub trait Number: Element + num_traits::NumAssign {
    /// The type of its absolute value: a complex number's part, or else the type itself.
    type Real: Number<Real = Self::Real> + PartialOrd;

    /// The type of its [sums](crate::Array::sum) and products: `i64` for a signed integer, `u64` for
    /// an unsigned one, and else the type itself.
    type Sum: Number<Sum = Self::Sum>;
}

/// A [`Number`] that is not complex: an [`Integer`] or a [`Float`].
pub trait Real: Number<Real = Self> {}
impl<T: Number<Real = T>> Real for T {}

/// An element with `&`, `|`, `^` and `!`: `bool` or an [`Integer`].
pub trait Bitwise: Element {}

/// `i8` to `i64`, or `u8` to `u64`.
pub trait Integer: Number<Real = Self> + Bitwise + num_traits::PrimInt + std::hash::Hash {}

/// A [`Float`] or a complex number.
pub trait Inexact: Number<Real = <Self as Inexact>::Part, Sum = Self> + std::ops::Neg<Output = Self> {
    /// Its [`Real`](Number::Real) type, which is a float.
    type Part: Float;
}

/// [`f16`](struct@f16), [`bf16`], `f32` or `f64`.
pub trait Float: Inexact<Part = Self> + num_traits::Float {}

impl sealed::Sealed for bool {
    type Raw = u8;

    fn from_raw_vec(raw: Vec<u8>) -> Vec<bool> {
        raw.into_iter().map(|byte| byte != 0).collect()
    }
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;

    fn from_f64(value: f64) -> Self {
        value != 0.0
    }
}

impl Bitwise for bool {}

macro_rules! numbers {
    ($($type:ty: $dtype:ident, [$($family:ident),*], $from_f64:expr;)*) => {$(
        impl sealed::Sealed for $type {
            type Raw = Self;

            fn from_raw_vec(raw: Vec<Self>) -> Vec<Self> {
                raw
            }
        }

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn from_f64(value: f64) -> Self {
                $from_f64(value)
            }
        }

        $(impl $family for $type {})*
    )*};
}

numbers! {
    i8: I8, [Bitwise, Integer], |x| x as i8;
    i16: I16, [Bitwise, Integer], |x| x as i16;
    i32: I32, [Bitwise, Integer], |x| x as i32;
    i64: I64, [Bitwise, Integer], |x| x as i64;
    u8: U8, [Bitwise, Integer], |x| x as u8;
    u16: U16, [Bitwise, Integer], |x| x as u16;
    u32: U32, [Bitwise, Integer], |x| x as u32;
    u64: U64, [Bitwise, Integer], |x| x as u64;
    f16: F16, [Float], f16::from_f64;
    bf16: BF16, [Float], bf16::from_f64;
    f32: F32, [Float], |x| x as f32;
    f64: F64, [Float], |x| x;
    Complex<f32>: Complex64, [], |x| Complex::from(x as f32);
    Complex<f64>: Complex128, [], Complex::from;
}

macro_rules! sums {
    ($sum:ty: $($type:ty),*) => {$(
        impl Number for $type {
            type Real = Self;
            type Sum = $sum;
        }
    )*};
}
sums!(i64: i8, i16, i32, i64);
sums!(u64: u8, u16, u32, u64);
sums!(f16: f16);
sums!(bf16: bf16);

// With an impl for each type, the compiler could not tell the sum's type for a literal such as `1.0`
// until too late, and `a.sum(..)?.item()?` would need an annotation.
impl<T: sealed::Literal + Element + num_traits::NumAssign + PartialOrd> Number for T {
    type Real = T;
    type Sum = T;
}

impl<T: sealed::Literal + Number<Real = T> + PartialOrd> Number for Complex<T>
where
    Self: Element,
{
    type Real = T;
    type Sum = Self;
}

macro_rules! inexact {
    ($($type:ty),*) => {$(
        impl Inexact for $type {
            type Part = <Self as Number>::Real;
        }
    )*};
}
inexact!(f16, bf16, f32, f64, Complex<f32>, Complex<f64>);

/// Evaluates an expression with `T` naming the element type of a [`DType`].
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::element::with_element!(@arms $dtype, $T, $body,
            Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
            F16 $crate::f16, BF16 $crate::bf16, F32 f32, F64 f64,
            Complex64 $crate::Complex<f32>, Complex128 $crate::Complex<f64>)
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })*
            other => unreachable!("{other} has no element type"),
        }
    };
}
pub(crate) use with_element;

/// The value of an element, without its type.
pub(crate) fn exact<T: Element>(value: T) -> Exact {
    Exact::from_bytes(T::DTYPE, bytemuck::bytes_of(&value))
}
