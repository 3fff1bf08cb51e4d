//! Loaded arrays that their device cannot hold: past its buffer limit, or of a dtype that it lacks.
//!
//! Such a node belongs to the device and has `Placement::Host`. The CPU slices, casts and gathers
//! it, and only the result goes to the device.

use fusor_core::graph::{Node, transfer};
use fusor_core::runtime::{Buffer, Device, HostMemory};

use crate::{DType, Placement, Result};

fn can_hold(device: Device, dtype: DType, bytes: usize) -> bool {
    bytes as u64 <= device.info().max_buffer_size && device.info().dtypes.contains(&dtype)
}

/// A new array on `device` of the elements in `memory`, which stay on the host if they must.
pub(crate) fn adopt(
    op: &'static str,
    device: Device,
    dtype: DType,
    shape: &[usize],
    memory: HostMemory,
) -> Result<Node> {
    if can_hold(device, dtype, memory.size()) {
        return transfer::adopt(op, device, dtype, shape, memory);
    }
    transfer::check_given(op, device.host(), dtype, shape, memory.size())?;
    Ok(Node::stored(device, dtype, shape, Buffer::adopt(device.host(), memory)?))
}

fn is_kept_on_host(node: &Node) -> bool {
    let device = node.device();
    !device.is_cpu()
        && !can_hold(device, node.dtype(), node.bytes())
        && (node.is_empty() || node.placement() == Placement::Host)
}

/// `node` where it can be read: itself, or the same memory as the CPU's if it is kept on the host.
pub(crate) fn readable(node: &Node) -> Result<Node> {
    if !is_kept_on_host(node) {
        return Ok(node.clone());
    }
    pollster::block_on(transfer::to_device(node, node.device().host()))
}

/// The result of `work` on `node`. For a node that is kept on the host, the CPU does the work now,
/// and the result goes to the device if it fits. The device must have the result's dtype.
#[inline]
pub(crate) fn derive(node: &Node, work: impl FnOnce(&Node) -> Result<Node>) -> Result<Node> {
    if !is_kept_on_host(node) {
        return work(node);
    }
    move_to(&work(&readable(node)?)?, node.device())
}

/// An array of the CPU's as one of `device`'s, in its own memory if it fits there.
pub(crate) fn move_to(node: &Node, device: Device) -> Result<Node> {
    let fits = can_hold(device, node.dtype(), node.bytes());
    pollster::block_on(transfer::place(node, device, if fits { device.placement() } else { Placement::Host }))
}
