//! Arithmetic on spans of real floats.

use fusor::DType;

use super::Arithmetic;
use super::op::{Binary, Unary};
use super::value::{Span, Value, least_normal, round_to, ulp, working_type};

/// The promised error of a function that is not correctly rounded.
const FUNCTION_ULP: f64 = 4.0;
/// WGSL's bound for division, and what its square root inherits.
const RELAXED_ULP: f64 = 3.0;

/// How one float type's arithmetic behaves on one device.
#[derive(Clone, Copy)]
pub struct Floats {
    pub dtype: DType,
    pub arithmetic: Arithmetic,
}

/// The ends of a span, and the zeros within it. A function that is monotonic on each side of zero
/// has its extremes at these.
fn landmarks(span: Span) -> impl Iterator<Item = f64> + Clone {
    let count = match (span.is_exact(), span.holds(Span::ZEROS)) {
        (true, _) => 1,
        (false, false) => 2,
        (false, true) => 4,
    };
    [span.low, span.high, -0.0, 0.0].into_iter().take(count)
}

/// The span of some results, unless only some are NaN.
fn hull(results: impl Iterator<Item = f64>) -> Option<Span> {
    let mut results = results.map(Span::exact);
    let first = results.next()?;
    results.try_fold(first, |all, next| match (all.is_nan(), next.is_nan()) {
        (true, true) => Some(all),
        (false, false) => Some(all.hull(next)),
        _ => None,
    })
}

fn image(a: Span, f: impl Fn(f64) -> f64) -> Option<Span> {
    hull(landmarks(a).map(f))
}

pub fn image2(a: Span, b: Span, f: impl Fn(f64, f64) -> f64) -> Option<Span> {
    if a.is_exact() && b.is_exact() {
        return Some(Span::exact(f(a.low, b.low)));
    }
    hull(landmarks(a).flat_map(|x| landmarks(b).map(move |y| (x, y))).map(|(x, y)| f(x, y)))
}

/// What a function that is monotonic on each side of zero makes of all of `a`, if it is one integer.
pub fn settle(a: Span, f: impl Fn(f64) -> i128) -> Value {
    let first = f(a.low);
    if landmarks(a).all(|x| f(x) == first) { Value::Int(first) } else { Value::Any }
}

/// NumPy's `divmod`.
fn floor_div_mod(dtype: DType, a: f64, b: f64) -> (f64, f64) {
    let round = |x| round_to(working_type(dtype), x);
    if b == 0.0 {
        return (a / b, f64::NAN);
    }
    let mut remainder = a % b;
    let mut quotient = round(round(a - remainder) / b);
    if remainder == 0.0 {
        remainder = 0_f64.copysign(b);
    } else if (b < 0.0) != (remainder < 0.0) {
        (remainder, quotient) = (round(remainder + b), round(quotient - 1.0));
    }
    let floor = quotient.floor() + f64::from(quotient - quotient.floor() > 0.5);
    (if quotient == 0.0 { 0_f64.copysign(a / b) } else { floor }, remainder)
}

impl Floats {
    fn is_relaxed(self) -> bool {
        self.arithmetic == Arithmetic::Relaxed
    }

    /// What the device may take `a` for.
    pub fn seen(self, a: Span) -> Span {
        let least = least_normal(working_type(self.dtype));
        if self.is_relaxed() && a.low < least && -least < a.high { a.hull(Span::ZEROS) } else { a }
    }

    /// The right answers, when the true ones are `truth` and may be missed by `ulps`.
    fn rounded(self, truth: Option<Span>, ulps: f64) -> Value {
        let working = working_type(self.dtype);
        // The reference is itself computed in `f64`.
        let ulps = if ulps > 0.0 && working == DType::F64 { ulps + 1.0 } else { ulps };
        truth.map_or(Value::Any, |truth| {
            let widened = if ulps > 0.0 { truth.widen(|x| ulps * ulp(working, x)) } else { truth };
            Value::Real(self.seen(widened.round(working)).round(self.dtype))
        })
    }

    /// As [`Self::rounded`], for an operation that IEEE 754 rounds correctly.
    fn basic(self, truth: Option<Span>) -> Value {
        self.rounded(truth, if self.is_relaxed() { RELAXED_ULP } else { 0.0 })
    }

