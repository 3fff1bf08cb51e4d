//! Arrays as sets. Each operation flattens its operands.

use fusor_core::DType;
use fusor_core::graph::Node;
use fusor_core::ir::Binary;

use super::keys::Runs;
use super::search::{Side, search};
use super::sort::{argsort, sort};
use crate::args::Dims;
use crate::elementwise::arithmetic::binary;
use crate::elementwise::expr::Expr;
use crate::join::concatenate;
use crate::{Array, Element, Result};

impl<T: Element> Array<T> {
    /// The distinct elements, sorted. All NaNs count as one. It waits for their number.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_vec(vec![3, 1, 3, 2], [2, 2])?.unique()?.to_vec()?, [1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the array has more than `u32::MAX` elements, or the device fails.
    pub fn unique(&self) -> Result<Self> {
        Ok(self.rearranged(sorted_runs("unique", &self.tensor.node)?.keys()?))
    }

    /// The [`unique`](Self::unique) elements, and how often each occurs.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (values, counts) = Array::from_slice(&[3, 1, 3, 3], [4])?.unique_counts()?;
    /// assert_eq!((values.to_vec()?, counts.to_vec()?), (vec![1, 3], vec![1, 3]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `unique`.
    pub fn unique_counts(&self) -> Result<(Self, Array<u32>)> {
        let runs = sorted_runs("unique_counts", &self.tensor.node)?;
        Ok((self.rearranged(runs.keys()?), Array::from_node(runs.lengths()?)))
    }

    /// The [`unique`](Self::unique) elements, and in the array's shape each element's position among
    /// them.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (values, inverse) = Array::from_slice(&[30, 10, 30], [3])?.unique_inverse()?;
    /// assert_eq!(inverse.to_vec()?, [1, 0, 1]);
    /// assert_eq!(values.take(&inverse, 0)?.to_vec()?, [30, 10, 30]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `unique`.
    pub fn unique_inverse(&self) -> Result<(Self, Array<u32>)> {
        let (values, inverse) = unique_inverse(&self.tensor.node)?;
        let inverse = Array::positions(inverse, values.len());
        Ok((self.rearranged(values), inverse))
    }

    /// The [`unique`](Self::unique) elements of the two arrays together.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (a, b) = (Array::from_slice(&[3, 1, 3], [3])?, Array::from_slice(&[4, 3], [2])?);
    /// assert_eq!(a.union1d(&b)?.to_vec()?, [1, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `unique`, and if the devices differ.
    pub fn union1d(&self, other: &Self) -> Result<Self> {
        let both = concatenate("union1d", &[&self.flatten().tensor.node, &other.flatten().tensor.node], 0)?;
        sorted_runs("union1d", &both)?.keys().map(Self::from_node)
    }

    /// The [`unique`](Self::unique) elements that are also in `other`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (a, b) = (Array::from_slice(&[3, 1, 3], [3])?, Array::from_slice(&[4, 3], [2])?);
    /// assert_eq!(a.intersect1d(&b)?.to_vec()?, [3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `unique`, and if the devices differ.
    pub fn intersect1d(&self, other: &Self) -> Result<Self> {
        Ok(self.part(unique_by_membership("intersect1d", &self.tensor.node, &other.tensor.node, true)?))
    }

    /// The [`unique`](Self::unique) elements that are not in `other`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (a, b) = (Array::from_slice(&[3, 1, 3], [3])?, Array::from_slice(&[4, 3], [2])?);
    /// assert_eq!(a.setdiff1d(&b)?.to_vec()?, [1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `unique`, and if the devices differ.
    pub fn setdiff1d(&self, other: &Self) -> Result<Self> {
        Ok(self.part(unique_by_membership("setdiff1d", &self.tensor.node, &other.tensor.node, false)?))
    }

    /// Whether each element equals any of `members`; NaN equals none. Nothing waits.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let (a, b) = (Array::from_slice(&[3, 1, 3], [3])?, Array::from_slice(&[4, 3], [2])?);
    /// assert_eq!(a.isin(&b)?.to_vec()?, [true, false, true]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are more than `u32::MAX` members, or the devices differ.
    pub fn isin(&self, members: &Self) -> Result<Array<bool>> {
        is_in("isin", &self.tensor.node, &members.tensor.node).map(Array::from_node)
    }
}

fn flat(op: &'static str, x: &Node) -> Result<Node> {
    x.reshape(op, &[x.len()])
}

fn sorted_runs(op: &'static str, x: &Node) -> Result<Runs> {
    Runs::of(op, &sort(op, &flat(op, x)?, 0)?)
}

fn unique_inverse(x: &Node) -> Result<(Node, Node)> {
    const OP: &str = "unique_inverse";
    let elements = flat(OP, x)?;
    let order = argsort(OP, &elements, 0)?;
    let runs = Runs::of(OP, &elements.gather(OP, 0, &order)?)?;
    let zeros = Node::splat(x.device(), DType::U32, Dims::from_elem(x.len(), 1), &[]);
    Ok((runs.keys()?, zeros.scatter_add(OP, 0, &order, &runs.numbers()?)?.reshape(OP, x.shape())?))
}

fn is_in(op: &'static str, x: &Node, members: &Node) -> Result<Node> {
    x.device().check_same(op, members.device())?;
    if members.is_empty() {
        return Ok(Node::splat(x.device(), DType::Bool, Dims::from_slice(x.shape()), &[]));
    }
    let (elements, sorted) = (flat(op, x)?, sort(op, &flat(op, members)?, 0)?);
    let nearest = sorted.gather(op, 0, &search(op, &sorted, &elements, Side::Left)?.0)?;
    binary(op, Binary::Eq, &nearest, &elements)?.reshape(op, x.shape())
}

/// The distinct elements of `x` that are among `members`, or those that are not.
fn unique_by_membership(op: &'static str, x: &Node, members: &Node, is_member: bool) -> Result<Node> {
    x.device().check_same(op, members.device())?;
    let distinct = sorted_runs(op, x)?.keys()?;
    let found = Expr(is_in(op, &distinct, members)?);
    let wanted = Array::<bool>::from_node(if is_member { found } else { !found }.0);
    distinct.gather(op, 0, &wanted.flatnonzero()?.tensor.node)
}
