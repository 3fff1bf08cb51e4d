//! Indices that are used again and again, and what is remembered about them.

use fusor::OutOfRange::{self, Clip, Wrap};

use super::{about, fraction, scramble};
use crate::prelude::*;

/// Indices that only the device knows anything about.
fn computed(indices: &[i32]) -> Result<Array<i32>> {
    let indices = Array::from_slice(indices, [indices.len()])? ^ 0;
    indices.eval().map(|()| indices)
}

fn fractions<T: Sample>(shape: &[usize], make: fn(f64) -> T) -> Result<Array<T>> {
    Array::from_vec((0..shape.iter().product()).map(|i| make(fraction(i))).collect(), shape)
}

pub fn indices_are_checked_once(cx: &Context) -> Outcome {
    let (table, indices) = (Array::from_vec(vec![1, 2, 3, 4, 5], [5])?, computed(&[4, -2, 0])?);
    let (_, counts) = cx.count(|| Ok(table.take(&indices, 0)?))?;
    ensure!(counts.launched > 0, "{counts:?}");
    let ((taken, added), counts) = cx.count(|| {
        let mut added = table.clone();
        added.scatter_add(&indices.clone(), 10, 0)?;
        for _ in 0..2 {
            check_error(table.slice(s![..4])?.take(&indices, 0), &["take", "4"])?;
            check_error(table.slice(s![..1])?.put(&indices, 0, 0), &["put", "-2", "1"])?;
        }
        Ok((table.take(&indices, 0)?, added))
    })?;
    ensure!(counts.launched == 0 && counts.downloaded == 0, "{counts:?}");
    check_equal(&taken, &[3], &[5, 4, 1])?;
    check_equal(&added, &[5], &[11, 2, 3, 14, 15])?;

    // An update in place makes a new value, of which nothing is known.
    drop((taken, added));
    let mut indices = indices;
    indices += 1;
    check_error(table.take(&indices, 0), &["take", "5"]).map(drop)
}

/// Adds at `indices` three times, and holds each result to the exact sums and to the bits of the first call
/// with indices of which nothing is known.
fn check_repeats<T: Sample + fusor::Number + Into<f64>>(
    indices: &[i32],
    [outer, len, inner]: [usize; 3],
    rule: OutOfRange,
    (make, tolerance): (fn(f64) -> T, f64),
) -> Outcome {
    let count = indices.len();
    let (base, values) = (fractions(&[outer, len, inner], make)?, fractions(&[outer, count, inner], make)?);
    let mut exact = Vec::from_iter(base.to_vec()?.into_iter().map(T::into));
    for (i, value) in values.to_vec()?.into_iter().enumerate() {
        let index = indices[i / inner % count];
        let position =
            if rule == Clip { index.clamp(0, len as i32 - 1) } else { index.rem_euclid(len as i32) };
        exact[(i / inner / count * len + position as usize) * inner + i % inner] += value.into();
    }
    let mut first = None;
    for indices in [computed(indices)?, Array::from_slice(indices, [count])?] {
        for call in 0..3 {
            let mut sums = base.clone();
            let values = if call == 2 { values.maximum(make(0.0))? } else { values.clone() };
            sums.scatter_add_with(&indices, values, 1, rule)?;
            check_close(&sums, &[outer, len, inner], &exact, tolerance)?;
            let sums = Vec::from_iter(sums.to_vec()?.into_iter().map(|sum| sum.into().to_bits()));
            ensure!(*first.get_or_insert_with(|| sums.clone()) == sums, "call {call} has other bits");
        }
    }
    Ok(())
}

