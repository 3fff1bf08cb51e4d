//! Where a block's halo comes from, along one axis.
//!
//! With blocks `0..2`, `2..4` and `4..6`, a halo of 3 before the last is two runs: one element of the first
//! block, then all of the second.

use fusor_core::error;

use crate::dist::grid::RankGrid;
use crate::dist::stencil::Reach;
use crate::{Boundary, Element, Result};

/// Only a halo that laps its axis thousands of times comes in more runs.
pub(super) const MAX_RUNS: usize = 1 << 16;

/// Neighbouring positions of a block with its halo, which all come from one place.
#[derive(Clone, Copy, Debug)]
pub(super) struct HaloRun<T> {
    pub len: usize,
    pub source: RunSource<T>,
    pub is_halo: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum RunSource<T> {
    Constant(T),
    Block(BlockCut),
}

/// Of the blocks at coordinate `owner`, the elements from `start` on by `step`.
#[derive(Clone, Copy, Debug)]
pub(super) struct BlockCut {
    pub owner: usize,
    pub start: usize,
    pub step: isize,
}

/// The runs, in order, of the blocks at `coordinate` along `axis`. Just one is not halo: the block.
pub(super) fn runs<T: Element>(
    op: &'static str,
    grid: &RankGrid,
    (axis, coordinate): (usize, usize),
    reach: &Reach<T>,
) -> Result<Vec<HaloRun<T>>> {
    let own = grid.span(axis, coordinate);
    let mut runs = Vec::new();
    let halo = |runs: &mut Vec<_>, mut at: isize, end: isize| {
        while at < end {
            if runs.len() == MAX_RUNS {
                return Err(error::too_large(op, reach.width() as u128, MAX_RUNS as u128, "parts of a halo"));
            }
            let (source, most) = source_at(op, grid, axis, reach.boundary, at)?;
            let len = most.min(end - at);
            runs.push(HaloRun { len: len as usize, source, is_halo: true });
            at += len;
        }
        Ok(())
    };
    halo(&mut runs, own.start as isize - reach.before as isize, own.start as isize)?;
    let source = RunSource::Block(BlockCut { owner: coordinate, start: 0, step: 1 });
    runs.push(HaloRun { len: own.len(), source, is_halo: false });
    halo(&mut runs, own.end as isize, (own.end + reach.after) as isize)?;
    Ok(runs)
}

/// Where the position `at` of the endless padded axis comes from, and for how long that goes on.
fn source_at<T: Element>(
    op: &'static str,
    grid: &RankGrid,
    axis: usize,
    boundary: Boundary<T>,
    at: isize,
) -> Result<(RunSource<T>, isize)> {
    let len = grid.shape[axis] as isize;
    let while_outside = if at < 0 { -at } else { isize::MAX };
    let (position, step, most) = match boundary {
        _ if (0..len).contains(&at) => (at, 1, isize::MAX),
        Boundary::Constant(value) => return Ok((RunSource::Constant(value), while_outside)),
        _ if len == 0 => {
            let reason = format_args!(
                "axis {axis} of shape {:?} is empty, so its boundary must be a constant",
                grid.shape
            );
            return Err(error::invalid(op, reason));
        }
        Boundary::Wrap if len > 1 => (at.rem_euclid(len), 1, isize::MAX),
        Boundary::Reflect if len > 1 => match at.rem_euclid(2 * len - 2) {
            phase if phase < len => (phase, 1, isize::MAX),
            phase => (2 * len - 2 - phase, -1, 2 * len - 2 - phase),
        },
        _ => (at.clamp(0, len - 1), 0, while_outside),
    };
    let owner = grid.owner(axis, position as usize);
    let span = grid.span(axis, owner);
    let start = position as usize - span.start;
    let within_block = match step {
        1 => (span.len() - start) as isize,
        -1 => start as isize + 1,
        _ => isize::MAX,
    };
    Ok((RunSource::Block(BlockCut { owner, start, step }), most.min(within_block)))
}
