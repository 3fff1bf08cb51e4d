//! Connected regions of a mask, and distances from its background. Both wait for the device, to learn when they are done.

use fusor_core::ir::{Layout, Reduction};
use fusor_core::{DType, Result};

use super::{Footprint, Mode, extended};
use crate::check::{check_positions, invalid};
use crate::science::require;
use crate::{Tensor, concat, line};

/// The first search for the background goes this many cells, and each later one this many times as far.
const FIRST_REACH: f64 = 12.0;
const REACH_GROWTH: f64 = 4.0;
/// Ordinary regions are whole after this many rounds of joining, which do without a sort.
const UNSORTED_ROUNDS: usize = 5;
/// Each node takes its parent's parent this many times, before the host looks whether all have reached their roots.
const JUMPS: usize = 4;

/// The regions' numbers, from 1 in the order of their first elements, and how many there are.
///
/// Each run along the last axis is one node, and two runs that touch are one edge. So most of the work is on short lists.
pub fn label(mask: &Tensor, structure: &Footprint) -> Result<(Tensor, usize)> {
    if structure.shape.iter().any(|&extent| extent != 3) || structure.mask != structure.turned().mask {
        return Err(invalid(
            "the `structure` must be 3 long on each axis, and the same when turned about its centre",
        ));
    }
    check_positions(mask.len())?;
    if mask.is_empty() {
        return Ok((mask.cast(DType::U32), 0));
    }
    let (rank, strides) = (mask.rank(), Layout::contiguous(mask.shape()).strides);
    let offsets = structure.cells().map(|cell| Vec::from_iter(cell.iter().map(|&at| at as isize - 1)));
    let (beside, earlier): (Vec<_>, Vec<_>) = offsets
        .filter(|offset| *offset < vec![0; rank])
        .partition(|offset| offset[..rank - 1].iter().all(|&by| by == 0));
    let moved = |x: &Tensor, offset: &[isize]| {
        (0..rank).try_fold(x.clone(), |x, axis| x.padded_slice(axis, offset[axis], mask.shape()[axis]))
    };
    let is_start = beside
        .iter()
        .try_fold(mask.clone(), |own, offset| moved(mask, offset).map(|before| own & !before))?;
    let runs = is_start.flatten().cast(DType::U32).cumulative(Reduction::Sum, 0);
    Tensor::evaluate_all(mask.device(), &[&runs, &is_start])?;

    let mut ends = [vec![runs.stretch(0, 0, 0)], vec![runs.stretch(0, 0, 0)]];
    for offset in earlier {
        let first_contacts =
            (mask & moved(mask, &offset)? & (&is_start | moved(&is_start, &offset)?)).flatnonzero()?;
        let distance: isize = offset.iter().zip(&strides).map(|(by, stride)| by * stride).sum();
        ends[0].push(runs.gather(0, &first_contacts)?);
        ends[1].push(runs.gather(0, &(&first_contacts + first_contacts.integer(distance as i128)))?);
    }
    let nodes = Tensor::iota(mask.device(), &[last_of(&runs)? + 1]);
    let roots =
        roots(&nodes, [concat(&Vec::from_iter(&ends[0]), 0)?, concat(&Vec::from_iter(&ends[1]), 0)?])?;
    // Node 0 stands for what comes before the first run.
    let numbers = roots.eq(nodes).cast(DType::U32).cumulative(Reduction::Sum, 0) - 1.0;
    let (count, of_runs) = (last_of(&numbers)?, numbers.gather(0, &roots)?);
    of_runs.evaluate()?;
    Ok((mask.select(of_runs.gather(0, &runs)?.reshape(mask.shape())?, 0.0), count))
}

fn last_of(list: &Tensor) -> Result<usize> {
    list.evaluate()?;
    Ok(list.stretch(0, list.len() - 1, 1).item()?.integer() as usize)
}

