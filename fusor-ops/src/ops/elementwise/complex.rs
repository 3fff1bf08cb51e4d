//! Complex arithmetic and functions, as formulas on the two parts.
//!
//! Branch cuts are C's, with the sign of a zero choosing the side. The inverse functions follow
//! Kahan's "Branch Cuts for Complex Elementary Functions".

use std::f64::consts::{FRAC_PI_2, LN_2, LN_10};

use fusor_core::ir::MathFn::{self, *};
use fusor_core::ir::MathFn2::{Atan2, Hypot};
use fusor_core::ir::{Binary, MapOp, Op};

use super::formulas::power;
use crate::Tensor;

/// The parts of a complex tensor, both `F32` or both `F64`.
#[derive(Clone)]
pub(crate) struct Parts {
    pub re: Tensor,
    pub im: Tensor,
}

fn parts(re: Tensor, im: Tensor) -> Parts {
    Parts { re, im }
}

/// An operation on a complex tensor, and another or a real one that fits it.
pub(super) fn binary(binary: Binary, left: &Tensor, right: &Tensor) -> Tensor {
    if !right.dtype().is_complex() && matches!(binary, Binary::Mul | Binary::Div) {
        return left.each_part(&|part| part.binary(binary, right));
    }
    let right = &right.cast(left.dtype());
    let (a, b) = (Parts::of(left), Parts::of(right));
    let left_unless = |right_wins: Tensor| (right_wins | (b.is_nan() & !a.is_nan())).select(right, left);
    match binary {
        Binary::Add | Binary::Sub => parts(a.re.binary(binary, &b.re), a.im.binary(binary, &b.im)).join(),
        Binary::Mul => a.mul(&b).join(),
        Binary::Div => a.div(&b).join().differentiated_like(Op::Map(MapOp::Binary(binary)), &[left, right]),
        // What is left after taking away the multiple of the divisor by the truncated quotient.
        Binary::Rem => left - b.mul(&a.div(&b).each(Tensor::trunc)).join(),
        Binary::Eq => a.equals(&b),
        Binary::Ne => !a.equals(&b),
        Binary::Lt => a.precedes(&b),
        Binary::Le => a.precedes(&b) | a.equals(&b),
        Binary::Min => left_unless(b.precedes(&a)),
        Binary::Max => left_unless(a.precedes(&b)),
        _ => unreachable!("only integers have {binary:?}"),
    }
}

impl Parts {
    pub fn of(z: &Tensor) -> Self {
        parts(z.real(), z.imag())
    }

    pub fn join(&self) -> Tensor {
        Tensor::complex(&self.re, &self.im).expect("the parts are of one formula")
    }

    pub fn each(&self, formula: impl Fn(&Tensor) -> Tensor) -> Self {
        parts(formula(&self.re), formula(&self.im))
    }

    /// This number where `mask` is true, else `other`.
    pub fn or_else(&self, mask: &Tensor, other: Parts) -> Self {
        parts(mask.select(&self.re, other.re), mask.select(&self.im, other.im))
    }

    fn real_constant(&self, value: f64) -> Self {
        parts(self.re.constant(value), self.re.constant(0.0))
    }

    /// A quarter of the greatest finite number: sums of two smaller ones do not overflow.
    fn huge(&self) -> f64 {
        self.re.by_width(f32::MAX, f64::MAX) / 4.0
    }

    pub fn larger_part(&self) -> Tensor {
        self.re.abs().maximum(self.im.abs())
    }

    pub fn is_nan(&self) -> Tensor {
        self.re.is_nan() | self.im.is_nan()
    }

    fn is_zero(&self) -> Tensor {
        self.re.eq(0.0) & self.im.eq(0.0)
    }

    pub fn equals(&self, other: &Self) -> Tensor {
        self.re.eq(&other.re) & self.im.eq(&other.im)
    }

    /// NumPy's order: by the real parts, then the imaginary. Nothing is less than a NaN, or more.
    pub fn precedes(&self, other: &Self) -> Tensor {
        let by_real = self.re.lt(&other.re) & !(self.im.is_nan() | other.im.is_nan());
        by_real | (self.re.eq(&other.re) & self.im.lt(&other.im))
    }

