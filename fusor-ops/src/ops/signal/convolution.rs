//! Convolution and correlation along any number of axes.
//!
//! `[1, 2, 3]` convolved with `[1, 10]` is each window of `[0, 1, 2, 3, 0]` times the reversed kernel:
//! `[1, 12, 23, 30]`. That is the direct method. For a long kernel, Fourier transforms take less work.

use fusor_core::Result;
use fusor_core::ir::{Shape, Term, ViewMap};

use super::taps::{MOST_UNROLLED, Padding, tap_sum};
use super::transformed::{self, KeptSpan, fast_len};
use crate::Tensor;
use crate::ops::check::{broadcast, invalid, mismatch};

/// The multiplications of a direct filter that cost as much as one element and level of the three
/// transforms.
const PRODUCTS_PER_BUTTERFLY: f64 = 3.0;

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

impl Tensor {
    /// `axes` are those of the operand of higher rank, as for the next.
    pub fn convolve(&self, kernel: &Self, mode: Mode, axes: &[usize], method: Method) -> Result<Self> {
        let (signal, kernel, axes) = aligned(self, kernel, axes)?;
        convolve(&signal, &kernel, mode, &axes, method)
    }

    pub fn correlate(&self, kernel: &Self, mode: Mode, axes: &[usize], method: Method) -> Result<Self> {
        let (signal, kernel, axes) = aligned(self, kernel, axes)?;
        // Conjugates are as ordinary as the numbers themselves.
        convolve(&signal, &reversed(&kernel, &axes).conj().with_bounds(kernel.bounds), mode, &axes, method)
    }
}

/// The operands with one rank, and the axes in rising order.
fn aligned(a: &Tensor, b: &Tensor, axes: &[usize]) -> Result<(Tensor, Tensor, Shape)> {
    a.check_same_device(b)?;
    let rank = a.rank().max(b.rank());
    let (signal, kernel) = (a.with_rank(rank)?, b.with_rank(rank)?);
    if signal.count(axes) == 0 || kernel.count(axes) == 0 {
        return Err(mismatch(a.shape(), b.shape(), "no filtered axis can be empty"));
    }
    Ok((signal, kernel, (0..rank).filter(|axis| axes.contains(axis)).collect()))
}

fn reversed(x: &Tensor, axes: &[usize]) -> Tensor {
    axes.iter().fold(x.clone(), |x, &axis| x.slice_axis(axis, x.shape()[axis] - 1, -1, x.shape()[axis]))
}

fn convolve(a: &Tensor, b: &Tensor, mode: Mode, axes: &[usize], method: Method) -> Result<Tensor> {
    let (dtype, mismatch) = (a.dtype(), |expected| mismatch(a.shape(), b.shape(), expected));
    let is_within = |x: &Tensor, y: &Tensor| axes.iter().all(|&axis| x.shape()[axis] <= y.shape()[axis]);
    if mode == Mode::Valid && !is_within(a, b) && !is_within(b, a) {
        return Err(mismatch("in `Valid` mode one must be at least as long along every filtered axis"));
    }
    let spans: Vec<_> = axes.iter().map(|&axis| kept(mode, axis, a.shape()[axis], b.shape()[axis])).collect();
    let mut shape = broadcast(&a.reduced_shape(axes, true), &b.reduced_shape(axes, true))
        .map_err(|_| mismatch("the axes that are not filtered must broadcast"))?;
    spans.iter().for_each(|span| shape[span.axis] = span.extent);
    if method == Method::Fft && dtype.is_integer() {
        return Err(invalid(format_args!("`Fft` would round {dtype} elements; `cast` them to floats")));
    }
    a.device().check_new(dtype, &shape)?;
    let (signal, kernel) = if b.count(axes) > a.count(axes) { (b, a) } else { (a, b) };
    let is_direct = match method {
        Method::Auto => dtype.is_integer() || is_cheaper_directly(kernel.count(axes), &spans),
        Method::Direct => true,
        Method::Fft => axes.is_empty(),
    };
    if is_direct {
        directly(signal, kernel, axes, &spans)
    } else {
        transformed::convolve(signal, kernel, &spans)
    }
}

/// What `mode` keeps along an axis where the operands have `n` and `k` elements.
fn kept(mode: Mode, axis: usize, n: usize, k: usize) -> KeptSpan {
    let (start, extent) = match mode {
        Mode::Full => (0, n + k - 1),
        Mode::Same => ((k - 1) / 2, n),
        Mode::Valid => (n.min(k) - 1, n.abs_diff(k) + 1),
    };
    // What wraps round may land on what is cut off before `start`.
    KeptSpan { axis, start, extent, period: fast_len((n + k - 1 - start).max(start + extent).max(k)) }
}

fn is_cheaper_directly(taps: usize, spans: &[KeptSpan]) -> bool {
    let results: f64 = spans.iter().map(|span| span.extent as f64).product();
    let period: f64 = spans.iter().map(|span| span.period as f64).product();
    taps <= MOST_UNROLLED || taps as f64 * results <= PRODUCTS_PER_BUTTERFLY * period * period.log2()
}

fn directly(signal: &Tensor, kernel: &Tensor, axes: &[usize], spans: &[KeptSpan]) -> Result<Tensor> {
    let overhangs = |&KeptSpan { axis, start, extent, .. }: &KeptSpan| {
        start + 1 < kernel.shape()[axis] || start + extent > signal.shape()[axis]
    };
    let (rank, padding) = (signal.rank(), Padding::of(spans.iter().any(overhangs), kernel));
    let (mut padded, mut map) = (padding.prepare(signal), ViewMap::permuting(0..rank));
    let (mut shape, mut order) = (Shape::from_slice(signal.shape()), Shape::from_iter(0..rank + axes.len()));
    for (tap_axis, &KeptSpan { axis, start, extent, .. }) in (rank..).zip(spans) {
        let taps = kernel.shape()[axis];
        padded = padded.padded_slice(axis, start as isize - (taps - 1) as isize, extent + taps - 1)?;
        shape[axis] = extent;
        shape.push(taps);
        map.terms.push(Term { output: tap_axis, input: axis, step: 1 });
        order.swap(axis, tap_axis);
    }
    let with_tap_axes = [kernel.shape(), &Shape::from_elem(1, axes.len())].concat();
    let weights = reversed(kernel, axes).reshape(&with_tap_axes)?.permuted(order);
    tap_sum(&padded.view(&shape, map)?, &weights, rank, padding)
}
