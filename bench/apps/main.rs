//! Times whole applications against PyTorch.
//!
//! `apps small|cpu|gpu BACKEND PEER_TIMES [--profile] [NAME..]`, where the file `PEER_TIMES` holds what
//! `peers/apps.py` printed for that size. An answer that is not PyTorch's is an error.

mod data;
mod networks;
mod numerics;

use std::time::Instant;

use fusor::prelude::*;

use data::{Data, Run, Size};

type App = (&'static str, fn(Size, &mut Data) -> Result<Run>);

const APPS: [App; 14] = [
    ("gpt2_decode", networks::gpt2_decode),
    ("resnet18", networks::resnet18),
    ("attention_f16", networks::attention::<f16>),
    ("stft", numerics::stft),
    ("group_by", numerics::group_by),
    ("solve", numerics::solve),
    ("inv3x3", numerics::inv3x3),
    ("encoder_f16", networks::encoder_f16),
    ("unet", networks::unet),
    ("lstm", networks::lstm),
    ("pca", numerics::pca),
    ("kalman", numerics::kalman),
    ("gaussian_process", numerics::gaussian_process),
    ("poisson_cg", numerics::poisson_cg),
];

/// Other forms of attention, which stay out of the mean. PyTorch has one form for each type.
const FORMS: [App; 3] = [
    ("attention_f32", networks::attention::<f32>),
    ("nn::attention_f16", networks::nn_attention::<f16>),
    ("nn::attention_f32", networks::nn_attention::<f32>),
];

/// Depends on each element's size, sign and place, and does not cancel.
fn checksum(results: &[DynArray]) -> Result<f64> {
    let term = |(at, &x): (usize, &f32)| f64::from(x.abs() + 0.5 * x) * (1 + at % 7) as f64;
    let mean = |all: Vec<f32>| all.iter().enumerate().map(term).sum::<f64>() / all.len() as f64;
    results.iter().map(|result| result.cast::<f32>()?.to_vec().map(mean)).sum()
}

/// The median milliseconds of up to 20 runs after a first, or as many as half a second takes, and the checksum.
fn measure(device: &Device, mut run: Run, profile: bool) -> Result<(f64, f64)> {
    let mut timed = || -> Result<(f64, Vec<DynArray>)> {
        let start = Instant::now();
        let results = run()?;
        device.resolve_batch(&Vec::from_iter(results.iter().map(|result| result as &dyn AnyArray)))?;
        device.sync().map(|()| (start.elapsed().as_secs_f64() * 1e3, results))
    };
    let (sum, mut times) = (checksum(&timed()?.1)?, Vec::new());
    while times.len() < 3 || (times.len() < 20 && times.iter().sum::<f64>() < 500.0) {
        times.push(timed()?.0);
    }
    if profile {
        let (planned, mut profile) = (device.stats().plans_made, device.profile(&mut timed).1);
        println!("{} plans in one more run, and {planned} before", device.stats().plans_made - planned);
        let busy: f64 = profile.kernels.iter().map(|kernel| kernel.time.as_secs_f64() * 1e3).sum();
        profile.kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.time));
        profile.kernels.truncate(10);
        println!("{busy:.2} ms in kernels, of which the costliest are\n{profile}");
    }
    times.sort_by(f64::total_cmp);
    Ok((times[times.len() / 2], sum))
}

/// The fastest peer's name, milliseconds and checksum.
fn best_peer<'a>(lines: &'a str, name: &str) -> Option<(&'a str, f64, f64)> {
    let own = |line: &'a str| match Vec::from_iter(line.split('\t'))[..] {
        [peer, app, ms, sum] if app == name => Some((peer, ms.parse::<f64>().ok()?, sum.parse().ok()?)),
        _ => None,
    };
    lines.lines().filter_map(own).min_by(|a, b| a.1.total_cmp(&b.1))
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    const USAGE: &str = "usage: apps small|cpu|gpu BACKEND PEER_TIMES [--profile] [NAME..]";
    let (flags, arguments): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word == "--profile");
    let [size, backend, peer_times, chosen @ ..] = &arguments[..] else { return Err(USAGE.into()) };
    let size = Size(["small", "cpu", "gpu"].iter().position(|known| known == size).ok_or(USAGE)?);
    set_backend(backend.parse()?)?;
    let (device, peer_times) = (get_active_device()?, std::fs::read_to_string(peer_times)?);

    println!("| Application | Best peer, ms | {backend}, ms | Ratio |\n|---|--:|--:|--:|");
    let (mut logarithms, mut wrong) = (Vec::new(), Vec::new());
    for (at, (name, make)) in APPS.into_iter().chain(FORMS).enumerate() {
        if !chosen.is_empty() && !chosen.iter().any(|wanted| wanted == name) {
            continue;
        }
        let (peer, theirs, expected) = best_peer(&peer_times, name.trim_start_matches("nn::"))
            .ok_or_else(|| format!("no peer has a time for {name}"))?;
        let (ours, found) = measure(&device, make(size, &mut Data::default())?, !flags.is_empty())?;
        println!("| {name} | {theirs:.2} {peer} | {ours:.2} | {:.2}× |", theirs / ours);
        logarithms.extend((at < APPS.len()).then(|| (theirs / ours).ln()));
        let tolerance = if name.ends_with("f16") { 1e-2 } else { 1e-3 };
        let agrees = (found - expected).abs() <= tolerance * expected.abs();
        wrong.extend((!agrees).then(|| format!("{name} gives {found}, and PyTorch {expected}")));
        device.trim();
    }
    println!("\nGeometric mean: {:.2}×", (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp());
    if wrong.is_empty() { Ok(()) } else { Err(wrong.join("; ").into()) }
}
