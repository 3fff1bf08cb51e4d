//! Statistics of each window along an axis.

use fusor_core::ir::Reduction;
use fusor_ops::science::signal::rolling;

use crate::{Array, Float, Inexact, Int, Number, Real, Result};

wrappers! {
    /// The sum of every `window` neighbours along `axis`. Of `n` elements there are `n - window + 1`, or none.
    ///
    /// As for each rolling statistic, the cost does not grow with the window, and a NaN spoils only the windows that hold it.
    ///
    /// ```
    /// # use fusor::{prelude::*, signal};
    /// let a = Array::from_slice(&[1.0f32, 5.0, 3.0, 7.0], [4])?;
    /// assert_eq!(signal::rolling_sum(&a, 2, 0)?.to_vec()?, [6.0, 8.0, 10.0]);
    /// assert_eq!(signal::rolling_var(&a, 2, 0, 1)?.to_vec()?, [8.0, 2.0, 8.0]);
    /// assert_eq!(signal::rolling_max(&a, 3, 0)?.to_vec()?, [5.0, 7.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, or `window` is 0.
    pub fn rolling_sum<T: Number>(a: &Array<T>, window: usize, axis: impl Int) -> Result<Array<T::Sum>> =
        rolling::sum(&a.tensor, window, a.axis(axis)?);

    /// The mean of each window of [`rolling_sum`].
    pub fn rolling_mean<T: Inexact>(a: &Array<T>, window: usize, axis: impl Int) -> Result<Array<T>> =
        rolling::mean(&a.tensor, window, a.axis(axis)?);

    /// The [variance](Array::var) of each window of [`rolling_sum`]. A large mean costs it no digits.
    ///
    /// # Errors
    /// As `rolling_sum`, and unless `ddof` is less than the window.
    pub fn rolling_var<T: Float>(a: &Array<T>, window: usize, axis: impl Int, ddof: usize) -> Result<Array<T>> =
        rolling::variance(&a.tensor, window, a.axis(axis)?, ddof);

    /// The least element of each window of [`rolling_sum`].
    pub fn rolling_min<T: Real>(a: &Array<T>, window: usize, axis: impl Int) -> Result<Array<T>> =
        rolling::reduce(&a.tensor, Reduction::Min, window, a.axis(axis)?);

    /// The greatest element of each window of [`rolling_sum`].
    pub fn rolling_max<T: Real>(a: &Array<T>, window: usize, axis: impl Int) -> Result<Array<T>> =
        rolling::reduce(&a.tensor, Reduction::Max, window, a.axis(axis)?);
}
