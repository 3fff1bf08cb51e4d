//! From Python's numbers, lists and buffers to tensors, and back.

use fusor::DType;
use fusor_core::ir::{MAX_RANK, Shape, part_of};
use fusor_core::runtime::Device;
use fusor_ops::{Bounds, Exact, Tensor};
use pyo3::IntoPyObjectExt;
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyComplex, PyFloat, PyInt, PyList, PyMemoryView, PySequence, PyString,
    PyTuple,
};

use crate::array::Array;
use crate::device::{self, On};
use crate::dtype::{self, Named};
use crate::errors::{Outcome, guarded, type_error, value_error};

/// An array, or a Python number, which takes the type of the arrays beside it.
pub enum Operand {
    Tensor(Tensor),
    Number(Exact),
}

impl Operand {
    /// What is not an array yet goes to `device`.
    #[inline]
    pub fn of(object: &Bound<'_, PyAny>, device: Device) -> Outcome<Self> {
        Ok(match object.cast_exact::<Array>() {
            Ok(array) => Self::Tensor(array.get().read()?),
            Err(_) => number(object)?.map_or_else(
                || tensor(object, None, Some(device)).map(Self::Tensor),
                |own| Ok(Self::Number(own)),
            )?,
        })
    }

    pub fn tensor(&self) -> Option<&Tensor> {
        if let Self::Tensor(own) = self { Some(own) } else { None }
    }

    pub fn number(&self) -> Option<Exact> {
        if let Self::Number(own) = self { Some(*own) } else { None }
    }

    #[inline]
    pub fn cast(self, dtype: DType, device: Device) -> Outcome<Tensor> {
        match self {
            Self::Tensor(own) if own.dtype() == dtype => Ok(own),
            Self::Tensor(own) => Ok(own.try_cast(dtype)?),
            Self::Number(own) if dtype.is_integer() => {
                Ok(Tensor::full(device, dtype, &[], &element(own, dtype)?[..dtype.size()])?)
            }
            Self::Number(own) => Ok(Tensor::splat(device, dtype, &[], &element(own, dtype)?[..dtype.size()])),
        }
    }
}

/// The device of the first array among `objects`, or else the active one.
pub fn device_among<'a, 'py: 'a>(
    objects: impl IntoIterator<Item = &'a Bound<'py, PyAny>>,
) -> Outcome<Device> {
    let mut arrays = objects.into_iter().filter_map(|own| own.cast_exact::<Array>().ok());
    Ok(arrays.next().map_or_else(device::active, |first| Ok(first.get().device))?)
}

/// One of Python's own numbers. NumPy's scalars have a type, so they are not.
pub fn number(object: &Bound<'_, PyAny>) -> PyResult<Option<Exact>> {
    Ok(if let Ok(own) = object.cast_exact::<PyFloat>() {
        Some(Exact::Real(own.value()))
    } else if let Ok(own) = object.cast_exact::<PyBool>() {
        Some(Exact::Bool(own.is_true()))
    } else if object.is_instance_of::<PyInt>() {
        let wide = |_| object.extract().map(Exact::Integer).or_else(|_| object.extract().map(Exact::Real));
        Some(object.extract::<i64>().map(|own| Exact::Integer(own.into())).or_else(wide)?)
    } else {
        object.cast_exact::<PyComplex>().ok().map(|own| Exact::Complex(own.real(), own.imag()))
    })
}

