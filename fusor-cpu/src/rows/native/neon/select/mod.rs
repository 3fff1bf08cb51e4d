//! Picks the NEON instructions for each operation.
//!
//! A vector has 4 lanes in an `f32` kernel, but only 2 once the kernel has any 64-bit value. Its 32-bit
//! values then fill the lower half of a vector, and its masks have 64-bit lanes.

mod cast;
mod memory;

use fusor_core::ir::{Binary, RegisterType, Unary};

use super::SLOT;
use super::opcodes::*;
use crate::host::Isa;
use crate::rows::native::machine::{Bank, Inst, InstKind, MachineIr, MachineVar, whole};
use crate::rows::native::select::by_width;

pub struct Selector {
    pub machine: MachineIr,
    /// Whether the kernel has a 64-bit value.
    wide: bool,
}

impl Selector {
    pub fn new(_: Isa, wide: bool) -> Self {
        Self { machine: MachineIr::new(), wide }
    }

    pub fn lanes(&self) -> usize {
        SLOT / if self.wide { 8 } else { 4 }
    }

    fn emit(&mut self, kind: InstKind, operands: &[MachineVar]) -> MachineVar {
        let result = self.machine.var(Bank::Vector);
        self.machine.push(Inst::new(kind, Some(result), operands.iter().copied().map(whole)));
        result
    }

    fn op(&mut self, opcode: Opcode, operands: &[MachineVar]) -> MachineVar {
        self.emit(InstKind::Plain(opcode), operands)
    }

    fn special(&mut self, special: Special, operands: &[MachineVar]) -> MachineVar {
        self.emit(InstKind::Special(special), operands)
    }

    pub fn constant(&mut self, ty: RegisterType, bits: u64) -> MachineVar {
        self.machine.constant(ty.size(), |_| bits)
    }

    /// The lower halves of 64-bit lanes, as 32-bit lanes.
    pub fn narrowed(&mut self, a: MachineVar) -> MachineVar {
        self.op(xtn(4), &[a])
    }

    /// Exchanges each run of `bytes` with its neighbour.
    pub fn swapped(&mut self, a: MachineVar, bytes: usize) -> MachineVar {
        if bytes == 8 { self.op(ext(8), &[a, a]) } else { self.op(rev64_32(), &[a]) }
    }

    pub fn masks_are_wider_than(&self, ty: RegisterType) -> bool {
        self.wide && ty != RegisterType::Bool && ty.size() == 4
    }

    pub fn compare(&mut self, op: Binary, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        let mask = self.compare_in_own_lanes(op, ty, a, b);
        if self.masks_are_wider_than(ty) { self.op(sxtl(4), &[mask]) } else { mask }
    }

    fn compare_in_own_lanes(
        &mut self,
        op: Binary,
        ty: RegisterType,
        a: MachineVar,
        b: MachineVar,
    ) -> MachineVar {
        let [equal, greater, at_least] = match ty {
            _ if ty.is_float() => [fcmeq, fcmgt, fcmge],
            _ if ty.is_signed() => [cmeq, cmgt, cmge],
            _ => [cmeq, cmhi, cmhs],
        };
        let opcode = match op {
            Binary::Lt => greater,
            Binary::Le => at_least,
            _ => equal,
        };
        let mask = self.op(opcode(ty.size()), &[b, a]);
        if op == Binary::Ne { self.op(not(), &[mask]) } else { mask }
    }

    /// `result = if mask { a } else { b }`, where the mask's lanes are already those of the type.
    pub fn blend(
        &self,
        result: MachineVar,
        _: RegisterType,
        mask: MachineVar,
        a: MachineVar,
        b: MachineVar,
    ) -> Inst {
        Inst::new(InstKind::Special(Special::Select), Some(result), [mask, a, b].map(whole))
    }

    pub fn select(&mut self, ty: RegisterType, mask: MachineVar, a: MachineVar, b: MachineVar) -> MachineVar {
        self.select_vectors(ty, mask, a, b)
    }

    /// Finds whether any lane of a mask is set, for the [`InstKind::SkipIfZero`] that follows.
    pub fn test_lanes(&mut self, needed: MachineVar) {
        let folded = self.op(umaxp_32(), &[needed, needed]);
        self.machine.push(Inst::new(InstKind::Special(Special::Test), None, [whole(folded)]));
    }

    pub fn mul_add(&mut self, ty: RegisterType, operands: [MachineVar; 3]) -> MachineVar {
        self.special(Special::Fma(fmla(ty.size())), &operands)
    }

    /// `if a < b { a } else { b }`. The instruction `fmin` would differ for NaNs, and for zeros of both signs.
    pub fn lesser(&mut self, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        let mask = self.compare_in_own_lanes(Binary::Lt, ty, a, b);
        self.special(Special::Select, &[mask, a, b])
    }

    /// `if a > b { a } else { b }`.
    pub fn greater(&mut self, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        let mask = self.compare_in_own_lanes(Binary::Lt, ty, b, a);
        self.special(Special::Select, &[mask, a, b])
    }

