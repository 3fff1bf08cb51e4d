//! Every GPU algorithm of fusor, written once for WGSL, OpenCL C and CUDA C.

mod capabilities;
pub mod kernel;
mod recipe;
pub mod rows;

pub use capabilities::{Capabilities, Dialect};
pub use recipe::{
    Block, Dispatch, ENTRY_POINT, Kernel, KernelKey, Parameters, Recipe, Slot, Source, append_offsets,
};
