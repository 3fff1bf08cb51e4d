//! The ranks of a job, and how they agree that a call has succeeded.

use std::cell::{Cell, OnceCell};
use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use fusor_core::error;

use super::transport::threads::Threads;
use super::transport::{Ballot, Transport, fingerprint};
use crate::{Device, DeviceKind, Error, Result, devices, get_active_device, with_device};

const MAX_THREAD_RANKS: usize = 4096;

/// The ranks of a job, as one of them sees it.
///
/// It stays on the thread that made it, as do the domains and shards made from it.
pub struct World(Rc<Link>);

struct Link {
    rank: usize,
    size: usize,
    transport: Box<dyn Transport>,
    /// Set once any rank has left: the answer to every later call.
    closed: OnceCell<Error>,
    /// Whether the rank is inside [`World::alone`].
    is_alone: Cell<bool>,
}

impl World {
    /// Starts MPI unless the program has, and joins the job that `mpirun` launched. Needs the feature `mpi`.
    ///
    /// If the active device is a GPU, the ranks on each machine take its backend's GPUs in turn, and
    /// each makes its own the active one; a `FUSOR_DEVICE` with an id, such as `cuda:1`, is kept.
    /// Ranks that share cores divide them, unless the number of [`threads`](crate::threads) has been set.
    ///
    /// The world has a communicator of its own, so the program may use `MPI_COMM_WORLD` beside it. If this
    /// call started MPI, MPI ends when the world and all that was made from it are dropped.
    ///
    /// ```no_run
    /// let world = fusor::dist::World::mpi()?;
    /// println!("rank {} of {} is on {:?}", world.rank(), world.size(), fusor::get_active_device()?);
    /// # Ok::<(), fusor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the process has such a world already, MPI has been finalised or was started without
    /// `MPI_THREAD_FUNNELED`, or any rank cannot open its device.
    #[cfg(feature = "mpi")]
    pub fn mpi() -> Result<Self> {
        let mpi = super::transport::mpi::Mpi::start()?;
        // From here on, the death of any rank has this one killed.
        crate::io::sweeper::sweep_drafts();
        let (place, sharers) = mpi.neighbourhood();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        if crate::threads() == cores && std::env::var_os("FUSOR_THREADS").is_none() {
            crate::set_threads((cores / sharers).max(1))?;
        }
        let is_pinned = std::env::var("FUSOR_DEVICE").is_ok_and(|name| name.contains(':'));
        let world = Self::new(mpi.rank(), mpi.size(), mpi);
        let device =
            get_active_device().and_then(|active| device_at(&active, if is_pinned { 0 } else { place }));
        crate::set_device(&world.agree("World::mpi", device)?);
        Ok(world)
    }

    /// Runs `program` as `ranks` ranks, each on a thread, and returns their results in order.
    ///
    /// Each rank starts with the caller's active device. If that is a GPU, the ranks take its
    /// backend's GPUs in turn; [`with_device`] in `program` chooses any other.
    ///
    /// ```
    /// let ranks = fusor::dist::World::local(3, |world| Ok(world.rank()))?;
    /// assert_eq!(ranks, [0, 1, 2]);
    /// # Ok::<(), fusor::Error>(())
    /// ```
    ///
    /// # Errors
    /// The error of the rank that caused the others', if any rank returns one; and for no ranks, or
    /// more than 4,096.
    ///
    /// # Panics
    /// If `program` does, once the other ranks have ended.
    pub fn local<R: Send>(ranks: usize, program: impl Fn(&World) -> Result<R> + Sync) -> Result<Vec<R>> {
        if ranks == 0 {
            return Err(error::invalid("World::local", "a world needs at least one rank"));
        }
        if ranks > MAX_THREAD_RANKS {
            return Err(error::too_large("World::local", ranks as u128, MAX_THREAD_RANKS as u128, "ranks"));
        }
        let active = get_active_device()?;
        let run = |rank, end: Threads| {
            let world = Self::new(rank, ranks, end);
            let result = device_at(&active, rank).and_then(|device| with_device(&device, || program(&world)));
            world.0.leave(result.as_ref().err());
            result
        };
        let results: Vec<_> = std::thread::scope(|scope| {
            let start = |(rank, end): (usize, Threads)| {
                let (own, run) = (end.clone(), &run);
                let thread = std::thread::Builder::new().name(format!("rank {rank}"));
                thread.spawn_scoped(scope, move || run(rank, own)).map_err(|cause| {
                    end.abort();
                    error::invalid("World::local", format_args!("rank {rank} got no thread: {cause}"))
                })
            };
            let threads: Vec<_> = Threads::connect(ranks).enumerate().map(start).collect();
            let resume = |panic| resume_unwind(panic);
            threads.into_iter().map(|thread| thread?.join().unwrap_or_else(resume)).collect()
        });
        let mut errors = results.iter().filter_map(|result| result.as_ref().err());
        match errors.find(|error| !matches!(error, Error::Rank { .. })) {
            Some(cause) => Err(cause.clone()),
            None => results.into_iter().collect(),
        }
    }

