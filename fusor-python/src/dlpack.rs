//! DLPack, through host memory.
//!
//! fusor reads its operands when it evaluates, which may be long after an operation was recorded. So memory that another
//! library can write is shared only if the user says `copy=False`.

use std::ptr::NonNull;

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLManagedTensor, DLManagedTensorVersioned};
use dlpark::metadata::Dynamic;
use dlpark::python::{ExportRequest, ImportedDlpack};
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use fusor::{DType, Device, untyped};
use fusor_core::graph::transfer;
use fusor_core::ir::{Layout, Shape, Term, ViewMap};
use fusor_core::runtime::HostMemory;
use fusor_ops::{Tensor, is_signed};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;

use crate::array::Array;
use crate::errors::{Outcome, guarded};

fn refusal(reason: impl ToString) -> PyErr {
    PyBufferError::new_err(reason.to_string())
}

fn data_type(dtype: DType) -> DLDataType {
    let code = match dtype {
        DType::Bool => 6,
        DType::BF16 => 4,
        _ if dtype.is_integer() => u8::from(!is_signed(dtype)),
        _ => {
            if dtype.is_complex() {
                5
            } else {
                2
            }
        }
    };
    DLDataType { code: DLDataTypeCode(code), bits: 8 * dtype.size() as u8, lanes: 1 }
}

