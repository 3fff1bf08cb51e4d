//! For the operations that are still written on nodes.

use fusor_core::graph::Node;
pub(crate) use fusor_ops::Bounds;
use fusor_ops::Tensor;

use crate::args::ChosenAxes;
use crate::{Array, Axes, Element, Result};

pub(crate) fn is_ordinary(x: &Node, bounds: Option<Bounds>) -> bool {
    Tensor { node: x.clone(), bounds }.is_ordinary()
}

impl<T: Element> Array<T> {
    pub(crate) fn from_node(node: Node) -> Self {
        Self::of(node.into())
    }

    pub(crate) fn with_bounds(mut self, bounds: Option<Bounds>) -> Self {
        self.tensor.bounds = bounds;
        self
    }

    pub(crate) fn rearranged(&self, node: Node) -> Self {
        Self::from_node(node).with_bounds(self.tensor.bounds)
    }

    pub(crate) fn part(&self, node: Node) -> Self {
        Self::from_node(node)
            .with_bounds(self.tensor.bounds.map(|bounds| Bounds { attained: false, ..bounds }))
    }

    pub(crate) fn reduced_node<U: Element>(
        &self,
        op: &'static str,
        axes: impl Axes,
        reduction: impl FnOnce(&'static str, &Node, &[usize]) -> Result<Node>,
    ) -> Result<Array<U>> {
        let axes = ChosenAxes::of(op, axes, self.shape())?;
        reduction(op, &self.tensor.node, &axes.axes)?
            .reshape(op, &axes.reduced(self.shape()))
            .map(Array::from_node)
    }
}

impl Array<u32> {
    pub(crate) fn positions(node: Node, len: usize) -> Self {
        Self::from_node(node).with_bounds(Bounds::new(0, len as i128 - 1, false))
    }
}
