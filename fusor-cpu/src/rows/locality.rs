//! Decides how a program uses the caches. None of it changes a result.
//!
//! Softmax keeps its exponentials from one pass to the next, if its rows fit the cache. A large input is
//! prefetched, and an output of 32 MiB or more is written past the caches.

use fusor_core::ir::{RegisterType, Storage};

use super::flat::{AxisSet, Flat, SourceOrigin, StreamSource};
use super::kernel::{Code, Extent, LANES, LineId, Order};
use super::pass::CACHE_LINE;
use super::tiling::{AxisCuts, Tiling, View};

/// The elements of a row tile that is still in the second cache for its next pass.
const CACHED_ROWS: usize = 1 << 16;
/// The cycles of a vector that is faster to store and load than to compute again.
const WORTH_KEEPING: f64 = 8.0;
/// More values than this would push each other out of the cache.
const MAX_KEPT: usize = 4;
/// An input of fewer elements is likely to be in a cache already.
const UNCACHED_INPUT: usize = 1 << 20;
/// How many bytes ahead a sequential input is prefetched: past the end of the page, where the
/// processor's own prefetcher stops.
const DISTANCE: usize = 8192;
/// More prefetches than this would take the buffers of the loads themselves.
const MAX_PREFETCHES: usize = 4;
/// An output of this many bytes leaves the caches before anything reads it.
const STREAMED_BYTES: usize = 32 << 20;
/// The ends of a row of this many bytes are a small part of it.
const STREAMED_ROW_BYTES: usize = 2048;

fn rows_stay_cached(flat: &Flat, tiling: &Tiling) -> bool {
    let Extent { lanes, steps } = tiling.largest();
    flat.passes > 1
        && tiling.columns.count.saturating_mul(lanes.next_multiple_of(LANES) * steps) <= CACHED_ROWS
}

