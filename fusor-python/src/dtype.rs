//! Element types by NumPy's names, and its rules of promotion, which include the Array API's.

use fusor::DType::{self, *};
use fusor_core::ir::part_of;
use fusor_core::runtime::Device;
use fusor_ops::{Exact, is_signed};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyString, PyType};

use crate::array::Array;
use crate::convert::{self, Operand};
use crate::errors::{Outcome, guarded, type_error};

/// Each type, its name, and NumPy's other spellings.
const NAMES: [(DType, &str, &[&str]); 15] = [
    (Bool, "bool", &["?", "b1", "bool_"]),
    (I8, "int8", &["i1", "b"]),
    (I16, "int16", &["i2", "h"]),
    (I32, "int32", &["i4", "i"]),
    (I64, "int64", &["i8", "l", "q", "int", "intp"]),
    (U8, "uint8", &["u1", "B"]),
    (U16, "uint16", &["u2", "H"]),
    (U32, "uint32", &["u4", "I"]),
    (U64, "uint64", &["u8", "L", "Q", "uint"]),
    (F16, "float16", &["f2", "e", "half"]),
    (BF16, "bfloat16", &[]),
    (F32, "float32", &["f4", "f", "single"]),
    (F64, "float64", &["f8", "d", "float", "double"]),
    (Complex64, "complex64", &["c8", "F"]),
    (Complex128, "complex128", &["c16", "D", "complex"]),
];

pub fn name(dtype: DType) -> &'static str {
    NAMES[position(dtype)].1
}

fn position(dtype: DType) -> usize {
    NAMES.iter().position(|own| own.0 == dtype).expect("every type has a name")
}

pub fn by_name(text: &str) -> Option<DType> {
    let text = text.trim_start_matches(['<', '=', '|']);
    NAMES.iter().find(|(_, name, others)| *name == text || others.contains(&text)).map(|own| own.0)
}

/// The type of an array's elements. Calling one converts a value to it.
#[pyclass(name = "dtype", module = "fusor", frozen)]
pub struct PyDType(DType);

/// An argument that names a type: one of ours or NumPy's, a string, or one of Python's numbers.
#[derive(Clone, Copy)]
pub struct Named(pub DType);

impl<'py> FromPyObject<'_, 'py> for Named {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(own) = object.cast::<PyDType>() {
            return Ok(Self(own.get().0));
        }
        guarded("dtype", || {
            let text = match object.cast::<PyType>() {
                Ok(class) => class.name()?,
                Err(_) if object.is_instance_of::<PyString>() || object.hasattr("kind")? => object.str()?,
                Err(_) => object.get_type().repr()?,
            };
            match by_name(&text.to_cow()?) {
                // Python's own floats are the device's usual ones.
                Some(wide @ (F64 | Complex128)) if ["float", "complex"].iter().any(|own| text == *own) => {
                    Ok(Self(as_supported(wide, crate::device::active()?)))
                }
                Some(dtype) => Ok(Self(dtype)),
                None => type_error(format_args!("fusor has no data type {}", object.repr()?)),
            }
        })
    }
}

impl<'py> IntoPyObject<'py> for Named {
    type Target = PyDType;
    type Output = Bound<'py, PyDType>;
    type Error = PyErr;

    /// There is one object for each type, so `is` works as it does in NumPy.
    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        static ALL: PyOnceLock<Vec<Py<PyDType>>> = PyOnceLock::new();
        let all =
            ALL.get_or_try_init(py, || NAMES.iter().map(|own| Py::new(py, PyDType(own.0))).collect())?;
        Ok(all[position(self.0)].bind(py).clone())
    }
}

#[pymethods]
impl PyDType {
    #[new]
    fn new(py: Python<'_>, named: Named) -> PyResult<Bound<'_, Self>> {
        named.into_pyobject(py)
    }

    /// As in NumPy: `float32`.
    #[getter]
    fn name(&self) -> &'static str {
        name(self.0)
    }

    /// One of `b`, `i`, `u`, `f` and `c`.
    #[getter]
    fn kind(&self) -> char {
        if is_signed(self.0) { 'i' } else { ['b', 'u', 'f', 'c'][level(self.0)] }
    }

    /// The bytes of an element.
    #[getter]
    fn itemsize(&self) -> usize {
        self.0.size()
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> bool {
        other.extract::<Named>().is_ok_and(|other| other.0 == self.0)
    }

    fn __hash__(&self) -> usize {
        position(self.0)
    }

    fn __str__(&self) -> &'static str {
        self.name()
    }

