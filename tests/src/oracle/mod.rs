//! A naive scalar evaluator that shares no code with the engine.
//!
//! Where the semantics allow several answers, such as a sum in any order or a function within 4
//! ulp, an element is the [`Span`] of those answers, and later operations carry the span on. So no
//! comparison needs a tolerance of its own, and exact work is compared bit for bit.

mod arrange;
mod complex;
mod integer;
mod map;
#[cfg(test)]
mod numpy;
mod op;
mod real;
mod reduce;
mod sum;
mod tensor;
mod value;

pub use op::{Binary, Cut, Edge, Op, Reduction, Unary};
pub use tensor::{Tensor, broadcast};
pub use value::{Sample, Span, Value, format_of, integer_range, least_normal, round_to, roundoff, ulp};

/// What a device promises of its floating-point arithmetic.
#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Ieee,
    /// WGSL's: it may contract, reassociate, flush subnormals and lose the sign of zero.
    Relaxed,
}

/// The result of `op`, or `None` if it does not take such operands.
pub fn apply(op: &Op, operands: &[&Tensor], arithmetic: Arithmetic) -> Option<Tensor> {
    match (op, operands) {
        _ if op.is_elementwise() => map::apply(op, operands, arithmetic),
        (Op::Reduce { kind, axes, keep }, [a]) => reduce::reduce(*kind, a, axes, *keep, arithmetic),
        (Op::Scan(kind, axis), [a]) => reduce::scan(*kind, a, *axis, arithmetic),
        (Op::Sort(axis), [a]) => reduce::sort(a, *axis, false, arithmetic),
        (Op::Argsort(axis), [a]) => reduce::sort(a, *axis, true, arithmetic),
        (Op::Matmul, [a, b]) => sum::matmul(a, b, arithmetic),
        (Op::ScatterAdd(axis), [a, indices, values]) => {
            sum::scatter_add(a, indices, values, *axis, arithmetic)
        }
        _ => arrange::apply(op, operands),
    }
}
