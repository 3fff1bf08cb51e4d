//! The convolution layer of a neural network.

use std::ops::Range;

use fusor_core::graph::{Node, Piece};
use fusor_core::ir::{Term, ViewMap};
use fusor_core::{error, eval};

use super::taps::{Padding, weighted_sum};
use crate::bounds::Bounds;
use crate::fft::window;
use crate::join::concatenate;
use crate::matmul::matmul;
use crate::{Array, Number, Result};

const OP: &str = "conv2d";

/// From this many filters on the same channels, it pays to copy the windows out for a matrix product.
const LEAST_SHARING_FILTERS: usize = 3;

/// Windows are copied out in parts of about this size.
const PART_BYTES: usize = 64 << 20;

/// With fewer windows than this on each image, all the images go into one matrix product.
const FEW_WINDOWS: usize = 128;

/// The options of [`conv2d_with`]. Each pair is for the rows and then the columns.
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
}

/// Slides each of `filters` over each of `images`, summing over the channels: PyTorch's `conv2d`.
/// As there, the filters are not reversed.
///
/// `images` is `[.., channels, rows, columns]`, and `filters` is `[count, channels, rows, columns]`.
/// The result has a channel for each filter.
///
/// ```
/// # use fusor::{prelude::*, signal};
/// let features = signal::conv2d(&Array::<f32>::ones([2, 3, 8, 8])?, &Array::ones([16, 3, 3, 3])?)?;
/// assert_eq!(features.shape(), [2, 16, 6, 6]);
/// assert_eq!(features.max(..)?.item()?, 27.0);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If the ranks or channels do not fit, a filter is empty or larger than an image, or the devices
/// differ.
pub fn conv2d<T: Number>(images: &Array<T>, filters: &Array<T>) -> Result<Array<T>> {
    conv2d_with(images, filters, Conv2d::new())
}

