//! Convolution, correlation and interpolation.

use fusor::signal::{self, Conv2d, Method, Mode};

use super::{C64, agrees, cost, given, grows_linearly, noise, require_hardware, require_quick_compiler};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    direct_in_every_rank_and_mode,
    transformed_in_every_rank_and_mode,
    the_kernel_may_be_the_longer,
    the_methods_agree_at_every_small_length,
    batches,
    other_element_types,
    a_kernel_too_large_to_unroll,
    convolution_layers,
    a_large_layer_copies_its_windows_in_parts,
    interpolation,
    interpolation_at_jumps_and_infinities,
    wrong_arguments,
    a_small_filter_fuses,
    costs_grow_linearly,
];

fn every_rank_and_mode(method: Method) -> Outcome {
    for rank in 1..=3 {
        let (data, taps) = (given::<f32>(&format!("data{rank}"))?, given(&format!("taps{rank}"))?);
        for (mode, name) in [(Mode::Full, "full"), (Mode::Same, "same"), (Mode::Valid, "valid")] {
            agrees(
                &signal::convolve_with(&data, &taps, mode, .., method)?,
                &format!("convolve{rank}_{name}"),
            )?;
            agrees(
                &signal::correlate_with(&data, &taps, mode, .., method)?,
                &format!("correlate{rank}_{name}"),
            )?;
        }
    }
    Ok(())
}

fn direct_in_every_rank_and_mode(cx: &Context) -> Outcome {
    require_quick_compiler(cx)?;
    every_rank_and_mode(Method::Direct)
}

fn transformed_in_every_rank_and_mode(cx: &Context) -> Outcome {
    require_quick_compiler(cx)?;
    every_rank_and_mode(Method::Fft)
}

const METHODS: [Method; 2] = [Method::Direct, Method::Fft];

fn the_kernel_may_be_the_longer(cx: &Context) -> Outcome {
    require_quick_compiler(cx)?;
    let (long, short) = (given::<f32>("data1")?, given("taps1")?);
    for method in METHODS {
        agrees(&signal::convolve_with(&short, &long, Mode::Valid, 0, method)?, "convolve_swapped_valid")?;
        agrees(&signal::convolve_with(&short, &long, Mode::Same, 0, method)?, "convolve_swapped_same")?;
        agrees(&signal::correlate_with(&short, &long, Mode::Same, 0, method)?, "correlate_swapped_same")?;
    }
    Ok(())
}

fn the_methods_agree_at_every_small_length(cx: &Context) -> Outcome {
    if !cx.device().is_cpu() {
        return skip("many kernels");
    }
    for (n, k) in (1..14).flat_map(|n| (1..14).map(move |k| (n, k))) {
        let (a, kernel) = (noise(1, &[n])?, noise(2, &[k])?);
        for mode in [Mode::Full, Mode::Same, Mode::Valid] {
            let [direct, by_fft] = METHODS.map(|method| signal::convolve_with(&a, &kernel, mode, 0, method));
            ensure!(by_fft?.allclose(direct?, 0.0, 1e-5)?, "{n} by {k}, {mode:?}");
        }
    }
    Ok(())
}

fn batches(_: &Context) -> Outcome {
    agrees(&signal::convolve(&given::<f32>("data2")?, &given("taps1")?, Mode::Same)?, "convolve_rows")?;
    let cube = given::<f32>("cube")?;
    for method in METHODS {
        agrees(
            &signal::convolve_with(&cube, &cube.slice(s![0, ..2])?, Mode::Valid, 1, method)?,
            "convolve_each",
        )?;
        let none = signal::convolve_with(&cube.slice(s![..0])?, &given("taps1")?, Mode::Full, -1, method)?;
        check_equal(&none, &[0, 4, 8], &[])?;
    }
    Ok(())
}

fn other_element_types(cx: &Context) -> Outcome {
    require_quick_compiler(cx)?;
    let z = given::<C64>("z")?;
    for method in METHODS {
        agrees(&signal::correlate_with(&z, &z.slice(s![..2, ..3])?, Mode::Full, .., method)?, "correlate_z")?;
        let halves = signal::convolve_with(&given::<f16>("data1")?, &given("taps1")?, Mode::Full, 0, method)?;
        agrees(&halves, "convolve1_full")?;
    }
    let sixteenths = |name| -> Outcome<_> { Ok((given::<f32>(name)? * 16.0).cast::<i32>()?) };
    let whole = signal::convolve(&sixteenths("data1")?, &sixteenths("taps1")?, Mode::Full)?;
    agrees(&(whole.cast::<f32>()? / 256.0), "convolve1_full")
}

fn a_kernel_too_large_to_unroll(_: &Context) -> Outcome {
    let (wide, blur) = (given::<f32>("wide")?, given("blur")?);
    agrees(&signal::convolve_with(&wide, &blur, Mode::Same, .., Method::Direct)?, "convolve_wide")
}

fn convolution_layers(_: &Context) -> Outcome {
    let (images, filters) = (given::<f32>("images")?, given::<f32>("filters")?);
    let features = signal::conv2d(&images, &filters)?;
    agrees(&features, "conv2d")?;
    check_same(&signal::conv2d(&images.slice(s![1])?, &filters)?, &features.slice(s![1])?)?;
    let options = Conv2d::new().stride([2, 1]).padding([1, 2]).dilation([1, 2]).groups(2);
    agrees(&signal::conv2d_with(&images, &filters.slice(s![.., ..2])?, options)?, "conv2d_options")?;
    // Pending filters might be infinite, so the edges are computed apart.
    agrees(&signal::conv2d_with(&images, &(filters.slice(s![.., ..2])? * 1.0), options)?, "conv2d_options")?;
    let depthwise = Conv2d::new().stride([2, 2]).padding([1, 1]).groups(4);
    agrees(&signal::conv2d_with(&images, &filters.slice(s![..4, ..1])?, depthwise)?, "conv2d_depthwise")?;
    check_equal(&signal::conv2d(&images.slice(s![..0])?, &filters)?, &[0, 6, 4, 6], &[])
}

