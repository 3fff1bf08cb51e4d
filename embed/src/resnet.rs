//! A residual network of basic blocks, such as ResNet-18, as `timm` saves it.

use std::path::Path;

use anyhow::ensure;
use fusor::ndimage::{self, Mode, Order};
use fusor::nn::{self, Pool2d};
use fusor::prelude::*;
use fusor::signal::{self, Conv2d};
use serde::Deserialize;

use crate::layers::Linear;
use crate::read_config;
use crate::weights::Weights;

/// PyTorch's default, which the files do not record.
const BATCH_NORM_EPSILON: f32 = 1e-5;

#[derive(Deserialize)]
struct Config {
    architecture: String,
    pretrained_cfg: Preparation,
}

/// How the photos that it was trained on were cut and scaled.
#[derive(Deserialize)]
struct Preparation {
    input_size: [u16; 3],
    crop_pct: f64,
    mean: [f32; 3],
    std: [f32; 3],
}

/// An image classifier on one device.
pub struct ResNet {
    preparation: Preparation,
    stem: Convolution,
    blocks: Vec<Block>,
    head: Linear,
}

struct Block {
    first: Convolution,
    second: Convolution,
    shortcut: Option<Convolution>,
}

/// With the batch norm after it folded in.
struct Convolution {
    filters: Array<f32>,
    bias: Array<f32>,
    options: Conv2d,
}

impl Convolution {
    fn load(weights: &Weights, [name, norm]: [String; 2], stride: usize) -> anyhow::Result<Self> {
        let ((scale, shift), filters) = (weights.with_bias(&norm)?, weights.get(&format!("{name}.weight"))?);
        let scale =
            scale.try_div((weights.get(&format!("{norm}.running_var"))? + BATCH_NORM_EPSILON).sqrt())?;
        let bias = shift
            .try_sub(weights.get(&format!("{norm}.running_mean"))?.try_mul(&scale)?)?
            .reshape([-1, 1, 1])?;
        let filters = filters.try_mul(scale.reshape([-1, 1, 1, 1])?)?;
        filters.device().resolve_batch(&[&filters, &bias])?;
        let options = Conv2d::new().stride([stride; 2]).padding([filters.shape()[2] / 2; 2]);
        Ok(Self { filters, bias, options })
    }

    fn apply(&self, images: &Array<f32>) -> Result<Array<f32>> {
        signal::conv2d_with(images, &self.filters, self.options)?.try_add(&self.bias)
    }
}

impl ResNet {
    /// Loads `config.json` and `model.safetensors` from `folder` onto the active device.
    pub fn load(folder: &Path) -> anyhow::Result<Self> {
        let Config { architecture, pretrained_cfg: preparation } = read_config(folder)?;
        ensure!(
            ["resnet18", "resnet34"].contains(&&*architecture),
            "{}: the model is {architecture}, not resnet18 or resnet34",
            folder.display()
        );
        let weights = Weights::load(folder)?;
        let is_there = |name: &String| weights.has(&format!("{name}.conv1.weight"));
        let names =
            (1..=4).flat_map(|stage| (0..).map(move |at| format!("layer{stage}.{at}")).take_while(is_there));
        let block = |name: String| {
            let load = |parts: [&str; 2], stride| {
                Convolution::load(&weights, parts.map(|part| format!("{name}.{part}")), stride)
            };
            let shrinks = weights.has(&format!("{name}.downsample.0.weight"));
            anyhow::Ok(Block {
                first: load(["conv1", "bn1"], 1 + usize::from(shrinks))?,
                second: load(["conv2", "bn2"], 1)?,
                shortcut: shrinks.then(|| load(["downsample.0", "downsample.1"], 2)).transpose()?,
            })
        };
        Ok(Self {
            preparation,
            stem: Convolution::load(&weights, ["conv1", "bn1"].map(String::from), 2)?,
            blocks: names.map(block).collect::<anyhow::Result<_>>()?,
            head: Linear::load(&weights, "fc")?,
        })
    }

    /// The middle of a photo of `[rows, columns, 3]`, as the network takes it.
    pub fn prepared(&self, photo: &Array<u8>) -> Result<Array<f32>> {
        let Preparation { input_size: [_, rows, columns], crop_pct, mean, std } = self.preparation;
        let [height, width] = [0, 1].map(|axis| photo.shape()[axis]);
        let side = ((height.min(width) as f64 * crop_pct).ceil() as usize).min(height.min(width));
        let middle =
            photo.slice(s![(height - side) / 2.., (width - side) / 2..])?.slice(s![..side, ..side])?;
        let small = ndimage::resize(
            &middle.cast::<f32>()?,
            [rows, columns].map(usize::from),
            Order::Linear,
            Mode::Mirror,
        )?;
        ((small / 255.0 - Array::from_slice(&mean, [3])?) / Array::from_slice(&std, [3])?).move_axis(2, 0)
    }

    /// Each class's logit, for images of `[.., 3, rows, columns]`.
    pub fn logits(&self, images: &Array<f32>) -> Result<Array<f32>> {
        let pool = Pool2d::new([3, 3]).stride([2, 2]).padding([1, 1]);
        let mut x = nn::max_pool2d(&nn::relu(&self.stem.apply(images)?), pool)?;
        for Block { first, second, shortcut } in &self.blocks {
            let passed = shortcut.as_ref().map_or_else(|| Ok(x.clone()), |own| own.apply(&x))?;
            x = nn::relu(&second.apply(&nn::relu(&first.apply(&x)?))?.try_add(passed)?);
        }
        self.head.apply(&x.mean([-2, -1])?)
    }
}
