//! What is known of a tensor's values without reading it.
//!
//! The result of `argmax` along 10 columns is from 0 to 9, so `take` need not wait for a GPU to check
//! it. Likewise a filter need not provide for infinite weights if they were finite on the host.

use fusor_core::DType;
use fusor_core::graph::Stored;
use fusor_core::ir::part_of;
use half::{bf16, f16};

use crate::{Tensor, is_signed};

/// Longer host data is not searched: that would slow every large upload for the sake of a few.
const MOST_SEARCHED: usize = 1 << 20;

/// Floats below this size are ordinary: no sum of their products overflows.
const ORDINARY: f32 = 1e9;

/// No element is outside `least..=greatest`.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub least: i64,
    pub greatest: i64,
    /// Whether both ends are elements.
    pub attained: bool,
}

impl Bounds {
    pub fn new(least: i128, greatest: i128, attained: bool) -> Option<Self> {
        Some(Self { least: least.try_into().ok()?, greatest: greatest.try_into().ok()?, attained })
    }

    /// The bounds of host data. Ordinary floats have them too, if `floats_count`.
    pub fn of_elements(dtype: DType, bytes: &[u8], floats_count: bool) -> Option<Self> {
        fn extremes<I: Into<i128> + Ord + bytemuck::Pod>(bytes: &[u8]) -> Option<Bounds> {
            let elements = bytemuck::try_cast_slice::<u8, I>(bytes).ok()?.iter().copied();
            Bounds::new(elements.clone().reduce(I::min)?.into(), elements.reduce(I::max)?.into(), true)
        }
        match dtype {
            _ if bytes.len() > MOST_SEARCHED * dtype.size() => None,
            DType::I8 => extremes::<i8>(bytes),
            DType::I16 => extremes::<i16>(bytes),
            DType::I32 => extremes::<i32>(bytes),
            DType::I64 => extremes::<i64>(bytes),
            DType::U8 => extremes::<u8>(bytes),
            DType::U16 => extremes::<u16>(bytes),
            DType::U32 => extremes::<u32>(bytes),
            DType::U64 => extremes::<u64>(bytes),
            _ => Self::new(-ORDINARY as i128, ORDINARY as i128, false)
                .filter(|_| floats_count && are_ordinary(dtype, bytes)),
        }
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

impl Tensor {
    pub(crate) fn with_bounds(self, bounds: Option<Bounds>) -> Self {
        Self { bounds, ..self }
    }

    /// Notes that its elements are positions along an axis of `len` elements.
    pub(crate) fn positions_below(self, len: usize) -> Self {
        self.with_bounds(Bounds::new(0, len as i128 - 1, false))
    }

    /// Wraps what has every element of this tensor, and no other.
    pub(crate) fn rearranged(&self, result: impl Into<Tensor>) -> Self {
        result.into().with_bounds(self.bounds)
    }

    /// Wraps what has some of this tensor's elements.
    pub(crate) fn part(&self, result: Tensor) -> Self {
        result.with_bounds(self.bounds.map(|bounds| Bounds { attained: false, ..bounds }))
    }

    /// Whether every element is known to be finite and of modest size, without running or waiting for
    /// anything. That is known of integers, of floats with bounds, and of those that the CPU has stored.
    pub fn is_ordinary(&self) -> bool {
        if self.dtype().is_integer() || self.bounds.is_some() {
            return true;
        }
        let Some(Stored { buffer, .. }) = self.node.as_stored().filter(|_| self.device().is_cpu()) else {
            return false;
        };
        // SAFETY: no step writes to a buffer that a handle reaches, and this is such a handle.
        let bytes = unsafe { buffer.host_bytes() };
        // The whole buffer is read, whatever the layout, so it must not be much more than the tensor.
        bytes.is_some_and(|bytes| bytes.len() <= 4 * self.node.bytes() && are_ordinary(self.dtype(), bytes))
    }
}
