//! The part of picking instructions that every architecture shares: what is made of other operations.

use fusor_core::ir::math::{MathSteps, Step};
use fusor_core::ir::{Binary, RegisterType};

use super::machine::{Bank, Inst, InstKind, MachineVar, whole};
use super::target::Selector;

/// The one of two that is for the width of `ty`.
pub fn by_width<T>(ty: RegisterType, narrow: T, wide: T) -> T {
    if ty.size() == 8 { wide } else { narrow }
}

impl Selector {
    pub fn float(&mut self, ty: RegisterType, value: f64) -> MachineVar {
        self.constant(ty, by_width(ty, (value as f32).to_bits().into(), value.to_bits()))
    }

    /// `select`, for a type that is kept in vectors.
    pub fn select_vectors(
        &mut self,
        ty: RegisterType,
        mask: MachineVar,
        a: MachineVar,
        b: MachineVar,
    ) -> MachineVar {
        let mask = if self.masks_are_wider_than(ty) { self.narrowed(mask) } else { mask };
        let result = self.machine.var(Bank::Vector);
        self.machine.push(self.blend(result, ty, mask, a, b));
        result
    }

    /// The `Min` or `Max` of floats, but `b` if either is NaN.
    pub fn extreme(&mut self, op: Binary, ty: RegisterType, a: MachineVar, b: MachineVar) -> MachineVar {
        if op == Binary::Min { self.lesser(ty, a, b) } else { self.greater(ty, a, b) }
    }

    /// The `Min` or `Max` of integers for which no instruction gives it.
    pub fn extreme_by_comparing(
        &mut self,
        op: Binary,
        ty: RegisterType,
        a: MachineVar,
        b: MachineVar,
    ) -> MachineVar {
        let less = self.compare(Binary::Lt, ty, a, b);
        if op == Binary::Min { self.select(ty, less, a, b) } else { self.select(ty, less, b, a) }
    }

    /// As Rust's `as`.
    pub fn cast(&mut self, from: RegisterType, to: RegisterType, a: MachineVar) -> MachineVar {
        match (from, to) {
            _ if from == to => a,
            (RegisterType::Bool, _) => {
                let one = if to.is_float() { self.float(to, 1.0) } else { self.constant(to, 1) };
                let zero = self.constant(to, 0);
                self.select(to, a, one, zero)
            }
            (_, RegisterType::Bool) => {
                let zero = self.constant(from, 0);
                self.compare(Binary::Ne, from, a, zero)
            }
            (RegisterType::I32, RegisterType::U32)
            | (RegisterType::U32, RegisterType::I32)
            | (RegisterType::I64, RegisterType::U64)
            | (RegisterType::U64, RegisterType::I64) => a,
            (RegisterType::I64 | RegisterType::U64, RegisterType::I32 | RegisterType::U32) => {
                self.narrowed(a)
            }
            _ => self.convert(from, to, a),
        }
    }

    /// Starts instructions that are skipped unless a lane is `needed`. Returns their result, which is
    /// otherwise `usual`. Slow paths do not nest.
    pub fn start_slow_path(&mut self, needed: MachineVar, usual: MachineVar) -> MachineVar {
        let result = self.machine.var(Bank::Vector);
        self.machine.push(Inst::new(InstKind::Move, Some(result), [whole(usual)]));
        self.test_lanes(needed);
        self.machine.push(Inst::new(InstKind::SkipIfZero, None, []));
        result
    }

    pub fn end_slow_path(&mut self, result: MachineVar, value: MachineVar) {
        self.machine.push(Inst::new(InstKind::Join, Some(result), [value, result].map(whole)));
    }

    /// A maths function, whose slow path is skipped unless a lane needs it.
    pub fn function(&mut self, definition: &MathSteps, operands: &[MachineVar]) -> MachineVar {
        let mut vars: Vec<MachineVar> = Vec::with_capacity(definition.steps.len());
        let mut joined = None;
        for (id, &(step, ty)) in definition.steps.iter().enumerate() {
            if let Some(slow) = definition.slow.filter(|slow| slow.start == id) {
                let result = self.start_slow_path(vars[slow.needed], vars[definition.result]);
                (vars[definition.result], joined) = (result, Some((result, slow.result)));
            }
            vars.push(match step {
                Step::Operand(number) => operands[number],
                Step::Constant(bits) => self.constant(ty, bits),
                Step::Unary(op, a) => self.unary(op, definition.steps[a].1, vars[a]),
                Step::Binary(op, a, b) => self.binary(op, definition.steps[a].1, vars[a], vars[b]),
                Step::Fma(a, b, c) => self.mul_add(ty, [vars[a], vars[b], vars[c]]),
                Step::Lesser(a, b) => self.lesser(ty, vars[a], vars[b]),
                Step::Greater(a, b) => self.greater(ty, vars[a], vars[b]),
                Step::Select(mask, a, b) => self.select(ty, vars[mask], vars[a], vars[b]),
                Step::Opaque(a) => vars[a],
            });
        }
        if let Some((result, slow)) = joined {
            self.end_slow_path(result, vars[slow]);
        }
        vars[definition.result]
    }
}
