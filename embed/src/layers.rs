//! The layers that the networks share.

use fusor::nn;
use fusor::prelude::*;

use crate::weights::Weights;

pub struct Linear {
    /// `[inputs, outputs]`.
    pub weight: Array<f32>,
    pub bias: Array<f32>,
}

impl Linear {
    /// PyTorch's, whose weight has a row for each output.
    pub fn load(weights: &Weights, name: &str) -> anyhow::Result<Self> {
        let (weight, bias) = weights.with_bias(name)?;
        Ok(Self { weight: weight.t(), bias })
    }

    pub fn apply(&self, x: &Array<f32>) -> Result<Array<f32>> {
        x.matmul(&self.weight)?.try_add(&self.bias)
    }
}

pub struct LayerNorm {
    scale: Array<f32>,
    bias: Array<f32>,
    epsilon: f64,
}

impl LayerNorm {
    pub fn load(weights: &Weights, name: &str, epsilon: f64) -> anyhow::Result<Self> {
        let (scale, bias) = weights.with_bias(name)?;
        Ok(Self { scale, bias, epsilon })
    }

    pub fn apply(&self, x: &Array<f32>) -> Result<Array<f32>> {
        nn::layer_norm(x, &self.scale, &self.bias, self.epsilon)
    }
}
