//! Correctly rounded `f32` division of many values by one.
//!
//! A GPU's own division takes a slow path for a zero or tiny dividend, of which a softmax of wide
//! logits is full. This one multiplies by the reciprocal and adds a correction, which is itself a
//! correctly rounded quotient (Markstein's), so that even a tie between subnormals goes to even.

use fusor_core::dtype::Ty;
use fusor_core::op::Unary;

use super::memory::either;
use crate::kernel::{Lanes, Val};
use crate::{Capabilities, Dialect};

/// The remainder is scaled by this, which keeps it clear of underflow. No dividend may be greater.
const SCALE: f64 = (1u64 << 60) as f64;
/// A divisor's magnitude is within this factor of 1.
const DIVISOR_RANGE: f64 = (1u64 << 30) as f64;

/// Whether the device has the exact `fma` that this takes, and a division worth avoiding.
pub(super) fn is_available(capabilities: &Capabilities) -> bool {
    capabilities.fused_multiply_add && capabilities.dialect != Dialect::Wgsl
}

pub(super) fn divide_all<'k>(dividends: &[Val<'k>], divisor: Val<'k>) -> Lanes<'k> {
    let k = divisor.builder();
    let magnitude = |value: Val<'k>| k.unary(Unary::Abs, value);
    let is_plain = magnitude(divisor).le(DIVISOR_RANGE) & magnitude(divisor).ge(1.0 / DIVISOR_RANGE);
    let is_plain =
        dividends.iter().fold(is_plain, |is_plain, &dividend| is_plain & magnitude(dividend).le(SCALE));
    let reciprocal = divisor.like(1.0) / divisor;
    let corrected = |&dividend: &Val<'k>| {
        let estimate = dividend * reciprocal;
        let remainder = (divisor * -SCALE).mul_add(estimate, dividend * SCALE);
        let correction = remainder * reciprocal;
        let correction = (-divisor).mul_add(correction, remainder).mul_add(reciprocal, correction);
        let quotient = correction.mul_add(1.0 / SCALE, estimate);
        // Adding a correction of +0 loses the sign of -0.
        (quotient.bitcast(Ty::U32) | (estimate.bitcast(Ty::U32) & (1u32 << 31))).bitcast(Ty::F32)
    };
    let fast = || dividends.iter().map(corrected).collect();
    either(is_plain, dividends, fast, || dividends.iter().map(|&dividend| dividend / divisor).collect())
}
