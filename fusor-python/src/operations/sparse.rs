//! Sparse matrices. In Python one is a pair: where its entries are, and an array of their values, which the user may write.

use std::path::PathBuf;

use fusor::untyped::{market, scipy};
use fusor_ops::Tensor;
use fusor_ops::science::sparse::Csr;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::{In, Results};
use crate::array::Array;
use crate::errors::{Outcome, guarded};

/// Its values are a placeholder.
#[pyclass(module = "fusor._native", frozen)]
struct Pattern(Csr);

pub struct Matrix(Csr);

impl<'py> FromPyObject<'_, 'py> for Matrix {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (pattern, values): (Bound<'py, Pattern>, In) = object.extract()?;
        guarded("sparse", || Ok(Self(pattern.get().0.with_values(&values)?)))
    }
}

impl Results for Csr {
    fn checked<'py>(mut self, py: Python<'py>, _: &'static str) -> Outcome<Bound<'py, PyAny>> {
        let placeholder = Tensor::splat(self.values.device(), self.values.dtype(), &[], &[]);
        let values = Array::new(std::mem::replace(&mut self.values, placeholder));
        Ok((self.shape.into_pyobject(py)?, Pattern(self), values).into_bound_py_any(py)?)
    }
}

fn read_only(indices: &Tensor) -> Array {
    Array::new(super::wide(indices.clone())).read_only("a sparse matrix's list of indices")
}

operations! {
    csr(shape: [usize; 2], row_starts: In, columns: In, values: In) = Csr::new(shape, &row_starts, &columns, &values)?;
    from_triplets(shape: [usize; 2], rows: In, columns: In, values: In) = Csr::from_triplets(shape, &rows, &columns, &values)?;
    from_dense(dense: In) = Csr::from_dense(&dense)?;
    from_diagonals(shape: [usize; 2], offsets: In, table: In) = Csr::from_diagonals(shape, &offsets, &table)?;
    sparse_indices(a: Matrix) = [&a.0.row_starts, &a.0.columns, &a.0.rows()?].map(read_only);
    to_dense(a: Matrix) = a.0.to_dense()?;
    sparse_matmul(a: Matrix, dense: In) = a.0.matmul(&dense)?;
    sparse_transpose(a: Matrix) = a.0.transpose()?;
    sparse_add(a: Matrix, b: Matrix) = a.0.add(&b.0)?;
    sparse_sum(a: Matrix, axis: i128) = a.0.sum(fusor_ops::axis_of(axis, &a.0.shape)?)?;
    sparse_diagonal(a: Matrix) = a.0.diagonal()?;
    load_npz(path: PathBuf) = scipy::load(&path, None)?;
    save_npz(path: PathBuf, a: Matrix, is_compressed: bool) = scipy::save(&path, &a.0, is_compressed)?;
    mmread(path: PathBuf) = market::load(&path, None)?;
    mmwrite(path: PathBuf, a: Matrix) = market::save(&path, &a.0)?;
}
