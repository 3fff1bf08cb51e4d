//! Scattered writes: `target[indices[i]] = values[i]`, in the order of `i`, so that the last one stays.

use fusor_core::Result;
use fusor_core::ir::Put;
use fusor_core::runtime::{KernelReport, Launch, Prepared};

use super::shares::for_each_share;
use super::{GRAIN, SharedSlice, report};
use crate::pool;

pub(super) fn prepare(task: Put) -> Option<Box<dyn Prepared>> {
    Some(match task.size {
        1 => Box::new(Writer::<1>(task)),
        2 => Box::new(Writer::<2>(task)),
        4 => Box::new(Writer::<4>(task)),
        8 => Box::new(Writer::<8>(task)),
        16 => Box::new(Writer::<16>(task)),
        _ => return None,
    })
}

/// Of elements of `SIZE` bytes.
struct Writer<const SIZE: usize>(Put);

impl<const SIZE: usize> Writer<SIZE> {
    /// Threads divide the columns, since a few rows would leave most of them idle.
    ///
    /// # Safety
    /// The bindings cover the task.
    unsafe fn copy_long_rows(&self, launch: &Launch<'_>, target: &SharedSlice<[u8; SIZE]>) {
        let Put { outer, len, count, inner, .. } = self.0;
        let (indices, values) =
            (SharedSlice::<u32>::of(&launch.buffers[0]), SharedSlice::of(&launch.buffers[1]));
        let parts = pool::threads().min(inner / (GRAIN / 8));
        pool::run(outer * parts, |job| {
            let (slab, columns) = (job / parts, pool::part(job % parts, parts, inner));
            // SAFETY: the caller's promise, and each job has its own columns of the target.
            unsafe {
                for (entry, &row) in
                    indices.part(0, count).iter().enumerate().filter(|own| (*own.1 as usize) < len)
                {
                    let from = values.part((slab * count + entry) * inner + columns.start, columns.len());
                    let first = (slab * len + row as usize) * inner + columns.start;
                    target.part_mut(first, columns.len()).copy_from_slice(from);
                }
            }
        });
    }
}

impl<const SIZE: usize> Prepared for Writer<SIZE> {
    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let Put { outer, len, count, inner, .. } = self.0;
        let target = SharedSlice::<[u8; SIZE]>::of(&launch.buffers[2]);
        if inner >= GRAIN {
            // SAFETY: the caller's promise is passed on.
            unsafe { self.copy_long_rows(&launch, &target) };
            return Ok(());
        }
        // SAFETY: the bindings cover the task, and each share has its own elements of the target.
        unsafe {
            for_each_share([outer, len, count, inner], &launch, |share| {
                share.update(share.part_of(&target), |element, value| *element = value);
            });
        }
        Ok(())
    }

    fn describe(&self) -> Vec<KernelReport> {
        report("put, in the order of the indices".into())
    }
}