/// The least node that each is joined to. In each round every root goes under a lesser neighbour.
fn roots(nodes: &Tensor, [mut a, mut b]: [Tensor; 2]) -> Result<Tensor> {
    let (mut parents, mut rounds) = (nodes.clone(), 0);
    while !a.is_empty() {
        // Of several writes to one place, the last counts. The least neighbour keeps the rounds few, and is usually the first.
        let (lesser, greater) = (a.minimum(&b), a.maximum(&b));
        let order =
            if rounds < UNSORTED_ROUNDS { a.positions_along(0)? } else { lesser.argsort(0)? }.flip(&[0])?;
        parents = parents.put_at(0, &greater.gather(0, &order)?, &lesser.gather(0, &order)?)?;
        rounds += 1;
        loop {
            parents = (0..JUMPS).try_fold(parents, |own, _| own.gather(0, &own))?;
            parents.evaluate()?;
            if parents.gather(0, &parents)?.eq(&parents).holds(Tensor::all)? {
                break;
            }
        }
        let ends = [parents.gather(0, &a)?, parents.gather(0, &b)?];
        let apart = ends[0].ne(&ends[1]).flatnonzero()?;
        (a, b) = (ends[0].gather(0, &apart)?, ends[1].gather(0, &apart)?);
    }
    Ok(parents)
}

/// Each element's distance from the nearest false one, with cells this far apart along each axis.
///
/// Along the longest axis two scans find it. Along each other, it is the least of those in a window, plus the squares of the way
/// there. If any result is longer than the windows, they grow.
pub fn distances(mask: &Tensor, sampling: &[f64], dtype: DType) -> Result<Tensor> {
    sampling
        .iter()
        .try_for_each(|&own| require(own > 0.0 && own.is_finite(), "sampling", "finite and positive", own))?;
    mask.device().check_dtype(dtype)?;
    let wide = crate::working(dtype);
    let Some(longest) = (0..mask.rank()).max_by_key(|&axis| mask.shape()[axis]).filter(|_| !mask.is_empty())
    else {
        return Ok(mask.select(f64::INFINITY, mask.cast(dtype)));
    };
    let places = mask.positions_along(longest)? + 1.0;
    let since_false = |mask: &Tensor| {
        let last = mask.select(0.0, &places).cumulative(Reduction::Max, longest);
        last.eq(0.0).select(f64::INFINITY, (&places - &last).cast(wide))
    };
    let along = since_false(mask).minimum(since_false(&mask.flip(&[longest])?).flip(&[longest])?);
    let squares = (along * sampling[longest]).square();
    squares.evaluate()?;
    let others = || (0..mask.rank()).filter(|&axis| axis != longest && mask.shape()[axis] > 1);
    let mut reach = FIRST_REACH * others().map(|axis| sampling[axis]).fold(f64::INFINITY, f64::min);
    loop {
        let radius = |axis: usize| ((reach / sampling[axis]).ceil() as usize).min(mask.shape()[axis] - 1);
        let nearest = others().try_fold(squares.clone(), |squares, axis| {
            let (own, rank) = (radius(axis), mask.rank());
            let windows = extended(&squares, axis, (own, own), Mode::Constant(f64::INFINITY))?
                .sliding_window_view(2 * own + 1, axis)?;
            let ways = (0..=2 * own).map(|at| (at.abs_diff(own) as f64 * sampling[axis]).powi(2));
            (windows + crate::science::table(&squares, &line(rank + 1, rank, 2 * own + 1), ways)?)
                .min(&[rank])?
                .squeeze(&[rank])
        })?;
        let found = nearest.sqrt();
        if others().all(|axis| radius(axis) + 1 == mask.shape()[axis]) {
            return Ok(found.cast(dtype));
        }
        found.evaluate()?;
        let farthest = found.max(&found.all_axes())?.item()?.real();
        if farthest <= reach {
            return Ok(found.cast(dtype));
        }
        reach = farthest.min(reach * REACH_GROWTH);
    }
}
