//! The functions against correctly rounded `f64` ones, in each of their forms.
//!
//! `FUSOR_SAMPLES` sets the number of operands, for a longer search.

use std::fmt::Debug;

use super::{Arithmetic, MathSteps, Native, Step, expand, expand2};
use crate::ir::{Binary, MathFn, MathFn2, RegisterType, Unary};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Which {
    One(MathFn),
    Two(MathFn2),
}

impl Which {
    fn all() -> impl Iterator<Item = Self> {
        MathFn::ALL.iter().map(|&f| Self::One(f)).chain(MathFn2::ALL.iter().map(|&f| Self::Two(f)))
    }

    fn expanded(self, ty: RegisterType, arithmetic: Arithmetic) -> &'static MathSteps {
        match self {
            Self::One(f) => expand(f, ty, arithmetic),
            Self::Two(f) => expand2(f, ty, arithmetic),
        }
    }

    fn scalar<T: Native>(self, [x, y]: [T; 2]) -> T {
        match self {
            Self::One(f) => T::function(f, x),
            Self::Two(f) => T::function2(f, x, y),
        }
    }

    /// `pxfm` loses the sign of some zeros and overflows early in `lgamma`, which is made good here.
    fn reference(self, [x, y]: [f64; 2]) -> f64 {
        use MathFn::*;
        match self {
            Self::One(Exp) => pxfm::f_exp(x),
            Self::One(Exp2) => pxfm::f_exp2(x),
            Self::One(ExpM1) => pxfm::f_expm1(x),
            Self::One(Ln) => pxfm::f_log(x),
            Self::One(Ln1p) => pxfm::f_log1p(x),
            Self::One(Log2) => pxfm::f_log2(x),
            Self::One(Log10) => pxfm::f_log10(x),
            Self::One(Cbrt) => pxfm::f_cbrt(x),
            Self::One(Sin) => pxfm::f_sin(x),
            Self::One(Cos) => pxfm::f_cos(x),
            Self::One(Tan) => pxfm::f_tan(x),
            Self::One(Asin) => pxfm::f_asin(x),
            Self::One(Acos) => pxfm::f_acos(x),
            Self::One(Atan) => pxfm::f_atan(x),
            Self::One(Sinh) => pxfm::f_sinh(x).copysign(x),
            Self::One(Cosh) => pxfm::f_cosh(x),
            Self::One(Tanh) => pxfm::f_tanh(x),
            Self::One(Asinh) => pxfm::f_asinh(x),
            Self::One(Acosh) => pxfm::f_acosh(x),
            Self::One(Atanh) => pxfm::f_atanh(x),
            Self::One(Erf) => pxfm::f_erf(x),
            Self::One(Erfc) => pxfm::f_erfc(x),
            Self::One(Gamma) if x <= 0.0 => pxfm::f_tgamma(x).copysign(pxfm::f_sinpi(x)),
            Self::One(Gamma) => pxfm::f_tgamma(x),
            Self::One(LnGamma) if x > 1e300 && x.is_finite() => x.mul_add(pxfm::f_log(x), -x),
            Self::One(LnGamma) => pxfm::f_lgamma(x),
            Self::One(Exponent) if x == 0.0 || x.is_infinite() => 0.0,
            Self::One(Exponent) => {
                let guess = pxfm::f_log2(x.abs()).floor();
                guess - f64::from(pxfm::f_exp2(guess) > x.abs())
            }
            Self::One(Significand) => {
                Self::Two(MathFn2::Ldexp).reference([x, -Self::One(Exponent).reference([x, y])])
            }
            Self::Two(MathFn2::Ldexp) => {
                let n = y.clamp(-2200.0, 2200.0).round_ties_even();
                (0..4).fold(x, |x, part| x * pxfm::f_exp2(((n + f64::from(part)) / 4.0).floor()))
            }
            Self::Two(MathFn2::Pow) => x.powf(y),
            Self::Two(MathFn2::Atan2) => pxfm::f_atan2(x, y).copysign(x),
            Self::Two(MathFn2::Hypot) => pxfm::f_hypot(x, y),
            Self::Two(MathFn2::Fmod) => x % y,
        }
    }
}

