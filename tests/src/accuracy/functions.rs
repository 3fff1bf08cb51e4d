//! The maths functions: how fusor computes each, what it should give, and what is promised.

use fusor::{Array, DType, Float, Result};

macro_rules! functions {
    ($($variant:ident $name:literal: |$x:ident, $y:tt| $found:expr, $reference:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Function {
            $($variant,)*
        }

        impl Function {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn is_binary(self) -> bool {
                match self {
                    $(Self::$variant => stringify!($y) != "_",)*
                }
            }

            pub fn apply<T: Float>(self, x: &Array<T>, y: &Array<T>) -> Result<Array<T>> {
                Ok(match self {
                    $(Self::$variant => {
                        let ($x, $y) = (x, y);
                        $found
                    })*
                })
            }

            /// The true value, rounded to `f64`.
            pub fn reference(self, [x, y]: [f64; 2]) -> f64 {
                match self {
                    $(Self::$variant => {
                        let ($x, $y) = (x, y);
                        $reference
                    })*
                }
            }
        }
    };
}

// `pxfm` rounds correctly, but loses the sign of some zeros and overflows early in `lgamma`.
functions! {
    Div "x / y": |x, y| x / y, x / y;
    Rem "x % y": |x, y| x % y, x % y;
    Sqrt "sqrt": |x, _| x.sqrt(), x.sqrt();
    Recip "recip": |x, _| x.recip(), x.recip();
    Cbrt "cbrt": |x, _| x.cbrt(), pxfm::f_cbrt(x);
    Hypot "hypot": |x, y| x.hypot(y)?, pxfm::f_hypot(x, y);
    Pow "pow": |x, y| x.pow(y)?, x.powf(y);
    Cube "powi(3)": |x, _| x.powi(3), x.powf(3.0);
    Power16 "powi(16)": |x, _| x.powi(16), x.powf(16.0);
    Exp "exp": |x, _| x.exp(), pxfm::f_exp(x);
    Exp2 "exp2": |x, _| x.exp2(), pxfm::f_exp2(x);
    ExpM1 "exp_m1": |x, _| x.exp_m1(), pxfm::f_expm1(x);
    Ln "ln": |x, _| x.ln(), pxfm::f_log(x);
    Ln1p "ln_1p": |x, _| x.ln_1p(), pxfm::f_log1p(x);
    Log2 "log2": |x, _| x.log2(), pxfm::f_log2(x);
    Log10 "log10": |x, _| x.log10(), pxfm::f_log10(x);
    Sin "sin": |x, _| x.sin(), pxfm::f_sin(x);
    Cos "cos": |x, _| x.cos(), pxfm::f_cos(x);
    Tan "tan": |x, _| x.tan(), pxfm::f_tan(x);
    Asin "asin": |x, _| x.asin(), pxfm::f_asin(x);
    Acos "acos": |x, _| x.acos(), pxfm::f_acos(x);
    Atan "atan": |x, _| x.atan(), pxfm::f_atan(x);
    Atan2 "atan2": |x, y| x.atan2(y)?, pxfm::f_atan2(x, y).copysign(x);
    Sinh "sinh": |x, _| x.sinh(), pxfm::f_sinh(x).copysign(x);
    Cosh "cosh": |x, _| x.cosh(), pxfm::f_cosh(x);
    Tanh "tanh": |x, _| x.tanh(), pxfm::f_tanh(x);
    Asinh "asinh": |x, _| x.asinh(), pxfm::f_asinh(x);
    Acosh "acosh": |x, _| x.acosh(), pxfm::f_acosh(x);
    Atanh "atanh": |x, _| x.atanh(), pxfm::f_atanh(x);
    Sigmoid "sigmoid": |x, _| x.sigmoid(), sigmoid(x);
    Erf "erf": |x, _| x.erf(), pxfm::f_erf(x);
    Erfc "erfc": |x, _| x.erfc(), pxfm::f_erfc(x);
    Gamma "gamma": |x, _| x.gamma(), gamma(x);
    LnGamma "ln_gamma": |x, _| x.ln_gamma(), ln_gamma(x);
}

/// The sum and the quotient are compensated, which leaves the rounding of the exponential.
fn sigmoid(x: f64) -> f64 {
    let small = pxfm::f_exp(-x.abs());
    let (numerator, sum) = (if x < 0.0 { small } else { 1.0 }, 1.0 + small);
    let quotient = numerator / sum;
    quotient + ((-quotient).mul_add(sum, numerator) - quotient * (1.0 - sum + small)) / sum
}

fn gamma(x: f64) -> f64 {
    if x <= 0.0 { pxfm::f_tgamma(x).copysign(pxfm::f_sinpi(x)) } else { pxfm::f_tgamma(x) }
}

fn ln_gamma(x: f64) -> f64 {
    if x > 1e300 && x.is_finite() { x.mul_add(pxfm::f_log(x), -x) } else { pxfm::f_lgamma(x) }
}

impl Function {
    /// The error that docs/accuracy.md promises, in ulp.
    pub fn bound(self, dtype: DType, ieee: bool) -> f64 {
        match self {
            Self::Cube => 3.0,
            Self::Power16 => 16.0,
            Self::Rem => 0.5,
            // A 16-bit result is an `f32` one, rounded.
            _ if dtype.size() == 2 => 0.501,
            Self::Div | Self::Sqrt | Self::Recip if ieee => 0.5,
            _ => 4.0,
        }
    }
}
