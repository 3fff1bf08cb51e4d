//! The order between fusor's work on a tensor and another library's.

use std::ffi::c_void;

use fusor_core::runtime;
use fusor_core::runtime::wait;

#[cfg(feature = "cuda")]
use super::cuda;
use crate::{Device, Result};

/// The CUDA stream on which the other library uses a tensor. It means nothing on the CPU.
///
/// An export makes that stream wait for fusor's, and an import makes fusor's wait for that one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Any,
    Unordered,
    Handle(usize),
}

impl Stream {
    /// Any streams at all. The host waits: in an export for fusor's work, and in an import for all the device's.
    pub const ANY: Self = Self(Kind::Any);
    /// Nothing waits. Use it when the other library works on [fusor's stream](Self::of), or has ordered the two itself.
    pub const UNORDERED: Self = Self(Kind::Unordered);
    /// CUDA's legacy default stream.
    pub const LEGACY: Self = Self(Kind::Handle(1));
    /// The default stream of the calling thread.
    pub const PER_THREAD: Self = Self(Kind::Handle(2));

    /// A `CUstream` or `cudaStream_t`. Null is the legacy default stream.
    ///
    /// # Safety
    /// Whenever the result is used, it must be a live stream of the primary context of the tensor's device.
    pub unsafe fn from_raw(handle: *mut c_void) -> Self {
        if handle.is_null() { Self::LEGACY } else { Self(Kind::Handle(handle.expose_provenance())) }
    }

    /// Its `CUstream`, if it is one stream.
    pub fn as_raw(self) -> Option<*mut c_void> {
        let Kind::Handle(handle) = self.0 else { return None };
        Some(std::ptr::with_exposed_provenance_mut(handle))
    }

    /// The stream that fusor computes on, if `device` is CUDA's. It lives as long as the process.
    ///
    /// # Errors
    /// If the device has failed.
    pub fn of(device: &Device) -> Result<Option<Self>> {
        match device.backend() {
            #[cfg(feature = "cuda")]
            crate::BackendKind::Cuda => Ok(Some(Self(Kind::Handle(cuda::stream(device.0)?)))),
            _ => Ok(None),
        }
    }

    /// Has its later work see all that fusor has started on `device`.
    pub(super) fn follow(self, device: runtime::Device) -> Result<()> {
        match self.0 {
            Kind::Unordered if !device.is_cpu() => Ok(()),
            #[cfg(feature = "cuda")]
            // SAFETY: fusor's stream is never destroyed, and whoever made this one vouches for it.
            Kind::Handle(other) if !device.is_cpu() => unsafe {
                cuda::order(device, cuda::stream(device)?, other)
            },
            _ => wait::midway(device.executor().synchronise()),
        }
    }

    /// Has fusor's later work on a CUDA `device` see all that has been started on it.
    #[cfg(feature = "cuda")]
    pub(super) fn precede(self, device: runtime::Device) -> Result<()> {
        match self.0 {
            Kind::Any => cuda::finish_all(device),
            Kind::Unordered => Ok(()),
            // SAFETY: as in `follow`.
            Kind::Handle(other) => unsafe { cuda::order(device, other, cuda::stream(device)?) },
        }
    }
}
