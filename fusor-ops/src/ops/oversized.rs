//! Loaded arrays that their device cannot hold: past its buffer limit, or of a dtype that it lacks.
//!
//! An `f64` file loads on a GPU without `f64`. The tensor belongs to the GPU but stays in host memory.
//! The CPU slices, casts and gathers it, and only the result goes to the GPU.

use fusor_core::graph::{Node, transfer};
use fusor_core::ir::Placement;
use fusor_core::runtime::wait;
use fusor_core::runtime::{Buffer, Device, HostMemory};
use fusor_core::{DType, Result};

use crate::Tensor;

fn can_hold(device: Device, dtype: DType, bytes: usize) -> bool {
    bytes as u64 <= device.info().max_buffer_size && device.info().dtypes.contains(&dtype)
}

impl Tensor {
    /// A new tensor on `device` of the elements in `memory`, which stay on the host if they must.
    pub fn loaded(device: Device, dtype: DType, shape: &[usize], memory: HostMemory) -> Result<Self> {
        if can_hold(device, dtype, memory.size()) {
            return transfer::adopt(device, dtype, shape, memory).map(Self::from);
        }
        transfer::check_given(device.host(), dtype, shape, memory.size())?;
        Ok(Node::stored(device, dtype, shape, Buffer::adopt(device.host(), memory)?).into())
    }

    fn is_oversized(&self) -> bool {
        !self.device().is_cpu()
            && !can_hold(self.device(), self.dtype(), self.node.bytes())
            && (self.is_empty() || self.node.placement() == Placement::Host)
    }

    /// The tensor where it can be read: itself, or the same memory as the CPU's if it is oversized.
    pub fn readable(&self) -> Result<Self> {
        if self.is_oversized() {
            wait::midway(self.to_device(self.device().host()))
        } else {
            Ok(self.clone())
        }
    }

    /// The result of `work` on this tensor. If it is oversized, the CPU does the work now, and the
    /// result goes to the device if it fits.
    pub(crate) fn on_host_if_oversized(&self, work: &dyn Fn(&Self) -> Result<Self>) -> Result<Self> {
        if self.is_oversized() { work(&self.readable()?)?.moved_to(self.device()) } else { work(self) }
    }

    /// A tensor of the CPU's as one of `device`'s, in its own memory if it fits there.
    pub fn moved_to(&self, device: Device) -> Result<Self> {
        let fits = can_hold(device, self.dtype(), self.node.bytes());
        wait::midway(self.placed(device, if fits { device.placement() } else { Placement::Host }))
    }
}
