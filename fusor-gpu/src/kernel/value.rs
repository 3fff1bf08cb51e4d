//! A kernel's values and variables. Rust's operators on them write statements: `i * 4 + 1` appends a
//! multiplication and an addition to the kernel.

use std::ops;

use fusor_core::ir::{Binary, RegisterType, Unary};

use super::ir::{KernelTerm, NativeOp, Statement, TermPlace};
use super::{Lanes, SourceBuilder};

/// An immutable value of a kernel.
///
/// Its operators wrap, and take another value of its type or a Rust number. They are the bare
/// instructions: an integer divisor must be positive, and a shift's count less than the width.
/// [`SourceBuilder::binary`] is defined everywhere.
#[derive(Clone, Copy)]
pub struct Val<'k> {
    pub(super) builder: &'k SourceBuilder,
    pub(super) term: KernelTerm,
}

/// Equal for two values of one kernel that are known to be the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValKey(KernelTerm);

impl std::fmt::Debug for Val<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.term.fmt(f)
    }
}

/// A [`Val`], or a Rust number that takes the type that is needed.
pub trait IntoVal<'k>: Copy {
    /// The value, as a `ty`.
    fn to_val(self, builder: &'k SourceBuilder, ty: RegisterType) -> Val<'k>;
}

impl<'k> IntoVal<'k> for Val<'k> {
    #[track_caller]
    fn to_val(self, _: &'k SourceBuilder, ty: RegisterType) -> Val<'k> {
        debug_assert_eq!(self.ty(), ty, "the operands of a kernel's operation differ in type");
        self
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl<'k> IntoVal<'k> for $number {
            fn to_val(self, builder: &'k SourceBuilder, ty: RegisterType) -> Val<'k> {
                builder.bits(ty, match ty {
                    RegisterType::F32 => (self as f32).to_bits().into(),
                    RegisterType::F64 => (self as f64).to_bits(),
                    _ => self as i128 as u64,
                })
            }
        }
    )*};
}
numbers!(i32, u32, i64, u64, isize, usize, f64);

impl<'k> Val<'k> {
    /// Its type.
    pub fn ty(self) -> RegisterType {
        self.term.ty
    }

    /// What tells it from the kernel's other values.
    pub fn key(self) -> ValKey {
        ValKey(self.term)
    }

