//! The greatest few elements, without sorting all.
//!
//! Cut 1,000 elements into blocks of 22. The greatest 2 are in the 2 blocks with the greatest maxima, or
//! among the 10 left over. So only 45 maxima and 54 elements are sorted.

use fusor_core::{DType, Result};

use crate::ops::check::{check_positions, invalid};
use crate::{Tensor, concat, line};

/// The whole axis is sorted unless blocks of at least this many elements can be ruled out.
const LEAST_BLOCK: usize = 16;

impl Tensor {
    pub fn top_k(&self, k: usize, axis: usize) -> Result<(Self, Self)> {
        let (shape, len) = (self.shape(), self.shape()[axis]);
        check_positions(len)?;
        if k > len {
            return Err(invalid(format_args!("axis {axis} of shape {shape:?} has fewer than {k} elements")));
        }
        let block = (len / k.max(1)).isqrt();
        let positions = if k == 0 || self.is_empty() {
            self.slice_axis(axis, 0, 1, k).cast(DType::U32)
        } else if block < LEAST_BLOCK || self.dtype().is_complex() {
            top_by_sorting(self, k, axis)?
        } else {
            let candidates = candidates(self, k, axis, block)?;
            candidates.gather(axis, &top_by_sorting(&self.gather(axis, &candidates)?, k, axis)?)?
        };
        Ok((self.gather(axis, &positions)?, positions.positions_below(len)))
    }

    /// The least `k` real elements. Their keys run the other way, and have NaN at the bottom.
    pub fn bottom_k(&self, k: usize, axis: usize) -> Result<(Self, Self)> {
        let keys = if self.dtype().is_float() {
            let wide = self.widened().stop_gradient();
            let bits = wide.eq(0.0).select(0.0, &wide).bitcast(if wide.dtype() == DType::F64 {
                DType::I64
            } else {
                DType::I32
            })?;
            let least = bits.integer(1 << (8 * bits.dtype().size() - 1));
            wide.is_nan().select(&least, bits.lt(0.0).select(&bits - &least, -&bits))
        } else {
            !self
        };
        let positions = keys.top_k(k, axis)?.1;
        Ok((self.gather(axis, &positions)?, positions))
    }
}

/// Sorting the reversed axis and reading that backwards keeps equal elements in their order.
fn top_by_sorting(x: &Tensor, k: usize, axis: usize) -> Result<Tensor> {
    let last = x.shape()[axis] - 1;
    Ok(last as f64 - x.flip(&[axis])?.argsort(axis)?.slice_axis(axis, last, -1, k))
}

/// Rising positions among which the top `k` are: those of the `k` blocks with the greatest maxima,
/// and those after the last whole block.
fn candidates(x: &Tensor, k: usize, axis: usize, block: usize) -> Result<Tensor> {
    let (blocks, rest) = (x.shape()[axis] / block, x.shape()[axis] % block);
    let counting = |rank, axis, len| Tensor::iota(x.device(), &line(rank, axis, len));
    let split = x.slice_axis(axis, 0, 1, blocks * block).reshape(&x.shape_with(axis, &[blocks, block]))?;
    let best = top_by_sorting(&split.max(&[axis + 1])?.squeeze(&[axis + 1])?, k, axis)?.sort(axis)?;
    let inside = best.expand_dims(axis + 1)? * block as f64 + counting(x.rank() + 1, axis + 1, block);
    let inside = inside.reshape(&x.shape_with(axis, &[k * block]))?;
    let after = counting(x.rank(), axis, rest) + (blocks * block) as f64;
    concat(&[&inside, &after.broadcast_to(&x.shape_with(axis, &[rest]))?], axis)
}
