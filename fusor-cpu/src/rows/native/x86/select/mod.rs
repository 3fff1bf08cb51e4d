//! Picks the x86 instructions for each operation.
//!
//! An AVX2 vector has 8 lanes in an `f32` kernel, but only 4 once the kernel has any 64-bit value. Its
//! 32-bit values then fill the lower half of a vector, and AVX2's masks have 64-bit lanes.

mod cast;
mod divide;
mod memory;

use fusor_core::ir::{Binary, RegisterType, Unary};
use iced_x86::Code;

use super::opcodes::*;
use crate::host::Isa;
use crate::rows::native::machine::{Arg, Bank, Inst, InstKind, MachineIr, MachineVar, Part, whole};
use crate::rows::native::select::by_width;

/// Predicates of `vcmpps`; the first four are also those of `vpcmpd`.
const EQUAL: u8 = 0;
const LESS: u8 = 1;
const LESS_OR_EQUAL: u8 = 2;
const UNEQUAL: u8 = 4;
const UNORDERED: u8 = 3;

pub struct Selector {
    pub machine: MachineIr,
    pub avx512: bool,
    /// Whether the kernel has a 64-bit value.
    pub wide: bool,
    /// Whether one of its stores already goes past the caches.
    has_streamed: bool,
}

fn only(code: Code) -> Opcode {
    Opcode::only(OperandForm::Same, code)
}

fn sign_bit(ty: RegisterType) -> u64 {
    1 << (8 * ty.size() - 1)
}

impl Selector {
    pub fn new(isa: Isa, wide: bool) -> Self {
        Self { machine: MachineIr::new(), avx512: isa == Isa::Avx512, wide, has_streamed: false }
    }

    pub fn lanes(&self) -> usize {
        (if self.avx512 { 64 } else { 32 }) / (if self.wide { 8 } else { 4 })
    }

    pub fn bank(&self, ty: RegisterType) -> Bank {
        if ty == RegisterType::Bool && self.avx512 { Bank::Mask } else { Bank::Vector }
    }

    fn emit(&mut self, bank: Bank, opcode: Opcode, operands: &[MachineVar], byte: Option<u8>) -> MachineVar {
        let part = if opcode.form == OperandForm::Widening { Part::Half } else { Part::Whole };
        let args = operands.iter().map(|&var| Arg::Var(var, part)).chain(byte.map(Arg::Byte));
        let result = self.machine.var(bank);
        self.machine.push(Inst::new(InstKind::Plain(opcode), Some(result), args));
        result
    }

    pub fn op(&mut self, opcode: Opcode, operands: &[MachineVar]) -> MachineVar {
        self.emit(Bank::Vector, opcode, operands, None)
    }

    fn op_with(&mut self, opcode: Opcode, operands: &[MachineVar], byte: u8) -> MachineVar {
        self.emit(Bank::Vector, opcode, operands, Some(byte))
    }

    pub fn constant(&mut self, ty: RegisterType, bits: u64) -> MachineVar {
        let vector = self.machine.constant(ty.size(), |_| bits);
        if self.bank(ty) == Bank::Vector {
            return vector;
        }
        let zero = self.constant(RegisterType::U32, 0);
        self.compare(Binary::Ne, RegisterType::U32, vector, zero)
    }

    fn with_constant(&mut self, opcode: Opcode, a: MachineVar, ty: RegisterType, bits: u64) -> MachineVar {
        let constant = self.constant(ty, bits);
        self.op(opcode, &[a, constant])
    }

    /// The lower halves of 64-bit lanes, as 32-bit lanes.
    pub fn narrowed(&mut self, a: MachineVar) -> MachineVar {
        let evens = self.machine.constant(4, |lane| 2 * lane as u64);
        self.op(PERMUTE, &[evens, a])
    }

    /// Exchanges each run of `bytes` with its neighbour.
    pub fn swapped(&mut self, a: MachineVar, bytes: usize) -> MachineVar {
        let blocks = only(Code::EVEX_Vshuff32x4_zmm_k1z_zmm_zmmm512b32_imm8);
        match bytes {
            32 => self.op_with(blocks, &[a, a], 0x4e),
            16 if self.avx512 => self.op_with(blocks, &[a, a], 0xb1),
            16 => self.op_with(only(Code::VEX_Vperm2f128_ymm_ymm_ymmm256_imm8), &[a, a], 1),
            8 => self.op_with(SHUFFLE, &[a], 0x4e),
            _ => self.op_with(SHUFFLE, &[a], 0xb1),
        }
    }

