//! Operations on each element by itself.
//!
//! The graph has arithmetic for real numbers only. `a * b` of two complex tensors takes their parts,
//! records four real products, and joins the results; once fused, the taking and joining cost nothing.

pub(super) mod complex;
mod formulas;
mod operators;

use fusor_core::graph::{Node, record};
use fusor_core::ir::{Binary, MapOp, MathFn, MathFn2, Op, Shape, Unary, part_of, with_functions};
use fusor_core::{DType, Result};

use self::complex::Parts;
use super::check::{broadcast, checked_len, invalid};
use crate::{Beside, Tensor, working};

const CHECKED: &str = "the operands of a formula were checked together";

/// Most operations are maps. This keeps their parts and their result in registers.
fn record_map(map: MapOp, dtype: DType, shape: &[usize], operands: &[&Tensor]) -> Node {
    record(operands[0].device(), dtype, shape, Op::Map(map), operands)
}

/// `x.exp()` for `MathFn::Exp`, and so on for every maths function.
macro_rules! methods {
    ($(#[$doc:meta])* MathFn: $($variant:ident => $name:ident,)*) => {$(
        pub fn $name(&self) -> Self {
            self.apply(MathFn::$variant)
        }
    )*};
}

impl Tensor {
    with_functions!(methods);

    fn map1(&self, map: MapOp, dtype: DType) -> Self {
        record_map(map, dtype, self.shape(), &[self]).into()
    }

    /// Records an elementwise primitive, if its operands broadcast together.
    #[inline(always)]
    pub(crate) fn map(map: MapOp, dtype: DType, operands: &[&Tensor]) -> Result<Self> {
        let (first, mut wider) = (operands[0], None::<Shape>);
        for operand in &operands[1..] {
            first.check_same_device(operand)?;
            let shape = wider.as_deref().unwrap_or(first.shape());
            if operand.rank() > 0 && !operand.shape().iter().eq(shape) {
                checked_len(wider.insert(broadcast(shape, operand.shape())?))?;
            }
        }
        Ok(record_map(map, dtype, wider.as_deref().unwrap_or(first.shape()), operands).into())
    }

    /// The same value, which evaluates into a contiguous buffer of its own.
    pub fn copy(&self) -> Self {
        self.map1(MapOp::Copy, self.dtype())
    }

    /// Rust's `as`, to a dtype that the device is known to have. Complex to real takes the real part.
    pub fn cast(&self, dtype: DType) -> Self {
        if dtype == self.dtype() {
            return self.clone();
        }
        self.map1(MapOp::Cast, dtype).with_bounds(self.bounds.and_then(|bounds| bounds.cast(dtype)))
    }

    /// A cast that the user asked for.
    pub fn try_cast(&self, dtype: DType) -> Result<Self> {
        self.device().check_dtype(dtype)?;
        self.on_host_if_oversized(&|x| Ok(x.cast(dtype)))
    }

    /// The tensor in its [`working`] type.
    pub fn widened(&self) -> Self {
        self.cast(working(self.dtype()))
    }

    pub fn bitcast(&self, dtype: DType) -> Result<Self> {
        let is_plain = |dtype: DType| dtype.is_integer() || dtype.is_float();
        if dtype.size() != self.dtype().size() || !is_plain(dtype) || !is_plain(self.dtype()) {
            let own = self.dtype();
            return Err(invalid(format_args!("{own} and {dtype} are not real numbers of one size")));
        }
        self.device().check_dtype(dtype)?;
        Ok(self.map1(MapOp::Bitcast, dtype))
    }

    /// Of a real tensor. The conversions of [`Unary`] have methods of their own.
    pub(crate) fn unary(&self, unary: Unary) -> Self {
        self.map1(MapOp::Unary(unary), if unary == Unary::IsNan { DType::Bool } else { self.dtype() })
    }

    fn apply(&self, function: MathFn) -> Self {
        self.either(
            |x| x.map1(MapOp::MathFn(function), x.dtype()),
            |z| z.apply(function).join().differentiated_like(Op::Map(MapOp::MathFn(function)), &[self]),
        )
    }

    /// A function of two real floats of one dtype.
    pub fn try_apply2(&self, function: MathFn2, other: &Self) -> Result<Self> {
        Self::map(MapOp::MathFn2(function), self.dtype(), &[self, other])
    }

    pub(crate) fn apply2(&self, function: MathFn2, other: impl Beside) -> Self {
        self.try_apply2(function, &other.beside(self)).expect(CHECKED)
    }

