//! Unusual drivers, and other libraries in the process.

mod cuda;
mod opencl;

use self::cuda::*;
use self::opencl::*;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    kernels_fit_their_own_thread_limit,
    an_accelerator_is_never_the_default,
    the_cuda_context_is_restored,
    dlpack_orders_the_streams,
    loops_are_replayed_as_graphs,
    a_loop_does_without_a_refused_graph,
    what_a_library_refuses_is_generated,
    cufft_plans_are_shared_bounded_and_trimmed,
];
