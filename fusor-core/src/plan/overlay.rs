//! Joins and slice updates that a kernel computes, by picking an operand for each element.
//!
//! After `u[1:-1] = f(u); u[0] = u[1]`, element `i` is `f(u)[0]` if `i` is 0, `f(u)[i - 1]` in the interior,
//! and else the old `u[i]`. That is one kernel, which also fuses with what reads the new `u`. A row written
//! to a large table is no overlay: it is [stored in its place](super::pieces).

use smallvec::{SmallVec, smallvec};

use super::coordinates::{Coordinate, Coordinates, Shifted, Variable};
use super::facts::Facts;
use crate::ir::{Block, EdgeRange, Layout, Target, ValueId};

/// A kernel computes every part at every position, so a join of more parts than this must be cheap.
pub(super) const FEW_PARTS: usize = 4;
const MOST_PARTS: usize = 16;
/// How thick a boundary line may be, and how far from the end of its axis if another is at the end.
const THICKEST_EDGE: usize = 4;
/// The most that a launch's cost may add to a limit, which bounds a kernel's length.
const MOST_SHARE: usize = 150;
/// What a boundary line may cost where kernels chain. A launch of its own would end the chain.
const CHAINED_LINE_COST: usize = 64;

/// The blocks of an assembly of this `shape`, if it is best computed as an overlay.
pub(super) fn blocks(
    shape: &[usize],
    regions: &[Layout],
    operands: &[ValueId],
    values: &[Facts],
    target: &Target,
) -> Option<Vec<Block>> {
    let (len, pieces) =
        (shape.iter().product::<usize>(), operands[..regions.len()].iter().map(|&id| &values[id]));
    let block =
        |(region, piece): (&Layout, &Facts)| Block::of(shape, (region, piece.shape)).filter(Block::is_solid);
    let blocks: Vec<Block> =
        regions.iter().zip(pieces.clone()).take(MOST_PARTS).map(block).collect::<Option<_>>()?;
    let weight = pieces.clone().map(Facts::weight_as_operand).fold(0, usize::saturating_add);
    let is_cheap = weight <= target.line_cost + (target.launch_cost / len).min(MOST_SHARE);
    let is_worth_it = match operands.get(regions.len()).map(|&base| &values[base]) {
        None => regions.len() <= FEW_PARTS || is_cheap,
        Some(_) if pieces.map(|piece| piece.len).sum::<usize>() > len / 2 => regions.len() == 1 || is_cheap,
        // The kernel that computes the base can draw its boundary lines too.
        Some(base) => {
            let is_within = |depth: usize, Block(runs): &Block| {
                let mut axes = runs
                    .iter()
                    .zip(shape)
                    .filter(|(run, extent)| run.len < **extent && run.len <= THICKEST_EDGE);
                axes.any(|(run, extent)| run.start.min(extent - run.start - run.len) <= depth)
            };
            let are_lines = blocks.iter().all(|block| is_within(THICKEST_EDGE, block))
                && blocks.iter().any(|block| is_within(0, block));
            let may_chain = target.tiles.is_some() && weight <= CHAINED_LINE_COST;
            base.computes() && !base.is_reduction() && (is_cheap || may_chain) && are_lines
        }
    };
    (is_worth_it && blocks.len() == regions.len()).then_some(blocks)
}

/// One operand of an overlay, as a kernel reads it.
pub(super) struct Layer {
    /// Its position among the operands.
    pub operand: usize,
    pub at: Coordinates,
    /// It shows where the position along each of these axes of the kernel is within its range.
    pub masks: SmallVec<[(usize, EdgeRange); 2]>,
}

/// The operands that may show when an overlay is read `at` these coordinates. The last shows wherever no
/// other does. `None` if a kernel could not tell.
pub(super) fn layers(
    overlay: &Facts,
    blocks: &[Block],
    values: &[Facts],
    at: &[Coordinate],
    extents: &[usize],
) -> Option<Vec<Layer>> {
    let mut layers = Vec::new();
    'blocks: for (operand, Block(runs)) in blocks.iter().enumerate() {
        let rank = values[overlay.operands[operand]].shape.len();
        let mut layer = Layer { operand, at: vec![Coordinate::default(); rank], masks: smallvec![] };
        for ((run, coordinate), &extent) in runs.iter().zip(at).zip(overlay.shape) {
            let start = -(run.start as isize);
            let own = match coordinate.reach(extents).map(|(low, high)| (low + start, high + start)) {
                _ if run.len == extent => coordinate.clone(),
                Some((low, high)) if high < 0 || low >= run.len as isize => continue 'blocks,
                _ => match coordinate.shifted(start, run.len, extents)? {
                    Shifted::Inside(own) => own,
                    Shifted::Outside(_) => continue 'blocks,
                    Shifted::Crossing(axis, range) => {
                        layer.masks.push((axis, range));
                        Coordinate::of(Variable::Masked(axis, range))
                    }
                },
            };
            if let Some(axis) = run.axis {
                layer.at[axis] = own;
            }
        }
        if layer.masks.is_empty() {
            return Some(vec![layer]);
        }
        layers.push(layer);
    }
    if overlay.base().is_some() {
        layers.push(Layer { operand: blocks.len(), at: at.to_vec(), masks: smallvec![] });
    }
    (!layers.is_empty()).then_some(layers)
}
