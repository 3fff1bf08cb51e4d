//! Spectra of overlapping segments along the last axis, and the analytic signal.

use fusor_core::Result;
use fusor_core::ir::{Term, ViewMap};

use super::Window;
use crate::check::invalid;
use crate::science::{require, table};
use crate::{Tensor, frequencies};

/// How a signal is cut for a spectrum. The default is SciPy's: 256 samples under a Hann window, which overlap by half.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Segments {
    len: usize,
    overlap: Option<usize>,
    window: Window,
}

impl Default for Segments {
    fn default() -> Self {
        Self::new(256)
    }
}

impl Segments {
    /// Of `len` samples each, SciPy's `nperseg`. A shorter signal is one segment.
    pub const fn new(len: usize) -> Self {
        Self { len, overlap: None, window: Window::Hann }
    }

    /// The samples that neighbours share.
    #[must_use]
    pub const fn overlap(self, overlap: usize) -> Self {
        Self { overlap: Some(overlap), ..self }
    }

    /// What tapers each.
    #[must_use]
    pub const fn window(self, window: Window) -> Self {
        Self { window, ..self }
    }

    /// The samples of the window, for segments of at most `longest`, and how far apart the segments start.
    fn taper_and_hop(self, longest: usize) -> Result<(Vec<f64>, usize)> {
        require(self.len > 0, "len", "1 or more", self.len)?;
        let len = self.len.min(longest);
        let overlap = self.overlap.unwrap_or(len / 2);
        require(overlap < len, "overlap", format_args!("less than a segment's {len} samples"), overlap)?;
        Ok((self.window.periodic(len)?, len - overlap))
    }

    fn of_signal(self, x: &Tensor) -> Result<(Vec<f64>, usize)> {
        require(
            x.shape().last().is_some_and(|&len| len > 0),
            "a",
            "1 or more long on its last axis",
            format_args!("of shape {:?}", x.shape()),
        )?;
        self.taper_and_hop(x.width())
    }
}

/// As `[.., frequencies, times]`. The signal gets half a segment of zeros at each end, and as many more as fill the last segment.
pub fn stft(x: &Tensor, segments: Segments) -> Result<Tensor> {
    let ((taper, hop), last) = (segments.of_signal(x)?, x.rank() - 1);
    let (len, total) = (taper.len(), taper.iter().sum::<f64>());
    let padded =
        x.padded_slice(last, -(len as isize / 2), len + (x.width() - len % 2).next_multiple_of(hop))?;
    let tapered = padded.frames(len, hop)? * table(x, &[len], taper.iter().map(|own| own / total))?;
    Ok(tapered.rfft(&[last + 1])?.swap_axes(last, last + 1))
}

pub fn istft(spectra: &Tensor, segments: Segments) -> Result<Tensor> {
    let (terms, shape) = (segments.len / 2 + 1, spectra.shape());
    if !matches!(*shape, [.., own, (1..)] if own == terms) {
        return Err(invalid(format_args!(
            "segments of {} samples need a shape of [.., {terms}, times], not {shape:?}",
            segments.len
        )));
    }
    let ((taper, hop), times) = (segments.taper_and_hop(usize::MAX)?, spectra.rank() - 2);
    let is_covered =
        (0..hop).all(|start| taper[start..].iter().step_by(hop).map(|own| own * own).sum::<f64>() > 1e-10);
    require(is_covered, "overlap", "enough that the windows leave no sample out", taper.len() - hop)?;
    let (len, total) = (taper.len(), taper.iter().sum::<f64>());
    let pieces = spectra.swap_axes(times, times + 1).irfft(&[len], &[times + 1])?;
    let taper = table(&pieces, &[len], taper)?;
    let weights = overlapped(&taper.square().broadcast_to(&[spectra.width(), len])?, hop)?;
    let sums = overlapped(&(pieces * (taper * total)), hop)? / weights.gt(1e-10).select(&weights, 1.0);
    Ok(sums.stretch(times, len / 2, (spectra.width() - 1) * hop + len % 2))
}

/// The sum of the rows of each matrix, each `hop` further on than the one before.
fn overlapped(rows: &Tensor, hop: usize) -> Result<Tensor> {
    let (down, parts) = (rows.rank() - 2, rows.width().div_ceil(hop));
    let count = rows.shape()[down] + parts - 1;
    let padded =
        rows.padded_slice(down + 1, 0, parts * hop)?.reshape(&rows.shape_with(down + 1, &[parts, hop]))?;
    let padded = padded.padded_slice(down, 1 - parts as isize, count + parts - 1)?;
    // Part `p` of each result comes from `p` rows earlier.
    let mut skew = ViewMap::permuting(0..padded.rank());
    skew.starts[down] = parts - 1;
    skew.terms.push(Term { output: down + 1, input: down, step: -1 });
    padded
        .view(&padded.shape_with(down, &[count]), skew)?
        .sum(&[down + 1])?
        .reshape(&[&rows.shape()[..down], &[count * hop]].concat())
}

/// The frequencies, and the mean power at each for a unit of frequency. Each segment first loses its mean.
pub fn welch(x: &Tensor, rate: f64, segments: Segments) -> Result<(Tensor, Tensor)> {
    require(rate > 0.0 && rate.is_finite(), "rate", "finite and positive", rate)?;
    let ((taper, hop), last) = (segments.of_signal(x)?, x.rank() - 1);
    let (len, scale) = (taper.len(), (rate * taper.iter().map(|own| own * own).sum::<f64>()).sqrt().recip());
    let frames = x.frames(len, hop)?;
    let centred = &frames - frames.sum(&[last + 1])? / len as f64;
    let spectra = (centred * table(x, &[len], taper.iter().map(|own| own * scale))?).rfft(&[last + 1])?;
    let power = (spectra.real().square() + spectra.imag().square()).sum(&[last])?.squeeze(&[last])?
        / frames.shape()[last] as f64;
    Ok((
        frequencies(x.device(), x.dtype(), len, rate.recip(), true)?,
        is_real_term(&power, last, len)?.select(&power, &power * 2.0),
    ))
}

/// Which terms of the half spectrum of `len` samples have no twin of negative frequency.
fn is_real_term(half: &Tensor, axis: usize, len: usize) -> Result<Tensor> {
    let term = half.positions_along(axis)?;
    Ok(term.eq(0.0) | (term * 2.0).eq(len as f64))
}

/// `x`, with its every tone a quarter of a turn later as the imaginary part.
pub fn hilbert(x: &Tensor, axis: usize) -> Result<Tensor> {
    let (len, spectrum) = (x.shape()[axis], x.rfft(&[axis])?);
    let later = is_real_term(&spectrum, axis, len)?
        .select(0.0, Tensor::complex(&spectrum.imag(), &-spectrum.real())?);
    Tensor::complex(x, &later.irfft(&[len], &[axis])?)
}
