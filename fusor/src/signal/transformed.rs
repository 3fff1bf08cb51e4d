//! Convolution by Fourier transforms.
//!
//! Every term of a transform depends on every element, so one NaN would spoil all the results. The
//! finite elements are therefore convolved alone. A second convolution, of signs, then finds what the
//! others make of the results that they reach.

use fusor_core::graph::Node;
use fusor_core::ir::{Binary, EdgeRule, MAX_RANK, Reduction, Term, Unary, ViewMap};
use fusor_core::{DType, Result};

use crate::args::Dims;
use crate::elementwise::arithmetic::{binary, each_part, from_parts, larger_part, parts_of};
use crate::elementwise::expr::Expr;
use crate::fft::{self, window};
use crate::view::with_new_axis;

/// Shorter blocks of a long signal would be no quicker to transform.
const SHORTEST_BLOCK: usize = 1024;

/// The part of the full convolution that is kept along one axis.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub axis: usize,
    pub start: usize,
    pub extent: usize,
    /// The length of a circular convolution that agrees with it there.
    pub period: usize,
}

/// The least even length from `len` on that has no prime factor above 5.
pub(super) fn fast_len(len: usize) -> usize {
    let powers = |first: usize, factor: usize| {
        std::iter::successors(Some(first), move |&power| (power < len).then_some(power * factor))
    };
    let odd_parts = powers(1, 5).flat_map(|fives| powers(fives, 3));
    odd_parts.map(|odd| odd * len.div_ceil(odd).next_power_of_two().max(2)).min().unwrap_or(len)
}

/// [`convolve`] of operands that are known to be finite and of modest size.
pub(super) fn convolve_ordinary(
    op: &'static str,
    signal: &Node,
    kernel: &Node,
    spans: &[Span],
) -> Result<Node> {
    by_blocks(op, &Expr::widened(signal).0, &Expr::widened(kernel).0, spans)?.cast(signal.dtype())
}

/// Of two float or complex nodes of one rank, where `kernel` has no more taps than `signal`.
pub(super) fn convolve(op: &'static str, signal: &Node, kernel: &Node, spans: &[Span]) -> Result<Node> {
    let (dtype, [signal, kernel]) = (signal.dtype(), &[signal, kernel].map(|x| Expr::widened(x).0));
    let (finite_signal, signal_exponent) = finite_and_scaled(op, signal, spans)?;
    let (finite_kernel, kernel_exponent) = finite_and_scaled(op, kernel, spans)?;
    let finite = by_blocks(op, &finite_signal, &finite_kernel, spans)?;
    let exponent = signal_exponent + kernel_exponent;

    // An infinity has weight 1 here, a finite number `light`, and NaN none. Summed, the products of two
    // infinities are then whole, those with one are multiples of `light`, and the rest are too small to count.
    let products =
        parts_of(kernel).len() * spans.iter().map(|span| kernel.shape()[span.axis]).product::<usize>();
    let light = 0.25 / products.next_power_of_two() as f64;
    let [signal_signs, kernel_signs] =
        [signal, kernel].map(|x| each_part(x, &|part| weighted_sign(part, light)));
    let signs = by_blocks(op, &signal_signs, &kernel_signs, spans)?;
    let reached = not_finite(op, signal, kernel, spans)? + not_finite(op, kernel, signal, spans)?;

    let result = |(finite, signs): (Expr, Expr)| {
        let pairs = signs.unary(Unary::Round);
        let balance = ((signs - &pairs) * light.recip()).unary(Unary::Round) + pairs * 2.0;
        // The sum is infinite if every factor that is not finite makes an infinity of one sign.
        let infinity = balance.lt(0.0).select(f64::NEG_INFINITY, balance.constant(f64::INFINITY));
        let special =
            balance.abs().eq(reached.cast(balance.dtype())).select(infinity, balance.constant(f64::NAN));
        reached.eq(0.0).select(finite.times_two_to(&exponent), special)
    };
    let parts: Vec<_> = parts_of(&finite).into_iter().zip(parts_of(&signs)).map(result).collect();
    from_parts(&parts).cast(dtype)
}

fn axes(spans: &[Span]) -> Dims {
    spans.iter().map(|span| span.axis).collect()
}

