//! Cuts a long dispatch into launches of consecutive workgroups.
//!
//! If only 400 of its 1000 workgroups fit the budget, it may run as `0..400`, `400..800` and `800..1000`.
//! Each workgroup keeps its number and runs the same kernel, so no bit of a result depends on the cut. The
//! ranges run in order, so a workgroup may wait for earlier ones.

use crate::{Capabilities, Dispatch, GpuWork};

/// One launch of a cut dispatch.
pub(super) struct Range {
    /// The number of its first workgroup.
    pub first: u32,
    pub groups: [u32; 3],
    pub work: GpuWork,
}

pub(super) struct Ranges {
    groups: usize,
    /// The workgroups of a launch, but for the last ones.
    len: usize,
    /// The widest grid. It is a multiple of the workgroups that must run together, as `len` is.
    width: usize,
    group_work: GpuWork,
}

impl Ranges {
    /// `None` if the dispatch is within `budget`, or must stay whole.
    pub fn of(dispatch: &Dispatch, budget: GpuWork, capabilities: &Capabilities) -> Option<Self> {
        let (groups, together) = (dispatch.group_count(), dispatch.together);
        if dispatch.work <= budget || together >= groups {
            return None;
        }
        let group_work = dispatch.work.per(groups);
        let fitting = budget.fits(group_work);
        // Whole rounds of the compute units leave none of them idle at the end of a launch.
        let round = 2 * capabilities.compute_units.max(1) as usize;
        let len = if fitting > round { fitting - fitting % round } else { fitting };
        let whole = |groups: usize| (groups - groups % together).max(together);
        Some(Self { groups, len: whole(len), width: whole(capabilities.max_groups[0] as usize), group_work })
    }

    pub fn iter(&self) -> impl Iterator<Item = Range> {
        let mut first = 0;
        std::iter::from_fn(move || {
            let wanted = self.len.min(self.groups - first);
            let width = wanted.min(self.width);
            // A grid has no surplus here, since that would repeat the next launch's work.
            let height = wanted.checked_div(width)?;
            let groups = [width as u32, height as u32, 1];
            let range = Range { first: first as u32, groups, work: self.group_work * (width * height) };
            first += width * height;
            Some(range)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_cover_each_workgroup_once_and_keep_teams_whole() {
        for (groups, len, width) in [(1000, 33, 65_535), (300_000, 140_001, 65_535), (9, 3, 3), (10, 6, 3)] {
            let mut next = 0;
            for Range { first, groups: [x, y, z], .. } in
                (Ranges { groups, len, width, group_work: GpuWork(1) }).iter()
            {
                assert!(first == next && first % 3 == 0 && x as usize <= width && z == 1);
                assert!((1..=len).contains(&((x * y) as usize)));
                next += x * y;
            }
            assert_eq!(next as usize, groups);
        }
    }
}
