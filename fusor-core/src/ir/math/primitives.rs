//! The operations that the functions are made of, and the operators that make them readable.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use crate::ir::{Binary, Unary};

/// The primitive operations on one float type, its bits and its masks, all of one width.
pub trait Primitives: Copy {
    /// `f32` or `f64`.
    type Float: Copy;
    /// The unsigned integer of the same width.
    type Bits: Copy;
    /// The result of a comparison.
    type Mask: Copy;
    /// What a whole function gives.
    type Output;
    /// Whether the float is `f64`.
    const DOUBLE: bool;

    /// Whether `fma` rounds once and the compiler keeps each operation as written.
    fn ieee() -> bool;
    /// The nearest float.
    fn constant(value: f64) -> Self::Float;
    /// The low bits of `value`.
    fn constant_bits(value: u64) -> Self::Bits;
    /// `Neg`, `Abs`, `Sqrt`, `Floor`, `Trunc` or `Round`.
    fn unary(op: Unary, a: Self::Float) -> Self::Float;
    /// `Add`, `Sub`, `Mul` or `Div`.
    fn binary(op: Binary, a: Self::Float, b: Self::Float) -> Self::Float;
    /// `a * b + c`.
    fn fma(a: Self::Float, b: Self::Float, c: Self::Float) -> Self::Float;
    /// `if a < b { a } else { b }`.
    fn lesser(a: Self::Float, b: Self::Float) -> Self::Float;
    /// `if a > b { a } else { b }`.
    fn greater(a: Self::Float, b: Self::Float) -> Self::Float;
    /// `a`, hidden from a compiler that would do algebra across it.
    fn opaque(a: Self::Float) -> Self::Float;
    /// `Eq`, `Lt` or `Le`.
    fn compare(op: Binary, a: Self::Float, b: Self::Float) -> Self::Mask;
    /// Whether `a` is NaN.
    fn is_nan(a: Self::Float) -> Self::Mask;
    /// `And` or `Or`.
    fn logic(op: Binary, a: Self::Mask, b: Self::Mask) -> Self::Mask;
    /// The opposite mask.
    fn not(a: Self::Mask) -> Self::Mask;
    /// `if mask { a } else { b }`.
    fn select(mask: Self::Mask, a: Self::Float, b: Self::Float) -> Self::Float;
    /// A float's bits.
    fn to_bits(a: Self::Float) -> Self::Bits;
    /// The float with these bits.
    fn from_bits(a: Self::Bits) -> Self::Float;
    /// `Add`, `Sub`, `And`, `Or` or `Xor`, wrapping.
    fn integer(op: Binary, a: Self::Bits, b: Self::Bits) -> Self::Bits;
    /// `Shl` or `Shr`, by less than the width.
    fn shift(op: Binary, a: Self::Bits, count: u32) -> Self::Bits;
    /// Ends a function with `value`.
    fn always(value: Self::Float) -> Self::Output;
    /// Ends a function with `if needed { slow() } else { fast }`, where `slow` need not run unless
    /// some lane needs it.
    fn rarely(needed: Self::Mask, fast: Self::Float, slow: impl FnOnce() -> Self::Float) -> Self::Output;
}

/// A float, with operators. An `f64` operand stands for a constant.
#[derive(Clone, Copy)]
pub struct Real<P: Primitives>(pub P::Float);

#[derive(Clone, Copy)]
pub(super) struct Bits<P: Primitives>(P::Bits);

#[derive(Clone, Copy)]
pub(super) struct Mask<P: Primitives>(P::Mask);

/// The result of a function that has a slow path. Nothing can be computed from it, so slow paths
/// come last and never nest.
pub(super) struct Branched<P: Primitives>(P::Output);

/// What a definition may return.
pub(super) trait Finish<P: Primitives> {
    fn finish(self) -> P::Output;
}

impl<P: Primitives> Finish<P> for Real<P> {
    #[inline(always)]
    fn finish(self) -> P::Output {
        P::always(self.0)
    }
}

impl<P: Primitives> Finish<P> for Branched<P> {
    #[inline(always)]
    fn finish(self) -> P::Output {
        self.0
    }
}

/// Something that has one value for `f32` and another for `f64`.
#[derive(Clone, Copy)]
pub(super) struct ByWidth<T>(pub T, pub T);

impl<T: Copy> ByWidth<T> {
    #[inline(always)]
    pub(super) const fn get<P: Primitives>(self) -> T {
        if P::DOUBLE { self.1 } else { self.0 }
    }
}

/// Coefficients, the constant term first.
pub(super) type Polynomial = ByWidth<&'static [f64]>;

impl<P: Primitives> From<f64> for Real<P> {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Real(P::constant(value))
    }
}

impl<P: Primitives> From<ByWidth<f64>> for Real<P> {
    #[inline(always)]
    fn from(value: ByWidth<f64>) -> Self {
        value.get::<P>().into()
    }
}

impl<P: Primitives> From<u64> for Bits<P> {
    #[inline(always)]
    fn from(value: u64) -> Self {
        Bits(P::constant_bits(value))
    }
}

macro_rules! operators {
    ($wrapper:ident, $primitive:ident: $($trait:ident $method:ident $op:ident),*) => {$(
        impl<P: Primitives, R: Into<Self>> $trait<R> for $wrapper<P> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: R) -> Self {
                $wrapper(P::$primitive(Binary::$op, self.0, other.into().0))
            }
        }
    )*};
}