    fn new(rank: usize, size: usize, transport: impl Transport + 'static) -> Self {
        Self(Rc::new(Link {
            rank,
            size,
            transport: Box::new(transport),
            closed: OnceCell::new(),
            is_alone: Cell::new(false),
        }))
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// Waits until every rank has called it. It does not wait for their devices.
    ///
    /// # Errors
    /// Those of any [collective call](super#collective-calls).
    pub fn barrier(&self) -> Result<()> {
        self.agree("barrier", Ok(()))
    }

    /// Another handle on the same world.
    pub(super) fn share(&self) -> Self {
        Self(self.0.clone())
    }

    pub(super) fn transport(&self) -> &dyn Transport {
        &*self.0.transport
    }

    /// `outcome`, if every rank's is `Ok` and all describe their `call` alike.
    ///
    /// Each collective call does what can fail, agrees, sends, does what can fail, and agrees again.
    /// All agreements look alike on the wire, so any two meet, and messages are sent only between
    /// ranks known to be in the same call. Between its two agreements, a loop has an [alarm](super::alarm).
    pub(super) fn agree<R>(&self, call: impl Display, outcome: Result<R>) -> Result<R> {
        let link = &*self.0;
        if let Some(closed) = link.closed.get() {
            return Err(closed.clone());
        }
        if link.is_alone.get() {
            return Err(error::invalid(
                "Task",
                format_args!("a body cannot make a collective call, such as {call}"),
            ));
        }
        let failure = outcome.as_ref().err().map(Error::to_string);
        let verdict = link.vote(&call.to_string(), failure, false);
        outcome.and_then(|value| verdict.map(|()| value))
    }

    /// Runs `work` in the midst of a collective call, where messages may be under way. It can make no
    /// such call itself, and its panic ends the job even if it is caught.
    pub(super) fn alone<R>(&self, work: impl FnOnce() -> R) -> R {
        let was_alone = self.0.is_alone.replace(true);
        let result = catch_unwind(AssertUnwindSafe(work));
        self.0.is_alone.set(was_alone);
        result.unwrap_or_else(|panic| {
            self.transport().abort();
            resume_unwind(panic)
        })
    }

    /// One message, inside a call that all have agreed on.
    pub(super) fn send(&self, to: usize, bytes: &[u8]) -> Result<()> {
        self.transport().exchange(&[(to, bytes)], &mut [], &mut || ())
    }

    /// The other end of [`Self::send`].
    pub(super) fn receive(&self, from: usize, bytes: &mut [u8]) -> Result<()> {
        self.transport().exchange(&[], &mut [(from, bytes)], &mut || ())
    }

    /// Gives every rank the `bytes` of `root`, inside a call that all have agreed on.
    pub(super) fn broadcast(&self, root: usize, bytes: &mut [u8]) -> Result<()> {
        self.0.broadcast(root, bytes)
    }

    /// As [`Self::broadcast`], of a text whose length only `root` knows.
    pub(super) fn broadcast_text(&self, root: usize, text: &str) -> Result<String> {
        self.0.broadcast_text(root, text)
    }

    /// Refuses a rank that the world does not have.
    pub(super) fn check_root(&self, op: &'static str, root: usize) -> Result<()> {
        if root >= self.size() {
            return Err(error::invalid(
                op,
                format_args!("the root is {root}, but the ranks are 0 to {}", self.size() - 1),
            ));
        }
        Ok(())
    }
}

impl Link {
    /// One agreement. A rank that `is_leaving` gives the reason as its `failure`.
    fn vote(&self, call: &str, failure: Option<String>, is_leaving: bool) -> Result<()> {
        let hash = fingerprint(call);
        // The greatest mark is that of the first rank to make one.
        let mark = |is_set: bool| if is_set { (self.size - self.rank) as u64 } else { 0 };
        let marked = |mark: u64| self.size - mark as usize;
        let ballot: Ballot = [hash, !hash, mark(failure.is_some()), mark(is_leaving)];
        let [most, not_least, failed, left] = self.transport.greatest(ballot)?;
        if failed > 0 {
            let culprit = marked(if left > 0 { left } else { failed });
            let error = error::rank(culprit, self.broadcast_text(culprit, &failure.unwrap_or_default())?);
            if left > 0 {
                self.closed.get_or_init(|| error.clone());
            }
            return Err(error);
        }
        if most != !not_least {
            let first = self.broadcast_text(0, call)?;
            let culprit = marked(self.transport.greatest([mark(call != first), 0, 0, 0])?[0].max(1));
            let other = self.broadcast_text(culprit, call)?;
            return Err(error::rank(
                culprit,
                format_args!("the ranks disagree: it is at {other}, but rank 0 is at {first}"),
            ));
        }
        Ok(())
    }

