//! Ranks as MPI processes.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use fusor_core::error;
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::{Universe, is_finalized, threading_support};
use mpi::request::{Request, Scope};
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};

use super::{Ballot, Transport, farewell, fingerprint};
use crate::{Error, Result};

/// MPI counts in `i32`, so messages go in parts. One this small arrives within [`POLL`].
const CHUNK_BYTES: usize = 2 << 20;
/// How long a rank polls before it starts to sleep, and the longest that it then sleeps at a time.
const POLL: Duration = Duration::from_millis(1);

/// Whether there is an [`Mpi`]. A second could outlive the one that finalises MPI.
static IS_JOINED: AtomicBool = AtomicBool::new(false);

pub(in crate::dist) struct Mpi {
    /// A duplicate of `MPI_COMM_WORLD`, so that the program's own messages never meet these.
    world: ManuallyDrop<SimpleCommunicator>,
    /// Dropping it finalises MPI. `None` if the program started MPI, and so will end it.
    _universe: Option<Universe>,
}

fn refusal(reason: &str) -> Error {
    error::invalid("World::mpi", reason)
}

/// Any other call of MPI would then abort the process.
fn check_not_finalised() -> Result<()> {
    if is_finalized() {
        Err(refusal("MPI has been finalised, and can start only once in a process"))
    } else {
        Ok(())
    }
}

/// Fails unless this thread may call MPI while others, such as the CPU backend's, run beside it.
fn check_threading() -> Result<()> {
    let mut is_main = 0;
    // SAFETY: MPI has started, any thread may ask this, and it fills the integer that it is given.
    unsafe { mpi::ffi::MPI_Is_thread_main(&mut is_main) };
    match threading_support() {
        Threading::Single => {
            Err(refusal("MPI allows no threads here; it must start with MPI_THREAD_FUNNELED"))
        }
        Threading::Funneled if is_main == 0 => Err(refusal("call it on the thread that started MPI")),
        _ => Ok(()),
    }
}

impl Mpi {
    /// Starts MPI, unless the program has.
    pub fn start() -> Result<Self> {
        if IS_JOINED.swap(true, Ordering::SeqCst) {
            return Err(refusal("MPI can be joined only once at a time; keep the first `World`"));
        }
        let join = || {
            check_not_finalised()?;
            let universe = mpi::initialize_with_threading(Threading::Funneled).map(|(universe, _)| universe);
            check_threading()?;
            let world = SimpleCommunicator::world().duplicate();
            farewell::arrange(&world);
            Ok(Self { world: ManuallyDrop::new(world), _universe: universe })
        };
        join().inspect_err(|_| IS_JOINED.store(false, Ordering::SeqCst))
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

impl Drop for Mpi {
    fn drop(&mut self) {
        if !is_finalized() {
            // SAFETY: nothing uses it after this.
            unsafe { ManuallyDrop::drop(&mut self.world) };
        }
        IS_JOINED.store(false, Ordering::SeqCst);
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

/// [`Transport::exchange`] among the ranks of `world`.
pub(super) fn exchange(
    world: &SimpleCommunicator,
    sends: &[(usize, &[u8])],
    receives: &mut [(usize, &mut [u8])],
    meanwhile: &mut dyn FnMut(),
) {
    mpi::request::scope(|scope| {
        let mut pending = Vec::new();
        for (from, target) in receives {
            let from = world.process_at_rank(*from as i32);
            pending
                .extend(target.chunks_mut(CHUNK_BYTES).map(|part| from.immediate_receive_into(scope, part)));
        }
        for &(to, bytes) in sends {
            let to = world.process_at_rank(to as i32);
            pending.extend(bytes.chunks(CHUNK_BYTES).map(|part| to.immediate_send(scope, part)));
        }
        meanwhile();
        pending.into_iter().for_each(wait);
    });
}

impl Transport for Mpi {
    fn greatest(&self, ballot: Ballot) -> Result<Ballot> {
        check_not_finalised()?;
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
        exchange(&self.world, sends, receives, meanwhile);
        Ok(())
    }

    fn abort(&self) {
        if !is_finalized() {
            // MPICH tells the launcher only for `MPI_COMM_WORLD`. With any other, the status is lost.
            SimpleCommunicator::world().abort(101)
        }
    }
}
