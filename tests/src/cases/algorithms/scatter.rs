//! Scattered sums, from no collisions to nothing else.

use fusor::Number;

use super::{about, fraction, repeatable, scramble, sizes};
use crate::prelude::*;

/// The axes before, the target's extent, the number of indices, and the axes after.
type Extents = [usize; 4];

fn scatters<T: Number + Sample>(cx: &Context, element: fn(usize) -> T, add: fn(T, T) -> T) -> Outcome {
    cx.require(T::DTYPE)?;
    let small: [Extents; 3] = [[1, 5, 1500, 1], [2, 7, 300, 3], [1, 5000, 17, 1]];
    let large = [
        [1, 1, 100_000, 1],
        [1, 4000, 300_000, 1],
        [1, 70_000, 300_000, 1],
        [3, 50, 256, 130],
        [1, 9, 1, 1],
        [1, 5000, 900, 100],
        [2, 5000, 900, 1],
    ];
    sizes(cx, &small, &large).into_iter().try_for_each(|extents @ [outer, len, count, inner]| {
        // Every third index is the last position, which makes one long run.
        let position = |i: usize| if i.is_multiple_of(3) { len - 1 } else { scramble(i) as usize % len };
        let indices = Array::from_vec((0..count).map(|i| position(i) as u32).collect(), [count])?;
        let values: Vec<T> = (0..outer * count * inner).map(element).collect();
        let mut expected: Vec<T> = (0..outer * len * inner).map(element).collect();
        let mut target = Array::from_slice(&expected, [outer, len, inner])?;
        target.scatter_add(&indices, Array::from_slice(&values, [outer, count, inner])?, 1)?;
        for (i, value) in values.into_iter().enumerate() {
            let sum =
                &mut expected[(i / inner / count * len + position(i / inner % count)) * inner + i % inner];
            *sum = add(*sum, value);
        }
        about((T::DTYPE, extents), || check_equal(&target, &[outer, len, inner], &expected))
    })
}

pub fn scatter_f32(cx: &Context) -> Outcome {
    scatters(cx, |i| (scramble(i) % 9) as f32 - 4.0, |a, b| a + b)
}

pub fn scatter_f64(cx: &Context) -> Outcome {
    cx.require_large()?;
    scatters(cx, fraction, |a, b| a + b)
}

pub fn scatter_integers(cx: &Context) -> Outcome {
    scatters(cx, |i| scramble(i) as i32, i32::wrapping_add)
}

pub fn scatter_64_bit_integers(cx: &Context) -> Outcome {
    scatters(cx, |i| scramble(i) as i64 >> (i % 64), i64::wrapping_add)
}

pub fn scatter_is_accurate_and_repeatable(cx: &Context) -> Outcome {
    let count = cx.size(3000, 3_000_000);
    let values: Vec<f32> = (0..count).map(|i| fraction(i) as f32 + 0.1).collect();
    let expected = [0, 1].map(|first| values[first..].iter().step_by(2).map(|&x| f64::from(x)).sum::<f64>());
    let (indices, values) = (Array::arange(0, count as u32, 1)? & 1, Array::from_vec(values, [count])?);
    let sums = repeatable(|| {
        let mut sums = Array::zeros([2])?;
        sums.scatter_add(&indices, &values, 0).map(|()| sums)
    })?;
    check_close(&sums, &[2], &expected, 2e-6)
}
