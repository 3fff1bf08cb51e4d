//! Formulas over untyped real nodes, written with operators.

use std::ops;

use fusor_core::graph::Node;
use fusor_core::ir::{Binary, MathFn, MathFn2, Reduction, Unary, broadcast, checked_len};
use fusor_core::runtime::Device;
use fusor_core::{DType, Result};

use crate::Element;
use crate::args::Dims;
use crate::element::{with_element, working};

const CHECKED: &str = "the operands of a formula were checked together";

/// A real node in a formula whose operands are known to fit together, so that no step can fail.
/// A plain `f64` beside it is a constant of its dtype.
#[derive(Clone)]
pub(crate) struct Expr(pub Node);

/// Checks that `operands` are on one device and broadcast together, as a formula needs.
pub(crate) fn check_together(op: &'static str, operands: &[&Node]) -> Result<()> {
    let mut shape = Dims::new();
    for operand in operands {
        operands[0].device().check_same(op, operand.device())?;
        shape = broadcast(op, &shape, operand.shape())?;
    }
    checked_len(op, &shape).map(drop)
}

/// What can stand beside an [`Expr`].
pub(crate) trait Term {
    fn beside(self, other: &Expr) -> Expr;
}

impl Term for Expr {
    fn beside(self, _: &Expr) -> Expr {
        self
    }
}

impl Term for &Expr {
    fn beside(self, _: &Expr) -> Expr {
        self.clone()
    }
}

impl Term for f64 {
    fn beside(self, other: &Expr) -> Expr {
        other.constant(self)
    }
}

impl Expr {
    pub fn of(node: &Node) -> Self {
        Self(node.clone())
    }

    /// The node in its [`working`] type.
    pub fn widened(node: &Node) -> Self {
        Self::of(node).cast(working(node.dtype()))
    }

    /// The row-major positions of a checked shape: `U32` where that holds them, else `U64`.
    pub fn iota(device: Device, shape: &[usize]) -> Result<Self> {
        let dtype =
            if shape.iter().product::<usize>() <= u32::MAX as usize { DType::U32 } else { DType::U64 };
        device.check_dtype(dtype)?;
        Ok(Self(Node::iota(device, dtype, shape)))
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype()
    }

    fn scalar(&self, bytes: &[u8]) -> Self {
        Self(Node::splat(self.0.device(), self.dtype(), Dims::new(), bytes))
    }

    /// A 0-d constant of this dtype.
    pub fn constant(&self, value: f64) -> Self {
        with_element!(self.dtype(), T => self.scalar(bytemuck::bytes_of(&<T as Element>::from_f64(value))))
    }

    /// A 0-d constant of this integer dtype, wrapped into its range.
    pub fn integer(&self, value: i128) -> Self {
        match self.dtype().size() {
            1 => self.scalar(&(value as u8).to_ne_bytes()),
            2 => self.scalar(&(value as u16).to_ne_bytes()),
            4 => self.scalar(&(value as u32).to_ne_bytes()),
            _ => self.scalar(&(value as u64).to_ne_bytes()),
        }
    }

    /// `single` for `F32`, and `double` for `F64`.
    pub fn by_width(&self, single: f32, double: f64) -> f64 {
        if self.dtype() == DType::F64 { double } else { single.into() }
    }

    /// To a dtype that the device is known to have.
    pub fn cast(&self, dtype: DType) -> Self {
        Self(self.0.cast(dtype).expect(CHECKED))
    }

    pub fn unary(&self, unary: Unary) -> Self {
        Self(self.0.unary(unary))
    }

    pub fn apply(&self, function: MathFn) -> Self {
        Self(self.0.function(function))
    }

    pub fn binary(&self, binary: Binary, other: impl Term) -> Self {
        Self(Node::binary("formula", binary, &self.0, &other.beside(self).0).expect(CHECKED))
    }

    pub fn apply2(&self, function: MathFn2, other: impl Term) -> Self {
        Self(Node::function2("formula", function, &self.0, &other.beside(self).0).expect(CHECKED))
    }

    /// `chosen` where this mask is true, else `other`.
    pub fn select(&self, chosen: impl Term, other: Expr) -> Self {
        Self(Node::select("formula", &self.0, &chosen.beside(&other).0, &other.0).expect(CHECKED))
    }

