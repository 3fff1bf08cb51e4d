//! Picks the instructions that convert between types as Rust's `as` does.

use fusor_core::ir::{Binary, RegisterType, Unary};
use iced_x86::Code;

use super::super::opcodes::*;
use super::{Selector, UNORDERED, only, sign_bit};
use crate::rows::native::machine::MachineVar;

/// An `f64` whose low bits are the integer that is added to it.
const UNIT: f64 = (1u64 << 52) as f64;
/// As `UNIT`, for integers of either sign below 2^51.
pub(super) const MIDDLE: f64 = 1.5 * UNIT;
/// What the upper half of a 64-bit integer counts.
const UPPER: f64 = (1u64 << 32) as f64;

impl Selector {
    /// The casts that [`Selector::cast`] leaves to each architecture.
    pub fn convert(&mut self, from: RegisterType, to: RegisterType, a: MachineVar) -> MachineVar {
        let narrowing = |code| Opcode::only(OperandForm::Narrowing, code);
        match (from, to) {
            (RegisterType::I32, RegisterType::I64 | RegisterType::U64) => self.op(I32_TO_64, &[a]),
            (RegisterType::U32, RegisterType::I64 | RegisterType::U64) => self.op(U32_TO_64, &[a]),
            (RegisterType::F32, RegisterType::F64) => self.op(F32_TO_F64, &[a]),
            (RegisterType::F64, RegisterType::F32) => self.op(F64_TO_F32, &[a]),
            (RegisterType::I32, RegisterType::F32) => self.op(I32_TO_F32, &[a]),
            (RegisterType::I32, RegisterType::F64) => self.op(I32_TO_F64, &[a]),
            (RegisterType::U32, RegisterType::F32) => {
                let halves =
                    [self.with_constant(SHR_U32, a, from, 16), self.with_constant(AND, a, from, 0xffff)];
                let [upper, lower] = halves.map(|half| self.op(I32_TO_F32, &[half]));
                let scale = self.float(to, 65536.0);
                self.mul_add(to, [upper, scale, lower])
            }
            (RegisterType::U32, RegisterType::F64) => {
                let wide = self.op(U32_TO_64, &[a]);
                let raised = self.with_constant(OR, wide, to, UNIT.to_bits());
                self.with_constant(SUB_F64, raised, to, UNIT.to_bits())
            }
            (RegisterType::F32, RegisterType::I32) => self.saturated(F32_TO_I32, from, to, a),
            (RegisterType::F64, RegisterType::I32) => self.saturated(F64_TO_I32, from, to, a),
            (RegisterType::F32, RegisterType::U32) => {
                let (zero, middle) = (self.float(from, 0.0), self.float(from, sign_bit(to) as f64));
                let positive = self.greater(from, a, zero);
                let (upper, excess) =
                    (self.compare(Binary::Le, from, middle, positive), self.op(SUB_F32, &[a, middle]));
                let excess = self.saturated(F32_TO_I32, from, RegisterType::I32, excess);
                let (large, small) =
                    (self.with_constant(OR, excess, to, sign_bit(to)), self.op(F32_TO_I32, &[positive]));
                self.select(to, upper, large, small)
            }
            (RegisterType::F64, RegisterType::U32) => {
                let (zero, most) = (self.float(from, 0.0), self.float(from, u32::MAX.into()));
                let positive = self.greater(from, a, zero);
                let clamped = self.lesser(from, positive, most);
                let integral = self.unary(Unary::Trunc, from, clamped);
                let raised = self.with_constant(ADD_F64, integral, from, UNIT.to_bits());
                self.narrowed(raised)
            }
            (RegisterType::I64 | RegisterType::U64, RegisterType::F32) if !self.avx512 => {
                let short = self.rounded_to_odd(from, a);
                let double = self.double_from_halves(from, short);
                self.op(F64_TO_F32, &[double])
            }
            (RegisterType::I64 | RegisterType::U64, _) if !self.avx512 => self.double_from_halves(from, a),
            (RegisterType::F64, _) if !self.avx512 => self.integer_from_halves(to, a),
            (RegisterType::I64, RegisterType::F32) => {
                self.op(narrowing(Code::EVEX_Vcvtqq2ps_ymm_k1z_zmmm512b64_er), &[a])
            }
            (RegisterType::U64, RegisterType::F32) => {
                self.op(narrowing(Code::EVEX_Vcvtuqq2ps_ymm_k1z_zmmm512b64_er), &[a])
            }
            (RegisterType::I64, _) => self.op(only(Code::EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er), &[a]),
            (RegisterType::U64, _) => self.op(only(Code::EVEX_Vcvtuqq2pd_zmm_k1z_zmmm512b64_er), &[a]),
            (RegisterType::F32, _) => {
                let double = self.op(F32_TO_F64, &[a]);
                self.cast(RegisterType::F64, to, double)
            }
            (_, RegisterType::I64) => {
                self.saturated(only(Code::EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae), from, to, a)
            }
            _ => {
                // What is too large converts to all ones, which is the saturated value.
                let zero = self.float(from, 0.0);
                let positive = self.greater(from, a, zero);
                self.op(only(Code::EVEX_Vcvttpd2uqq_zmm_k1z_zmmm512b64_sae), &[positive])
            }
        }
    }

