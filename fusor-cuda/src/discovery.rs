//! Finds the driver, the toolkit's libraries and the devices.

use std::ffi::{CStr, c_int};

use cudarc::driver::sys::CUdevice_attribute::{self, *};
use cudarc::driver::sys::{self, CUresult};
use fusor_core::Result;
use fusor_core::ir::info::{BackendKind, DeviceInfo, DeviceKind, PlatformInfo};
use fusor_core::ir::{Placement, info};
use fusor_gpu::exit;
use once_cell::sync::Lazy;

use crate::cublas::Cublas;
use crate::cufft::Cufft;
use crate::library::Component;
use crate::nvrtc::{CompileTarget, Nvrtc};
use crate::stream::describe;

/// A compute capability, as major × 10 + minor.
const OLDEST_FOR_CUDA_13: c_int = 75;

/// All that is installed.
pub(crate) struct System {
    pub nvrtc: Nvrtc,
    /// The newest CUDA that the driver runs.
    pub release: u32,
    pub cublas: Result<Cublas, String>,
    pub cufft: Result<Cufft, String>,
    pub platform: PlatformInfo,
    /// One for each of the platform's devices.
    pub devices: Vec<(sys::CUdevice, CompileTarget)>,
}

/// The system, found once.
pub(crate) fn system() -> Result<&'static System> {
    static SYSTEM: Lazy<Result<System>> = Lazy::new(|| exit::discovering(BackendKind::Cuda, discover));
    SYSTEM.as_ref().map_err(Clone::clone)
}

fn discover() -> Result<System, String> {
    // SAFETY: this loads NVIDIA's driver, whose initialisers ask nothing of the caller.
    if !unsafe { sys::is_culib_present() } {
        return Err(
            "NVIDIA's driver (libcuda) was not found; on a machine with an NVIDIA GPU, install it".into()
        );
    }
    let (mut version, mut count) = (0, 0);
    // SAFETY: the library is there, and each call fills the integer that it is given.
    let started = unsafe {
        check(sys::cuInit(0))
            .and_then(|()| check(sys::cuDriverGetVersion(&mut version)))
            .and_then(|()| check(sys::cuDeviceGetCount(&mut count)))
    };
    started.map_err(|cause| format!("NVIDIA's driver did not start ({cause}); check `nvidia-smi`"))?;
    let driver = version as u32 / 1000;
    let version = format!("{driver}.{}", version % 1000 / 10);
    if driver < 12 {
        return Err(format!("NVIDIA's driver is for CUDA {version}; install one for CUDA 12 or later"));
    }
    // CUDA 13 dropped the devices before Turing, which CUDA 12's libraries serve on its driver too.
    let is_old = |position| capability(position).is_ok_and(|capability| capability < OLDEST_FOR_CUDA_13);
    let release = if (0..count).any(is_old) { 12 } else { driver };
    // The newer libraries still serve the other devices.
    let load = |release| Nvrtc::load(release).map(|nvrtc| (nvrtc, release));
    let loaded = load(release).or_else(|cause| load(driver).map_err(|_| cause));
    let (nvrtc, release) = loaded
        .map_err(|cause| format!("NVRTC is missing ({cause}); {}", Component::Nvrtc.advice(release)))?;
    let (cublas, cufft) = (Cublas::load(release), Cufft::load(release));
    let (mut extensions, mut missing) = (vec![format!("NVRTC {}", nvrtc.version)], Vec::new());
    for (library, failure) in
        [(Component::Cublas, cublas.as_ref().err()), (Component::Cufft, cufft.as_ref().err())]
    {
        let name = library.name();
        match failure {
            None => extensions.push(name.into()),
            Some(cause) => missing.push(format!(
                "{name} is missing ({cause}), so generated kernels do its work; {}",
                library.advice(release)
            )),
        }
    }

    let (mut devices, mut infos, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for position in 0..count {
        match inspect(position, infos.len(), &nvrtc) {
            Ok((device, target, mut info)) => {
                info.driver_version = Some(version.clone());
                info.extensions.clone_from(&extensions);
                devices.push((device, target));
                infos.push(info);
            }
            Err(cause) => failures.push(cause),
        }
    }
    if devices.is_empty() {
        let failure = failures.last().map_or("it lists none", String::as_str);
        return Err(format!("NVIDIA's driver has no usable device: {failure}"));
    }
    missing.extend(failures);
    let mut platform = info::platform_info(BackendKind::Cuda, "NVIDIA CUDA".into(), infos);
    platform.vendor = Some("NVIDIA".into());
    platform.version = Some(version);
    platform.extensions = extensions;
    platform.missing_libraries = missing;
    Ok(System { nvrtc, release, cublas, cufft, platform, devices })
}

/// As major × 10 + minor.
fn capability(position: c_int) -> Result<c_int, String> {
    let (mut device, mut major, mut minor) = (0, 0, 0);
    // SAFETY: each call fills the integer that it is given.
    unsafe {
        check(sys::cuDeviceGet(&mut device, position))?;
        check(sys::cuDeviceGetAttribute(&mut major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))?;
        check(sys::cuDeviceGetAttribute(&mut minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))?;
    }
    Ok(major * 10 + minor)
}

fn inspect(
    position: c_int,
    id: usize,
    nvrtc: &Nvrtc,
) -> Result<(sys::CUdevice, CompileTarget, DeviceInfo), String> {
    let (mut device, mut memory, mut name) = (0, 0, [0u8; 256]);
    // SAFETY: each call fills what it is given, the name up to the stated length.
    unsafe {
        check(sys::cuDeviceGet(&mut device, position))?;
        check(sys::cuDeviceTotalMem_v2(&mut memory, device))?;
        check(sys::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int, device))?;
    }
    let name = CStr::from_bytes_until_nul(&name).unwrap_or(c"unnamed").to_string_lossy().into_owned();
    let get = |attribute: CUdevice_attribute| {
        let mut value = 0;
        // SAFETY: it fills the integer that it is given.
        check(unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, device) }).map(|()| value as u32)
    };
    let capability = capability(position)?;
    let too_old =
        || format!("{name} is too old for NVRTC {}; {}", nvrtc.version, Component::Nvrtc.advice(12));
    let target = nvrtc.target(capability).ok_or_else(too_old)?;

    let mut info =
        info::device_info(info::device_id(BackendKind::Cuda, id), name, DeviceKind::Gpu, memory as u64);
    info.vendor = Some("NVIDIA".into());
    info.api_version = Some(format!("CUDA compute capability {}.{}", capability / 10, capability % 10));
    info.unified_memory = get(CU_DEVICE_ATTRIBUTE_INTEGRATED).ok().map(|integrated| integrated != 0);
    info.memory = Some(memory as u64);
    info.compute_units = Some(get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?);
    info.clock_mhz = get(CU_DEVICE_ATTRIBUTE_CLOCK_RATE).ok().map(|kilohertz| kilohertz / 1000);
    info.max_workgroup_size = Some(get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?);
    info.max_workgroup_dims = Some([
        get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
        get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
        get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
    ]);
    info.shared_memory = Some(get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?.into());
    info.placements.push(Placement::DevicePeer);
    Ok((device, target, info))
}

fn check(status: CUresult) -> Result<(), String> {
    if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(describe(status)) }
}
