//! Transforms against the CPU's in `f64`, some of whose terms are held to the definition in turn.

use std::f64::consts::TAU;

use fusor::{Float, Inexact, fft};

use super::{about, fraction, sizes};
use crate::oracle::roundoff;
use crate::prelude::*;

type Wide = Complex<f64>;

/// The transform of each row.
fn reference(signal: &[Wide], len: usize) -> Outcome<Vec<Wide>> {
    let spectrum = fft::fft(&Device::cpu().from_slice(signal, [signal.len() / len, len])?, 1)?.to_vec()?;
    for k in [1 % len, len * 2 / 3] {
        let term = |(n, x): (usize, &Wide)| x * Wide::cis(-TAU * (n * k % len) as f64 / len as f64);
        let defined: Wide = signal[..len].iter().enumerate().map(term).sum();
        ensure!((spectrum[k] - defined).norm() < 1e-14 * len as f64, "term {k} is not {defined}");
    }
    Ok(spectrum)
}

/// Rounding spreads evenly over a transform, so each error is held to the size of a typical term.
fn check<T: Sample>(found: &Array<T>, shape: [usize; 2], expected: &[Wide]) -> Outcome {
    let typical = (expected.iter().map(Wide::norm_sqr).sum::<f64>() / expected.len() as f64).sqrt();
    let is_double = matches!(T::DTYPE, DType::F64 | DType::Complex128);
    let error =
        roundoff(if is_double { DType::F64 } else { DType::F32 }) * f64::from(16 + 2 * shape[1].ilog2());
    check_within(found, &shape, expected, 0.0, typical * error)
}

fn upload<T: Float>(values: &[Wide], shape: [usize; 2]) -> Result<Array<Complex<T>>>
where
    Complex<T>: Element,
{
    Array::from_vec(
        values.iter().map(|z| Complex::new(T::from_f64(z.re), T::from_f64(z.im))).collect(),
        shape,
    )
}

fn complex<T: Float>([rows, len]: [usize; 2]) -> Outcome
where
    Complex<T>: Sample + Inexact<Part = T>,
{
    let signal: Vec<_> =
        (0..rows * len).map(|i| Wide::new(fraction(2 * i) - 0.5, fraction(2 * i + 1) - 0.5)).collect();
    about((T::DTYPE, "complex", rows, len), || {
        let spectrum = reference(&signal, len)?;
        check(&fft::fft(&upload::<T>(&signal, [rows, len])?, 1)?, [rows, len], &spectrum)?;
        check(&fft::ifft(&upload::<T>(&spectrum, [rows, len])?, 1)?, [rows, len], &signal)
    })
}

fn real<T: Float + Sample>([rows, len]: [usize; 2]) -> Outcome
where
    Complex<T>: Sample + Inexact<Part = T>,
{
    let (signal, terms): (Vec<_>, _) =
        ((0..rows * len).map(|i| Wide::from(fraction(i) - 0.5)).collect(), len / 2 + 1);
    let a = Array::from_vec(signal.iter().map(|x| T::from_f64(x.re)).collect(), [rows, len])?;
    about((T::DTYPE, "real", rows, len), || {
        let mut half: Vec<Wide> =
            reference(&signal, len)?.chunks(len).flat_map(|row| &row[..terms]).copied().collect();
        check(&fft::rfft(&a, 1)?, [rows, terms], &half)?;
        // The inverse ignores the imaginary parts that must be zero, and leaves its input whole.
        for row in half.chunks_mut(terms) {
            row[0].im = 7.0;
            row[terms - 1].im += if len % 2 == 0 { 5.0 } else { 0.0 };
        }
        let spectrum = upload::<T>(&half, [rows, terms])?;
        check(&fft::irfft(&spectrum, len, 1)?, [rows, len], &signal)?;
        check(&spectrum, [rows, terms], &half)
    })
}

/// Powers of two in one pass, two and three; every other radix; and primes, short and long.
const LARGE: [[usize; 2]; 14] = [
    [3, 1],
    [300, 2],
    [77, 16],
    [5, 17],
    [9, 1000],
    [3, 1001],
    [3, 2048],
    [2, 2187],
    [2, 4096],
    [3, 8192],
    [2, 30_030],
    [2, 2 * 4099],
    [1, 65_537],
    [1, 1 << 19],
];

pub fn fft_complex(cx: &Context) -> Outcome {
    sizes(cx, &[[5, 60], [70, 8], [3, 19], [1, 5120]], &LARGE).into_iter().try_for_each(complex::<f32>)
}

pub fn fft_real(cx: &Context) -> Outcome {
    sizes(cx, &[[5, 128], [3, 21], [1, 10_240]], &LARGE).into_iter().try_for_each(real::<f32>)
}

pub fn fft_f64(cx: &Context) -> Outcome {
    cx.require(DType::F64)?;
    sizes(cx, &[[3, 24]], &[[3, 2048], [2, 1009], [2, 30_030]]).into_iter().try_for_each(complex::<f64>)?;
    sizes(cx, &[[2, 34]], &[[3, 2048], [3, 105], [1, 65_536]]).into_iter().try_for_each(real::<f64>)
}

/// A library may transform two real rows as one complex row, where a loud one drowns the other.
pub fn fft_keeps_rows_apart(cx: &Context) -> Outcome {
    for len in
        sizes(cx, &[21], &[2, 3, 16, 17, 34, 127, 128, 1000, 1001, 1009, 2018, 4099, 6561, 30_030, 59_049])
    {
        let quiet: Vec<Wide> = (0..len).map(|i| Wide::from(fraction(i) - 0.5)).collect();
        let spectrum = &reference(&quiet, len)?[..len / 2 + 1];
        let among_loud = |row: &[Wide]| {
            let rows =
                [1e20, 1.0, 1.0, f64::NAN].map(|gain| row.iter().map(|z| z * gain).collect::<Vec<_>>());
            upload::<f32>(&rows.concat(), [4, row.len()])
        };
        about(len, || {
            let found = fft::rfft(&among_loud(&quiet)?.real(), 1)?;
            check(&found.slice(s![1..3, ..])?, [2, spectrum.len()], &spectrum.repeat(2))?;
            let found = fft::irfft(&among_loud(spectrum)?, len, 1)?;
            check(&found.slice(s![1..3, ..])?, [2, len], &quiet.repeat(2))
        })?;
    }
    Ok(())
}
