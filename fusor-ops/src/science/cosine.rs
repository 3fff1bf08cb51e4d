//! Discrete cosine and sine transforms, by Fourier transforms.
//!
//! The usual cosine transform is that of the even samples followed by the odd ones backwards, turned by a quarter of a sample.
//! A sine transform is a cosine transform with every other sign changed and one side reversed.

use std::f64::consts::{PI, SQRT_2};

use fusor_core::Result;

use super::require;
use crate::{Tensor, concat, stack};

/// Which of a transform and its inverse is divided by the length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Norm {
    /// The inverse.
    #[default]
    Backward,
    /// Each by its root, and their ends so that both keep lengths.
    Ortho,
    /// The transform.
    Forward,
}

pub struct Trigonometric {
    pub is_sine: bool,
    pub is_inverse: bool,
    /// SciPy's `type`.
    pub kind: usize,
    pub norm: Norm,
}

impl Trigonometric {
    pub fn apply(&self, x: &Tensor, axis: usize) -> Result<Tensor> {
        let (len, is_first_cosine) = (x.shape()[axis], self.kind == 1 && !self.is_sine);
        require((1..=4).contains(&self.kind), "kind", "1, 2, 3 or 4", self.kind)?;
        require(
            len > usize::from(is_first_cosine),
            "axis",
            if is_first_cosine { "2 or more long" } else { "1 or more long" },
            len,
        )?;
        let kind = if self.is_inverse { [1, 3, 2, 4][self.kind - 1] } else { self.kind };
        let period = 2 * if kind > 1 {
            len
        } else if self.is_sine {
            len + 1
        } else {
            len - 1
        };
        let scale = match (self.norm, self.is_inverse) {
            (Norm::Ortho, _) => (period as f64).sqrt().recip(),
            (Norm::Backward, true) | (Norm::Forward, false) => (period as f64).recip(),
            _ => 1.0,
        };
        let of_part = |x: &Tensor| {
            let (last, cosine) = (x.rank() - 1, |x: &Tensor| cosine(x, kind, self.norm == Norm::Ortho));
            let alternated = |x: &Tensor| {
                Ok::<_, fusor_core::Error>((x.positions_along(last)? & 1.0).eq(0.0).select(x, -x))
            };
            Ok(match kind {
                _ if !self.is_sine => cosine(x)?,
                1 => {
                    let zero = x.stretch(last, 0, 1).filled(0.0);
                    -concat(&[&zero, x, &zero, &-x.flip(&[last])?], last)?
                        .rfft(&[last])?
                        .imag()
                        .stretch(last, 1, len)
                }
                2 => cosine(&alternated(x)?)?.flip(&[last])?,
                _ => alternated(&cosine(&x.flip(&[last])?)?)?,
            } * scale)
        };
        Ok(x.widened().along_last(axis, |x| x.try_each_part(&of_part))?.cast(x.dtype()))
    }
}

/// Along the last axis, and unscaled but for the ends, which are weighted if it `is_ortho`.
fn cosine(x: &Tensor, kind: usize, is_ortho: bool) -> Result<Tensor> {
    let (last, len) = (x.rank() - 1, x.width());
    let (evens, odds, position) = (len.div_ceil(2), len / 2, x.positions_along(last)?);
    let is_end = if kind == 1 { position.eq(0.0) | position.eq((len - 1) as f64) } else { position.eq(0.0) };
    let weighted = |x: Tensor, by: f64| if is_ortho { is_end.select(&x * by, &x) } else { x };
    // `e^(iπ(k + shift) / 2n)` for each `k` below `count`, or its conjugate.
    let turns = |count: usize, shift: f64, sign: f64| {
        let angle = (position.stretch(last, 0, count).cast(x.dtype()) + shift) * (PI / 2.0 / len as f64);
        Tensor::complex(&angle.cos(), &(angle.sin() * sign))
    };
    Ok(match kind {
        1 => {
            let x = weighted(x.clone(), SQRT_2);
            weighted(
                concat(&[&x, &x.stretch(last, 1, len - 2).flip(&[last])?], last)?.rfft(&[last])?.real(),
                SQRT_2.recip(),
            )
        }
        2 => {
            let odd = x.slice_axis(last, odds.min(1), 2, odds).flip(&[last])?;
            let half = concat(&[&x.slice_axis(last, 0, 2, evens), &odd], last)?.rfft(&[last])?
                * turns(odds + 1, 0.0, -1.0)?
                * 2.0;
            let rest = -half.imag().stretch(last, odds.min(1), evens - 1).flip(&[last])?;
            weighted(concat(&[&half.real(), &rest], last)?, SQRT_2.recip())
        }
        3 => {
            let x = weighted(x.clone(), SQRT_2);
            let half = Tensor::complex(
                &x.stretch(last, 0, odds + 1),
                &-x.flip(&[last])?.padded_slice(last, -1, odds + 1)?,
            )?;
            let mixed = (half * turns(odds + 1, 0.0, 1.0)?).irfft(&[len], &[last])? * len as f64;
            let pairs = stack(
                &[&mixed.stretch(last, 0, evens), &mixed.flip(&[last])?.stretch(last, 0, evens)],
                last + 1,
            )?;
            pairs.reshape(&x.shape_with(last, &[2 * evens]))?.stretch(last, 0, len)
        }
        _ => {
            let spectrum = (turns(len, 0.0, -1.0)? * x).padded_slice(last, 0, 2 * len)?.fft(&[last])?;
            (spectrum.stretch(last, 0, len) * turns(len, 0.5, -1.0)?).real() * 2.0
        }
    })
}
