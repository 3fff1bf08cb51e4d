//! To and from `ndarray`. Both crates describe a view by strides, so host memory passes as it is.

use fusor_core::error;
use fusor_core::ir::{Term, ViewMap};
use fusor_core::runtime::wait;
use ndarray::{ArrayD, ArrayRef, ArrayViewD, CowArray, Dimension, IxDyn, ShapeBuilder};

use crate::{Array, Element, Error, Result, get_active_device};

const OP: &str = "to_ndarray";
const INSTEAD: &str = "await `to_ndarray_async`";

impl<T: Element> Array<T> {
    /// An `ndarray` array on the active device. The CPU takes its memory over without copying,
    /// whatever its strides. Needs the feature `ndarray`.
    ///
    /// `Array::try_from` does the same, and copies from a reference or a view.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let matrix = ndarray::array![[1, 2], [3, 4]];
    /// assert_eq!(Array::try_from(matrix.column(1))?.to_vec()?, [2, 4]);
    /// assert_eq!(Array::from_ndarray(matrix.reversed_axes())?.to_vec()?, [1, 3, 2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As every constructor; see [`from_vec`](Self::from_vec).
    pub fn from_ndarray<D: Dimension>(array: ndarray::Array<T, D>) -> Result<Self> {
        let device = get_active_device()?;
        // Of a slice, only the elements that it shows should travel to a GPU.
        if array.is_empty() || (device.is_gpu() && array.as_slice_memory_order().is_none()) {
            return Self::try_from(&*array);
        }
        let shape = array.shape().to_vec();
        let term = |(output, &step)| Term { output, input: 0, step };
        let terms = array.strides().iter().enumerate().map(term).collect();
        let (memory, start) = array.into_raw_vec_and_offset();
        let (len, map) = (memory.len(), ViewMap { starts: start.into_iter().collect(), terms });
        let memory = device.from_vec(memory, len)?;
        memory.tensor.view(&shape, map).map(Self::of).map_err(|cause| error::named("from_ndarray", cause))
    }

    /// Evaluates the array and copies it into an `ndarray` array. Needs the feature `ndarray`.
    ///
    /// `try_from` does the same, for a fixed number of axes too.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(0, 4, 1)?.reshape([2, 2])?;
    /// assert_eq!(a.to_ndarray()?[[1, 0]], 2);
    /// assert_eq!(ndarray::Array2::try_from(&a)?, ndarray::array![[0, 1], [2, 3]]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`to_vec`](Self::to_vec).
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        wait::blocking(OP, INSTEAD, self.to_ndarray_async())
    }

    /// [`to_ndarray`](Self::to_ndarray), without blocking while a GPU works.
    pub async fn to_ndarray_async(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec_async().await?)
            .map_err(|cause| error::invalid(OP, cause))
    }

    /// Evaluates the array and lends it to `ndarray`: without a copy if it is in host memory,
    /// whatever its strides, and else as [`to_ndarray`](Self::to_ndarray) does. Needs the feature
    /// `ndarray`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Device::cpu().arange(0, 4, 1)?.reshape([2, 2])?;
    /// let lent = a.as_ndarray()?;
    /// assert!(lent.is_view());
    /// assert_eq!(lent.diag().sum(), 3);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`to_vec`](Self::to_vec).
    pub fn as_ndarray(&self) -> Result<CowArray<'_, T, IxDyn>> {
        let view = wait::blocking("as_ndarray", INSTEAD, self.lent())?.and_then(|(elements, layout)| {
            let reaches =
                self.shape().iter().zip(&layout.strides).map(|(&len, step)| (len as isize - 1) * step);
            let lowest = layout.offset - reaches.map(|reach| reach.min(0).unsigned_abs()).sum::<usize>();
            let strides: Vec<usize> = layout.strides.iter().map(|step| step.cast_unsigned()).collect();
            ArrayViewD::from_shape(IxDyn(self.shape()).strides(IxDyn(&strides)), &elements[lowest..]).ok()
        });
        view.map_or_else(|| self.to_ndarray().map(CowArray::from), |view| Ok(view.into()))
    }
}

/// As [`Array::from_ndarray`].
impl<T: Element, D: Dimension> TryFrom<ndarray::Array<T, D>> for Array<T> {
    type Error = Error;

    fn try_from(array: ndarray::Array<T, D>) -> Result<Self> {
        Self::from_ndarray(array)
    }
}

/// Copies the elements to the active device.
impl<T: Element, D: Dimension> TryFrom<&ArrayRef<T, D>> for Array<T> {
    type Error = Error;

    fn try_from(array: &ArrayRef<T, D>) -> Result<Self> {
        match array.as_slice() {
            Some(elements) => Self::from_slice(elements, array.shape()),
            None => Self::from_vec(array.iter().copied().collect(), array.shape()),
        }
    }
}

/// Copies the elements to the active device.
impl<T: Element, D: Dimension> TryFrom<&ndarray::Array<T, D>> for Array<T> {
    type Error = Error;

    fn try_from(array: &ndarray::Array<T, D>) -> Result<Self> {
        Self::try_from(&**array)
    }
}

/// Copies the elements to the active device.
impl<T: Element, D: Dimension> TryFrom<ndarray::ArrayView<'_, T, D>> for Array<T> {
    type Error = Error;

    fn try_from(view: ndarray::ArrayView<'_, T, D>) -> Result<Self> {
        Self::try_from(&*view)
    }
}

/// As [`Array::to_ndarray`]. It fails if `D` has another number of axes.
impl<T: Element, D: Dimension> TryFrom<&Array<T>> for ndarray::Array<T, D> {
    type Error = Error;

    fn try_from(array: &Array<T>) -> Result<Self> {
        if let Some(ndim) = D::NDIM.filter(|&ndim| ndim != array.ndim()) {
            let reason = format_args!("shape {:?} does not have {ndim} axes; use `ArrayD`", array.shape());
            return Err(error::invalid(OP, reason));
        }
        array.to_ndarray()?.into_dimensionality().map_err(|cause| error::invalid(OP, cause))
    }
}
