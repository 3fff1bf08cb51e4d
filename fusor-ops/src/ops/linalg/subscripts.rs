//! The subscripts of `einsum`. In `"ij,jk"`, `j` is an axis of both operands, and the result is `ik`.

use std::fmt::Display;

use fusor_core::ir::MAX_RANK;
use fusor_core::{Error, Result};

use super::contraction::{Labels, contract};
use crate::Tensor;
use crate::ops::check::invalid;

/// NumPy's limit. Choosing the order of products takes time that grows fast with their number.
const MOST_OPERANDS: usize = 64;

/// A letter's label is its ASCII code. The axes under `...` have the labels just below this one.
const LETTERS_START: usize = MAX_RANK;
const LABELS: usize = 128;

pub fn einsum(text: &str, operands: &[&Tensor]) -> Result<Tensor> {
    let compact: String = text.split_whitespace().collect();
    let (inputs, output) =
        compact.split_once("->").map_or((&*compact, None), |(inputs, output)| (inputs, Some(output)));
    let terms = inputs.split(',').count();
    if terms != operands.len() || terms > MOST_OPERANDS {
        let counts = format_args!("there are {terms} terms and {} operands", operands.len());
        return Err(refuse(text, format_args!("{counts}; give as many of each, at most {MOST_OPERANDS}")));
    }

    let (mut extents, mut uses, mut labelled) = ([1; LABELS], [0; LABELS], Vec::new());
    for (term, &operand) in inputs.split(',').zip(operands) {
        let shape = operand.shape();
        let labels = labels_of(text, term, |letters| shape.len().saturating_sub(letters))?;
        if labels.len() != shape.len() {
            return Err(refuse(text, format_args!("{term:?} does not name each axis of shape {shape:?}")));
        }
        for (axis, (&label, &extent)) in labels.iter().zip(shape).enumerate() {
            let (known, is_repeated) = (extents[label], labels[..axis].contains(&label));
            let first_here = labels.iter().position(|&other| other == label).unwrap_or(axis);
            if (is_repeated && shape[first_here] != extent) || ![1, extent].contains(&known) && extent != 1 {
                let place = format_args!("axis {axis} of {term:?}, in shape {shape:?}");
                let reason = format_args!("{place}, is not as long as the other axes of its name");
                return Err(refuse(text, reason));
            }
            extents[label] = if extent == 1 { known } else { extent };
            uses[label] += 1;
        }
        labelled.push((operand, labels));
    }

    let unnamed = uses[..LETTERS_START].iter().filter(|&&count| count > 0).count();
    let output = match output {
        Some(term) => labels_of(text, term, |_| unnamed)?,
        None => (0..LABELS)
            .filter(|&label| uses[label] == 1 || (label < LETTERS_START && uses[label] > 0))
            .collect(),
    };
    if output.iter().enumerate().any(|(axis, &label)| uses[label] == 0 || output[..axis].contains(&label)) {
        return Err(refuse(text, "each letter of the result must come once there, and in an operand"));
    }
    if unnamed > 0 && !output.contains(&(LETTERS_START - 1)) {
        return Err(refuse(text, "the result needs `...` too"));
    }
    contract(&labelled, &output, &extents)
}

/// An error that quotes the subscripts as the caller wrote them.
fn refuse(text: &str, reason: impl Display) -> Error {
    invalid(format_args!("in {:.100}, {reason}", format!("{text:?}")))
}

/// The labels of one term of `text`, in which `...` stands for `unnamed(number of letters)` axes.
fn labels_of(text: &str, term: &str, unnamed: impl FnOnce(usize) -> usize) -> Result<Labels> {
    let (before, after) = term.split_once("...").unwrap_or((term, ""));
    if let Some(odd) = before.chars().chain(after.chars()).find(|letter| !letter.is_ascii_alphabetic()) {
        let reason = format_args!("{odd:?} is out of place; a term has letters and at most one `...`");
        return Err(refuse(text, reason));
    }
    let count = if before.len() == term.len() { 0 } else { unnamed(before.len() + after.len()) };
    let unnamed = LETTERS_START - count..LETTERS_START;
    Ok(before.bytes().map(usize::from).chain(unnamed).chain(after.bytes().map(usize::from)).collect())
}
