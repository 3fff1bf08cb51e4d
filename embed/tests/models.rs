//! The networks against PyTorch's answers, on every available backend.

use std::path::Path;

use anyhow::Result;
use fusor::prelude::*;
use fusor_embed::{Bert, Gpt2, Model, ResNet, Tokenizer, pinned, vocabulary};
use serde::Deserialize;

/// Runs `check` with each backend active, in a folder that holds the model.
fn on_every_backend(model: &Model, check: impl Fn(&Path) -> Result<()>) -> Result<()> {
    let folder = match model.download() {
        Err(cause) if std::env::var_os("CI").is_none() => {
            println!("skipped: the model, which a CI run would require: {cause:#}");
            return Ok(());
        }
        folder => folder?,
    };
    for backend in get_available_backends() {
        set_backend(backend)?;
        check(&folder)?;
    }
    Ok(())
}

fn check_near(found: &Array<f32>, expected: &[f32], tolerance: f32) -> Result<()> {
    let (backend, values) = (found.backend(), found.to_vec()?);
    assert_eq!((backend, values.len()), (get_active_backend(), expected.len()));
    for (found, expected) in values.iter().zip(expected) {
        assert!((found - expected).abs() <= tolerance, "{backend}: {found}, not {expected}");
    }
    Ok(())
}

#[derive(Deserialize)]
struct Sentence {
    text: String,
    token_ids: Vec<u32>,
    embedding: Vec<f32>,
}

/// What `models.py` wrote.
#[derive(Deserialize)]
struct Answers {
    text: String,
    prompt: Vec<u32>,
    /// Each likeliest next token, and its logit.
    best: Vec<(u32, f32)>,
    logits: Vec<f32>,
}

/// The tests share the active backend, so they are one.
#[test]
#[ignore = "downloads 490 MB; `cargo xtask test --setup` runs it"]
fn the_networks_match_pytorch() -> Result<()> {
    let answers: Answers = serde_json::from_str(include_str!("models.json"))?;
    on_every_backend(&pinned::MINILM, check_embeddings)?;
    on_every_backend(&pinned::DISTILGPT2, |folder| check_text(folder, &answers))?;
    on_every_backend(&pinned::RESNET18, |folder| {
        let image =
            (Array::arange(0, 3 * 96 * 128, 1)? * 7 % 251).cast::<f32>()?.reshape([3, 96, 128])? / 64.0 - 2.0;
        check_near(&ResNet::load(folder)?.logits(&image)?.slice(s![..;50])?, &answers.logits, 1e-3)
    })
}

fn check_embeddings(folder: &Path) -> Result<()> {
    let sentences: Vec<Sentence> = serde_json::from_str(include_str!("minilm.json"))?;
    let tokens =
        Tokenizer::load(folder)?.encode(&Vec::from_iter(sentences.iter().map(|own| own.text.clone())))?;
    let embeddings = Bert::load(folder)?.embed(&tokens)?;
    for (row, sentence) in sentences.iter().enumerate() {
        let ids = tokens.ids.slice(s![row])?.extract(&tokens.mask.slice(s![row])?)?;
        assert_eq!(ids.to_vec()?, sentence.token_ids);
        check_near(&embeddings.slice(s![row])?, &sentence.embedding, 1e-4)?;
    }
    Ok(())
}

fn check_text(folder: &Path, answers: &Answers) -> Result<()> {
    assert_eq!(vocabulary(folder)?.encode(&*answers.text, false).unwrap().get_ids(), answers.prompt);
    let (model, device) = (Gpt2::load(folder)?, get_active_device()?);
    let (mut text, mut tokens, mut plans) = (model.text(16)?, answers.prompt.clone(), Vec::new());
    for &(token, logit) in &answers.best {
        let logits = text.append(&tokens)?;
        tokens = logits.argmax(0)?.to_vec()?;
        assert_eq!(tokens, [token]);
        check_near(&logits.max(0)?, &[logit], 2e-3)?;
        plans.push(device.stats().plans_made);
    }
    assert_eq!(plans[2], plans[plans.len() - 1], "a later token was planned anew: {plans:?}");
    Ok(())
}
