//! Listing, describing and finding devices.

use std::collections::HashMap;
use std::process::Command;

use fusor::opencl::{self, DeviceType};

use super::mock;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    listings_agree,
    find_opens_what_is_accepted,
    a_device_describes_itself,
    opencl_agrees_with_clinfo,
    opencl_lists_by_platform_and_type,
    an_opencl_property_has_one_type,
    a_broken_platform_hides_no_other,
    children_inherit_every_driver,
];

const CL_DEVICE_MAX_WORK_ITEM_SIZES: u32 = 0x1005;
const CL_DEVICE_ADDRESS_BITS: u32 = 0x100D;
const CL_DEVICE_GLOBAL_MEM_CACHE_SIZE: u32 = 0x101E;
const CL_DEVICE_PLATFORM: u32 = 0x1031;
const CL_DEVICE_OPENCL_C_VERSION: u32 = 0x103D;

fn listings_agree(cx: &Context) -> Outcome {
    let listed = devices();
    let by_platform: Vec<_> = platforms().into_iter().flat_map(|platform| platform.devices).collect();
    assert_eq!(by_platform, listed);
    ensure!(listed.contains(&cx.device().info()) && info().to_string().contains(&cx.device().info().name));
    let backend = cx.device().backend();
    ensure!(get_available_backends().contains(&backend));
    let ids: Vec<_> =
        listed.iter().filter(|device| device.backend == backend).map(|device| device.id).collect();
    assert_eq!(ids, Vec::from_iter(0..ids.len()));
    let error = check_error(Device::open(backend, ids.len()), &[&format!("{backend}:{}", ids.len())])?;
    ensure!(matches!(error, Error::DeviceNotFound { .. }), "{error:?}");
    Ok(())
}

fn find_opens_what_is_accepted(cx: &Context) -> Outcome {
    let own = cx.device().info();
    assert_eq!(Device::find(|device| *device == own)?, cx.device());
    let alike = |device: &DeviceInfo| (device.backend, device.kind) == (own.backend, own.kind);
    let found: Vec<_> = Device::find_all(alike)?.iter().map(Device::info).collect();
    assert_eq!(found, Vec::from_iter(devices().into_iter().filter(alike)));
    check_error(Device::find(|_| false), &[&own.name])?;
    ensure!(Device::find_all(|_| false)?.is_empty());
    ensure!(Device::auto_blocking().info().kind != DeviceKind::Software);
    Ok(())
}

fn a_device_describes_itself(cx: &Context) -> Outcome {
    let (device, info) = (cx.device(), cx.device().info());
    ensure!(!info.name.is_empty() && (info.kind == DeviceKind::Cpu) == device.is_cpu(), "{info:?}");
    ensure!(info.max_buffer_size >= 32 << 20 && info.compute_units != Some(0), "{info:?}");
    ensure!(info.placements.contains(&Placement::Device) == device.is_gpu(), "{info:?}");
    for &dtype in DType::ALL {
        ensure!(device.supports(dtype) == info.dtypes.contains(&dtype), "{dtype}");
    }
    if device.is_gpu() {
        let has_limits =
            info.max_workgroup_size.zip(info.max_workgroup_dims).zip(info.shared_memory).is_some();
        ensure!(has_limits && info.api_version.is_some() && info.driver_version.is_some(), "{info:?}");
    }
    Ok(())
}

fn require_opencl(cx: &Context) -> Outcome<DeviceInfo> {
    if cx.device().backend() == BackendKind::OpenCl { Ok(cx.device().info()) } else { skip("OpenCL's") }
}

/// The properties that `clinfo` prints for each device, with single spaces between words.
fn clinfo() -> Outcome<Vec<HashMap<String, String>>> {
    let Ok(output) = Command::new("clinfo").arg("--raw").output() else { return skip("no clinfo") };
    let (mut devices, mut platform) = (Vec::new(), String::new());
    for line in String::from_utf8_lossy(&output.stdout).lines().filter(|line| line.starts_with('[')) {
        let words: Vec<_> = line.split_whitespace().skip(1).collect();
        let Some((&name, value)) = words.split_first() else { continue };
        match name {
            "CL_PLATFORM_NAME" => platform = value.join(" "),
            "CL_DEVICE_NAME" => devices.push(HashMap::from([("CL_PLATFORM_NAME".into(), platform.clone())])),
            _ => {}
        }
        if let Some(device) = devices.last_mut() {
            device.entry(name.into()).or_insert(value.join(" "));
        }
    }
    Ok(devices)
}

