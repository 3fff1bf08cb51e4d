//! From users' indices to the `U32` positions that the graph takes.
//!
//! Along an axis of 5, the index -1 is position 4. The index 7 is an error, or 4 if clipped, or 2 if wrapped.

use fusor_core::{DType, Result};

use super::memo::Memo;
use crate::ops::check::{check_positions, out_of_range};
use crate::ops::statistics::extremes;
use crate::tracing::Status;
use crate::{Bounds, Exact, Tensor, is_signed};

/// What an index outside its axis means. With one of these, indices need no check, so nothing waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OutOfRange {
    /// The nearer end. Every negative index is the first element.
    Clip,
    /// The index modulo the length.
    Wrap,
}

impl Tensor {
    /// The least and greatest of some integers. Only the first call on a value waits for them.
    pub(crate) fn integer_extremes(&self) -> Result<[i128; 2]> {
        Memo::of(self).extremes_or(|| Ok(extremes(self)?.expect("it is not empty").map(Exact::integer)))
    }

    /// Its bounds, with what a check has found out.
    pub(crate) fn known_bounds(&self) -> Option<Bounds> {
        let checked = self.dtype().is_integer().then(|| Memo::of(self).extremes()).flatten();
        let is_sorted = self.bounds.is_some_and(|bounds| bounds.is_sorted);
        let checked = checked.and_then(|[least, greatest]| Bounds::new(least, greatest, true));
        checked.map(|bounds| Bounds { is_sorted, ..bounds }).or(self.bounds)
    }

    /// The positions that `indices` mean along `axis`. With no `rule`, they are checked.
    pub(crate) fn positions_of(&self, indices: &Self, axis: usize, rule: Option<OutOfRange>) -> Result<Self> {
        let (len, dtype) = (self.shape()[axis], indices.dtype());
        self.check_same_device(indices)?;
        if indices.is_empty() {
            return Ok(indices.cast(DType::U32));
        }
        check_positions(len)?;
        // No rule finds an element in an empty axis.
        if rule.is_none() || len == 0 {
            check_indices(indices, len)?;
        }
        if indices.are_positions_below(len) {
            return Ok(indices.cast(DType::U32));
        }
        let wide = match (is_signed(dtype), dtype.size() == 8) {
            (true, false) if len <= i32::MAX as usize => DType::I32,
            (true, _) => DType::I64,
            (false, false) => DType::U32,
            (false, true) => DType::U64,
        };
        let (index, len) = (indices.cast(wide), len as f64);
        let position = match rule {
            Some(OutOfRange::Clip) => index.maximum(0.0).minimum(len - 1.0),
            Some(OutOfRange::Wrap) => index.floor_mod(&index.constant(len))?,
            None if is_signed(dtype) => index.lt(0.0).select(&index + len, index),
            None => index,
        };
        Ok(position.cast(DType::U32))
    }

    /// As [`positions_of`](Self::positions_of), in 1-d and for a task, which reads them from memory. `I32`
    /// indices that are positions already have the right bits, and stay as they are.
    pub(super) fn listed_positions(
        &self,
        indices: &Self,
        axis: usize,
        rule: Option<OutOfRange>,
    ) -> Result<Self> {
        let positions = self.positions_of(indices, axis, rule)?;
        let are_ready = indices.dtype() == DType::I32 && indices.are_positions_below(self.shape()[axis]);
        Ok(if are_ready { indices.flatten() } else { positions.flatten() })
    }

    /// Whether these indices are known to be from 0 to below `len`, so that no rule changes them.
    pub(crate) fn are_positions_below(&self, len: usize) -> bool {
        let is_inside = |ends: [i128; 2]| ends.iter().all(|end| (0..len as i128).contains(end));
        self.bounds.map(Bounds::ends).is_some_and(is_inside)
            || Memo::of(self).extremes().is_some_and(is_inside)
    }
}

/// Reads their extremes only if what is known of them does not settle the matter.
fn check_indices(indices: &Tensor, len: usize) -> Result<()> {
    let outside = |ends: [i128; 2]| ends.into_iter().find(|end| !(-(len as i128)..len as i128).contains(end));
    let ends = match indices.bounds.or_else(|| Bounds::of_dtype(indices.dtype())) {
        Some(bounds) if bounds.attained || outside(bounds.ends()).is_none() => bounds.ends(),
        // Whatever they turn out to be, they are outside an empty axis.
        _ if indices.node.is_traced() && len == 0 => [0; 2],
        _ if indices.node.is_traced() => return check_later(indices, len),
        _ => indices.integer_extremes()?,
    };
    outside(ends).map_or(Ok(()), |index| Err(out_of_range(index, len)))
}

/// Until the check is read, a bad index does no harm: a gather clamps it, and a scatter skips it.
fn check_later(indices: &Tensor, len: usize) -> Result<()> {
    let checked = &Memo::of(indices).checked_len;
    if checked.set(len).is_err() && checked.get().is_some_and(|&checked| checked <= len) {
        return Ok(());
    }
    let (axes, is_signed) = (indices.all_axes(), is_signed(indices.dtype()));
    let wide = if is_signed { DType::I64 } else { DType::U64 };
    let mut index = indices.max(&axes)?.cast(wide);
    let mut is_bad = index.ge(len as f64);
    if is_signed {
        let least = indices.min(&axes)?.cast(wide);
        let is_low = least.lt(-(len as f64));
        (index, is_bad) = (is_low.select(least, index), is_low | is_bad);
    }
    let explain =
        move |bits: i64| out_of_range(if is_signed { bits.into() } else { (bits as u64).into() }, len);
    Status::of(&is_bad, &index, explain)?.settle()
}