    /// The kernel that it belongs to.
    pub fn builder(self) -> &'k SourceBuilder {
        self.builder
    }

    /// Its bits, if it is a constant.
    pub fn as_constant(self) -> Option<u64> {
        match self.term.place {
            TermPlace::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// An operand in this value's type.
    #[track_caller]
    pub fn like(self, other: impl IntoVal<'k>) -> Self {
        other.to_val(self.builder, self.ty())
    }

    /// Rust's `as`.
    pub fn cast(self, ty: RegisterType) -> Self {
        self.builder.unary(Unary::Cast(ty), self)
    }

    /// The same bits, as a type of the same size.
    pub fn bitcast(self, ty: RegisterType) -> Self {
        self.builder.unary(Unary::Bitcast(ty), self)
    }

    /// The bits of a number as `U32`s, the low word first.
    pub fn words(self) -> Lanes<'k> {
        let bits = self.bitcast(self.ty().unsigned());
        (0..self.ty().size() / 4).map(|word| (bits >> (32 * word)).cast(RegisterType::U32)).collect()
    }

    /// The number that has these [`words`](Self::words).
    pub fn from_words(ty: RegisterType, words: impl IntoIterator<Item = Self>) -> Self {
        let placed = words.into_iter().zip(0..).map(|(word, place)| word.cast(ty.unsigned()) << (32 * place));
        placed.reduce(|low, high| low | high).expect("a number has a word").bitcast(ty)
    }

    /// `==`
    pub fn eq(self, other: impl IntoVal<'k>) -> Self {
        self.builder.binary(Binary::Eq, self, self.like(other))
    }

    /// `!=`
    pub fn ne(self, other: impl IntoVal<'k>) -> Self {
        self.builder.binary(Binary::Ne, self, self.like(other))
    }

    /// `<`
    pub fn lt(self, other: impl IntoVal<'k>) -> Self {
        self.builder.binary(Binary::Lt, self, self.like(other))
    }

    /// `<=`
    pub fn le(self, other: impl IntoVal<'k>) -> Self {
        self.builder.binary(Binary::Le, self, self.like(other))
    }

    /// `>`
    pub fn gt(self, other: impl IntoVal<'k>) -> Self {
        self.like(other).lt(self)
    }

    /// `>=`
    pub fn ge(self, other: impl IntoVal<'k>) -> Self {
        self.like(other).le(self)
    }

    /// The lesser; NaN propagates.
    pub fn min(self, other: impl IntoVal<'k>) -> Self {
        self.builder.binary(Binary::Min, self, self.like(other))
    }

    /// The greater; NaN propagates.
    pub fn max(self, other: impl IntoVal<'k>) -> Self {
        self.builder.binary(Binary::Max, self, self.like(other))
    }

    /// The greater float, in the device's own instruction. With a NaN it is either.
    pub fn rough_max(self, other: Self) -> Self {
        self.bare(Binary::Max, other)
    }

    /// Its size.
    pub fn abs(self) -> Self {
        self.builder.unary(Unary::Abs, self)
    }

    /// The square root of a float.
    pub fn sqrt(self) -> Self {
        self.builder.unary(Unary::Sqrt, self)
    }

    /// A float's quotient as arrays have it, which in WGSL is more exact than `/`.
    pub fn quotient(self, divisor: Self) -> Self {
        self.builder.binary(Binary::Div, self, divisor)
    }

    /// Whether this float is NaN.
    pub fn is_nan(self) -> Self {
        self.builder.unary(Unary::IsNan, self)
    }

    /// `then` where this `Bool` holds, else `otherwise`.
    pub fn select(self, then: Self, otherwise: impl IntoVal<'k>) -> Self {
        let otherwise = then.like(otherwise);
        match self.as_constant() {
            Some(0) => otherwise,
            Some(_) => then,
            None => self.builder.native(
                NativeOp::Select,
                then.ty(),
                &[self, then, self.builder.guarded_alternative(self, then, otherwise)],
            ),
        }
    }

    /// `self * factor + addend` of floats, in the device's own instruction, which may round twice.
    pub fn mul_add(self, factor: impl IntoVal<'k>, addend: impl IntoVal<'k>) -> Self {
        self.builder.native(NativeOp::MulAdd, self.ty(), &[self, self.like(factor), self.like(addend)])
    }

    /// The number of set bits of a `U32`.
    pub fn count_ones(self) -> Self {
        self.builder.native(NativeOp::CountOnes, RegisterType::U32, &[self])
    }

    /// The quotient of unsigned integers, rounded up.
    pub fn div_ceil(self, divisor: impl IntoVal<'k>) -> Self {
        (self + (self.like(divisor) - 1)) / divisor
    }

    /// The quotient and remainder of unsigned integers.
    pub fn div_rem(self, divisor: impl IntoVal<'k>) -> (Self, Self) {
        let quotient = self / divisor;
        (quotient, self - quotient * divisor)
    }

    /// The dialect's own operation, or what it folds to.
    pub(super) fn bare(self, op: Binary, other: Self) -> Self {
        let ty = if op.compares() { RegisterType::Bool } else { self.ty() };
        self.folded(op, other)
            .unwrap_or_else(|| self.builder.native(NativeOp::Binary(op), ty, &[self, other]))
    }

    fn folded(self, op: Binary, other: Self) -> Option<Self> {
        use Binary::*;
        let (k, ty) = (self.builder, self.ty());
        match (op, self.as_constant(), other.as_constant()) {
            _ if ty.is_float() => None,
            // Compilers warn of a comparison with itself, and some print that on the terminal.
            (Eq | Le, ..) if self.term == other.term => Some(k.bits(RegisterType::Bool, 1)),
            (Ne | Lt, ..) if self.term == other.term => Some(k.bits(RegisterType::Bool, 0)),
            (Xor, ..) if self.term == other.term => Some(k.bits(ty, 0)),
            (Add | Sub | Or | Xor | Shl | Shr, _, Some(0)) | (Mul | Div, _, Some(1)) => Some(self),
            (Add | Or | Xor, Some(0), _) | (Mul, Some(1), _) => Some(other),
            (Mul | And, Some(0), _) | (Mul | And, _, Some(0)) | (Rem, _, Some(1)) => Some(k.bits(ty, 0)),
            (And, Some(1), _) if ty == RegisterType::Bool => Some(other),
            (And, _, Some(1)) if ty == RegisterType::Bool => Some(self),
            (_, Some(a), Some(b)) if !ty.is_signed() => Some(match op {
                Add => k.bits(ty, a.wrapping_add(b)),
                Sub => k.bits(ty, a.wrapping_sub(b)),
                Mul => k.bits(ty, a.wrapping_mul(b)),
                Div => k.bits(ty, a.checked_div(b)?),
                Rem => k.bits(ty, a.checked_rem(b)?),
                Min => k.bits(ty, a.min(b)),
                Max => k.bits(ty, a.max(b)),
                And => k.bits(ty, a & b),
                Or => k.bits(ty, a | b),
                Xor => k.bits(ty, a ^ b),
                Shl => k.bits(ty, a.checked_shl(b as u32)?),
                Shr => k.bits(ty, a.checked_shr(b as u32)?),
                Eq => k.bits(RegisterType::Bool, (a == b).into()),
                Ne => k.bits(RegisterType::Bool, (a != b).into()),
                Lt => k.bits(RegisterType::Bool, (a < b).into()),
                Le => k.bits(RegisterType::Bool, (a <= b).into()),
                MulHigh => return None,
            }),
            _ => None,
        }
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident),*) => {$(
        impl<'k, O: IntoVal<'k>> ops::$name<O> for Val<'k> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: O) -> Self {
                self.bare(Binary::$op, self.like(other))
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

/// The count is a `U32`, whatever is shifted.
impl<'k, O: IntoVal<'k>> ops::Shl<O> for Val<'k> {
    type Output = Self;

    fn shl(self, count: O) -> Self {
        self.bare(Binary::Shl, self.builder.u32(count))
    }
}

/// The count is a `U32`, whatever is shifted.
impl<'k, O: IntoVal<'k>> ops::Shr<O> for Val<'k> {
    type Output = Self;

    fn shr(self, count: O) -> Self {
        self.bare(Binary::Shr, self.builder.u32(count))
    }
}

impl ops::Neg for Val<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.builder.unary(Unary::Neg, self)
    }
}

impl ops::Not for Val<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.builder.unary(Unary::Not, self)
    }
}

/// A variable of one thread.
#[derive(Clone, Copy, Debug)]
pub struct Var<'k>(pub(super) Val<'k>);

impl<'k> Var<'k> {
    /// Its type.
    pub fn ty(self) -> RegisterType {
        self.0.ty()
    }

    /// What it holds now.
    pub fn get(self) -> Val<'k> {
        self.0.builder.native(NativeOp::Copy, self.ty(), &[self.0])
    }

    /// Replaces what it holds.
    #[track_caller]
    pub fn set(self, value: impl IntoVal<'k>) {
        self.0.builder.emit(Statement::Assign { variable: self.0.term, value: self.0.like(value).term });
    }
}
