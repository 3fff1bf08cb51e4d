//! The model against PyTorch's embeddings of three sentences, on every available backend.

use anyhow::Result;
use fusor::prelude::*;
use fusor_embed::{Bert, Tokenizer, download};
use serde::Deserialize;

#[derive(Deserialize)]
struct Sentence {
    text: String,
    token_ids: Vec<u32>,
    embedding: Vec<f32>,
}

#[test]
#[ignore = "downloads 90 MB; `cargo xtask test --setup` runs it"]
fn embeddings_match_pytorch_on_every_backend() -> Result<()> {
    let sentences: Vec<Sentence> = serde_json::from_str(include_str!("minilm.json"))?;
    let texts: Vec<String> = sentences.iter().map(|sentence| sentence.text.clone()).collect();
    let folder = match download() {
        Err(cause) if std::env::var_os("CI").is_none() => {
            println!("skipped: the model, which a CI run would require: {cause:#}");
            return Ok(());
        }
        folder => folder?,
    };
    let tokenizer = Tokenizer::load(&folder)?;
    for backend in get_available_backends() {
        set_backend(backend)?;
        let tokens = tokenizer.encode(&texts)?;
        let embeddings = Bert::load(&folder)?.embed(&tokens)?;
        assert_eq!((embeddings.shape(), embeddings.backend()), (&[3, 384][..], backend));
        let mut worst = 0.0_f32;
        for (row, sentence) in sentences.iter().enumerate() {
            let ids = tokens.ids.slice(s![row])?.extract(&tokens.mask.slice(s![row])?)?;
            assert_eq!(ids.to_vec()?, sentence.token_ids);
            for (found, expected) in embeddings.slice(s![row])?.to_vec()?.iter().zip(&sentence.embedding) {
                assert!((found - expected).abs() <= 1e-4, "{backend}: {found}, not {expected}, in row {row}");
                worst = worst.max((found - expected).abs());
            }
        }
        println!("{backend}: within {worst:.1e}");
    }
    Ok(())
}