fn opencl_agrees_with_clinfo(cx: &Context) -> Outcome {
    let (info, listed) = (require_opencl(cx)?, clinfo()?);
    assert_eq!(opencl::device_count(None, DeviceType::All)?, listed.len());
    fn words<T: ToString>(values: impl IntoIterator<Item = T>) -> String {
        let text = values.into_iter().map(|value| value.to_string() + " ").collect::<String>();
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }
    let ours = [
        ("CL_PLATFORM_NAME", words([super::platform_of(&cx.device())])),
        ("CL_DEVICE_NAME", words([&info.name])),
        ("CL_DEVICE_VENDOR", words(&info.vendor)),
        ("CL_DEVICE_VERSION", words(&info.api_version)),
        ("CL_DRIVER_VERSION", words(&info.driver_version)),
        ("CL_DEVICE_GLOBAL_MEM_SIZE", words(info.memory)),
        ("CL_DEVICE_MAX_MEM_ALLOC_SIZE", words([info.max_buffer_size])),
        (
            "CL_DEVICE_HOST_UNIFIED_MEMORY",
            words(info.unified_memory.map(|is| format!("CL_{is}").to_uppercase())),
        ),
        ("CL_DEVICE_MAX_COMPUTE_UNITS", words(info.compute_units)),
        ("CL_DEVICE_MAX_WORK_GROUP_SIZE", words(info.max_workgroup_size)),
        ("CL_DEVICE_MAX_WORK_ITEM_SIZES", words(info.max_workgroup_dims.into_iter().flatten())),
        ("CL_DEVICE_LOCAL_MEM_SIZE", words(info.shared_memory)),
        ("CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT", words(info.vector_width)),
        ("CL_DEVICE_EXTENSIONS", words(&info.extensions)),
        (
            "CL_DEVICE_OPENCL_C_VERSION",
            words([opencl::string_property(info.id, CL_DEVICE_OPENCL_C_VERSION)?]),
        ),
        ("CL_DEVICE_ADDRESS_BITS", words([opencl::integer_property(info.id, CL_DEVICE_ADDRESS_BITS)?])),
        (
            "CL_DEVICE_GLOBAL_MEM_CACHE_SIZE",
            words([opencl::long_property(info.id, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE)?]),
        ),
        (
            "CL_DEVICE_MAX_WORK_ITEM_SIZES",
            words(opencl::long_array_property(info.id, CL_DEVICE_MAX_WORK_ITEM_SIZES)?),
        ),
    ];
    let mut theirs = listed[info.id].clone();
    // It prints no size for a cache that is not there.
    if theirs["CL_DEVICE_GLOBAL_MEM_CACHE_TYPE"] == "CL_NONE" {
        theirs.insert("CL_DEVICE_GLOBAL_MEM_CACHE_SIZE".into(), "0".into());
    }
    for (name, value) in ours {
        assert_eq!(Some(&value), theirs.get(name), "{name}");
    }
    // A processor's clock changes from one reading to the next.
    let clock = theirs["CL_DEVICE_MAX_CLOCK_FREQUENCY"].parse().ok().filter(|&mhz| mhz > 0);
    let is_processor = theirs["CL_DEVICE_TYPE"].contains("CL_DEVICE_TYPE_CPU");
    ensure!(info.clock_mhz == clock || (is_processor && info.clock_mhz.is_some()), "{:?}", info.clock_mhz);
    assert_eq!(info.kind == DeviceKind::Software, is_processor);
    assert_eq!(info.dtypes.contains(&DType::F64), theirs["CL_DEVICE_EXTENSIONS"].contains("cl_khr_fp64"));
    Ok(())
}

fn opencl_lists_by_platform_and_type(cx: &Context) -> Outcome {
    require_opencl(cx)?;
    let platforms = opencl::platforms()?;
    for (position, platform) in platforms.iter().enumerate() {
        assert_eq!(opencl::devices(Some(position), DeviceType::All)?, platform.devices);
        // A device may have several types, of which the first here decides its kind.
        let mut earlier = Vec::new();
        for (device_type, kind) in [
            (DeviceType::Cpu, DeviceKind::Software),
            (DeviceType::Gpu, DeviceKind::Gpu),
            (DeviceType::Accelerator, DeviceKind::Accelerator),
        ] {
            let mut listed = opencl::devices(Some(position), device_type)?;
            assert_eq!(opencl::device_count(Some(position), device_type)?, listed.len(), "{device_type:?}");
            listed.retain(|device| !earlier.contains(device));
            let expected = platform.devices.iter().filter(|device| device.kind == kind);
            ensure!(listed.iter().eq(expected), "{device_type:?}: {listed:?}");
            earlier.extend(listed);
        }
    }
    let past = platforms.len();
    check_error(opencl::devices(Some(past), DeviceType::All), &[&format!("platform {past}")]).map(drop)
}

fn an_opencl_property_has_one_type(cx: &Context) -> Outcome {
    let id = require_opencl(cx)?.id;
    let read_every_way = |id, property| {
        [
            ("`string_property`", opencl::string_property(id, property).map(drop)),
            ("`integer_property`", opencl::integer_property(id, property).map(drop)),
            ("`long_property`", opencl::long_property(id, property).map(drop)),
            ("`long_array_property`", opencl::long_array_property(id, property).map(drop)),
        ]
    };
    let by_type = [
        CL_DEVICE_OPENCL_C_VERSION,
        CL_DEVICE_ADDRESS_BITS,
        CL_DEVICE_GLOBAL_MEM_CACHE_SIZE,
        CL_DEVICE_MAX_WORK_ITEM_SIZES,
    ];
    for (right, property) in by_type.into_iter().enumerate() {
        let reads = read_every_way(id, property);
        for (way, (_, result)) in reads.iter().cloned().enumerate() {
            if way == right { result? } else { drop(check_error(result, &[reads[right].0])?) }
        }
    }
    for (id, property, word) in
        [(id, CL_DEVICE_PLATFORM, "handle"), (id, 0x7777, "0x7777"), (999, 0x1000, "opencl:999")]
    {
        for (_, result) in read_every_way(id, property) {
            check_error(result, &[word])?;
        }
    }
    Ok(())
}

