//! Why a matrix has no answer.

use std::fmt;

/// Why a job has no result. It prints as what follows "the matrix".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixFault {
    /// A pivot is 0, or no larger than its own rounding error.
    Singular,
    /// A pivot of the Cholesky factorisation is not positive.
    NotPositiveDefinite,
    /// An element is NaN or infinite.
    NotFinite,
    /// An iteration reached its limit.
    NoConvergence,
}

impl fmt::Display for MatrixFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Singular => "is singular; `lstsq` and `pinv` take such a matrix",
            Self::NotPositiveDefinite => "is not positive definite",
            Self::NotFinite => "has an element that is NaN or infinite",
            Self::NoConvergence => "has no factors, because their iteration did not converge",
        })
    }
}
