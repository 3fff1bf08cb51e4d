//! Means and variances that stay within range, and that find no spread in equal elements.

use fusor_core::Result;
use fusor_core::graph::Node;
use fusor_core::ir::Reduction::Sum;

use super::count;
use crate::elementwise::arithmetic::parts_of;
use crate::elementwise::expr::Expr;

/// Three sums, each within 2e-6 in `f32`, are this many epsilons from exact together.
const ROUNDINGS: f64 = 64.0;

/// A power of two so small that no sum along `axes` of that share of each element overflows.
pub(crate) fn safe_share(x: &Node, axes: &[usize]) -> f64 {
    0.5 / count(x, axes).next_power_of_two() as f64
}

/// The `F32` or `F64` elements that take part in a reduction along `axes`.
pub(crate) struct Counted<'a> {
    op: &'static str,
    values: Expr,
    /// Which are left out, if any can be.
    is_missing: Option<Expr>,
    axes: &'a [usize],
}

impl<'a> Counted<'a> {
    fn all(op: &'static str, values: &Expr, axes: &'a [usize]) -> Self {
        Self { op, values: values.clone(), is_missing: None, axes }
    }

    pub fn without_nan(op: &'static str, values: &Expr, axes: &'a [usize]) -> Self {
        Self { is_missing: Some(values.is_nan()), ..Self::all(op, values, axes) }
    }

    /// `terms`, with 0 for the elements that are left out.
    fn kept(&self, terms: Expr) -> Expr {
        self.is_missing.iter().fold(terms, |terms, is_missing| is_missing.select(0.0, terms))
    }

    fn sum(&self, terms: &Expr) -> Result<Expr> {
        terms.reduce(self.op, Sum, self.axes)
    }

    fn count(&self) -> Result<Expr> {
        match &self.is_missing {
            None => Ok(self.values.constant(count(&self.values.0, self.axes) as f64)),
            Some(is_missing) => self.sum(&(!is_missing).cast(self.values.dtype())),
        }
    }

    pub fn mean(&self) -> Result<Expr> {
        self.mean_of(&self.kept(self.values.clone()), &self.count()?)
    }

    /// A second sum, of smaller terms, stands in where the first overflows.
    fn mean_of(&self, kept: &Expr, count: &Expr) -> Result<Expr> {
        let share = safe_share(&kept.0, self.axes);
        let (sum, smaller) = (self.sum(kept)?, self.sum(&(kept * share))?);
        let fits = sum.is_finite();
        Ok(fits.select(&sum, smaller) / fits.select(count, count * share))
    }

    /// In two passes: one finds the size of the elements and their mean, and one measures from there.
    pub fn spread(&self) -> Result<Spread> {
        let (values, count) = (self.kept(self.values.clone()), self.count()?);
        let (exponent, scale) = values.abs().greatest_or_zero(self.op, self.axes)?.exponent_and_scale();
        let distances = self.kept(&self.values * &scale - self.mean_of(&values, &count)? * &scale);

        // The mean was rounded, and that much is taken back.
        let (drift, raw) = (self.sum(&distances)?, self.sum(&(&distances * &distances))?);
        let offset = &drift / &count;
        let squares = &raw - drift * &offset;
        let is_constant = squares.le(raw * (ROUNDINGS * values.by_width(f32::EPSILON, f64::EPSILON)));
        let distances = is_constant.select(0.0, distances - offset);
        Ok(Spread { distances, squares: is_constant.select(0.0, squares), exponent, count })
    }
}

/// How far elements are from their mean, in units of `2^exponent`.
pub(crate) struct Spread {
    pub distances: Expr,
    /// The sum of the squared distances.
    pub squares: Expr,
    pub exponent: Expr,
    pub count: Expr,
}

impl Spread {
    /// Of each part of a real or complex node.
    pub fn of_parts(op: &'static str, x: &Node, axes: &[usize]) -> Result<Vec<Self>> {
        parts_of(&Expr::widened(x).0).iter().map(|part| Counted::all(op, part, axes).spread()).collect()
    }

    fn mean_square(&self, ddof: usize) -> Expr {
        &self.squares / (&self.count - ddof as f64).max(0.0)
    }

    pub fn variance(&self, ddof: usize) -> Expr {
        self.mean_square(ddof).times_two_to(&self.exponent * 2.0)
    }

    pub fn deviation(&self, ddof: usize) -> Expr {
        self.mean_square(ddof).sqrt().times_two_to(&self.exponent)
    }
}
