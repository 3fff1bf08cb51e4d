//! Buffers, which return to their device's pool when dropped. A loop that makes a 4 MB result on each
//! step allocates twice, and then takes turns with those two.

use std::sync::atomic::AtomicBool;

use crate::ir::{BINDING_ALIGNMENT, Placement};
use crate::runtime::{Binding, Device, HostMemory, Memory};
use crate::{Result, error};

/// Rounds up to one of eight sizes between each power of two and the next.
fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(BINDING_ALIGNMENT))
}

/// Memory on a device's account, which returns to its pool when dropped.
pub struct Buffer {
    /// `None` only while it is being made or dropped.
    memory: Option<Memory>,
    bytes: usize,
    /// `None` for memory that cannot be pooled.
    capacity: Option<usize>,
    placement: Placement,
    owner: Device,
    is_foreign: bool,
    /// Whether the user may have a reference into it.
    pub(crate) is_lent: AtomicBool,
}

impl Buffer {
    /// `bytes` of arbitrary contents in the device's usual placement.
    pub fn new(device: Device, bytes: usize) -> Result<Self> {
        Self::placed(device, bytes, device.placement())
    }

    /// `bytes` of arbitrary contents: `Host` on the CPU, else `Device` or `DevicePeer`.
    pub fn placed(owner: Device, bytes: usize, placement: Placement) -> Result<Self> {
        owner.check_fits("allocate", bytes)?;
        let largest = usize::try_from(owner.info().max_buffer_size).unwrap_or(usize::MAX);
        let least = bytes.max(1).next_multiple_of(BINDING_ALIGNMENT);
        let capacity = size_class(least).min(largest - largest % BINDING_ALIGNMENT).max(least);
        // A peer may still be reading a shared buffer, which its owner's queue knows nothing of.
        let pooled = (placement != Placement::DevicePeer).then_some(capacity);

        let mut buffer = Self::reserve(owner, bytes, pooled, placement)?;
        if buffer.memory.is_none() {
            let allocate = || owner.executor().allocate(capacity, placement);
            buffer.memory = Some(allocate().or_else(|cause| match cause {
                error::Error::OutOfMemory { .. } => {
                    owner.account().trim();
                    // Drivers give freed memory back only once the work that used it is done.
                    if super::wait::CAN_BLOCK {
                        super::wait::midway(owner.executor().synchronise())?;
                    }
                    allocate()
                }
                other => Err(other),
            })?);
            owner.account().ledger.lock().note_peak();
        }
        Ok(buffer)
    }

    /// Puts memory that the caller already has on the CPU device's account.
    pub fn adopt(cpu: Device, memory: HostMemory) -> Result<Self> {
        Self::unpooled(cpu, memory.size(), Memory::Host(memory))
    }

    /// The first `bytes` of memory that is not fusor's, in the device's usual placement. It is only read, and never pooled.
    pub fn foreign(owner: Device, bytes: usize, memory: Memory) -> Result<Self> {
        let mut buffer = Self::unpooled(owner, bytes, memory)?;
        buffer.is_foreign = true;
        Ok(buffer)
    }

    fn unpooled(owner: Device, bytes: usize, memory: Memory) -> Result<Self> {
        let mut buffer = Self::reserve(owner, bytes, None, owner.placement())?;
        buffer.memory = Some(memory);
        owner.account().ledger.lock().note_peak();
        Ok(buffer)
    }

    /// Counts `bytes` as live, with pooled memory if there is some of that capacity.
    fn reserve(owner: Device, bytes: usize, capacity: Option<usize>, placement: Placement) -> Result<Self> {
        let mut ledger = owner.account().ledger.lock();
        ledger.charge(owner.id(), bytes)?;
        let memory = capacity.and_then(|capacity| ledger.take(capacity));
        if memory.is_some() {
            ledger.note_peak();
        }
        let evicted = ledger.shrink(usize::MAX);
        drop(ledger);
        drop(evicted);
        Ok(Self { memory, bytes, capacity, placement, owner, is_foreign: false, is_lent: false.into() })
    }

    /// The allocation.
    pub fn memory(&self) -> &Memory {
        self.memory.as_ref().expect("a finished buffer has memory")
    }

    /// The allocation from `offset` bytes on.
    pub fn binding(&self, offset: usize) -> Binding<'_> {
        Binding { memory: self.memory(), offset }
    }

    /// The bytes of a host buffer.
    ///
    /// # Safety
    /// Nothing may write to it meanwhile, which holds while it belongs to a node that the caller
    /// holds.
    pub unsafe fn host_bytes(&self) -> Option<&[u8]> {
        // SAFETY: host memory is initialised and at least this long, and the caller rules out writes.
        self.memory().host().map(|host| unsafe { std::slice::from_raw_parts(host.as_ptr(), self.bytes) })
    }

    /// The bytes of a host buffer that nothing shares yet.
    pub fn host_bytes_mut(&mut self) -> Option<&mut [u8]> {
        match &mut self.memory {
            Some(Memory::Host(host)) => Some(&mut host.bytes_mut()[..self.bytes]),
            _ => None,
        }
    }

    /// The vector that it [adopted](Self::adopt). It is left with no bytes, and must only be dropped.
    pub(crate) fn take_vec<T: bytemuck::Pod>(&mut self) -> Option<Vec<T>> {
        match &mut self.memory {
            Some(Memory::Host(host)) if self.capacity.is_none() && host.size() == self.bytes => {
                host.take_vec()
            }
            _ => None,
        }
    }

    /// The size that was asked for.
    pub fn size(&self) -> usize {
        self.bytes
    }

    /// The kind of memory that it is.
    pub fn placement(&self) -> Placement {
        self.placement
    }

    /// Whether its memory is [not fusor's](Self::foreign).
    pub fn is_foreign(&self) -> bool {
        self.is_foreign
    }

    /// The device that allocated it: the CPU for all host memory.
    pub fn owner(&self) -> Device {
        self.owner
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut ledger = self.owner.account().ledger.lock();
        ledger.live -= self.bytes;
        if let Some(capacity) = self.capacity
            && let Some(memory) = self.memory.take()
        {
            ledger.keep(capacity, memory);
        }
        let share = self.owner.info().memory.map_or(usize::MAX, |memory| (memory / 2) as usize);
        let kept = ledger.allowance().min(share);
        let evicted = ledger.shrink(kept);
        drop(ledger);
        drop(evicted);
    }
}
