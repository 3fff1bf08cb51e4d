//! Empty input, NaN and bad parameters.

use fusor::ndimage::*;
use fusor::signal::{self, Band, Segments, Window};
use fusor::{Bins, Replace, fft, grad, histogram2d, polyval, special};

use crate::prelude::*;

const EDGE: Mode = Mode::Reflect;

pub fn empty_input_gives_empty_output(_: &Context) -> Outcome {
    let (x, mask, sos) = (
        &Array::<f32>::zeros([0, 3])?,
        &Array::<bool>::zeros([0, 3])?,
        signal::butter_sos(2, Band::Lowpass(0.5))?,
    );
    let same = [
        correlate(x, &Array::<f32>::ones([3, 3])?, EDGE)?,
        gaussian_filter(x, 2.0, EDGE)?,
        uniform_filter(x, 3, EDGE)?,
        median_filter(x, 3, EDGE)?,
        grey_opening(x, 3, EDGE)?,
        sobel(x, 0, EDGE)? + laplace(x, EDGE)? + bilateral_filter(x, 1.0, 1.0, EDGE)?,
        binary_closing(mask, 3, 0)?.cast()?,
        label(mask, 3)?.0.cast()?,
        distance_transform_edt(mask, 1.0)?,
        zoom(x, 1.0, Order::Cubic, EDGE)?,
        rotate(x, 180.0, Order::Cubic, EDGE)?,
        resize(&Array::ones([2, 3])?, [0], Order::Linear, EDGE)?,
        hsv2rgb(&rgb2ycbcr(&equalize_hist(x)?)?)?,
        signal::sosfilt(&sos, x, 0)? + signal::sosfilt(&sos, x, 1)? + signal::lfilter(&[1.0], &[1.0], x, 0)?,
        signal::resample_poly(x, 3, 2, 0)?,
        signal::rolling_sum(&Array::<f32>::ones([2, 3])?, 5, 0)? + signal::rolling_var(x, 2, 0, 0)?,
        signal::hilbert(x, 1)?.real() + fft::dct(x, 1)? + fft::idst(x, 1)?,
        special::j0(x) + x.gradient(1.0, 1)? + polyval(&Array::ones([2])?, x)?,
        Rng::new(1).gamma(2.0, 1.0, [0, 3])? + Rng::new(1).poisson(20.0f32, [0, 3])?.cast::<f32>()?,
        Rng::new(1).choice(x, 0, Replace::No)?,
    ];
    same.iter().try_for_each(|found| check_equal(found, &[0, 3], &[]))?;
    check_equal(&signal::stft(x, Segments::default())?, &[0, 2, 2], &[])?;
    check_equal(&Rng::new(1).permutation(0)?, &[0], &[])?;
    check_equal(&x.trapezoid(1.0, 0)?, &[3], &[0.0; 3])?;
    check_equal(&histogram2d(x, x, [Bins::Count(1), Bins::Count(2)])?.0, &[1, 2], &[0, 0])
}

pub fn a_nan_reaches_only_what_reads_it(cx: &Context) -> Outcome {
    cx.require_large()?;
    let mut x = Array::arange(0.0f32, 200.0, 1.0)?;
    x.assign(s![100], f32::NAN)?;
    let results = [
        (gaussian_filter(&x, 0.5, EDGE)?, 98..103),
        (uniform_filter(&x, 4, EDGE)?, 99..103),
        (median_filter(&x, 3, EDGE)?, 99..102),
        (median_filter(&x, 101, EDGE)?, 50..151),
        (minimum_filter(&x, 3, EDGE)?, 99..102),
        (bilateral_filter(&x, 0.5, 1.0, EDGE)?, 98..103),
        (equalize_hist(&x)?, 100..101),
        (zoom(&x, 0.5, Order::Linear, EDGE)?, 50..51),
        (signal::resample_poly(&x, 7, 5, 0)?, 126..156),
        (signal::lfilter(&[1.0, 1.0], &[1.0], &x, 0)?, 100..102),
        (signal::lfilter(&[1.0], &[1.0, -0.5], &x, 0)?, 100..200),
    ];
    for (found, spoilt) in results {
        check_equal(&found.is_nan().flatnonzero()?, &[spoilt.len()], &Vec::from_iter(spoilt))?;
    }
    let nowhere = Array::from_vec(vec![f32::NAN, f32::INFINITY], [1, 2])?;
    check_equal(&map_coordinates(&x, &nowhere, Order::Linear, Mode::Constant(7.0))?, &[2], &[7.0; 2])
}

