//! The convolution layer of a neural network.
//!
//! A 3 × 3 filter on 2 channels weighs a window of 18 pixels. 16 such filters are then a `[16, 18]` matrix,
//! and the layer is its product with a matrix that has a column for each window.

use std::ops::Range;

use fusor_core::Result;
use fusor_core::ir::{self, Contraction, Op, TaskOp, Term, ViewMap};

use super::taps::{Padding, tap_sum};
use crate::ops::check::{invalid, mismatch};
use crate::{Tensor, concat};

/// From this many filters on the same channels, it pays to copy the windows out for a matrix product.
const LEAST_SHARING_FILTERS: usize = 3;

/// Windows are copied out in parts of about this size.
const PART_BYTES: usize = 64 << 20;

/// With fewer windows than this on each image, all the images go into one matrix product.
const FEW_WINDOWS: usize = 128;

/// The options of `conv2d_with`. Each pair is for the rows and then the columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Conv2d {
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
    groups: usize,
}

impl Default for Conv2d {
    fn default() -> Self {
        Self::new()
    }
}

impl Conv2d {
    /// No padding, and a stride, dilation and group count of 1.
    pub const fn new() -> Self {
        Self { stride: [1; 2], padding: [0; 2], dilation: [1; 2], groups: 1 }
    }

    /// How far a filter moves from one result to the next.
    pub const fn stride(self, stride: [usize; 2]) -> Self {
        Self { stride, ..self }
    }

    /// How far a filter reaches past each edge of an image. The taps out there add nothing.
    pub const fn padding(self, padding: [usize; 2]) -> Self {
        Self { padding, ..self }
    }

    /// How far apart the pixels under a filter are.
    pub const fn dilation(self, dilation: [usize; 2]) -> Self {
        Self { dilation, ..self }
    }

    /// Splits the channels and the filters into this many groups, each of which sees only its own.
    pub const fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// The shape of the images that these `filters` would take to `shape`, with `extra` rows and columns that no window reaches.
    pub(crate) fn transposed_shape(
        self,
        shape: &[usize],
        filters: &[usize],
        extra: [usize; 2],
    ) -> Result<Vec<usize>> {
        let (&[ref batch @ .., channels, rows, columns], &[count, seen, tap_rows, tap_columns]) =
            (shape, filters)
        else {
            return Err(mismatch(
                shape,
                filters,
                "give [.., channels, rows, columns] and [channels, count, rows, columns]",
            ));
        };
        if channels != count {
            return Err(mismatch(shape, filters, "the filters' first axis is for the images' channels"));
        }
        let extent = |at: usize, len: usize, taps: usize| {
            let reach = len
                .checked_sub(1)?
                .checked_mul(self.stride[at])?
                .checked_add(taps.checked_sub(1)?.checked_mul(self.dilation[at])?)?;
            let whole = reach
                .checked_add(extra[at])?
                .checked_add(1)?
                .checked_sub(self.padding[at].checked_mul(2)?)?;
            Some(whole).filter(|_| extra[at] < self.stride[at])
        };
        let (Some(rows), Some(columns)) = (extent(0, rows, tap_rows), extent(1, columns, tap_columns)) else {
            return Err(invalid(format_args!(
                "`extra` must be below the stride, and the padding must leave some pixels; {extra:?} and {self:?} on shape {shape:?}"
            )));
        };
        Ok([batch, &[seen.saturating_mul(self.groups), rows, columns]].concat())
    }
}

// The axes of the windows.
const IMAGE: usize = 0;
const GROUP: usize = 1;
const FILTER: usize = 2;
const ROW: usize = 3;
const COLUMN: usize = 4;
const CHANNEL: usize = 5;
const TAP_ROW: usize = 6;
const TAP_COLUMN: usize = 7;

/// How windows move along the rows or the columns of an image.
#[derive(Clone, Copy)]
struct Sliding {
    /// The extent of the image, without padding.
    len: usize,
    /// The position in it of the first tap of the first window.
    start: isize,
    /// The axis of the windows, and how far apart they are.
    windows: (usize, usize),
    /// The axis of the taps, and how far apart they are.
    taps: (usize, usize),
}

impl Sliding {
    /// How many positions windows of `shape` cover, from `start` on.
    fn reach(self, shape: &[usize]) -> usize {
        let span = |(axis, step): (usize, usize)| shape[axis].saturating_sub(1) * step;
        span(self.windows) + span(self.taps) + 1
    }
}

