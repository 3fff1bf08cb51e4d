//! One open OpenCL device.

use std::ffi::c_void;
use std::ptr::{from_ref, null, null_mut};
use std::time::Duration;

use cl3::command_queue::{self as queue, CL_QUEUE_PROFILING_ENABLE};
use cl3::error_codes::{
    CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES, ClError,
};
use cl3::event::{self, CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS};
use cl3::event::{CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_START};
use cl3::kernel::{CL_KERNEL_WORK_GROUP_SIZE, get_kernel_work_group_info};
use cl3::memory::{CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, create_buffer};
use cl3::types::{CL_BLOCKING, CL_NON_BLOCKING, cl_int};
use fusor_core::ir::info::{DeviceId, DeviceInfo, DeviceKind, device_id};
use fusor_core::ir::{Grid, Placement};
use fusor_core::{DType, Error, Result, error};
use fusor_gpu::driver::{Author, Direction, Driver, Slice};
use fusor_gpu::{Capabilities, Dialect, KernelSource, ParameterBlock, append_offsets, too_many_threads};
use opencl3::device::Device;
use parking_lot::Mutex;

use crate::handle::{Buffer, CommandQueue, CompiledKernel, Context, Event};
use crate::program::ProgramCompiler;
use crate::{discovery, turn};

const MAX_BUFFERS: usize = 32;

pub(crate) struct OpenCl {
    id: DeviceId,
    device: Device,
    context: &'static Context,
    compiler: ProgramCompiler,
    pub capabilities: Capabilities,
    /// Also held from setting a kernel's arguments to queueing it.
    main: Mutex<MainQueue>,
    /// For commands that need not wait for the main queue's.
    aside: CommandQueue,
}

struct MainQueue {
    queue: CommandQueue,
    /// While the queue is one that profiles: the events of its kernels.
    timed: Option<Vec<Event>>,
}

/// A buffer that stays mapped for life, which is how OpenCL gives pinned memory.
pub(crate) struct Staging {
    buffer: Buffer,
    start: *mut c_void,
    queue: *mut c_void,
}

// SAFETY: it owns the mapping, and queues are thread-safe.
unsafe impl Send for Staging {}

impl Drop for Staging {
    fn drop(&mut self) {
        let _turn = turn::take();
        // SAFETY: the queue is never released, and nothing uses the mapping any more.
        let unmapped =
            unsafe { queue::enqueue_unmap_mem_object(self.queue, self.buffer.0, self.start, 0, null()) };
        drop(unmapped.map(Event));
    }
}

impl OpenCl {
    pub fn open(info: &DeviceInfo) -> Result<Self> {
        let id = device_id(info.backend, info.id);
        let failed = |code| error::driver(id, format_args!("opening it gave {}", ClError(code)));
        let (platform, device) = discovery::find(info.id)?;
        turn::require_for(&platform.info);
        let _turn = turn::take();
        let create = |devices: &[Device]| {
            let devices: Vec<_> = devices.iter().map(Device::id).collect();
            cl3::context::create_context(&devices, null(), None, null_mut()).map(Context)
        };
        // One broken device must not take the platform's others with it.
        let context = match platform.context.get_or_init(|| create(&platform.devices).ok()) {
            Some(shared) => shared,
            None => &*Box::leak(Box::new(create(&[device]).map_err(failed)?)),
        };
        Ok(Self {
            id,
            device,
            context,
            compiler: ProgramCompiler::new(platform, device, info),
            capabilities: capabilities(device, info),
            main: Mutex::new(MainQueue {
                queue: new_queue(context, device, 0).map_err(failed)?,
                timed: None,
            }),
            aside: new_queue(context, device, 0).map_err(failed)?,
        })
    }

    /// A refusal to queue a command, which is final if the work before it has failed too.
    fn refused(&self, queue: &CommandQueue, code: cl_int) -> Error {
        match queue::finish(queue.0) {
            Ok(()) => error::driver(self.id, ClError(code)),
            Err(code) => self.lost(code),
        }
    }

    fn lost(&self, code: cl_int) -> Error {
        error::device_lost(self.id, ClError(code))
    }

