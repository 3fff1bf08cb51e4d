//! Reductions that skip NaN. It gives way to what changes nothing: 0 in a sum, and infinity in a minimum.

use fusor_core::ir::Reduction::{self, Max, Min};
use fusor_core::{DType, Result};

use crate::Tensor;
use crate::ops::check::invalid;
use crate::ops::reduce::reductions;
use crate::ops::reduce::spread::{Sample, Spread};
use crate::tracing::Status;

impl Tensor {
    reductions! {
        nansum = |x, axes| x.skipping_nan(|x, is_nan| is_nan.select(0.0, x).sum(axes));
        nanprod = |x, axes| x.skipping_nan(|x, is_nan| is_nan.select(1.0, x).prod(axes));
        nanmean = |x, axes| Ok(without_nan(x, axes).mean()?.cast(x.dtype()));
        nanmin = |x, axes| x.skipping_nan(|x, is_nan| extreme(x, &is_nan, Min, axes));
        nanmax = |x, axes| x.skipping_nan(|x, is_nan| extreme(x, &is_nan, Max, axes));
        nanargmin = |x, axes| first_extreme(&x.widened(), Min, axes);
        nanargmax = |x, axes| first_extreme(&x.widened(), Max, axes);
    }

    pub fn nanvar(&self, axes: &[usize], ddof: usize) -> Result<Self> {
        self.nan_spread(axes, ddof, Spread::variance)
    }

    pub fn nanstd(&self, axes: &[usize], ddof: usize) -> Result<Self> {
        self.nan_spread(axes, ddof, Spread::deviation)
    }

    fn nan_spread(&self, axes: &[usize], ddof: usize, measure: fn(&Spread, usize) -> Self) -> Result<Self> {
        let spread = without_nan(self, axes).spread()?;
        Ok(spread.count.le(ddof as f64).select(f64::NAN, measure(&spread, ddof)).cast(self.dtype()))
    }

    /// A formula of the elements in their working type, and of which are NaN.
    fn skipping_nan(&self, formula: impl FnOnce(&Self, Self) -> Result<Self>) -> Result<Self> {
        let x = self.widened();
        Ok(formula(&x, x.is_nan())?.cast(self.dtype()))
    }
}

fn without_nan<'a>(x: &Tensor, axes: &'a [usize]) -> Sample<'a> {
    let values = x.widened();
    Sample { is_missing: Some(values.is_nan()), values, axes }
}

/// The `Min` or `Max`, or NaN where all are.
fn extreme(x: &Tensor, is_nan: &Tensor, reduction: Reduction, axes: &[usize]) -> Result<Tensor> {
    let loser = if reduction == Min { f64::INFINITY } else { f64::NEG_INFINITY };
    let extreme = is_nan.select(loser, x).reduce(reduction, axes)?;
    Ok(is_nan.all(axes)?.select(f64::NAN, extreme))
}

fn first_extreme(x: &Tensor, reduction: Reduction, axes: &[usize]) -> Result<Tensor> {
    let (shape, is_nan) = (x.shape(), x.is_nan());
    let extreme = extreme(x, &is_nan, reduction, axes)?;
    let error = invalid(format_args!("shape {shape:?} has a slice along axes {axes:?} that is all NaN"));
    let is_bad = extreme.is_nan().any(&extreme.all_axes())?;
    Status::of(&is_bad, &is_bad, move |_| error.clone())?.settle()?;
    x.eq(extreme).cast(DType::U32).argmax(axes)
}
