//! The operations of neural networks.

use fusor_ops::Conv2d;
use fusor_ops::science::nn::{self, Attention, Pool2d};
use pyo3::prelude::*;

use super::In;

type Pair = [usize; 2];

fn convolution([stride, padding, dilation]: [Pair; 3], groups: usize) -> Conv2d {
    Conv2d::new().stride(stride).padding(padding).dilation(dilation).groups(groups)
}

fn pool([window, stride, padding]: [Pair; 3]) -> Pool2d {
    Pool2d::new(window).stride(stride).padding(padding)
}

operations! {
    attention(q: In, k: In, v: In, scale: Option<f64>, is_causal: bool, mask: Option<In>) =
        nn::attention([&q, &k, &v], &Attention { scale, is_causal, mask: mask.map(|own| own.0) })?;
    conv2d(images: In, filters: In, pairs: [Pair; 3], groups: usize) = images.conv2d(&filters, convolution(pairs, groups))?;
    conv_transpose2d(images: In, filters: In, pairs: [Pair; 3], groups: usize, extra: Pair) =
        nn::conv_transpose2d(&images, &filters, convolution(pairs, groups), extra)?;
    max_pool2d(images: In, pairs: [Pair; 3]) = images.max_pool2d(pool(pairs))?;
    avg_pool2d(images: In, pairs: [Pair; 3]) = images.avg_pool2d(pool(pairs))?;
    relu(x: In) = nn::relu(&x);
    gelu(x: In, is_tanh: bool) = if is_tanh { nn::gelu_tanh(&x) } else { nn::gelu(&x) };
    silu(x: In) = nn::silu(&x);
    normalised(x: In, weight: In, bias: Option<In>, epsilon: f64) = nn::normalised(&x, &weight, bias.as_deref(), epsilon)?;
    one_hot(labels: In, classes: usize) = nn::one_hot(&labels, classes)?;
    cross_entropy(logits: In, labels: In) = nn::cross_entropy(&logits, &labels)?;
}
