//! The arguments of a kernel's closure on the CPU.

use std::{fmt, slice};

use fusor_core::ir::HostCall;

use super::{ParameterRole, Signature};
use crate::{Element, Result};

/// What the closure of [`KernelBuilder::host`](super::KernelBuilder::host) is given: each array as
/// a row-major slice.
pub struct HostArgs<'a> {
    pub(super) signature: &'a Signature,
    pub(super) call: HostCall<'a>,
}

impl<'a> HostArgs<'a> {
    /// The elements of an input.
    ///
    /// # Errors
    /// If there is no such input, or its elements are not `T`.
    pub fn input<T: Element>(&self, name: &str) -> Result<&'a [T]> {
        let bytes = self.call.inputs[self.signature.find(name, ParameterRole::Input, Some(T::DTYPE))?];
        let raw: &[T::Raw] = bytemuck::cast_slice(bytes);
        // SAFETY: `T` has the layout of its raw type, and an array holds only valid elements.
        Ok(unsafe { slice::from_raw_parts(raw.as_ptr().cast(), raw.len()) })
    }

    /// The elements of an output. They can be taken once, and kept while others are taken.
    ///
    /// # Errors
    /// If there is no such output, its elements are not `T`, or it has been taken already.
    pub fn output<T: Element>(&mut self, name: &str) -> Result<&'a mut [T]> {
        let bytes =
            self.call.outputs[self.signature.find(name, ParameterRole::Output, Some(T::DTYPE))?].take();
        let taken = || self.signature.invalid(format_args!("the output {name:?} is taken twice"));
        let raw: &mut [T::Raw] = bytemuck::cast_slice_mut(bytes.ok_or_else(taken)?);
        // SAFETY: `T` has the layout of its raw type, and an output starts as zeros or an array's elements.
        Ok(unsafe { slice::from_raw_parts_mut(raw.as_mut_ptr().cast(), raw.len()) })
    }

    /// The value of a scalar.
    ///
    /// # Errors
    /// If there is no such scalar, or it is not a `T`.
    pub fn scalar<T: Element>(&self, name: &str) -> Result<T> {
        let bytes = self.call.scalars[self.signature.find(name, ParameterRole::Scalar, Some(T::DTYPE))?]
            .to_le_bytes();
        Ok(T::from_raw_vec(vec![bytemuck::pod_read_unaligned(&bytes[..size_of::<T>()])])[0])
    }

    /// The shape of an input or output.
    ///
    /// # Errors
    /// If there is no such array.
    pub fn shape(&self, name: &str) -> Result<&'a [usize]> {
        let find = |role| self.signature.find(name, role, None);
        let output = find(ParameterRole::Output).map(|position| self.call.inputs.len() + position);
        Ok(self.call.shapes[output.or_else(|_| find(ParameterRole::Input))?])
    }
}

impl fmt::Debug for HostArgs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostArgs").field(&self.signature.name).finish()
    }
}
