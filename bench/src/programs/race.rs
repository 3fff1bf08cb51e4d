//! Runs one program on every contestant, and holds their checksums against each other.

use std::time::Duration;

use fusor::prelude::*;

use super::catalogue::Program;
use super::results::{ProgramOutcome, ProgramRace, ProgramRow};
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

/// Times `program` on each device and each peer, with a pause of `rest` after each.
pub fn run(
    program: &Program,
    size: Size,
    devices: &[&Device],
    rivals: &mut Rivals<'_>,
    rest: Duration,
) -> ProgramRow {
    let timed = devices.iter().map(|device| timing::time(device, program, size));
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
            for (device, outcome) in devices.iter().zip(&mut backends) {
                let found = timing::checksum_on(device, program, Size::Small);
                if let Err(reason) = found.and_then(|found| stored.check(program, found)) {
                    *outcome = Outcome::Failed(format!("at the small size: {reason}"));
                }
            }
            return row(program, size, format!("{}, at the small size only", stored.source), backends, peers);
        }
        None => Reference {
            source: "fusor cpu".into(),
            checksum: timing::checksum_on(&Device::cpu(), program, size),
        },
    };
    for outcome in backends.iter_mut().chain(&mut peers) {
        if let Some(Err(reason)) = outcome.timing().map(|timing| reference.check(program, timing.checksum)) {
            *outcome = Outcome::Failed(reason);
        }
    }
    row(program, size, reference.source, backends, peers)
}

fn row(
    program: &Program,
    size: Size,
    checked_against: String,
    backends: Vec<ProgramOutcome>,
    peers: Vec<ProgramOutcome>,
) -> ProgramRow {
    let (job, origin, is_tiny) = (program.job(size), program.origin, program.is_tiny);
    ProgramRow { job, origin, is_tiny, checked_against, backends, peers }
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
    use crate::programs::catalogue::PROGRAMS;
    use crate::programs::results::ProgramTiming;

    #[test]
    fn a_wrong_answer_is_a_failure_and_not_a_time() {
        let program = &PROGRAMS[0];
        let timed = |ms, error: f64| {
            let checksum = program.small_checksum * (1.0 + error);
            Outcome::Timed(ProgramTiming { ms, first_ms: ms, checksum, first_work: None, last_work: None })
        };
        // At the small size the reference is stored, and at the others it is the peers' median.
        for size in [Size::Small, Size::Gpu] {
            let outcomes = vec![timed(1.0, 1e-3), timed(2.0, 1e-6), timed(3.0, 0.0)];
            let saved = ProgramRace {
                peers: vec![Entrant { name: "peer".into(), detail: String::new() }; 3],
                peer_times_from: None,
                rows: vec![row(program, size, String::new(), vec![], outcomes)],
            };
            let row = run(program, size, &[], &mut Rivals::Saved(&saved), Duration::ZERO);
            assert_eq!(row.peers.iter().map(Outcome::ms).collect::<Vec<_>>(), [None, Some(2.0), Some(3.0)]);
        }
    }
}
