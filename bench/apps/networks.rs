//! Neural networks, forward.

use fusor::nn::{self, Attention, Pool2d};
use fusor::prelude::*;
use fusor::signal::{self, Conv2d};

use crate::data::{A, Data, Run, Size, stored};

/// Weights are `[inputs, outputs]`, as in GPT-2's checkpoint.
struct Linear(A, A);

impl Linear {
    fn new(data: &mut Data, inputs: usize, outputs: usize) -> Result<Self> {
        Ok(Self(data.weights(&[inputs, outputs], inputs)?, data.floats(&[outputs], 0.0, 0.1)?))
    }

    fn of(&self, x: &A) -> Result<A> {
        Ok(x.matmul(&self.0)? + &self.1)
    }
}

struct LayerNorm(A, A);

impl LayerNorm {
    fn new(data: &mut Data, width: usize) -> Result<Self> {
        Ok(Self(data.floats(&[width], 1.0, 0.1)?, data.floats(&[width], 0.0, 0.1)?))
    }

    fn of(&self, x: &A) -> Result<A> {
        Ok((x - x.mean(Keep(-1))?) / (x.var(Keep(-1), 0)? + 1e-5).sqrt() * &self.0 + &self.1)
    }
}

/// Greedy decoding of 32 tokens after a prompt of 128 that is already in the cache. Each token is read, as for streaming.
pub fn gpt2_decode(size: Size, data: &mut Data) -> Result<Run> {
    struct Block {
        norms: [LayerNorm; 2],
        qkv: Linear,
        out: Linear,
        up: Linear,
        down: Linear,
        keys: A,
        values: A,
    }
    let (layers, vocabulary) = size.pick((2, 1000), (6, 50257), (12, 50257));
    let (width, heads, context, prompt) = (768, 12, 1024, 128);
    let words = data.floats(&[vocabulary, width], 0.0, 0.1)?;
    let places = data.floats(&[context, width], 0.0, 1.0)?;
    let mut blocks = Vec::new();
    for _ in 0..layers {
        blocks.push(Block {
            norms: [LayerNorm::new(data, width)?, LayerNorm::new(data, width)?],
            qkv: Linear::new(data, width, 3 * width)?,
            out: Linear::new(data, width, width)?,
            up: Linear::new(data, width, 4 * width)?,
            down: Linear::new(data, 4 * width, width)?,
            keys: data.floats(&[heads, context, 64], 0.0, 1.0)?,
            values: data.floats(&[heads, context, 64], 0.0, 1.0)?,
        });
    }
    let last = LayerNorm::new(data, width)?;
    Ok(Box::new(move || {
        let (mut token, mut text, mut logits) = (1, Vec::new(), A::zeros([1])?);
        for at in prompt..prompt + 32 {
            let mut x = words.slice(s![token..token + 1])? + places.slice(s![at])?;
            for b in &mut blocks {
                let qkv = b.qkv.of(&b.norms[0].of(&x)?)?.reshape([3, heads, 1, 64])?;
                b.keys.assign(s![.., at..at + 1], qkv.slice(s![1])?)?;
                b.values.assign(s![.., at..at + 1], qkv.slice(s![2])?)?;
                let scores =
                    qkv.slice(s![0])?.matmul(&b.keys.slice(s![.., ..at + 1])?.swap_axes(1, 2)?)? / 8.0;
                let mixed = scores.softmax(-1)?.matmul(&b.values.slice(s![.., ..at + 1])?)?;
                x += b.out.of(&mixed.reshape([1, width])?)?;
                let h = b.up.of(&b.norms[1].of(&x)?)?;
                x += b.down.of(&(0.5 * &h * (1.0 + (0.797_884_6 * (&h + 0.044715 * h.powi(3))).tanh())))?;
            }
            logits = last.of(&x)?.matmul(&words.t())?;
            token = logits.argmax(..)?.item()? as usize;
            text.push(token as f32 / vocabulary as f32);
        }
        Ok(vec![logits.into(), Array::from_vec(text, [32])?.into()])
    }))
}

