//! Sums of the runs of slices between offsets: NumPy's `add.reduceat`, and a sparse matrix's rows.

use fusor_core::ir::Segments;
use fusor_core::{DType, Result};

use super::memo::Memo;
use crate::check::{check_positions, invalid, out_of_range};
use crate::{Side, Tensor, concat, sum_type};

impl Tensor {
    /// `ends` is `U32`s that go from 0 to the axis's extent and never fall. That is not checked.
    pub(crate) fn sum_between(&self, ends: &Self, axis: usize) -> Result<Self> {
        let zeros = self.zeros(self.dtype(), &self.shape_with(axis, &[ends.len() - 1]));
        self.device().check_new(zeros.dtype(), zeros.shape())?;
        let summed = |part: fn(&Self) -> Self| {
            part(&zeros).add_segments(axis, (Segments::Starts, ends), &part(self), None)
        };
        match self.dtype() {
            _ if self.is_empty() || zeros.is_empty() => Ok(zeros),
            dtype if dtype.is_integer() => {
                zeros.add_at(axis, &ends.segment_of_each(self.shape()[axis])?, self)
            }
            dtype if dtype.is_complex() => Self::complex(&summed(Self::real), &summed(Self::imag)),
            _ => Ok(summed(Self::real)),
        }
    }

    /// For such `ends`, the segment of each of `count` slices.
    pub(crate) fn segment_of_each(&self, count: usize) -> Result<Self> {
        let after = self.searchsorted(&Self::iota(self.device(), &[count]), Side::Right)?;
        Ok((after - 1.0).positions_below(self.len() - 1))
    }

    /// The least difference between one of these integers and the next. Only the first call on a value waits for it.
    pub fn least_step(&self) -> Result<i128> {
        let memo = &Memo::of(self).least_step;
        if let Some(&known) = memo.get().or((self.len() < 2).then_some(&i128::MAX)) {
            return Ok(known);
        }
        let found = self.cast(DType::I64).diff(1, 0).min(&[0])?.item()?.integer();
        Ok(*memo.get_or_init(|| found))
    }

    /// Each segment goes from its start to the next one's, and the last to the end.
    pub fn sum_segments(&self, starts: &Self, axis: usize) -> Result<Self> {
        let len = self.shape()[axis];
        self.check_same_device(starts)?;
        check_positions(len.max(starts.len()) + 1)?;
        if starts.rank() != 1 || !starts.dtype().is_integer() || starts.least_step()? < 0 {
            return Err(invalid("`starts` must be a list of integers that never fall"));
        }
        let [first, last] = if starts.is_empty() { [0; 2] } else { starts.integer_extremes()? };
        if let Some(outside) = [first, last].into_iter().find(|end| !(0..=len as i128).contains(end)) {
            return Err(out_of_range(outside, len));
        }
        let (first, starts) = (first as usize, starts.cast(DType::U32));
        let ends = concat(&[&starts, &starts.constant(len as f64).flatten()], 0)? - first as f64;
        self.slice_axis(axis, first, 1, len - first).cast(sum_type(self.dtype())).sum_between(&ends, axis)
    }
}
