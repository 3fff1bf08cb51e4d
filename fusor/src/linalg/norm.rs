//! The norms of vectors and matrices.

use super::MatrixNorm;
use crate::{Array, Axes, Inexact, Result};

wrappers! {
    /// The Euclidean length along `axes`. Over both axes of a matrix, that is its Frobenius norm. It
    /// overflows or vanishes only if the length itself does.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let v = Array::from_slice(&[3.0f32, -4.0], [2])?;
    /// assert!(linalg::norm(&v, ..)?.allclose(5.0, 1e-6, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range or named twice.
    pub fn norm<T: Inexact>(a: &Array<T>, axes: impl Axes) -> Result<Array<T::Real>> =
        a.reduced(axes, |x, axes| x.norm(axes, 2.0));

    /// The `p`-norm along `axes`: NumPy's `vector_norm`. A `p` of 0 counts the elements that are not 0,
    /// and an infinite one gives the greatest size, or if negative the least.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let v = Array::from_slice(&[3.0f32, -4.0], [2])?;
    /// assert_eq!(linalg::norm_with(&v, .., 1.0)?.item()?, 7.0);
    /// assert_eq!(linalg::norm_with(&v, .., f64::INFINITY)?.item()?, 4.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`norm`], and if `p` is NaN.
    pub fn norm_with<T: Inexact>(a: &Array<T>, axes: impl Axes, p: f64) -> Result<Array<T::Real>> =
        a.reduced(axes, |x, axes| x.norm(axes, p));

    /// A norm of each matrix.
    ///
    /// ```
    /// # use fusor::{linalg::{self, MatrixNorm}, prelude::*};
    /// let a = Array::from_vec(vec![1.0f32, -2.0, 3.0, 4.0], [2, 2])?;
    /// assert_eq!(linalg::matrix_norm(&a, MatrixNorm::One)?.item()?, 6.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are fewer than two axes. `Spectral` and `Nuclear` fail as `svdvals` does, and without the
    /// feature `linalg`.
    pub fn matrix_norm<T: Inexact>(a: &Array<T>, kind: MatrixNorm) -> Result<Array<T::Real>> =
        a.tensor.matrix_norm(kind);
}
