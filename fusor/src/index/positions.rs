//! From users' indices to the `U32` positions that the graph takes.

use fusor_core::graph::{Node, transfer};
use fusor_core::ir::{Reduction, check_positions};
use fusor_core::{DType, error, eval};

use crate::bounds::Bounds;
use crate::element::is_signed;
use crate::elementwise::expr::Expr;
use crate::elementwise::real::floor_mod;
use crate::{Array, Result};

/// What an index outside its axis means. With one of these, indices need no check, so nothing waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OutOfRange {
    /// The nearer end. Every negative index is the first element.
    Clip,
    /// The index modulo the length.
    Wrap,
}

/// An integer array without its type, and the rule for its indices; `None` has them checked.
#[derive(Clone, Copy)]
pub(super) struct Indices<'a> {
    pub node: &'a Node,
    bounds: Option<Bounds>,
    rule: Option<OutOfRange>,
}

impl<'a> Indices<'a> {
    pub fn of<I>(array: &'a Array<I>, rule: Option<OutOfRange>) -> Self {
        Self { node: &array.tensor.node, bounds: array.tensor.bounds, rule }
    }

    /// The positions that they mean along `axis` of `target`.
    pub fn positions(self, op: &'static str, target: &Node, axis: usize) -> Result<Node> {
        let (len, dtype) = (target.shape()[axis], self.node.dtype());
        target.device().check_same(op, self.node.device())?;
        if self.node.is_empty() {
            return self.node.cast(DType::U32);
        }
        check_positions(op, len)?;
        // No rule finds an element in an empty axis.
        if self.rule.is_none() || len == 0 {
            self.check(op, len)?;
        }
        let wide = match (is_signed(dtype), dtype.size() == 8) {
            (true, false) if len <= i32::MAX as usize => DType::I32,
            (true, _) => DType::I64,
            (false, false) => DType::U32,
            (false, true) => DType::U64,
        };
        let (index, len) = (Expr(self.node.cast(wide)?), len as f64);
        let position = match self.rule {
            Some(OutOfRange::Clip) => index.max(0.0).min(len - 1.0),
            Some(OutOfRange::Wrap) => floor_mod(&index, &index.constant(len)),
            None if is_signed(dtype) => index.lt(0.0).select(&index + len, index),
            None => index,
        };
        Ok(position.cast(DType::U32).0)
    }

    /// Reads their extremes only if what is known of them does not settle the matter.
    fn check(self, op: &'static str, len: usize) -> Result<()> {
        let outside =
            |ends: [i128; 2]| ends.into_iter().find(|end| !(-(len as i128)..len as i128).contains(end));
        let ends = match self.bounds.or_else(|| Bounds::of_dtype(self.node.dtype())) {
            Some(Bounds { least, greatest, attained })
                if attained || outside([least.into(), greatest.into()]).is_none() =>
            {
                [least.into(), greatest.into()]
            }
            _ => extremes(op, self.node)?,
        };
        outside(ends).map_or(Ok(()), |index| Err(error::index_out_of_range(op, index, len)))
    }
}

fn extremes(op: &'static str, indices: &Node) -> Result<[i128; 2]> {
    let axes: Vec<usize> = (0..indices.rank()).collect();
    let ends = [indices.reduce(op, Reduction::Min, &axes)?, indices.reduce(op, Reduction::Max, &axes)?];
    eval::evaluate(indices.device(), &[&ends[0], &ends[1]])?;
    Ok([read_integer(&ends[0])?, read_integer(&ends[1])?])
}

/// The value of an integer node of one element.
pub(super) fn read_integer(node: &Node) -> Result<i128> {
    let bytes = &mut [0; 8][..node.bytes()];
    pollster::block_on(transfer::download(node, bytes))?;
    match fusor_ops::Exact::from_bytes(node.dtype(), bytes) {
        crate::element::Exact::Integer(value) => Ok(value),
        other => unreachable!("{other:?} is not an integer"),
    }
}
