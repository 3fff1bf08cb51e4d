//! The operations of neural networks, held to their plain formulas.

use fusor::nn::{self, Attention, Pool2d};
use fusor::signal::{Conv2d, conv2d_with};
use fusor::{grad, jit};

use crate::prelude::*;

pub const CASES: &[Case] = cases![
    attention_is_its_formula,
    attention_in_blocks_is_its_formula_both_ways,
    attention_stores_no_square,
    bad_attention_is_an_error,
    pooling_ignores_its_padding,
    activations_and_norms,
    labels_are_checked,
    a_transposed_convolution_is_the_adjoint,
    a_large_convolution_is_only_recorded,
];

type Floats = Array<f32>;

fn noise(shape: &[usize], seed: u64) -> Result<Floats> {
    Rng::new(seed).normal(shape)
}

fn plain([q, k, v]: &[Floats; 3], allowed: &Array<bool>) -> Result<Floats> {
    let scores = q.matmul(&k.swap_axes(-1, -2)?)? / (q.shape()[q.ndim() - 1] as f32).sqrt();
    (allowed.select(&scores, -1e30)?.softmax(-1)? * allowed.cast::<f32>()?).matmul(v)
}

fn causal(queries: usize, keys: usize) -> Result<Array<bool>> {
    Array::full([queries, keys], true)?.tril(keys as isize - queries as isize)
}

fn check_near(found: &Floats, expected: &Floats) -> Outcome {
    check_within(found, expected.shape(), &expected.to_vec()?, 1e-4, 1e-4)
}

fn attention_is_its_formula(_: &Context) -> Outcome {
    let attend = |[q, k, v]: &[Floats; 3], options| nn::attention_with(q, k, v, options);
    for (queries, keys) in [(5, 5), (1, 7), (3, 7), (7, 3)] {
        let all = [noise(&[2, 4, queries, 8], 1)?, noise(&[4, keys, 8], 2)?, noise(&[keys, 3], 3)?];
        let mask = noise(&[2, 1, 1, keys], 4)?.gt(0.0)?;
        check_near(&attend(&all, Attention::new())?, &plain(&all, &Array::scalar(true)?)?)?;
        check_near(
            &attend(&all, Attention::new().causal().mask(&mask))?,
            &plain(&all, &(causal(queries, keys)? & mask))?,
        )?;
    }
    let [q, k, v] = [noise(&[6, 5, 4], 1)?, noise(&[2, 7, 4], 2)?, noise(&[2, 7, 4], 3)?];
    let (repeated, mask) = ([&q * 6.0, k.repeat(3, 0)?, v.repeat(3, 0)?], noise(&[6, 5, 7], 4)?.gt(1.0)?);
    check_near(
        &attend(&[q.clone(), k.clone(), v.clone()], Attention::new().scale(3.0).mask(&mask))?,
        &plain(&repeated, &mask)?,
    )?;
    check_equal(
        &nn::attention(&q, &k.slice(s![.., ..0])?, &v.slice(s![.., ..0])?)?,
        &[6, 5, 4],
        &[0.0; 120],
    )?;
    // Its scores are past the range of `f16`.
    let large = Array::full([2, 64], f16::from_f32(200.0))?;
    check_same(&nn::attention(&large, &large, &large)?, &large)
}

fn attention_in_blocks_is_its_formula_both_ways(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    let (queries, keys) = if cx.device().is_cpu() { (700, 900) } else { (2100, 2200) };
    let all = [noise(&[4, queries, 4], 1)?, noise(&[4, keys, 4], 2)?, noise(&[4, keys, 2], 3)?];
    let (mask, weights) = (noise(&[queries, keys], 4)?.gt(-1.0)?, noise(&[4, queries, 2], 5)?);
    let blocked =
        |[q, k, v]: &[Floats; 3]| nn::attention_with(q, k, v, Attention::new().causal().mask(&mask));
    let whole = |all: &[Floats; 3]| plain(all, &(causal(queries, keys)? & &mask));
    check_near(&blocked(&all)?, &whole(&all)?)?;
    let found = grad(&all, |all| (blocked(all)? * &weights).sum(..))?;
    let expected = grad(&all, |all| (whole(all)? * &weights).sum(..))?;
    found.iter().zip(&expected).try_for_each(|(found, expected)| check_near(found, expected))
}

fn attention_stores_no_square(cx: &Context) -> Outcome {
    if !cx.is_large() {
        return skip("large");
    }
    let tokens = if cx.device().is_cpu() { 2048 } else { 16_384 };
    let x = noise(&[8, tokens, 4], 1)?;
    let attend = |x: &Floats| nn::attention_with(x, x, x, Attention::new().causal());
    let (_, forward) = cx.count(|| Ok(attend(&x)?.eval()?))?;
    let (_, backward) = cx.count(|| Ok(grad(&x, |x| attend(x)?.square().sum(..))?.eval()?))?;
    let square = 4 * 8 * (tokens * tokens) as u64;
    ensure!(forward.peak < square / 8 && backward.peak < square / 4, "{forward:?} {backward:?}");
    Ok(())
}

fn bad_attention_is_an_error(_: &Context) -> Outcome {
    let attend = |q: &[usize], k: &[usize], v: &[usize]| {
        nn::attention::<f32>(&Array::ones(q)?, &Array::ones(k)?, &Array::ones(v)?)
    };
    check_error(attend(&[4], &[3, 4], &[3, 4]), &["attention"])?;
    check_error(attend(&[2, 4], &[3, 5], &[3, 4]), &["one depth"])?;
    check_error(attend(&[2, 4], &[3, 4], &[2, 4]), &["one value"])?;
    check_error(attend(&[3, 2, 4], &[2, 3, 4], &[3, 4]), &["broadcast"])?;
    let (x, mask) = (Array::<f32>::ones([2, 4])?, Array::full([3, 2, 2], true)?);
    check_error(nn::attention_with(&x, &x, &x, Attention::new().mask(&mask)), &["mask"]).map(drop)
}

