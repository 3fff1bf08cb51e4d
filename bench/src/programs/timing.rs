//! fusor's side of the race of programs: runs one on a device, and times and counts what it does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use fusor::prelude::*;

use super::catalogue::{Program, SetUp};
use super::forms::{Form, Run, Runs};
use super::results::{ProgramOutcome, ProgramTiming, Work};
use crate::cases::Size;
use crate::results::Outcome;

/// A program is repeated for this long, within [`REPEATS`]. `peers/peers.py` does the same.
const BUDGET_MS: f64 = 300.0;
const REPEATS: std::ops::Range<usize> = 2..50;

/// Times each of `forms` of `program` on `device`. The checksums are left for the caller to judge.
pub fn time(device: &Device, program: &Program, size: Size, forms: &[Form]) -> Vec<ProgramOutcome> {
    if program.is_f64() && !device.supports(DType::F64) {
        return vec![Outcome::Skipped("the device has no f64".into()); forms.len()];
    }
    let timed = match program.set_up {
        SetUp::F32(set_up) => each_form(device, forms, || set_up(program.sizes(size)), repeat),
        SetUp::F64(set_up) => each_form(device, forms, || set_up(program.sizes(size)), repeat),
    };
    let outcome = |timed: Result<(ProgramTiming, f64), String>| match timed {
        // Later runs reuse what the first one planned, so either can be wrong alone.
        Ok((timing, first)) if !program.agrees(first, timing.checksum) => Outcome::Failed(format!(
            "the first run's checksum is {first}, and the last's {}",
            timing.checksum
        )),
        Ok((timing, _)) => Outcome::Timed(timing),
        Err(reason) => Outcome::Failed(reason),
    };
    timed.into_iter().map(outcome).collect()
}

/// The checksum of a single run of each of `forms`.
pub fn checksums_on(
    device: &Device,
    program: &Program,
    size: Size,
    forms: &[Form],
) -> Vec<Result<f64, String>> {
    fn single<T: Element + Into<f64>>(device: &Device, run: &Run<T>) -> Result<f64> {
        checksum(&once(device, run)?.results)
    }
    match program.set_up {
        SetUp::F32(set_up) => each_form(device, forms, || set_up(program.sizes(size)), single),
        SetUp::F64(set_up) => each_form(device, forms, || set_up(program.sizes(size)), single),
    }
}

/// The profile of a second run of each of `forms`, or why there is none.
pub fn profiles(device: &Device, program: &Program, size: Size, forms: &[Form]) -> Vec<String> {
    fn second<T: Element>(device: &Device, run: &Run<T>) -> Result<String> {
        once(device, run)?;
        let (sample, profile) = device.profile(|| once(device, run));
        sample.map(|_| profile.to_string())
    }
    let tables = match program.set_up {
        SetUp::F32(set_up) => each_form(device, forms, || set_up(program.sizes(size)), second),
        SetUp::F64(set_up) => each_form(device, forms, || set_up(program.sizes(size)), second),
    };
    tables.into_iter().map(|table| table.unwrap_or_else(|reason| reason)).collect()
}

/// Sets up once, and does `work` on each of `forms`. Each is guarded apart, so that one can fail alone.
fn each_form<T: Element, R>(
    device: &Device,
    forms: &[Form],
    set_up: impl FnOnce() -> Result<Runs<T>>,
    work: fn(&Device, &Run<T>) -> Result<R>,
) -> Vec<Result<R, String>> {
    let outcomes = guarded(device, || {
        let runs = set_up()?;
        Ok(forms.iter().map(|&form| guarded(device, || work(device, runs.of(form)))).collect())
    });
    outcomes.unwrap_or_else(|reason| forms.iter().map(|_| Err(reason.clone())).collect())
}

/// Operators panic where methods return an error, and neither may end the race.
fn guarded<R>(device: &Device, work: impl FnOnce() -> Result<R>) -> Result<R, String> {
    let outcome = catch_unwind(AssertUnwindSafe(|| with_device(device, work)));
    device.trim();
    match outcome {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(panic) => Err(panic.downcast::<String>().map_or("it panicked".into(), |message| *message)),
    }
}

struct Sample<T: Element> {
    results: Vec<Array<T>>,
    ms: f64,
    work: Work,
}

fn once<T: Element>(device: &Device, run: &Run<T>) -> Result<Sample<T>> {
    device.sync()?;
    device.reset_peak();
    let (before, start) = (device.stats(), Instant::now());
    let results = run()?;
    device.resolve_batch(&results.iter().map(|a| a as &dyn AnyArray).collect::<Vec<_>>())?;
    device.sync()?;
    let ms = start.elapsed().as_secs_f64() * 1e3;
    let after = device.stats();
    let work = Work {
        kernels_launched: after.kernels_launched - before.kernels_launched,
        plans_made: after.plans_made - before.plans_made,
        kernels_compiled: after.kernels_compiled - before.kernels_compiled,
        peak_bytes: after.bytes_peak.saturating_sub(before.bytes_live),
    };
    Ok(Sample { results, ms, work })
}

/// Also returns the first run's checksum.
fn repeat<T: Element + Into<f64>>(device: &Device, run: &Run<T>) -> Result<(ProgramTiming, f64)> {
    let first = once(device, run)?;
    let first_checksum = checksum(&first.results)?;
    drop(first.results);
    let mut times = Vec::new();
    let last = loop {
        let sample = once(device, run)?;
        times.push(sample.ms);
        if times.len() == REPEATS.end
            || (times.len() >= REPEATS.start && times.iter().sum::<f64>() >= BUDGET_MS)
        {
            break sample;
        }
    };
    times.sort_by(f64::total_cmp);
    let timing = ProgramTiming {
        ms: (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2.0,
        first_ms: first.ms,
        checksum: checksum(&last.results)?,
        peak_bytes: Some(last.work.peak_bytes),
        first_work: Some(first.work),
        last_work: Some(last.work),
    };
    Ok((timing, first_checksum))
}

/// The sum over the results of the mean magnitude, weighted by position.
fn checksum<T: Element + Into<f64>>(results: &[Array<T>]) -> Result<f64> {
    let mut total = 0.0;
    for result in results {
        let magnitudes = result.to_vec()?.into_iter().map(|x| f64::abs(x.into()));
        let weighted = magnitudes.enumerate().map(|(i, x)| x * (1 + i % 7) as f64);
        total += weighted.sum::<f64>() / result.len() as f64;
    }
    Ok(total)
}
