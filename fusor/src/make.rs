//! Making arrays from data, constants and ranges.

use bytemuck::bytes_of;
use fusor_core::runtime::HostMemory;
use fusor_ops::Tensor;

use crate::element::exact;
use crate::wrappers::tensors;
use crate::{Array, Device, Element, Indexing, Inexact, Number, Result, Shape, get_active_device};

wrappers! { impl<T: Element> Array<T>:
    /// An array of `elements` in row-major order, on the active device. The CPU takes the vector
    /// over without copying it.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::from_vec(vec![1, 2, 3, 4, 5, 6], [2, 3])?;
    /// assert_eq!(a.to_string(), "[[1 2 3]\n [4 5 6]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `shape` has another number of elements. Like every constructor, it also fails if
    /// `FUSOR_DEVICE` names no device, or the device lacks `T` or cannot hold the array.
    pub fn from_vec(elements: Vec<T>, shape: impl Shape) -> Result<Self> =
        Ok(get_active_device()?.from_vec(elements, shape)?.tensor);

    /// As [`from_vec`](Self::from_vec), with a copy of `elements`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::from_slice(&[1u8, 2, 3], [3])?.to_vec()?, [1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_slice(elements: &[T], shape: impl Shape) -> Result<Self> =
        Ok(get_active_device()?.from_slice(elements, shape)?.tensor);

    /// A 0-d array.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::scalar(2.5f32)?;
    /// assert_eq!((a.ndim(), a.item()?), (0, 2.5));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn scalar(value: T) -> Result<Self> = Ok(get_active_device()?.scalar(value)?.tensor);

    /// An array with `value` everywhere. It takes no memory unless it is evaluated itself.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::full([3], 7u8)?.to_vec()?, [7, 7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As every constructor; see [`from_vec`](Self::from_vec).
    pub fn full(shape: impl Shape, value: T) -> Result<Self> =
        Ok(get_active_device()?.full(shape, value)?.tensor);

    /// [`full`](Self::full) of 0.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::<f32>::zeros([2])?.to_vec()?, [0.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn zeros(shape: impl Shape) -> Result<Self> = Ok(get_active_device()?.zeros::<T>(shape)?.tensor);

    /// [`full`](Self::full) of 1.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::<bool>::ones([2])?.to_vec()?, [true, true]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn ones(shape: impl Shape) -> Result<Self> = Ok(get_active_device()?.ones::<T>(shape)?.tensor);

    /// The `n` × `n` identity matrix.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::<i32>::eye(2)?.to_vec()?, [1, 0, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn eye(n: usize) -> Result<Self> = Ok(get_active_device()?.eye::<T>(n)?.tensor);

    /// An array of this one's shape and device, with `value` everywhere.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(0, 3, 1)?;
    /// assert_eq!(a.full_like(9).to_vec()?, [9, 9, 9]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn full_like(&self, value: T) -> Self = self.tensor.full_like(bytes_of(&value));

    /// [`full_like`](Self::full_like) of 0.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(0, 3, 1)?;
    /// assert_eq!(a.zeros_like().to_vec()?, [0, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn zeros_like(&self) -> Self = self.tensor.full_like(bytes_of(&T::from_f64(0.0)));

    /// [`full_like`](Self::full_like) of 1.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(0, 3, 1)?.ones_like().to_vec()?, [1, 1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn ones_like(&self) -> Self = self.tensor.full_like(bytes_of(&T::from_f64(1.0)));
}

wrappers! { impl<T: Number> Array<T>:
    /// `start`, `start + step` and so on, up to `stop` but without it. Floats never reach `stop`,
    /// even by rounding.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(5, 0, -2)?.to_vec()?, [5, 3, 1]);
    /// assert_eq!(Array::arange(0.0f32, 1.0, 0.25)?.to_vec()?, [0.0, 0.25, 0.5, 0.75]);
    /// assert_eq!(Array::arange(0.5f32, 0.6, 0.1)?.to_vec()?, [0.5]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `step` is 0 or an argument is not a finite real number, and as every constructor.
    pub fn arange(start: T, stop: T, step: T) -> Result<Self> =
        Ok(get_active_device()?.arange(start, stop, step)?.tensor);
}

