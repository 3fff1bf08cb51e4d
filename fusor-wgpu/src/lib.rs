//! The wgpu driver of fusor.

mod batch;
mod bindings;
mod checker;
mod discovery;
mod driver;
pub mod exchange;
mod gpu;
mod pipeline;
mod staging;

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::ir::info::{BackendKind, DeviceInfo, PlatformInfo};
use fusor_core::runtime::{Backend, Counters, Executor};
use fusor_gpu::GpuExecutor;
pub use wgpu;

/// Reaches devices through wgpu: Vulkan, Metal or DirectX 12.
pub struct WgpuBackend;

impl Backend for WgpuBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::Wgpu
    }

    fn enumerate(&self) -> Result<Vec<PlatformInfo>> {
        Ok(discovery::system()?.platforms.clone())
    }

    fn open(&self, device: &DeviceInfo, counters: Arc<Counters>) -> Result<Box<dyn Executor>> {
        GpuExecutor::open(device, counters, || driver::Wgpu::open(device))
    }
}