    /// A float as a signed integer. The instruction gives the least one for all that is out of range.
    fn saturated(
        &mut self,
        opcode: Opcode,
        from: RegisterType,
        to: RegisterType,
        a: MachineVar,
    ) -> MachineVar {
        let limit = self.float(from, sign_bit(to) as f64);
        let (most, zero) = (self.constant(to, sign_bit(to) - 1), self.constant(to, 0));
        let (converted, above) = (self.op(opcode, &[a]), self.compare(Binary::Le, from, limit, a));
        let (clamped, is_nan) =
            (self.select(to, above, most, converted), self.compare_floats(UNORDERED, from, a, a));
        self.select(to, is_nan, zero, clamped)
    }

    /// A 64-bit integer as an `f64`. Both halves convert exactly, so only their sum is rounded.
    fn double_from_halves(&mut self, from: RegisterType, a: MachineVar) -> MachineVar {
        let ty = RegisterType::F64;
        let swapped = self.swapped(a, 4);
        let (upper, lower) = (self.narrowed(swapped), self.narrowed(a));
        let upper =
            self.cast(if from.is_signed() { RegisterType::I32 } else { RegisterType::U32 }, ty, upper);
        let (lower, scale) = (self.cast(RegisterType::U32, ty, lower), self.float(ty, UPPER));
        self.mul_add(ty, [upper, scale, lower])
    }

    /// A 64-bit integer that an `f64` holds exactly, and that rounds to the same `f32` as `a`. The
    /// lowest bit that a large one keeps tells whether any below it was set.
    fn rounded_to_odd(&mut self, ty: RegisterType, a: MachineVar) -> MachineVar {
        const DROPPED: u64 = (1 << 11) - 1;
        let dropped = self.with_constant(AND, a, ty, DROPPED);
        let carried = self.with_constant(ADD_64, dropped, ty, DROPPED);
        let marked = self.op(OR, &[a, carried]);
        let short = self.with_constant(AND, marked, ty, !DROPPED);
        let (magnitude, limit) = (self.unary(Unary::Abs, ty, a), self.constant(ty, 1 << 53));
        let is_exact = self.compare(Binary::Lt, RegisterType::U64, magnitude, limit);
        self.select(ty, is_exact, a, short)
    }

    /// An `f64` as a 64-bit integer, whose halves are found apart.
    fn integer_from_halves(&mut self, to: RegisterType, a: MachineVar) -> MachineVar {
        let ty = RegisterType::F64;
        let (least, most) = if to.is_signed() { (i64::MIN as f64, i64::MAX as u64) } else { (0.0, u64::MAX) };
        let least = self.float(ty, least);
        let raised = self.greater(ty, a, least);
        let integral = self.unary(Unary::Trunc, ty, raised);
        let scaled = self.with_constant(MUL_F64, integral, ty, UPPER.recip().to_bits());
        let (upper, scale) = (self.unary(Unary::Floor, ty, scaled), self.float(ty, -UPPER));
        let lower = self.mul_add(ty, [upper, scale, integral]);
        let [upper, lower] = [upper, lower].map(|half| self.low_bits(half));
        let halves =
            [self.with_constant(SHL_64, upper, to, 32), self.with_constant(AND, lower, to, u32::MAX.into())];
        let converted = self.op(OR, &halves);

        // The greatest integer rounds up to the first float that is out of range.
        let (limit, most, zero) =
            (self.float(ty, most as f64), self.constant(to, most), self.constant(to, 0));
        let above = self.compare(Binary::Le, ty, limit, a);
        let (clamped, is_nan) = (self.select(to, above, most, converted), self.unary(Unary::IsNan, ty, a));
        self.select(to, is_nan, zero, clamped)
    }

    /// For whole `f64`s of either sign below 2^51, lanes whose lower halves are those integers'.
    pub(super) fn low_bits(&mut self, a: MachineVar) -> MachineVar {
        self.with_constant(ADD_F64, a, RegisterType::F64, MIDDLE.to_bits())
    }
}
