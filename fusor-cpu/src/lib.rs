//! The CPU backend of fusor. `rows` runs fused row programs, `tasks` runs matmul, scan, sort, FFT and
//! scatter, and `pool` has the threads for both.

mod backend;
mod faer_threads;
mod host;
#[cfg(all(windows, target_env = "gnu", target_arch = "x86_64"))]
mod mingw;
mod pool;
mod rows;
mod tasks;

pub use backend::CpuBackend;
use faer_threads::with_faer;
pub use host::Isa;
pub use pool::{set_threads, threads};
pub use rows::{Engine, engine, set_engine};
