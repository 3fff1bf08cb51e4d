//! Picks the instructions for the quotients and remainders of integers, which no vector instruction gives.

use fusor_core::ir::{Binary, RegisterType, Unary};

use super::super::opcodes::*;
use super::Selector;
use super::cast::MIDDLE;
use crate::rows::native::machine::{Arg, Bank, Inst, InstKind, MachineVar, Part, whole};

impl Selector {
    /// `op` is `Div` or `Rem`.
    pub(super) fn divide(
        &mut self,
        op: Binary,
        ty: RegisterType,
        a: MachineVar,
        b: MachineVar,
    ) -> MachineVar {
        if ty.size() == 8 { self.divide_64(op, ty, a, b) } else { self.divide_32(op, ty, a, b) }
    }

    fn divide_32(&mut self, op: Binary, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        let mut result = self.lower_quotients(ty, a, b);
        if !self.wide {
            let [a, b] = [a, b].map(|x| self.swapped(x, 2 * self.lanes()));
            let args = [whole(result), Arg::Var(self.lower_quotients(ty, a, b), Part::Half), Arg::Byte(1)];
            result = self.machine.var(Bank::Vector);
            self.machine.push(Inst::new(InstKind::Plain(INSERT_HALF), Some(result), args));
        }
        if op == Binary::Rem {
            let multiple = self.op(MUL_32, &[result, b]);
            result = self.op(SUB_32, &[a, multiple]);
        }
        let zero = self.constant(ty, 0);
        let by_zero = self.compare(Binary::Eq, ty, b, zero);
        self.select(ty, by_zero, zero, result)
    }

    /// The quotients of the lower half of a vector. One that is not whole is at least `1 / b` from
    /// any that is, which is far more than an `f64` rounds it by.
    fn lower_quotients(&mut self, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        let doubles = [a, b].map(|x| self.cast(ty, RegisterType::F64, x));
        let quotients = self.op(DIV_F64, &doubles);
        if ty.is_signed() {
            // What is out of range converts to the least integer, as `MIN / -1` must.
            return self.op(F64_TO_I32, &[quotients]);
        }
        let integral = self.unary(Unary::Trunc, RegisterType::F64, quotients);
        let bits = self.low_bits(integral);
        self.narrowed(bits)
    }

    fn divide_64(&mut self, op: Binary, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        // The instruction traps on 0, and may on -1, so 1 stands in for those. It has their remainder.
        let [zero, one, two] = [0, 1, 2].map(|bits| self.constant(ty, bits));
        let traps = if ty.is_signed() {
            let next = self.op(ADD_64, &[b, one]);
            self.compare(Binary::Lt, RegisterType::U64, next, two)
        } else {
            self.compare(Binary::Eq, ty, b, zero)
        };
        let divisor = self.select(ty, traps, one, b);
        let kind =
            InstKind::Special(Special::Divide { is_signed: ty.is_signed(), is_remainder: op == Binary::Rem });
        let (usual, is_large) = (self.divide_small(op, a, divisor), self.is_large(ty, [a, divisor]));
        let (result, exact) = (self.start_slow_path(is_large, usual), self.machine.var(Bank::Vector));
        self.machine.push(Inst::new(kind, Some(exact), [a, divisor].map(whole)));
        self.end_slow_path(result, exact);
        if op == Binary::Rem {
            return result;
        }
        let negated = self.op(SUB_64, &[zero, a]);
        let instead = self.op(AND, &[negated, b]);
        self.select(ty, traps, instead, result)
    }

    /// Where either of two 64-bit integers is outside `-2^51..2^51`.
    fn is_large(&mut self, ty: RegisterType, operands: [MachineVar; 2]) -> MachineVar {
        const LIMIT: u64 = 1 << 51;
        let is_signed = ty.is_signed();
        let raised = operands.map(|x| if is_signed { self.with_constant(ADD_64, x, ty, LIMIT) } else { x });
        let (both, most) = (self.op(OR, &raised), self.constant(ty, (LIMIT << u32::from(is_signed)) - 1));
        self.compare(Binary::Lt, RegisterType::U64, most, both)
    }

    /// Divides 64-bit integers that are not large as `f64`s, which is exact as for 32 bits.
    fn divide_small(&mut self, op: Binary, a: MachineVar, b: MachineVar) -> MachineVar {
        let middle = self.constant(RegisterType::F64, MIDDLE.to_bits());
        let [a, b] = [a, b].map(|x| {
            let raised = self.op(ADD_64, &[x, middle]);
            self.op(SUB_F64, &[raised, middle])
        });
        let quotient = self.op(DIV_F64, &[a, b]);
        let mut result = self.unary(Unary::Trunc, RegisterType::F64, quotient);
        if op == Binary::Rem {
            let multiple = self.op(MUL_F64, &[result, b]);
            result = self.op(SUB_F64, &[a, multiple]);
        }
        let raised = self.low_bits(result);
        self.op(SUB_64, &[raised, middle])
    }
}