    pub fn abs(&self) -> Self {
        self.unary(Unary::Abs)
    }

    pub fn sqrt(&self) -> Self {
        self.unary(Unary::Sqrt)
    }

    pub fn is_nan(&self) -> Self {
        self.unary(Unary::IsNan)
    }

    pub fn is_infinite(&self) -> Self {
        self.abs().eq(f64::INFINITY)
    }

    pub fn is_finite(&self) -> Self {
        self.abs().lt(f64::INFINITY)
    }

    /// The `e` for which `|x| / 2^e` is from 1 to 2. Zero and infinity give 0.
    pub fn exponent(&self) -> Self {
        self.apply(MathFn::Exponent)
    }

    /// An exponent near this number's, and the normal number `2^-exponent` that scales it to about 1.
    pub fn exponent_and_scale(&self) -> (Self, Self) {
        let furthest = self.by_width(126.0, 1022.0);
        let exponent = self.exponent().max(-furthest).min(furthest);
        (exponent.clone(), self.constant(1.0).times_two_to(-exponent))
    }

    /// `x * 2^exponent`, even where the power itself is out of range.
    pub fn times_two_to(&self, exponent: impl Term) -> Self {
        self.apply2(MathFn2::Ldexp, exponent)
    }

    /// Reduces along `axes`, keeping each with extent 1.
    pub fn reduce(&self, op: &'static str, reduction: Reduction, axes: &[usize]) -> Result<Self> {
        self.0.reduce(op, reduction, axes).map(Self)
    }

    /// The greatest along `axes`, or a 0-d zero if there are no elements.
    pub fn greatest_or_zero(&self, op: &'static str, axes: &[usize]) -> Result<Self> {
        if self.0.is_empty() { Ok(self.constant(0.0)) } else { self.reduce(op, Reduction::Max, axes) }
    }

    /// Whether a float's sign bit is set. `F32` keeps every sign.
    pub fn is_sign_negative(&self) -> Self {
        Self(self.cast(DType::F32).0.bitcast(DType::I32).expect(CHECKED)).lt(0.0)
    }

    pub fn copysign(&self, sign: &Expr) -> Self {
        let size = self.abs();
        sign.is_sign_negative().select(-&size, size)
    }

    pub fn min(&self, other: impl Term) -> Self {
        self.binary(Binary::Min, other)
    }

    pub fn max(&self, other: impl Term) -> Self {
        self.binary(Binary::Max, other)
    }

    pub fn eq(&self, other: impl Term) -> Self {
        self.binary(Binary::Eq, other)
    }

    pub fn ne(&self, other: impl Term) -> Self {
        self.binary(Binary::Ne, other)
    }

    pub fn lt(&self, other: impl Term) -> Self {
        self.binary(Binary::Lt, other)
    }

    pub fn le(&self, other: impl Term) -> Self {
        self.binary(Binary::Le, other)
    }

    pub fn gt(&self, other: impl Term) -> Self {
        other.beside(self).lt(self)
    }

    pub fn ge(&self, other: impl Term) -> Self {
        other.beside(self).le(self)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $binary:ident,)*) => {$(
        operators!(@for Expr, $trait $method $binary);
        operators!(@for &Expr, $trait $method $binary);
    )*};
    (@for $type:ty, $trait:ident $method:ident $binary:ident) => {
        impl<R: Term> ops::$trait<R> for $type {
            type Output = Expr;

            fn $method(self, right: R) -> Expr {
                self.binary(Binary::$binary, right)
            }
        }

        impl ops::$trait<$type> for f64 {
            type Output = Expr;

            fn $method(self, right: $type) -> Expr {
                right.constant(self).binary(Binary::$binary, right)
            }
        }
    };
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr,
}

macro_rules! prefixes {
    ($($trait:ident $method:ident $type:ty,)*) => {$(
        impl ops::$trait for $type {
            type Output = Expr;

            fn $method(self) -> Expr {
                self.unary(Unary::$trait)
            }
        }
    )*};
}

prefixes! { Neg neg Expr, Neg neg &Expr, Not not Expr, Not not &Expr, }
