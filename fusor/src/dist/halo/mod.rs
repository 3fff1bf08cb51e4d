//! Fetching the elements round a block that other ranks hold: its halo.
//!
//! A block in the middle of a 3 × 3 grid has three runs along each axis: before, its own, and after. One run
//! from each axis makes a *patch*, held by a single rank: here the block, 4 edges and 4 corners. Senders
//! and receivers list the patches between them in the same order, so one message without a header carries
//! them all, for every field.

mod assemble;
mod overlap;
mod runs;

use std::collections::{BTreeMap, HashMap};

use fusor_core::error;
use fusor_core::ir::checked_len;
use fusor_ops::Tensor;

use self::assemble::Halos;
pub(super) use self::overlap::Overlap;
use self::runs::{BlockCut, HaloRun, MAX_RUNS, RunSource, runs};
use super::domain::Split;
use super::grid::unravel;
use super::host::{Bytes, from_host, host_memory, to_host};
use super::stencil::Reach;
use super::{Shard, Stencil};
use crate::{Array, Element, Result, concat};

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

fn len_of(patches: &[Patch]) -> usize {
    patches.iter().map(|patch| patch.iter().map(|edge| edge.len).product::<usize>()).sum()
}

/// The elements of `block` in `patch`.
fn cut<T: Element>(block: &Array<T>, patch: &Patch) -> Array<T> {
    let slice = |x: Tensor, (axis, &Edge { cut, len, .. })| x.slice_axis(axis, cut.start, cut.step, len);
    Array::of(patch.iter().enumerate().fold(block.tensor.clone(), slice))
}

/// The fields of one exchange, and how their halos are laid out.
struct HaloPlan<'a, T: Element> {
    op: &'static str,
    split: &'a Split,
    fields: Vec<&'a Array<T>>,
    reach: Vec<Reach<T>>,
    is_star: bool,
    /// This rank's, along each axis. An axis that is not split has only the block's.
    runs: Vec<Vec<HaloRun<T>>>,
}

