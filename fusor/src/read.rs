//! Evaluating arrays, reading them, and moving them between devices and kinds of memory.

use std::borrow::Cow;

use fusor_core::error;
use fusor_core::graph::{self, Node, Stored, trace, transfer};
use fusor_core::ir::Layout;
use fusor_core::runtime::{HostMemory, wait};
use fusor_ops::Tensor;

use crate::{Array, Device, Element, Placement, Result};

impl<T: Element> Array<T> {
    /// Evaluates the array and copies its elements to the host, in row-major order.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(0, 4, 1)?.reshape([2, 2])?;
    /// assert_eq!(a.t().to_vec()?, [0, 2, 1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device fails. After [`OutOfMemory`](crate::Error::OutOfMemory) every array is whole,
    /// and the same read can be tried again.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        wait::blocking("to_vec", "await `to_vec_async`", self.to_vec_async())
    }

    /// [`to_vec`](Self::to_vec), without blocking while a GPU works.
    pub async fn to_vec_async(&self) -> Result<Vec<T>> {
        check_readable("to_vec", &self.tensor.node)?;
        let mut raw = zeroed::<T>("to_vec", &self.tensor.node, self.len())?;
        transfer::download(&self.tensor.readable()?.node, bytemuck::cast_slice_mut(&mut raw)).await?;
        Ok(T::from_raw_vec(raw))
    }

    /// Evaluates the array and lends its row-major elements: without a copy if they lie so in host memory, and else as
    /// [`to_vec`](Self::to_vec) gives them.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Device::cpu().arange(0, 100, 1)?;
    /// assert_eq!(a.as_slice()?[7], 7);
    /// assert_eq!(a.as_slice()?.as_ptr(), a.as_slice()?.as_ptr());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `to_vec`.
    pub fn as_slice(&self) -> Result<Cow<'_, [T]>> {
        wait::blocking("as_slice", "await `as_slice_async`", self.as_slice_async())
    }

    /// [`as_slice`](Self::as_slice), without blocking while a GPU works.
    pub async fn as_slice_async(&self) -> Result<Cow<'_, [T]>> {
        check_readable("as_slice", &self.tensor.node)?;
        match self.lent().await? {
            Some((elements, layout)) if layout.is_contiguous(self.shape()) => {
                Ok(elements[layout.offset..][..self.len()].into())
            }
            _ => self.to_vec_async().await.map(Cow::Owned),
        }
    }

    /// Evaluates an array in host memory, and lends the buffer that it is in.
    pub(crate) async fn lent(&self) -> Result<Option<(&[T], Layout)>> {
        if self.placement() != Placement::Host || self.is_empty() {
            return Ok(None);
        }
        self.eval()?;
        self.device().sync_async().await?;
        Ok(self.tensor.node.lend().and_then(|Stored { buffer, layout, .. }| {
            // SAFETY: a node keeps a lent buffer for good, and no step writes to a buffer that a handle
            // reaches. The result borrows such a handle.
            let bytes = unsafe { &*std::ptr::from_ref(buffer.host_bytes()?) };
            Some((bytemuck::checked::try_cast_slice(bytes).ok()?, layout))
        }))
    }

    /// The row-major elements. On the CPU, work that is still pending is computed straight into the vector, and one that
    /// came from [`from_vec`](Self::from_vec) is given back if nothing else shares it.
    ///
    /// Any other array is copied, since fusor aligns its own memory in a way that no `Vec` can free. Read such a one with
    /// [`as_slice`](Self::as_slice).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let elements = vec![0.5f32; 1000];
    /// let address = elements.as_ptr();
    /// let mut a = Device::cpu().from_vec(elements, [10, 100])?;
    /// a.assign(s![0], 2.0)?;
    /// let elements = a.into_vec()?;
    /// assert_eq!((elements[0], elements.as_ptr()), (2.0, address));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`to_vec`](Self::to_vec).
    pub fn into_vec(self) -> Result<Vec<T>> {
        check_readable("into_vec", &self.tensor.node)?;
        if !self.device().is_cpu() {
            return wait::blocking("into_vec", "await `into_vec_async`", self.to_vec_async());
        }
        let (len, mut tensor) = (self.len(), self.tensor);
        if tensor.node.is_computed_afresh() {
            // The planner would drop a vector of which nothing is kept, so this has one more element.
            let room = HostMemory::adopt(zeroed::<T>("into_vec", &tensor.node, len + 1)?);
            tensor = Tensor::adopt(tensor.device(), T::DTYPE, &[len + 1], room)?.starting_with(&tensor)?;
        }
        tensor.evaluate()?;
        let mut elements =
            tensor.node.into_vec().map(T::from_raw_vec).or_else(|node| Self::of(node.into()).to_vec())?;
        elements.truncate(len);
        Ok(elements)
    }

    /// [`into_vec`](Self::into_vec), without blocking while a GPU works.
    pub async fn into_vec_async(self) -> Result<Vec<T>> {
        check_readable("into_vec", &self.tensor.node)?;
        if self.device().is_cpu() { self.into_vec() } else { self.to_vec_async().await }
    }

    /// The same elements in memory of their own, computed now. A small slice then no longer keeps its source alive.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let large = Array::from_vec(vec![1.0f32; 1_000_000], [1000, 1000])?;
    /// let row = large.slice(s![7])?.copy()?;
    /// drop(large); // Its memory is free.
    /// assert_eq!(row.shape(), [1000]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`to_vec`](Self::to_vec).
    pub fn copy(&self) -> Result<Self> {
        let copy = Self::of(self.tensor.copy());
        if copy.tensor.node.is_traced() { Ok(copy) } else { copy.eval().map(|()| copy) }
    }

    /// Evaluates an array of one element, of any rank, and returns that element.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(1i32, 5, 1)?.sum(..)?.item()?, 10);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If it has any other number of elements, and as [`to_vec`](Self::to_vec).
    pub fn item(&self) -> Result<T> {
        wait::blocking("item", "await `item_async`", self.item_async())
    }

    /// [`item`](Self::item), without blocking while a GPU works.
    pub async fn item_async(&self) -> Result<T> {
        check_single(&self.tensor.node)?;
        check_readable("item", &self.tensor.node)?;
        Ok(self.to_vec_async().await?[0])
    }

    /// Starts computing the array and keeps the result. It does not wait for a GPU; [`Device::sync`]
    /// does. Reads evaluate by themselves and so do long loops, so this is mostly for timing.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::<f32>::ones([1024])?.exp();
    /// a.eval()?;
    /// a.device().sync()?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`to_vec`](Self::to_vec).
    pub fn eval(&self) -> Result<()> {
        self.tensor.evaluate()
    }

    /// The function that evaluating the array would compute, and its copies and kernels with their source;
    /// or why they cannot be made. A factorisation or a kernel of your own shows in the results that it
    /// made. It runs nothing. The text is for people, and its form may change.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![1.0f32, 2.0], [2])?;
    /// assert!((&a * &a + 1.0).sqrt().explain().contains("1 kernel"));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn explain(&self) -> String {
        graph::explain(&self.tensor.node).unwrap_or_else(|error| error.to_string())
    }

    /// The same array on `device`. It costs nothing where [`needs_copy`](Self::needs_copy) says so.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::<f32>::ones([3])?.to_device(&Device::cpu())?;
    /// assert!(a.device().is_cpu());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `device` lacks the dtype or the room, or either device fails. This array stays whole.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        wait::blocking("to_device", "await `to_device_async`", self.to_device_async(device))
    }

    /// [`to_device`](Self::to_device), without blocking while a GPU works.
    pub async fn to_device_async(&self, device: &Device) -> Result<Self> {
        check_readable("to_device", &self.tensor.node)?;
        self.tensor.to_device(device.0).await.map(Self::of)
    }

    /// The same array in another kind of memory of its device.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let weights = Array::from_vec(vec![0.25f32, 0.5, 0.25], [3])?.to_placement(Placement::Inline)?;
    /// assert_eq!(weights.placement(), Placement::Inline);
    /// assert!(!weights.needs_copy(&Device::cpu(), Placement::Host));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device has no such memory or the array does not fit in it, or the device fails.
    pub fn to_placement(&self, placement: Placement) -> Result<Self> {
        wait::blocking("to_placement", "await `to_placement_async`", self.to_placement_async(placement))
    }

    /// [`to_placement`](Self::to_placement), without blocking while a GPU works.
    pub async fn to_placement_async(&self, placement: Placement) -> Result<Self> {
        check_readable("to_placement", &self.tensor.node)?;
        self.tensor.placed(self.tensor.device(), placement).await.map(Self::of)
    }

    /// Whether the elements must be copied to serve as `placement` on `device`: the rule of
    /// [`Placement::needs_copy_to`], minding which devices can read one another's memory.
    pub fn needs_copy(&self, device: &Device, placement: Placement) -> bool {
        transfer::needs_copy(&self.tensor.node, device.0, placement)
    }
}

/// Room for `len` elements on the host of a node's device.
fn zeroed<T: Element>(call: &'static str, node: &Node, len: usize) -> Result<Vec<T::Raw>> {
    let (host, bytes) = (node.device().host(), len.saturating_mul(size_of::<T>()));
    host.check_fits(call, bytes)?;
    host.account().obtain(host.id(), bytes, || bytemuck::try_zeroed_vec(len).ok())
}

pub(crate) fn check_readable(call: &'static str, node: &Node) -> Result<()> {
    if node.is_traced() { Err(error::named(call, trace::unreadable())) } else { Ok(()) }
}

fn check_single(node: &Node) -> Result<()> {
    if node.len() == 1 {
        return Ok(());
    }
    let (shape, len) = (node.shape(), node.len());
    Err(error::invalid("item", format_args!("shape {shape:?} has {len} elements, not 1; use `to_vec`")))
}
