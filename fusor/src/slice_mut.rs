//! A part of an array that can be written through.

use std::ops;

use fusor_core::ir::Binary;
use fusor_ops::{Pick, Tensor};

use crate::slice::picks;
use crate::{Array, Element, Number, Operand, Result, SliceItem};

/// A part of an array, borrowed by [`Array::slice_mut`]. Writing to it changes that array.
///
/// `+=`, `-=`, `*=` and `/=` panic where [`assign`](Self::assign) would fail.
#[derive(Debug)]
#[must_use = "borrowing a part changes nothing until it is written"]
pub struct SliceMut<'a, T> {
    array: &'a mut Array<T>,
    /// Each slice is of the one before.
    path: Vec<Vec<Pick>>,
}

impl<T: Element> Array<T> {
    /// The part of the array that [`s!`](crate::s) describes, to write through.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let mut a = Array::<i32>::zeros([2, 3])?;
    /// a.slice_mut(s![0])?.assign(Array::arange(1, 4, 1)?)?;
    /// let mut column = a.slice_mut(s![.., -1])?;
    /// column += 10;
    /// assert_eq!(a.to_string(), "[[ 1  2 13]\n [ 0  0 10]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`slice`](Self::slice).
    pub fn slice_mut(&mut self, items: impl AsRef<[SliceItem]>) -> Result<SliceMut<'_, T>> {
        self.slice(&items)?;
        Ok(SliceMut { array: self, path: vec![picks(items.as_ref()).into_vec()] })
    }
}

impl<T: Element> SliceMut<'_, T> {
    /// The part's elements as they are now.
    pub fn to_array(&self) -> Array<T> {
        let part = self.path.iter().try_fold(self.array.tensor.clone(), |outer, picks| outer.slice(picks));
        Array::of(part.expect("it was sliced so before"))
    }

    /// A part of this part.
    ///
    /// # Errors
    /// As [`Array::slice`].
    pub fn slice_mut(&mut self, items: impl AsRef<[SliceItem]>) -> Result<SliceMut<'_, T>> {
        self.to_array().slice(&items)?;
        Ok(SliceMut {
            array: self.array,
            path: [&self.path[..], &[picks(items.as_ref()).into_vec()]].concat(),
        })
    }

    wrappers! {
        /// Writes `value`, an array or a scalar, to the part.
        ///
        /// # Errors
        /// As [`Array::assign`].
        pub fn assign(&mut self, value: impl Operand<T>) -> Result<()> =
            self.array.set(written(&self.array.tensor, &self.path, None, &self.array.operand(&value)));
    }

    /// Writes `value` to every element of the part.
    #[track_caller]
    pub fn fill(&mut self, value: T) {
        self.assign(value).unwrap_or_else(|error| panic!("{error}"));
    }
}

/// `x` with `value` at the end of `path`, or combined by `binary` with what is there.
fn written(x: &Tensor, path: &[Vec<Pick>], binary: Option<Binary>, value: &Tensor) -> Result<Tensor> {
    match (&path[0], &path[1..], binary) {
        (own, [], None) => x.assign(own, value),
        (own, [], Some(binary)) => x.update(own, binary, value),
        (own, inner, _) => x.assign(own, &written(&x.slice(own)?, inner, binary, value)?),
    }
}

macro_rules! updates {
    ($($trait:ident $method:ident $binary:ident,)*) => {$(
        impl<T: Number, R: Operand<T>> ops::$trait<R> for SliceMut<'_, T> {
            #[track_caller]
            fn $method(&mut self, other: R) {
                let _call = fusor_core::graph::Call::of(stringify!($method));
                let after = written(&self.array.tensor, &self.path, Some(Binary::$binary), &self.array.operand(&other));
                if let Err(cause) = self.array.set(after) {
                    panic!("{}", fusor_core::error::named(stringify!($method), cause));
                }
            }
        }
    )*};
}

updates! { AddAssign add_assign Add, SubAssign sub_assign Sub, MulAssign mul_assign Mul, DivAssign div_assign Div, }
