//! Histograms.

use fusor_core::graph::Node;
use fusor_core::ir::check_positions;
use fusor_core::{DType, error};

use crate::args::Dims;
use crate::element::{Exact, working};
use crate::elementwise::expr::Expr;
use crate::order::{Side, search};
use crate::{Array, Element, Float, Integer, Number, Result, stack};

/// The bins of a [`histogram`](Array::histogram). Each holds its lower edge, and the last its upper
/// edge too.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Bins<'a, T> {
    /// This many of one width, from the least element to the greatest. It waits for those two.
    Count(usize),
    /// This many of one width, from the first value to the second.
    Range(usize, T, T),
    /// Those between these edges, which are 1-d and never fall. It waits to check that.
    Edges(&'a Array<T>),
}

impl<T: Float> Array<T> {
    /// How many elements are in each bin, and the edges of the bins. NaN is in none.
    ///
    /// ```
    /// # use fusor::{Bins, prelude::*};
    /// let a = Array::from_slice(&[0.0f32, 0.5, 1.0, 4.0, 9.0], [5])?;
    /// let (counts, edges) = a.histogram(Bins::Range(4, 0.0, 4.0))?;
    /// assert_eq!(counts.to_vec()?, [2, 1, 0, 1]);
    /// assert_eq!(edges.to_vec()?, [0.0, 1.0, 2.0, 3.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no bins, their range is not finite or too narrow for that many, their edges fall,
    /// the array has more than `u32::MAX` elements, or the devices differ.
    pub fn histogram(&self, bins: Bins<'_, T>) -> Result<(Array<u32>, Self)> {
        self.count_in_bins("histogram", bins, None)
    }

    /// As [`histogram`](Self::histogram), with the sum of the elements' `weights` in each bin.
    ///
    /// ```
    /// # use fusor::{Bins, prelude::*};
    /// let a = Array::from_slice(&[1.0f32, 2.0, 5.0], [3])?;
    /// assert_eq!(a.histogram_weighted(Bins::Count(2), &a)?.0.to_vec()?, [3.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `histogram`, and if the shapes differ.
    pub fn histogram_weighted(&self, bins: Bins<'_, T>, weights: &Self) -> Result<(Self, Self)> {
        self.count_in_bins("histogram_weighted", bins, Some(&weights.tensor.node))
    }

    fn count_in_bins<W: Element>(
        &self,
        op: &'static str,
        bins: Bins<'_, T>,
        weights: Option<&Node>,
    ) -> Result<(Array<W>, Self)> {
        let (edges, spacing) = self.edges(op, bins)?;
        let positions = bin_of(op, &self.flatten().tensor.node, &edges.tensor.node, spacing)?
            .reshape(op, self.shape())?;
        Ok((Array::from_node(tally(op, &positions, weights, edges.len() - 1)?), edges))
    }

    fn edges(&self, op: &'static str, bins: Bins<'_, T>) -> Result<(Self, Option<Spacing>)> {
        let (count, [low, high]) = match bins {
            Bins::Edges(edges) => return check_edges(op, &edges.tensor.node).map(|()| (edges.clone(), None)),
            Bins::Range(count, low, high) => (count, [low, high]),
            Bins::Count(count) => (count, self.extremes()?.unwrap_or([T::zero(), T::one()])),
        };
        if count == 0 || !(low.is_finite() && high.is_finite() && low <= high) {
            let reason = format_args!(
                "{count} bins from {low} to {high}: give at least one, and a finite, rising `Bins::Range`"
            );
            return Err(error::invalid(op, reason));
        }
        let margin = T::from_f64(if low == high { 0.5 } else { 0.0 });
        let (low, high) = (low - margin, high + margin);
        let width = T::from_f64((high - low).to_f64().unwrap_or(f64::NAN) / count as f64);
        let rounding = (T::epsilon() * low.abs().max(high.abs())).max(T::min_positive_value());
        let is_wide = width > T::from_f64(16.0) * rounding;
        let edges = self.device().linspace(low, high, count.saturating_add(1))?;
        if !is_wide && !neighbours_are(Expr::lt, &edges.tensor.node)? {
            let reason = format_args!(
                "the range from {low} to {high} is too narrow for {count} bins of {}: their edges would meet; \
                 give fewer bins or a wider `Bins::Range`",
                T::DTYPE
            );
            return Err(error::invalid(op, reason));
        }
        let spacing = low.to_f64().zip(width.to_f64()).map(|(start, width)| Spacing { start, width });
        Ok((edges, spacing.filter(|_| is_wide && width.is_finite())))
    }
}

impl<T: Integer> Array<T> {
    /// How often each value from 0 to the greatest occurs, padded with zeros to `min_len` counts. It
    /// waits for the least and greatest elements.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[3, 0, 3, 1], [4])?.bincount(0)?.to_vec()?, [1, 1, 0, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an element is negative, or there are more than `u32::MAX` elements or counts.
    pub fn bincount(&self, min_len: usize) -> Result<Array<u32>> {
        self.count_values("bincount", None, min_len)
    }

