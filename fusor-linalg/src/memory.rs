//! How much memory a job takes.
//!
//! faer panics or aborts when the system refuses it any, so the caller finds this much first.

use faer::Par;
use faer::dyn_stack::StackReq;
use faer::linalg::evd::{ComputeEigenvectors, evd_scratch, self_adjoint_evd_scratch};
use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::linalg::svd::{ComputeSvdVectors, svd_scratch};
use fusor_core::ir::FactorJob;
use num_complex::Complex64;

use crate::orthogonal::is_shared;
use crate::panels::WIDTH;
use crate::{Problem, Scalar};

/// faer starts each column of a matrix at a multiple of this.
const COLUMN_ALIGNMENT: usize = 64;
/// For what does not grow with the matrix.
const SMALL_BYTES: usize = 4 << 10;

impl Problem {
    /// The most bytes that [`run`](Self::run) holds at once, besides its arguments.
    #[inline(never)]
    pub fn working_bytes(&self) -> usize {
        if self.is_complex { self.working_bytes_in::<Complex64>() } else { self.working_bytes_in::<f64>() }
    }

    fn working_bytes_in<T: Scalar>(&self) -> usize {
        let (m, n, k, sides) = (self.rows, self.columns, self.rows.min(self.columns), self.sides);
        let matrix = |rows: usize, columns: usize| {
            rows.saturating_mul(size_of::<T>()).next_multiple_of(COLUMN_ALIGNMENT).saturating_mul(columns)
        };
        let stack = |needed: StackReq| needed.layout().map_or(usize::MAX, |layout| layout.size());
        // The vectors of two halves while they are joined, with each thread's block of new ones; or else the reflections.
        let shared =
            is_shared((m, n)).then(|| matrix(k, k).saturating_mul(3).saturating_add(matrix(m + n, WIDTH)));
        let svd = |vectors| match shared {
            Some(bytes) => bytes.saturating_add(matrix(m.max(n), k)),
            None => stack(svd_scratch::<T>(m, n, vectors, vectors, Par::Seq, Default::default())),
        };
        // The factors are copied out of faer's result, once its scratch is free again.
        let svd_with = |vectors, factors: usize| factors.saturating_add(factors.max(svd(vectors)));
        let thin = matrix(m, k).saturating_add(matrix(n, k));
        // With each block's list of the rows that it moved.
        let orders = 3 * matrix(m, 1) + matrix(8, k);
        let parts: &[usize] = match self.job {
            FactorJob::Solve => &[orders, matrix(m, sides)],
            FactorJob::Inverse => &[orders, matrix(m, m), matrix(m, m)],
            FactorJob::SolveTriangular { .. } => &[],
            FactorJob::Determinant => &[orders],
            FactorJob::Lu => &[2 * orders, matrix(m, n), matrix(1, m), matrix(m, k), matrix(k, n)],
            FactorJob::Cholesky => {
                return SMALL_BYTES.saturating_add(matrix(m.min(WIDTH), 1 + m.saturating_sub(WIDTH)));
            }
            FactorJob::Qr { is_complete } => {
                let (inner, block) = (if is_complete { m } else { k }, recommended_block_size::<T>(m, n));
                let block = if shared.is_some() { 2 * WIDTH } else { block };
                let reflectors = matrix(block, inner.max(n)).saturating_add(matrix(block, k));
                &[matrix(m, n), matrix(k, k), reflectors, matrix(m, inner), matrix(inner, n)]
            }
            FactorJob::Svd { is_complete: true } => {
                &[svd_with(ComputeSvdVectors::Full, matrix(m, m).saturating_add(matrix(n, n)))]
            }
            FactorJob::Svd { is_complete: false } => &[svd_with(ComputeSvdVectors::Thin, thin), matrix(k, n)],
            FactorJob::SingularValues => &[svd(ComputeSvdVectors::No)],
            FactorJob::PseudoInverse => {
                &[svd_with(ComputeSvdVectors::Thin, thin), matrix(k, m), matrix(n, m)]
            }
            FactorJob::LeastSquares => &[
                matrix(m, n),
                svd_with(ComputeSvdVectors::Thin, thin),
                matrix(k, m),
                matrix(n, sides),
                matrix(m, sides),
                matrix(1, sides),
            ],
            FactorJob::Eig { has_vectors } => {
                let vectors = if has_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
                let scratch = stack(evd_scratch::<T>(
                    n,
                    ComputeEigenvectors::No,
                    vectors,
                    Par::Seq,
                    Default::default(),
                ));
                // A real and a complex copy, faer's own, and the vectors before and after they are scaled.
                &[scratch, matrix(n, n).saturating_mul(if has_vectors { 5 } else { 3 })]
            }
            FactorJob::Eigh { has_vectors } => {
                let vectors = if has_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
                let scratch = stack(self_adjoint_evd_scratch::<T>(n, vectors, Par::Seq, Default::default()));
                &[shared.unwrap_or(scratch.max(matrix(n, n))), if has_vectors { matrix(n, n) } else { 0 }]
            }
        };
        // The copies of the arguments, and a few lists of one value for each pivot.
        let common = [matrix(m, n), matrix(m, sides), 2 * matrix(1, k), SMALL_BYTES];
        parts.iter().chain(&common).fold(0, |sum, &bytes| sum.saturating_add(bytes))
    }
}
