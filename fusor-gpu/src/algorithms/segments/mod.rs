//! Sums of segments, in an order that follows from the entries' places alone.
//!
//! The entries are cut into even *tiles*, whatever the segments' lengths. With the keys
//! `[2, 2, 5, 7, .., 7]`, a tile adds the runs of 2 and 5 to the target: they end within it, so no other tile
//! of that level writes there. The run of 7 may go on, so its sum becomes one entry of the next level. The
//! work is linear however uneven the segments are, and long ones add in a tree.
//!
//! Where entries are single numbers, a workgroup shares a tile, so that it reads neighbouring memory. Where
//! they are rows, each thread has a short tile of one column.

mod run;
mod starts;
mod tile;

use fusor_core::Result;
use fusor_core::ir::{SegmentSum, Segments};

use self::tile::SumTiles;
use super::workgroup;
use crate::{BufferSlot, Capabilities, LaunchList, Parameters};

/// The consecutive entries of one thread.
const CHUNK: usize = 8;
/// This many workgroups may be mostly idle, if that saves a level.
const FEW_GROUPS: usize = 64;

pub fn add(launches: &mut LaunchList, capabilities: &Capabilities, task: &SegmentSum) -> Result<()> {
    let mut slots = (0..).map(BufferSlot::Task);
    let mut next = || slots.next().expect("they never end");
    let (segments, values, order, weights) =
        (next(), next(), task.has_order.then(&mut next), task.weighted_rows.map(|_| next()));
    SegmentJob { task: *task, segments, values, order, weights, target: next() }.add(launches, capabilities)
}

/// A task with its buffers.
pub struct SegmentJob {
    pub task: SegmentSum,
    pub segments: BufferSlot,
    pub values: BufferSlot,
    pub order: Option<BufferSlot>,
    pub weights: Option<BufferSlot>,
    pub target: BufferSlot,
}

impl SegmentJob {
    pub fn add(self, launches: &mut LaunchList, capabilities: &Capabilities) -> Result<()> {
        let SegmentSum { ty, by, outer, len, count, inner, .. } = self.task;
        let rows = self.task.weighted_rows.unwrap_or(count);
        let (index, threads) =
            (capabilities.index_type(outer * len.max(count).max(rows) * inner)?, workgroup(capabilities));
        let is_shared = inner == 1 && count > CHUNK && (outer <= FEW_GROUPS || count >= threads * CHUNK / 4);
        let tile = if is_shared { threads * CHUNK } else { CHUNK };
        let tiles = count.div_ceil(tile);
        let mut keys_every = |step| starts::add_keys(launches, capabilities, &self, index, step);
        let (by, mut buffers) = match by {
            Segments::Starts if is_shared => (by, vec![self.segments, keys_every(tile)?]),
            Segments::Starts => (Segments::Keys, vec![keys_every(1)?]),
            Segments::Keys => (by, vec![self.segments]),
        };
        let all_tiles = outer * tiles * inner;
        let carried = [tiles * 4, if tiles > 1 { all_tiles * ty.size() } else { 1 }];
        let [segments, values] = carried.map(|bytes| launches.add_scratch(bytes));
        buffers.extend(self.order.into_iter().chain(self.weights).chain([
            self.values,
            segments,
            values,
            self.target,
        ]));
        let is_aligned = inner == 1 && (outer == 1 || count.is_multiple_of(4));
        launches.add(
            "sum segments",
            SumTiles {
                ty,
                index,
                by,
                has_order: self.order.is_some(),
                has_weights: self.weights.is_some(),
                is_shared,
                is_aligned,
            },
            capabilities.flat_grid(if is_shared { all_tiles } else { all_tiles.div_ceil(threads) })?,
            &buffers,
            Parameters::of(index, [len, count, inner, tiles, all_tiles, rows]),
        );
        if tiles == 1 {
            return Ok(());
        }
        let task = SegmentSum {
            by: Segments::Keys,
            has_order: false,
            weighted_rows: None,
            count: tiles,
            ..self.task
        };
        Self { task, segments, values, order: None, weights: None, target: self.target }
            .add(launches, capabilities)
    }
}
