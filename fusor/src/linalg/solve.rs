//! Linear systems, inverses, determinants and ranks.

use fusor_core::ir::FactorJob;

use crate::{Array, Inexact, Result};

/// The elements of a square matrix that are on its diagonal and to one side of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Triangle {
    /// On and below it.
    Lower,
    /// On and above it.
    Upper,
}

/// What [`lstsq`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LeastSquares<T: Inexact> {
    /// Of the `x` that bring `a.matmul(&x)` nearest to `b`, the shortest.
    pub solution: Array<T>,
    /// The squared distance that is left, for each column of `b`.
    pub residuals: Array<T::Real>,
    /// The rank of each matrix of `a`.
    pub rank: Array<u32>,
    /// The singular values of each, falling.
    pub singular_values: Array<T::Real>,
}

typed_fields! { LeastSquares[4]: solution residuals rank singular_values; }

wrappers! {
    /// The `x` for which `a.matmul(&x)` is `b`. A 1-d `b` is one vector; any other is matrices, whose
    /// batch axes broadcast with those of `a`.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let a = Array::from_vec(vec![2.0f32, 1.0, 1.0, 3.0], [2, 2])?;
    /// assert_eq!(linalg::solve(&a, &Array::from_slice(&[4.0, 7.0], [2])?)?.to_vec()?, [1.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `a` is not square, `b` does not have its rows, or the devices differ. `Linalg` if a matrix is
    /// singular, which includes one whose pivot is lost in the rounding of double precision.
    pub fn solve<T: Inexact>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> =
        a.tensor.solve(FactorJob::Solve, &b.tensor);

    /// As [`solve`], for a triangular `a`, of which the rest is not read.
    ///
    /// ```
    /// # use fusor::{linalg::{self, Triangle}, prelude::*};
    /// let a = Array::from_vec(vec![2.0f32, 0.0, 1.0, 4.0], [2, 2])?;
    /// let x = linalg::solve_triangular(&a, &Array::from_slice(&[2.0, 9.0], [2])?, Triangle::Lower)?;
    /// assert_eq!(x.to_vec()?, [1.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn solve_triangular<T: Inexact>(a: &Array<T>, b: &Array<T>, triangle: Triangle) -> Result<Array<T>> =
        a.tensor.solve(FactorJob::SolveTriangular { is_lower: triangle == Triangle::Lower }, &b.tensor);

    /// The inverse of each matrix. [`solve`] is faster and more accurate than multiplying by it.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let a = Array::from_vec(vec![2.0f32, 1.0, 1.0, 1.0], [2, 2])?;
    /// assert_eq!(linalg::inv(&a)?.to_vec()?, [1.0, -1.0, -1.0, 2.0]);
    /// assert!(linalg::inv(&a.ones_like()).is_err());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If a matrix is not square, or is singular as for `solve`.
    pub fn inv<T: Inexact>(a: &Array<T>) -> Result<Array<T>> = a.tensor.first_result(FactorJob::Inverse);

    /// The determinant of each matrix.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// assert_eq!(linalg::det(&Array::from_vec(vec![1.0f32, 2.0, 3.0, 4.0], [2, 2])?)?.item()?, -2.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrices are not square.
    pub fn det<T: Inexact>(a: &Array<T>) -> Result<Array<T>> = a.tensor.first_result(FactorJob::Determinant);

    /// The sign of each [`det`] and the natural logarithm of its size, which do not overflow. The sign
    /// of a complex number has size 1, and that of 0 is 0.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let (sign, log) = linalg::slogdet(&(Array::<f32>::eye(101)? * -10.0))?;
    /// assert_eq!((sign.item()?, log.round().item()?), (-1.0, 233.0));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn slogdet<T: Inexact>(a: &Array<T>) -> Result<(Array<T>, Array<T::Real>)> = a.tensor.slogdet();

    /// The least-squares solution, for matrices of any shape and rank. `b` is as for [`solve`].
    ///
    /// Singular values count as 0 as in [`matrix_rank`], so give the columns similar sizes. In `f32`,
    /// a column that is 10⁷ times smaller than another is lost in that one's rounding.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// // The line nearest to (0, 1), (1, 4) and (2, 7).
    /// let a = Array::from_vec(vec![0.0f32, 1.0, 1.0, 1.0, 2.0, 1.0], [3, 2])?;
    /// let fit = linalg::lstsq(&a, &Array::from_slice(&[1.0, 4.0, 7.0], [3])?)?;
    /// assert_eq!((fit.solution.to_vec()?, fit.rank.item()?), (vec![3.0, 1.0], 2));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `a` has fewer than two axes or is not finite, `b` does not have its rows, or the devices differ.
    pub fn lstsq<T: Inexact>(a: &Array<T>, b: &Array<T>) -> Result<LeastSquares<T>> =
        a.tensor.lstsq(&b.tensor, None);

    /// [`lstsq`], where a singular value counts as 0 unless it is above `tolerance` times the greatest.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let a = Array::from_slice(&[1.0f32, 1e-4], [2])?.diagflat(0)?;
    /// assert_eq!(linalg::lstsq_with(&a, &Array::ones([2])?, 1e-3)?.solution.to_vec()?, [1.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `lstsq`, and if `tolerance` is negative or NaN.
    pub fn lstsq_with<T: Inexact>(a: &Array<T>, b: &Array<T>, tolerance: f64) -> Result<LeastSquares<T>> =
        a.tensor.lstsq(&b.tensor, Some(tolerance));

    /// The Moore-Penrose pseudo-inverse of each matrix, with the tolerance of [`lstsq`].
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// assert_eq!(linalg::pinv(&Array::<f32>::ones([2, 2])?)?.to_vec()?, [0.25; 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `a` has fewer than two axes or is not finite.
    pub fn pinv<T: Inexact>(a: &Array<T>) -> Result<Array<T>> = a.tensor.pinv(None);

    /// [`pinv`], with the `tolerance` of [`lstsq_with`].
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let a = Array::from_slice(&[2.0f32, 1e-4], [2])?.diagflat(0)?;
    /// assert_eq!(linalg::pinv_with(&a, 1e-3)?.to_vec()?, [0.5, 0.0, 0.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn pinv_with<T: Inexact>(a: &Array<T>, tolerance: f64) -> Result<Array<T>> =
        a.tensor.pinv(Some(tolerance));

    /// For each matrix, the number of singular values that rounding alone cannot explain.
    ///
    /// Those are the ones above the greatest times a tolerance. For `f64` elements it is their epsilon times
    /// the longer side, and for `f32` their epsilon times the root of the shorter side. For `f16` and `bf16`
    /// it is half their epsilon.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let a = Array::arange(0.0f32, 9.0, 1.0)?.reshape([3, 3])?;
    /// assert_eq!(linalg::matrix_rank(&a)?.item()?, 2);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `a` has fewer than two axes or is not finite.
    pub fn matrix_rank<T: Inexact>(a: &Array<T>) -> Result<Array<u32>> = a.tensor.matrix_rank(None);

    /// [`matrix_rank`], with the `tolerance` of [`lstsq_with`].
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let a = Array::from_slice(&[2.0f32, 1e-4], [2])?.diagflat(0)?;
    /// assert_eq!(linalg::matrix_rank_with(&a, 1e-3)?.item()?, 1);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn matrix_rank_with<T: Inexact>(a: &Array<T>, tolerance: f64) -> Result<Array<u32>> =
        a.tensor.matrix_rank(Some(tolerance));
}
