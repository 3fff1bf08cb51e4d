//! Copying the inputs whose layout does not suit their reader.
//!
//! A sort reads whole rows from memory, so sorting a stored transpose takes a copy first. Only an input
//! can have the wrong layout, since whatever a plan stores is row-major.

use super::{InputSource, Request};
use crate::ir::{BINDING_ALIGNMENT, Function, Instruction, MapOp, Op, Reading, Type, ValueId};

/// The function with those copies, and for each of its values the same in the original, if any.
pub(super) fn with_copies(function: &Function, request: &Request) -> (Function, Vec<Option<ValueId>>) {
    let inputs = function.inputs();
    let (mut body, mut moved, mut copies) =
        (Vec::new(), Vec::from_iter(0..inputs.len()), vec![None; inputs.len()]);
    let mut originals = Vec::from_iter((0..inputs.len()).map(Some));
    for line in function.body() {
        let mut line = line.clone();
        for (position, operand) in line.operands.iter_mut().enumerate() {
            // A view may be all that stands between an input and a task, and a stored reshape shares
            // its operand's buffer.
            let reading = match line.op {
                Op::View(_) => Reading::Strided,
                Op::Reshape => Reading::Dense,
                _ => line.op.reading(position),
            };
            *operand = match inputs.get(*operand) {
                Some(input) if !suits(input, &request.inputs[*operand], reading) => *copies[*operand]
                    .get_or_insert_with(|| {
                        let (operands, results) = ([*operand][..].into(), [input.clone()].into());
                        body.push(Instruction { op: Op::Map(MapOp::Copy), operands, results });
                        originals.push(None);
                        originals.len() - 1
                    }),
                _ => moved[*operand],
            };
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

fn suits(input: &Type, source: &InputSource, reading: Reading) -> bool {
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
