//! Maths functions such as `exp`: the device's own where it is within 4 ulp, and else [`math`]'s
//! definition.

use fusor_core::ir::math::{Arithmetic, Step};
use fusor_core::ir::{Binary, MathFn, MathFn2, RegisterType, math};

use super::ir::NativeOp;
use super::{SourceBuilder, Val};
use crate::Dialect;

impl SourceBuilder {
    /// See [`MathFn`].
    pub fn function<'k>(&'k self, function: MathFn, a: Val<'k>) -> Val<'k> {
        use MathFn::*;
        // By the bounds in CUDA's guide, whose library NVIDIA's OpenCL shares, and in OpenCL's standard.
        let native = match function {
            _ if self.capabilities.is_loose() => false,
            Erfc | Gamma | LnGamma => false,
            // A software driver may call the C library, whose `cos` is 8 ulp out next to huge zeros.
            Sin | Cos if a.ty() == RegisterType::F64 && self.capabilities.software => false,
            Tan | Atan | Tanh | Atanh | Erf => self.capabilities.ptx().is_some(),
            Exp | Exp2 | ExpM1 | Ln | Ln1p | Log2 | Log10 | Cbrt | Sin | Cos | Asin | Acos | Sinh | Cosh
            | Asinh | Acosh => true,
            #[allow(unreachable_patterns, reason = "a new function needs no line here")]
            _ => false,
        };
        match native {
            true => self.native(NativeOp::MathFn(function), a.ty(), &[a]),
            false => self.seal(self.follow(math::expand(function, a.ty(), self.arithmetic()), &[a])),
        }
    }

    /// See [`MathFn2`].
    pub fn function2<'k>(&'k self, function: MathFn2, a: Val<'k>, b: Val<'k>) -> Val<'k> {
        let native = match function {
            _ if self.capabilities.is_loose() => false,
            // NVIDIA's OpenCL has a `pow` of its own, which is up to 5 ulp out.
            MathFn2::Pow => self.capabilities.dialect == Dialect::Cuda,
            MathFn2::Atan2 => self.capabilities.ptx().is_some(),
            MathFn2::Hypot | MathFn2::Fmod => true,
            MathFn2::Ldexp => false,
        };
        match native {
            true => self.native(NativeOp::MathFn2(function), a.ty(), &[a, a.like(b)]),
            false => {
                self.seal(self.follow(math::expand2(function, a.ty(), self.arithmetic()), &[a, a.like(b)]))
            }
        }
    }

    fn arithmetic(&self) -> Arithmetic {
        if self.capabilities.is_loose() { Arithmetic::Loose } else { Arithmetic::Ieee }
    }

    fn follow<'k>(&'k self, definition: &math::MathSteps, operands: &[Val<'k>]) -> Val<'k> {
        // NVIDIA's Vulkan compiler drops the infinities from a test of range, if it can see that arithmetic made the number.
        let operands = &Vec::from_iter(operands.iter().map(|&operand| self.opaque(operand)));
        let mut values = Vec::with_capacity(definition.steps.len());
        let run_to = |values: &mut Vec<Val<'k>>, end: usize| {
            for &(step, ty) in &definition.steps[values.len()..end] {
                values.push(self.step(step, ty, operands, values));
            }
        };
        run_to(&mut values, definition.slow.map_or(definition.steps.len(), |slow| slow.start));
        let Some(slow) = definition.slow else { return values[definition.result] };
        self.guarded(values[slow.needed], values[definition.result], || {
            run_to(&mut values, definition.steps.len());
            values[slow.result]
        })
    }

    fn step<'k>(&'k self, step: Step, ty: RegisterType, operands: &[Val<'k>], values: &[Val<'k>]) -> Val<'k> {
        match step {
            Step::Operand(position) => operands[position],
            Step::Constant(bits) => self.bits(ty, bits),
            Step::Unary(op, a) => self.unary(op, values[a]),
            Step::Binary(op @ (Binary::Shl | Binary::Shr), a, count) => {
                values[a].bare(op, values[count].cast(RegisterType::U32))
            }
            // A definition has its own guards wherever the order of its arithmetic matters.
            Step::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul), a, b) if ty.is_float() => {
                values[a].bare(op, values[b])
            }
            Step::Binary(op, a, b) => self.binary(op, values[a], values[b]),
            Step::Fma(a, b, c) => values[a].mul_add(values[b], values[c]),
            // Hiding `b` keeps these from becoming a minimum or maximum that drops its NaN.
            Step::Lesser(a, b) => values[a].lt(values[b]).select(values[a], self.opaque(values[b])),
            Step::Greater(a, b) => values[a].gt(values[b]).select(values[a], self.opaque(values[b])),
            Step::Select(mask, a, b) => values[mask].select(values[a], values[b]),
            Step::Opaque(a) => self.opaque(values[a]),
        }
    }
}
