//! A scan in one pass, where each workgroup waits for totals that earlier ones post.
//!
//! The usual decoupled look-back combines whatever happens to be ready, so its rounding varies from
//! run to run. Here the totals form a fixed tree, as wide as a subgroup. What precedes a piece is,
//! at each level, the earlier siblings of its ancestor; and the last piece under a node posts it.

use crate::Capabilities;
use crate::algorithms::team::Monoid;
use crate::algorithms::workgroup;
use crate::kernel::{Lanes, Val};
use crate::posts::{self, Posts};

/// The levels of the tree for rows of `pieces`, if the device can wait for an earlier workgroup.
pub fn levels(capabilities: &Capabilities, pieces: usize) -> Option<usize> {
    let width = capabilities.subgroup.filter(|_| posts::are_available(capabilities))?;
    let levels = pieces.next_power_of_two().ilog2().div_ceil(width.ilog2()) as usize;
    (levels * width as usize <= workgroup(capabilities) && pieces < 1 << 24).then_some(levels)
}

/// The totals of one row.
pub struct Tree<'k> {
    pub monoid: Monoid,
    pub levels: usize,
    pub posts: Posts<'k>,
    /// The pieces of earlier rows.
    pub row_start: Val<'k>,
    /// The pieces of all rows.
    pub all_pieces: Val<'k>,
}

impl<'k> Tree<'k> {
    /// Posts `total` for this workgroup's `piece`, and gives the total of the pieces before it.
    pub fn before(&self, piece: Val<'k>, total: Val<'k>) -> Val<'k> {
        let (k, monoid) = (piece.builder(), self.monoid);
        let width = k.capabilities().subgroup.unwrap_or(1);
        let post = |level: usize, total: Val<'k>| {
            let under = width.pow(level as u32);
            k.when(k.thread().eq(0) & (piece % under).eq(under - 1), || {
                let first = self.first_word(k.u32(level), piece / under);
                total
                    .words()
                    .into_iter()
                    .zip(0..)
                    .for_each(|(word, place)| self.posts.post(first + place, word));
            });
        };
        post(0, total);

        // A subgroup for each level, and a lane for each sibling.
        let (level, lane) = k.thread().div_rem(width);
        let ancestor = piece >> (level * width.ilog2()).min(31);
        let sibling = k.guarded(lane.lt(ancestor % width), monoid.identity(k), || {
            self.wait(self.first_word(level, ancestor - ancestor % width + lane))
        });
        let siblings = monoid.scan_span(sibling, width as usize).total;
        if self.levels > 1 {
            // Posting before the barrier keeps these nodes from waiting for one another.
            post(1, monoid.combine(siblings, total));
        }
        let board = k.shared(monoid.ty, self.levels);
        k.when(lane.eq(0) & level.lt(self.levels), || board.store(level, siblings));
        k.barrier();

        let mut before: Vec<Val> = (0..self.levels).map(|level| board.load(k.u32(level))).collect();
        monoid.accumulate(&mut before);
        (2..self.levels).for_each(|level| post(level, monoid.combine(before[level - 1], total)));
        before[self.levels - 1]
    }

    fn wait(&self, first_word: Val<'k>) -> Val<'k> {
        let indices: Lanes = (0..self.words()).map(|place| first_word + place).collect();
        Val::from_words(self.monoid.ty, self.posts.wait(&indices))
    }

    fn first_word(&self, level: Val<'k>, node: Val<'k>) -> Val<'k> {
        (level * self.all_pieces + self.row_start + node) * self.words()
    }

    fn words(&self) -> usize {
        self.monoid.ty.size() / 4
    }
}
