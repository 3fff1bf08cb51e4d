//! The peers' times on the programs, taken from an earlier run so that fusor can run alone.

use std::path::Path;

use crate::cases::Size;
use crate::programs::results::ProgramRace;
use crate::results::{Entrant, Results};
use crate::{Fallible, report};

pub struct PeerTimes {
    file: String,
    results: Results,
}

impl PeerTimes {
    /// Reads `file`, for a run that writes to the folder `out`.
    pub fn load(file: &Path, out: &Path) -> Fallible<Self> {
        let results = report::load(file)?;
        if out.join(report::FIGURES).canonicalize().ok() == Some(file.canonicalize()?) {
            return Err(format!("this run would overwrite {}; name another --out", file.display()).into());
        }
        Ok(Self { file: file.display().to_string(), results })
    }

    /// The race with peers at `size` on the device of one of `backends`. A race on the CPU names its
    /// `host`, since the number of threads matters there.
    pub fn find(&self, size: Size, backends: &[Entrant], host: Option<&str>) -> Fallible<ProgramRace> {
        let shares_a_device =
            |theirs: &[Entrant]| theirs.iter().any(|a| backends.iter().any(|b| a.detail == b.detail));
        let race = self.results.races.iter().find(|race| {
            race.size == size && shares_a_device(&race.backends) && !race.programs.peers.is_empty()
        });
        let Some(race) = race.filter(|_| host.is_none_or(|host| host == self.results.host)) else {
            let hardware = host.unwrap_or(&backends[0].detail);
            return Err(
                format!("{} has no peers' times for programs of this size on {hardware}", self.file).into()
            );
        };
        let mut programs = race.programs.clone();
        programs.peer_times_from.get_or_insert_with(|| self.file.clone());
        Ok(programs)
    }
}
