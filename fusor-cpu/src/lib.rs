//! The CPU backend of fusor.

mod backend;
mod host;
mod pool;

pub use backend::CpuBackend;
pub use host::Isa;
pub use pool::{set_threads, threads};
