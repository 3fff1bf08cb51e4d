//! Scattered addition: `target[indices[i]] += values[i]`.
//!
//! Each element of the target takes its values in the order of `i`. Threads divide the target among them,
//! not the indices, so their number changes no sum.

use std::marker::PhantomData;
use std::num::Wrapping;
use std::ops::{AddAssign, Range};

use fusor_core::Result;
use fusor_core::ir::{RegisterType, ScatterAdd};
use fusor_core::runtime::{KernelReport, Launch, Prepared};

use super::{GRAIN, Pieces, SharedSlice, report};
use crate::pool;

/// From rows this wide it pays for each thread to read all the indices and add only its own.
const WIDE: usize = 16;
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
        unsafe { for_each_share::<T>(self.0, &launch, |share| share.add_to(share.part_of(&target))) };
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
        let add = |share: &ScatterShare<'_, f32>| {
            // SAFETY: both buffers are as long as the target, and each share has its own elements of them.
            let (target, sums) = unsafe { (share.part_of(&target), share.part_of(&sums)) };
            share.copy_reached(target, sums, f64::from);
            share.add_to(sums);
            share.copy_reached(sums, target, |sum| sum as f32);
        };
        // SAFETY: the bindings cover the task.
        unsafe { for_each_share(self.task, &launch, add) };
        Ok(())
    }

    fn describe(&self) -> Vec<KernelReport> {
        report("scatter, in the order of the indices, adding in f64".into())
    }
}

/// Some rows of one slab of the target, and the values of that slab.
struct ScatterShare<'a, T> {
    indices: &'a [u32],
    values: &'a [T],
    rows: Range<usize>,
    inner: usize,
    /// Where the rows start in the target.
    start: usize,
}

/// Calls `work`, on several threads, with shares that cover the target once.
///
/// # Safety
/// The first two bindings hold the indices and the values of `task`.
unsafe fn for_each_share<T: Send + Sync>(
    task: ScatterAdd,
    launch: &Launch<'_>,
    work: impl Fn(&ScatterShare<'_, T>) + Sync,
) {
    let ScatterAdd { outer, len, count, inner, .. } = task;
    let (indices, values) =
        (SharedSlice::<u32>::of(&launch.buffers[0]), SharedSlice::<T>::of(&launch.buffers[1]));
    let slabs = Pieces::new(outer, GRAIN / (count * inner));
    let sharers = if inner < WIDE { 1 } else { (pool::threads() / outer).min(count * inner / GRAIN).max(1) };
    let shares = Pieces::new(len, len.div_ceil(sharers));
    pool::run(slabs.count() * shares.count(), |job| {
        let rows = shares.get(job % shares.count());
        for slab in slabs.get(job / shares.count()) {
            // SAFETY: the caller's promise.
            let (indices, values) =
                unsafe { (indices.part(0, count), values.part(slab * count * inner, count * inner)) };
            work(&ScatterShare {
                indices,
                values,
                rows: rows.clone(),
                inner,
                start: (slab * len + rows.start) * inner,
            });
        }
    });
}

impl<T: Copy> ScatterShare<'_, T> {
    /// # Safety
    /// `buffer` is as long as the target, and nothing else uses this share of it meanwhile.
    #[expect(clippy::mut_from_ref)]
    unsafe fn part_of<'b, S>(&self, buffer: &'b SharedSlice<S>) -> &'b mut [S] {
        // SAFETY: the caller's promise.
        unsafe { buffer.part_mut(self.start, self.rows.len() * self.inner) }
    }

    /// The elements of the row at `index`, if this share has it.
    fn row(&self, index: u32) -> Option<Range<usize>> {
        let row = (index as usize).wrapping_sub(self.rows.start);
        (row < self.rows.len()).then(|| row * self.inner..(row + 1) * self.inner)
    }

    fn add_to<S: AddAssign + From<T>>(&self, sums: &mut [S]) {
        // Rows this narrow are never divided among shares.
        if self.inner == 1 {
            for (&index, &value) in self.indices.iter().zip(self.values) {
                if let Some(sum) = sums.get_mut(index as usize) {
                    *sum += value.into();
                }
            }
            return;
        }
        for (&index, values) in self.indices.iter().zip(self.values.chunks_exact(self.inner)) {
            if let Some(row) = self.row(index) {
                sums[row].iter_mut().zip(values).for_each(|(sum, &value)| *sum += value.into());
            }
        }
    }

    /// Copies at least the rows that the indices reach, in no more steps than there are indices.
    fn copy_reached<A: Copy, B>(&self, from: &[A], to: &mut [B], convert: impl Fn(A) -> B) {
        let mut copy = |part: Range<usize>| {
            to[part.clone()].iter_mut().zip(&from[part]).for_each(|(to, &from)| *to = convert(from));
        };
        if self.rows.len() <= self.indices.len() {
            copy(0..from.len());
        } else {
            self.indices.iter().filter_map(|&index| self.row(index)).for_each(copy);
        }
    }
}
