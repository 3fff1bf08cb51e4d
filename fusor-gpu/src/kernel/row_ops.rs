//! The instructions of a row program that are the same in every kernel that runs one.

use fusor_core::ir::{EdgeRule, RegisterType, RowOp, RowValue, Storage, Unary};

use super::{SourceBuilder, Val};

impl SourceBuilder {
    /// An instruction that depends on its operands alone, whose values `at` gives.
    pub(crate) fn row_op<'k>(
        &'k self,
        op: RowOp,
        ty: RegisterType,
        at: impl Fn(RowValue) -> Val<'k>,
    ) -> Val<'k> {
        match op {
            RowOp::Constant(bits) => self.bits(ty, bits),
            RowOp::Unary(Unary::Neg, a) if ty.is_float() => -self.opaque(at(a)),
            RowOp::Unary(op, a) => self.unary(op, at(a)),
            RowOp::Binary(op, a, b) => self.binary(op, at(a), at(b)),
            RowOp::MathFn(function, a) => self.function(function, at(a)),
            RowOp::MathFn2(function, a, b) => self.function2(function, at(a), at(b)),
            RowOp::MulAdd(a, b, c) => self.mul_add(at(a), at(b), at(c)),
            RowOp::Select(condition, a, b) => at(condition).select(at(a), at(b)),
            RowOp::Scalar(_)
            | RowOp::Load { .. }
            | RowOp::Address(_)
            | RowOp::Inside(_)
            | RowOp::Reduce(..)
            | RowOp::Nested(..) => unreachable!("{op:?} depends on where it runs"),
        }
    }
}

impl Val<'_> {
    /// This position, an unsigned number that may have wrapped below 0, brought into `0..len`.
    pub(crate) fn within(self, rule: EdgeRule, len: Self) -> Self {
        // Read as unsigned, a negative number is greater than any position.
        match rule {
            EdgeRule::Wrap => self.min(self + len).min(self - len),
            EdgeRule::Clamp => {
                self.gt(u64::MAX >> (65 - 8 * self.ty().size())).select(self.like(0), self.min(len - 1))
            }
            EdgeRule::Reflect => {
                let magnitude = self.min(-self);
                magnitude.min((len - 1) * 2 - magnitude)
            }
        }
    }

    /// What a load would give after a store of this value.
    pub(crate) fn as_stored(self, storage: Storage) -> Self {
        if let Storage::Word(_) = storage { self } else { self & ((1_u32 << (8 * storage.size())) - 1) }
    }

    /// This address as the result of a [`RowOp::Address`] of this type.
    pub(crate) fn as_address(self, ty: RegisterType) -> Self {
        if self.ty().size() < ty.size() { self.bitcast(RegisterType::I32).cast(ty) } else { self.cast(ty) }
    }
}
