//! Embeds sentences with all-MiniLM-L6-v2, and prints how alike they are.
//!
//! ```text
//! cargo run --release --example embed -- --out E.npy "a sentence" "another"
//! ```

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail};
use fusor::io;
use fusor::prelude::*;
use fusor_embed::{Bert, Tokenizer, Tokens, pinned};

const USAGE: &str = "usage: embed [--model FOLDER] [--out FILE.npy] (SENTENCE... | --bench)

  --model FOLDER  holds config.json, model.safetensors and tokenizer.json; else they come from the hub
  --out FILE.npy  saves the embeddings, one row for each sentence
  --bench         times 32 sentences of 128 tokens, and each kernel

FUSOR_DEVICE picks the device, such as cpu or opencl:1.";

/// How many sentences are embedded at once, which bounds the memory.
const BATCH: usize = 32;
const BENCH_TOKENS: usize = 128;

fn main() -> Result<()> {
    let mut args = pico_args::Arguments::from_env();
    if args.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(());
    }
    let folder: Option<PathBuf> = args.opt_value_from_str("--model")?;
    let out: Option<PathBuf> = args.opt_value_from_str("--out")?;
    let is_bench = args.contains("--bench");
    let sentences: Vec<String> = args.finish().iter().map(|text| text.to_string_lossy().into()).collect();
    if let Some(option) = sentences.iter().find(|text| text.starts_with("--") && !text.contains(' ')) {
        bail!("there is no option {option}\n\n{USAGE}");
    }
    if sentences.is_empty() != is_bench {
        bail!("give either sentences or --bench\n\n{USAGE}");
    }

    let device = get_active_device()?;
    let folder = folder.map_or_else(|| pinned::MINILM.download(), Ok)?;
    let bert = Bert::load(&folder)?;
    println!("on {device}, {}", device.info().name);
    let embeddings = if is_bench {
        bench(&bert, &device)?
    } else {
        compare(&bert, &Tokenizer::load(&folder)?, &sentences)?
    };
    if let Some(path) = out {
        io::save_npy(&path, &embeddings)?;
        println!("saved {:?} to {}", embeddings.shape(), path.display());
    }
    Ok(())
}

fn compare(bert: &Bert, tokenizer: &Tokenizer, sentences: &[String]) -> Result<Array<f32>> {
    let mut batches = Vec::new();
    for batch in sentences.chunks(BATCH) {
        let embeddings = bert.embed(&tokenizer.encode(batch)?)?;
        embeddings.eval()?;
        batches.push(embeddings);
    }
    let embeddings = concat(&batches.iter().collect::<Vec<_>>(), 0)?;

    println!("cosine similarities:");
    let similarities = embeddings.matmul(&embeddings.t())?.to_vec()?;
    for (row, sentence) in similarities.chunks(sentences.len()).zip(sentences) {
        row.iter().for_each(|similarity| print!("{similarity:7.3}"));
        println!("  {sentence}");
    }
    Ok(embeddings)
}

/// `bench.py` gives PyTorch the same tokens, and times it in the same way.
fn bench(bert: &Bert, device: &Device) -> Result<Array<f32>> {
    let shape = [BATCH, BENCH_TOKENS];
    let ids = (0..(BATCH * BENCH_TOKENS) as u32).map(|position| position * 7919 % 29_000 + 1000).collect();
    let tokens = Tokens {
        ids: Array::from_vec(ids, shape)?,
        mask: Array::from_vec(vec![true; BATCH * BENCH_TOKENS], shape)?,
    };
    let timed = || -> Result<f64> {
        let start = Instant::now();
        bert.embed(&tokens)?.to_vec()?;
        Ok(start.elapsed().as_secs_f64() * 1e3)
    };
    println!("first call: {:.3} ms", timed()?);
    timed()?;
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 5 || start.elapsed().as_secs() < 2 {
        times.push(timed()?);
    }
    times.sort_by(f64::total_cmp);
    println!("median of {}: {:.3} ms", times.len(), times[times.len() / 2]);

    let embeddings = bert.embed(&tokens)?;
    let (result, profile) = device.profile(|| embeddings.eval());
    result?;
    println!("{profile}");
    Ok(embeddings)
}
