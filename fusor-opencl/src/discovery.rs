//! Finds the platforms and devices, and describes them.

use std::ffi::{CStr, c_char};

use fusor_core::ir::info::{BackendKind, DeviceInfo, DeviceKind, PlatformInfo};
use fusor_core::ir::{Placement, info};
use fusor_core::{DType, Result, error};
use fusor_gpu::exit;
use once_cell::sync::{Lazy, OnceCell};
use opencl3::device::{
    CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT,
    CL_FP_DENORM, CL_FP_INF_NAN, CL_FP_ROUND_TO_NEAREST, Device,
};
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, ClError, DLOPEN_RUNTIME_LOAD_FAILED};

use crate::handle::Context;

const INSTALL: &str = "install your GPU's OpenCL driver, or PoCL to run on the processor \
                       (Debian and Ubuntu: pocl-opencl-icd)";

/// A platform with its usable devices.
pub(crate) struct Platform {
    pub info: PlatformInfo,
    /// One for each of `info.devices`.
    pub devices: Vec<Device>,
    /// The context that makes those devices peers, once one is open.
    pub context: OnceCell<Option<Context>>,
}

/// The platforms, found once.
pub(crate) fn platforms() -> Result<&'static [Platform]> {
    static PLATFORMS: Lazy<Result<Vec<Platform>>> =
        Lazy::new(|| exit::discovering(BackendKind::OpenCl, discover));
    PLATFORMS.as_deref().map_err(Clone::clone)
}

/// The device numbered `id`, and its platform.
pub(crate) fn find(id: usize) -> Result<(&'static Platform, Device)> {
    let mut devices =
        platforms()?.iter().flat_map(|platform| platform.devices.iter().map(move |&d| (platform, d)));
    devices.nth(id).ok_or_else(|| error::device_not_found(format_args!("opencl:{id}; see `devices()`")))
}

fn discover() -> Result<Vec<Platform>, String> {
    let found = keeping_the_environment(opencl3::platform::get_platforms).map_err(|cause| match cause.0 {
        DLOPEN_RUNTIME_LOAD_FAILED => {
            format!("the OpenCL loader was not found (Debian and Ubuntu: ocl-icd-libopencl1); also {INSTALL}")
        }
        CL_PLATFORM_NOT_FOUND_KHR => format!("there is no OpenCL platform; {INSTALL}"),
        _ => format!("listing the platforms gave {cause}; {INSTALL}"),
    })?;
    let mut platforms = Vec::new();
    let mut count = 0;
    for platform in found {
        let (mut devices, mut infos) = (Vec::new(), Vec::new());
        // A platform or device that fails to answer is passed over, so that it hides no other.
        for device in
            platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default().into_iter().map(Device::new)
        {
            if let Ok(Some(info)) = describe(device, count) {
                devices.push(device);
                infos.push(info);
                count += 1;
            }
        }
        let name = text(platform.name()).unwrap_or_else(|| "unnamed".into());
        let mut info = info::platform_info(BackendKind::OpenCl, name, infos);
        info.vendor = text(platform.vendor());
        info.version = text(platform.version());
        info.extensions = words(platform.extensions());
        platforms.push(Platform { info, devices, context: OnceCell::new() });
    }
    Ok(platforms)
}

/// Khronos's loader cuts `OCL_ICD_FILENAMES` into its paths in place as it starts, which would hide
/// every driver but the first from the program's child processes. This puts the separators back.
fn keeping_the_environment<R>(start_loader: impl FnOnce() -> R) -> R {
    unsafe extern "C" {
        fn getenv(name: *const c_char) -> *mut c_char;
    }
    // SAFETY: the name is terminated. As for the loader itself, no thread may be changing the environment.
    let value = unsafe { getenv(c"OCL_ICD_FILENAMES".as_ptr()) };
    // SAFETY: a variable's value is terminated.
    let original = (!value.is_null()).then(|| unsafe { CStr::from_ptr(value) }.to_owned());
    let result = start_loader();
    for (position, &byte) in original.iter().flat_map(|original| original.as_bytes()).enumerate() {
        // SAFETY: the position is within the value, and is written only if the loader has written it.
        unsafe {
            if *value.add(position) == 0 {
                *value.add(position) = byte as c_char;
            }
        }
    }
    result
}

/// `None` for a device that cannot run generated kernels.
fn describe(device: Device, id: usize) -> Result<Option<DeviceInfo>, ClError> {
    let version = device.version()?;
    let too_old = version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1");
    if too_old || !device.available()? || !device.compiler_available()? {
        return Ok(None);
    }
    let kind = match device.dev_type()? {
        bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Software,
        bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
        _ => DeviceKind::Accelerator,
    };
    let id = info::device_id(BackendKind::OpenCl, id);
    let mut info = info::device_info(id, device.name()?.trim().into(), kind, device.max_mem_alloc_size()?);
    info.vendor = text(device.vendor());
    info.driver_version = text(device.driver_version());
    info.api_version = text(Ok(version));
    info.unified_memory = device.host_unified_memory().ok();
    info.memory = device.global_mem_size().ok();
    info.compute_units = device.max_compute_units().ok();
    info.clock_mhz = device.max_clock_frequency().ok().filter(|&clock| clock > 0);
    let narrow = |size: usize| u32::try_from(size).unwrap_or(u32::MAX);
    info.max_workgroup_size = Some(narrow(device.max_work_group_size()?));
    info.max_workgroup_dims = device.max_work_item_sizes()?.first_chunk().map(|sizes| sizes.map(narrow));
    info.shared_memory = Some(device.local_mem_size()?);
    info.vector_width = device.max_preferred_vector_width_float().ok();
    let exact = CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    info.ieee = device.single_fp_config()? & exact == exact && !fusor_gpu::is_maths_in_doubt();
    info.extensions = words(device.extensions());
    let has = |extension: &str| info.extensions.iter().any(|name| name == extension);
    let (f64, int64) = (has("cl_khr_fp64"), device.profile()? == "FULL_PROFILE" || has("cles_khr_int64"));
    info.dtypes.retain(|dtype| (f64 && int64) || !matches!(dtype, DType::F64 | DType::Complex128));
    info.native_int64 = int64;
    info.placements.push(Placement::DevicePeer);
    Ok(Some(info))
}

fn text(answer: Result<String, ClError>) -> Option<String> {
    answer.ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn words(answer: Result<String, ClError>) -> Vec<String> {
    answer.unwrap_or_default().split_whitespace().map(String::from).collect()
}
