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

/// Each element gets values of its own size and kind, so that none may borrow another's precision.
fn tallies<T: Number + Sample + Into<f64>>(cx: &Context, sizes: [f64; 4], tolerance: f64) -> Outcome {
    cx.require(T::DTYPE)?;
    cx.require_real_driver()?;
    for (len, count) in [(11, 70_001), (cx.size(1200, 5000), cx.size(80_003, 400_003))] {
        let value = |i: usize| match i % len {
            0 if i == len * 3000 % (count - count % len) => f64::NAN,
            1 if i == 1 => f64::INFINITY,
            2 if i == 2 => f64::NEG_INFINITY,
            3 if i < 2 * len => [f64::INFINITY, f64::NEG_INFINITY][i / len],
            4 => 0.0,
            // Small values are not lost beside a large one.
            5 => {
                if i == 5 {
                    1.0
                } else {
                    tolerance / 4.0
                }
            }
            own => sizes[own % 4] * (fraction(i) - 0.2),
        };
        let values = Vec::from_iter((0..count).map(|i| T::from_f64(value(i))));
        let mut exact = vec![(0.0_f64, 0.0_f64); len];
        for (i, &value) in values.iter().enumerate() {
            let ((sum, lost), value) = (exact[i % len], value.into());
            exact[i % len] = (
                sum + value,
                lost + if (sum + value).is_finite() { value - (sum + value - sum) } else { 0.0 },
            );
        }
        let (indices, values) =
            (Array::arange(0, count as u32, 1)? % len as u32, Array::from_vec(values, [count])?);
        let run = || {
            let mut sums = Array::<T>::zeros([len])?;
            sums.scatter_add(&indices, &values, 0)?;
            sums.to_vec().map(|sums| Vec::<f64>::from_iter(sums.into_iter().map(T::into)))
        };
        let (sums, again) = (run()?, run()?);
        ensure!(sums.iter().zip(again).all(|(first, second)| first.to_bits() == second.to_bits()));
        for (at, (found, (sum, lost))) in sums.into_iter().zip(exact).enumerate() {
            let is_close = (found - (sum + lost)).abs() <= tolerance * sum.abs();
            ensure!(
                is_close || found == sum || (found.is_nan() && sum.is_nan()),
                "{at} of {len}: {found} for {sum}"
            );
        }
    }
    Ok(())
}

pub fn weighted_histograms_are_accurate_f32(cx: &Context) -> Outcome {
    tallies::<f32>(cx, [1e-25, -1.0, 3e8, -1e30], 5e-7)
}

pub fn weighted_histograms_are_accurate_f64(cx: &Context) -> Outcome {
    // The CPU adds up each part one value after another.
    tallies::<f64>(cx, [1e-280, -1.0, 3e8, -1e300], if cx.device().is_cpu() { 1e-12 } else { 1e-15 })
}

fn counts_by<T: Number + Sample>(cx: &Context, each: T, times: fn(usize) -> T) -> Outcome {
    for (len, count) in [(7, 70_001), (cx.size(1000, 5000), cx.size(70_001, 400_003))] {
        let indices = Array::arange(0, count as u32, 1)? % len as u32;
        let (sums, counts) = cx.count(|| {
            let mut sums = Array::<T>::zeros([len])?;
            sums.scatter_add(&indices, each, 0)?;
            Ok(sums.eval().map(|()| sums)?)
        })?;
        check_equal(&sums, &[len], &Vec::from_iter((0..len).map(|at| times((count - at).div_ceil(len)))))?;
        ensure!(len > 7 || counts.peak < 5 * count as u64, "the values were stored: {counts:?}");
    }
    Ok(())
}

pub fn counts_store_no_values(cx: &Context) -> Outcome {
    counts_by(cx, 3_u32, |times| 3 * times as u32)?;
    counts_by(cx, -1_i64 << 33, |times| (-1 << 33) * times as i64)
}

pub fn long_rows_are_put_in_order(cx: &Context) -> Outcome {
    cx.require_large()?;
    let (shape, picks) = ([2, 4, 40_001], [3, 0, 3]);
    let rows = Array::arange(0, 6 * shape[2] as i32, 1)?.reshape([2, 3, shape[2]])?;
    let (mut table, mut expected) = (Array::full(shape, -1)?, Array::full(shape, -1)?);
    table.put(&Array::from_slice(&picks, [3])?, &rows, 1)?;
    for (entry, row) in picks.into_iter().enumerate() {
        expected.assign(s![.., row], rows.slice(s![.., entry])?)?;
    }
    check_same(&table, &expected)
}
