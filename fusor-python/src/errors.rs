//! From fusor's errors and panics to Python's exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fusor::Error;
use fusor_core::graph::Call;
use pyo3::exceptions::*;
use pyo3::prelude::*;

pyo3::create_exception!(
    fusor.linalg,
    LinAlgError,
    PyValueError,
    "A matrix has no answer: it is singular, say."
);
pyo3::create_exception!(
    fusor,
    TracedError,
    PyTypeError,
    "A function that is being recorded did what only plain code can."
);
pyo3::import_exception!(fusor.exceptions, AxisError);

/// What `?` makes of either kind of error.
pub enum Failure {
    Fusor(Box<Error>),
    Python(PyErr),
}

pub type Outcome<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Fusor(Box::new(error))
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

pub fn type_error<T>(reason: impl ToString) -> Outcome<T> {
    Err(PyTypeError::new_err(reason.to_string()).into())
}

pub fn value_error<T>(reason: impl ToString) -> Outcome<T> {
    Err(PyValueError::new_err(reason.to_string()).into())
}

pub fn index_error<T>(reason: impl ToString) -> Outcome<T> {
    Err(PyIndexError::new_err(reason.to_string()).into())
}

/// The body of every function that Python calls. An error gets this `name`, and a panic becomes a `RuntimeError`.
#[inline]
pub fn guarded<T>(name: &'static str, work: impl FnOnce() -> Outcome<T>) -> PyResult<T> {
    let _call = Call::of(name);
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(result)) => Ok(result),
        Ok(Err(Failure::Python(error))) => Err(error),
        Ok(Err(Failure::Fusor(error))) => Err(exception(fusor_core::error::named(name, *error))),
        Err(panic) => {
            let reason = panic.downcast_ref::<String>().map(|text| &**text).or(panic.downcast_ref().copied());
            Err(PyRuntimeError::new_err(format!("{name}: a fault in fusor: {}", reason.unwrap_or("unknown"))))
        }
    }
}

#[cold]
fn exception(error: Error) -> PyErr {
    let text = error.to_string();
    match error {
        Error::InvalidAxis { .. } => AxisError::new_err(text),
        Error::IndexOutOfRange { .. } => PyIndexError::new_err(text),
        Error::DTypeMismatch { .. } | Error::UnsupportedDType { .. } => {
            PyTypeError::new_err(text.replace("`cast`", "`astype`"))
        }
        Error::OutOfMemory { .. } => PyMemoryError::new_err(text),
        Error::Linalg { .. } => LinAlgError::new_err(text),
        Error::Traced { .. } => TracedError::new_err(text),
        Error::NotFinite { .. } => PyFloatingPointError::new_err(text),
        Error::Io { kind, .. } => std::io::Error::new(kind, text).into(),
        Error::ShapeMismatch { .. }
        | Error::InvalidArgument { .. }
        | Error::DeviceMismatch { .. }
        | Error::DeviceNotFound { .. }
        | Error::TooLarge { .. }
        | Error::Format { .. } => PyValueError::new_err(text),
        _ => PyRuntimeError::new_err(text),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("LinAlgError", module.py().get_type::<LinAlgError>())?;
    module.add("TracedError", module.py().get_type::<TracedError>())
}
