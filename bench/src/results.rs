//! The figures of a run, as they are saved, and the ratios that follow from them.

use serde::{Deserialize, Serialize};

use crate::cases::{Group, Size};
use crate::programs::results::ProgramRace;

#[derive(Debug, Serialize, Deserialize)]
pub struct Results {
    /// The options of the run.
    pub arguments: Vec<String>,
    /// The processor, and the threads that it offers.
    pub host: String,
    pub races: Vec<Race>,
}

/// The backends and peers that ran on one kind of hardware, at one size.
#[derive(Debug, Serialize, Deserialize)]
pub struct Race {
    pub size: Size,
    pub backends: Vec<Entrant>,
    pub peers: Vec<Entrant>,
    /// Measured where the race is on the CPU.
    pub host_memory: Option<HostMemory>,
    pub rows: Vec<Row>,
    #[serde(default)]
    pub programs: ProgramRace,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entrant {
    pub name: String,
    /// A backend's device, or a peer's version.
    pub detail: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HostMemory {
    pub bytes: u64,
    pub copy_ms: f64,
    /// What the first touch of that many bytes adds.
    pub fresh_pages_ms: f64,
}

/// One case, with an outcome for each backend and peer of its race, in their order.
#[derive(Debug, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub group: Group,
    pub baseline: Option<String>,
    pub shape: Vec<usize>,
    /// The least traffic to memory, where that is the limit.
    pub bytes: Option<u64>,
    pub backends: Vec<Outcome>,
    pub peers: Vec<Outcome>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome<T = Timing> {
    Timed(T),
    /// A peer that was stopped at the limit.
    TooSlow(String),
    Skipped(String),
    Failed(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Timing {
    pub ms: f64,
    pub first_ms: f64,
    /// Only fusor reports these.
    pub counts: Option<Counts>,
}

/// What the first call did.
#[derive(Debug, Serialize, Deserialize)]
pub struct Counts {
    pub kernels: u64,
    /// Beyond the inputs.
    pub peak_bytes: u64,
    pub bytes_downloaded: u64,
}

/// A timing of either kind: a case's or a program's.
pub trait Median {
    fn median_ms(&self) -> f64;
}

impl Median for Timing {
    fn median_ms(&self) -> f64 {
        self.ms
    }
}

impl<T: Median> Outcome<T> {
    pub fn timing(&self) -> Option<&T> {
        match self {
            Self::Timed(timing) => Some(timing),
            _ => None,
        }
    }

    pub fn ms(&self) -> Option<f64> {
        self.timing().map(T::median_ms)
    }
}

impl Row {
    /// The time of the fastest peer.
    pub fn best_peer_ms(&self) -> Option<f64> {
        self.peers.iter().filter_map(Outcome::ms).reduce(f64::min)
    }

    /// The best peer's time over that of backend number `backend`.
    pub fn speedup(&self, backend: usize) -> Option<f64> {
        Some(self.best_peer_ms()? / self.backends[backend].ms()?)
    }

    /// In GB/s.
    pub fn bandwidth(&self, backend: usize) -> Option<f64> {
        Some(self.bytes? as f64 / self.backends[backend].ms()? / 1e6)
    }
}

/// A backend's standing over some workloads.
pub struct Standing<'a> {
    pub workloads: usize,
    pub geometric_mean: f64,
    pub worst: f64,
    pub worst_name: &'a str,
}

impl<'a> Standing<'a> {
    /// From each workload's ratio and name.
    pub fn of(speedups: impl Iterator<Item = (f64, &'a str)>) -> Option<Self> {
        let speedups: Vec<_> = speedups.collect();
        let &(worst, worst_name) = speedups.iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
        let mean = speedups.iter().map(|(speedup, _)| speedup.ln()).sum::<f64>() / speedups.len() as f64;
        Some(Self { workloads: speedups.len(), geometric_mean: mean.exp(), worst, worst_name })
    }
}

impl Race {
    pub fn group(&self, group: Group) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |row| row.group == group)
    }

    pub fn baseline(&self, row: &Row) -> Option<&Row> {
        self.rows.iter().find(|other| Some(&other.name) == row.baseline.as_ref())
    }

    /// The GB/s, read and written, of the fastest copy that anyone in the race made.
    pub fn copy_bandwidth(&self) -> Option<f64> {
        let row = self.group(Group::Copy).next()?;
        let times = row.backends.iter().chain(&row.peers).filter_map(Outcome::ms);
        let best = times.chain(self.host_memory.as_ref().map(|memory| memory.copy_ms)).reduce(f64::min)?;
        Some(row.bytes? as f64 / best / 1e6)
    }

    pub fn standing(&self, backend: usize) -> Option<Standing<'_>> {
        Standing::of(self.group(Group::Fused).filter_map(|row| Some((row.speedup(backend)?, &*row.name))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standing_is_against_the_best_peer_of_each_workload() {
        let timed = |ms| Outcome::Timed(Timing { ms, first_ms: ms, counts: None });
        let row = |name: &str, ours, peers| Row {
            name: name.into(),
            group: Group::Fused,
            baseline: None,
            shape: vec![1],
            bytes: None,
            backends: vec![timed(ours)],
            peers,
        };
        let rows = vec![
            row("won", 1.0, vec![timed(9.0), timed(8.0)]),
            row("lost", 2.0, vec![timed(1.0), Outcome::Failed(String::new())]),
        ];
        let race = Race {
            size: Size::Small,
            backends: vec![],
            peers: vec![],
            host_memory: None,
            rows,
            programs: ProgramRace::default(),
        };
        let standing = race.standing(0).unwrap();
        assert!((standing.geometric_mean - 2.0).abs() < 1e-12);
        assert_eq!((standing.worst, standing.worst_name), (0.5, "lost"));
    }
}
