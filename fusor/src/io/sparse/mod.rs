//! Files of sparse matrices.

pub mod market;
pub mod scipy;

use std::path::Path;

use super::Archive;
use super::input::NO_PATH;
use crate::sparse::Csr;
use crate::{Number, Result};

wrappers! {
    /// Loads what SciPy's `save_npz` wrote of a CSR, CSC, COO or DIA matrix of `T`s.
    ///
    /// ```
    /// # use fusor::{prelude::*, sparse::{self, Csr}};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("identity.npz");
    /// sparse::save_npz(&path, &Csr::from_dense(&Array::<f32>::eye(3)?)?)?;
    /// assert_eq!(sparse::load_npz::<f32>(&path)?.nnz(), 3);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Io`](crate::Error::Io) if the file cannot be read. [`Format`](crate::Error::Format) if it is damaged, has a bad index, or
    /// holds another type. `f32` and `f64` load as each other.
    pub fn load_npz<T: Number>(path: impl AsRef<Path>) -> Result<Csr<T>> = scipy::load(path.as_ref(), Some(T::DTYPE));

    /// [`load_npz`] for the bytes of a file, such as a `Vec<u8>`.
    ///
    /// # Errors
    /// [`Format`](crate::Error::Format), as for a file.
    pub fn load_npz_bytes<T: Number>(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Csr<T>> =
        scipy::load_from(NO_PATH.as_ref(), &Archive::from_bytes(bytes)?, Some(T::DTYPE));

    /// Saves a matrix for SciPy's `load_npz`. An old file at `path` is replaced whole, or not at all.
    ///
    /// # Errors
    /// [`Io`](crate::Error::Io) if the file cannot be written, and [`Format`](crate::Error::Format) for `bf16`.
    pub fn save_npz<T: Number>(path: impl AsRef<Path>, matrix: &Csr<T>) -> Result<()> = scipy::save(path.as_ref(), &matrix.untyped(), true);

    /// Loads a Matrix Market file: of coordinates or a whole array, and general, symmetric, skew-symmetric or Hermitian. The
    /// entries of a pattern are 1.
    ///
    /// # Errors
    /// [`Io`](crate::Error::Io) if the file cannot be read. [`Format`](crate::Error::Format) names the line that is damaged, or
    /// whose value `T` cannot hold.
    pub fn load_matrix_market<T: Number>(path: impl AsRef<Path>) -> Result<Csr<T>> = market::load(path.as_ref(), Some(T::DTYPE));

    /// [`load_matrix_market`] for the bytes of a file.
    ///
    /// # Errors
    /// [`Format`](crate::Error::Format), as for a file.
    pub fn load_matrix_market_bytes<T: Number>(bytes: impl AsRef<[u8]>) -> Result<Csr<T>> =
        market::read(NO_PATH.as_ref(), &mut bytes.as_ref(), Some(T::DTYPE));

    /// Saves a Matrix Market file of general coordinates, with every digit.
    ///
    /// # Errors
    /// [`Io`](crate::Error::Io) if the file cannot be written.
    pub fn save_matrix_market<T: Number>(path: impl AsRef<Path>, matrix: &Csr<T>) -> Result<()> = market::save(path.as_ref(), &matrix.untyped());
}
