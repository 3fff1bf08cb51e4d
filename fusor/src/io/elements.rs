//! Elements as a file holds them.

use std::io;

use fusor_core::ir::{MAX_RANK, checked_len, part_of};
use fusor_core::runtime::HostMemory;
use fusor_core::{DType, Result, error};
use fusor_ops::Tensor;

use super::fault::FileFault;
use crate::{Device, get_active_device};

/// This much of an array is on its way from a device to a file at a time.
const CHUNK_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };

    /// Turns elements in this order into native ones, or back.
    pub fn convert(self, dtype: DType, bytes: &mut [u8]) {
        if self != Self::NATIVE {
            match part_of(dtype).size() {
                1 => {}
                2 => reverse_each::<2>(bytes),
                4 => reverse_each::<4>(bytes),
                _ => reverse_each::<8>(bytes),
            }
        }
    }
}

/// With the width a constant, the loop is vectorised.
fn reverse_each<const WIDTH: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<WIDTH>().0.iter_mut().for_each(|number| number.reverse());
}

/// The bytes of an array whose shape a file gave.
pub(crate) fn size(dtype: DType, shape: &[usize]) -> Result<usize, FileFault> {
    Ok(checked_len(shape).map_err(|cause| FileFault::format(error::named("its shape", cause)))?
        * dtype.size())
}

/// Why `shape` has too many axes for an array, if it has.
pub(super) fn excess_axes(shape: &[usize]) -> Option<String> {
    (shape.len() > MAX_RANK).then(|| format!("it has {} axes, and the limit is {MAX_RANK}", shape.len()))
}

/// Refuses to load `found` elements as an array of `wanted` ones on the active device.
pub(crate) fn expect(found: DType, wanted: DType, advice: &str) -> Result<(), FileFault> {
    let device = get_active_device()?;
    if found != wanted {
        Err(FileFault::format(format_args!("expected {wanted} elements but found {found}; {advice}")))
    } else if !device.supports(found) {
        Err(FileFault::format(format_args!("{device} has no {found}; {advice}")))
    } else {
        Ok(())
    }
}

/// An array on `device` of the row-major elements that `fill` reads. It stays on the host if the
/// device cannot hold it.
pub(crate) fn read(
    op: &'static str,
    device: &Device,
    (dtype, order): (DType, ByteOrder),
    shape: &[usize],
    fill: impl FnOnce(&mut [u8]) -> io::Result<()>,
) -> Result<Tensor, FileFault> {
    let size = size(dtype, shape)?;
    let host = device.0.host();
    // The array is charged for its memory only once it is filled, which is too late to refuse a load.
    drop(host.account().reserve(host.id(), size)?);
    let mut memory = host.account().obtain(host.id(), size, || HostMemory::zeroed(size))?;
    let bytes = memory.bytes_mut();
    fill(bytes)?;
    order.convert(dtype, bytes);
    if dtype == DType::Bool {
        // NumPy takes any other byte than 0 as true, and to Rust only 1 is valid.
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(Tensor::loaded(device.0, dtype, shape, memory).map_err(|cause| error::named(op, cause))?)
}

/// Takes the next whole elements of an array, and may overwrite them.
pub(super) type Sink<'a> = &'a mut dyn FnMut(&mut [u8]) -> io::Result<()>;

/// Evaluates `tensor` and gives `sink` its elements in row-major order, little-endian.
pub(super) fn write(tensor: &Tensor, sink: Sink<'_>) -> Result<(), FileFault> {
    let tensor = &tensor.readable()?;
    tensor.evaluate()?;
    write_chunks(tensor, &mut vec![0; tensor.bytes().min(CHUNK_BYTES)], sink)
}

/// Cuts along the slowest axes until a part fits `buffer`, so that no view is ever copied whole.
fn write_chunks(tensor: &Tensor, buffer: &mut [u8], sink: Sink<'_>) -> Result<(), FileFault> {
    if let Some(bytes) = buffer.get_mut(..tensor.bytes()) {
        tensor.download(bytes)?;
        ByteOrder::Little.convert(tensor.dtype(), bytes);
        return Ok(sink(bytes)?);
    }
    let axis = tensor.shape().iter().position(|&extent| extent > 1).expect("one element fits the buffer");
    let extent = tensor.shape()[axis];
    let step = (buffer.len() / (tensor.bytes() / extent)).max(1);
    (0..extent).step_by(step).try_for_each(|start| {
        write_chunks(&tensor.slice_axis(axis, start, 1, step.min(extent - start)), buffer, sink)
    })
}