    /// Meets the other ranks' next agreement, whether they are leaving too or expected this one.
    fn leave(&self, cause: Option<&Error>) {
        if self.closed.get().is_none() {
            let reason = cause.map_or("it left the job before this call".into(), Error::to_string);
            // The verdict is the failure just given, or an earlier rank's.
            let _ = self.vote("the end", Some(reason), true);
        }
    }

    /// Down a binomial tree.
    fn broadcast(&self, root: usize, bytes: &mut [u8]) -> Result<()> {
        let place = (self.rank + self.size - root) % self.size;
        let rank_at = |place: usize| (place + root) % self.size;
        let (parent, children) = tree(place, self.size);
        if let Some(parent) = parent {
            self.transport.exchange(&[], &mut [(rank_at(parent), bytes)], &mut || ())?;
        }
        let sends: Vec<_> = children.map(|child| (rank_at(child), &*bytes)).collect();
        self.transport.exchange(&sends, &mut [], &mut || ())
    }

    fn broadcast_text(&self, root: usize, text: &str) -> Result<String> {
        let mut length = text.len().to_ne_bytes();
        self.broadcast(root, &mut length)?;
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize(usize::from_ne_bytes(length), 0);
        self.broadcast(root, &mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if std::thread::panicking() { self.transport.abort() } else { self.leave(None) }
    }
}

/// The parent and the children, nearest first, of `place` in a binomial tree of `size` rooted at 0.
pub(super) fn tree(place: usize, size: usize) -> (Option<usize>, impl Iterator<Item = usize>) {
    let parent = (place > 0).then(|| place & (place - 1));
    (
        parent,
        (0..place.trailing_zeros()).map(move |bit| place + (1 << bit)).take_while(move |&child| child < size),
    )
}

/// The GPU `place` turns after `active` among its backend's; any other kind of device is shared.
fn device_at(active: &Device, place: usize) -> Result<Device> {
    if active.info().kind != DeviceKind::Gpu {
        return Ok(active.clone());
    }
    // An integrated GPU beside a discrete one would hold every rank back.
    let is_alike = |info: &crate::DeviceInfo| {
        (info.backend, info.kind, info.unified_memory)
            == (active.backend(), DeviceKind::Gpu, active.info().unified_memory)
    };
    let ids: Vec<_> = devices().into_iter().filter(is_alike).map(|info| info.id).collect();
    let first = ids.iter().position(|&id| id == active.id()).unwrap_or_default();
    Device::open(active.backend(), ids[(first + place) % ids.len()])
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dist::{Domain, Stencil, Task};
    use crate::{Array, Boundary, s};

    /// Counts the all-reduces.
    struct Counting(Threads, Rc<Cell<usize>>);

    impl Transport for Counting {
        fn greatest(&self, ballot: Ballot) -> Result<Ballot> {
            self.1.update(|count| count + 1);
            self.0.greatest(ballot)
        }

        fn exchange(
            &self,
            sends: &[(usize, &[u8])],
            receives: &mut [(usize, &mut [u8])],
            meanwhile: &mut dyn FnMut(),
        ) -> Result<()> {
            self.0.exchange(sends, receives, meanwhile)
        }

        fn abort(&self) {
            self.0.abort();
        }
    }

    #[test]
    fn a_loop_of_any_length_takes_three_all_reduces() {
        const RANKS: usize = 3;
        let program = |rank, end| {
            let count = Rc::new(Cell::new(0));
            let world = World::new(rank, RANKS, Counting(end, count.clone()));
            let u = Domain::new(&world, [10 * RANKS], 0)?.shard(Array::ones([10])?)?;
            let task = Task::new("shift", Stencil::new(&[(1, 1)], Boundary::Wrap), |u: &[Array<f32>]| {
                Ok(vec![u[0].slice(s![2..])?])
            });
            for steps in [1, 10, 300] {
                count.set(0);
                task.iterate(&[&u], steps)?;
                assert_eq!(count.get(), 3);
            }
            Result::<_>::Ok(())
        };
        std::thread::scope(|scope| {
            for (rank, end) in Threads::connect(RANKS).enumerate() {
                scope.spawn(move || with_device(&Device::cpu(), || program(rank, end)).unwrap());
            }
        });
    }
}
