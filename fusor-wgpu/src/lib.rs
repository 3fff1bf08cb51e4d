//! The wgpu driver of fusor.

use std::sync::Arc;

use fusor_core::backend::{Backend, Counters, Executor};
use fusor_core::info::{BackendKind, DeviceInfo, PlatformInfo};
use fusor_core::{Result, error};

/// Reaches devices through wgpu.
pub struct WgpuBackend;

impl Backend for WgpuBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::Wgpu
    }

    fn enumerate(&self) -> Result<Vec<PlatformInfo>> {
        Err(error::unavailable(self.kind(), "this build has no driver for it"))
    }

    fn open(&self, _device: &DeviceInfo, _counters: Arc<Counters>) -> Result<Box<dyn Executor>> {
        Err(error::unavailable(self.kind(), "this build has no driver for it"))
    }
}
