//! Weighted means and covariances.

use fusor_core::error;
use fusor_core::graph::Node;
use fusor_core::ir::Reduction::Sum;
use fusor_core::ir::broadcast;

use crate::args::Dims;
use crate::elementwise::arithmetic::{conj, each_part, from_parts, real_part, try_each_part};
use crate::elementwise::expr::Expr;
use crate::matmul::matmul;
use crate::reduce::{Spread, safe_share};
use crate::view::{diagonal, with_new_axis, with_rank};
use crate::{Array, Axes, Inexact, Result};

impl<T: Inexact> Array<T> {
    /// The mean along `axes`, with each element counted by its weight. Weights that sum to 0 give NaN.
    ///
    /// `weights` has the extents of `axes`, in their order, or else broadcasts to the array's shape.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let marks = Array::from_vec(vec![2.0f32, 4.0, 6.0, 8.0], [2, 2])?;
    /// let weights = Array::from_slice(&[3.0, 1.0], [2])?;
    /// assert_eq!(marks.average(0, &weights)?.to_vec()?, [3.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range or named twice, `weights` has another shape, or the devices differ.
    pub fn average(&self, axes: impl Axes, weights: &Array<T::Real>) -> Result<Self> {
        self.reduced_node("average", axes, |op, x, axes| average(op, x, axes, &weights.tensor.node))
    }

    /// The covariance of each row with each row: the last axis holds a variable's observations, and
    /// axes before the last two are a batch. A 1-d array gives its variance.
    ///
    /// The sums are divided by the number of observations less `ddof`, for which NumPy's default is 1.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![0.0f32, 1.0, 2.0, 4.0, 2.0, 0.0], [2, 3])?;
    /// assert_eq!(a.cov(1)?.round().to_vec()?, [1.0, -2.0, -2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the array is 0-d.
    pub fn cov(&self, ddof: usize) -> Result<Self> {
        covariance(&self.tensor.node, ddof).map(Self::from_node)
    }

    /// Pearson's correlation of each row with each row, arranged as in [`cov`](Self::cov). A constant
    /// row has none, and gives NaN.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![0.0f32, 1.0, 2.0, 4.0, 2.0, 0.0], [2, 3])?;
    /// assert_eq!(a.corrcoef()?.round().to_vec()?, [1.0, -1.0, -1.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn corrcoef(&self) -> Result<Self> {
        correlation(&self.tensor.node).map(Self::from_node)
    }
}

fn average(op: &'static str, x: &Node, axes: &[usize], weights: &Node) -> Result<Node> {
    x.device().check_same(op, weights.device())?;
    let weights = Expr::widened(&aligned(op, weights, x.shape(), axes)?);
    let mut along = Dims::from_slice(weights.0.shape());
    axes.iter().for_each(|&axis| along[axis] = x.shape()[axis]);
    let weights = Expr(weights.0.broadcast_to(op, &along)?);
    let (_, scale) = weights.abs().greatest_or_zero(op, axes)?.exponent_and_scale();
    // Tiny weights are raised, lest their products vanish. Lowering may lose the lightest, so that is
    // for a second try, where the first overflows.
    let raised = &weights * scale.max(1.0);
    let lowered = &weights * scale * (safe_share(&weights.0, axes) / 4.0);
    let (total, lowered_total) = (raised.reduce(op, Sum, axes)?, lowered.reduce(op, Sum, axes)?);
    let average = |part: &Expr| {
        let (sum, lowered_sum) =
            ((part * &raised).reduce(op, Sum, axes)?, (part * &lowered).reduce(op, Sum, axes)?);
        let fits = sum.is_finite() & total.is_finite();
        let divisor = fits.select(&total, lowered_total.clone());
        Ok(divisor.eq(0.0).select(f64::NAN, fits.select(sum, lowered_sum) / &divisor))
    };
    try_each_part(&Expr::widened(x).0, average)?.cast(x.dtype())
}

/// The weights with the rank of `shape`, to which they broadcast.
fn aligned(op: &'static str, weights: &Node, shape: &[usize], axes: &[usize]) -> Result<Node> {
    if weights.shape() != shape && weights.shape().iter().eq(axes.iter().map(|&axis| &shape[axis])) {
        let mut others = 0..;
        let own = |axis| axes.iter().position(|&chosen| chosen == axis).map(|i| shape.len() - axes.len() + i);
        let source = |axis| own(axis).or_else(|| others.next());
        let order: Dims = (0..shape.len()).filter_map(source).collect();
        return Ok(with_rank(op, weights, shape.len())?.permute(&order));
    }
    if !broadcast(op, weights.shape(), shape).is_ok_and(|both| both[..] == *shape) {
        let expected = "the weights must have the extents of the axes, or broadcast to the array";
        return Err(error::shape_mismatch(op, shape, weights.shape(), expected));
    }
    with_rank(op, weights, shape.len())
}

/// The sums of products of each row's distances from its mean with each other row's. The distances are
/// in units of `2^exponent`, which is given as a column.
fn products(op: &'static str, x: &Node) -> Result<(Node, Expr)> {
    let Some(last) = x.rank().checked_sub(1) else {
        return Err(error::invalid(op, "the array is 0-d; it needs an axis of observations"));
    };
    let parts = Spread::of_parts(op, x, &[last])?;
    let (centred, exponent) = match &parts[..] {
        [re, im] => {
            // A part that does not vary has no say in the unit, however large it is.
            let larger = re.exponent.max(&im.exponent);
            let exponent =
                re.squares.eq(0.0).select(&im.exponent, im.squares.eq(0.0).select(&re.exponent, larger));
            let converted = [re, im].map(|part| part.distances.times_two_to(&part.exponent - &exponent));
            (from_parts(&converted), exponent)
        }
        _ => (parts[0].distances.0.clone(), parts[0].exponent.clone()),
    };
    Ok((matmul(op, &centred, &conj(&centred).swap_axes(last.saturating_sub(1), last))?, exponent))
}

/// A column of values, and the same as a row. One value alone serves as both.
fn down_and_across(op: &'static str, column: &Node) -> Result<[Expr; 2]> {
    let rank = column.rank();
    let down = if rank < 2 { column.reshape(op, &[])? } else { column.clone() };
    let across = if rank < 2 { down.clone() } else { down.swap_axes(rank - 2, rank - 1) };
    Ok([down, across].map(Expr))
}

fn covariance(x: &Node, ddof: usize) -> Result<Node> {
    const OP: &str = "cov";
    let (sums, exponent) = products(OP, x)?;
    let ([down, across], freedom) =
        (down_and_across(OP, &exponent.0)?, x.shape()[x.rank() - 1].saturating_sub(ddof));
    each_part(&sums, &|part| (part / freedom as f64).times_two_to(&down + &across)).cast(x.dtype())
}

fn correlation(x: &Node) -> Result<Node> {
    const OP: &str = "corrcoef";
    let sums = products(OP, x)?.0;
    let squares = match sums.rank() {
        0 => sums.clone(),
        rank => with_new_axis(OP, &diagonal(&sums, 0, [rank - 2, rank - 1])?, rank - 1)?,
    };
    let [down, across] = down_and_across(OP, &Expr(real_part(&squares)).sqrt().0)?;
    each_part(&sums, &|part| (part / &down / &across).max(-1.0).min(1.0)).cast(x.dtype())
}
