//! The array's operators, and what it answers about itself. Its other methods are added from Python.

#![allow(unsafe_op_in_unsafe_fn, reason = "pyo3's slots count as our code when they come from our macro")]

use fusor_ops::Exact;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyFloat, PyInt, PyTuple};

use crate::array::{Access, Array};
use crate::device::Device;
use crate::dtype::Named;
use crate::errors::{guarded, type_error, value_error};
use crate::ufunc::Definition;
use crate::{convert, index, ufunc_table as table};

type Object<'py> = Bound<'py, PyAny>;

/// What fusor can make no array of gets its own turn, as Python's operators expect.
fn operator<'py>(ufunc: &Definition, operands: &[&Object<'py>]) -> PyResult<Object<'py>> {
    let py = operands[0].py();
    for own in operands {
        let is_usual = own.is_exact_instance_of::<Array>()
            || own.is_instance_of::<PyFloat>()
            || own.is_instance_of::<PyInt>();
        if !is_usual && !is_array_like(own)? {
            return Ok(py.NotImplemented().into_bound(py));
        }
    }
    guarded(ufunc.name, || Ok(Bound::new(py, Array::result(ufunc.apply(operands, None)?))?.into_any()))
}

fn is_array_like(object: &Object<'_>) -> PyResult<bool> {
    // pandas would lose its labels, and sparse matrices have no array to give.
    Ok(convert::is_list(object)
        || convert::number(object)?.is_some()
        || (object.hasattr("__array__")? && !object.hasattr("__pandas_priority__")?))
}

/// `+=` and its like, by name. Python calls it, since a native slot cannot return a new scalar.
#[pyfunction]
fn in_place<'py>(
    ufunc: &crate::ufunc::Ufunc,
    array: &Bound<'py, Array>,
    other: &Object<'py>,
) -> PyResult<Object<'py>> {
    let (ufunc, own) = (ufunc.0, array.get());
    if own.access == Access::Scalar {
        return operator(ufunc, &[array.as_any(), other]);
    }
    guarded(ufunc.name, || {
        ufunc.store(&ufunc.apply(&[array.as_any(), other], None)?, own).map(|()| array.clone().into_any())
    })
}

impl Array {
    fn only_element(&self, py: Python<'_>, name: &'static str) -> PyResult<Exact> {
        guarded(name, || match (self.len(), name) {
            (1, _) => Ok(py.detach(|| self.read()?.readable()?.item())?),
            (_, "bool") => value_error(format_args!(
                "an array of shape {:?} is neither true nor false; use `any()` or `all()`",
                self.shape
            )),
            (_, "item") => value_error(format_args!("an array of shape {:?} is not one element", self.shape)),
            _ => type_error(format_args!("an array of shape {:?} is not one number", self.shape)),
        })
    }

    fn as_number<'py>(&self, py: Python<'py>, name: &'static str) -> PyResult<Object<'py>> {
        py.import("builtins")?.getattr(name)?.call1((convert::to_python(py, self.only_element(py, name)?)?,))
    }
}

