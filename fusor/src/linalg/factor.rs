//! Matrices as products of simpler ones.

use fusor_core::ir::FactorJob;

use super::MatrixNorm;
use crate::{Array, Complex, Inexact, Result};

/// The factors that [`lu`] finds, for `m × n` matrices of which `k` is the smaller extent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lu<T> {
    /// For each of the matrix's rows, its position in `l.matmul(&u)`: SciPy's `p_indices`.
    pub p: Array<u32>,
    /// Lower triangular, `m × k`, with ones on its diagonal.
    pub l: Array<T>,
    /// Upper triangular, `k × n`.
    pub u: Array<T>,
}

/// How many vectors an orthonormal factor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Basis {
    /// As many as the shorter side of the matrix.
    Reduced,
    /// Enough to make the factor square.
    Complete,
}

/// The factors that [`qr`] finds. The signs of the columns of `q` and the rows of `r` are arbitrary.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Qr<T> {
    /// Orthonormal columns.
    pub q: Array<T>,
    /// Upper triangular, with a real diagonal.
    pub r: Array<T>,
}

/// The factors that [`svd`] finds: the matrix is `u × diag(s) × vh`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Svd<T: Inexact> {
    /// Orthonormal columns.
    pub u: Array<T>,
    /// The singular values, falling.
    pub s: Array<T::Real>,
    /// Orthonormal rows.
    pub vh: Array<T>,
}

/// What [`eigh`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Eigh<T: Inexact> {
    /// Rising.
    pub eigenvalues: Array<T::Real>,
    /// An orthonormal column for each eigenvalue.
    pub eigenvectors: Array<T>,
}

typed_fields! { Lu[3]: p l u; Qr[2]: q r; Svd[3]: u s vh; Eigh[2]: eigenvalues eigenvectors; }

