//! Fourier transforms, by their definition.

use std::f64::consts::TAU;
use std::ops::Range;

use num_complex::Complex;

use super::Arithmetic;
use super::complex::{around, disc, of_parts};
use super::map::floats;
use super::op::Transform;
use super::reduce::lanes;
use super::tensor::{ELEMENT_LIMIT, Tensor, given};
use super::value::{Span, Value, least_normal, round_to, roundoff, working_type};

/// The error of one pass of a fast transform, in roundings of the sum of the samples' sizes.
const PASS_ERROR: f64 = 4.0;

/// A middle, and how far from it the value may be.
type Disc = (Complex<f64>, f64);

pub fn transform(kind: Transform, a: &Tensor, axis: usize, arithmetic: Arithmetic) -> Option<Tensor> {
    let (part, extent) = (working_type(a.dtype), *a.shape.get(axis)?);
    let complex = of_parts(part);
    let (takes, dtype, len, terms) = match kind {
        Transform::Fft | Transform::Ifft => (a.dtype == part || a.dtype == complex, complex, extent, extent),
        Transform::Rfft => (a.dtype == part, complex, extent, extent / 2 + 1),
        Transform::Irfft(len) => (a.dtype == complex, part, len, len),
    };
    let mut shape = a.shape.clone();
    shape[axis] = terms;
    given(takes && extent > 0 && len > 0 && shape.iter().product::<usize>() * len <= ELEMENT_LIMIT)?;

    let is_inverse = matches!(kind, Transform::Ifft | Transform::Irfft(_));
    let (turn, scale) = if is_inverse { (TAU, 1.0 / len as f64) } else { (-TAU, 1.0) };
    let roots: Vec<_> = (0..len).map(|k| Complex::from_polar(scale, turn * k as f64 / len as f64)).collect();
    let mut result = Tensor::from_fn(dtype, &shape, |_| Value::Any)?;
    for (inputs, outputs) in lanes(a, &[axis])?.iter().zip(lanes(&result, &[axis])?) {
        let Some(samples) = samples(kind, inputs.iter().map(|&i| a.values[i])) else { continue };
        let size: f64 = samples.iter().map(|(z, radius)| z.l1_norm() + radius).sum();
        if !round_to(part, size * (8 * len * len) as f64).is_finite() {
            continue;
        }
        // A length with a large prime factor takes three transforms of up to four times that length.
        let passes = f64::from(len.ilog2() + 4);
        let rounding = passes * PASS_ERROR * (roundoff(part) * size + len as f64 * least_normal(part));
        let radius = scale * (rounding + samples.iter().map(|(_, radius)| radius).sum::<f64>());
        for (k, &output) in outputs.iter().enumerate() {
            let sum = tree_sum(0..len, &|j| samples[j].0 * roots[j * k % len]);
            result.values[output] = match around(floats(part, arithmetic), sum, radius) {
                Value::Complex(re, _) if dtype == part => Value::Real(re),
                value => value,
            };
        }
    }
    Some(result)
}

/// A serial sum would be further out than the transform that it is to judge.
fn tree_sum(terms: Range<usize>, term: &impl Fn(usize) -> Complex<f64>) -> Complex<f64> {
    let middle = terms.start.midpoint(terms.end);
    match terms.len() {
        1 => term(middle),
        _ => tree_sum(terms.start..middle, term) + tree_sum(middle..terms.end, term),
    }
}

/// The whole signal that a lane stands for, if all of it is finite.
fn samples(kind: Transform, lane: impl Iterator<Item = Value>) -> Option<Vec<Disc>> {
    let sample = |value| match value {
        Value::Real(x) => disc((x, Span::exact(0.0))),
        Value::Complex(re, im) => disc((re, im)),
        _ => None,
    };
    let given: Vec<_> = lane.map(sample).collect::<Option<_>>()?;
    let Transform::Irfft(len) = kind else { return Some(given) };
    let mirrored = |j: usize| {
        let (z, radius) = given.get(j.min(len - j)).copied().unwrap_or_default();
        (if 2 * j > len { z.conj() } else { z }, radius)
    };
    Some((0..len).map(mirrored).collect())
}
