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
//! Shapes broadcast and axes count as in NumPy, with the same results on every backend. Element types
//! never mix: convert with [`cast`](Array::cast). Methods return a [`Result`]; operators panic where
//! shapes do not broadcast. A loop needs no [`eval`](Array::eval). The repository's `docs/` folder has
//! a guide, the exact semantics, and a table from NumPy's names.
//!
//! # Where things are
//!
//! | To | Start at |
//! |---|---|
//! | Make arrays | [`Array::from_vec`], [`zeros`](Array::zeros), [`arange`](Array::arange), [`Rng`], [`io`] |
//! | Read them | [`to_vec`](Array::to_vec), [`item`](Array::item), `Display` |
//! | Compute on elements | [operators](Array#operators), [`exp`](Array::exp), [`gt`](Array::gt), [`select`](Array::select) |
//! | Reduce | [`sum`](Array::sum), [`argmax`](Array::argmax), [`var`](Array::var), [`Keep`] |
//! | Summarise | [`median`](Array::median), [`histogram`](Array::histogram), [`softmax`](Array::softmax) |
//! | Rearrange | [`reshape`](Array::reshape), [`s!`], [`roll`](Array::roll), [`pad`](Array::pad), [`concat()`] |
//! | Index and write | [`take`](Array::take), [`extract`](Array::extract), [`assign`](Array::assign), [`scatter_add`](Array::scatter_add) |
//! | Scan, sort and search | [`cumsum`](Array::cumsum), [`sort`](Array::sort), [`searchsorted`](Array::searchsorted) |
//! | Multiply and transform | [`matmul`](Array::matmul), [`fft`], [`linalg`], [`signal`] |
//! | Filter signals and images | [`signal`], [`ndimage`], [`special`] |
//! | Compile a loop or a function | [`iterate`], [`scan`], [`while_loop`], [`jit`], [`tree`] |
//! | Differentiate, or map over a batch | [`grad`], [`jvp`], [`vjp`], [`jacobian`], [`checkpoint`], [`custom_jvp`], [`vmap`] |
//! | Write generic code | [`Element`], [`Number`], [`Integer`], [`Float`], [`DynArray`] |
//! | Choose a device | [`set_backend`], [`Device`], [`to_device`](Array::to_device), [`info`] |
//! | See what runs | [`explain`](Array::explain), [`Device::profile`], [`Device::stats`] |
//! | Run your own kernel | [`kernel`] |
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `wgpu`, `opencl`, `cuda` | yes | That backend. Its driver loads at run time, and may be absent. |
//! | `linalg` | yes | The factorisations and solvers of [`linalg`], and faster matrix products on the CPU. |
//! | `dlpack` | no | The module `dlpack`, which exchanges arrays on the CPU and CUDA through dlpark 0.10. |
//! | `ndarray` | no | `from_ndarray`, `as_ndarray`, `to_ndarray` and `TryFrom`, for ndarray 0.17. |
//! | `image` | no | `from_image` and `to_image`, for image 0.25. |
//! | `serde` | no | `Serialize` and `Deserialize` for [`Array`], [`DynArray`] and [`Rng`]. |
//! | `mpi` | no | `dist::World::mpi`. It links the system's MPI, and needs libclang to build. |

#[macro_use]
mod wrappers;

mod args;
mod array;
mod backends;
mod compiled;
mod derivatives;
mod device;
mod display;
pub mod dist;
#[cfg(feature = "dlpack")]
pub mod dlpack;
mod dyn_array;
mod element;
mod elementwise;
pub mod fft;
mod index;
mod interop;
pub mod io;
mod join;
pub mod kernel;
pub mod linalg;
mod make;
mod matmul;
pub mod ndimage;
pub mod nn;
mod numerics;
pub mod opencl;
mod order;
mod random;
mod read;
mod reduce;
pub mod signal;
mod slice;
mod slice_mut;
pub mod sparse;
pub mod special;
mod statistics;
pub mod tree;
#[doc(hidden)]
pub mod untyped;
mod update;
mod view;

pub use args::{Axes, Int, Ints, Keep, Shape};
pub use array::Array;
pub use backends::{
    devices, get_active_backend, get_active_device, get_available_backends, get_backend_count, info,
    platforms, set_backend, set_device, with_device,
};
pub use compiled::{iterate, iterate_with, jit, scan, scan_with, while_loop, while_loop_with};
pub use derivatives::{
    Pullback, checkpoint, custom_jvp, custom_vjp, grad, hessian, jacobian, jvp, set_check_finite,
    value_and_grad, vjp, vmap,
};
pub use device::Device;
pub use dyn_array::{AnyArray, DynArray};
pub use element::{Bitwise, Element, Float, Inexact, Integer, Number, Real};
pub use elementwise::{Factor, Operand};
pub use fusor_core::ir::Placement;
pub use fusor_core::ir::info::{BackendKind, DeviceId, DeviceInfo, DeviceKind, PlatformInfo};
pub use fusor_core::runtime::Stats;
pub use fusor_core::runtime::profile::{KernelProfile, Profile};
pub use fusor_core::{DType, Error, Result};
pub use fusor_cpu::{set_threads, threads};
pub use fusor_derive::Tree;
pub use fusor_ops::{Boundary, Indexing, OutOfRange, Side};
#[cfg(feature = "wgpu")]
pub use fusor_wgpu::wgpu;
pub use half::{self, bf16, f16};
#[cfg(feature = "wgpu")]
pub use interop::WgpuBuffer;
pub use join::{Sections, concat, stack};
pub use make::meshgrid;
pub use num_complex::{self, Complex};
#[cfg(feature = "linalg")]
pub use numerics::polyfit;
pub use numerics::polyval;
pub use random::{Replace, Rng};
pub use slice::{Ellipsis, NewAxis, SliceItem, SliceRange};
pub use slice_mut::SliceMut;
pub use statistics::{Bins, histogram2d, histogram2d_weighted};
pub use tree::Tree;

/// What most programs need. Nothing is ever added to it, so a glob import of it stays unambiguous.
pub mod prelude {
    pub use crate::{
        AnyArray, Array, BackendKind, Boundary, Complex, DType, Device, DeviceInfo, DeviceKind, DynArray,
        Element, Error, Keep, NewAxis, Placement, PlatformInfo, Result, Rng, Stats, bf16, concat, devices,
        f16, get_active_backend, get_active_device, get_available_backends, get_backend_count, info,
        platforms, s, set_backend, set_device, stack, with_device,
    };
}
