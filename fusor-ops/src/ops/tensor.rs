//! The untyped array that every operation is written on.

use std::borrow::{Borrow, Cow};

use fusor_core::DType;
use fusor_core::graph::{Node, record};
use fusor_core::ir::{Op, Shape, part_of};
use fusor_core::runtime::Device;

use super::bounds::Bounds;
use crate::Exact;

/// A node of the graph, with the known range of its elements.
///
/// A formula is written with operators, as in `(&x - x.max(axes)?).exp()`. Operators and comparisons
/// panic unless their operands broadcast, so an operation on two arrays of the user's starts with
/// `check_fits`.
#[derive(Clone)]
pub struct Tensor {
    pub node: Node,
    pub bounds: Option<Bounds>,
    /// How many joins in a row have [added to its end](super::append).
    pub(super) appends: u8,
}

impl From<Node> for Tensor {
    #[inline]
    fn from(node: Node) -> Self {
        Self { node, bounds: None, appends: 0 }
    }
}

impl Borrow<Node> for Tensor {
    #[inline]
    fn borrow(&self) -> &Node {
        &self.node
    }
}

macro_rules! questions {
    ($($name:ident -> $answer:ty,)*) => {$(
        #[inline]
        pub fn $name(&self) -> $answer {
            self.node.$name()
        }
    )*};
}

impl Tensor {
    questions! {
        device -> Device, dtype -> DType, shape -> &[usize], rank -> usize, len -> usize, is_empty -> bool,
        bytes -> usize,
    }

    /// Records a primitive of one or more operands.
    pub(crate) fn record(op: Op, operands: &[&Tensor], dtype: DType, shape: &[usize]) -> Self {
        record(operands[0].device(), dtype, shape, op, operands).into()
    }

    /// One element, as native bytes, at every position; no bytes mean zero.
    #[inline]
    pub fn splat(device: Device, dtype: DType, shape: &[usize], element: &[u8]) -> Self {
        Node::splat(device, dtype, shape, element).into()
    }

    /// Zeros on this tensor's device.
    pub(crate) fn zeros(&self, dtype: DType, shape: &[usize]) -> Self {
        Self::splat(self.device(), dtype, shape, &[])
    }

    /// `value` everywhere, with this shape and dtype.
    pub(crate) fn filled(&self, value: f64) -> Self {
        Self::splat(self.device(), self.dtype(), self.shape(), &Exact::Real(value).to_bytes(self.dtype()))
    }

    /// A 0-d constant of this dtype, or of its parts' if it is complex.
    pub(crate) fn constant(&self, value: f64) -> Self {
        let dtype = part_of(self.dtype());
        Self::splat(self.device(), dtype, &[], &Exact::Real(value).to_bytes(dtype))
    }

    /// A 0-d constant of this integer dtype, wrapped into its range.
    pub(crate) fn integer(&self, value: i128) -> Self {
        Self::splat(self.device(), self.dtype(), &[], &Exact::Integer(value).to_bytes(self.dtype()))
    }

    /// `single` for `F32`, and `double` for `F64`.
    pub(crate) fn by_width(&self, single: f32, double: f64) -> f64 {
        if part_of(self.dtype()) == DType::F64 { double } else { single.into() }
    }

    /// This shape with `extents` in place of `axis`.
    pub(crate) fn shape_with(&self, axis: usize, extents: &[usize]) -> Shape {
        self.shape()[..axis].iter().chain(extents).chain(&self.shape()[axis + 1..]).copied().collect()
    }

    /// How many elements go into each result of a reduction along `axes`.
    pub(crate) fn count(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.shape()[axis]).product()
    }
}

/// What can stand beside a tensor in a formula: another one, or an `f64` for a constant.
pub trait Beside {
    /// The tensor, or else the constant.
    fn tensor(&self) -> Result<&Tensor, f64>;

    fn beside(&self, other: &Tensor) -> Cow<'_, Tensor> {
        self.tensor().map_or_else(|value| Cow::Owned(other.constant(value)), Cow::Borrowed)
    }
}

impl Beside for f64 {
    fn tensor(&self) -> Result<&Tensor, f64> {
        Err(*self)
    }
}

impl Beside for Tensor {
    fn tensor(&self) -> Result<&Tensor, f64> {
        Ok(self)
    }
}

impl Beside for &Tensor {
    fn tensor(&self) -> Result<&Tensor, f64> {
        Ok(self)
    }
}
