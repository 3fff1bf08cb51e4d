//! The transposes of the linear operations that move elements about.
//!
//! A slice's is a padding with zeros, so a stencil's transpose is another stencil, and fuses. The transpose of a small
//! slice or a gather is added to the total in place, so that reading each row of a table costs only that row.

use fusor_core::ir::{
    Block, EdgeRange, EdgeRule, FftKind, Layout, Op, Segments, Shape, TaskOp, Term, ViewMap,
};
use fusor_core::{DType, Result};

use super::Step;
use super::reverse::add;
use crate::check::check_positions;
use crate::{Side, Tensor, line};

/// A part is added in place if the whole is this many times larger.
const SMALL_SHARE: usize = 8;
/// Overlapping windows of up to this many elements are transposed one element at a time, and others by a scatter.
const MOST_TAPS: usize = 64;

/// The transpose of broadcasting from `shape`.
pub(super) fn summed_to(x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let own = |axis: usize| (axis + shape.len()).checked_sub(x.rank()).map_or(1, |axis| shape[axis]);
    let axes = Shape::from_iter((0..x.rank()).filter(|&axis| own(axis) == 1));
    x.sum(&axes)?.reshape(shape)
}

pub(super) fn of_matmul(operands: &[Tensor], at: usize, cotangent: &Tensor) -> Result<Tensor> {
    let ([a, b], turned) =
        ([&operands[0], &operands[1]], |x: &Tensor| x.swap_axes(x.rank() - 2, x.rank() - 1));
    let (batch, (_, rows, inner), (_, _, columns)) =
        (crate::check::broadcast(a.matrices()?.0, b.matrices()?.0)?, a.matrices()?, b.matrices()?);
    let cotangent = cotangent.reshape(&[&batch[..], &[rows, columns]].concat())?;
    match at {
        0 => cotangent.matmul(&turned(b)),
        // One matrix for a whole batch has one product, and not a sum of many.
        _ if b.rank() == 2 => {
            let all = a.len() / inner;
            turned(&a.reshape(&[all, inner])?).matmul(&cotangent.reshape(&[all, columns])?)
        }
        _ => turned(a).matmul(&cotangent),
    }
}

/// Half a spectrum stands for the whole, so each of its terms but the ends counts twice.
pub(super) fn of_fft(kind: FftKind, len: usize, cotangent: &Tensor) -> Result<Tensor> {
    let weighted = |half: &Tensor, weight: f64| {
        let term = half.positions_along(half.rank() - 1)?;
        let is_end = term.eq(0.0) | (term * 2.0).eq(len as f64);
        Ok::<_, fusor_core::Error>(half * is_end.select(1.0, half.constant(weight)))
    };
    Ok(match kind {
        FftKind::Forward => cotangent.fft_rows(FftKind::Inverse, len),
        FftKind::Inverse => cotangent.fft_rows(FftKind::Forward, len),
        FftKind::RealForward => weighted(cotangent, 0.5)?.fft_rows(FftKind::RealInverse, len),
        FftKind::RealInverse => weighted(&cotangent.fft_rows(FftKind::RealForward, len), 2.0)?,
    })
}

/// The `U32` position of each slice of a scatter's values, and the axis.
pub(in crate::transform) fn positions_of(op: &Op, operands: &[Tensor]) -> Result<(Tensor, usize)> {
    let list = operands[0].cast(DType::U32);
    match *op {
        Op::Task(TaskOp::SegmentSum { axis, by }) => {
            let entries = Tensor::iota(list.device(), &[operands[1].shape()[axis]]);
            let keys =
                if by == Segments::Keys { list } else { list.searchsorted(&entries, Side::Right)? - 1.0 };
            let unsorted = operands.get(3).map(|order| keys.filled(0.0).put_at(0, order, &keys));
            Ok((unsorted.unwrap_or(Ok(keys))?, axis))
        }
        Op::Task(TaskOp::ScatterAdd { axis } | TaskOp::Put { axis }) => Ok((list, axis)),
        _ => unreachable!("{op} is no scatter"),
    }
}

