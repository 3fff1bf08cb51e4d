//! Piecewise linear interpolation.

use crate::{Array, Float, Operand, Result};

wrappers! {
    /// The broken line through the points (`xp`, `fp`), at each of `x`. It is level beyond the first and
    /// last points. `xp` must never fall, which is not checked.
    ///
    /// If `xp` and `fp` are 1-d, `x` has any shape. Otherwise each line along their last axis is a curve
    /// for its own line of `x`, and the axes before broadcast.
    ///
    /// ```
    /// # use fusor::{prelude::*, signal};
    /// let (xp, fp) = (Array::from_slice(&[0.0f32, 2.0], [2])?, Array::from_slice(&[10.0, 30.0], [2])?);
    /// let x = Array::from_slice(&[-1.0, 0.5, 9.0], [3])?;
    /// assert_eq!(signal::interp(&x, &xp, &fp)?.to_vec()?, [10.0, 15.0, 30.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `xp` and `fp` differ in their number of points or have none, the other axes do not broadcast,
    /// or the devices differ.
    pub fn interp<T: Float>(x: impl Operand<T>, xp: &Array<T>, fp: &Array<T>) -> Result<Array<T>> =
        fusor_ops::interp(&xp.operand(&x), &xp.tensor, &fp.tensor);
}
