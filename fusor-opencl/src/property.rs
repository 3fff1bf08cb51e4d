//! Reads any property of a device, by its `CL_DEVICE_*` number.

use cl3::device::*;
use cl3::info_type::InfoType;
use fusor_core::ir::info::{BackendKind, Property, device_id};
use fusor_core::{Result, error};
use fusor_gpu::exit;
use opencl3::error_codes::ClError;

use crate::discovery;

/// The property numbered `name` of the device numbered `id`.
pub(crate) fn property(id: usize, name: u32) -> Result<Property> {
    let (_, device) = discovery::find(id)?;
    let _permit =
        exit::permit().ok_or_else(|| error::device_lost(device_id(BackendKind::OpenCl, id), exit::REASON))?;
    let value = get_device_info(device.id(), name).map_err(|code| {
        error::invalid("property", format_args!("opencl:{id} has no property {name:#06x}: {}", ClError(code)))
    })?;
    Ok(match value {
        InfoType::Uint(value) => Property::Integer(value),
        InfoType::Ulong(value) => Property::Long(value),
        InfoType::Size(value) => Property::Long(value as u64),
        InfoType::VecUshort(values) => Property::Longs(values.into_iter().map(u64::from).collect()),
        InfoType::VecUlong(values) => Property::Longs(values),
        InfoType::VecSize(values) => Property::Longs(values.into_iter().map(|value| value as u64).collect()),
        InfoType::VecIntPtr(values) => {
            Property::Longs(values.into_iter().map(|value| value as u64).collect())
        }
        InfoType::VecUchar(bytes) => untyped(name, &bytes),
        _ => Property::Other,
    })
}

/// cl3 gives bytes for strings and for properties that it does not know, whose size tells their type.
fn untyped(name: u32, bytes: &[u8]) -> Property {
    const STRINGS: [u32; 10] = [
        CL_DEVICE_NAME,
        CL_DEVICE_VENDOR,
        CL_DRIVER_VERSION,
        CL_DEVICE_PROFILE,
        CL_DEVICE_VERSION,
        CL_DEVICE_EXTENSIONS,
        CL_DEVICE_OPENCL_C_VERSION,
        CL_DEVICE_BUILT_IN_KERNELS,
        CL_DEVICE_IL_VERSION,
        CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED,
    ];
    let text = bytes.strip_suffix(&[0]).unwrap_or(bytes);
    let readable = text.len() < bytes.len() && text.iter().all(|byte| (b' '..=b'~').contains(byte));
    if readable || STRINGS.contains(&name) {
        return Property::String(String::from_utf8_lossy(text).into());
    }
    match (bytes.try_into(), bytes.try_into()) {
        (Ok(integer), _) => Property::Integer(u32::from_ne_bytes(integer)),
        (_, Ok(long)) => Property::Long(u64::from_ne_bytes(long)),
        _ => Property::Other,
    }
}
