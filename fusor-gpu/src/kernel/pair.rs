//! Arithmetic on 64-bit integers that are held as two 32-bit words, for devices that lack them.
//!
//! Nothing here loops or branches, so a device that limits a thread's loop iterations allows a kernel as
//! many as with native integers.

use std::ops;

use fusor_core::ir::{Binary, RegisterType};

use super::Val;
use super::ir::NativeOp;

const SIGN: u32 = 1 << 31;

/// Two `U32`s. It is unsigned, except to the methods that say otherwise.
#[derive(Clone, Copy)]
pub(super) struct WordPair<'k> {
    pub low: Val<'k>,
    pub high: Val<'k>,
}

impl<'k> WordPair<'k> {
    /// An `I32` or `U32`, extended by its own sign.
    pub fn extend(word: Val<'k>) -> Self {
        let low = word.bitcast(RegisterType::U32);
        Self { low, high: if word.ty().is_signed() { sign_of(low) } else { low.like(0) } }
    }

    /// An `F32` without its fraction. One that is out of range gives an arbitrary number.
    pub fn truncate(float: Val<'k>) -> Self {
        // The biased exponent at which the last place of an `F32` is 1.
        const WHOLE: u32 = 150;
        let bits = float.bitcast(RegisterType::U32);
        let (exponent, digits) = (bits >> 23 & 0xff, (bits & 0x7f_ffff) | 0x80_0000);
        let small = Self::extend(digits >> (bits.like(WHOLE) - exponent).min(31));
        let large = Self::extend(digits).shift_left((exponent - WHOLE) & 63);
        Self::select(exponent.lt(WHOLE), small, large).negated_where(bits.ge(SIGN))
    }