macro_rules! methods {
    ($($forward:ident $reflected:ident = $binary:ident,)* ; $($comparison:ident = $compared:ident,)* ; $($prefix:ident = $unary:ident,)*) => {
        #[pymethods]
        impl Array {
            $(
                fn $forward<'py>(own: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
                    operator(table::$binary, &[own.as_any(), other])
                }

                fn $reflected<'py>(own: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
                    operator(table::$binary, &[other, own.as_any()])
                }
            )*
            $(fn $comparison<'py>(own: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
                operator(table::$compared, &[own.as_any(), other])
            })*
            $(fn $prefix<'py>(own: &Bound<'py, Self>) -> PyResult<Object<'py>> {
                operator(table::$unary, &[own.as_any()])
            })*

            fn __pow__<'py>(own: &Bound<'py, Self>, other: &Object<'py>, modulus: Option<&Object<'py>>) -> PyResult<Object<'py>> {
                modulus.map_or_else(|| operator(table::power, &[own.as_any(), other]), |_| Ok(own.py().NotImplemented().into_bound(own.py())))
            }

            fn __rpow__<'py>(own: &Bound<'py, Self>, other: &Object<'py>, modulus: Option<&Object<'py>>) -> PyResult<Object<'py>> {
                modulus.map_or_else(|| operator(table::power, &[other, own.as_any()]), |_| Ok(own.py().NotImplemented().into_bound(own.py())))
            }

            fn __getitem__(&self, key: &Object<'_>) -> PyResult<Self> {
                guarded("index", || index::get(self, key))
            }

            fn __setitem__(&self, key: &Object<'_>, value: &Object<'_>) -> PyResult<()> {
                guarded("assign", || index::set(self, key, value))
            }

            fn __len__(&self) -> PyResult<usize> {
                guarded("len", || self.shape.first().copied().map_or_else(|| type_error("a 0-d array has no length"), Ok))
            }

            fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
                convert::to_python(py, self.only_element(py, "bool")?)?.is_truthy()
            }

            fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
                self.as_number(py, "int")
            }

            fn __float__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
                self.as_number(py, "float")
            }

            fn __complex__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
                self.as_number(py, "complex")
            }

            fn __index__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
                if self.dtype.is_integer() && self.shape.is_empty() {
                    return self.as_number(py, "int");
                }
                guarded("index", || type_error("only a 0-d array of integers is an index"))
            }

            /// Waits for its one element, and returns it as a Python number.
            fn item<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
                convert::to_python(py, self.only_element(py, "item")?)
            }

            /// Waits for the elements, and returns them as nested lists.
            fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
                convert::nested_lists(py, &self._bytes(py)?.to_vec(), self.dtype, &self.shape)
            }

            fn _bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyByteArray>> {
                guarded("read", || convert::bytes(py, &self.read()?))
            }

            fn _text(&self, py: Python<'_>) -> PyResult<String> {
                guarded("str", || {
                    let own = fusor::untyped::array(self.read()?);
                    Ok(py.detach(|| own.to_string()))
                })
            }

            fn _part(&self, is_imaginary: bool) -> PyResult<Self> {
                guarded("real", || match self.access {
                    Access::Scalar => Ok(Self::result(self.part(is_imaginary).read()?)),
                    _ => Ok(self.part(is_imaginary)),
                })
            }

            /// Its strides in elements, as NumPy would have them.
            fn _strides(&self) -> Vec<isize> {
                self.layout().strides.to_vec()
            }

            #[getter]
            fn _is_scalar(&self) -> bool {
                self.access == Access::Scalar
            }

            #[getter]
            fn _is_traced(&self) -> bool {
                self.base().node.is_traced()
            }

            /// The length of each axis.
            #[getter]
            fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
                PyTuple::new(py, &self.shape)
            }

            /// The number of axes.
            #[getter]
            fn ndim(&self) -> usize {
                self.shape.len()
            }

            /// The number of elements.
            #[getter]
            fn size(&self) -> usize {
                self.len()
            }

            /// The type of the elements.
            #[getter]
            fn dtype(&self) -> Named {
                Named(self.dtype)
            }

            /// The device that computes with it.
            #[getter]
            fn device(&self) -> Device {
                Device(self.device)
            }

            /// A view with the axes in reverse order.
            #[getter(T)]
            fn transposed(&self) -> PyResult<Self> {
                crate::views::permute(self, (0..self.shape.len() as i128).rev().collect())
            }
        }
    };
}

methods! {
    __add__ __radd__ = add, __sub__ __rsub__ = subtract, __mul__ __rmul__ = multiply, __truediv__ __rtruediv__ = divide,
    __floordiv__ __rfloordiv__ = floor_divide, __mod__ __rmod__ = remainder, __and__ __rand__ = bitwise_and,
    __or__ __ror__ = bitwise_or, __xor__ __rxor__ = bitwise_xor, __lshift__ __rlshift__ = left_shift, __rshift__ __rrshift__ = right_shift,;
    __eq__ = equal, __ne__ = not_equal, __lt__ = less, __le__ = less_equal, __gt__ = greater, __ge__ = greater_equal,;
    __neg__ = negative, __pos__ = positive, __abs__ = absolute, __invert__ = invert,
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Array>()?;
    crate::add_functions!(module: in_place)
}
