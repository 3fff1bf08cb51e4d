//! Convolution and correlation along any number of axes.

use fusor_core::error;
use fusor_core::graph::Node;
use fusor_core::ir::{Term, ViewMap, broadcast};

use super::taps::{MOST_UNROLLED, Padding, weighted_sum};
use super::transformed::{self, Span, fast_len};
use crate::args::{ChosenAxes, Dims};
use crate::bounds::{Bounds, is_ordinary};
use crate::elementwise::arithmetic::conj;
use crate::fft::window;
use crate::view::with_rank;
use crate::{Array, Axes, Number, Result};

/// Which part of a convolution is kept, along an axis where the operands have `n` and `k` elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Wherever they overlap at all: `n + k - 1` elements.
    #[default]
    Full,
    /// The middle `n` elements, as many as the first operand has.
    Same,
    /// Wherever one lies within the other: `|n - k| + 1` elements.
    Valid,
}

/// How a convolution is computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// Whichever takes less work, judged by the shapes alone. Integers are always direct.
    #[default]
    Auto,
    /// By sums of products, which fuse with the work around them.
    Direct,
    /// By Fourier transforms. Rounding errors are relative to the largest results.
    Fft,
}

/// The convolution of `a` with `kernel`: the sum of their products wherever they overlap. A NaN or
/// infinity reaches only the results that it is a factor of.
///
/// It runs along as many last axes as the operand of lower rank has: a 1-d kernel filters each row,
/// a 2-d one each image, and a 3-d one each volume. The axes before are a batch.
///
/// ```
/// # use fusor::{prelude::*, signal::{self, Mode}};
/// let (a, kernel) = (Array::from_slice(&[1, 2, 3], [3])?, Array::from_slice(&[1, 10], [2])?);
/// assert_eq!(signal::convolve(&a, &kernel, Mode::Full)?.to_vec()?, [1, 12, 23, 30]);
/// assert_eq!(signal::convolve(&a, &kernel, Mode::Same)?.to_vec()?, [1, 12, 23]);
/// assert_eq!(signal::convolve(&a, &kernel, Mode::Valid)?.to_vec()?, [12, 23]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If one of those axes is empty, the devices differ, or in `Valid` mode neither lies within the other.
pub fn convolve<T: Number>(a: &Array<T>, kernel: &Array<T>, mode: Mode) -> Result<Array<T>> {
    convolve_with(a, kernel, mode, shared_axes(&a.tensor.node, &kernel.tensor.node), Method::Auto)
}

/// [`convolve`] along `axes`, by a chosen method. The other axes broadcast, so each signal can have
/// a kernel of its own. The operand of lower rank gains leading axes of extent 1.
///
/// ```
/// # use fusor::{prelude::*, signal::{self, Method, Mode}};
/// let a = Array::from_slice(&[1.0f32, 2.0, 3.0], [3])?;
/// let sum_and_difference = Array::from_vec(vec![1.0, 1.0, 1.0, -1.0], [2, 2])?;
/// let both = signal::convolve_with(&a, &sum_and_difference, Mode::Valid, -1, Method::Fft)?;
/// assert_eq!(both.round().to_vec()?, [3.0, 5.0, 1.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As `convolve`, and if an axis is out of range or named twice, the other axes do not broadcast, or
/// integers are to go by `Fft`.
pub fn convolve_with<T: Number>(
    a: &Array<T>,
    kernel: &Array<T>,
    mode: Mode,
    axes: impl Axes,
    method: Method,
) -> Result<Array<T>> {
    Convolution::new(
        "convolve",
        &a.tensor.node,
        &kernel.tensor.node,
        [a.tensor.bounds, kernel.tensor.bounds],
        axes,
    )?
    .compute(mode, method)
    .map(Array::from_node)
}

