//! Recording a closure on one element of a batch, to run on all at once.
//!
//! Like a loop's body, it is recorded twice, and the two must be equal.

use fusor_core::Result;
use fusor_core::graph::trace::Trace;

use super::closure::Draft;
use super::leaves::{device_of, row_placeholder};
use super::{Leaves, are_alike, batch, common_length};
use crate::Generator;
use crate::check::misuse;

/// What `closure` gives for each element, stacked.
pub fn vmap(whole: &Leaves, closure: &dyn Fn(Leaves) -> Result<Leaves>) -> Result<Leaves> {
    let no_array = || crate::check::invalid("there is no array to map over");
    let (device, size) =
        (device_of(whole.tensors.iter())?.ok_or_else(no_array)?, common_length(&whole.tensors)?);
    let streams = whole.generators.iter().map(|generator| generator.offsets_of_streams(device, size));
    let arguments = Vec::from_iter(whole.tensors.iter().cloned().chain(streams));
    let draft = |given: &mut Vec<Generator>, returned: &mut Leaves| {
        Draft::new(device, true, |trace: Trace| {
            let placeholders = Vec::from_iter(arguments.iter().map(|whole| row_placeholder(trace, whole)));
            let (tensors, offsets) = placeholders.split_at(whole.tensors.len());
            let generators =
                whole.generators.iter().zip(offsets).map(|(own, offset)| own.in_body(offset.clone()));
            *given = generators.collect::<Result<_>>()?;
            *returned =
                closure(Leaves { tensors: tensors.into(), generators: given.clone(), ..whole.clone() })?;
            Ok((placeholders, returned.tensors.clone()))
        })
    };
    let (mut given, mut earlier, mut returned) = Default::default();
    let (first, second) = (draft(&mut given, &mut earlier)?, draft(&mut given, &mut returned)?);
    if !are_alike(&first.recording, &second.recording)?
        || (&earlier.structure, &earlier.plain) != (&returned.structure, &returned.plain)
    {
        let reason = "the closure did something else when it was called again, but it is recorded only once; put what \
                      changes in the batch";
        return Err(misuse(reason));
    }
    let recorded = second.finish(&arguments)?;
    // Whatever the elements drew counts as one draw, so a loop round this must go on with the `Rng` that it returns.
    let mut advanced = whole.generators.clone();
    advanced.iter_mut().zip(&given).try_for_each(|(outer, own)| outer.advance(own.has_drawn().into()))?;
    for generator in &mut returned.generators {
        if let Some(at) = given.iter().position(|own| own.is_in_same_body(generator)) {
            *generator = advanced[at].clone();
        }
    }
    let tensors =
        recorded.checked(batch::call_on_all(device, &recorded.callee, size, &recorded.operands)?)?;
    Ok(Leaves { tensors, ..returned })
}
