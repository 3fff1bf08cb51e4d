//! The backend and its one device.

use std::future;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use fusor_core::ir::info::{BackendKind, DeviceId, DeviceInfo, DeviceKind, PlatformInfo};
use fusor_core::ir::{Caches, Placement, Target, Task, Tiles, info};
use fusor_core::runtime::{
    Backend, Binding, Counters, Executor, HostMemory, KernelReport, Launch, Memory, Pending, Prepared,
};
use fusor_core::{Result, error};

use crate::rows::{self, ChainTask, Compiler, RowTask};
use crate::{host, pool};

pub(crate) const DEVICE: DeviceId = info::device_id(BackendKind::Cpu, 0);

/// A copy is shared between threads in pieces of this many bytes.
const COPY_CHUNK: usize = 1 << 20;

/// The host's processor.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuBackend;

impl Backend for CpuBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::Cpu
    }

    fn enumerate(&self) -> Result<Vec<PlatformInfo>> {
        let mut device = info::device_info(DEVICE, host::name(), DeviceKind::Cpu, isize::MAX as u64);
        device.vendor = host::vendor();
        device.unified_memory = Some(true);
        device.memory = host::memory();
        device.compute_units = std::thread::available_parallelism().ok().map(|cores| cores.get() as u32);
        device.vector_width = Some(host::Isa::best().f32_lanes());
        device.extensions = host::Isa::available().map(|isa| isa.to_string()).collect();
        Ok(vec![info::platform_info(BackendKind::Cpu, "fusor".into(), vec![device])])
    }

    fn open(&self, _device: &DeviceInfo, counters: Arc<Counters>) -> Result<Box<dyn Executor>> {
        pool::check_environment()?;
        rows::engine()?;
        Ok(Box::new(CpuExecutor { compiler: Compiler::new(counters.clone()), counters }))
    }
}

/// Does each call's work before it returns, so there is never anything to wait for.
struct CpuExecutor {
    compiler: Compiler,
    counters: Arc<Counters>,
}

/// The first byte of a binding of the CPU's memory.
pub(crate) fn address(binding: &Binding<'_>) -> *mut u8 {
    binding.memory.host().expect("the CPU is given host memory only").as_ptr().wrapping_add(binding.offset)
}

/// As [`address`], if the binding holds `bytes`.
fn checked_address(binding: &Binding<'_>, bytes: usize) -> Result<*mut u8> {
    let room = binding.memory.host().and_then(|memory| memory.size().checked_sub(binding.offset));
    match room {
        Some(room) if bytes <= room => Ok(address(binding)),
        _ => Err(error::driver(DEVICE, format_args!("a copy of {bytes} bytes does not fit its buffer"))),
    }
}

/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
unsafe fn copy_in_parallel(source: *const u8, target: *mut u8, bytes: usize) {
    let (source, target) = (pool::SharedPtr(source.cast_mut()), pool::SharedPtr(target));
    pool::run(bytes.div_ceil(COPY_CHUNK), |chunk| {
        let start = chunk * COPY_CHUNK;
        let len = COPY_CHUNK.min(bytes - start);
        // SAFETY: the chunks are disjoint parts of the ranges that the caller vouches for.
        unsafe { std::ptr::copy_nonoverlapping(source.get().add(start), target.get().add(start), len) }
    });
}

impl Executor for CpuExecutor {
    fn target(&self) -> Target {
        Target {
            max_buffers: 64,
            max_argument_bytes: 4096,
            // Each tile runs only the layers that show in it.
            line_cost: 150,
            stencil_cost: 24,
            launch_cost: 8 << 10,
            // Each pass computes the row again.
            max_phases: 4,
            // More streams than this, a power of two apart, push each other out of the caches.
            steps_per_turn: 64,
            max_long_pieces: 4,
            // Most of the second cache.
            tiles: Some(Tiles::InCaches(Caches { bytes: 768 << 10, threads: pool::threads() })),
            // The last cache, which the threads share, and each one's own.
            cached_bytes: (20 + pool::threads()) << 20,
            byte_cost: 6,
            ..Target::webgpu()
        }
    }

    fn allocate(&self, bytes: usize, _placement: Placement) -> Result<Memory> {
        HostMemory::zeroed(bytes).map(Memory::Host).ok_or_else(|| error::out_of_memory(DEVICE, bytes))
    }

    fn upload(&self, source: &[u8], target: Binding<'_>) -> Result<()> {
        let target = checked_address(&target, source.len())?;
        // SAFETY: the target has room, and the engine uploads only to memory that nothing else uses.
        unsafe { copy_in_parallel(source.as_ptr(), target, source.len()) };
        Ok(())
    }

    fn download<'a>(&'a self, source: Binding<'a>, target: &'a mut [u8]) -> Pending<'a> {
        let copied = checked_address(&source, target.len()).map(|source| {
            // SAFETY: the source holds that many bytes, and the target is borrowed exclusively.
            unsafe { copy_in_parallel(source, target.as_mut_ptr(), target.len()) }
        });
        Box::pin(future::ready(copied))
    }

    fn copy(&self, source: Binding<'_>, target: Binding<'_>, bytes: usize) -> Result<()> {
        // The length is rounded up to whole words, which an adopted `Vec` has no slack for.
        let held = |own: &Binding<'_>| {
            own.memory.host().map_or(0, |memory| memory.size().saturating_sub(own.offset))
        };
        let held = held(&source).min(held(&target));
        let bytes = if held.next_multiple_of(4) == bytes { held } else { bytes };
        let (source, target) = (checked_address(&source, bytes)?, checked_address(&target, bytes)?);
        // SAFETY: both have room, and the engine copies only to memory that nothing else uses.
        unsafe { copy_in_parallel(source, target, bytes) };
        Ok(())
    }

    fn prepare(&self, task: &Task) -> Result<Box<dyn Prepared>> {
        let task: Box<dyn Prepared> = match task {
            Task::Rows(program, geometry) => {
                Box::new(RowTask::new(program, geometry, &self.compiler, rows::engine()?, None))
            }
            Task::Chain(chain) => Box::new(ChainTask::new(chain, &self.compiler, rows::engine()?)),
            _ => crate::tasks::prepare(task, &self.counters)?,
        };
        Ok(Box::new(CountedTask { task, counters: self.counters.clone() }))
    }

    fn synchronise(&self) -> Pending<'_> {
        Box::pin(future::ready(Ok(())))
    }
}

/// A task whose launches are counted.
struct CountedTask {
    task: Box<dyn Prepared>,
    counters: Arc<Counters>,
}

impl Prepared for CountedTask {
    fn scratch(&self) -> &[usize] {
        self.task.scratch()
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        self.counters.kernels_launched.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's promise is passed on.
        unsafe { self.task.launch(launch) }
    }

    fn describe(&self) -> Vec<KernelReport> {
        self.task.describe()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_fits_an_adopted_vec_at_either_end() {
        let executor = CpuExecutor { compiler: Compiler::new(Arc::default()), counters: Arc::default() };
        for lens in [[90, 92], [92, 90]] {
            let [source, target] =
                [0, 1].map(|at| Memory::Host(HostMemory::adopt(vec![at as u8 + 1; lens[at]])));
            let ([source, target], mut copied) =
                ([&source, &target].map(|memory| Binding { memory, offset: 0 }), [0; 90]);
            executor.copy(source, target, 92).unwrap();
            drop(executor.download(target, &mut copied));
            assert_eq!(copied, [1; 90]);
        }
    }
}
