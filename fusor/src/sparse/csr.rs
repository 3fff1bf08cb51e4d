//! The typed sparse matrix.

use fusor_core::runtime::wait;
use fusor_ops::axis_of;
use fusor_ops::science::sparse::Csr as Untyped;

use crate::tree::Visitor;
use crate::wrappers::{Results, Typed};
use crate::{Array, Device, Int, Number, Result, Tree};

/// A matrix that stores only some entries, row after row: SciPy's `csr_array`.
///
/// It is a [`Tree`] whose one array is its [`values`](Self::values). So its gradient is a matrix with the same entries.
///
/// ```
/// # use fusor::{grad, prelude::*, sparse::Csr};
/// let list = |indices: &[u32]| Array::from_slice(indices, [indices.len()]);
/// let a = Csr::from_triplets([2, 3], &list(&[1, 0, 1])?, &list(&[2, 1, 2])?, &Array::from_vec(vec![3.0f32, 5.0, 4.0], [3])?)?;
/// assert_eq!(a.to_dense()?.to_vec()?, [0.0, 5.0, 0.0, 0.0, 0.0, 7.0]);
///
/// let x = Array::from_vec(vec![1.0, 10.0, 100.0], [3])?;
/// assert_eq!(grad(&a, |a| a.matmul(&x)?.sum(..))?.values().to_vec()?, [10.0, 100.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Csr<T: Number> {
    shape: [usize; 2],
    row_starts: Array<u32>,
    columns: Array<u32>,
    values: Array<T>,
    even_row: Option<usize>,
}

impl<T: Number> Csr<T> {
    /// The numbers of rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The number of entries that are stored.
    pub fn nnz(&self) -> usize {
        self.columns.len()
    }

    /// The first entry of each row, and then [`nnz`](Self::nnz).
    pub fn row_starts(&self) -> &Array<u32> {
        &self.row_starts
    }

    /// The column of each entry.
    pub fn columns(&self) -> &Array<u32> {
        &self.columns
    }

    /// The value of each entry.
    pub fn values(&self) -> &Array<T> {
        &self.values
    }

    pub(crate) fn untyped(&self) -> Untyped {
        let (row_starts, columns) = (self.row_starts.tensor.clone(), self.columns.tensor.clone());
        Untyped {
            shape: self.shape,
            row_starts,
            columns,
            values: self.values.tensor.clone(),
            even_row: self.even_row,
        }
    }
}

wrappers! {
    impl<T: Number> Csr<T>:

    /// The matrix whose row `i` has the entries from `row_starts[i]` up to `row_starts[i + 1]`. It waits to check them.
    ///
    /// A row's entries may be in any order. Those in one place add up.
    ///
    /// # Errors
    /// If the lists do not fit, the starts do not go from 0 to the number of entries or ever fall, or a column is out of
    /// range. The error names the entry. There are fewer than 2³² − 1 rows, columns and entries.
    pub fn new(shape: [usize; 2], row_starts: &Array<u32>, columns: &Array<u32>, values: &Array<T>) -> Result<Self> =
        Untyped::new(shape, &row_starts.tensor, &columns.tensor, &values.tensor);

    /// The matrix with each value at its row and column. The entries are sorted, and those in one place become one.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn from_triplets(shape: [usize; 2], rows: &Array<u32>, columns: &Array<u32>, values: &Array<T>) -> Result<Self> =
        Untyped::from_triplets(shape, &rows.tensor, &columns.tensor, &values.tensor);

    /// The elements of a matrix that are not 0. It waits for their number.
    ///
    /// # Errors
    /// If the array does not have two axes.
    pub fn from_dense(dense: &Array<T>) -> Result<Self> = Untyped::from_dense(&dense.tensor);

    /// The same entries with other values, of any type.
    ///
    /// # Errors
    /// If there is not one value for each entry, or the devices differ.
    pub fn with_values<U: Number>(&self, values: &Array<U>) -> Result<Csr<U>> = self.untyped().with_values(&values.tensor);

    /// The matrix with its zeros filled in.
    ///
    /// # Errors
    /// If that is too large.
    pub fn to_dense(&self) -> Result<Array<T>> = self.untyped().to_dense();

    /// The product with a vector or a matrix. It never waits, and has the same bits on every run.
    ///
    /// # Errors
    /// If `dense` does not have one or two axes and a row for each column, or the devices differ.
    pub fn matmul(&self, dense: &Array<T>) -> Result<Array<T>> = self.untyped().matmul(&dense.tensor);

    /// The matrix with rows for columns. It sorts the entries, so keep the result.
    ///
    /// # Errors
    /// If the device fails.
    pub fn transpose(&self) -> Result<Self> = self.untyped().transpose();

    /// The sum of two matrices, with an entry wherever either has one. It waits for their number.
    ///
    /// # Errors
    /// If the shapes or the devices differ.
    pub fn add(&self, other: &Self) -> Result<Self> = self.untyped().add(&other.untyped());

    /// The matrix times a number.
    ///
    /// # Errors
    /// As [`with_values`](Self::with_values).
    pub fn scale(&self, factor: impl crate::Factor<T>) -> Result<Self> =
        self.untyped().with_values(&self.values.try_mul(factor)?.tensor);

    /// The sum of each column for axis 0, or of each row for axis 1.
    ///
    /// # Errors
    /// If `axis` is out of range.
    pub fn sum(&self, axis: impl Int) -> Result<Array<T::Sum>> = self.untyped().sum(axis_of(axis.widen(), &self.shape)?);

    /// The main diagonal.
    ///
    /// # Errors
    /// If the device fails.
    pub fn diagonal(&self) -> Result<Array<T>> = self.untyped().diagonal();

    /// The matrix on another device.
    ///
    /// # Errors
    /// As [`Array::to_device`].
    pub fn to_device(&self, device: &Device) -> Result<Self> = wait::blocking("to_device", "await `to_device_async`", self.untyped().to_device(device.0));
}

impl<T: Number> Csr<T> {
    /// [`to_device`](Self::to_device), without blocking while a GPU works.
    pub async fn to_device_async(&self, device: &Device) -> Result<Self> {
        Typed::typed("to_device", self.untyped().to_device(device.0).await)
    }
}

impl<T: Number> Tree for Csr<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        // As plain values, so that a loop whose body changes the entries is an error.
        [&self.row_starts, &self.columns].map(|list| list.tensor.node.address()).visit(visitor);
        self.shape.visit(visitor);
        self.values.visit(visitor);
    }
}

impl<T: Number> std::fmt::Debug for Csr<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Csr<{}> {:?} with {} entries", T::DTYPE, self.shape, self.nnz())
    }
}

impl Results for Untyped {
    fn check(&self, call: &'static str) -> Result<()> {
        self.values.check(call)
    }
}

impl<T: Number> Typed for Csr<T> {
    type Untyped = Untyped;

    fn typed(_: &'static str, Untyped { shape, row_starts, columns, values, even_row }: Untyped) -> Self {
        Self {
            shape,
            row_starts: Array::of(row_starts),
            columns: Array::of(columns),
            values: Array::of(values),
            even_row,
        }
    }
}
