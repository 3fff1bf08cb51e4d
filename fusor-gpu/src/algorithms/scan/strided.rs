//! A scan along any axis but the last, as down the columns of a matrix. Neighbouring threads take
//! neighbouring columns, so together they read memory in order.

use fusor_core::Result;
use fusor_core::ir::Cumulative;

use super::buffers::ScanBuffers;
use super::{ScanForm, ScanPass};
use crate::algorithms::partial::{Held, PartialScan, ScaledProduct};
use crate::algorithms::workgroup;
use crate::kernel::{Lanes, SourceBuilder, Val};
use crate::{BufferSlot, Capabilities, KernelSource, KernelSpec, LaunchList, Parameters};

/// The longest serial run of blocks, which bounds the rounding error of a sum.
const MOST_BLOCKS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Strided {
    form: ScanForm,
    pass: ScanPass,
    /// The elements that a thread loads together.
    block: usize,
}

impl Strided {
    pub(super) fn new(capabilities: &Capabilities, task: &Cumulative, form: ScanForm) -> Self {
        let block = if task.len <= 4 || capabilities.software { 4 } else { 8 };
        Self { form, pass: ScanPass::Whole, block }
    }

    /// As long as leaves enough threads to fill the device.
    pub fn piece(&self, capabilities: &Capabilities, task: &Cumulative) -> usize {
        let wanted = capabilities.compute_units as usize * 1024;
        let blocks = task.outer * task.len * task.inner / wanted / self.block;
        self.block * blocks.clamp(4, MOST_BLOCKS)
    }

    pub fn add(
        self,
        launches: &mut LaunchList,
        capabilities: &Capabilities,
        task: &Cumulative,
        pass: ScanPass,
        buffers: &[BufferSlot],
    ) -> Result<()> {
        let piece = self.piece(capabilities, task);
        let pieces = task.len.div_ceil(piece);
        let walkers = task.outer * pieces * task.inner;
        let grid = capabilities.flat_grid(walkers.div_ceil(workgroup(capabilities)))?;
        let parameters = Parameters::of(self.form.index, [task.len, task.inner, piece, pieces, walkers]);
        launches.add(
            format!("{}, by columns", pass.name()),
            Self { pass, ..self },
            grid,
            buffers,
            parameters,
        );
        Ok(())
    }
}

impl KernelSpec for Strided {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let k = &SourceBuilder::new(capabilities, workgroup(capabilities) as u32);
        if self.form.is_scaled() {
            self.write::<ScaledProduct>(k)
        } else {
            self.write::<Val>(k)
        }
        k.finish()
    }
}

impl Strided {
    fn write<'k, P: PartialScan<'k>>(&self, k: &'k SourceBuilder) {
        let Self { form: form @ ScanForm { monoid, index, .. }, pass, block } = *self;
        let buffers = ScanBuffers::new(k, form, pass);
        let [len, inner, piece_len, pieces, walkers] = k.parameters(index);
        let (walker, width) = (k.global_thread(index), buffers.width());
        k.return_if(walker.ge(walkers));
        let (number, column) = walker.div_rem(inner);
        let (outer, piece) = number.div_rem(pieces);
        let end = (piece * piece_len + piece_len).min(len);
        let seed = buffers.seed::<P>(walker, inner, piece.eq(0));

        let carried = Held::new(monoid.identity::<P>(k));
        k.for_range(piece * piece_len, end, block, |position| {
            // The last block repeats the last element, so that no load waits for a branch.
            let address = |i: usize| ((outer * len + (position + i).min(end - 1)) * inner + column) * width;
            let places: Vec<(Val, Val)> = (0..block).map(|i| (address(i), (position + i).lt(end))).collect();
            let load = |&(address, inside): &(Val<'k>, Val<'k>)| {
                let numbers: Lanes = (0..width).map(|i| buffers.input.skip(i).load(address)).collect();
                buffers.decode::<P>(&numbers).or_else(inside, monoid.identity(k))
            };
            let mut values: Vec<P> = places.iter().map(load).collect();
            monoid.accumulate(&mut values);
            monoid.follow(&[carried.get()], &mut values);
            carried.set(values[block - 1]);
            if pass != ScanPass::Totals {
                for (&(address, inside), value) in places.iter().zip(values) {
                    let numbers = buffers.encode(seed.as_ref().map_or(value, |seed| seed.apply(value)));
                    k.when(inside, || {
                        (0..width).for_each(|i| buffers.output.skip(i).store(address, numbers[i]))
                    });
                }
            }
        });
        if pass == ScanPass::Totals {
            carried.get().store(buffers.output, walker);
        }
    }
}