/// 3 × 3 windows over the last two axes.
fn max_pool(x: &A, stride: usize) -> Result<A> {
    let padded = x.pad(&[(0, 0), (0, 0), (1, 1), (1, 1)], Boundary::Constant(f32::NEG_INFINITY))?;
    padded
        .sliding_window_view(3, 2)?
        .sliding_window_view(3, 3)?
        .slice(s![.., .., ..;stride, ..;stride])?
        .max([4, 5])
}

pub fn resnet18(size: Size, data: &mut Data) -> Result<Run> {
    /// A convolution, and a batch norm's mean, variance, scale and shift.
    struct Conv(A, Conv2d, [A; 4]);
    impl Conv {
        fn new(data: &mut Data, from: usize, to: usize, side: usize, stride: usize) -> Result<Self> {
            let filters = data.weights(&[to, from, side, side], from * side * side)?;
            let mut near = |centre| data.floats(&[to, 1, 1], centre, 0.1);
            Ok(Self(
                filters,
                Conv2d::new().stride([stride; 2]).padding([side / 2; 2]),
                [near(0.0)?, near(1.0)?, near(1.0)?, near(0.0)?],
            ))
        }
        fn of(&self, x: &A) -> Result<A> {
            let [mean, variance, scale, shift] = &self.2;
            Ok((signal::conv2d_with(x, &self.0, self.1)? - mean) / (variance + 1e-5).sqrt() * scale + shift)
        }
    }
    let (batch, side) = size.pick((2, 64), (4, 224), (64, 224));
    let images = data.floats(&[batch, 3, side, side], 0.0, 1.0)?;
    let stem = Conv::new(data, 3, 64, 7, 2)?;
    let (mut blocks, mut from) = (Vec::new(), 64);
    for to in [64, 64, 128, 128, 256, 256, 512, 512] {
        let (first, second) = (Conv::new(data, from, to, 3, to / from)?, Conv::new(data, to, to, 3, 1)?);
        blocks.push((first, second, if to == from { None } else { Some(Conv::new(data, from, to, 1, 2)?) }));
        from = to;
    }
    let head = Linear::new(data, 512, 1000)?;
    Ok(Box::new(move || {
        let mut x = max_pool(&stem.of(&images)?.maximum(0.0)?, 2)?;
        for (first, second, shortcut) in &blocks {
            let skipped = shortcut.as_ref().map_or(Ok(x.clone()), |conv| conv.of(&x))?;
            x = (second.of(&first.of(&x)?.maximum(0.0)?)? + skipped).maximum(0.0)?;
        }
        Ok(vec![head.of(&x.mean([2, 3])?)?.into()])
    }))
}

/// Layers of causal attention over one long sequence.
pub fn attention<T: fusor::Float>(size: Size, data: &mut Data) -> Result<Run> {
    let (layers, heads, len) = size.pick((2, 2, 200), (2, 8, 2048), (8, 6, 8192));
    let mut draw = || stored(data.floats(&[heads, len, 64], 0.0, 2.0)?.cast::<T>()?);
    let (queries, keys, values) = (draw()?, draw()?, draw()?);
    Ok(Box::new(move || {
        let visible = Array::<bool>::ones([len, len])?.tril(0)?;
        let mut x = queries.clone();
        for _ in 0..layers {
            let scores = x.matmul(&keys.swap_axes(1, 2)?)? * T::from_f64(0.125);
            x += visible.select(scores, T::from_f64(f64::NEG_INFINITY))?.softmax(-1)?.matmul(&values)?;
        }
        Ok(vec![x.into()])
    }))
}

/// [`attention`], written with `nn::attention`.
pub fn nn_attention<T: fusor::Float>(size: Size, data: &mut Data) -> Result<Run> {
    let (layers, heads, len) = size.pick((2, 2, 200), (2, 8, 2048), (8, 6, 8192));
    let mut draw = || stored(data.floats(&[heads, len, 64], 0.0, 2.0)?.cast::<T>()?);
    let (queries, keys, values) = (draw()?, draw()?, draw()?);
    Ok(Box::new(move || {
        let mut x = queries.clone();
        for _ in 0..layers {
            x += nn::attention_with(&x, &keys, &values, Attention::new().causal())?;
        }
        Ok(vec![x.into()])
    }))
}

