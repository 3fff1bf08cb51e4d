//! Shares the jobs out among worker processes.

use std::collections::VecDeque;
use std::sync::Mutex;

use web_time::Instant;

use super::case::{Outcome, Stop, skip};
use super::job::{self, Job};
use super::options::Options;
use super::report::Report;
use super::target::{self, Target, Variant};
use super::worker::Worker;

/// Runs what the options select, and says whether all of it passed.
pub fn run(options: &Options) -> bool {
    if options.list {
        job::cases().filter(|(name, _)| options.selects(name)).for_each(|(name, _)| println!("{name}"));
        return true;
    }
    let (start, targets) = (Instant::now(), target::discover(options));
    let (alone, shared): (Vec<_>, Vec<_>) = targets
        .iter()
        .map(|target| job::select(options, target).into_iter().partition(|job| job.alone))
        .unzip();
    let total = alone.iter().chain(&shared).map(VecDeque::len).sum();
    let report = Report::new(options, &targets, total);
    for (queues, workers) in [(alone, 1), (shared, options.jobs)] {
        let runner =
            Runner { options, targets: &targets, report: &report, start, queues: Mutex::new(queues) };
        std::thread::scope(|scope| {
            for lane in 1..workers {
                let runner = &runner;
                scope.spawn(move || runner.drive(lane));
            }
            runner.drive(0);
        });
    }
    report.finish()
}

struct Runner<'a> {
    options: &'a Options,
    targets: &'a [Target],
    report: &'a Report<'a>,
    start: Instant,
    /// One for each target.
    queues: Mutex<Vec<VecDeque<Job>>>,
}

impl Runner<'_> {
    /// Empties each target's queue in turn. Lanes start apart, and meet where work is left.
    fn drive(&self, lane: usize) {
        let count = self.targets.len();
        for index in (0..count).map(|step| count - 1 - (lane + step) % count) {
            let mut worker = None;
            while let Some(job) = self.next_job(index) {
                let start = Instant::now();
                let outcome = self.run_job(&self.targets[index], &mut worker, &job);
                self.report.record(index, &job.name, outcome, start.elapsed());
            }
            let start = Instant::now();
            if let Some(outcome @ Err(_)) = worker.map(Worker::finish) {
                self.report.record(index, "exit", outcome, start.elapsed());
            }
        }
    }

    fn next_job(&self, target: usize) -> Option<Job> {
        self.queues.lock().unwrap()[target].pop_front()
    }

    fn run_job(&self, target: &Target, slot: &mut Option<Worker>, job: &Job) -> Outcome {
        if self.options.stop_after.is_some_and(|limit| self.start.elapsed() > limit) {
            return skip("out of time");
        }
        #[cfg(target_family = "wasm")]
        super::browser::unfit::check(&job.name, target.role.backend)?;
        let mut worker = match slot.take() {
            Some(worker) => worker,
            None => Worker::start(target.role, target.variant.environment())?,
        };
        let answer = worker.run(&job.name, self.options.timeout);
        // A failure may have left its process in any state, so the next job gets a new one.
        if !matches!(answer.outcome, Err(Stop::Failed(_))) {
            *slot = Some(worker);
        }
        answer.outcome?;
        if target.variant == Variant::Oclgrind && !answer.output.is_empty() {
            return Err(Stop::Failed(answer.output.join("\n")));
        }
        Ok(())
    }
}
