//! Scans of whole numbers, which are exact in any order.

use fusor::Number;

use super::{about, fraction, repeatable, scramble, sizes};
use crate::prelude::*;

/// Checks a scan along the middle axis against a loop of `step`.
fn scanned<T: Sample>(
    shape: [usize; 3],
    element: impl Fn(usize) -> T,
    scan: fn(&Array<T>, i32) -> Result<Array<T>>,
    step: fn(T, T) -> T,
) -> Outcome {
    let [outer, len, inner] = shape;
    let mut elements: Vec<T> = (0..outer * len * inner).map(element).collect();
    let found = scan(&Array::from_slice(&elements, shape)?, 1)?;
    for block in elements.chunks_mut(len * inner) {
        (inner..block.len()).for_each(|i| block[i] = step(block[i - inner], block[i]));
    }
    about((T::DTYPE, shape), || check_equal(&found, &shape, &elements))
}

fn sums<T: Number<Sum = T> + Sample>(shapes: &[[usize; 3]]) -> Outcome {
    let small = |i| T::from_f64((scramble(i) % 7) as f64 - 3.0);
    shapes.iter().try_for_each(|&shape| scanned(shape, small, Array::cumsum, |a, b| a + b))
}

pub fn scan_rows(cx: &Context) -> Outcome {
    let small = [
        [70, 3],
        [9, 100],
        [1, 256],
        [3, 200],
        [1, 2048],
        [3, 1023],
        [1, 4096],
        [1, 4097],
        [2, 8196],
        [2, 9001],
    ];
    let large = [
        [1000, 1],
        [1000, 2],
        [1000, 32],
        [1000, 33],
        [100, 512],
        [70, 2052],
        [70_000, 4],
        [1, 8192],
        [2, 16_384],
        [2, 16_388],
        [1, 131_073],
        [3, 262_148],
        [5, 300_007],
    ];
    sums::<f32>(&sizes(cx, &small, &large).into_iter().map(|[rows, len]| [rows, len, 1]).collect::<Vec<_>>())
}

pub fn scan_columns(cx: &Context) -> Outcome {
    let large = [[1, 32, 1000], [7, 33, 129], [1, 100_003, 2], [2, 1500, 700], [50_000, 5, 2]];
    sums::<f32>(&sizes(cx, &[[2, 3, 70], [3, 17, 5], [2, 1100, 3]], &large))
}

pub fn scan_operations(cx: &Context) -> Outcome {
    for shape in sizes(cx, &[[2, 4500, 1]], &[[1, 600_001, 1], [2, 1100, 3], [40, 50, 1]]) {
        let late = shape.iter().product::<usize>() * 7 / 8;
        let rising = |i| if i == late { f32::NAN } else { (i + scramble(i) as usize % 5000) as f32 };
        scanned(shape, rising, Array::cummax, |a, b| if a.is_nan() || a > b { a } else { b })?;
        scanned(shape, |i| (scramble(i) % 5000) as i32 - i as i32, Array::cummin, i32::min)?;
        scanned(shape, |i| scramble(i) as u32 | 1, Array::wrapping_cumprod, u32::wrapping_mul)?;
    }
    Ok(())
}

pub fn scan_wide_and_narrow_types(cx: &Context) -> Outcome {
    let shapes = sizes(cx, &[[1, 4501, 1]], &[[3, 300_002, 1], [2, 1100, 3], [40, 51, 1]]);
    shapes.iter().try_for_each(|&shape| {
        scanned(shape, |i| scramble(i) as i8, Array::wrapping_cumsum, i8::wrapping_add)
    })?;
    cx.require(DType::F64)?;
    sums::<f64>(&shapes)?;
    shapes.iter().try_for_each(|&shape| scanned(shape, scramble, Array::cumsum, u64::wrapping_add))
}

pub fn scan_is_accurate_and_repeatable(cx: &Context) -> Outcome {
    for (len, inner) in [(cx.size(20_000, 9_000_000), 1), (cx.size(3000, 1_000_000), 2)] {
        let elements: Vec<f32> = (0..len * inner).map(|i| fraction(i) as f32 + 0.1).collect();
        let a = Array::from_slice(&elements, [len, inner])?;
        let mut totals = vec![0.0; inner];
        for (i, (found, x)) in repeatable(|| a.cumsum(0))?.to_vec()?.into_iter().zip(elements).enumerate() {
            let total = &mut totals[i % inner];
            *total += f64::from(x);
            ensure!((f64::from(found) - *total).abs() < 2e-6 * *total, "sum {i} is {found}, not {total}");
        }
    }
    Ok(())
}

/// Enough for a tree of three levels, where the device holds as much.
pub fn scan_of_many_pieces(cx: &Context) -> Outcome {
    cx.require_large()?;
    let most = if cx.device().is_cpu() { 1 << 24 } else { 300_000_001 };
    let counts = Array::arange(0, (cx.device().info().max_buffer_size / 4).min(most) as u32, 1)?;
    // The first n odd numbers add up to n².
    let wrong = (&counts * 2 + 1).wrapping_cumsum(0)?.ne((&counts + 1).square())?;
    check_equal(&wrong.count_nonzero(..)?, &[], &[0])
}
