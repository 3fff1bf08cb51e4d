//! Signals and images. Each option arrives by SciPy's name.

use fusor::Result;
use fusor_core::ir::Reduction;
use fusor_ops::check::invalid;
use fusor_ops::science::ndimage::ranks::{self, Morph};
use fusor_ops::science::ndimage::resample::{Order, Spline};
use fusor_ops::science::ndimage::{Footprint, Mode, colour, filters, regions};
use fusor_ops::science::signal::design::{self, Band};
use fusor_ops::science::signal::spectra::{self, Segments};
use fusor_ops::science::signal::{Window, recursive, resample, rolling};
use fusor_ops::{Method, Tensor};
use pyo3::prelude::*;

use super::{Axes, Floats, In, NotComplex, Numbers, Reals};
use crate::dtype::Named;

/// A name, and its one or two numbers.
type Choice = (String, f64, f64);

fn unknown<T>(parameter: &str, given: impl std::fmt::Debug) -> Result<T> {
    Err(invalid(format_args!("{given:?} is no `{parameter}` that fusor has")))
}

fn mode((name, value, _): &Choice) -> Result<Mode> {
    Ok(match &**name {
        "reflect" | "grid-mirror" => Mode::Reflect,
        "constant" => Mode::Constant(*value),
        "grid-constant" => Mode::GridConstant(*value),
        "nearest" => Mode::Nearest,
        "mirror" => Mode::Mirror,
        "wrap" => Mode::Wrap,
        "grid-wrap" => Mode::GridWrap,
        _ => return unknown("mode", name),
    })
}

fn spline(order: usize, edge: &Choice) -> Result<Spline> {
    let known =
        [Some(Order::Nearest), Some(Order::Linear), None, Some(Order::Cubic)].get(order).copied().flatten();
    Ok(Spline(known.map_or_else(|| unknown("order", order), Ok)?, mode(edge)?))
}

fn window((name, value, _): &Choice) -> Result<Window> {
    Ok(match &**name {
        "boxcar" => Window::Boxcar,
        "bartlett" => Window::Bartlett,
        "hann" => Window::Hann,
        "hamming" => Window::Hamming,
        "blackman" => Window::Blackman,
        "blackmanharris" => Window::BlackmanHarris,
        "flattop" => Window::Flattop,
        "kaiser" => Window::Kaiser(*value),
        "tukey" => Window::Tukey(*value),
        "gaussian" => Window::Gaussian(*value),
        _ => return unknown("window", name),
    })
}

fn band(&(ref name, low, high): &Choice) -> Result<Band> {
    Ok(match &**name {
        "lowpass" => Band::Lowpass(low),
        "highpass" => Band::Highpass(low),
        "bandpass" => Band::Bandpass(low, high),
        "bandstop" => Band::Bandstop(low, high),
        _ => return unknown("btype", name),
    })
}

fn segments((len, overlap, taper): &(usize, Option<usize>, Choice)) -> Result<Segments> {
    let own = Segments::new(*len).window(window(taper)?);
    Ok(overlap.map_or(own, |overlap| own.overlap(overlap)))
}

#[derive(FromPyObject)]
enum Cells {
    Connectivity(usize),
    Size {
        #[pyo3(item)]
        size: Vec<usize>,
    },
    Mask(In),
}

impl Cells {
    fn of(&self, x: &Tensor) -> Result<Footprint> {
        match self {
            Self::Connectivity(count) => Footprint::connected(*count, x.rank()),
            Self::Size { size } => Footprint::of_size(size),
            Self::Mask(mask) => Footprint::of_mask(&mask.is_nonzero(), x.rank()),
        }
    }
}

/// `e` erodes, and `d` dilates.
fn steps(letters: &str) -> Vec<Morph> {
    letters.chars().map(|own| if own == 'e' { Morph::Erode } else { Morph::Dilate }).collect()
}