wrappers! {
    /// The LU factorisation with exchanges of rows. A singular matrix has one too.
    ///
    /// ```
    /// # use fusor::{linalg::{self, Lu}, prelude::*};
    /// let a = Array::from_vec(vec![1.0f32, 2.0, 4.0, 4.0], [2, 2])?;
    /// let Lu { p, l, u, .. } = linalg::lu(&a)?;
    /// assert_eq!(u.to_vec()?, [4.0, 4.0, 0.0, 1.0]);
    /// assert_eq!(l.matmul(&u)?.take(&p, 0)?.to_vec()?, a.to_vec()?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `a` has fewer than two axes or is not finite, as for every factorisation.
    pub fn lu<T: Inexact>(a: &Array<T>) -> Result<Lu<T>> = a.tensor.lu();

    /// The lower triangular `l` for which `l` times its conjugate transpose is `a`. Only the lower
    /// triangle of `a` is read.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let a = Array::from_vec(vec![4.0f32, 2.0, 2.0, 10.0], [2, 2])?;
    /// assert_eq!(linalg::cholesky(&a)?.to_vec()?, [2.0, 0.0, 1.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If a matrix is not square, or not positive definite.
    pub fn cholesky<T: Inexact>(a: &Array<T>) -> Result<Array<T>> =
        a.tensor.first_result(FactorJob::Cholesky);

    /// The QR factorisation, with a [`Reduced`](Basis::Reduced) basis as in NumPy.
    ///
    /// ```
    /// # use fusor::{linalg::{self, Qr}, prelude::*};
    /// let a = Array::arange(0.0f32, 6.0, 1.0)?.reshape([3, 2])?;
    /// let Qr { q, r, .. } = linalg::qr(&a)?;
    /// assert!(q.matmul(&r)?.allclose(&a, 0.0, 1e-5)?);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn qr<T: Inexact>(a: &Array<T>) -> Result<Qr<T>> =
        a.tensor.factorise(FactorJob::Qr { is_complete: false });

    /// [`qr`], with a chosen basis.
    ///
    /// ```
    /// # use fusor::{linalg::{self, Basis}, prelude::*};
    /// assert_eq!(linalg::qr_with(&Array::<f32>::ones([3, 2])?, Basis::Complete)?.q.shape(), [3, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn qr_with<T: Inexact>(a: &Array<T>, basis: Basis) -> Result<Qr<T>> =
        a.tensor.factorise(FactorJob::Qr { is_complete: basis == Basis::Complete });

    /// The singular value decomposition, with [`Complete`](Basis::Complete) bases as in NumPy. For a
    /// matrix that is far from square, [`svd_with`] a reduced basis is much less work.
    ///
    /// ```
    /// # use fusor::{linalg::{self, Svd}, prelude::*};
    /// let Svd { u, s, vh, .. } = linalg::svd(&Array::<f32>::ones([4, 9])?)?;
    /// assert_eq!([u.shape(), vh.shape()], [[4, 4], [9, 9]]);
    /// assert_eq!(s.round().to_vec()?, [6.0, 0.0, 0.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn svd<T: Inexact>(a: &Array<T>) -> Result<Svd<T>> =
        a.tensor.factorise(FactorJob::Svd { is_complete: true });

    /// [`svd`], with chosen bases.
    ///
    /// ```
    /// # use fusor::{linalg::{self, Basis, Svd}, prelude::*};
    /// let a = Array::arange(0.0f32, 6.0, 1.0)?.reshape([3, 2])?;
    /// let Svd { u, s, vh, .. } = linalg::svd_with(&a, Basis::Reduced)?;
    /// assert!((u * s).matmul(&vh)?.allclose(&a, 0.0, 1e-5)?);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn svd_with<T: Inexact>(a: &Array<T>, basis: Basis) -> Result<Svd<T>> =
        a.tensor.factorise(FactorJob::Svd { is_complete: basis == Basis::Complete });

    /// The singular values alone, falling.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let a = Array::from_vec(vec![0.0f32, 2.0, -3.0, 0.0], [2, 2])?;
    /// assert_eq!(linalg::svdvals(&a)?.to_vec()?, [3.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn svdvals<T: Inexact>(a: &Array<T>) -> Result<Array<T::Real>> = a.tensor.svdvals();

    /// The eigenvalues and eigenvectors of each symmetric or Hermitian matrix. Only its lower triangle is
    /// read.
    ///
    /// ```
    /// # use fusor::{linalg::{self, Eigh}, prelude::*};
    /// let a = Array::from_vec(vec![2.0f32, 1.0, 1.0, 2.0], [2, 2])?;
    /// let Eigh { eigenvalues, eigenvectors, .. } = linalg::eigh(&a)?;
    /// assert_eq!(eigenvalues.to_vec()?, [1.0, 3.0]);
    /// assert!(a.matmul(&eigenvectors)?.allclose(&eigenvectors * eigenvalues, 1e-6, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrices are not square.
    pub fn eigh<T: Inexact>(a: &Array<T>) -> Result<Eigh<T>> =
        a.tensor.factorise(FactorJob::Eigh { has_vectors: true });

    /// The eigenvalues of [`eigh`] alone.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// assert_eq!(linalg::eigvalsh(&Array::from_vec(vec![2.0f32, 1.0, 1.0, 2.0], [2, 2])?)?.to_vec()?, [1.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn eigvalsh<T: Inexact>(a: &Array<T>) -> Result<Array<T::Real>> =
        a.tensor.first_result(FactorJob::Eigh { has_vectors: false });
}

wrappers! {
    /// The eigenvalues of a square matrix, in no order, and a column of length 1 for each. Its greatest element is real.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let quarter_turn = Array::from_vec(vec![0.0f32, -1.0, 1.0, 0.0], [2, 2])?;
    /// let (values, _vectors) = linalg::eig(&quarter_turn)?;
    /// assert_eq!(values.imag().sort(0)?.to_vec()?, [-1.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If it is not square, or not finite.
    #[allow(clippy::type_complexity, reason = "it is two arrays")]
    pub fn eig<T: Inexact>(a: &Array<T>) -> Result<(Array<Complex<T::Part>>, Array<Complex<T::Part>>)>
        where Complex<T::Part>: Inexact = a.tensor.eig::<2>().map(Into::into);

    /// The eigenvalues of [`eig`].
    pub fn eigvals<T: Inexact>(a: &Array<T>) -> Result<Array<Complex<T::Part>>>
        where Complex<T::Part>: Inexact = a.tensor.eig().map(|[values]| values);

    /// The condition number: the matrix's norm times its inverse's. NumPy's default is [`MatrixNorm::Spectral`].
    ///
    /// # Errors
    /// In any other norm, as [`inv`](super::inv).
    pub fn cond<T: Inexact>(a: &Array<T>, norm: MatrixNorm) -> Result<Array<T::Real>> = a.tensor.cond(norm);
}