pub fn to_python(py: Python<'_>, number: Exact) -> PyResult<Bound<'_, PyAny>> {
    match number {
        Exact::Bool(own) => own.into_bound_py_any(py),
        Exact::Integer(own) => {
            i64::try_from(own).map_or_else(|_| own.into_bound_py_any(py), |own| own.into_bound_py_any(py))
        }
        Exact::Real(own) => own.into_bound_py_any(py),
        Exact::Complex(re, im) => Ok(PyComplex::from_doubles(py, re, im).into_any()),
    }
}

pub fn fits(value: i128, dtype: DType) -> bool {
    Bounds::of_dtype(dtype)
        .map(Bounds::ends)
        .is_none_or(|[least, greatest]| (least..=greatest).contains(&value))
}

/// The bytes of a Python number as an element, if that can hold it.
fn element(number: Exact, dtype: DType) -> Outcome<[u8; 16]> {
    let whole = match number {
        Exact::Complex(re, im) if dtype == DType::Bool => {
            return Ok(Exact::Bool(re != 0.0 || im != 0.0).to_bytes(dtype));
        }
        Exact::Complex(..) if !dtype.is_complex() => {
            return type_error(format_args!("a complex number is no {}", dtype::name(dtype)));
        }
        Exact::Real(own) if dtype.is_integer() && own.is_nan() => return value_error("NaN is no integer"),
        Exact::Real(own) => own as i128,
        Exact::Integer(own) => own,
        _ => 0,
    };
    if dtype.is_integer() && !fits(whole, dtype) {
        return Err(
            PyOverflowError::new_err(format!("{whole} is out of bounds for {}", dtype::name(dtype))).into()
        );
    }
    Ok(number.to_bytes(dtype))
}

/// Anything that NumPy would make an array of. Another library's memory is copied.
pub fn tensor(object: &Bound<'_, PyAny>, dtype: Option<DType>, device: Option<Device>) -> Outcome<Tensor> {
    let found = match object.cast_exact::<Array>() {
        Ok(array) => array.get().read()?,
        Err(_) => {
            let device = device.map_or_else(device::active, Ok)?;
            return moved(object.py(), of_foreign(object, dtype, device)?, dtype, device);
        }
    };
    let device = device.unwrap_or(found.device());
    moved(object.py(), found, dtype, device)
}

/// It is cast on the side that has its type.
pub fn moved(py: Python<'_>, x: Tensor, dtype: Option<DType>, device: Device) -> Outcome<Tensor> {
    let cast = |x: &Tensor| dtype.map_or_else(|| Ok(x.clone()), |dtype| x.try_cast(dtype));
    let carry = |x: &Tensor| py.detach(|| pollster::block_on(x.readable()?.to_device(device)));
    Ok(match device.check_dtype(x.dtype()) {
        _ if x.device() == device => cast(&x)?,
        Ok(()) => cast(&carry(&x)?)?,
        Err(_) => carry(&cast(&x)?)?,
    })
}

fn of_foreign(object: &Bound<'_, PyAny>, dtype: Option<DType>, device: Device) -> Outcome<Tensor> {
    if let Some(own) = number(object)? {
        let dtype = dtype.unwrap_or_else(|| dtype::as_supported(dtype::of_number(own), device));
        return Ok(Tensor::full(device, dtype, &[], &element(own, dtype)?[..dtype.size()])?);
    }
    let is_text = object.is_instance_of::<PyString>() || object.is_instance_of::<PyBytes>();
    if is_list(object) {
        of_list(object, dtype, device)
    } else if !is_text && let Ok(view) = PyMemoryView::from(object) {
        of_buffer(&view, device)
    } else if object.hasattr("__dlpack__")? && !object.hasattr("__array_interface__")? {
        crate::dlpack::copied(object)
    } else if object.hasattr("__array__")? {
        of_buffer(&PyMemoryView::from(&object.call_method0("__array__")?)?, device)
    } else if !is_text && let Ok(sequence) = object.cast::<PySequence>() {
        of_list(sequence.to_list()?.as_any(), dtype, device)
    } else {
        type_error(format_args!("fusor makes no array of {}", object.get_type().name()?))
    }
}

pub fn is_list(object: &Bound<'_, PyAny>) -> bool {
    object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>()
}

/// The type of a buffer's elements, and whether their bytes run the other way.
fn format_of(view: &Bound<'_, PyMemoryView>) -> Outcome<(DType, bool)> {
    let (format, size): (String, usize) =
        (view.getattr("format")?.extract()?, view.getattr("itemsize")?.extract()?);
    let kind = match format.trim_start_matches(['@', '=', '<', '>', '!']) {
        "?" => "b",
        "b" | "h" | "i" | "l" | "q" | "n" => "i",
        "B" | "H" | "I" | "L" | "Q" | "N" => "u",
        "e" | "f" | "d" => "f",
        "Zf" | "Zd" => "c",
        _ => return type_error(format_args!("fusor has no data type for a buffer of {format:?}")),
    };
    Ok((dtype::by_name(&format!("{kind}{size}")).expect("each has a type"), format.starts_with(['>', '!'])))
}

fn of_buffer(view: &Bound<'_, PyMemoryView>, device: Device) -> Outcome<Tensor> {
    let ((dtype, is_swapped), shape): (_, Vec<usize>) = (format_of(view)?, view.getattr("shape")?.extract()?);
    let device = if device.check_dtype(dtype).is_ok() { device } else { device.host() };
    if let Some(buffer) =
        PyUntypedBuffer::get(view).ok().filter(|own| own.is_c_contiguous() && own.len_bytes() > 0)
        && !is_swapped
        && dtype != DType::Bool
    {
        // SAFETY: the buffer is held, is contiguous, and has this many bytes. No Python runs while they are copied.
        let bytes = unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast(), buffer.len_bytes()) };
        return Ok(Tensor::upload(device, dtype, &shape, bytes)?);
    }
    let mut bytes: Vec<u8> = view.call_method0("tobytes")?.extract()?;
    if dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    } else if is_swapped {
        bytes.chunks_mut(part_of(dtype).size()).for_each(<[u8]>::reverse);
    }
    Ok(Tensor::upload(device, dtype, &shape, &bytes)?)
}