operations! {
    convolve(a: Numbers, kernel: In, part: &str, axes: Axes, method: &str, is_correlation: bool) = {
        let part = match part {
            "full" => fusor_ops::Mode::Full,
            "same" => fusor_ops::Mode::Same,
            "valid" => fusor_ops::Mode::Valid,
            _ => unknown("mode", part)?,
        };
        let method = match method {
            "auto" => Method::Auto,
            "direct" => Method::Direct,
            "fft" => Method::Fft,
            _ => unknown("method", method)?,
        };
        if is_correlation { a.correlate(&kernel, part, &a.axes(&axes)?, method)? } else { a.convolve(&kernel, part, &a.axes(&axes)?, method)? }
    };
    butter(order: usize, passed: Choice) = design::multiplied(&design::butter(order, band(&passed)?)?);
    butter_sos(order: usize, passed: Choice) = design::butter(order, band(&passed)?)?;
    firwin(taps: usize, passed: Choice, taper: Choice) = design::firwin(taps, band(&passed)?, window(&taper)?)?;
    get_window(taper: Choice, len: usize, is_periodic: bool) = if is_periodic { window(&taper)?.periodic(len)? } else { window(&taper)?.symmetric(len)? };
    lfilter(b: Vec<f64>, a: Vec<f64>, x: In, axis: i128) = recursive::lfilter(&b, &a, &x, x.axis(axis)?)?;
    sosfilt(sos: Vec<[f64; 6]>, x: In, axis: i128) = recursive::sosfilt(&sos, &x, x.axis(axis)?)?;
    sosfiltfilt(sos: Vec<[f64; 6]>, x: In, axis: i128) = recursive::sosfiltfilt(&sos, &x, x.axis(axis)?)?;
    resample_poly(x: In, up: usize, down: usize, axis: i128) = resample::resample_poly(&x, up, down, x.axis(axis)?)?;
    stft(x: Floats, cut: (usize, Option<usize>, Choice)) = spectra::stft(&x, segments(&cut)?)?;
    istft(x: In, cut: (usize, Option<usize>, Choice)) = spectra::istft(&x, segments(&cut)?)?;
    welch(x: Floats, rate: f64, cut: (usize, Option<usize>, Choice)) = spectra::welch(&x, rate, segments(&cut)?)?;
    hilbert(x: Floats, axis: i128) = spectra::hilbert(&x, x.axis(axis)?)?;
    rolling_sum(x: Numbers, len: usize, axis: i128) = rolling::sum(&x, len, x.axis(axis)?)?;
    rolling_mean(x: In, len: usize, axis: i128) = rolling::mean(&x, len, x.axis(axis)?)?;
    rolling_var(x: Floats, len: usize, axis: i128, ddof: usize) = rolling::variance(&x, len, x.axis(axis)?, ddof)?;
    rolling_min(x: Reals, len: usize, axis: i128) = rolling::reduce(&x, Reduction::Min, len, x.axis(axis)?)?;
    rolling_max(x: Reals, len: usize, axis: i128) = rolling::reduce(&x, Reduction::Max, len, x.axis(axis)?)?;

    correlate(x: Reals, weights: In, edge: Choice, is_convolution: bool) = filters::correlate(&x, &weights, mode(&edge)?, is_convolution)?;
    gaussian_filter(x: Reals, sigmas: Vec<f64>, orders: Vec<usize>, truncate: f64, edge: Choice) =
        filters::gaussian(&x, &sigmas, &orders, truncate, mode(&edge)?)?;
    uniform_filter(x: Reals, cells: Cells, edge: Choice) = filters::uniform(&x, &cells.of(&x)?, mode(&edge)?)?;
    median_filter(x: NotComplex, cells: Cells, edge: Choice) = ranks::median(&x, &cells.of(&x)?, mode(&edge)?)?;
    minimum_filter(x: NotComplex, cells: Cells, edge: Choice) = ranks::extreme(&x, &cells.of(&x)?, mode(&edge)?, Reduction::Min)?;
    maximum_filter(x: NotComplex, cells: Cells, edge: Choice) = ranks::extreme(&x, &cells.of(&x)?, mode(&edge)?, Reduction::Max)?;
    sobel(x: Reals, axis: i128, edge: Choice) = filters::sobel(&x, x.axis(axis)?, mode(&edge)?)?;
    laplace(x: Reals, edge: Choice) = filters::laplace(&x, mode(&edge)?)?;
    bilateral_filter(x: Reals, sigmas: Vec<f64>, sigma_value: f64, edge: Choice) = filters::bilateral(&x, &sigmas, sigma_value, mode(&edge)?)?;
    grey_morphology(x: NotComplex, letters: &str, cells: Cells, edge: Choice) = ranks::grey(&x, &steps(letters), &cells.of(&x)?, mode(&edge)?)?;
    binary_morphology(x: In, letters: &str, cells: Cells, iterations: usize) = ranks::binary(&x.is_nonzero(), &steps(letters), &cells.of(&x)?, iterations)?;
    label(x: In, cells: Cells) = regions::label(&x.is_nonzero(), &cells.of(&x)?)?;
    distance_transform_edt(x: In, sampling: Vec<f64>, dtype: Named) = regions::distances(&x.is_nonzero(), &sampling, dtype.0)?;
    map_coordinates(x: Reals, coordinates: In, order: usize, edge: Choice) = spline(order, &edge)?.map_coordinates(&x, &coordinates)?;
    affine_transform(x: Reals, matrix: In, shape: Vec<usize>, order: usize, edge: Choice) = spline(order, &edge)?.affine(&x, &matrix, &shape)?;
    rotate(x: Reals, degrees: f64, axes: Axes, reshape: bool, order: usize, edge: Choice) = spline(order, &edge)?.rotate(&x, degrees, &x.axes(&axes)?, reshape)?;
    zoom(x: Reals, factors: Vec<f64>, order: usize, edge: Choice) = spline(order, &edge)?.zoom(&x, &factors)?;
    resize(x: Reals, shape: Vec<usize>, order: usize, edge: Choice) = spline(order, &edge)?.resize(&x, &shape)?;
    rgb2gray(x: Reals) = colour::rgb2gray(&x)?;
    gray2rgb(x: In) = colour::gray2rgb(&x)?;
    rgb2hsv(x: Floats) = colour::rgb2hsv(&x)?;
    hsv2rgb(x: Floats) = colour::hsv2rgb(&x)?;
    rgb2ycbcr(x: Reals) = colour::rgb2ycbcr(&x)?;
    ycbcr2rgb(x: Reals) = colour::ycbcr2rgb(&x)?;
    equalize_hist(x: Reals) = colour::equalize_hist(&x)?;
}
