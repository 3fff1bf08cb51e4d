//! Your own kernels, on fusor's arrays.
//!
//! A [`Kernel`] has named inputs, outputs and scalars, a body for each [`Dialect`] that it should
//! run on, and a closure for the CPU. fusor writes the signature, and orders the launch with the
//! lazy work around it.
//!
//! ```
//! use fusor::kernel::{Dialect, Kernel};
//! use fusor::prelude::*;
//!
//! let square = Kernel::builder("square")
//!     .input::<f32>("x")
//!     .output::<f32>("y")
//!     .scalar::<u32>("n")
//!     .source(Dialect::Wgsl, "let i = global_id.x; if i < n { y[i] = x[i] * x[i]; }")
//!     .source(Dialect::OpenCl, "uint i = get_global_id(0); if (i < n) y[i] = x[i] * x[i];")
//!     .source(Dialect::Cuda, "unsigned i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] = x[i] * x[i];")
//!     .host(|args| {
//!         let (x, y) = (args.input::<f32>("x")?, args.output::<f32>("y")?);
//!         y.iter_mut().zip(x).for_each(|(y, x)| *y = x * x);
//!         Ok(())
//!     })
//!     .build()?;
//!
//! let x = Array::arange(0_f32, 4.0, 1.0)?;
//! let call = square.call(&x.device()).input("x", &x).scalar("n", 4_u32).output("y", [4]).grid(1, 64);
//! // SAFETY: each body writes every element of `y` once, and stays below `n`.
//! let y = unsafe { call.run()? }.get::<f32>("y")?;
//! assert_eq!((y + 1.0).to_vec()?, [1.0, 2.0, 5.0, 10.0]);
//! # Ok::<(), Error>(())
//! ```
//!
//! # What a body sees
//!
//! Each array is a flat, row-major one under its name; a view is copied first. Each scalar is a
//! constant under its name.
//!
//! | | WGSL | OpenCL C 1.2 | CUDA C |
//! |---|---|---|---|
//! | position | `global_id`, `local_id`, `group_id`, `num_groups`, each a `vec3<u32>` | `get_global_id(0)` and its kin | `threadIdx`, `blockIdx` and their kin |
//! | `bool`, 8- and 16-bit types | packed into `u32` words | C's integer of that size | the same |
//! | `f16`, `bf16` | their bits, packed likewise | their bits, as `ushort` | their bits, as `unsigned short` |
//! | `i64`, `u64` | `i64`, `u64` | `long`, `ulong` | `long long`, `unsigned long long` |
//! | `Complex` | `vec2<f32>`, `vec2<f64>` | `float2`, `double2` | `float2`, `double2` |
//! | workgroup memory | `var<workgroup>` in the [header](KernelBuilder::header) | `__local` | `__shared__` |
//!
//! A device without [`native_int64`](crate::DeviceInfo::native_int64) refuses a kernel that takes an `i64` or `u64`.
//!
//! In OpenCL and CUDA, as in fusor's own kernels, `a * b + c` rounds twice: write `fma` for one rounding.

mod call;
mod host;

use std::fmt;
use std::sync::Arc;

use fusor_core::error;
use fusor_core::ir::{CustomBuffer, CustomKernel, HostClosure, RegisterType};

pub use self::call::{Call, Outputs};
pub use self::host::HostArgs;
use crate::{BackendKind, DType, Device, Element, Error, Result};

const OP: &str = "kernel";

type UserClosure = dyn Fn(&mut HostArgs<'_>) -> Result<()> + Send + Sync;

/// The language of one backend's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// WGSL, for wgpu.
    Wgsl,
    /// OpenCL C.
    OpenCl,
    /// CUDA C, with no headers.
    Cuda,
}

impl Dialect {
    /// `None` for the CPU.
    fn of(backend: BackendKind) -> Option<Self> {
        match backend {
            BackendKind::Wgpu => Some(Self::Wgsl),
            BackendKind::OpenCl => Some(Self::OpenCl),
            BackendKind::Cuda => Some(Self::Cuda),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ParameterRole {
    Input,
    Output,
    Scalar,
}

impl fmt::Display for ParameterRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug)]
struct Parameter {
    name: String,
    role: ParameterRole,
    dtype: DType,
}

/// A kernel's name and parameters.
#[derive(Clone, Debug)]
struct Signature {
    name: String,
    parameters: Vec<Parameter>,
}

impl Signature {
    fn invalid(&self, reason: impl fmt::Display) -> Error {
        error::invalid(OP, format_args!("`{}`: {reason}", self.name))
    }

    fn in_role(&self, role: ParameterRole) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(move |parameter| parameter.role == role)
    }

    /// The position of a parameter among those of its role, if it has that role and any `dtype` given.
    fn find(&self, name: &str, role: ParameterRole, dtype: Option<DType>) -> Result<usize> {
        let Some((position, parameter)) =
            self.in_role(role).enumerate().find(|(_, parameter)| parameter.name == name)
        else {
            let names: Vec<_> = self.in_role(role).map(|parameter| &parameter.name).collect();
            return Err(self.invalid(format_args!("there is no {role} {name:?}; its {role}s are {names:?}")));
        };
        match dtype.filter(|&dtype| dtype != parameter.dtype) {
            Some(wrong) => {
                Err(self.invalid(format_args!("the {role} {name:?} is {}, not {wrong}", parameter.dtype)))
            }
            None => Ok(position),
        }
    }

