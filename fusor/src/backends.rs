//! Which backends and devices there are, and where new arrays are made.

use std::fmt::Display;

use fusor_core::runtime::registry;
use fusor_core::runtime::registry::Registry;
use once_cell::sync::Lazy;

use crate::{BackendKind, Device, DeviceInfo, PlatformInfo, Result};

pub(crate) static REGISTRY: Lazy<Registry> = Lazy::new(|| {
    Registry::new(vec![
        Box::new(fusor_cpu::CpuBackend),
        #[cfg(feature = "wgpu")]
        Box::new(fusor_wgpu::WgpuBackend),
        #[cfg(all(feature = "opencl", not(target_family = "wasm")))]
        Box::new(fusor_opencl::OpenClBackend),
        #[cfg(all(feature = "cuda", not(target_family = "wasm")))]
        Box::new(fusor_cuda::CudaBackend),
    ])
});

/// Makes the best device of `backend` active, as [`set_device`] does.
///
/// ```
/// # use fusor::prelude::*;
/// for backend in get_available_backends() {
///     set_backend(backend)?;
///     assert_eq!(Array::<f32>::zeros([4])?.backend(), backend);
/// }
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If the backend is not compiled in or has no device; the message says what to install. Nothing
/// changes then.
pub fn set_backend(backend: BackendKind) -> Result<()> {
    REGISTRY.set_active(REGISTRY.best(backend)?);
    Ok(())
}

/// The backend of the active device; `Cpu` if [`get_active_device`] fails.
pub fn get_active_backend() -> BackendKind {
    get_active_device().map_or(BackendKind::Cpu, |device| device.backend())
}

/// The backends that are compiled in, have their driver, and have a device. The CPU is always one.
pub fn get_available_backends() -> Vec<BackendKind> {
    REGISTRY.available()
}

/// The number of [available backends](get_available_backends).
pub fn get_backend_count() -> usize {
    get_available_backends().len()
}

/// Makes `device` active on every thread, present and future.
///
/// That decides only where new arrays are made. An operation runs where its operands live.
pub fn set_device(device: &Device) {
    REGISTRY.set_active(device.0);
}

/// The device on which new arrays are made.
///
/// It is the first of: this thread's [`with_device`], the last [`set_device`] or [`set_backend`],
/// the `FUSOR_DEVICE` variable (`opencl`, `wgpu:1`), and [`Device::auto`].
///
/// # Errors
/// If it comes from `FUSOR_DEVICE`, and that names no device that opens.
pub fn get_active_device() -> Result<Device> {
    REGISTRY.active().map(Device)
}

/// Runs `work` with `device` active on this thread alone. A panic restores the device too.
///
/// ```
/// # use fusor::prelude::*;
/// let a = with_device(&Device::cpu(), || Array::<f32>::ones([4]))?;
/// assert!(a.device().is_cpu());
/// # Ok::<(), Error>(())
/// ```
pub fn with_device<R>(device: &Device, work: impl FnOnce() -> R) -> R {
    registry::with_device(device.0, work)
}

/// Every device of every available backend, without opening any.
///
/// ```
/// # use fusor::prelude::*;
/// assert!(devices().iter().any(|device| device.kind == DeviceKind::Cpu));
/// ```
pub fn devices() -> Vec<DeviceInfo> {
    REGISTRY.devices().cloned().collect()
}

/// Every driver of every backend, each with its devices.
pub fn platforms() -> Vec<PlatformInfo> {
    REGISTRY.platforms()
}

/// A line for each device, and for each missing backend or optional library the reason.
///
/// ```
/// println!("{}", fusor::info());
/// ```
pub fn info() -> impl Display {
    &*REGISTRY
}
