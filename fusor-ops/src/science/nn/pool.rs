//! Pooling: a reduction over a view of windows.

use fusor_core::Result;

use crate::check::invalid;
use crate::{Exact, Tensor};

/// The windows of `max_pool2d` and `avg_pool2d`. Each pair is for the rows and then the columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Pool2d {
    window: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
}

impl Pool2d {
    /// Windows of this size, side by side, with no padding.
    pub const fn new(window: [usize; 2]) -> Self {
        Self { window, stride: window, padding: [0; 2] }
    }

    /// How far a window moves from one result to the next.
    pub const fn stride(self, stride: [usize; 2]) -> Self {
        Self { stride, ..self }
    }

    /// How far a window reaches past each edge. What is out there does not count.
    pub const fn padding(self, padding: [usize; 2]) -> Self {
        Self { padding, ..self }
    }

    /// `reduce` of each window, with `fill` beyond the edges.
    fn reduced(
        self,
        images: &Tensor,
        fill: f64,
        reduce: fn(&Tensor, &[usize]) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let ((batch, rows, columns), rank) = (images.matrices()?, images.rank());
        let fits = |at: usize, len: usize| {
            let (window, padding) = (self.window[at], self.padding[at]);
            len > 0
                && self.stride[at] > 0
                && padding < window
                && window <= len.saturating_add(padding.saturating_mul(2))
        };
        if !fits(0, rows) || !fits(1, columns) {
            return Err(invalid(format_args!(
                "a window must move, be wider than its padding, and fit a padded image; {self:?} on shape {:?}",
                images.shape()
            )));
        }
        let widths = Vec::from_iter(batch.iter().map(|_| (0, 0)).chain(self.padding.map(|own| (own, own))));
        let mut windows = images
            .pad_by(&widths, Err(&Exact::Real(fill).to_bytes(images.dtype())[..images.dtype().size()]))?;
        for (axis, (window, stride)) in (batch.len()..).zip(self.window.into_iter().zip(self.stride)) {
            let all = windows.sliding_window_view(window, axis)?;
            let len = all.shape()[axis];
            windows = all.slice_axis(axis, 0, stride.min(len) as isize, len.div_ceil(stride));
        }
        reduce(&windows, &[rank, rank + 1])?.squeeze(&[rank, rank + 1])
    }
}

impl Tensor {
    pub fn max_pool2d(&self, pool: Pool2d) -> Result<Self> {
        pool.reduced(self, f64::NEG_INFINITY, Self::max)
    }

    pub fn avg_pool2d(&self, pool: Pool2d) -> Result<Self> {
        let sums = pool.reduced(&self.widened(), 0.0, Self::sum)?;
        let counts = match pool.padding {
            [0, 0] => sums.constant((pool.window[0] * pool.window[1]) as f64),
            _ => pool.reduced(
                &sums.constant(1.0).broadcast_to(&self.shape()[self.rank() - 2..])?,
                0.0,
                Self::sum,
            )?,
        };
        Ok((sums / counts).cast(self.dtype()))
    }
}
