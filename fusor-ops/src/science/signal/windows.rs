//! The tapers of filters and of segments. They are short, so the host works them out.

use std::f64::consts::{PI, TAU};

use fusor_core::runtime::Device;
use fusor_core::{DType, Result};

use crate::Tensor;
use crate::check::too_large;
use crate::science::{require, table};

const LONGEST: usize = 1 << 28;

/// A taper, by SciPy's name.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Window {
    /// All ones.
    Boxcar,
    /// A triangle that ends at 0.
    Bartlett,
    /// A raised cosine that ends at 0.
    Hann,
    /// A raised cosine that ends at 0.08.
    Hamming,
    /// Three cosines.
    Blackman,
    /// Four cosines, with side lobes at -92 dB.
    BlackmanHarris,
    /// Five cosines, which measure a tone's amplitude well between two bins.
    Flattop,
    /// With this β, of at most 700.
    Kaiser(f64),
    /// Flat, with this share of it in two raised cosines.
    Tukey(f64),
    /// With this deviation, in samples.
    Gaussian(f64),
}

impl Window {
    /// `len` samples whose first and last are alike, as for a filter.
    ///
    /// # Errors
    /// If its parameter is out of range, or `len` is over 2²⁸.
    pub fn symmetric(self, len: usize) -> Result<Vec<f64>> {
        if len > LONGEST {
            return Err(too_large(len, LONGEST as u128, "samples of a window"));
        }
        match self {
            Self::Kaiser(beta) => require(beta.abs() <= 700.0, "beta", "at most 700", beta)?,
            Self::Tukey(share) => require((0.0..=1.0).contains(&share), "alpha", "from 0 to 1", share)?,
            Self::Gaussian(deviation) => require(deviation > 0.0, "std", "positive", deviation)?,
            _ => {}
        }
        if len <= 1 {
            return Ok(vec![1.0; len]);
        }
        let (span, peak) = ((len - 1) as f64, if let Self::Kaiser(beta) = self { bessel(beta) } else { 1.0 });
        let rising = Vec::from_iter((0..len.div_ceil(2)).map(|at| self.at(at as f64 / span, span) / peak));
        Ok((0..len).map(|at| rising[at.min(len - 1 - at)]).collect())
    }

    /// One period of `len` samples, as for a spectrum. SciPy's `get_window` gives these.
    ///
    /// # Errors
    /// As [`symmetric`](Self::symmetric).
    pub fn periodic(self, len: usize) -> Result<Vec<f64>> {
        let mut samples = self.symmetric(len.saturating_add(usize::from(len > 1)))?;
        samples.truncate(len);
        Ok(samples)
    }

    /// At this `share` of its `span` from the nearer end. Kaiser's is not yet scaled to a peak of 1.
    fn at(self, share: f64, span: f64) -> f64 {
        let cosines = |weights: &[f64]| {
            weights
                .iter()
                .zip(0..)
                .map(|(weight, k)| weight * (f64::from(k) * (TAU * share - PI)).cos())
                .sum()
        };
        match self {
            Self::Bartlett => 2.0 * share,
            Self::Hann => cosines(&[0.5, 0.5]),
            Self::Hamming => cosines(&[0.54, 0.46]),
            Self::Blackman => cosines(&[0.42, 0.5, 0.08]),
            Self::BlackmanHarris => cosines(&[0.35875, 0.48829, 0.14128, 0.01168]),
            Self::Flattop => cosines(&[0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368]),
            Self::Kaiser(beta) => bessel(2.0 * beta * (share * (1.0 - share)).sqrt()),
            Self::Tukey(alpha) if 2.0 * share < alpha => 0.5 - 0.5 * (TAU * share / alpha).cos(),
            Self::Boxcar | Self::Tukey(_) => 1.0,
            Self::Gaussian(deviation) => (-0.5 * ((share - 0.5) * span / deviation).powi(2)).exp(),
        }
    }
}

/// The modified Bessel function of order 0.
fn bessel(x: f64) -> f64 {
    let next = |term: &mut f64, k| Some(std::mem::replace(term, *term * (x / f64::from(2 * k)).powi(2)));
    (1..1000).scan(1.0, next).take_while(|&term| term > 1e-20).sum()
}

/// A window's samples as an array.
pub fn get_window(device: Device, dtype: DType, window: Window, len: usize) -> Result<Tensor> {
    device.check_new(dtype, &[len])?;
    table(&Tensor::iota(device, &[]).cast(dtype), &[len], window.periodic(len)?)
}
