//! Correctly rounded `f32` quotients and square roots of several values at once.
//!
//! A GPU's own division and root each branch on the range of their operands, so 8 quotients take 8
//! branches. These do the same arithmetic with one branch for all the values, and leave the rare ranges to
//! the device.

use fusor_core::ir::{RegisterType, Unary};

use crate::Capabilities;
use crate::kernel::{Estimate, Lanes, Val};

/// The remainder is scaled by this, which keeps it clear of underflow. No dividend may be greater.
const SCALE: f64 = (1u64 << 60) as f64;
/// A divisor's magnitude is within this factor of 1.
const DIVISOR_RANGE: f64 = (1u64 << 30) as f64;
/// From this magnitude up, the remainder of a quotient or root cannot underflow.
const LEAST_OPERAND: f64 = 1.0 / (1u128 << 100) as f64;

/// Whether the device has the exact `fma` that [`divide_all`] takes, and a division worth avoiding.
pub(super) fn is_available(capabilities: &Capabilities) -> bool {
    capabilities.fused_multiply_add && !capabilities.is_loose()
}

/// Each of `dividends` over one `divisor`.
///
/// A GPU's own division is slow for a zero or tiny dividend, of which a softmax of wide logits is
/// full. This multiplies by the reciprocal and adds a correction, which is itself a correctly rounded
/// quotient (Markstein's), so that even a tie between subnormals goes to even.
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
        (quotient.bitcast(RegisterType::U32) | (estimate.bitcast(RegisterType::U32) & (1u32 << 31)))
            .bitcast(RegisterType::F32)
    };
    let fast = || dividends.iter().map(corrected).collect();
    k.either(is_plain, dividends, fast, || in_turn([dividends], |[dividend]| dividend / divisor))
}

/// Each dividend over its own divisor. It takes [`Capabilities::ptx`].
pub(super) fn quotients<'k>(dividends: &[Val<'k>], divisors: &[Val<'k>]) -> Lanes<'k> {
    let k = dividends[0].builder();
    let refined = |(&dividend, &divisor): (&Val<'k>, &Val<'k>)| {
        let rough = k.estimate(Estimate::Reciprocal, divisor);
        let reciprocal = (-divisor).mul_add(rough, 1.0).mul_add(rough, rough);
        let estimate = dividend * reciprocal;
        (-divisor).mul_add(estimate, dividend).mul_add(reciprocal, estimate)
    };
    // A divisor out of range, or an overflow, makes the quotient zero or NaN.
    let fast: Lanes = dividends.iter().zip(divisors).map(refined).collect();
    let are_right = all_reach(dividends.iter().chain(&fast), LEAST_OPERAND);
    k.either(are_right, &fast, Lanes::new, || {
        in_turn([dividends, divisors], |[dividend, divisor]| dividend / divisor)
    })
}

/// The square root of each of `squares`. It takes [`Capabilities::ptx`].
pub(super) fn roots<'k>(squares: &[Val<'k>]) -> Lanes<'k> {
    let k = squares[0].builder();
    let refined = |&square: &Val<'k>| {
        let inverse = k.estimate(Estimate::InverseRoot, square);
        let estimate = square * inverse;
        (-estimate).mul_add(estimate, square).mul_add(k.unary(Unary::Abs, inverse) * 0.5, estimate)
    };
    // Any square but a positive normal number makes the root NaN. For a negative subnormal, whose
    // inverse is -inf, that takes the magnitude above.
    let fast: Lanes = squares.iter().map(refined).collect();
    let are_right = all_reach(&fast, LEAST_OPERAND.sqrt());
    k.either(are_right, &fast, Lanes::new, || in_turn([squares], |[square]| k.unary(Unary::Sqrt, square)))
}

/// `operation` at each position of `operands`, in a loop that shifts them along. It is slow, but
/// keeps a rare path quick to compile.
fn in_turn<'k, const N: usize>(
    operands: [&[Val<'k>]; N],
    operation: impl Fn([Val<'k>; N]) -> Val<'k>,
) -> Lanes<'k> {
    let k = operands[0][0].builder();
    let queues = operands.map(|values| values.iter().map(|&value| k.var(value)).collect::<Vec<_>>());
    k.for_range_rolled(k.u32(operands[0].len()), |_| {
        let result = operation(queues.each_ref().map(|queue| queue[0].get()));
        for queue in &queues {
            queue.windows(2).for_each(|pair| pair[0].set(pair[1].get()));
        }
        queues[0][queues[0].len() - 1].set(result);
    });
    queues[0].iter().map(|result| result.get()).collect()
}

/// Whether the magnitude of each of `values` is at least `least`, and so none is NaN.
fn all_reach<'a, 'k: 'a>(values: impl IntoIterator<Item = &'a Val<'k>>, least: f64) -> Val<'k> {
    let reaches = |&value: &Val<'k>| value.builder().unary(Unary::Abs, value).ge(least);
    values.into_iter().map(reaches).reduce(|all, one| all & one).expect("a batch has a value")
}
