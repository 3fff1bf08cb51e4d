//! Users' own kernels, as an executor takes them.

use crate::dtype::{DType, Ty};

/// The shape of a launch. No extent is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    /// Workgroups along each axis.
    pub groups: [u32; 3],
    /// Threads of a workgroup along each axis.
    pub threads: [u32; 3],
}

/// An array that a user's kernel takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CustomBuffer {
    /// An identifier.
    pub name: String,
    /// Its elements.
    pub dtype: DType,
    /// Whether it is an output.
    pub written: bool,
}

/// A user's kernel in one device's dialect. The executor writes the signature round it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CustomKernel {
    /// For messages and reports.
    pub name: String,
    /// In the order that a launch binds them.
    pub buffers: Vec<CustomBuffer>,
    /// Identifiers and types, in the order of a launch's scalars. No type is `Bool`.
    pub scalars: Vec<(String, Ty)>,
    /// Declarations that precede the function.
    pub header: String,
    /// The function's statements.
    pub body: String,
}
