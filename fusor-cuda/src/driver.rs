//! One open CUDA device.

use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use cudarc::driver::sys::CUevent_flags::{CU_EVENT_DEFAULT, CU_EVENT_DISABLE_TIMING};
use cudarc::driver::sys::{self, CUresult};
use fusor_core::ir::info::{DeviceInfo, device_id};
use fusor_core::ir::{Grid, Placement, Task};
use fusor_core::runtime::{Cache, Counters};
use fusor_core::{Error, Result, error};
use fusor_gpu::driver::{Author, Direction, Driver, LibraryCall, Slice};
use fusor_gpu::{Capabilities, ENTRY_POINT, KernelSource, ParameterBlock};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use crate::cublas::{CublasGemm, Handle};
use crate::cufft::CufftTransform;
use crate::cusolver::{Solver, SolverCall};
use crate::discovery::{self, System};
use crate::nvrtc::CompileTarget;
use crate::replay::Launch;
use crate::stream::{Buffer, CudaStream, DeviceMemory, Event, Module, Pinned};

pub(crate) const FENCE: u32 = CU_EVENT_DISABLE_TIMING as u32;
/// One that is forgotten is only refused once more.
const REMEMBERED_REFUSALS: usize = 1024;

pub(crate) struct Cuda {
    pub stream: CudaStream,
    /// For copies that need not wait for the main stream's work.
    aside: CudaStream,
    system: &'static System,
    target: CompileTarget,
    toolchain: String,
    capabilities: Capabilities,
    cublas: OnceCell<Handle>,
    /// It is large, so it is loaded only when a factorisation first needs it.
    solver: OnceCell<Solver>,
    pub counters: Arc<Counters>,
    /// The tasks that cuBLAS or cuFFT would not launch.
    refused: Mutex<Cache<Task, ()>>,
}

pub(crate) struct CompiledKernel {
    raw: sys::CUfunction,
    _module: Module,
}

// SAFETY: the driver API is thread-safe, and a launch takes its arguments with it.
unsafe impl Send for CompiledKernel {}
// SAFETY: as above.
unsafe impl Sync for CompiledKernel {}

impl Cuda {
    pub fn open(info: &DeviceInfo, counters: Arc<Counters>) -> Result<Self> {
        let (system, id) = (discovery::system()?, device_id(info.backend, info.id));
        let &(ordinal, target) = system.devices.get(info.id).ok_or_else(|| error::device_not_found(id))?;
        // NVRTC's first compilation loads the rest of it, which shows now if that is missing.
        let probe = "__global__ void probe(float* x) { *x = sqrtf(*x); }";
        system.nvrtc.compile(probe, target).map_err(|log| error::compile(id, log))?;
        let stream = CudaStream::new(id, ordinal)?;
        Ok(Self {
            stream,
            aside: stream.sibling(ordinal)?,
            system,
            target,
            toolchain: format!(
                "{:?}",
                (&system.nvrtc.version, &system.nvrtc.options, target, &info.name, &info.driver_version)
            ),
            capabilities: Capabilities {
                has_watchdog: has_watchdog(ordinal) || fusor_gpu::is_speed_given(),
                ..target.capabilities(info.compute_units.unwrap_or(1))
            },
            cublas: OnceCell::new(),
            solver: OnceCell::new(),
            counters,
            refused: Mutex::new(Cache::new(REMEMBERED_REFUSALS)),
        })
    }

    /// cuBLAS, if it is installed and has the memory to start.
    pub fn cublas(&self) -> Option<&Handle> {
        let library = self.system.cublas.as_ref().ok()?;
        let start = || {
            let stream = self.stream.bind().ok()?;
            library.handle(stream.raw.cast())
        };
        self.cublas.get_or_try_init(|| start().ok_or(())).ok()
    }

    /// Likewise cuSOLVER.
    pub fn solver(&self) -> Option<&Solver> {
        let start = || {
            let stream = self.stream.bind().ok()?;
            Solver::start(self.system.release, stream.raw.cast())
        };
        self.solver.get_or_try_init(|| start().ok_or(())).ok()
    }

