//! A traced function that can outlive its trace, to be kept and called again.

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::graph::Node;
use fusor_core::graph::trace::Absorb;
use fusor_core::ir::{Callee, Type};
use fusor_core::runtime::Device;

use super::tracing::{Explanation, traced};
use crate::Tensor;

/// A constant, which each call makes anew. An evaluation may store a node, and a cache must hold no buffer.
type Splat = (Type, Vec<u8>);

/// A function with its constants.
pub(crate) struct Program {
    /// It takes the constants last. If it has checks, it gives their [`Status`](super::tracing::Status) last.
    pub callee: Arc<Callee>,
    constants: Vec<std::result::Result<Splat, Node>>,
    pub explanations: Vec<Explanation>,
}

impl Program {
    /// What `build` records on placeholders of these types.
    pub fn traced(
        device: Device,
        inputs: &[Type],
        build: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Self> {
        let (trace, (inputs, mut outputs), mut notes) = traced(device, false, |trace| {
            let inputs =
                Vec::from_iter(inputs.iter().map(|ty| trace.placeholder(ty.dtype, &ty.shape).into()));
            build(&inputs).map(|outputs| (inputs, outputs))
        })?;
        let explanations =
            notes.take_status().map(|status| status.append_to(&mut outputs)).unwrap_or_default();
        let recording = trace.recording(&nodes(&inputs), &nodes(&outputs), Absorb::Constants)?;
        let (callee, captures) = recording.into_callee();
        // Only a flush of a very long derivative can have stored one.
        let splat = |node: Node| node.splat_element().map(|element| (node.ty(), element.into())).ok_or(node);
        Ok(Self { callee, constants: captures.into_iter().map(splat).collect(), explanations })
    }

    pub fn constants(&self, device: Device) -> impl Iterator<Item = Tensor> {
        self.constants.iter().map(move |constant| match constant {
            Ok((ty, element)) => Tensor::splat(device, ty.dtype, &ty.shape, element),
            Err(node) => node.clone().into(),
        })
    }
}

pub(crate) fn nodes(tensors: &[Tensor]) -> Vec<&Node> {
    tensors.iter().map(|tensor| &tensor.node).collect()
}
