//! Copying the inputs whose layout does not suit their reader.
//!
//! A sort reads whole rows from memory, so sorting a stored transpose takes a copy first. Only an input
//! can have the wrong layout, since whatever a plan stores is row-major.

use super::{InputSource, Request};
use crate::ir::{BINDING_ALIGNMENT, Function, Instruction, MapOp, Op, Reading, Type, ValueId};

/// The function with those copies, and for each of its values the one in the original whose node gets it.
///
/// A copy stands in for its input with every reader. If nothing else holds the input, the copy becomes
/// its value too. So the old buffer is freed at once, and what a failure leaves pending reads the copy.
pub(super) fn with_copies(function: &Function, request: &Request) -> (Function, Vec<Option<ValueId>>) {
    let (inputs, mut body) = (function.inputs(), Vec::new());
    let mut is_wanted = vec![false; inputs.len()];
    for line in function.body() {
        for (position, &id) in line.operands.iter().enumerate().filter(|&(_, &id)| id < inputs.len()) {
            is_wanted[id] |= !suits(&inputs[id], &request.inputs[id], &line.op, position);
        }
    }
    let mut moved = Vec::from_iter(0..inputs.len());
    let mut originals = Vec::from_iter((0..inputs.len()).map(Some));
    for mut line in function.body().iter().cloned() {
        for operand in &mut line.operands {
            if is_wanted.get_mut(*operand).is_some_and(std::mem::take) {
                let (operands, results) = ([*operand][..].into(), [inputs[*operand].clone()].into());
                body.push(Instruction { op: Op::Map(MapOp::Copy), operands, results });
                moved[*operand] = originals.len();
                originals.push((!request.holds[*operand].is_held).then_some(*operand));
            }
            *operand = moved[*operand];
        }
        for _ in &line.results {
            originals.push(Some(moved.len()));
            moved.push(originals.len() - 1);
        }
        body.push(line);
    }
    let outputs = function.outputs().iter().map(|&output| moved[output]).collect();
    (Function::new(inputs.to_vec(), body, outputs), originals)
}

fn suits(input: &Type, source: &InputSource, reader: &Op, position: usize) -> bool {
    // A view may be all that stands between an input and a task, and a stored reshape shares its buffer.
    let reading = match reader {
        Op::View(_) => Reading::Strided,
        Op::Reshape => Reading::Dense,
        _ => reader.reading(position),
    };
    match (source, reading) {
        (InputSource::Splat(_), _) | (_, Reading::Fused | Reading::Argument) => true,
        (InputSource::Inline(_), _) => input.bytes() == 0,
        (InputSource::Buffer { layout, .. }, Reading::Strided) => {
            layout.strides.iter().all(|&stride| stride >= 0)
        }
        (InputSource::Buffer { layout, .. }, Reading::Dense | Reading::Base(_)) => {
            layout.is_contiguous(&input.shape)
                && (layout.offset * input.dtype.size()).is_multiple_of(BINDING_ALIGNMENT)
        }
    }
}