    /// Passes on what came of a library's `launch` of `task`. If the library refused, as cuBLAS does
    /// `bf16` before Volta, the evaluation starts again and generated kernels do that task from now on.
    pub fn note_refusal(&self, task: impl FnOnce() -> Task, launch: Result<()>) -> Result<()> {
        if let Err(Error::Driver { .. }) = launch {
            self.refused.lock().insert(task(), ());
            self.counters.refusals.fetch_add(1, SeqCst);
        }
        launch
    }

    /// # Safety
    /// NVRTC made `image`.
    unsafe fn function(&self, image: &[u8]) -> Result<CompiledKernel> {
        let (stream, mut module, mut raw) = (self.stream.bind()?, null_mut(), null_mut());
        let name = CString::new(ENTRY_POINT).expect("an identifier");
        // SAFETY: the image is whole, and each call fills the handle that it is given.
        unsafe {
            stream
                .check_allocation(sys::cuModuleLoadData(&mut module, image.as_ptr().cast()), image.len())?;
            let module = Module { raw: module, stream: *stream };
            stream.check(sys::cuModuleGetFunction(&mut raw, module.raw, name.as_ptr()))?;
            Ok(CompiledKernel { raw, _module: module })
        }
    }
}

/// Whether kernels have a time limit, as on a GPU that drives a display. If it is not told, they may have.
fn has_watchdog(device: sys::CUdevice) -> bool {
    let (attribute, mut value) = (sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, 1);
    // SAFETY: it fills the integer that it is given.
    let status = unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, device) };
    status != CUresult::CUDA_SUCCESS || value != 0
}

impl Driver for Cuda {
    type Buffer = Buffer;
    type Staging = Pinned;
    type Kernel = CompiledKernel;
    type Fence = Event;

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn allocate(&self, bytes: usize, _placement: Placement) -> Result<Buffer> {
        let (stream, mut raw) = (self.stream.bind()?, 0);
        // SAFETY: it fills the pointer that it is given.
        stream.check_allocation(unsafe { sys::cuMemAlloc_v2(&mut raw, bytes) }, bytes)?;
        Ok(Buffer::new(raw, DeviceMemory { raw, stream: *stream }))
    }

    fn is_peer(&self, other: &Self) -> bool {
        self.stream.reach(other.stream)
    }

    fn copy(
        &self,
        (source, from): Slice<'_, Self>,
        (target, to): Slice<'_, Self>,
        bytes: usize,
    ) -> Result<()> {
        let stream = self.stream.bind()?;
        // SAFETY: the driver checks both ranges, and tells from an address which device it is on.
        stream
            .check(unsafe { sys::cuMemcpyAsync(target.address(to), source.address(from), bytes, stream.raw) })
    }

    fn staging(&self, bytes: usize, _direction: Direction) -> Result<Pinned> {
        let (stream, mut raw) = (self.stream.bind()?, null_mut());
        // SAFETY: it fills the pointer that it is given.
        stream.check_allocation(unsafe { sys::cuMemHostAlloc(&mut raw, bytes, 0) }, bytes)?;
        Ok(Pinned { raw, stream: *stream })
    }

    unsafe fn write(
        &self,
        source: &[u8],
        staging: &mut Pinned,
        target: Slice<'_, Self>,
        idle: bool,
    ) -> Result<Event> {
        let stream = if idle { self.aside } else { self.stream }.bind()?;
        let (address, bytes) = (target.0.address(target.1), source.len().next_multiple_of(4));
        // SAFETY: the caller vouches for both buffers until the event has passed.
        unsafe {
            staging.raw.cast::<u8>().copy_from_nonoverlapping(source.as_ptr(), source.len());
            stream.check(sys::cuMemcpyHtoDAsync_v2(address, staging.raw, bytes, stream.raw))?;
        }
        let written = stream.record(FENCE)?;
        if idle {
            // SAFETY: both are live and of one context.
            stream.check(unsafe { sys::cuStreamWaitEvent(self.stream.raw, written.raw, 0) })?;
        }
        Ok(written)
    }