    /// A sum or product. A relaxed device may keep it unrounded, or group it with its neighbours,
    /// which costs a rounding of `terms`; that cannot show among small whole numbers.
    fn regroupable(self, truth: Option<Span>, a: Span, b: Span, terms: f64) -> Value {
        let is_whole = |x: Span| x.is_settled() && x.low.fract() == 0.0 && x.low.abs() <= 1024.0;
        if !self.is_relaxed() || (is_whole(a) && is_whole(b)) {
            return self.rounded(truth, 0.0);
        }
        let working = working_type(self.dtype);
        self.rounded(truth.map(|truth| truth.widen(|_| ulp(working, terms))), 1.0)
    }

    pub fn unary(self, op: Unary, a: Span) -> Option<Value> {
        let a = self.seen(a);
        let exact = |f: fn(f64) -> f64| self.rounded(image(a, f), 0.0);
        let function = |f: fn(f64) -> f64| self.rounded(image(a, f), FUNCTION_ULP);
        let erratic = |f, ulps| self.rounded(image(a, f).filter(|_| a.is_exact()), ulps);
        let wave = |f: fn(f64) -> f64| {
            let width = if a.is_exact() { 0.0 } else { a.high - a.low };
            self.rounded(image(a, f).filter(|_| width < 1.0).map(|y| y.widen(|_| width)), FUNCTION_ULP)
        };
        Some(match op {
            Unary::Neg => exact(|x| -x),
            Unary::Abs => exact(f64::abs),
            Unary::Signum => {
                self.rounded(image(a, |x| if x == 0.0 { x } else { x.signum() }).map(Span::either_zero), 0.0)
            }
            Unary::Floor => exact(f64::floor),
            Unary::Ceil => exact(f64::ceil),
            Unary::Trunc => exact(f64::trunc),
            Unary::Round => exact(f64::round_ties_even),
            Unary::Fract => {
                let has_no_jump = a.is_nan() || a.low.trunc() == a.high.trunc();
                self.rounded(image(a, |x| x - x.trunc()).filter(|_| has_no_jump), 0.0)
            }
            Unary::Square => self.binary(Binary::Mul, a, a)?,
            Unary::Sqrt => self.basic(image(a, f64::sqrt)),
            Unary::Recip => self.basic(image(a, f64::recip)),
            Unary::IsNan => a.is_nan().into(),
            Unary::IsFinite => settle(a, |x| x.is_finite().into()),
            Unary::IsInfinite => settle(a, |x| x.is_infinite().into()),
            Unary::Exp => function(f64::exp),
            Unary::Exp2 => function(f64::exp2),
            Unary::ExpM1 => function(f64::exp_m1),
            Unary::Ln => function(f64::ln),
            Unary::Ln1p => function(f64::ln_1p),
            Unary::Log2 => function(f64::log2),
            Unary::Log10 => function(f64::log10),
            Unary::Cbrt => function(f64::cbrt),
            Unary::Sin => wave(f64::sin),
            Unary::Cos => wave(f64::cos),
            Unary::Tan => erratic(f64::tan as fn(f64) -> f64, FUNCTION_ULP),
            Unary::Asin => function(f64::asin),
            Unary::Acos => function(f64::acos),
            Unary::Atan => function(f64::atan),
            Unary::Sinh => function(f64::sinh),
            Unary::Cosh => function(f64::cosh),
            Unary::Tanh => function(f64::tanh),
            Unary::Asinh => function(libm::asinh),
            Unary::Acosh => function(|x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
            Unary::Atanh => function(libm::atanh),
            Unary::Erf => function(libm::erf),
            Unary::Sigmoid => {
                function(|x| if x < 0.0 { x.exp() / (1.0 + x.exp()) } else { 1.0 / (1.0 + (-x).exp()) })
            }
            // The documented exceptions, at OpenCL's bounds.
            Unary::Erfc => self.rounded(image(a, libm::erfc), 16.0),
            Unary::Gamma => erratic(libm::tgamma, 16.0),
            // Near its zeros the error is absolute.
            Unary::LnGamma => {
                let truth = image(a, libm::lgamma).filter(|_| a.is_exact());
                self.rounded(truth.map(|y| y.widen(|_| 16.0 * ulp(working_type(self.dtype), 1.0))), 16.0)
            }
            Unary::Real | Unary::Conj => exact(|x| x),
            Unary::Imag => Value::real(0.0),
            Unary::Angle => self.binary(Binary::Atan2, Span::exact(0.0), a)?,
            Unary::ToDegrees => function(f64::to_degrees),
            Unary::ToRadians => function(f64::to_radians),
            Unary::IsSignNegative if a.is_nan() => Value::Any,
            Unary::IsSignNegative => settle(a, |x| x.is_sign_negative().into()),
            Unary::Not => return None,
        })
    }

    pub fn binary(self, op: Binary, a: Span, b: Span) -> Option<Value> {
        let (a, b) = (self.seen(a), self.seen(b));
        if op.compares() {
            let apart = a.high < b.low || b.high < a.low || a.is_nan() || b.is_nan();
            let decided = apart || (a.is_settled() && b.is_settled());
            return Some(if decided { op.compare(a.low, b.low)?.into() } else { Value::Any });
        }
        let terms = a.magnitude() + b.magnitude();
        let erratic =
            |f: &dyn Fn(f64, f64) -> f64| image2(a, b, f).filter(|_| a.is_settled() && b.is_settled());
        let extreme = |f: fn(f64, f64) -> f64| {
            let truth = image2(a, b, |x, y| if x.is_nan() || y.is_nan() { f64::NAN } else { f(x, y) });
            let tie = a.holds_zero() && b.holds_zero();
            self.rounded(truth.map(|y| if tie { y.either_zero() } else { y }), 0.0)
        };
        Some(match op {
            Binary::Add => self.regroupable(image2(a, b, |x, y| x + y), a, b, terms),
            Binary::Sub => self.regroupable(image2(a, b, |x, y| x - y), a, b, terms),
            Binary::Mul => self.regroupable(image2(a, b, |x, y| x * y), a, b, 0.0),
            Binary::Div => self.basic(image2(a, b, |x, y| x / y)),
            Binary::Rem => self.rounded(erratic(&|x, y| x % y), 0.0),
            Binary::FloorDiv => self.basic(erratic(&|x, y| floor_div_mod(self.dtype, x, y).0)),
            Binary::FloorMod => self.basic(erratic(&|x, y| floor_div_mod(self.dtype, x, y).1)),
            Binary::Minimum => extreme(f64::min),
            Binary::Maximum => extreme(f64::max),
            Binary::Pow if a.low > 0.0 => self.rounded(image2(a, b, f64::powf), FUNCTION_ULP),
            Binary::Pow => self.rounded(erratic(&f64::powf), FUNCTION_ULP),
            Binary::Atan2 => self.rounded(image2(a, b, f64::atan2), FUNCTION_ULP),
            // The sign of a NaN is not promised.
            Binary::Copysign => self.rounded(image2(a, b, f64::copysign).filter(|_| !b.is_nan()), 0.0),
            Binary::Hypot => self.rounded(image2(a, b, f64::hypot), FUNCTION_ULP),
            _ => return None,
        })
    }

    /// By repeated multiplication, each rounded, which may leave the range on the way.
    pub fn powi(self, a: Span, n: i32) -> Value {
        let a = self.seen(a);
        let stays_normal = |x: f64| {
            let power = x.abs().powf(f64::from(n.abs()));
            x == 0.0 || !x.is_finite() || (power.min(1.0 / power) >= 2.0 * least_normal(self.dtype))
        };
        let truth = image(a, |x| x.powf(n.into())).filter(|_| landmarks(a).all(stays_normal));
        self.rounded(truth.map(|y| y.widen(|y| f64::from(n.abs()) * ulp(self.dtype, y))), RELAXED_ULP)
    }

    pub fn mul_add(self, a: Span, b: Span, c: Span) -> Value {
        if self.is_relaxed() || !(a.is_exact() && b.is_exact() && c.is_exact()) {
            let unfused = Self { dtype: working_type(self.dtype), arithmetic: Arithmetic::Relaxed };
            let product = unfused.binary(Binary::Mul, a, b).and_then(Value::span).filter(|x| x.is_finite());
            let sum = product.and_then(|product| unfused.binary(Binary::Add, product, c)?.span());
            return self.rounded(sum, 0.0);
        }
        let fused = match working_type(self.dtype) {
            DType::F32 => (a.low as f32).mul_add(b.low as f32, c.low as f32).into(),
            _ => a.low.mul_add(b.low, c.low),
        };
        self.rounded(Some(Span::exact(fused)), 0.0)
    }

    /// `a`, of any float type, as this one. An `f64` may reach 16 bits through `f32`.
    pub fn convert(self, a: Span) -> Span {
        let through = self.seen(a.round(working_type(self.dtype))).round(self.dtype);
        if a.is_nan() { a } else { through.hull(a.round(self.dtype)) }
    }
}
