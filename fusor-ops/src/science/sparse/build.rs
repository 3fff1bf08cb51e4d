//! Sparse matrices from users' arrays, whose indices are checked.

use fusor_core::{DType, Result};

use super::Csr;
use crate::check::{check_positions, invalid, mismatch};
use crate::{OutOfRange, Side, Tensor};

/// Enough for the nine points of a square mesh.
const LONGEST_EVEN_ROW: usize = 9;

/// The first position at which `is_bad` holds, and the element of `list` there.
fn first_fault(list: &Tensor, is_bad: &Tensor) -> Result<Option<(usize, i128)>> {
    if !is_bad.holds(Tensor::any)? {
        return Ok(None);
    }
    let at = is_bad.cast(DType::U32).argmax(&[0])?.item()?.integer() as usize;
    Ok(Some((at, list.stretch(0, at, 1).item()?.integer())))
}

/// A list of integers as `I64`.
fn listed(name: &str, list: &Tensor, len: usize) -> Result<Tensor> {
    if list.shape() != [len] || !(list.dtype().is_integer() || len == 0) {
        let (dtype, shape) = (list.dtype(), list.shape());
        return Err(invalid(format_args!(
            "the {name} must be a list of {len} integers, not {dtype} {shape:?}"
        )));
    }
    Ok(list.cast(DType::I64))
}

/// The rows or the columns of these values, as `U32`.
fn checked_indices(name: &str, indices: &Tensor, values: &Tensor, len: usize) -> Result<Tensor> {
    values.check_same_device(indices)?;
    let wide = listed(&format!("{name}s"), indices, values.len())?;
    match first_fault(indices, &(wide.lt(0.0) | wide.ge(len as f64)))? {
        Some((at, index)) => {
            Err(invalid(format_args!("entry {at} is in {name} {index}, but there are {len} {name}s")))
        }
        None => Ok(indices.cast(DType::U32)),
    }
}

fn check_sizes(shape: [usize; 2], values: &Tensor) -> Result<()> {
    if values.rank() != 1 {
        return Err(mismatch(values.shape(), &[values.len()], "the values must be a list"));
    }
    shape.into_iter().chain([values.len()]).try_for_each(|len| check_positions(len.saturating_add(1)))
}

impl Csr {
    /// The entries stay as they are: in any order within a row, and repeated or not.
    pub fn new(shape: [usize; 2], row_starts: &Tensor, columns: &Tensor, values: &Tensor) -> Result<Self> {
        check_sizes(shape, values)?;
        values.check_same_device(row_starts)?;
        let (starts, count) = (listed("row starts", row_starts, shape[0].saturating_add(1))?, values.len());
        let place = Tensor::iota(starts.device(), starts.shape());
        let is_wrong_end =
            (place.eq(0.0) & starts.ne(0.0)) | (place.eq(shape[0] as f64) & starts.ne(count as f64));
        let is_bad =
            is_wrong_end | starts.lt(starts.padded_slice(0, -1, starts.len())?) | starts.gt(count as f64);
        if let Some((at, start)) = first_fault(row_starts, &is_bad)? {
            return Err(invalid(format_args!(
                "row start {at} is {start}, but they must go from 0 to the {count} entries and never fall"
            )));
        }
        let columns = checked_indices("column", columns, values, shape[1])?;
        Self::stored(shape, row_starts.cast(DType::U32), columns, values.clone())?.measured()
    }

    pub fn from_triplets(
        shape: [usize; 2],
        rows: &Tensor,
        columns: &Tensor,
        values: &Tensor,
    ) -> Result<Self> {
        check_sizes(shape, values)?;
        let rows = checked_indices("row", rows, values, shape[0])?;
        Self::merged(shape, &rows, &checked_indices("column", columns, values, shape[1])?, values)
    }

    pub fn from_dense(dense: &Tensor) -> Result<Self> {
        let &[height, width] = dense.shape() else {
            return Err(invalid(format_args!("a sparse matrix has 2 axes, not shape {:?}", dense.shape())));
        };
        check_sizes([height, width], &dense.flatten())?;
        let places = dense.flatnonzero()?;
        Self::of_places([height, width], &places, dense.flatten().take(&places, 0, Some(OutOfRange::Clip))?)
    }

