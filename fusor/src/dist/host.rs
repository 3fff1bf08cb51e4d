//! Arrays as the bytes that messages and files carry.

use fusor_core::graph::Node;
use fusor_core::memory::HostMemory;
use fusor_core::transfer;

use crate::{Array, Device, Element, Result};

pub(super) fn host_memory(bytes: usize) -> Result<HostMemory> {
    let host = Device::cpu().0;
    host.account().obtain(host.id(), bytes, || HostMemory::zeroed(bytes))
}

/// Evaluates `node` into `bytes`, of exactly its size.
pub(super) fn download(node: &Node, bytes: &mut [u8]) -> Result<()> {
    pollster::block_on(transfer::download(node, bytes))
}

pub(super) fn to_host(node: &Node) -> Result<HostMemory> {
    let mut memory = host_memory(node.bytes())?;
    download(node, memory.bytes_mut())?;
    Ok(memory)
}

/// The array on `device` of the elements in `memory`, which came from arrays of `T`.
pub(super) fn from_host<T: Element>(
    op: &'static str,
    device: &Device,
    shape: &[usize],
    memory: HostMemory,
) -> Result<Array<T>> {
    transfer::adopt(op, device.0, T::DTYPE, shape, memory).map(Array::from_node)
}
