//! Allocates device memory for the pool, within the device's capacity, and tracks whether queued work still
//! uses each buffer.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use fusor_core::ir::Placement;
use fusor_core::runtime::Binding;
use fusor_core::{Result, error};

use super::queue::{LeakOnExit, Queue};
use crate::driver::{Driver, Slice};

/// The memory of one device.
pub(super) struct Heap<D: Driver> {
    queue: Arc<Queue<D>>,
    /// Some drivers page past the device's memory, and fail only when a kernel needs it all.
    capacity: u64,
    used: AtomicU64,
}

/// A share of a heap's capacity.
struct HeapReservation<D: Driver> {
    heap: Arc<Heap<D>>,
    bytes: u64,
}

impl<D: Driver> Drop for HeapReservation<D> {
    fn drop(&mut self) {
        self.heap.used.fetch_sub(self.bytes, Relaxed);
    }
}

pub(super) struct Allocation<D: Driver> {
    buffer: LeakOnExit<D::Buffer>,
    reservation: HeapReservation<D>,
    /// The epoch of the last command that used it.
    last_use: AtomicU64,
}

impl<D: Driver> Heap<D> {
    pub fn new(queue: Arc<Queue<D>>, capacity: Option<u64>) -> Arc<Self> {
        Arc::new(Self { queue, capacity: capacity.unwrap_or(u64::MAX), used: AtomicU64::new(0) })
    }

    pub fn allocate(self: &Arc<Self>, bytes: usize, placement: Placement) -> Result<Allocation<D>> {
        let queue = &self.queue;
        let grown = |used: u64| used.checked_add(bytes as u64).filter(|&total| total <= self.capacity);
        self.used
            .fetch_update(Relaxed, Relaxed, grown)
            .map_err(|_| error::out_of_memory(queue.device, bytes))?;
        let reservation = HeapReservation { heap: self.clone(), bytes: bytes as u64 };
        let buffer = queue.call(|driver| driver.allocate(bytes, placement))?;
        Ok(Allocation { buffer: LeakOnExit::new(buffer), reservation, last_use: AtomicU64::new(0) })
    }

    /// A buffer that someone else allocated. It is never idle, since the queue may be waiting for their writes to it.
    pub fn adopt(self: &Arc<Self>, buffer: D::Buffer) -> Allocation<D> {
        let reservation = HeapReservation { heap: self.clone(), bytes: 0 };
        Allocation { buffer: LeakOnExit::new(buffer), reservation, last_use: AtomicU64::new(u64::MAX) }
    }
}

impl<D: Driver> Allocation<D> {
    /// The allocation behind a binding.
    pub fn of<'a>(binding: Binding<'a>, queue: &Queue<D>) -> Result<&'a Self> {
        binding
            .memory
            .device()
            .ok_or_else(|| error::driver(queue.device, "it was given another backend's memory"))
    }

    pub fn at(&self, offset: usize) -> Slice<'_, D> {
        (&self.buffer, offset)
    }

    /// Notes that `queue` has just been given a command that uses it.
    pub fn note_use(&self, queue: &Queue<D>) {
        // A peer's epochs say nothing about this device's.
        let own = std::ptr::eq(queue, &*self.reservation.heap.queue);
        self.last_use.fetch_max(if own { queue.epoch() } else { u64::MAX }, SeqCst);
    }

    /// Whether no queued work uses it.
    pub fn is_idle(&self) -> bool {
        self.reservation.heap.queue.has_finished(self.last_use.load(SeqCst))
    }
}
