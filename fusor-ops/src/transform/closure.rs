//! A user's closure as a function, for a transform to work on.

use std::sync::Arc;

use fusor_core::graph::Node;
use fusor_core::graph::trace::{Absorb, Recording, Trace, differences};
use fusor_core::ir::Callee;
use fusor_core::runtime::Device;
use fusor_core::{Result, error};

use super::leaves::placeholder_like;
use super::program::nodes;
use crate::Tensor;
use crate::tracing::{Explanation, Status, traced};

/// A closure from tensors to tensors.
pub type Untyped<'a> = Box<dyn FnOnce(Vec<Tensor>) -> Result<Vec<Tensor>> + 'a>;

/// What one call of a closure recorded.
#[derive(Clone)]
pub struct Closure {
    pub(super) device: Device,
    /// It gives what the closure returned, and then the [`Status`] of any checks.
    pub(super) callee: Arc<Callee>,
    /// The arguments, and then the captures.
    pub(super) operands: Vec<Tensor>,
    pub(super) arguments: usize,
    /// How many tensors it returned.
    pub(super) returned: usize,
    pub(super) explanations: Vec<Explanation>,
}

/// A closure's recording, which can be looked at before it becomes a function.
pub(super) struct Draft {
    pub recording: Recording,
    device: Device,
    returned: usize,
    explanations: Vec<Explanation>,
}

impl Draft {
    /// `work` gives its placeholders, and what the closure returns. If it `is_repeated`, it is traced as a loop's body is.
    pub fn new(
        device: Device,
        is_repeated: bool,
        work: impl FnOnce(Trace) -> Result<(Vec<Tensor>, Vec<Tensor>)>,
    ) -> Result<Self> {
        let (trace, (placeholders, mut outputs), mut notes) = traced(device, is_repeated, work)?;
        outputs.iter().try_for_each(|output| device.check_same(error::UNNAMED, output.device()))?;
        let returned = outputs.len();
        let explanations =
            notes.take_status().map(|status| status.append_to(&mut outputs)).unwrap_or_default();
        let recording = trace.recording(&nodes(&placeholders), &nodes(&outputs), Absorb::Nothing)?;
        Ok(Self { recording, device, returned, explanations })
    }

    /// The `arguments` are what its placeholders stand for.
    pub fn finish(self, arguments: &[Tensor]) -> Result<Closure> {
        let Self { recording, device, returned, explanations } = self;
        let (callee, captures) = recording.into_callee();
        let operands =
            Vec::from_iter(arguments.iter().cloned().chain(captures.into_iter().map(Tensor::from)));
        operands.iter().try_for_each(Tensor::check_not_escaped)?;
        Ok(Closure { device, callee, operands, arguments: arguments.len(), returned, explanations })
    }
}

impl Closure {
    /// Calls `closure` on placeholders like the `arguments`.
    pub fn record(device: Device, arguments: &[Tensor], closure: Untyped<'_>) -> Result<Self> {
        arguments.iter().try_for_each(|argument| device.check_same(error::UNNAMED, argument.device()))?;
        let draft = Draft::new(device, false, |trace| {
            let like =
                |argument: &Tensor| placeholder_like(trace, argument).with_bounds(argument.known_bounds());
            let placeholders = Vec::from_iter(arguments.iter().map(like));
            closure(placeholders.clone()).map(|returned| (placeholders, returned))
        });
        draft?.finish(arguments)
    }

    /// What the closure returned, from the `outputs` of its function, if its checks pass.
    pub(super) fn checked(&self, mut outputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        Status::settle_last(&mut outputs, &self.explanations).map(|()| outputs)
    }
}

/// Whether two recordings of a closure have the same function, and captures of the same values.
pub(super) fn are_alike(first: &Recording, second: &Recording) -> Result<bool> {
    if !first.is_like(second) {
        return Ok(false);
    }
    // Data that the closure uploads is a new array each time.
    let bytes = |node: Node| {
        let mut bytes = vec![0; node.bytes()];
        Tensor::from(node).download(&mut bytes).map(|()| bytes)
    };
    for (own, other) in first.captures.iter().zip(&second.captures).flat_map(|(a, b)| differences(a, b)) {
        if own.is_traced() || other.is_traced() || own.ty() != other.ty() || bytes(own)? != bytes(other)? {
            return Ok(false);
        }
    }
    Ok(true)
}
