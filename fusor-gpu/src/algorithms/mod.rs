//! The tasks that are not row programs, each written once for every dialect.
//!
//! Each module's `add` appends its kernels to a launch list, so that one algorithm can use another: a sort
//! adds a scan of its digit counts.

pub mod factor;
pub mod fft;
pub mod matmul;
mod partial;
pub mod scan;
pub mod scatter;
pub mod segments;
pub mod sort;
mod team;

use crate::Capabilities;

/// The threads of a workgroup, where nothing calls for another number: a power of two.
fn workgroup(capabilities: &Capabilities) -> usize {
    1 << capabilities.max_threads.min(256).ilog2()
}
