//! Sparse matrices, stored by rows.
//!
//! `[[0, 5, 0], [0, 0, 0], [7, 0, 8]]` has the values `[5, 7, 8]`, the columns `[1, 0, 2]` and the row starts `[0, 1, 1, 3]`.
//! Only the values are ever traced or differentiated. The other two are checked once, and stored.

mod build;
mod krylov;

use fusor_core::Result;
use fusor_core::ir::{Op, TaskOp};
use fusor_core::runtime::Device;

pub use self::krylov::{Krylov, Method};
use crate::check::mismatch;
use crate::{OutOfRange, Tensor, concat, sum_type};

/// The formula of a product stores one term for each entry and dense column. Past this many, it takes a few columns at a time.
const MOST_TERMS: usize = 1 << 24;

/// A dense result can be far larger than the matrix, so its size is checked.
fn checked_zeros(like: &Tensor, shape: &[usize]) -> Result<Tensor> {
    Tensor::full(like.device(), like.dtype(), shape, &[0; 16][..like.dtype().size()])
}

#[derive(Clone)]
pub struct Csr {
    pub shape: [usize; 2],
    /// `U32`, like the columns.
    pub row_starts: Tensor,
    pub columns: Tensor,
    pub values: Tensor,
    /// The entries of its longest row, if that is short and most rows are near it, as on a mesh. A GPU then gives each a thread.
    pub even_row: Option<usize>,
}

impl Csr {
    pub fn with_values(&self, values: &Tensor) -> Result<Self> {
        let changed = Self { values: values.clone(), ..self.clone() };
        changed.checked_values()?;
        Ok(changed)
    }

    /// `tree::map` can put any array in their place.
    fn checked_values(&self) -> Result<&Tensor> {
        self.columns.check_same_device(&self.values)?;
        if self.values.shape() != self.columns.shape() {
            return Err(mismatch(self.values.shape(), self.columns.shape(), "each entry needs one value"));
        }
        Self::numbers(&self.values)
    }

    /// The row of each entry.
    pub fn rows(&self) -> Result<Tensor> {
        self.row_starts.segment_of_each(self.columns.len())
    }

    pub fn matmul(&self, dense: &Tensor) -> Result<Tensor> {
        let values = self.checked_values()?;
        values.check_same_kind(dense)?;
        if !(1..=2).contains(&dense.rank()) || dense.shape()[0] != self.shape[1] {
            let reason = "a sparse matrix needs a vector or a matrix, with a row for each of its columns";
            return Err(mismatch(&self.shape, dense.shape(), reason));
        }
        if !values.dtype().is_float() || values.is_empty() || dense.is_empty() {
            return self.by_terms(dense);
        }
        if let Some(len) = self.even_row.filter(|_| dense.rank() == 1 && !dense.device().is_cpu()) {
            return self.by_even_rows(dense, len)?.try_differentiated_as(|| self.by_terms(dense));
        }
        let zeros = checked_zeros(&values.widened(), &dense.shape_with(0, &self.shape[..1]))?;
        let operands = [
            &self.row_starts,
            &dense.widened().stop_gradient(),
            &zeros,
            &self.columns,
            &values.widened().stop_gradient(),
        ];
        let product =
            Tensor::record(Op::Task(TaskOp::SparseProduct), &operands, zeros.dtype(), zeros.shape());
        product.cast(values.dtype()).try_differentiated_as(|| self.by_terms(dense))
    }

    /// The product with a vector, as `len` terms for each row. It is one map, which fuses with its neighbours.
    fn by_even_rows(&self, vector: &Tensor, len: usize) -> Result<Tensor> {
        let [starts, ends] = [0, 1].map(|first| self.row_starts.stretch(0, first, self.shape[0]));
        let [values, wide] = [&self.values, vector].map(|own| own.stop_gradient());
        let term = |number: usize| {
            let (entries, clip) = (&starts + number as f64, Some(OutOfRange::Clip));
            let factor = wide.take(&self.columns.take(&entries, 0, clip)?, 0, clip)?;
            Ok(entries.lt(&ends).select(values.take(&entries, 0, clip)?.widened() * factor.widened(), 0.0))
        };
        let sum = (1..len).try_fold(term(0)?, |sum, number| Result::Ok(sum + term(number)?))?;
        Ok(sum.cast(vector.dtype()))
    }

    /// The product as a formula, which stores its terms.
    fn by_terms(&self, dense: &Tensor) -> Result<Tensor> {
        let values = &self.values;
        let weights = if dense.rank() == 2 { values.expand_dims(1)? } else { values.clone() }.widened();
        let product = |dense: &Tensor| {
            let terms = &weights * dense.take(&self.columns, 0, Some(OutOfRange::Clip))?.widened();
            Ok(terms.sum_between(&self.row_starts, 0)?.cast(values.dtype()))
        };
        let at_once = (MOST_TERMS / values.len().max(1)).max(1);
        match *dense.shape() {
            [_, width] if width > at_once => {
                let block = |start: usize| product(&dense.stretch(1, start, at_once.min(width - start)));
                concat(
                    &Vec::from_iter(&(0..width).step_by(at_once).map(block).collect::<Result<Vec<_>>>()?),
                    1,
                )
            }
            _ => product(dense),
        }
    }

    /// Integers widen, as in a dense sum.
    pub fn sum(&self, axis: usize) -> Result<Tensor> {
        let values = self.checked_values()?.cast(sum_type(self.values.dtype()));
        match axis {
            0 => checked_zeros(&values, &self.shape[1..])?.scatter_add(
                &self.columns,
                &values,
                0,
                Some(OutOfRange::Clip),
            ),
            _ => values.sum_between(&self.row_starts, 0),
        }
    }

    pub fn diagonal(&self) -> Result<Tensor> {
        let own = self.rows()?.eq(&self.columns).select(self.checked_values()?, 0.0);
        Ok(own.sum_between(&self.row_starts, 0)?.stretch(0, 0, self.shape[0].min(self.shape[1])))
    }

    pub fn to_dense(&self) -> Result<Tensor> {
        let values = self.checked_values()?;
        let zeros = checked_zeros(values, &self.shape)?;
        let (flat, positions) = super::numerics::raveled(&zeros, 0, &[&self.rows()?, &self.columns])?;
        flat.scatter_add(&positions, values, 0, Some(OutOfRange::Clip))?.reshape(&self.shape)
    }

    pub fn transpose(&self) -> Result<Self> {
        let order = self.columns.argsort(0)?;
        let sorted = |list: &Tensor| list.take(&order, 0, Some(OutOfRange::Clip));
        let shape = [self.shape[1], self.shape[0]];
        Self::of_sorted(
            shape,
            &sorted(&self.columns)?,
            &sorted(&self.rows()?)?,
            sorted(self.checked_values()?)?,
        )
    }

    pub fn add(&self, other: &Self) -> Result<Self> {
        if self.shape != other.shape {
            return Err(mismatch(&self.shape, &other.shape, "sparse matrices do not broadcast"));
        }
        let values = [self.checked_values()?, other.checked_values()?];
        let rows = concat(&[&self.rows()?, &other.rows()?], 0)?;
        Self::merged(self.shape, &rows, &concat(&[&self.columns, &other.columns], 0)?, &concat(&values, 0)?)
    }

    pub async fn to_device(&self, device: Device) -> Result<Self> {
        Ok(Self {
            shape: self.shape,
            even_row: self.even_row,
            row_starts: self.row_starts.to_device(device).await?,
            columns: self.columns.to_device(device).await?,
            values: self.values.to_device(device).await?,
        })
    }
}
