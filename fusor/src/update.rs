//! Arithmetic on a slice in place: NumPy's `a[s] += b`, which Rust's `IndexMut` cannot express.

use fusor_core::ir::Binary;

use crate::slice::picks;
use crate::{Array, Number, Operand, Result, SliceItem};

macro_rules! updates {
    ($($name:ident = $binary:ident, $symbol:literal => $result:literal;)*) => {$(
        wrappers! { impl<T: Number> Array<T>:
            #[doc = concat!("NumPy's `a[items] ", $symbol, "= value`, with an array or a scalar.")]
            ///
            /// As in [`assign`](Self::assign), `value` may overlap the part, and an array that nothing else
            /// shares is not copied.
            ///
            /// ```
            /// # use fusor::prelude::*;
            /// let mut a = Array::from_slice(&[2, 4, 12], [3])?;
            #[doc = concat!("a.", stringify!($name), "(s![1..], a.slice(s![..-1])?)?;")]
            #[doc = concat!("assert_eq!(a.to_vec()?, ", $result, ");")]
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// As [`assign`](Self::assign).
            pub fn $name(&mut self, items: impl AsRef<[SliceItem]>, value: impl Operand<T>) -> Result<()> =
                self.set(self.tensor.update(&picks(items.as_ref()), Binary::$binary, &self.operand(&value)));
        }
    )*};
}

updates! {
    assign_add = Add, "+" => "[2, 6, 16]";
    assign_sub = Sub, "-" => "[2, 2, 8]";
    assign_mul = Mul, "*" => "[2, 8, 48]";
    assign_div = Div, "/" => "[2, 2, 3]";
}
