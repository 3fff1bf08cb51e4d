//! Adding values at indices. Each target takes its values in the order of the indices.

use std::marker::PhantomData;
use std::num::Wrapping;
use std::ops::AddAssign;

use fusor_core::Result;
use fusor_core::backend::{KernelReport, Launch, Prepared};
use fusor_core::dtype::Ty;
use fusor_core::task::ScatterAdd;

use super::{Buffer, GRAIN, Pieces, report};
use crate::pool;

/// From rows this wide it pays for each thread to read all the indices and add only its own.
const WIDE: usize = 16;

pub(super) fn prepare(task: ScatterAdd) -> Option<Box<dyn Prepared>> {
    Some(match task.ty {
        Ty::F32 => Box::new(Scatter::<f32>(task, PhantomData)),
        Ty::F64 => Box::new(Scatter::<f64>(task, PhantomData)),
        Ty::I32 | Ty::U32 => Box::new(Scatter::<Wrapping<u32>>(task, PhantomData)),
        Ty::I64 | Ty::U64 => Box::new(Scatter::<Wrapping<u64>>(task, PhantomData)),
        Ty::Bool => return None,
    })
}

struct Scatter<T>(ScatterAdd, PhantomData<T>);

impl<T: Copy + AddAssign + Send + Sync> Prepared for Scatter<T> {
    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let ScatterAdd { outer, len, count, inner, .. } = self.0;
        let indices = Buffer::<u32>::of(&launch.buffers[0]);
        let [values, target] = [1, 2].map(|index| Buffer::<T>::of(&launch.buffers[index]));

        let slabs = Pieces::new(outer, GRAIN / (count * inner));
        let sharers =
            if inner < WIDE { 1 } else { (pool::threads() / outer).min(count * inner / GRAIN).max(1) };
        let shares = Pieces::new(len, len.div_ceil(sharers));
        pool::run(slabs.count() * shares.count(), |job| {
            let rows = shares.get(job % shares.count());
            for slab in slabs.get(job / shares.count()) {
                // SAFETY: the bindings cover the task, and each job has its own rows of the target.
                let (indices, values, target) = unsafe {
                    let target = target.part_mut((slab * len + rows.start) * inner, rows.len() * inner);
                    (indices.part(0, count), values.part(slab * count * inner, count * inner), target)
                };
                if inner == 1 {
                    for (&index, &value) in indices.iter().zip(values) {
                        if let Some(sum) = target.get_mut(index as usize) {
                            *sum += value;
                        }
                    }
                    continue;
                }
                for (&index, values) in indices.iter().zip(values.chunks_exact(inner)) {
                    if rows.contains(&(index as usize)) {
                        let sums = &mut target[(index as usize - rows.start) * inner..];
                        sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += value);
                    }
                }
            }
        });
        Ok(())
    }

    fn describe(&self) -> Vec<KernelReport> {
        report("scatter, in the order of the indices".into())
    }
}
