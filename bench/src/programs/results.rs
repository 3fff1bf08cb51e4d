//! The figures of a race of programs, as they are saved, and the ratios that follow from them.

use serde::{Deserialize, Serialize};

use super::catalogue::Origin;
use crate::protocol::ProgramJob;
use crate::results::{Entrant, Median, Outcome};

pub type ProgramOutcome = Outcome<ProgramTiming>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProgramRace {
    pub peers: Vec<Entrant>,
    /// The file that the peers' times come from, unless they were measured in this run.
    pub peer_times_from: Option<String>,
    pub rows: Vec<ProgramRow>,
}

/// One program, with an outcome for each backend and peer of its race, in their order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProgramRow {
    pub job: ProgramJob,
    pub origin: Origin,
    pub is_tiny: bool,
    /// Whose checksum the others were held against.
    pub checked_against: String,
    pub backends: Vec<ProgramOutcome>,
    pub peers: Vec<ProgramOutcome>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProgramTiming {
    pub ms: f64,
    pub first_ms: f64,
    pub checksum: f64,
    /// Only fusor reports its work.
    pub first_work: Option<Work>,
    pub last_work: Option<Work>,
}

impl Median for ProgramTiming {
    fn median_ms(&self) -> f64 {
        self.ms
    }
}

/// What one run did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    pub kernels_launched: u64,
    pub plans_made: u64,
    pub kernels_compiled: u64,
    /// Beyond the inputs.
    pub peak_bytes: u64,
}

impl ProgramRow {
    /// The best peer's time over that of backend number `backend`.
    pub fn speedup(&self, backend: usize) -> Option<f64> {
        Some(self.peers.iter().filter_map(Outcome::ms).reduce(f64::min)? / self.backends[backend].ms()?)
    }

    /// The time of peer number `peer` over that of backend number `backend`.
    pub fn speedup_over(&self, peer: usize, backend: usize) -> Option<f64> {
        Some(self.peers[peer].ms()? / self.backends[backend].ms()?)
    }
}
