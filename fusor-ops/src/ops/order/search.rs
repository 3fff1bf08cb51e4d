//! Binary search in sorted tensors. Each halving is one gather: 1,000 elements take 11, which fuse.

use fusor_core::{DType, Result};

use crate::Tensor;
use crate::ops::check::{broadcast, check_positions, checked_len, invalid, mismatch};

/// Where `searchsorted` places a value among elements that equal it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Side {
    /// Before them.
    #[default]
    Left,
    /// After them.
    Right,
}

impl Tensor {
    pub fn searchsorted(&self, values: &Self, side: Side) -> Result<Self> {
        self.check_same_device(values)?;
        let Some((&len, batch)) = self.shape().split_last() else {
            return Err(invalid("the sorted array is 0-d; it needs an axis to search along"));
        };
        check_positions(len)?;
        let shape = broadcast(&[batch, &[1]].concat(), values.shape())
            .map_err(|_| mismatch(self.shape(), values.shape(), "the axes before the last must broadcast"))?;
        checked_len(&shape)?;
        let (axis, sorted) = (shape.len() - 1, self.with_rank(shape.len())?);

        let is_passed = |position: &Self| {
            sorted.gather(axis, position).map(|element| match side {
                Side::Left => element.sorts_before(values),
                Side::Right => !values.sorts_before(&element),
            })
        };
        let (mut position, mut remaining) = (self.zeros(DType::U32, &vec![1; shape.len()]), len);
        while remaining > 1 {
            let middle = &position + (remaining / 2) as f64;
            position = is_passed(&middle)?.select(middle, position);
            remaining -= remaining / 2;
        }
        if len > 0 {
            position = &position + is_passed(&position)?.cast(DType::U32);
        }
        let found = position.broadcast_to(&shape)?.positions_below(len + 1);
        found.reshape(if batch.is_empty() { values.shape() } else { &shape })
    }
}
