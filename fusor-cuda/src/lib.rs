//! The CUDA driver of fusor.

mod cublas;
mod cufft;
mod cusolver;
mod discovery;
mod driver;
pub mod exchange;
mod library;
mod nvrtc;
mod offline;
mod replay;
mod stream;

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::ir::info::{BackendKind, DeviceInfo, PlatformInfo};
use fusor_core::runtime::{Backend, Counters, Executor};
use fusor_gpu::GpuExecutor;
pub use library::set_package_folders;
pub use offline::OfflineCompiler;

/// Reaches devices through CUDA.
pub struct CudaBackend;

impl Backend for CudaBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::Cuda
    }

    fn enumerate(&self) -> Result<Vec<PlatformInfo>> {
        Ok(vec![discovery::system()?.platform.clone()])
    }

    fn open(&self, device: &DeviceInfo, counters: Arc<Counters>) -> Result<Box<dyn Executor>> {
        GpuExecutor::open(device, counters.clone(), || driver::Cuda::open(device, counters))
    }
}
