//! Continues a text with GPT-2, and prints each word as it comes.
//!
//! ```text
//! cargo run --release --example generate -- "The best way to learn a language is"
//! ```

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, anyhow, bail, ensure};
use fusor::Replace;
use fusor::prelude::*;
use fusor_embed::{Gpt2, pinned, vocabulary};

const USAGE: &str = "usage: generate [--model FOLDER] [--tokens N] [--temperature T] [--seed N] PROMPT

  --model FOLDER   holds config.json, model.safetensors and tokenizer.json; else they come from the hub (550 MB)
  --tokens N       the most tokens to add (default 100)
  --temperature T  how freely it picks among the 40 likeliest; 0 always takes the likeliest (default 0.8)
  --seed N         another number gives another text (default 0)

FUSOR_DEVICE picks the device, such as cpu or opencl:1.";

const CANDIDATES: usize = 40;

fn main() -> Result<()> {
    let mut args = pico_args::Arguments::from_env();
    if args.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(());
    }
    let folder: Option<PathBuf> = args.opt_value_from_str("--model")?;
    let most: usize = args.opt_value_from_str("--tokens")?.unwrap_or(100);
    let temperature: f32 = args.opt_value_from_str("--temperature")?.unwrap_or(0.8);
    let mut rng = Rng::new(args.opt_value_from_str("--seed")?.unwrap_or(0));
    let [prompt] = &args.finish()[..] else { bail!("give one prompt, in quotes\n\n{USAGE}") };
    ensure!(temperature >= 0.0, "the temperature must be 0 or more, not {temperature}");

    let folder = folder.map_or_else(|| pinned::GPT2.download(), Ok)?;
    let (model, words) = (Gpt2::load(&folder)?, vocabulary(&folder)?);
    let given = words.encode(prompt.to_string_lossy(), false).map_err(|error| anyhow!(error))?;
    let mut tokens = if given.is_empty() { vec![model.end] } else { given.get_ids().to_vec() };
    let (mut text, mut decoder) = (model.text(tokens.len().saturating_add(most))?, words.decode_stream(true));
    let (start, mut count, mut out) = (Instant::now(), 0, std::io::stdout());
    loop {
        for &token in &tokens {
            // A letter can take several tokens.
            write!(out, "{}", decoder.step(token).map_err(|error| anyhow!(error))?.unwrap_or_default())?;
        }
        out.flush()?;
        if count == most || (count > 0 && tokens == [model.end]) {
            break;
        }
        let logits = text.append(&tokens)?;
        let next = if temperature == 0.0 {
            logits.argmax(0)?
        } else {
            let (best, candidates) = logits.top_k(CANDIDATES, 0)?;
            rng.choice_weighted(&candidates, 1, Replace::Yes, &(best / temperature).softmax(0)?)?
        };
        (tokens, count) = (next.to_vec()?, count + 1);
    }
    writeln!(out)?;
    let device = get_active_device()?;
    eprintln!(
        "{count} tokens at {:.1} a second on {device}, {}",
        count as f64 / start.elapsed().as_secs_f64(),
        device.info().name
    );
    Ok(())
}