/// The finite elements, scaled to about 1 so that their sums stay in range, and the exponent taken off.
fn finite_and_scaled(op: &'static str, x: &Node, spans: &[Span]) -> Result<(Node, Expr)> {
    let finite = || each_part(x, &|part| part.is_finite().select(part, part.constant(0.0)));
    let (exponent, scale) =
        larger_part(&finite()).reduce(op, Reduction::Max, &axes(spans))?.exponent_and_scale();
    Ok((each_part(&finite(), &|part| part * &scale), exponent))
}

fn weighted_sign(x: &Expr, light: f64) -> Expr {
    let weight = x.is_finite().select(light, x.constant(1.0));
    x.gt(0.0).select(&weight, x.lt(0.0).select(-&weight, x.constant(0.0)))
}

/// For each result, how many of the parts of `x` that `other` overlaps are NaN or infinite.
fn not_finite(op: &'static str, x: &Node, other: &Node, spans: &[Span]) -> Result<Expr> {
    let each = parts_of(x).into_iter().map(|part| (!part.is_finite()).cast(DType::U32));
    spans.iter().try_fold(each.reduce(|re, im| re + im).expect("a number has a part"), |counts, span| {
        let (axis, start) = (span.axis, span.start as isize);
        let running = counts.0.scan(Reduction::Sum, axis)?;
        let before = window(op, &running, axis, start - other.shape()[axis] as isize, span.extent)?;
        Ok(Expr(running.fold(op, axis, EdgeRule::Clamp, start, span.extent)?) - Expr(before))
    })
}

/// Cuts a long signal into overlapping blocks of a few times the kernel's length. Short transforms stay
/// in cache, and a huge element's rounding stays within its blocks.
fn by_blocks(op: &'static str, signal: &Node, kernel: &Node, spans: &[Span]) -> Result<Node> {
    let &[Span { axis, start, extent, .. }] = spans else { return by_spectra(op, signal, kernel, spans) };
    let overlap = kernel.shape()[axis] - 1;
    let period = (4 * overlap).next_power_of_two().max(SHORTEST_BLOCK);
    if extent < 4 * period || signal.rank() == MAX_RANK {
        return by_spectra(op, signal, kernel, spans);
    }
    let hop = period - overlap;
    let count = extent.div_ceil(hop);
    let padded = window(op, signal, axis, start as isize - overlap as isize, count * hop + overlap)?;

    let (mut shape, mut map) = (Dims::from_slice(signal.shape()), ViewMap::permuting(0..signal.rank()));
    shape[axis] = period;
    shape.insert(axis, count);
    map.terms[axis..].iter_mut().for_each(|term| term.output += 1);
    map.terms.push(Term { output: axis, input: axis, step: hop as isize });
    let within = Span { axis: axis + 1, start: overlap, extent: hop, period };
    let blocks =
        by_spectra(op, &padded.view(op, &shape, &map)?, &with_new_axis(op, kernel, axis)?, &[within])?;

    let mut joined = Dims::from_slice(blocks.shape());
    joined.remove(axis);
    joined[axis] = count * hop;
    Ok(blocks.reshape(op, &joined)?.slice_axis(axis, 0, 1, extent))
}

/// The inverse transform of the product of the transforms.
fn by_spectra(op: &'static str, signal: &Node, kernel: &Node, spans: &[Span]) -> Result<Node> {
    let (axes, is_complex) = (axes(spans), signal.dtype().is_complex());
    let spectrum = |x: &Node| {
        let padded = spans.iter().try_fold(x.clone(), |x, span| window(op, &x, span.axis, 0, span.period))?;
        if is_complex { fft::forward(op, &padded, &axes) } else { fft::real_forward(op, &padded, &axes) }
    };
    let product = binary(op, Binary::Mul, &spectrum(signal)?, &spectrum(kernel)?)?;
    let circular = if is_complex {
        fft::inverse(op, &product, &axes)?
    } else {
        fft::real_inverse(op, &product, &spans.iter().map(|span| span.period).collect::<Dims>(), &axes)?
    };
    Ok(spans.iter().fold(circular, |x, span| x.slice_axis(span.axis, span.start, 1, span.extent)))
}