impl<T: Element> HaloPlan<'_, T> {
    fn runs_at(&self, axis: usize, coordinate: usize) -> Result<Vec<HaloRun<T>>> {
        let reach = match self.split.grid.parts[axis] {
            1 => Reach { before: 0, after: 0, ..self.reach[axis] },
            _ => self.reach[axis],
        };
        runs(self.op, &self.split.grid, (axis, coordinate), &reach)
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
            let rank = self.split.grid.rank_at(patch.iter().map(peer));
            if rank != self.split.world.rank() && self.is_needed(&patch) {
                patches.entry(rank).or_default().push(patch);
            }
        }
        Ok(patches)
    }

    fn incoming(&self) -> Result<BTreeMap<usize, Vec<Patch>>> {
        let own = self.split.grid.coordinates(self.split.world.rank());
        let edges: Vec<_> = self.runs.iter().zip(own).map(|(runs, own)| edges(own, runs).collect()).collect();
        self.patches(&edges, |edge| edge.cut.owner)
    }

    fn outgoing(&self) -> Result<BTreeMap<usize, Vec<Patch>>> {
        let grid = &self.split.grid;
        let mut all = Vec::new();
        for (axis, own) in grid.coordinates(self.split.world.rank()).into_iter().enumerate() {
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

/// An exchange that is ready to run. Only its messages are left that could fail.
pub(super) struct Exchange<'a, T: Element> {
    plan: HaloPlan<'a, T>,
    /// Each receiver's share of `faces`, in bytes.
    outgoing: Vec<(usize, usize)>,
    faces: Bytes,
    incoming: BTreeMap<usize, Vec<Patch>>,
    received: Bytes,
}

impl<'a, T: Element> Exchange<'a, T> {
    /// Reads the faces that other ranks need, in one download. There is at least one shard.
    pub fn prepare(op: &'static str, shards: &[&'a Shard<T>], stencil: &Stencil<T>) -> Result<Self> {
        let split = shards[0].domain().split();
        let device = shards[0].local().device();
        for shard in shards {
            device.0.check_same(op, shard.local().device().0)?;
            let other = &shard.domain().split().grid;
            if *other != split.grid {
                return Err(error::invalid(
                    op,
                    format_args!("the shards have different domains: {} and {other}", split.grid),
                ));
            }
        }
        let reach = stencil.over(op, &split.grid.shape)?;
        let padded =
            split.grid.shape.iter().zip(&reach).map(|(len, reach)| len.saturating_add(reach.width()));
        checked_len(&padded.collect::<Vec<_>>()).map_err(|cause| error::named(op, cause))?;
        let fields = shards.iter().map(|shard| shard.local()).collect();
        let mut plan = HaloPlan { op, split, fields, reach, is_star: stencil.is_star(), runs: Vec::new() };
        let own = split.grid.coordinates(split.world.rank()).into_iter().enumerate();
        plan.runs = own.map(|(axis, coordinate)| plan.runs_at(axis, coordinate)).collect::<Result<_>>()?;

        let (incoming, outgoing) = (plan.incoming()?, plan.outgoing()?);
        let patches = outgoing.values().flatten();
        let faces: Vec<_> =
            patches.flat_map(|patch| plan.fields.iter().map(move |field| (field, patch))).collect();
        let faces = if faces.is_empty() {
            host_memory(0)?
        } else {
            // Otherwise a pending field would be computed once for its faces and once for the body.
            plan.fields.iter().try_for_each(|field| field.eval())?;
            let faces: Vec<_> = faces.into_iter().map(|(field, patch)| cut(field, patch).flatten()).collect();
            to_host(&concat(&faces.iter().collect::<Vec<_>>(), 0)?.tensor)?
        };
        let bytes = |patches: &Vec<Patch>| len_of(patches) * shards.len() * T::DTYPE.size();
        let received = host_memory(incoming.values().map(bytes).sum())?;
        let outgoing = outgoing.iter().map(|(&rank, patches)| (rank, bytes(patches))).collect();
        Ok(Self { plan, outgoing, faces, incoming, received })
    }

    /// How to compute while the halos are on their way, if any come from other ranks.
    pub fn overlap(&self) -> Option<Overlap<T>> {
        if self.incoming.is_empty() { None } else { Overlap::of(&self.plan) }
    }

    /// Sends and receives, running `meanwhile` in between, and gives each field with its halo.
    pub fn run(self, meanwhile: &mut dyn FnMut()) -> Result<Vec<Array<T>>> {
        let Self { plan, outgoing, mut faces, incoming, mut received } = self;
        let size = T::DTYPE.size();
        let mut rest = faces.bytes_mut();
        let sends: Vec<_> = outgoing.iter().map(|&(rank, bytes)| (rank, &*take(&mut rest, bytes))).collect();
        let mut rest = received.bytes_mut();
        let receive = |(&rank, patches): (&usize, &Vec<Patch>)| {
            (rank, take(&mut rest, len_of(patches) * plan.fields.len() * size))
        };
        let mut receives: Vec<_> = incoming.iter().map(receive).collect();
        let world = &plan.split.world;
        world.transport().exchange(&sends, &mut receives, &mut || world.alone(&mut *meanwhile))?;

        let all = from_host::<T>(plan.op, &plan.fields[0].device(), &[received.size() / size], received)?;
        let (mut patches, mut start) = (HashMap::new(), 0);
        for patch in incoming.values().flatten() {
            let (shape, key) = (shape_of(patch), patch.iter().map(|edge| edge.index).collect::<Vec<_>>());
            let len: usize = shape.iter().product();
            for field in 0..plan.fields.len() {
                let elements = all.tensor.slice_axis(0, start, 1, len).reshape(&shape);
                patches.insert((field, key.clone()), Array::of(elements.expect("it has as many elements")));
                start += len;
            }
        }
        Halos::new(plan, patches).blocks()
    }
}

/// Splits the first `bytes` off `rest`.
fn take<'a>(rest: &mut &'a mut [u8], bytes: usize) -> &'a mut [u8] {
    rest.split_off_mut(..bytes).expect("the buffer was sized for every message")
}
