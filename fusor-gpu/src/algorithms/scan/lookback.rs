//! A scan in one pass, where each workgroup waits for totals that earlier ones post.
//!
//! The usual decoupled look-back combines whatever happens to be ready, so its rounding varies from
//! run to run. Here the totals form a fixed tree, as wide as a subgroup. What precedes a piece is,
//! at each level, the earlier siblings of its ancestor; and the last piece under a node posts it.

use fusor_core::Result;
use fusor_core::dtype::{Storage, Ty};

use crate::algorithms::team::Monoid;
use crate::algorithms::workgroup;
use crate::kernel::{Array, Builder, Val};
use crate::{Capabilities, Kernel, Parameters, Recipe, Slot, Source};

/// A word holds 16 bits of a total and this flag, so that it needs no fence to be trusted.
const POSTED: u32 = 1 << 16;

/// The levels of the tree for rows of `pieces`, if the device can wait for an earlier workgroup.
pub fn levels(capabilities: &Capabilities, pieces: usize) -> Option<usize> {
    // Waiting is safe only where workgroups start in order and then keep running, as NVIDIA's do.
    let width = capabilities.subgroup.filter(|_| capabilities.compute_capability.is_some())?;
    let levels = pieces.next_power_of_two().ilog2().div_ceil(width.ilog2()) as usize;
    (levels * width as usize <= workgroup(capabilities) && pieces < 1 << 24).then_some(levels)
}

/// Adds a buffer for `nodes` totals, with none of them posted.
pub fn add_posts(recipe: &mut Recipe, capabilities: &Capabilities, ty: Ty, nodes: usize) -> Result<Slot> {
    let words = nodes * ty.size() / 2;
    let posts = recipe.add_scratch(words * 4);
    let grid = capabilities.flat_grid(words.div_ceil(4 * workgroup(capabilities)))?;
    recipe.add("scan: clear totals", Clear, grid, &[posts], Parameters::of(Ty::U32, [words]));
    Ok(posts)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Clear;

impl Kernel for Clear {
    fn source(&self, capabilities: &Capabilities) -> Source {
        let k = Builder::new(capabilities, workgroup(capabilities) as u32);
        let (posts, words) = (k.output(Storage::Word(Ty::U32)), k.parameter(Ty::U32));
        let first = (k.flat_group() * k.threads() + k.thread()) * 4;
        k.when(first.lt(words), || posts.store_vector(first, &[k.u32(0); 4]));
        k.finish()
    }
}

/// The totals of one row.
pub struct Tree<'k> {
    pub monoid: Monoid,
    pub levels: usize,
    pub posts: Array<'k>,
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
                let (word, bits) = (self.first_word(k.u32(level), piece / under), total.bitcast(self.bits()));
                for part in 0..self.words() {
                    self.posts
                        .skip(part)
                        .store(word, (bits >> (16 * part)).cast(Ty::U32) & (POSTED - 1) | POSTED);
                }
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
        let k = first_word.builder();
        let bits = k.var(k.constant(self.bits(), 0));
        k.repeat(|| {
            let words: Vec<Val> =
                (0..self.words()).map(|part| self.posts.skip(part).load(first_word)).collect();
            bits.set(words.iter().rfold(k.constant(self.bits(), 0), |high, &word| {
                high << 16 | (word & (POSTED - 1)).cast(self.bits())
            }));
            k.break_if(words.iter().fold(k.u32(POSTED), |all, &word| all & word).ne(0));
        });
        bits.get().bitcast(self.monoid.ty)
    }

    fn first_word(&self, level: Val<'k>, node: Val<'k>) -> Val<'k> {
        (level * self.all_pieces + self.row_start + node) * self.words()
    }

    fn words(&self) -> usize {
        self.monoid.ty.size() / 2
    }

    fn bits(&self) -> Ty {
        self.monoid.ty.unsigned()
    }
}