impl Tensor {
    pub fn conv2d(&self, filters: &Self, options: Conv2d) -> Result<Self> {
        let Conv2d { stride, padding, dilation, groups } = options;
        self.check_same_device(filters)?;
        let mismatch = |expected| mismatch(self.shape(), filters.shape(), expected);
        let (&[ref batch @ .., channels, rows, columns], &[count, seen, tap_rows, tap_columns]) =
            (self.shape(), filters.shape())
        else {
            return Err(mismatch("give [.., channels, rows, columns] and [count, channels, rows, columns]"));
        };
        if stride.contains(&0) || dilation.contains(&0) || groups == 0 {
            return Err(invalid(format_args!("only the padding can be 0 in {options:?}")));
        }
        if seen.checked_mul(groups) != Some(channels) || !count.is_multiple_of(groups) {
            return Err(mismatch(
                "each filter needs the channels of one group, and each group as many filters",
            ));
        }

        let mut shape = [batch.iter().product(), groups, 1, 0, 0, seen, tap_rows, tap_columns];
        let planes = self.reshape(&[shape[IMAGE], groups, seen, rows, columns])?;
        let mut slidings = Vec::new();
        for (i, len, output, tap) in [(0, rows, ROW, TAP_ROW), (1, columns, COLUMN, TAP_COLUMN)] {
            let extent = padding[i].saturating_mul(2).saturating_add(len);
            self.device().check_new(self.dtype(), &[extent])?;
            let reach = shape[tap].checked_sub(1).map(|gaps| gaps.saturating_mul(dilation[i]));
            let Some(reach) = reach.filter(|&reach| reach < extent) else {
                return Err(mismatch("a filter must have elements, and fit in a padded image"));
            };
            shape[output] = (extent - reach - 1) / stride[i] + 1;
            let (windows, taps) = ((output, stride[i].min(extent)), (tap, dilation[i].min(extent)));
            slidings.push(Sliding { len, start: -(padding[i] as isize), windows, taps });
        }

        let sliding = ir::Sliding {
            taps: [tap_rows, tap_columns],
            stride: [0, 1].map(|at| slidings[at].windows.1),
            padding,
            dilation: [0, 1].map(|at| slidings[at].taps.1),
        };
        let (sharing, padding) = (count / groups, Padding::of(padding != [0; 2], filters));
        let filters = filters.reshape(&[1, groups, sharing, 1, 1, seen, tap_rows, tap_columns])?;
        let sums = if is_one_task(&planes, sharing, &shape) {
            let whole = [groups, sharing, shape[IMAGE], shape[ROW], shape[COLUMN]];
            self.device().check_new(self.dtype(), &whole)?;
            let operands =
                [filters.reshape(&[groups, sharing, seen * tap_rows * tap_columns])?, planes.clone()]
                    .map(|own| own.stop_gradient());
            let sums =
                Self::record(Op::Task(TaskOp::Convolve(sliding)), &operands.each_ref(), self.dtype(), &whole);
            sums.move_axis(2, IMAGE)
                .try_differentiated_as(|| by_products(&planes, &slidings, &shape, &filters))?
        } else if sharing < LEAST_SHARING_FILTERS || self.dtype().is_integer() {
            tap_sum(&windows(&padding.prepare(&planes), &slidings, &shape)?, &filters, CHANNEL, padding)?
        } else if padding == Padding::Harmless || shape[IMAGE] == 0 {
            by_products(&planes, &slidings, &shape, &filters)?
        } else {
            by_regions(&planes, &filters, &slidings, shape)?
        };
        sums.reshape(&[batch, &[count, shape[ROW], shape[COLUMN]]].concat())
    }
}

/// Whether so many `filters` and the windows of `shape` fill the tiles of a product that stores no windows.
fn is_one_task(images: &Tensor, filters: usize, shape: &[usize; 8]) -> bool {
    let [windows, taps] = [[IMAGE, ROW, COLUMN], [CHANNEL, TAP_ROW, TAP_COLUMN]]
        .map(|axes| axes.iter().fold(1_usize, |len, &axis| len.saturating_mul(shape[axis])));
    images.dtype().is_float()
        && !images.is_empty()
        && filters.min(windows) >= Contraction::LEAST_EXTENT
        && taps > 8
}

/// The windows of `shape` on `[images, groups, channels, rows, columns]`, with zeros beyond the edges.
fn windows(images: &Tensor, slidings: &[Sliding], shape: &[usize]) -> Result<Tensor> {
    let (mut padded, mut terms) = (images.clone(), vec![(IMAGE, 0, 1), (GROUP, 1, 1), (CHANNEL, 2, 1)]);
    for (input, sliding) in (3..).zip(slidings) {
        padded = padded.padded_slice(input, sliding.start, sliding.reach(shape))?;
        terms.extend([sliding.windows, sliding.taps].map(|(output, step)| (output, input, step)));
    }
    let term = |&(output, input, step): &(usize, usize, usize)| Term { output, input, step: step as isize };
    let map = ViewMap { terms: terms.iter().map(term).collect(), ..ViewMap::permuting(0..padded.rank()) };
    padded.view(shape, map)
}

