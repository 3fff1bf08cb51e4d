//! Finds the adapters, and decides what to ask of each.

use fusor_core::ir::info::{BackendKind, DeviceInfo, DeviceKind, PlatformInfo};
use fusor_core::ir::{BINDING_ALIGNMENT, info};
use fusor_core::{DType, Result};
use fusor_gpu::{Capabilities, Dialect, Liberties, exit};
use once_cell::sync::Lazy;
use wgpu::{Backend, Backends, DeviceType, Features, Limits};

use crate::gpu::catching;

/// The optional features that fusor uses.
const WANTED: Features = Features::SHADER_F64
    .union(Features::SHADER_INT64)
    .union(Features::SUBGROUP)
    .union(Features::IMMEDIATES)
    .union(Features::PIPELINE_CACHE)
    .union(Features::TIMESTAMP_QUERY);

/// Those that it uses only together, for tensor cores.
const FOR_MATRICES: Features =
    Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(Features::SHADER_F16).union(Features::SUBGROUP_BARRIER);

/// The largest parameter block.
const MAX_PARAMETER_BYTES: usize = 4096;

/// The APIs that fusor's kernels are written for.
pub(crate) const APIS: [Backend; 3] = [Backend::Vulkan, Backend::Metal, Backend::Dx12];
/// The fewest storage buffers that a kernel must be able to bind.
pub(crate) const LEAST_BUFFERS: u32 = 8;

/// An adapter, and what fusor uses of it.
pub(crate) struct Adapter {
    pub about: wgpu::AdapterInfo,
    /// All the features that it is known to have.
    pub offered: Features,
    pub features: Features,
    pub limits: Limits,
}

pub(crate) struct System {
    pub platforms: Vec<PlatformInfo>,
    /// By device id.
    pub adapters: Vec<(wgpu::Adapter, Adapter)>,
}

/// The system, found once.
pub(crate) fn system() -> Result<&'static System> {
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

impl Adapter {
    /// That of a device which the user has opened. Only an adapter tells the shapes of its matrices, so those go unused.
    pub fn of(device: &wgpu::Device) -> Self {
        let offered = device.features();
        Self { about: device.adapter_info(), offered, features: offered & WANTED, limits: device.limits() }
    }

    pub fn capabilities(&self) -> Capabilities {
        let (about, limits) = (&self.about, &self.limits);
        let has = |feature| self.features.contains(feature);
        let software = about.device_type == DeviceType::Cpu;
        let size = limits.max_buffer_size.min(limits.max_storage_buffer_binding_size);
        let buffers = limits.max_storage_buffers_per_shader_stage;
        let buffers = buffers.min(limits.max_buffers_and_acceleration_structures_per_shader_stage - 1);
        let fixed_subgroups = has(Features::SUBGROUP) && about.subgroup_min_size == about.subgroup_max_size;
        Capabilities {
            max_threads: limits
                .max_compute_invocations_per_workgroup
                .min(limits.max_compute_workgroup_size_x)
                .min(1024),
            max_shared_bytes: limits.max_compute_workgroup_storage_size as usize,
            max_buffers: buffers.min(32) as usize,
            max_binding_bytes: size - size % BINDING_ALIGNMENT as u64,
            max_parameter_bytes: MAX_PARAMETER_BYTES,
            max_immediate_bytes: if has(Features::IMMEDIATES) {
                limits.max_immediate_size as usize
            } else {
                0
            },
            max_groups: [limits.max_compute_workgroups_per_dimension; 3],
            subgroup: fixed_subgroups.then_some(about.subgroup_min_size),
            int64: has(Features::SHADER_INT64),
            float64: has(Features::SHADER_INT64 | Features::SHADER_F64),
            fused_multiply_add: !software && about.backend != Backend::Dx12,
            // wgpu leaves Metal's fast maths on. A probe would show only what it made of one kernel.
            liberties: if about.backend == Backend::Metal { Liberties::ALL } else { Liberties::NONE },
            component_stores: about.backend == Backend::Vulkan && !self.features.is_empty(),
            // wgpu does not tell. Guessing high costs little, and guessing low leaves a large GPU idle.
            compute_units: if about.device_type == DeviceType::DiscreteGpu { 128 } else { 16 },
            max_loop_iterations: about.name.contains("llvmpipe").then_some(65_535),
            cooperative_matrices: has(FOR_MATRICES),
            software,
            ..Capabilities::baseline(Dialect::Wgsl)
        }
    }

    pub fn describe(&self, id: usize) -> DeviceInfo {
        let (about, limits, capabilities) = (&self.about, &self.limits, self.capabilities());
        let (kind, unified_memory) = match about.device_type {
            DeviceType::Cpu => (DeviceKind::Software, Some(true)),
            DeviceType::IntegratedGpu => (DeviceKind::Gpu, Some(true)),
            DeviceType::DiscreteGpu => (DeviceKind::Gpu, Some(false)),
            DeviceType::VirtualGpu | DeviceType::Other => (DeviceKind::Gpu, None),
        };
        let id = info::device_id(BackendKind::Wgpu, id);
        let mut info = info::device_info(id, about.name.clone(), kind, capabilities.max_binding_bytes);
        info.vendor = vendor(about.vendor);
        let driver = format!("{} {}", about.driver, about.driver_info);
        info.driver_version = Some(driver.trim().to_owned()).filter(|text| !text.is_empty());
        info.api_version = Some(format!("{:?}", about.backend));
        info.unified_memory = unified_memory;
        info.max_workgroup_size = Some(limits.max_compute_invocations_per_workgroup);
        info.max_workgroup_dims = Some([
            limits.max_compute_workgroup_size_x,
            limits.max_compute_workgroup_size_y,
            limits.max_compute_workgroup_size_z,
        ]);
        info.shared_memory = Some(limits.max_compute_workgroup_storage_size.into());
        info.ieee = false;
        info.dtypes.retain(|dtype| capabilities.float64 || !matches!(dtype, DType::F64 | DType::Complex128));
        info.native_int64 = capabilities.int64;
        info.extensions = self.features.iter_names().map(|(name, _)| name.into()).collect();
        info
    }
}

/// The name behind a PCI or Khronos vendor id.
fn vendor(id: u32) -> Option<String> {
    let name = match id {
        0 => return None,
        0x1002 => "AMD",
        0x106b => "Apple",
        0x10de => "NVIDIA",
        0x13b5 => "Arm",
        0x1414 => "Microsoft",
        0x5143 => "Qualcomm",
        0x8086 => "Intel",
        0x10005 => "Mesa",
        _ => return Some(format!("{id:#06x}")),
    };
    Some(name.into())
}
