//! Progress, failures as they come, and the final table.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use web_time::Instant;

use super::case::{Outcome, Stop};
use super::options::Options;
use super::target::{Absence, Target, Variant};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Clone, Default)]
struct Tally {
    passed: usize,
    failed: Vec<String>,
    /// How many for each reason.
    skipped: BTreeMap<String, usize>,
    time: Duration,
}

struct State {
    tallies: Vec<Tally>,
    done: usize,
    last_progress: Instant,
}

pub struct Report<'a> {
    options: &'a Options,
    targets: &'a [Target],
    total: usize,
    state: Mutex<State>,
}

impl<'a> Report<'a> {
    pub fn new(options: &'a Options, targets: &'a [Target], total: usize) -> Self {
        println!("running {total} cases in {} processes", options.jobs);
        let tallies = vec![Tally::default(); targets.len()];
        Self {
            options,
            targets,
            total,
            state: Mutex::new(State { tallies, done: 0, last_progress: Instant::now() }),
        }
    }

    pub fn record(&self, index: usize, name: &str, outcome: Outcome, time: Duration) {
        let mut state = self.state.lock().unwrap();
        let (target, tally) = (&self.targets[index], &mut state.tallies[index]);
        tally.time += time;
        let verdict = match outcome {
            Ok(()) => {
                tally.passed += 1;
                "passed"
            }
            Err(Stop::Skipped(reason)) => {
                *tally.skipped.entry(reason).or_default() += 1;
                "skipped"
            }
            Err(Stop::Failed(message)) => {
                println!("FAILED {name} on {target}\n    {}", message.replace('\n', "\n    "));
                tally.failed.push(name.into());
                "failed"
            }
        };
        state.done += 1;
        if self.options.verbose {
            println!("{:7.2} s {verdict:7} {target:18} {name}", time.as_secs_f64());
        } else if state.last_progress.elapsed() >= PROGRESS_INTERVAL {
            println!("{} of {} done", state.done, self.total);
            state.last_progress = Instant::now();
        }
    }

    /// Prints the table, and says whether the run passed.
    pub fn finish(self) -> bool {
        let tallies = self.state.into_inner().unwrap().tallies;
        let (mut passed, mut failed, mut skipped) = (0, 0, 0);
        println!(
            "\n{:18} {:7} {:>6} {:>6} {:>7} {:>7}  name",
            "device", "result", "passed", "failed", "skipped", "time"
        );
        for (target, tally) in self.targets.iter().zip(&tallies) {
            let name = match &target.name {
                Ok(name) => name,
                Err(Absence::Twin(id)) => {
                    println!("{target:18} skipped the same model as {}:{id}", target.role.backend);
                    continue;
                }
                Err(Absence::Missing(reason)) => {
                    let required = target.variant == Variant::Plain
                        && self.options.required.contains(&target.role.backend)
                        || target.variant.is_nvrtc() && self.options.require_nvrtc;
                    println!("{target:18} {:7} {reason}", if required { "FAILED" } else { "skipped" });
                    *if required { &mut failed } else { &mut skipped } += 1;
                    continue;
                }
            };
            let skips: usize = tally.skipped.values().sum();
            let result = match (tally.failed.len(), tally.passed) {
                (0, 0) => "skipped",
                (0, _) => "passed",
                _ => "FAILED",
            };
            let (failures, seconds) = (tally.failed.len(), tally.time.as_secs_f64());
            println!(
                "{target:18} {result:7} {:6} {failures:6} {skips:7} {seconds:5.0} s  {name}",
                tally.passed
            );
            if target.is_sampled {
                println!("    a sample of the cases; `--variant {}` runs all", target.variant.name());
            }
            if skips > 0 {
                let reasons: Vec<_> =
                    tally.skipped.iter().map(|(reason, n)| format!("{reason} ({n})")).collect();
                println!("    skipped: {}", reasons.join(", "));
            }
            if failures > 0 {
                println!("    failed: {}", tally.failed.join(", "));
            }
            (passed, failed, skipped) = (passed + tally.passed, failed + failures, skipped + skips);
        }
        println!("\n{passed} passed, {failed} failed, {skipped} skipped");
        if passed + failed + skipped == 0 {
            println!("no device and case match the options");
            return false;
        }
        failed == 0
    }
}
