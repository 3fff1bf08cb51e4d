//! Linear algebra, with NumPy's conventions.
//!
//! A matrix is the last two axes of an array, and any axes before them are a batch.
//!
//! Products, [`trace`] and the norms are recorded and fused like any operation. The factorisations,
//! and the functions that solve with them, need the default feature `linalg` and work differently:
//!
//! - They run at once, and wait for the device. Matrices of up to 32 × 32 are worked in double precision
//!   where the device has it, and larger ones of `f32` in single. All other jobs are in double.
//! - A GPU does the usual jobs on real matrices itself. For the rest, and for a matrix that is nearly singular,
//!   **the operands are downloaded and the results uploaded**, which
//!   [`Device::stats`](crate::Device::stats) counts and a profile shows. Results are on the operands' device.
//! - A matrix that has no answer is an [`Error::Linalg`](crate::Error::Linalg) that gives its place in
//!   the batch. So is a NaN or infinity, except in the solvers of square systems and the
//!   determinants, where it propagates.
//!
//! ```
//! # use fusor::{linalg, prelude::*};
//! let a = Array::from_vec(vec![3.0f32, 4.0, 0.0, 5.0], [2, 2])?;
//! assert_eq!(linalg::norm(&a, 1)?.round().to_vec()?, [5.0, 5.0]);
//! assert_eq!(linalg::einsum("ij,ij->i", &[&a, &a])?.to_vec()?, [25.0, 25.0]);
//! # Ok::<(), Error>(())
//! ```

#[cfg(feature = "linalg")]
mod factor;
mod norm;
mod product;
#[cfg(feature = "linalg")]
mod solve;

#[cfg(feature = "linalg")]
pub use factor::*;
#[doc(inline)]
pub use fusor_ops::MatrixNorm;
pub use norm::{matrix_norm, norm, norm_with};
pub use product::{cross, dot, einsum, expm, kron, matrix_power, outer, solve_tridiagonal, trace, vdot};
#[cfg(feature = "linalg")]
pub use solve::*;
