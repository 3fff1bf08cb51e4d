//! The CPU backend of fusor.

mod backend;
mod host;
mod pool;
mod rows;
mod tasks;

pub use backend::CpuBackend;
pub use host::Isa;
pub use pool::{run as run_chunks, set_threads, threads};
pub use rows::{Engine, engine, set_engine};
