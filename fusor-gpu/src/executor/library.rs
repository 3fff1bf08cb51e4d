//! Runs a task by a vendor's library, such as cuBLAS, in calls that are each within the device's budget.
//!
//! A matrix product that is too long is cut by matrices or by rows. Any other such task is left to
//! generated kernels, which can be cut.

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::ir::{Matmul, Task};
use fusor_core::runtime::{KernelReport, Launch, Prepared};
use smallvec::SmallVec;

use super::prepared::with_buffers;
use super::queue::{LeakOnExit, Queue, WindowShare};
use crate::algorithms::matmul;
use crate::driver::{Driver, LibraryCall};
use crate::{GpuWork, generate};

/// A product is cut at multiples of this many rows, which fill a library's tiles.
const ROWS: usize = 128;
/// A product's output among its buffers.
const OUTPUT: usize = 2;
/// About the passes over its data that a library takes for any other task.
const PASSES: usize = 4;

struct PreparedCall<D: Driver> {
    call: LeakOnExit<Box<dyn LibraryCall<D>>>,
    /// The byte of a product's output where its part starts.
    start: usize,
    share: WindowShare,
}

pub(super) struct PreparedCalls<D: Driver> {
    queue: Arc<Queue<D>>,
    /// At least one.
    calls: Vec<PreparedCall<D>>,
    scratch: Vec<usize>,
}

impl<D: Driver> PreparedCalls<D> {
    /// `None` if the task is left to generated kernels.
    pub fn new(queue: &Arc<Queue<D>>, task: &Task) -> Result<Option<Self>> {
        let mut prepared = Self { queue: queue.clone(), calls: Vec::new(), scratch: Vec::new() };
        let is_taken = match task {
            Task::Rows(..) => false,
            Task::Matmul(product) => prepared.add_product(product, 0)?,
            // A library's call cannot be cut, but generated kernels can.
            _ => {
                let work = generate::pass_work(task) * PASSES;
                work <= queue.budget && prepared.add(task, 0, work)?
            }
        };
        Ok(is_taken.then_some(prepared))
    }

    /// Says whether the library takes `task`.
    fn add(&mut self, task: &Task, start: usize, work: GpuWork) -> Result<bool> {
        let Some(call) = self.queue.call_loading(|driver| Ok(driver.library(task)))? else {
            return Ok(false);
        };
        self.scratch.resize(self.scratch.len().max(call.scratch().len()), 0);
        self.scratch.iter_mut().zip(call.scratch()).for_each(|(kept, &bytes)| *kept = bytes.max(*kept));
        self.calls.push(PreparedCall { call: LeakOnExit::new(call), start, share: self.queue.share(work) });
        Ok(true)
    }

    /// Adds a product in runs of its matrices, or of one matrix's rows. No sum is cut.
    fn add_product(&mut self, product: &Matmul, start: usize) -> Result<bool> {
        let (work, budget) = (matmul::library_work(product), self.queue.budget);
        if work <= budget {
            return self.add(&Task::Matmul(product.clone()), start, work);
        }
        let (extent, unit) = product.batch.first().map_or((product.m, ROWS), |&extent| (extent, 1));
        if product.batch.is_empty() && extent <= ROWS {
            return Ok(false);
        }
        let fitting = budget.fits(matmul::library_work(&part(product, 0, unit)));
        let len = unit * fitting.clamp(1, (extent.div_ceil(unit) - 1).max(1));
        let results = product.batch.iter().product::<usize>() * product.m * product.n;
        for first in (0..extent).step_by(len) {
            let start = start + results / extent * first * product.dtype.size();
            if !self.add_product(&part(product, first, len.min(extent - first)), start)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// `len` coordinates of the slowest axis of a product's result, from `first` on.
fn part(product: &Matmul, first: usize, len: usize) -> Matmul {
    let mut part = product.clone();
    if product.batch.is_empty() {
        part.left.offset += first * part.left.row_stride;
        return Matmul { m: len, ..part };
    }
    part.batch[0] = len;
    for side in [&mut part.left, &mut part.right] {
        side.offset += first * side.batch_strides[0];
        side.batch_strides.drain(..usize::from(len == 1));
    }
    part.batch.drain(..usize::from(len == 1));
    part
}

impl<D: Driver> Prepared for PreparedCalls<D> {
    fn scratch(&self) -> &[usize] {
        &self.scratch
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        with_buffers(&self.queue, launch, |slices| {
            for PreparedCall { call, start, share } in &self.calls {
                let mut slices: SmallVec<[_; 8]> = slices.into();
                if *start > 0 {
                    slices[OUTPUT].1 += start;
                }
                // SAFETY: the caller vouches for the bindings, and each call keeps to a part of the task.
                self.queue.command(*share, |driver| unsafe { call.launch(driver, &slices) })?;
            }
            self.queue.count_launch();
            Ok(())
        })
    }

    fn describe(&self) -> Vec<KernelReport> {
        let name = match (self.calls[0].call.name(), self.calls.len()) {
            (name, 1) => name,
            (name, calls) => format!("{name}, the first of {calls} launches"),
        };
        vec![KernelReport { name, source: None }]
    }
}
