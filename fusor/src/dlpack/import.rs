//! From DLPack's tensors to arrays.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;

use dlpark::{Managed, ManagedTensorBase, TensorRef};
use fusor_core::error;
use fusor_core::graph::Node;
use fusor_core::ir::{Shape, Term, ViewMap, part_of};
use fusor_core::runtime::wait;
use fusor_core::runtime::{self, Buffer, HostMemory, Memory};
use fusor_ops::Tensor;

use super::{Stream, data_type};
use crate::{DType, DynArray, Error, Result};

type Owner = Box<dyn Any + Send + Sync>;

/// A copy of a tensor of any strides, on the device that it is on. It waits for the copy, so the producer may write again at once.
///
/// # Errors
/// Unless the tensor is on the CPU or CUDA, has a dtype of fusor's, and is aligned for it. If the device fails.
pub fn import<M: ManagedTensorBase + 'static>(tensor: Managed<M>, stream: Stream) -> Result<DynArray> {
    let tensor = Arc::new(tensor);
    // SAFETY: a managed tensor keeps its elements until it is dropped.
    unsafe { copied(&tensor.validate().map_err(refusal)?, Box::new(tensor.clone()), stream) }
        .map(DynArray::new)
}

/// A tensor's own memory as an array, whatever its strides. fusor never writes to it: an update gives the array new memory.
///
/// The tensor is dropped with the last array that needs it. On CUDA, that first waits for fusor's stream.
///
/// # Safety
/// fusor reads an array when it evaluates, and remembers which indices it has checked. So nothing may write to the elements while this
/// array or a pending result of it is still to be used, or before [`sync`](crate::Device::sync) has seen the others computed.
///
/// # Errors
/// As [`import`].
pub unsafe fn import_shared<M: ManagedTensorBase + 'static>(
    tensor: Managed<M>,
    stream: Stream,
) -> Result<DynArray> {
    let tensor = Arc::new(tensor);
    // SAFETY: a managed tensor keeps its elements until it is dropped, and the caller rules out writes.
    unsafe { borrowed(&tensor.validate().map_err(refusal)?, Box::new(tensor.clone()), stream) }
        .map(DynArray::new)
}

fn refusal(reason: impl std::fmt::Display) -> Error {
    error::invalid("dlpack", reason)
}

/// [`import`], for a caller with its own way to release the tensor.
///
/// # Safety
/// The elements stay for as long as `owner` lives.
pub unsafe fn copied(found: &TensorRef<'_>, owner: Owner, stream: Stream) -> Result<Tensor> {
    // SAFETY: the caller's promise is passed on, and the elements have been read before this returns.
    let source = unsafe { borrowed(found, owner, stream) }?;
    source.device().check_new(source.dtype(), source.shape())?;
    let copy = source.copy();
    copy.evaluate()?;
    wait::midway(copy.device().executor().synchronise()).map(|()| copy)
}

/// [`import_shared`], for a caller with its own way to release the tensor.
///
/// # Safety
/// As for `import_shared`, and the elements stay for as long as `owner` lives.
pub unsafe fn borrowed(found: &TensorRef<'_>, owner: Owner, stream: Stream) -> Result<Tensor> {
    let device = super::device(found.device())?.0;
    let dtype = DType::ALL.iter().find(|&&own| data_type(own) == found.dtype());
    let dtype = *dtype.ok_or_else(|| refusal(format_args!("fusor has no type like {:?}", found.dtype())))?;
    let shape = Shape::from_iter(found.shape().iter().map(|&len| usize::try_from(len).unwrap_or(usize::MAX)));
    if fusor_ops::check::checked_len(&shape)? == 0 {
        return Ok(Tensor::splat(device, dtype, &shape, &[]));
    }
    let steps = Vec::from_iter(
        found
            .strides_or_compact()
            .map_err(refusal)?
            .iter()
            .map(|&step| isize::try_from(step).unwrap_or(isize::MAX)),
    );
    let (below, len) = reach(&shape, &steps).ok_or_else(|| refusal("the strides overflow"))?;
    device.check_new(dtype, &[len])?;

    let data = NonNull::new(found.data_ptr().cast::<u8>().cast_mut());
    let lowest = data.and_then(|data| {
        NonNull::new(
            data.as_ptr().wrapping_add(found.byte_offset() as usize).wrapping_sub(below * dtype.size()),
        )
    });
    let lowest = lowest.ok_or_else(|| refusal("the tensor has elements, but a null pointer"))?;
    // A GPU loads a complex number whole.
    let alignment = if device.is_cpu() { part_of(dtype).size() } else { dtype.size() };
    if !lowest.addr().get().is_multiple_of(alignment) {
        return Err(refusal(format_args!("the elements are not aligned to {alignment} bytes")));
    }
    // SAFETY: the elements span these bytes, and the caller vouches for them.
    let (memory, lead) = unsafe { memory(device, lowest, len * dtype.size(), owner, stream) }?;
    let (lead, len) = (lead / dtype.size(), lead / dtype.size() + len);
    let all = Node::stored(device, dtype, &[len], Buffer::foreign(device, len * dtype.size(), memory)?);
    let terms = steps.iter().enumerate().map(|(output, &step)| Term { output, input: 0, step }).collect();
    Tensor::from(all).view(&shape, ViewMap { starts: [lead + below].into_iter().collect(), terms })
}

/// How many places the lowest element is before the first, and how many there are from it to the highest.
fn reach(shape: &[usize], steps: &[isize]) -> Option<(usize, usize)> {
    shape.iter().zip(steps).try_fold((0_usize, 1_usize), |(below, len), (&extent, &step)| {
        let reach = (extent - 1).checked_mul(step.unsigned_abs())?;
        Some((below.checked_add(if step < 0 { reach } else { 0 })?, len.checked_add(reach)?))
    })
}

/// Memory that has the `bytes` from `start`, and how many bytes it has before them.
///
/// # Safety
/// They are elements on `device`, and stay for as long as `owner` lives.
#[cfg_attr(not(feature = "cuda"), expect(unused_variables, reason = "host memory has no streams"))]
unsafe fn memory(
    device: runtime::Device,
    start: NonNull<u8>,
    bytes: usize,
    owner: Owner,
    stream: Stream,
) -> Result<(Memory, usize)> {
    #[cfg(feature = "cuda")]
    if !device.is_cpu() {
        stream.precede(device)?;
        // To kernels it is then a slice of an aligned buffer, like any of fusor's own.
        let lead = start.addr().get() % fusor_core::ir::BINDING_ALIGNMENT;
        // SAFETY: kernels read only aligned vectors that hold an element. CUDA's allocations are aligned as bindings are, so
        // such a vector is in the same allocation and page.
        return Ok((unsafe { super::cuda::borrow(device, start.addr().get() - lead, owner) }?, lead));
    }
    // SAFETY: the caller vouches for the bytes.
    Ok((Memory::Host(unsafe { HostMemory::foreign(start, bytes, owner) }), 0))
}
