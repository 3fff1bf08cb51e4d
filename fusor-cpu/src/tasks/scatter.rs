//! Scattered addition: `target[indices[i]] += values[i]`.
//!
//! Each element of the target takes its values in the order of `i`. Threads divide the target among them,
//! not the indices, so their number changes no sum.

use std::marker::PhantomData;
use std::num::Wrapping;
use std::ops::AddAssign;

use fusor_core::Result;
use fusor_core::ir::{RegisterType, ScatterAdd};
use fusor_core::runtime::{KernelReport, Launch, Prepared};

use super::shares::{Share, for_each_share};
use super::{SharedSlice, report};

/// The most values that may be added one after another in `f32`.
const SERIAL_RUN: usize = 32;

pub(super) fn prepare(task: ScatterAdd) -> Option<Box<dyn Prepared>> {
    Some(match task.ty {
        RegisterType::F32 if task.count > SERIAL_RUN => {
            let scratch = [(task.outer * task.len * task.inner).saturating_mul(size_of::<f64>())];
            Box::new(WidenedScatter { task, scratch })
        }
        RegisterType::F32 => Box::new(InPlace::<f32>(task, PhantomData)),
        RegisterType::F64 => Box::new(InPlace::<f64>(task, PhantomData)),
        RegisterType::I32 | RegisterType::U32 => Box::new(InPlace::<Wrapping<u32>>(task, PhantomData)),
        RegisterType::I64 | RegisterType::U64 => Box::new(InPlace::<Wrapping<u64>>(task, PhantomData)),
        RegisterType::Bool => return None,
    })
}

struct InPlace<T>(ScatterAdd, PhantomData<T>);

impl<T: Copy + AddAssign + Send + Sync> Prepared for InPlace<T> {
    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let target = SharedSlice::<T>::of(&launch.buffers[2]);
        // SAFETY: the bindings cover the task, and each share has its own elements of the target.
        unsafe {
            for_each_share::<T>(extents(self.0), &launch, |share| add_share(share, share.part_of(&target)))
        };
        Ok(())
    }

    fn describe(&self) -> Vec<KernelReport> {
        report("scatter, in the order of the indices".into())
    }
}

/// Adds `f32` values in `f64`, since a long `f32` sum drifts and in the end stops growing.
struct WidenedScatter {
    task: ScatterAdd,
    scratch: [usize; 1],
}

impl Prepared for WidenedScatter {
    fn scratch(&self) -> &[usize] {
        &self.scratch
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let (target, sums) =
            (SharedSlice::<f32>::of(&launch.buffers[2]), SharedSlice::<f64>::of(&launch.scratch[0]));
        let add = |share: &Share<'_, f32>| {
            // SAFETY: both buffers are as long as the target, and each share has its own elements of them.
            let (target, sums) = unsafe { (share.part_of(&target), share.part_of(&sums)) };
            share.copy_reached(target, sums, f64::from);
            add_share(share, sums);
            share.copy_reached(sums, target, |sum| sum as f32);
        };
        // SAFETY: the bindings cover the task.
        unsafe { for_each_share(extents(self.task), &launch, add) };
        Ok(())
    }

    fn describe(&self) -> Vec<KernelReport> {
        report("scatter, in the order of the indices, adding in f64".into())
    }
}

fn extents(task: ScatterAdd) -> [usize; 4] {
    [task.outer, task.len, task.count, task.inner]
}

fn add_share<T: Copy, S: Copy + AddAssign + From<T>>(share: &Share<'_, T>, sums: &mut [S]) {
    share.update(sums, |sum, value| *sum += value.into());
}
