//! Tensors as sets. Sorting `[3, 1, 3]` gives `[1, 3, 3]`, whose runs are its distinct elements.

use fusor_core::{DType, Result};

use super::keys::Runs;
use crate::{Side, Tensor, concat};

impl Tensor {
    pub fn unique(&self) -> Result<Self> {
        Runs::of(&self.flatten().sort(0)?)?.keys()
    }

    pub fn unique_counts(&self) -> Result<(Self, Self)> {
        let runs = Runs::of(&self.flatten().sort(0)?)?;
        Ok((runs.keys()?, runs.lengths()?))
    }

    pub fn unique_inverse(&self) -> Result<(Self, Self)> {
        let elements = self.flatten();
        let order = elements.argsort(0)?;
        let runs = Runs::of(&elements.gather(0, &order)?)?;
        let values = self.rearranged(runs.keys()?);
        let inverse = self.zeros(DType::U32, &[self.len()]).add_at(0, &order, &runs.numbers())?;
        let inverse = inverse.reshape(self.shape())?.positions_below(values.len());
        Ok((values, inverse))
    }

    pub fn union1d(&self, other: &Self) -> Result<Self> {
        let both = concat(&[&self.flatten(), &other.flatten()], 0)?;
        both.unique()
    }

    pub fn intersect1d(&self, other: &Self) -> Result<Self> {
        self.check_same_device(other)?;
        let distinct = self.unique()?;
        distinct.gather(0, &distinct.isin(other)?.flatnonzero()?)
    }

    pub fn setdiff1d(&self, other: &Self) -> Result<Self> {
        self.check_same_device(other)?;
        let distinct = self.unique()?;
        let is_own = !distinct.isin(other)?;
        distinct.gather(0, &is_own.flatnonzero()?)
    }

    pub fn isin(&self, members: &Self) -> Result<Self> {
        self.check_same_device(members)?;
        if members.is_empty() {
            return Ok(self.zeros(DType::Bool, self.shape()));
        }
        let (elements, sorted) = (self.flatten(), members.flatten().sort(0)?);
        sorted.gather(0, &sorted.searchsorted(&elements, Side::Left)?)?.eq(elements).reshape(self.shape())
    }
}
