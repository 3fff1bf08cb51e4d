//! Normalised exponentials. Each subtracts the greatest element first: the exponentials of `[1000, 999]`
//! overflow, but those of `[0, -1]` have the same ratio.

use fusor_core::Result;

use crate::Tensor;

impl Tensor {
    pub fn softmax(&self, axes: &[usize]) -> Result<Self> {
        let x = self.widened();
        let exponentials = (&x - x.max_or_zero(axes)?.stop_gradient()).exp();
        Ok((&exponentials / exponentials.sum(axes)?).cast(self.dtype()))
    }

    pub fn log_softmax(&self, axes: &[usize]) -> Result<Self> {
        let x = self.widened();
        let (greatest, excess) = greatest_and_excess(&x, axes)?;
        Ok((x - greatest - excess).cast(self.dtype()))
    }

    pub fn logsumexp(&self, axes: &[usize]) -> Result<Self> {
        let (greatest, excess) = greatest_and_excess(&self.widened(), axes)?;
        Ok((greatest + excess).cast(self.dtype()))
    }
}

/// The greatest element, and how far `logsumexp` is above it.
///
/// The greatest element's exponential is 1, which would absorb the others: those of [0, -40] add up
/// to 1 in any float. So the ones are counted apart.
fn greatest_and_excess(x: &Tensor, axes: &[usize]) -> Result<(Tensor, Tensor)> {
    let greatest = x.max_or_zero(axes)?.stop_gradient();
    let (is_greatest, exponentials) = (x.eq(&greatest), (x - &greatest).exp());
    let others = is_greatest.select(0.0, &exponentials).sum(axes)?;
    let ties = is_greatest.cast(x.dtype()).sum(axes)? - 1.0;
    Ok((greatest, (others + ties).try_differentiated_as(|| exponentials.sum(axes))?.ln_1p()))
}
