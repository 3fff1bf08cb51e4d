//! GPT-2, with a cache of keys and values.
//!
//! The cache has its full length from the start, and a mask hides what is still empty. So every step after the first has the same
//! shapes, and is planned once.

use std::num::NonZero;
use std::path::Path;

use anyhow::ensure;
use fusor::OutOfRange;
use fusor::nn::{self, Attention};
use fusor::prelude::*;
use serde::Deserialize;

use crate::layers::{LayerNorm, Linear};
use crate::read_config;
use crate::weights::Weights;

/// The table of words is held in parts of this many rows, since WebGPU's buffers are smaller than the whole.
const PART: usize = 1 << 14;

#[derive(Deserialize)]
struct Config {
    n_layer: usize,
    n_head: NonZero<usize>,
    layer_norm_epsilon: f64,
    eos_token_id: u32,
    activation_function: String,
    model_type: String,
}

/// A language model on one device.
pub struct Gpt2 {
    /// The token that ends a text.
    pub end: u32,
    heads: usize,
    words: Vec<Array<f32>>,
    positions: Array<f32>,
    layers: Vec<Layer>,
    norm: LayerNorm,
}

struct Layer {
    attention_norm: LayerNorm,
    /// Queries, keys and values side by side.
    qkv: Linear,
    merge: Linear,
    feed_norm: LayerNorm,
    widen: Linear,
    narrow: Linear,
}

/// A text that is being written.
pub struct Text<'a> {
    model: &'a Gpt2,
    /// Each layer's keys and values, as `[heads, tokens, depth]`.
    cache: Vec<[Array<f32>; 2]>,
    /// The number of each place in the cache.
    places: Array<u32>,
    len: usize,
}

impl Gpt2 {
    /// Loads `config.json` and `model.safetensors` from `folder` onto the active device.
    pub fn load(folder: &Path) -> anyhow::Result<Self> {
        let config: Config = read_config(folder)?;
        let Config { model_type, activation_function: activation, .. } = &config;
        ensure!(
            model_type == "gpt2" && activation == "gelu_new",
            "{}: the model is {model_type} with {activation}, not gpt2 with gelu_new",
            folder.display()
        );
        let weights = Weights::load(folder)?;
        let norm = |name: &str| LayerNorm::load(&weights, name, config.layer_norm_epsilon);
        let layer = |index: usize| {
            let linear = |name| {
                weights.with_bias(&format!("h.{index}.{name}")).map(|(weight, bias)| Linear { weight, bias })
            };
            anyhow::Ok(Layer {
                attention_norm: norm(&format!("h.{index}.ln_1"))?,
                qkv: linear("attn.c_attn")?,
                merge: linear("attn.c_proj")?,
                feed_norm: norm(&format!("h.{index}.ln_2"))?,
                widen: linear("mlp.c_fc")?,
                narrow: linear("mlp.c_proj")?,
            })
        };
        let table = weights.stored("wte.weight")?;
        let count = table.shape().first().copied().unwrap_or(0);
        let part = |start: usize| table.slice(s![start..count.min(start + PART)])?.cast();
        let (words, positions): (Vec<_>, _) =
            ((0..count).step_by(PART).map(part).collect::<Result<_>>()?, weights.get("wpe.weight")?);
        ensure!(positions.ndim() == 2 && count > 0, "{}: its tables are not matrices", folder.display());
        get_active_device()?.resolve(&words)?;
        let layers = (0..config.n_layer).map(layer).collect::<anyhow::Result<_>>()?;
        Ok(Self {
            end: config.eos_token_id,
            heads: config.n_head.get(),
            words,
            positions,
            layers,
            norm: norm("ln_f")?,
        })
    }

    /// An empty text with room for so many tokens.
    pub fn text(&self, room: usize) -> anyhow::Result<Text<'_>> {
        let [most, width] = [0, 1].map(|axis| self.positions.shape()[axis]);
        ensure!(room <= most, "the model takes at most {most} tokens, not {room}");
        let empty = Array::zeros([self.heads, room, width / self.heads])?;
        let cache = vec![[empty.clone(), empty]; self.layers.len()];
        Ok(Text { model: self, cache, places: Array::arange(0, room as u32, 1)?, len: 0 })
    }

    fn embedded(&self, tokens: &Array<u32>) -> Result<Array<f32>> {
        let mut parts = self.words.iter().zip((0..).step_by(PART));
        parts.try_fold(Array::scalar(0.0)?, |earlier, (part, start)| {
            tokens
                .ge(start)?
                .expand_dims(1)?
                .select(part.take_with(&(tokens - start), 0, OutOfRange::Clip)?, earlier)
        })
    }
}

impl Text<'_> {
    /// Appends some tokens, and gives each word's logit of coming next.
    pub fn append(&mut self, tokens: &[u32]) -> anyhow::Result<Array<f32>> {
        let (model, count) = (self.model, tokens.len());
        let words = model.words.iter().map(|part| part.shape()[0]).sum::<usize>();
        ensure!(
            count > 0 && self.len + count <= self.places.len(),
            "the text has no room for {count} more tokens"
        );
        ensure!(
            tokens.iter().all(|&token| (token as usize) < words),
            "a token is not among the model's {words}"
        );
        let places = Array::from_vec(Vec::from_iter(self.len as u32..(self.len + count) as u32), [count])?;
        let is_seen = self.places.le(places.expand_dims(1)?)?;
        let mut x = model
            .embedded(&Array::from_slice(tokens, [count])?)?
            .try_add(model.positions.take(&places, 0)?)?;
        for (layer, [keys, values]) in model.layers.iter().zip(&mut self.cache) {
            let qkv = layer.qkv.apply(&layer.attention_norm.apply(&x)?)?.reshape([
                count,
                3,
                model.heads,
                keys.shape()[2],
            ])?;
            let by_head = |part: usize| qkv.slice(s![.., part])?.swap_axes(0, 1);
            keys.put(&places, by_head(1)?, 1)?;
            values.put(&places, by_head(2)?, 1)?;
            let mixed = nn::attention_with(&by_head(0)?, keys, values, Attention::new().mask(&is_seen))?;
            x = x.try_add(layer.merge.apply(&mixed.swap_axes(0, 1)?.reshape(x.shape())?)?)?;
            x = x.try_add(
                layer.narrow.apply(&nn::gelu_tanh(&layer.widen.apply(&layer.feed_norm.apply(&x)?)?))?,
            )?;
        }
        self.len += count;
        let last = model.norm.apply(&x.slice(s![-1])?)?;
        Ok(concat(&model.words.iter().map(|part| part.matmul(&last)).collect::<Result<Vec<_>>>()?, 0)?)
    }
}