    /// The nearest `F32`, with ties to even.
    pub fn to_float(self, signed: bool) -> Val<'k> {
        let (negative, magnitude) = self.sign_and_magnitude(signed);
        // One word keeps the leading 32 bits, and in its last whether any more were set. The device then
        // rounds only once.
        let excess = self.low.like(32) - leading_zeros(magnitude.high);
        let kept = magnitude.shift_right(excess, false);
        let is_exact = kept.shift_left(excess).eq(magnitude);
        let word = kept.low | (!is_exact).cast(RegisterType::U32);
        // SwiftShader rounds twice where the top bit is set, so such a word is halved in the same way.
        let top = word >> 31;
        let rounded = (word >> top | word & top).cast(RegisterType::F32).bitcast(RegisterType::U32);
        ((rounded + ((excess + top) << 23)) | negative.cast(RegisterType::U32) << 31)
            .bitcast(RegisterType::F32)
    }

    pub fn select(condition: Val<'k>, then: Self, otherwise: Self) -> Self {
        then.zip(otherwise, |then, otherwise| condition.select(then, otherwise))
    }

    /// `op` of each word and its counterpart.
    pub fn zip(self, other: Self, op: impl Fn(Val<'k>, Val<'k>) -> Val<'k>) -> Self {
        Self { low: op(self.low, other.low), high: op(self.high, other.high) }
    }

    pub fn eq(self, other: Self) -> Val<'k> {
        self.low.eq(other.low) & self.high.eq(other.high)
    }

    pub fn lt(self, other: Self, signed: bool) -> Val<'k> {
        let ty = if signed { RegisterType::I32 } else { RegisterType::U32 };
        let by_high = self.high.bitcast(ty).lt(other.high.bitcast(ty));
        by_high | (self.high.eq(other.high) & self.low.lt(other.low))
    }

    /// Whether it is negative, which only a `signed` one can be, and its magnitude.
    pub fn sign_and_magnitude(self, signed: bool) -> (Val<'k>, Self) {
        let negative =
            if signed { self.high.ge(SIGN) } else { self.high.builder().bits(RegisterType::Bool, 0) };
        (negative, self.negated_where(negative))
    }

    /// `count` is below 64.
    pub fn shift_left(self, count: Val<'k>) -> Self {
        let within = count & 31;
        // In two steps, because no word may be shifted by 32.
        let crossing = self.low >> 1 >> (within ^ 31);
        let near = Self { low: self.low << within, high: self.high << within | crossing };
        Self::select(count.lt(32), near, Self { low: count.like(0), high: near.low })
    }

    /// `count` is below 64.
    pub fn shift_right(self, count: Val<'k>, signed: bool) -> Self {
        let (within, ty) = (count & 31, if signed { RegisterType::I32 } else { RegisterType::U32 });
        let crossing = self.high << 1 << (within ^ 31);
        let high = (self.high.bitcast(ty) >> within).bitcast(RegisterType::U32);
        let far = Self { low: high, high: if signed { sign_of(self.high) } else { count.like(0) } };
        Self::select(count.lt(32), Self { low: self.low >> within | crossing, high }, far)
    }

    /// The truncated quotient by a `divisor` that is not zero.
    pub fn divide(self, divisor: Self, signed: bool) -> Self {
        let [(negative, dividend), (flips, divisor)] =
            [self, divisor].map(|number| number.sign_and_magnitude(signed));
        dividend.divide_unsigned(divisor).negated_where(negative ^ flips)
    }

    /// By the method in Warren's "Hacker's Delight". Both of its cases share one long division.
    fn divide_unsigned(self, divisor: Self) -> Self {
        let is_short = divisor.high.eq(0);
        let zeros = leading_zeros(is_short.select(divisor.low, divisor.high));
        let scaled = divisor.shift_left(zeros);
        // A divisor of one word divides the high word first, and then what is left.
        let (high, carried) = self.high.div_rem(is_short.select(divisor.low, 1));
        let rest = Self { low: self.low, high: carried }.shift_left(zeros);
        // A longer one is cut to its leading 32 bits, and half the dividend keeps the quotient in a word.
        let half = self.shift_right(zeros.like(1), false);
        let low = Self::select(is_short, rest, half).divide_by_word(is_short.select(scaled.low, scaled.high));
        // That estimate is right or one too great, so one less is right or one too small.
        let under = Self::extend((low >> (zeros ^ 31)).max(1) - 1);
        let fits_again = !(self - under * divisor).lt(divisor, false);
        Self::select(
            is_short,
            Self { low, high },
            Self::extend(under.low + fits_again.cast(RegisterType::U32)),
        )
    }

    /// Long division in two digits of 16 bits. `divisor` has its top bit set, and is above the high word.
    fn divide_by_word(self, divisor: Val<'k>) -> Val<'k> {
        let (upper, lower) = (divisor >> 16, divisor & 0xffff);
        let step = |left: Val<'k>, next: Val<'k>| {
            // The divisor's upper half gives a digit that is at most two too great.
            let (guess, spare) = left.div_rem(upper);
            let (owed, held) = (guess * lower, spare << 16 | next);
            let excess = owed.gt(held).select((owed - held).gt(divisor).cast(RegisterType::U32) + 1, 0);
            (guess - excess, held - owed + excess * divisor)
        };
        let (first, left) = step(self.high, self.low >> 16);
        first << 16 | step(left, self.low & 0xffff).0
    }

    fn negated_where(self, condition: Val<'k>) -> Self {
        Self::select(condition, Self::extend(self.low.like(0)) - self, self)
    }
}

/// All ones if the top bit of `word` is set, else zero.
fn sign_of(word: Val<'_>) -> Val<'_> {
    word.like(0) - (word >> 31)
}

fn leading_zeros(word: Val<'_>) -> Val<'_> {
    match word.as_constant() {
        Some(bits) => word.like((bits as u32).leading_zeros()),
        None => word.builder().native(NativeOp::LeadingZeros, RegisterType::U32, &[word]),
    }
}

impl ops::Add for WordPair<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let low = self.low + other.low;
        Self { low, high: self.high + other.high + low.lt(self.low).cast(RegisterType::U32) }
    }
}

impl ops::Sub for WordPair<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let borrow = self.low.lt(other.low).cast(RegisterType::U32);
        Self { low: self.low - other.low, high: self.high - other.high - borrow }
    }
}

impl ops::Mul for WordPair<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let carry = self.low.builder().binary(Binary::MulHigh, self.low, other.low);
        Self { low: self.low * other.low, high: carry + self.low * other.high + self.high * other.low }
    }
}
