//! Factorisations: what can be asked of a matrix, and what comes back.

use std::fmt;

use super::{DType, Type, part_of};

/// A computation on an `m × n` matrix, of which `k` is the smaller extent. Each names its results.
///
/// A singular value counts as 0 unless it is above the tolerance times the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum FactorJob {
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
    SingularValues,
    /// The pseudo-inverse.
    PseudoInverse,
    /// The solutions, a row of their squared residuals, the rank, and the singular values.
    LeastSquares,
    /// The eigenvalues and perhaps the eigenvectors, from the lower triangle.
    Eigh { has_vectors: bool },
    /// The eigenvalues and perhaps the eigenvectors of a complex matrix.
    Eig { has_vectors: bool },
}

impl FactorJob {
    /// Whether the matrix must be square.
    pub fn needs_square(self) -> bool {
        self.propagates_nan() || matches!(self, Self::Cholesky | Self::Eigh { .. } | Self::Eig { .. })
    }

    /// Whether a NaN in the matrix gives NaN, and not an error.
    pub fn propagates_nan(self) -> bool {
        matches!(self, Self::Solve | Self::SolveTriangular { .. } | Self::Inverse | Self::Determinant)
    }

    /// Its results for a `batch` of `m × n` matrices, each with this many right-hand `sides`.
    pub fn results(self, element: DType, batch: &[usize], [m, n, sides]: [usize; 3]) -> Vec<Type> {
        let (real, k) = (part_of(element), m.min(n));
        let results: &[(&[usize], DType)] = match self {
            Self::Solve | Self::SolveTriangular { .. } => &[(&[n, sides], element)],
            Self::Inverse | Self::Cholesky | Self::PseudoInverse => &[(&[n, m], element)],
            Self::Determinant => &[(&[], element), (&[], element), (&[], real)],
            Self::Lu => &[(&[m], DType::U32), (&[m, k], element), (&[k, n], element)],
            Self::Qr { is_complete: true } => &[(&[m, m], element), (&[m, n], element)],
            Self::Qr { is_complete: false } => &[(&[m, k], element), (&[k, n], element)],
            Self::Svd { is_complete: true } => &[(&[m, m], element), (&[k], real), (&[n, n], element)],
            Self::Svd { is_complete: false } => &[(&[m, k], element), (&[k], real), (&[k, n], element)],
            Self::SingularValues => &[(&[k], real), (&[], DType::U32)],
            Self::LeastSquares => {
                &[(&[n, sides], element), (&[1, sides], real), (&[], DType::U32), (&[k], real)]
            }
            Self::Eigh { has_vectors: true } => &[(&[n], real), (&[n, n], element)],
            Self::Eig { has_vectors: true } => &[(&[n], element), (&[n, n], element)],
            Self::Eig { has_vectors: false } => &[(&[n], element)],
            Self::Eigh { has_vectors: false } => &[(&[n], real)],
        };
        results.iter().map(|&(shape, dtype)| Type { dtype, shape: [batch, shape].concat().into() }).collect()
    }
}

impl fmt::Display for FactorJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{self:?}").to_lowercase().split(' ').next().unwrap_or_default())
    }
}

/// A job for each matrix of a batch. A launch fails with `Error::Linalg` if one has no answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Factor {
    /// What to compute. The launch's one scalar is its tolerance.
    pub job: FactorJob,
    /// What the user called, for an error to name.
    pub call: &'static str,
    /// The matrices, and their right-hand sides, which have the same batch axes and rows.
    pub operands: Vec<Type>,
    /// The first few of the job's.
    pub results: Vec<Type>,
}

impl Factor {
    /// A pivot that was worked out in `dtype` may be only rounding, unless it is more than a share of the root of the sum of the
    /// squares of what was subtracted to make it. That share is the first of these, or the second times the rows if that is more.
    pub fn pivot_shares(dtype: DType) -> [f64; 2] {
        if dtype == DType::F64 { [1e-9, 1e-10] } else { [1e-3, 4.0 * f64::from(f32::EPSILON)] }
    }
}
