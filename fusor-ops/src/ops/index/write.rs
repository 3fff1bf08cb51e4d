//! Writing to slices and at indices. Each returns the tensor as it is afterwards.

use fusor_core::ir::EdgeRule;
use fusor_core::{DType, Result};

use crate::{OutOfRange, Pick, Tensor, line};

impl Tensor {
    /// `value` broadcast to `shape`, if it is on this device. As in NumPy, it may have extra leading
    /// axes of length 1.
    pub(crate) fn fitted(&self, value: &Self, shape: &[usize]) -> Result<Self> {
        self.check_same_device(value)?;
        let (extra, rest) = value.shape().split_at(value.rank().saturating_sub(shape.len()));
        let trimmed = if extra.iter().all(|&extent| extent == 1) { rest } else { value.shape() };
        value.reshape(trimmed)?.broadcast_to(shape)
    }

    pub fn assign(&self, picks: &[Pick], value: &Self) -> Result<Self> {
        let (shape, region) = self.selection(picks)?;
        let value = self.fitted(value, &shape)?.with_bounds(None);
        if value.len() == self.len() && region.terms.iter().all(|term| term.step == 1) {
            return value.reshape(self.shape());
        }
        self.with_region(region, &value)
    }

    /// The 1-d positions along `axis` that `indices` mean, and the slice of `values` for each.
    fn positions_and_slices(
        &self,
        indices: &Self,
        values: &Self,
        axis: usize,
        rule: Option<OutOfRange>,
    ) -> Result<(Self, Self)> {
        let values = self.fitted(values, &self.shape_with(axis, indices.shape()))?;
        let slices = values.reshape(&self.shape_with(axis, &[indices.len()]))?;
        Ok((self.positions_of(indices, axis, rule)?.flatten(), slices))
    }

    pub fn scatter_add(
        &self,
        indices: &Self,
        values: &Self,
        axis: usize,
        rule: Option<OutOfRange>,
    ) -> Result<Self> {
        let (positions, slices) = self.positions_and_slices(indices, values, axis, rule)?;
        let added = |part: fn(&Self) -> Self| part(self).add_at(axis, &positions, &part(&slices));
        if self.dtype().is_complex() {
            Self::complex(&added(Self::real)?, &added(Self::imag)?)
        } else {
            added(Self::real)
        }
    }

    /// Each position learns which slice is the last to name it, and reads that, so no two writes race.
    pub fn put(&self, indices: &Self, values: &Self, axis: usize, rule: Option<OutOfRange>) -> Result<Self> {
        let (positions, slices) = self.positions_and_slices(indices, values, axis, rule)?;
        if slices.is_empty() {
            return Ok(self.clone());
        }
        let (count, len) = (positions.len(), self.shape()[axis]);
        let order = positions.sort_real(0, true)?;
        let sorted = positions.gather(0, &order)?;
        let next = sorted.shifted(0, EdgeRule::Clamp, 1, count)?;
        let is_last = sorted.ne(next) | sorted.positions_along(0)?.eq((count - 1) as f64);
        // Slices are numbered from 1, which leaves 0 for a position that none names.
        let winner = self.zeros(DType::U32, &[len]).add_at(0, &sorted, &is_last.select(order + 1.0, 0.0))?;
        let winner = winner.reshape(&line(self.rank(), axis, len))?;
        winner.ne(0.0).try_select(&slices.gather(axis, &(winner - 1.0))?, self)
    }
}
