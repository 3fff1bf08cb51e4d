//! Complex arithmetic for FFT kernels: values, roots of unity, and small transforms held in registers.

use std::f64::consts::{FRAC_PI_2, TAU};
use std::ops::{Add, Mul, Sub};

use fusor_core::ir::{RegisterType, Unary};

use crate::kernel::{IntoVal, KernelArray, SourceBuilder, Val};

#[derive(Clone, Copy)]
pub struct Complex<'k> {
    pub re: Val<'k>,
    pub im: Val<'k>,
}

impl<'k> Complex<'k> {
    pub fn real(re: Val<'k>) -> Self {
        Self { re, im: re.like(0) }
    }

    /// An element of an array of interleaved parts.
    pub fn load(array: KernelArray<'k>, index: Val<'k>) -> Self {
        let parts = array.load_vector(index * 2, 2);
        Self { re: parts[0], im: parts[1] }
    }

    pub fn store(self, array: KernelArray<'k>, index: Val<'k>) {
        array.store_vector(index * 2, &[self.re, self.im]);
    }

    pub fn conj(self) -> Self {
        Self { im: -self.im, ..self }
    }

    pub fn times_minus_i(self) -> Self {
        Self { re: self.im, im: -self.re }
    }

    pub fn scale(self, factor: impl IntoVal<'k>) -> Self {
        Self { re: self.re * factor, im: self.im * factor }
    }

    /// This where `condition` holds, else `otherwise`.
    pub fn or(self, condition: Val<'k>, otherwise: Self) -> Self {
        Self { re: condition.select(self.re, otherwise.re), im: condition.select(self.im, otherwise.im) }
    }

    fn scale_add(self, factor: f64, term: Self) -> Self {
        Self { re: self.re.mul_add(factor, term.re), im: self.im.mul_add(factor, term.im) }
    }

    /// Times `exp(-2πi × turns / whole)`, for less than half a turn.
    fn rotate(self, turns: usize, whole: usize) -> Self {
        let (sin, cos) = (-TAU * turns as f64 / whole as f64).sin_cos();
        match turns {
            0 => self,
            _ if turns * 4 == whole => self.times_minus_i(),
            _ => self * Self { re: self.re.like(cos), im: self.re.like(sin) },
        }
    }
}

impl Add for Complex<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl Sub for Complex<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl Mul for Complex<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self {
            re: self.re.mul_add(other.re, -(self.im * other.im)),
            im: self.re.mul_add(other.im, self.im * other.re),
        }
    }
}

/// The `order`th roots of unity, for an order below 2^31.
///
/// The angle is reduced in integers, exactly, so a root is within about an ulp at any order; and
/// a few multiplications cost less than reading a table.
#[derive(Clone, Copy)]
pub struct Roots<'k> {
    order: Val<'k>,
    /// A quarter turn over the order.
    unit: Val<'k>,
}

impl<'k> Roots<'k> {
    /// `unit` is [`unit()`] of `order`.
    pub fn new(order: Val<'k>, unit: Val<'k>) -> Self {
        Self { order, unit }
    }

    pub fn fixed(k: &'k SourceBuilder, ty: RegisterType, order: usize) -> Self {
        Self::new(k.u32(order), k.constant(ty, unit(order)))
    }

    /// `exp(-2πi × power / order)`, for a power below the order.
    pub fn get(self, power: Val<'k>) -> Complex<'k> {
        let (k, ty) = (power.builder(), self.unit.ty());
        let quarters = match self.order.as_constant() {
            Some(order) => (power * 4 + order / 2) / order,
            None => {
                let estimate =
                    power.cast(RegisterType::F32) * (self.unit.cast(RegisterType::F32) * (4.0 / FRAC_PI_2));
                k.unary(Unary::Round, estimate).cast(RegisterType::U32)
            }
        };
        let angle = (quarters * self.order - power * 4).bitcast(RegisterType::I32).cast(ty) * self.unit;
        let square = angle * angle;
        // Taylor's series, from the term of this degree on; the angle is at most an eighth of a turn.
        let series = |first: u32| {
            let coefficient = |degree: u32| {
                (if degree % 4 < 2 { 1.0 } else { -1.0 }) / (1..=degree).map(f64::from).product::<f64>()
            };
            let mut degrees =
                (first..=if ty == RegisterType::F64 { 17 } else { 10 }).rev().filter(|d| d % 2 == first % 2);
            let highest = angle.like(degrees.next().map_or(0.0, coefficient));
            degrees.fold(highest, |sum, degree| sum.mul_add(square, coefficient(degree)))
        };
        let near = Complex { re: series(0), im: (angle * square).mul_add(series(3), angle) };
        let turned = near.times_minus_i().or((quarters & 1).ne(0), near);
        Complex { re: -turned.re, im: -turned.im }.or((quarters & 2).ne(0), turned)
    }

    /// Multiplies each of `values` by the root of `power` times its position.
    pub fn twiddle(self, values: &mut [Complex<'k>], power: Val<'k>) {
        let mut roots: Vec<Complex> = Vec::with_capacity(values.len());
        for position in 1..values.len() {
            let highest = 1 << position.ilog2();
            roots.push(match position - highest {
                0 => self.get(power * position),
                rest => roots[highest - 1] * roots[rest - 1],
            });
            values[position] = values[position] * roots[position - 1];
        }
    }
}

/// What [`Roots::new`] takes with an order.
pub fn unit(order: usize) -> f64 {
    FRAC_PI_2 / order as f64
}

/// The forward transform of a power of two, or an odd number, of values.
pub fn transform<'k>(values: &[Complex<'k>]) -> Vec<Complex<'k>> {
    let n = values.len();
    if n.is_multiple_of(2) {
        let [even, odd] =
            [0, 1].map(|first| transform(&values[first..].iter().step_by(2).copied().collect::<Vec<_>>()));
        let pairs = even.into_iter().zip(odd).enumerate().map(|(i, (even, odd))| (even, odd.rotate(i, n)));
        let (low, high): (Vec<_>, Vec<_>) = pairs.map(|(even, odd)| (even + odd, even - odd)).unzip();
        return [low, high].concat();
    }
    // Opposite inputs share a cosine, and so do opposite outputs.
    let pairs: Vec<_> =
        (1..=n / 2).map(|j| (j, values[j] + values[n - j], values[j] - values[n - j])).collect();
    let mut results = vec![pairs.iter().fold(values[0], |total, &(_, sum, _)| total + sum); n];
    for i in 1..=n / 2 {
        let angle = |j: usize| TAU * (i * j % n) as f64 / n as f64;
        let cosines =
            pairs.iter().fold(values[0], |total, &(j, sum, _)| sum.scale_add(angle(j).cos(), total));
        let first = pairs[0].2.scale(angle(1).sin());
        let sines = pairs[1..]
            .iter()
            .fold(first, |total, &(j, _, difference)| difference.scale_add(angle(j).sin(), total));
        (results[i], results[n - i]) = (cosines + sines.times_minus_i(), cosines - sines.times_minus_i());
    }
    results
}