/// An OpenCL driver with three platforms: one has no device, one fails to list its devices, and the
/// device of the third answers nothing.
const BROKEN: &str = r#"
    #include <string.h>
    static void* table[200];
    static struct { void** table; } objects[4] = {{table}, {table}, {table}, {table}};
    static int platform_info(void* platform, unsigned name, size_t size, char* value, size_t* written) {
        const char* text = name == 0x0901 ? "OpenCL 1.2 broken" : name == 0x0904 ? "cl_khr_icd" : "Broken";
        if (value) strncpy(value, text, size);
        if (written) *written = strlen(text) + 1;
        return 0;
    }
    static int device_ids(void* platform, unsigned long type, unsigned size, void** list, unsigned* count) {
        if (platform != &objects[2]) return platform == &objects[0] ? -1 : -5;
        if (list) *list = &objects[3];
        if (count) *count = 1;
        return 0;
    }
    static int device_info() { return -5; }
    static int platform_ids(unsigned size, void** list, unsigned* count) {
        table[1] = platform_info, table[2] = device_ids, table[3] = device_info;
        for (int i = 0; list && i < size && i < 3; i++) list[i] = &objects[i];
        if (count) *count = 3;
        return 0;
    }
    void* clGetExtensionFunctionAddress(const char* name) {
        if (!strcmp(name, "clGetPlatformInfo")) return platform_info;
        return strcmp(name, "clIcdGetPlatformIDsKHR") ? 0 : platform_ids;
    }"#;

fn a_broken_platform_hides_no_other(cx: &Context) -> Outcome {
    const COUNT: &str = "FUSOR_CONFORMANCE_OPENCL_DEVICES";
    let sees_the_rest = || {
        let (platforms, count) = (opencl::platforms()?, std::env::var(COUNT)?.parse::<usize>()?);
        let broken: Vec<_> = platforms.iter().filter(|platform| platform.name == "Broken").collect();
        ensure!(broken.len() == 3 && broken.iter().all(|platform| platform.devices.is_empty()), "{broken:?}");
        assert_eq!(opencl::device_count(None, DeviceType::All)?, count);
        if count == 0 {
            return check_error(set_backend(BackendKind::OpenCl), &["Broken", "no usable device"]).map(drop);
        }
        set_backend(BackendKind::OpenCl)?;
        check_equal(&Array::from_vec(vec![1_u8, 2], [2])?, &[2], &[1, 2])
    };
    cx.in_new_processes(
        |start| {
            mock::require(cx)?;
            let Ok(count) = opencl::device_count(None, DeviceType::All) else { return skip("no OpenCL") };
            let temporary = tempfile::tempdir()?;
            let folder = temporary.path();
            let vendors = ("OCL_ICD_VENDORS", &*folder.to_string_lossy());
            std::fs::write(
                folder.join("absent.icd"),
                folder.join("absent.so").as_os_str().as_encoded_bytes(),
            )?;
            let broken = mock::library(folder, "broken.so", BROKEN)?;
            std::fs::write(folder.join("broken.icd"), broken.as_os_str().as_encoded_bytes())?;
            start(&[vendors, ("OCL_ICD_FILENAMES", ""), (COUNT, "0")])?;

            let installed = std::env::var_os("OCL_ICD_VENDORS").unwrap_or("/etc/OpenCL/vendors".into());
            for entry in std::fs::read_dir(installed).into_iter().flatten().flatten() {
                std::fs::copy(entry.path(), folder.join(entry.file_name()))?;
            }
            start(&[vendors, (COUNT, &count.to_string())])
        },
        sees_the_rest,
    )
}

/// Khronos's loader writes into the value of `OCL_ICD_FILENAMES`.
fn children_inherit_every_driver(cx: &Context) -> Outcome {
    const LOADER: &str = r#"
        #include <stdlib.h>
        #include <string.h>
        int clGetPlatformIDs() { strtok(getenv("OCL_ICD_FILENAMES"), ":"); return -1001; }"#;
    const DRIVERS: &str = "first.so:second.so";
    cx.in_new_processes(
        |start| {
            mock::require(cx)?;
            let folder = tempfile::tempdir()?;
            let loader = mock::library(folder.path(), "loader.so", LOADER)?;
            start(&[("OPENCL_DYLIB_PATH", &loader.to_string_lossy()), ("OCL_ICD_FILENAMES", DRIVERS)])
        },
        || {
            check_error(opencl::platforms(), &["opencl"])?;
            assert_eq!(std::env::var("OCL_ICD_FILENAMES")?, DRIVERS);
            Ok(())
        },
    )
}
