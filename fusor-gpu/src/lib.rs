//! Every GPU algorithm of fusor, written once for WGSL, OpenCL C and CUDA C.

mod algorithms;
mod capabilities;
pub mod driver;
mod executor;
pub mod exit;
mod generate;
pub mod kernel;
mod posts;
mod recipe;
mod rows;

pub use capabilities::{Capabilities, Dialect};
pub use executor::GpuExecutor;
pub use generate::generate;
pub use recipe::{
    Block, Dispatch, ENTRY_POINT, Kernel, KernelKey, Parameters, Recipe, Slot, Source, append_offsets,
};