    unsafe fn read(
        &self,
        (source, offset): Slice<'_, Self>,
        staging: &mut Pinned,
        bytes: usize,
        idle: bool,
    ) -> Result<Event> {
        let stream = if idle { self.aside } else { self.stream }.bind()?;
        // SAFETY: the caller vouches for both buffers until the event has passed.
        stream.check(unsafe {
            sys::cuMemcpyDtoHAsync_v2(staging.raw, source.address(offset), bytes, stream.raw)
        })?;
        stream.record(FENCE)
    }

    unsafe fn collect(&self, staging: &mut Pinned, skip: usize, target: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches that a finished read put these bytes there.
        unsafe {
            staging.raw.cast::<u8>().add(skip).copy_to_nonoverlapping(target.as_mut_ptr(), target.len())
        };
        Ok(())
    }

    fn toolchain(&self) -> Option<&str> {
        Some(&self.toolchain)
    }

    fn compile(&self, source: &KernelSource, _author: Author) -> Result<(CompiledKernel, Option<Vec<u8>>)> {
        let image = self.system.nvrtc.compile(&source.text, self.target);
        let image = image.map_err(|log| error::compile(self.stream.device, log))?;
        // SAFETY: NVRTC has just made it.
        Ok((unsafe { self.function(&image) }?, Some(image)))
    }

    unsafe fn load(&self, _source: &KernelSource, _author: Author, binary: &[u8]) -> Result<CompiledKernel> {
        // SAFETY: the caller vouches that `compile` gave it.
        unsafe { self.function(binary) }
    }

    unsafe fn dispatch(
        &self,
        kernel: &CompiledKernel,
        buffers: &[Slice<'_, Self>],
        block: ParameterBlock,
        grid: Grid,
    ) -> Result<()> {
        let addresses = buffers.iter().map(|(buffer, offset)| buffer.address(*offset)).collect();
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.stream.launch(Launch { function: kernel.raw, grid, addresses, block }) }
    }

    fn expect_repeat(&self) {
        self.stream.gathered.lock().is_open = true;
    }

    fn library(&self, task: &Task) -> Option<Box<dyn LibraryCall<Self>>> {
        if self.refused.lock().get(task).is_some() {
            return None;
        }
        match task {
            Task::Matmul(task) => Some(Box::new(CublasGemm::new(task).filter(|_| self.cublas().is_some())?)),
            Task::Fft(task) => {
                Some(Box::new(CufftTransform::new(self.system.cufft.as_ref().ok()?, self, *task)?))
            }
            _ => None,
        }
    }

    fn routine(&self, routine: &fusor_gpu::Routine) -> Option<Box<dyn LibraryCall<Self>>> {
        Some(Box::new(SolverCall::new(self, routine)?))
    }

    fn flush(&self) -> Result<()> {
        let was_gathering = std::mem::take(&mut self.stream.gathered.lock().is_open);
        if was_gathering {
            drop(self.stream.bind()?);
        }
        // Windows' driver batches launches until it is asked about them.
        if cfg!(windows) {
            let stream = self.stream.bind()?;
            // SAFETY: the stream is never destroyed.
            let _ = unsafe { sys::cuStreamQuery(stream.raw) };
        }
        Ok(())
    }

    fn fence(&self) -> Result<Event> {
        self.stream.record(FENCE)
    }

    fn has_passed(&self, fence: &Event) -> Result<bool> {
        let stream = self.stream.enter()?;
        // SAFETY: the event is live.
        match unsafe { sys::cuEventQuery(fence.raw) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => stream.check(status).map(|()| true),
        }
    }

    fn wait(&self, fence: &Event) -> Result<()> {
        let stream = self.stream.enter()?;
        // SAFETY: the event is live.
        stream.check(unsafe { sys::cuEventSynchronize(fence.raw) })
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        let start = self.stream.record(CU_EVENT_DEFAULT as u32)?;
        work()?;
        let end = self.stream.record(CU_EVENT_DEFAULT as u32)?;
        self.wait(&end)?;
        let (stream, mut milliseconds) = (self.stream.bind()?, 0.0);
        // SAFETY: both events have passed, and it fills the number that it is given.
        stream.check(unsafe { sys::cuEventElapsedTime(&mut milliseconds, start.raw, end.raw) })?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1000.0).unwrap_or_default())
    }
}
