//! How a GPU's workgroups [stream](Stream) a chain, and what it then costs.
//!
//! Each stage takes registers, which limits a chain's depth. Long strips spend least on warming up, but there must be enough
//! to fill the device.

use super::Work;
use crate::ir::{Chain, Pipeline, Shape, Stream, Target, TileOrder, Workgroups};

/// The registers of one compute unit, in words.
const UNIT_REGISTERS: usize = 1 << 16;
/// What a thread may have, each with how many of those may hold fields from turn to turn.
const THREAD_REGISTERS: [(usize, usize); 2] = [(64, 28), (128, 92)];
/// The workgroups that any compute unit has places for.
const MOST_RESIDENT: usize = 8;
/// Keeps a workgroup far from any watchdog.
const MOST_TILES: usize = 1024;
/// A turn takes at least this share of a launch's time, since it waits for memory and for two barriers.
const TURN_LATENCY: f64 = 0.3;
/// What passing a value between threads costs, on each side.
const PASSING: f64 = 2.0;
/// Positions are 32-bit integers, and go once round the grid in each direction.
const LONGEST_AXIS: usize = 1 << 29;

/// Gives `chain` its best stream, and says what it then costs. `None` if none fits.
pub(super) fn choose(chain: &mut Chain, work: &Work, device: Workgroups, target: &Target) -> Option<f64> {
    let extents = Shape::from_iter((0..chain.tile.len()).map(|axis| chain.extent(axis)));
    extents.iter().all(|&extent| extent <= LONGEST_AXIS).then_some(())?;
    let taps = chain.shifted_taps()?;
    let has_halo = |axis: usize| chain.reaches(&taps, axis).iter().any(|own| own.start < 0 || own.end > 1);
    let costed = layouts(&extents, has_halo, device.threads).into_iter().filter_map(|stream| {
        let tile = (0..extents.len()).map(|axis| Some(stream.border_and_tile(chain, &taps, axis)?.1));
        let (tile, pipeline) = (tile.collect::<Option<Shape>>()?, Pipeline::new(chain, &taps, &stream));
        let (turn, per_unit) = turn_cost(chain, &pipeline, &stream, work, device)?;
        let resident = per_unit * device.units;
        let counts = Shape::from_iter(extents.iter().zip(&tile).map(|(extent, &tile)| extent.div_ceil(tile)));
        let (along, cells) = (counts[stream.axis], (0..extents.len()).map(|axis| stream.width(axis)));
        let (across, cells) = (counts.iter().product::<usize>() / along, cells.product::<usize>());
        let in_waves = |waves: usize| {
            let tiles = along.div_ceil((waves * resident / across).max(1)).min(MOST_TILES);
            let (groups, turns) = (across * along.div_ceil(tiles), (tiles + pipeline.warm_up) as f64);
            let arithmetic = (groups.next_multiple_of(device.units) as f64 * turn)
                .max(groups.div_ceil(resident) as f64 * target.launch_cost as f64 * TURN_LATENCY);
            // Half of the overlap is still in a cache, from a neighbour, and all of a large one.
            let overlap = (groups * cells) as f64 * turns / extents.iter().product::<usize>() as f64;
            let bytes = work.read_bytes as f64 * (1.0 + overlap.min(2.0)) / 2.0 + work.written_bytes as f64;
            let (arithmetic, memory) = (arithmetic * turns, bytes * target.byte_cost as f64);
            (arithmetic.max(memory) + arithmetic.min(memory) / 4.0, tiles)
        };
        let least = (across * along.div_ceil(MOST_TILES)).div_ceil(resident);
        let (cost, tiles) = (least..least + 4).map(in_waves).min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some((cost, tile, Stream { tiles, resident: per_unit, ..stream }))
    });
    let (cost, tile, stream) = costed.min_by(|a, b| a.0.total_cmp(&b.0))?;
    (chain.tile, chain.order) = (tile, TileOrder::Streamed(stream));
    Some(cost)
}

/// The ways to share a cross-section among at most `most_threads`.
fn layouts(extents: &[usize], has_halo: impl Fn(usize) -> bool, most_threads: usize) -> Vec<Stream> {
    let last = extents.len() - 1;
    let mut axes = Vec::from_iter(0..last);
    axes.sort_by_key(|&axis| (!has_halo(axis), std::cmp::Reverse(extents[axis])));
    // Each is the threads and cells along the last axis, and then along the next in importance.
    let (narrow, wide) = (most_threads / 2, most_threads);
    let mut shapes = vec![[narrow, 4, 1, 1], [narrow, 2, 1, 1]];
    match axes.len() {
        0 | 1 => {}
        _ if extents[last] <= 4 => {
            shapes = vec![[1, extents[last], narrow, 1], [1, extents[last], narrow, 2]]
        }
        _ => shapes.extend(
            [(16, 4, 1), (16, 4, 2), (16, 2, 2), (8, 4, 1)]
                .into_iter()
                .filter(|own| own.0 < wide)
                .map(|(threads, cells, rows)| [threads, cells, wide / threads, rows]),
        ),
    }
    let stream = |[threads, cells, row_threads, rows]: [usize; 4]| {
        let ones = Shape::from_elem(1, extents.len());
        let axis = axes.first().copied().unwrap_or(last);
        let mut stream = Stream { axis, tiles: 1, threads: ones.clone(), cells: ones, resident: 1 };
        (stream.threads[last], stream.cells[last]) = (threads, cells);
        axes.get(1)
            .iter()
            .for_each(|&&axis| (stream.threads[axis], stream.cells[axis]) = (row_threads, rows));
        stream
    };
    shapes.into_iter().map(stream).collect()
}

/// What a workgroup's turn costs, and how many workgroups a compute unit holds at once. `None` if one does not fit.
fn turn_cost(
    chain: &Chain,
    pipeline: &Pipeline,
    stream: &Stream,
    work: &Work,
    device: Workgroups,
) -> Option<(f64, usize)> {
    let (threads, cells) = (stream.threads.iter().product::<usize>(), stream.cells.iter().product::<usize>());
    let words = |field: usize| chain.fields[field].1.ty().size() / 4;
    let (mut kept, mut received) = (0, 0);
    for (field, window) in pipeline.windows.iter().enumerate() {
        for (cell, ages) in window {
            kept += words(field) * (ages.end() + 1 - ages.start().max(&1));
            received += words(field) * usize::from(!stream.owns(cell));
        }
    }
    let passed: usize = pipeline.passed(stream).iter().map(|own| words(own.0)).sum();
    (passed * 4 * threads <= device.shared_bytes).then_some(())?;
    let (registers, _) = THREAD_REGISTERS.into_iter().find(|&(_, room)| kept <= room)?;
    let moves = (kept - received) as f64 / 2.0 + (passed + received) as f64 * PASSING;
    let cost = threads as f64 * (work.costs.iter().sum::<f64>() * cells as f64 + moves);
    Some((cost, (UNIT_REGISTERS / registers / threads).clamp(1, MOST_RESIDENT)))
}
