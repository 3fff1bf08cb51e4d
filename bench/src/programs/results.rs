//! The figures of a race of programs, as they are saved, and the ratios that follow from them.

use serde::{Deserialize, Serialize};

use super::catalogue::{Origin, RECURRENCES};
use super::forms::Form;
use crate::protocol::ProgramJob;
use crate::results::{Entrant, Median, Outcome};

pub type ProgramOutcome = Outcome<ProgramTiming>;

/// Why a form is skipped when `--form` names the other.
pub const LEFT_OUT: &str = "--form left it out";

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
    /// In the plain form.
    pub backends: Vec<ProgramOutcome>,
    /// The same backends in the compiled form. Older files have none.
    #[serde(default)]
    pub compiled: Vec<ProgramOutcome>,
    pub peers: Vec<ProgramOutcome>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProgramTiming {
    pub ms: f64,
    pub first_ms: f64,
    pub checksum: f64,
    /// Beyond the inputs, from fusor, and from PyTorch for the gradients.
    pub peak_bytes: Option<u64>,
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
    pub fn is_recurrence(&self) -> bool {
        RECURRENCES.contains(&&*self.job.name)
    }

    /// That of backend number `backend` in `form`, unless the run left that form out.
    pub fn outcome(&self, form: Form, backend: usize) -> Option<&ProgramOutcome> {
        let outcomes = match form {
            Form::Plain => &self.backends,
            Form::Compiled => &self.compiled,
        };
        outcomes.get(backend).filter(|it| !matches!(it, Outcome::Skipped(reason) if reason == LEFT_OUT))
    }

    /// The best peer's time over that of backend number `backend` in `form`.
    pub fn speedup(&self, form: Form, backend: usize) -> Option<f64> {
        Some(
            self.peers.iter().filter_map(Outcome::ms).reduce(f64::min)?
                / self.outcome(form, backend)?.ms()?,
        )
    }

    /// The time of peer number `peer` over that of backend number `backend` in `form`.
    pub fn speedup_over(&self, peer: usize, form: Form, backend: usize) -> Option<f64> {
        Some(self.peers[peer].ms()? / self.outcome(form, backend)?.ms()?)
    }
}
