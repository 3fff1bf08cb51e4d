//! The network: a BERT encoder, then the mean over each sentence's tokens, at unit length.

use std::num::NonZero;
use std::path::Path;

use anyhow::ensure;
use fusor::nn::{self, Attention};
use fusor::prelude::*;
use serde::Deserialize;

use crate::layers::{LayerNorm, Linear};
use crate::weights::Weights;
use crate::{Tokens, read_config};

/// What the shapes of the weights do not tell.
#[derive(Deserialize)]
struct Config {
    num_hidden_layers: usize,
    num_attention_heads: NonZero<usize>,
    layer_norm_eps: f64,
    hidden_act: String,
    model_type: String,
}

/// A BERT encoder on one device.
pub struct Bert {
    words: Array<f32>,
    positions: Array<f32>,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

impl Bert {
    /// Loads `config.json` and `model.safetensors` from `folder` onto the active device.
    pub fn load(folder: &Path) -> anyhow::Result<Self> {
        let config: Config = read_config(folder)?;
        let Config { model_type, hidden_act, .. } = &config;
        ensure!(
            model_type == "bert" && hidden_act == "gelu",
            "{}: the model is {model_type} with {hidden_act}, not bert with gelu",
            folder.display()
        );
        let weights = Weights::load(folder)?;
        let table = |name| weights.get(&format!("embeddings.{name}_embeddings.weight"));
        let layer = |index| Layer::load(&weights, &config, &format!("encoder.layer.{index}"));
        Ok(Self {
            words: table("word")?,
            // A lone sentence is all of token type 0.
            positions: table("position")?.try_add(table("token_type")?.slice(s![0])?)?,
            norm: LayerNorm::load(&weights, "embeddings.LayerNorm", config.layer_norm_eps)?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<anyhow::Result<_>>()?,
        })
    }

    /// One row of unit length for each sentence.
    pub fn embed(&self, Tokens { ids, mask }: &Tokens) -> Result<Array<f32>> {
        let positions = self.positions.slice(s![..ids.shape()[1]])?;
        let mut x = self.norm.apply(&self.words.take(ids, 0)?.try_add(positions)?)?;
        let is_key = mask.slice(s![.., NewAxis, NewAxis])?;
        for layer in &self.layers {
            x = layer.apply(&x, &is_key)?;
        }
        // The mean would divide by the number of tokens, which scaling to unit length undoes.
        let total = mask.expand_dims(-1)?.select(&x, 0.0)?.sum(1)?;
        Ok(&total / total.square().sum(Keep(-1))?.sqrt())
    }
}

struct Layer {
    heads: usize,
    /// Queries, keys and values side by side.
    qkv: Linear,
    merge: Linear,
    attention_norm: LayerNorm,
    widen: Linear,
    narrow: Linear,
    output_norm: LayerNorm,
}

impl Layer {
    fn load(weights: &Weights, config: &Config, layer: &str) -> anyhow::Result<Self> {
        let linear = |name| Linear::load(weights, &format!("{layer}.{name}"));
        let norm =
            |name| LayerNorm::load(weights, &format!("{layer}.{name}.LayerNorm"), config.layer_norm_eps);
        let (q, k, v) =
            (linear("attention.self.query")?, linear("attention.self.key")?, linear("attention.self.value")?);
        let qkv = Linear {
            weight: concat(&[&q.weight, &k.weight, &v.weight], 1)?,
            bias: concat(&[&q.bias, &k.bias, &v.bias], 0)?,
        };
        qkv.weight.device().resolve_batch(&[&qkv.weight, &qkv.bias])?;
        Ok(Self {
            heads: config.num_attention_heads.get(),
            qkv,
            merge: linear("attention.output.dense")?,
            attention_norm: norm("attention.output")?,
            widen: linear("intermediate.dense")?,
            narrow: linear("output.dense")?,
            output_norm: norm("output")?,
        })
    }

    /// `x` is `[sentences, tokens, width]`.
    fn apply(&self, x: &Array<f32>, is_key: &Array<bool>) -> Result<Array<f32>> {
        let x = self.attention_norm.apply(&self.merge.apply(&self.attend(x, is_key)?)?.try_add(x)?)?;
        self.output_norm.apply(&self.narrow.apply(&nn::gelu(&self.widen.apply(&x)?))?.try_add(x)?)
    }

    fn attend(&self, x: &Array<f32>, is_key: &Array<bool>) -> Result<Array<f32>> {
        let (sentences, tokens, depth) = (x.shape()[0], x.shape()[1], x.shape()[2] / self.heads);
        let qkv = self.qkv.apply(x)?.reshape([sentences, tokens, 3, self.heads, depth])?;
        let by_head = |part: usize| qkv.slice(s![.., .., part])?.swap_axes(1, 2);
        let mixed =
            nn::attention_with(&by_head(0)?, &by_head(1)?, &by_head(2)?, Attention::new().mask(is_key))?;
        mixed.swap_axes(1, 2)?.reshape(x.shape())
    }
}
