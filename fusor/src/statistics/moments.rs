//! Weighted means and covariances.

use fusor_core::error;
use fusor_core::graph::Node;
use fusor_core::layout::broadcast;
use fusor_core::op::{Binary, Reduction};

use crate::args::Dims;
use crate::elementwise::arithmetic::{binary, conj, each_part, real_part};
use crate::elementwise::expr::Expr;
use crate::matmul::matmul;
use crate::reduce::{mean, reduce};
use crate::view::{diagonal, with_new_axis, with_rank};
use crate::{Array, Axes, Inexact, Result};

impl<T: Inexact> Array<T> {
    /// The mean along `axes`, with each element counted by its weight. Weights that sum to 0 give NaN
    /// or an infinity.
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
        self.reduced("average", axes, |op, x, axes| average(op, x, axes, &weights.node))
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
        covariance("cov", &self.node, ddof)?.cast(T::DTYPE).map(Self::from_node)
    }

    /// Pearson's correlation of each row with each row, arranged as in [`cov`](Self::cov).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![0.0f32, 1.0, 2.0, 4.0, 2.0, 0.0], [2, 3])?;
    /// assert_eq!(a.corrcoef()?.round().to_vec()?, [1.0, -1.0, -1.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn corrcoef(&self) -> Result<Self> {
        correlation(&self.node).map(Self::from_node)
    }
}

fn average(op: &'static str, x: &Node, axes: &[usize], weights: &Node) -> Result<Node> {
    x.device().check_same(op, weights.device())?;
    let weights = Expr::widened(&aligned(op, weights, x.shape(), axes)?);
    let mut along = Dims::from_slice(weights.0.shape());
    axes.iter().for_each(|&axis| along[axis] = x.shape()[axis]);
    let total = Expr(weights.0.broadcast_to(op, &along)?.reduce(op, Reduction::Sum, axes)?);
    let sum = reduce(op, Reduction::Sum, &each_part(&Expr::widened(x).0, &|part| part * &weights), axes)?;
    each_part(&sum, &|part| part / &total).cast(x.dtype())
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

/// The covariances, in the working type.
fn covariance(op: &'static str, x: &Node, ddof: usize) -> Result<Node> {
    let Some(last) = x.rank().checked_sub(1) else {
        return Err(error::invalid(op, "the array is 0-d; it needs an axis of observations"));
    };
    let wide = Expr::widened(x).0;
    let centred = binary(op, Binary::Sub, &wide, &mean(op, &wide, &[last])?)?;
    let sums = matmul(op, &centred, &conj(&centred).swap_axes(last.saturating_sub(1), last))?;
    Ok(each_part(&sums, &|part| part / x.shape()[last].saturating_sub(ddof) as f64))
}

fn correlation(x: &Node) -> Result<Node> {
    const OP: &str = "corrcoef";
    let covariances = covariance(OP, x, 0)?;
    let variances = real_part(&covariances);
    let [down, across] = match variances.rank() {
        0 => [variances.clone(), variances],
        rank => {
            let own = diagonal(&variances, 0, [rank - 2, rank - 1])?;
            [with_new_axis(OP, &own, rank - 1)?, with_new_axis(OP, &own, rank - 2)?]
        }
    }
    .map(|variance| Expr(variance).sqrt());
    each_part(&covariances, &|part| (part / &down / &across).max(-1.0).min(1.0)).cast(x.dtype())
}