/// [`conv2d`] with a stride, padding, dilation or groups. A filter has the channels of one group.
///
/// ```
/// # use fusor::{prelude::*, signal::{self, Conv2d}};
/// let (images, filters) = (Array::<f32>::ones([2, 4, 8, 8])?, Array::ones([4, 1, 3, 3])?);
/// let depthwise = Conv2d::new().padding([1, 1]).stride([2, 2]).groups(4);
/// assert_eq!(signal::conv2d_with(&images, &filters, depthwise)?.shape(), [2, 4, 4, 4]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As `conv2d`, and if the stride, dilation or group count is 0, or the groups are uneven.
pub fn conv2d_with<T: Number>(images: &Array<T>, filters: &Array<T>, options: Conv2d) -> Result<Array<T>> {
    layer(&images.tensor.node, &filters.tensor.node, filters.tensor.bounds, options).map(Array::from_node)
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

fn layer(images: &Node, filters: &Node, bounds: Option<Bounds>, options: Conv2d) -> Result<Node> {
    let Conv2d { stride, padding, dilation, groups } = options;
    images.device().check_same(OP, filters.device())?;
    let mismatch = |expected| error::shape_mismatch(OP, images.shape(), filters.shape(), expected);
    let (&[ref batch @ .., channels, rows, columns], &[count, seen, tap_rows, tap_columns]) =
        (images.shape(), filters.shape())
    else {
        return Err(mismatch("give [.., channels, rows, columns] and [count, channels, rows, columns]"));
    };
    if stride.contains(&0) || dilation.contains(&0) || groups == 0 {
        return Err(error::invalid(OP, format_args!("only the padding can be 0 in {options:?}")));
    }
    if seen.checked_mul(groups) != Some(channels) || !count.is_multiple_of(groups) {
        return Err(mismatch("each filter needs the channels of one group, and each group as many filters"));
    }

    let mut shape = [batch.iter().product(), groups, 1, 0, 0, seen, tap_rows, tap_columns];
    let planes = images.reshape(OP, &[shape[IMAGE], groups, seen, rows, columns])?;
    let mut slidings = Vec::new();
    for (i, (len, output, tap)) in
        [(rows, ROW, TAP_ROW), (columns, COLUMN, TAP_COLUMN)].into_iter().enumerate()
    {
        let extent = padding[i].saturating_mul(2).saturating_add(len);
        Node::check_new(OP, images.device(), images.dtype(), &[extent])?;
        let reach = shape[tap].checked_sub(1).map(|gaps| gaps.saturating_mul(dilation[i]));
        let Some(reach) = reach.filter(|&reach| reach < extent) else {
            return Err(mismatch("a filter must have elements, and fit in a padded image"));
        };
        shape[output] = (extent - reach - 1) / stride[i] + 1;
        let (windows, taps) = ((output, stride[i].min(extent)), (tap, dilation[i].min(extent)));
        slidings.push(Sliding { len, start: -(padding[i] as isize), windows, taps });
    }

    let (sharing, padding) = (count / groups, Padding::of(padding != [0; 2], filters, bounds));
    let filters = filters.reshape(OP, &[1, groups, sharing, 1, 1, seen, tap_rows, tap_columns])?;
    let sums = if sharing < LEAST_SHARING_FILTERS || images.dtype().is_integer() {
        weighted_sum(OP, &windows(&padding.prepare(&planes), &slidings, &shape)?, &filters, 3, padding)?
    } else if padding == Padding::Harmless {
        by_products(&windows(&planes, &slidings, &shape)?, &as_matrices(&filters)?)?
    } else {
        by_regions(&planes, &filters, &slidings, shape)?
    };
    sums.reshape(OP, &[batch, &[count, shape[ROW], shape[COLUMN]]].concat())
}

/// The windows of `shape` on `[images, groups, channels, rows, columns]`, with zeros beyond the edges.
fn windows(images: &Node, slidings: &[Sliding], shape: &[usize]) -> Result<Node> {
    let (mut padded, mut terms) = (images.clone(), vec![(IMAGE, 0, 1), (GROUP, 1, 1), (CHANNEL, 2, 1)]);
    for (input, sliding) in (3..).zip(slidings) {
        padded = window(OP, &padded, input, sliding.start, sliding.reach(shape))?;
        terms.extend([sliding.windows, sliding.taps].map(|(output, step)| (output, input, step)));
    }
    let term = |&(output, input, step): &(usize, usize, usize)| Term { output, input, step: step as isize };
    let map = ViewMap { terms: terms.iter().map(term).collect(), ..ViewMap::permuting(0..padded.rank()) };
    padded.view(OP, shape, &map)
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
fn by_regions(images: &Node, filters: &Node, slidings: &[Sliding], shape: [usize; 8]) -> Result<Node> {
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
        let value = by_products(&windows(images, &slidings, &shape)?, &as_matrices(&filters)?)?;
        pieces.push(Piece { region, value });
    }
    let result = [shape[IMAGE], shape[GROUP], filters.shape()[FILTER], shape[ROW], shape[COLUMN]];
    Node::assemble(OP, images.device(), images.dtype(), &result, pieces)
}

/// Filters with the axes of the windows, as a matrix for each group.
fn as_matrices(filters: &Node) -> Result<Node> {
    let shape = filters.shape();
    filters.reshape(OP, &[shape[GROUP], shape[FILTER], shape[CHANNEL..].iter().product()])
}

/// Multiplies each group's matrix of filters by its windows, which gives the axes up to `COLUMN`.
fn by_products(windows: &Node, filters: &Node) -> Result<Node> {
    let shape = windows.shape();
    if let Some(axis) = [IMAGE, ROW].into_iter().find(|&axis| shape[axis] > 1)
        && windows.bytes() > PART_BYTES
    {
        let step = (PART_BYTES / (windows.bytes() / shape[axis])).max(1);
        let part = |start: usize| {
            let sums =
                by_products(&windows.slice_axis(axis, start, 1, step.min(shape[axis] - start)), filters)?;
            // Left pending, the parts' windows would all be copied out before any was used.
            eval::evaluate(sums.device(), &[&sums]).map(|()| sums)
        };
        let parts = (0..shape[axis]).step_by(step).map(part).collect::<Result<Vec<_>>>()?;
        return concatenate(OP, &parts.iter().collect::<Vec<_>>(), axis);
    }
    let (count, taps, pixels) = (filters.shape()[1], filters.shape()[2], shape[ROW] * shape[COLUMN]);
    if pixels < FEW_WINDOWS {
        let by_tap = windows.permute(&[GROUP, FILTER, CHANNEL, TAP_ROW, TAP_COLUMN, IMAGE, ROW, COLUMN]);
        let sums = matmul(OP, filters, &by_tap.reshape(OP, &[shape[GROUP], taps, shape[IMAGE] * pixels])?)?;
        let sums = sums.reshape(OP, &[shape[GROUP], count, shape[IMAGE], shape[ROW], shape[COLUMN]])?;
        return Ok(sums.permute(&[2, 0, 1, 3, 4]));
    }
    let by_tap = windows.permute(&[IMAGE, GROUP, FILTER, CHANNEL, TAP_ROW, TAP_COLUMN, ROW, COLUMN]);
    let matrices = by_tap.reshape(OP, &[shape[IMAGE], shape[GROUP], taps, pixels])?;
    matmul(OP, filters, &matrices)?
        .reshape(OP, &[shape[IMAGE], shape[GROUP], count, shape[ROW], shape[COLUMN]])
}
