//! The middle of a grid, where no wall or edge rule shows. A workgroup that is wholly there skips them.

use std::ops::Range;

use fusor_core::ir::{RegisterType, RowOp, Stencil};

use super::Strip;
use crate::kernel::Val;

/// By axis, the positions at which each test has one answer and each tap one distance. `None` if that is all of them.
pub(super) struct ClearZone(Vec<Option<Range<isize>>>);

/// The coordinates at which an edge index is inside, if those are known.
fn inside(stencil: &Stencil, edge: usize) -> Option<Range<usize>> {
    stencil.geometry.edges[edge].inside(stencil.geometry.extents[stencil.program.edges[edge].axis])
}

impl ClearZone {
    /// `None` for a chain that is the same everywhere, as one that only wraps is.
    pub fn new(strip: &Strip<'_>) -> Option<Self> {
        let mut cuts = vec![Vec::new(); strip.corner.len()];
        for (stage, taps) in strip.chain.stages.iter().zip(&strip.taps).filter(|(_, taps)| !taps.is_empty()) {
            for (axis, shifts) in taps.iter().flat_map(|tap| tap.shifts.iter().enumerate()) {
                cuts[axis].extend(shifts[1..].iter().map(|own| own.0));
            }
            for line in &stage.stencil.program.body {
                if let RowOp::Inside(edge) = line.op
                    && let Some(Range { start, end }) = inside(&stage.stencil, edge)
                {
                    let axis = stage.stencil.program.edges[edge].axis;
                    cuts[axis].extend([start, end, stage.extents()[axis]].map(|cut| cut as isize));
                }
            }
        }
        let widest = |(axis, mut cuts): (usize, Vec<isize>)| {
            cuts.first()?;
            let len = strip.chain.stages.iter().map(|stage| stage.extents()[axis] as isize).min()?;
            cuts.extend([0, len]);
            cuts.retain(|cut| (0..=len).contains(cut));
            cuts.sort_unstable();
            cuts.windows(2).map(|pair| pair[0]..pair[1]).max_by_key(Range::len)
        };
        let zones = Vec::from_iter(cuts.into_iter().enumerate().map(widest));
        zones.iter().any(Option::is_some).then_some(Self(zones))
    }

    /// One of its positions along `axis`.
    pub fn position(&self, axis: usize) -> isize {
        self.0[axis].as_ref().map_or(0, |zone| zone.start)
    }

    /// What `Inside` says there, if that is known.
    pub fn is_inside(&self, stencil: &Stencil, edge: usize) -> Option<bool> {
        Some(inside(stencil, edge)?.contains(&(self.position(stencil.program.edges[edge].axis) as usize)))
    }

    /// Whether every stage of the whole workgroup is within it, in the turn whose last result is in this `tile`.
    pub fn holds<'k>(&self, strip: &Strip<'k>, tile: Val<'k>) -> Val<'k> {
        let (k, leads) = (strip.draft.k, &strip.pipeline.leads);
        let (last, first) =
            leads.iter().fold((0, 0), |(least, most), &lead| (lead.min(least), lead.max(most)));
        self.0.iter().enumerate().fold(k.bits(RegisterType::Bool, 1), |holds, (axis, zone)| {
            let Some(zone) = zone else { return holds };
            let spread =
                if axis == strip.stream.axis { first.abs_diff(last) * strip.chain.tile[axis] } else { 0 };
            let room = (zone.len() + 1).saturating_sub(strip.stream.width(axis) + spread);
            let start = strip.start(axis, tile + last) - strip.borders[axis];
            holds
                & (start - strip.draft.u32(zone.start as usize)).lt(strip.draft.size(RegisterType::U32, room))
        })
    }
}
