//! Convolution and interpolation, against their formulas.

use fusor::signal::{self, Conv2d, Method, Mode};

use super::{INF, NAN, named, vector};
use crate::prelude::*;

/// Small whole numbers, with `odd` ones at random places.
fn with_odd(random: &mut fastrand::Rng, len: usize, odd: &[f32]) -> Vec<f32> {
    let mut values: Vec<f32> = (0..len).map(|_| random.i8(-1..6).into()).collect();
    odd.iter().for_each(|&value| values[random.usize(..len)] = value);
    values
}

/// The full convolution of two matrices.
fn by_formula<T: fusor::Number>(a: &[T], [m, n]: [usize; 2], kernel: &[T], [p, q]: [usize; 2]) -> Vec<T> {
    let mut sums = vec![T::zero(); (m + p - 1) * (n + q - 1)];
    for (i, j) in (0..m * n).flat_map(|i| (0..p * q).map(move |j| (i, j))) {
        sums[(i / n + j / q) * (n + q - 1) + i % n + j % q] += a[i] * kernel[j];
    }
    sums
}

pub fn filters_spread_only_what_they_reach(cx: &Context) -> Outcome {
    let mut samples = vec![1.0f32; 10_000];
    samples[5000] = NAN;
    for taps in [65, 3000] {
        let filtered = signal::convolve(&vector(&samples)?, &vector(&vec![1.0; taps])?, Mode::Same)?;
        ensure!(cx.count(|| Ok(filtered.eval()?))?.1.downloaded == 0, "it waited for the device");
        check_equal(&filtered.is_nan().count_nonzero(..)?, &[], &[taps as u32])?;
    }

    let odd: [&[f32]; 5] = [&[], &[NAN], &[INF], &[INF, INF], &[INF, -INF, -INF]];
    let sizes =
        [([1, 40], [1, 5]), ([1, 4], [1, 9]), ([1, 200], [1, 70]), ([12, 11], [3, 4]), ([2, 20], [5, 3])];
    let mut random = fastrand::Rng::with_seed(1);
    for &(shape, taps) in &sizes[..if cx.device().is_cpu() { 5 } else { cx.size(1, 4) }] {
        for (first, second) in odd.iter().flat_map(|first| odd.iter().map(move |second| (first, second))) {
            let a = with_odd(&mut random, shape[0] * shape[1], first);
            let kernel = with_odd(&mut random, taps[0] * taps[1], second);
            let (full, expected) =
                ([0, 1].map(|i| shape[i] + taps[i] - 1), by_formula(&a, shape, &kernel, taps));
            let (a, kernel) = (Array::from_vec(a, shape)?, Array::from_vec(kernel, taps)?);
            for method in [Method::Direct, Method::Fft] {
                let found = signal::convolve_with(&a, &kernel, Mode::Full, .., method)?;
                named((shape, first, second, method), check_within(&found, &full, &expected, 0.0, 1e-3))?;
                if cx.device().is_cpu() {
                    let [top, left] = taps.map(|taps| (taps - 1) / 2);
                    let middle = found.slice(s![top..top + shape[0], left..left + shape[1]])?.to_vec()?;
                    let same = signal::convolve_with(&a, &kernel, Mode::Same, .., method)?;
                    named((shape, first, second, method), check_within(&same, &shape, &middle, 0.0, 1e-3))?;
                }
            }
        }
    }
    Ok(())
}

/// Operands from the host are seen to be finite and take a shorter way than pending ones.
pub fn long_signals_are_filtered_in_blocks(cx: &Context) -> Outcome {
    let mut random = fastrand::Rng::with_seed(4);
    let a = Array::from_vec(with_odd(&mut random, 2 * 5003, &[]), [5003, 2])?;
    let kernel = Array::from_vec(with_odd(&mut random, 70, &[]), [70, 1])?;
    for &mode in &[Mode::Same, Mode::Full, Mode::Valid][..cx.size(1, 3)] {
        let exact = signal::convolve_with(&a.cast::<i32>()?, &kernel.cast()?, mode, 0, Method::Direct)?;
        let stored = signal::convolve_with(&a, &kernel, mode, 0, Method::Fft)?;
        named(mode, check_within(&stored, exact.shape(), &exact.to_vec()?, 0.0, 1e-3))?;
        named(
            mode,
            check_same(&signal::convolve_with(&(&a * 1.0), &kernel, mode, 0, Method::Fft)?, &stored),
        )?;
    }
    Ok(())
}

