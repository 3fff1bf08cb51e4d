//! Means and variances that stay within range, and that find no spread in equal elements.
//!
//! The `f32` elements [1e30, 3e30] have a deviation of 1e30, though their squares overflow. So the
//! distances from the mean are measured in a power of two near the largest element.

use fusor_core::Result;
use fusor_core::ir::MathFn2::Hypot;

use crate::Tensor;

/// Three sums, each within 2e-6 in `f32`, are this many epsilons from exact together.
const ROUNDINGS: f64 = 64.0;

impl Tensor {
    pub fn var(&self, axes: &[usize], ddof: usize) -> Result<Self> {
        self.measure_spread("var", (axes, ddof), Spread::variance, |re, im| re + im)
    }

    /// It has twice the range of the variance.
    pub fn std(&self, axes: &[usize], ddof: usize) -> Result<Self> {
        // `hypot` would let an infinite part hide a NaN.
        let join = |re: Self, im: Self| (re.is_nan() | im.is_nan()).select(f64::NAN, re.apply2(Hypot, im));
        self.measure_spread("std", (axes, ddof), Spread::deviation, join)
    }

    fn measure_spread(
        &self,
        name: &'static str,
        (axes, ddof): (&[usize], usize),
        measure: fn(&Spread, usize) -> Self,
        join: fn(Self, Self) -> Self,
    ) -> Result<Self> {
        self.by_kept_formula((name, axes.iter().copied().chain([ddof]).collect()), &|x| {
            let joined = Spread::of_parts(x, axes)?.iter().map(|part| measure(part, ddof)).reduce(join);
            Ok(joined.expect("a number has a part").cast(fusor_core::ir::part_of(x.dtype())))
        })
    }

    /// A power of two so small that no sum along `axes` of that share of each element overflows.
    pub(crate) fn safe_share(&self, axes: &[usize]) -> f64 {
        0.5 / self.count(axes).next_power_of_two() as f64
    }
}

/// The `F32` or `F64` elements that take part in a reduction along `axes`.
pub(crate) struct Sample<'a> {
    pub values: Tensor,
    /// Which are left out, if any can be.
    pub is_missing: Option<Tensor>,
    pub axes: &'a [usize],
}

impl Sample<'_> {
    /// `terms`, with 0 for the elements that are left out.
    fn kept(&self, terms: Tensor) -> Tensor {
        self.is_missing.iter().fold(terms, |terms, is_missing| is_missing.select(0.0, terms))
    }

    /// How many elements take part in each result.
    fn count(&self) -> Result<Tensor> {
        match &self.is_missing {
            None => Ok(self.values.constant(self.values.count(self.axes) as f64)),
            Some(is_missing) => (!is_missing).cast(self.values.dtype()).sum(self.axes),
        }
    }

    pub fn mean(&self) -> Result<Tensor> {
        self.mean_of(&self.kept(self.values.clone()), &self.count()?)
    }

    /// A second sum, of smaller terms, stands in where the first overflows.
    fn mean_of(&self, kept: &Tensor, count: &Tensor) -> Result<Tensor> {
        let share = kept.safe_share(self.axes);
        let (sum, smaller) = (kept.sum(self.axes)?, (kept * share).sum(self.axes)?);
        let fits = sum.is_finite();
        Ok(fits.select(&sum, smaller) / fits.select(count, count * share))
    }

    /// In two passes: one finds the size of the elements and their mean, and one measures from there.
    pub fn spread(&self) -> Result<Spread> {
        let (values, count) = (self.kept(self.values.clone()), self.count()?);
        let (exponent, scale) = values.abs().max_or_zero(self.axes)?.exponent_and_scale();
        let distances =
            self.kept(&self.values * &scale - self.mean_of(&values, &count)?.stop_gradient() * &scale);
        // The mean was rounded, and that much is taken back.
        let (drift, raw) = (distances.sum(self.axes)?, distances.square().sum(self.axes)?);
        let offset = &drift / &count;
        let squares = &raw - drift * &offset;
        let is_constant = squares.le(raw * (ROUNDINGS * values.by_width(f32::EPSILON, f64::EPSILON)));
        let squares = unless_constant(squares, &is_constant);
        Ok(Spread { rough_distances: distances, offset, is_constant, squares, exponent, count })
    }
}

fn unless_constant(value: Tensor, is_constant: &Tensor) -> Tensor {
    is_constant.select(0.0, &value).differentiated_as(|| value)
}

/// How far elements are from their mean, in units of `2^exponent`.
pub(crate) struct Spread {
    /// From the rounded mean, which is off by the `offset`.
    rough_distances: Tensor,
    offset: Tensor,
    is_constant: Tensor,
    /// The sum of the squared distances.
    pub squares: Tensor,
    pub exponent: Tensor,
    pub count: Tensor,
}

impl Spread {
    /// Of each part of a real or complex tensor.
    pub fn of_parts(x: &Tensor, axes: &[usize]) -> Result<Vec<Self>> {
        x.widened()
            .parts()
            .into_iter()
            .map(|values| Sample { values, is_missing: None, axes }.spread())
            .collect()
    }

    pub fn distances(&self) -> Tensor {
        unless_constant(&self.rough_distances - &self.offset, &self.is_constant)
    }

    fn mean_square(&self, ddof: usize) -> Tensor {
        &self.squares / (&self.count - ddof as f64).maximum(0.0)
    }

    pub fn variance(&self, ddof: usize) -> Tensor {
        self.mean_square(ddof).times_two_to(&self.exponent * 2.0)
    }

    pub fn deviation(&self, ddof: usize) -> Tensor {
        self.mean_square(ddof).flat_at_zero(Tensor::sqrt).times_two_to(&self.exponent)
    }
}
