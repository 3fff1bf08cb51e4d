//! A naive scalar evaluator that shares no code with the engine.
//!
//! Where the semantics allow several answers, such as a sum in any order or a function within 4
//! ulp, an element is the [`Span`] of those answers, and later operations carry the span on. So no
//! comparison needs a tolerance of its own, and exact work is compared bit for bit.

mod arrange;
mod complex;
mod composite;
mod fourier;
mod integer;
mod map;
#[cfg(test)]
mod numpy;
mod op;
mod real;
mod reduce;
mod select;
mod sum;
mod tensor;
mod value;

pub use op::{Binary, Cut, Edge, Op, Reduction, Statistic, Transform, Unary};
pub use tensor::{Tensor, broadcast};
pub use value::{
    Sample, Span, Value, format_of, integer_range, least_normal, round_to, roundoff, ulp, working_type,
};

/// What a device promises of its floating-point arithmetic.
#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Ieee,
    /// WGSL's: it may contract, reassociate, flush subnormals and lose the sign of zero.
    Relaxed,
}

impl Arithmetic {
    pub fn of(device: &fusor::Device) -> Self {
        if device.info().ieee { Self::Ieee } else { Self::Relaxed }
    }
}

/// The result of `op`, or `None` if it does not take such operands.
pub fn apply(op: &Op, operands: &[&Tensor], arithmetic: Arithmetic) -> Option<Tensor> {
    match (op, operands) {
        _ if op.is_elementwise() => map::apply(op, operands, arithmetic),
        (Op::Reduce { kind, axes, keep }, [a]) => reduce::reduce(*kind, a, axes, *keep, arithmetic),
        (Op::Scan(kind, axis), [a]) => reduce::scan(*kind, a, *axis, arithmetic),
        (Op::Wrapping { kind, axis, running }, [a]) => reduce::wrapping(*kind, a, *axis, *running),
        (Op::Sort(axis), [a]) => reduce::sort(a, *axis, false, arithmetic),
        (Op::Argsort(axis), [a]) => reduce::sort(a, *axis, true, arithmetic),
        (Op::Matmul, [a, b]) => sum::matmul(a, b, arithmetic),
        (Op::ScatterAdd(axis), [a, indices, values]) => {
            sum::scatter_add(a, indices, values, *axis, arithmetic)
        }
        (Op::Variance { axes, ddof, root }, [a]) => composite::variance(a, axes, *ddof, *root),
        (Op::Statistic(kind, axis), [a]) => composite::statistic(*kind, a, *axis),
        (Op::Convolve, [a, kernel]) => sum::convolve(a, kernel),
        (Op::Diff(times, axis), [a]) => composite::diff(a, *times, *axis, arithmetic),
        (Op::TopK { k, axis, positions }, [a]) => composite::top_k(a, *k, *axis, *positions, arithmetic),
        (Op::Isin, [a, members]) => composite::isin(a, members, arithmetic),
        (Op::Transform(kind, axis), [a]) => fourier::transform(*kind, a, *axis, arithmetic),
        (Op::Search { right }, [sorted, values]) => select::search(sorted, values, *right, arithmetic),
        (Op::Nonzero, [a]) => select::nonzero(a, arithmetic),
        (Op::Compress(axis), [a, mask]) => select::compress(a, mask, *axis),
        (Op::Extract, [a, mask]) => select::extract(a, mask),
        (Op::Place, [a, mask, values]) => select::place(a, mask, values),
        (Op::Unique { counts }, [a]) => select::unique(a, *counts, arithmetic),
        (Op::ByKey(kind, axis), [a, keys]) => select::by_key(*kind, a, keys, *axis, arithmetic),
        _ => arrange::apply(op, operands),
    }
}