/// Keeps imported memory alive. It is a Python object, so that a thread without the interpreter's lock only queues its release.
#[pyclass(frozen)]
struct Owner(#[allow(dead_code, reason = "dropping it is its job")] Imported);

struct Imported(#[allow(dead_code, reason = "dropping it is its job")] ImportedDlpack);

// SAFETY: it is only dropped, and DLPack allows its deleter to be called from any thread.
unsafe impl Send for Imported {}
// SAFETY: nothing reads it through a shared reference.
unsafe impl Sync for Imported {}

/// The object's own memory, on the CPU.
fn borrowed(object: &Bound<'_, PyAny>) -> Outcome<Tensor> {
    let imported = dlpark::python::from_dlpack(object.as_borrowed(), None, None)?;
    let (found, cpu) = (imported.validate().map_err(refusal)?, untyped::inner(&Device::cpu()));
    if found.device() != DLDevice::CPU {
        return Err(
            refusal("fusor takes DLPack arrays from host memory only; move it to the CPU first").into()
        );
    }
    let dtype = *DType::ALL
        .iter()
        .find(|&&own| data_type(own) == found.dtype())
        .ok_or_else(|| refusal("fusor has no such data type"))?;
    let shape = Shape::from_iter(found.shape().iter().map(|&len| len as usize));
    if cpu.check_new(dtype, &shape).is_ok_and(|_| shape.contains(&0)) {
        return Ok(Tensor::splat(cpu, dtype, &shape, &[]));
    }
    let steps =
        Vec::from_iter(found.strides_or_compact().map_err(refusal)?.iter().map(|&step| step as isize));
    let reaches = || shape.iter().zip(&steps).map(|(&len, step)| (len as isize - 1) * step);
    let (below, len) = (
        reaches().map(|reach| reach.min(0).unsigned_abs()).sum::<usize>(),
        reaches().map(isize::unsigned_abs).sum::<usize>() + 1,
    );
    let start = found
        .data_ptr()
        .cast::<u8>()
        .cast_mut()
        .wrapping_add(found.byte_offset() as usize)
        .wrapping_sub(below * dtype.size());
    let start = NonNull::new(start)
        .filter(|start| start.addr().get().is_multiple_of(fusor_core::ir::part_of(dtype).size()));
    let start = start.ok_or_else(|| refusal("the elements are not aligned"))?;
    let owner = Box::new(Py::new(object.py(), Owner(Imported(imported)))?);
    // SAFETY: the producer promises that its elements, which span these bytes, stay until its deleter is called.
    let memory = unsafe { HostMemory::foreign(start, len * dtype.size(), owner) };
    let terms = steps.iter().enumerate().map(|(output, &step)| Term { output, input: 0, step }).collect();
    Ok(Tensor::from(transfer::adopt(cpu, dtype, &[len], memory)?)
        .view(&shape, ViewMap { starts: [below].into_iter().collect(), terms })?)
}

/// A stored copy, in host memory of its own.
fn snapshot(py: Python<'_>, x: &Tensor) -> Outcome<Tensor> {
    let host = x.device().host();
    host.check_fits("copy", x.bytes())?;
    let mut memory = host.account().obtain(host.id(), x.bytes(), || HostMemory::zeroed(x.bytes()))?;
    py.detach(|| x.readable()?.download(memory.bytes_mut()))?;
    Ok(Tensor::adopt(host, x.dtype(), x.shape(), memory)?)
}

pub fn copied(object: &Bound<'_, PyAny>) -> Outcome<Tensor> {
    snapshot(object.py(), &borrowed(object)?)
}

pub fn shared(object: &Bound<'_, PyAny>) -> Outcome<Array> {
    Ok(Array::new(borrowed(object)?).read_only("an array that shares another library's memory"))
}

/// A capsule for `__dlpack__`. It holds a copy, unless `copy` is false.
#[pyfunction]
fn export_dlpack(
    py: Python<'_>,
    array: &Array,
    max_version: Option<(u32, u32)>,
    copy: Option<bool>,
) -> PyResult<Py<PyAny>> {
    guarded("__dlpack__", || {
        if copy == Some(false) && !array.device.is_cpu() {
            return Err(refusal("an array on a GPU is exported only as a copy in host memory").into());
        }
        let mut x = array.read()?;
        if copy == Some(false) {
            py.detach(|| x.evaluate())?;
        }
        // A few elements may have no buffer to share.
        if copy != Some(false) || x.node.lend().is_none() {
            x = snapshot(py, &x)?;
        }
        let request = ExportRequest::parse(None, max_version, None, None)?;
        let (legacy, versioned) =
            (|| managed::<DLManagedTensor>(py, &x), || managed::<DLManagedTensorVersioned>(py, &x));
        Ok(request.export_zero_copy(py, DLDevice::CPU, DlpackFlags::empty(), legacy, versioned)?)
    })
}

fn managed<M: ManagedTensorBase>(py: Python<'_>, x: &Tensor) -> PyResult<Managed<M>> {
    // Without a buffer, the elements are in a few bytes that the capsule owns.
    let mut spare = Box::new([0_u128; 4]);
    let (start, layout) = match x.node.lend() {
        Some(stored) => {
            let memory = stored.buffer.memory().host().expect("it is on the CPU");
            (memory.as_ptr().wrapping_add(stored.layout.offset * x.dtype().size()), stored.layout)
        }
        None => {
            guarded("__dlpack__", || {
                Ok(py.detach(|| x.download(&mut bytemuck::bytes_of_mut(&mut *spare)[..x.bytes()]))?)
            })?;
            (spare.as_mut_ptr().cast(), Layout::contiguous(x.shape()))
        }
    };
    let metadata = Dynamic::new(
        Vec::from_iter(x.shape().iter().map(|&len| len as i64)),
        Vec::from_iter(layout.strides.iter().map(|&step| step as i64)),
    );
    let mut made = metadata.initialize_as::<M>(Box::new((x.clone(), spare))).map_err(refusal)?;
    made.set_data(start.cast()).set_dtype(data_type(x.dtype())).set_device(DLDevice::CPU);
    // SAFETY: the capsule holds the tensor, whose lent buffer never moves or is written over, and the layout is its own.
    Ok(unsafe { made.finish() })
}

/// A copy on the CPU of an array that speaks DLPack.
#[pyfunction]
fn import_dlpack(object: &Bound<'_, PyAny>) -> PyResult<Array> {
    guarded("from_dlpack", || copied(object).map(Array::new))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(module: export_dlpack, import_dlpack)
}
