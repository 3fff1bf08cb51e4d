//! The cases that a browser cannot run, and why.

use fusor::BackendKind;

use crate::harness::case::{Outcome, skip};

/// Each reason, and the starts of its cases' names.
type Unfit = &'static [(&'static str, &'static [&'static str])];

const ANYWHERE: Unfit = &[
    (
        "no files",
        &[
            "files::",
            "archives::",
            "oversized::doubles_load_and_cast_on_every_device",
            "sparse::files_round_trip",
            "sparse::matrix_market_loads_as_people_save_it",
            "sparse::a_damaged_matrix_market_file_names_its_line",
        ],
    ),
    (
        "no threads",
        &[
            "dist::",
            "threads::",
            "load::dropping_a_million_nodes_on_a_small_stack",
            "loops::a_chain_through_many_threads_is_flushed",
            "process::exit_while_threads_work",
            "reports::a_profile_sees_only_its_thread_and_scope",
            "resources::arrays_work_in_the_destructor_of_a_thread_local",
            "resources::gathering_keeps_within_the_limit",
            "transfers::many_threads_transfer_at_once",
        ],
    ),
    ("no environment variables", &["process::the_environment_picks_the_device"]),
    (
        "no panic can be caught",
        &["derivatives::the_switch_stops_at_the_first_nan", "errors::operators_panic_at_the_callers_line"],
    ),
];

const ON_WEBGPU: Unfit = &[
    (
        "no files",
        &["watchdog::a_dropped_command_buffer_loses_the_device", "watchdog::cutting_changes_no_bit"],
    ),
    ("a 32-bit `usize`", &["watchdog::long_loops_keep_sums_accurate"]),
    ("a browser reports it later", &["user_kernels::a_compile_error_has_the_log"]),
    ("WebGPU does not factorise", &["large_matrices::", "factorisations::"]),
    ("opens a device by blocking", &["own_wgpu::"]),
];

/// Skips the `case` if it is one of them.
pub fn check(case: &str, backend: BackendKind) -> Outcome {
    let mut lists = ANYWHERE.iter().chain(if backend == BackendKind::Wgpu { ON_WEBGPU } else { &[] });
    let found = lists.find(|(_, names)| names.iter().any(|name| case.starts_with(name)));
    found.map_or(Ok(()), |(reason, _)| skip(reason))
}
