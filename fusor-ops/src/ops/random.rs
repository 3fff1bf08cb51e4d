//! Random tensors, with no state on the device.
//!
//! Element 5 of the third draw from seed 7 is made from Philox of (5, 2, 7), which gives four random
//! words. So any element can be computed by itself, fused with whatever reads it.

use std::f64::consts::TAU;

use fusor_core::ir::{Binary, MapOp};
use fusor_core::runtime::Device;
use fusor_core::{DType, Result};

use super::check::invalid;
use crate::{Bounds, Tensor, working};

/// One of a generator's draws, and the array to make of it.
#[derive(Clone, Copy)]
pub struct Draw<'a> {
    pub seed: u64,
    /// How many came before it.
    pub number: u64,
    /// In a loop's body, a 0-d `U64` that adds to that.
    pub offset: Option<&'a Tensor>,
    pub device: Device,
    pub dtype: DType,
    pub shape: &'a [usize],
}

impl Draw<'_> {
    pub fn uniform(&self) -> Result<Tensor> {
        let [a, b, ..] = self.words()?;
        Ok(fraction(&a, &b, self.dtype))
    }

    /// The Box-Muller transform.
    pub fn normal(&self) -> Result<Tensor> {
        let ([a, b, c, d], wide) = (self.words()?, working(self.dtype));
        // Above 0, so that the logarithm is finite. All 32 bits count near 0, where the tails come from.
        let size = match wide {
            DType::F64 => 1.0 - fraction(&a, &b, wide),
            _ => (a.cast(wide) + 0.5) * 0.5f64.powi(32),
        };
        let radius = (size.ln() * -2.0).abs().sqrt();
        let angle = (fraction(&c, &d, wide) - 0.5) * TAU;
        Ok((radius * angle.cos()).cast(self.dtype))
    }

    pub fn integers(&self, [least, greatest]: [i128; 2]) -> Result<Tensor> {
        if least > greatest {
            return Err(invalid(format_args!("the range {least}..{} is empty", greatest + 1)));
        }
        let offsets = below(self.words()?, greatest - least + 1).cast(self.dtype);
        Ok((&offsets + offsets.integer(least)).with_bounds(Bounds::new(least, greatest, least == greatest)))
    }

    /// Four random words for each element.
    fn words(&self) -> Result<[Tensor; 4]> {
        self.words_of_part(None)
    }

    /// Four more for each 0-d `U32` `part`. Its number goes in the top byte of the position, which no array reaches.
    pub(crate) fn words_of_part(&self, part: Option<&Tensor>) -> Result<[Tensor; 4]> {
        self.device.check_new(self.dtype, self.shape)?;
        let position = Tensor::iota(self.device, self.shape);
        let low = position.cast(DType::U32);
        let high =
            if position.dtype() == DType::U64 { (position >> 32.0).cast(DType::U32) } else { low.integer(0) };
        let high = part.iter().fold(high, |high, &part| high + ((part + 1.0) << 24.0));
        let halves = |number: u64| [number, number >> 32].map(|half| low.integer(half.into()));
        let draw = self.offset.map_or_else(
            || halves(self.number),
            |offset| {
                let number = offset + offset.integer(self.number.into());
                [number.clone(), number >> 32.0].map(|half| half.cast(DType::U32))
            },
        );
        let key = halves(self.seed);
        let operands = [&low, &high, &draw[0], &draw[1], &key[0], &key[1]];
        let word = |word| Tensor::map(MapOp::Philox(word), DType::U32, &operands);
        Ok([word(0)?, word(1)?, word(2)?, word(3)?])
    }
}

/// A number in `[0, 1)` with as many random bits as `dtype` holds exactly.
fn fraction(high: &Tensor, low: &Tensor, dtype: DType) -> Tensor {
    let top =
        |word: &Tensor, bits: i32| (word >> f64::from(32 - bits)).cast(working(dtype)) * 0.5f64.powi(bits);
    match dtype {
        DType::F64 => top(high, 27) + top(low, 26) * 0.5f64.powi(27),
        DType::F32 => top(high, 24),
        DType::F16 => top(high, 11).cast(dtype),
        _ => top(high, 8).cast(dtype),
    }
}

/// An integer in `0..count`: the top word of `count` times a random fraction two words long.
fn below([a, b, c, d]: [Tensor; 4], count: i128) -> Tensor {
    let join = |high: Tensor, low: Tensor| (high.cast(DType::U64) << 32.0) | low.cast(DType::U64);
    let (high, low) = if count > 1 << 32 { (join(a, b), join(c, d)) } else { (a, b) };
    if count == 1 << (8 * high.dtype().size()) {
        return high;
    }
    let count = high.integer(count);
    let middle = &high * &count;
    let carry = (&middle + mul_high(&low, &count)).lt(&middle);
    mul_high(&high, &count) + carry.cast(high.dtype())
}

/// The upper half of the product of two `U32`s or two `U64`s.
pub(crate) fn mul_high(a: &Tensor, b: &Tensor) -> Tensor {
    if a.dtype() == DType::U32 {
        return a.binary(Binary::MulHigh, b);
    }
    let split = |x: &Tensor| (x >> 32.0, x & f64::from(u32::MAX));
    let ((a_high, a_low), (b_high, b_low)) = (split(a), split(b));
    let (carry, rest) = split(&(&a_high * &b_low + ((&a_low * b_low) >> 32.0)));
    a_high * &b_high + carry + ((a_low * b_high + rest) >> 32.0)
}
