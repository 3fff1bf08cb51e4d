//! Generates a task again with smaller workgroups, if the driver refuses one of its kernels.
//!
//! A device may allow 1024 threads, but only 384 for a kernel that needs many registers. The driver tells
//! that only once it has compiled the kernel, so the task is then generated for 256.

use fusor_core::ir::Task;
use fusor_core::{Error, Result, error};

use crate::generate::fewest_threads;
use crate::{Capabilities, KernelKey, KernelSource, KernelSpec, LaunchList};

const UNIT: &str = "threads in a workgroup of this kernel";

/// What a driver's `compile` and `load` give for a kernel that it will run with at most `limit` threads.
pub fn too_many_threads(threads: u32, limit: u32) -> Error {
    error::too_large("kernel", threads.into(), limit.into(), UNIT)
}

/// What `compile` makes of the first launch list for `task` whose workgroups the driver accepts.
pub(super) fn prepare<R>(
    task: &Task,
    device: &Capabilities,
    compile: impl Fn(LaunchList) -> Result<R>,
) -> Result<R> {
    let mut max_threads = device.max_threads;
    loop {
        if max_threads < fewest_threads(task) {
            return Err(too_many_threads(fewest_threads(task), max_threads));
        }
        let mut launches = crate::generate(task, &Capabilities { max_threads, ..device.clone() })?;
        if max_threads < device.max_threads {
            for dispatch in &mut launches.dispatches {
                dispatch.kernel = KernelKey::new(Narrowed { kernel: dispatch.kernel.clone(), max_threads });
            }
        }
        match compile(launches) {
            Err(Error::TooLarge { limit, unit: UNIT, .. }) if (1..max_threads.into()).contains(&limit) => {
                max_threads = 1 << limit.ilog2();
            }
            result => return result,
        }
    }
}

/// A kernel as it is printed for a device of fewer threads.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Narrowed {
    kernel: KernelKey,
    max_threads: u32,
}

impl KernelSpec for Narrowed {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        self.kernel.source(&Capabilities { max_threads: self.max_threads, ..capabilities.clone() })
    }
}
