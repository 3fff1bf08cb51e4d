//! Launches and submissions that stay short, small and checked.

mod budgets;
mod dropped;
mod recorder;
mod scratch;

use self::budgets::*;
use self::dropped::*;
use self::scratch::*;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    a_dropped_command_buffer_loses_the_device,
    cutting_changes_no_bit,
    cut_products_are_right,
    all_pairs_take_little_memory,
    long_loops_keep_sums_accurate,
    bands_of_rows_are_right,
    costly_rows_go_pass_by_pass,
    no_reduction_of_a_broadcast_takes_much_scratch,
    a_slow_gpu_gets_short_submissions,
    many_short_launches_are_not_one_submission,
    threads_keep_long_launches_apart,
    a_long_copy_is_cut,
    workgroups_that_meet_share_a_launch,
    a_librarys_product_is_cut_into_whole_sums,
    a_large_gpu_gets_the_benchmark_uncut,
    a_bad_speed_is_refused,
];
