//! What is known of an array's values without reading it, so that checking indices need not wait for a
//! device, and a filter need not provide for infinite weights.

use fusor_core::graph::{Node, Stored};
use fusor_core::ir::part_of;

use crate::element::{Exact, is_signed};
use crate::{Array, DType, Device, Element, bf16, f16};

/// Longer host data is not searched: that would slow every large upload for the sake of a few.
const MOST_SEARCHED: usize = 1 << 20;

/// Floats below this size are ordinary: no sum of their products overflows.
const ORDINARY: f32 = 1e9;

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

    /// As [`of_elements`](Self::of_elements), for data on its way to `device`. Ordinary floats have
    /// bounds too, except on the CPU, where [`is_ordinary`] can look at them if it is ever asked.
    pub fn of_upload<T: Element>(elements: &[T], device: &Device) -> Option<Self> {
        if T::DTYPE.is_integer() || device.is_cpu() || elements.len() > MOST_SEARCHED {
            return Self::of_elements(elements);
        }
        let bounds = Self::new(-ORDINARY as i128, ORDINARY as i128, false);
        bounds.filter(|_| are_ordinary(T::DTYPE, bytemuck::cast_slice(elements)))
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

/// Whether every element is known to be finite and of modest size, without running or waiting for
/// anything. That is known of integers, of floats that have `bounds`, and of those that the CPU has stored.
pub(crate) fn is_ordinary(x: &Node, bounds: Option<Bounds>) -> bool {
    if x.dtype().is_integer() || bounds.is_some() {
        return true;
    }
    let Some(Stored { buffer, .. }) = x.as_stored().filter(|_| x.device().is_cpu()) else { return false };
    // SAFETY: no step writes to a buffer that a handle reaches, and `x` is such a handle.
    let bytes = unsafe { buffer.host_bytes() };
    // The whole buffer is read, whatever the layout, so it must not be much more than `x`.
    bytes.is_some_and(|bytes| bytes.len() <= 4 * x.bytes() && are_ordinary(x.dtype(), bytes))
}

fn are_ordinary(dtype: DType, bytes: &[u8]) -> bool {
    fn all<F: bytemuck::Pod>(bytes: &[u8], size: impl Fn(F) -> f32) -> bool {
        // A fold vectorises, where `Iterator::all` would stop to look at each answer.
        let all = |floats: &[F]| floats.iter().fold(true, |all, &x| all & (size(x).abs() < ORDINARY));
        bytemuck::try_cast_slice(bytes).is_ok_and(all)
    }
    match part_of(dtype) {
        DType::F16 => all(bytes, f16::to_f32),
        DType::BF16 => all(bytes, bf16::to_f32),
        DType::F32 => all(bytes, |x: f32| x),
        DType::F64 => all(bytes, |x: f64| x as f32),
        _ => false,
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
