//! One element: the set of answers that are right.

use std::fmt;

use fusor::{DType, Element};
use half::{bf16, f16};
use num_complex::Complex;

/// The floats from `low` to `high`, with `-0.0` before `0.0`; or NaN alone.
#[derive(Clone, Copy)]
pub struct Span {
    pub low: f64,
    pub high: f64,
}

impl Span {
    pub const ZEROS: Self = Self { low: -0.0, high: 0.0 };

    pub fn exact(x: f64) -> Self {
        Self { low: x, high: x }
    }

    pub fn is_nan(self) -> bool {
        self.low.is_nan()
    }

    pub fn is_finite(self) -> bool {
        self.low.is_finite() && self.high.is_finite()
    }

    pub fn is_exact(self) -> bool {
        self.is_nan() || self.low.to_bits() == self.high.to_bits()
    }

    /// Whether it is exact but for the sign of zero, which no comparison sees.
    pub fn is_settled(self) -> bool {
        self.is_nan() || self.low == self.high
    }

    pub fn holds_zero(self) -> bool {
        self.low <= 0.0 && 0.0 <= self.high
    }

    pub fn magnitude(self) -> f64 {
        self.low.abs().max(self.high.abs())
    }

    pub fn holds(self, other: Self) -> bool {
        if self.is_nan() || other.is_nan() {
            return self.is_nan() && other.is_nan();
        }
        self.low.total_cmp(&other.low).is_le() && other.high.total_cmp(&self.high).is_le()
    }

    /// The least span that holds both, neither being NaN.
    pub fn hull(self, other: Self) -> Self {
        Self {
            low: std::cmp::min_by(self.low, other.low, f64::total_cmp),
            high: std::cmp::max_by(self.high, other.high, f64::total_cmp),
        }
    }

    /// With both zeros where it has one.
    pub fn either_zero(self) -> Self {
        if self.holds_zero() { self.hull(Self::ZEROS) } else { self }
    }

    /// Moves each finite end outwards by `error` of it.
    pub fn widen(self, error: impl Fn(f64) -> f64) -> Self {
        let moved = |x: f64, sign: f64| if x.is_finite() && error(x) > 0.0 { x + sign * error(x) } else { x };
        Self { low: moved(self.low, -1.0), high: moved(self.high, 1.0) }
    }

    pub fn round(self, dtype: DType) -> Self {
        Self { low: round_to(dtype, self.low), high: round_to(dtype, self.high) }
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.holds(*other) && other.holds(*self)
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_exact() { write!(f, "{:?}", self.low) } else { write!(f, "{:?}", self.low..=self.high) }
    }
}

/// An element of any dtype. A `bool` is the integer 0 or 1.
#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    Int(i128),
    Real(Span),
    Complex(Span, Span),
    /// It hangs on rounding so much that nothing can be said.
    Any,
}

impl Value {
    pub fn real(x: f64) -> Self {
        Self::Real(Span::exact(x))
    }

    pub fn complex(re: f64, im: f64) -> Self {
        Self::Complex(Span::exact(re), Span::exact(im))
    }

    pub fn int(self) -> Option<i128> {
        if let Self::Int(n) = self { Some(n) } else { None }
    }

    pub fn span(self) -> Option<Span> {
        if let Self::Real(span) = self { Some(span) } else { None }
    }

    /// Whether `found` is one of the right answers.
    pub fn admits(self, found: Self) -> bool {
        match (self, found) {
            (Self::Any, _) => true,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Real(a), Self::Real(b)) => a.holds(b),
            (Self::Complex(re, im), Self::Complex(found_re, found_im)) => {
                re.holds(found_re) && im.holds(found_im)
            }
            _ => false,
        }
    }

    /// An exact value as a complex number.
    pub fn to_complex(self) -> Complex<f64> {
        match self {
            Self::Int(n) => Complex::new(n as f64, 0.0),
            Self::Real(x) => Complex::new(x.low, 0.0),
            Self::Complex(re, im) => Complex::new(re.low, im.low),
            Self::Any => Complex::new(f64::NAN, f64::NAN),
        }
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Int(truth.into())
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(n) => write!(f, "{n}"),
            Self::Real(x) => write!(f, "{x:?}"),
            Self::Complex(re, im) => write!(f, "Complex::new({re:?}, {im:?})"),
            Self::Any => write!(f, "anything"),
        }
    }
}

/// An element type, to and from exact [`Value`]s.
pub trait Sample: Element + Copy + PartialEq + fmt::Debug {
    fn to_value(self) -> Value;
    fn from_value(value: Value) -> Self;
}

macro_rules! samples {
    ($($($type:ty),+ => $to:expr, $from:expr;)*) => {$($(
        impl Sample for $type {
            fn to_value(self) -> Value {
                let convert: fn(Self) -> Value = $to;
                convert(self)
            }

            fn from_value(value: Value) -> Self {
                let convert: fn(Value) -> Self = $from;
                convert(value)
            }
        }
    )+)*};
}

samples! {
    bool => Value::from, |value| value == Value::Int(1);
    i8, i16, i32, i64, u8, u16, u32, u64 => |n| Value::Int(n.into()), |value| value.int().unwrap_or(0) as Self;
    f16, bf16 => |x| Value::real(x.to_f64()), |value| Self::from_f64(value.to_complex().re);
    f32 => |x| Value::real(x.into()), |value| value.to_complex().re as f32;
    f64 => Value::real, |value| value.to_complex().re;
    Complex<f32> => |z| Value::complex(z.re.into(), z.im.into()),
        |value| Complex::new(value.to_complex().re as f32, value.to_complex().im as f32);
    Complex<f64> => |z| Value::complex(z.re, z.im), Value::to_complex;
}

/// The least and greatest values of `bool` or an integer type.
pub fn integer_range(dtype: DType) -> (i128, i128) {
    let count = 1 << (8 * dtype.size());
    match dtype {
        DType::Bool => (0, 1),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => (-count / 2, count / 2 - 1),
        _ => (0, count - 1),
    }
}

/// The significant bits of a float or complex type, and the exponent of its largest values.
pub fn format_of(dtype: DType) -> (i32, i32) {
    match dtype {
        DType::F16 => (11, 15),
        DType::BF16 => (8, 127),
        DType::F32 | DType::Complex64 => (24, 127),
        _ => (53, 1023),
    }
}

/// The type that the arithmetic of a float or complex type is done in.
pub fn working_type(dtype: DType) -> DType {
    if format_of(dtype).0 > 24 { DType::F64 } else { DType::F32 }
}

pub fn least_normal(dtype: DType) -> f64 {
    libm::scalbn(1.0, 1 - format_of(dtype).1)
}

/// The largest relative error of one rounding.
pub fn roundoff(dtype: DType) -> f64 {
    libm::scalbn(1.0, -format_of(dtype).0)
}

/// The spacing of `dtype`'s values at `x`.
pub fn ulp(dtype: DType, x: f64) -> f64 {
    let (bits, top) = format_of(dtype);
    libm::scalbn(1.0, libm::ilogb(x).clamp(1 - top, 1023) + 1 - bits)
}

/// The nearest value of `dtype`, ties to even.
pub fn round_to(dtype: DType, x: f64) -> f64 {
    match format_of(dtype) {
        (53, _) => x,
        (24, _) => f64::from(x as f32),
        _ if !x.is_finite() => x,
        (_, top) => {
            let rounded = (x / ulp(dtype, x)).round_ties_even() * ulp(dtype, x);
            if libm::ilogb(rounded) > top { f64::INFINITY.copysign(x) } else { rounded }
        }
    }
}
