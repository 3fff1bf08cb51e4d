//! Convolution by Fourier transforms: the inverse transform of the product of the transforms.
//!
//! `[1, NaN, 3, 4]` convolved with `[1, 1]` is `[1, NaN, NaN, 7, 4]`, but that NaN would spoil every term
//! of a transform. So the finite elements are convolved alone. A second convolution, of signs, then finds
//! what the others make of the results that they reach.

use fusor_core::ir::{Binary, EdgeRule, MAX_RANK, Reduction, Shape, Term, ViewMap};
use fusor_core::{DType, Result};

use crate::Tensor;

/// Shorter blocks of a long signal would be no quicker to transform.
const SHORTEST_BLOCK: usize = 1024;

/// The part of the full convolution that is kept along one axis.
#[derive(Clone, Copy)]
pub(super) struct KeptSpan {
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

/// Of two float or complex tensors of one rank, where `kernel` has no more taps than `signal`.
pub(super) fn convolve(signal: &Tensor, kernel: &Tensor, spans: &[KeptSpan]) -> Result<Tensor> {
    let method = if kernel.is_ordinary() && signal.is_ordinary() { by_blocks } else { with_any_values };
    Ok(method(&signal.widened(), &kernel.widened(), spans)?.cast(signal.dtype()))
}

/// [`by_blocks`], of operands that may be huge, infinite or NaN.
fn with_any_values(signal: &Tensor, kernel: &Tensor, spans: &[KeptSpan]) -> Result<Tensor> {
    let axes: Shape = spans.iter().map(|span| span.axis).collect();
    let (finite_signal, signal_exponent) = finite_and_scaled(signal, &axes)?;
    let (finite_kernel, kernel_exponent) = finite_and_scaled(kernel, &axes)?;
    let finite = by_blocks(&finite_signal, &finite_kernel, spans)?;

    // An infinity has weight 1 here, a finite number `light`, and NaN none. Summed, the products of two
    // infinities are then whole, those with one are multiples of `light`, and the rest too small to count.
    let light = 0.25 / (kernel.parts().len() * kernel.count(&axes)).next_power_of_two() as f64;
    let weighted_sign = |x: &Tensor| {
        let weight = x.is_finite().select(light, x.constant(1.0));
        x.gt(0.0).select(&weight, x.lt(0.0).select(-&weight, 0.0))
    };
    let signs = by_blocks(&signal.each_part(&weighted_sign), &kernel.each_part(&weighted_sign), spans)?;
    let reached = not_finite(signal, kernel, spans)? + not_finite(kernel, signal, spans)?;
    let special = signs.each_part(&|signs| {
        let pairs = signs.round();
        let balance = ((signs - &pairs) * light.recip()).round() + pairs * 2.0;
        // The sum is infinite if every factor that is not finite makes an infinity of one sign.
        let infinity = balance.lt(0.0).select(f64::NEG_INFINITY, balance.constant(f64::INFINITY));
        balance.abs().eq(reached.cast(balance.dtype())).select(infinity, f64::NAN)
    });
    Ok(reached.eq(0.0).select(finite.times_two_to(signal_exponent + kernel_exponent), special))
}

/// The finite elements, scaled to about 1 so that their sums stay in range, and the exponent taken off.
fn finite_and_scaled(x: &Tensor, axes: &[usize]) -> Result<(Tensor, Tensor)> {
    let finite = || x.each_part(&|part| part.is_finite().select(part, 0.0));
    let (exponent, scale) = finite().larger_part().max(axes)?.exponent_and_scale();
    Ok((finite() * scale, exponent))
}

/// For each result, how many of the parts of `x` that `other` overlaps are NaN or infinite.
fn not_finite(x: &Tensor, other: &Tensor, spans: &[KeptSpan]) -> Result<Tensor> {
    let each = x.parts().into_iter().map(|part| (!part.is_finite()).cast(DType::U32));
    spans.iter().try_fold(each.reduce(|re, im| re + im).expect("a number has a part"), |counts, span| {
        let (axis, start) = (span.axis, span.start as isize);
        let running = counts.cumulative(Reduction::Sum, axis);
        let before = running.padded_slice(axis, start - other.shape()[axis] as isize, span.extent)?;
        Ok(running.shifted(axis, EdgeRule::Clamp, start, span.extent)? - before)
    })
}

/// Cuts a long signal into overlapping blocks of a few times the kernel's length. Short transforms stay
/// in cache, and a huge element's rounding stays within its blocks.
fn by_blocks(signal: &Tensor, kernel: &Tensor, spans: &[KeptSpan]) -> Result<Tensor> {
    let &[KeptSpan { axis, start, extent, .. }] = spans else { return by_spectra(signal, kernel, spans) };
    let overlap = kernel.shape()[axis] - 1;
    let period = (4 * overlap).next_power_of_two().max(SHORTEST_BLOCK);
    if extent < 4 * period || signal.rank() == MAX_RANK {
        return by_spectra(signal, kernel, spans);
    }
    let hop = period - overlap;
    let count = extent.div_ceil(hop);
    let padded = signal.padded_slice(axis, start as isize - overlap as isize, count * hop + overlap)?;

    let mut map = ViewMap::permuting(0..signal.rank());
    map.terms[axis..].iter_mut().for_each(|term| term.output += 1);
    map.terms.push(Term { output: axis, input: axis, step: hop as isize });
    let blocks = padded.view(&signal.shape_with(axis, &[count, period]), map)?;
    let within = KeptSpan { axis: axis + 1, start: overlap, extent: hop, period };
    let blocks = by_spectra(&blocks, &kernel.expand_dims(axis)?, &[within])?;
    let joined = [&blocks.shape()[..axis], &[count * hop], &blocks.shape()[axis + 2..]].concat();
    Ok(blocks.reshape(&joined)?.slice_axis(axis, 0, 1, extent))
}

fn by_spectra(signal: &Tensor, kernel: &Tensor, spans: &[KeptSpan]) -> Result<Tensor> {
    let (axes, periods): (Shape, Shape) = spans.iter().map(|span| (span.axis, span.period)).unzip();
    let is_complex = signal.dtype().is_complex();
    let spectrum = |x: &Tensor| {
        let padded = spans.iter().try_fold(x.clone(), |x, span| x.padded_slice(span.axis, 0, span.period))?;
        if is_complex { padded.fft(&axes) } else { padded.rfft(&axes) }
    };
    let product = spectrum(signal)?.try_binary(Binary::Mul, &spectrum(kernel)?)?;
    let circular = if is_complex { product.ifft(&axes)? } else { product.irfft(&periods, &axes)? };
    Ok(spans.iter().fold(circular, |x, span| x.slice_axis(span.axis, span.start, 1, span.extent)))
}
