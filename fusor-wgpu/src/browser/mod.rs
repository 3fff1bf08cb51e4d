//! WebGPU in a browser, where every answer of a device comes later, from the event loop.

mod answers;
mod connection;
mod driver;

pub use self::connection::WgpuBackend;
pub(crate) use self::driver::WebGpu as PlatformDriver;
use crate::gpu::Gpu;

/// The APIs that fusor's kernels are written for.
pub(crate) const APIS: [wgpu::Backend; 1] = [wgpu::Backend::BrowserWebGpu];

/// No error is known yet. Work will have been queued on the strength of the calls by the time that one is, so it loses the device.
pub(crate) fn error_now(
    gpu: &Gpu,
    cause: impl Future<Output = Option<wgpu::Error>> + 'static,
) -> Option<wgpu::Error> {
    let lose = gpu.loser();
    answers::expect(async move {
        if let Some(cause) = cause.await {
            lose(cause.to_string());
        }
    });
    None
}
