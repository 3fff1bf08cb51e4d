//! A scan along the last axis: a team of threads holds a piece of a row in registers.

use fusor_core::Result;
use fusor_core::dtype::Ty;
use fusor_core::task::Scan;

use super::{Pass, buffers, lookback};
use crate::algorithms::team::{self, Monoid};
use crate::algorithms::workgroup;
use crate::kernel::{Builder, Lanes};
use crate::posts::Posts;
use crate::{Capabilities, Kernel, Parameters, Recipe, Slot, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Contiguous {
    monoid: Monoid,
    index: Ty,
    pass: Pass,
    threads: usize,
    /// Threads for each piece.
    team: usize,
    /// Accesses by each thread.
    runs: usize,
    /// Elements in each access.
    lanes: usize,
    /// Whether the row ends within an access.
    ragged: bool,
}

impl Contiguous {
    pub fn new(capabilities: &Capabilities, task: &Scan, monoid: Monoid, index: Ty) -> Self {
        let (threads, vector) = (workgroup(capabilities), 16 / task.ty.size());
        let lanes = if task.outer == 1 || task.len.is_multiple_of(vector) { vector } else { 1 };
        let accesses = task.len.div_ceil(lanes).next_power_of_two();
        // A workgroup that waits for earlier totals needs more loads in flight to cover that time.
        let chains = lookback::levels(capabilities, 2).is_some() && accesses > 8 * threads;
        let thread_bytes = if chains && lanes > 1 { 256 } else { 64 };
        let most_runs = thread_bytes / task.ty.size() / lanes;
        // Wider teams read memory better, but past a subgroup they need barriers.
        let team = (accesses / most_runs).max(accesses.min(8)).min(threads);
        let runs = (accesses / team).min(most_runs);
        Self {
            monoid,
            index,
            pass: Pass::Whole,
            threads,
            team,
            runs,
            lanes,
            ragged: !task.len.is_multiple_of(lanes),
        }
    }

    pub fn piece(&self) -> usize {
        self.team * self.runs * self.lanes
    }

    pub fn add(
        self,
        recipe: &mut Recipe,
        capabilities: &Capabilities,
        task: &Scan,
        pass: Pass,
        buffers: &[Slot],
    ) -> Result<()> {
        let pieces = task.len.div_ceil(self.piece());
        let grid = capabilities.flat_grid((task.outer * pieces).div_ceil(self.threads / self.team))?;
        let parameters = Parameters::of(self.index, [task.len, pieces, task.outer * pieces]);
        recipe.add(pass.name(), Self { pass, ..self }, grid, buffers, parameters);
        Ok(())
    }
}

impl Kernel for Contiguous {
    fn source(&self, capabilities: &Capabilities) -> Source {
        let Self { monoid, index, pass, threads, team, runs, lanes, ragged } = *self;
        let k = &Builder::new(capabilities, threads as u32);
        if let Pass::Chained { .. } = pass {
            k.keep_resident(3);
        }
        let (input, output, seeds) = buffers(k, monoid, pass);
        let [len, pieces, all_pieces] = k.parameters(index);
        let (span, teams) = (team::span(k, team), threads / team);

        let first_piece = k.flat_group().cast(index) * teams;
        k.return_if(first_piece.ge(all_pieces));
        let number = if teams == 1 { first_piece } else { first_piece + (k.thread() / team).cast(index) };
        let (row, piece) = if pass == Pass::Whole { (number, len.like(0)) } else { number.div_rem(pieces) };
        let end = number.lt(all_pieces).select(len, 0);

        // Each span takes consecutive elements, and its lanes interleave their accesses.
        let member = k.thread() % team;
        let start =
            piece * self.piece() + ((member / span * (span * runs) + member % span) * lanes).cast(index);
        let (address, step) = (row * len + start, span * lanes);
        let inside = |offset: usize| (start + offset).lt(end);

        let held: Vec<Vec<_>> =
            (0..runs).map(|_| (0..lanes).map(|_| k.var(monoid.identity(k))).collect()).collect();
        for (run, held) in held.iter().enumerate() {
            // What a ragged access reads past the end is within the allocation, and reaches no result.
            k.when(inside(run * step), || {
                held.iter()
                    .zip(input.skip(run * step).load_vector(address, lanes))
                    .for_each(|(held, value)| held.set(value));
            });
        }
        let mut values: Vec<Lanes> =
            held.iter().map(|held| held.iter().map(|value| value.get()).collect()).collect();
        let board = k.shared(monoid.ty, threads / span);

        if pass == Pass::Totals {
            let own: Vec<_> = values.iter().map(|values| monoid.reduce(values)).collect();
            let total = monoid.scan_workgroup(monoid.reduce(&own), board).total;
            k.when(member.eq(0), || output.store(number, total));
            return k.finish();
        }

        let mut carried = monoid.identity(k);
        for values in &mut values {
            monoid.accumulate(values);
            let prefix = monoid.scan_span(values[lanes - 1], span);
            let before = monoid.combine(carried, prefix.before);
            values.iter_mut().for_each(|value| *value = monoid.combine(before, *value));
            carried = monoid.combine(carried, prefix.total);
        }
        let parts = monoid.scan_parts(carried, span, team, board);
        let seed = match (pass, seeds) {
            (Pass::Chained { levels }, _) => {
                let posts = Posts::new(k);
                let [number, piece, all_pieces] =
                    [number, piece, all_pieces].map(|value| value.cast(Ty::U32));
                lookback::Tree { monoid, levels, posts, row_start: number - piece, all_pieces }
                    .before(piece, parts.total)
            }
            (_, Some(seeds)) => k.guarded(piece.gt(0), monoid.identity(k), || seeds.load(number - 1)),
            (_, None) => monoid.identity(k),
        };

        for (run, values) in values.iter().enumerate() {
            // The seed comes last, as it is the largest term of a long sum.
            let values: Lanes = values
                .iter()
                .map(|&value| monoid.combine(seed, monoid.combine(parts.before, value)))
                .collect();
            let (offset, output) = (run * step, output.skip(run * step));
            let whole = || output.store_vector(address, &values);
            match ragged {
                false => k.when(inside(offset), whole),
                true => k.branch(inside(offset + lanes - 1), whole, || {
                    for (lane, &value) in values[..lanes - 1].iter().enumerate() {
                        k.when(inside(offset + lane), || output.skip(lane).store(address, value));
                    }
                }),
            }
        }
        k.finish()
    }
}
