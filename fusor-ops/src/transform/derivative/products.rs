//! The derivatives of products and extremes. None divides by an element, so a zero factor does no harm.

use fusor_core::Result;
use fusor_core::ir::{Reduction, Shape};

use super::Step;
use crate::{Tensor, concat, scan_by_pairs};

/// The axes of a bit set.
pub(super) fn axes_in(set: u64) -> Shape {
    (0..u64::BITS as usize).filter(|axis| set >> axis & 1 == 1).collect()
}

/// `change` times the slope of a `Prod`, `Min` or `Max` along `axes` in each of its elements. Ties share equally.
pub(super) fn weighted(op: Reduction, axes: &[usize], step: Step<'_>, change: &Tensor) -> Result<Tensor> {
    let (x, wide) = (&step.operands[0], change.widened());
    let weighted = if op == Reduction::Prod {
        wide * others(&x.widened(), axes)?
    } else {
        let is_extreme = x.eq(&step.results[0]);
        is_extreme.select(&wide / is_extreme.cast(wide.dtype()).sum(axes)?, 0.0)
    };
    Ok(weighted.cast(change.dtype()))
}

/// For each element, the product of the others along `axes`.
fn others(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let Some((&axis, rest)) = axes.split_first() else { return Ok(x.constant(1.0)) };
    let before = |x: &Tensor| after_one(&x.cumprod(axis)?, axis);
    let along = before(x)? * before(&x.flip(&[axis])?)?.flip(&[axis])?;
    if rest.is_empty() { Ok(along) } else { Ok(along * others(&x.prod(&[axis])?, rest)?) }
}

/// Moved one place on along `axis`, behind a 1.
fn after_one(x: &Tensor, axis: usize) -> Result<Tensor> {
    let [first, most] = [1, x.shape()[axis] - 1].map(|extent| x.slice_axis(axis, 0, 1, extent));
    concat(&[&first.filled(1.0), &most], axis)
}

/// The tangent of `y`, the running product of `x`. Each is the one before times `x`, plus what `x`'s own adds.
pub(super) fn running_tangent(x: &Tensor, y: &Tensor, tangent: &Tensor, axis: usize) -> Result<Tensor> {
    let combine =
        |[factor, sum]: [Tensor; 2], [next, added]: [Tensor; 2]| [factor * &next, sum * next + added];
    let [_, sums] = scan_by_pairs([x.clone(), tangent * after_one(y, axis)?], &combine, None, axis)?;
    Ok(sums)
}
