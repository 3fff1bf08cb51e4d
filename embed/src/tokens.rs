//! From sentences to token ids.

use std::path::Path;

use anyhow::{Result, anyhow};
use fusor::Array;
use tokenizers::{PaddingParams, TruncationParams};

/// The model's own limit, at which sentence-transformers cuts a sentence too.
const MOST_TOKENS: usize = 256;

/// Sentences padded to one length. Both arrays are `[sentences, tokens]`.
pub struct Tokens {
    /// Positions in the vocabulary.
    pub ids: Array<u32>,
    /// False for padding.
    pub mask: Array<bool>,
}

/// What `tokenizer.json` in `folder` describes.
pub fn vocabulary(folder: &Path) -> Result<tokenizers::Tokenizer> {
    let path = folder.join("tokenizer.json");
    tokenizers::Tokenizer::from_file(&path).map_err(|error| anyhow!("{}: {error}", path.display()))
}

/// A model's vocabulary, and its rules for cutting up a batch of sentences.
pub struct Tokenizer(tokenizers::Tokenizer);

impl Tokenizer {
    /// Loads `tokenizer.json` from `folder`.
    pub fn load(folder: &Path) -> Result<Self> {
        let mut tokenizer = vocabulary(folder)?;
        let truncation = TruncationParams { max_length: MOST_TOKENS, ..TruncationParams::default() };
        tokenizer
            .with_padding(Some(PaddingParams::default()))
            .with_truncation(Some(truncation))
            .map_err(|error| anyhow!(error))?;
        Ok(Self(tokenizer))
    }

    /// The tokens of `sentences`, on the active device.
    pub fn encode(&self, sentences: &[String]) -> Result<Tokens> {
        let texts: Vec<&str> = sentences.iter().map(String::as_str).collect();
        let rows = self.0.encode_batch(texts, true).map_err(|error| anyhow!(error))?;
        let shape = [rows.len(), rows.first().map_or(0, |row| row.len())];
        let ids = rows.iter().flat_map(|row| row.get_ids()).copied();
        let mask = rows.iter().flat_map(|row| row.get_attention_mask()).map(|&flag| flag != 0);
        Ok(Tokens {
            ids: Array::from_vec(ids.collect(), shape)?,
            mask: Array::from_vec(mask.collect(), shape)?,
        })
    }
}