    /// Row `k` of `table` has diagonal `offsets[k]`, with each element in its own column. Zeros are left out, unless it is traced.
    pub fn from_diagonals(shape: [usize; 2], offsets: &Tensor, table: &Tensor) -> Result<Self> {
        let &[count, _] = table.shape() else {
            return Err(invalid(format_args!(
                "the diagonals must be a matrix, not of shape {:?}",
                table.shape()
            )));
        };
        let columns = table.positions_along(1)?.cast(DType::I64);
        let rows = &columns - listed("offsets", offsets, count)?.expand_dims(1)?;
        let is_inside = rows.ge(0.0) & rows.lt(shape[0] as f64) & columns.lt(shape[1] as f64);
        let is_entry = if table.node.is_traced() { is_inside } else { is_inside & table.is_nonzero() };
        let is_entry = is_entry.broadcast_to(table.shape())?;
        let picked = |own: &Tensor| own.broadcast_to(table.shape())?.extract(&is_entry);
        Self::from_triplets(shape, &picked(&rows)?, &picked(&columns)?, &picked(table)?)
    }

    /// Sorts the entries, and adds those that are in one place.
    pub(super) fn merged(
        shape: [usize; 2],
        rows: &Tensor,
        columns: &Tensor,
        values: &Tensor,
    ) -> Result<Self> {
        let is_small = u32::try_from(shape[0] as u64 * shape[1] as u64).is_ok();
        let key = |indices: &Tensor| indices.cast(if is_small { DType::U32 } else { DType::U64 });
        let (places, entry_of_each) = (key(rows) * shape[1] as f64 + key(columns)).unique_inverse()?;
        let numbers = Self::numbers(values)?;
        let sums = numbers.zeros(numbers.dtype(), places.shape());
        Self::of_places(shape, &places, sums.scatter_add(&entry_of_each, numbers, 0, Some(OutOfRange::Clip))?)
    }

    /// The `places` are flat positions, which rise.
    fn of_places(shape: [usize; 2], places: &Tensor, values: Tensor) -> Result<Self> {
        let rows = places / shape[1].max(1) as f64;
        let columns = places - &rows * shape[1] as f64;
        Self::of_sorted(shape, &rows.cast(DType::U32), &columns.cast(DType::U32), values)?.measured()
    }

    pub(super) fn of_sorted(
        shape: [usize; 2],
        rows: &Tensor,
        columns: &Tensor,
        values: Tensor,
    ) -> Result<Self> {
        rows.device().check_new(DType::U32, &[shape[0].saturating_add(1)])?;
        let row_starts = rows.searchsorted(&Tensor::iota(rows.device(), &[shape[0] + 1]), Side::Left)?;
        Self::stored(shape, row_starts, columns.clone(), values)
    }

    fn stored(shape: [usize; 2], row_starts: Tensor, columns: Tensor, values: Tensor) -> Result<Self> {
        Self::numbers(&values)?;
        Tensor::evaluate_all(columns.device(), &[&row_starts, &columns])?;
        Ok(Self { shape, row_starts, columns: columns.positions_below(shape[1]), values, even_row: None })
    }

    /// With its `even_row`. That takes a read, so it is only for constructors that wait anyway.
    fn measured(self) -> Result<Self> {
        let (starts, rows) = (&self.row_starts, self.shape[0]);
        let lens = starts.stretch(0, 1, rows) - starts.stretch(0, 0, rows);
        let longest = lens.max_or_zero(&[0])?.item()?.integer() as usize;
        let is_even = longest <= LONGEST_EVEN_ROW && longest * rows <= 2 * self.columns.len();
        Ok(Self { even_row: is_even.then_some(longest), ..self })
    }

    pub(super) fn numbers(values: &Tensor) -> Result<&Tensor> {
        if values.dtype() == DType::Bool {
            Err(invalid("a sparse matrix holds numbers, not booleans"))
        } else {
            Ok(values)
        }
    }
}