/// The numbers of nested lists.
#[derive(Default)]
struct Numbers {
    shape: Shape,
    values: Vec<Exact>,
    dtype: Option<DType>,
}

impl Numbers {
    /// False if it meets an array.
    fn gather(&mut self, object: &Bound<'_, PyAny>, depth: usize) -> Outcome<bool> {
        let is_even = if is_list(object) {
            if depth == MAX_RANK {
                return value_error(format_args!("an array has at most {MAX_RANK} axes"));
            }
            if depth == self.shape.len() && self.values.is_empty() {
                self.shape.push(object.len()?);
            }
            let is_even = self.shape.get(depth) == Some(&object.len()?);
            for item in object.try_iter()?.take_while(|_| is_even) {
                if !self.gather(&item?, depth + 1)? {
                    return Ok(false);
                }
            }
            is_even
        } else {
            let Some((value, dtype)) = typed_number(object)? else { return Ok(false) };
            self.values.push(value);
            self.dtype = Some(self.dtype.map_or(dtype, |known| dtype::promote(known, dtype)));
            depth == self.shape.len()
        };
        if is_even {
            Ok(true)
        } else {
            value_error(format_args!("the lists differ in length or depth, {depth} levels down"))
        }
    }
}

/// One of Python's numbers, or one of NumPy's scalars.
fn typed_number(object: &Bound<'_, PyAny>) -> Outcome<Option<(Exact, DType)>> {
    if let Some(own) = number(object)? {
        return Ok(Some((own, dtype::of_number(own))));
    }
    match PyMemoryView::from(object) {
        Ok(view) if view.getattr("ndim")?.eq(0)? => {
            Ok(number(&object.call_method0("item")?)?.zip(Some(format_of(&view)?.0)))
        }
        _ => Ok(None),
    }
}

fn of_list(list: &Bound<'_, PyAny>, dtype: Option<DType>, device: Device) -> Outcome<Tensor> {
    let mut numbers = Numbers::default();
    if numbers.gather(list, 0)? {
        let dtype = dtype.unwrap_or_else(|| dtype::as_supported(numbers.dtype.unwrap_or(DType::F64), device));
        let mut bytes = Vec::with_capacity(numbers.values.len() * dtype.size());
        for value in numbers.values {
            bytes.extend(&element(value, dtype)?[..dtype.size()]);
        }
        return Ok(Tensor::upload(device, dtype, &numbers.shape, &bytes)?);
    }
    let items = list.try_iter()?.collect::<PyResult<Vec<_>>>()?;
    let parts = items.iter().map(|item| tensor(item, dtype, Some(device))).collect::<Outcome<Vec<_>>>()?;
    let common = dtype::as_supported(
        parts.iter().map(Tensor::dtype).reduce(dtype::promote).expect("it has an array"),
        device,
    );
    Ok(fusor_ops::stack(&Vec::from_iter(&Vec::from_iter(parts.iter().map(|part| part.cast(common)))), 0)?)
}

