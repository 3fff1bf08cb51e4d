//! The shape of a chain's tiles on a CPU, and what the chain then costs.
//!
//! Small tiles stay in cache, but more of each is overlap. Costs count additions of `f32`, as the [`Target`]'s do.

use super::Work;
use crate::ir::{Caches, Chain, Shape, Target, TileOrder, hull};

/// The planes of a tile that is swept. Its ends are computed twice.
const SWEPT_PLANES: usize = 128;
/// Those of a sweep's first input that should stay in cache.
const INPUT_PLANES: usize = 3;

/// Starting a row costs as much as this many of its elements.
const ROW_START: f64 = 24.0;
/// The short pieces at the ends of a row, if it is whole and if it is cut.
const EDGE_PIECES: [usize; 2] = [2, 6];
/// Rows at least this long are cut at whole vectors.
const LONG_ROW: usize = 64;
const VECTOR: usize = 16;
/// How many rows a tile might have, if it has several axes.
const ROWS: [usize; 5] = [16, 32, 64, 128, 256];

/// Gives `chain` its best tile, and says what it then costs. `None` if none fits.
pub(super) fn choose(chain: &mut Chain, work: &Work, caches: Caches, target: &Target) -> Option<f64> {
    let extents = Shape::from_iter((0..chain.tile.len()).map(|axis| chain.extent(axis)));
    chain.tile.fill(1);
    let halos = Shape::from_iter((0..extents.len()).map(|axis| widest(chain, axis, extents[axis] / 2) - 1));
    let cells = caches.bytes / (chain.places().1 * chain.element_size() + work.reread_size);
    let mut tiles = Vec::from_iter(
        ROWS.iter().filter_map(|&rows| Some((tile(&extents, &halos, cells, rows)?, TileOrder::ByStages))),
    );
    if extents.len() > 2 && halos[0] > 0 {
        let kept =
            [0, extents[0] / 2, extents[0] - 1].map(|number| chain.sweep(number).kept.iter().sum::<usize>());
        let planes = kept.into_iter().fold(0, usize::max) + INPUT_PLANES;
        let cells = caches.bytes / (planes * chain.element_size() + halos[0] / 2 * work.reread_size);
        let across = ROWS.iter().filter_map(|&rows| tile(&extents[1..], &halos[1..], cells, rows));
        tiles.extend(across.map(|across| ([&[SWEPT_PLANES], &across[..]].concat().into(), TileOrder::Swept)));
    }
    tiles.dedup();
    let costed = tiles.into_iter().map(|(mut tile, order)| {
        // The threads finish together if each gets equally many.
        let others: usize = (1..tile.len()).map(|axis| extents[axis].div_ceil(tile[axis])).product();
        let count = (extents[0].div_ceil(tile[0]) * others).next_multiple_of(caches.threads).div_ceil(others);
        tile[0] = extents[0].div_ceil(count);
        (chain.tile, chain.order) = (tile.clone(), order.clone());
        (cost(chain, work, caches, target), tile, order)
    });
    let cost;
    (cost, chain.tile, chain.order) = costed.min_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(cost)
}

/// Whether every tile is much like the middle one, by which [`choose`] went. One row might read another far away.
pub(super) fn are_even(chain: &Chain) -> bool {
    (0..chain.tile.len()).all(|axis| {
        let usual = widest(chain, axis, (chain.tiles(axis) - 1) / 2);
        (0..chain.tiles(axis)).all(|number| widest(chain, axis, number) <= usual + usual / 4 + VECTOR / 2)
    })
}

/// How many positions along `axis` all the stages of a tile cover together.
fn widest(chain: &Chain, axis: usize, number: usize) -> usize {
    chain.spans(axis, number).into_iter().fold(0..0, hull).len().max(1)
}

/// A tile of about these many `rows`, which with its `halos` has at most these many `cells`.
fn tile(extents: &[usize], halos: &[usize], cells: usize, rows: usize) -> Option<Shape> {
    let (last, mut tile) = (extents.len() - 1, Shape::from(extents));
    // As few pieces as fit, of one length, and the room that one takes.
    let cut = |axis: usize, room: usize| match extents[axis] {
        whole if whole <= room => Some((whole, whole)),
        whole => {
            let own = whole.div_ceil(whole.div_ceil(room.checked_sub(halos[axis]).filter(|&own| own > 0)?));
            Some((own, own + halos[axis]))
        }
    };
    let (own, taken) = cut(last, cells / rows.min(extents[..last].iter().product()))?;
    tile[last] = if (LONG_ROW..extents[last]).contains(&own) { own.next_multiple_of(VECTOR) } else { own };
    let mut left = cells / taken;
    for axis in (0..last).rev() {
        let sharers = 1 + halos[..axis].iter().filter(|&&halo| halo > 0).count();
        let (own, taken) = cut(axis, ((left as f64).powf(1.0 / sharers as f64) as usize).max(1))?;
        (tile[axis], left) = (own, left / taken);
    }
    Some(tile)
}

fn cost(chain: &Chain, work: &Work, caches: Caches, target: &Target) -> f64 {
    let (mut elements, mut read, mut tiles) = (vec![1.0; chain.stages.len()], work.read_bytes as f64, 1);
    for axis in 0..chain.tile.len() {
        let count = chain.tiles(axis);
        let spans = chain.spans(axis, (count - 1) / 2);
        // A row of the grid is started once in each tile, and a few more times at its edges.
        let starts =
            if axis + 1 < chain.tile.len() { 0 } else { count + EDGE_PIECES[usize::from(count > 1)] };
        let scale = if count == 1 { 1.0 } else { chain.extent(axis) as f64 / chain.tile[axis] as f64 };
        elements
            .iter_mut()
            .zip(&spans)
            .for_each(|(all, span)| *all *= span.len() as f64 * scale + starts as f64 * ROW_START);
        // Half of the overlap is still in a cache, from the tile before.
        read *=
            (1.0 + spans.into_iter().fold(0..0, hull).len() as f64 * scale / chain.extent(axis) as f64) / 2.0;
        tiles *= count;
    }
    let arithmetic: f64 = elements.iter().zip(&work.costs).map(|(elements, cost)| elements * cost).sum();
    let idling = tiles.next_multiple_of(caches.threads) as f64 / tiles as f64;
    (arithmetic + (read + work.written_bytes as f64) * target.byte_cost as f64) * idling
        + (tiles * chain.stages.len()) as f64 * target.launch_cost as f64
}
