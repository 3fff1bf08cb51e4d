//! Joins a block with the halo that has arrived.

use std::collections::HashMap;

use super::runs::RunSource;
use super::{HaloPlan, Patch, cut, edges, len_of, shape_of};
use crate::{Array, Element, Result, concat};

/// For each patch from another rank, by the place of its run along each axis: where it starts among all that
/// arrives for one field.
pub(super) type Arrivals = HashMap<Vec<usize>, usize>;

/// The fields of an exchange with what other ranks sent for them.
pub(super) struct Halos<'a, T: Element> {
    pub plan: &'a HaloPlan<T>,
    pub arrivals: &'a Arrivals,
    pub fields: &'a [Array<T>],
    /// Patch after patch, and within each, field after field.
    pub received: Array<T>,
}

impl<T: Element> Halos<'_, T> {
    /// Each field with its whole halo.
    pub fn blocks(&self) -> Result<Vec<Array<T>>> {
        let axes = self.plan.runs.len();
        (0..self.fields.len()).map(|field| self.join(field, &mut vec![0; axes], axes)).collect()
    }

    /// Joins all the runs of the first `axes` axes, within the `chosen` run of each later axis.
    ///
    /// The last axis is joined last, so its constant fills the corners, as when padding in order.
    fn join(&self, field: usize, chosen: &mut [usize], axes: usize) -> Result<Array<T>> {
        let Some(axis) = axes.checked_sub(1) else { return self.patch(field, chosen) };
        let (runs, mut parts) = (&self.plan.runs, Vec::new());
        for (index, run) in runs[axis].iter().enumerate() {
            chosen[axis] = index;
            parts.push(match run.source {
                RunSource::Block(_) => self.join(field, chosen, axis)?,
                RunSource::Constant(value) => {
                    let extent = |other: usize| match self.plan.domain.grid()[other] {
                        _ if other >= axis => runs[other][chosen[other]].len,
                        1 => runs[other][0].len + self.plan.reach[other].width(),
                        _ => runs[other].iter().map(|run| run.len).sum(),
                    };
                    self.fields[field]
                        .device()
                        .full((0..runs.len()).map(extent).collect::<Vec<_>>(), value)?
                }
            });
        }
        match &parts[..] {
            [block] if self.plan.domain.grid()[axis] == 1 => self.plan.reach[axis].pad(block, axis),
            [block] => Ok(block.clone()),
            _ => concat(&parts.iter().collect::<Vec<_>>(), axis),
        }
    }

    /// The elements of one run along each axis: another rank's, our own, or a star's unread corner.
    fn patch(&self, field: usize, chosen: &[usize]) -> Result<Array<T>> {
        let (split, runs, fields) = (self.plan.domain.split(), &self.plan.runs, self.fields);
        let patch: Patch =
            runs.iter().zip(chosen).flat_map(|(runs, &index)| edges(0, &runs[index..=index])).collect();
        if !self.plan.is_needed(&patch) {
            return fields[field].device().zeros(shape_of(&patch));
        }
        if split.grid.rank_at(patch.iter().map(|edge| edge.cut.owner)) == split.world.rank() {
            return Ok(cut(&fields[field], &patch));
        }
        let len = len_of(&patch);
        let start = self.arrivals[chosen] * fields.len() + field * len;
        self.received.tensor.slice_axis(0, start, 1, len).reshape(&shape_of(&patch)).map(Array::of)
    }
}
