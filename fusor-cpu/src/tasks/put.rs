//! Scattered writes: `target[indices[i]] = values[i]`, in the order of `i`, so that the last one stays.

use fusor_core::Result;
use fusor_core::ir::Put;
use fusor_core::runtime::{KernelReport, Launch, Prepared};

use super::shares::for_each_share;
use super::{SharedSlice, report};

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

impl<const SIZE: usize> Prepared for Writer<SIZE> {
    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let Put { outer, len, count, inner, .. } = self.0;
        let target = SharedSlice::<[u8; SIZE]>::of(&launch.buffers[2]);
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
