//! Writing to slices and at indices. Each returns the tensor as it is afterwards.

use fusor_core::Result;
use fusor_core::ir::{Layout, ScatterAdd, Term, ViewMap};

use super::grouping::Grouping;
use crate::{OutOfRange, Pick, Tensor};

impl Tensor {
    /// `value` broadcast to `shape`, if it is on this device. As in NumPy, it may have extra leading
    /// axes of length 1.
    pub fn fitted(&self, value: &Self, shape: &[usize]) -> Result<Self> {
        self.check_same_device(value)?;
        let (extra, rest) = value.shape().split_at(value.rank().saturating_sub(shape.len()));
        let trimmed = if extra.iter().all(|&extent| extent == 1) { rest } else { value.shape() };
        value.reshape(trimmed)?.broadcast_to(shape)
    }

    pub fn assign(&self, picks: &[Pick], value: &Self) -> Result<Self> {
        let (shape, region) = crate::selection(self.shape(), picks)?;
        let value = self.fitted(value, &shape)?.with_bounds(None);
        if value.len() == self.len() && region.terms.iter().all(|term| term.step == 1) {
            return value.reshape(self.shape());
        }
        self.with_region(region, &value)
    }

    /// This 1-d tensor, with the row-major elements of `value` written at its start.
    pub fn starting_with(&self, value: &Self) -> Result<Self> {
        let strides = Layout::contiguous(value.shape()).strides;
        let terms =
            strides.iter().enumerate().map(|(output, &step)| Term { output, input: 0, step }).collect();
        self.with_region(ViewMap { starts: [0].into_iter().collect(), terms }, value)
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
        Ok((self.listed_positions(indices, axis, rule)?, slices))
    }

    pub fn scatter_add(
        &self,
        indices: &Self,
        values: &Self,
        axis: usize,
        rule: Option<OutOfRange>,
    ) -> Result<Self> {
        let (positions, slices) = self.positions_and_slices(indices, values, axis, rule)?;
        // Integers add up alike in any order, so they need none.
        let is_tally = slices.len() == positions.len()
            && ScatterAdd::is_tally(self.len(), positions.len(), self.device().is_cpu());
        let has_order = !self.dtype().is_integer() && !slices.is_empty() && !is_tally;
        let grouping =
            has_order.then(|| Grouping::of(indices, &positions, self.shape()[axis], rule)).flatten();
        let added = |part: fn(&Self) -> Self| match &grouping {
            Some(grouping) => grouping.add(&part(self), axis, &part(&slices)),
            None => part(self).add_at(axis, &positions, &part(&slices)),
        };
        if self.dtype().is_complex() {
            Self::complex(&added(Self::real)?, &added(Self::imag)?)
        } else {
            added(Self::real)
        }
    }

    pub fn put(&self, indices: &Self, values: &Self, axis: usize, rule: Option<OutOfRange>) -> Result<Self> {
        let (positions, slices) = self.positions_and_slices(indices, values, axis, rule)?;
        self.put_at(axis, &positions, &slices)
    }
}
