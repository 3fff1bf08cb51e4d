//! Sorts of rows that hold many ties.

use std::cmp::Ordering;

use super::{about, scramble, sizes};
use crate::prelude::*;

/// NaN, which is unordered even with itself, goes last.
fn order<T: PartialOrd>(a: &T, b: &T) -> Ordering {
    let is_nan = |x: &T| x.partial_cmp(x).is_none();
    a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}

/// Half of the elements are any bits, and the rest are `common` ones.
fn sorts<T: Sample + PartialOrd>(shapes: &[[usize; 2]], common: &[T], from_bits: fn(u64) -> T) -> Outcome {
    let element = |bits: u64| match bits % 251 < 125 {
        true => common[bits as usize % 127 % common.len()],
        false => from_bits(bits),
    };
    shapes.iter().try_for_each(|&[rows, len]| {
        let elements: Vec<T> = (0..rows * len).map(scramble).map(element).collect();
        let a = Array::from_slice(&elements, [rows, len])?;
        about((T::DTYPE, rows, len), || {
            let (positions, mut sorted) = (a.argsort(1)?.to_vec()?, Vec::new());
            for (row, positions) in elements.chunks(len).zip(positions.chunks(len)) {
                ensure!(positions.iter().all(|&position| (position as usize) < len));
                // Pairs that rise strictly are each there once.
                let rises =
                    |&a: &u32, &b: &u32| order(&row[a as usize], &row[b as usize]).then(a.cmp(&b)).is_lt();
                let fall = positions.windows(2).position(|pair| !rises(&pair[0], &pair[1]));
                ensure!(fall.is_none(), "out of order at {fall:?} of row {}", sorted.len() / len);
                sorted.extend(positions.iter().map(|&position| row[position as usize]));
            }
            check_equal(&a.t().sort(0)?.t(), &[rows, len], &sorted)
        })
    })
}

/// A short row, one that fits a workgroup, and a long one.
fn each_kind(cx: &Context) -> Vec<[usize; 2]> {
    sizes(cx, &[[1, 2100]], &[[9, 40], [3, 1000], [2, 70_001]])
}

const SPECIAL: [f64; 9] =
    [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN, 1e-40];

pub fn sort_f32(cx: &Context) -> Outcome {
    let small = [[100, 3], [7, 100], [2, 256], [2, 257], [1, 1024], [2, 1025]];
    let large = [
        [5, 1],
        [70_000, 2],
        [3, 513],
        [300, 2048],
        [2, 4096],
        [3, 4097],
        [2, 6144],
        [2, 6145],
        [1, 8193],
        [1, 1_000_003],
    ];
    sorts(&sizes(cx, &small, &large), &SPECIAL.map(|x| x as f32), |bits| f32::from_bits(bits as u32))
}

pub fn sort_32_bit_integers(cx: &Context) -> Outcome {
    sorts(&each_kind(cx), &[0, -1, i32::MIN, i32::MAX], |bits| bits as i32)?;
    sorts(&sizes(cx, &[[9, 40]], &[[3, 1000], [2, 70_001]]), &[0, u32::MAX - 1, u32::MAX], |bits| bits as u32)
}

/// So long that each workgroup takes several tiles.
pub fn sort_of_many_tiles(cx: &Context) -> Outcome {
    cx.require_large()?;
    // The factor is odd, so it permutes the numbers.
    let len = if cx.device().is_cpu() { 1 << 22 } else { 1u32 << 25 };
    let numbers = Array::arange(0, len, 1)?;
    let shuffled = (&numbers * 0x9e37_79b9) & (len - 1);
    let wrong =
        shuffled.sort(0)?.ne(&numbers)? | ((shuffled.argsort(0)? * 0x9e37_79b9) & (len - 1)).ne(&numbers)?;
    check_equal(&wrong.count_nonzero(..)?, &[], &[0])
}

pub fn sort_64_bit_types(cx: &Context) -> Outcome {
    cx.require(DType::F64)?;
    sorts(&each_kind(cx), &SPECIAL, f64::from_bits)?;
    let shapes = sizes(cx, &[[9, 40]], &[[3, 1000], [2, 70_001]]);
    sorts(&shapes, &[0, -1, 1 << 32, i64::MIN, i64::MAX], |bits| bits as i64)?;
    sorts(&shapes, &[0, 1 << 32, u64::MAX], |bits| bits)
}

pub fn sort_narrow_types(cx: &Context) -> Outcome {
    sorts(&each_kind(cx), &[0, i8::MIN, i8::MAX], |bits| bits as i8)?;
    sorts(&each_kind(cx), &SPECIAL.map(f16::from_f64), |bits| f16::from_bits(bits as u16))
}
