//! A scan along the last axis: a team of threads holds a piece of a row in registers.

use fusor_core::Result;
use fusor_core::ir::{Cumulative, RegisterType};

use super::buffers::ScanBuffers;
use super::{ScanForm, ScanPass, lookback};
use crate::algorithms::partial::{PartialScan, ScaledProduct};
use crate::algorithms::{team, workgroup};
use crate::kernel::{Lanes, SourceBuilder, Val};
use crate::mailbox::WorkgroupMailbox;
use crate::{BufferSlot, Capabilities, KernelSource, KernelSpec, LaunchList, Parameters};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Contiguous {
    form: ScanForm,
    pass: ScanPass,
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
    pub(super) fn new(capabilities: &Capabilities, task: &Cumulative, form: ScanForm) -> Self {
        let (threads, vector) = (workgroup(capabilities), 16 / form.value_size());
        let lanes = if task.outer == 1 || task.len.is_multiple_of(vector) { vector } else { 1 };
        let accesses = task.len.div_ceil(lanes).next_power_of_two();
        // A workgroup that waits for earlier totals needs more loads in flight to cover that time.
        let chains = lookback::levels(capabilities, 2).is_some() && accesses > 8 * threads;
        let thread_bytes = if chains && lanes > 1 { 256 } else { 64 };
        let most_runs = thread_bytes / form.total_size() / lanes;
        // Wider teams read memory better, but past a subgroup they need barriers.
        let team = (accesses / most_runs).max(accesses.min(8)).min(threads);
        let runs = (accesses / team).min(most_runs);
        Self {
            form,
            pass: ScanPass::Whole,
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
        launches: &mut LaunchList,
        capabilities: &Capabilities,
        task: &Cumulative,
        pass: ScanPass,
        buffers: &[BufferSlot],
    ) -> Result<()> {
        let pieces = task.len.div_ceil(self.piece());
        let grid = capabilities.flat_grid((task.outer * pieces).div_ceil(self.threads / self.team))?;
        let parameters = Parameters::of(self.form.index, [task.len, pieces, task.outer * pieces]);
        launches.add(pass.name(), Self { pass, ..self }, grid, buffers, parameters);
        Ok(())
    }
}

impl KernelSpec for Contiguous {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let k = &SourceBuilder::new(capabilities, self.threads as u32);
        if self.form.is_scaled() {
            self.write::<ScaledProduct>(k)
        } else {
            self.write::<Val>(k)
        }
        k.finish()
    }
}

impl Contiguous {
    fn write<'k, P: PartialScan<'k>>(&self, k: &'k SourceBuilder) {
        let Self { form: form @ ScanForm { monoid, index, .. }, pass, threads, team, runs, lanes, ragged } =
            *self;
        if let ScanPass::Chained { .. } = pass {
            k.keep_resident(3);
        }
        let buffers = ScanBuffers::new(k, form, pass);
        let [len, pieces, all_pieces] = k.parameters(index);
        let (span, teams, width) = (team::span(k, team), threads / team, buffers.width());

        let first_piece = k.flat_group().cast(index) * teams;
        k.return_if(first_piece.ge(all_pieces));
        let number = if teams == 1 { first_piece } else { first_piece + (k.thread() / team).cast(index) };
        let (row, piece) =
            if pass == ScanPass::Whole { (number, len.like(0)) } else { number.div_rem(pieces) };
        let end = number.lt(all_pieces).select(len, 0);

        // Each span takes consecutive elements, and its lanes interleave their accesses.
        let member = k.thread() % team;
        let start =
            piece * self.piece() + ((member / span * (span * runs) + member % span) * lanes).cast(index);
        let (address, step) = ((row * len + start) * width, span * lanes);
        let inside = |offset: usize| (start + offset).lt(end);

        let neutral = buffers.neutral::<P>(k);
        let held: Vec<Vec<_>> =
            (0..runs).map(|_| (0..lanes * width).map(|i| k.var(neutral[i % width])).collect()).collect();
        for (run, held) in held.iter().enumerate() {
            // What a ragged access reads past the end is within the allocation.
            k.when(inside(run * step), || {
                let numbers = buffers.input.skip(run * step * width).load_vector(address, lanes * width);
                held.iter().zip(numbers).for_each(|(held, number)| held.set(number));
            });
        }
        let value = |run: usize, lane: usize| -> P {
            let numbers: Lanes =
                held[run][lane * width..][..width].iter().map(|number| number.get()).collect();
            let value = buffers.decode::<P>(&numbers);
            // A piece's total reaches its own results only where they are made to end on it.
            let is_masked = ragged && lane > 0 && pass == ScanPass::Totals && monoid.rounds();
            if is_masked { value.or_else(inside(run * step + lane), monoid.identity(k)) } else { value }
        };
        let mut values: Vec<Vec<P>> =
            (0..runs).map(|run| (0..lanes).map(|lane| value(run, lane)).collect()).collect();

        let mut carried: Option<P> = None;
        for values in &mut values {
            monoid.accumulate(values);
            let mut prefix = monoid.scan_span(values[lanes - 1], span);
            prefix.before.extend(carried);
            if pass != ScanPass::Totals {
                monoid.follow(&prefix.before, values);
            }
            carried = Some(carried.map_or(prefix.total, |carried| monoid.combine(carried, prefix.total)));
        }
        let shared = k.shared(monoid.ty, threads / span * P::FIELDS);
        let mut parts = monoid.scan_parts(carried.expect("a thread has a run"), span, team, shared);
        if pass == ScanPass::Totals {
            return k.when(member.eq(0), || parts.total.store(buffers.output, number));
        }
        if let ScanPass::Chained { levels } = pass {
            let mailbox = WorkgroupMailbox::new(k);
            let [number, piece, all_pieces] =
                [number, piece, all_pieces].map(|value| value.cast(RegisterType::U32));
            let tree = lookback::Tree { monoid, levels, mailbox, row_start: number - piece, all_pieces };
            parts.before.extend(tree.before(piece, parts.total));
        }
        let mut values = values.concat();
        monoid.follow(&parts.before, &mut values);
        let seed = buffers.seed::<P>(number, number.like(1), piece.eq(0));

        for (run, values) in values.chunks(lanes).enumerate() {
            let result = |&value| buffers.encode(seed.as_ref().map_or(value, |seed| seed.apply(value)));
            let numbers: Lanes = values.iter().flat_map(result).collect();
            let (offset, output) = (run * step, buffers.output.skip(run * step * width));
            let whole = || output.store_vector(address, &numbers);
            match ragged {
                false => k.when(inside(offset), whole),
                true => k.branch(inside(offset + lanes - 1), whole, || {
                    for (i, &number) in numbers[..(lanes - 1) * width].iter().enumerate() {
                        k.when(inside(offset + i / width), || output.skip(i).store(address, number));
                    }
                }),
            }
        }
    }
}
