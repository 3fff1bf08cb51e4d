//! A model's files, as the `transformers` library saves them.

use std::collections::BTreeMap;
use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fusor::{Array, DynArray, io};
use serde::Deserialize;

/// What the shapes of the weights do not tell.
#[derive(Deserialize)]
pub struct Config {
    pub num_hidden_layers: usize,
    pub num_attention_heads: NonZero<usize>,
    pub layer_norm_eps: f32,
    hidden_act: String,
    model_type: String,
}

pub struct Weights {
    pub config: Config,
    arrays: BTreeMap<String, DynArray>,
    path: PathBuf,
}

impl Weights {
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join("config.json");
        let name = || path.display().to_string();
        let config: Config =
            serde_json::from_slice(&fs::read(&path).with_context(name)?).with_context(name)?;
        let Config { model_type, hidden_act, .. } = &config;
        ensure!(
            model_type == "bert" && hidden_act == "gelu",
            "{}: the model is {model_type} with {hidden_act}, not bert with gelu",
            name()
        );
        let path = folder.join("model.safetensors");
        Ok(Self { config, arrays: io::load_safetensors(&path)?, path })
    }

    pub fn get(&self, name: &str) -> Result<Array<f32>> {
        let array =
            self.arrays.get(name).with_context(|| format!("{} has no {name}", self.path.display()))?;
        Ok(array.cast()?)
    }

    /// The weight and bias of one module.
    pub fn with_bias(&self, module: &str) -> Result<(Array<f32>, Array<f32>)> {
        Ok((self.get(&format!("{module}.weight"))?, self.get(&format!("{module}.bias"))?))
    }
}