/// The cotangent of a scatter's values, `at` 1, or of its base.
pub(super) fn of_scatter(
    Step { op, operands, .. }: Step<'_>,
    at: usize,
    cotangent: &Tensor,
) -> Result<Tensor> {
    let is_put = matches!(op, Op::Task(TaskOp::Put { .. }));
    if at == 2 && !is_put {
        return Ok(cotangent.clone());
    }
    let (positions, axis) = positions_of(op, operands)?;
    let (len, count) = (cotangent.shape()[axis], positions.len());
    if at == 2 {
        return cotangent.put_at(axis, &positions, &operands[1].filled(0.0));
    }
    let mut counts = positions.lt(len as f64);
    if is_put && count > 1 {
        // Of several writes to one place, only the last shows.
        let entries = Tensor::iota(cotangent.device(), &[count]);
        let last = cotangent.zeros(DType::U32, &[len]).put_at(0, &positions, &entries)?;
        counts = counts & last.gather(0, &positions)?.eq(entries);
    }
    let along = line(cotangent.rank(), axis, count);
    Ok(counts.reshape(&along)?.select(cotangent.gather(axis, &positions.reshape(&along)?)?, 0.0))
}

/// The cotangent of a piece, or of the base.
pub(super) fn of_assembly(
    regions: &[Layout],
    operands: &[Tensor],
    at: usize,
    cotangent: &Tensor,
) -> Result<Tensor> {
    let Some(region) = regions.get(at) else {
        let zeros = Vec::from_iter(operands[..at].iter().map(|piece| piece.filled(0.0)));
        let operands = Vec::from_iter(zeros.iter().chain([cotangent]));
        return Ok(Tensor::record(
            Op::Assemble(regions.into()),
            &operands,
            cotangent.dtype(),
            cotangent.shape(),
        ));
    };
    let shape = operands[at].shape();
    let Some(Block(runs)) = Block::of(cotangent.shape(), (region, shape)) else {
        let terms = region.strides.iter().enumerate().map(|(output, &step)| Term { output, input: 0, step });
        return cotangent
            .flatten()
            .view(shape, ViewMap { starts: [region.offset][..].into(), terms: terms.collect() });
    };
    let terms = runs
        .iter()
        .enumerate()
        .filter_map(|(input, run)| Some(Term { output: run.axis?, input, step: run.step }));
    cotangent
        .view(shape, ViewMap { starts: runs.iter().map(|run| run.start).collect(), terms: terms.collect() })
}

pub(super) fn add_view(
    total: &mut Option<Tensor>,
    source: &Tensor,
    map: &ViewMap,
    cotangent: &Tensor,
) -> Result<()> {
    let mut map = map.clone();
    map.terms.retain(|term| term.step != 0 && cotangent.shape()[term.output] > 1);
    let repeated = (0..cotangent.rank()).filter(|&axis| map.terms.iter().all(|term| term.output != axis));
    let cotangent = &cotangent.sum(&Shape::from_iter(repeated))?;
    let extent = |term: &Term| cotangent.shape()[term.output];
    // Of the axes that go along the same axis of the source, all but the longest are a window's.
    let is_tap = |own: &&Term| {
        let rank = |term: &Term| (extent(term), term.output);
        map.terms.iter().any(|other| other.input == own.input && rank(other) > rank(own))
    };
    let taps = Vec::from_iter(map.terms.iter().filter(is_tap));
    if taps.iter().fold(1_usize, |count, tap| count.saturating_mul(extent(tap))) > MOST_TAPS {
        check_positions(source.len())?;
        let positions = Tensor::iota(source.device(), source.shape()).view(cotangent.shape(), map)?.flatten();
        let sums = total.take().unwrap_or_else(|| source.filled(0.0)).flatten();
        *total = Some(sums.scatter_at(0, &positions, &cotangent.flatten())?.reshape(source.shape())?);
        return Ok(());
    }
    let Some(&&Term { output, .. }) = taps.first() else { return add_slice(total, source, map, cotangent) };
    (0..cotangent.shape()[output]).try_for_each(|tap| {
        let mut own = map.clone();
        for term in map.terms.iter().filter(|term| term.output == output) {
            own.starts[term.input] = own.starts[term.input].wrapping_add_signed(term.step * tap as isize);
        }
        add_view(total, source, &own, &cotangent.slice_axis(output, tap, 1, 1))
    })
}

