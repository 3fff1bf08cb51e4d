//! Runs one program on every contestant, and holds their checksums against each other.

use std::time::Duration;

use fusor::prelude::*;

use super::catalogue::Program;
use super::forms::Form;
use super::results::{LEFT_OUT, ProgramOutcome, ProgramRace, ProgramRow};
use super::timing;
use crate::cases::Size;
use crate::peers::Peer;
use crate::results::{Entrant, Outcome};

/// Where the peers' outcomes come from.
pub enum Rivals<'a> {
    Live(Vec<&'a mut Peer>),
    Saved(&'a ProgramRace),
}

impl Rivals<'_> {
    /// A race against these, with no rows yet.
    pub fn empty_race(&self) -> ProgramRace {
        let peer_times_from = match self {
            Self::Live(_) => None,
            Self::Saved(race) => race.peer_times_from.clone(),
        };
        ProgramRace { peers: self.entrants(), peer_times_from, rows: Vec::new() }
    }

    fn entrants(&self) -> Vec<Entrant> {
        match self {
            Self::Live(peers) => peers.iter().map(|peer| peer.entrant()).collect(),
            Self::Saved(race) => race.peers.clone(),
        }
    }

    fn outcomes(&mut self, program: &Program, size: Size, rest: Duration) -> Vec<ProgramOutcome> {
        let job = program.job(size);
        match self {
            Self::Live(peers) => peers
                .iter_mut()
                .map(|peer| peer.run_program(&job))
                .inspect(|_| std::thread::sleep(rest))
                .collect(),
            Self::Saved(race) => match race.rows.iter().find(|row| row.job == job) {
                Some(row) => row.peers.clone(),
                None => {
                    vec![Outcome::Skipped("the saved run lacks it at these sizes".into()); race.peers.len()]
                }
            },
        }
    }
}

/// Times `forms` of `program` on each device, and then each peer, with a pause of `rest` after each.
pub fn run(
    program: &Program,
    size: Size,
    forms: &[Form],
    devices: &[&Device],
    rivals: &mut Rivals<'_>,
    rest: Duration,
) -> ProgramRow {
    let timed = devices.iter().map(|device| timing::time(device, program, size, forms));
    let mut backends: Vec<_> = timed.inspect(|_| std::thread::sleep(rest)).collect();
    let mut peers = rivals.outcomes(program, size, rest);

    let witnesses = rivals.entrants().into_iter().zip(&peers);
    let witnesses = witnesses.filter_map(|(peer, outcome)| Some((peer.name, outcome.timing()?.checksum)));
    let reference = match middle(witnesses.collect()) {
        _ if size == Size::Small => Reference::stored(program),
        Some((source, checksum)) => Reference { source, checksum: Ok(checksum) },
        None if devices.iter().all(|device| device.is_cpu()) => {
            // The CPU backend cannot vouch for itself, so it is checked where the answer is known.
            let stored = Reference::stored(program);
            for (device, outcomes) in devices.iter().zip(&mut backends) {
                let checksums = timing::checksums_on(device, program, Size::Small, forms);
                for (outcome, found) in outcomes.iter_mut().zip(checksums) {
                    if let Err(reason) = found.and_then(|found| stored.check(program, found)) {
                        *outcome = Outcome::Failed(format!("at the small size: {reason}"));
                    }
                }
            }
            let source = format!("{}, at the small size only", stored.source);
            return row(program, size, source, forms, &backends, peers);
        }
        // The plain form vouches for both, so that a fault of the loops on every backend still shows.
        None => Reference {
            source: "fusor cpu".into(),
            checksum: timing::checksums_on(&Device::cpu(), program, size, &[Form::Plain]).remove(0),
        },
    };
    for outcome in backends.iter_mut().flatten().chain(&mut peers) {
        if let Some(Err(reason)) = outcome.timing().map(|timing| reference.check(program, timing.checksum)) {
            *outcome = Outcome::Failed(reason);
        }
    }
    row(program, size, reference.source, forms, &backends, peers)
}

