//! Rust's operators, and their `try_` forms.

use std::ops;

use fusor_core::error;
use fusor_core::graph::Call;
use fusor_core::ir::Binary;
use fusor_ops::{Tensor, is_checking_finite};

use super::operand::typed_source;
use super::{Factor, Operand, Source, source};
use crate::wrappers::Results;
use crate::{Array, Bitwise, Complex, DType, Integer, Number, Result, bf16, f16};

#[track_caller]
fn apply(call: &'static str, binary: Binary, left: &Tensor, (right, dtype): (Source<'_>, DType)) -> Tensor {
    let _call = Call::enter();
    match left.try_binary(binary, &right.on(left.device(), dtype)) {
        Ok(result) if is_checking_finite() => result.checked(call),
        Ok(result) => result,
        Err(cause) => panic!("{}", error::named(call, cause)),
    }
}

#[track_caller]
fn apply_to_scalar(call: &'static str, binary: Binary, left: Source<'_>, right: &Tensor) -> Tensor {
    let _call = Call::enter();
    let result = left.on(right.device(), right.dtype()).binary(binary, right);
    if is_checking_finite() { result.checked(call) } else { result }
}

macro_rules! operators {
    ($family:ident, $scalars:tt: $(
        $(#[$doc:meta])*
        $trait:ident $method:ident, $assign_trait:ident $assign:ident, $try:ident($bound:ident) = $binary:ident,
        $left:literal, $right:literal => $result:literal;
    )*) => {$(
        wrappers! { impl<T: $family> Array<T>:
            $(#[$doc])*
            ///
            /// ```
            /// # use fusor::prelude::*;
            #[doc = concat!("let a = Array::from_slice(&", $left, ", [2])?;")]
            #[doc = concat!("assert_eq!(a.", stringify!($try), "(", $right, ")?.to_vec()?, ", $result, ");")]
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// If the shapes do not broadcast or the devices differ, where the operator panics.
            pub fn $try(&self, other: impl $bound<T>) -> Result<Self> = {
                let (right, dtype) = typed_source(&other);
                self.tensor.try_binary(Binary::$binary, &right.on(self.tensor.device(), dtype))
            };
        }

        operators!(@array Array<T>, $family $bound, $trait $method $binary);
        operators!(@array &Array<T>, $family $bound, $trait $method $binary);
        operators!(@scalars $scalars, $trait $method $binary);

        /// The result replaces the array, with the shape that the two broadcast to.
        impl<T: $family, R: $bound<T>> ops::$assign_trait<R> for Array<T> {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                *self = ops::$trait::$method(&*self, other);
            }
        }
    )*};
    (@array $type:ty, $family:ident $bound:ident, $trait:ident $method:ident $binary:ident) => {
        impl<T: $family, R: $bound<T>> ops::$trait<R> for $type {
            type Output = Array<T>;

            #[track_caller]
            fn $method(self, other: R) -> Array<T> {
                Array::of(apply(stringify!($method), Binary::$binary, &self.tensor, typed_source(&other)))
            }
        }
    };
    (@scalars [$($scalar:ty),*], $trait:ident $method:ident $binary:ident) => {$(
        operators!(@scalar $scalar, Array<$scalar>, $trait $method $binary);
        operators!(@scalar $scalar, &Array<$scalar>, $trait $method $binary);
    )*};
    (@scalar $scalar:ty, $array:ty, $trait:ident $method:ident $binary:ident) => {
        impl ops::$trait<$array> for $scalar {
            type Output = Array<$scalar>;

            #[inline]
            #[track_caller]
            fn $method(self, array: $array) -> Array<$scalar> {
                Array::of(apply_to_scalar(stringify!($method), Binary::$binary, source::<$scalar>(&self), &array.tensor))
            }
        }
    };
}

operators! {
    Number, [i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, Complex<f32>, Complex<f64>]:
    /// `self + other`. Integers wrap.
    Add add, AddAssign add_assign, try_add(Operand) = Add, "[1u8, 255]", "1" => "[2, 0]";
    /// `self - other`. Integers wrap.
    Sub sub, SubAssign sub_assign, try_sub(Operand) = Sub, "[1, 5]", "2" => "[-1, 3]";
    /// `self * other`. Integers wrap.
    Mul mul, MulAssign mul_assign, try_mul(Factor) = Mul, "[2, 3]", "&a" => "[4, 9]";
    /// `self / other`. Integers truncate, and give 0 for a divisor of 0.
    Div div, DivAssign div_assign, try_div(Factor) = Div, "[7, -7]", "2" => "[3, -3]";
    /// `self % other`, with the sign of `self`. Integers give 0 for a divisor of 0.
    Rem rem, RemAssign rem_assign, try_rem(Operand) = Rem, "[7, -7]", "2" => "[1, -1]";
}

operators! {
    Bitwise, [bool, i8, i16, i32, i64, u8, u16, u32, u64]:
    /// `self & other`.
    BitAnd bitand, BitAndAssign bitand_assign, try_bitand(Operand) = And, "[5, 6]", "3" => "[1, 2]";
    /// `self | other`.
    BitOr bitor, BitOrAssign bitor_assign, try_bitor(Operand) = Or, "[4, 6]", "1" => "[5, 7]";
    /// `self ^ other`.
    BitXor bitxor, BitXorAssign bitxor_assign, try_bitxor(Operand) = Xor, "[true, false]", "true" => "[false, true]";
}

operators! {
    Integer, [i8, i16, i32, i64, u8, u16, u32, u64]:
    /// `self << other`. A shift by the width or more gives 0.
    Shl shl, ShlAssign shl_assign, try_shl(Operand) = Shl, "[1, 3]", "2" => "[4, 12]";
    /// `self >> other`. A shift by the width or more gives 0, or -1 for a negative number.
    Shr shr, ShrAssign shr_assign, try_shr(Operand) = Shr, "[8, -8]", "40" => "[0, -1]";
}

macro_rules! prefixes {
    ($($family:ident $trait:ident $method:ident $type:ty,)*) => {$(
        impl<T: $family> ops::$trait for $type {
            type Output = Array<T>;

            #[track_caller]
            fn $method(self) -> Array<T> {
                let _call = Call::enter();
                Array::of(ops::$trait::$method(&self.tensor))
            }
        }
    )*};
}

prefixes! { Number Neg neg Array<T>, Number Neg neg &Array<T>, Bitwise Not not Array<T>, Bitwise Not not &Array<T>, }
