//! Arrays as the bytes that messages and files carry.

use std::ops::{Deref, DerefMut};

use fusor_core::error::named;
use fusor_core::runtime::{HostMemory, Reservation};
use fusor_ops::Tensor;

use crate::{Array, Device, Element, Result};

/// Host memory that counts as live.
pub(super) struct Bytes {
    memory: HostMemory,
    reservation: Reservation<'static>,
}

impl Deref for Bytes {
    type Target = HostMemory;

    fn deref(&self) -> &HostMemory {
        &self.memory
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut HostMemory {
        &mut self.memory
    }
}

pub(super) fn host_memory(bytes: usize) -> Result<Bytes> {
    let host = Device::cpu().0;
    let reservation = host.account().reserve(host.id(), bytes)?;
    Ok(Bytes { memory: host.account().obtain(host.id(), bytes, || HostMemory::zeroed(bytes))?, reservation })
}

pub(super) fn to_host(tensor: &Tensor) -> Result<Bytes> {
    let mut memory = host_memory(tensor.bytes())?;
    tensor.download(memory.bytes_mut())?;
    Ok(memory)
}

/// The array on `device` of the elements in `memory`, which came from arrays of `T`.
pub(super) fn from_host<T: Element>(
    op: &'static str,
    device: &Device,
    shape: &[usize],
    Bytes { memory, reservation }: Bytes,
) -> Result<Array<T>> {
    // On the CPU, the array counts them from here on.
    drop(reservation);
    // With this checked, the elements cannot stay on the host as a file's may.
    let checked = device.0.check_new(T::DTYPE, shape);
    let tensor = checked.and_then(|_| Tensor::loaded(device.0, T::DTYPE, shape, memory));
    tensor.map(Array::of).map_err(|cause| named(op, cause))
}
