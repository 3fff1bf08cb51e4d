//! Reading and writing where a mask is true.
//!
//! The running count of `[no, yes, no, yes]` is `[0, 1, 1, 2]`. It gives each true element its place in
//! the result. Its last number is the result's length, and only that comes to the host.

use fusor_core::ir::{Layout, Reduction};
use fusor_core::{DType, Result};

use crate::ops::check::{check_positions, mismatch};
use crate::{Tensor, line, stack};

/// A flattened mask, counted.
struct CountedMask {
    mask: Tensor,
    /// For a true element, how many come before it.
    ranks: Tensor,
    total: usize,
}

impl CountedMask {
    fn of(x: &Tensor) -> Result<Self> {
        check_positions(x.len())?;
        let mask = x.is_nonzero().flatten();
        let running = mask.cast(DType::U32).cumulative(Reduction::Sum, 0);
        running.evaluate()?;
        let total = if x.is_empty() { 0 } else { running.slice_axis(0, x.len() - 1, 1, 1).item()?.integer() };
        Ok(Self { mask, ranks: running - 1.0, total: total as usize })
    }
}

impl Tensor {
    /// The position of each true element is written to its rank, and those of the others nowhere.
    pub fn flatnonzero(&self) -> Result<Self> {
        let CountedMask { mask, ranks, total } = CountedMask::of(self)?;
        let mut found = self.zeros(DType::U32, &[total]);
        if total > 0 {
            let targets = mask.select(ranks, f64::from(u32::MAX));
            found = found.add_at(0, &targets, &mask.positions_along(0)?)?;
        }
        Ok(found.positions_below(self.len()))
    }

    pub fn nonzero(&self) -> Result<Self> {
        let flat = self.flatnonzero()?;
        let Some(&longest) = self.shape().iter().max() else {
            return Ok(self.zeros(DType::U32, &[flat.len(), 0]).positions_below(0));
        };
        let coordinate = |(&len, stride): (&usize, isize)| &flat / stride as f64 % len as f64;
        let strides = Layout::contiguous(self.shape()).strides;
        let coordinates: Vec<Self> = self.shape().iter().zip(strides).map(coordinate).collect();
        Ok(stack(&Vec::from_iter(&coordinates), 1)?.positions_below(longest))
    }

    /// With the axes that `mask` covers merged into the first.
    fn masked_slices(&self, mask: &Self) -> Result<Self> {
        self.check_same_device(mask)?;
        let Some(rest) = self.shape().strip_prefix(mask.shape()) else {
            return Err(mismatch(self.shape(), mask.shape(), "the array's must begin with the mask's"));
        };
        self.reshape(&[&[mask.len()], rest].concat())
    }

    pub fn extract(&self, mask: &Self) -> Result<Self> {
        self.masked_slices(mask)?.take_positions(&mask.flatnonzero()?, 0)
    }

    pub fn compress(&self, mask: &Self, axis: usize) -> Result<Self> {
        self.check_same_device(mask)?;
        if mask.shape() != [self.shape()[axis]] {
            let expected = "the mask must be 1-d, and as long as the axis";
            return Err(mismatch(self.shape(), mask.shape(), expected));
        }
        self.take_positions(&mask.flatnonzero()?, axis)
    }

    pub fn putmask(&self, mask: &Self, value: &Self) -> Result<Self> {
        mask.broadcast_to(self.shape())?.try_select(&self.fitted(value, self.shape())?, self)
    }

    pub fn place(&self, mask: &Self, values: &Self) -> Result<Self> {
        let slices = self.masked_slices(mask)?;
        let as_slices = |count| self.fitted(values, &slices.shape_with(0, &[count]));
        let spread = match as_slices(1) {
            Ok(same_for_all) => same_for_all,
            Err(_) => {
                let counted = CountedMask::of(mask)?;
                let values = as_slices(counted.total)?;
                if values.is_empty() {
                    return Ok(self.clone());
                }
                values.take_positions(&counted.ranks, 0)?
            }
        };
        mask.reshape(&line(slices.rank(), 0, mask.len()))?.try_select(&spread, &slices)?.reshape(self.shape())
    }
}