fn repeats<T: Sample + fusor::Number + Into<f64>>(cx: &Context, floats: (fn(f64) -> T, f64)) -> Outcome {
    cx.require(T::DTYPE)?;
    let count = if cx.require_real_driver().is_ok() { cx.size(20_011, 200_003) } else { 2311 };
    type Index = fn(usize, usize) -> usize;
    let spreads: [(&str, Index, usize); 6] = [
        ("short runs", |i, _| (i + scramble(i / 17) as usize % 2 * (16 - i % 17)) / 5, count / 5 + 9),
        ("skewed", |i, len| (fraction(i).powi(4) * len as f64) as usize, count / 8),
        ("all equal", |_, _| 3, 7),
        ("gaps", |i, len| [0, 1, len / 2, len - 2][(i / 700).min(3)], count),
        ("sparse and sorted", |i, _| i / 2 * 5, 3 * count),
        ("sparse", |i, len| scramble(i / 2) as usize % len, 3 * count),
    ];
    for (name, index, len) in spreads {
        let indices = Vec::from_iter((0..count).map(|i| index(i, len) as i32));
        about(name, || check_repeats(&indices, [1, len, 1], Clip, floats))?;
    }
    // These are sorted if they are clipped, but not if they wrap.
    let rising = Vec::from_iter((0..604).map(|i| i / 6 - 20));
    for (shape, count) in [([3, 50, 1], 604), ([70, 50, 1], 301), ([2, 50, 3], 301)] {
        for rule in [Clip, Wrap] {
            about((shape, rule), || check_repeats(&rising[..count], shape, rule, floats))?;
        }
    }
    match cx.is_large() {
        true => about("wide", || check_repeats(&rising, [1, 50, 300], Clip, floats)),
        false => Ok(()),
    }
}

pub fn repeated_scatters_keep_their_bits_f32(cx: &Context) -> Outcome {
    repeats(cx, (|x| x as f32, 2e-6))
}

pub fn repeated_scatters_keep_their_bits_f64(cx: &Context) -> Outcome {
    repeats(cx, (|x| x, 1e-15))
}

pub fn each_target_has_its_own_segments(_: &Context) -> Outcome {
    let indices = Array::from_vec((0..600).collect(), [600])?;
    let one = Complex::new(1f32, -2.0);
    for _ in 0..3 {
        for (len, rule, first) in [(3, Clip, 1.0), (3, Wrap, 200.0), (4, Wrap, 150.0)] {
            let mut sums = Array::zeros([len])?;
            sums.scatter_add_with(&indices, one, 0, rule)?;
            let mut expected = vec![one * first; len];
            expected[len - 1] = one * (600.0 - first * (len - 1) as f32);
            check_equal(&sums, &[len], &expected)?;
        }
    }
    // A view of sorted indices need not be sorted.
    let mut sums = Array::<f16>::zeros([600])?;
    sums.scatter_add(&indices.flip(0)?, indices.cast::<f16>()?, 0)?;
    check_equal(&sums, &[600], &Vec::from_iter((0..600u16).rev().map(|i| f16::from_f32(i.into()))))
}

pub fn repeated_scatters_sort_nothing(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    const COUNT: usize = 1_100_000;
    const LEN: usize = COUNT / 8;
    const SLACK: u64 = 32 << 10;
    let (device, values) = (cx.device(), Array::from_vec(vec![0.5f32; COUNT], [COUNT])?);
    let is_cpu = device.info().kind == DeviceKind::Cpu;
    for is_sorted in [true, false] {
        let list = (0..COUNT).map(|i| if is_sorted { i / 8 } else { i * 7 % LEN } as i32).collect();
        let live = || device.sync().map(|()| device.stats().bytes_live);
        let before = live()?;
        let indices = Array::from_vec(list, [COUNT])?;
        let with_indices = live()?;
        let call = || {
            let (sums, counts) = cx.count(|| {
                let mut sums = Array::zeros([LEN])?;
                sums.scatter_add_with(&indices, &values * 2.0, 0, Clip)?;
                Ok(sums.eval().map(|()| sums)?)
            })?;
            ensure!(is_cpu || counts.downloaded == 0, "{counts:?}");
            check_equal(&sums, &[LEN], &vec![8.0; LEN]).map(|()| counts)
        };
        // The values, the zeros, the search for tiles, and three levels of them at most.
        let (launches, bytes) = (6, (4 * (COUNT + LEN) * 9 / 8) as u64 + SLACK);
        let first = call()?;
        ensure!(is_cpu || !is_sorted || first.launched <= launches && first.peak <= bytes, "{first:?}");
        ensure!(live()? == with_indices, "one use keeps {} bytes", live()? - with_indices);
        call()?;
        let (kept, third) = (live()? - with_indices, call()?);
        let needed = 4 * if is_sorted { LEN } else { LEN + COUNT } as u64;
        ensure!(kept <= needed * 9 / 8 + SLACK, "{kept} bytes are kept");
        ensure!(third.launched <= launches && third.downloaded == 0, "{third:?}");
        ensure!(is_cpu && !is_sorted || third.peak <= bytes, "{third:?}");
        drop(indices);
        ensure!(live()? == before, "{} bytes outlive the indices", live()? - before);
    }
    Ok(())
}
