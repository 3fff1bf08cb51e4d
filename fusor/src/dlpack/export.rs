//! From arrays to DLPack's tensors.

use std::sync::Arc;

use dlpark::metadata::Dynamic;
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use fusor_core::error;
use fusor_core::graph::{Stored, transfer};
use fusor_core::ir::Layout;
use fusor_core::runtime::wait;
use fusor_core::runtime::{self, Buffer};
use fusor_ops::Tensor;

#[cfg(feature = "cuda")]
use super::cuda;
use super::{Stream, data_type, dl_device, unreachable_memory};
use crate::dyn_array::tensor_of;
use crate::read::check_readable;
use crate::{AnyArray, BackendKind, Device, Result};

/// Evaluates an array of any device, and gives a row-major copy of it on `device`, which the consumer may write to.
///
/// Dropping a tensor that is on CUDA waits for all the device's work, since the consumer's kernels may still be reading it.
///
/// # Errors
/// Unless `device` is the CPU or CUDA's; and as [`to_device`](crate::Array::to_device).
pub fn export<M: ManagedTensorBase>(
    array: &dyn AnyArray,
    device: &Device,
    stream: Stream,
) -> Result<Managed<M>> {
    let x = tensor_of(array);
    check_exportable(x, device.0)?;
    let stored = (!x.is_empty()).then(|| duplicate(x, device.0)).transpose()?;
    managed(x, device, stored, DlpackFlags::IS_COPIED, stream)
}

/// Evaluates an array, and gives its own memory and strides. fusor neither changes nor reuses that memory until the tensor is
/// dropped, which waits as for [`export`].
///
/// A write by the consumer would reach the array, and all that has yet to be computed from it.
///
/// # Errors
/// Unless the array is on the CPU or in a CUDA device's own memory; and as [`to_vec`](crate::Array::to_vec).
pub fn export_shared<M: ManagedTensorBase>(array: &dyn AnyArray, stream: Stream) -> Result<Managed<M>> {
    let (x, device) = (tensor_of(array), array.device());
    check_exportable(x, device.0)?;
    x.evaluate()?;
    let stored = match x.node.lend() {
        Some(stored) if stored.buffer.owner() != device.0 => {
            let reason = format!(
                "an array of {device} in the memory of {:?} is exported only as a copy",
                stored.buffer.owner()
            );
            return Err(error::invalid("dlpack", reason));
        }
        // A few inline elements have no buffer to share.
        None if !x.is_empty() => Some(duplicate(x, device.0)?),
        lent => lent,
    };
    // Its owner may have given it for reading only.
    let is_foreign = stored.as_ref().is_some_and(|stored| stored.buffer.is_foreign());
    managed(
        x,
        &device,
        stored,
        if is_foreign { DlpackFlags::READ_ONLY } else { DlpackFlags::empty() },
        stream,
    )
}

fn check_exportable(x: &Tensor, device: runtime::Device) -> Result<()> {
    check_readable("dlpack", &x.node)?;
    match device.id().backend {
        BackendKind::Cpu | BackendKind::Cuda => Ok(()),
        _ => Err(unreachable_memory(device.id())),
    }
}

/// The row-major elements of a tensor that has some, in a buffer of `device` that nothing else has.
fn duplicate(x: &Tensor, device: runtime::Device) -> Result<Stored> {
    let x = x.readable()?;
    // If both were computed in one plan, they might share a buffer.
    x.evaluate()?;
    let is_moved = transfer::needs_copy(&x.node, device, device.placement());
    let placed = wait::midway(x.placed(device, device.placement()))?;
    let own = if is_moved { placed } else { placed.copy() };
    transfer::evaluated_run(&own.node, 1)
}

/// Keeps a buffer from being written over or reused while the consumer has it.
struct Lease(Arc<Buffer>);

impl Drop for Lease {
    fn drop(&mut self) {
        // A consumer lets go while its kernels are still queued, on streams that it need not have named.
        #[cfg(feature = "cuda")]
        if !self.0.owner().is_cpu() {
            // A lost device reads nothing any more.
            let _ = cuda::finish_all(self.0.owner());
        }
    }
}

impl Lease {
    fn start(&self) -> Result<*mut u8> {
        match self.0.memory().host() {
            Some(memory) => Ok(memory.as_ptr()),
            #[cfg(feature = "cuda")]
            None => cuda::address(&self.0).map(std::ptr::with_exposed_provenance_mut),
            #[cfg(not(feature = "cuda"))]
            None => Err(unreachable_memory(self.0.owner().id())),
        }
    }
}

/// A tensor with the type and shape of `x`. Only an empty one is not `stored`.
fn managed<M: ManagedTensorBase>(
    x: &Tensor,
    device: &Device,
    stored: Option<Stored>,
    flags: DlpackFlags,
    stream: Stream,
) -> Result<Managed<M>> {
    stream.follow(device.0)?;
    let (lease, layout) = match stored {
        Some(Stored { buffer, layout, .. }) => (Some(Lease(buffer)), layout),
        None => (None, Layout::contiguous(x.shape())),
    };
    // Some consumers refuse a `byte_offset`, so the pointer is the first element's.
    let start = lease.as_ref().map_or(Ok(std::ptr::null_mut()), Lease::start)?;
    let first = start.wrapping_add(layout.offset * x.dtype().size());
    let metadata = Dynamic::new(
        Vec::from_iter(x.shape().iter().map(|&len| len as i64)),
        Vec::from_iter(layout.strides.iter().map(|&step| step as i64)),
    );
    let mut made =
        metadata.initialize_as::<M>(Box::new(lease)).map_err(|cause| error::invalid("dlpack", cause))?;
    made.set_data(first.cast()).set_dtype(data_type(x.dtype())).set_device(dl_device(device)?);
    // SAFETY: the tensor holds the buffer, which never moves, and the layout is that of the elements in it. Only a
    // buffer that nothing else has is flagged as a copy.
    unsafe {
        made.set_flags_unchecked(flags);
        Ok(made.finish())
    }
}
