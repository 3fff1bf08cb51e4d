//! Asks the browser for its one adapter, and a device of it.

use std::pin::Pin;
use std::sync::Arc;

use fusor_core::ir::info::{self, BackendKind, DeviceInfo, PlatformInfo};
use fusor_core::runtime::{Backend, Counters, Executor};
use fusor_core::{Result, error};
use fusor_gpu::GpuExecutor;
use once_cell::sync::OnceCell;

use super::driver::WebGpu;
use crate::adapter::Adapter;
use crate::gpu::Gpu;

/// The device is requested with the adapter, so that all that follows needs no `await`.
static CONNECTION: OnceCell<Result<wgpu::Device, String>> = OnceCell::new();

/// Reaches a device through the browser's WebGPU.
pub struct WgpuBackend;

impl Backend for WgpuBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::Wgpu
    }

    fn connect(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async {
            if CONNECTION.get().is_none() {
                // Of two tasks that ask at once, the first to be answered counts.
                let _ = CONNECTION.set(request().await);
            }
        })
    }

    fn enumerate(&self) -> Result<Vec<PlatformInfo>> {
        let device = Adapter::of(connected()?).describe(0);
        Ok(vec![info::platform_info(BackendKind::Wgpu, "WebGPU".into(), vec![device])])
    }

    fn open(&self, info: &DeviceInfo, counters: Arc<Counters>) -> Result<Box<dyn Executor>> {
        let device = connected()?;
        let gpu = Gpu::own(info::device_id(info.backend, info.id), device.clone(), device.queue());
        GpuExecutor::open(info, counters, || WebGpu::on(gpu, &Adapter::of(device), info))
    }
}

fn connected() -> Result<&'static wgpu::Device> {
    let early = || error::would_block("opening wgpu", "await `Device::open_async` or `Device::auto` first");
    CONNECTION
        .get()
        .ok_or_else(early)?
        .as_ref()
        .map_err(|reason| error::unavailable(BackendKind::Wgpu, reason))
}

async fn request() -> Result<wgpu::Device, String> {
    let absent =
        "this browser has no WebGPU, or no adapter for it; it also needs a page from HTTPS or localhost";
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.backends = wgpu::Backends::BROWSER_WEBGPU;
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    let adapter = wgpu::Instance::new(descriptor).request_adapter(&options).await.map_err(|_| absent)?;
    let wanted = wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
    adapter.request_device(&wanted).await.map(|(device, _)| device).map_err(|cause| cause.to_string())
}