pub fn bad_parameters_are_named(_: &Context) -> Outcome {
    let (x, line, mask) =
        (&Array::<f32>::ones([4, 4])?, &Array::<f32>::ones([4])?, &Array::<bool>::ones([4, 4])?);
    let (rng, index, low) = (&mut Rng::new(1), &Array::from_slice(&[4], [1])?, Band::Lowpass(0.5));
    macro_rules! refuses {
        ($($call:expr => $($word:literal)*;)*) => { $(check_error($call, &[$($word),*])?;)* };
    }
    refuses! {
        gaussian_filter(x, -1.0, EDGE) => "gaussian_filter" "`sigma`" "-1";
        gaussian_filter(x, f64::NAN, EDGE) => "`sigma`";
        gaussian_filter(x, 1e12, EDGE) => "radius";
        gaussian_filter(x, [1.0; 3], EDGE) => "`sigma`" "[4, 4]";
        uniform_filter(x, 0, EDGE) => "`size`";
        median_filter(x, usize::MAX, EDGE) => "median_filter";
        minimum_filter(x, &!mask, EDGE) => "`footprint`";
        correlate(x, line, EDGE) => "`weights`";
        bilateral_filter(x, 1.0, 0.0, EDGE) => "`sigma_value`";
        label(mask, 2) => "`structure`";
        label(mask, Connectivity(0)) => "Connectivity";
        distance_transform_edt::<f32>(mask, 0.0) => "`sampling`";
        map_coordinates(x, x, Order::Linear, EDGE) => "`coordinates`";
        affine_transform(x, x, [4, 4], Order::Linear, EDGE) => "`matrix`";
        rotate(x, f64::NAN, Order::Linear, EDGE) => "`degrees`";
        zoom(x, -2.0, Order::Linear, EDGE) => "`factor`";
        zoom(x, 1e30, Order::Linear, EDGE) => "zoom";
        resize(x, [1, 2, 3], Order::Linear, EDGE) => "`shape`";
        rgb2gray(x) => "3 channels";
        signal::butter(0, low) => "butter" "`order`";
        signal::butter_sos(2, Band::Bandpass(0.5, 0.2)) => "`band`";
        signal::firwin(4, Band::Highpass(0.5), Window::Hann) => "`taps`" "odd";
        signal::get_window::<f32>(Window::Tukey(2.0), 4) => "`alpha`";
        signal::lfilter(&[1.0], &[0.0], x, 0) => "lfilter" "`a`";
        signal::sosfilt(&[], x, 0) => "`sos`";
        signal::sosfiltfilt(&signal::butter_sos(2, low)?, x, 0) => "`axis`" "9";
        signal::resample_poly(x, 0, 1, 0) => "`up`";
        signal::stft(x, Segments::new(4).overlap(4)) => "`overlap`";
        signal::istft(&fft::rfft(x, 0)?, Segments::new(4).overlap(0)) => "`overlap`";
        signal::welch(x, 0.0, Segments::default()) => "`rate`";
        signal::rolling_sum(x, 0, 0) => "`window`";
        signal::rolling_var(x, 2, 0, 2) => "`ddof`";
        fft::dct_with(x, 0, 5, fft::Norm::Ortho) => "`kind`";
        rng.exponential(-1.0f32, 3) => "exponential" "`scale`";
        rng.gamma(f32::NAN, 1.0, 3) => "`k`";
        rng.beta(1.0f32, 0.0, 3) => "`b`";
        rng.poisson(-line, 4) => "`mean`";
        rng.poisson(line, 3) => "broadcast";
        rng.binomial(3, 1.5f32, 3) => "`p`";
        rng.choice(line, 5, Replace::No) => "`count`";
        rng.choice_weighted(line, 1, Replace::Yes, &-line) => "`weights`";
        x.gradient(x, 0) => "spacing";
        x.roll([1, 2, 3], [0, 1]) => "`shift`";
        x.slice(s![..., 0, ...]) => "one `...`";
        x.take_at(&[index, index]) => "take_at" "4";
        index.unravel_index([2, 2]) => "unravel_index" "[2, 2]";
        line.bottom_k(5, 0) => "bottom_k" "5";
        grad(line, |k| Rng::new(1).gamma(k, 1.0, 4)?.sum(..)) => "no derivative";
    }
    ensure!(*rng == Rng::new(1), "a draw that failed was counted");
    Ok(())
}
