//! The arguments of a kernel's closure on the CPU.

use std::{fmt, slice};

use super::call::Bound;
use super::{Role, Signature};
use crate::{Element, Result};

/// What the closure of [`KernelBuilder::host`](super::KernelBuilder::host) is given: each array as
/// a row-major slice.
pub struct HostArgs<'a> {
    signature: &'a Signature,
    /// One for each parameter, as are the next two.
    shapes: Vec<&'a [usize]>,
    readable: Vec<&'a [u8]>,
    writable: Vec<Option<&'a mut [u8]>>,
}

impl<'a> HostArgs<'a> {
    pub(super) fn new(signature: &'a Signature, bound: &'a mut [Bound]) -> Self {
        let mut args = Self { signature, shapes: Vec::new(), readable: Vec::new(), writable: Vec::new() };
        for argument in bound {
            let (shape, readable, writable): (&[usize], &[u8], _) = match argument {
                Bound::Input(node, buffer, offset) => {
                    // SAFETY: the node or this handle alone holds the buffer, so nothing writes to it.
                    let bytes = unsafe { buffer.host_bytes() }.expect("the CPU's buffers are host memory");
                    (node.shape(), &bytes[*offset..][..node.bytes()], None)
                }
                Bound::Output(shape, buffer) => (shape, &[], buffer.host_bytes_mut()),
                Bound::Scalar(bytes) => (&[], bytes, None),
            };
            args.shapes.push(shape);
            args.readable.push(readable);
            args.writable.push(writable);
        }
        args
    }

    /// The elements of an input.
    ///
    /// # Errors
    /// If there is no such input, or its elements are not `T`.
    pub fn input<T: Element>(&self, name: &str) -> Result<&'a [T]> {
        let bytes = self.readable[self.signature.find(name, Role::Input, Some(T::DTYPE))?];
        let raw: &[T::Raw] = bytemuck::cast_slice(bytes);
        // SAFETY: `T` has the layout of its raw type, and an array holds only valid elements.
        Ok(unsafe { slice::from_raw_parts(raw.as_ptr().cast(), raw.len()) })
    }

    /// The elements of an output. They can be taken once, and kept while others are taken.
    ///
    /// # Errors
    /// If there is no such output, its elements are not `T`, or it has been taken already.
    pub fn output<T: Element>(&mut self, name: &str) -> Result<&'a mut [T]> {
        let bytes = self.writable[self.signature.find(name, Role::Output, Some(T::DTYPE))?].take();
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
        let bytes = self.readable[self.signature.find(name, Role::Scalar, Some(T::DTYPE))?];
        Ok(T::from_raw_vec(vec![bytemuck::pod_read_unaligned(&bytes[..size_of::<T>()])])[0])
    }

    /// The shape of an input or output.
    ///
    /// # Errors
    /// If there is no such array.
    pub fn shape(&self, name: &str) -> Result<&'a [usize]> {
        let find = |role| self.signature.find(name, role, None);
        Ok(self.shapes[find(Role::Output).or_else(|_| find(Role::Input))?])
    }
}

impl fmt::Debug for HostArgs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostArgs").field(&self.signature.name).finish()
    }
}