/// Waits for the row-major elements.
pub fn bytes<'py>(py: Python<'py>, x: &Tensor) -> Outcome<Bound<'py, PyByteArray>> {
    x.device().host().check_fits("tobytes", x.bytes())?;
    let fill = |target: &mut [u8]| guarded("read", || Ok(py.detach(|| x.readable()?.download(target))?));
    Ok(PyByteArray::new_with(py, x.bytes(), fill)?)
}

pub fn nested_lists<'py>(
    py: Python<'py>,
    bytes: &[u8],
    dtype: DType,
    shape: &[usize],
) -> PyResult<Bound<'py, PyAny>> {
    let Some((&len, inner)) = shape.split_first() else {
        return to_python(py, Exact::from_bytes(dtype, bytes));
    };
    let size = bytes.len() / len.max(1);
    (0..len)
        .map(|at| nested_lists(py, &bytes[at * size..][..size], dtype, inner))
        .collect::<PyResult<Vec<_>>>()?
        .into_bound_py_any(py)
}

/// The object as an array. One of fusor's is returned as it is, unless it must change or `copy` is true.
///
/// Another library's memory is copied, unless `copy` is false. Then it is shared, and read-only in fusor.
#[pyfunction]
#[pyo3(signature = (obj, /, dtype=None, *, device=None, copy=None))]
fn asarray<'py>(
    obj: &Bound<'py, PyAny>,
    dtype: Option<Named>,
    device: Option<On>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, Array>> {
    guarded("asarray", || {
        let (py, dtype, device) = (obj.py(), dtype.map(|own| own.0), device.map(|own| own.0));
        let own = match obj.cast_exact::<Array>() {
            Ok(own) => own.clone(),
            Err(_) if copy == Some(false) && obj.hasattr("__dlpack__")? => {
                Bound::new(py, crate::dlpack::shared(obj)?)?
            }
            Err(_) if copy == Some(false) => {
                return value_error("an array cannot be made of this without a copy");
            }
            Err(_) => return Ok(Bound::new(py, Array::new(tensor(obj, dtype, device)?))?),
        };
        let device = device.unwrap_or(own.get().device);
        match (dtype.is_none_or(|dtype| dtype == own.get().dtype) && device == own.get().device, copy) {
            (true, None | Some(false)) => Ok(own),
            (false, Some(false)) => value_error("the type or the device cannot change without a copy"),
            _ => Ok(Bound::new(py, Array::new(moved(py, own.get().copy()?, dtype, device)?))?),
        }
    })
}

/// An array of these row-major bytes.
#[pyfunction]
fn from_bytes(data: std::borrow::Cow<'_, [u8]>, dtype: Named, shape: Vec<usize>) -> PyResult<Array> {
    guarded("frombuffer", || {
        if fusor_ops::check::checked_len(&shape)?.checked_mul(dtype.0.size()) != Some(data.len()) {
            return value_error(format_args!(
                "{} bytes do not fill shape {shape:?} of {}",
                data.len(),
                dtype::name(dtype.0)
            ));
        }
        let stored = if dtype.0 == DType::Bool { DType::U8 } else { dtype.0 };
        Ok(Array::new(Tensor::upload(device::active()?, stored, &shape, &data)?.cast(dtype.0)))
    })
}

/// The operands with one type on one device, which is at least a float if they must be `inexact`.
pub fn alike(objects: &[Bound<'_, PyAny>], inexact: bool) -> Outcome<Vec<Tensor>> {
    let device = device_among(objects)?;
    let operands = objects.iter().map(|own| Operand::of(own, device)).collect::<Outcome<Vec<_>>>()?;
    let common = dtype::common(operands.iter(), device);
    let dtype =
        if inexact && !common.is_inexact() { dtype::as_supported(DType::F64, device) } else { common };
    operands.into_iter().map(|own| own.cast(dtype, device)).collect()
}

#[pyfunction]
#[pyo3(signature = (*objects, inexact=false))]
fn promoted(objects: Vec<Bound<'_, PyAny>>, inexact: bool) -> PyResult<Vec<Array>> {
    guarded("asarray", || Ok(alike(&objects, inexact)?.into_iter().map(Array::new).collect()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(module: asarray, from_bytes, promoted)
}