    pub fn compare(&mut self, op: Binary, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        let predicate = match op {
            Binary::Eq => EQUAL,
            Binary::Lt => LESS,
            Binary::Le => LESS_OR_EQUAL,
            _ => UNEQUAL,
        };
        let code = match ty {
            RegisterType::F32 | RegisterType::F64 => return self.compare_floats(predicate, ty, a, b),
            _ if !self.avx512 => return self.compare_without_predicates(op, ty, a, b),
            RegisterType::I32 => Code::EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8,
            RegisterType::I64 => Code::EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8,
            RegisterType::U64 => Code::EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8,
            RegisterType::U32 | RegisterType::Bool => Code::EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8,
        };
        self.emit(Bank::Mask, only(code), &[a, b], Some(predicate))
    }

    fn compare_floats(
        &mut self,
        predicate: u8,
        ty: RegisterType,
        a: MachineVar,
        b: MachineVar,
    ) -> MachineVar {
        let mask = self.emit(
            self.bank(RegisterType::Bool),
            by_width(ty, COMPARE_F32, COMPARE_F64),
            &[a, b],
            Some(predicate),
        );
        if self.masks_are_wider_than(ty) { self.op(I32_TO_64, &[mask]) } else { mask }
    }

    /// AVX2 compares integers only for `==` and the signed `>`.
    fn compare_without_predicates(
        &mut self,
        op: Binary,
        ty: RegisterType,
        a: MachineVar,
        b: MachineVar,
    ) -> MachineVar {
        let mask = match op {
            Binary::Ne | Binary::Le => {
                let opposite = self.compare(if op == Binary::Ne { Binary::Eq } else { Binary::Lt }, ty, b, a);
                return self.not(RegisterType::Bool, opposite);
            }
            Binary::Eq => {
                let code =
                    by_width(ty, Code::VEX_Vpcmpeqd_ymm_ymm_ymmm256, Code::VEX_Vpcmpeqq_ymm_ymm_ymmm256);
                self.op(Opcode::only(OperandForm::Commuting, code), &[a, b])
            }
            _ => {
                let signed = [b, a]
                    .map(|x| if ty.is_signed() { x } else { self.with_constant(XOR, x, ty, sign_bit(ty)) });
                let code =
                    by_width(ty, Code::VEX_Vpcmpgtd_ymm_ymm_ymmm256, Code::VEX_Vpcmpgtq_ymm_ymm_ymmm256);
                self.op(only(code), &signed)
            }
        };
        if self.masks_are_wider_than(ty) { self.op(I32_TO_64, &[mask]) } else { mask }
    }

    pub fn masks_are_wider_than(&self, ty: RegisterType) -> bool {
        !self.avx512 && self.wide && ty != RegisterType::Bool && ty.size() == 4
    }

    /// `result = if mask { a } else { b }`, where the mask's lanes are already those of `ty`.
    pub fn blend(
        &self,
        result: MachineVar,
        ty: RegisterType,
        mask: MachineVar,
        a: MachineVar,
        b: MachineVar,
    ) -> Inst {
        if !self.avx512 {
            let opcode = Opcode::only(OperandForm::Blending, Code::VEX_Vblendvps_ymm_ymm_ymmm256_ymm);
            return Inst::new(InstKind::Plain(opcode), Some(result), [b, a, mask].map(whole));
        }
        let code = by_width(
            ty,
            Code::EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32,
            Code::EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64,
        );
        Inst { mask: Some(mask), ..Inst::new(InstKind::Plain(only(code)), Some(result), [b, a].map(whole)) }
    }

    pub fn select(&mut self, ty: RegisterType, mask: MachineVar, a: MachineVar, b: MachineVar) -> MachineVar {
        if self.bank(ty) == Bank::Mask {
            let opposite = self.not(ty, mask);
            let (a, b) = (self.logic(Binary::And, ty, mask, a), self.logic(Binary::And, ty, opposite, b));
            return self.logic(Binary::Or, ty, a, b);
        }
        self.select_vectors(ty, mask, a, b)
    }

    fn not(&mut self, ty: RegisterType, a: MachineVar) -> MachineVar {
        match self.bank(ty) {
            Bank::Mask => {
                self.emit(Bank::Mask, Opcode::only(OperandForm::Registers, Code::VEX_Knotw_kr_kr), &[a], None)
            }
            Bank::Vector => self.with_constant(XOR, a, RegisterType::U64, u64::MAX),
        }
    }