/// Each of `timed` is a backend's outcomes in `forms`.
fn row(
    program: &Program,
    size: Size,
    checked_against: String,
    forms: &[Form],
    timed: &[Vec<ProgramOutcome>],
    peers: Vec<ProgramOutcome>,
) -> ProgramRow {
    let (job, origin, is_tiny) = (program.job(size), program.origin, program.is_tiny);
    let [backends, compiled] = Form::ALL.map(|form| match forms.iter().position(|&ran| ran == form) {
        Some(at) => timed.iter().map(|outcomes| outcomes[at].clone()).collect(),
        None => vec![Outcome::Skipped(LEFT_OUT.into()); timed.len()],
    });
    ProgramRow { job, origin, is_tiny, checked_against, backends, compiled, peers }
}

/// The peer with the median checksum, so that one wrong peer of three or more fails alone.
fn middle(mut checksums: Vec<(String, f64)>) -> Option<(String, f64)> {
    checksums.sort_by(|a, b| a.1.total_cmp(&b.1));
    checksums.get(checksums.len() / 2).cloned()
}

/// The checksum that is taken to be right.
struct Reference {
    source: String,
    checksum: Result<f64, String>,
}

impl Reference {
    fn stored(program: &Program) -> Self {
        Self { source: "stored numpy".into(), checksum: Ok(program.small_checksum) }
    }

    fn check(&self, program: &Program, found: f64) -> Result<(), String> {
        match &self.checksum {
            Ok(wanted) if program.agrees(found, *wanted) => Ok(()),
            Ok(wanted) => Err(format!("its checksum is {found}, and that of {} is {wanted}", self.source)),
            Err(reason) => Err(format!("it cannot be checked, since {} failed: {reason}", self.source)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::programs::catalogue::{PROGRAMS, SetUp};
    use crate::programs::forms::Runs;
    use crate::programs::results::ProgramTiming;

    #[test]
    fn a_wrong_answer_is_a_failure_and_not_a_time() {
        let program = &PROGRAMS[0];
        let timed = |ms, error: f64| {
            let checksum = program.small_checksum * (1.0 + error);
            Outcome::Timed(ProgramTiming {
                ms,
                first_ms: ms,
                checksum,
                peak_bytes: None,
                first_work: None,
                last_work: None,
            })
        };
        // At the small size the reference is stored, and at the others it is the peers' median.
        for size in [Size::Small, Size::Gpu] {
            let outcomes = vec![timed(1.0, 1e-3), timed(2.0, 1e-6), timed(3.0, 0.0)];
            let saved = ProgramRace {
                peers: vec![Entrant { name: "peer".into(), detail: String::new() }; 3],
                peer_times_from: None,
                rows: vec![row(program, size, String::new(), &Form::ALL, &[], outcomes)],
            };
            let row = run(program, size, &Form::ALL, &[], &mut Rivals::Saved(&saved), Duration::ZERO);
            assert_eq!(row.peers.iter().map(Outcome::ms).collect::<Vec<_>>(), [None, Some(2.0), Some(3.0)]);
        }
    }

    #[test]
    fn each_form_is_run_and_checked_alone() {
        let mut program = PROGRAMS[0];
        program.small_checksum = 1.0;
        program.set_up =
            SetUp::F32(|_| Ok(Runs::new(|| Ok(vec![Array::ones([1])?]), || Ok(vec![Array::zeros([1])?]))));
        let race = |size, forms: &[Form]| {
            run(&program, size, forms, &[&Device::cpu()], &mut Rivals::Live(vec![]), Duration::ZERO)
        };
        for size in [Size::Small, Size::Cpu] {
            let both = race(size, &Form::ALL);
            assert!(matches!(
                (&both.backends[0], &both.compiled[0]),
                (Outcome::Timed(_), Outcome::Failed(_))
            ));
            let one = race(size, &[Form::Compiled]);
            assert!(matches!(
                (&one.backends[0], &one.compiled[0]),
                (Outcome::Skipped(_), Outcome::Failed(_))
            ));
        }
    }

    #[test]
    fn a_row_saved_without_the_compiled_form_loads() {
        let timed = [vec![Outcome::Failed(String::new()); 2]];
        let row = row(&PROGRAMS[0], Size::Small, String::new(), &Form::ALL, &timed, vec![]);
        let mut saved = serde_json::to_value(row).unwrap();
        saved.as_object_mut().unwrap().remove("compiled").unwrap();
        let row: ProgramRow = serde_json::from_value(saved).unwrap();
        assert_eq!(Form::ALL.map(|form| row.outcome(form, 0).is_some()), [true, false]);
    }
}
