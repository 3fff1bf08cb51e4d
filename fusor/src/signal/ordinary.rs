//! What can be learnt of an operand without running or waiting for anything.

use fusor_core::DType;
use fusor_core::dtype::part_of;
use fusor_core::graph::{Node, Stored};

use crate::{bf16, f16};

/// No sum of products of smaller numbers overflows.
const LARGEST: f32 = 1e9;

/// Whether every element is known to be finite and of modest size, so that a filter can leave out its
/// care for those that are not. That is known of integers, and of floats that the CPU has stored.
/// The results agree to rounding either way.
pub(super) fn is_ordinary(x: &Node) -> bool {
    if x.dtype().is_integer() {
        return true;
    }
    let Some(Stored { buffer, .. }) = x.as_stored().filter(|_| x.device().is_cpu()) else { return false };
    // SAFETY: no step writes to a buffer that a handle reaches, and `x` is such a handle.
    let bytes = unsafe { buffer.host_bytes() };
    // The whole buffer is read, whatever the layout, so it must not be much more than `x`.
    bytes.filter(|bytes| bytes.len() <= 4 * x.bytes()).is_some_and(|bytes| match part_of(x.dtype()) {
        DType::F16 => all_small(bytes, f16::to_f32),
        DType::BF16 => all_small(bytes, bf16::to_f32),
        DType::F32 => all_small(bytes, |x: f32| x),
        _ => all_small(bytes, |x: f64| x as f32),
    })
}

fn all_small<T: bytemuck::Pod>(bytes: &[u8], size: impl Fn(T) -> f32) -> bool {
    // A fold vectorises, where `all` would stop to look at each answer.
    let all = |elements: &[T]| elements.iter().fold(true, |all, &x| all & (size(x).abs() < LARGEST));
    bytemuck::try_cast_slice(bytes).is_ok_and(all)
}
