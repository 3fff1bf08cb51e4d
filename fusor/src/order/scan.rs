//! Running sums, products and extremes, and differences.

use fusor_core::DType;
use fusor_core::graph::Node;
use fusor_core::ir::{Binary, Reduction};

use super::positions_along;
use crate::args::axis_of;
use crate::elementwise::arithmetic::{binary, try_each_part};
use crate::elementwise::expr::Expr;
use crate::reduce::Scaled;
use crate::{Array, Element, Int, Integer, Number, Result};

impl<T: Number> Array<T> {
    /// The running sum along `axis`. Its type and accuracy are those of [`sum`](Self::sum).
    ///
    /// The running sum of weights that are not negative never falls, and never moves at a zero. So it
    /// is a table for [`searchsorted`](Self::searchsorted).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![1i32, 2, 3, 4], [2, 2])?;
    /// assert_eq!(a.cumsum(0)?.to_vec()?, [1, 2, 4, 6]);
    /// assert_eq!(a.flatten().cumsum(0)?.to_vec()?, [1, 3, 6, 10]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, as for every running operation.
    pub fn cumsum(&self, axis: impl Int) -> Result<Array<T::Sum>> {
        self.running("cumsum", Reduction::Sum, axis)
    }

    /// The running product along `axis`. Its type and range are those of [`prod`](Self::prod).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(1i32, 5, 1)?.cumprod(0)?.to_vec()?, [1, 2, 6, 24]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cumprod(&self, axis: impl Int) -> Result<Array<T::Sum>> {
        self.running("cumprod", Reduction::Prod, axis)
    }
}

impl<T: Integer> Array<T> {
    /// [`cumsum`](Self::cumsum) in the elements' own type, in which it wraps.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[200u8, 100], [2])?.wrapping_cumsum(0)?.to_vec()?, [200, 44]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn wrapping_cumsum(&self, axis: impl Int) -> Result<Self> {
        self.running("wrapping_cumsum", Reduction::Sum, axis)
    }

    /// [`cumprod`](Self::cumprod) in the elements' own type, in which it wraps.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[20u8, 15], [2])?.wrapping_cumprod(0)?.to_vec()?, [20, 44]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn wrapping_cumprod(&self, axis: impl Int) -> Result<Self> {
        self.running("wrapping_cumprod", Reduction::Prod, axis)
    }
}

impl<T: Element> Array<T> {
    /// The least element so far along `axis`: NumPy's `minimum.accumulate`. NaN propagates.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[3, 4, 1, 2], [4])?.cummin(0)?.to_vec()?, [3, 3, 1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cummin(&self, axis: impl Int) -> Result<Self> {
        self.running("cummin", Reduction::Min, axis)
    }

    /// The greatest element so far along `axis`: NumPy's `maximum.accumulate`. NaN propagates.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[3, 4, 1, 5], [4])?.cummax(0)?.to_vec()?, [3, 4, 4, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cummax(&self, axis: impl Int) -> Result<Self> {
        self.running("cummax", Reduction::Max, axis)
    }

    /// Each element less the one before it along `axis`, `n` times over, which shortens the axis by
    /// `n` or empties it. Integers wrap, and `bool`s give whether they differ.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let squares = Array::from_slice(&[1, 4, 9, 16], [4])?;
    /// assert_eq!(squares.diff(1, 0)?.to_vec()?, [3, 5, 7]);
    /// assert_eq!(squares.diff(2, 0)?.to_vec()?, [2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range.
    pub fn diff(&self, n: usize, axis: impl Int) -> Result<Self> {
        diff(&self.tensor.node, n, axis_of("diff", axis, self.shape())?).map(Self::from_node)
    }

    /// A running operation, computed in `U`.
    fn running<U: Element>(
        &self,
        op: &'static str,
        reduction: Reduction,
        axis: impl Int,
    ) -> Result<Array<U>> {
        let axis = axis_of(op, axis, self.shape())?;
        running(op, reduction, &self.tensor.node.cast(U::DTYPE)?, axis).map(Array::from_node)
    }
}

