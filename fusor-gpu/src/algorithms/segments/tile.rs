//! The kernel that sums the runs of each tile.

use fusor_core::ir::{Binary, RegisterType, Segments, Storage};

use super::run::Run;
use super::{CHUNK, starts};
use crate::algorithms::workgroup;
use crate::kernel::{KernelArray, Lanes, SourceBuilder, Val};
use crate::{Capabilities, KernelSource, KernelSpec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SumTiles {
    pub ty: RegisterType,
    pub index: RegisterType,
    /// Only a shared tile takes starts.
    pub by: Segments,
    pub has_order: bool,
    pub has_weights: bool,
    /// Whether a tile is a workgroup's, not a thread's.
    pub is_shared: bool,
    /// Whether each thread's values are consecutive, from a multiple of 16 bytes.
    pub is_aligned: bool,
}

impl KernelSpec for SumTiles {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let k = SourceBuilder::new(capabilities, workgroup(capabilities) as u32);
        self.build(&k);
        k.finish()
    }
}

/// One thread's entries. Those from `count` on read as the last.
#[derive(Clone, Copy)]
struct Chunk<'k> {
    first: Val<'k>,
    count: Val<'k>,
}

impl<'k> Chunk<'k> {
    fn entries(self) -> impl Iterator<Item = Val<'k>> {
        (0..CHUNK).map(move |number| (self.first + number).min(self.count - 1))
    }

    /// Its elements of a list that begins at `start` in `array`, which is a multiple of 16 bytes.
    fn load(self, array: KernelArray<'k>, start: Val<'k>) -> Lanes<'k> {
        let k = start.builder();
        k.either(
            (self.first + CHUNK).le(self.count),
            &[k.constant(array.storage().ty(), 0); CHUNK],
            || array.load_vector(start + self.first, CHUNK),
            || self.entries().map(|entry| array.load(start + entry)).collect(),
        )
    }
}

impl SumTiles {
    fn build<'k>(self, k: &'k SourceBuilder) {
        let Self { ty, index, by, has_order, has_weights, is_shared, is_aligned } = self;
        let (word, number) = (Storage::Word(RegisterType::U32), Storage::Word(ty));
        let segments = k.input(word);
        let [firsts, order] =
            [by == Segments::Starts, has_order].map(|is_bound| is_bound.then(|| k.input(word)));
        let (weights, values) = (has_weights.then(|| k.input(number)), k.input(number));
        let [carried_keys, carried_sums, target] = [word, number, number].map(|storage| k.output(storage));
        let [len, count, inner, tiles, all_tiles, rows] = k.parameters(index);
        let (zero, one) = (len.like(0), len.like(1));
        let (own_tile, member, team, inner) = match is_shared {
            true => (k.flat_group().cast(index), k.thread().cast(index), k.threads() as usize, one),
            false => (k.global_thread(index), zero, 1, inner),
        };
        k.return_if(own_tile.ge(all_tiles));
        let (line, column) = if is_shared { (own_tile, zero) } else { own_tile.div_rem(inner) };
        let (outer, tile) = line.div_rem(tiles);
        let chunk = Chunk { first: (tile * team + member) * CHUNK, count };

        let value = |entry: Val<'k>| values.load((outer * count + entry.cast(index)) * inner + column);
        let weighted = |(row, weight): (Val<'k>, Val<'k>)| {
            k.binary(Binary::Mul, weight, value(row.cast(index).min(rows - 1)))
        };
        let loaded: Lanes = match (order, weights) {
            (Some(order), Some(weights)) => {
                chunk.load(order, zero).into_iter().zip(chunk.load(weights, zero)).map(weighted).collect()
            }
            (Some(order), None) => chunk.load(order, zero).into_iter().map(value).collect(),
            (None, _) if is_aligned => chunk.load(values, outer * count),
            (None, _) => chunk.entries().map(value).collect(),
        };
        // An entry that is skipped starts nothing and adds nothing.
        let (empty, exists) = (Run::empty(k, ty), |number: usize| (chunk.first + number).lt(count));
        let entries: Vec<Run> = match firsts {
            Some(firsts) => {
                let sums: Lanes = (0..CHUNK).map(|n| exists(n).select(loaded[n], empty.sum)).collect();
                let marks = starts::marks(segments, firsts, tile, count);
                marks.into_iter().zip(sums).map(|(mark, sum)| Run { mark, sum }).collect()
            }
            None => {
                let keys = chunk.load(segments, zero);
                let earlier = || segments.load((chunk.first - 1).min(count - 1));
                let earlier = k.guarded(member.ne(0), k.u32(u32::MAX), earlier);
                let entry = |n: usize| {
                    let is_kept = exists(n) & keys[n].cast(index).lt(len);
                    let is_start = is_kept & keys[n].ne(if n == 0 { earlier } else { keys[n - 1] });
                    Run { mark: is_start.select(keys[n] + 1, 0), sum: is_kept.select(loaded[n], empty.sum) }
                };
                (0..CHUNK).map(entry).collect()
            }
        };

        // Each start ends the run before it. The first of them ends one that an earlier thread began, to
        // which this thread adds its `head`.
        let (mut own, mut head, mut ended) = (entries[0], empty.sum, Vec::new());
        for &entry in &entries[1..] {
            let is_start = entry.mark.ne(0);
            ended.push(Run { mark: is_start.select(own.mark, 0), ..own });
            head = (is_start & own.mark.eq(0)).select(own.sum, head);
            own = own.then(entry);
        }

        // A run's mark says where it goes, if anywhere. Loads come early, so that they wait for memory together.
        let address = |run: Run<'k>| (outer * len + (run.mark - 1).cast(index)) * inner + column;
        let load = |run: Run<'k>| (run, k.guarded(run.mark.ne(0), empty.sum, || target.load(address(run))));
        let store = |(run, old): (Run<'k>, Val<'k>)| {
            k.when(run.mark.ne(0), || target.store(address(run), old + run.sum))
        };
        let (mut updates, mut total) = (Vec::from_iter(ended.into_iter().map(load)), own);
        if is_shared {
            // PoCL 3.1 packs a chain of comparisons into a vector, and misreads that after a barrier.
            if k.capabilities().software {
                updates.drain(..).for_each(store);
            }
            let before;
            (before, total) = own.across_workgroup();
            updates.push(load(Run { mark: own.mark.ne(0).select(before.mark, 0), sum: before.sum + head }));
        }
        // No start follows the last run of all.
        let leads = member.eq(0);
        updates.push(load(Run { mark: (leads & tiles.eq(1)).select(total.mark, 0), ..total }));
        updates.into_iter().for_each(store);
        k.when(leads & tiles.ne(1), || {
            carried_sums.store(own_tile, total.sum);
            // With no start this wraps to a key that the next level skips.
            k.when(outer.eq(0) & column.eq(0), || carried_keys.store(tile, total.mark - 1));
        });
    }
}