    /// Refuses a kernel whose workgroup is larger than the driver allows that kernel.
    fn check_threads(&self, kernel: &CompiledKernel, source: &KernelSource) -> Result<()> {
        // NVIDIA's driver gives kernels a limit of 256, yet fits each to the workgroup that it requires.
        if self.capabilities.compute_capability.is_some() {
            return Ok(());
        }
        let limit = get_kernel_work_group_info(kernel.0, self.device.id(), CL_KERNEL_WORK_GROUP_SIZE);
        match limit.map(usize::from) {
            Ok(limit) if (1..source.threads as usize).contains(&limit) => {
                Err(too_many_threads(source.threads, limit as u32))
            }
            _ => Ok(()),
        }
    }

    /// `OutOfMemory` for the codes that mean it, and else a refusal by `queue`.
    fn not_allocated(&self, queue: &CommandQueue, code: cl_int, bytes: usize) -> Error {
        match code {
            CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_RESOURCES | CL_OUT_OF_HOST_MEMORY => {
                error::out_of_memory(self.id, bytes)
            }
            _ => self.refused(queue, code),
        }
    }

    /// Queues a command and starts it.
    fn start(
        &self,
        queue: &CommandQueue,
        call: impl FnOnce() -> Result<*mut c_void, cl_int>,
    ) -> Result<Event> {
        let started = call().map(Event).and_then(|event| queue::flush(queue.0).map(|()| event));
        started.map_err(|code| self.refused(queue, code))
    }

    /// Replaces the main queue once it is empty. Profiling slows a queue, so only timing uses it.
    fn switch(&self, replacement: MainQueue) -> Result<MainQueue> {
        let _turn = turn::take();
        let mut main = self.main.lock();
        queue::finish(main.queue.0).map_err(|code| self.lost(code))?;
        Ok(std::mem::replace(&mut main, replacement))
    }
}

fn new_queue(context: &Context, device: Device, properties: u64) -> Result<CommandQueue, cl_int> {
    let _turn = turn::take();
    // SAFETY: the device is in the context.
    unsafe { queue::create_command_queue(context.0, device.id(), properties) }.map(CommandQueue)
}

fn capabilities(device: Device, info: &DeviceInfo) -> Capabilities {
    let baseline = Capabilities::baseline(Dialect::OpenCl);
    let nvidia = info.extensions.iter().any(|name| name == "cl_nv_device_attribute_query");
    let compute_capability = nvidia
        .then(|| {
            Some(
                device.compute_capability_major_nv().ok()? * 10
                    + device.compute_capability_minor_nv().ok()?,
            )
        })
        .flatten();
    let threads = info.max_workgroup_size.into_iter().chain(info.max_workgroup_dims.map(|dims| dims[0]));
    let shared = info.shared_memory.map_or(baseline.max_shared_bytes, |bytes| bytes.min(48 << 10) as usize);
    let parameters = device.max_parameter_size().unwrap_or(0).clamp(baseline.max_parameter_bytes, 4096);
    Capabilities {
        max_threads: threads.fold(1024, u32::min),
        // NVIDIA's compiler keeps a few bytes for itself.
        max_shared_bytes: shared - if nvidia { 64 } else { 0 },
        max_buffers: MAX_BUFFERS,
        max_binding_bytes: info.max_buffer_size,
        max_parameter_bytes: parameters - MAX_BUFFERS * size_of::<u64>(),
        // A grid's threads along an axis must fit a `size_t` of the device.
        max_groups: [
            if device.address_bits().is_ok_and(|bits| bits == 64) { i32::MAX as u32 } else { 65_535 },
            65_535,
            65_535,
        ],
        subgroup: compute_capability.map(|_| 32),
        int64: info.native_int64,
        float64: info.dtypes.contains(&DType::F64),
        compute_units: info.compute_units.unwrap_or(baseline.compute_units),
        compute_capability,
        software: info.kind == DeviceKind::Software,
        has_watchdog: !nvidia
            || !matches!(device.compute_kernel_exec_timeout_nv(), Ok(0))
            || fusor_gpu::is_speed_given(),
        ..baseline
    }
}

