//! Every GPU algorithm of fusor, written once for WGSL, OpenCL C and CUDA C.

mod algorithms;
mod capabilities;
mod draft;
pub mod driver;
mod executor;
pub mod exit;
mod generate;
pub mod kernel;
mod launch_list;
mod mailbox;
mod maps;
mod probe;
mod rows;
mod stream;
mod work;

pub use algorithms::factor::Routine;
pub use capabilities::{Capabilities, Dialect, Liberties};
pub use executor::{GpuExecutor, is_speed_given, too_many_threads};
pub use generate::generate;
pub use launch_list::{
    BufferSlot, Dispatch, ENTRY_POINT, KernelKey, KernelSource, KernelSpec, LaunchList, ParameterBlock,
    Parameters, append_offsets,
};
pub use probe::{is_maths_in_doubt, probe};
pub use work::GpuWork;
