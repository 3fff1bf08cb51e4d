//! Scattered writes, `target[indices[i]] = values[i]`. The indices are sorted stably, and only the last of
//! each run of equal ones writes, so no two writes race.

use fusor_core::Result;
use fusor_core::ir::{Put, RegisterType, Storage};

use super::sort_indices;
use crate::algorithms::workgroup;
use crate::kernel::SourceBuilder;
use crate::{BufferSlot, Capabilities, KernelSource, KernelSpec, LaunchList, Parameters};

pub fn add(launches: &mut LaunchList, capabilities: &Capabilities, task: &Put) -> Result<()> {
    let Put { size, outer, len, count, inner } = *task;
    let bytes = 1 << (inner * size).trailing_zeros().min(4);
    let units = inner * size / bytes;
    let index = capabilities.index_type(outer * len.max(count) * units * bytes.div_ceil(4))?;
    let (keys, order) = sort_indices(launches, capabilities, len, count)?;
    let workers = outer * count * units;
    launches.add(
        "put",
        WriteLast { bytes, index, has_order: order.is_some() },
        capabilities.flat_grid(workers.div_ceil(workgroup(capabilities)))?,
        &Vec::from_iter([keys].into_iter().chain(order).chain([1, 2].map(BufferSlot::Task))),
        Parameters::of(index, [len, count, units, workers]),
    );
    Ok(())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct WriteLast {
    /// What one thread moves, whatever the elements are: a power of two that divides a row.
    bytes: usize,
    index: RegisterType,
    has_order: bool,
}

impl KernelSpec for WriteLast {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let Self { bytes, index, has_order } = *self;
        let k = &SourceBuilder::new(capabilities, workgroup(capabilities) as u32);
        let word = Storage::Word(RegisterType::U32);
        let (storage, lanes) = match bytes {
            1 => (Storage::Byte, 1),
            2 => (Storage::Short, 1),
            _ => (word, bytes / 4),
        };
        let (keys, order) = (k.input(word), has_order.then(|| k.input(word)));
        let (values, target) = (k.input(storage), k.output(storage));
        let [len, count, units, workers] = k.parameters(index);
        let worker = k.global_thread(index);
        k.return_if(worker.ge(workers));
        let (number, unit) = worker.div_rem(units);
        let (outer, entry) = number.div_rem(count);
        let [key, next] = [entry, (entry + 1).min(count - 1)].map(|entry| keys.load(entry).cast(index));
        k.when(key.lt(len) & (key.ne(next) | entry.eq(count - 1)), || {
            let source = order.map_or(entry, |order| order.load(entry).cast(index));
            let moved = values.load_vector(((outer * count + source) * units + unit) * lanes, lanes);
            target.store_vector(((outer * len + key) * units + unit) * lanes, &moved);
        });
        k.finish()
    }
}