impl Driver for OpenCl {
    type Buffer = Buffer;
    type Staging = Staging;
    type Kernel = CompiledKernel;
    type Fence = Event;

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn allocate(&self, bytes: usize, _placement: Placement) -> Result<Buffer> {
        let _turn = turn::take();
        let commit = || {
            // SAFETY: there is no host pointer.
            let buffer =
                Buffer(unsafe { create_buffer(self.context.0, CL_MEM_READ_WRITE, bytes, null_mut()) }?);
            // A driver finds the memory only at the first use. A software one takes it from the host,
            // whose refusal comes later still, and would run this only after its other work.
            if !self.capabilities.software {
                let zero = from_ref(&0u32).cast();
                // SAFETY: the pattern is copied before the call returns, and the buffer holds a word.
                let fill = Event(unsafe {
                    queue::enqueue_fill_buffer(self.aside.0, buffer.0, zero, 4, 0, 4, 0, null())
                }?);
                event::wait_for_events(&[fill.0]).map_err(|_| CL_MEM_OBJECT_ALLOCATION_FAILURE)?;
            }
            Ok(buffer)
        };
        commit().map_err(|code| self.not_allocated(&self.main.lock().queue, code, bytes))
    }

    fn is_peer(&self, other: &Self) -> bool {
        std::ptr::eq(self.context, other.context)
    }

    fn copy(
        &self,
        (source, from): Slice<'_, Self>,
        (target, to): Slice<'_, Self>,
        bytes: usize,
    ) -> Result<()> {
        let _turn = turn::take();
        let main = &self.main.lock().queue;
        // SAFETY: the driver checks both ranges.
        let copy =
            || unsafe { queue::enqueue_copy_buffer(main.0, source.0, target.0, from, to, bytes, 0, null()) };
        self.start(main, copy).map(drop)
    }

    fn staging(&self, bytes: usize, _direction: Direction) -> Result<Staging> {
        let _turn = turn::take();
        let (queue, mut start) = (self.aside.0, null_mut());
        // SAFETY: there is no host pointer, and the whole buffer is mapped.
        let mut map = || unsafe {
            let buffer = Buffer(create_buffer(self.context.0, CL_MEM_ALLOC_HOST_PTR, bytes, null_mut())?);
            let access = CL_MAP_READ | CL_MAP_WRITE;
            drop(Event(queue::enqueue_map_buffer(
                queue,
                buffer.0,
                CL_BLOCKING,
                access,
                0,
                bytes,
                &mut start,
                0,
                null(),
            )?));
            Ok(Staging { buffer, start, queue })
        };
        map().map_err(|code| self.not_allocated(&self.aside, code, bytes))
    }

    unsafe fn write(
        &self,
        source: &[u8],
        staging: &mut Staging,
        target: Slice<'_, Self>,
        idle: bool,
    ) -> Result<Event> {
        let _turn = turn::take();
        let (start, bytes) = (staging.start, source.len().next_multiple_of(4));
        // SAFETY: the caller vouches for the staging buffer's size and that nothing else uses it.
        unsafe { start.cast::<u8>().copy_from_nonoverlapping(source.as_ptr(), source.len()) };
        let write = |on: &CommandQueue| {
            // SAFETY: as above, until the event has passed.
            self.start(on, || unsafe {
                queue::enqueue_write_buffer(
                    on.0,
                    target.0.0,
                    CL_NON_BLOCKING,
                    target.1,
                    bytes,
                    start,
                    0,
                    null(),
                )
            })
        };
        if !idle {
            return write(&self.main.lock().queue);
        }
        let written = write(&self.aside)?;
        let main = &self.main.lock().queue;
        // SAFETY: the list holds one live event.
        let joined =
            self.start(main, || unsafe { queue::enqueue_barrier_with_wait_list(main.0, 1, &written.0) });
        joined.map(|_| written)
    }

    unsafe fn read(
        &self,
        (source, offset): Slice<'_, Self>,
        staging: &mut Staging,
        bytes: usize,
        idle: bool,
    ) -> Result<Event> {
        let _turn = turn::take();
        let main = (!idle).then(|| self.main.lock());
        let on = main.as_ref().map_or(&self.aside, |main| &main.queue);
        // SAFETY: the caller vouches for the staging buffer until the event has passed.
        self.start(on, || unsafe {
            queue::enqueue_read_buffer(
                on.0,
                source.0,
                CL_NON_BLOCKING,
                offset,
                bytes,
                staging.start,
                0,
                null(),
            )
        })
    }

    unsafe fn collect(&self, staging: &mut Staging, skip: usize, target: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches that a finished read put these bytes there.
        unsafe {
            staging.start.cast::<u8>().add(skip).copy_to_nonoverlapping(target.as_mut_ptr(), target.len())
        };
        Ok(())
    }

    fn toolchain(&self) -> Option<&str> {
        self.compiler.toolchain.as_deref()
    }

