//! Derivatives and `vmap`: their values, their costs, and their misuse.

mod awkward;
mod costs;
mod misuse;
mod nesting;
mod operations;
mod table;

use self::{awkward::*, costs::*, misuse::*, nesting::*, table::*};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    of_elementwise_operations_on_floats,
    of_elementwise_operations,
    of_complex_elementwise_operations,
    of_statistics,
    of_reductions,
    of_complex_reductions,
    of_views_and_indexing,
    of_complex_views_and_indexing,
    of_real_transforms,
    of_products,
    of_complex_products,
    of_image_filters,
    of_real_signals_and_special_functions,
    of_signals,
    of_complex_signals,
    of_factorisations,
    of_complex_factorisations,
    an_operation_without_a_rule_is_an_error,
    a_gradient_fuses,
    a_training_loop_plans_a_few_times_in_flat_memory,
    a_checkpoint_keeps_only_its_ends,
    a_long_loop_stores_the_root_of_its_states,
    a_wave_stores_one_field_for_each_step,
    reading_each_row_costs_only_that_row,
    a_gradient_is_a_tree_like_its_point,
    derivatives_nest_to_any_order,
    a_jacobian_has_the_results_axes_first,
    loops_have_the_plain_loops_derivatives,
    states_may_trail_and_swap,
    a_while_loop_has_a_forward_derivative,
    custom_rules_serve_under_other_transforms,
    a_kernel_takes_a_custom_rule,
    vmap_nests_and_runs_loops,
    each_element_has_its_own_random_stream,
    awkward_points_agree_with_jax_in_f32,
    awkward_points_agree_with_jax_in_f64,
    lengths_have_no_slope_at_zero,
    huge_and_tiny_values_have_their_slopes,
    a_complex_gradient_points_uphill,
    half_floats_have_derivatives,
    empty_arrays_have_derivatives,
    a_missing_derivative_is_never_a_zero,
    wrong_arguments_of_derivatives,
    checks_fail_through_derivatives_and_vmap,
    the_switch_stops_at_the_first_nan,
];

type Floats = Array<f32>;

fn vector(elements: &[f32]) -> Result<Floats> {
    Array::from_slice(elements, [elements.len()])
}

/// Elements between -1 and 1, on the device.
fn wavy(shape: &[usize]) -> Result<Floats> {
    let elements = (0..shape.iter().product()).map(|i: usize| ((i * i % 1009 + shape[0]) as f32).sin());
    let array = Array::from_vec(elements.collect(), shape)?;
    array.eval().map(|()| array)
}
