//! Copying the inputs whose layout does not suit their reader.
//!
//! A sort reads whole rows from memory, so sorting a stored transpose takes a copy first. Only an input
//! can have the wrong layout, since whatever a plan stores is row-major.

use super::rewrite::{Noted, Rewriter};
use super::{InputSource, Request};
use crate::ir::{BINDING_ALIGNMENT, Op, Reading, Type};

/// A copy stands in for its input with every reader. If nothing else holds the input, the copy becomes
/// its value too. So the old buffer is freed at once, and what a failure leaves pending reads the copy.
pub(super) fn with_copies(old: &Noted, request: &Request) -> Noted {
    let inputs = old.function.inputs();
    let mut is_wanted = vec![false; inputs.len()];
    for line in old.function.body() {
        for (position, &id) in line.operands.iter().enumerate().filter(|&(_, &id)| id < inputs.len()) {
            is_wanted[id] |=
                !suits(&inputs[id], &request.inputs[id], old.notes[id].is_fixed(), &line.op, position);
        }
    }
    let mut new = Rewriter::new(old);
    for (first, line) in old.lines() {
        for &operand in &line.operands {
            if is_wanted.get_mut(operand).is_some_and(std::mem::take) {
                let copy = new.copy(operand);
                new.renamed[operand] = copy;
                new.notes[copy].original = (!request.holds[operand].is_held).then_some(operand);
            }
        }
        new.keep(first, line);
    }
    new.finish()
}

fn suits(input: &Type, source: &InputSource, is_fixed: bool, reader: &Op, position: usize) -> bool {
    // A stored reshape shares its operand's buffer.
    let reading = if *reader == Op::Reshape { Reading::Dense } else { reader.reading(position) };
    match (source, reading) {
        (InputSource::Splat(_), _) | (_, Reading::Fused | Reading::Argument) => true,
        (InputSource::Inline(_), _) => input.bytes() == 0,
        // Only a row program takes an offset at its launch.
        _ if !is_fixed => false,
        (InputSource::Buffer { .. }, Reading::AsItIs) => true,
        (InputSource::Buffer { layout, .. }, Reading::Strided) => {
            layout.strides.iter().all(|&stride| stride >= 0)
        }
        (InputSource::Buffer { layout, .. }, Reading::Dense | Reading::Base(_)) => {
            layout.is_contiguous(&input.shape)
                && (layout.offset * input.dtype.size()).is_multiple_of(BINDING_ALIGNMENT)
        }
    }
}
