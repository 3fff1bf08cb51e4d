//! Convolutions that store no windows, products that a GPU fuses with their loads and stores, and its attention kernels. Plain
//! formulas on the CPU are the reference.

use fusor::nn::{self, Attention};
use fusor::signal::{Conv2d, conv2d_with};
use fusor::{Float, grad, vmap};

use crate::prelude::*;

pub const CASES: &[Case] = cases![
    convolutions_store_no_windows,
    convolutions_have_derivatives_and_batches,
    padding_ignores_an_infinite_weight,
    products_take_in_their_neighbours,
    attention_is_its_formula,
    attention_takes_huge_scores,
    attention_in_16_bits_has_derivatives_and_batches,
];

/// Whole numbers from -2 to 2, whose sums are exact in any order.
fn small<T: Float>(shape: &[usize], seed: u64) -> Result<Array<T>> {
    let drawn = with_device(&Device::cpu(), || {
        (Rng::new(seed).uniform::<f32>(shape)? * 5.0 - 2.0).floor().cast::<T>()?.to_vec()
    })?;
    Array::from_vec(drawn, shape)
}

fn require_gpu(cx: &Context) -> Outcome {
    if cx.device().is_cpu() { skip("the reference itself") } else { Ok(()) }
}

/// Checks that `work` gives the CPU's elements, and says what it cost.
fn check_as_on_cpu<T: Element + Sample>(
    cx: &Context,
    work: impl Fn() -> Result<Array<T>>,
) -> Outcome<crate::harness::case::Counts> {
    let (expected, pending) = (with_device(&Device::cpu(), &work)?, work()?);
    let ((), counts) = cx.count(|| Ok(pending.eval()?))?;
    check_equal(&pending, expected.shape(), &expected.to_vec()?).map(|()| counts)
}

fn layer<T: Float + Sample>(
    cx: &Context,
    images: [usize; 4],
    filters: [usize; 4],
    options: Conv2d,
) -> Outcome {
    let (pixels, weights) = (small::<T>(&images, 1)?.swap_axes(2, 3)?, small::<T>(&filters, 2)?);
    let counts = check_as_on_cpu(cx, || {
        let sums = conv2d_with(&small::<T>(&images, 1)?.swap_axes(2, 3)?, &small(&filters, 2)?, options)?;
        Ok(nn::relu(&(&sums + small::<T>(&[filters[0], 1, 1], 3)?)) + small::<T>(sums.shape(), 4)?)
    })?;
    if cx.device().is_cpu() {
        // Integers take the plain formula.
        let expected = conv2d_with(&pixels.cast::<i32>()?, &weights.cast()?, options)?.cast()?;
        check_same(&conv2d_with(&pixels, &weights, options)?, &expected)?;
    }
    let results = (images[0] * filters[0] * images[2] * images[3] * size_of::<f32>()) as u64;
    ensure!(counts.launched <= 3 && counts.peak < 10 * results, "{images:?} {filters:?}: {counts:?}");
    Ok(())
}

fn convolutions_store_no_windows(cx: &Context) -> Outcome {
    let padded = Conv2d::new().padding([1, 1]);
    layer::<f32>(cx, [3, 5, 20, 18], [17, 5, 3, 3], padded)?;
    layer::<f32>(
        cx,
        [2, 6, 19, 23],
        [32, 3, 2, 5],
        Conv2d::new().stride([2, 1]).dilation([1, 2]).padding([0, 3]).groups(2),
    )?;
    if cx.device().is_cpu() {
        windows_at_every_edge()?;
    }
    layer::<f16>(cx, [5, 4, 15, 15], [24, 4, 3, 3], padded)?;
    if cx.is_large() {
        layer::<f32>(cx, [16, 64, 56, 56], [64, 64, 3, 3], padded)?;
        layer::<f32>(cx, [9, 256, 7, 7], [260, 256, 3, 3], padded)?;
        layer::<f32>(cx, [7, 3, 224, 224], [64, 3, 7, 7], Conv2d::new().stride([2, 2]).padding([3, 3]))?;
        layer::<bf16>(cx, [8, 6, 40, 44], [136, 6, 3, 3], padded)?;
    }
    Ok(())
}

