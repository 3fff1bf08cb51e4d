//! Reductions that skip NaN.

use fusor_core::graph::Node;
use fusor_core::ir::Reduction;
use fusor_core::ir::Reduction::{ArgMax, Max, Min, Prod, Sum};
use fusor_core::{DType, error};

use crate::args::ChosenAxes;
use crate::elementwise::expr::Expr;
use crate::reduce::{Counted, Spread, reduce};
use crate::{Array, Axes, Float, Result};

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident($($parameter:ident = $example:literal)?) $value:literal = $body:expr;)*) => {$(
        $(#[$doc])*
        ///
        /// ```
        /// # use fusor::prelude::*;
        /// let a = Array::from_slice(&[6.0, f32::NAN, 2.0], [3])?;
        #[doc = concat!("assert_eq!(a.", stringify!($name), "(..", $(", ", $example,)? ")?.item()?, ", $value, ");")]
        /// # Ok::<(), Error>(())
        /// ```
        pub fn $name(&self, axes: impl Axes $(, $parameter: usize)?) -> Result<Self> {
            self.reduced_node(stringify!($name), axes, |op, x, axes| {
                Ok($body(Present::of(op, x, axes))?.cast(x.dtype()).0)
            })
        }
    )*};
}

impl<T: Float> Array<T> {
    reductions! {
        /// [`sum`](Self::sum), with NaN as 0.
        nansum() "8.0" = |x: Present| x.reduce(Sum, 0.0);
        /// [`prod`](Self::prod), with NaN as 1.
        nanprod() "12.0" = |x: Present| x.reduce(Prod, 1.0);
        /// The [`mean`](Self::mean) of the elements that are not NaN, or NaN if there are none.
        nanmean() "4.0" = |x: Present| x.counted().mean();
        /// The [`var`](Self::var) of the elements that are not NaN, or NaN if there are `ddof` or fewer.
        nanvar(ddof = "1") "8.0" = |x: Present| x.measure(Spread::variance, ddof);
        /// The square root of [`nanvar`](Self::nanvar).
        nanstd(ddof = "0") "2.0" = |x: Present| x.measure(Spread::deviation, ddof);
        /// The [`min`](Self::min) of the elements that are not NaN, or NaN if all are.
        nanmin() "2.0" = |x: Present| x.extreme(Min);
        /// The [`max`](Self::max) of the elements that are not NaN, or NaN if all are.
        nanmax() "6.0" = |x: Present| x.extreme(Max);
    }

    /// The position of the first [`nanmin`](Self::nanmin). It waits, to learn whether there is one.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[6.0, f32::NAN, 2.0], [3])?.nanargmin(0)?.item()?, 2);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`argmin`](Self::argmin), and if all the elements that make one result are NaN.
    pub fn nanargmin(&self, axes: impl Axes) -> Result<Array<u32>> {
        position("nanargmin", Min, &self.tensor.node, ChosenAxes::of("nanargmin", axes, self.shape())?)
    }

    /// The position of the first [`nanmax`](Self::nanmax), as [`nanargmin`](Self::nanargmin).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[6.0, f32::NAN, 2.0], [3])?.nanargmax(0)?.item()?, 0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn nanargmax(&self, axes: impl Axes) -> Result<Array<u32>> {
        position("nanargmax", Max, &self.tensor.node, ChosenAxes::of("nanargmax", axes, self.shape())?)
    }
}

/// The elements that are not NaN, about to be reduced.
struct Present<'a> {
    op: &'static str,
    values: Expr,
    is_missing: Expr,
    axes: &'a [usize],
}

impl<'a> Present<'a> {
    fn of(op: &'static str, x: &Node, axes: &'a [usize]) -> Self {
        let values = Expr::widened(x);
        Self { op, is_missing: values.is_nan(), values, axes }
    }

    fn reduce(&self, reduction: Reduction, filler: f64) -> Result<Expr> {
        let filled = self.is_missing.select(filler, self.values.clone());
        reduce(self.op, reduction, &filled.0, self.axes).map(Expr)
    }

    fn counted(&self) -> Counted<'a> {
        Counted::without_nan(self.op, &self.values, self.axes)
    }

    fn measure(&self, measure: fn(&Spread, usize) -> Expr, ddof: usize) -> Result<Expr> {
        let spread = self.counted().spread()?;
        Ok(spread.count.le(ddof as f64).select(f64::NAN, measure(&spread, ddof)))
    }

    fn extreme(&self, reduction: Reduction) -> Result<Expr> {
        let extreme =
            self.reduce(reduction, if reduction == Min { f64::INFINITY } else { f64::NEG_INFINITY })?;
        Ok(self.is_missing.reduce(self.op, Min, self.axes)?.select(f64::NAN, extreme))
    }
}

fn position(op: &'static str, reduction: Reduction, x: &Node, axes: ChosenAxes) -> Result<Array<u32>> {
    let present = Present::of(op, x, &axes.axes);
    let extreme = present.extreme(reduction)?;
    if Array::<bool>::from_node(extreme.is_nan().0).any(..)?.item()? {
        let reason =
            format_args!("shape {:?} has a slice along axes {:?} that is all NaN", x.shape(), axes.axes);
        return Err(error::invalid(op, reason));
    }
    let first = present.values.eq(extreme).cast(DType::U32).reduce(op, ArgMax, &axes.axes)?;
    Ok(Array::positions(first.0.reshape(op, &axes.reduced(x.shape()))?, axes.count(x.shape())))
}