    fn compile(&self, source: &KernelSource, _author: Author) -> Result<(CompiledKernel, Option<Vec<u8>>)> {
        let _turn = turn::take();
        let compiled =
            self.compiler.compile(self.context, source).map_err(|log| error::compile(self.id, log))?;
        self.check_threads(&compiled.0, source).map(|()| compiled)
    }

    unsafe fn load(&self, source: &KernelSource, _author: Author, binary: &[u8]) -> Result<CompiledKernel> {
        let _turn = turn::take();
        let kernel =
            self.compiler.load(self.context, source, binary).map_err(|log| error::compile(self.id, log))?;
        self.check_threads(&kernel, source).map(|()| kernel)
    }

    unsafe fn dispatch(
        &self,
        kernel: &CompiledKernel,
        buffers: &[Slice<'_, Self>],
        mut block: ParameterBlock,
        grid: Grid,
    ) -> Result<()> {
        let _turn = turn::take();
        append_offsets(&mut block, buffers.iter().map(|&(_, offset)| offset));
        let local = grid.threads.map(|threads| threads as usize);
        let global = [0, 1, 2].map(|axis| grid.groups[axis] as usize * local[axis]);
        let main = &mut *self.main.lock();
        let mut event = null_mut();
        let wanted = if main.timed.is_some() { &raw mut event } else { null_mut() };
        // SAFETY: the lock keeps other threads off the kernel, and the caller vouches for its arguments.
        let queued = (|| unsafe {
            for (position, (buffer, _)) in buffers.iter().enumerate() {
                cl3::kernel::set_kernel_arg(
                    kernel.0,
                    position as u32,
                    size_of_val(&buffer.0),
                    from_ref(&buffer.0).cast(),
                )?;
            }
            cl3::kernel::set_kernel_arg(
                kernel.0,
                buffers.len() as u32,
                size_of_val(&*block),
                block.as_ptr().cast(),
            )?;
            // cl3's own wrapper always asks for an event, which slows a launch.
            let runtime = cl3::load_library().as_ref().ok();
            let (queue, global, local) = (main.queue.0, global.as_ptr(), local.as_ptr());
            match runtime.and_then(|cl| {
                cl.clEnqueueNDRangeKernel(queue, kernel.0, 3, null(), global, local, 0, null(), wanted)
            }) {
                Some(0) => Ok(()),
                failure => Err(failure.unwrap_or(cl3::error_codes::DLOPEN_FUNCTION_NOT_AVAILABLE)),
            }
        })();
        queued.map_err(|code| self.refused(&main.queue, code))?;
        if let Some(events) = &mut main.timed {
            events.push(Event(event));
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        let _turn = turn::take();
        queue::flush(self.main.lock().queue.0).map_err(|code| self.lost(code))
    }

    fn fence(&self) -> Result<Event> {
        let _turn = turn::take();
        let main = &self.main.lock().queue;
        // SAFETY: the list is empty.
        self.start(main, || unsafe { queue::enqueue_marker_with_wait_list(main.0, 0, null()) })
    }

    fn has_passed(&self, fence: &Event) -> Result<bool> {
        let _turn = turn::take();
        match event::get_event_info(fence.0, CL_EVENT_COMMAND_EXECUTION_STATUS).map(cl_int::from) {
            Ok(status @ 0..) => Ok(status == CL_COMPLETE),
            Ok(code) | Err(code) => Err(self.lost(code)),
        }
    }

    fn wait(&self, fence: &Event) -> Result<()> {
        let _turn = turn::take();
        event::wait_for_events(&[fence.0]).map_err(|code| self.lost(code))
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        let failed = |code| error::driver(self.id, ClError(code));
        let queue = new_queue(self.context, self.device, CL_QUEUE_PROFILING_ENABLE).map_err(failed)?;
        let usual = self.switch(MainQueue { queue, timed: Some(Vec::new()) })?;
        let result = work();
        let profiled = self.switch(usual)?;
        result?;
        let _turn = turn::take();
        let mut nanoseconds = 0;
        for event in profiled.timed.iter().flatten() {
            let at = |point| event::get_event_profiling_info(event.0, point).map(u64::from).map_err(failed);
            nanoseconds += at(CL_PROFILING_COMMAND_END)?.saturating_sub(at(CL_PROFILING_COMMAND_START)?);
        }
        Ok(Duration::from_nanos(nanoseconds))
    }
}
