//! Lazy, fused arrays on the CPU, wgpu, OpenCL and CUDA, picked at run time.
//!
//! Operations on an [`Array`] are recorded, not run. Reading a result fuses what was recorded into
//! as few kernels as possible, and runs them on the array's [`Device`].
//!
//! ```
//! use fusor::prelude::*;
//!
//! fn softmax(x: &Array<f32>) -> Result<Array<f32>> {
//!     let e = (x - x.max(Keep(-1))?).exp();
//!     Ok(&e / e.sum(Keep(-1))?)
//! }
//!
//! let x = Rng::new(7).normal::<f32>([64, 128])?;
//! let y = softmax(&x)?; // recorded, not yet run
//! let total: f32 = y.sum(..)?.item()?; // fused, run, read
//! assert!((total - 64.0).abs() < 1e-3);
//! # Ok::<(), Error>(())
//! ```
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `wgpu`, `opencl`, `cuda` | yes | That backend. Its driver loads at run time, and may be absent. |
//! | `linalg` | yes | The factorisations and solvers of [`linalg`], and faster matrix products on the CPU. |

mod args;
mod array;
mod backends;
mod bounds;
mod device;
mod display;
mod dyn_array;
mod element;
mod elementwise;
pub mod fft;
mod index;
#[cfg(feature = "io")]
pub mod io;
mod join;
pub mod kernel;
pub mod linalg;
mod make;
mod matmul;
pub mod opencl;
mod order;
mod random;
mod read;
mod reduce;
pub mod signal;
mod slice;
mod statistics;
mod view;

pub use args::{Axes, Int, Ints, Keep, Shape};
pub use array::Array;
pub use backends::{
    devices, get_active_backend, get_active_device, get_available_backends, get_backend_count, info,
    platforms, set_backend, set_device, with_device,
};
pub use device::Device;
pub use dyn_array::{AnyArray, DynArray};
pub use element::{Bitwise, Element, Float, Inexact, Integer, Number};
pub use elementwise::Operand;
pub use fusor_core::device::Stats;
pub use fusor_core::info::{BackendKind, DeviceId, DeviceInfo, DeviceKind, PlatformInfo};
pub use fusor_core::placement::Placement;
pub use fusor_core::profile::{KernelProfile, Profile};
pub use fusor_core::{DType, Error, Result};
pub use fusor_cpu::{set_threads, threads};
pub use half::{self, bf16, f16};
pub use index::OutOfRange;
pub use join::{Boundary, Sections, concat, stack};
pub use make::{Indexing, meshgrid};
pub use num_complex::{self, Complex};
pub use order::Side;
pub use random::Rng;
pub use slice::{NewAxis, SliceItem, SliceRange};
pub use statistics::Bins;

/// What most programs need. Nothing is ever added to it, so a glob import of it stays unambiguous.
pub mod prelude {
    pub use crate::{
        AnyArray, Array, BackendKind, Boundary, Complex, DType, Device, DeviceInfo, DeviceKind, DynArray,
        Element, Error, Keep, NewAxis, Placement, PlatformInfo, Result, Rng, Stats, bf16, concat, devices,
        f16, get_active_backend, get_active_device, get_available_backends, get_backend_count, info,
        platforms, s, set_backend, set_device, stack, with_device,
    };
}
