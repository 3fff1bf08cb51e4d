//! The [`Driver`] trait: what a GPU API implements to become a backend.

use std::any::Any;
use std::task::Waker;
use std::time::Duration;

use fusor_core::Result;
use fusor_core::ir::{Grid, Placement, Task};

use crate::{Capabilities, KernelSource, ParameterBlock, Routine};

/// A buffer from a byte offset on.
pub type Slice<'a, D> = (&'a <D as Driver>::Buffer, usize);

/// Which way a staging buffer carries bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the host to the device.
    Upload,
    /// From the device to the host.
    Download,
}

/// Who wrote a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Author {
    /// The generator, whose kernels keep within their buffers and whose loops end.
    Fusor,
    /// A user, whose kernels keep any run-time checks that the API has.
    User,
}

/// One open device with one in-order queue, callable from any thread. No method may panic.
///
/// A buffer or kernel may be dropped while queued work still uses it. Offsets and lengths of copies
/// are multiples of four, and no length is 0.
pub trait Driver: Sized + Send + Sync + 'static {
    /// Device memory.
    type Buffer: Any + Send + Sync;
    /// Host memory that the device copies to or from by itself.
    type Staging: Send;
    /// A compiled kernel.
    type Kernel: Send + Sync;
    /// A point in the queue.
    type Fence: Send + Sync;

    /// What generated kernels may use.
    fn capabilities(&self) -> &Capabilities;

    /// How many times faster the device is, at the least, than the GPU that [`GpuWork`](crate::GpuWork)
    /// is measured on. `None` leaves that to its compute units.
    fn speed(&self) -> Option<u32> {
        None
    }

    /// Memory that is really there: `OutOfMemory` comes from here or never.
    fn allocate(&self, bytes: usize, placement: Placement) -> Result<Self::Buffer>;

    /// Whether this device reads `other`'s `DevicePeer` memory, and copies from the rest.
    fn is_peer(&self, _other: &Self) -> bool {
        false
    }

    /// Queues a copy from this device's memory or a peer's.
    fn copy(&self, source: Slice<'_, Self>, target: Slice<'_, Self>, bytes: usize) -> Result<()>;

    /// A staging buffer.
    fn staging(&self, bytes: usize, direction: Direction) -> Result<Self::Staging>;

    /// Copies `source` into `staging`, and queues a copy of it, padded to a multiple of four, to
    /// `target`. If `target` is `idle`, no queued work uses it, so the copy may overtake that work.
    ///
    /// # Safety
    /// Both buffers are large enough, and `staging` is left alone until the fence has passed.
    unsafe fn write(
        &self,
        source: &[u8],
        staging: &mut Self::Staging,
        target: Slice<'_, Self>,
        idle: bool,
    ) -> Result<Self::Fence>;

    /// Queues a copy of `bytes` from `source` to `staging`. If `source` is `idle`, no queued work
    /// writes it, so the copy may overtake that work.
    ///
    /// # Safety
    /// As for [`Driver::write`].
    unsafe fn read(
        &self,
        source: Slice<'_, Self>,
        staging: &mut Self::Staging,
        bytes: usize,
        idle: bool,
    ) -> Result<Self::Fence>;

    /// Fills `target` from `staging`, after its first `skip` bytes.
    ///
    /// # Safety
    /// A [`Driver::read`] put those bytes there, and its fence has passed.
    unsafe fn collect(&self, staging: &mut Self::Staging, skip: usize, target: &mut [u8]) -> Result<()>;

    /// Everything but the source that decides a binary: compiler, options, device and versions.
    /// `None` keeps this device's kernels out of the disk cache.
    fn toolchain(&self) -> Option<&str>;

    /// Compiles a kernel, and gives a binary for [`Driver::load`] if there is a toolchain.
    fn compile(&self, source: &KernelSource, author: Author) -> Result<(Self::Kernel, Option<Vec<u8>>)>;

    /// Makes a kernel from an earlier compilation.
    ///
    /// # Safety
    /// [`Driver::compile`] gave `binary` for this source and toolchain.
    unsafe fn load(&self, source: &KernelSource, author: Author, binary: &[u8]) -> Result<Self::Kernel>;

    /// Queues a kernel, with the parameter block that its dialect takes.
    ///
    /// # Safety
    /// The arguments match its signature, and it keeps within the buffers and has no data race.
    unsafe fn dispatch(
        &self,
        kernel: &Self::Kernel,
        buffers: &[Slice<'_, Self>],
        parameters: ParameterBlock,
        grid: Grid,
    ) -> Result<()>;

    /// Says that the dispatches up to the next [`flush`](Driver::flush) have run before, and will likely run again.
    fn expect_repeat(&self) {}

    /// A vendor library's way to do `task`, if one is installed and suits it.
    fn library(&self, _task: &Task) -> Option<Box<dyn LibraryCall<Self>>> {
        None
    }

    /// Likewise for the heart of a large factorisation.
    fn routine(&self, _routine: &Routine) -> Option<Box<dyn LibraryCall<Self>>> {
        None
    }

    /// Sees that queued work will start soon.
    fn flush(&self) -> Result<()>;

    /// Starts the queued work, and marks its end. Later work is in another submission.
    fn fence(&self) -> Result<Self::Fence>;

    /// Whether the work before `fence` is done. Work that failed or was dropped is `DeviceLost`.
    fn has_passed(&self, fence: &Self::Fence) -> Result<bool>;

    /// Blocks until the work before `fence` is done.
    fn wait(&self, fence: &Self::Fence) -> Result<()>;

    /// In a browser, which has no thread to [`wait`](Driver::wait) on: wakes `waker` when a fence may have passed.
    fn wake_on_progress(&self, _waker: &Waker) {}

    /// The time over what `work` queues, by the device's own clock if it has one. The queue is empty
    /// on entry, and one call runs at a time.
    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration>;
}

/// A task that a vendor library does.
pub trait LibraryCall<D: Driver>: Send + Sync {
    /// The routine, for reports.
    fn name(&self) -> String;

    /// The sizes in bytes, none of them 0, of its temporary buffers.
    fn scratch(&self) -> &[usize] {
        &[]
    }

    /// Queues it.
    ///
    /// # Safety
    /// `buffers` are the task's, then the temporary ones, and each is large enough.
    unsafe fn launch(&self, driver: &D, buffers: &[Slice<'_, D>]) -> Result<()>;
}
