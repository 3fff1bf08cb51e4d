//! Reading the elements at given indices.

use fusor_core::Result;
use fusor_core::ir::Shape;
use fusor_core::runtime::wait;

use crate::{OutOfRange, Tensor, line};

impl Tensor {
    pub fn take(&self, indices: &Self, axis: usize, rule: Option<OutOfRange>) -> Result<Self> {
        self.take_positions(&self.positions_of(indices, axis, rule)?, axis)
    }

    pub fn take_along_axis(&self, indices: &Self, axis: usize, rule: Option<OutOfRange>) -> Result<Self> {
        self.gather_where_stored(axis, &self.positions_of(indices, axis, rule)?)
    }

    /// The slices at `U32` positions of any shape. Both sides gain axes of length 1, which unlike
    /// flattening the positions never needs a copy.
    pub(super) fn take_positions(&self, positions: &Self, axis: usize) -> Result<Self> {
        let picked = if positions.rank() == 0 { &[1] } else { positions.shape() };
        let source = self.reshape(&self.shape_with(axis, &line(picked.len(), 0, self.shape()[axis])))?;
        let ones = Shape::from_elem(1, self.rank() - 1);
        let spread = positions.reshape(&[&ones[..axis], picked, &ones[axis..]].concat())?;
        source.gather_where_stored(axis, &spread)?.reshape(&self.shape_with(axis, positions.shape()))
    }

    /// If this tensor is kept on the host, the positions go there and only the result comes back.
    fn gather_where_stored(&self, axis: usize, positions: &Self) -> Result<Self> {
        self.on_host_if_oversized(&|source| {
            if source.device() == self.device() {
                return source.gather(axis, positions);
            }
            source.gather(axis, &wait::midway(positions.to_device(source.device()))?)
        })
    }
}
