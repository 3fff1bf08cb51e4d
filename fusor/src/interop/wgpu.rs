//! Computing on the user's own wgpu device, and passing buffers to and from their passes.

use std::fmt;
use std::sync::Arc;

use fusor_core::error;
use fusor_core::graph::{Node, Stored, transfer};
use fusor_core::ir::BINDING_ALIGNMENT;
use fusor_core::runtime::Buffer;
use fusor_core::runtime::wait;
use fusor_ops::Tensor;
use fusor_wgpu::{exchange, wgpu};

use crate::backends::REGISTRY;
use crate::read::check_readable;
use crate::{Array, Device, Element, Placement, Result, Shape};

impl Device {
    /// Computes on a device of your own, so that your passes and fusor's arrays share buffers. Needs the feature `wgpu`, and
    /// the version of wgpu that [`fusor::wgpu`](crate::wgpu) is.
    ///
    /// fusor keeps within the device's limits and features, and leaves its callbacks alone. What [`eval`](Array::eval)
    /// starts is on `queue` when it returns. Like any device, it then stays open until the process ends, and a second call gives the
    /// same one. Ids count from 1000, and [`devices`](crate::devices) lists none of them.
    ///
    /// # Errors
    /// Unless the device is of Vulkan, Metal, DirectX 12 or a browser's WebGPU, has WebGPU's default limits for computing, and owns `queue`.
    pub fn from_wgpu(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        exchange::open(device, queue, REGISTRY.cpu())
            .map(Self)
            .map_err(|cause| error::named("from_wgpu", cause))
    }

    /// The row-major elements at the start of your buffer, with no copy. fusor never writes to it.
    ///
    /// The buffer needs the usages `STORAGE` and `COPY_SRC`, and a size that is a multiple of 256 bytes.
    ///
    /// # Safety
    /// fusor reads an array when it evaluates, and remembers which indices it has checked. So once you have written to the
    /// buffer again, neither this array nor a pending result of it may be used. Evaluate those results first, or take a
    /// [`copy`](Array::copy), and wrap the buffer anew afterwards. Each `bool` must be a byte of 0 or 1.
    ///
    /// # Errors
    /// If this device is not [from wgpu's](Self::from_wgpu). If the buffer has the wrong usages or size, is mapped or destroyed,
    /// or is another device's.
    pub unsafe fn from_wgpu_buffer<T: Element>(
        &self,
        buffer: &wgpu::Buffer,
        shape: impl Shape,
    ) -> Result<Array<T>> {
        let wrap = |shape: &[usize]| {
            let bytes = self.0.check_new(T::DTYPE, shape)? * T::DTYPE.size();
            exchange::borrow(self.0, buffer, bytes)
                .map(|buffer| Node::stored(self.0, T::DTYPE, shape, buffer))
        };
        let node = wrap(&shape.to_dims()).map_err(|cause| error::named("from_wgpu_buffer", cause))?;
        Ok(Array::of(node.into()))
    }
}

impl<T: Element> Array<T> {
    /// Evaluates the array, and lends the buffer that has its row-major elements. It does not wait: whatever you submit
    /// next runs after that work.
    ///
    /// There is no copy, unless the array is a view with gaps, in another order, or off a multiple of 256 bytes.
    ///
    /// # Errors
    /// If the array is empty, or its device is not [from wgpu's](Device::from_wgpu); and as [`to_vec`](Self::to_vec).
    pub fn as_wgpu_buffer(&self) -> Result<WgpuBuffer> {
        check_readable("as_wgpu_buffer", &self.tensor.node)?;
        WgpuBuffer::of(&self.tensor).map_err(|cause| error::named("as_wgpu_buffer", cause))
    }
}

/// An array's elements in a wgpu buffer, for your passes to read, and never to write.
///
/// While this lives, fusor neither changes nor reuses them. Keep it until you have submitted the passes; they need not have run.
/// fusor's own buffers have the usages `STORAGE`, `VERTEX`, `INDEX` and `COPY_SRC`.
#[derive(Clone)]
pub struct WgpuBuffer {
    raw: wgpu::Buffer,
    offset: u64,
    size: wgpu::BufferSize,
    _memory: Arc<Buffer>,
}

impl WgpuBuffer {
    fn of(x: &Tensor) -> Result<Self> {
        exchange::check_users(x.device())?;
        let size = wgpu::BufferSize::new((x.bytes() as u64).next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT));
        let size = size.ok_or_else(|| error::invalid(error::UNNAMED, "an empty array has no buffer"))?;
        let placed = wait::midway(x.placed(x.device(), Placement::Device))?;
        let Stored { buffer, layout, .. } = transfer::evaluated_run(&placed.node, BINDING_ALIGNMENT)?;
        let offset = (layout.offset * x.dtype().size()) as u64;
        Ok(Self { raw: exchange::lend(&buffer)?, offset, size, _memory: buffer })
    }

    /// The whole buffer, which may hold more than the array.
    pub fn buffer(&self) -> &wgpu::Buffer {
        &self.raw
    }

    /// The byte at which the elements start, a multiple of 256.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The bytes of the elements, rounded up to a multiple of four.
    pub fn size(&self) -> u64 {
        self.size.get()
    }

    /// The elements, as a vertex or index buffer.
    pub fn slice(&self) -> wgpu::BufferSlice<'_> {
        self.raw.slice(self.offset..self.offset + self.size())
    }

    /// The elements, for a bind group.
    pub fn binding(&self) -> wgpu::BindingResource<'_> {
        let binding = wgpu::BufferBinding { buffer: &self.raw, offset: self.offset, size: Some(self.size) };
        wgpu::BindingResource::Buffer(binding)
    }
}

impl fmt::Debug for WgpuBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WgpuBuffer")
            .field("offset", &self.offset)
            .field("size", &self.size)
            .finish_non_exhaustive()
    }
}