wrappers! { impl<T: Inexact> Array<T>:
    /// `n` evenly spaced numbers from `start` to `stop`, both included.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::linspace(0.0f32, 1.0, 3)?.to_vec()?, [0.0, 0.5, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn linspace(start: T, stop: T, n: usize) -> Result<Self> =
        Ok(get_active_device()?.linspace(start, stop, n)?.tensor);
}

wrappers! { impl Device:
    /// [`Array::from_vec`] on this device.
    pub fn from_vec<T: Element>(&self, elements: Vec<T>, shape: impl Shape) -> Result<Array<T>> =
        Tensor::adopt(self.0, T::DTYPE, &shape.to_dims(), HostMemory::adopt(elements));

    /// [`Array::from_slice`] on this device.
    pub fn from_slice<T: Element>(&self, elements: &[T], shape: impl Shape) -> Result<Array<T>> =
        Tensor::upload(self.0, T::DTYPE, &shape.to_dims(), bytemuck::cast_slice(elements));

    /// [`Array::scalar`] on this device.
    pub fn scalar<T: Element>(&self, value: T) -> Result<Array<T>> =
        Tensor::full(self.0, T::DTYPE, &[], bytes_of(&value));

    /// [`Array::full`] on this device.
    pub fn full<T: Element>(&self, shape: impl Shape, value: T) -> Result<Array<T>> =
        Tensor::full(self.0, T::DTYPE, &shape.to_dims(), bytes_of(&value));

    /// [`Array::zeros`] on this device.
    pub fn zeros<T: Element>(&self, shape: impl Shape) -> Result<Array<T>> =
        Tensor::full(self.0, T::DTYPE, &shape.to_dims(), bytes_of(&T::from_f64(0.0)));

    /// [`Array::ones`] on this device.
    pub fn ones<T: Element>(&self, shape: impl Shape) -> Result<Array<T>> =
        Tensor::full(self.0, T::DTYPE, &shape.to_dims(), bytes_of(&T::from_f64(1.0)));

    /// [`Array::eye`] on this device.
    pub fn eye<T: Element>(&self, n: usize) -> Result<Array<T>> = Tensor::eye(self.0, T::DTYPE, n);

    /// [`Array::arange`] on this device.
    pub fn arange<T: Number>(&self, start: T, stop: T, step: T) -> Result<Array<T>> =
        fusor_ops::arange(self.0, T::DTYPE, [start, stop, step].map(exact));

    /// [`Array::linspace`] on this device.
    pub fn linspace<T: Inexact>(&self, start: T, stop: T, n: usize) -> Result<Array<T>> =
        fusor_ops::linspace(self.0, T::DTYPE, exact(start), exact(stop), n);
}

wrappers! {
    /// The coordinates of every point of a grid, from those along each axis. They are views, and take no
    /// memory. An array that is not 1-d is flattened.
    ///
    /// ```
    /// # use fusor::{Indexing, meshgrid, prelude::*};
    /// let grid = meshgrid(&[&Array::arange(0, 3, 1)?, &Array::arange(5, 7, 1)?], Indexing::Xy)?;
    /// assert_eq!(grid[0].to_string(), "[[0 1 2]\n [0 1 2]]");
    /// assert_eq!(grid[1].to_string(), "[[5 5 5]\n [6 6 6]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the grid has too many axes or elements.
    pub fn meshgrid<T: Element>(coordinates: &[&Array<T>], indexing: Indexing) -> Result<Vec<Array<T>>> =
        fusor_ops::meshgrid(&tensors(coordinates), indexing);
}
