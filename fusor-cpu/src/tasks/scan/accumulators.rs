//! The running values of scans, one type for each operation. Float ones hold more than an element does: an
//! `f32` sum runs in `f64`, an `f64` sum keeps its rounding error, and a product keeps its exponent apart.

use std::marker::PhantomData;

use fusor_core::ir::math::Native;
use fusor_core::ir::{MathFn, MathFn2};

/// What a run of elements comes to.
pub trait ScanAccumulator: Copy + Send + Sync + 'static {
    type Element: Copy + Default + PartialEq + Send + Sync;
    const EMPTY: Self;

    fn of(element: Self::Element) -> Self;
    fn then(self, later: Self) -> Self;
    fn value(self) -> Self::Element;

    /// The size of a sum of floats, whose order matters. Others have none.
    fn size(self) -> f64 {
        0.0
    }

    /// Takes a row into its columns' accumulators, and writes their values.
    #[inline(always)]
    fn scan_row(running: &mut [Self], input: &[Self::Element], output: &mut [Self::Element]) {
        scan_each(running, input, output);
    }

    /// Scans adjacent elements.
    #[inline(always)]
    fn scan(mut self, input: &[Self::Element], output: &mut [Self::Element]) {
        for (out, &element) in output.iter_mut().zip(input) {
            self = self.then(Self::of(element));
            *out = self.value();
        }
    }
}

#[inline(always)]
fn scan_each<A: ScanAccumulator>(running: &mut [A], input: &[A::Element], output: &mut [A::Element]) {
    for ((running, &element), out) in running.iter_mut().zip(input).zip(output) {
        *running = running.then(A::of(element));
        *out = running.value();
    }
}

/// A sum of `f32` in `f64`.
#[derive(Clone, Copy)]
pub struct WidenedSum(f64);

impl ScanAccumulator for WidenedSum {
    type Element = f32;
    const EMPTY: Self = Self(-0.0);

    fn of(element: f32) -> Self {
        Self(element.into())
    }

    fn then(self, later: Self) -> Self {
        Self(self.0 + later.0)
    }

    fn value(self) -> f32 {
        self.0 as f32
    }

    fn size(self) -> f64 {
        self.0.abs()
    }

    /// Four at a time, so that one addition in four waits for the one before.
    #[inline(always)]
    fn scan(self, input: &[f32], output: &mut [f32]) {
        let ((groups, input), (outs, output)) = (input.as_chunks::<4>(), output.as_chunks_mut::<4>());
        let mut sum = self.0;
        for (out, group) in outs.iter_mut().zip(groups) {
            let [a, b, c, d] = group.map(f64::from);
            let sums = [a, a + b, a + b + c, a + b + c + d].map(|within| sum + within);
            *out = sums.map(|sum| sum as f32);
            sum = sums[3];
        }
        for (out, &element) in output.iter_mut().zip(input) {
            sum += f64::from(element);
            *out = sum as f32;
        }
    }
}

/// A sum of `f64` with the rounding errors so far.
#[derive(Clone, Copy)]
pub struct CompensatedSum {
    sum: f64,
    error: f64,
}

impl ScanAccumulator for CompensatedSum {
    type Element = f64;
    const EMPTY: Self = Self { sum: -0.0, error: 0.0 };

    fn of(element: f64) -> Self {
        Self { sum: element, error: -0.0 }
    }

    fn then(self, later: Self) -> Self {
        let sum = self.sum + later.sum;
        let from_later = sum - self.sum;
        let lost = (self.sum - (sum - from_later)) + (later.sum - from_later);
        Self { sum, error: self.error + (lost + later.error) }
    }

    fn value(self) -> f64 {
        // The error of an infinite sum is NaN, and adding a zero could change a zero's sign.
        if self.error.abs() > 0.0 { self.sum + self.error } else { self.sum }
    }

    fn size(self) -> f64 {
        self.sum.abs()
    }
}

/// A product of floats, `value * 2^exponent`, which comes back into range when the true product does.
#[derive(Clone, Copy)]
pub struct FloatProduct<T> {
    value: f64,
    exponent: f64,
    element: PhantomData<T>,
}