operators!(Real, binary: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div);
operators!(Bits, integer: Add add Add, Sub sub Sub, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
operators!(Mask, logic: BitAnd bitand And, BitOr bitor Or);

macro_rules! constant_on_the_left {
    ($($trait:ident $method:ident),*) => {$(
        impl<P: Primitives> $trait<Real<P>> for f64 {
            type Output = Real<P>;
            #[inline(always)]
            fn $method(self, other: Real<P>) -> Real<P> {
                Real::from(self).$method(other)
            }
        }
    )*};
}

constant_on_the_left!(Sub sub, Div div);

impl<P: Primitives> Neg for Real<P> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Real(P::unary(Unary::Neg, self.0))
    }
}

impl<P: Primitives> Not for Mask<P> {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        Mask(P::not(self.0))
    }
}

impl<P: Primitives> Shl<u32> for Bits<P> {
    type Output = Self;
    #[inline(always)]
    fn shl(self, count: u32) -> Self {
        Bits(P::shift(Binary::Shl, self.0, count))
    }
}

impl<P: Primitives> Shr<u32> for Bits<P> {
    type Output = Self;
    #[inline(always)]
    fn shr(self, count: u32) -> Self {
        Bits(P::shift(Binary::Shr, self.0, count))
    }
}

impl<P: Primitives> Bits<P> {
    #[inline(always)]
    pub(super) fn float(self) -> Real<P> {
        Real(P::from_bits(self.0))
    }

    /// The value of an integer below `2^FRACTION_BITS`, less `bias`.
    #[inline(always)]
    pub(super) fn value_less(self, bias: f64) -> Real<P> {
        let unit = two_to(Real::<P>::FRACTION_BITS as i32);
        ((self | Real::from(unit).bits()).float() - (unit + bias)).opaque()
    }
}

impl<P: Primitives> Mask<P> {
    #[inline(always)]
    pub(super) fn select(self, yes: impl Into<Real<P>>, no: impl Into<Real<P>>) -> Real<P> {
        Real(P::select(self.0, yes.into().0, no.into().0))
    }

    /// See [`Primitives::rarely`].
    #[inline(always)]
    pub(super) fn rarely(self, fast: Real<P>, slow: impl FnOnce() -> Real<P>) -> Branched<P> {
        Branched(P::rarely(self.0, fast.0, || slow().0))
    }
}

/// For exponents of normal `f64`s.
#[inline(always)]
pub(super) const fn two_to(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

macro_rules! methods {
    (unary: $($method:ident $op:ident),*) => {$(
        #[inline(always)]
        pub(super) fn $method(self) -> Self {
            Real(P::unary(Unary::$op, self.0))
        }
    )*};
    (compare: $($method:ident $op:ident),*) => {$(
        #[inline(always)]
        pub(super) fn $method(self, other: impl Into<Self>) -> Mask<P> {
            Mask(P::compare(Binary::$op, self.0, other.into().0))
        }
    )*};
}

impl<P: Primitives> Real<P> {
    pub(super) const FRACTION_BITS: u32 = ByWidth(23, 52).get::<P>();
    pub(super) const SIGN_POSITION: u32 = ByWidth(31, 63).get::<P>();
    pub(super) const BIAS: i32 = ByWidth(127, 1023).get::<P>();
    pub(super) const MIN_NORMAL: f64 = two_to(1 - Self::BIAS);
    /// Adding this rounds a small number to an integer, and leaves that integer in the low bits.
    pub(super) const ROUNDER: f64 = 1.5 * two_to(Self::FRACTION_BITS as i32);

    methods!(unary: abs Abs, sqrt Sqrt, floor Floor, trunc Trunc, round Round);
    methods!(compare: eq Eq, lt Lt, le Le);

    one_liners! { #[inline(always)]:
        pub(super) fn gt(self, other: impl Into<Self>) -> Mask<P> = other.into().lt(self);
        pub(super) fn ge(self, other: impl Into<Self>) -> Mask<P> = other.into().le(self);
        pub(super) fn is_nan(self) -> Mask<P> = Mask(P::is_nan(self.0));
        /// `self * factor + term`.
        pub(super) fn fma(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self =
            Real(P::fma(self.0, factor.into().0, term.into().0));
        /// A NaN in `self` stays.
        pub(super) fn at_most(self, limit: impl Into<Self>) -> Self = Real(P::lesser(limit.into().0, self.0));
        /// A NaN in `self` stays.
        pub(super) fn at_least(self, limit: impl Into<Self>) -> Self =
            Real(P::greater(limit.into().0, self.0));
        /// See [`Primitives::opaque`].
        pub(super) fn opaque(self) -> Self = Real(P::opaque(self.0));
        pub(super) fn bits(self) -> Bits<P> = Bits(P::to_bits(self.0));
        /// Negated where the sign bit of `other` is set.
        pub(super) fn times_sign_of(self, other: Self) -> Self =
            (self.bits() ^ (other.bits() & (1u64 << Self::SIGN_POSITION))).float();
        /// With AVX-512, lavapipe's LLVM 15 joins the two steps into one wrong instruction, unless they are kept apart.
        pub(super) fn with_sign_of(self, other: Self) -> Self = self.abs().opaque().times_sign_of(other);
        /// Negated where `integer` is odd.
        pub(super) fn negated_if_odd(self, integer: Bits<P>) -> Self =
            (self.bits() ^ (integer << Self::SIGN_POSITION)).float();
    }

    /// The polynomial at `self`, by Horner's rule.
    #[inline(always)]
    pub(super) fn polynomial(self, coefficients: Polynomial) -> Self {
        let coefficients = coefficients.get::<P>();
        let mut index = coefficients.len() - 1;
        let mut sum = Self::from(coefficients[index]);
        while index > 0 {
            index -= 1;
            sum = sum.fma(self, coefficients[index]);
        }
        sum
    }
}
