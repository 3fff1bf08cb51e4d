//! Random arrays.

use std::f64::consts::TAU;
use std::ops::{Bound, RangeBounds};

use fusor_core::error;
use fusor_core::graph::Node;
use fusor_core::ir::{Binary, MathFn};

use crate::bounds::Bounds;
use crate::element::working;
use crate::elementwise::expr::Expr;
use crate::{Array, DType, Float, Integer, Result, Shape, get_active_device};

/// A source of random arrays, made lazily on the active device. It is not for cryptography.
///
/// Each element is Philox 4×32-10 of the seed, the number of the draw and the element's position. So
/// [`uniform`](Self::uniform) and [`integers`](Self::integers) give the same bits on every backend,
/// in whatever order the arrays are read.
///
/// ```
/// # use fusor::prelude::*;
/// let mut rng = Rng::new(7);
/// let (first, second) = (rng.uniform::<f32>([4])?, rng.uniform::<f32>([4])?);
/// assert_ne!(first.to_vec()?, second.to_vec()?);
/// assert_eq!(first.to_vec()?, Rng::new(7).uniform::<f32>([4])?.to_vec()?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Rng {
    seed: u64,
    draws: u64,
}

impl Rng {
    /// A generator that has made no draw yet.
    pub fn new(seed: u64) -> Self {
        Self { seed, draws: 0 }
    }

    /// Numbers spread evenly over `[0, 1)`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Rng::new(1).uniform::<f32>([100])?;
    /// assert!(a.to_vec()?.iter().all(|x| (0.0..1.0).contains(x)));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Array::from_vec`]. A draw that fails does not count.
    pub fn uniform<T: Float>(&mut self, shape: impl Shape) -> Result<Array<T>> {
        let [a, b, ..] = self.draw("uniform", T::DTYPE, &shape.to_dims())?;
        Ok(Array::from_node(fraction(&a, &b, T::DTYPE).0))
    }

    /// Normal numbers of mean 0 and variance 1. They agree between backends to rounding.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Rng::new(1).normal::<f32>([10_000])?;
    /// assert!((a.std(.., 0)?.item()? - 1.0).abs() < 0.05);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`uniform`](Self::uniform).
    pub fn normal<T: Float>(&mut self, shape: impl Shape) -> Result<Array<T>> {
        Ok(Array::from_node(normal(self.draw("normal", T::DTYPE, &shape.to_dims())?, T::DTYPE).0))
    }

    /// Integers spread evenly over `range`, with a bias below one part in 2³².
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let dice = Rng::new(1).integers(1..7, [100])?;
    /// assert!(dice.to_vec()?.iter().all(|die| (1..7).contains(die)));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `range` is empty, and as [`uniform`](Self::uniform).
    pub fn integers<T: Integer>(
        &mut self,
        range: impl RangeBounds<T>,
        shape: impl Shape,
    ) -> Result<Array<T>> {
        let wide = |end: T| end.to_i128().expect("no element is wider");
        let inclusive = |bound: Bound<&T>, extreme: T, inward: i128| match bound {
            Bound::Included(&end) => wide(end),
            Bound::Excluded(&end) => wide(end) + inward,
            Bound::Unbounded => wide(extreme),
        };
        let least = inclusive(range.start_bound(), T::min_value(), 1);
        let greatest = inclusive(range.end_bound(), T::max_value(), -1);
        if least > greatest {
            return Err(error::invalid(
                "integers",
                format_args!("the range {least}..{} is empty", greatest + 1),
            ));
        }
        let offsets =
            below(self.draw("integers", T::DTYPE, &shape.to_dims())?, greatest - least + 1).cast(T::DTYPE);
        let values = &offsets + offsets.integer(least);
        Ok(Array::from_node(values.0).with_bounds(Bounds::new(least, greatest, least == greatest)))
    }

    /// Four random words for each element.
    fn draw(&mut self, op: &'static str, dtype: DType, shape: &[usize]) -> Result<[Expr; 4]> {
        let device = get_active_device()?.0;
        Node::check_new(op, device, dtype, shape)?;
        let position = Expr::iota(device, shape)?;
        let low = position.cast(DType::U32);
        let high =
            if position.dtype() == DType::U64 { (position >> 32.0).cast(DType::U32) } else { low.integer(0) };
        let halves = |number: u64| [low.integer(number.into()).0, low.integer((number >> 32).into()).0];
        let (draw, key) = (halves(self.draws), halves(self.seed));
        let word =
            |word| Node::philox(word, [&low.0, &high.0, &draw[0], &draw[1]], [&key[0], &key[1]]).map(Expr);
        let words = [word(0)?, word(1)?, word(2)?, word(3)?];
        self.draws = self.draws.wrapping_add(1);
        Ok(words)
    }
}

/// A number in `[0, 1)` with as many random bits as `dtype` holds exactly.
fn fraction(high: &Expr, low: &Expr, dtype: DType) -> Expr {
    let top =
        |word: &Expr, bits: i32| (word >> f64::from(32 - bits)).cast(working(dtype)) * 0.5f64.powi(bits);
    match dtype {
        DType::F64 => top(high, 27) + top(low, 26) * 0.5f64.powi(27),
        DType::F32 => top(high, 24),
        DType::F16 => top(high, 11).cast(dtype),
        _ => top(high, 8).cast(dtype),
    }
}

/// The Box-Muller transform.
fn normal([a, b, c, d]: [Expr; 4], dtype: DType) -> Expr {
    // Above 0, so that the logarithm is finite. All 32 bits count near 0, where the tails come from.
    let size = match working(dtype) {
        DType::F64 => 1.0 - fraction(&a, &b, dtype),
        single => (a.cast(single) + 0.5) * 0.5f64.powi(32),
    };
    let radius = (size.apply(MathFn::Ln) * -2.0).abs().sqrt();
    let angle = (fraction(&c, &d, working(dtype)) - 0.5) * TAU;
    (radius * angle.apply(MathFn::Cos)).cast(dtype)
}

/// An integer in `0..count`: the top word of `count` times a random fraction two words long.
fn below([a, b, c, d]: [Expr; 4], count: i128) -> Expr {
    let join = |high: Expr, low: Expr| (high.cast(DType::U64) << 32.0) | low.cast(DType::U64);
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
fn mul_high(a: &Expr, b: &Expr) -> Expr {
    if a.dtype() == DType::U32 {
        return a.binary(Binary::MulHigh, b);
    }
    let split = |x: &Expr| (x >> 32.0, x & f64::from(u32::MAX));
    let ((a_high, a_low), (b_high, b_low)) = (split(a), split(b));
    let (carry, rest) = split(&(&a_high * &b_low + ((&a_low * b_low) >> 32.0)));
    a_high * &b_high + carry + ((a_low * b_high + rest) >> 32.0)
}
