//! Users' own kernels: what an executor takes, and how they join the lazy work.

use std::sync::atomic::Ordering;

use crate::graph::{Node, transfer};
use crate::ir::{DType, RegisterType};
use crate::runtime::{Buffer, Device, Launch, Prepared, profile};
use crate::{Result, eval};

/// The shape of a launch. No extent is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    /// Workgroups along each axis.
    pub groups: [u32; 3],
    /// Threads of a workgroup along each axis.
    pub threads: [u32; 3],
}

/// An array that a user's kernel takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CustomBuffer {
    /// An identifier.
    pub name: String,
    /// Its elements.
    pub dtype: DType,
    /// Whether it is an output.
    pub written: bool,
}

/// A user's kernel in one device's dialect. The executor writes the signature round it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CustomKernel {
    /// For messages and reports.
    pub name: String,
    /// In the order that a launch binds them.
    pub buffers: Vec<CustomBuffer>,
    /// Identifiers and types, in the order of a launch's scalars. No type is `Bool`.
    pub scalars: Vec<(String, RegisterType)>,
    /// Declarations that precede the function.
    pub header: String,
    /// The function's statements.
    pub body: String,
}

/// The buffer that an output of `bytes` starts as: a copy of `start`, or else arbitrary contents.
pub fn output(device: Device, bytes: usize, start: Option<&Node>) -> Result<Buffer> {
    let start = start.map(eval::contiguous).transpose()?.flatten().zip(start);
    let buffer = Buffer::new(device, bytes)?;
    if let Some((stored, node)) = start {
        transfer::copy_to(&buffer, &stored.buffer, stored.layout.offset * node.dtype().size())?;
    }
    Ok(buffer)
}

/// Runs a user's closure as a kernel of the CPU. `bytes` is what a profile counts as moved.
pub fn run_on_host(cpu: Device, name: &str, bytes: u64, closure: impl FnMut() -> Result<()>) -> Result<()> {
    cpu.state().counters.kernels_launched.fetch_add(1, Ordering::Relaxed);
    profile::observe(cpu, || name, bytes, closure)
}

/// Queues a user's kernel that [`Executor::prepare_custom`](crate::runtime::Executor::prepare_custom)
/// gave. `bytes` is what a profile counts as moved.
///
/// # Safety
/// As for [`Prepared::launch`].
pub unsafe fn launch(
    device: Device,
    name: &str,
    kernel: &dyn Prepared,
    launch: Launch<'_>,
    bytes: u64,
) -> Result<()> {
    // SAFETY: the caller vouches for the launch.
    profile::observe(device, || name, bytes, || unsafe { kernel.launch(launch) })?;
    device.executor().submit()
}