fn pooling_ignores_its_padding(_: &Context) -> Outcome {
    let image = -Array::arange(1.0_f32, 16.0, 1.0)?.reshape([1, 3, 5])?;
    let padded = Pool2d::new([3, 2]).stride([2, 3]).padding([1, 1]);
    check_equal(&nn::max_pool2d(&image, padded)?, &[1, 2, 2], &[-1.0, -3.0, -6.0, -8.0])?;
    check_close(&nn::avg_pool2d(&image, padded)?, &[1, 2, 2], &[-3.5_f32, -6.0, -8.5, -11.0], 1e-6)?;
    check_equal(&nn::avg_pool2d(&image, Pool2d::new([2, 2]))?, &[1, 1, 2], &[-4.0, -6.0])?;
    let bad = [Pool2d::new([4, 1]), Pool2d::new([0, 1]), padded.stride([0, 1]), padded.padding([1, 2])];
    bad.into_iter()
        .try_for_each(|pool| check_error(nn::max_pool2d(&image, pool), &["max_pool2d", "window"]).map(drop))
}

fn activations_and_norms(_: &Context) -> Outcome {
    // The answers are PyTorch's.
    let x = Array::from_vec(vec![-2.0_f32, 0.0, 0.5, 3.0], [4])?;
    let rows = [
        (nn::relu(&x), [0.0, 0.0, 0.5, 3.0]),
        (grad(&x, |x| nn::relu(x).sum(..))?, [0.0, 0.0, 1.0, 1.0]),
        (nn::gelu(&x), [-0.045500264, 0.0, 0.34573123, 2.9959503]),
        (nn::gelu_tanh(&x), [-0.045402306, 0.0, 0.34571401, 2.9963626]),
        (nn::silu(&x), [-0.23840584, 0.0, 0.31122967, 2.8577224]),
        (nn::layer_norm(&x, &x, 1.0, 0.1)?, [3.62600324, 1.0, 1.03455267, 5.35363695]),
        (nn::rms_norm(&x, 2.0, 0.1)?, [-2.1653278, 0.0, 0.54133196, 3.24799177]),
    ];
    rows.iter()
        .try_for_each(|(found, expected)| check_within::<_, f64>(found, &[4], expected, 1e-5, 1e-6))?;
    check_error(nn::layer_norm(&x, Array::ones([3])?, 0.0, 0.1), &["layer_norm", "[3]"]).map(drop)
}

fn labels_are_checked(_: &Context) -> Outcome {
    let labels = Array::from_vec(vec![2, 0], [2])?;
    check_equal(&nn::one_hot::<u8>(&labels, 3)?, &[2, 3], &[0, 0, 1, 1, 0, 0])?;
    let logits = Array::from_vec(vec![0.0_f32, 1e4, 1e4, 5.0, 5.0, 5.0], [2, 3])?;
    check_close(&nn::cross_entropy(&logits, &labels)?, &[], &[6_f32.ln() / 2.0], 1e-5)?;
    check_error(nn::one_hot::<u8>(&labels, 2), &["one is 2"])?;
    check_error(nn::cross_entropy(&logits, &(&labels - 1)), &["one is -1"])?;
    check_error(jit(|own: &Array<i32>| nn::cross_entropy(&logits, &(own + 1)))(&labels), &["below 3"])?;
    check_error(nn::cross_entropy(&logits.t(), &labels), &["classes"]).map(drop)
}

fn a_transposed_convolution_is_the_adjoint(_: &Context) -> Outcome {
    let options = Conv2d::new().stride([2, 3]).padding([1, 0]).dilation([1, 2]).groups(2);
    let (large, filters, small) =
        (noise(&[2, 4, 8, 10], 1)?, noise(&[6, 2, 3, 2], 2)?, noise(&[2, 6, 4, 3], 3)?);
    let enlarged = nn::conv_transpose2d(&small, &filters, options, [1, 1])?;
    check_near(&(enlarged * &large).sum(..)?, &(conv2d_with(&large, &filters, options)? * &small).sum(..)?)?;
    check_error(nn::conv_transpose2d(&small, &filters, options, [2, 0]), &["extra"])?;
    check_error(nn::conv_transpose2d(&large, &filters, options, [0, 0]), &["channels"]).map(drop)
}

fn a_large_convolution_is_only_recorded(cx: &Context) -> Outcome {
    if !cx.is_large() {
        return skip("large");
    }
    let (images, filters) = (noise(&[8, 8, 256, 256], 1)?, Array::ones([4, 8, 5, 5])?);
    images.eval()?;
    let (found, counts) = cx.count(|| Ok(conv2d_with(&images, &filters, Conv2d::new())?))?;
    ensure!(counts.launched == 0, "{counts:?}");
    let (_, counts) = cx.count(|| Ok(found.eval()?))?;
    ensure!(counts.peak < 25 * 4 * images.len() as u64 / 3, "{counts:?}");
    let slopes = grad(&images, |images| conv2d_with(images, &filters, Conv2d::new())?.sum(..))?;
    check_equal(&slopes.slice(s![7, 3, 100, ..3])?, &[3], &[20.0, 40.0, 60.0])
}
