//! The convolution layer of a neural network.

use fusor_core::graph::Node;
use fusor_core::layout::{Term, ViewMap};
use fusor_core::{error, eval};

use super::taps::weighted_sum;
use crate::fft::window;
use crate::join::concatenate;
use crate::matmul::matmul;
use crate::{Array, Number, Result};

const OP: &str = "conv2d";

/// From this many filters on the same channels, it pays to copy the windows out for a matrix product.
const LEAST_SHARING_FILTERS: usize = 3;

/// Windows are copied out in parts of about this size.
const PART_BYTES: usize = 64 << 20;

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

    /// How many zeros are added at each edge of an image.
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
    layer(&images.node, &filters.node, options).map(Array::from_node)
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

fn layer(images: &Node, filters: &Node, options: Conv2d) -> Result<Node> {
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
    let mut padded = images.reshape(OP, &[shape[IMAGE], groups, seen, rows, columns])?;
    let mut terms = vec![(IMAGE, 0, 1), (GROUP, 1, 1), (CHANNEL, 2, 1)];
    for (i, (input, output, tap)) in [(3, ROW, TAP_ROW), (4, COLUMN, TAP_COLUMN)].into_iter().enumerate() {
        let extent = padding[i].saturating_mul(2).saturating_add(padded.shape()[input]);
        Node::check_new(OP, images.device(), images.dtype(), &[extent])?;
        let reach = shape[tap].checked_sub(1).map(|gaps| gaps.saturating_mul(dilation[i]));
        let Some(reach) = reach.filter(|&reach| reach < extent) else {
            return Err(mismatch("a filter must have elements, and fit in a padded image"));
        };
        shape[output] = (extent - reach - 1) / stride[i] + 1;
        padded = window(OP, &padded, input, -(padding[i] as isize), extent)?;
        terms.extend([(output, input, stride[i].min(extent)), (tap, input, dilation[i].min(extent))]);
    }
    let term = |&(output, input, step): &(usize, usize, usize)| Term { output, input, step: step as isize };
    let map = ViewMap { terms: terms.iter().map(term).collect(), ..ViewMap::permuting(0..padded.rank()) };
    let windows = padded.view(OP, &shape, &map)?;

    let sharing = count / groups;
    let sums = if sharing < LEAST_SHARING_FILTERS || images.dtype().is_integer() {
        let weights = filters.reshape(OP, &[1, groups, sharing, 1, 1, seen, tap_rows, tap_columns])?;
        weighted_sum(OP, &windows, &weights, 3)?
    } else {
        by_products(&windows, &filters.reshape(OP, &[groups, sharing, seen * tap_rows * tap_columns])?)?
    };
    sums.reshape(OP, &[batch, &[count, shape[ROW], shape[COLUMN]]].concat())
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
    let by_tap = windows.permute(&[IMAGE, GROUP, FILTER, CHANNEL, TAP_ROW, TAP_COLUMN, ROW, COLUMN]);
    let matrices =
        by_tap.reshape(OP, &[shape[IMAGE], shape[GROUP], filters.shape()[2], shape[ROW] * shape[COLUMN]])?;
    let result = [shape[IMAGE], shape[GROUP], filters.shape()[1], shape[ROW], shape[COLUMN]];
    matmul(OP, filters, &matrices)?.reshape(OP, &result)
}
