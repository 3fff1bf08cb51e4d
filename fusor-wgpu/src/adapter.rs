//! What fusor asks of an adapter, and what kernels may then use.

use fusor_core::DType;
use fusor_core::ir::info::{BackendKind, DeviceInfo, DeviceKind};
use fusor_core::ir::{BINDING_ALIGNMENT, info};
use fusor_gpu::{Capabilities, Dialect, Liberties};
use wgpu::{Backend, DeviceType, Features, Limits};

/// The optional features that fusor uses.
pub(crate) const WANTED: Features = Features::SHADER_F64
    .union(Features::SHADER_INT64)
    .union(Features::SUBGROUP)
    .union(Features::IMMEDIATES)
    .union(Features::PIPELINE_CACHE)
    .union(Features::TIMESTAMP_QUERY);

/// Those that it uses only together, for tensor cores.
pub(crate) const FOR_MATRICES: Features =
    Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(Features::SHADER_F16).union(Features::SUBGROUP_BARRIER);

/// The largest parameter block.
const MAX_PARAMETER_BYTES: usize = 4096;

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

impl Adapter {
    /// That of a device which the user has opened. Only an adapter tells the shapes of its matrices, so those go unused.
    pub fn of(device: &wgpu::Device) -> Self {
        let (mut about, offered) = (device.adapter_info(), device.features());
        let mut features = offered & WANTED;
        if about.backend == Backend::BrowserWebGpu {
            // WebGPU does not promise that a subgroup's threads are consecutive, and timing needs a wait.
            features = Features::empty();
            // Browsers keep the model to themselves.
            if about.name.is_empty() {
                about.name = "WebGPU".into();
            }
        }
        Self { about, offered, features, limits: device.limits() }
    }

    pub fn capabilities(&self) -> Capabilities {
        let (about, limits) = (&self.about, &self.limits);
        let has = |feature| self.features.contains(feature);
        let software = about.device_type == DeviceType::Cpu;
        let size = limits.max_buffer_size.min(limits.max_storage_buffer_binding_size).min(isize::MAX as u64);
        let buffers = limits.max_storage_buffers_per_shader_stage;
        let buffers = buffers.min(limits.max_buffers_and_acceleration_structures_per_shader_stage - 1);
        let fixed_subgroups = has(Features::SUBGROUP) && about.subgroup_min_size == about.subgroup_max_size;
        // A browser does not tell which API is beneath it.
        let may_be = |api| about.backend == api || about.backend == Backend::BrowserWebGpu;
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
            fused_multiply_add: !software && !may_be(Backend::Dx12),
            // wgpu leaves Metal's fast maths on. A probe would show only what it made of one kernel.
            liberties: if may_be(Backend::Metal) { Liberties::ALL } else { Liberties::NONE },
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
