//! Runs of equal keys, and reductions over them.
//!
//! The keys `[7, 7, 2, 7]` make three runs. A running sum that starts afresh at each turns `[1, 2, 3, 4]`
//! into `[1, 3, 3, 4]`, and a run's total is at its last element: `[3, 3, 4]`.

use fusor_core::ir::EdgeRule;
use fusor_core::ir::Reduction::{self, Prod, Sum};
use fusor_core::{DType, Result};

use crate::ops::check::mismatch;
use crate::{Tensor, line, sum_type};

impl Tensor {
    /// Each run's key, and its `Sum`, `Prod`, `Min` or `Max`. The first two widen integers.
    pub fn reduce_by_key(&self, reduction: Reduction, keys: &Self, axis: usize) -> Result<(Self, Self)> {
        self.check_same_device(keys)?;
        if keys.shape() != [self.shape()[axis]] {
            let expected = "the keys must be 1-d, and as long as the axis";
            return Err(mismatch(self.shape(), keys.shape(), expected));
        }
        let dtype = if matches!(reduction, Sum | Prod) { sum_type(self.dtype()) } else { self.dtype() };
        let runs = Runs::of(keys)?;
        let along = |list: Self| list.reshape(&line(self.rank(), axis, list.len()));
        let scanned = self.cast(dtype).widened().scan_runs(reduction, Some(&along(runs.numbers())?), axis)?;
        let totals = scanned.gather(axis, &along(runs.ends()? - 1.0)?)?;
        Ok((runs.keys()?, totals.cast(dtype)))
    }
}

/// The runs of equal neighbours in a 1-d tensor. NaNs are equal here.
pub(super) struct Runs {
    elements: Tensor,
    is_start: Tensor,
    /// The position of each run's first element.
    starts: Tensor,
}

impl Runs {
    /// Waits for their number.
    pub fn of(elements: &Tensor) -> Result<Self> {
        let mut is_start = elements.positions_along(0)?.eq(0.0);
        if !elements.is_empty() {
            let before = elements.shifted(0, EdgeRule::Clamp, -1, elements.len())?;
            is_start = is_start | (elements.ne(&before) & !(elements.is_nan() & before.is_nan()));
        }
        Ok(Self { elements: elements.clone(), starts: is_start.flatnonzero()?, is_start })
    }

    /// The first element of each run.
    pub fn keys(&self) -> Result<Tensor> {
        Ok(self.elements.rearranged(self.elements.gather(0, &self.starts)?))
    }

    /// For each element, the position of its run among the runs.
    pub fn numbers(&self) -> Tensor {
        self.is_start.cast(DType::U32).cumulative(Sum, 0) - 1.0
    }

    /// The number of elements in each run.
    pub fn lengths(&self) -> Result<Tensor> {
        Ok(self.ends()? - &self.starts)
    }

    /// The position after each run's last element.
    fn ends(&self) -> Result<Tensor> {
        let next = self.starts.positions_along(0)? + 1.0;
        let next_start = self.starts.gather(0, &next)?;
        Ok(next.eq(self.starts.len() as f64).select(self.elements.len() as f64, next_start))
    }
}
