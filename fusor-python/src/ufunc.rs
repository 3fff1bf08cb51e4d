//! Functions of each element, with NumPy's promotion. They are native, since a loop calls little else.

use fusor::{DType, Result};
use fusor_core::runtime::Device;
use fusor_ops::{Exact, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;

use crate::array::Array;
use crate::convert::{self, Operand};
use crate::dtype::{self, Named};
use crate::errors::{Outcome, guarded, type_error, value_error};

/// The types that a function computes in, to which its operands are promoted.
#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Any,
    /// A Python integer that the other operand cannot hold still compares rightly.
    Compared,
    /// Booleans are refused.
    Signed,
    /// Booleans become `int8`, as for the next two.
    Number,
    Real,
    Integer,
    Bits,
    Truth,
    /// Integers become the narrowest float that holds them, as for the next.
    Inexact,
    Float,
    /// Integers become the usual float.
    Ratio,
}

#[derive(Clone, Copy)]
pub enum Formula {
    One(fn(&Tensor) -> Tensor),
    Two(fn(&Tensor, &Tensor) -> Result<Tensor>),
}

pub struct Definition {
    pub name: &'static str,
    pub doc: &'static str,
    pub takes: Takes,
    pub formula: Formula,
}

impl Definition {
    fn working_type(&self, common: DType, operands: &[&Operand], device: Device) -> Outcome<DType> {
        let is_beyond = |own: &&Operand| matches!(own, Operand::Number(Exact::Integer(value)) if !convert::fits(*value, common));
        let found = match (self.takes, dtype::level(common)) {
            (Takes::Compared | Takes::Ratio, 1) if operands.iter().any(is_beyond) => DType::F64,
            (Takes::Truth, _) => DType::Bool,
            (Takes::Signed, 0) | (Takes::Real | Takes::Float, 3) | (Takes::Integer | Takes::Bits, 2..) => {
                return type_error(format_args!("{} does not take {}", self.name, dtype::name(common)));
            }
            (Takes::Number | Takes::Real | Takes::Integer, 0) => DType::I8,
            (Takes::Inexact | Takes::Float, _) => dtype::inexact(common),
            (Takes::Ratio, ..2) => DType::F64,
            _ => return Ok(common),
        };
        Ok(dtype::as_supported(found, device))
    }

    pub fn apply(&self, objects: &[&Bound<'_, PyAny>], wanted: Option<DType>) -> Outcome<Tensor> {
        let device = convert::device_among(objects.iter().copied())?;
        let working = |operands: &[&Operand]| {
            let common = wanted.unwrap_or_else(|| dtype::common(operands.iter().copied(), device));
            self.working_type(common, operands, device)
        };
        let first = Operand::of(objects[0], device)?;
        let result = match self.formula {
            Formula::One(formula) => {
                let dtype = working(&[&first])?;
                formula(&first.cast(dtype, device)?)
            }
            Formula::Two(formula) => {
                let second = Operand::of(objects[1], device)?;
                let dtype = working(&[&first, &second])?;
                // A real factor scales both parts of a complex one, with half the work.
                let is_scaled = dtype.is_complex()
                    && matches!(self.name, "multiply" | "divide")
                    && !dtype::common([&second].into_iter(), device).is_complex();
                let of_second = if is_scaled { fusor_core::ir::part_of(dtype) } else { dtype };
                formula(&first.cast(dtype, device)?, &second.cast(of_second, device)?)?
            }
        };
        if fusor_ops::is_checking_finite() {
            result.check_result(self.name)?;
        }
        Ok(result)
    }

    /// Writes a result to `out`, which may narrow it, but not change its kind or shape.
    pub fn store(&self, result: &Tensor, out: &Array) -> Outcome<()> {
        let (from, to) = (result.dtype(), out.dtype);
        if dtype::level(from) > dtype::level(to)
            || (fusor_ops::is_signed(from) && to.is_integer() && !fusor_ops::is_signed(to))
        {
            return type_error(format_args!(
                "{} gives {}, which an array of {} cannot take",
                self.name,
                dtype::name(from),
                dtype::name(to)
            ));
        } else if result.rank() > out.shape.len() {
            return value_error(format_args!(
                "{} gives shape {:?}, which does not fit {:?}",
                self.name,
                result.shape(),
                out.shape
            ));
        }
        out.write(&result.cast(to))
    }
}

/// A function of each element, as in NumPy. It takes `out`, `where` and `dtype`.
#[pyclass(name = "ufunc", module = "fusor", frozen, dict)]
pub struct Ufunc(pub &'static Definition);

#[pymethods]
impl Ufunc {
    #[pyo3(signature = (*args, out=None, r#where=None, dtype=None))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        out: Option<Bound<'py, PyAny>>,
        r#where: Option<Bound<'py, PyAny>>,
        dtype: Option<Named>,
    ) -> PyResult<Bound<'py, Array>> {
        guarded(self.0.name, || {
            let (py, mut objects): (_, SmallVec<[_; 3]>) = (args.py(), args.iter().collect());
            let out = if objects.len() == self.nin() + 1 && out.is_none() { objects.pop() } else { out };
            if objects.len() != self.nin() {
                return type_error(format_args!(
                    "{} takes {} operands, not {}",
                    self.0.name,
                    self.nin(),
                    objects.len()
                ));
            }
            let mut result =
                self.0.apply(&SmallVec::<[_; 2]>::from_iter(&objects), dtype.map(|own| own.0))?;
            let out = out
                .map(|own| if own.is_instance_of::<PyTuple>() { own.get_item(0) } else { Ok(own) })
                .transpose()?;
            let out = out
                .filter(|own| !own.is_none())
                .map(|own| own.cast_into::<Array>())
                .transpose()
                .map_err(PyErr::from)?;
            if let Some(mask) = r#where {
                let mask = convert::tensor(&mask, Some(DType::Bool), Some(result.device()))?;
                let rest = out.as_ref().map_or_else(
                    || Ok(result.full_like(&[0; 16][..result.dtype().size()])),
                    |own| own.get().read(),
                )?;
                let common = if dtype::level(result.dtype()) > dtype::level(rest.dtype()) {
                    result.dtype()
                } else {
                    rest.dtype()
                };
                result = mask.try_select(&result.cast(common), &rest.cast(common))?;
            }
            match out {
                Some(out) => self.0.store(&result, out.get()).map(|()| out),
                None => Ok(Bound::new(py, Array::result(result))?),
            }
        })
    }

    /// The number of its operands.
    #[getter]
    fn nin(&self) -> usize {
        if matches!(self.0.formula, Formula::One(_)) { 1 } else { 2 }
    }

    fn __repr__(&self) -> String {
        format!("<ufunc '{}'>", self.0.name)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let all = PyDict::new(module.py());
    for &definition in crate::ufunc_table::ALL {
        let own = Bound::new(module.py(), Ufunc(definition))?;
        own.setattr("__name__", definition.name)?;
        own.setattr("__doc__", definition.doc.trim())?;
        all.set_item(definition.name, own)?;
    }
    module.add_class::<Ufunc>().and_then(|()| module.add("ufuncs", all))
}
