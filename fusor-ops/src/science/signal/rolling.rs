//! Statistics of each window along an axis, at a cost that does not grow with the window.
//!
//! Cut into blocks of the window's length, each window is the end of one block and the start of the next. So one scan back through
//! each block and one on from its last element give them all. Nothing is subtracted, so a NaN spoils only its own windows.

use fusor_core::Result;
use fusor_core::ir::{Binary, Reduction};

use crate::science::require;
use crate::{Tensor, sum_type};

/// Up to these lengths, reading each window is quicker than two scans. The planner takes sums and extremes in two levels.
const SHORT: usize = 256;
const SHORT_FOR_VARIANCE: usize = 24;

/// The windows along one axis.
struct Windows {
    axis: usize,
    len: usize,
    count: usize,
}

impl Windows {
    fn new(x: &Tensor, len: usize, axis: usize) -> Result<Self> {
        require(len > 0, "window", "1 or more", len)?;
        Ok(Self { axis, len, count: (x.shape()[axis] + 1).saturating_sub(len) })
    }

    /// The blocks where windows start, and those from each one's last element on. Each block is a new axis, after the old one.
    fn blocks(&self, x: &Tensor) -> Result<[Tensor; 2]> {
        let blocks = self.count.div_ceil(self.len);
        let from = |start: usize| {
            x.padded_slice(self.axis, start as isize, blocks * self.len)?
                .reshape(&x.shape_with(self.axis, &[blocks, self.len]))
        };
        Ok([from(0)?, from(self.len - 1)?])
    }

    fn joined(&self, reduction: Reduction, [here, ahead]: [Tensor; 2]) -> Result<Tensor> {
        let (within, binary) = (
            self.axis + 1,
            [Binary::Add, Binary::Min, Binary::Max]
                [usize::from(reduction == Reduction::Min) + 2 * usize::from(reduction == Reduction::Max)],
        );
        let all = here
            .flip(&[within])?
            .running(reduction, within)?
            .flip(&[within])?
            .binary(binary, ahead.running(reduction, within)?);
        let merged =
            [&all.shape()[..self.axis], &[all.shape()[self.axis] * self.len], &all.shape()[within + 1..]]
                .concat();
        Ok(all.reshape(&merged)?.stretch(self.axis, 0, self.count))
    }
}

/// `reduction` is `Sum`, `Min` or `Max`, in the tensor's own type.
pub fn reduce(x: &Tensor, reduction: Reduction, window: usize, axis: usize) -> Result<Tensor> {
    let windows = Windows::new(x, window, axis)?;
    match window {
        _ if window == 1 || windows.count == 0 => Ok(x.stretch(axis, 0, windows.count)),
        ..=SHORT => x.sliding_window_view(window, axis)?.reduce(reduction, &[x.rank()])?.squeeze(&[x.rank()]),
        _ => {
            let [here, ahead] = windows.blocks(x)?;
            // The element that both have must be added once.
            let ahead = if reduction == Reduction::Sum {
                ahead.positions_along(axis + 1)?.eq(0.0).select(0.0, ahead)
            } else {
                ahead
            };
            windows.joined(reduction, [here, ahead])
        }
    }
}

pub fn sum(x: &Tensor, window: usize, axis: usize) -> Result<Tensor> {
    Ok(reduce(&x.cast(sum_type(x.dtype())).widened(), Reduction::Sum, window, axis)?
        .cast(sum_type(x.dtype())))
}

pub fn mean(x: &Tensor, window: usize, axis: usize) -> Result<Tensor> {
    Ok((reduce(&x.widened(), Reduction::Sum, window, axis)? / window as f64).cast(x.dtype()))
}

/// Elements are measured from one that is in their window, so a large mean takes no digits.
pub fn variance(x: &Tensor, window: usize, axis: usize, ddof: usize) -> Result<Tensor> {
    let (windows, wide) = (Windows::new(x, window, axis)?, x.widened());
    require(ddof < window, "ddof", "less than the window", ddof)?;
    if windows.count == 0 {
        return Ok(x.stretch(axis, 0, 0));
    }
    let [sums, squares] = if window <= SHORT_FOR_VARIANCE {
        let distances = Vec::from_iter((0..window).map(|start| {
            wide.stretch(axis, start, windows.count) - wide.stretch(axis, window / 2, windows.count)
        }));
        [1, 2].map(|power| {
            distances
                .iter()
                .map(|own| own.powi(power))
                .reduce(|a, b| a + b)
                .expect("the window has an element")
        })
    } else {
        let blocks = windows.blocks(&wide)?;
        let distances = blocks.each_ref().map(|own| own - blocks[1].stretch(axis + 1, 0, 1));
        [
            windows.joined(Reduction::Sum, distances.clone())?,
            windows.joined(Reduction::Sum, distances.map(|own| own.square()))?,
        ]
    };
    let spread = squares - sums.square() / window as f64;
    Ok((spread.maximum(0.0).differentiated_as(|| spread) / (window - ddof) as f64).cast(x.dtype()))
}