    /// As [`bincount`](Self::bincount), with the sum of the `weights` of each value.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let weights = Array::from_slice(&[0.5f32, 2.0, 0.25], [3])?;
    /// let sums = Array::from_slice(&[1, 0, 1], [3])?.bincount_weighted(3, &weights)?;
    /// assert_eq!(sums.to_vec()?, [2.0, 0.75, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `bincount`, and if the shapes or devices differ.
    pub fn bincount_weighted<W: Float>(&self, min_len: usize, weights: &Array<W>) -> Result<Array<W>> {
        self.count_values("bincount_weighted", Some(&weights.tensor.node), min_len)
    }

    fn count_values<W: Element>(
        &self,
        op: &'static str,
        weights: Option<&Node>,
        min_len: usize,
    ) -> Result<Array<W>> {
        let len = match self.extremes()?.map(|ends| ends.map(crate::element::exact)) {
            Some([Exact::Integer(least), _]) if least < 0 => {
                return Err(error::invalid(op, format_args!("the element {least} is negative")));
            }
            Some([_, Exact::Integer(greatest)]) => usize::try_from(greatest + 1).unwrap_or(usize::MAX),
            _ => 0,
        };
        tally(op, &self.tensor.node.cast(DType::U32)?, weights, len.max(min_len)).map(Array::from_node)
    }
}

impl<T: Number> Array<T> {
    /// Waits for the least and greatest elements, if there are any.
    fn extremes(&self) -> Result<Option<[T; 2]>> {
        if self.is_empty() {
            return Ok(None);
        }
        Ok(stack(&[&self.min(..)?, &self.max(..)?], 0)?.to_vec()?.try_into().ok())
    }
}

fn check_edges(op: &'static str, edges: &Node) -> Result<()> {
    let &[(2..)] = edges.shape() else {
        return Err(error::invalid(
            op,
            format_args!("give two or more edges in 1-d, not shape {:?}", edges.shape()),
        ));
    };
    if neighbours_are(Expr::le, edges)? {
        return Ok(());
    }
    Err(error::invalid(op, "the edges must never fall, and none can be NaN"))
}

/// Waits to learn whether each of two or more edges is `in_order` with the next.
fn neighbours_are(in_order: fn(&Expr, Expr) -> Expr, edges: &Node) -> Result<bool> {
    let [lower, upper] = [0, 1].map(|start| Expr(edges.slice_axis(0, start, 1, edges.len() - 1)));
    Array::<bool>::from_node(in_order(&lower, upper).0).all(..)?.item()
}

/// Edges so even that dividing by their width misses an element's bin by at most one.
#[derive(Clone, Copy)]
struct Spacing {
    start: f64,
    width: f64,
}

/// The `U32` bin of each element of a 1-d node. Before the first edge the position wraps, so outside
/// the edges it is one that no bin has.
fn bin_of(op: &'static str, x: &Node, edges: &Node, spacing: Option<Spacing>) -> Result<Node> {
    x.device().check_same(op, edges.device())?;
    let (bins, element) = (edges.len() - 1, Expr::of(x));
    let bin = match spacing {
        None => search(op, &edges.slice_axis(0, 0, 1, bins), x, Side::Right)? - 1.0,
        Some(Spacing { start, width }) => {
            let last = (bins - 1) as f64;
            let guess = ((Expr::widened(x) - start) / width).cast(DType::U32).min(last);
            let reaches = |edge: &Expr| {
                edges.gather(op, 0, &edge.0).map(|edge| element.ge(Expr(edge)).cast(DType::U32))
            };
            (&guess + reaches(&(&guess + 1.0))?).min(last) + reaches(&guess)? - 1.0
        }
    };
    Ok(element.le(Expr(edges.slice_axis(0, bins, 1, 1))).select(&bin, bin.constant(bins as f64)).0)
}

/// For each of `len` bins, the number or the weights of the `U32` `positions` that name it.
fn tally(op: &'static str, positions: &Node, weights: Option<&Node>, len: usize) -> Result<Node> {
    let (device, flat) = (positions.device(), [positions.len()]);
    let values = match weights {
        None => Expr::of(positions).constant(1.0).0,
        Some(weights) if weights.shape() == positions.shape() => weights.reshape(op, &flat)?,
        Some(weights) => {
            return Err(error::shape_mismatch(
                op,
                positions.shape(),
                weights.shape(),
                "each element needs a weight",
            ));
        }
    };
    let dtype = working(values.dtype());
    check_positions(op, len)?;
    Node::check_new(op, device, dtype, &[len])?;
    let zeros = Node::splat(device, dtype, Dims::from_elem(len, 1), &[]);
    zeros.scatter_add(op, 0, &positions.reshape(op, &flat)?, &values.cast(dtype)?)?.cast(values.dtype())
}
