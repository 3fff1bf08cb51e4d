//! What is known of an integer array's values without reading it, so that checking indices need not
//! wait for a device.

use fusor_core::graph::Node;

use crate::element::{Exact, is_signed};
use crate::{Array, DType, Element};

/// Longer host data is not searched: that would slow every large upload for the sake of a few.
const MOST_SEARCHED: usize = 1 << 20;

/// No element is outside `least..=greatest`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub least: i64,
    pub greatest: i64,
    /// Whether both ends are elements.
    pub attained: bool,
}

impl Bounds {
    pub fn new(least: i128, greatest: i128, attained: bool) -> Option<Self> {
        Some(Self { least: least.try_into().ok()?, greatest: greatest.try_into().ok()?, attained })
    }

    /// The bounds of host data, if it is integers.
    pub fn of_elements<T: Element>(elements: &[T]) -> Option<Self> {
        if !T::DTYPE.is_integer() || elements.len() > MOST_SEARCHED {
            return None;
        }
        search(T::DTYPE, bytemuck::cast_slice(elements))
    }

    /// What an integer type can hold.
    pub fn of_dtype(dtype: DType) -> Option<Self> {
        let bits = 8 * dtype.size() as u32;
        let least = if is_signed(dtype) { -(1 << (bits - 1)) } else { 0 };
        dtype.is_integer().then(|| Self::new(least, least + (1 << bits) - 1, false))?
    }

    /// The same bounds after a cast to `dtype`, if that changes no value.
    pub fn cast(self, dtype: DType) -> Option<Self> {
        let fits = match Self::of_dtype(dtype) {
            Some(room) => room.least <= self.least && self.greatest <= room.greatest,
            None => dtype == DType::U64 && self.least >= 0,
        };
        fits.then_some(self)
    }
}

fn search(dtype: DType, bytes: &[u8]) -> Option<Bounds> {
    fn extremes<I: Element + Ord + bytemuck::Pod>(bytes: &[u8]) -> Option<Bounds> {
        let elements: &[I] = bytemuck::cast_slice(bytes);
        let (least, greatest) =
            (elements.iter().copied().reduce(I::min)?, elements.iter().copied().reduce(I::max)?);
        match (least.to_exact(), greatest.to_exact()) {
            (Exact::Integer(least), Exact::Integer(greatest)) => Bounds::new(least, greatest, true),
            _ => None,
        }
    }
    match dtype {
        DType::I8 => extremes::<i8>(bytes),
        DType::I16 => extremes::<i16>(bytes),
        DType::I32 => extremes::<i32>(bytes),
        DType::I64 => extremes::<i64>(bytes),
        DType::U8 => extremes::<u8>(bytes),
        DType::U16 => extremes::<u16>(bytes),
        DType::U32 => extremes::<u32>(bytes),
        DType::U64 => extremes::<u64>(bytes),
        _ => None,
    }
}

impl<T: Element> Array<T> {
    pub(crate) fn with_bounds(mut self, bounds: Option<Bounds>) -> Self {
        self.bounds = bounds;
        self
    }

    /// Wraps a node that has every element of this array, and no other.
    pub(crate) fn rearranged(&self, node: Node) -> Self {
        Self::from_node(node).with_bounds(self.bounds)
    }

    /// Wraps a node whose elements are some of this array's.
    pub(crate) fn part(&self, node: Node) -> Self {
        Self::from_node(node).with_bounds(self.bounds.map(|bounds| Bounds { attained: false, ..bounds }))
    }
}

impl Array<u32> {
    /// Wraps a node of positions along an axis of `len` elements.
    pub(crate) fn positions(node: Node, len: usize) -> Self {
        Self::from_node(node).with_bounds(Bounds::new(0, len as i128 - 1, false))
    }
}
