//! Devices and backends, and looking at what they run.

use fusor::{BackendKind, DType, untyped};
use fusor_core::runtime;
use fusor_ops::Tensor;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::Array;
use crate::dtype::Named;
use crate::errors::{Outcome, guarded, type_error, value_error};

pub fn active() -> fusor::Result<runtime::Device> {
    fusor::get_active_device().map(|own| untyped::inner(&own))
}

/// A CPU or a GPU: `Device("cpu")`, or `Device("cuda:1")`.
#[pyclass(module = "fusor", frozen, eq)]
#[derive(PartialEq)]
pub struct Device(pub runtime::Device);

/// An argument that is a device, or its name.
#[derive(Clone, Copy)]
pub struct On(pub runtime::Device);

impl<'py> FromPyObject<'_, 'py> for On {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        guarded("Device", || match (object.cast::<Device>(), object.extract::<String>()) {
            (Ok(own), _) => Ok(Self(own.get().0)),
            (_, Ok(name)) => {
                let (backend, id) = name.split_once(':').unwrap_or((&name, "0"));
                let (backend, Ok(id)) = (backend_of(backend)?, id.parse()) else {
                    return value_error(format_args!("{name:?} is no device; write one as \"cuda:0\""));
                };
                Ok(Self(untyped::inner(&object.py().detach(|| fusor::Device::open(backend, id))?)))
            }
            _ => type_error(format_args!("{} is no device", object.repr()?)),
        })
    }
}

pub fn chosen(device: Option<On>) -> fusor::Result<runtime::Device> {
    device.map_or_else(active, |own| Ok(own.0))
}

fn backend_of(name: &str) -> Outcome<BackendKind> {
    name.parse().or_else(value_error)
}

#[pymethods]
impl Device {
    #[new]
    fn new(name: On) -> Self {
        Self(name.0)
    }

    /// `cpu`, `wgpu`, `opencl` or `cuda`.
    #[getter]
    fn backend(&self) -> String {
        self.0.id().backend.to_string()
    }

    /// What its maker calls it.
    #[getter]
    fn name(&self) -> &'static str {
        &self.0.info().name
    }

    /// Whether it can compute with this type.
    fn supports(&self, dtype: Named) -> bool {
        self.0.check_dtype(dtype.0).is_ok()
    }

    /// Its counts of kernels, plans and bytes.
    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (stats, found) = (self.0.stats(), PyDict::new(py));
        macro_rules! fields {
            ($($field:ident)*) => { $(found.set_item(stringify!($field), stats.$field)?;)* };
        }
        fields!(kernels_launched kernels_compiled plans_made bytes_uploaded bytes_downloaded bytes_copied bytes_live bytes_peak bytes_pooled);
        Ok(found)
    }

    /// Gives its unused memory back to the system.
    fn trim(&self) {
        self.0.trim();
    }

    fn __hash__(&self) -> usize {
        self.0.id().id
    }

    fn __str__(&self) -> String {
        self.0.id().to_string()
    }

    fn __repr__(&self) -> String {
        format!("Device('{}')", self.0.id())
    }
}

/// Makes new arrays on the best device of this backend: "cpu", "wgpu", "opencl" or "cuda".
#[pyfunction]
fn set_backend(py: Python<'_>, backend: &str) -> PyResult<()> {
    guarded("set_backend", || py.detach(|| Ok(fusor::set_backend(backend_of(backend)?)?)))
}

/// Makes new arrays on this device.
#[pyfunction]
fn set_device(device: On) {
    fusor::set_device(&untyped::device(device.0));
}

/// The device that new arrays are made on.
#[pyfunction]
fn get_active_device(py: Python<'_>) -> PyResult<Device> {
    guarded("get_active_device", || Ok(Device(py.detach(active)?)))
}

/// Every device that opens, of all backends.
#[pyfunction]
fn devices(py: Python<'_>) -> PyResult<Vec<Device>> {
    let open = |own: fusor::DeviceInfo| {
        fusor::Device::open(own.backend, own.id).ok().map(|own| Device(untyped::inner(&own)))
    };
    guarded("devices", || Ok(py.detach(|| fusor::devices().into_iter().filter_map(open).collect())))
}

/// The usual float type of a device: float64 if it has that.
#[pyfunction]
fn usual_float(device: Option<On>) -> PyResult<Named> {
    guarded("dtype", || Ok(Named(crate::dtype::as_supported(DType::F64, chosen(device)?))))
}

/// Starts computing these arrays in one plan. It does not wait for a GPU; `sync` does.
#[pyfunction]
#[pyo3(signature = (*arrays))]
fn eval(py: Python<'_>, arrays: Vec<Bound<'_, Array>>) -> PyResult<()> {
    guarded("eval", || {
        let mut all = Vec::from_iter(arrays.iter().map(|own| own.get().base()));
        all.sort_by_key(|own| own.device().id().to_string());
        let mut groups = all.chunk_by(|a, b| a.device() == b.device());
        Ok(py.detach(|| {
            groups.try_for_each(|group| Tensor::evaluate_all(group[0].device(), &Vec::from_iter(group)))
        })?)
    })
}

/// Waits until the device has done all that it has been given.
#[pyfunction]
#[pyo3(signature = (device=None))]
fn sync(py: Python<'_>, device: Option<On>) -> PyResult<()> {
    guarded("sync", || Ok(py.detach(|| untyped::device(chosen(device)?).sync())?))
}

/// The function that the array would compute, and its kernels. It runs nothing.
#[pyfunction]
fn explain(array: &Array) -> PyResult<String> {
    guarded("explain", || Ok(fusor_core::graph::explain(&array.read()?.node)?))
}

/// Calls `work`, and returns its result and a table of the kernels that it ran.
#[pyfunction]
#[pyo3(signature = (work, device=None))]
fn profile<'py>(work: &Bound<'py, PyAny>, device: Option<On>) -> PyResult<(Bound<'py, PyAny>, String)> {
    guarded("profile", || {
        let (result, mut profile) = untyped::device(chosen(device)?).profile(|| work.call0());
        // The lines would be this crate's.
        profile.kernels.iter_mut().for_each(|kernel| kernel.location = None);
        Ok((result?, profile.to_string()))
    })
}

/// Sets the number of the CPU's threads.
#[pyfunction]
fn set_threads(count: usize) -> PyResult<()> {
    guarded("set_threads", || Ok(fusor::set_threads(count)?))
}

#[pyfunction]
fn search_for_cuda_in(folders: Vec<std::path::PathBuf>) {
    untyped::set_package_folders(folders);
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Device>()?;
    crate::add_functions!(module: set_backend, set_device, get_active_device, devices, usual_float, eval, sync, explain, profile, set_threads, search_for_cuda_in)
}
