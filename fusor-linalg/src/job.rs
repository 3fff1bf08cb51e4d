//! What can be asked of a matrix, and what comes back.

use std::fmt;

use crate::Problem;

/// A computation on an `m × n` matrix, of which `k` is the smaller extent. Each names its outputs.
///
/// A singular value counts as 0 unless it is above `tolerance` times the greatest.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Job {
    /// The solutions.
    Solve,
    /// The solutions, from one triangle.
    SolveTriangular { is_lower: bool },
    /// The inverse.
    Inverse,
    /// The determinant, its sign, and the logarithm of its size.
    Determinant,
    /// For each row its place in the product of the factors, the lower factor, and the upper.
    Lu,
    /// The lower factor, from the lower triangle.
    Cholesky,
    /// `q`, with `m` columns if complete and else `k`, and `r`.
    Qr { is_complete: bool },
    /// `u`, the singular values, and `vh`. Both matrices are square if complete.
    Svd { is_complete: bool },
    /// The singular values, and the rank.
    SingularValues { tolerance: f64 },
    /// The pseudo-inverse.
    PseudoInverse { tolerance: f64 },
    /// The solutions, a row of their squared residuals, the rank, and the singular values.
    LeastSquares { tolerance: f64 },
    /// The eigenvalues and perhaps the eigenvectors, from the lower triangle.
    Eigh { has_vectors: bool },
}

impl Job {
    /// Whether the matrix must be square.
    pub fn needs_square(self) -> bool {
        self.propagates_nan() || matches!(self, Self::Cholesky | Self::Eigh { .. })
    }

    /// Whether a NaN in the matrix gives NaN, and not [`Fault::NotFinite`].
    pub(crate) fn propagates_nan(self) -> bool {
        matches!(self, Self::Solve | Self::SolveTriangular { .. } | Self::Inverse | Self::Determinant)
    }
}

/// What the elements of an output stand for. All are stored as the matrix's are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Numbers like the matrix's.
    Element,
    /// Real numbers.
    Real,
    /// Counts or positions.
    Count,
}

/// One result of a job.
#[derive(Clone, Debug)]
pub struct Output {
    /// Its extents.
    pub shape: Vec<usize>,
    /// What its elements stand for.
    pub kind: Kind,
}

impl Problem {
    /// The results of its job, in order.
    pub fn outputs(&self) -> Vec<Output> {
        use Kind::{Count, Element, Real};
        let (m, n, k) = (self.rows, self.columns, self.rows.min(self.columns));
        let outputs: &[(&[usize], Kind)] = match self.job {
            Job::Solve | Job::SolveTriangular { .. } => &[(&[n, self.sides], Element)],
            Job::Inverse | Job::Cholesky | Job::PseudoInverse { .. } => &[(&[n, m], Element)],
            Job::Determinant => &[(&[], Element), (&[], Element), (&[], Real)],
            Job::Lu => &[(&[m], Count), (&[m, k], Element), (&[k, n], Element)],
            Job::Qr { is_complete: true } => &[(&[m, m], Element), (&[m, n], Element)],
            Job::Qr { is_complete: false } => &[(&[m, k], Element), (&[k, n], Element)],
            Job::Svd { is_complete: true } => &[(&[m, m], Element), (&[k], Real), (&[n, n], Element)],
            Job::Svd { is_complete: false } => &[(&[m, k], Element), (&[k], Real), (&[k, n], Element)],
            Job::SingularValues { .. } => &[(&[k], Real), (&[], Count)],
            Job::LeastSquares { .. } => {
                &[(&[n, self.sides], Element), (&[1, self.sides], Real), (&[], Count), (&[k], Real)]
            }
            Job::Eigh { has_vectors: true } => &[(&[n], Real), (&[n, n], Element)],
            Job::Eigh { has_vectors: false } => &[(&[n], Real)],
        };
        outputs.iter().map(|&(shape, kind)| Output { shape: shape.to_vec(), kind }).collect()
    }
}

/// Why a job has no result. It prints as what follows "the matrix".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A pivot is 0, or no larger than its own rounding error.
    Singular,
    /// A pivot of the Cholesky factorisation is not positive.
    NotPositiveDefinite,
    /// An element is NaN or infinite.
    NotFinite,
    /// An iteration reached its limit.
    NoConvergence,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Singular => "is singular; `lstsq` and `pinv` take such a matrix",
            Self::NotPositiveDefinite => "is not positive definite",
            Self::NotFinite => "has an element that is NaN or infinite",
            Self::NoConvergence => "has no factors, because their iteration did not converge",
        })
    }
}