    pub fn abs(&self) -> Tensor {
        self.re.apply2(Hypot, &self.im)
    }

    pub fn arg(&self) -> Tensor {
        self.im.apply2(Atan2, &self.re)
    }

    pub fn conj(&self) -> Self {
        parts(self.re.clone(), -&self.im)
    }

    fn times_i(&self) -> Self {
        parts(-&self.im, self.re.clone())
    }

    fn over_i(&self) -> Self {
        parts(self.im.clone(), -&self.re)
    }

    fn plus(&self, real: f64) -> Self {
        parts(&self.re + real, self.im.clone())
    }

    pub fn mul(&self, other: &Self) -> Self {
        parts(&self.re * &other.re - &self.im * &other.im, &self.re * &other.im + &self.im * &other.re)
    }

    /// Smith's method, which squares nothing, so it overflows only when the quotient does.
    pub fn div(&self, divisor: &Self) -> Self {
        let is_huge = self.larger_part().maximum(divisor.larger_part()).gt(self.huge());
        let scale = is_huge.select(0.5, self.re.constant(1.0));
        // Turning both by a right angle, where needed, makes the divisor's real part its larger.
        let is_steep = divisor.re.abs().lt(divisor.im.abs());
        let prepared = |z: &Self| z.over_i().or_else(&is_steep, z.clone()).each(|part| part * &scale);
        let (top, bottom) = (prepared(self), prepared(divisor));
        let ratio = &bottom.im / &bottom.re;
        let size = &bottom.re + &bottom.im * &ratio;
        let quotient = parts((&top.re + &top.im * &ratio) / &size, (&top.im - &top.re * &ratio) / &size);
        self.each(|part| part / divisor.re.abs()).or_else(&divisor.is_zero(), quotient)
    }

    pub fn recip(&self) -> Self {
        self.real_constant(1.0).div(self)
    }

    pub fn signum(&self) -> Self {
        // Scaled, the size neither overflows nor is subnormal. Beside one infinity, all else is nothing.
        let (_, scale) = self.larger_part().exponent_and_scale();
        let is_on_axis = self.re.is_infinite() ^ self.im.is_infinite();
        let on_axis = self.each(|part| part.is_infinite().cast(part.dtype()).with_sign_of(part));
        let scaled = on_axis.or_else(&is_on_axis, self.each(|part| part * &scale));
        let size = scaled.abs();
        self.or_else(&self.is_zero(), scaled.each(|part| part / &size))
    }

    /// To a power other than 0.
    pub fn powi(&self, exponent: i128) -> Self {
        let raised = |base: &Self| power(base, exponent.unsigned_abs() as u64, Self::mul);
        let direct = raised(self);
        match exponent {
            0.. => direct,
            -1 => direct.recip(),
            // The reciprocal comes last, which is the more accurate, unless the power overflows.
            _ => direct.recip().or_else(&direct.larger_part().is_finite(), raised(&self.recip())),
        }
    }

    pub fn pow(&self, exponent: &Self) -> Self {
        let general = exponent.mul(&self.ln()).exp();
        let general = self.real_constant(0.0).or_else(&(self.is_zero() & exponent.re.gt(0.0)), general);
        self.real_constant(1.0).or_else(&exponent.is_zero(), general)
    }

    pub fn sqrt(&self) -> Self {
        let (larger, one) = (self.larger_part(), self.re.constant(1.0));
        let is_huge = larger.gt(self.huge());
        let is_tiny = larger.lt(4.0 * self.re.by_width(f32::MIN_POSITIVE, f64::MIN_POSITIVE));
        let root_scale = is_huge.select(0.5, is_tiny.select(f64::from(1 << 30), one));
        let scaled = self.each(|part| part * (&root_scale * &root_scale));
        let major = ((scaled.re.abs() + scaled.abs()) * 0.5).sqrt() / root_scale;
        let major = self.im.is_infinite().select(f64::INFINITY, major);
        let minor = self.is_zero().select(0.0, self.im.abs() / (&major * 2.0));
        let minor = self.im.is_infinite().select(f64::INFINITY, minor);
        let is_left = self.re.lt(0.0);
        parts(is_left.select(&minor, &major), is_left.select(major, minor).with_sign_of(&self.im))
    }

