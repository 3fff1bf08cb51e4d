//! Runs of equal keys, and reductions over them.

use fusor_core::graph::Node;
use fusor_core::ir::{Binary, EdgeRule, Reduction};
use fusor_core::{DType, error};

use super::positions_along;
use super::scan::segmented_scan;
use crate::args::axis_of;
use crate::elementwise::arithmetic::{binary, classify};
use crate::elementwise::expr::Expr;
use crate::view::line;
use crate::{Array, Element, Int, Number, Result};

impl<T: Number> Array<T> {
    /// Sums each run of slices along `axis` whose `keys` are equal, and returns each run's key and
    /// sum. It waits for the number of runs.
    ///
    /// As in ArrayFire, only neighbours make a run: to group equal keys wherever they are, sort by key
    /// first. The type and accuracy are those of [`sum`](Self::sum).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let keys = Array::from_slice(&[7, 7, 2, 7], [4])?;
    /// let (keys, sums) = Array::arange(1i32, 5, 1)?.sum_by_key(&keys, 0)?;
    /// assert_eq!(keys.to_vec()?, [7, 2, 7]);
    /// assert_eq!(sums.to_vec()?, [3, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, `keys` is not 1-d and of its length, the devices differ, or the
    /// device fails.
    pub fn sum_by_key<K: Element>(
        &self,
        keys: &Array<K>,
        axis: impl Int,
    ) -> Result<(Array<K>, Array<T::Sum>)> {
        self.by_key("sum_by_key", Reduction::Sum, keys, axis)
    }

    /// The product of each run, as [`sum_by_key`](Self::sum_by_key) gives its sum.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let keys = Array::from_slice(&[0, 0, 1, 1], [4])?;
    /// assert_eq!(Array::arange(1i32, 5, 1)?.prod_by_key(&keys, 0)?.1.to_vec()?, [2, 12]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn prod_by_key<K: Element>(
        &self,
        keys: &Array<K>,
        axis: impl Int,
    ) -> Result<(Array<K>, Array<T::Sum>)> {
        self.by_key("prod_by_key", Reduction::Prod, keys, axis)
    }
}

impl<T: Element> Array<T> {
    /// The least element of each run, as [`sum_by_key`](Self::sum_by_key) gives its sum. NaN propagates.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let keys = Array::from_slice(&[0, 0, 1, 1], [4])?;
    /// assert_eq!(Array::arange(1, 5, 1)?.min_by_key(&keys, 0)?.1.to_vec()?, [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn min_by_key<K: Element>(&self, keys: &Array<K>, axis: impl Int) -> Result<(Array<K>, Self)> {
        self.by_key("min_by_key", Reduction::Min, keys, axis)
    }

    /// The greatest element of each run, as [`sum_by_key`](Self::sum_by_key) gives its sum. NaN
    /// propagates.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let keys = Array::from_slice(&[0, 0, 1, 1], [4])?;
    /// assert_eq!(Array::arange(1, 5, 1)?.max_by_key(&keys, 0)?.1.to_vec()?, [2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn max_by_key<K: Element>(&self, keys: &Array<K>, axis: impl Int) -> Result<(Array<K>, Self)> {
        self.by_key("max_by_key", Reduction::Max, keys, axis)
    }

    /// A reduction of each run, computed in `U`.
    fn by_key<K: Element, U: Element>(
        &self,
        op: &'static str,
        reduction: Reduction,
        keys: &Array<K>,
        axis: impl Int,
    ) -> Result<(Array<K>, Array<U>)> {
        let axis = axis_of(op, axis, self.shape())?;
        let (run_keys, totals) =
            by_key(op, reduction, &self.tensor.node.cast(U::DTYPE)?, &keys.tensor.node, axis)?;
        Ok((keys.rearranged(run_keys), Array::from_node(totals)))
    }
}

fn by_key(
    op: &'static str,
    reduction: Reduction,
    x: &Node,
    keys: &Node,
    axis: usize,
) -> Result<(Node, Node)> {
    x.device().check_same(op, keys.device())?;
    if keys.shape() != [x.shape()[axis]] {
        let expected = "the keys must be 1-d, and as long as the axis";
        return Err(error::shape_mismatch(op, x.shape(), keys.shape(), expected));
    }
    let runs = Runs::of(op, keys)?;
    let along = |list: &Node| list.reshape(op, &line(x.rank(), axis, list.len()));
    let scanned = segmented_scan(op, reduction, &Expr::widened(x).0, Some(&along(&runs.numbers()?)?), axis)?;
    let totals = scanned.gather(op, axis, &along(&(runs.ends()? - 1.0).0)?)?;
    Ok((runs.keys()?, totals.cast(x.dtype())?))
}

/// The runs of equal neighbours in a 1-d node. NaNs are equal here.
pub(super) struct Runs {
    op: &'static str,
    elements: Node,
    is_start: Expr,
    /// The position of each run's first element.
    starts: Expr,
}

impl Runs {
    /// Waits for their number.
    pub fn of(op: &'static str, elements: &Node) -> Result<Self> {
        let position = positions_along(op, elements, 0)?;
        let is_start = if elements.is_empty() {
            position.eq(0.0)
        } else {
            let before = elements.fold(op, 0, EdgeRule::Clamp, -1, elements.len())?;
            let is_nan = |x: &Node| Expr(classify(x, Expr::is_nan));
            let differs = Expr(binary(op, Binary::Ne, elements, &before)?);
            position.eq(0.0) | (differs & !(is_nan(elements) & is_nan(&before)))
        };
        let starts = Expr(Array::<bool>::from_node(is_start.0.clone()).flatnonzero()?.tensor.node);
        Ok(Self { op, elements: elements.clone(), is_start, starts })
    }

    /// The first element of each run.
    pub fn keys(&self) -> Result<Node> {
        self.elements.gather(self.op, 0, &self.starts.0)
    }

    /// For each element, the position of its run among the runs.
    pub fn numbers(&self) -> Result<Node> {
        Ok((Expr(self.is_start.cast(DType::U32).0.scan(Reduction::Sum, 0)?) - 1.0).0)
    }

    /// The number of elements in each run.
    pub fn lengths(&self) -> Result<Node> {
        Ok((self.ends()? - &self.starts).0)
    }

    /// The position after each run's last element.
    fn ends(&self) -> Result<Expr> {
        let next = positions_along(self.op, &self.starts.0, 0)? + 1.0;
        let next_start = Expr(self.starts.0.gather(self.op, 0, &next.0)?);
        Ok(next.eq(self.starts.0.len() as f64).select(self.elements.len() as f64, next_start))
    }
}
