//! A merge sort for rows no longer than a workgroup, in which each thread follows one element.
//!
//! In each round an element finds, by bisection, how many of the neighbouring run go before it. Merging
//! `[1, 5]` with `[2, 3]`, the 5 has one before it in its own run and two in the other, so it goes to place
//! 3.

use fusor_core::Result;
use fusor_core::ir::{RegisterType, Storage};

use super::{SortJob, key};
use crate::algorithms::workgroup;
use crate::kernel::SourceBuilder;
use crate::{Capabilities, KernelSource, KernelSpec, LaunchList, Parameters};

pub fn add(
    launches: &mut LaunchList,
    capabilities: &Capabilities,
    job: &SortJob,
    index: RegisterType,
) -> Result<()> {
    let kernel = Merge {
        ty: job.ty,
        index,
        rounds: job.len.next_power_of_two().ilog2(),
        values: job.values.is_some(),
        positions: job.positions.is_some(),
    };
    let rows_per_group = workgroup(capabilities) / job.len;
    let grid = capabilities.flat_grid(job.rows.div_ceil(rows_per_group))?;
    let parameters = Parameters::of(index, [job.rows * job.len])
        .and(RegisterType::U32, [job.len, rows_per_group * job.len, job.greatest as usize]);
    launches.add("sort short rows", kernel, grid, &job.buffers(), parameters);
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Merge {
    ty: RegisterType,
    index: RegisterType,
    rounds: u32,
    values: bool,
    positions: bool,
}

impl KernelSpec for Merge {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let (Self { ty, index, rounds, .. }, threads) = (*self, workgroup(capabilities));
        let k = &SourceBuilder::new(capabilities, threads as u32);
        let input = k.input(Storage::Word(ty.unsigned()));
        let values = self.values.then(|| k.output(input.storage()));
        let positions = self.positions.then(|| k.output(Storage::Word(RegisterType::U32)));
        let (elements, [len, per_group, greatest]) = (k.parameter(index), k.parameters(RegisterType::U32));
        // Rounds take turns at two shared arrays. Each has room for probes past the end of the last row.
        let shared = [(); 2].map(|()| k.shared(ty.unsigned(), 2 * threads));

        let address = k.flat_group().cast(index) * per_group.cast(index) + k.thread().cast(index);
        let bits = input.load(address.min(elements - 1));
        let own = key(ty, bits, greatest);
        let position = k.thread() % len;
        let (row_start, mut place) = (k.thread() - position, position);
        // Spare threads sort a shorter row of their own.
        let end = (row_start + len).min(threads);
        for round in 0..rounds {
            let (keys, run) = (shared[round as usize % 2], 1u32 << round);
            keys.store(row_start + place, own);
            k.barrier();
            let (neighbour, is_second) = (place & !(run - 1) ^ run, (place & run).ne(0));
            let mut cursor = row_start + neighbour;
            for step in (0..round).rev().chain([0]).map(|bit| 1usize << bit) {
                let other = keys.skip(step - 1).load(cursor);
                let precedes = other.lt(own) | other.eq(own) & is_second;
                cursor = ((cursor + step).le(end) & precedes).select(cursor + step, cursor);
            }
            place = (place & !run) + (cursor - row_start - neighbour);
        }

        k.return_if(k.thread().ge(per_group) | address.ge(elements));
        let target = address - position.cast(index) + place.cast(index);
        values.inspect(|values| values.store(target, bits));
        positions.inspect(|positions| positions.store(target, position));
        k.finish()
    }
}
