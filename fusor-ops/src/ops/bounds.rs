//! What is known of a tensor's values without reading it.
//!
//! The result of `argmax` along 10 columns is from 0 to 9, so `take` need not wait for a GPU to check
//! it. Likewise a filter need not provide for infinite weights if they were finite on the host, and
//! `scatter_add` need not sort indices that were in order there.

use fusor_core::DType;
use fusor_core::graph::Stored;
use fusor_core::ir::part_of;
use half::{bf16, f16};

use crate::tracing::innermost_loop;
use crate::{Tensor, is_signed};

/// Longer host data is not searched: that would slow every large upload for the sake of a few. But a
/// search for integers out of order ends at the first, so it costs only those that are nearly sorted.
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
    /// Whether the elements are known never to fall, in row-major order.
    pub is_sorted: bool,
    /// Whether some floats may be NaN instead.
    pub may_be_nan: bool,
}

impl Bounds {
    pub fn new(least: i128, greatest: i128, attained: bool) -> Option<Self> {
        let (least, greatest) = (least.try_into().ok()?, greatest.try_into().ok()?);
        Some(Self { least, greatest, attained, is_sorted: false, may_be_nan: false })
    }

    pub fn ends(self) -> [i128; 2] {
        [self.least.into(), self.greatest.into()]
    }

    /// The bounds of host data. If it `is_leaving` the host, this is the last look at it that needs no wait,
    /// so ordinary floats have them too, and sorted integers of any length.
    pub fn of_elements(dtype: DType, bytes: &[u8], is_leaving: bool) -> Option<Self> {
        let is_short = bytes.len() <= MOST_SEARCHED * dtype.size();
        let of_integers = match dtype {
            _ if !is_short && !is_leaving => return None,
            DType::I8 => Self::of_integers::<i8>,
            DType::I16 => Self::of_integers::<i16>,
            DType::I32 => Self::of_integers::<i32>,
            DType::I64 => Self::of_integers::<i64>,
            DType::U8 => Self::of_integers::<u8>,
            DType::U16 => Self::of_integers::<u16>,
            DType::U32 => Self::of_integers::<u32>,
            DType::U64 => Self::of_integers::<u64>,
            _ => {
                return Self::new(-ORDINARY as i128, ORDINARY as i128, false)
                    .filter(|_| is_short && is_leaving && are_ordinary(dtype, bytes));
            }
        };
        of_integers(bytes)
    }

    fn of_integers<I: Into<i128> + Ord + bytemuck::Pod>(bytes: &[u8]) -> Option<Self> {
        let elements = bytemuck::try_cast_slice::<u8, I>(bytes).ok()?;
        let (first, last, is_short) =
            (*elements.first()?, *elements.last()?, elements.len() <= MOST_SEARCHED);
        // A long array with equal ends is more likely zeros to add to than indices.
        if (is_short || first < last) && is_sorted(elements) {
            return Some(Self { is_sorted: true, ..Self::new(first.into(), last.into(), true)? });
        }
        let elements = is_short.then_some(elements)?.iter().copied();
        Self::new(elements.clone().reduce(I::min)?.into(), elements.reduce(I::max)?.into(), true)
    }

    /// What an integer type can hold.
    pub fn of_dtype(dtype: DType) -> Option<Self> {
        let bits = 8 * dtype.size() as u32;
        let least = if is_signed(dtype) { -(1 << (bits - 1)) } else { 0 };
        dtype.is_integer().then(|| Self::new(least, least + (1 << bits) - 1, false))?
    }

    /// The bounds after a cast to `dtype`, if that holds them all. A NaN becomes 0.
    pub fn cast(self, dtype: DType) -> Option<Self> {
        if self.may_be_nan {
            return Self::new(self.least.min(0).into(), self.greatest.max(0).into(), false)?.cast(dtype);
        }
        let fits = match Self::of_dtype(dtype) {
            Some(room) => room.least <= self.least && self.greatest <= room.greatest,
            None => dtype == DType::U64 && self.least >= 0,
        };
        fits.then_some(self)
    }
}

/// Of one or more elements.
fn is_sorted<I: Ord>(elements: &[I]) -> bool {
    // Within a block a fold vectorises, and between blocks the search can stop.
    const BLOCK: usize = 256;
    let mut blocks = elements.chunks(BLOCK).zip(elements[1..].chunks(BLOCK));
    blocks.all(|(these, next)| these.iter().zip(next).fold(true, |all, (this, next)| all & (this <= next)))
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
        result.into().with_bounds(self.bounds.map(|bounds| Bounds { is_sorted: false, ..bounds }))
    }

    /// Wraps what has some of this tensor's elements.
    pub(crate) fn part(&self, result: Tensor) -> Self {
        result.with_bounds(self.bounds.map(|bounds| Bounds { attained: false, is_sorted: false, ..bounds }))
    }

    /// Whether every element is known to be finite and of modest size, without running or waiting for
    /// anything. That is known of integers, of floats with bounds, and of those that the CPU has stored.
    pub fn is_ordinary(&self) -> bool {
        if self.dtype().is_integer() || self.bounds.is_some_and(|bounds| !bounds.may_be_nan) {
            return true;
        }
        // A loop's body must be recorded the same each time, whatever has been stored meanwhile.
        if innermost_loop().is_some() && self.device().is_cpu() && self.evaluate().is_err() {
            return false;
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