/// Integers take the plain formula.
fn windows_at_every_edge() -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..60 {
        let mut pair = |most: usize| [random.usize(1..=most), random.usize(1..=most)];
        let ([rows, columns], taps, mut stride, dilation, mut padding) =
            (pair(12), pair(4), pair(3), pair(2), pair(4));
        if round % 2 == 0 {
            (stride, padding[1]) = ([1, 1], (taps[1] - 1) * dilation[1] / 2);
        }
        let options = Conv2d::new().stride(stride).dilation(dilation).padding(padding);
        let (pixels, weights) =
            (small::<f32>(&[5, 23, rows + 6, columns + 6], 1)?, small(&[16, 23, taps[0], taps[1]], 2)?);
        let pixels = if round % 3 == 0 { pixels.slice(s![.., .., 5.., 5..])? } else { pixels };
        if let Ok(expected) = conv2d_with(&pixels.cast::<i32>()?, &weights.cast()?, options) {
            check_same(&conv2d_with(&pixels, &weights, options)?, &expected.cast()?)?;
        }
    }
    Ok(())
}

fn convolutions_have_derivatives_and_batches(cx: &Context) -> Outcome {
    require_gpu(cx)?;
    let conv = |(images, filters): &(Array<f32>, Array<f32>)| {
        conv2d_with(images, filters, Conv2d::new().padding([1, 0]))
    };
    let inputs = || Ok::<_, Error>((small(&[2, 2, 6, 7], 1)?, small(&[16, 2, 3, 3], 2)?));
    check_as_on_cpu(cx, || {
        grad(&inputs()?, |own| conv(own)?.square().sum(..))
            .and_then(|(a, b)| concat(&[&a.flatten(), &b.flatten()], 0))
    })?;
    check_as_on_cpu(cx, || {
        inputs().and_then(|(_, filters)| {
            vmap(&small(&[3, 2, 2, 6, 7], 3)?, |own| conv(&(own.clone(), filters.clone())))
        })
    })?;
    check_as_on_cpu(cx, || {
        inputs().and_then(|(images, _)| {
            vmap(&small(&[3, 16, 2, 3, 3], 3)?, |own| conv(&(images.clone(), own.clone())))
        })
    })
    .map(drop)
}

fn padding_ignores_an_infinite_weight(_: &Context) -> Outcome {
    let (mut images, mut filters) = (small::<f32>(&[2, 2, 6, 5], 1)?, small::<f32>(&[16, 2, 3, 3], 2)?);
    filters.assign(s![3, 1, 0, 0], f32::INFINITY)?;
    filters.assign(s![9, 0, 2, 1], f32::NAN)?;
    images.assign(s![1, 0, 4, 4], f32::NAN)?;
    let padded = Conv2d::new().padding([1, 1]);
    let found = conv2d_with(&images, &filters, padded)?;
    ensure!(found.slice(s![0, 3, 0])?.is_finite().all(..)?.item()?);
    // One filter takes the plain formula.
    let (images, filters) = (images.to_device(&Device::cpu())?, filters.to_device(&Device::cpu())?);
    let alone = (0..16).map(|at| conv2d_with(&images, &filters.slice(s![at..at + 1])?, padded));
    check_equal(&found, found.shape(), &concat(&alone.collect::<Result<Vec<_>>>()?, 1)?.to_vec()?)
}

fn products_take_in_their_neighbours(cx: &Context) -> Outcome {
    require_gpu(cx)?;
    let is_fused = cx.device().backend() != BackendKind::Cuda;
    for [m, k, n] in [[132, 24, 128], [131, 21, 135], [2052, 300, 1028]].into_iter().take(cx.size(2, 3)) {
        let counts = check_as_on_cpu(cx, || {
            let bytes = Array::from_vec(small::<f32>(&[n, k], 2)?.cast::<i8>()?.to_vec()?, [n, k])?;
            let product = small::<f32>(&[m, k], 1)?.matmul(&(bytes.cast::<f32>()? * 0.5).t())?;
            (nn::relu(&(product * 2.0 + small::<f32>(&[n], 3)?)) + small::<f32>(&[m, n], 4)?).cast::<f16>()
        })?;
        ensure!(!is_fused || (counts.launched == 1 && counts.peak < (3 * m * n) as u64), "{counts:?}");
    }
    // Heads are merged again on the way out, and long sums have parts.
    check_as_on_cpu(cx, || {
        Ok(small::<f16>(&[2, 3, 70, 16], 1)?.matmul(&small(&[2, 3, 16, 40], 2)?)?.swap_axes(1, 2)? + f16::ONE)
    })?;
    check_as_on_cpu(cx, || {
        Ok(small::<f32>(&[128, 1500], 1)?.matmul(&small(&[1500, 128], 2)?)? * 3.0
            + small::<f32>(&[128, 1], 3)?)
    })?;
    // The product is rounded to its dtype first.
    check_as_on_cpu(cx, || {
        Ok((small::<f16>(&[128, 40], 1)? * f16::from_f32(301.0))
            .copy()?
            .matmul(&small(&[40, 128], 2)?)?
            .cast::<f32>()?
            + 0.5)
    })
    .map(drop)
}

