//! Short rows: each element's thread counts the elements that go before it.

use fusor_core::Result;
use fusor_core::dtype::{Storage, Ty};

use super::{Job, key};
use crate::algorithms::workgroup;
use crate::kernel::Builder;
use crate::{Capabilities, Kernel, Parameters, Recipe, Source};

pub fn add(recipe: &mut Recipe, capabilities: &Capabilities, job: &Job, index: Ty) -> Result<()> {
    let kernel =
        Counting { ty: job.ty, index, values: job.values.is_some(), positions: job.positions.is_some() };
    let rows_per_group = workgroup(capabilities) / job.len;
    let grid = capabilities.flat_grid(job.rows.div_ceil(rows_per_group))?;
    let parameters = Parameters::of(index, [job.rows * job.len])
        .and(Ty::U32, [job.len, rows_per_group * job.len, job.greatest as usize]);
    recipe.add("sort short rows", kernel, grid, &job.buffers(), parameters);
    Ok(())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Counting {
    ty: Ty,
    index: Ty,
    values: bool,
    positions: bool,
}

impl Kernel for Counting {
    fn source(&self, capabilities: &Capabilities) -> Source {
        let Self { ty, index, .. } = *self;
        let k = &Builder::new(capabilities, workgroup(capabilities) as u32);
        let input = k.input(Storage::Word(ty.unsigned()));
        let values = self.values.then(|| k.output(input.storage()));
        let positions = self.positions.then(|| k.output(Storage::Word(Ty::U32)));
        let (elements, [len, per_group, greatest]) = (k.parameter(index), k.parameters(Ty::U32));
        let keys = k.shared(ty.unsigned(), k.threads() as usize);

        let address = k.flat_group().cast(index) * per_group.cast(index) + k.thread().cast(index);
        let bits = input.load(address.min(elements - 1));
        let own = key(ty, bits, greatest);
        keys.store(k.thread(), own);
        k.barrier();

        k.return_if(k.thread().ge(per_group) | address.ge(elements));
        let position = k.thread() % len;
        let (row_start, rank) = (k.thread() - position, k.var(k.u32(0)));
        k.for_range(0, len, 1, |other| {
            let other_key = keys.load(row_start + other);
            rank.set(rank.get() + (other_key.lt(own) | other_key.eq(own) & other.lt(position)).cast(Ty::U32));
        });
        let target = address - position.cast(index) + rank.get().cast(index);
        values.inspect(|values| values.store(target, bits));
        positions.inspect(|positions| positions.store(target, position));
        k.finish()
    }
}
