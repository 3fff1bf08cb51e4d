//! A tree of values, laid flat. `(x, vec![y, z], 3)` is three tensors, the structure of a list of two, and a 3.

use fusor_core::graph::trace::Trace;
use fusor_core::runtime::Device;
use fusor_core::{Result, error};

use crate::{Bounds, Generator, Tensor};

#[derive(Clone, Default)]
pub struct Leaves {
    pub tensors: Vec<Tensor>,
    pub generators: Vec<Generator>,
    /// The length of each list, and whatever else tells two trees of one type apart.
    pub structure: Vec<usize>,
    /// The bytes of its numbers and text.
    pub plain: Vec<u8>,
    /// Whether any of those numbers is a float.
    pub has_plain_float: bool,
}

/// The one device of some tensors, if there are any.
pub(super) fn device_of<'a>(mut tensors: impl Iterator<Item = &'a Tensor>) -> Result<Option<Device>> {
    let device = tensors.next().map(Tensor::device);
    tensors
        .zip(device.into_iter().cycle())
        .try_for_each(|(other, first)| first.check_same(error::UNNAMED, other.device()))?;
    Ok(device)
}

pub(super) fn placeholder_like(trace: Trace, tensor: &Tensor) -> Tensor {
    trace.placeholder(tensor.dtype(), tensor.shape()).into()
}

/// For any row of `whole`, which is within the bounds of all.
pub(super) fn row_placeholder(trace: Trace, whole: &Tensor) -> Tensor {
    let bounds = whole.known_bounds().map(|all| Bounds { attained: false, is_sorted: false, ..all });
    Tensor::from(trace.placeholder(whole.dtype(), &whole.shape()[1..])).with_bounds(bounds)
}
