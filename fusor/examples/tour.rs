//! One computation on every backend that this machine has.
//!
//! ```text
//! cargo run --release --example tour
//! ```

use std::time::Instant;

use fusor::prelude::*;

const SHAPE: [usize; 2] = [4096, 2048];

/// The mean entropy of the softmax of each row. Nothing runs until the result is read.
fn mean_entropy(logits: &Array<f32>) -> Result<Array<f32>> {
    let e = (logits - logits.max(Keep(-1))?).exp();
    let p = &e / e.sum(Keep(-1))?;
    (-&p * p.ln()).sum(-1)?.mean(..)
}

fn visit(backend: BackendKind) -> Result<()> {
    set_backend(backend)?;
    let device = get_active_device()?;
    let logits = Rng::new(7).normal::<f32>(SHAPE)?;
    logits.eval()?;
    device.sync()?;

    let timed = || -> Result<(f32, f64)> {
        let start = Instant::now();
        Ok((mean_entropy(&logits)?.item()?, start.elapsed().as_secs_f64() * 1e3))
    };
    let (_, first) = timed()?;
    let launched = device.stats().kernels_launched;
    let (entropy, again) = timed()?;
    let kernels = device.stats().kernels_launched - launched;
    println!("{backend:8} {entropy:8.4} {kernels:8} {first:8.1} ms {again:8.2} ms  {}", device.info().name);
    Ok(())
}

fn main() -> Result<()> {
    println!("{}\n", info().to_string().trim_end());
    println!("Mean entropy of the softmax of {} rows of {} random logits:\n", SHAPE[0], SHAPE[1]);
    println!(
        "{:8} {:>8} {:>8} {:>11} {:>11}  device",
        "backend", "result", "kernels", "first call", "next call"
    );
    get_available_backends().into_iter().try_for_each(visit)
}
