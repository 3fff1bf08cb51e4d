//! A device and buffers that the user has made, and fusor's buffers on such a device.

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::error::{self, UNNAMED};
use fusor_core::ir::BINDING_ALIGNMENT;
use fusor_core::ir::info::{BackendKind, device_id};
use fusor_core::runtime::{Buffer, Counters, Device};
use fusor_gpu::GpuExecutor;
use parking_lot::Mutex;
use wgpu::{BufferUsages, Limits};

use crate::adapter::{Adapter, LEAST_BUFFERS};
use crate::gpu::Gpu;
use crate::platform::{APIS, PlatformDriver};

/// The id of the first of a user's devices. It is past any adapter's, so that those need not be listed.
const FIRST_ID: usize = 1000;

/// The device that computes on the user's `device`, the same one each time. `host` is the CPU's.
pub fn open(device: &wgpu::Device, queue: &wgpu::Queue, host: Device) -> Result<Device> {
    static OPENED: Mutex<Vec<(wgpu::Device, Device)>> = Mutex::new(Vec::new());
    if device.queue() != *queue {
        return Err(error::invalid(UNNAMED, "the queue is another device's"));
    }
    let mut opened = OPENED.lock();
    if let Some(&(_, known)) = opened.iter().find(|(raw, _)| raw == device) {
        return Ok(known);
    }
    let adapter = Adapter::of(device);
    check_suits(&adapter)?;
    let (info, counters) = (adapter.describe(FIRST_ID + opened.len()), Arc::<Counters>::default());
    let gpu = Gpu::users(device_id(BackendKind::Wgpu, info.id), device.clone(), queue.clone());
    let executor = GpuExecutor::open(&info, counters.clone(), || PlatformDriver::on(gpu, &adapter, &info))?;
    let new = Device::new(info, executor, counters, Some(host));
    opened.push((device.clone(), new));
    Ok(new)
}

fn check_suits(Adapter { about, limits, .. }: &Adapter) -> Result<()> {
    if !APIS.contains(&about.backend) {
        let reason = format_args!("the device is of {:?}, and fusor runs on {APIS:?}", about.backend);
        return Err(error::invalid(UNNAMED, reason));
    }
    let least = Limits { max_storage_buffers_per_shader_stage: LEAST_BUFFERS, ..Limits::defaults() };
    macro_rules! at_least {
        ($($limit:ident)*) => {$(
            if limits.$limit < least.$limit {
                let (name, found, least) = (stringify!($limit), limits.$limit, least.$limit);
                let reason = format!("the device's `{name}` is {found}; ask for {least} or more, as `Limits::default()` does");
                return Err(error::invalid(UNNAMED, reason));
            }
        )*};
    }
    at_least! {
        max_storage_buffers_per_shader_stage
        max_buffers_and_acceleration_structures_per_shader_stage
        max_compute_invocations_per_workgroup
        max_compute_workgroup_size_x
        max_compute_workgroup_size_y
        max_compute_workgroup_storage_size
        max_compute_workgroups_per_dimension
    }
    Ok(())
}

fn executor(device: Device) -> Result<&'static GpuExecutor<PlatformDriver>> {
    GpuExecutor::of(device).filter(|_| device.id().id >= FIRST_ID).ok_or_else(|| {
        error::invalid(UNNAMED, format_args!("{device:?} is not a device from `Device::from_wgpu`"))
    })
}

/// Fails unless `device` is a user's, on which buffers can be exchanged.
pub fn check_users(device: Device) -> Result<()> {
    executor(device).map(drop)
}

/// The first `bytes` of the user's buffer.
pub fn borrow(device: Device, raw: &wgpu::Buffer, bytes: usize) -> Result<Buffer> {
    let executor = executor(device)?;
    let missing = (BufferUsages::STORAGE | BufferUsages::COPY_SRC).difference(raw.usage());
    if !missing.is_empty() {
        let names = Vec::from_iter(missing.iter_names().map(|(name, _)| name)).join(" and ");
        return Err(error::invalid(UNNAMED, format_args!("the buffer lacks the usage {names}")));
    }
    // Kernels read whole vectors, and a binding runs to the end of its buffer.
    let (size, padded) = (raw.size(), bytes.max(1).next_multiple_of(BINDING_ALIGNMENT) as u64);
    if size < padded || !size.is_multiple_of(BINDING_ALIGNMENT as u64) {
        let reason = format!(
            "the buffer has {size} bytes; it needs a multiple of {BINDING_ALIGNMENT}, and at least {padded} for this array"
        );
        return Err(error::invalid(UNNAMED, reason));
    }
    device.check_fits(UNNAMED, usize::try_from(size).unwrap_or(usize::MAX))?;
    let buffer = executor
        .call(|driver| check_readable(driver.gpu(), raw).map(|()| driver.bindings.adopt(raw.clone())))?;
    Buffer::foreign(device, bytes, executor.adopt(buffer))
}

/// Only a submission shows that a buffer is mapped, destroyed or another device's. In a later one, it would lose the device.
fn check_readable(gpu: &Gpu, raw: &wgpu::Buffer) -> Result<()> {
    let word = gpu.buffer(wgpu::COPY_BUFFER_ALIGNMENT as usize, BufferUsages::COPY_DST)?;
    let read = || {
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(raw, 0, &word, 0, word.size());
        gpu.queue.submit([encoder.finish()]);
    };
    gpu.attempt(read, |cause| {
        error::invalid(UNNAMED, format_args!("{} cannot read the buffer: {cause}", gpu.id))
    })
}

/// wgpu's handle on a buffer of a user's device. The work that fills it has been submitted on return.
pub fn lend(buffer: &Buffer) -> Result<wgpu::Buffer> {
    let executor = executor(buffer.owner())?;
    buffer.owner().executor().submit()?;
    Ok(executor.raw(buffer)?.raw.clone())
}