    /// `factor × e^re`, which is finite for some `re` whose exponential is not.
    fn exp_times(re: &Tensor, factor: &Tensor) -> Tensor {
        let is_large = re.gt(re.by_width(88.0, 709.0));
        let grown = is_large.select(re * 0.5, re).exp();
        let product = factor * &grown * is_large.select(&grown, 1.0);
        factor.eq(0.0).select(factor, product)
    }

    fn turn(&self) -> Self {
        parts(self.im.cos(), self.im.sin())
    }

    /// [`turn`](Self::turn), for a size of `e^re`. An infinite or NaN angle has no direction, but that
    /// does not matter to a size of zero, and C gives an infinite size to the real part.
    fn turn_for(&self, re: &Tensor) -> Self {
        let is_lost = !self.im.is_finite() & re.is_infinite();
        let stand_in = parts(re.gt(0.0).cast(re.dtype()), re.gt(0.0).select(f64::NAN, re.constant(0.0)));
        stand_in.or_else(&is_lost, self.turn())
    }

    fn exp(&self) -> Self {
        self.turn_for(&self.re).each(|factor| Self::exp_times(&self.re, factor))
    }

    fn exp_m1(&self) -> Self {
        let half_sine = (&self.im * 0.5).sin();
        let near = self.re.exp_m1() * self.im.cos() - &half_sine * &half_sine * 2.0;
        let Self { re: far, im } = self.exp().plus(-1.0);
        parts(self.re.gt(40.0).select(far, near), im)
    }

    fn ln(&self) -> Self {
        let (larger, smaller) = (self.larger_part(), self.re.abs().minimum(self.im.abs()));
        let is_huge = larger.gt(self.huge());
        // A subnormal size would have few digits.
        let is_tiny = larger.lt(self.re.by_width(f32::MIN_POSITIVE, f64::MIN_POSITIVE));
        let pick =
            |huge: f64, tiny: f64, other| is_huge.select(huge, is_tiny.select(tiny, larger.constant(other)));
        let scale = pick(0.5, 2f64.powi(60), 1.0);
        let size = self.each(|part| part * &scale).abs();
        let far = size.ln() + pick(LN_2, -60.0 * LN_2, 0.0);
        // Near the unit circle, the rounding of the size would be all of its logarithm.
        let near = ((&larger - 1.0) * (&larger + 1.0) + &smaller * &smaller).ln_1p() * 0.5;
        parts((size.gt(0.71) & size.lt(1.73)).select(near, far), self.arg())
    }

    fn ln_1p(&self) -> Self {
        let Self { re: far, im } = self.plus(1.0).ln();
        let near = (&self.re * (&self.re + 2.0) + &self.im * &self.im).ln_1p() * 0.5;
        parts(self.larger_part().lt(0.5).select(near, far), im)
    }

    /// `first × cos(im) + i × second × sin(im)`, of two hyperbolic functions of `re`.
    fn hyperbolic(&self, first: MathFn, second: MathFn) -> Self {
        let times = |function: MathFn, factor: Tensor| {
            let half = if function == Sinh {
                self.re.constant(0.5).with_sign_of(&self.re)
            } else {
                self.re.constant(0.5)
            };
            let far = Self::exp_times(&self.re.abs(), &(&factor * half));
            // A zero stays, even beside NaN.
            let size = self.re.apply(function);
            let is_zero = (size.eq(0.0) & factor.is_nan()) | (factor.eq(0.0) & size.is_nan());
            self.re.abs().gt(40.0).select(far, is_zero.select(0.0, size * factor))
        };
        let turn = self.turn_for(&self.re.abs());
        parts(times(first, turn.re), times(second, turn.im))
    }

    fn tanh(&self) -> Self {
        let (tangent, sinh) = (self.im.tan(), self.re.sinh());
        let secant_squared = &tangent * &tangent + 1.0;
        let size = &secant_squared * &sinh * &sinh + 1.0;
        let near = parts(&secant_squared * self.re.cosh() * sinh / &size, &tangent / size);
        let fading = (self.re.abs() * -2.0).exp() * 4.0 * tangent / secant_squared;
        let is_far = self.re.abs().gt(self.re.by_width(10.0, 22.0));
        let far = parts(
            self.re.constant(1.0).with_sign_of(&self.re),
            (self.re.is_infinite() & fading.is_nan()).select(0.0, fading),
        );
        let Self { re, im } = far.or_else(&(is_far & (self.im.is_finite() | self.re.is_infinite())), near);
        // A zero stays, even beside NaN.
        parts(self.re.eq(0.0).select(&self.re, re), self.im.eq(0.0).select(&self.im, im))
    }

