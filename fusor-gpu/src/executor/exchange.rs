//! How a driver's crate reaches its own objects again, to exchange memory with other users of its API.

use std::any::Any;

use fusor_core::Result;
use fusor_core::runtime::{Buffer, Device, Memory};

use super::GpuExecutor;
use super::allocation::Allocation;
use crate::driver::Driver;

impl<D: Driver> GpuExecutor<D> {
    /// The executor of `device`, if `D` drives it.
    pub fn of(device: Device) -> Option<&'static Self> {
        (device.executor() as &dyn Any).downcast_ref()
    }

    /// Calls the driver, unless the device is lost or the process is exiting.
    pub fn call<R>(&self, call: impl FnOnce(&D) -> Result<R>) -> Result<R> {
        self.queue.call(call)
    }

    /// Memory for a [foreign](Buffer::foreign) buffer.
    pub fn adopt(&self, buffer: D::Buffer) -> Memory {
        Memory::Device(Box::new(self.heap.adopt(buffer)))
    }

    /// The driver's own object behind `buffer`.
    pub fn raw<'a>(&self, buffer: &'a Buffer) -> Result<&'a D::Buffer> {
        Ok(Allocation::of(buffer.binding(0), &self.queue)?.at(0).0)
    }
}
