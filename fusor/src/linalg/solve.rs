//! Linear systems, inverses, determinants and ranks.

use fusor_core::graph::Node;
use fusor_core::ir::part_of;
use fusor_core::{DType, Result, error};
use fusor_linalg::Job;

use super::host::{self, factorise};
use super::matrices;
use crate::{Array, Inexact, bf16, f16};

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
pub fn solve<T: Inexact>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> {
    host::solve("solve", Job::Solve, &a.tensor.node, &b.tensor.node, 1).map(|[x]| Array::from_node(x))
}

/// The elements of a square matrix that are on its diagonal and to one side of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Triangle {
    /// On and below it.
    Lower,
    /// On and above it.
    Upper,
}

/// As [`solve`], for a triangular `a`, of which the rest is not read.
///
/// ```
/// # use fusor::{linalg::{self, Triangle}, prelude::*};
/// let a = Array::from_vec(vec![2.0f32, 0.0, 1.0, 4.0], [2, 2])?;
/// let x = linalg::solve_triangular(&a, &Array::from_slice(&[2.0, 9.0], [2])?, Triangle::Lower)?;
/// assert_eq!(x.to_vec()?, [1.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn solve_triangular<T: Inexact>(a: &Array<T>, b: &Array<T>, triangle: Triangle) -> Result<Array<T>> {
    let job = Job::SolveTriangular { is_lower: triangle == Triangle::Lower };
    host::solve("solve_triangular", job, &a.tensor.node, &b.tensor.node, 1).map(|[x]| Array::from_node(x))
}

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
pub fn inv<T: Inexact>(a: &Array<T>) -> Result<Array<T>> {
    factorise("inv", Job::Inverse, &a.tensor.node).map(|[inverse]| Array::from_node(inverse))
}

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
pub fn det<T: Inexact>(a: &Array<T>) -> Result<Array<T>> {
    factorise("det", Job::Determinant, &a.tensor.node).map(|[value]| Array::from_node(value))
}

/// The sign of each [`det`] and the natural logarithm of its size, which do not overflow. The sign
/// of a complex number has size 1, and that of 0 is 0.
///
/// ```
/// # use fusor::{linalg, prelude::*};
/// let (sign, log) = linalg::slogdet(&(Array::<f32>::eye(101)? * -10.0))?;
/// assert_eq!((sign.item()?, log.round().item()?), (-1.0, 233.0));
/// # Ok::<(), Error>(())
/// ```
pub fn slogdet<T: Inexact>(a: &Array<T>) -> Result<(Array<T>, Array<T::Real>)> {
    let [_, sign, log] = factorise("slogdet", Job::Determinant, &a.tensor.node)?;
    Ok((Array::from_node(sign), Array::from_node(log)))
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
pub fn lstsq<T: Inexact>(a: &Array<T>, b: &Array<T>) -> Result<LeastSquares<T>> {
    lstsq_with(a, b, usual_tolerance("lstsq", &a.tensor.node)?)
}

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
pub fn lstsq_with<T: Inexact>(a: &Array<T>, b: &Array<T>, tolerance: f64) -> Result<LeastSquares<T>> {
    let job = Job::LeastSquares { tolerance: checked("lstsq", tolerance)? };
    let [solution, residuals, rank, values] = host::solve("lstsq", job, &a.tensor.node, &b.tensor.node, 2)?;
    Ok(LeastSquares {
        solution: Array::from_node(solution),
        residuals: Array::from_node(residuals).squeeze(if b.ndim() == 1 { -1 } else { -2 })?,
        rank: Array::from_node(rank),
        singular_values: Array::from_node(values),
    })
}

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
pub fn pinv<T: Inexact>(a: &Array<T>) -> Result<Array<T>> {
    pinv_with(a, usual_tolerance("pinv", &a.tensor.node)?)
}

/// [`pinv`], with the `tolerance` of [`lstsq_with`].
///
/// ```
/// # use fusor::{linalg, prelude::*};
/// let a = Array::from_slice(&[2.0f32, 1e-4], [2])?.diagflat(0)?;
/// assert_eq!(linalg::pinv_with(&a, 1e-3)?.to_vec()?, [0.5, 0.0, 0.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn pinv_with<T: Inexact>(a: &Array<T>, tolerance: f64) -> Result<Array<T>> {
    let job = Job::PseudoInverse { tolerance: checked("pinv", tolerance)? };
    factorise("pinv", job, &a.tensor.node).map(|[inverse]| Array::from_node(inverse))
}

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
pub fn matrix_rank<T: Inexact>(a: &Array<T>) -> Result<Array<u32>> {
    matrix_rank_with(a, usual_tolerance("matrix_rank", &a.tensor.node)?)
}

/// [`matrix_rank`], with the `tolerance` of [`lstsq_with`].
///
/// ```
/// # use fusor::{linalg, prelude::*};
/// let a = Array::from_slice(&[2.0f32, 1e-4], [2])?.diagflat(0)?;
/// assert_eq!(linalg::matrix_rank_with(&a, 1e-3)?.item()?, 1);
/// # Ok::<(), Error>(())
/// ```
pub fn matrix_rank_with<T: Inexact>(a: &Array<T>, tolerance: f64) -> Result<Array<u32>> {
    let job = Job::SingularValues { tolerance: checked("matrix_rank", tolerance)? };
    factorise("matrix_rank", job, &a.tensor.node).map(|[_, rank]| Array::from_node(rank))
}

/// The greater of what the factorisation's rounding and the elements' own can add to a singular value,
/// as a share of the greatest. The second does not grow with the longer side, so a fit to a million
/// points keeps its rank.
fn usual_tolerance(op: &'static str, a: &Node) -> Result<f64> {
    let (_, rows, columns) = matrices(op, a)?;
    let of_elements = match part_of(a.dtype()) {
        DType::F16 => f64::from(f16::EPSILON) / 2.0,
        DType::BF16 => f64::from(bf16::EPSILON) / 2.0,
        DType::F32 => f64::from(f32::EPSILON) * (rows.min(columns) as f64).sqrt(),
        _ => 0.0,
    };
    Ok(of_elements.max(f64::EPSILON * rows.max(columns) as f64))
}

fn checked(op: &'static str, tolerance: f64) -> Result<f64> {
    if tolerance >= 0.0 {
        return Ok(tolerance);
    }
    Err(error::invalid(op, format_args!("the tolerance must be 0 or more, not {tolerance}")))
}