    /// `ty` is the operands'.
    pub fn binary(&mut self, op: Binary, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        let size = ty.size();
        let opcode = match (op, ty.is_float()) {
            (Binary::Eq | Binary::Ne | Binary::Lt | Binary::Le, _) => return self.compare(op, ty, a, b),
            (Binary::And, _) => and(),
            (Binary::Or, _) => orr(),
            (Binary::Xor, _) => eor(),
            (Binary::Add, true) => fadd(size),
            (Binary::Sub, true) => fsub(size),
            (Binary::Mul, true) => fmul(size),
            (Binary::Div, true) => fdiv(size),
            (Binary::Min | Binary::Max, true) => {
                let nan_if_either = self.op(fmax(size), &[a, b]);
                let ordered = self.op(fcmeq(size), &[nan_if_either; 2]);
                let (extreme, nan) = (self.extreme(op, ty, a, b), self.float(ty, f64::NAN));
                return self.special(Special::Select, &[ordered, extreme, nan]);
            }
            (Binary::Add, _) => add(size),
            (Binary::Sub, _) => sub(size),
            (Binary::Mul, _) if size == 8 => {
                return self.special(Special::Lanewise { opcode: mul_x(), size }, &[a, b]);
            }
            (Binary::Mul, _) => mul_32(),
            (Binary::MulHigh, _) => {
                let products = [0, 1].map(|half| self.op(umull_32(half), &[a, b]));
                return self.op(uzp2_32(), &products);
            }
            (Binary::Div, _) => return self.quotient(ty, a, b),
            (Binary::Rem, _) => return self.remainder(ty, a, b),
            (Binary::Min | Binary::Max, _) if size == 8 => return self.extreme_by_comparing(op, ty, a, b),
            (Binary::Min, _) if ty.is_signed() => smin_32(),
            (Binary::Max, _) if ty.is_signed() => smax_32(),
            (Binary::Min, _) => umin_32(),
            (Binary::Max, _) => umax_32(),
            (Binary::Shl | Binary::Shr, _) => return self.shift(op, ty, a, b),
        };
        self.op(opcode, &[a, b])
    }

    /// The instructions give 0 for `a / 0` and `MIN` for `MIN / -1`, as fusor does.
    fn quotient(&mut self, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        let opcode =
            if ty.is_signed() { by_width(ty, sdiv_w(), sdiv_x()) } else { by_width(ty, udiv_w(), udiv_x()) };
        self.special(Special::Lanewise { opcode, size: ty.size() }, &[a, b])
    }

    fn remainder(&mut self, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        let quotient = self.quotient(ty, a, b);
        let multiple = self.binary(Binary::Mul, ty, quotient, b);
        let (rest, zero) = (self.binary(Binary::Sub, ty, a, multiple), self.constant(ty, 0));
        let has_divisor = self.compare_in_own_lanes(Binary::Ne, ty, b, zero);
        self.op(and(), &[rest, has_divisor])
    }

    fn shift(&mut self, op: Binary, ty: RegisterType, a: MachineVar, count: MachineVar) -> MachineVar {
        let (size, width) = (ty.size(), 8 * ty.size());
        if let Some(constant) = self.machine.vars[count.0].constant {
            let bytes = self.machine.constants[constant][..size].iter();
            return match bytes.rfold(0, |bits, &byte| bits << 8 | usize::from(byte)).min(width) {
                0 => a,
                count if op == Binary::Shr => {
                    self.op(if ty.is_signed() { sshr(size, count) } else { ushr(size, count) }, &[a])
                }
                count if count < width => self.op(shl(size, count), &[a]),
                _ => self.constant(ty, 0),
            };
        }
        // The instructions read only the lowest byte of a count, and go right if that is negative.
        let (unsigned, most) =
            (by_width(ty, RegisterType::U32, RegisterType::U64), self.constant(ty, width as u64));
        let count = self.binary(Binary::Min, unsigned, count, most);
        let count = if op == Binary::Shr { self.op(neg(size), &[count]) } else { count };
        self.op(if ty.is_signed() { sshl(size) } else { ushl(size) }, &[a, count])
    }

    /// `ty` is the operand's.
    pub fn unary(&mut self, op: Unary, ty: RegisterType, a: MachineVar) -> MachineVar {
        let size = ty.size();
        let opcode = match op {
            Unary::Neg if ty.is_float() => fneg(size),
            Unary::Neg => neg(size),
            Unary::Abs if ty.is_float() => fabs(size),
            Unary::Abs if ty.is_signed() => abs(size),
            Unary::Abs | Unary::Bitcast(_) => return a,
            Unary::Not => not(),
            Unary::Sqrt => fsqrt(size),
            Unary::Round => frintn(size),
            Unary::Floor => frintm(size),
            Unary::Ceil => frintp(size),
            Unary::Trunc => frintz(size),
            Unary::IsNan => return self.compare(Binary::Ne, ty, a, a),
            Unary::Cast(to) => return self.cast(ty, to, a),
            Unary::FromHalf => {
                let halves = self.op(xtn(2), &[a]);
                return self.op(fcvtl(2), &[halves]);
            }
            Unary::ToHalf => {
                let halves = self.op(fcvtn(2), &[a]);
                return self.op(uxtl(2), &[halves]);
            }
        };
        self.op(opcode, &[a])
    }
}