    /// Of two operands of one dtype; or a complex tensor and a real one, which scales both its parts.
    pub fn try_binary(&self, binary: Binary, other: &Self) -> Result<Self> {
        let dtype = self.dtype();
        if dtype.is_complex() {
            return self.check_fits(other).map(|()| complex::binary(binary, self, other));
        }
        debug_assert_eq!(dtype, other.dtype());
        let is_fmod = binary == Binary::Rem && dtype.is_float();
        let map = if is_fmod { MapOp::MathFn2(MathFn2::Fmod) } else { MapOp::Binary(binary) };
        let result = Self::map(map, if binary.compares() { DType::Bool } else { dtype }, &[self, other])?;
        Ok(if result.dtype().is_integer() {
            result.with_bounds(self.bounds_after(binary, other))
        } else {
            result
        })
    }

    /// `Lt` or `Le` with its operands exchanged, though not in its errors.
    pub fn try_reversed(&self, comparison: Binary, other: &Self) -> Result<Self> {
        self.check_fits(other).map(|()| other.binary(comparison, self))
    }

    pub fn binary(&self, binary: Binary, other: impl Beside) -> Self {
        self.try_binary(binary, &other.beside(self)).expect(CHECKED)
    }

    /// `self * factor + addend`, which real floats round once.
    pub fn mul_add(&self, factor: &Self, addend: &Self) -> Result<Self> {
        if self.dtype().is_complex() {
            return self.try_binary(Binary::Mul, factor)?.try_binary(Binary::Add, addend);
        }
        Self::map(MapOp::MulAdd, self.dtype(), &[self, factor, addend])
    }

    /// `chosen` where this mask is true, else `other`.
    pub fn try_select(&self, chosen: &Self, other: &Self) -> Result<Self> {
        debug_assert_eq!(chosen.dtype(), other.dtype());
        let selected = Self::map(MapOp::Select, chosen.dtype(), &[self, chosen, other])?;
        self.device().check_dtype(chosen.dtype()).map(|()| selected)
    }

    /// As [`try_select`](Self::try_select). One of the two may be a constant.
    pub fn select(&self, chosen: impl Beside, other: impl Beside) -> Self {
        self.select_either(chosen.tensor(), other.tensor())
    }

    fn select_either(&self, chosen: Result<&Self, f64>, other: Result<&Self, f64>) -> Self {
        let like = chosen.or(other).expect("two constants have no dtype");
        let whole = |side: Result<&Self, f64>| {
            side.map_or_else(|value| like.constant(value).cast(like.dtype()), Self::clone)
        };
        Self::map(MapOp::Select, like.dtype(), &[self, &whole(chosen), &whole(other)]).expect(CHECKED)
    }

    /// Joins two `F32` or two `F64` parts.
    pub fn complex(real: &Self, imaginary: &Self) -> Result<Self> {
        let dtype = if real.dtype() == DType::F32 { DType::Complex64 } else { DType::Complex128 };
        Self::map(MapOp::Complex, dtype, &[real, imaginary])
    }

    pub fn real(&self) -> Self {
        if self.dtype().is_complex() { self.map1(MapOp::Real, part_of(self.dtype())) } else { self.clone() }
    }

    pub fn imag(&self) -> Self {
        let is_complex = self.dtype().is_complex();
        if is_complex { self.map1(MapOp::Imaginary, part_of(self.dtype())) } else { self.filled(0.0) }
    }

    /// One formula for a real tensor, and another for a complex one.
    pub(crate) fn either(
        &self,
        real: impl FnOnce(&Self) -> Self,
        complex: impl FnOnce(&Parts) -> Self,
    ) -> Self {
        if self.dtype().is_complex() { complex(&Parts::of(self)) } else { real(self) }
    }

    /// One formula for a real tensor, and for each part of a complex one.
    pub fn each_part(&self, formula: &dyn Fn(&Self) -> Self) -> Self {
        self.either(formula, |z| z.each(formula).join())
    }

    /// As [`each_part`](Self::each_part), for a formula that can fail.
    pub(crate) fn try_each_part(&self, formula: &dyn Fn(&Self) -> Result<Self>) -> Result<Self> {
        if self.dtype().is_complex() {
            Self::complex(&formula(&self.real())?, &formula(&self.imag())?)
        } else {
            formula(self)
        }
    }

    /// The two parts of a complex tensor, or a real one alone.
    pub(crate) fn parts(&self) -> Vec<Self> {
        if self.dtype().is_complex() { vec![self.real(), self.imag()] } else { vec![self.clone()] }
    }
}
