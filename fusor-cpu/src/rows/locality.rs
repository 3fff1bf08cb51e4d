//! How a program uses the caches: what it keeps from pass to pass, fetches ahead, and writes past
//! them. None of it changes a result.

use fusor_core::dtype::{Storage, Ty};

use super::flat::{Axes, Flat, Origin, Source};
use super::kernel::{Code, Extent, Id, LANES};
use super::tiling::Tiling;

/// The elements of a row tile that is still in the second cache for its next pass.
const CACHED_ROWS: usize = 1 << 16;
/// The cycles of a vector that is faster to store and load than to compute again.
const WORTH_KEEPING: f64 = 8.0;
/// More values than this would push each other out of the cache.
const MAX_KEPT: usize = 4;
/// A domain of fewer elements is likely to be in a cache already.
const UNCACHED_DOMAIN: usize = 1 << 20;
/// The processor's own prefetcher gets little from a run of at most this many elements.
const SHORT_RUN: usize = 1024;
/// More prefetches than this would take the buffers of the loads themselves.
const MAX_PREFETCHES: usize = 4;
/// An output of this many bytes leaves the caches before anything reads it.
const STREAMED_BYTES: usize = 32 << 20;

fn rows_stay_cached(flat: &Flat, tiling: &Tiling) -> bool {
    let Extent { lanes, steps } = tiling.largest();
    flat.passes > 1 && tiling.columns.count.saturating_mul(lanes.next_multiple_of(LANES) * steps) <= CACHED_ROWS
}

/// The costly values that several passes need, such as softmax's exponentials, each with the pass
/// that computes it.
pub(super) fn kept_values(flat: &Flat, tiling: &Tiling) -> Vec<(Id, usize)> {
    if !rows_stay_cached(flat, tiling) {
        return Vec::new();
    }
    let tile: Axes = 1 << tiling.view.lanes | 1 << tiling.columns.cuts.axis;
    let mut costs: Vec<f64> = Vec::with_capacity(flat.nodes.len());
    for node in &flat.nodes {
        let operands: f64 = node.code.operands().iter().map(|&operand| costs[operand]).sum();
        costs.push(if node.axes & tile == tile { node.code.cost() + operands } else { 0.0 });
    }
    let (mut computed_in, mut kept) = (vec![None; flat.nodes.len()], Vec::new());
    for pass in 0..flat.passes {
        let is_keepable = |id: Id| costs[id] >= WORTH_KEEPING && flat.nodes[id].ty != Ty::Bool;
        let needed = flat.needed(flat.results(pass), |id| computed_in[id].is_some() && is_keepable(id));
        for id in (0..needed.len()).filter(|&id| needed[id] && is_keepable(id)) {
            match computed_in[id] {
                None => computed_in[id] = Some(pass),
                Some(first) if !kept.contains(&(id, first)) => kept.push((id, first)),
                Some(_) => {}
            }
        }
    }
    kept.truncate(MAX_KEPT);
    kept
}

/// What `pass` should prefetch: the inputs of the tile that is walked next.
pub(super) fn lookahead(flat: &Flat, tiling: &Tiling, pass: usize) -> Vec<Source> {
    let (view, rows, columns) = (tiling.view, &tiling.rows.cuts, &tiling.columns.cuts);
    let tile = tiling.largest();
    let next = match pass {
        _ if flat.extents.iter().product::<usize>() < UNCACHED_DOMAIN => return Vec::new(),
        // Memory would be idle while the later passes work in the cache.
        1 if rows_stay_cached(flat, tiling) => rows,
        0 if tiling.group > 1 && tile.steps > 1 && tile.lanes <= SHORT_RUN => columns,
        _ => return Vec::new(),
    };
    let loads = flat.nodes.iter().filter_map(|node| match node.code {
        Code::Load(source) => Some(&flat.sources[source]),
        _ => None,
    });
    let planes = loads.filter_map(|source| {
        let is_affine = matches!(source.origin, Origin::Buffer(_, Storage::Word(_))) && source.access.folds.is_empty();
        let mut ahead = is_affine.then(|| source.clone())?;
        let access = &mut ahead.access;
        access.offset += access.strides[next.axis] * next.longest as isize;
        if access.strides[view.steps] == 1 && tile.lanes == tile.steps {
            // A square tile has the same cache lines whichever way it is walked.
            access.strides.swap(view.lanes, view.steps);
        }
        (access.strides[view.lanes] == 1 && access.strides[view.steps] != 0).then_some(ahead)
    });
    planes.take(MAX_PREFETCHES).collect()
}

/// Whether to write `target` without first reading its lines into the cache, which would add half
/// to the traffic of a copy.
pub(super) fn is_streamed(flat: &Flat, target: &Source) -> bool {
    let is_read = |code| matches!(code, Code::Load(source) if flat.sources[source].origin == target.origin);
    let elements: usize = flat.extents.iter().product();
    elements.saturating_mul(target.ty.size()) >= STREAMED_BYTES && !flat.nodes.iter().any(|node| is_read(node.code))
}
