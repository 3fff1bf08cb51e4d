//! The module `ops`: one function for each operation on `Tensor`. The Python half has promoted their operands.

use fusor::Result;
use fusor_core::ir::Shape;
use fusor_ops::{Exact, Tensor, axes_of};
use pyo3::prelude::*;

use crate::array::Array;
use crate::errors::{guarded, type_error};
use crate::{convert, dtype};

/// Each row is a function. Its body runs without the interpreter's lock, since some wait, and may use `?`.
macro_rules! operations {
    ($($name:ident($($parameter:ident: $type:ty),*) = $body:expr;)*) => {
        $(
            #[pyfunction]
            #[allow(clippy::too_many_arguments, reason = "they are SciPy's")]
            fn $name<'py>(py: Python<'py>, $($parameter: $type),*) -> PyResult<Bound<'py, PyAny>> {
                let work = move || -> fusor::Result<_> { Ok($body) };
                crate::errors::guarded(stringify!($name), || super::Results::checked(py.detach(work)?, py, stringify!($name)))
            }
        )*

        pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            crate::add_functions!(module: $($name),*)
        }
    };
}

mod arrays;
mod linalg;
mod nn;
mod science;
mod sparse;

/// An argument that is an array, or can be made one. `KINDS` has a bit for each [level](dtype::level) of type that it may have,
/// where Rust has a trait.
pub struct In<const KINDS: u8 = 0b1111>(pub Tensor);

type Numbers = In<0b1110>;
type NotComplex = In<0b0111>;
type Reals = In<0b0110>;
type Floats = In<0b0100>;
type Integers = In<0b0010>;

impl<const KINDS: u8> std::ops::Deref for In<KINDS> {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.0
    }
}

impl<'py, const KINDS: u8> FromPyObject<'_, 'py> for In<KINDS> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        guarded("asarray", || {
            let (found, is_allowed) =
                (convert::tensor(&object, None, None)?, |level: usize| KINDS >> level & 1 == 1);
            if is_allowed(dtype::level(found.dtype())) {
                return Ok(Self(found));
            }
            let kinds = ["booleans", "integers", "real floats", "complex numbers"].into_iter().enumerate();
            let allowed = Vec::from_iter(kinds.filter(|own| is_allowed(own.0)).map(|own| own.1)).join(" or ");
            type_error(format_args!("this function takes {allowed}, not {}", dtype::name(found.dtype())))
        })
    }
}

impl<const KINDS: u8> In<KINDS> {
    fn axis(&self, axis: i128) -> Result<usize> {
        fusor_ops::axis_of(axis, self.shape())
    }

    fn axes(&self, axes: &Axes) -> Result<Shape> {
        axes_of(axes.0.as_deref(), self.shape())
    }

    /// Applies a reduction that keeps its axes, and drops them unless they are to be kept.
    fn reduced(
        &self,
        axes: &Axes,
        keep: bool,
        reduce: impl FnOnce(&Tensor, &[usize]) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let axes = self.axes(axes)?;
        reduce(self, &axes)?.reshape(&self.reduced_shape(&axes, keep))
    }
}

/// Any number of arrays, promoted to one type.
struct Alike(Vec<Tensor>);

impl<'py> FromPyObject<'_, 'py> for Alike {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let objects = object.try_iter()?.collect::<PyResult<Vec<_>>>()?;
        guarded("asarray", || convert::alike(&objects, false).map(Self))
    }
}

impl Alike {
    fn all(&self) -> Vec<&Tensor> {
        self.0.iter().collect()
    }
}

/// Positions and counts are `int64` in Python.
pub fn wide(positions: Tensor) -> Tensor {
    positions.cast(fusor::DType::I64)
}

/// One axis, several, or `None` for all.
struct Axes(Option<Vec<i128>>);

impl<'py> FromPyObject<'_, 'py> for Axes {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let listed = || {
            if object.hasattr("__index__")? {
                object.extract().map(|own: i64| vec![own])
            } else {
                object.extract()
            }
        };
        Ok(Self(
            (!object.is_none())
                .then(listed)
                .transpose()?
                .map(|all| all.into_iter().map(Into::into).collect()),
        ))
    }
}

struct Number(Exact);

impl<'py> FromPyObject<'_, 'py> for Number {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        guarded("number", || {
            convert::number(&object)?
                .map_or_else(|| type_error("a Python number is needed"), |own| Ok(Self(own)))
        })
    }
}

/// What an operation gives, on its way to Python.
trait Results {
    fn checked<'py>(self, py: Python<'py>, name: &'static str) -> crate::errors::Outcome<Bound<'py, PyAny>>;
}

macro_rules! results {
    ($([$($generics:tt)*] $type:ty = |$own:pat_param, $py:ident, $name:pat_param| $converted:expr;)*) => {$(
        impl<$($generics)*> Results for $type {
            fn checked<'py>(self, $py: Python<'py>, $name: &'static str) -> crate::errors::Outcome<Bound<'py, PyAny>> {
                let $own = self;
                Ok(pyo3::IntoPyObjectExt::into_bound_py_any($converted, $py)?)
            }
        }
    )*};
}

results! {
    [] Tensor = |own, py, name| fusor_ops::is_checking_finite().then(|| own.check_result(name)).transpose().map(|_| Array::result(own))?;
    [] Array = |own, py, _| own;
    [] () = |(), py, _| py.None();
    [] usize = |own, py, _| own;
    [] f64 = |own, py, _| own;
    [R: Results] Vec<R> = |list, py, name| list.into_iter().map(|own| own.checked(py, name)).collect::<crate::errors::Outcome<Vec<_>>>()?;
    [R: Results, const N: usize] [R; N] = |list, py, name| Vec::from(list).checked(py, name)?;
    [A: Results, B: Results] (A, B) = |(a, b), py, name| (a.checked(py, name)?, b.checked(py, name)?);
}

pub fn register(parent: &Bound<'_, PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "ops")?;
    [arrays::register, linalg::register, nn::register, science::register, sparse::register]
        .iter()
        .try_for_each(|register| register(&module))?;
    parent.add("ops", module)
}
