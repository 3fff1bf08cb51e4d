//! Arrays whose element type is known only at run time.

use std::fmt;
use std::sync::Arc;

use fusor_core::error;
use fusor_core::runtime::wait;
use fusor_ops::Tensor;

use crate::element::with_element;
use crate::io::origin::FileOrigin;
use crate::slice::picks;
use crate::wrappers::Typed;
use crate::{Array, DType, Device, Element, Result, SliceItem};

mod sealed {
    /// Only this crate can make one, so only it can reach the tensor.
    pub struct Key;

    pub trait Sealed {
        fn untyped(&self, key: Key) -> &fusor_ops::Tensor;
    }
}

/// An [`Array`] of any element type, or a [`DynArray`]. Lists of `&dyn AnyArray` mix types.
pub trait AnyArray: sealed::Sealed + fmt::Debug + Send + Sync {
    /// The extent of each axis.
    fn shape(&self) -> &[usize] {
        tensor_of(self).shape()
    }

    /// The type of its elements.
    fn dtype(&self) -> DType {
        tensor_of(self).dtype()
    }

    /// The device that computes with it.
    fn device(&self) -> Device {
        Device(tensor_of(self).device())
    }

    /// The same array, sharing its elements, without its static type.
    fn to_dyn(&self) -> DynArray {
        DynArray::new(tensor_of(self).clone())
    }
}

pub(crate) fn tensor_of(array: &(impl AnyArray + ?Sized)) -> &Tensor {
    array.untyped(sealed::Key)
}

impl<T: Element> AnyArray for Array<T> {}
impl<T: Element> sealed::Sealed for Array<T> {
    fn untyped(&self, _: sealed::Key) -> &Tensor {
        &self.tensor
    }
}

impl AnyArray for DynArray {
    fn to_dyn(&self) -> DynArray {
        self.clone()
    }
}
impl sealed::Sealed for DynArray {
    fn untyped(&self, _: sealed::Key) -> &Tensor {
        &self.tensor
    }
}

impl<A: AnyArray + ?Sized> AnyArray for &A {
    fn to_dyn(&self) -> DynArray {
        A::to_dyn(self)
    }
}
impl<A: AnyArray + ?Sized> sealed::Sealed for &A {
    fn untyped(&self, key: sealed::Key) -> &Tensor {
        A::untyped(self, key)
    }
}

/// An array whose element type is known only at run time, such as one from a file. It answers
/// questions, converts to an [`Array`], and can be saved.
///
/// ```
/// # use fusor::prelude::*;
/// let any = DynArray::from(Array::from_vec(vec![1u8, 2], [2])?);
/// assert_eq!(any.dtype(), DType::U8);
/// assert!(any.typed::<f32>().is_err());
/// assert_eq!(any.cast::<f32>()?.to_vec()?, [1.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// One that was loaded may be of a dtype that its device lacks, such as `f64` on an Apple GPU, or
/// past the device's buffer limit. It then stays on the host, as [`placement`](Self::placement)
/// tells, until [`cast`](Self::cast) or [`slice`](Self::slice) gives what the device can hold.
#[derive(Clone)]
pub struct DynArray {
    pub(crate) tensor: Tensor,
    /// The file that it was loaded from, if any.
    pub(crate) origin: Option<Arc<FileOrigin>>,
}

impl DynArray {
    pub(crate) fn new(tensor: impl Into<Tensor>) -> Self {
        Self { tensor: tensor.into(), origin: None }
    }

    /// The same array with its type known, sharing its elements.
    ///
    /// # Errors
    /// If its elements are not `T`s, or its device lacks `T`.
    pub fn typed<T: Element>(&self) -> Result<Array<T>> {
        if self.dtype() != T::DTYPE {
            return Err(error::dtype_mismatch("typed", T::DTYPE, self.dtype()));
        }
        let device = self.device();
        device.0.check_dtype(T::DTYPE).map_err(|cause| match &self.origin {
            Some(origin) => origin.error(format_args!(
                "{device} has no {}; `cast` it to a type that the device has, or move it with `to_device`",
                T::DTYPE
            )),
            None => cause,
        })?;
        Ok(Array::of(self.tensor.clone()))
    }

    /// Converts whatever it holds, as [`Array::cast`] does. Its device need only have `T`.
    ///
    /// # Errors
    /// If its device lacks `T`.
    pub fn cast<T: Element>(&self) -> Result<Array<T>> {
        if self.dtype() == T::DTYPE {
            return self.typed();
        }
        Typed::typed("cast", self.tensor.try_cast(T::DTYPE))
    }

    /// The part of it that [`s!`](crate::s) describes, as [`Array::slice`] gives.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let any = DynArray::from(Array::arange(0, 6, 1)?);
    /// assert_eq!(any.slice(s![4..])?.cast::<f32>()?.to_vec()?, [4.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Array::slice`].
    pub fn slice(&self, items: impl AsRef<[SliceItem]>) -> Result<Self> {
        let tensor =
            self.tensor.slice(&picks(items.as_ref())).map_err(|cause| error::named("slice", cause))?;
        Ok(Self { tensor, origin: self.origin.clone() })
    }

    /// The same array on `device`, as [`Array::to_device`] gives. The CPU shares what is on the host.
    ///
    /// # Errors
    /// If `device` lacks the dtype or the room, or either device fails.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        wait::blocking("to_device", "await `to_device_async`", self.to_device_async(device))
    }

    /// [`to_device`](Self::to_device), without blocking while a GPU works.
    pub async fn to_device_async(&self, device: &Device) -> Result<Self> {
        let tensor = self.tensor.readable()?.to_device(device.0).await?;
        Ok(Self { tensor, origin: self.origin.clone() })
    }
}

impl<T: Element> From<Array<T>> for DynArray {
    fn from(array: Array<T>) -> Self {
        Self::new(array.tensor)
    }
}

impl<T: Element> From<&Array<T>> for DynArray {
    fn from(array: &Array<T>) -> Self {
        array.to_dyn()
    }
}

/// Prints as an [`Array`] does.
impl fmt::Display for DynArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_element!(self.dtype(), T => fmt::Display::fmt(&Array::<T>::of(self.tensor.clone()), f))
    }
}
