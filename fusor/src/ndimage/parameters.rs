//! The forms in which sizes and windows are passed.

use fusor_ops::science::ndimage::{self as ops, per_axis};

use crate::{Array, Result};

mod sealed {
    use super::*;

    pub trait PerAxis<V> {
        fn for_shape(&self, name: &str, shape: &[usize]) -> Result<Vec<V>>;
    }

    pub trait Footprint {
        fn for_image(&self, shape: &[usize]) -> Result<ops::Footprint>;
    }
}

/// One value for all axes, or one for each in an array, slice or `Vec`.
pub trait PerAxis<V>: sealed::PerAxis<V> {}

/// The cells round each element that a filter looks at: the sizes of a box as a [`PerAxis`], a [`Connectivity`], or a mask of
/// the image's rank, which is waited for. Of an even size, one more cell is before the centre than after.
pub trait Footprint: sealed::Footprint {}

/// The centre, and the neighbours that differ from it along at most this many axes. In 2-d, 1 is a cross and 2 a square.
/// SciPy's `label` and binary morphology have 1 by default. It is for images of up to 8 axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Connectivity(pub usize);

macro_rules! forms {
    ($($value:ty)*) => {$(
        implement!($value: [] $value, this => Err(*this));
        implement!($value: [const N: usize] [$value; N], this => Ok(&this[..]));
        implement!($value: [const N: usize] &[$value; N], this => Ok(&this[..]));
        implement!($value: [] &[$value], this => Ok(*this));
        implement!($value: [] Vec<$value>, this => Ok(&this[..]));
        implement!($value: [] &Vec<$value>, this => Ok(&this[..]));
    )*};
}

macro_rules! implement {
    ($value:ty: [$($generics:tt)*] $type:ty, $this:ident => $given:expr) => {
        impl<$($generics)*> PerAxis<$value> for $type {}
        impl<$($generics)*> sealed::PerAxis<$value> for $type {
            fn for_shape(&self, name: &str, shape: &[usize]) -> Result<Vec<$value>> {
                let $this = self;
                per_axis(name, $given, shape)
            }
        }
    };
}

forms!(f64 usize);

impl<S: PerAxis<usize>> Footprint for S {}
impl<S: PerAxis<usize>> sealed::Footprint for S {
    fn for_image(&self, shape: &[usize]) -> Result<ops::Footprint> {
        ops::Footprint::of_size(&self.for_shape("size", shape)?)
    }
}

impl Footprint for Connectivity {}
impl sealed::Footprint for Connectivity {
    fn for_image(&self, shape: &[usize]) -> Result<ops::Footprint> {
        ops::Footprint::connected(self.0, shape.len())
    }
}

impl Footprint for &Array<bool> {}
impl sealed::Footprint for &Array<bool> {
    fn for_image(&self, shape: &[usize]) -> Result<ops::Footprint> {
        ops::Footprint::of_mask(&self.tensor, shape.len())
    }
}
