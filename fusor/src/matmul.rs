//! The matrix product.

use crate::{Array, Number, Result};

wrappers! { impl<T: Number> Array<T>:
    /// The matrix product over the last two axes; the axes before them broadcast.
    ///
    /// A 1-d array is a row on the left and a column on the right, and its axis is not in the result.
    /// Integers wrap, and 16-bit floats accumulate in `f32`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
    /// assert_eq!(a.matmul(&a)?.to_vec()?, [7.0, 10.0, 15.0, 22.0]);
    /// assert_eq!(a.matmul(&Array::ones([2])?)?.to_vec()?, [3.0, 7.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If either is 0-d, the inner extents differ, the leading axes do not broadcast, or the devices
    /// differ.
    pub fn matmul(&self, other: &Self) -> Result<Self> = self.tensor.matmul(&other.tensor);
}