trait Float: Native + Debug + Into<f64> {
    const TY: RegisterType;
    const PRECISION: i32;
    const LIMITS: [f64; 3];
    fn nearest(value: f64) -> Self;
    fn of_bits(bits: u64) -> Self;
    /// Runs the steps. Loose ones get an unfused `fma`, and a division and root that round twice.
    fn run(listed: &MathSteps, machine: Machine, operands: [Self; 2]) -> Self;
}

/// The arithmetic that the steps run on.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Machine {
    Ieee,
    Loose,
    /// Loose, and it reads a subnormal number as zero.
    Flushing,
}

macro_rules! float {
    ($float:ident, $bits:ident, $ty:expr) => {
        impl Float for $float {
            const TY: RegisterType = $ty;
            const PRECISION: i32 = $float::MANTISSA_DIGITS as i32;
            const LIMITS: [f64; 3] =
                [$float::from_bits(1) as f64, $float::MIN_POSITIVE as f64, $float::MAX as f64];

            fn nearest(value: f64) -> Self {
                value as Self
            }

            fn of_bits(bits: u64) -> Self {
                Self::from_bits(bits as $bits)
            }

            fn run(listed: &MathSteps, machine: Machine, operands: [Self; 2]) -> Self {
                let loose = machine != Machine::Ieee;
                let mut values: Vec<$bits> = Vec::with_capacity(listed.steps.len());
                for &(step, ty) in &listed.steps {
                    if listed.slow.is_some_and(|slow| values.len() == slow.start && values[slow.needed] == 0)
                    {
                        return Self::from_bits(values[listed.result]);
                    }
                    let float = |id: usize| match Self::from_bits(values[id]) {
                        x if machine == Machine::Flushing && x.is_subnormal() => x * 0.0,
                        x => x,
                    };
                    values.push(match step {
                        Step::Operand(index) => operands[index].to_bits(),
                        Step::Constant(bits) => bits as $bits,
                        Step::Opaque(a) | Step::Unary(Unary::Bitcast(_), a) => values[a],
                        Step::Unary(Unary::Not, a) => values[a] ^ 1,
                        Step::Unary(Unary::IsNan, a) => float(a).is_nan().into(),
                        Step::Unary(op, a) => Self::to_bits(match (op, float(a)) {
                            (Unary::Neg, a) => -a,
                            (Unary::Abs, a) => a.abs(),
                            (Unary::Sqrt, a) if loose => a.sqrt().recip().recip(),
                            (Unary::Sqrt, a) => a.sqrt(),
                            (Unary::Floor, a) => a.floor(),
                            (Unary::Trunc, a) => a.trunc(),
                            (Unary::Round, a) => a.round_ties_even(),
                            _ => panic!("{step:?} is not a primitive"),
                        }),
                        Step::Binary(Binary::Eq, a, b) => (float(a) == float(b)).into(),
                        Step::Binary(Binary::Lt, a, b) => (float(a) < float(b)).into(),
                        Step::Binary(Binary::Le, a, b) => (float(a) <= float(b)).into(),
                        Step::Binary(op, a, b) if ty.is_float() => {
                            Self::to_bits(match (op, float(a), float(b)) {
                                (Binary::Add, a, b) => a + b,
                                (Binary::Sub, a, b) => a - b,
                                (Binary::Mul, a, b) => a * b,
                                (Binary::Div, a, b) if loose && b.recip().is_normal() => a * b.recip(),
                                (Binary::Div, a, b) => a / b,
                                _ => panic!("{step:?} is not a primitive"),
                            })
                        }
                        Step::Binary(op, a, b) => match (op, values[a], values[b]) {
                            (Binary::Add, a, b) => a.wrapping_add(b),
                            (Binary::Sub, a, b) => a.wrapping_sub(b),
                            (Binary::And, a, b) => a & b,
                            (Binary::Or, a, b) => a | b,
                            (Binary::Xor, a, b) => a ^ b,
                            (Binary::Shl, a, b) => a << b,
                            (Binary::Shr, a, b) => a >> b,
                            _ => panic!("{step:?} is not a primitive"),
                        },
                        Step::Fma(a, b, c) if loose => (float(a) * float(b) + float(c)).to_bits(),
                        Step::Fma(a, b, c) => float(a).mul_add(float(b), float(c)).to_bits(),
                        Step::Lesser(a, b) => values[if float(a) < float(b) { a } else { b }],
                        Step::Greater(a, b) => values[if float(a) > float(b) { a } else { b }],
                        Step::Select(mask, a, b) => values[if values[mask] != 0 { a } else { b }],
                    });
                }
                Self::from_bits(values[listed.slow.map_or(listed.result, |slow| slow.result)])
            }
        }
    };
}