    /// The square roots of `1 - z` and `1 + z`.
    fn roots(&self) -> (Self, Self) {
        (self.each(|part| -part).plus(1.0).sqrt(), self.plus(1.0).sqrt())
    }

    /// Whether 1 is nothing beside it, and then `ln |2z|`. There the roots' products could overflow.
    fn far_out(&self) -> (Tensor, Tensor) {
        let logarithm = self.each(|part| part * 0.5).abs().ln() + 2.0 * LN_2;
        (self.re.abs().gt(1e18) | self.im.abs().gt(1e18), logarithm)
    }

    fn asin(&self) -> Self {
        let ((below, above), (is_far, logarithm)) = (self.roots(), self.far_out());
        let across = is_far.select(self.im.abs(), below.mul(&above).re);
        let near = below.conj().mul(&above).im.asinh();
        parts(self.re.apply2(Atan2, across), is_far.select(logarithm.with_sign_of(&self.im), near))
    }

    fn acos(&self) -> Self {
        let Self { re, im } = self.acosh();
        parts(im.abs(), -re.with_sign_of(&self.im))
    }

    fn acosh(&self) -> Self {
        let (below, above) = (self.plus(-1.0).sqrt(), self.plus(1.0).sqrt());
        let (is_far, logarithm) = self.far_out();
        // One call gives the angle of either form.
        let direction = self.or_else(&is_far, parts(above.re.clone(), below.im.clone()));
        let angle = direction.arg() * is_far.select(1.0, self.re.constant(2.0));
        parts(is_far.select(logarithm, below.conj().mul(&above).re.asinh()), angle)
    }

    fn atanh(&self) -> Self {
        let (x, y) = (self.re.abs(), &self.im);
        let distance = (1.0 - &x).apply2(Hypot, y);
        let beside_pole = (LN_2 - distance.ln()) * 0.5;
        let re = distance.lt(1e-17).select(beside_pole, (&x / &distance * 4.0 / &distance).ln_1p() * 0.25);
        let im = (y * 2.0).apply2(Atan2, (1.0 - &x) * (1.0 + &x) - y * y) * 0.5;
        let is_far = (x.gt(1e18) & !y.is_nan()) | (y.abs().gt(1e18) & !x.is_nan()) | y.is_infinite();
        let im = is_far.select(y.constant(FRAC_PI_2).with_sign_of(y), im);
        let re = (x.eq(0.0) | x.is_infinite() | y.is_infinite()).select(0.0, re);
        parts(re.with_sign_of(&self.re), im)
    }

    /// One of the functions that complex arrays have.
    pub fn apply(&self, function: MathFn) -> Self {
        match function {
            Exp => self.exp(),
            Exp2 => {
                let size = self.re.exp2();
                let turn = self.each(|part| part * LN_2).turn_for(&self.re);
                turn.each(|factor| factor.eq(0.0).select(factor, factor * &size))
            }
            ExpM1 => self.exp_m1(),
            Ln => self.ln(),
            Ln1p => self.ln_1p(),
            Log2 => self.ln().each(|part| part / LN_2),
            Log10 => self.ln().each(|part| part / LN_10),
            Sinh => self.hyperbolic(Sinh, Cosh),
            Cosh => self.hyperbolic(Cosh, Sinh),
            Tanh => self.tanh(),
            Sin => self.times_i().apply(Sinh).over_i(),
            Cos => self.times_i().apply(Cosh),
            Tan => self.times_i().tanh().over_i(),
            Asin => self.asin(),
            Acos => self.acos(),
            Atan => self.times_i().atanh().over_i(),
            Asinh => self.times_i().asin().over_i(),
            Acosh => self.acosh(),
            Atanh => self.atanh(),
            Cbrt | Erf | Erfc | Gamma | LnGamma | Exponent | Significand => {
                unreachable!("only real arrays have {function:?}")
            }
        }
    }
}
