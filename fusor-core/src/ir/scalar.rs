//! The elementwise and reducing operations.
//!
//! Every backend gives them the meaning written here. Floats follow IEEE 754 with no contraction,
//! and integers wrap.

use crate::ir::RegisterType;

/// An operation of one operand that every backend implements itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Numbers. Flips a float's sign bit.
    Neg,
    /// Numbers. Clears a float's sign bit; the least signed integer stays as it is.
    Abs,
    /// `Bool` and integers.
    Not,
    /// Floats, correctly rounded.
    Sqrt,
    /// Floats.
    Floor,
    /// Floats.
    Ceil,
    /// Floats.
    Trunc,
    /// Floats; ties go to even.
    Round,
    /// Floats, to `Bool`.
    IsNan,
    /// Rust's `as` between any two types; to `Bool` it is `!= 0`, which NaN is.
    Cast(RegisterType),
    /// The same bits as another type of the same size. Never from or to `Bool`.
    Bitcast(RegisterType),
    /// `U32` holding the bits of an `f16`, to `F32`.
    FromHalf,
    /// `F32` to the bits of the nearest `f16`, ties to even, in a `U32`.
    ToHalf,
}

/// An operation of two operands of one type that every backend implements itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// Numbers.
    Add,
    /// Numbers.
    Sub,
    /// Numbers.
    Mul,
    /// `U32`: the upper half of the 64-bit product.
    MulHigh,
    /// Numbers. Integers truncate; `x / 0` is 0 and `MIN / -1` is `MIN`.
    Div,
    /// Integers, with the sign of the dividend; `x % 0` and `MIN % -1` are 0.
    Rem,
    /// Numbers. NaN propagates; of two equal operands (`0.0` and `-0.0`) either may be returned.
    Min,
    /// As `Min`.
    Max,
    /// `Bool` and integers.
    And,
    /// `Bool` and integers.
    Or,
    /// `Bool` and integers.
    Xor,
    /// Integers. The count is read as unsigned, and the width or more gives 0.
    Shl,
    /// Integers, arithmetic when signed. The width or more gives 0, or -1 for a negative.
    Shr,
    /// Numbers, to `Bool`.
    Eq,
    /// Numbers, to `Bool`; true when either is NaN.
    Ne,
    /// Numbers, to `Bool`.
    Lt,
    /// Numbers, to `Bool`.
    Le,
}

impl Binary {
    /// Whether the result is `Bool` whatever the operands.
    pub const fn compares(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le)
    }
}

/// Hands `$then` each [`MathFn`] with its definition in [`crate::ir::math`].
#[macro_export]
macro_rules! with_functions {
    ($then:ident) => {
        $then! {
            /// C's function of that name, for `F32` or `F64`, which [`crate::ir::math`] writes once in terms of
            /// simpler operations. A backend may use its own where that is within 4 ulp and agrees on
            /// special values. `Exponent` is `logb`, but 0 for zero and infinity, and `Significand`
            /// is `x / 2^exponent`.
            MathFn:
            Exp => exp,
            Exp2 => exp2,
            ExpM1 => exp_m1,
            Ln => ln,
            Ln1p => ln_1p,
            Log2 => log2,
            Log10 => log10,
            Cbrt => cbrt,
            Sin => sin,
            Cos => cos,
            Tan => tan,
            Asin => asin,
            Acos => acos,
            Atan => atan,
            Sinh => sinh,
            Cosh => cosh,
            Tanh => tanh,
            Asinh => asinh,
            Acosh => acosh,
            Atanh => atanh,
            Erf => erf,
            Erfc => erfc,
            Gamma => gamma,
            LnGamma => ln_gamma,
            Exponent => exponent,
            Significand => significand,
        }
    };
}

/// Hands `$then` each [`MathFn2`] with its definition in [`crate::ir::math`].
#[macro_export]
macro_rules! with_functions2 {
    ($then:ident) => {
        $then! {
            /// As [`MathFn`], of two operands. `Fmod` is exact, and `Ldexp` rounds its exponent.
            MathFn2:
            Pow => pow,
            Atan2 => atan2,
            Hypot => hypot,
            Fmod => fmod,
            Ldexp => ldexp,
        }
    };
}

pub use {with_functions, with_functions2};

macro_rules! declare {
    ($(#[$doc:meta])* $name:ident: $($variant:ident => $definition:ident,)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs)]
        pub enum $name {
            $($variant,)*
        }

        impl $name {
            /// Every function, in the order of the discriminants.
            pub const ALL: &'static [Self] = &[$(Self::$variant,)*];

            /// The name in snake case.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($definition),)*
                }
            }
        }
    };
}

with_functions!(declare);
with_functions2!(declare);

/// How many values become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// Floats add in a tree with short serial runs, whose shape depends on the extents alone.
    Sum,
    /// The product.
    Prod,
    /// NaN propagates.
    Min,
    /// NaN propagates.
    Max,
    /// The row-major position, a `U32`, of the first NaN, or else of the first least value.
    ArgMin,
    /// As `ArgMin`, of the greatest.
    ArgMax,
}

impl Reduction {
    /// Whether the result is a position.
    pub const fn is_position(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }
}
