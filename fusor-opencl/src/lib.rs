//! The OpenCL driver of fusor.

use std::sync::Arc;

use fusor_core::backend::{Backend, Counters, Executor};
use fusor_core::info::{BackendKind, DeviceInfo, PlatformInfo};
use fusor_core::{Result, error};

/// Reaches devices through OpenCL.
pub struct OpenClBackend;

impl Backend for OpenClBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::OpenCl
    }

    fn enumerate(&self) -> Result<Vec<PlatformInfo>> {
        Err(error::unavailable(self.kind(), "this build has no driver for it"))
    }

    fn open(&self, _device: &DeviceInfo, _counters: Arc<Counters>) -> Result<Box<dyn Executor>> {
        Err(error::unavailable(self.kind(), "this build has no driver for it"))
    }
}
