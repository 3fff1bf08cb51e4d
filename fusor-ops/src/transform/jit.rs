//! Recording a closure as one call, which is planned whole however long it is.
//!
//! The closure runs on every call, so its captures are never stale. An equal recording has the same plan.

use std::collections::BTreeMap;

use fusor_core::Result;
use fusor_core::graph::trace::{Absorb, escaped};
use fusor_core::graph::{Node, record_call};
use fusor_core::ir::Op;

use super::leaves::{device_of, placeholder_like};
use crate::Tensor;
use crate::tracing::{Status, check_none_escaped, traced};

/// What `closure` gives for these `arguments`.
pub fn call(
    arguments: &[Tensor],
    closure: &mut dyn FnMut(Vec<Tensor>) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let Some(device) = device_of(arguments.iter())? else { return closure(Vec::new()) };
    let (trace, (placeholders, returned), mut notes) = traced(device, false, |trace| {
        // The next call is recorded anew, so what is known of this one's arguments may be used.
        let like = |argument: &Tensor| placeholder_like(trace, argument).with_bounds(argument.known_bounds());
        let placeholders = Vec::from_iter(arguments.iter().map(like));
        closure(placeholders.clone()).map(|returned| (placeholders, returned))
    })?;
    let status = notes.take_status();
    let checked = status.iter().flat_map(|status| [&status.failure, &status.detail]);
    let positions = BTreeMap::from_iter(placeholders.iter().map(|own| own.node.address()).zip(0_usize..));
    let argument_of = |tensor: &Tensor| positions.get(&tensor.node.address()).copied();
    let is_computed = |tensor: &&Tensor| tensor.node.trace() >= trace.id && argument_of(tensor).is_none();
    let outputs =
        Vec::from_iter(returned.iter().chain(checked).filter(is_computed).map(|tensor| &tensor.node));

    let mut results = Vec::new().into_iter();
    if !outputs.is_empty() {
        let given = || placeholders.iter().zip(arguments).filter(|(_, argument)| !argument.is_empty());
        let inputs = Vec::from_iter(given().map(|(placeholder, _)| &placeholder.node));
        let (callee, captures) = trace.recording(&inputs, &outputs, Absorb::Nothing)?.into_callee();
        let operands = Vec::from_iter(given().map(|(_, argument)| argument.node.clone()).chain(captures));
        check_none_escaped(&operands)?;
        let types = Vec::from_iter(outputs.iter().copied().map(Node::ty));
        results = record_call(device, Op::Call(callee), &operands, &types).into_iter();
    }
    let mut outside = |tensor: &Tensor| match argument_of(tensor) {
        Some(argument) => Ok(arguments[argument].clone()),
        None if is_computed(&tensor) => {
            results.next().map(|node| Tensor::from(node).with_bounds(tensor.bounds)).ok_or_else(escaped)
        }
        None => tensor.check_not_escaped().map(|()| tensor.clone()),
    };
    let returned = returned.iter().map(&mut outside).collect::<Result<Vec<_>>>()?;
    if notes.is_delicate {
        returned.iter().try_for_each(Tensor::note_delicate)?;
    }
    if let Some(Status { failure, detail, explanations }) = &status {
        let status = Status {
            failure: outside(failure)?,
            detail: outside(detail)?,
            explanations: explanations.clone(),
        };
        if notes.is_delicate {
            status.failure.note_delicate()?;
        }
        status.settle()?;
    }
    Ok(returned)
}