fn noise<T: Float>(shape: &[usize], seed: u64) -> Result<Array<T>> {
    Rng::new(seed).normal::<f32>(shape)?.cast()
}

/// In 16 bits the weights and the result are each rounded once. In `f32` the scores' own rounding counts for more.
fn check_rounded<T: Float>(found: &Array<T>, expected: &Array<f32>) -> Outcome {
    let epsilon = T::epsilon().to_f64().unwrap_or(0.0).max(1e-5);
    check_within(&found.cast::<f32>()?, expected.shape(), &expected.to_vec()?, epsilon, 2.0 * epsilon)
}

/// `options` are given the device of their mask.
fn attend<T: Float>([q, k, v]: &[Array<T>; 3], options: impl Fn(&Device) -> Result<Attention>) -> Outcome {
    let wide = |x: &Array<T>| x.to_device(&Device::cpu())?.cast::<f64>();
    let expected = nn::attention_with(&wide(q)?, &wide(k)?, &wide(v)?, options(&Device::cpu())?)?;
    let options = options(&q.device())?;
    let found = nn::attention_with(q, k, v, options.clone())?;
    check_rounded(&found, &expected.cast()?)?;
    ensure!(
        found.eq(nn::attention_with(q, k, v, options.clone())?)?.all(..)?.item()?,
        "another run has other bits"
    );
    Ok(())
}

fn attention_is_its_formula(cx: &Context) -> Outcome {
    let sizes =
        [[33, 70, 16, 16], [200, 200, 64, 64], [150, 37, 32, 80], [70, 1000, 128, 128], [1025, 1090, 64, 48]];
    for [queries, keys, depth, width] in sizes.into_iter().take(cx.size(1, 5)) {
        let all = [
            noise::<f16>(&[2, 4, queries, depth], 1)?,
            noise(&[2, keys, depth], 2)?,
            noise(&[2, keys, width], 3)?,
        ];
        let mask = noise::<f32>(&[2, 1, queries, keys], 4)?.gt(1.0)?;
        let causal = |_: &Device| Ok(Attention::new().causal());
        let masked = |device: &Device| Ok(Attention::new().causal().mask(&mask.to_device(device)?));
        let single = [all[0].cast::<f32>()?, all[1].cast()?, all[2].cast()?];
        attend(&all, causal)?;
        attend(&single, masked)?;
        if cx.is_large() {
            attend(&all, |_| Ok(Attention::new().scale(0.3)))?;
            attend(&all, masked)?;
            attend(&single, causal)?;
            let turned = noise::<bf16>(&[depth, keys + 1], 2)?.copy()?.t().slice(s![1..])?;
            attend(&[all[0].cast()?, turned, all[2].slice(s![0])?.cast()?], causal)?;
        }
    }
    Ok(())
}

/// Each query picks the value of its own key, whose score is about 10¹¹.
fn attention_takes_huge_scores(_: &Context) -> Outcome {
    let (x, values) = (Array::<f32>::eye(32)? * 65_000.0, noise::<f16>(&[32, 16], 1)?);
    let (half, single) = (x.cast::<f16>()?, values.cast::<f32>()?);
    let options = || Attention::new().scale(23.7);
    check_rounded(&nn::attention_with(&half, &half, &values, options())?, &single)?;
    check_rounded(&nn::attention_with(&x, &x, &single, options())?, &single)
}

fn attention_in_16_bits_has_derivatives_and_batches(cx: &Context) -> Outcome {
    cx.require_large()?;
    fn causal<T: Float>(x: &Array<T>) -> Result<Array<T>> {
        nn::attention_with(x, x, x, Attention::new().causal())
    }
    let x = (noise::<f16>(&[3, 2, 40, 16], 1)? * f16::from_f32(0.5)).copy()?;
    check_rounded(&vmap(&x, causal)?, &causal(&x.cast::<f32>()?)?)?;
    let (found, expected) =
        (grad(&x, |x| causal(x)?.cast::<f32>()?.sum(..))?, grad(&x.cast::<f32>()?, |x| causal(x)?.sum(..))?);
    check_within(&found.cast::<f32>()?, expected.shape(), &expected.to_vec()?, 3e-3, 3e-3)
}
