//! Scattered writes, of every size of element.

use super::{about, scramble, sizes};
use crate::prelude::*;

fn puts<T: Sample>(cx: &Context, element: fn(usize) -> T) -> Outcome {
    if !cx.device().supports(T::DTYPE) {
        return Ok(());
    }
    let small = [[1, 9, 1, 1], [2, 7, 20, 3], [1, 301, 600, 1], [1, 50, 9, 16]];
    let large = [[1, 70_001, 300_000, 1], [1, 5, 100_000, 2], [3, 5000, 900, 130]];
    sizes(cx, &small, &large).into_iter().try_for_each(|extents @ [outer, len, count, inner]| {
        let position = |i: usize| scramble(i) as usize % len;
        let indices = Array::from_vec((0..count).map(|i| position(i) as i32).collect(), [count])?;
        let values: Vec<T> = (0..outer * count * inner).map(|i| element(i + 77)).collect();
        let mut expected: Vec<T> = (0..outer * len * inner).map(element).collect();
        let mut target = Array::from_slice(&expected, [outer, len, inner])?;
        target.put(&indices, Array::from_slice(&values, [outer, count, inner])?, 1)?;
        for (i, value) in values.into_iter().enumerate() {
            expected[(i / inner / count * len + position(i / inner % count)) * inner + i % inner] = value;
        }
        about((T::DTYPE, extents), || check_equal(&target, &[outer, len, inner], &expected))
    })
}

pub fn put_keeps_the_last_value(cx: &Context) -> Outcome {
    puts(cx, |i| scramble(i).is_multiple_of(2))?;
    puts(cx, |i| scramble(i) as i8)?;
    puts(cx, |i| f16::from_f32((scramble(i) % 999) as f32))?;
    puts(cx, |i| i as f32)?;
    puts(cx, scramble)?;
    puts(cx, |i| Complex::new(i as f32, -1.0))?;
    puts(cx, |i| Complex::new(0.5, i as f64))
}

pub fn put_costs_the_rows_written(cx: &Context) -> Outcome {
    fn check<T: Sample>(cx: &Context, element: fn(usize) -> T) -> Outcome {
        const ROWS: usize = 512;
        const WIDTH: usize = 256;
        let mut expected = Vec::from_iter((0..ROWS * WIDTH).map(element));
        let mut table = Array::from_slice(&expected, [ROWS, WIDTH])?;
        let row = Array::from_vec(vec![element(5); WIDTH], [WIDTH])?;
        let [third, fourth, last] = [3, 4, -1].map(|index| Array::from_slice(&[index], [1]));
        let (third, fourth, last) = (third?, fourth?, last?);
        for (launches, step) in [1, 2, 3].into_iter().zip(0..) {
            let (_, counts) = cx.count(|| {
                match step {
                    0 => table.put(&third, &row, 0)?,
                    1 => table.put(&fourth, table.slice(s![7])?, 0)?,
                    _ => table.put(&last, table.take(&third, 0)?, 0)?,
                }
                Ok(table.eval()?)
            })?;
            ensure!(
                counts.launched <= launches && counts.peak <= 8 << 10 && counts.downloaded == 0,
                "{step}: {counts:?}"
            );
        }
        expected[3 * WIDTH..][..WIDTH].fill(element(5));
        expected.copy_within(7 * WIDTH..8 * WIDTH, 4 * WIDTH);
        expected[(ROWS - 1) * WIDTH..].fill(element(5));
        let earlier = table.clone();
        table.put(&third, element(6), 0)?;
        table.eval()?;
        check_equal(&earlier, &[ROWS, WIDTH], &expected)?;
        expected[3 * WIDTH..][..WIDTH].fill(element(6));
        check_equal(&table, &[ROWS, WIDTH], &expected)
    }
    check(cx, |i| i as f32)?;
    check(cx, |i| (i % 251) as u8)?;
    check(cx, |i| bf16::from_f32((i % 251) as f32))?;
    check(cx, |i| Complex::new(i as f32, 1.0))
}
