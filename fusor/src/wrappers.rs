//! How a typed method calls its operation on `Tensor`.

use std::borrow::Cow;

use fusor_core::error;
use fusor_core::graph::Call;
use fusor_ops::{Tensor, axis_of, is_checking_finite};

use crate::args::{Dims, chosen_axes};
use crate::elementwise::source;
use crate::{Array, Axes, Element, Error, Int, Operand, Result};

/// Public functions whose bodies work on tensors. This row is a whole method:
///
/// ```text
/// pub fn cumsum(&self, axis: impl Int) -> Result<Array<T::Sum>> = self.tensor.cumsum(self.axis(axis)?);
/// ```
///
/// Each `Tensor` in the body's result becomes the `Array` that the signature has there, and an error gets
/// the method's name. A body is compiled for every element type that a program uses, so it only
/// converts arguments.
macro_rules! wrappers {
    (impl<$T:ident: $family:ident> $type:ty: $($rows:tt)*) => {
        impl<$T: $family> $type { wrappers! { $($rows)* } }
    };
    (impl $type:ty: $($rows:tt)*) => {
        impl $type { wrappers! { $($rows)* } }
    };
    ($(
        $(#[$meta:meta])*
        pub fn $name:ident $(<$($T:ident: $family:path),*>)? ($($parameters:tt)*) -> $output:ty
        $(where $bounded:ty: $bound:path)? = $body:expr;
    )*) => {$(
        $(#[$meta])*
        #[track_caller]
        pub fn $name $(<$($T: $family),*>)? ($($parameters)*) -> $output $(where $bounded: $bound)? {
            let _call = fusor_core::graph::Call::of(stringify!($name));
            #[allow(clippy::redundant_closure_call, reason = "`?` in the body must not skip the naming")]
            let untyped = (|| -> <$output as $crate::wrappers::Typed>::Untyped { $body })();
            $crate::wrappers::Typed::finish(stringify!($name), untyped)
        }
    )*};
}

/// A result for the user, made from the same with tensors in place of arrays.
pub(crate) trait Typed: Sized {
    type Untyped: Results;

    fn typed(call: &'static str, untyped: Self::Untyped) -> Self;

    /// The end of a public operation.
    #[inline]
    #[track_caller]
    fn finish(call: &'static str, untyped: Self::Untyped) -> Self {
        Self::typed(call, if is_checking_finite() { untyped.checked(call) } else { untyped })
    }
}

/// The tensors that an operation gives, which [`set_check_finite`](crate::set_check_finite) has checked.
pub(crate) trait Results: Sized {
    fn check(&self, call: &'static str) -> Result<()>;

    #[cold]
    #[track_caller]
    fn checked(self, call: &'static str) -> Self {
        match self.check(call) {
            // Any other failure comes again when the result is read.
            Err(error @ Error::NotFinite { .. }) => panic!("{error}"),
            _ => self,
        }
    }
}

macro_rules! results {
    ($([$($generics:tt)*] $type:ty = |$value:pat_param, $call:pat_param| $check:expr;)*) => {$(
        impl<$($generics)*> Results for $type {
            fn check(&self, $call: &'static str) -> Result<()> {
                let $value = self;
                $check
            }
        }
    )*};
}

results! {
    [] Tensor = |tensor, call| tensor.check_result(call);
    [A: Results] Vec<A> = |list, call| list.iter().try_for_each(|own| own.check(call));
    [const N: usize] [Tensor; N] = |list, call| list.iter().try_for_each(|own| own.check(call));
    [A: Results, B: Results] (A, B) = |(a, b), call| a.check(call).and_then(|()| b.check(call));
    [] (Tensor, Tensor, Tensor) = |(a, b, c), call| [a, b, c].iter().try_for_each(|own| own.check(call));
    [] usize = |_, _| Ok(());
    [] () = |_, _| Ok(());
    [] bool = |_, _| Ok(());
}

impl<A: Results> Results for Result<A> {
    fn check(&self, call: &'static str) -> Result<()> {
        self.iter().try_for_each(|own| own.check(call))
    }

    fn checked(self, call: &'static str) -> Self {
        self.check(call).and(self)
    }
}

macro_rules! typed {
    ($([$($generics:tt)*] $type:ty = |$call:pat_param, $value:ident: $untyped:ty| $typed:expr;)*) => {$(
        impl<$($generics)*> Typed for $type {
            type Untyped = $untyped;

            #[inline]
            fn typed($call: &'static str, $value: $untyped) -> Self {
                $typed
            }
        }
    )*};
}

typed! {
    [T: Element] Array<T> = |_, tensor: Tensor| Array::of(tensor);
    [A: Typed] Vec<A> = |call, list: Vec<A::Untyped>| list.into_iter().map(|a| A::typed(call, a)).collect();
    [A: Typed, B: Typed] (A, B) = |call, pair: (A::Untyped, B::Untyped)| (A::typed(call, pair.0), B::typed(call, pair.1));
    [A: Typed] Result<A> = |call, result: Result<A::Untyped>| match result {
        Ok(a) => Ok(A::typed(call, a)),
        Err(cause) => Err(error::named(call, cause)),
    };
    [A: Element, B: Element] (Array<A>, Array<B>, Array<B>) = |_, all: (Tensor, Tensor, Tensor)| (Array::of(all.0), Array::of(all.1), Array::of(all.2));
    [] usize = |_, count: usize| count;
    [] () = |_, nothing: ()| nothing;
    [] bool = |_, answer: bool| answer;
}

/// Makes each of these structs of arrays from as many tensors, in the order of the fields named.
#[cfg(feature = "linalg")]
macro_rules! typed_fields {
    ($($name:ident[$count:literal]: $($field:ident)*;)*) => {$(
        impl<T: $crate::Inexact> $crate::wrappers::Typed for $name<T> {
            type Untyped = [fusor_ops::Tensor; $count];

            fn typed(_: &'static str, [$($field),*]: Self::Untyped) -> Self {
                Self { $($field: $crate::Array::of($field)),* }
            }
        }
    )*};
}

pub(crate) fn tensors<'a, T: 'a>(arrays: &'a [impl AsRef<Array<T>>]) -> Vec<&'a Tensor> {
    arrays.iter().map(|array| &array.as_ref().tensor).collect()
}

impl<T> Array<T> {
    pub(crate) fn axis(&self, axis: impl Int) -> Result<usize> {
        axis_of(axis.widen(), self.shape())
    }

    pub(crate) fn axes(&self, axes: impl Axes) -> Result<Dims> {
        Ok(chosen_axes(axes, self.shape())?.0)
    }
}

impl<T: Element> Array<T> {
    /// An array, or a scalar as a 0-d array on this one's device.
    #[inline]
    pub(crate) fn operand<'a, U: Element>(&self, operand: &'a impl Operand<U>) -> Cow<'a, Tensor> {
        source(operand).on(self.tensor.device(), U::DTYPE)
    }

    /// Applies a reduction that keeps its axes, and drops them unless the caller wrote `Keep`.
    pub(crate) fn reduced(
        &self,
        axes: impl Axes,
        reduce: impl FnOnce(&Tensor, &[usize]) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let (axes, keep) = chosen_axes(axes, self.shape())?;
        reduce(&self.tensor, &axes)?.reshape(&self.tensor.reduced_shape(&axes, keep))
    }

    /// Ends a write, which leaves the array as it was unless it succeeds.
    pub(crate) fn set(&mut self, written: Result<Tensor>) -> Result<()> {
        let written = if is_checking_finite() { written.checked(Call::name()) } else { written };
        written.map(|tensor| self.tensor = tensor)
    }
}
