//! The fuser's cost model: when computing a value again is cheaper than storing it.
//!
//! A stencil reads `a * b` at two places, and computes it twice; at five places, it is stored. An
//! activation that a matrix-vector product would compute for every weight is stored too.

use smallvec::SmallVec;

use super::LEAST_SHRINKAGE;
use super::coordinates::{Coordinate, Variable};
use super::facts::Facts;
use super::fuse::Fuser;
use super::group::AxisSet;

/// A value that weighs more is stored even if its readers take separate parts, which bounds a kernel's length.
const HEAVIEST_IN_PARTS: usize = 200;

impl Fuser<'_> {
    /// The axes of its group that a use's coordinates follow.
    fn axes_followed(&self, read: usize) -> AxisSet {
        let terms = self.uses[read].at.iter().flat_map(|coordinate| &coordinate.terms);
        terms.fold(AxisSet(0), |axes, (variable, _)| {
            axes.with(match *variable {
                Variable::Axis(axis) | Variable::Masked(axis, _) => AxisSet(1 << axis),
                Variable::Edge(edge, _) => AxisSet(1 << edge.axis),
                Variable::Position { of, .. } => self.axes_followed(of),
                Variable::Parameter(_) => AxisSet(0),
            })
        })
    }

    /// The elements that these uses of a value read, counting one again for each use.
    pub(super) fn points(&self, value: &Facts, uses: &[usize]) -> usize {
        let points = |&read: &usize| self.groups[self.uses[read].group].size(self.axes_followed(read));
        uses.iter().map(points).map(|points| points.min(value.len)).fold(0, usize::saturating_add)
    }

    /// Whether each of `uses` may compute a value for itself.
    pub(super) fn is_worth_repeating(&self, value: &Facts, uses: &[usize]) -> bool {
        if value.is_reduction() {
            return uses.len() <= 1;
        }
        if !value.computes() || value.cost == 0 {
            return true;
        }
        let mut sorted = SmallVec::<[usize; 8]>::from_slice(uses);
        sorted.sort_by_key(|&read| self.uses[read].group);
        let shares = || sorted.chunk_by(|&a, &b| self.uses[a].group == self.uses[b].group);
        // Boundary lines and samples round to no pass over the value, and its three columns to one.
        let passes = |share: &[usize]| (self.points(value, share) + value.len / 2) / value.len;
        let is_sampled =
            uses.len() == 2 && self.points(value, uses) <= value.len + value.len / LEAST_SHRINKAGE;
        let is_in_parts = value.weight() <= HEAVIEST_IN_PARTS || is_sampled;
        let passes = || shares().map(|share| if is_in_parts { passes(share) } else { share.len() });
        let (groups, again) = passes().fold((0, 0), |(groups, again), passes| {
            (groups + passes.min(1), again + passes.saturating_sub(1))
        });

        // An edge index cannot be shifted again, so what lies beneath would be stored in its place.
        let is_at_edge = |&read: &usize| self.uses[read].at.iter().any(Coordinate::has_edge);
        let is_update = value.base().is_some();
        if (again > 0 && value.has_edges && uses.iter().any(is_at_edge)) || (groups > 1 && is_update) {
            return false;
        }
        let is_cheap = value.cost <= self.target.recomputed_cost;
        let stores_less = |&read: &usize| self.groups[self.uses[read].group].largest_store < value.len;
        let is_oversized = value.is_oversized() && uses.iter().all(stores_less);
        if again.saturating_mul(value.weight()) > value.stencil_allowance(&self.target)
            && !(value.is_oversized() && is_cheap)
        {
            return false;
        }
        if groups > 1 && !is_oversized {
            let sources = value.sources.iter().flatten().map(|&source| self.values[source].bytes_read());
            let rereads_less = sources.fold(0, usize::saturating_add).saturating_mul(groups - 1)
                <= value.bytes().saturating_mul(groups);
            if !is_cheap || !(value.len == 1 || (value.sources.is_some() && rereads_less)) {
                return false;
            }
        }
        uses.iter().all(|&read| self.bears_broadcast(value, read))
    }

    /// Whether a use is cheap enough, even if it is computed for each copy of a broadcast.
    fn bears_broadcast(&self, value: &Facts, read: usize) -> bool {
        let (group, context) = (&self.groups[self.uses[read].group], self.uses[read].context);
        if group.size(context.without(self.uses[read].path.thin))
            < value.len.saturating_mul(self.target.many_copies)
        {
            return true;
        }
        // Backends compute a uniform or per-row value once for many elements.
        let own = self.axes_followed(read);
        let others = context.without(own).without(group.columns);
        let is_per_row = !own.meets(group.columns.with(group.inner)) && others.follows(own);
        // Short rows can take the reduction too, which spares a pass.
        let may_join =
            value.follows_reduction && group.size(context) <= self.target.short_row.saturating_mul(value.len);
        let allowed = self.target.recomputed_cost * if may_join { 5 } else { 2 };
        match value.follows_reduction {
            _ if value.len == 1 => value.cost <= allowed,
            // Its reduction is stored otherwise, by a kernel that can finish the value for nothing.
            true => is_per_row && value.cost <= allowed,
            false => value.cost <= self.target.broadcast_cost,
        }
    }
}
