//! `jit`, `iterate`, `scan` and `while_loop`: their results, their costs, and their misuse.

mod costs;
mod misuse;
mod random;
mod recurrences;
mod results;

pub use self::misuse::check_traced;
use self::{costs::*, misuse::*, random::*, recurrences::*, results::*};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    random_loops_have_the_plain_loops_bits,
    trees_map_and_zip,
    jit_sees_its_captures_afresh,
    jit_returns_anything,
    floats_have_the_plain_loops_bits,
    states_swap_and_stay,
    loops_nest,
    loops_draw_what_plain_code_would,
    scans_take_any_layout,
    a_while_loop_takes_no_step_too_many,
    tasks_run_in_loops,
    loops_of_nothing,
    a_watched_loop_reports_and_stops,
    states_of_any_type_pass_from_turn_to_turn,
    components_mix_in_registers,
    rows_move_on_with_each_turn,
    results_are_lazy_and_planned_once,
    a_recurrence_is_one_kernel,
    finished_elements_change_no_result,
    a_million_steps_keep_memory_flat,
    calls_in_a_plain_loop_are_flushed,
    a_second_state_keeps_no_old_values,
    a_failed_chain_of_calls_can_run_again,
    replayed_kernels_get_new_arguments,
    a_broadcast_capture_is_never_stored,
    a_failed_loop_can_run_again,
    a_profile_names_the_bodys_lines,
    a_traced_array_cannot_be_read,
    a_body_must_not_change,
    no_random_stream_repeats,
    checks_fail_at_the_outermost_call,
    a_while_loop_checks_what_the_plain_loop_would,
    nested_bodies_may_upload,
    wrong_arguments,
];

type Ints = Array<i32>;

fn ramp(shape: &[usize]) -> Result<Ints> {
    Array::from_vec((0..shape.iter().product::<usize>() as i32).map(|i| i * 7 % 23 - 9).collect(), shape)
}
