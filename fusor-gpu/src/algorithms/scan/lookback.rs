//! A scan of a long row in one pass: each workgroup scans a piece, and waits for the totals of earlier
//! ones.
//!
//! The usual decoupled look-back combines whatever happens to be ready, so its rounding varies from run to
//! run. Here the totals form a fixed tree, as wide as a subgroup. At a width of 32, piece 70 takes the
//! totals of pieces 64 to 69, and of the two nodes over 0 to 31 and 32 to 63. So at each level a piece
//! takes the earlier siblings of its ancestor, and the last piece under a node posts that node's total.

use crate::Capabilities;
use crate::algorithms::partial::PartialScan;
use crate::algorithms::team::Monoid;
use crate::algorithms::workgroup;
use crate::kernel::{Lanes, Val};
use crate::mailbox::{self, WorkgroupMailbox};

/// The levels of the tree for rows of `pieces`, if the device can wait for an earlier workgroup.
pub fn levels(capabilities: &Capabilities, pieces: usize) -> Option<usize> {
    let width = capabilities.subgroup.filter(|_| mailbox::are_available(capabilities))?;
    let levels = pieces.next_power_of_two().ilog2().div_ceil(width.ilog2()) as usize;
    (levels * width as usize <= workgroup(capabilities) && pieces < 1 << 24).then_some(levels)
}

/// The totals of one row.
pub struct Tree<'k> {
    pub monoid: Monoid,
    pub levels: usize,
    pub mailbox: WorkgroupMailbox<'k>,
    /// The pieces of earlier rows.
    pub row_start: Val<'k>,
    /// The pieces of all rows.
    pub all_pieces: Val<'k>,
}

impl<'k> Tree<'k> {
    /// Posts `total` for this workgroup's `piece`, and gives the totals of the pieces before it: one for
    /// each level, the nearest first.
    pub fn before<P: PartialScan<'k>>(&self, piece: Val<'k>, total: P) -> Vec<P> {
        let (k, monoid) = (piece.builder(), self.monoid);
        let width = k.capabilities().subgroup.unwrap_or(1);
        let post = |level: usize, total: P| {
            let under = width.pow(level as u32);
            k.when(k.thread().eq(0) & (piece % under).eq(under - 1), || {
                let first = self.first_word::<P>(k.u32(level), piece / under);
                let words = total.fields().into_iter().flat_map(Val::words);
                words.zip(0..).for_each(|(word, place)| self.mailbox.post(first + place, word));
            });
        };
        post(0, total);

        // A subgroup for each level, and a lane for each sibling.
        let (level, lane) = k.thread().div_rem(width);
        let ancestor = piece >> (level * width.ilog2()).min(31);
        let (shared, sums) =
            [width as usize, 1].map(|each| k.shared(monoid.ty, self.levels * each * P::FIELDS)).into();
        let sum_siblings = |is_due: Val<'k>| {
            k.when(is_due, || {
                let wait = || self.wait(self.first_word::<P>(level, ancestor - ancestor % width + lane));
                monoid.identity::<P>(k).unless(lane.lt(ancestor % width), wait).store(shared, k.thread());
            });
            k.barrier();
            k.when(is_due & lane.eq(0), || {
                // They go in order, so that each node starts from just what the one before ends on.
                let fields = shared.load_vector(k.thread() * P::FIELDS, width as usize * P::FIELDS);
                let siblings = fields.chunks(P::FIELDS).map(|fields| P::from_fields(|index| fields[index]));
                let sum =
                    siblings.reduce(|sum, next| monoid.combine(sum, next)).expect("a subgroup has lanes");
                sum.store(sums, level);
                if self.levels > 1 {
                    post(1, monoid.combine(sum, total));
                }
            });
        };
        // The last piece under a node posts it before waiting for other nodes, or each would wait for
        // the last.
        let (is_used, posts_node) = (level.lt(self.levels), (piece % width).eq(width - 1));
        sum_siblings(is_used & (level.eq(0) | !posts_node));
        if self.levels > 1 {
            k.when(posts_node, || sum_siblings(is_used & level.gt(0)));
        }
        k.barrier();

        let before: Vec<P> = (0..self.levels).map(|level| P::load(sums, k.u32(level))).collect();
        let mut under = monoid.combine(before[0], total);
        for level in 2..self.levels {
            under = monoid.combine(before[level - 1], under);
            post(level, under);
        }
        before
    }

    fn wait<P: PartialScan<'k>>(&self, first_word: Val<'k>) -> P {
        let indices: Lanes = (0..P::FIELDS * self.words()).map(|place| first_word + place).collect();
        let words = self.mailbox.wait(&indices);
        let of_field = |field: usize| words[field * self.words()..][..self.words()].iter().copied();
        P::from_fields(|field| Val::from_words(self.monoid.ty, of_field(field)))
    }

    fn first_word<P: PartialScan<'k>>(&self, level: Val<'k>, node: Val<'k>) -> Val<'k> {
        (level * self.all_pieces + self.row_start + node) * (P::FIELDS * self.words())
    }

    /// The words of one field.
    fn words(&self) -> usize {
        self.monoid.ty.size() / 4
    }
}
