//! The OpenCL driver of fusor.

mod discovery;
mod driver;
mod handle;
mod program;
mod property;
mod turn;

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::ir::info::{BackendKind, DeviceInfo, PlatformInfo, Property};
use fusor_core::runtime::{Backend, Counters, Executor};
use fusor_gpu::GpuExecutor;

/// Reaches devices through OpenCL.
pub struct OpenClBackend;

impl Backend for OpenClBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::OpenCl
    }

    fn enumerate(&self) -> Result<Vec<PlatformInfo>> {
        Ok(discovery::platforms()?.iter().map(|platform| platform.info.clone()).collect())
    }

    fn property(&self, id: usize, number: u32) -> Result<Property> {
        property::property(id, number)
    }

    fn open(&self, device: &DeviceInfo, counters: Arc<Counters>) -> Result<Box<dyn Executor>> {
        GpuExecutor::open(device, counters, || {
            let mut driver = driver::OpenCl::open(device)?;
            driver.capabilities.liberties = fusor_gpu::probe(&driver)?;
            Ok(driver)
        })
    }
}