    fn logic(&mut self, op: Binary, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        let (of_vectors, of_masks) = match op {
            Binary::And => (AND, Code::VEX_Kandw_kr_kr_kr),
            Binary::Or => (OR, Code::VEX_Korw_kr_kr_kr),
            _ => (XOR, Code::VEX_Kxorw_kr_kr_kr),
        };
        let opcode = if self.bank(ty) == Bank::Mask {
            Opcode::only(OperandForm::Registers, of_masks)
        } else {
            of_vectors
        };
        self.emit(self.bank(ty), opcode, &[a, b], None)
    }

    pub fn mul_add(&mut self, ty: RegisterType, operands: [MachineVar; 3]) -> MachineVar {
        let forms =
            by_width(ty, [FMA_132_F32, FMA_213_F32, FMA_231_F32], [FMA_132_F64, FMA_213_F64, FMA_231_F64]);
        let result = self.machine.var(Bank::Vector);
        self.machine.push(Inst::new(
            InstKind::Special(Special::Fma(forms)),
            Some(result),
            operands.map(whole),
        ));
        result
    }

    /// `ty` is the operands'.
    pub fn binary(&mut self, op: Binary, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        let opcode = match (op, ty) {
            (Binary::Eq | Binary::Ne | Binary::Lt | Binary::Le, _) => {
                return self.compare(op, ty, a, b);
            }
            (Binary::And | Binary::Or | Binary::Xor, _) => return self.logic(op, ty, a, b),
            (Binary::Add, RegisterType::F32 | RegisterType::F64) => by_width(ty, ADD_F32, ADD_F64),
            (Binary::Sub, RegisterType::F32 | RegisterType::F64) => by_width(ty, SUB_F32, SUB_F64),
            (Binary::Mul, RegisterType::F32 | RegisterType::F64) => by_width(ty, MUL_F32, MUL_F64),
            (Binary::Div, RegisterType::F32 | RegisterType::F64) => by_width(ty, DIV_F32, DIV_F64),
            (Binary::Min | Binary::Max, RegisterType::F32 | RegisterType::F64) => {
                let (unordered, nan) = (self.compare_floats(UNORDERED, ty, a, b), self.float(ty, f64::NAN));
                let extreme = self.extreme(op, ty, a, b);
                return self.select(ty, unordered, nan, extreme);
            }
            (Binary::Div | Binary::Rem, _) => return self.divide(op, ty, a, b),
            (Binary::Add, _) => by_width(ty, ADD_32, ADD_64),
            (Binary::Sub, _) => by_width(ty, SUB_32, SUB_64),
            (Binary::Mul, RegisterType::I64 | RegisterType::U64) => return self.multiply_64(a, b),
            (Binary::Mul, _) => MUL_32,
            (Binary::MulHigh, _) => return self.multiply_high(a, b),
            (Binary::Min, RegisterType::I32) => MIN_I32,
            (Binary::Min, RegisterType::U32) => MIN_U32,
            (Binary::Max, RegisterType::I32) => MAX_I32,
            (Binary::Max, RegisterType::U32) => MAX_U32,
            (Binary::Min | Binary::Max, _) => return self.extreme_by_comparing(op, ty, a, b),
            (Binary::Shl, _) => by_width(ty, SHL_32, SHL_64),
            (Binary::Shr, RegisterType::I32) => SHR_I32,
            (Binary::Shr, RegisterType::I64) => {
                let signs = self.signs(a);
                let positive = self.op(XOR, &[a, signs]);
                let shifted = self.op(SHR_U64, &[positive, b]);
                return self.op(XOR, &[shifted, signs]);
            }
            (Binary::Shr, _) => by_width(ty, SHR_U32, SHR_U64),
        };
        self.op(opcode, &[a, b])
    }

    pub fn lesser(&mut self, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        self.op(by_width(ty, LESSER_F32, LESSER_F64), &[a, b])
    }

    pub fn greater(&mut self, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        self.op(by_width(ty, GREATER_F32, GREATER_F64), &[a, b])
    }

    /// All ones in each negative 64-bit lane.
    fn signs(&mut self, a: MachineVar) -> MachineVar {
        let upper_halves = self.op_with(SHUFFLE, &[a], 0xf5);
        self.with_constant(SHR_I32, upper_halves, RegisterType::U32, 31)
    }

