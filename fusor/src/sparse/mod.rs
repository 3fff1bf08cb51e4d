//! Sparse matrices, and solvers that need only products.
//!
//! ```
//! use fusor::prelude::*;
//! use fusor::sparse::{self, Csr};
//!
//! let a = Csr::from_dense(&Array::from_vec(vec![4.0f32, 1.0, 0.0, 1.0, 3.0, 0.0, 0.0, 0.0, 2.0], [3, 3])?)?;
//! let b = a.matmul(&Array::from_vec(vec![1.0, 2.0, 3.0], [3])?)?;
//! assert_eq!((a.nnz(), b.to_vec()?), (5, vec![6.0, 7.0, 6.0]));
//! assert_eq!(sparse::cg(&a, &b)?.x.round().to_vec()?, [1.0, 2.0, 3.0]);
//! # Ok::<(), Error>(())
//! ```

mod csr;
mod solvers;

pub use self::csr::Csr;
pub use self::solvers::{
    Operator, Solution, Solver, bicgstab, bicgstab_with, cg, cg_with, gmres, gmres_with,
};
pub use crate::io::sparse::{
    load_matrix_market, load_matrix_market_bytes, load_npz, load_npz_bytes, save_matrix_market, save_npz,
};
