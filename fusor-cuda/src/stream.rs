//! A device's context and stream, and the objects that belong to them.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUresult};
use fusor_core::ir::info::DeviceId;
use fusor_core::{Result, error};
use parking_lot::Mutex;

use crate::library::Component;
use crate::replay::{Gathered, Launch};

/// Each device, with a stream besides its main one that reads its memory.
static READERS: Mutex<Vec<(DeviceId, CudaStream)>> = Mutex::new(Vec::new());

/// A stream and its context, both of which live as long as the process.
#[derive(Clone, Copy)]
pub(crate) struct CudaStream {
    pub device: DeviceId,
    context: sys::CUcontext,
    pub raw: sys::CUstream,
    pub gathered: &'static Mutex<Gathered>,
}

// SAFETY: the driver API is thread-safe, and each call binds the context to its thread first.
unsafe impl Send for CudaStream {}
// SAFETY: as above.
unsafe impl Sync for CudaStream {}

impl CudaStream {
    /// A new stream in the primary context of `ordinal`, which other CUDA libraries share.
    pub fn new(device: DeviceId, ordinal: sys::CUdevice) -> Result<Self> {
        let gathered = Box::leak(Box::new(Mutex::new(Gathered::new())));
        let mut stream = Self { device, context: null_mut(), raw: null_mut(), gathered };
        let (mut context, mut raw) = (null_mut(), null_mut());
        // SAFETY: each call fills the handle that it is given.
        unsafe {
            stream.check(sys::cuDevicePrimaryCtxRetain(&mut context, ordinal))?;
            stream.context = context;
            let _bound = stream.bind()?;
            stream
                .check(sys::cuStreamCreate(&mut raw, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        }
        Ok(Self { raw, ..stream })
    }

    /// A second stream of this device, which is waited for before the device's memory is freed.
    pub fn sibling(self, ordinal: sys::CUdevice) -> Result<Self> {
        Self::new(self.device, ordinal).inspect(|&sibling| READERS.lock().push((self.device, sibling)))
    }

    /// Queues a kernel, or gathers it if that has been asked for.
    ///
    /// # Safety
    /// As for [`Launch::start`].
    pub unsafe fn launch(self, launch: Launch) -> Result<()> {
        let mut gathered = self.gathered.lock();
        if gathered.is_open {
            // SAFETY: the caller vouches for it. A buffer or a module waits for the stream before it is freed.
            unsafe { gathered.push(launch) };
            return Ok(());
        }
        drop(gathered);
        // SAFETY: the caller vouches for it.
        unsafe { launch.start(&self.bind()?) }
    }

    /// As [`enter`](Self::enter), for work that must come after the gathered launches.
    pub fn bind(self) -> Result<BoundStream> {
        let bound = self.enter()?;
        self.gathered.lock().start(&bound).map(|()| bound)
    }

    /// Makes the context this thread's while the result lives.
    pub fn enter(self) -> Result<BoundStream> {
        // SAFETY: the context is never released.
        self.check(unsafe { sys::cuCtxPushCurrent_v2(self.context) })?;
        Ok(BoundStream { stream: self, on_this_thread: PhantomData })
    }

    /// Waits for all that is queued, and leaves the context bound.
    pub fn finish(self) -> Result<BoundStream> {
        let bound = self.bind()?;
        // SAFETY: the stream is never destroyed.
        self.check(unsafe { sys::cuStreamSynchronize(self.raw) }).map(|()| bound)
    }

    /// Lets this stream's kernels read the memory of `owner`'s device, if the hardware allows.
    pub fn reach(self, owner: Self) -> bool {
        let mut readers = READERS.lock();
        if readers.iter().any(|&(from, reader)| (from, reader.device) == (owner.device, self.device)) {
            return true;
        }
        let Ok(_bound) = self.bind() else { return false };
        // SAFETY: both contexts are live.
        let enabled = unsafe { sys::cuCtxEnablePeerAccess(owner.context, 0) };
        let reached =
            matches!(enabled, CUresult::CUDA_SUCCESS | CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
        readers.extend(reached.then_some((owner.device, self)));
        reached
    }

    /// Waits for all that may be using this device's memory.
    pub fn finish_with_readers(self) -> Result<BoundStream> {
        let readers = READERS.lock().clone();
        for (_, reader) in readers.into_iter().filter(|&(owner, _)| owner == self.device) {
            // A lost device reads nothing any more.
            let _ = reader.finish();
        }
        self.finish()
    }

    fn finish_with_graphs(self) -> Result<BoundStream> {
        self.finish().inspect(|_| self.gathered.lock().forget_graphs())
    }

    /// An event at the end of what is queued.
    pub fn record(self, flags: u32) -> Result<Event> {
        let bound = self.bind()?;
        let event = bound.event(flags)?;
        // SAFETY: both are live and of one context.
        self.check(unsafe { sys::cuEventRecord(event.raw, self.raw) }).map(|()| event)
    }

    pub fn check(self, status: CUresult) -> Result<()> {
        use CUresult::*;
        match status {
            CUDA_SUCCESS => Ok(()),
            // After these, every call in the context fails.
            CUDA_ERROR_ILLEGAL_ADDRESS
            | CUDA_ERROR_ILLEGAL_INSTRUCTION
            | CUDA_ERROR_MISALIGNED_ADDRESS
            | CUDA_ERROR_INVALID_ADDRESS_SPACE
            | CUDA_ERROR_INVALID_PC
            | CUDA_ERROR_HARDWARE_STACK_ERROR
            | CUDA_ERROR_ASSERT
            | CUDA_ERROR_LAUNCH_FAILED
            | CUDA_ERROR_LAUNCH_TIMEOUT
            | CUDA_ERROR_ECC_UNCORRECTABLE
            | CUDA_ERROR_NVLINK_UNCORRECTABLE
            | CUDA_ERROR_CONTEXT_IS_DESTROYED
            | CUDA_ERROR_DEINITIALIZED
            | CUDA_ERROR_UNKNOWN => Err(error::device_lost(self.device, describe(status))),
            _ => Err(error::driver(self.device, describe(status))),
        }
    }

    /// A library reports a lost device only as its own failure, so the driver is asked too.
    pub fn check_library(self, library: Component, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        drop(self.finish()?);
        Err(error::driver(self.device, format_args!("{} gave status {status}", library.name())))
    }

    /// [`Self::check`] for a call that allocates `bytes`.
    pub fn check_allocation(self, status: CUresult, bytes: usize) -> Result<()> {
        match status {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(error::out_of_memory(self.device, bytes)),
            _ => self.check(status),
        }
    }
}

/// A stream whose context is on top of this thread's stack of them. Dropping it makes current again
/// whatever was before, be that another library's context or none.
#[must_use]
pub(crate) struct BoundStream {
    stream: CudaStream,
    on_this_thread: PhantomData<*const ()>,
}

impl BoundStream {
    /// An event that is yet to be recorded.
    pub fn event(&self, flags: u32) -> Result<Event> {
        let mut raw = null_mut();
        // SAFETY: it fills the handle that it is given.
        self.check(unsafe { sys::cuEventCreate(&mut raw, flags) })?;
        Ok(Event { raw, stream: self.stream })
    }
}

impl Deref for BoundStream {
    type Target = CudaStream;

    fn deref(&self) -> &CudaStream {
        &self.stream
    }
}

impl Drop for BoundStream {
    fn drop(&mut self) {
        // SAFETY: `enter` pushed a context on this thread, and the call fills the handle that it is given.
        let _ = unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
    }
}

/// The driver's words for a status, which may be newer than any that cudarc names.
pub(crate) fn describe(status: CUresult) -> String {
    let mut text = std::ptr::null();
    // SAFETY: on success the driver gives a static string.
    let text = unsafe {
        (sys::cuGetErrorString(status, &mut text) == CUresult::CUDA_SUCCESS)
            .then(|| std::ffi::CStr::from_ptr(text))
    };
    format!("CUDA error {}: {}", status as u32, text.unwrap_or(c"unknown").to_string_lossy())
}

/// Declares an object that is freed with its context bound, and leaked if the device is lost.
macro_rules! objects {
    ($($name:ident($raw:ty), after $ready:ident, $free:path;)*) => {$(
        pub(crate) struct $name {
            pub raw: $raw,
            pub stream: CudaStream,
        }

        // SAFETY: the driver API is thread-safe.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        impl Drop for $name {
            fn drop(&mut self) {
                if let Ok(_bound) = self.stream.$ready() {
                    // SAFETY: this owns the object, and the driver keeps whatever queued work still needs of it.
                    let _ = unsafe { $free(self.raw) };
                }
            }
        }
    )*};
}

objects! {
    Event(sys::CUevent), after enter, sys::cuEventDestroy_v2;
    DeviceMemory(sys::CUdeviceptr), after finish_with_readers, sys::cuMemFree_v2;
    Pinned(*mut c_void), after finish, sys::cuMemFreeHost;
    Module(sys::CUmodule), after finish_with_graphs, sys::cuModuleUnload;
    Graph(sys::CUgraph), after enter, sys::cuGraphDestroy;
    GraphExec(sys::CUgraphExec), after enter, sys::cuGraphExecDestroy;
}

/// Device memory, fusor's or another library's.
pub(crate) struct Buffer {
    start: sys::CUdeviceptr,
    _keeper: Box<dyn Send + Sync>,
}

impl Buffer {
    /// The memory from `start` on, which lives as long as `keeper`.
    pub fn new(start: sys::CUdeviceptr, keeper: impl Send + Sync + 'static) -> Self {
        Self { start, _keeper: Box::new(keeper) }
    }

    pub fn address(&self, offset: usize) -> sys::CUdeviceptr {
        self.start + offset as u64
    }
}
