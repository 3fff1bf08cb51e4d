//! Running sums, products and extremes, and differences.

use fusor_core::DType;
use fusor_core::graph::Node;
use fusor_core::op::{Binary, Reduction};

use super::positions_along;
use crate::args::axis_of;
use crate::elementwise::arithmetic::binary;
use crate::elementwise::complex::Parts;
use crate::{Array, Element, Int, Number, Result};

impl<T: Number> Array<T> {
    /// The running sum along `axis`. Integers wrap, and floats are as accurate as in
    /// [`sum`](Self::sum).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![1, 2, 3, 4], [2, 2])?;
    /// assert_eq!(a.cumsum(0)?.to_vec()?, [1, 2, 4, 6]);
    /// assert_eq!(a.flatten().cumsum(0)?.to_vec()?, [1, 3, 6, 10]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, as for every running operation.
    pub fn cumsum(&self, axis: impl Int) -> Result<Self> {
        self.running("cumsum", Reduction::Sum, axis)
    }

    /// The running product along `axis`. Integers wrap.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(1, 5, 1)?.cumprod(0)?.to_vec()?, [1, 2, 6, 24]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cumprod(&self, axis: impl Int) -> Result<Self> {
        self.running("cumprod", Reduction::Prod, axis)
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
        diff(&self.node, n, axis_of("diff", axis, self.shape())?).map(Self::from_node)
    }

    fn running(&self, op: &'static str, reduction: Reduction, axis: impl Int) -> Result<Self> {
        running(op, reduction, &self.node, axis_of(op, axis, self.shape())?).map(Self::from_node)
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
        let z = Parts::of(x);
        return Node::complex(op, &z.re.0.scan(reduction, axis)?, &z.im.0.scan(reduction, axis)?);
    }
    segmented_scan(op, reduction, x, None, axis)
}

/// A running `Sum`, `Prod`, `Min` or `Max` of any dtype, which starts afresh wherever `runs` changes.
/// `runs` numbers the elements' runs in rising order, and varies along `axis` alone.
///
/// It scans the totals of neighbouring pairs and fills in between them, so the work is linear and
/// sums add in a tree.
pub(super) fn segmented_scan(
    op: &'static str,
    reduction: Reduction,
    x: &Node,
    runs: Option<&Node>,
    axis: usize,
) -> Result<Node> {
    let pairs = x.shape()[axis] / 2;
    if pairs == 0 || x.is_empty() {
        return Ok(x.clone());
    }
    let combination = match reduction {
        Reduction::Sum => Binary::Add,
        Reduction::Prod => Binary::Mul,
        Reduction::Min => Binary::Min,
        _ => Binary::Max,
    };
    let join = |earlier: &Node, later: &Node, runs: Option<[Node; 2]>| {
        let joined = binary(op, combination, earlier, later)?;
        let Some([a, b]) = runs else { return Ok(joined) };
        Node::select(op, &Node::binary(op, Binary::Eq, &a, &b)?, &joined, later)
    };

    let halves = |x: &Node| [0, 1].map(|start| x.slice_axis(axis, start, 2, pairs));
    let ([even, odd], run_halves) = (halves(x), runs.map(halves));
    let pair_runs = run_halves.as_ref().map(|[_, odd]| odd.clone());
    let totals = segmented_scan(op, reduction, &join(&even, &odd, run_halves)?, pair_runs.as_ref(), axis)?;

    // An odd position ends a pair, and an even one follows the end of the pair before.
    let position = positions_along(op, x, axis)?;
    let pair = ((position.max(1.0) - 1.0) >> 1.0).0;
    let total = totals.gather(op, axis, &pair)?;
    let neighbours = match (pair_runs, runs) {
        (Some(pair_runs), Some(runs)) => Some([pair_runs.gather(op, axis, &pair)?, runs.clone()]),
        _ => None,
    };
    let at_even = Node::select(op, &position.eq(0.0).0, x, &join(&total, x, neighbours)?)?;
    Node::select(op, &(&position & 1.0).eq(0.0).0, &at_even, &total)
}
