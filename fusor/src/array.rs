//! The array type, and the questions that it answers without computing.

use std::fmt;
use std::marker::PhantomData;

use fusor_ops::Tensor;

use crate::{BackendKind, DType, Device, DynArray, Element, Placement};

/// A lazy row-major array of 0 to 32 axes, on one [`Device`].
///
/// Operations record work and return at once. The work is fused and run when a result is read, as by
/// [`to_vec`](Self::to_vec), or when enough has piled up.
///
/// An array is a value: cloning it is cheap, and a clone never sees a later write.
///
/// ```
/// # use fusor::prelude::*;
/// let a = Array::from_vec(vec![1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
/// let mut b = a.clone();
/// b += 2.0 * a.t();
/// assert_eq!(b.to_vec()?, [3.0, 8.0, 7.0, 12.0]);
/// assert_eq!(a.to_vec()?, [1.0, 2.0, 3.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Operators
///
/// `+ - * / % & | ^ << >>` and their assigning forms take arrays, references to them and scalars,
/// and broadcast as NumPy does. They cannot return an error, so they **panic** when the shapes do
/// not broadcast or the devices differ. [`try_add`](Self::try_add) and its siblings return it.
///
/// A complex array can also be multiplied or divided by a real array or scalar on its right.
pub struct Array<T> {
    pub(crate) tensor: Tensor,
    element: PhantomData<T>,
}

impl<T> Clone for Array<T> {
    fn clone(&self) -> Self {
        Self { tensor: self.tensor.clone(), element: PhantomData }
    }
}

impl<T> AsRef<Self> for Array<T> {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl<T: Element> Array<T> {
    /// Wraps a tensor of `T`'s dtype.
    #[inline]
    pub(crate) fn of(tensor: Tensor) -> Self {
        debug_assert_eq!(tensor.dtype(), T::DTYPE);
        Self { tensor, element: PhantomData }
    }
}

/// What `Array` and `DynArray` both answer without computing.
macro_rules! questions {
    ($name:ident $(<$T:ident>)?) => {
        impl$(<$T>)? $name$(<$T>)? {
            /// The extent of each axis.
            ///
            /// ```
            /// # use fusor::prelude::*;
            /// let a = Array::<f32>::zeros([2, 3])?;
            /// assert_eq!(a.shape(), [2, 3]);
            /// assert_eq!((a.ndim(), a.len(), a.dtype()), (2, 6, DType::F32));
            /// # Ok::<(), Error>(())
            /// ```
            pub fn shape(&self) -> &[usize] {
                self.tensor.shape()
            }

            /// The number of axes.
            pub fn ndim(&self) -> usize {
                self.tensor.rank()
            }

            /// The number of elements, over all axes.
            pub fn len(&self) -> usize {
                self.tensor.len()
            }

            /// Whether it has no elements.
            pub fn is_empty(&self) -> bool {
                self.tensor.is_empty()
            }

            /// The type of its elements.
            pub fn dtype(&self) -> DType {
                self.tensor.dtype()
            }

            /// The device that computes with it.
            pub fn device(&self) -> Device {
                Device(self.tensor.device())
            }

            /// The backend of its device.
            pub fn backend(&self) -> BackendKind {
                self.device().backend()
            }

            /// The position of its device among that backend's.
            pub fn device_id(&self) -> usize {
                self.device().id()
            }

            /// The kind of memory that its elements are in, or will be once it is evaluated.
            pub fn placement(&self) -> Placement {
                self.tensor.node.placement()
            }
        }

        /// Prints the dtype, shape and device. It never evaluates.
        impl$(<$T>)? fmt::Debug for $name$(<$T>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("dtype", &format_args!("{}", self.dtype()))
                    .field("shape", &self.shape())
                    .field("device", &self.tensor.device())
                    .field("pending", &self.tensor.node.is_pending())
                    .finish()
            }
        }

        // A node's value never changes, so a panic cannot leave it half written.
        impl$(<$T>)? std::panic::UnwindSafe for $name$(<$T>)? {}
        impl$(<$T>)? std::panic::RefUnwindSafe for $name$(<$T>)? {}
    };
}

questions!(Array<T>);
questions!(DynArray);
