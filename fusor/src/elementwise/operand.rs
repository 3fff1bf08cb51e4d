//! An array or a scalar, wherever either will do.

use std::borrow::Cow;

use fusor_core::DType;
use fusor_core::runtime::Device;
use fusor_ops::{Exact, Tensor};

use crate::{Array, Complex, Element};

pub(crate) use sealed::Source;

mod sealed {
    /// An operand without its type.
    #[derive(Clone, Copy)]
    pub enum Source<'a> {
        Array(&'a fusor_ops::Tensor),
        /// One element's native bytes.
        Scalar(&'a [u8]),
    }

    /// Only this crate can make one, so only it can reach the tensor.
    pub struct Key;

    pub trait Sealed<T> {
        fn untyped_operand(&self, key: Key) -> Source<'_>;
    }

    pub trait Factor<T> {
        fn untyped_factor(&self, key: Key) -> (Source<'_>, fusor_core::DType);
    }
}

/// An `Array<T>` or a scalar `T`, by value or by reference.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `Array<{T}>` or a `{T}`",
    note = "there is no implicit promotion: convert an array with `cast`, and a scalar with `as` or `from_f64`"
)]
pub trait Operand<T>: sealed::Sealed<T> {}

#[inline]
pub(crate) fn source<T>(operand: &impl Operand<T>) -> Source<'_> {
    operand.untyped_operand(sealed::Key)
}

impl<'a> Source<'a> {
    /// The array, or the scalar as a 0-d array on `device`.
    #[inline]
    pub(crate) fn on(self, device: Device, dtype: DType) -> Cow<'a, Tensor> {
        match self {
            Self::Array(tensor) => Cow::Borrowed(tensor),
            Self::Scalar(bytes) => Cow::Owned(Tensor::splat(device, dtype, &[], bytes)),
        }
    }

    pub(crate) fn scalar(self, dtype: DType) -> Option<Exact> {
        if let Self::Scalar(bytes) = self { Some(Exact::from_bytes(dtype, bytes)) } else { None }
    }
}

macro_rules! operands {
    ($($type:ty, $this:ident => $source:expr;)*) => {$(
        impl<T: Element> Operand<T> for $type {}
        impl<T: Element> sealed::Sealed<T> for $type {
            #[inline]
            fn untyped_operand(&self, _: sealed::Key) -> Source<'_> {
                let $this = self;
                $source
            }
        }
    )*};
}

operands! {
    T, scalar => Source::Scalar(bytemuck::bytes_of(scalar));
    &T, scalar => Source::Scalar(bytemuck::bytes_of(*scalar));
    Array<T>, array => Source::Array(&array.tensor);
    &Array<T>, array => Source::Array(&array.tensor);
    &&Array<T>, array => Source::Array(&array.tensor);
    &mut Array<T>, array => Source::Array(&array.tensor);
}

/// What an `Array<T>` can be multiplied or divided by: an [`Operand`], or for complex elements a real one of their precision.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `Array<{T}>` or a `{T}`",
    note = "there is no implicit promotion: convert an array with `cast`, and a scalar with `as` or `from_f64`",
    note = "a complex array can be scaled by a real operand on its right"
)]
pub trait Factor<T>: sealed::Factor<T> {}

#[inline]
pub(super) fn typed_source<T>(factor: &impl Factor<T>) -> (Source<'_>, DType) {
    factor.untyped_factor(sealed::Key)
}

macro_rules! factors {
    ($([$($generics:tt)*] $type:ty: $own:ty => $element:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Factor<$element> for $type {}
        impl<$($generics)*> sealed::Factor<$element> for $type {
            #[inline]
            fn untyped_factor(&self, _: sealed::Key) -> (Source<'_>, DType) {
                (source::<$own>(self), <$own>::DTYPE)
            }
        }
    )*};
    ($($part:ty),*) => {$(
        factors! {
            [] $part: $part => Complex<$part>;
            [] Array<$part>: $part => Complex<$part>;
            [] &Array<$part>: $part => Complex<$part>;
        }
    )*};
}

factors! { [T: Element, R: Operand<T>] R: T => T; }
factors!(f32, f64);
