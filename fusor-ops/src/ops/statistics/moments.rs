//! Weighted means and covariances. Both work in units of a power of two, so weights of 1e30 or distances
//! of 1e-30 do not leave the range of `f32` on the way.

use fusor_core::Result;
use fusor_core::ir::Shape;

use crate::Tensor;
use crate::ops::check::{broadcast, invalid, mismatch};
use crate::ops::reduce::spread::Spread;

impl Tensor {
    pub fn average(&self, axes: &[usize], weights: &Self) -> Result<Self> {
        self.check_same_device(weights)?;
        let weights = aligned(weights, self.shape(), axes)?.widened();
        let mut along = Shape::from_slice(weights.shape());
        axes.iter().for_each(|&axis| along[axis] = self.shape()[axis]);
        let weights = weights.broadcast_to(&along)?;
        let (_, scale) = weights.abs().max_or_zero(axes)?.exponent_and_scale();
        // Tiny weights are raised, lest their products vanish. Lowering may lose the lightest, so that is
        // for a second try, where the first overflows.
        let raised = &weights * scale.maximum(1.0);
        let lowered = &weights * scale * (weights.safe_share(axes) / 4.0);
        let (total, lowered_total) = (raised.sum(axes)?, lowered.sum(axes)?);
        let average = |part: &Self| {
            let (sum, lowered_sum) = ((part * &raised).sum(axes)?, (part * &lowered).sum(axes)?);
            let fits = sum.is_finite() & total.is_finite();
            let divisor = fits.select(&total, &lowered_total);
            Ok(divisor.eq(0.0).select(f64::NAN, fits.select(sum, lowered_sum) / &divisor))
        };
        Ok(self.widened().try_each_part(&average)?.cast(self.dtype()))
    }

    pub fn cov(&self, ddof: usize) -> Result<Self> {
        let (sums, exponent) = products(self)?;
        let (down, across) = down_and_across(exponent)?;
        let freedom = self.shape()[self.rank() - 1].saturating_sub(ddof);
        Ok((sums / freedom as f64).times_two_to(down + across).cast(self.dtype()))
    }

    pub fn corrcoef(&self) -> Result<Self> {
        let sums = products(self)?.0;
        let squares = match sums.rank() {
            0 => sums.clone(),
            rank => sums.diagonal(0, &[rank - 2, rank - 1])?.expand_dims(rank - 1)?,
        };
        let (down, across) = down_and_across(squares.real().sqrt())?;
        Ok(sums.each_part(&|part| (part / &down / &across).maximum(-1.0).minimum(1.0)).cast(self.dtype()))
    }
}

/// The weights with the rank of `shape`, to which they broadcast.
fn aligned(weights: &Tensor, shape: &[usize], axes: &[usize]) -> Result<Tensor> {
    if weights.shape() != shape && weights.shape().iter().eq(axes.iter().map(|&axis| &shape[axis])) {
        let mut others = 0..;
        let own = |axis| axes.iter().position(|&chosen| chosen == axis).map(|i| shape.len() - axes.len() + i);
        let order = (0..shape.len()).filter_map(|axis| own(axis).or_else(|| others.next()));
        return Ok(weights.with_rank(shape.len())?.permuted(order));
    }
    if !broadcast(weights.shape(), shape).is_ok_and(|both| both[..] == *shape) {
        let expected = "the weights must have the extents of the axes, or broadcast to the array";
        return Err(mismatch(shape, weights.shape(), expected));
    }
    weights.with_rank(shape.len())
}

/// The sums of products of each row's distances from its mean with each other row's. The distances are
/// in units of `2^exponent`, which is given as a column.
fn products(x: &Tensor) -> Result<(Tensor, Tensor)> {
    let Some(last) = x.rank().checked_sub(1) else {
        return Err(invalid("the array is 0-d; it needs an axis of observations"));
    };
    let parts = Spread::of_parts(x, &[last])?;
    let (centred, exponent) = match &parts[..] {
        [re, im] => {
            // A part that does not vary has no say in the unit, however large it is.
            let larger = re.exponent.maximum(&im.exponent);
            let exponent =
                re.squares.eq(0.0).select(&im.exponent, im.squares.eq(0.0).select(&re.exponent, larger));
            let [re, im] = [re, im].map(|part| part.distances().times_two_to(&part.exponent - &exponent));
            (Tensor::complex(&re, &im)?, exponent)
        }
        _ => (parts[0].distances(), parts[0].exponent.clone()),
    };
    Ok((centred.matmul(&centred.conj().swap_axes(last.saturating_sub(1), last))?, exponent))
}

/// A column of values, and the same as a row. One value alone serves as both.
fn down_and_across(column: Tensor) -> Result<(Tensor, Tensor)> {
    match column.rank() {
        0 | 1 => column.reshape(&[]).map(|value| (value.clone(), value)),
        rank => Ok((column.clone(), column.swap_axes(rank - 2, rank - 1))),
    }
}
