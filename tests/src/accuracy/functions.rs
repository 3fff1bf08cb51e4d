//! The maths functions: how fusor computes each, what it should give, and what is promised.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI, LN_2, SQRT_2, TAU};

use fusor::{Array, DType, Float, Result, special};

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
    J0 "j0": |x, _| special::j0(x), pxfm::f_j0(x);
    J1 "j1": |x, _| special::j1(x), pxfm::f_j1(x);
    Y0 "y0": |x, _| special::y0(x), pxfm::f_y0(x);
    Y1 "y1": |x, _| special::y1(x), pxfm::f_y1(x);
    I0 "i0": |x, _| special::i0(x), pxfm::f_i0(x);
    I1 "i1": |x, _| special::i1(x), pxfm::f_i1(x);
    Digamma "digamma": |x, _| special::digamma(x), digamma(x);
    Erfinv "erfinv": |x, _| special::erfinv(x), pxfm::f_erfinv(x);
    Ndtr "ndtr": |x, _| special::ndtr(x), ndtr(x);
    Ndtri "ndtri": |x, _| special::ndtri(x), ndtri(x);
    Sinc "sinc": |x, _| special::sinc(x), pxfm::f_sincpi(x);
    LogAddExp "logaddexp": |x, y| special::logaddexp(x, y)?, logaddexp(x, y);
    XLogY "xlogy": |x, y| special::xlogy(x, y)?, if x == 0.0 && !y.is_nan() { 0.0 } else { x * pxfm::f_log(y) };
}

fn digamma(x: f64) -> f64 {
    match x {
        0.0 => -x.recip(),
        1e30.. => pxfm::f_log(x),
        _ => pxfm::f_digamma(x),
    }
}

/// The rounding of the operand is taken back along the slope.
fn ndtr(x: f64) -> f64 {
    const REST_OF_ROOT: f64 = -4.833646656726457e-17;
    let z = -x * FRAC_1_SQRT_2;
    let lost = if x.abs() < 40.0 { (-x).mul_add(FRAC_1_SQRT_2, -z) - x * REST_OF_ROOT } else { 0.0 };
    0.5 * (pxfm::f_erfc(z) - FRAC_2_SQRT_PI * pxfm::f_exp(-z * z) * lost)
}

/// In the lower tail, `pxfm` is only a start for Newton's method: on `ndtr`, and far out on its asymptotic series.
fn ndtri(p: f64) -> f64 {
    let step = |x: f64, _| {
        if p > 1e-30 {
            return x - (ndtr(x) - p) * TAU.sqrt() * pxfm::f_exp(0.5 * x * x);
        }
        let series = (1..20).rev().fold(1.0, |sum, k| 1.0 - f64::from(2 * k - 1) / (x * x) * sum);
        x + ((-0.5 * x).mul_add(x, -pxfm::f_log(p)) + pxfm::f_log(series / -x / TAU.sqrt())) / x
    };
    (0..if p > 0.0 && p < 0.01 { 4 } else { 0 }).fold(-pxfm::f_erfcinv(2.0 * p) * SQRT_2, step)
}

fn logaddexp(x: f64, y: f64) -> f64 {
    if x == y { x + LN_2 } else { x.max(y) + pxfm::f_log1p(pxfm::f_exp(-(x - y).abs())) }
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
            _ if self.is_formula() => 16.0,
            _ => 4.0,
        }
    }

    /// Whether it is one of `special`, whose zeros have either sign.
    pub fn is_formula(self) -> bool {
        self as usize >= Self::J0 as usize
    }

    /// Near a zero that no float is at, the error counts in ulps of this size.
    pub fn least_size(self, x: f64) -> f64 {
        match self {
            Self::LnGamma if x < 0.0 => 1.0,
            Self::Digamma => (-x).ln().max(1.0),
            Self::LogAddExp => 1.0,
            Self::J0 | Self::J1 | Self::Y0 | Self::Y1 if x.abs() > 0.5 => (FRAC_2_PI / x.abs()).sqrt(),
            _ => 0.0,
        }
    }
}
