//! What backends, platforms and devices say of themselves.

use std::fmt;
use std::str::FromStr;

use crate::ir::Placement;
use crate::{DType, Error, error};

/// A family of devices reached through one API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum BackendKind {
    /// The host's processor. Always there.
    Cpu,
    /// Vulkan, Metal or DirectX 12, through wgpu.
    Wgpu,
    /// OpenCL 1.2 or later.
    OpenCl,
    /// NVIDIA's CUDA.
    Cuda,
}

/// Every backend, compiled in or not.
pub const BACKENDS: [BackendKind; 4] =
    [BackendKind::Cpu, BackendKind::Wgpu, BackendKind::OpenCl, BackendKind::Cuda];

impl fmt::Display for BackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cpu => "cpu",
            Self::Wgpu => "wgpu",
            Self::OpenCl => "opencl",
            Self::Cuda => "cuda",
        })
    }
}

impl FromStr for BackendKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        BACKENDS.into_iter().find(|kind| name.eq_ignore_ascii_case(&kind.to_string())).ok_or_else(|| {
            error::invalid("backend", format_args!("{name:?} is not one of cpu, wgpu, opencl and cuda"))
        })
    }
}

/// Names a device, and prints as `FUSOR_DEVICE` takes it: `opencl:1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct DeviceId {
    /// The device's backend.
    pub backend: BackendKind,
    /// Its position among that backend's devices.
    pub id: usize,
}

/// The name of device `id` of `backend`.
pub const fn device_id(backend: BackendKind, id: usize) -> DeviceId {
    DeviceId { backend, id }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:{}", self.backend, self.id))
    }
}

/// What sort of hardware a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The CPU backend's device.
    Cpu,
    /// A graphics processor, discrete or integrated.
    Gpu,
    /// Other dedicated hardware.
    Accelerator,
    /// A GPU API run on the processor, such as lavapipe or PoCL. Never chosen automatically.
    Software,
}

/// A device's properties; `None` where its API does not tell.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The backend that reaches it.
    pub backend: BackendKind,
    /// Its position among that backend's devices.
    pub id: usize,
    /// The product's name.
    pub name: String,
    /// Who made it.
    pub vendor: Option<String>,
    /// The driver's version.
    pub driver_version: Option<String>,
    /// The API and version that it implements.
    pub api_version: Option<String>,
    /// What sort of hardware it is.
    pub kind: DeviceKind,
    /// Whether its memory is the host's.
    pub unified_memory: Option<bool>,
    /// Its memory, in bytes.
    pub memory: Option<u64>,
    /// The largest array that it can hold, in bytes.
    pub max_buffer_size: u64,
    /// Cores, or streaming multiprocessors.
    pub compute_units: Option<u32>,
    /// Its highest clock, in MHz.
    pub clock_mhz: Option<u32>,
    /// The most threads in a workgroup.
    pub max_workgroup_size: Option<u32>,
    /// The most threads along each axis of a workgroup.
    pub max_workgroup_dims: Option<[u32; 3]>,
    /// Memory shared by a workgroup, in bytes.
    pub shared_memory: Option<u64>,
    /// The `f32` lanes of its preferred vector.
    pub vector_width: Option<u32>,
    /// Whether it keeps IEEE 754 arithmetic: correctly rounded `+ - * / sqrt`, subnormals, and no
    /// contraction or reassociation.
    pub ieee: bool,
    /// The element types that it computes with.
    pub dtypes: Vec<DType>,
    /// Whether its kernel language has 64-bit integers. If not, its `i64` and `u64` are pairs of 32-bit
    /// words: they give the same results more slowly, and your own kernels cannot take them.
    pub native_int64: bool,
    /// The kinds of memory that its arrays can be in.
    pub placements: Vec<Placement>,
    /// Its API's extensions or optional features, and the vendor libraries found for it.
    pub extensions: Vec<String>,
}

/// A description for a backend to fill in: every dtype, and nothing optional known.
pub fn device_info(device: DeviceId, name: String, kind: DeviceKind, max_buffer_size: u64) -> DeviceInfo {
    let mut placements = vec![Placement::Host, Placement::Inline];
    if device.backend != BackendKind::Cpu {
        placements.push(Placement::Device);
    }
    DeviceInfo {
        backend: device.backend,
        id: device.id,
        name,
        vendor: None,
        driver_version: None,
        api_version: None,
        kind,
        unified_memory: None,
        memory: None,
        max_buffer_size,
        compute_units: None,
        clock_mhz: None,
        max_workgroup_size: None,
        max_workgroup_dims: None,
        shared_memory: None,
        vector_width: None,
        ieee: true,
        dtypes: DType::ALL.to_vec(),
        native_int64: true,
        placements,
        extensions: Vec::new(),
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ({:?}", device_id(self.backend, self.id), self.name, self.kind)?;
        if let Some(bytes) = self.memory {
            write!(f, ", {:.1} GiB", bytes as f64 / f64::from(1 << 30))?;
        }
        write!(f, ")")
    }
}

/// One driver of a backend, with its devices.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PlatformInfo {
    /// The backend that reaches it.
    pub backend: BackendKind,
    /// The driver's name.
    pub name: String,
    /// Who made it.
    pub vendor: Option<String>,
    /// Its version.
    pub version: Option<String>,
    /// Its extensions.
    pub extensions: Vec<String>,
    /// The optional libraries that were not found, each with the cause and what runs instead.
    pub missing_libraries: Vec<String>,
    /// Its devices; there may be none.
    pub devices: Vec<DeviceInfo>,
}

/// A description for a backend to fill in.
pub fn platform_info(backend: BackendKind, name: String, devices: Vec<DeviceInfo>) -> PlatformInfo {
    let (extensions, missing_libraries) = Default::default();
    PlatformInfo { backend, name, vendor: None, version: None, extensions, missing_libraries, devices }
}

/// The value of a device's numbered property, by the type that OpenCL gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Property {
    /// `char[]`
    String(String),
    /// `cl_uint`, `cl_bool` or an enumeration.
    Integer(u32),
    /// `cl_ulong`, `size_t` or a bit field.
    Long(u64),
    /// An array of whole numbers.
    Longs(Vec<u64>),
    /// A handle or a structure.
    Other,
}