/// The cross-correlation: [`convolve`] with the kernel reversed and conjugated.
///
/// ```
/// # use fusor::{prelude::*, signal::{self, Mode}};
/// let (a, kernel) = (Array::from_slice(&[1, 2, 3], [3])?, Array::from_slice(&[1, 10], [2])?);
/// assert_eq!(signal::correlate(&a, &kernel, Mode::Valid)?.to_vec()?, [21, 32]);
/// # Ok::<(), Error>(())
/// ```
pub fn correlate<T: Number>(a: &Array<T>, kernel: &Array<T>, mode: Mode) -> Result<Array<T>> {
    correlate_with(a, kernel, mode, shared_axes(&a.tensor.node, &kernel.tensor.node), Method::Auto)
}

/// [`correlate`], with the choices of [`convolve_with`].
///
/// ```
/// # use fusor::{prelude::*, signal::{self, Method, Mode}};
/// let rows = Array::from_vec(vec![1, 2, 3, 4], [2, 2])?;
/// let each_with_itself = signal::correlate_with(&rows, &rows, Mode::Full, 1, Method::Direct)?;
/// assert_eq!(each_with_itself.to_vec()?, [2, 5, 2, 12, 25, 12]);
/// # Ok::<(), Error>(())
/// ```
pub fn correlate_with<T: Number>(
    a: &Array<T>,
    kernel: &Array<T>,
    mode: Mode,
    axes: impl Axes,
    method: Method,
) -> Result<Array<T>> {
    let mut convolution = Convolution::new(
        "correlate",
        &a.tensor.node,
        &kernel.tensor.node,
        [a.tensor.bounds, kernel.tensor.bounds],
        axes,
    )?;
    convolution.kernel = conj(&convolution.reversed(&convolution.kernel));
    convolution.compute(mode, method).map(Array::from_node)
}

fn shared_axes(a: &Node, b: &Node) -> Vec<usize> {
    (a.rank().abs_diff(b.rank())..a.rank().max(b.rank())).collect()
}

/// The multiplications of a direct filter that cost as much as one element and level of the three
/// transforms.
const PRODUCTS_PER_BUTTERFLY: f64 = 3.0;

/// Two operands of one rank.
struct Convolution {
    op: &'static str,
    signal: Node,
    kernel: Node,
    /// Of the signal, and of the kernel.
    bounds: [Option<Bounds>; 2],
    /// Rising.
    axes: Dims,
}

impl Convolution {
    fn new(
        op: &'static str,
        signal: &Node,
        kernel: &Node,
        bounds: [Option<Bounds>; 2],
        axes: impl Axes,
    ) -> Result<Self> {
        signal.device().check_same(op, kernel.device())?;
        let rank = signal.rank().max(kernel.rank());
        let mut axes =
            ChosenAxes::of(op, axes, if signal.rank() == rank { signal } else { kernel }.shape())?.axes;
        axes.sort_unstable();
        let this = Self {
            op,
            signal: with_rank(op, signal, rank)?,
            kernel: with_rank(op, kernel, rank)?,
            bounds,
            axes,
        };
        if this.extents().any(|(n, k)| n.min(k) == 0) {
            return Err(error::shape_mismatch(
                op,
                signal.shape(),
                kernel.shape(),
                "no filtered axis can be empty",
            ));
        }
        Ok(this)
    }

    fn extents(&self) -> impl Iterator<Item = (usize, usize)> {
        self.axes.iter().map(|&axis| (self.signal.shape()[axis], self.kernel.shape()[axis]))
    }

    fn reversed(&self, x: &Node) -> Node {
        self.axes
            .iter()
            .fold(x.clone(), |x, &axis| x.slice_axis(axis, x.shape()[axis] - 1, -1, x.shape()[axis]))
    }

    fn taps(&self, x: &Node) -> f64 {
        self.axes.iter().map(|&axis| x.shape()[axis] as f64).product()
    }

    fn mismatch(&self, expected: &'static str) -> error::Error {
        error::shape_mismatch(self.op, self.signal.shape(), self.kernel.shape(), expected)
    }

