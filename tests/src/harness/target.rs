//! The devices to test, each in the ways that it can be set up.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use fusor::{BackendKind, Device, DeviceInfo, DeviceKind};

use super::nvrtc;
use super::options::Options;
use super::worker::Role;

/// Where Debian and Ubuntu put oclgrind's OpenCL driver.
const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";

/// A way to set a device up.
#[derive(Clone, Copy, PartialEq)]
pub enum Variant {
    Plain,
    /// wgpu at WebGPU's default limits, with no optional features.
    WebGpu,
    /// OpenCL on a simulator that reports races and stray accesses.
    Oclgrind,
    /// PoCL with fast maths, which stands in for Metal's compiler.
    FastMaths,
    /// The CPU, while CUDA 13's NVRTC compiles each task's CUDA kernels.
    Nvrtc13,
    /// The same with CUDA 12's.
    Nvrtc12,
}

impl Variant {
    const ALL: [Self; 6] =
        [Self::Plain, Self::WebGpu, Self::Oclgrind, Self::FastMaths, Self::Nvrtc13, Self::Nvrtc12];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::WebGpu => "webgpu",
            Self::Oclgrind => "oclgrind",
            Self::FastMaths => "fastmaths",
            Self::Nvrtc13 => "nvrtc13",
            Self::Nvrtc12 => "nvrtc12",
        }
    }

    pub fn environment(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Plain => &[],
            Self::WebGpu => &[("FUSOR_WGPU_LIMITS", "webgpu")],
            Self::Oclgrind => &[("OCL_ICD_VENDORS", OCLGRIND), ("OCLGRIND_DATA_RACES", "1")],
            Self::FastMaths => {
                &[("POCL_EXTRA_BUILD_FLAGS", "-cl-fast-relaxed-math"), ("FUSOR_GPU_MATHS", "probe")]
            }
            Self::Nvrtc13 => &[(nvrtc::RELEASE, "13")],
            Self::Nvrtc12 => &[(nvrtc::RELEASE, "12")],
        }
    }

    pub fn is_nvrtc(self) -> bool {
        matches!(self, Self::Nvrtc13 | Self::Nvrtc12)
    }
}

impl FromStr for Variant {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|variant| variant.name() == name).ok_or("there is no such variant")
    }
}

pub enum Absence {
    Missing(String),
    /// It is the same model as the device of this number.
    Twin(usize),
}

/// One line of the final table.
pub struct Target {
    pub role: Role,
    pub variant: Variant,
    pub kind: DeviceKind,
    /// Whether it gets only the cases that are there to reach every kind of kernel. Naming a variant
    /// or a filter lifts that.
    pub is_sampled: bool,
    /// The device's name, or why it is not tested.
    pub name: Result<String, Absence>,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Role { backend, id, .. } = self.role;
        f.pad(&match (self.variant, &self.name) {
            (Variant::Plain, Err(Absence::Missing(_))) => backend.to_string(),
            (Variant::Plain, _) => format!("{backend}:{id}"),
            (variant, _) => format!("{backend}:{id} {}", variant.name()),
        })
    }
}

/// Whether a device is PoCL's.
pub fn is_pocl(device: &DeviceInfo) -> bool {
    device.api_version.as_ref().is_some_and(|version| version.to_lowercase().contains("pocl"))
}

/// Every target that the options select, with one for each backend that has no device.
pub fn discover(options: &Options) -> Vec<Target> {
    let devices = fusor::devices();
    let mut targets = Vec::new();
    for backend in [BackendKind::Cpu, BackendKind::Wgpu, BackendKind::OpenCl, BackendKind::Cuda] {
        let mut add = |id, variant: Variant, kind, name| {
            // Large cases test addressing and memory, and add no kernel for NVRTC.
            let quick = options.quick || variant.is_nvrtc();
            let is_slow = match variant {
                // SwiftShader takes seconds to compile a kernel.
                Variant::Plain => cfg!(target_family = "wasm") && kind == DeviceKind::Software,
                Variant::Nvrtc13 => false,
                Variant::WebGpu => kind == DeviceKind::Software,
                Variant::Oclgrind | Variant::FastMaths | Variant::Nvrtc12 => true,
            };
            let is_sampled = is_slow && options.filters.is_empty() && options.variants.is_empty();
            targets.push(Target {
                role: Role { backend, id, quick, single: false },
                variant,
                kind,
                is_sampled,
                name,
            });
        };
        let variants: &[Variant] = match backend {
            BackendKind::Wgpu => &[Variant::Plain, Variant::WebGpu],
            _ => &[Variant::Plain],
        };
        let found: Vec<_> = devices.iter().filter(|device| device.backend == backend).collect();
        for (index, device) in found.iter().enumerate() {
            let twin = found[..index].iter().find(|earlier| earlier.name == device.name);
            if let Some(twin) = twin.filter(|_| options.devices.is_empty()) {
                add(device.id, Variant::Plain, device.kind, Err(Absence::Twin(twin.id)));
                continue;
            }
            variants
                .iter()
                .for_each(|&variant| add(device.id, variant, device.kind, Ok(device.name.clone())));
        }
        if found.is_empty() {
            let reason = Device::open(backend, 0).err().map(|error| error.to_string());
            add(0, Variant::Plain, DeviceKind::Gpu, Err(Absence::Missing(reason.unwrap_or_default())));
        } else if backend == BackendKind::Cpu {
            for (variant, release) in [(Variant::Nvrtc13, 13), (Variant::Nvrtc12, 12)] {
                add(0, variant, DeviceKind::Cpu, nvrtc::describe(release).map_err(Absence::Missing));
            }
        } else if backend == BackendKind::OpenCl {
            let pocl = found.iter().find(|device| is_pocl(device));
            let name = pocl
                .map(|device| device.name.clone())
                .ok_or(Absence::Missing("PoCL is not installed".into()));
            add(pocl.map_or(0, |device| device.id), Variant::FastMaths, DeviceKind::Software, name);
            let name = Path::new(OCLGRIND).exists().then(|| "Oclgrind".into());
            add(
                0,
                Variant::Oclgrind,
                DeviceKind::Software,
                name.ok_or(Absence::Missing("oclgrind is not installed".into())),
            );
        }
    }
    fn allows<T: PartialEq>(chosen: &[T], value: T) -> bool {
        chosen.is_empty() || chosen.contains(&value)
    }
    targets.retain(|target| {
        allows(&options.backends, target.role.backend)
            && allows(&options.devices, format!("{}:{}", target.role.backend, target.role.id))
            && allows(&options.variants, target.variant)
            && (target.variant == Variant::Plain || !cfg!(target_family = "wasm"))
            && !(options.hardware && target.kind == DeviceKind::Software)
    });
    targets
}
