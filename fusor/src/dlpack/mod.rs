//! Arrays to and from other libraries through DLPack, on the CPU and CUDA. Needs the feature `dlpack`.
//!
//! fusor reads an operand when it evaluates, which may be long after the operation was recorded. So [`export`] and
//! [`import`] copy, on the device, and a later write by the other library changes no result. [`export_shared`] and
//! [`import_shared`] do not.
//!
//! ```
//! use fusor::dlpack::{self, Stream, Versioned};
//! # use fusor::prelude::*;
//!
//! let a = Device::cpu().arange(0, 6, 1)?.reshape([2, 3])?;
//! let tensor: Versioned = dlpack::export(&a.t(), &a.device(), Stream::ANY)?;
//! let b = dlpack::import(tensor, Stream::ANY)?.typed::<i32>()?;
//! assert_eq!(b.to_vec()?, [0, 3, 1, 4, 2, 5]);
//! # Ok::<(), Error>(())
//! ```
//!
//! The tensors are [`dlpark`]'s, whose `from_raw` and `into_raw` pass them to and from C.

mod export;
pub(crate) mod import;
mod stream;

pub use dlpark;
use dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned,
};
use fusor_core::error;
#[cfg(feature = "cuda")]
use fusor_cuda::exchange as cuda;
use fusor_ops::is_signed;

pub use self::export::{export, export_shared};
pub use self::import::{import, import_shared};
pub use self::stream::Stream;
use crate::{BackendKind, DType, Device, Result};

/// A tensor of DLPack 1.
pub type Versioned = dlpark::Managed<DLManagedTensorVersioned>;
/// A tensor of the versions before, which have no flags.
pub type Legacy = dlpark::Managed<DLManagedTensor>;

/// DLPack's name for a device.
///
/// # Errors
/// If CUDA has failed.
pub fn dl_device(device: &Device) -> Result<DLDevice> {
    let (device_type, device_id) = match device.backend() {
        #[cfg(feature = "cuda")]
        BackendKind::Cuda => (DLDeviceType::CUDA, cuda::ordinal(device.id())?),
        BackendKind::OpenCl => (DLDeviceType::OPENCL, device.id() as i32),
        BackendKind::Wgpu => (DLDeviceType::WEBGPU, device.id() as i32),
        _ => (DLDeviceType::CPU, 0),
    };
    Ok(DLDevice { device_type, device_id })
}

/// The device that reads the memory which DLPack names so. Pinned memory is the CPU's, and managed memory is CUDA's.
///
/// # Errors
/// Unless it is the CPU, or a CUDA device that opens.
pub fn device(named: DLDevice) -> Result<Device> {
    match named.device_type {
        DLDeviceType::CPU | DLDeviceType::CUDAHOST => Ok(Device::cpu()),
        #[cfg(feature = "cuda")]
        DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => {
            Device::open(BackendKind::Cuda, cuda::id(named.device_id)?)
        }
        #[cfg(not(feature = "cuda"))]
        DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => Device::open(BackendKind::Cuda, 0),
        DLDeviceType(other) => Err(unreachable_memory(format_args!("DLPack's device type {other}"))),
    }
}

fn unreachable_memory(place: impl std::fmt::Display) -> crate::Error {
    let reason =
        format_args!("fusor exchanges memory on the CPU and CUDA, not on {place}; go through the CPU");
    error::invalid("dlpack", reason)
}

fn data_type(dtype: DType) -> DLDataType {
    let code = match dtype {
        DType::Bool => DLDataTypeCode::BOOL,
        DType::BF16 => DLDataTypeCode::BFLOAT,
        _ if dtype.is_complex() => DLDataTypeCode::COMPLEX,
        _ if !dtype.is_integer() => DLDataTypeCode::FLOAT,
        _ if is_signed(dtype) => DLDataTypeCode::INT,
        _ => DLDataTypeCode::UINT,
    };
    DLDataType { code, bits: 8 * dtype.size() as u8, lanes: 1 }
}
