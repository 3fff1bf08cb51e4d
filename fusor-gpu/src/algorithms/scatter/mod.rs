//! Scattered addition, `target[indices[i]] += values[i]`, with the same bits on every run.
//!
//! Atomics would add floats in a different order on each run. So their indices are sorted, and each run of
//! equal ones is a [segment](super::segments) to sum. Many values for few elements are a [`tally`] instead.

mod atomic;
pub mod put;
mod tally;

use fusor_core::Result;
use fusor_core::ir::{RegisterType, ScatterAdd, SegmentSum, Segments};

use super::segments::SegmentJob;
use super::sort::SortJob;
use crate::{BufferSlot, Capabilities, LaunchList};

pub fn add(launches: &mut LaunchList, capabilities: &Capabilities, task: &ScatterAdd) -> Result<()> {
    let ScatterAdd { ty, outer, len, count, inner, .. } = *task;
    if !ty.is_float() {
        return atomic::add(launches, capabilities, task);
    }
    if outer * inner == 1 && ScatterAdd::is_tally(len, count, false) {
        return tally::add(launches, capabilities, task);
    }
    let (segments, order) = sort_indices(launches, capabilities, len, count)?;
    let task = SegmentSum {
        ty,
        by: Segments::Keys,
        has_order: order.is_some(),
        weighted_rows: None,
        outer,
        len,
        count,
        inner,
    };
    SegmentJob {
        task,
        weights: None,
        segments,
        order,
        values: BufferSlot::Task(1),
        target: BufferSlot::Task(2),
    }
    .add(launches, capabilities)
}

/// The task's indices in stable order, and where each came from, unless there is only one.
fn sort_indices(
    launches: &mut LaunchList,
    capabilities: &Capabilities,
    len: usize,
    count: usize,
) -> Result<(BufferSlot, Option<BufferSlot>)> {
    if count == 1 {
        return Ok((BufferSlot::Task(0), None));
    }
    let [keys, order] = [(); 2].map(|()| launches.add_scratch(count * 4));
    let job = SortJob {
        ty: RegisterType::U32,
        rows: 1,
        len: count,
        greatest: u32::try_from(len).unwrap_or(u32::MAX),
        input: BufferSlot::Task(0),
        values: Some(keys),
        positions: Some(order),
    };
    job.add(launches, capabilities).map(|()| (keys, Some(order)))
}