pub fn complex_and_huge_filters(cx: &Context) -> Outcome {
    // The sum of all the samples overflows, though no result does.
    let (huge, tiny) = (vector(&[1e38f32; 40])?, vector(&[1e-36f32; 5])?);
    check_close(
        &signal::convolve_with(&huge, &tiny, Mode::Valid, 0, Method::Fft)?,
        &[36],
        &[500.0; 36],
        1e-5,
    )?;

    if !cx.device().is_cpu() {
        cx.require_large()?;
    }
    let mut random = fastrand::Rng::with_seed(2);
    let mut complex = |len: usize, odd: &[f32]| -> Vec<_> {
        let parts = with_odd(&mut random, 2 * len, odd);
        parts.chunks(2).map(|parts| Complex::new(parts[0], parts[1])).collect()
    };
    for odd in [&[][..], &[INF]] {
        let (a, kernel) = (complex(60, &[INF, NAN, -INF]), complex(6, odd));
        let expected = by_formula(&a, [1, 60], &kernel, [1, 6]);
        let (re, im): (Vec<_>, Vec<_>) = expected.iter().map(|z| (z.re, z.im)).unzip();
        for method in [Method::Direct, Method::Fft] {
            let found = signal::convolve_with(&vector(&a)?, &vector(&kernel)?, Mode::Full, 0, method)?;
            named(method, check_within(&found.real(), &[65], &re, 0.0, 1e-3))?;
            named(method, check_within(&found.imag(), &[65], &im, 0.0, 1e-3))?;
        }
    }
    Ok(())
}

pub fn layers_do_not_multiply_their_padding(cx: &Context) -> Outcome {
    const SIDE: usize = 6;
    let mut random = fastrand::Rng::with_seed(3);
    let forms = [(1, 1, 1, 1), (4, 1, 1, 1), (4, 2, 4, 1), (3, 1, 2, 2), (2, 3, 5, 2)];
    for &(count, stride, padding, dilation) in &forms[..if cx.device().is_cpu() { 5 } else { cx.size(2, 5) }]
    {
        let images = with_odd(&mut random, 2 * 2 * SIDE * SIDE, &[]);
        let mut filters = with_odd(&mut random, count * 2 * 9, &[NAN]);
        filters[0] = INF;
        let side = (SIDE + 2 * padding - 2 * dilation - 1) / stride + 1;
        let at = |window: usize, tap: usize| {
            (window * stride + tap * dilation).checked_sub(padding).filter(|&at| at < SIDE)
        };
        let sum = |i: usize| -> f32 {
            let (image, filter, row, column) =
                (i / (side * side * count), i / (side * side) % count, i / side % side, i % side);
            let product = |tap: usize| {
                let pixel =
                    ((image * 2 + tap / 9) * SIDE + at(row, tap / 3 % 3)?) * SIDE + at(column, tap % 3)?;
                Some(images[pixel] * filters[filter * 18 + tap])
            };
            (0..18).filter_map(product).sum()
        };
        let expected: Vec<_> = (0..2 * count * side * side).map(sum).collect();
        let options = Conv2d::new().stride([stride; 2]).padding([padding; 2]).dilation([dilation; 2]);
        let (images, filters) =
            (Array::from_vec(images, [2, 2, SIDE, SIDE])?, Array::from_vec(filters, [count, 2, 3, 3])?);
        let found = signal::conv2d_with(&images, &filters, options)?;
        named((count, options), check_equal(&found, &[2, count, side, side], &expected))?;
    }
    Ok(())
}

pub fn interpolation_across_any_range(_: &Context) -> Outcome {
    let near_end = 1.0 - f32::EPSILON;
    let lines: [([f32; 2], [f32; 2], f32, f64); 6] = [
        ([0.0, 2e-30], [0.0, 1e30], 0.5e-30, 0.25e30),
        ([0.0, 4e30], [0.0, 1e-30], 1e30, 0.25e-30),
        ([-3e38, 3e38], [0.0, 4.0], 1.5e38, 3.0),
        ([0.0, 4.0], [-3e38, 3e38], 1.0, -1.5e38),
        ([0.0, 1.0], [1e8, 1.0], near_end, 1.0 + (1e8 - 1.0) * f64::from(f32::EPSILON)),
        ([-INF, 1.0], [3.0, 5.0], 0.0, 5.0),
    ];
    for (xp, fp, x, expected) in lines {
        named(
            (xp, fp),
            check_close(&signal::interp(x, &vector(&xp)?, &vector(&fp)?)?, &[], &[expected], 1e-6),
        )?;
    }
    Ok(())
}
