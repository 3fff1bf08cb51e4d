//! The cases. A file ends in `pub const CASES: &[Case] = cases![first, second];` and is named in
//! both lists here.

mod accuracy;
mod algorithms;
mod archives;
mod arrays;
#[cfg(target_family = "wasm")]
mod browser;
#[cfg(not(target_family = "wasm"))]
mod browser {
    pub const CASES: &[super::Case] = &[];
}
mod bytes;
mod chains;
mod compiled;
mod contractions;
mod counts;
mod derivatives;
mod display;
mod dist;
#[cfg(unix)]
mod drafts;
#[cfg(not(unix))]
mod drafts {
    pub const CASES: &[super::Case] = &[];
}
mod drivers;
mod errors;
mod exchange;
mod extremes;
mod fast_maths;
mod faults;
mod files;
mod growing;
mod indexing;
mod large_matrices;
mod layouts;
mod load;
mod loops;
mod maths;
mod neighbours;
mod nn;
mod oversized;
mod pitfalls;
mod process;
mod random_loops;
mod registers;
mod resources;
mod row_kernels;
mod science;
mod sparse;
mod sweeps;
mod threads;
mod toolbox;
mod watchdog;
mod wide_integers;

use self::drivers::{cuda_setup, discovery, disk_cache, placement, reports, transfers, user_kernels};
use self::exchange::{dlpack, own_wgpu};
use self::toolbox::{factorisations, fft, linalg, order, signal, statistics};
use crate::harness::case::Case;

macro_rules! groups {
    ($($group:ident,)*) => {
        /// Each file's name and cases, the slowest first.
        pub const GROUPS: &[(&str, &[Case])] = &[$((stringify!($group), $group::CASES)),*];
    };
}

groups! {
    load,
    random_loops,
    loops,
    growing,
    compiled,
    derivatives,
    chains,
    nn,
    contractions,
    large_matrices,
    science,
    sparse,
    counts,
    layouts,
    sweeps,
    row_kernels,
    accuracy,
    algorithms,
    order,
    statistics,
    signal,
    linalg,
    factorisations,
    fft,
    archives,
    oversized,
    drafts,
    resources,
    registers,
    neighbours,
    watchdog,
    wide_integers,
    fast_maths,
    extremes,
    transfers,
    dlpack,
    own_wgpu,
    user_kernels,
    dist,
    files,
    bytes,
    browser,
    threads,
    faults,
    process,
    placement,
    disk_cache,
    reports,
    discovery,
    cuda_setup,
    pitfalls,
    errors,
    maths,
    indexing,
    arrays,
    display,
}
