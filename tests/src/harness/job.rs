//! What a worker is asked to run: a case, or some random programs.

use std::ops::Range;

use fusor::DeviceKind;

use super::case::{Case, Context, Outcome, fail};
use super::options::Options;
use super::target::{Target, Variant};
use crate::cases::GROUPS;
use crate::programs::{self, Family};

const PROGRAMS: &str = Family::ALL[0].0;
const CHAINED: &str = Family::ALL[2].0;
const SAMPLE: &[&str] = &[PROGRAMS, CHAINED, "layouts::"];
/// With the cases that meet its limits and its want of dtypes.
const WEBGPU_SAMPLE: &[&str] =
    &[PROGRAMS, CHAINED, "layouts::", "sweeps::", "pitfalls::", "errors::", "counts::", "wide_integers::"];
/// With the cases of what a browser does in another way: transfers, waits and failures.
const BROWSER_SAMPLE: &[&str] = &[
    PROGRAMS,
    CHAINED,
    "layouts::",
    "browser::",
    "bytes::",
    "transfers::",
    "placement::",
    "faults::",
    "user_kernels::",
    "errors::",
    "arrays::",
    "indexing::",
    "maths::",
    "display::",
    "pitfalls::",
];
/// The cases of special values and of functions, in the one float type that Metal has.
const FAST_MATHS_SAMPLE: &[&str] =
    &[PROGRAMS, "fast_maths::", "sweeps::unary_f32", "sweeps::binary_f32", "accuracy::of_f32"];
/// Cases about processes and devices, which bring NVRTC no kernel of their own, and those that try
/// hundreds of shapes on the CPU alone.
const NOT_FOR_NVRTC: &[&str] = &[
    "load::",
    "chains::",
    "threads::",
    "faults::",
    "process::",
    "transfers::",
    "disk_cache::",
    "discovery::",
    "cuda_setup::",
    "dist::halos",
    "derivatives::of_",
    "signal::the_methods_agree_at_every_small_length",
    "factorisations::large_and_deficient_matrices_multiply_back",
];

pub struct Job {
    pub name: String,
    pub alone: bool,
}

pub fn cases() -> impl Iterator<Item = (String, &'static Case)> {
    GROUPS
        .iter()
        .flat_map(|(group, cases)| cases.iter().map(move |case| (format!("{group}::{}", case.name), case)))
}

/// The jobs that the options select for `target`.
pub fn select(options: &Options, target: &Target) -> Vec<Job> {
    if target.name.is_err() {
        return Vec::new();
    }
    // Compiling kernels takes nearly all the time on any device but the CPU.
    let (default, per_job) = match target.kind {
        _ if target.is_sampled => (10, 5),
        _ if target.variant.is_nvrtc() => (20, 5),
        DeviceKind::Cpu if target.role.quick => (200, 100),
        DeviceKind::Cpu => (500, 100),
        DeviceKind::Software => (20, 5),
        _ => (200, 10),
    };
    let jobs = |(prefix, family): (&'static str, Family)| {
        let default = if family == Family::Plain { default } else { default / 2 };
        let end = options.seed.saturating_add(options.programs.unwrap_or(default));
        let seeds =
            (options.seed..end).step_by(per_job as usize).map(move |first| first..end.min(first + per_job));
        seeds.map(move |seeds| Job { name: format!("{prefix}{seeds:?}"), alone: false })
    };
    let runs_chains = !target.variant.is_nvrtc();
    let programs =
        Family::ALL.into_iter().filter(|own| runs_chains || own.1 != Family::Chained).flat_map(jobs);
    let cases = cases().map(|(name, case)| Job { name, alone: case.alone });
    let sample = match target.variant {
        Variant::Plain => BROWSER_SAMPLE,
        Variant::WebGpu => WEBGPU_SAMPLE,
        Variant::FastMaths => FAST_MATHS_SAMPLE,
        _ => SAMPLE,
    };
    let affordable = |name: &str| {
        let is_in = |groups: &[&str]| groups.iter().any(|group| name.starts_with(group));
        (!target.is_sampled || is_in(sample)) && !(target.variant.is_nvrtc() && is_in(NOT_FOR_NVRTC))
    };
    cases.chain(programs).filter(|job| options.selects(&job.name) && affordable(&job.name)).collect()
}

pub fn run(context: &Context) -> Outcome {
    for (prefix, family) in Family::ALL {
        if let Some(seeds) = context.job.strip_prefix(prefix).and_then(seeds_of) {
            let run = || programs::run_seeds(context, family, seeds);
            return if family == Family::Chained { super::tiles::prepared(context, run) } else { run() };
        }
    }
    match cases().find(|(name, _)| *name == context.job) {
        Some((_, case)) => (case.run)(context),
        None => fail(format_args!("there is no case {}", context.job)),
    }
}

fn seeds_of(name: &str) -> Option<Range<u64>> {
    let (first, end) = name.split_once("..")?;
    Some(first.parse().ok()?..end.parse().ok()?)
}