fn diff(x: &Node, n: usize, axis: usize) -> Result<Node> {
    let len = x.shape()[axis];
    if n >= len || x.is_empty() {
        return Ok(x.slice_axis(axis, 0, 1, len.saturating_sub(n)));
    }
    let difference = if x.dtype() == DType::Bool { Binary::Ne } else { Binary::Sub };
    (len - n..len).rev().try_fold(x.clone(), |x, extent| {
        binary("diff", difference, &x.slice_axis(axis, 1, 1, extent), &x.slice_axis(axis, 0, 1, extent))
    })
}

fn running(op: &'static str, reduction: Reduction, x: &Node, axis: usize) -> Result<Node> {
    if !x.dtype().is_complex() {
        return x.scan(reduction, axis);
    }
    if reduction == Reduction::Sum {
        return try_each_part(x, |part| part.0.scan(reduction, axis).map(Expr));
    }
    segmented_scan(op, reduction, x, None, axis)
}

/// A running `Sum`, `Prod`, `Min` or `Max` of any dtype, which starts afresh wherever `runs` changes.
/// `runs` numbers the elements' runs in rising order, and varies along `axis` alone.
pub(super) fn segmented_scan(
    op: &'static str,
    reduction: Reduction,
    x: &Node,
    runs: Option<&Node>,
    axis: usize,
) -> Result<Node> {
    let combination = match reduction {
        Reduction::Prod if !x.dtype().is_integer() => {
            let times = |a: &[Node; 2], b: &[Node; 2]| {
                Ok(Scaled::from_nodes(a.clone()).times(op, &Scaled::from_nodes(b.clone()))?.into_nodes())
            };
            let products = scan_by_pairs(op, &Scaled::of(x).into_nodes(), &times, runs, axis)?;
            return Ok(Scaled::from_nodes(products).value());
        }
        Reduction::Sum => Binary::Add,
        Reduction::Prod => Binary::Mul,
        Reduction::Min => Binary::Min,
        _ => Binary::Max,
    };
    let combine = |[a]: &[Node; 1], [b]: &[Node; 1]| Ok([binary(op, combination, a, b)?]);
    scan_by_pairs(op, std::array::from_ref(x), &combine, runs, axis).map(|[scanned]| scanned)
}

/// Scans elements that have a field in each of `N` nodes. It scans the totals of neighbouring pairs and
/// fills in between them, so the work is linear and sums add in a tree.
fn scan_by_pairs<const N: usize>(
    op: &'static str,
    x: &[Node; N],
    combine: &impl Fn(&[Node; N], &[Node; N]) -> Result<[Node; N]>,
    runs: Option<&Node>,
    axis: usize,
) -> Result<[Node; N]> {
    let pairs = x[0].shape()[axis] / 2;
    if pairs == 0 || x[0].is_empty() {
        return Ok(x.clone());
    }
    let select = |mask: &Expr, chosen: &[Node; N], other: &[Node; N]| -> [Node; N] {
        std::array::from_fn(|field| mask.select(Expr::of(&chosen[field]), Expr::of(&other[field])).0)
    };
    let join = |earlier: &[Node; N], later: &[Node; N], runs: Option<[Node; 2]>| -> Result<_> {
        let joined = combine(earlier, later)?;
        Ok(runs.map_or(joined.clone(), |[a, b]| select(&Expr(a).eq(Expr(b)), &joined, later)))
    };

    let half = |x: &Node, start| x.slice_axis(axis, start, 2, pairs);
    let [even, odd] = [0, 1].map(|start| x.each_ref().map(|field| half(field, start)));
    let pair_runs = runs.map(|runs| half(runs, 1));
    let paired = join(&even, &odd, runs.map(|runs| [half(runs, 0), half(runs, 1)]))?;
    let mut total = scan_by_pairs(op, &paired, combine, pair_runs.as_ref(), axis)?;

    // An odd position ends a pair, and an even one follows the end of the pair before.
    let position = positions_along(op, &x[0], axis)?;
    let pair = ((position.max(1.0) - 1.0) >> 1.0).0;
    for field in &mut total {
        *field = field.gather(op, axis, &pair)?;
    }
    let neighbours = match (pair_runs, runs) {
        (Some(pair_runs), Some(runs)) => Some([pair_runs.gather(op, axis, &pair)?, runs.clone()]),
        _ => None,
    };
    let at_even = select(&position.eq(0.0), x, &join(&total, x, neighbours)?);
    Ok(select(&(&position & 1.0).eq(0.0), &at_even, &total))
}
