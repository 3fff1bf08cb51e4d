//! A scan along an inner axis: neighbouring threads walk down neighbouring columns.

use fusor_core::Result;
use fusor_core::dtype::Ty;
use fusor_core::task::Scan;

use super::{Pass, buffers};
use crate::algorithms::team::Monoid;
use crate::algorithms::workgroup;
use crate::kernel::{Builder, Val};
use crate::{Capabilities, Kernel, Parameters, Recipe, Slot, Source};

/// The longest serial run of blocks, which bounds the rounding error of a sum.
const MOST_BLOCKS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Strided {
    monoid: Monoid,
    index: Ty,
    pass: Pass,
    /// The elements that a thread loads together.
    block: usize,
}

impl Strided {
    pub fn new(capabilities: &Capabilities, task: &Scan, monoid: Monoid, index: Ty) -> Self {
        let block = if task.len <= 4 || capabilities.software { 4 } else { 8 };
        Self { monoid, index, pass: Pass::Whole, block }
    }

    /// As long as leaves enough threads to fill the device.
    pub fn piece(&self, capabilities: &Capabilities, task: &Scan) -> usize {
        let wanted = capabilities.compute_units as usize * 1024;
        let blocks = task.outer * task.len * task.inner / wanted / self.block;
        self.block * blocks.clamp(4, MOST_BLOCKS)
    }

    pub fn add(
        self,
        recipe: &mut Recipe,
        capabilities: &Capabilities,
        task: &Scan,
        pass: Pass,
        buffers: &[Slot],
    ) -> Result<()> {
        let piece = self.piece(capabilities, task);
        let pieces = task.len.div_ceil(piece);
        let walkers = task.outer * pieces * task.inner;
        let grid = capabilities.flat_grid(walkers.div_ceil(workgroup(capabilities)))?;
        let parameters = Parameters::of(self.index, [task.len, task.inner, piece, pieces, walkers]);
        recipe.add(format!("{}, by columns", pass.name()), Self { pass, ..self }, grid, buffers, parameters);
        Ok(())
    }
}

impl Kernel for Strided {
    fn source(&self, capabilities: &Capabilities) -> Source {
        let Self { monoid, index, pass, block } = *self;
        let k = &Builder::new(capabilities, workgroup(capabilities) as u32);
        let (input, output, seeds) = buffers(k, monoid, pass);
        let [len, inner, piece_len, pieces, walkers] = k.parameters(index);
        let walker = k.global_thread(index);
        k.return_if(walker.ge(walkers));
        let (number, column) = walker.div_rem(inner);
        let (outer, piece) = number.div_rem(pieces);
        let end = (piece * piece_len + piece_len).min(len);
        let seed =
            seeds.map(|seeds| k.guarded(piece.gt(0), monoid.identity(k), || seeds.load(walker - inner)));

        let carried = k.var(monoid.identity(k));
        k.for_range(piece * piece_len, end, block, |position| {
            // The last block repeats the last element, so that no load waits for a branch.
            let places: Vec<(Val, Val)> = (0..block)
                .map(|i| {
                    ((outer * len + (position + i).min(end - 1)) * inner + column, (position + i).lt(end))
                })
                .collect();
            let mut values: Vec<Val> = places
                .iter()
                .map(|&(address, inside)| inside.select(input.load(address), monoid.identity(k)))
                .collect();
            monoid.accumulate(&mut values);
            let before = carried.get();
            carried.set(monoid.combine(before, values[block - 1]));
            if pass != Pass::Totals {
                for (&(address, inside), value) in places.iter().zip(values) {
                    let value = monoid.combine(before, value);
                    k.when(inside, || {
                        output.store(address, seed.map_or(value, |seed| monoid.combine(seed, value)))
                    });
                }
            }
        });
        if pass == Pass::Totals {
            output.store(walker, carried.get());
        }
        k.finish()
    }
}
