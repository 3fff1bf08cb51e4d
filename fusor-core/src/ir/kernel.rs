//! Users' own kernels, as an operation of a function.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::error::Result;
use super::{DType, Reading, RegisterType};

/// The shape of a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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
    /// The inputs and then the outputs, which is the order that a launch binds them in.
    pub buffers: Vec<CustomBuffer>,
    /// Identifiers and types, in the order of a launch's scalars. No type is `Bool`.
    pub scalars: Vec<(String, RegisterType)>,
    /// Declarations that precede the function.
    pub header: String,
    /// The function's statements.
    pub body: String,
}

/// The arrays and scalars of one call of a user's closure, each in the order of the kernel's.
#[allow(missing_docs)]
pub struct HostCall<'a> {
    /// Of the inputs and then the outputs.
    pub shapes: Vec<&'a [usize]>,
    pub inputs: Vec<&'a [u8]>,
    pub outputs: Vec<Option<&'a mut [u8]>>,
    pub scalars: &'a [u64],
}

/// What the CPU runs for a user's kernel.
pub type HostFunction = dyn Fn(HostCall<'_>) -> Result<()> + Send + Sync;

/// A [`HostFunction`] that is compared by its address. What is prepared from it keeps a `Weak`, so
/// that a cached plan neither holds the closure's captures nor lets another take the address.
#[derive(Clone)]
pub struct HostClosure(pub Arc<HostFunction>);

impl PartialEq for HostClosure {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for HostClosure {}

impl Hash for HostClosure {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).addr().hash(state);
    }
}

impl std::fmt::Debug for HostClosure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("closure")
    }
}

/// A call of a user's kernel. Its operands are the inputs, the scalars, and what the outputs start as.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KernelCall {
    /// For the CPU it has no header or body.
    pub kernel: Arc<CustomKernel>,
    /// For a GPU. With no workgroup, the kernel is compiled but not launched.
    pub grid: Grid,
    /// For the CPU.
    pub closure: Option<HostClosure>,
    /// The outputs that start as a copy of an operand.
    pub started: Vec<usize>,
}

impl KernelCall {
    /// How many of the kernel's buffers it only reads.
    pub fn inputs(&self) -> usize {
        self.kernel.buffers.iter().filter(|buffer| !buffer.written).count()
    }

    pub(super) fn reading(&self, operand: usize) -> Reading {
        match operand.checked_sub(self.inputs()).map(|rest| rest.checked_sub(self.kernel.scalars.len())) {
            None => Reading::Dense,
            Some(None) => Reading::Argument,
            Some(Some(start)) => Reading::Base(self.started[start]),
        }
    }
}
