//! What a backend implements. A [`Backend`] lists devices and opens one as an [`Executor`], which turns
//! a task into a [`Prepared`] that can be launched. There is no method for each operation.

use std::any::Any;
use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use web_time::Instant;

use crate::Result;
use crate::ir::info::{BackendKind, DeviceInfo, PlatformInfo, Property};
use crate::ir::{Factor, Placement, Target, Task};
use crate::runtime::{Account, Memory, wait};

/// The stack of a thread that prepares tasks. Drivers' compilers recurse, and expect a main thread's.
pub const COMPILER_STACK: usize = 8 << 20;

/// Something that a device has yet to finish.
pub type Pending<'a, T = ()> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// An API that reaches devices. No method may panic, whatever is or is not installed.
pub trait Backend: Send + Sync {
    /// Which one it is.
    fn kind(&self) -> BackendKind;

    /// Does the part of finding and opening devices that cannot block, which only a browser has. A failure is for
    /// [`enumerate`](Self::enumerate) to report.
    fn connect(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async {})
    }

    /// Its platforms, with device ids counting from 0 across them. Called once, unless it would block.
    ///
    /// # Errors
    /// `BackendUnavailable`, saying what to install. `WouldBlock` until [`connect`](Self::connect) has ended.
    fn enumerate(&self) -> Result<Vec<PlatformInfo>>;

    /// A property of device `id`, by the API's own number for it.
    fn property(&self, _id: usize, _number: u32) -> Result<Property> {
        Err(crate::error::invalid("property", format_args!("{} numbers no properties", self.kind())))
    }

    /// Opens one of the enumerated devices. It is never closed, and never opened again.
    fn open(&self, device: &DeviceInfo, counters: Arc<Counters>) -> Result<Box<dyn Executor>>;
}

/// What an executor counts for its device.
#[derive(Debug, Default)]
pub struct Counters {
    /// Kernels and vendor-library calls started; on the CPU, tasks.
    pub kernels_launched: AtomicU64,
    /// Misses of the in-memory kernel cache.
    pub kernels_compiled: AtomicU64,
    /// Misses of the plan cache.
    pub plans_made: AtomicU64,
    /// Tasks that a library refused at their launch, and that `prepare` now does another way. When a
    /// launch fails and this has grown, the evaluation is planned again.
    pub refusals: AtomicU64,
    /// The device's memory, for what a task allocates besides its scratch.
    pub account: Account,
}

/// One open device: a single in-order queue, shared by all threads.
///
/// Work runs in the order that the calls were made. The pool relies on that: it hands memory out
/// again, or drops it, as soon as the last call that uses it has returned.
pub trait Executor: Any + Send + Sync {
    /// What the planner must keep within. The size of a buffer is taken from the device's description.
    fn target(&self) -> Target;

    /// Memory of arbitrary contents: `Host` on the CPU, else `Device` or `DevicePeer`.
    ///
    /// # Errors
    /// `OutOfMemory` must be reported here, never by a later call.
    fn allocate(&self, bytes: usize, placement: Placement) -> Result<Memory>;

    /// Queues a copy of `source`, which is free again on return. The length is any but 0, and the
    /// bytes after it up to a multiple of four may be overwritten.
    fn upload(&self, source: &[u8], target: Binding<'_>) -> Result<()>;

    /// Copies to `target` once the work before it is done. The offset and length are any, but the
    /// length is not 0. Dropping the future must leave nothing writing to `target`.
    fn download<'a>(&'a self, source: Binding<'a>, target: &'a mut [u8]) -> Pending<'a>;

    /// Whether this device reads `other`'s `DevicePeer` memory in place, and copies from the rest
    /// of its memory without the host.
    fn is_peer(&self, _other: &dyn Executor) -> bool {
        false
    }

    /// Queues a copy from this device's memory, or from that of a peer that has been synchronised.
    /// Offsets are aligned as a launch's, and the length is a multiple of four.
    fn copy(&self, source: Binding<'_>, target: Binding<'_>, bytes: usize) -> Result<()>;

    /// Picks a layout for `task`, and finds or compiles its kernels. The planner keeps the result.
    fn prepare(&self, task: &Task) -> Result<Box<dyn Prepared>>;

    /// A GPU's own way to do a factorisation, which it otherwise leaves to the CPU. After a launch, its first scratch buffer starts with
    /// 8 bytes that are 0 if the results stand. If not, the CPU does the job after all.
    fn prepare_attempt(&self, _task: &Factor) -> Result<Option<Box<dyn Prepared>>> {
        Ok(None)
    }

    /// Says that the next `launches`, up to the next [`submit`](Self::submit), have run before and will likely run
    /// again. A device may then replay them as one.
    fn expect_repeat(&self, _launches: usize) -> Result<()> {
        Ok(())
    }

    /// Sees that queued work will start, without waiting. Called after each evaluation.
    fn submit(&self) -> Result<()> {
        Ok(())
    }

    /// Frees what it keeps for reuse and can quickly make again.
    fn trim(&self) {}

    /// Waits for all queued work.
    fn synchronise(&self) -> Pending<'_>;

    /// The time that the device takes over what `work` queues.
    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        wall_time(self, work)
    }
}

/// The time from when a device is idle until it has done what `work` queues, by the host's clock.
pub(super) fn wall_time(
    executor: &(impl Executor + ?Sized),
    work: &mut dyn FnMut() -> Result<()>,
) -> Result<Duration> {
    wait::midway(executor.synchronise())?;
    let start = Instant::now();
    work()?;
    wait::midway(executor.synchronise()).map(|()| start.elapsed())
}

/// Memory from a byte offset on. In a launch or upload the offset is a multiple of
/// [`BINDING_ALIGNMENT`](crate::ir::BINDING_ALIGNMENT).
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    /// The allocation.
    pub memory: &'a Memory,
    /// Where the binding starts in it.
    pub offset: usize,
}

/// What changes from one launch of a task to the next.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// The task's buffers.
    pub buffers: &'a [Binding<'a>],
    /// Memory of arbitrary contents, one for each of [`Prepared::scratch`].
    pub scratch: &'a [Binding<'a>],
    /// The task's scalars, each zero-extended.
    pub scalars: &'a [u64],
}

/// A task that is ready to run, any number of times and from any thread.
pub trait Prepared: Send + Sync {
    /// The sizes in bytes, none of them 0, of the temporary buffers that a launch needs.
    fn scratch(&self) -> &[usize] {
        &[]
    }

    /// Queues the task. It compiles nothing, and allocates only through [`Counters::account`].
    ///
    /// # Safety
    /// Every binding covers what the task addresses in it, and nothing else reads or writes a
    /// written one meanwhile.
    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()>;

    /// Its kernels, for `explain` and `profile`.
    fn describe(&self) -> Vec<KernelReport>;
}

/// One kernel of a prepared task.
#[derive(Clone, Debug)]
pub struct KernelReport {
    /// The layout or library in a few words, with its grid.
    pub name: String,
    /// The generated source or listing, if there is one.
    pub source: Option<String>,
}
