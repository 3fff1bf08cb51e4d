//! The loops that fusor writes itself, on bare tensors.

use fusor_core::Result;
use fusor_core::runtime::Device;

use super::{Leaves, Repetition};
use crate::Tensor;

/// From the step's number, the states and a row of each scanned array, to the next states and then the rows to stack.
type Step<'a> = &'a dyn Fn(&Tensor, Vec<Tensor>, Vec<Tensor>) -> Result<Vec<Tensor>>;

/// The last states, and then the stacked rows. If there is a `condition`, the loop ends once that state is false.
pub(crate) fn repeat(
    device: Device,
    (steps, condition): (usize, Option<usize>),
    states: &[Tensor],
    scanned: &[Tensor],
    step: Step<'_>,
) -> Result<Vec<Tensor>> {
    let leaves = |tensors| Leaves { tensors, ..Leaves::default() };
    let body = |given: Leaves, rows, number: &Tensor| {
        let mut next = step(number, given.tensors, rows)?;
        let stacked = next.split_off(states.len());
        Ok((leaves(next), leaves(stacked)))
    };
    let test = condition
        .map(|state| move |given: &Leaves| given.tensors[state].any(&given.tensors[state].all_axes()));
    let (state, test) = (&leaves(states.into()), test.as_ref().map(|test| test as _));
    let (recorded, mut position) =
        Repetition { steps, state, scanned, body: &body, test, active_device: &|| Ok(device) }.record()?;
    let stacked = recorded.run(&mut position, scanned, 0..steps)?;
    Ok([position.state.tensors, stacked].concat())
}