float!(f32, u32, RegisterType::F32);
float!(f64, u64, RegisterType::F64);

/// Special values, then any bits, ordinary sizes, and the neighbourhoods of integers and multiples of π/2.
fn operands<T: Float>(which: Which) -> Vec<[T; 2]> {
    let count = std::env::var("FUSOR_SAMPLES").map_or(2000, |count| count.parse().unwrap());
    // The last two are the nearest of their types to a multiple of π/2.
    let special = [0.0, 0.5, 1.0, 2.0, 3.0, f64::INFINITY, f64::NAN, 7.729179e28, 5.319372648326541e255];
    let special: Vec<T> = special.iter().chain(&T::LIMITS).flat_map(|&x| [x, -x]).map(T::nearest).collect();
    let mut all: Vec<[T; 2]> = match which {
        Which::One(_) => special.iter().map(|&x| [x, x]).collect(),
        Which::Two(_) => special.iter().flat_map(|&x| special.iter().map(move |&y| [x, y])).collect(),
    };
    let mut state = 1u64;
    let mut next = move || {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        state ^ (state >> 32)
    };
    let mut draw = move || {
        let unit = next() as f64 / 2f64.powi(63) - 1.0;
        let mut size = |least: i32, span: u64| 2f64.powi(least + (next() % span) as i32);
        let (wide, ordinary, small) = (size(-30, 62), size(-1, 12), size(-T::PRECISION, T::PRECISION as u64));
        match next() % 8 {
            0 | 1 => T::of_bits(next()),
            2 => T::nearest(unit * wide),
            3 => T::nearest((unit * ordinary).round() + unit * small),
            4 => T::nearest((unit * wide).round() * std::f64::consts::FRAC_PI_2),
            5 => T::nearest(unit * 2.0),
            _ => T::nearest(unit * ordinary),
        }
    };
    for i in 0..count {
        let (x, mut y) = (draw(), draw());
        if which == Which::Two(MathFn2::Pow) && i % 2 == 0 {
            // Results near the ends of the range magnify the logarithm's error the most.
            y = T::nearest((y.into() % 1.1) * T::LIMITS[2].ln() / x.into().abs().ln());
        }
        all.push([x, y]);
    }
    all
}

