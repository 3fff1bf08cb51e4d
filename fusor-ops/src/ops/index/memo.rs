//! What has been found out about an array of indices. Its value never changes, so that stays true. It is
//! kept on the array's node, which clones share, and is dropped with that.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use fusor_core::Result;

use super::grouping::Grouping;
use crate::{OutOfRange, Tensor};

/// The groupings that one array keeps at most, since each may be twice its size.
const MOST_TARGETS: usize = 4;

/// What turns indices into positions: the length of the axis, and the rule.
pub(super) type Target = (usize, Option<OutOfRange>);

/// How far the work on the indices has got, for one target.
#[derive(Clone)]
pub(super) enum Progress {
    /// They have been scattered to once.
    Used,
    /// They are out of order, and not worth sorting.
    Unsorted,
    /// They are in order, and serve as their own keys.
    Sorted,
    /// Its tensors are stored: a pending one would reach the indices, and neither would ever be freed.
    Grouped(Grouping),
}

#[derive(Default)]
pub(super) struct Memo {
    extremes: OnceLock<[i128; 2]>,
    pub least_step: OnceLock<i128>,
    /// For traced indices, the length that a check has been recorded for.
    pub checked_len: OnceLock<usize>,
    /// The one that changed last is last.
    targets: Mutex<Vec<(Target, Progress)>>,
}

impl Memo {
    pub fn of(indices: &Tensor) -> &Self {
        indices.node.memo()
    }

    /// The least and greatest index, if they have been read.
    pub fn extremes(&self) -> Option<[i128; 2]> {
        self.extremes.get().copied()
    }

    /// The least and greatest index, from `read` the first time.
    pub fn extremes_or(&self, read: impl FnOnce() -> Result<[i128; 2]>) -> Result<[i128; 2]> {
        self.extremes().map_or_else(|| read().map(|ends| *self.extremes.get_or_init(|| ends)), Ok)
    }

    pub fn progress(&self, target: Target) -> Option<Progress> {
        self.targets().iter().find(|(own, _)| *own == target).map(|(_, progress)| progress.clone())
    }

    pub fn note(&self, target: Target, progress: Progress) {
        let mut targets = self.targets();
        targets.retain(|(own, _)| *own != target);
        if targets.len() == MOST_TARGETS {
            targets.remove(0);
        }
        targets.push((target, progress));
    }

    fn targets(&self) -> MutexGuard<'_, Vec<(Target, Progress)>> {
        self.targets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
