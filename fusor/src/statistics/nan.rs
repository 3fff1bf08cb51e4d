//! Reductions that skip NaN.

use fusor_core::graph::Node;
use fusor_core::op::Reduction::{self, ArgMax, Max, Min, Prod, Sum};
use fusor_core::{DType, error};

use super::reduce;
use crate::args::ChosenAxes;
use crate::elementwise::expr::Expr;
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
            self.reduced(stringify!($name), axes, |op, x, axes| {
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
        nanmean() "4.0" = |x: Present| x.mean();
        /// The [`var`](Self::var) of the elements that are not NaN, or NaN if there are `ddof` or fewer.
        nanvar(ddof = "1") "8.0" = |x: Present| x.variance(ddof);
        /// The square root of [`nanvar`](Self::nanvar).
        nanstd(ddof = "0") "2.0" = |x: Present| x.variance(ddof).map(|variance| variance.sqrt());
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
        position("nanargmin", Min, &self.node, ChosenAxes::of("nanargmin", axes, self.shape())?)
    }

    /// The position of the first [`nanmax`](Self::nanmax), as [`nanargmin`](Self::nanargmin).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[6.0, f32::NAN, 2.0], [3])?.nanargmax(0)?.item()?, 0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn nanargmax(&self, axes: impl Axes) -> Result<Array<u32>> {
        position("nanargmax", Max, &self.node, ChosenAxes::of("nanargmax", axes, self.shape())?)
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
        reduce(self.op, reduction, &self.is_missing.select(filler, self.values.clone()), self.axes)
    }

    fn count(&self) -> Result<Expr> {
        reduce(self.op, Sum, &(!&self.is_missing).cast(self.values.dtype()), self.axes)
    }

    fn mean(&self) -> Result<Expr> {
        Ok(self.reduce(Sum, 0.0)? / self.count()?)
    }

    fn variance(&self, ddof: usize) -> Result<Expr> {
        let distance = self.is_missing.select(0.0, &self.values - self.mean()?);
        let (squares, freedom) =
            (reduce(self.op, Sum, &(&distance * &distance), self.axes)?, self.count()? - ddof as f64);
        Ok(freedom.le(0.0).select(f64::NAN, squares / freedom))
    }

    fn extreme(&self, reduction: Reduction) -> Result<Expr> {
        let extreme =
            self.reduce(reduction, if reduction == Min { f64::INFINITY } else { f64::NEG_INFINITY })?;
        Ok(reduce(self.op, Min, &self.is_missing, self.axes)?.select(f64::NAN, extreme))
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
    let first = reduce(op, ArgMax, &present.values.eq(extreme).cast(DType::U32), &axes.axes)?;
    Ok(Array::positions(first.0.reshape(op, &axes.reduced(x.shape()))?, axes.count(x.shape())))
}