/// Along one axis, each run of windows that have the same taps on the image, with those taps.
fn runs(sliding: &Sliding, shape: &[usize]) -> Vec<[Range<usize>; 2]> {
    let Sliding { len, start, windows: (window_axis, stride), taps: (tap_axis, dilation) } = *sliding;
    // How many of `count` positions, `step` apart from `first`, are before the image and before its end.
    let within = |first: isize, step: usize, count: usize| {
        [0, len as isize].map(|edge| ((edge - first).max(0) as usize).div_ceil(step).min(count))
    };
    let of_tap = |tap: usize| within(start + (tap * dilation) as isize, stride, shape[window_axis]);
    let mut cuts: Vec<_> = (0..shape[tap_axis]).flat_map(of_tap).chain([0, shape[window_axis]]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    let run = |cut: &[usize]| {
        let [first, end] = within(start + (cut[0] * stride) as isize, dilation, shape[tap_axis]);
        [cut[0]..cut[1], first..end]
    };
    cuts.windows(2).map(run).collect()
}

/// The layer by matrix products. These cannot skip the padding, where an infinite weight would make NaN,
/// so each edge and corner has a product of its own, with the filters cut to the taps on the image.
fn by_regions(images: &Tensor, filters: &Tensor, slidings: &[Sliding], shape: [usize; 8]) -> Result<Tensor> {
    let (row_runs, column_runs) = (runs(&slidings[0], &shape), runs(&slidings[1], &shape));
    let mut pieces = Vec::new();
    for both in row_runs.iter().flat_map(|rows| column_runs.iter().map(move |columns| [rows, columns])) {
        let (mut shape, mut filters, mut slidings) = (shape, filters.clone(), slidings.to_vec());
        let mut region = ViewMap::permuting(0..CHANNEL);
        for (sliding, [windows, taps]) in slidings.iter_mut().zip(both) {
            let ((window_axis, stride), (tap_axis, dilation)) = (sliding.windows, sliding.taps);
            sliding.start += (windows.start * stride + taps.start * dilation) as isize;
            (shape[window_axis], shape[tap_axis]) = (windows.len(), taps.len());
            region.starts[window_axis] = windows.start;
            filters = filters.slice_axis(tap_axis, taps.start, 1, taps.len());
        }
        pieces.push((region, by_products(images, &slidings, &shape, &filters)?));
    }
    let result = [shape[IMAGE], shape[GROUP], filters.shape()[FILTER], shape[ROW], shape[COLUMN]];
    Tensor::assemble(&result, pieces.iter().map(|(region, value)| (region.clone(), value)).collect(), None)
}

/// Multiplies each group's filters, as a matrix, by its windows, which gives the axes up to `COLUMN`.
/// Parts are cut from the images, not from their windows, so that a gradient never holds all the windows either.
fn by_products(planes: &Tensor, slidings: &[Sliding], shape: &[usize], filters: &Tensor) -> Result<Tensor> {
    let bytes = shape.iter().fold(planes.dtype().size(), |bytes, &len| bytes.saturating_mul(len));
    if let Some(axis) = [IMAGE, ROW].into_iter().find(|&axis| shape[axis] > 1)
        && bytes > PART_BYTES
    {
        let step = (PART_BYTES / (bytes / shape[axis])).max(1);
        let part = |start: usize| {
            let (mut own, mut slidings) = (shape.to_vec(), slidings.to_vec());
            own[axis] = step.min(shape[axis] - start);
            if axis == IMAGE {
                return by_products(&planes.slice_axis(0, start, 1, own[axis]), &slidings, &own, filters);
            }
            slidings[0].start += (start * slidings[0].windows.1) as isize;
            by_products(planes, &slidings, &own, filters)
        };
        let parts = (0..shape[axis]).step_by(step).map(part).collect::<Result<Vec<_>>>()?;
        return concat(&Vec::from_iter(&parts), axis);
    }
    let windows = windows(planes, slidings, shape)?;
    let &[images, groups, _, rows, columns, ref taps @ ..] = shape else { unreachable!("they have 8 axes") };
    let (count, taps, pixels) = (filters.shape()[FILTER], taps.iter().product(), rows * columns);
    let filters = filters.reshape(&[groups, count, taps])?;
    if pixels < FEW_WINDOWS {
        let by_tap = windows.permuted([GROUP, FILTER, CHANNEL, TAP_ROW, TAP_COLUMN, IMAGE, ROW, COLUMN]);
        let sums = filters.matmul(&by_tap.reshape(&[groups, taps, images * pixels])?)?;
        return Ok(sums.reshape(&[groups, count, images, rows, columns])?.move_axis(2, IMAGE));
    }
    let by_tap = windows.permuted([IMAGE, GROUP, FILTER, CHANNEL, TAP_ROW, TAP_COLUMN, ROW, COLUMN]);
    let sums = filters.matmul(&by_tap.reshape(&[images, groups, taps, pixels])?)?;
    sums.reshape(&[images, groups, count, rows, columns])
}
