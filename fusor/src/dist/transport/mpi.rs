//! Ranks as MPI processes.

use std::thread;
use std::time::{Duration, Instant};

use fusor_core::error;
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::request::{Request, Scope};
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};

use super::{Ballot, Transport, fingerprint};
use crate::Result;

/// MPI counts in `i32`, so messages go in parts. One this small arrives within [`POLL`].
const CHUNK_BYTES: usize = 2 << 20;
/// How long a rank polls before it starts to sleep, and the longest that it then sleeps at a time.
const POLL: Duration = Duration::from_millis(1);

/// Dropping it finalises MPI.
pub(in crate::dist) struct Mpi {
    world: SimpleCommunicator,
    _universe: Universe,
}

impl Mpi {
    pub fn start() -> Result<Self> {
        // The CPU backend has threads of its own, though only this one calls MPI.
        let (universe, threading) = mpi::initialize_with_threading(Threading::Funneled).ok_or_else(|| {
            error::invalid("World::mpi", "MPI can start only once in a process; keep the first `World`")
        })?;
        if threading < Threading::Funneled {
            return Err(error::invalid(
                "World::mpi",
                "this MPI allows no threads; use one with MPI_THREAD_FUNNELED",
            ));
        }
        Ok(Self { world: universe.world(), _universe: universe })
    }

    pub fn rank(&self) -> usize {
        self.world.rank() as usize
    }

    pub fn size(&self) -> usize {
        self.world.size() as usize
    }

    /// This rank's place among those of its machine, and how many of them are bound to its cores.
    pub fn neighbourhood(&self) -> (usize, usize) {
        let node = self.world.split_shared(self.world.rank());
        // Where the system does not tell, all ranks count as sharing.
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let cores = status.lines().find(|line| line.starts_with("Cpus_allowed")).unwrap_or_default();
        let sharers = node.split_by_color(Color::with_value(fingerprint(cores) as i32 & i32::MAX));
        (node.rank() as usize, sharers.map_or(1, |sharers| sharers.size() as usize))
    }
}

/// MPI's own waits spin for as long as they last, on cores that the slowest rank could use.
fn wait<'a, D: ?Sized, S: Scope<'a>>(mut request: Request<'a, D, S>) {
    let start = Instant::now();
    while let Err(unfinished) = request.test() {
        request = unfinished;
        let waited = start.elapsed();
        if waited > POLL {
            // Oversleeping adds only a few percent to the wait.
            thread::sleep((waited / 64).min(POLL));
        } else if waited > POLL / 32 {
            thread::yield_now();
        }
    }
}

impl Transport for Mpi {
    fn greatest(&self, ballot: Ballot) -> Result<Ballot> {
        let mut result = Ballot::default();
        mpi::request::scope(|scope| {
            wait(self.world.immediate_all_reduce_into(
                scope,
                &ballot[..],
                &mut result[..],
                SystemOperation::max(),
            ));
        });
        Ok(result)
    }

    fn exchange(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        mpi::request::scope(|scope| {
            let mut pending = Vec::new();
            for (from, target) in receives {
                let from = self.world.process_at_rank(*from as i32);
                pending.extend(
                    target.chunks_mut(CHUNK_BYTES).map(|part| from.immediate_receive_into(scope, part)),
                );
            }
            for &(to, bytes) in sends {
                let to = self.world.process_at_rank(to as i32);
                pending.extend(bytes.chunks(CHUNK_BYTES).map(|part| to.immediate_send(scope, part)));
            }
            meanwhile();
            pending.into_iter().for_each(wait);
        });
        Ok(())
    }

    fn abort(&self) {
        self.world.abort(101)
    }
}
