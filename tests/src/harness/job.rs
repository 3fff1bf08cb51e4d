//! What a worker is asked to run: a case, or some random programs.

use std::ops::Range;

use fusor::DeviceKind;

use super::case::{Case, Context, Outcome, fail};
use super::options::Options;
use super::target::{Target, Variant};
use crate::cases::GROUPS;
use crate::programs;

const PROGRAMS: &str = "programs::";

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
    let job = |(name, case): (String, &Case)| Job { name, alone: case.alone };
    // Compiling kernels takes nearly all the time on any device but the CPU.
    let (default, per_job) = match target.kind {
        _ if target.variant.is_nvrtc() => (40, 5),
        // The plain one runs each program by every engine.
        DeviceKind::Cpu if target.variant != Variant::Plain => {
            return cases().map(job).filter(|job| options.selects(&job.name)).collect();
        }
        DeviceKind::Cpu if target.role.quick => (200, 100),
        DeviceKind::Cpu => (1000, 100),
        DeviceKind::Software => (40, 5),
        _ => (200, 10),
    };
    let end = options.seed.saturating_add(options.programs.unwrap_or(default));
    let seeds = (options.seed..end).step_by(per_job as usize).map(|first| first..end.min(first + per_job));
    let programs = seeds.map(|seeds| Job { name: format!("{PROGRAMS}{seeds:?}"), alone: false });
    let cases = cases().map(job);
    // The simulator and a second NVRTC get only the cases that are there to reach every kernel.
    let affordable = |name: &str| {
        !matches!(target.variant, Variant::Oclgrind | Variant::Nvrtc12)
            || !options.filters.is_empty()
            || name.starts_with(PROGRAMS)
            || name.starts_with("layouts::")
    };
    cases.chain(programs).filter(|job| options.selects(&job.name) && affordable(&job.name)).collect()
}

pub fn run(context: &Context) -> Outcome {
    if let Some(seeds) = seeds_of(&context.job) {
        return programs::run_seeds(context, seeds);
    }
    match cases().find(|(name, _)| *name == context.job) {
        Some((_, case)) => (case.run)(context),
        None => fail(format_args!("there is no case {}", context.job)),
    }
}

fn seeds_of(name: &str) -> Option<Range<u64>> {
    let (first, end) = name.strip_prefix(PROGRAMS)?.split_once("..")?;
    Some(first.parse().ok()?..end.parse().ok()?)
}
