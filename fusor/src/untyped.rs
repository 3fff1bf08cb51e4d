//! The way between the public types and the layers beneath, for the Python package. It is not public API.

use fusor_core::runtime;
#[cfg(all(feature = "cuda", not(target_family = "wasm")))]
pub use fusor_cuda::set_package_folders;
use fusor_ops::Tensor;

#[cfg(feature = "dlpack")]
pub use crate::dlpack::import::{borrowed, copied};
pub use crate::io::sparse::{market, scipy};
use crate::{Device, DynArray};

pub fn array(tensor: Tensor) -> DynArray {
    DynArray::new(tensor)
}

pub fn tensor(array: DynArray) -> Tensor {
    array.tensor
}

pub fn device(inner: runtime::Device) -> Device {
    Device(inner)
}

pub fn inner(device: &Device) -> runtime::Device {
    device.0
}
