//! Scattered addition of floats. Atomics would add in a different order on each run, so this sorts the
//! indices and adds up each run of equal ones.
//!
//! A thread takes a chunk of 16 sorted entries. With the indices `[2, 2, 5, 7, .., 7]`, it adds the runs of
//! 2 and 5 to the target: they end within its chunk, so no other thread of that level writes there. The run
//! of 7 may go on, so its sum becomes one entry of the next level. The work is linear however the indices
//! collide, and long runs add in a tree.

use fusor_core::Result;
use fusor_core::ir::{RegisterType, ScatterAdd, Storage};

use crate::algorithms::{sort, workgroup};
use crate::kernel::{SourceBuilder, Val};
use crate::{BufferSlot, Capabilities, KernelSource, KernelSpec, LaunchList, Parameters};

const CHUNK: usize = 16;

pub fn add(launches: &mut LaunchList, capabilities: &Capabilities, task: &ScatterAdd) -> Result<()> {
    let ScatterAdd { ty, outer, len, count, inner } = *task;
    let index = capabilities.index_type(outer * len.max(count) * inner)?;
    let [keys, positions] = [(); 2].map(|()| launches.add_scratch(count * 4));
    let job = sort::SortJob {
        ty: RegisterType::U32,
        rows: 1,
        len: count,
        greatest: u32::try_from(len).unwrap_or(u32::MAX),
        input: BufferSlot::Task(0),
        values: Some(keys),
        positions: Some(positions),
    };
    job.add(launches, capabilities)?;

    let (mut values, mut entries, mut covered) = (BufferSlot::Task(1), count, 1);
    loop {
        let chunks = entries.div_ceil(CHUNK);
        let workers = outer * chunks * inner;
        let carried = launches.add_scratch(if chunks > 1 { workers * ty.size() } else { 1 });
        launches.add(
            "scatter_add: sum runs",
            SumRuns { ty, index },
            capabilities.flat_grid(workers.div_ceil(workgroup(capabilities)))?,
            &[keys, positions, values, carried, BufferSlot::Task(2)],
            Parameters::of(index, [len, count, inner, entries, covered, workers]),
        );
        if chunks == 1 {
            return Ok(());
        }
        (values, entries, covered) = (carried, chunks, covered * CHUNK);
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SumRuns {
    ty: RegisterType,
    index: RegisterType,
}

impl KernelSpec for SumRuns {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let k = SourceBuilder::new(capabilities, workgroup(capabilities) as u32);
        self.build(&k);
        k.finish()
    }
}

impl SumRuns {
    fn build<'k>(&self, k: &'k SourceBuilder) {
        let Self { ty, index } = *self;
        let [keys, positions, values] =
            [RegisterType::U32, RegisterType::U32, ty].map(|ty| k.input(Storage::Word(ty)));
        let [carried, target] = [ty; 2].map(|ty| k.output(Storage::Word(ty)));
        // An entry of this level stands for `covered` sorted indices, and has the last of them.
        let [len, count, inner, entries, covered, workers] = k.parameters(index);
        let worker = k.global_thread(index);
        k.return_if(worker.ge(workers));
        let chunks = entries.div_ceil(CHUNK);
        let (number, column) = worker.div_rem(inner);
        let (outer, chunk) = number.div_rem(chunks);

        let read = |entry: Val<'k>| {
            let key = keys.load((entry * covered + covered).min(count) - 1).cast(index);
            let source = k.guarded(covered.eq(1), entry, || positions.load(entry).cast(index));
            (key, values.load((outer * entries + source) * inner + column))
        };
        let (first_key, first_value) = read(chunk * CHUNK);
        let (run, sum) = (k.var(first_key), k.var(first_value));
        let finish_run = || {
            k.when(run.get().lt(len), || {
                let address = (outer * len + run.get()) * inner + column;
                target.store(address, target.load(address) + sum.get());
            });
        };
        k.for_range(chunk * CHUNK + 1, (chunk * CHUNK + CHUNK).min(entries), 1, |entry| {
            let (key, value) = read(entry);
            let continues = key.eq(run.get());
            k.when(!continues, finish_run);
            sum.set(continues.select(sum.get() + value, value));
            run.set(key);
        });
        k.branch(chunks.eq(1), finish_run, || carried.store(worker, sum.get()));
    }
}