fn a_large_layer_copies_its_windows_in_parts(cx: &Context) -> Outcome {
    cx.require_large()?;
    let (images, filters) = (noise(1, &[2, 4, 520, 520])?, noise(2, &[4, 4, 7, 7])?);
    let (features, counts) = cx.count(|| {
        let features = signal::conv2d(&images, &filters)?;
        Ok(features.eval().map(|()| features)?)
    })?;
    ensure!(counts.peak < 128 << 20, "{counts:?}, where all the windows are 395 MiB");
    let one =
        signal::correlate_with(&images, &filters.slice(s![3])?, Mode::Valid, [1, 2, 3], Method::Direct)?;
    ensure!(features.slice(s![.., 3..])?.allclose(one, 1e-5, 0.0)?);
    Ok(())
}

fn interpolation(_: &Context) -> Outcome {
    let (cube, knots, heights) = (given::<f32>("cube")?, given("knots")?, given("heights")?);
    agrees(&signal::interp(&cube, &knots, &heights)?, "interp")?;
    agrees(&signal::interp(given::<f32>("holes")?, &knots, &heights)?, "interp_holes")?;
    agrees(&signal::interp(given::<f32>("samples")?, &knots, &cube.slice(s![.., 0])?)?, "interp_rows")?;
    check_same(&signal::interp(0.0, &knots, &heights)?, &heights.slice(s![2])?)
}

fn interpolation_at_jumps_and_infinities(_: &Context) -> Outcome {
    const INF: f32 = f32::INFINITY;
    let xp = Array::from_slice(&[0.0, 1.0, 1.0, 2.0, 3.0], [5])?;
    let fp = Array::from_slice(&[0.0, 2.0, 5.0, INF, 1.0], [5])?;
    let x = Array::from_slice(&[0.5, 1.0, 1.5, 2.5, 3.0], [5])?;
    check_close(&signal::interp(&x, &xp, &fp)?, &[5], &[1.0, 5.0, INF, INF, 1.0], 1e-6)?;
    check_equal(&signal::interp(&x, &xp.slice(s![2..3])?, &fp.slice(s![2..3])?)?, &[5], &[5.0; 5])
}

fn wrong_arguments(_: &Context) -> Outcome {
    let zeros = |shape: &[usize]| Array::<f32>::zeros(shape);
    let (a, images) = (zeros(&[2, 3])?, zeros(&[4, 5, 5])?);
    check_error(signal::convolve(&a, &zeros(&[0])?, Mode::Full), &["convolve", "[0]", "empty"])?;
    check_error(signal::correlate(&a, &a.t(), Mode::Valid), &["correlate", "[2, 3]", "[3, 2]", "Valid"])?;
    check_error(signal::convolve_with(&a, &a.t(), Mode::Full, 1, Method::Auto), &["convolve", "broadcast"])?;
    check_error(signal::convolve_with(&a, &a, Mode::Full, 2, Method::Auto), &["convolve", "axis 2"])?;
    let whole = a.cast::<i32>()?;
    check_error(signal::convolve_with(&whole, &whole, Mode::Full, 0, Method::Fft), &["i32", "cast"])?;
    check_error(signal::conv2d(&a, &a), &["conv2d", "channels, rows, columns"])?;
    check_error(signal::conv2d(&images, &zeros(&[1, 3, 2, 2])?), &["conv2d", "channels of one group"])?;
    check_error(signal::conv2d(&images, &zeros(&[1, 4, 2, 6])?), &["conv2d", "fit in a padded image"])?;
    let with = |options| signal::conv2d_with(&images, &zeros(&[1, 4, 2, 2])?, options);
    check_error(with(Conv2d::new().stride([1, 0])), &["conv2d", "stride: [1, 0]"])?;
    check_error(with(Conv2d::new().dilation([usize::MAX; 2])), &["conv2d", "fit in a padded image"])?;
    check_error(with(Conv2d::new().padding([usize::MAX; 2])), &["conv2d", "too large"])?;
    check_error(signal::interp(&a, &zeros(&[3])?, &zeros(&[2])?), &["interp", "as many points"])?;
    check_error(signal::interp(&a, &zeros(&[0])?, &zeros(&[0])?), &["interp", "at least one"])?;
    check_error(signal::interp(&a, &zeros(&[3])?, &zeros(&[4, 3])?), &["interp", "broadcast"])?;
    Ok(())
}

fn a_small_filter_fuses(cx: &Context) -> Outcome {
    let (image, blur) = (noise(1, &[64, 64])?, noise(2, &[3, 3])?);
    // The zeros round the image are stored with it.
    for (mode, kernels) in [(Mode::Valid, 1), (Mode::Same, 2)] {
        let counts = cost(cx, || Ok(signal::convolve(&image, &blur, mode)?.abs() + 1.0))?;
        ensure!(counts.launched <= kernels, "{mode:?}: {counts:?}");
    }
    Ok(())
}

fn costs_grow_linearly(cx: &Context) -> Outcome {
    require_hardware(cx)?;
    // Directly, this would be the square of the length.
    grows_linearly(cx, |a| {
        let result = signal::correlate(a, a, Mode::Full)?;
        assert!(result.explain().to_lowercase().contains("fft"));
        Ok(result)
    })?;
    grows_linearly(cx, |a| signal::convolve_with(a, &a.slice(s![..100])?, Mode::Same, 0, Method::Direct))?;
    grows_linearly(cx, |a| signal::interp(a, &a.cumsum(0)?, a))
}