impl<T> FloatProduct<T> {
    const fn new(value: f64, exponent: f64) -> Self {
        Self { value, exponent, element: PhantomData }
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        let product = self.value * other.value;
        if is_in_range(product) || self.value == 0.0 || !self.value.is_finite() {
            return Self::new(product, self.exponent + other.exponent);
        }
        self.times_apart(other)
    }

    #[cold]
    fn times_apart(self, other: Self) -> Self {
        let both = |part| [self.value, other.value].map(|x| f64::function(part, x));
        let ([a, b], [c, d]) = (both(MathFn::Significand), both(MathFn::Exponent));
        Self::new(a * b, self.exponent + other.exponent + c + d)
    }
}

#[inline(always)]
fn is_in_range(product: f64) -> bool {
    (product.abs() > 1e-300) & (product.abs() < 1e300)
}

/// A product spends its time in range or far from it, and those cases are quick.
#[inline(always)]
fn times_two_to(x: f64, exponent: f64) -> f64 {
    const BEYOND_RANGE: f64 = 2200.0;
    match exponent {
        0.0 => x,
        _ if x == 0.0 || !x.is_finite() => x,
        _ if exponent.abs() < BEYOND_RANGE => f64::function2(MathFn2::Ldexp, x, exponent),
        _ => x * if exponent < 0.0 { 0.0 } else { f64::INFINITY },
    }
}

macro_rules! scaled {
    ($($ty:ty),*) => {$(
        impl ScanAccumulator for FloatProduct<$ty> {
            type Element = $ty;
            const EMPTY: Self = Self::new(1.0, 0.0);

            fn of(element: $ty) -> Self {
                Self::new(element.into(), 0.0)
            }

            #[inline(always)]
            fn then(self, later: Self) -> Self {
                self.times(later)
            }

            #[inline(always)]
            fn value(self) -> $ty {
                times_two_to(self.value, self.exponent) as $ty
            }

            /// A row that is all in range needs no branch, and vectorises.
            #[inline(always)]
            fn scan_row(running: &mut [Self], input: &[$ty], output: &mut [$ty]) {
                let is_plain = |(x, &element): (&Self, &$ty)| (x.exponent == 0.0) & is_in_range(x.value * f64::from(element));
                if !running.iter().zip(input).map(is_plain).fold(true, |all, is_plain| all & is_plain) {
                    return scan_each(running, input, output);
                }
                for ((running, &element), out) in running.iter_mut().zip(input).zip(output) {
                    running.value *= f64::from(element);
                    *out = running.value as $ty;
                }
            }
        }
    )*};
}

scaled!(f32, f64);

#[derive(Clone, Copy)]
pub struct IntegerSum<T>(T);
#[derive(Clone, Copy)]
pub struct IntegerProduct<T>(T);
#[derive(Clone, Copy)]
pub struct Least<T>(T);
#[derive(Clone, Copy)]
pub struct Greatest<T>(T);

macro_rules! plain {
    ($name:ident<$($ty:ty),*> = $empty:expr, |$a:ident, $b:ident| $then:expr) => {$(
        impl ScanAccumulator for $name<$ty> {
            type Element = $ty;
            const EMPTY: Self = {
                #[allow(dead_code)]
                type T = $ty;
                Self($empty)
            };

            fn of(element: $ty) -> Self {
                Self(element)
            }

            fn then(self, later: Self) -> Self {
                let ($a, $b) = (self.0, later.0);
                Self($then)
            }

            fn value(self) -> $ty {
                self.0
            }
        }
    )*};
}

plain!(IntegerSum<u32, u64> = 0, |a, b| a.wrapping_add(b));
plain!(IntegerProduct<u32, u64> = 1, |a, b| a.wrapping_mul(b));
plain!(Least<i32, u32, i64, u64> = T::MAX, |a, b| a.min(b));
plain!(Greatest<i32, u32, i64, u64> = T::MIN, |a, b| a.max(b));
plain!(Least<f32, f64> = T::INFINITY, |a, b| if b < a || b.is_nan() { b } else { a });
plain!(Greatest<f32, f64> = T::NEG_INFINITY, |a, b| if b > a || b.is_nan() { b } else { a });
