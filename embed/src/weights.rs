//! A model's files, as the `transformers` and `timm` libraries save them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fusor::{Array, DynArray, io};
use serde::de::DeserializeOwned;

/// What `config.json` in `folder` says.
pub fn read_config<C: DeserializeOwned>(folder: &Path) -> Result<C> {
    let path = folder.join("config.json");
    let name = || path.display().to_string();
    serde_json::from_slice(&fs::read(&path).with_context(name)?).with_context(name)
}

pub struct Weights {
    arrays: BTreeMap<String, DynArray>,
    path: PathBuf,
}

impl Weights {
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join("model.safetensors");
        // A model that was saved with its head has this before each name.
        let named = |(name, array): (String, _)| (name.trim_start_matches("transformer.").into(), array);
        Ok(Self { arrays: io::load_safetensors(&path)?.into_iter().map(named).collect(), path })
    }

    pub fn has(&self, name: &str) -> bool {
        self.arrays.contains_key(name)
    }

    pub fn stored(&self, name: &str) -> Result<&DynArray> {
        self.arrays.get(name).with_context(|| format!("{} has no {name}", self.path.display()))
    }

    pub fn get(&self, name: &str) -> Result<Array<f32>> {
        Ok(self.stored(name)?.cast()?)
    }

    /// The weight and bias of one module.
    pub fn with_bias(&self, module: &str) -> Result<(Array<f32>, Array<f32>)> {
        Ok((self.get(&format!("{module}.weight"))?, self.get(&format!("{module}.bias"))?))
    }
}
