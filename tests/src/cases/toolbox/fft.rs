//! The front end of the Fourier transforms: axes, lengths and scaling.

use fusor::{Float, Inexact, fft};

use super::{C64, agrees, given, grows_linearly, require_hardware};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    single_precision,
    double_precision,
    several_axes,
    shifts_and_frequencies,
    trivial_lengths,
    wrong_arguments,
    costs_grow_linearly,
];

fn one_axis<T: Float + Sample>() -> Outcome
where
    Complex<T>: Inexact<Part = T> + Sample,
{
    let (z, prime) = (given::<Complex<T>>("z")?, given::<T>("prime")?);
    agrees(&fft::fft(&z, 0)?, "fft")?;
    agrees(&fft::ifft(&z, -1)?, "ifft")?;
    agrees(&fft::fft(&prime, 1)?, "fft_real")?;
    agrees(&fft::rfft(&prime, 1)?, "rfft")?;
    agrees(&fft::irfft(&z, 10, 1)?, "irfft_even")?;
    agrees(&fft::irfft(&z, 11, 1)?, "irfft_odd")?;
    agrees(&fft::irfft(&z, 4, 1)?, "irfft_cut")?;
    agrees(&fft::irfft(&z, 9, 0)?, "irfft_padded")
}

fn single_precision(_: &Context) -> Outcome {
    one_axis::<f32>()
}

fn double_precision(cx: &Context) -> Outcome {
    require_hardware(cx)?;
    cx.require(DType::Complex128)?;
    one_axis::<f64>()
}

fn several_axes(_: &Context) -> Outcome {
    let volume = given::<C64>("volume")?;
    agrees(&fft::fftn(&volume, ..)?, "fftn")?;
    agrees(&fft::ifftn(&volume, [2, 0])?, "ifftn")?;
    agrees(&fft::rfftn(&given::<f32>("cube")?, [2, 1])?, "rfftn")?;
    agrees(&fft::irfftn(&volume, [3, 7], [1, 2])?, "irfftn")
}

fn shifts_and_frequencies(_: &Context) -> Outcome {
    let cube = given::<f32>("cube")?;
    agrees(&fft::fftshift(&cube, ..)?, "fftshift")?;
    agrees(&fft::ifftshift(&cube, -1)?, "ifftshift")?;
    agrees(&fft::fftfreq(5, 0.1f32)?, "fftfreq")?;
    agrees(&fft::fftfreq(6, 1.0f32)?, "fftfreq_even")?;
    agrees(&fft::rfftfreq(7, 2.0f32)?, "rfftfreq")
}

fn trivial_lengths(_: &Context) -> Outcome {
    let column = Array::from_slice(&[2.0f32, -3.0], [2, 1])?;
    check_same(&fft::fft(&column, 1)?, &column.cast()?)?;
    check_same(&fft::fftn(&column, [])?, &column.cast()?)?;
    check_same(&fft::irfft(&fft::rfft(&column, 1)?, 1, 1)?, &column)?;
    check_equal(&fft::rfft(&Array::<f32>::zeros([0, 8])?, 1)?, &[0, 5], &[])
}

fn wrong_arguments(_: &Context) -> Outcome {
    let z = Array::<C64>::zeros([2, 0])?;
    check_error(fft::fft(&z, 2), &["fft", "axis 2"])?;
    check_error(fft::ifft(&z, 1), &["ifft", "empty"])?;
    check_error(fft::fftn(&z, [0, -2]), &["fftn", "twice"])?;
    check_error(fft::rfftn(&z.real(), []), &["rfftn", "at least one axis"])?;
    check_error(fft::irfft(&z, 0, 0), &["irfft", "at least 1"])?;
    check_error(fft::irfft(&z, usize::MAX, 1), &["irfft", "too large"])?;
    check_error(fft::irfftn(&z, [4], ..), &["irfftn", "each of axes"])?;
    check_error(fft::fftfreq(4, 0.0f32), &["fftfreq", "spacing"])?;
    Ok(())
}

fn costs_grow_linearly(cx: &Context) -> Outcome {
    require_hardware(cx)?;
    grows_linearly(cx, |a| fft::irfft(&fft::rfft(a, 0)?, a.len(), 0))
}