/// Four layers of BERT's size over a batch of sentences, in `f16`.
pub fn encoder_f16(size: Size, data: &mut Data) -> Result<Run> {
    let (batch, tokens, width) = (size.pick(1, 2, 64), size.pick(32, 128, 256), 768);
    let half = |a: A| stored(a.cast::<f16>()?);
    let input = half(data.floats(&[batch, tokens, width], 0.0, 1.0)?)?;
    let mut layer = || -> Result<Vec<[Array<f16>; 2]>> {
        let sizes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)];
        let mut linear =
            |(from, to)| Linear::new(data, from, to).and_then(|own| Ok([half(own.0)?, half(own.1)?]));
        sizes.into_iter().map(&mut linear).collect()
    };
    let layers = (0..4).map(|_| layer()).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move || {
        let linear = |x: &Array<f16>, [weights, bias]: &[Array<f16>; 2]| x.matmul(weights).map(|y| y + bias);
        let norm = |x: Array<f16>| nn::layer_norm(&x, f16::ONE, f16::ZERO, 1e-5);
        let mut x = input.clone();
        for layer in &layers {
            let qkv = linear(&x, &layer[0])?.reshape([batch, tokens, 3, 12, 64])?.permute([2, 0, 3, 1, 4])?;
            let mixed = nn::attention(&qkv.slice(s![0])?, &qkv.slice(s![1])?, &qkv.slice(s![2])?)?;
            x = norm(&x + linear(&mixed.swap_axes(1, 2)?.reshape([batch, tokens, width])?, &layer[1])?)?;
            x = norm(&x + linear(&nn::gelu(&linear(&x, &layer[2])?), &layer[3])?)?;
        }
        Ok(vec![x.into()])
    }))
}

/// Segments images: three levels down, and up again beside the skipped features.
pub fn unet(size: Size, data: &mut Data) -> Result<Run> {
    let (batch, side) = size.pick((1, 32), (1, 128), (8, 256));
    let images = data.floats(&[batch, 3, side, side], 0.0, 1.0)?;
    let mut filters = |from: usize, to| data.weights(&[to, from, 3, 3], from * 9);
    let down = [filters(3, 32)?, filters(32, 64)?, filters(64, 128)?];
    let (middle, up) = (filters(128, 256)?, [filters(256, 128)?, filters(128, 64)?, filters(64, 32)?]);
    let spread = [256, 128, 64].map(|from| data.weights(&[from, from / 2, 2, 2], from));
    let spread = spread.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move || {
        let conv = |x: &A, filters| {
            signal::conv2d_with(x, filters, Conv2d::new().padding([1; 2])).map(|y| nn::relu(&y))
        };
        let (mut x, mut skipped) = (images.clone(), Vec::new());
        for filters in &down {
            let features = conv(&x, filters)?;
            x = nn::max_pool2d(&features, Pool2d::new([2; 2]))?;
            skipped.push(features);
        }
        x = conv(&x, &middle)?;
        for ((spread, filters), skipped) in spread.iter().zip(&up).zip(skipped.iter().rev()) {
            let larger = nn::conv_transpose2d(&x, spread, Conv2d::new().stride([2; 2]), [0; 2])?;
            x = conv(&concat(&[&larger, skipped], 1)?, filters)?;
        }
        Ok(vec![x.softmax(1)?.into()])
    }))
}

/// One recurrent layer over a batch of sequences, a step at a time.
pub fn lstm(size: Size, data: &mut Data) -> Result<Run> {
    let (steps, batch, width) = size.pick((5, 4, 32), (50, 32, 512), (200, 64, 512));
    let inputs = data.floats(&[steps, batch, width], 0.0, 1.0)?;
    let (entry, recurrent) =
        (Linear::new(data, width, 4 * width)?, data.weights(&[width, 4 * width], width)?);
    Ok(Box::new(move || {
        let (driven, mut h, mut c) =
            (entry.of(&inputs)?, A::zeros([batch, width])?, A::zeros([batch, width])?);
        for step in 0..steps {
            let gates = driven.slice(s![step])? + h.matmul(&recurrent)?;
            let gate = |at: usize| gates.slice(s![.., at * width..(at + 1) * width]);
            c = gate(1)?.sigmoid() * c + gate(0)?.sigmoid() * gate(2)?.tanh();
            h = gate(3)?.sigmoid() * c.tanh();
        }
        Ok(vec![h.into(), c.into()])
    }))
}
