//! Elementwise nodes and reductions.
//!
//! They take every real dtype for which the operation has a meaning: the planner widens narrow
//! types and rounds each result. Only `copy`, `cast`, `select`, `real` and `imaginary` take complex
//! operands; the front end builds complex arithmetic from parts, which cost nothing once fused.

use super::{MapOp, Node, Op};
use crate::ir::{Binary, MathFn, MathFn2, Reduction, Shape, Unary, broadcast, checked_len, part_of};
use crate::{DType, Result, error, eval};

impl Node {
    fn map1(&self, map: MapOp, dtype: DType) -> Self {
        self.derive(dtype, self.shape(), Op::Map(map))
    }

    fn map(op: &'static str, map: MapOp, dtype: DType, operands: &[&Node]) -> Result<Self> {
        let first = operands[0];
        let mut wider: Option<Shape> = None;
        for operand in &operands[1..] {
            first.device().check_same(op, operand.device())?;
            let shape = wider.as_deref().unwrap_or(first.shape());
            if operand.rank() > 0 && !operand.shape().iter().eq(shape) {
                checked_len(op, wider.insert(broadcast(op, shape, operand.shape())?))?;
            }
        }
        let shape = wider.as_deref().unwrap_or(first.shape());
        Ok(Self::pending(first.device(), dtype, shape, Op::Map(map), operands))
    }

    /// The same value, which evaluates into a contiguous buffer of its own.
    pub fn copy(&self) -> Self {
        self.map1(MapOp::Copy, self.dtype())
    }

    /// Rust's `as`, between any two dtypes. Complex to real takes the real part.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        self.device().check_dtype(dtype)?;
        Ok(self.map1(MapOp::Cast, dtype))
    }

    /// The same bits as another integer or real float type of the same size.
    pub fn bitcast(&self, dtype: DType) -> Result<Self> {
        let is_plain = |dtype: DType| dtype.is_integer() || dtype.is_float();
        if dtype.size() != self.dtype().size() || !is_plain(dtype) || !is_plain(self.dtype()) {
            let reason = format!("{} and {dtype} are not real numbers of one size", self.dtype());
            return Err(error::invalid("bitcast", reason));
        }
        self.device().check_dtype(dtype)?;
        Ok(self.map1(MapOp::Bitcast, dtype))
    }

    /// Any [`Unary`] up to `IsNan`; conversions have methods of their own.
    pub fn unary(&self, unary: Unary) -> Self {
        debug_assert!(!matches!(unary, Unary::Cast(_) | Unary::Bitcast(_) | Unary::FromHalf | Unary::ToHalf));
        self.map1(MapOp::Unary(unary), if unary == Unary::IsNan { DType::Bool } else { self.dtype() })
    }

    /// A function of floats.
    pub fn function(&self, function: MathFn) -> Self {
        self.map1(MapOp::MathFn(function), self.dtype())
    }

    /// Of two operands of one dtype. `bool`s compare too, and have `Min` and `Max`.
    pub fn binary(op: &'static str, binary: Binary, left: &Node, right: &Node) -> Result<Self> {
        debug_assert_eq!(left.dtype(), right.dtype());
        let dtype = if binary.compares() { DType::Bool } else { left.dtype() };
        Self::map(op, MapOp::Binary(binary), dtype, &[left, right])
    }

    /// A function of two floats of one dtype.
    pub fn function2(op: &'static str, function: MathFn2, left: &Node, right: &Node) -> Result<Self> {
        debug_assert_eq!(left.dtype(), right.dtype());
        Self::map(op, MapOp::MathFn2(function), left.dtype(), &[left, right])
    }

    /// `a * b + c` of integers, or of floats with one rounding.
    pub fn mul_add(op: &'static str, a: &Node, b: &Node, c: &Node) -> Result<Self> {
        Self::map(op, MapOp::MulAdd, a.dtype(), &[a, b, c])
    }

    /// `chosen` where `mask` is true, else `other`.
    pub fn select(op: &'static str, mask: &Node, chosen: &Node, other: &Node) -> Result<Self> {
        debug_assert_eq!(chosen.dtype(), other.dtype());
        Self::map(op, MapOp::Select, chosen.dtype(), &[mask, chosen, other])
    }

    /// The real part of a complex node.
    pub fn real(&self) -> Self {
        self.map1(MapOp::Real, part_of(self.dtype()))
    }

    /// The imaginary part of a complex node.
    pub fn imaginary(&self) -> Self {
        self.map1(MapOp::Imaginary, part_of(self.dtype()))
    }

    /// Joins two `F32` or two `F64` parts.
    pub fn complex(op: &'static str, real: &Node, imaginary: &Node) -> Result<Self> {
        let dtype = if real.dtype() == DType::F32 { DType::Complex64 } else { DType::Complex128 };
        Self::map(op, MapOp::Complex, dtype, &[real, imaginary])
    }

    /// Word 0 to 3 of Philox 4×32-10, of `U32` operands. The words of one block share their work.
    pub fn philox(word: u8, counter: [&Node; 4], key: [&Node; 2]) -> Result<Self> {
        let [a, b, c, d] = counter;
        Self::map("random", MapOp::Philox(word), DType::U32, &[a, b, c, d, key[0], key[1]])
    }

    /// Reduces a real node along distinct `axes`, keeping each with extent 1.
    ///
    /// Narrow floats accumulate in `f32`. `Min` and `Max` of `bool` are "all" and "any".
    ///
    /// # Errors
    /// For anything but a sum or product of nothing, and for a position that a `u32` cannot hold.
    pub fn reduce(&self, op: &'static str, reduction: Reduction, axes: &[usize]) -> Result<Self> {
        let (device, mut shape) = (self.device(), Shape::from_slice(self.shape()));
        let count: usize = axes.iter().map(|&axis| std::mem::replace(&mut shape[axis], 1)).product();
        let dtype = if reduction.is_position() { DType::U32 } else { self.dtype() };
        match (count, reduction) {
            (0, Reduction::Sum) | (1, Reduction::ArgMin | Reduction::ArgMax) => {
                Ok(Self::splat(device, dtype, shape, &[]))
            }
            (0, Reduction::Prod) => Self::splat(device, DType::U8, shape, &[1]).cast(dtype),
            (0, _) => {
                let reason = format!("there are no elements along axes {axes:?} of shape {:?}", self.shape());
                Err(error::invalid(op, reason))
            }
            (1, _) => Ok(self.clone()),
            _ if reduction.is_position() && count - 1 > u32::MAX as usize => {
                Err(error::too_large(op, count as u128, 1 << 32, "positions"))
            }
            _ => {
                let long = axes.iter().filter(|&&axis| self.shape()[axis] > 1);
                let axes = long.fold(0, |set, axis| set | 1 << axis);
                let reduced = self.derive(dtype, &shape, Op::Reduce { op: reduction, axes });
                eval::track_unread_reduction(&reduced, self.bytes());
                Ok(reduced)
            }
        }
    }
}
