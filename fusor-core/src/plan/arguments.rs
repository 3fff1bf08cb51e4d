//! Estimates of the bytes of arguments that a value adds to a kernel, which drivers limit.

use super::facts::{Facts, Form};

/// For one use of it.
pub(super) fn argument_bytes(value: &Facts) -> usize {
    match value.form {
        Form::Splat(_) => value.dtype.size().max(4),
        Form::Inline(_) => value.len * value.dtype.size().max(4),
        Form::View { is_reshape: true, .. } => 0,
        // A plain slice has its array's strides.
        Form::View { ref map, .. }
            if map.terms.iter().all(|term| term.step == 1)
                && map.terms.is_sorted_by(|a, b| a.output < b.output && a.input < b.input) =>
        {
            4
        }
        _ if value.computes() => 0,
        _ => 4 * (1 + value.shape.iter().filter(|&&extent| extent != 1).count()),
    }
}

/// For computing it: the start and length of each edge.
pub(super) fn own_argument_bytes(value: &Facts) -> usize {
    match &value.form {
        Form::Overlay(blocks) => {
            let runs = blocks.iter().flat_map(|block| block.0.iter().zip(value.shape));
            12 * runs.filter(|(run, extent)| run.len < **extent).count()
        }
        _ => 0,
    }
}
