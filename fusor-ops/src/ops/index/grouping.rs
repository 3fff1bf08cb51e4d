//! Turning a scattered sum of floats into a sum of segments, which has the same bits.
//!
//! The positions `[2, 0, 2]` along an axis of 3 have the order `[1, 0, 2]` and the starts `[0, 1, 1, 3]`.
//! Those are found when an array of indices is used for the second time, and then kept with it. Nothing
//! here waits for a GPU, so there the order is left out only for indices that were sorted on the host.

use fusor_core::ir::Segments;
use fusor_core::{DType, Result};

use super::memo::{Memo, Progress};
use crate::tracing::innermost_loop;
use crate::{OutOfRange, Side, Tensor};

/// Up to this many indices take one small kernel to sort, which is not worth saving.
const FEW: usize = 256;

/// The entries that go to each position.
#[derive(Clone)]
pub(super) struct Grouping {
    by: Segments,
    segments: Tensor,
    /// What sorts the entries, unless they are known to be sorted.
    order: Option<Tensor>,
}

impl Grouping {
    /// That of the `positions` that `indices` mean along an axis of `len`, where it beats a scatter.
    pub fn of(indices: &Tensor, positions: &Tensor, len: usize, rule: Option<OutOfRange>) -> Option<Self> {
        if positions.len() <= FEW || u32::try_from(positions.len().max(len + 1)).is_err() {
            return None;
        }
        let (memo, target) = (Memo::of(indices), (len, rule));
        let is_sorted = indices.bounds.is_some_and(|bounds| bounds.is_sorted)
            && (rule == Some(OutOfRange::Clip) || indices.are_positions_below(len));
        // A loop's body uses them in every step, and must be recorded the same each time.
        let progress = match memo.progress(target).or(innermost_loop().map(|_| Progress::Used)) {
            _ if indices.node.is_traced() => Progress::Used,
            None => {
                memo.note(target, Progress::Used);
                Progress::Used
            }
            // After a failure, such as a lack of memory, the call does as the first did.
            Some(Progress::Used) => study(&positions.cast(DType::U32), len, is_sorted)
                .inspect(|progress| memo.note(target, progress.clone()))
                .unwrap_or(Progress::Used),
            Some(progress) => progress,
        };
        let own_keys = || Self { by: Segments::Keys, segments: positions.clone(), order: None };
        match progress {
            Progress::Used => is_sorted.then(own_keys),
            Progress::Unsorted => None,
            Progress::Sorted => Some(own_keys()),
            Progress::Grouped(grouping) => Some(grouping),
        }
    }

    /// `base` with each slice of `values` added at its position along `axis`.
    pub fn add(&self, base: &Tensor, axis: usize, values: &Tensor) -> Result<Tensor> {
        let segments = (self.by, &self.segments);
        Ok(match &self.order {
            // The kernel that computes single values can as well do so in order. Whole slices, and values
            // that are in memory already, are better read through the order than copied.
            Some(order)
                if values.len() == order.len()
                    && (values.node.is_pending() || innermost_loop().is_some()) =>
            {
                base.add_segments(axis, segments, &values.take_positions(order, axis)?, None)
            }
            order => base.add_segments(axis, segments, values, order.as_ref()),
        })
    }
}

/// Starts to compute what is worth keeping about these `U32` positions.
fn study(positions: &Tensor, len: usize, is_known_sorted: bool) -> Result<Progress> {
    let (device, count) = (positions.device(), positions.len());
    let [earlier, later] = [0, 1].map(|start| positions.slice_axis(0, start, 1, count - 1));
    let order = match is_known_sorted {
        true => None,
        false if !device.is_cpu() => Some(positions.sort_real(0, true)?),
        false if earlier.le(later).holds(Tensor::all)? => None,
        // The CPU scatters without sorting, and reading through an order would miss its caches as often.
        false => return Ok(Progress::Unsorted),
    };
    let keys = order.as_ref().map_or_else(|| Ok(positions.clone()), |order| positions.gather(0, order))?;
    let (by, segments) = match order {
        _ if len <= count => {
            (Segments::Starts, keys.searchsorted(&Tensor::iota(device, &[len + 1]), Side::Left)?)
        }
        Some(_) => (Segments::Keys, keys),
        None => return Ok(Progress::Sorted),
    };
    Tensor::evaluate_all(device, &Vec::from_iter([&segments].into_iter().chain(&order)))?;
    Ok(Progress::Grouped(Grouping { by, segments, order }))
}
