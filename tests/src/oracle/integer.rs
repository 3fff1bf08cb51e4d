//! Arithmetic on `bool` and the integers.

use fusor::DType;

use super::op::{Binary, Unary};
use super::value::integer_range;

/// `n` modulo the type's range.
pub fn wrap(dtype: DType, n: i128) -> i128 {
    let (least, greatest) = integer_range(dtype);
    n.wrapping_sub(least).rem_euclid(greatest - least + 1) + least
}

pub fn unary(op: Unary, dtype: DType, a: i128) -> Option<i128> {
    let result = match op {
        Unary::Not => !a,
        _ if dtype == DType::Bool => return None,
        Unary::Neg => -a,
        Unary::Abs => a.abs(),
        Unary::Square => a.wrapping_mul(a),
        Unary::Signum => a.signum(),
        _ => return None,
    };
    Some(wrap(dtype, result))
}

pub fn binary(op: Binary, dtype: DType, a: i128, b: i128) -> Option<i128> {
    if let Some(truth) = op.compare(a, b) {
        return Some(truth.into());
    }
    let in_width = (0..8 * dtype.size() as i128).contains(&b);
    let floor_mod = || (a % b + b) % b;
    let result = match op {
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Minimum => a.min(b),
        Binary::Maximum => a.max(b),
        _ if dtype == DType::Bool => return None,
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a.wrapping_mul(b),
        Binary::Div | Binary::Rem | Binary::FloorDiv | Binary::FloorMod if b == 0 => 0,
        Binary::Div => a / b,
        Binary::Rem => a % b,
        Binary::FloorDiv => (a - floor_mod()) / b,
        Binary::FloorMod => floor_mod(),
        Binary::Shl if in_width => a << b,
        Binary::Shl => 0,
        Binary::Shr => a >> if in_width { b } else { 127 },
        // A negative power is a quotient, which truncates.
        Binary::Pow if b < 0 && a.abs() != 1 => 0,
        Binary::Pow => (0..64).rev().fold(1_i128, |power, bit| {
            power.wrapping_mul(power).wrapping_mul(if b.abs() >> bit & 1 == 1 { a } else { 1 })
        }),
        _ => return None,
    };
    Some(wrap(dtype, result))
}