    fn __repr__(&self) -> String {
        format!("fusor.{}", self.name())
    }

    fn __call__(&self, value: &Bound<'_, PyAny>) -> PyResult<Array> {
        guarded(self.name(), || Ok(Array::result(convert::tensor(value, Some(self.0), None)?)))
    }
}

/// From 0 to 3: boolean, integer, real or complex.
pub fn level(dtype: DType) -> usize {
    usize::from(dtype != Bool) + usize::from(dtype.is_inexact()) + usize::from(dtype.is_complex())
}

/// Single precision in place of double, on a device that has no other.
pub fn as_supported(dtype: DType, device: Device) -> DType {
    match dtype {
        F64 | Complex128 if device.check_dtype(dtype).is_err() => {
            if dtype == F64 {
                F32
            } else {
                Complex64
            }
        }
        _ => dtype,
    }
}

/// What a Python number is, when nothing else says.
pub fn of_number(number: Exact) -> DType {
    match number {
        Exact::Bool(_) => Bool,
        Exact::Integer(value) if value > i64::MAX.into() => U64,
        Exact::Integer(_) => I64,
        Exact::Real(_) => F64,
        Exact::Complex(..) => Complex128,
    }
}

/// The narrowest float that holds every value of `dtype`, as far as any does.
pub fn inexact(dtype: DType) -> DType {
    if dtype.is_inexact() { dtype } else { [F16, F32, F64, F64][dtype.size().ilog2() as usize] }
}

fn complex(part: DType) -> DType {
    if part == F64 { Complex128 } else { Complex64 }
}

pub fn promote(a: DType, b: DType) -> DType {
    let wider = |a: DType, b: DType| if a.size() >= b.size() { a } else { b };
    match (a, b) {
        _ if a == b => a,
        (Bool, other) | (other, Bool) => other,
        _ if a.is_complex() || b.is_complex() => complex(promote(part_of(a), part_of(b))),
        (BF16, I8 | U8) | (I8 | U8, BF16) => BF16,
        (BF16, F16) | (F16, BF16) => F32,
        _ if a.is_float() || b.is_float() => wider(inexact(a), inexact(b)),
        _ if is_signed(a) == is_signed(b) => wider(a, b),
        _ if is_signed(a) => wider([I16, I32, I64, F64][b.size().ilog2() as usize], a),
        _ => promote(b, a),
    }
}

/// The type of a result of these operands. A Python number counts only if its kind is higher than the arrays'.
pub fn common<'a>(operands: impl Iterator<Item = &'a Operand> + Clone, device: Device) -> DType {
    let strong = operands.clone().filter_map(|own| own.tensor().map(|own| own.dtype())).reduce(promote);
    with_numbers(strong, operands.filter_map(Operand::number), device)
}

fn with_numbers(strong: Option<DType>, numbers: impl Iterator<Item = Exact>, device: Device) -> DType {
    let dtype = numbers.map(of_number).fold(strong, |known, weak| match known {
        Some(known) if level(known) >= level(weak) && strong.is_some() => Some(known),
        Some(known) if known.is_float() && weak.is_complex() => Some(complex(known)),
        _ => Some(known.map_or(weak, |known| promote(known, weak))),
    });
    as_supported(dtype.unwrap_or(F64), device)
}

/// The type of a result of these arrays, types and Python numbers.
#[pyfunction]
#[pyo3(signature = (*arrays_and_dtypes))]
fn result_type(arrays_and_dtypes: Vec<Bound<'_, PyAny>>) -> PyResult<Named> {
    guarded("result_type", || {
        let (mut strong, mut numbers) = (Vec::new(), Vec::new());
        for own in &arrays_and_dtypes {
            match (convert::number(own)?, own.cast::<Array>()) {
                (Some(number), _) => numbers.push(number),
                (_, Ok(array)) => strong.push(array.get().dtype),
                _ => strong.push(of_other(own)?),
            }
        }
        Ok(Named(with_numbers(
            strong.into_iter().reduce(promote),
            numbers.into_iter(),
            crate::device::active()?,
        )))
    })
}

fn of_other(object: &Bound<'_, PyAny>) -> Outcome<DType> {
    object.extract::<Named>().map(|own| own.0).or_else(|error| match object.is_instance_of::<PyString>() {
        true => Err(error.into()),
        false => Ok(convert::tensor(object, None, None)?.dtype()),
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyDType>()?;
    module.add("dtypes", NAMES.map(|own| Named(own.0)))?;
    crate::add_functions!(module: result_type)
}