/// Of a view that shows no element twice.
fn add_slice(total: &mut Option<Tensor>, source: &Tensor, map: ViewMap, cotangent: &Tensor) -> Result<()> {
    let is_plain = |own: &Term| {
        own.step.abs() == 1 && map.terms.iter().filter(|term| term.output == own.output).count() == 1
    };
    if !map.terms.iter().all(is_plain) || cotangent.len() * SMALL_SHARE <= source.len() {
        let part = match &*total {
            Some(total) => total.view(cotangent.shape(), map.clone())? + cotangent,
            None => cotangent.clone(),
        };
        *total = Some(total.take().unwrap_or_else(|| source.filled(0.0)).with_region(map, &part)?);
        return Ok(());
    }
    let (mut shape, mut starts) = (Shape::from_elem(1, source.rank()), map.starts.clone());
    let mut back = ViewMap { starts: Shape::from_elem(0, cotangent.rank()), terms: Default::default() };
    for &Term { output, input, step } in &map.terms {
        shape[input] = cotangent.shape()[output];
        back.terms.push(Term { output: input, input: output, step });
        back.starts[output] = if step < 0 { shape[input] - 1 } else { 0 };
        starts[input] -= back.starts[output];
    }
    let pad = |x: Tensor, axis: usize| x.padded_slice(axis, -(starts[axis] as isize), source.shape()[axis]);
    add(total, Some((0..source.rank()).try_fold(cotangent.view(&shape, back)?, pad)?));
    Ok(())
}

/// Before the source, within it and after it, a shift is a view.
pub(super) fn add_shift(
    total: &mut Option<Tensor>,
    source: &Tensor,
    (axis, rule, start): (usize, EdgeRule, isize),
    cotangent: &Tensor,
) -> Result<()> {
    let (len, extent) = (source.shape()[axis], cotangent.shape()[axis]);
    if rule == EdgeRule::Wrap && len == extent {
        add(total, Some(cotangent.roll(start as i128, axis)?));
        return Ok(());
    }
    let [first, end] = [-start, len as isize - start].map(|edge| edge.clamp(0, extent as isize) as usize);
    let at = |coordinate: usize| EdgeRange { start, step: 1, len }.at(rule, coordinate);
    [first..end, 0..first, end..extent].into_iter().filter(|part| !part.is_empty()).try_for_each(|part| {
        let mut map = ViewMap::permuting(0..source.rank());
        (map.starts[axis], map.terms[axis].step) =
            (at(part.start) as usize, (at(part.end - 1) - at(part.start)).signum());
        add_view(total, source, &map, &cotangent.slice_axis(axis, part.start, 1, part.len()))
    })
}

pub(super) fn add_gather(
    total: &mut Option<Tensor>,
    source: &Tensor,
    (axis, positions): (usize, &Tensor),
    cotangent: &Tensor,
) -> Result<()> {
    let (shape, positions) = (source.shape(), positions.minimum((source.shape()[axis] - 1) as f64));
    let varies = |other: &usize| *other == axis || positions.shape()[*other] > 1;
    let has_own_rows = |other: usize| other == axis || shape[other] == cotangent.shape()[other];
    if positions.len() > 1 && cotangent.shape()[axis] == 1 && (0..shape.len()).all(has_own_rows) {
        // One element of each row, as a label picks.
        add(total, Some(positions.eq(source.positions_along(axis)?).select(cotangent, 0.0)));
        return Ok(());
    }
    // The axes that the positions vary along become one.
    let varying = Shape::from_iter((0..shape.len()).filter(varies));
    let merged = varying[0]..varying[varying.len() - 1] + 1;
    let repeated = (0..shape.len()).filter(|other| !merged.contains(other) && shape[*other] == 1);
    let cotangent = cotangent.sum(&Shape::from_iter(repeated))?;
    let (own, picked) = (&shape[merged.clone()], &cotangent.shape()[merged.clone()]);
    check_positions(own.iter().product())?;
    let starts = Tensor::iota(source.device(), own).slice_axis(axis - merged.start, 0, 1, 1);
    let pitch: usize = shape[axis + 1..merged.end].iter().product();
    let positions = positions.reshape(&positions.shape()[merged.clone()])? * pitch as f64;
    let positions = if starts.len() > 1 { positions + starts } else { positions }.broadcast_to(picked)?;
    let as_one = |x: &Tensor| {
        let (before, within, after) =
            (&x.shape()[..merged.start], &x.shape()[merged.clone()], &x.shape()[merged.end..]);
        x.reshape(&[before, &[within.iter().product()], after].concat())
    };
    let sums = as_one(&total.take().unwrap_or_else(|| source.filled(0.0)))?;
    *total = Some(sums.scatter_at(merged.start, &positions.flatten(), &as_one(&cotangent)?)?.reshape(shape)?);
    Ok(())
}
