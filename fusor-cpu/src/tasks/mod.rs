//! The tasks that are not row programs.
//!
//! Wherever rounding depends on how work is cut, the cut follows from the shape alone, so no result
//! depends on the number of threads.

mod closure;
#[cfg(feature = "faer")]
mod factor;
mod fft;
mod fft_bytes;
mod matmul;
mod put;
mod scan;
mod scatter;
mod segments;
mod shares;
mod sort;
mod tally;
#[cfg(test)]
mod tests;

use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use fusor_core::ir::Task;
use fusor_core::runtime::{Account, Binding, Counters, KernelReport, Prepared, Reservation};
use fusor_core::{Result, error};

use crate::backend::{DEVICE, address};
use crate::pool::SharedPtr;

/// Elements that are worth handing to another thread, where each takes a cycle or two.
const GRAIN: usize = 1 << 15;

pub(crate) fn prepare(task: &Task, counters: &Arc<Counters>) -> Result<Box<dyn Prepared>> {
    let prepared = match task {
        Task::Rows(..) | Task::Chain(_) | Task::Loop(_) | Task::Attention(_) => None,
        Task::Matmul(task) => matmul::prepare(task, None, counters.clone()),
        Task::Contract(task) => {
            task.only_windows().and_then(|own| matmul::prepare(&task.product, Some(own), counters.clone()))
        }
        Task::Cumulative(task) => scan::prepare(*task),
        Task::Sort(task) => sort::prepare(*task, counters.clone()),
        Task::Fft(task) => fft::prepare(*task, counters.clone()),
        Task::ScatterAdd(task) => tally::prepare(*task).or_else(|| scatter::prepare(*task)),
        Task::SegmentSum(task) => segments::prepare(*task),
        Task::Put(task) => put::prepare(*task),
        #[cfg(feature = "faer")]
        Task::Factor(task) => Some(factor::prepare(task, counters.clone())),
        #[cfg(not(feature = "faer"))]
        Task::Factor(_) => return Err(error::invalid(error::UNNAMED, "it needs fusor's feature `linalg`")),
        Task::Kernel(call, arrays) => closure::prepare(call, arrays),
    };
    prepared.ok_or_else(|| error::driver(DEVICE, format_args!("it has no algorithm for {task:?}")))
}

/// The elements of a binding, for the threads of a task to take parts of.
struct SharedSlice<T>(SharedPtr<T>);

impl<T> SharedSlice<T> {
    fn of(binding: &Binding<'_>) -> Self {
        Self(SharedPtr(address(binding).cast()))
    }

    fn pointer(&self, offset: usize) -> *mut T {
        self.0.get().wrapping_add(offset)
    }

    /// # Safety
    /// The binding holds these elements, and nothing writes them meanwhile.
    unsafe fn part(&self, start: usize, len: usize) -> &[T] {
        // SAFETY: the caller's promise; host memory is initialised, and aligned to its elements.
        unsafe { std::slice::from_raw_parts(self.pointer(start), len) }
    }

    /// # Safety
    /// The binding holds these elements, and nothing else uses them meanwhile.
    #[expect(clippy::mut_from_ref)]
    unsafe fn part_mut(&self, start: usize, len: usize) -> &mut [T] {
        // SAFETY: as in `part`.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(start), len) }
    }
}

/// `0..len` in pieces of `size`, the last of which may be shorter.
#[derive(Clone, Copy, Debug)]
struct Pieces {
    len: usize,
    size: usize,
}

impl Pieces {
    fn new(len: usize, size: usize) -> Self {
        Self { len, size: size.min(len).max(1) }
    }

    fn count(self) -> usize {
        self.len.div_ceil(self.size)
    }

    fn get(self, index: usize) -> Range<usize> {
        index * self.size..self.len.min((index + 1) * self.size)
    }

    fn iter(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.count()).map(move |index| self.get(index))
    }
}

/// Runs `work`, which must be `#[inline(always)]`, compiled for AVX2 where the processor has it.
#[inline(always)]
fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        if crate::Isa::Avx2.is_available() && std::arch::is_x86_feature_detected!("bmi2") {
            // SAFETY: the processor has these features.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}

/// Elements that one thread works in, which count as live.
struct Working<'a, T> {
    elements: Vec<T>,
    _reservation: Reservation<'a>,
}

impl<'a, T: Clone + Default> Working<'a, T> {
    /// `len` default values, or `OutOfMemory`.
    fn new(account: &'a Account, len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>());
        let _reservation = account.reserve(DEVICE, bytes)?;
        let mut elements = account.obtain(DEVICE, bytes, || {
            let mut elements = Vec::new();
            elements.try_reserve_exact(len).ok().map(|()| elements)
        })?;
        elements.resize(len, T::default());
        Ok(Self { elements, _reservation })
    }
}

impl<T> Deref for Working<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.elements
    }
}

impl<T> DerefMut for Working<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.elements
    }
}

fn report(name: String) -> Vec<KernelReport> {
    vec![KernelReport { name, source: None }]
}