    fn spans(&self, mode: Mode) -> Result<Vec<Span>> {
        if mode == Mode::Valid && self.extents().any(|(n, k)| n < k) && self.extents().any(|(n, k)| k < n) {
            return Err(
                self.mismatch("in `Valid` mode one must be at least as long along every filtered axis")
            );
        }
        let span = |(&axis, (n, k)): (&usize, (usize, usize))| {
            let (start, extent) = match mode {
                Mode::Full => (0, n + k - 1),
                Mode::Same => ((k - 1) / 2, n),
                Mode::Valid => (n.min(k) - 1, n.abs_diff(k) + 1),
            };
            // What wraps round may land on what is cut off before `start`.
            Span { axis, start, extent, period: fast_len((n + k - 1 - start).max(start + extent).max(k)) }
        };
        Ok(self.axes.iter().zip(self.extents()).map(span).collect())
    }

    fn compute(mut self, mode: Mode, method: Method) -> Result<Node> {
        let (op, dtype, spans) = (self.op, self.signal.dtype(), self.spans(mode)?);
        let [signal_batch, kernel_batch] = [&self.signal, &self.kernel].map(|x| {
            let mut shape = Dims::from_slice(x.shape());
            spans.iter().for_each(|span| shape[span.axis] = span.extent);
            shape
        });
        let shape = broadcast(op, &signal_batch, &kernel_batch)
            .map_err(|_| self.mismatch("the axes that are not filtered must broadcast"))?;
        if self.taps(&self.kernel) > self.taps(&self.signal) {
            std::mem::swap(&mut self.signal, &mut self.kernel);
            self.bounds.reverse();
        }
        if method == Method::Fft && dtype.is_integer() {
            return Err(error::invalid(
                op,
                format_args!("`Fft` would round {dtype} elements; `cast` them to floats"),
            ));
        }
        Node::check_new(op, self.signal.device(), dtype, &shape)?;
        let is_direct = match method {
            Method::Auto => dtype.is_integer() || self.is_cheaper_directly(&spans),
            Method::Direct => true,
            Method::Fft => spans.is_empty(),
        };
        if is_direct {
            self.directly(&spans)
        } else if is_ordinary(&self.kernel, self.bounds[1]) && is_ordinary(&self.signal, self.bounds[0]) {
            transformed::convolve_ordinary(op, &self.signal, &self.kernel, &spans)
        } else {
            transformed::convolve(op, &self.signal, &self.kernel, &spans)
        }
    }

    fn is_cheaper_directly(&self, spans: &[Span]) -> bool {
        let volume =
            |extent: fn(&Span) -> usize| spans.iter().map(|span| extent(span) as f64).product::<f64>();
        let (taps, results, period) =
            (self.taps(&self.kernel), volume(|span| span.extent), volume(|span| span.period));
        taps <= MOST_UNROLLED as f64 || taps * results <= PRODUCTS_PER_BUTTERFLY * period * period.log2()
    }

    fn directly(&self, spans: &[Span]) -> Result<Node> {
        let (op, rank) = (self.op, self.signal.rank());
        let is_within = |span: &Span| {
            let [len, taps] = [&self.signal, &self.kernel].map(|x| x.shape()[span.axis]);
            span.start + 1 >= taps && span.start + span.extent <= len
        };
        let padding = Padding::of(!spans.iter().all(is_within), &self.kernel, self.bounds[1]);
        let (mut padded, mut map) = (padding.prepare(&self.signal), ViewMap::permuting(0..rank));
        let (mut shape, mut order) = (Dims::from_slice(padded.shape()), Dims::from_iter(0..rank));
        for (tap_axis, &Span { axis, start, extent, .. }) in (rank..).zip(spans) {
            let taps = self.kernel.shape()[axis];
            padded = window(op, &padded, axis, start as isize - (taps - 1) as isize, extent + taps - 1)?;
            shape[axis] = extent;
            shape.push(taps);
            map.terms.push(Term { output: tap_axis, input: axis, step: 1 });
            order.push(tap_axis);
            order.swap(axis, tap_axis);
        }
        let with_tap_axes = [self.kernel.shape(), &Dims::from_elem(1, spans.len())].concat();
        let weights = self.reversed(&self.kernel).reshape(op, &with_tap_axes)?.permute(&order);
        weighted_sum(op, &padded.view(op, &shape, &map)?, &weights, spans.len(), padding)
    }
}
