//! Finds the adapters of Vulkan, Metal and DirectX 12, and opens them.

use std::sync::Arc;

use fusor_core::ir::info::{self, BackendKind, DeviceId, DeviceInfo, PlatformInfo};
use fusor_core::runtime::{self, Counters, Executor};
use fusor_core::{Result, error};
use fusor_gpu::{GpuExecutor, exit};
use once_cell::sync::Lazy;
use wgpu::{Backend, Backends, Features, Limits};

use crate::adapter::{Adapter, FOR_MATRICES, LEAST_BUFFERS, WANTED};
pub(crate) use crate::driver::Wgpu as PlatformDriver;
use crate::gpu::{Gpu, catching};

/// The APIs that fusor's kernels are written for.
pub(crate) const APIS: [Backend; 3] = [Backend::Vulkan, Backend::Metal, Backend::Dx12];

/// Reaches devices through wgpu: Vulkan, Metal or DirectX 12.
pub struct WgpuBackend;

impl runtime::Backend for WgpuBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::Wgpu
    }

    fn enumerate(&self) -> Result<Vec<PlatformInfo>> {
        Ok(system()?.platforms.clone())
    }

    fn open(&self, info: &DeviceInfo, counters: Arc<Counters>) -> Result<Box<dyn Executor>> {
        GpuExecutor::open(info, counters, || {
            let id = info::device_id(info.backend, info.id);
            let (raw, adapter) =
                system()?.adapters.get(info.id).ok_or_else(|| error::device_not_found(id))?;
            PlatformDriver::on(open(id, raw, adapter)?, adapter, info)
        })
    }
}

/// The error that some calls have caused, which is known as soon as they return.
pub(crate) fn error_now(_gpu: &Gpu, cause: impl Future<Output = Option<wgpu::Error>>) -> Option<wgpu::Error> {
    pollster::block_on(cause)
}

fn open(id: DeviceId, raw: &wgpu::Adapter, adapter: &Adapter) -> Result<Gpu> {
    let descriptor = wgpu::DeviceDescriptor {
        required_features: adapter.features,
        required_limits: adapter.limits.clone(),
        // SAFETY: cooperative matrices are the only such feature, and generated kernels keep their loads and stores in bounds.
        experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
        // Large blocks would keep memory from being freed, and fusor has a pool of its own.
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let opened = catching(|| pollster::block_on(raw.request_device(&descriptor)));
    let opened = opened.and_then(|opened| opened.map_err(|cause| cause.to_string()));
    let (device, queue) = opened.map_err(|cause| error::driver(id, cause))?;
    Ok(Gpu::own(id, device, queue))
}

struct System {
    platforms: Vec<PlatformInfo>,
    /// By device id.
    adapters: Vec<(wgpu::Adapter, Adapter)>,
}

/// The system, found once.
fn system() -> Result<&'static System> {
    static SYSTEM: Lazy<Result<System>> = Lazy::new(|| exit::discovering(BackendKind::Wgpu, discover));
    SYSTEM.as_ref().map_err(Clone::clone)
}

fn discover() -> Result<System, String> {
    let webgpu = match std::env::var_os("FUSOR_WGPU_LIMITS").filter(|value| !value.is_empty()) {
        None => false,
        Some(value) if value == "webgpu" => true,
        Some(value) => return Err(format!("FUSOR_WGPU_LIMITS is {value:?}; set it to webgpu, or unset it")),
    };
    let mut system = System { platforms: Vec::new(), adapters: Vec::new() };
    let allowed = Backends::PRIMARY.with_env() & wgpu::Instance::enabled_backend_features();
    for api in APIS {
        if !allowed.contains(api.into()) {
            continue;
        }
        // An instance for each API, so that a broken one hides no other.
        let mut devices = Vec::new();
        for raw in catching(|| adapters(api)).unwrap_or_default() {
            let (features, limits) = match webgpu {
                true => (Features::empty(), Limits::defaults()),
                false => (wanted_features(&raw), raw.limits()),
            };
            let adapter = Adapter { about: raw.get_info(), offered: raw.features(), features, limits };
            let compute =
                raw.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS);
            if compute && adapter.limits.max_storage_buffers_per_shader_stage >= LEAST_BUFFERS {
                devices.push(adapter.describe(system.adapters.len()));
                system.adapters.push((raw, adapter));
            }
        }
        system.platforms.push(info::platform_info(BackendKind::Wgpu, format!("{api:?}"), devices));
    }
    if system.adapters.is_empty() {
        return Err(
            "there is no Vulkan, Metal or DirectX 12 adapter; install your GPU's driver, or lavapipe to \
                    run on the processor (Debian and Ubuntu: libvulkan1 and mesa-vulkan-drivers)"
                .into(),
        );
    }
    Ok(system)
}

fn wanted_features(adapter: &wgpu::Adapter) -> Features {
    let is_ours = |own: &wgpu::CooperativeMatrixProperties| {
        [own.m_size, own.n_size, own.k_size] == [16; 3]
            && (own.ab_type, own.cr_type)
                == (wgpu::CooperativeScalarType::F16, wgpu::CooperativeScalarType::F32)
    };
    let has_matrices = adapter.features().contains(FOR_MATRICES)
        && adapter.cooperative_matrix_properties().iter().any(is_ours);
    adapter.features() & if has_matrices { WANTED | FOR_MATRICES } else { WANTED }
}

fn adapters(api: Backend) -> Vec<wgpu::Adapter> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.backends = api.into();
    // A user's debug build should not turn on the API's slow validation layers.
    descriptor.flags = wgpu::InstanceFlags::empty().with_env();
    // Refusing arrays a little early leaves room for wgpu's own allocations, whose failure loses the device.
    descriptor.memory_budget_thresholds.for_resource_creation = Some(97);
    pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(api.into()))
}
