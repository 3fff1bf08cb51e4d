//! Composites of huge, tiny, non-finite and constant inputs.

mod algebra;
mod filters;
mod functions;
mod ranges;
mod reductions;
mod running;

use self::{algebra::*, filters::*, functions::*, ranges::*, reductions::*, running::*};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    moments_of_f32,
    moments_of_f64,
    norms_and_products_of_f32,
    norms_and_products_of_f64,
    integer_sums_widen,
    sums_of_float_literals_need_no_annotation,
    long_products,
    products_of_pairs_store_no_pairs,
    complex_and_keyed_products,
    long_constant_rows_have_no_spread,
    small_exponentials_are_not_absorbed,
    running_sums_of_weights_are_tables,
    running_sums_meet_where_they_are_cut,
    running_products_stay_in_range,
    filters_spread_only_what_they_reach,
    long_signals_are_filtered_in_blocks,
    complex_and_huge_filters,
    layers_do_not_multiply_their_padding,
    interpolation_across_any_range,
    complex_functions_far_out,
    subnormal_operands_and_results,
    aranges_never_reach_their_stop,
    ranges_of_any_width,
    bins_too_narrow_are_refused,
    ranks_agree,
    matrix_products_spread_only_along_rows_and_columns,
    factorisations_at_any_scale,
];

const NAN: f32 = f32::NAN;
const INF: f32 = f32::INFINITY;

fn vector<T: Element>(elements: &[T]) -> Result<Array<T>> {
    Array::from_slice(elements, [elements.len()])
}

/// Names the check that failed.
fn named(name: impl std::fmt::Debug, outcome: Outcome) -> Outcome {
    super::algorithms::about(name, || outcome)
}