    fn multiply_64(&mut self, a: MachineVar, b: MachineVar) -> MachineVar {
        let (a_upper, b_upper) = (self.swapped(a, 4), self.swapped(b, 4));
        let crossed = [self.op(MUL_LOW_HALVES, &[a_upper, b]), self.op(MUL_LOW_HALVES, &[a, b_upper])];
        let crossed = self.op(ADD_64, &crossed);
        let parts =
            [self.with_constant(SHL_64, crossed, RegisterType::U64, 32), self.op(MUL_LOW_HALVES, &[a, b])];
        self.op(ADD_64, &parts)
    }

    fn multiply_high(&mut self, a: MachineVar, b: MachineVar) -> MachineVar {
        let odd_lanes =
            [a, b].map(|x| if self.machine.vars[x.0].constant.is_some() { x } else { self.swapped(x, 4) });
        let (even, odd) = (self.op(MUL_LOW_HALVES, &[a, b]), self.op(MUL_LOW_HALVES, &odd_lanes));
        let parts = [
            self.with_constant(SHR_U64, even, RegisterType::U64, 32),
            self.with_constant(AND, odd, RegisterType::U64, !0 << 32),
        ];
        self.op(OR, &parts)
    }

    /// `ty` is the operand's.
    pub fn unary(&mut self, op: Unary, ty: RegisterType, a: MachineVar) -> MachineVar {
        // The rounding modes, with the inexact exception masked.
        let round = |selector: &mut Self, mode: u8| {
            selector.op_with(by_width(ty, ROUND_F32, ROUND_F64), &[a], mode | 8)
        };
        match op {
            Unary::Neg if ty.is_float() => self.with_constant(XOR, a, ty, sign_bit(ty)),
            Unary::Neg => {
                let zero = self.constant(ty, 0);
                self.binary(Binary::Sub, ty, zero, a)
            }
            Unary::Abs if ty.is_float() => self.with_constant(AND, a, ty, !sign_bit(ty)),
            Unary::Abs if ty == RegisterType::I32 => self.op(ABS_I32, &[a]),
            Unary::Abs if ty == RegisterType::I64 => {
                let signs = self.signs(a);
                let flipped = self.op(XOR, &[a, signs]);
                self.op(SUB_64, &[flipped, signs])
            }
            Unary::Abs | Unary::Bitcast(_) => a,
            Unary::Not => self.not(ty, a),
            Unary::Sqrt => self.op(by_width(ty, SQRT_F32, SQRT_F64), &[a]),
            Unary::Round => round(self, 0),
            Unary::Floor => round(self, 1),
            Unary::Ceil => round(self, 2),
            Unary::Trunc => round(self, 3),
            Unary::IsNan => self.compare_floats(UNORDERED, ty, a, a),
            Unary::Cast(to) => self.cast(ty, to, a),
            Unary::FromHalf => {
                let halves = self.halves(a);
                self.op(F16_TO_F32, &[halves])
            }
            Unary::ToHalf => {
                let halves = self.op_with(F32_TO_F16, &[a], 0);
                self.op(U16_TO_32, &[halves])
            }
        }
    }

    /// The lower halves of 32-bit lanes, as 16-bit lanes.
    fn halves(&mut self, a: MachineVar) -> MachineVar {
        if self.avx512 {
            return self.op(Opcode::only(OperandForm::Extracting, Code::EVEX_Vpmovdw_ymmm256_k1z_zmm), &[a]);
        }
        let low = self.with_constant(AND, a, RegisterType::U32, 0xffff);
        let packed = self.op(only(Code::VEX_Vpackusdw_ymm_ymm_ymmm256), &[low, low]);
        self.op_with(only(Code::VEX_Vpermq_ymm_ymmm256_imm8), &[packed], 0x08)
    }

    /// Finds whether any lane of a mask is set, for the [`InstKind::SkipIfZero`] that follows.
    pub fn test_lanes(&mut self, needed: MachineVar) {
        let test = match (self.avx512, self.wide) {
            (true, true) => Code::VEX_Kortestb_kr_kr,
            (true, false) => Code::VEX_Kortestw_kr_kr,
            (false, _) => Code::VEX_Vtestps_ymm_ymmm256,
        };
        let test = InstKind::Plain(Opcode::only(OperandForm::Registers, test));
        self.machine.push(Inst::new(test, None, [whole(needed); 2]));
    }
}
