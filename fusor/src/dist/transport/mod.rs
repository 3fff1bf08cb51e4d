//! How bytes get from rank to rank.

#[cfg(feature = "mpi")]
mod farewell;
#[cfg(feature = "mpi")]
pub(super) mod mpi;
pub(super) mod threads;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::Result;

/// What every rank contributes to an agreement.
pub(super) type Ballot = [u64; 4];

/// A hash that every rank of a job computes alike.
pub(super) fn fingerprint(text: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(text)
}

/// One rank's end. Its calls fail only once the job has been aborted, or MPI finalised.
pub(super) trait Transport {
    /// The greatest of each word over all ranks.
    fn greatest(&self, ballot: Ballot) -> Result<Ballot>;

    /// Starts the messages to and from other ranks, runs `meanwhile`, and waits for them.
    ///
    /// Both ends know each message's size. Those between two ranks arrive in order.
    fn exchange(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()>;

    /// Ends the job, so that no rank waits for this one.
    fn abort(&self);
}
