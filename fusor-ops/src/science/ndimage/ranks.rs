//! Filters that pick one element of each window, and the morphology that is made of them.

use fusor_core::ir::{Binary, Reduction};
use fusor_core::{DType, Result};

use super::filters::over_box;
use super::{Footprint, Mode};
use crate::science::as_one;
use crate::transform::repeat;
use crate::{Tensor, is_signed};

/// Up to this many cells of a window are written out.
const MOST_WRITTEN_OUT: usize = 81;

/// One step of an opening or a closing.
#[derive(Clone, Copy, PartialEq)]
pub enum Morph {
    Erode,
    Dilate,
}

/// `reduction` is `Min` or `Max`.
pub fn extreme(x: &Tensor, footprint: &Footprint, mode: Mode, reduction: Reduction) -> Result<Tensor> {
    let binary = if reduction == Reduction::Min { Binary::Min } else { Binary::Max };
    match footprint.mask {
        _ if x.is_empty() => Ok(x.clone()),
        None => over_box(x, footprint, mode, reduction),
        _ if footprint.count() <= MOST_WRITTEN_OUT => as_one([&footprint.extend(x, mode)?], |[wide]| {
            Ok(footprint
                .cells()
                .map(|cell| footprint.at(wide, &cell))
                .reduce(|a, b| a.binary(binary, b))
                .expect("one is set"))
        }),
        _ => {
            let (boxes, axes) = footprint.boxes(&footprint.extend(x, mode)?)?;
            // A cell that is not set stands for one that is.
            let first = footprint.cells().next().expect("one is set");
            let other =
                axes.iter().zip(first).fold(boxes.clone(), |boxes, (&axis, at)| boxes.stretch(axis, at, 1));
            footprint.select(boxes, &other)?.reduce(reduction, &axes)?.reshape(x.shape())
        }
    }
}

pub fn grey(x: &Tensor, steps: &[Morph], footprint: &Footprint, mode: Mode) -> Result<Tensor> {
    steps.iter().try_fold(x.clone(), |x, step| match step {
        Morph::Erode => extreme(&x, footprint, mode, Reduction::Min),
        Morph::Dilate => extreme(&x, &footprint.turned(), mode, Reduction::Max),
    })
}

/// Each step is repeated `iterations` times, or if that is 0, until nothing changes. All beyond the edges is false.
pub fn binary(x: &Tensor, steps: &[Morph], footprint: &Footprint, iterations: usize) -> Result<Tensor> {
    steps.iter().try_fold(x.clone(), |x, &step| {
        let once = |x: &Tensor| grey(x, &[step], footprint, Mode::Constant(0.0));
        if x.is_empty() || (1..=8).contains(&iterations) {
            return (0..iterations.min(8)).try_fold(x, |x, _| once(&x));
        }
        let body = |_: &Tensor, state: Vec<Tensor>, _| {
            let next = once(&state[0])?;
            let has_changed = next.ne(&state[0]).any(&next.all_axes())?.reshape(&[])?;
            Ok(vec![next, has_changed])
        };
        let most = if iterations == 0 { x.len() } else { iterations }.min(u32::MAX as usize);
        let start = [x.clone(), Tensor::splat(x.device(), DType::Bool, &[], &[1])];
        Ok(repeat(x.device(), (most, Some(1)), &start, &[], &body)?.remove(0))
    })
}

/// Of an even count, the greater of the middle two.
pub fn median(x: &Tensor, footprint: &Footprint, mode: Mode) -> Result<Tensor> {
    if x.is_empty() {
        return Ok(x.clone());
    }
    let wide = footprint.extend(x, mode)?;
    if footprint.count() > MOST_WRITTEN_OUT {
        return median_by_bits(&wide, footprint)?.reshape(x.shape());
    }
    as_one([&wide], |[wide]| {
        let mut values = Vec::from_iter(footprint.cells().map(|cell| footprint.at(wide, &cell)));
        // Whatever the middle one does not need is never computed.
        for (low, high) in sorting_network(values.len()) {
            (values[low], values[high]) =
                (values[low].minimum(&values[high]), values[low].maximum(&values[high]));
        }
        Ok(values.swap_remove(values.len() / 2))
    })
}

/// The exchanges of Batcher's odd-even merge sort.
fn sorting_network(len: usize) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    for run in (0..len.next_power_of_two().ilog2()).map(|level| 1_usize << level) {
        for gap in (0..=run.ilog2()).rev().map(|level| 1 << level) {
            let lows = (gap % run..len).step_by(2 * gap).flat_map(|start| start..start + gap);
            pairs.extend(
                lows.map(|low| (low, low + gap))
                    .filter(|&(low, high)| high < len && low / (2 * run) == high / (2 * run)),
            );
        }
    }
    pairs
}

/// Finds each median from its highest bit down, by counting the smaller elements. Unlike a sort, that stores no window.
fn median_by_bits(wide: &Tensor, footprint: &Footprint) -> Result<Tensor> {
    let (dtype, bits) = (wide.dtype(), 8 * wide.dtype().size());
    let raw = wide.bitcast([DType::U8, DType::U16, DType::U32, DType::U64][dtype.size().ilog2() as usize])?;
    let top = raw.integer(1 << (bits - 1));
    // Unsigned integers that order as the elements do.
    let keys = match () {
        () if dtype.is_float() => raw.ge(&top).select(!&raw, &raw | &top),
        () if is_signed(dtype) => raw ^ &top,
        () => raw,
    };
    let ((boxes, axes), (key_boxes, _)) = (footprint.boxes(wide)?, footprint.boxes(&keys)?);
    let step = |number: &Tensor, known: Vec<Tensor>, _| {
        let trial = &known[0] | (&top >> number.cast(top.dtype()));
        let is_less = footprint.boxes(&keys)?.0.lt(&trial).cast(DType::U32);
        let smaller = footprint.select(is_less, &number.constant(0.0))?.wrapping_sum(&axes)?;
        Ok(vec![smaller.le((footprint.count() / 2) as f64).select(trial, &known[0])])
    };
    let start = keys.zeros(keys.dtype(), &boxes.reduced_shape(&axes, true));
    let key = repeat(wide.device(), (bits, None), &[start], &[], &step)?.remove(0);
    let least = wide.constant(f64::NEG_INFINITY);
    footprint.select((key_boxes.eq(key) | boxes.is_nan()).select(&boxes, &least), &least)?.max(&axes)
}
