//! The norms of vectors and matrices.

use fusor_core::error;
use fusor_core::graph::Node;
use fusor_core::ir::MathFn2::Pow;
use fusor_core::ir::Reduction::{Max, Min, Sum};

use super::matrices;
use crate::elementwise::arithmetic::{abs, parts_of};
use crate::elementwise::expr::Expr;
use crate::{Array, Axes, Element, Inexact, Result};

/// The Euclidean length along `axes`. Over both axes of a matrix, that is its Frobenius norm. It
/// overflows or vanishes only if the length itself does.
///
/// ```
/// # use fusor::{linalg, prelude::*};
/// let v = Array::from_slice(&[3.0f32, -4.0], [2])?;
/// assert!(linalg::norm(&v, ..)?.allclose(5.0, 1e-6, 0.0)?);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If an axis is out of range or named twice.
pub fn norm<T: Inexact>(a: &Array<T>, axes: impl Axes) -> Result<Array<T::Real>> {
    norm_with(a, axes, 2.0)
}

/// The `p`-norm along `axes`: NumPy's `vector_norm`. A `p` of 0 counts the elements that are not 0,
/// and an infinite one gives the greatest size, or if negative the least.
///
/// ```
/// # use fusor::{linalg, prelude::*};
/// let v = Array::from_slice(&[3.0f32, -4.0], [2])?;
/// assert_eq!(linalg::norm_with(&v, .., 1.0)?.item()?, 7.0);
/// assert_eq!(linalg::norm_with(&v, .., f64::INFINITY)?.item()?, 4.0);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As [`norm`], and if `p` is NaN.
pub fn norm_with<T: Inexact>(a: &Array<T>, axes: impl Axes, p: f64) -> Result<Array<T::Real>> {
    a.reduced_node("norm", axes, |op, x, axes| vector_norm(op, x, axes, p)?.cast(T::Real::DTYPE))
}

/// The norm in the working type, with `axes` kept.
fn vector_norm(op: &'static str, x: &Node, axes: &[usize], p: f64) -> Result<Node> {
    let wide = Expr::widened(x).0;
    let size = Expr(abs(&wide));
    let sum = |terms: Expr| terms.0.reduce(op, Sum, axes).map(Expr);
    match p {
        _ if p.is_nan() => Err(error::invalid(op, "the order is NaN")),
        0.0 => Ok(sum(size.ne(0.0).cast(size.dtype()))?.0),
        2.0 => Ok(length(op, &wide, axes)?.0),
        f64::INFINITY if !x.is_empty() => size.0.reduce(op, Max, axes),
        1.0 | f64::INFINITY => Ok(sum(size)?.0),
        f64::NEG_INFINITY => size.0.reduce(op, Min, axes),
        _ if p.abs() < 1.0 || x.is_empty() => Ok(sum(size.apply2(Pow, p))?.apply2(Pow, p.recip()).0),
        _ => {
            // Measured by the element that counts most, no power is above 1 and one of them is 1.
            let unit = size.reduce(op, if p > 0.0 { Max } else { Min }, axes)?;
            let unit = (unit.gt(0.0) & unit.is_finite()).select(&unit, unit.constant(1.0));
            Ok((sum((size / &unit).apply2(Pow, p))?.apply2(Pow, p.recip()) * unit).0)
        }
    }
}

/// The root of the sum of squares, in one pass. As in Blue's algorithm, two more sums of scaled elements
/// stand in where the plain squares overflow or vanish.
fn length(op: &'static str, x: &Node, axes: &[usize]) -> Result<Expr> {
    let parts = parts_of(x);
    let two_to = |single: f32, double: f64| parts[0].by_width(single, double).exp2();
    let (down, up) = (two_to(-66.0, -514.0), two_to(90.0, 600.0));
    let squares = |scaled: &dyn Fn(&Expr) -> Expr| {
        let squares = parts.iter().map(scaled).map(|part| &part * &part);
        squares.reduce(|re, im| re + im).expect("a number has a part").reduce(op, Sum, axes)
    };
    let plain = squares(&Expr::clone)?;
    // Small elements count for nothing here, and would be subnormal, which is slow.
    let lowered = squares(&|part| part.abs().lt(two_to(16.0, 400.0)).select(0.0, part.clone()) * down)?;
    let raised = squares(&|part| part * up)?;

    let (is_huge, is_tiny) = (plain.eq(f64::INFINITY), plain.lt(two_to(-64.0, -512.0)));
    let unit = is_huge.select(down.recip(), is_tiny.select(up.recip(), plain.constant(1.0)));
    Ok(is_huge.select(lowered, is_tiny.select(raised, plain)).sqrt() * unit)
}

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

/// A norm of each matrix.
///
/// ```
/// # use fusor::{linalg::{self, MatrixNorm}, prelude::*};
/// let a = Array::from_vec(vec![1.0f32, -2.0, 3.0, 4.0], [2, 2])?;
/// assert_eq!(linalg::matrix_norm(&a, MatrixNorm::One)?.item()?, 6.0);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there are fewer than two axes. `Spectral` and `Nuclear` fail as `svdvals` does, and without the
/// feature `linalg`.
pub fn matrix_norm<T: Inexact>(a: &Array<T>, kind: MatrixNorm) -> Result<Array<T::Real>> {
    untyped_matrix_norm(&a.tensor.node, kind)?.cast(T::Real::DTYPE).map(Array::from_node)
}

fn untyped_matrix_norm(a: &Node, kind: MatrixNorm) -> Result<Node> {
    const OP: &str = "matrix_norm";
    let batch = matrices(OP, a)?.0;
    let (down, across) = (batch.len(), batch.len() + 1);
    let greatest_sum =
        |along, among| vector_norm(OP, &vector_norm(OP, a, &[along], 1.0)?, &[among], f64::INFINITY);
    let norms = match kind {
        MatrixNorm::Frobenius => vector_norm(OP, a, &[down, across], 2.0),
        MatrixNorm::One => greatest_sum(down, across),
        MatrixNorm::Infinity => greatest_sum(across, down),
        #[cfg(feature = "linalg")]
        MatrixNorm::Spectral | MatrixNorm::Nuclear => {
            let p = if kind == MatrixNorm::Nuclear { 1.0 } else { f64::INFINITY };
            vector_norm(OP, &super::factor::singular_values(OP, a)?, &[down], p)
        }
        #[cfg(not(feature = "linalg"))]
        MatrixNorm::Spectral | MatrixNorm::Nuclear => {
            Err(error::invalid(OP, format_args!("{kind:?} needs fusor's feature `linalg`")))
        }
    };
    norms?.reshape(OP, batch)
}
