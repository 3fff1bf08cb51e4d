//! Fetching the elements round a block that other ranks hold: its halo.
//!
//! A block in the middle of a 3 × 3 grid has three runs along each axis: before, its own, and after. One run
//! from each axis makes a *patch*, held by a single rank: here the block, 4 edges and 4 corners. Senders
//! and receivers list the patches between them in the same order, so one message without a header carries
//! them all, for every field.

mod assemble;
mod exchange;
mod overlap;
mod runs;

use std::collections::BTreeMap;

use fusor_core::error;
use fusor_core::ir::checked_len;
use fusor_ops::Tensor;

pub(super) use self::exchange::{Exchange, Others};
pub(super) use self::overlap::Overlap;
use self::runs::{BlockCut, HaloRun, MAX_RUNS, RunSource, runs};
use super::domain::Split;
use super::grid::unravel;
use super::stencil::Reach;
use super::{Domain, Stencil};
use crate::{Array, Element, Result};

/// Along one axis, a run that comes from a block, and whose it is.
#[derive(Clone, Copy)]
struct Edge {
    /// The coordinate of the blocks whose run it is, and its place among their runs.
    receiver: usize,
    index: usize,
    cut: BlockCut,
    len: usize,
    is_halo: bool,
}

/// An edge along each axis.
type Patch = Vec<Edge>;

fn edges<T>(receiver: usize, runs: &[HaloRun<T>]) -> impl Iterator<Item = Edge> {
    runs.iter().enumerate().filter_map(move |(index, run)| match run.source {
        RunSource::Block(cut) => Some(Edge { receiver, index, cut, len: run.len, is_halo: run.is_halo }),
        RunSource::Constant(_) => None,
    })
}

fn shape_of(patch: &Patch) -> Vec<usize> {
    patch.iter().map(|edge| edge.len).collect()
}

fn len_of(patch: &Patch) -> usize {
    patch.iter().map(|edge| edge.len).product()
}

/// The elements of `block` in `patch`.
fn cut<T: Element>(block: &Array<T>, patch: &Patch) -> Array<T> {
    let slice = |x: Tensor, (axis, &Edge { cut, len, .. })| x.slice_axis(axis, cut.start, cut.step, len);
    Array::of(patch.iter().enumerate().fold(block.tensor.clone(), slice))
}

/// How the halos of a stencil are laid out on a domain, whatever the fields.
struct HaloPlan<T: Element> {
    op: &'static str,
    domain: Domain,
    reach: Vec<Reach<T>>,
    is_star: bool,
    /// This rank's, along each axis. An axis that is not split has only the block's.
    runs: Vec<Vec<HaloRun<T>>>,
}

impl<T: Element> HaloPlan<T> {
    fn new(op: &'static str, domain: &Domain, stencil: &Stencil<T>) -> Result<Self> {
        let Split { world, grid, .. } = domain.split();
        let reach = stencil.over(op, &grid.shape)?;
        let padded = grid.shape.iter().zip(&reach).map(|(len, reach)| len.saturating_add(reach.width()));
        checked_len(&padded.collect::<Vec<_>>()).map_err(|cause| error::named(op, cause))?;
        let mut plan =
            Self { op, domain: domain.clone(), reach, is_star: stencil.is_star(), runs: Vec::new() };
        let own = grid.coordinates(world.rank()).into_iter().enumerate();
        plan.runs = own.map(|(axis, coordinate)| plan.runs_at(axis, coordinate)).collect::<Result<_>>()?;
        Ok(plan)
    }

    fn runs_at(&self, axis: usize, coordinate: usize) -> Result<Vec<HaloRun<T>>> {
        let reach = match self.domain.split().grid.parts[axis] {
            1 => Reach { before: 0, after: 0, ..self.reach[axis] },
            _ => self.reach[axis],
        };
        runs(self.op, &self.domain.split().grid, (axis, coordinate), &reach)
    }

    /// Whether a patch has elements that the stencil reads.
    fn is_needed(&self, patch: &Patch) -> bool {
        let is_corner = patch.iter().filter(|edge| edge.is_halo).count() > 1;
        patch.iter().all(|edge| edge.len > 0) && !(self.is_star && is_corner)
    }

    /// The needed patches that `edges` make, by the other rank that `peer` gives the coordinates of.
    fn patches(&self, edges: &[Vec<Edge>], peer: fn(&Edge) -> usize) -> Result<BTreeMap<usize, Vec<Patch>>> {
        let counts: Vec<_> = edges.iter().map(Vec::len).collect();
        let count = counts.iter().fold(1_usize, |count, &more| count.saturating_mul(more));
        if count > MAX_RUNS {
            return Err(error::too_large(self.op, count as u128, MAX_RUNS as u128, "parts of a halo"));
        }
        let mut patches = BTreeMap::<_, Vec<_>>::new();
        for index in 0..count {
            let patch: Patch =
                unravel(index, &counts).into_iter().zip(edges).map(|(i, edges)| edges[i]).collect();
            let rank = self.domain.split().grid.rank_at(patch.iter().map(peer));
            if rank != self.domain.split().world.rank() && self.is_needed(&patch) {
                patches.entry(rank).or_default().push(patch);
            }
        }
        Ok(patches)
    }

    fn incoming(&self) -> Result<BTreeMap<usize, Vec<Patch>>> {
        let own = self.domain.split().grid.coordinates(self.domain.split().world.rank());
        let edges: Vec<_> = self.runs.iter().zip(own).map(|(runs, own)| edges(own, runs).collect()).collect();
        self.patches(&edges, |edge| edge.cut.owner)
    }

    fn outgoing(&self) -> Result<BTreeMap<usize, Vec<Patch>>> {
        let grid = &self.domain.split().grid;
        let mut all = Vec::new();
        for (axis, own) in grid.coordinates(self.domain.split().world.rank()).into_iter().enumerate() {
            let mut ours = Vec::new();
            for receiver in 0..grid.parts[axis] {
                ours.extend(
                    edges(receiver, &self.runs_at(axis, receiver)?).filter(|edge| edge.cut.owner == own),
                );
            }
            all.push(ours);
        }
        self.patches(&all, |edge| edge.receiver)
    }
}