    fn check(&self) -> Result<()> {
        for (position, Parameter { name, role, dtype }) in self.parameters.iter().enumerate() {
            let is_identifier = name.starts_with(|first: char| first.is_ascii_alphabetic())
                && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
            let fault = if !is_identifier {
                "needs a name of ASCII letters, digits and `_` that starts with a letter"
            } else if name.starts_with("fusor_") {
                "starts with `fusor_`, which is kept for fusor's own names"
            } else if self.parameters[..position].iter().any(|earlier| earlier.name == *name) {
                "has the name of an earlier parameter"
            } else if *role == ParameterRole::Scalar && (dtype.size() < 4 || dtype.is_complex()) {
                "must be an i32, u32, i64, u64, f32 or f64"
            } else {
                continue;
            };
            return Err(self.invalid(format_args!("the {role} {name:?} {fault}")));
        }
        match self.parameters.iter().any(|parameter| parameter.role == ParameterRole::Output) {
            true => Ok(()),
            false => Err(self.invalid("it has no output; declare one with `output`")),
        }
    }

    fn with_source(&self, header: &str, body: &str) -> CustomKernel {
        let buffers = self.in_role(ParameterRole::Input).chain(self.in_role(ParameterRole::Output)).cloned();
        let scalars = self.in_role(ParameterRole::Scalar).cloned();
        let buffer = |Parameter { name, role, dtype }| CustomBuffer {
            name,
            dtype,
            written: role == ParameterRole::Output,
        };
        CustomKernel {
            name: self.name.clone(),
            buffers: buffers.map(buffer).collect(),
            scalars: scalars.map(|scalar| (scalar.name, RegisterType::carrying(scalar.dtype))).collect(),
            header: header.into(),
            body: body.into(),
        }
    }
}

/// A kernel for any of the backends that it has a body for. Cloning it is cheap.
///
/// It is compiled at its first run on each device, and cached like fusor's own. The
/// [module's page](self) has an example.
#[derive(Clone)]
pub struct Kernel {
    signature: Arc<Signature>,
    sources: Arc<[(Dialect, Arc<CustomKernel>)]>,
    /// The signature with no source, and the closure.
    host: Option<(Arc<CustomKernel>, HostClosure)>,
}

impl Kernel {
    /// Starts a kernel. Its name shows in errors and profiles.
    pub fn builder(name: impl Into<String>) -> KernelBuilder {
        let signature = Signature { name: name.into(), parameters: Vec::new() };
        KernelBuilder { signature, headers: Vec::new(), bodies: Vec::new(), host: None }
    }

    /// Starts a call on `device`, where every input must be.
    pub fn call(&self, device: &Device) -> Call {
        Call::new(self.clone(), device)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.signature.name).finish()
    }
}

/// A [`Kernel`] being declared. Mistakes show at [`build`](Self::build).
#[must_use]
pub struct KernelBuilder {
    signature: Signature,
    headers: Vec<(Dialect, String)>,
    bodies: Vec<(Dialect, String)>,
    host: Option<Box<UserClosure>>,
}

impl KernelBuilder {
    fn declare(mut self, name: String, role: ParameterRole, dtype: DType) -> Self {
        self.signature.parameters.push(Parameter { name, role, dtype });
        self
    }

    /// Declares an array that the kernel reads.
    pub fn input<T: Element>(self, name: impl Into<String>) -> Self {
        self.declare(name.into(), ParameterRole::Input, T::DTYPE)
    }

    /// Declares a new array that the kernel writes, and may read back.
    pub fn output<T: Element>(self, name: impl Into<String>) -> Self {
        self.declare(name.into(), ParameterRole::Output, T::DTYPE)
    }

    /// Declares a number that each call gives: an `i32`, `u32`, `i64`, `u64`, `f32` or `f64`.
    pub fn scalar<T: Element>(self, name: impl Into<String>) -> Self {
        self.declare(name.into(), ParameterRole::Scalar, T::DTYPE)
    }

    /// Sets the statements that each thread runs in `dialect`.
    pub fn source(mut self, dialect: Dialect, body: impl Into<String>) -> Self {
        self.bodies.retain(|(earlier, _)| *earlier != dialect);
        self.bodies.push((dialect, body.into()));
        self
    }

    /// Adds text that precedes the kernel's function in `dialect`: helper functions, constants, and
    /// WGSL's workgroup variables.
    pub fn header(mut self, dialect: Dialect, text: impl Into<String>) -> Self {
        self.headers.push((dialect, text.into()));
        self
    }

    /// Sets what runs on the CPU backend: once for the whole call, on the calling thread. An error
    /// that it returns is the call's.
    pub fn host(
        mut self,
        function: impl Fn(&mut HostArgs<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.host = Some(Box::new(function));
        self
    }

    /// Finishes the kernel. Nothing is compiled yet.
    ///
    /// # Errors
    /// If a parameter's name is not an identifier or is used twice, a scalar's type is not one of
    /// the six, there is no output, or there is neither a body nor a closure.
    pub fn build(self) -> Result<Kernel> {
        let Self { signature, headers, bodies, host } = self;
        signature.check()?;
        if bodies.is_empty() && host.is_none() {
            return Err(signature.invalid("it has nothing to run; give it a `source` or a `host` closure"));
        }
        let source = |(dialect, body): &(Dialect, String)| {
            let header: Vec<_> =
                headers.iter().filter(|(its, _)| its == dialect).map(|(_, text)| &**text).collect();
            (*dialect, Arc::new(signature.with_source(&header.join("\n"), body)))
        };
        let (sources, signature) = (bodies.iter().map(source).collect(), Arc::new(signature));
        let host = host.map(|closure| {
            let (bare, signature) = (Arc::new(signature.with_source("", "")), signature.clone());
            (bare, HostClosure(Arc::new(move |call| closure(&mut HostArgs { signature: &signature, call }))))
        });
        Ok(Kernel { signature, sources, host })
    }
}

impl fmt::Debug for KernelBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KernelBuilder").field(&self.signature.name).finish()
    }
}
