//! The weighted sum of a window, which every direct filter comes down to. Each weight is a *tap*.

use fusor_core::ir::{Binary, Shape};
use fusor_core::{DType, Result};

use crate::Tensor;

/// Up to this many taps are written out as a stencil, which vectorises along the output.
pub(super) const MOST_UNROLLED: usize = 64;

/// What is done with the zeros beyond the edges of an array, of which an infinite weight would make NaN.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Padding {
    /// There are none, or the weights are known to be finite.
    Harmless,
    /// They are told from the array's own zeros by their sign, which costs less than a mask for each tap.
    Skipped,
}

impl Padding {
    pub fn of(is_padded: bool, weights: &Tensor) -> Self {
        if is_padded && !weights.is_ordinary() { Self::Skipped } else { Self::Harmless }
    }

    /// The array, ready to be padded: no element of it is positive zero.
    pub fn prepare(self, x: &Tensor) -> Tensor {
        match self {
            Self::Harmless => x.clone(),
            Self::Skipped => x
                .widened()
                .each_part(&|part| part.eq(0.0).select(-0.0, part).differentiated_as(|| part.clone())),
        }
    }
}

/// The sum of `windows * weights` over their axes from `kept` on, along which they agree. They have
/// one rank, and the other axes broadcast. The windows are on an array that `padding` has prepared.
pub(super) fn tap_sum(windows: &Tensor, weights: &Tensor, kept: usize, padding: Padding) -> Result<Tensor> {
    let axes: Shape = (kept..windows.rank()).collect();
    let (taps, zero) = (windows.count(&axes), windows.zeros(windows.dtype(), &[]));
    let no_bits = (padding == Padding::Skipped).then(|| bits(&zero)).transpose()?;
    let product = |a: &Tensor, b: &Tensor| {
        let product = a.widened().try_binary(Binary::Mul, &b.widened())?;
        no_bits.iter().try_fold(product, |product, no_bits| bits(a)?.eq(no_bits).try_select(&zero, &product))
    };
    let sum = if (1..=MOST_UNROLLED).contains(&taps) {
        let term = |tap| product(&one_tap(windows, &axes, tap), &one_tap(weights, &axes, tap));
        (1..taps).try_fold(term(0)?, |sum, tap| term(tap).map(|term| sum + term))?
    } else {
        product(windows, weights)?.wrapping_sum(&axes)?
    };
    // A sum of the array's own zeros is positive again.
    let sum = if padding == Padding::Skipped { sum + zero } else { sum };
    Ok(sum.squeeze(&axes)?.cast(weights.dtype()))
}

/// The bits of the real parts of `F32`, `F64` or complex elements.
fn bits(x: &Tensor) -> Result<Tensor> {
    let real = x.real();
    real.bitcast(if real.dtype() == DType::F64 { DType::U64 } else { DType::U32 })
}

/// The slice at a row-major position among `axes`.
fn one_tap(x: &Tensor, axes: &[usize], mut position: usize) -> Tensor {
    axes.iter().rev().fold(x.clone(), |x, &axis| {
        let start = position % x.shape()[axis];
        position /= x.shape()[axis];
        x.slice_axis(axis, start, 1, 1)
    })
}
