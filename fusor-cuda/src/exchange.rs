//! Memory and streams shared with other CUDA libraries, which use a device's primary context too.

use std::any::Any;

use cudarc::driver::sys;
use fusor_core::runtime::{Buffer, Device, Memory};
use fusor_core::{Result, error};
use fusor_gpu::GpuExecutor;

use crate::discovery;
use crate::driver::{Cuda, FENCE};
use crate::stream::{self, CudaStream};

fn executor(device: Device) -> Result<&'static GpuExecutor<Cuda>> {
    GpuExecutor::of(device).ok_or_else(|| error::driver(device.id(), "it is not a CUDA device"))
}

/// CUDA's number for fusor's device `id`. They differ after a device that fusor cannot use.
pub fn ordinal(id: usize) -> Result<i32> {
    let found = discovery::system()?.devices.get(id);
    found.map(|&(ordinal, _)| ordinal).ok_or_else(|| error::device_not_found(format_args!("cuda:{id}")))
}

/// The reverse of [`ordinal`].
pub fn id(ordinal: i32) -> Result<usize> {
    let found = discovery::system()?.devices.iter().position(|&(own, _)| own == ordinal);
    found
        .ok_or_else(|| error::device_not_found(format_args!("fusor has no CUDA device of ordinal {ordinal}")))
}

/// The handle of the stream that the device's kernels run on. It is never destroyed.
pub fn stream(device: Device) -> Result<usize> {
    executor(device)?.call(|cuda| Ok(cuda.stream.raw.expose_provenance()))
}

/// Where a buffer in device memory starts.
pub fn address(buffer: &Buffer) -> Result<usize> {
    Ok(executor(buffer.owner())?.raw(buffer)?.address(0) as usize)
}

/// Keeps another library's memory until the kernels that read it have ended.
struct Loan {
    stream: CudaStream,
    _owner: Box<dyn Any + Send + Sync>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        // A lost device reads nothing any more.
        let _ = self.stream.finish_with_readers();
    }
}

/// Another library's memory from `start` on. Dropping it waits for the device's stream, and then drops `owner`.
///
/// # Safety
/// `start` is aligned as a binding, and the device can read all that is bound of it for as long as `owner` lives.
pub unsafe fn borrow(device: Device, start: usize, owner: Box<dyn Any + Send + Sync>) -> Result<Memory> {
    let executor = executor(device)?;
    let stream = executor.call(|cuda| Ok(cuda.stream))?;
    Ok(executor.adopt(stream::Buffer::new(start as u64, Loan { stream, _owner: owner })))
}

/// Has what is queued on the stream `later` from now on wait for what `earlier` has now. The host does not wait.
///
/// # Safety
/// Each is the handle of a live stream of the device's primary context, or of one of the default streams.
pub unsafe fn order(device: Device, earlier: usize, later: usize) -> Result<()> {
    let [earlier, later] = [earlier, later].map(std::ptr::with_exposed_provenance_mut);
    executor(device)?.call(|cuda| {
        // A default stream's handle means that of the current context. This also starts the gathered launches.
        let bound = cuda.stream.bind()?;
        let event = bound.event(FENCE)?;
        // SAFETY: the caller vouches for the streams, and the driver keeps an event that is still waited for.
        unsafe {
            bound.check(sys::cuEventRecord(event.raw, earlier))?;
            bound.check(sys::cuStreamWaitEvent(later, event.raw, 0))
        }
    })
}

/// Waits for the work of every library on every stream of the device.
pub fn finish_all(device: Device) -> Result<()> {
    executor(device)?.call(|cuda| {
        let bound = cuda.stream.bind()?;
        // SAFETY: it takes no arguments, and the context is current.
        bound.check(unsafe { sys::cuCtxSynchronize() })
    })
}
