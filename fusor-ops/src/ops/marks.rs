//! How a formula that branches for accuracy says what its derivative is.
//!
//! A norm takes three sums and picks one. The derivative of the other two is zero times perhaps infinity, so the
//! norm is [marked](Mark) with a plainer formula to differentiate. Only a traced tensor can be differentiated, so
//! no other is marked.

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::graph::record_call;
use fusor_core::ir::{MapOp, Mark, Op};

use crate::Tensor;

impl Tensor {
    pub(crate) fn marked(self, mark: Mark, others: &[&Self]) -> Self {
        if !self.node.is_traced() || !self.dtype().is_inexact() {
            return self;
        }
        let operands = Vec::from_iter([&self].iter().chain(others).map(|own| own.node.clone()));
        let mut results = record_call(self.device(), Op::Mark(Arc::new(mark)), &operands, &[self.node.ty()]);
        Self { node: results.remove(0), ..self }
    }

    pub fn stop_gradient(&self) -> Self {
        self.clone().marked(Mark::Constant, &[])
    }

    /// The same value, with the derivative that `op` of `operands` would have.
    pub(crate) fn differentiated_like(self, op: Op, operands: &[&Self]) -> Self {
        self.marked(Mark::Like(op), operands)
    }

    /// The same value, with the derivative of `formula`, which has this dtype and broadcasts to this shape.
    pub(crate) fn differentiated_as(self, formula: impl FnOnce() -> Self) -> Self {
        self.try_differentiated_as(|| Ok(formula())).expect("the formula has no error")
    }

    pub(crate) fn try_differentiated_as(self, formula: impl FnOnce() -> Result<Self>) -> Result<Self> {
        if !self.node.is_traced() {
            return Ok(self);
        }
        Ok(self.differentiated_like(Op::Map(MapOp::Copy), &[&formula()?]))
    }

    /// The `root` that ends a norm, with a slope of 0 at 0, as `abs` has.
    pub(crate) fn flat_at_zero(&self, root: impl Fn(&Self) -> Self) -> Self {
        root(self).differentiated_as(|| root(&self.eq(0.0).select(1.0, self)))
    }
}
