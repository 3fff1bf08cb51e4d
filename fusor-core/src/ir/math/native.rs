//! The functions on the host's own `f32` and `f64`.

use std::marker::PhantomData;

use super::primitives::{Finish, Primitives, Real};
use super::{Fma, definitions, function, function2};
use crate::ir::{Binary, MathFn, MathFn2, Unary, with_functions, with_functions2};

/// `f32` or `f64`.
pub trait Native: Copy {
    /// `function(x)`.
    fn function(function: MathFn, x: Self) -> Self;

    /// `function(x, y)`.
    fn function2(function: MathFn2, x: Self, y: Self) -> Self;

    /// `out[i] = function(x[i])`, for slices of one length that stay in cache.
    ///
    /// This inlines a loop for every function, to be vectorised with the caller's target features,
    /// which should include FMA. Call it from one place for each instruction set.
    fn map(function: MathFn, x: &[Self], out: &mut [Self]);

    /// `out[i] = function(x[i], y[i])`, as [`Native::map`].
    fn map2(function: MathFn2, x: &[Self], y: &[Self], out: &mut [Self]);
}

/// One lane. Its output says whether the slow path was needed, which it takes only when `WHOLE`:
/// without that branch a loop vectorises.
#[derive(Clone, Copy)]
struct Lane<T, const WHOLE: bool>(PhantomData<T>);

macro_rules! loops {
    ($(#[$doc:meta])* MathFn: $($variant:ident => $definition:ident,)*) => {
        #[inline(always)]
        fn map(function: MathFn, x: &[Self], out: &mut [Self]) {
            let x = &x[..out.len()];
            let mut unfinished = false;
            match function {
                $(MathFn::$variant => for i in 0..out.len() {
                    let (value, needed) = definitions::$definition::<Lane<Self, false>>(Real(x[i])).finish();
                    out[i] = if needed { Self::NAN } else { value };
                    unfinished |= needed;
                })*
            }
            if unfinished {
                for i in 0..out.len() {
                    if out[i].is_nan() && !x[i].is_nan() {
                        out[i] = Self::function(function, x[i]);
                    }
                }
            }
        }
    };
    ($(#[$doc:meta])* MathFn2: $($variant:ident => $definition:ident,)*) => {
        #[inline(always)]
        fn map2(function: MathFn2, x: &[Self], y: &[Self], out: &mut [Self]) {
            let (x, y) = (&x[..out.len()], &y[..out.len()]);
            let mut unfinished = false;
            match function {
                $(MathFn2::$variant => for i in 0..out.len() {
                    let (value, needed) =
                        definitions::$definition::<Lane<Self, false>>(Real(x[i]), Real(y[i])).finish();
                    out[i] = if needed { Self::NAN } else { value };
                    unfinished |= needed;
                })*
            }
            if unfinished {
                for i in 0..out.len() {
                    if out[i].is_nan() {
                        out[i] = Self::function2(function, x[i], y[i]);
                    }
                }
            }
        }
    };
}

macro_rules! native {
    ($float:ident, $bits:ident) => {
        impl Native for $float {
            fn function(which: MathFn, x: Self) -> Self {
                function::<Lane<Self, true>>(which, Real(x)).0
            }

            fn function2(which: MathFn2, x: Self, y: Self) -> Self {
                function2::<Lane<Self, true>>(which, Real(x), Real(y)).0
            }

            with_functions!(loops);
            with_functions2!(loops);
        }

        impl<const WHOLE: bool> Primitives for Lane<$float, WHOLE> {
            type Float = $float;
            type Bits = $bits;
            type Mask = bool;
            type Output = ($float, bool);
            const DOUBLE: bool = $bits::BITS == 64;

            one_liners! { #[inline(always)]:
                fn ieee() -> bool = true;
                fn constant(value: f64) -> $float = value as $float;
                fn constant_bits(value: u64) -> $bits = value as $bits;
                fn fma(a: $float, b: $float, c: $float) -> $float = a.fma(b, c);
                fn lesser(a: $float, b: $float) -> $float = if a < b { a } else { b };
                fn greater(a: $float, b: $float) -> $float = if a > b { a } else { b };
                fn opaque(a: $float) -> $float = a;
                fn is_nan(a: $float) -> bool = a.is_nan();
                fn not(a: bool) -> bool = !a;
                fn select(mask: bool, a: $float, b: $float) -> $float =
                    std::hint::select_unpredictable(mask, a, b);
                fn to_bits(a: $float) -> $bits = a.to_bits();
                fn from_bits(a: $bits) -> $float = $float::from_bits(a);
                fn always(value: $float) -> Self::Output = (value, false);
                fn rarely(needed: bool, fast: $float, slow: impl FnOnce() -> $float) -> Self::Output =
                    (if WHOLE && needed { slow() } else { fast }, needed);
            }

            #[inline(always)]
            fn unary(op: Unary, a: $float) -> $float {
                match op {
                    Unary::Neg => -a,
                    Unary::Abs => a.abs(),
                    Unary::Sqrt => a.sqrt(),
                    Unary::Floor => a.floor(),
                    Unary::Trunc => a.trunc(),
                    _ => a.round_ties_even(),
                }
            }

            #[inline(always)]
            fn binary(op: Binary, a: $float, b: $float) -> $float {
                match op {
                    Binary::Add => a + b,
                    Binary::Sub => a - b,
                    Binary::Mul => a * b,
                    _ => a / b,
                }
            }

            #[inline(always)]
            fn compare(op: Binary, a: $float, b: $float) -> bool {
                match op {
                    Binary::Eq => a == b,
                    Binary::Lt => a < b,
                    _ => a <= b,
                }
            }

            #[inline(always)]
            fn logic(op: Binary, a: bool, b: bool) -> bool {
                match op {
                    Binary::And => a & b,
                    _ => a | b,
                }
            }

            #[inline(always)]
            fn integer(op: Binary, a: $bits, b: $bits) -> $bits {
                match op {
                    Binary::Add => a.wrapping_add(b),
                    Binary::Sub => a.wrapping_sub(b),
                    Binary::And => a & b,
                    Binary::Or => a | b,
                    _ => a ^ b,
                }
            }

            #[inline(always)]
            fn shift(op: Binary, a: $bits, count: u32) -> $bits {
                match op {
                    Binary::Shl => a.wrapping_shl(count),
                    _ => a.wrapping_shr(count),
                }
            }
        }
    };
}

native!(f32, u32);
native!(f64, u64);
