//! Medians and quantiles, by sorting.

use fusor_core::graph::{Node, transfer};
use fusor_core::ir::{Binary, Reduction, Unary};
use fusor_core::{DType, error};

use crate::args::{ChosenAxes, Dims};
use crate::elementwise::expr::Expr;
use crate::{Array, Axes, Element, Float, Result};

impl<T: Float> Array<T> {
    /// The middle element along `axes`, or the mean of the middle two. It is NaN if any element is,
    /// or if there are none. [`cast`](Self::cast) integers first.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![7.0f32, 1.0, 4.0, 9.0, 2.0, 3.0], [2, 3])?;
    /// assert_eq!(a.median(1)?.to_vec()?, [4.0, 3.0]);
    /// assert_eq!(a.median(..)?.item()?, 3.5);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range or named twice, or more than `u32::MAX` elements make one result.
    pub fn median(&self, axes: impl Axes) -> Result<Self> {
        self.one_quantile("median", 0.5, axes, Nan::Propagates)
    }

    /// The value that is the fraction `q` of the way through the sorted elements along `axes`,
    /// interpolated linearly between its neighbours. NaN is as in [`median`](Self::median).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_slice(&[30.0f32, 10.0, 20.0], [3])?;
    /// assert_eq!(a.quantile(0.75, ..)?.item()?, 25.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `median`, and if `q` is not from 0 to 1.
    pub fn quantile(&self, q: f64, axes: impl Axes) -> Result<Self> {
        self.one_quantile("quantile", q, axes, Nan::Propagates)
    }

    /// The [`quantile`](Self::quantile) at each of `qs`, along a new first axis. It sorts once.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let quartiles = Array::arange(0.0f32, 9.0, 1.0)?.quantiles(&[0.25, 0.5, 0.75], ..)?;
    /// assert_eq!(quartiles.to_vec()?, [2.0, 4.0, 6.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn quantiles(&self, qs: &[f64], axes: impl Axes) -> Result<Self> {
        const OP: &str = "quantiles";
        let axes = ChosenAxes::of(OP, axes, self.shape())?;
        let shape = [&[qs.len()], &axes.reduced(self.shape())[..]].concat();
        quantiles(OP, &self.tensor.node, qs, &axes, Nan::Propagates)?.reshape(OP, &shape).map(Self::from_node)
    }

    /// The [`median`](Self::median) of the elements that are not NaN.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[6.0, f32::NAN, 2.0], [3])?.nanmedian(..)?.item()?, 4.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn nanmedian(&self, axes: impl Axes) -> Result<Self> {
        self.one_quantile("nanmedian", 0.5, axes, Nan::IsSkipped)
    }

    /// The [`quantile`](Self::quantile) of the elements that are not NaN.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[6.0, f32::NAN, 2.0], [3])?.nanquantile(0.25, ..)?.item()?, 3.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn nanquantile(&self, q: f64, axes: impl Axes) -> Result<Self> {
        self.one_quantile("nanquantile", q, axes, Nan::IsSkipped)
    }

    fn one_quantile(&self, op: &'static str, q: f64, axes: impl Axes, nan: Nan) -> Result<Self> {
        let axes = ChosenAxes::of(op, axes, self.shape())?;
        quantiles(op, &self.tensor.node, &[q], &axes, nan)?
            .reshape(op, &axes.reduced(self.shape()))
            .map(Self::from_node)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Nan {
    Propagates,
    IsSkipped,
}

/// A row for each of `qs`, and a column for each result of the reduction.
fn quantiles(op: &'static str, x: &Node, qs: &[f64], axes: &ChosenAxes, nan: Nan) -> Result<Node> {
    if let Some(q) = qs.iter().find(|q| !(0.0..=1.0).contains(*q)) {
        return Err(error::invalid(op, format_args!("the fraction {q} is not from 0 to 1")));
    }
    let (lines, len) = (axes.reduced(x.shape()).iter().product(), axes.count(x.shape()));
    if x.is_empty() || qs.is_empty() {
        return Expr::of(x).constant(f64::NAN).0.broadcast_to(op, &[qs.len(), lines]);
    }
    let mut order: Dims = (0..x.rank()).collect();
    order.sort_by_key(|axis| axes.axes.contains(axis));
    let sorted = Expr::widened(x).0.permute(&order).reshape(op, &[lines, len])?.sort(op, 1, false)?;
    let last = match nan {
        Nan::Propagates => row_of(op, x, &[(len - 1) as u32])?,
        Nan::IsSkipped => {
            (!Expr::of(&sorted).is_nan()).cast(DType::U32).reduce(op, Reduction::Sum, &[1])?.max(1.0) - 1.0
        }
    };
    let at = |position: &Expr| sorted.gather(op, 1, &position.0).map(Expr);
    let (below, fraction) = scaled(op, &last, qs, sorted.dtype())?;
    let (low, high, greatest) = (at(&below)?, at(&(&below + 1.0).min(&last))?, at(&last)?);
    // This form cannot overflow, and with the ends taken apart no infinity is multiplied by 0.
    let between = (&low * (1.0 - &fraction) + &high * &fraction).max(&low).min(&high);
    let value = fraction.eq(0.0).select(low, fraction.eq(1.0).select(high, between));
    Ok(greatest.is_nan().select(greatest, value).cast(x.dtype()).0.swap_axes(0, 1))
}

/// Host values as one row, on the device of `beside`.
fn row_of<T: Element>(op: &'static str, beside: &Node, values: &[T]) -> Result<Expr> {
    let (device, shape, bytes) = (beside.device(), [1, values.len()], bytemuck::cast_slice(values));
    if values.len() == 1 {
        return Ok(Expr(Node::splat(device, T::DTYPE, Dims::from_slice(&shape), bytes)));
    }
    transfer::upload(op, device, T::DTYPE, &shape, bytes).map(Expr)
}

/// The `U32` whole part, and the fraction in `dtype`, of `last` times each of `qs`.
fn scaled(op: &'static str, last: &Expr, qs: &[f64], dtype: DType) -> Result<(Expr, Expr)> {
    if dtype == DType::F64 {
        let position = last.cast(dtype) * row_of(op, &last.0, qs)?;
        let whole = position.unary(Unary::Floor);
        return Ok((whole.cast(DType::U32), position - whole));
    }
    // An `f32` would lose the fraction on a long axis, so this is in fixed point, with 64 bits of `q`.
    const WORD: f64 = (1u64 << 32) as f64;
    let word = |shift: u32| {
        let bits = |q: &f64| ((q * WORD * WORD) as u64 >> shift) as u32;
        row_of(op, &last.0, &qs.iter().map(bits).collect::<Vec<_>>())
    };
    let (high, low) = (word(32)?, word(0)?);
    let middle = last * &high;
    let fraction = &middle + last.binary(Binary::MulHigh, low);
    let whole = last.binary(Binary::MulHigh, high) + fraction.lt(middle).cast(DType::U32);
    Ok((whole, fraction.cast(dtype) * WORD.recip()))
}
