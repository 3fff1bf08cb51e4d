//! OpenCL's own view of its devices: by platform and type, and any property by its number.
//!
//! A platform is a position in [`platforms`], and a device is its [`DeviceInfo::id`]. Without the
//! `opencl` feature or a driver, every call gives `BackendUnavailable`.
//!
//! ```
//! use fusor::opencl::{self, DeviceType};
//!
//! const CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE: u32 = 0x101D;
//!
//! for device in opencl::devices(None, DeviceType::All).unwrap_or_default() {
//!     let line = opencl::integer_property(device.id, CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE)?;
//!     println!("{}: cache lines of {line} bytes", device.name);
//! }
//! # Ok::<(), fusor::Error>(())
//! ```

use fusor_core::error;
use fusor_core::ir::info::Property;

use crate::backends::REGISTRY;
use crate::{BackendKind, DeviceInfo, PlatformInfo, Result};

const CL_DEVICE_TYPE: u32 = 0x1000;

/// OpenCL's `CL_DEVICE_TYPE_*`. A driver may give a device several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceType {
    /// Any.
    All,
    /// The host's processor. fusor's kind for it is [`Software`](crate::DeviceKind::Software).
    Cpu,
    /// A graphics processor.
    Gpu,
    /// Other dedicated hardware.
    Accelerator,
}

/// The OpenCL platforms, those with no device included.
///
/// # Errors
/// `BackendUnavailable`, saying what to install.
pub fn platforms() -> Result<Vec<PlatformInfo>> {
    REGISTRY.platforms_of(BackendKind::OpenCl).map(<[_]>::to_vec)
}

/// The devices of one type, on one platform or on all.
///
/// # Errors
/// As for [`platforms`], and if there is no such platform.
pub fn devices(platform: Option<usize>, device_type: DeviceType) -> Result<Vec<DeviceInfo>> {
    let mut platforms = platforms()?;
    if let Some(position) = platform {
        if position >= platforms.len() {
            let reason = format_args!("there is no OpenCL platform {position} among {}", platforms.len());
            return Err(error::device_not_found(reason));
        }
        platforms = vec![platforms.swap_remove(position)];
    }
    let bits = match device_type {
        DeviceType::All => u64::MAX,
        DeviceType::Cpu => 1 << 1,
        DeviceType::Gpu => 1 << 2,
        DeviceType::Accelerator => 1 << 3,
    };
    let has_type =
        |device: &DeviceInfo| long_property(device.id, CL_DEVICE_TYPE).is_ok_and(|its| its & bits != 0);
    Ok(platforms.into_iter().flat_map(|platform| platform.devices).filter(has_type).collect())
}

/// How many [`devices`] there are.
///
/// # Errors
/// As for [`devices`].
pub fn device_count(platform: Option<usize>, device_type: DeviceType) -> Result<usize> {
    devices(platform, device_type).map(|devices| devices.len())
}

/// A property of type `char[]`, such as `CL_DEVICE_NAME`.
///
/// # Errors
/// If there is no such device or property, or the property is of another type.
pub fn string_property(device: usize, property: u32) -> Result<String> {
    read("string_property", device, property, |value| match value {
        Property::String(text) => Ok(text),
        other => Err(other),
    })
}

/// A property of type `cl_uint` or `cl_bool`, or an enumeration, such as `CL_DEVICE_ADDRESS_BITS`.
///
/// # Errors
/// As for [`string_property`].
pub fn integer_property(device: usize, property: u32) -> Result<u32> {
    read("integer_property", device, property, |value| match value {
        Property::Integer(number) => Ok(number),
        other => Err(other),
    })
}

/// A property of type `cl_ulong` or `size_t`, or a bit field, such as `CL_DEVICE_GLOBAL_MEM_SIZE`.
///
/// # Errors
/// As for [`string_property`].
pub fn long_property(device: usize, property: u32) -> Result<u64> {
    read("long_property", device, property, |value| match value {
        Property::Long(number) => Ok(number),
        other => Err(other),
    })
}

/// A property that is an array of whole numbers, such as `CL_DEVICE_MAX_WORK_ITEM_SIZES`.
///
/// # Errors
/// As for [`string_property`].
pub fn long_array_property(device: usize, property: u32) -> Result<Vec<u64>> {
    read("long_array_property", device, property, |value| match value {
        Property::Longs(numbers) => Ok(numbers),
        other => Err(other),
    })
}

fn read<T>(
    op: &'static str,
    device: usize,
    property: u32,
    pick: fn(Property) -> Result<T, Property>,
) -> Result<T> {
    pick(REGISTRY.property(BackendKind::OpenCl, device, property)?).map_err(|other| {
        let advice = match other {
            Property::String(_) => "a string; use `string_property`",
            Property::Integer(_) => "an integer; use `integer_property`",
            Property::Long(_) => "a long; use `long_property`",
            Property::Longs(_) => "an array of longs; use `long_array_property`",
            Property::Other => "a handle or a structure, which fusor does not read",
        };
        error::invalid(op, format_args!("property {property:#06x} of opencl:{device} is {advice}"))
    })
}
