//! Python's DLPack protocol, over [`fusor::dlpack`].

use dlpark::ffi::{DLDevice, DLDeviceType, DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
use dlpark::python::{CudaStreamRequest, ExportAbi, ExportRequest, ImportedDlpack};
use dlpark::{Managed, ManagedTensorBase};
use fusor::dlpack::{self, Legacy, Stream, Versioned};
use fusor::{Device, DynArray, Error, untyped};
use fusor_ops::Tensor;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::Array;
use crate::errors::{Failure, Outcome, guarded, value_error};

/// The protocol has `BufferError` for what cannot be exchanged.
fn refusal(cause: Error) -> Failure {
    match cause {
        Error::InvalidArgument { reason, .. } => PyBufferError::new_err(reason).into(),
        other => other.into(),
    }
}

fn device_named((device_type, device_id): (u32, i32)) -> Outcome<Device> {
    dlpack::device(DLDevice { device_type: DLDeviceType(device_type), device_id }).map_err(refusal)
}

/// Keeps imported memory alive. It is a Python object, so that a thread without the interpreter's lock only queues its release.
#[pyclass(frozen)]
struct Owner(ImportedDlpack);

/// Asks a producer for its capsule, and gives the stream on which that is ready.
fn capsule_of<'py>(object: &Bound<'py, PyAny>, is_shared: bool) -> Outcome<(Bound<'py, PyAny>, Stream)> {
    if !object.hasattr("__dlpack__")? {
        return Ok((object.clone(), Stream::ANY));
    }
    let (py, options) = (object.py(), PyDict::new(object.py()));
    let mut ready = Stream::ANY;
    if object.hasattr("__dlpack_device__")? {
        let device = device_named(object.call_method0("__dlpack_device__")?.extract()?)?;
        if let Some(ours) = Stream::of(&device)?.and_then(Stream::as_raw) {
            // The producer then has fusor's stream wait for its own.
            options.set_item("stream", ours.addr())?;
            ready = Stream::UNORDERED;
        }
    }
    let newer = options.copy()?;
    newer.set_item("max_version", (DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION))?;
    if is_shared {
        newer.set_item("copy", false)?;
    }
    let capsule = match object.call_method("__dlpack__", (), Some(&newer)) {
        // A producer from before DLPack 1 takes only a stream.
        Err(cause) if cause.is_instance_of::<PyTypeError>(py) => {
            object.call_method("__dlpack__", (), Some(&options))
        }
        asked => asked,
    };
    Ok((capsule?, ready))
}

fn imported(object: &Bound<'_, PyAny>, is_shared: bool) -> Outcome<Tensor> {
    let (py, (capsule, stream)) = (object.py(), capsule_of(object, is_shared)?);
    let owner = Py::new(py, Owner(dlpark::python::from_dlpack(capsule.as_borrowed(), None, None)?))?;
    let (tensor, kept) = (&owner.get().0, Box::new(owner.clone_ref(py)));
    let take = if is_shared { untyped::borrowed } else { untyped::copied };
    let taken = py.detach(|| {
        let found = tensor.validate().map_err(|cause| fusor_core::error::invalid("dlpack", cause))?;
        // SAFETY: the producer keeps its elements until its deleter is called. A user who says `copy=False` answers for writes.
        unsafe { take(&found, kept, stream) }
    });
    taken.map_err(refusal)
}

/// A copy of the object's elements, on the device that they are on.
pub fn copied(object: &Bound<'_, PyAny>) -> Outcome<Tensor> {
    imported(object, false)
}

pub fn shared(object: &Bound<'_, PyAny>) -> Outcome<Array> {
    Ok(Array::new(imported(object, true)?).read_only("an array that shares another library's memory"))
}

/// The consumer's stream on `device`.
fn stream_of(request: &ExportRequest<'_>, device: &Device) -> Outcome<Stream> {
    if device.is_cpu() && request.stream().is_some() {
        return value_error("host memory has no streams");
    }
    Ok(match request.cuda_stream()? {
        CudaStreamRequest::Omitted | CudaStreamRequest::LegacyDefault => Stream::LEGACY,
        CudaStreamRequest::PerThreadDefault => Stream::PER_THREAD,
        CudaStreamRequest::NoSync => Stream::UNORDERED,
        // SAFETY: the protocol has the consumer name a live stream of the device that it asks for.
        CudaStreamRequest::Pointer(handle) => unsafe {
            Stream::from_raw(std::ptr::with_exposed_provenance_mut(handle))
        },
    })
}

/// A copy on `copy_to`, or else the array's own memory.
fn exported<M: ManagedTensorBase>(
    py: Python<'_>,
    x: &DynArray,
    copy_to: Option<&Device>,
    stream: Stream,
) -> Outcome<Managed<M>> {
    let export = || match copy_to {
        Some(device) => dlpack::export(x, device, stream),
        None => dlpack::export_shared(x, stream),
    };
    py.detach(export).map_err(refusal)
}

/// A capsule for `__dlpack__`. It holds a copy, unless `copy` is false.
#[pyfunction]
fn export_dlpack<'py>(
    py: Python<'py>,
    array: &Array,
    stream: Option<Bound<'py, PyAny>>,
    max_version: Option<(u32, u32)>,
    dl_device: Option<(u32, i32)>,
    copy: Option<bool>,
) -> PyResult<Py<PyAny>> {
    guarded("__dlpack__", || {
        let (request, own) = (
            ExportRequest::parse(stream.as_ref(), max_version, dl_device, copy)?,
            untyped::device(array.device),
        );
        let device = dl_device.map_or_else(|| Ok(own.clone()), device_named)?;
        if request.device().is_some_and(|asked| dlpack::dl_device(&device) != Ok(asked)) {
            return Err(PyBufferError::new_err("fusor exports neither pinned nor managed memory").into());
        }
        if copy == Some(false) && device != own {
            return Err(
                PyBufferError::new_err(format!("an array on {own} reaches {device} only as a copy")).into()
            );
        }
        let (x, stream) = (untyped::array(array.read()?), stream_of(&request, &device)?);
        let copy_to = (copy != Some(false)).then_some(&device);
        Ok(match request.abi() {
            ExportAbi::Legacy => Legacy::into_py_any(exported(py, &x, copy_to, stream)?, py)?,
            ExportAbi::Versioned => Versioned::into_py_any(exported(py, &x, copy_to, stream)?, py)?,
        })
    })
}

/// A copy of an array that speaks DLPack, on the device that it is on.
#[pyfunction]
fn import_dlpack(object: &Bound<'_, PyAny>) -> PyResult<Array> {
    guarded("from_dlpack", || copied(object).map(Array::new))
}

/// What `__dlpack_device__` returns.
#[pyfunction]
fn dlpack_device(array: &Array) -> PyResult<(u32, i32)> {
    guarded("__dlpack_device__", || Ok(dlpack::dl_device(&untyped::device(array.device))?.into()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(module: export_dlpack, import_dlpack, dlpack_device)
}
