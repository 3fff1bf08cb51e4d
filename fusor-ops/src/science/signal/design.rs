//! The coefficients of filters, which the host works out.

use std::f64::consts::PI;

use fusor_core::Result;
use num_complex::Complex64 as Complex;

use super::Window;
use crate::science::require;

const HIGHEST_ORDER: usize = 64;

/// What a filter lets through. Frequencies are shares of half the sampling rate, strictly between 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Band {
    /// Those below this.
    Lowpass(f64),
    /// Those above this.
    Highpass(f64),
    /// Those between these.
    Bandpass(f64, f64),
    /// All but those between these.
    Bandstop(f64, f64),
}

impl Band {
    fn check(self) -> Result<()> {
        let is_right = match self {
            Self::Lowpass(edge) | Self::Highpass(edge) => 0.0 < edge && edge < 1.0,
            Self::Bandpass(low, high) | Self::Bandstop(low, high) => 0.0 < low && low < high && high < 1.0,
        };
        require(
            is_right,
            "band",
            "rising frequencies between 0 and 1, as shares of half the sampling rate",
            format_args!("{self:?}"),
        )
    }
}

/// Butterworth's filter as sections `[b0, b1, b2, 1, a1, a2]`, the sharpest last. Each has a gain of 1 in the band.
pub fn butter(order: usize, band: Band) -> Result<Vec<[f64; 6]>> {
    require((1..=HIGHEST_ORDER).contains(&order), "order", "from 1 to 64", order)?;
    band.check()?;
    let warped = |frequency: f64| (PI * frequency / 2.0).tan();
    let (width, centre) = match band {
        Band::Lowpass(edge) | Band::Highpass(edge) => (warped(edge), 0.0),
        Band::Bandpass(low, high) | Band::Bandstop(low, high) => {
            (warped(high) - warped(low), (warped(low) * warped(high)).sqrt())
        }
    };
    let (angle, mut sections) = (2.0 * centre.atan(), Vec::new());
    // Each pole of the analogue filter stands for its conjugate too, unless it is real.
    for twice in ((order + 1) % 2..order).step_by(2) {
        let (pole, is_real) = (-Complex::cis(PI * twice as f64 / (2 * order) as f64), twice == 0);
        let (scaled, zeros, passed) = match band {
            Band::Lowpass(_) => (width * pole, if is_real { [1.0, 1.0, 0.0] } else { [1.0, 2.0, 1.0] }, 0.0),
            Band::Highpass(_) => {
                (width / pole, if is_real { [1.0, -1.0, 0.0] } else { [1.0, -2.0, 1.0] }, PI)
            }
            Band::Bandpass(..) => (width * pole, [1.0, 0.0, -1.0], angle),
            Band::Bandstop(..) => (width / pole, [1.0, -2.0 * angle.cos(), 1.0], 0.0),
        };
        let digital = |s: Complex| (1.0 + s) / (1.0 - s);
        let [a, b] = [1.0, -1.0]
            .map(|sign| digital(scaled / 2.0 + sign * (scaled * scaled / 4.0 - centre * centre).sqrt()));
        let pairs = match (centre > 0.0, is_real) {
            (false, true) => vec![[digital(scaled), Complex::ZERO]],
            (false, false) => vec![[digital(scaled), digital(scaled).conj()]],
            (true, true) => vec![[a, b]],
            (true, false) => vec![[a, a.conj()], [b, b.conj()]],
        };
        for [a, b] in pairs {
            let poles = [1.0, -(a + b).re, (a * b).re];
            let size = |own: [f64; 3]| {
                own.iter().fold(Complex::ZERO, |sum, next| sum * Complex::cis(passed) + next).norm()
            };
            let [b0, b1, b2] = zeros.map(|own| own * size(poles) / size(zeros));
            sections.push([b0, b1, b2, 1.0, poles[1], poles[2]]);
        }
    }
    sections.sort_by(|a, b| a[5].total_cmp(&b[5]));
    Ok(sections)
}

/// The numerator and the denominator that some sections make together.
pub fn multiplied(sections: &[[f64; 6]]) -> (Vec<f64>, Vec<f64>) {
    let order: usize = sections.iter().map(|own| if own[2] == 0.0 && own[5] == 0.0 { 1 } else { 2 }).sum();
    let [b, a] = [0, 3].map(|start| {
        sections.iter().fold(vec![1.0], |known, own| {
            let term = |power: usize| {
                (0..3.min(power + 1)).map(|k| own[start + k] * known.get(power - k).unwrap_or(&0.0)).sum()
            };
            (0..=order).map(term).collect()
        })
    });
    (b, a)
}

pub fn firwin(taps: usize, band: Band, window: Window) -> Result<Vec<f64>> {
    band.check()?;
    let (passed, unit_at) = match band {
        Band::Lowpass(edge) => (vec![[0.0, edge]], 0.0),
        Band::Highpass(edge) => (vec![[edge, 1.0]], 1.0),
        Band::Bandpass(low, high) => (vec![[low, high]], (low + high) / 2.0),
        Band::Bandstop(low, high) => (vec![[0.0, low], [high, 1.0]], 0.0),
    };
    require(taps > 0, "taps", "1 or more", taps)?;
    require(
        taps % 2 == 1 || passed.iter().all(|own| own[1] < 1.0),
        "taps",
        "odd for a filter that passes the highest frequency",
        taps,
    )?;
    let phases = (0..taps).map(|tap| PI * (tap as f64 - (taps - 1) as f64 / 2.0));
    let below = |edge: f64, phase: f64| if phase == 0.0 { edge } else { (edge * phase).sin() / phase };
    let ideal = phases
        .clone()
        .map(|phase| passed.iter().map(|&[low, high]| below(high, phase) - below(low, phase)).sum::<f64>());
    let weights =
        Vec::from_iter(window.symmetric(taps)?.into_iter().zip(ideal).map(|(taper, ideal)| taper * ideal));
    let gain: f64 = weights.iter().zip(phases).map(|(weight, phase)| weight * (phase * unit_at).cos()).sum();
    Ok(weights.into_iter().map(|weight| weight / gain).collect())
}
