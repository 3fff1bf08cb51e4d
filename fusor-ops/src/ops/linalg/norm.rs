//! The norms of vectors and matrices. In `f32`, `[3e30, 4e30]` has length 5e30, though its squares overflow.

use fusor_core::Result;
use fusor_core::ir::{MathFn2::Pow, part_of};

use crate::Tensor;
use crate::ops::check::invalid;

/// A norm of a matrix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MatrixNorm {
    /// The Euclidean length of all the elements.
    #[default]
    Frobenius,
    /// The greatest sum of sizes down a column.
    One,
    /// The greatest sum of sizes along a row.
    Infinity,
    /// The greatest singular value: NumPy's order 2. It is a factorisation, so it runs on the host.
    Spectral,
    /// The sum of the singular values. It too runs on the host.
    Nuclear,
}

impl Tensor {
    pub fn norm(&self, axes: &[usize], p: f64) -> Result<Self> {
        Ok(wide_norm(self, axes, p)?.cast(part_of(self.dtype())))
    }

    pub fn matrix_norm(&self, kind: MatrixNorm) -> Result<Self> {
        let batch = self.matrices()?.0;
        let (down, across) = (batch.len(), batch.len() + 1);
        let norms = match kind {
            MatrixNorm::Frobenius => wide_norm(self, &[down, across], 2.0),
            MatrixNorm::One => wide_norm(&wide_norm(self, &[down], 1.0)?, &[across], f64::INFINITY),
            MatrixNorm::Infinity => wide_norm(&wide_norm(self, &[across], 1.0)?, &[down], f64::INFINITY),
            MatrixNorm::Spectral => wide_norm(&self.svdvals()?, &[down], f64::INFINITY),
            MatrixNorm::Nuclear => wide_norm(&self.svdvals()?, &[down], 1.0),
        };
        Ok(norms?.reshape(batch)?.cast(part_of(self.dtype())))
    }
}

/// The `p`-norm in the working type, with `axes` kept.
fn wide_norm(x: &Tensor, axes: &[usize], p: f64) -> Result<Tensor> {
    let wide = x.widened();
    let size = wide.abs();
    let plain =
        |size: &Tensor| Ok(size.apply2(Pow, p).sum(axes)?.flat_at_zero(|sum| sum.apply2(Pow, p.recip())));
    match p {
        _ if p.is_nan() => Err(invalid("the order is NaN")),
        0.0 => size.ne(0.0).cast(size.dtype()).sum(axes),
        2.0 => length(&wide, axes),
        f64::INFINITY if !x.is_empty() => size.max(axes),
        1.0 | f64::INFINITY => size.sum(axes),
        f64::NEG_INFINITY => size.min(axes),
        _ if p.abs() < 1.0 || x.is_empty() => plain(&size),
        _ => {
            // Measured by the element that counts most, no power is above 1 and one of them is 1.
            let unit = if p > 0.0 { size.max(axes)? } else { size.min(axes)? };
            let unit = (unit.gt(0.0) & unit.is_finite()).select(&unit, 1.0).stop_gradient();
            Ok(plain(&(size / &unit))? * unit)
        }
    }
}

/// The root of the sum of squares, in one pass. As in Blue's algorithm, two more sums of scaled elements
/// stand in where the plain squares overflow or vanish.
fn length(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let parts = x.parts();
    let two_to = |single: f32, double: f64| x.by_width(single, double).exp2();
    let (down, up) = (two_to(-66.0, -514.0), two_to(90.0, 600.0));
    let squares = |scaled: &dyn Fn(&Tensor) -> Tensor| {
        let squares = parts.iter().map(|part| scaled(part).square());
        squares.reduce(|re, im| re + im).expect("a number has a part").sum(axes)
    };
    let plain = squares(&Tensor::clone)?;
    // Small elements count for nothing here, and would be subnormal, which is slow.
    let lowered = squares(&|part| part.abs().lt(two_to(16.0, 400.0)).select(0.0, part) * down)?;
    let raised = squares(&|part| part * up)?;

    let (is_huge, is_tiny) = (plain.eq(f64::INFINITY), plain.lt(two_to(-64.0, -512.0)));
    let unit = is_huge.select(down.recip(), is_tiny.select(up.recip(), plain.constant(1.0)));
    let squares_in_unit = is_huge.select(lowered, is_tiny.select(raised, plain));
    Ok(squares_in_unit
        .try_differentiated_as(|| squares(&|part| part * unit.recip()))?
        .flat_at_zero(Tensor::sqrt)
        * &unit)
}