fn same<T: Float>(a: T, b: T) -> bool {
    let (a, b): (f64, f64) = (a.into(), b.into());
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

fn ulps<T: Float>(which: Which, operands: [T; 2], got: T) -> f64 {
    let exact = which.reference(operands.map(T::into));
    let (rounded, value): (f64, f64) = (T::nearest(exact).into(), got.into());
    if !rounded.is_finite() || exact == 0.0 || value.is_nan() {
        return if same(got, T::nearest(exact)) { 0.0 } else { f64::INFINITY };
    }
    // Left of the origin `ln_gamma` has zeros that no float is at, and its error is absolute.
    let floor =
        if which == Which::One(MathFn::LnGamma) && operands[0].into() < 0.0 { 1.0 } else { T::LIMITS[1] };
    let binade = f64::from_bits(exact.abs().max(floor).to_bits() & (0x7ff << 52));
    (value - exact).abs() / binade * 2f64.powi(T::PRECISION - 1)
}

fn check_accuracy<T: Float>(machine: Machine) {
    // The reference is itself rounded to `f64`.
    let limit = if T::TY == RegisterType::F64 { 3.5 } else { 4.0 };
    let mut failed = Vec::new();
    for which in Which::all() {
        let compute = |operands| match machine {
            Machine::Ieee => which.scalar(operands),
            _ => T::run(which.expanded(T::TY, Arithmetic::Loose), machine, operands),
        };
        let is_subnormal = |x: &f64| *x != 0.0 && x.abs() < T::LIMITS[1];
        let counts = |at: &[T; 2]| {
            let [x, y] = at.map(T::into);
            machine != Machine::Flushing || ![x, y, which.reference([x, y])].iter().any(is_subnormal)
        };
        let errors =
            operands::<T>(which).into_iter().filter(counts).map(|at| (ulps(which, at, compute(at)), at));
        let (worst, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        println!("{:?} {machine:?} {which:?}: {worst:.2} ulp, at {at:?} giving {:?}", T::TY, compute(at));
        if worst > if which == Which::Two(MathFn2::Fmod) { 0.0 } else { limit } {
            failed.push(which);
        }
    }
    assert_eq!(failed, []);
}

#[test]
fn within_four_ulp() {
    check_accuracy::<f32>(Machine::Ieee);
    check_accuracy::<f64>(Machine::Ieee);
}

#[test]
fn within_four_ulp_on_loose_arithmetic() {
    check_accuracy::<f32>(Machine::Loose);
    check_accuracy::<f64>(Machine::Loose);
    check_accuracy::<f32>(Machine::Flushing);
}

fn check_forms<T: Float>() {
    for which in Which::all() {
        let all = operands::<T>(which);
        let (x, y): (Vec<T>, Vec<T>) = all.iter().map(|&[x, y]| (x, y)).unzip();
        let mut mapped = x.clone();
        match which {
            Which::One(f) => T::map(f, &x, &mut mapped),
            Which::Two(f) => T::map2(f, &x, &y, &mut mapped),
        }
        for (at, mapped) in all.into_iter().zip(mapped) {
            let stepped = T::run(which.expanded(T::TY, Arithmetic::Ieee), Machine::Ieee, at);
            assert!(same(which.scalar(at), mapped) && same(mapped, stepped), "{which:?} at {at:?}");
        }
    }
}

#[test]
fn scalars_loops_and_steps_give_the_same_bits() {
    check_forms::<f32>();
    check_forms::<f64>();
}

fn check_exact_results<T: Float>() {
    let check = |which: Which, x: f64, y: f64, exact: f64| {
        let at = [x, y].map(T::nearest);
        let loose = T::run(which.expanded(T::TY, Arithmetic::Loose), Machine::Loose, at);
        assert_eq!([which.scalar(at).into(), loose.into()], [exact; 2], "{which:?} at {at:?}");
    };
    let mut factorial = 1.0;
    for k in 1..=10 {
        let n = f64::from(k);
        check(Which::One(MathFn::Log10), 10f64.powi(k), 0.0, n);
        check(Which::One(MathFn::Log2), 2f64.powi(-9 * k), 0.0, -9.0 * n);
        check(Which::One(MathFn::Exp2), -9.0 * n, 0.0, 2f64.powi(-9 * k));
        check(Which::One(MathFn::Gamma), n, 0.0, factorial);
        check(Which::Two(MathFn2::Pow), -5.0, n, (-5f64).powi(k));
        check(Which::Two(MathFn2::Hypot), 3.0 * n, 4.0 * n, 5.0 * n);
        factorial *= n;
    }
    for n in (1..=250).map(f64::from) {
        check(Which::One(MathFn::Cbrt), n * n * n, 0.0, n);
        check(Which::Two(MathFn2::Pow), n, 3.0, n * n * n);
        check(Which::Two(MathFn2::Pow), n * n, 0.5, n);
    }
    for function in [MathFn::Exp, MathFn::Cos, MathFn::Cosh, MathFn::Erfc] {
        check(Which::One(function), 0.0, 0.0, 1.0);
    }
    for function in [MathFn::Tanh, MathFn::Erf] {
        check(Which::One(function), 50.0, 0.0, 1.0);
    }
}

#[test]
fn round_results_are_exact() {
    check_exact_results::<f32>();
    check_exact_results::<f64>();
}

fn check_underflow<T: Float>() {
    let least_power = T::LIMITS[1].log2() - f64::from(T::PRECISION) - 0.01;
    for (function, unit) in [(MathFn::Exp, std::f64::consts::LN_2), (MathFn::Exp2, 1.0)] {
        let which = Which::One(function);
        let powers = (0..4000).map(|step| least_power - 0.37 * f64::from(step));
        for power in powers.chain([-1e30, f64::NEG_INFINITY]) {
            let at = [T::nearest(power * unit); 2];
            let loose = |machine| T::run(which.expanded(T::TY, Arithmetic::Loose), machine, at);
            let results = [which.scalar(at), loose(Machine::Loose), loose(Machine::Flushing)];
            assert!(results.iter().all(|&result| same(result, T::nearest(0.0))), "{which:?} at {at:?}");
        }
    }
}

#[test]
fn exponentials_underflow_to_positive_zero() {
    check_underflow::<f32>();
    check_underflow::<f64>();
}
