//! Sorts a workgroup's tile stably by one digit: one pass of a radix sort, with the elements in registers.
//!
//! Each team of 32 threads has consecutive elements, and takes them 32 at a time. An element with the digit
//! 5 goes after all those with digits 0 to 4, after the 5s of earlier teams, and after its own team's
//! earlier 5s.

use fusor_core::ir::{Reduction, RegisterType};

use super::key;
use crate::Capabilities;
use crate::algorithms::team::Monoid;
use crate::algorithms::workgroup;
use crate::kernel::{Atomic, KernelArray, Shuffle, SourceBuilder, Val};

/// The threads of a team, which has a bit for each in a word.
const TEAM: usize = 32;

/// The shape of a tile. A workgroup has a thread for each digit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SortTiling {
    pub ty: RegisterType,
    pub threads: usize,
    /// Elements for each thread.
    pub items: usize,
}

impl SortTiling {
    /// The largest tile that suits rows of `len`.
    pub fn new(capabilities: &Capabilities, ty: RegisterType, positions: bool, len: usize) -> Self {
        let threads = workgroup(capabilities);
        let wanted = match ty.size() / 4 + usize::from(positions) {
            _ if capabilities.software => 4,
            // More than 16 take too many registers, unless the compiler can be held to a number.
            1 if capabilities.ptx().is_some() => 24,
            ..=2 => 16,
            _ => 8,
        };
        let room = capabilities.max_shared_bytes / 4 / threads - threads / TEAM;
        Self { ty, threads, items: wanted.min(room).min(len.div_ceil(threads).next_power_of_two()) }
    }

    pub fn len(self) -> usize {
        self.threads * self.items
    }

    pub fn digit_bits(self) -> usize {
        self.threads.ilog2() as usize
    }

    pub fn digit<'k>(self, bits: Val<'k>, shift: Val<'k>, greatest: Val<'k>) -> Val<'k> {
        (key(self.ty, bits, greatest) >> shift).cast(RegisterType::U32) % self.threads
    }

    /// Where a thread's first item is in the tile, as [`SortTile::rank`] takes them.
    pub fn first_item(self, k: &SourceBuilder) -> Val<'_> {
        k.thread() / TEAM * (TEAM * self.items) + k.thread() % TEAM
    }

    /// From one item to the next, as [`SortTile::rank`] takes them.
    pub const ITEM_STEP: usize = TEAM;
}

/// The shared memory of a tile.
pub struct SortTile<'k> {
    tiling: SortTiling,
    /// By team, then digit.
    pub counts: KernelArray<'k>,
    /// A word of each element; and before that, room to work in.
    stage: KernelArray<'k>,
}

/// Where a tile's elements go.
pub struct Ranking<'k> {
    /// The place of each item in the sorted tile.
    pub places: Vec<Val<'k>>,
    /// The place of the first element with this thread's digit.
    pub digit_start: Val<'k>,
}

impl<'k> SortTile<'k> {
    pub fn new(k: &'k SourceBuilder, tiling: SortTiling) -> Self {
        let counters = tiling.threads / TEAM * tiling.threads;
        let stage = if has_ballots(k) { tiling.len() } else { tiling.len().max(counters) };
        Self {
            tiling,
            counts: k.shared(RegisterType::U32, counters),
            stage: k.shared(RegisterType::U32, stage),
        }
    }

    /// Ranks each thread's items by their digits. `counts` is free again after the next barrier.
    pub fn rank(&self, digits: &[Val<'k>]) -> Ranking<'k> {
        let (k, threads) = (digits[0].builder(), self.tiling.threads);
        let team_offsets = || (0..threads / TEAM).map(move |team| team * threads);
        k.barrier();
        for offset in team_offsets() {
            self.counts.skip(offset).store(k.thread(), 0);
            if !has_ballots(k) {
                self.stage.skip(offset).store(k.thread(), 0);
            }
        }
        k.barrier();
        let counter = |digit: Val<'k>| k.thread() / TEAM * threads + digit;
        let ranks: Vec<Val> = match has_ballots(k) {
            true => digits.iter().map(|&digit| self.rank_by_ballots(digit, counter(digit))).collect(),
            false => digits.iter().map(|&digit| self.rank_by_atomics(counter(digit))).collect(),
        };
        k.barrier();

        let sum = Monoid { op: Reduction::Sum, ty: RegisterType::U32 };
        let mut counts: Vec<Val> =
            team_offsets().map(|offset| self.counts.skip(offset).load(k.thread())).collect();
        sum.accumulate(&mut counts);
        let digit_start = sum.before_in_workgroup(counts[counts.len() - 1], self.stage);
        for (offset, before) in team_offsets().zip([k.u32(0)].into_iter().chain(counts)) {
            self.counts.skip(offset).store(k.thread(), digit_start + before);
        }
        k.barrier();
        let places = digits.iter().zip(ranks).map(|(&digit, rank)| self.counts.load(counter(digit)) + rank);
        Ranking { places: places.collect(), digit_start }
    }

    /// Moves integers to their `places`, and gives each thread those at `first`, `first + step` and
    /// so on. The stage is free again after the next barrier.
    pub fn exchange(
        &self,
        items: &[Val<'k>],
        places: &[Val<'k>],
        first: Val<'k>,
        step: usize,
    ) -> Vec<Val<'k>> {
        let (k, ty) = (first.builder(), items[0].ty());
        let mut moved = vec![k.constant(ty, 0); items.len()];
        for shift in (0..ty.size() * 8).step_by(32) {
            if shift > 0 {
                k.barrier();
            }
            items
                .iter()
                .zip(places)
                .for_each(|(&item, &place)| self.stage.store(place, (item >> shift).cast(RegisterType::U32)));
            k.barrier();
            for (item, moved) in moved.iter_mut().enumerate() {
                *moved = *moved | self.stage.skip(item * step).load(first).cast(ty) << shift;
            }
        }
        moved
    }

    fn rank_by_ballots(&self, digit: Val<'k>, counter: Val<'k>) -> Val<'k> {
        let k = digit.builder();
        let other_digits = (0..self.tiling.digit_bits())
            .fold(k.u32(0), |all, bit| all | k.lanes_that_differ(digit, 1 << bit));
        let peers = !other_digits;
        let earlier = (peers & (lane_bit(k) - 1)).count_ones();
        let count = k.guarded(earlier.eq(0), k.u32(0), || {
            self.counts.atomic(Atomic::Add, counter, peers.count_ones())
        });
        k.shuffle(Shuffle::Lane, count, (other_digits & (peers - 1)).count_ones()) + earlier
    }

    fn rank_by_atomics(&self, counter: Val<'k>) -> Val<'k> {
        let k = counter.builder();
        self.stage.atomic(Atomic::Or, counter, lane_bit(k));
        k.barrier();
        let (peers, count) = (self.stage.load(counter), self.counts.load(counter));
        let earlier = (peers & (lane_bit(k) - 1)).count_ones();
        k.barrier();
        // Each thread takes back its own bit, so the next item's need not wait for that.
        self.stage.atomic(Atomic::Add, counter, -lane_bit(k));
        k.when(earlier.eq(0), || self.counts.store(counter, count + peers.count_ones()));
        count + earlier
    }
}

fn has_ballots(k: &SourceBuilder) -> bool {
    k.capabilities().subgroup == Some(TEAM as u32)
}

fn lane_bit(k: &SourceBuilder) -> Val<'_> {
    k.u32(1) << (k.thread() % TEAM)
}