/// The costly values that several passes need, such as softmax's exponentials, each with the pass
/// that computes it.
pub(super) fn kept_values(flat: &Flat, tiling: &Tiling) -> Vec<(LineId, usize)> {
    if !rows_stay_cached(flat, tiling) {
        return Vec::new();
    }
    let tile: AxisSet = 1 << tiling.view.lanes | 1 << tiling.columns.cuts.axis;
    let mut costs: Vec<f64> = Vec::with_capacity(flat.nodes.len());
    for node in &flat.nodes {
        let operands: f64 = node.code.operands().iter().map(|&operand| costs[operand]).sum();
        costs.push(if node.axes & tile == tile { node.code.cost() + operands } else { 0.0 });
    }
    let (mut computed_in, mut kept) = (vec![None; flat.nodes.len()], Vec::new());
    for pass in 0..flat.passes {
        let is_keepable = |id: LineId| costs[id] >= WORTH_KEEPING && flat.nodes[id].ty != RegisterType::Bool;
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

/// The packed inputs that later passes find where the first left them, each with that pass.
pub(super) fn kept_inputs(flat: &Flat, tiling: &Tiling) -> Vec<(LineId, usize)> {
    if flat.passes == 1 || tiling.columns.count > 1 {
        return Vec::new();
    }
    let tile: AxisSet = 1 << tiling.view.lanes | 1 << tiling.columns.cuts.axis;
    let needed: Vec<_> = (0..flat.passes).map(|pass| flat.needed(flat.results(pass), |_| false)).collect();
    let kept = flat.nodes.iter().enumerate().filter_map(|(id, node)| {
        let Code::Load(source) = node.code else { return None };
        let source = &flat.sources[source];
        let is_packed = matches!(source.origin, SourceOrigin::Buffer(..)) && tiling.view.packs(flat, source);
        let mut readers = (0..flat.passes).filter(|&pass| needed[pass][id]);
        let first = readers.next()?;
        (is_packed && node.axes & tile == tile && readers.next().is_some()).then_some((id, first))
    });
    kept.collect()
}

/// What `pass` should prefetch: the large inputs, where they are read soon.
pub(super) fn lookahead(flat: &Flat, tiling: &Tiling, pass: usize) -> Vec<StreamSource> {
    // Memory would be idle while the later passes work in the cache, so the second takes over.
    let by_rows = rows_stay_cached(flat, tiling);
    if pass != usize::from(by_rows) {
        return Vec::new();
    }
    let (view, tile) = (tiling.view, tiling.largest());
    let shifted = |mut source: StreamSource| {
        let stride = |axis: usize| flat.stride(&source.access, axis, None);
        let next_tile = |cuts: &AxisCuts| stride(cuts.axis) * cuts.longest as isize;
        let elements = DISTANCE / source.ty.size();
        let steps = (elements / 2).div_ceil(tile.lanes);
        let ahead = match view.order {
            _ if by_rows => next_tile(&tiling.rows.cuts),
            Order::Along if is_sequential(flat, &source) && !tiling.is_blocked => elements as isize,
            Order::Along if tile.steps >= 4 * steps => stride(view.steps) * steps as isize,
            Order::Across if tiling.group > 1 => next_tile(&tiling.columns.cuts),
            // Short windows that slide along the lanes read their array in order.
            Order::Across
                if stride(view.lanes) == 1 && stride(view.steps).unsigned_abs() * tile.steps < elements =>
            {
                elements as isize
            }
            _ => 0,
        };
        source.access.offset += ahead;
        (ahead != 0 && source.axes >> view.lanes & 1 == 1 && !view.packs(flat, &source)).then_some(source)
    };
    let ahead = |source: &StreamSource| match view.packs(flat, source) {
        true => next_block(flat, tiling, source),
        false => Vec::from_iter(shifted(source.clone())),
    };
    leading_inputs(flat)
        .into_iter()
        .filter(|source| !tiling.is_field(source))
        .flat_map(ahead)
        .take(MAX_PREFETCHES)
        .collect()
}

/// If the next tile of a packed `source` is one block of short rows, streams that together sweep it.
/// Packing only waits for memory, so the block should come while the kernel computes.
fn next_block(flat: &Flat, tiling: &Tiling, source: &StreamSource) -> Vec<StreamSource> {
    let View { lanes, steps, order } = tiling.view;
    let (width, length) = (flat.stride(&source.access, lanes, None), tiling.largest().lanes as isize);
    let mut next = source.clone();
    next.access.offset += width * length;
    match order {
        _ if !source.access.edges.is_empty() => Vec::new(),
        Order::Across if source.access.strides[steps] == 1 && width == flat.extents[steps] as isize => {
            // Each vector of rows then asks for its cache lines in order.
            next.access.strides[steps] = (CACHE_LINE / source.ty.size()) as isize;
            vec![next]
        }
        // A kernel moves a stream on by one element for each lane, so each takes its part of the block.
        Order::Along if tiling.largest().steps == 1 && width <= MAX_PREFETCHES as isize => {
            let part = |number: isize| {
                let mut part = next.clone();
                part.access.offset += number * length;
                part
            };
            (0..width).map(part).collect()
        }
        _ => Vec::new(),
    }
}

/// For each large buffer that is read, the source that is furthest into it: a stencil's others follow.
fn leading_inputs(flat: &Flat) -> Vec<&StreamSource> {
    let middle: Vec<usize> = flat.extents.iter().map(|extent| extent / 2).collect();
    let address = |source: &StreamSource| flat.address(&source.access, &middle);
    let mut leaders: Vec<&StreamSource> = Vec::new();
    for node in &flat.nodes {
        let Code::Load(source) = node.code else { continue };
        let source = &flat.sources[source];
        let elements: usize = source.moving_axes().map(|axis| flat.extents[axis]).product();
        if !matches!(source.origin, SourceOrigin::Buffer(_, Storage::Word(_))) || elements < UNCACHED_INPUT {
            continue;
        }
        match leaders.iter_mut().find(|leader| leader.origin == source.origin) {
            Some(leader) if address(source) > address(leader) => *leader = source,
            Some(_) => {}
            None => leaders.push(source),
        }
    }
    leaders
}

/// Whether `source` is in row-major order, with gaps no wider than a halo.
fn is_sequential(flat: &Flat, source: &StreamSource) -> bool {
    let mut pitch = 1;
    source.moving_axes().rev().all(|axis| {
        let stride = flat.stride(&source.access, axis, None);
        let follows = (pitch..=pitch + pitch / 8).contains(&stride);
        pitch = stride * flat.extents[axis] as isize;
        follows
    })
}

/// Whether to write `target` without first reading its lines into the cache, which would add half
/// to the traffic of a copy.
pub(super) fn is_streamed(flat: &Flat, view: View, target: &StreamSource) -> bool {
    let is_read = |code| matches!(code, Code::Load(source) if flat.sources[source].origin == target.origin);
    let stores =
        flat.element_stores.iter().filter(|&&(other, _)| flat.sources[other].origin == target.origin);
    // A recurrence writes its rows once each, but its states again and again.
    let turns = if flat.turns.count == 0 { 1 } else { target.access.drift.map_or(0, |_| flat.turns.count) };
    let elements = flat.extents.iter().product::<usize>().saturating_mul(stores.count() * turns);
    let row_bytes = flat.extents[view.lanes].saturating_mul(target.ty.size());
    // A cache line that gets stores of both kinds is slower than either, and odd rows have one at each end.
    let fills_lines = row_bytes.is_multiple_of(CACHE_LINE) || row_bytes >= STREAMED_ROW_BYTES;
    elements.saturating_mul(target.ty.size()) >= STREAMED_BYTES
        && (view.packs(flat, target) || view.order == Order::Along && fills_lines)
        && !flat.nodes.iter().any(|node| is_read(node.code))
}
