//! Lists of arrays, complex scaling, writes through slices, and reads without a copy.

use crate::prelude::*;

pub fn lists_may_own_their_arrays(cx: &Context) -> Outcome {
    let parts = Array::arange(0, 4, 1)?.square().split(2, 0)?;
    cx.device().resolve(&parts)?;
    ensure!(cx.count(|| Ok(parts[1].eval()?))?.1.launched == 0);
    check_equal(&concat(&parts, 0)?, &[4], &[0, 1, 4, 9])?;
    check_equal(&stack(&parts, 1)?, &[2, 2], &[0, 4, 1, 9])
}

pub fn a_real_scales_a_complex_array(_: &Context) -> Outcome {
    let mut z = Array::from_slice(&[Complex::new(1.0f32, -2.0), Complex::new(f32::INFINITY, 4.0)], [2])?;
    let x = Array::from_slice(&[3.0f32, 0.5], [2])?;
    z /= 0.5;
    // As a complex factor, its zero would meet the infinity.
    check_equal(&(&z * &x * 2.0), &[2], &[Complex::new(12.0, -24.0), Complex::new(f32::INFINITY, 8.0)])?;
    check_close(&(&z / x).imag(), &[2], &[-4.0 / 3.0, 16.0], 1e-6)?;
    check_error(z.try_mul(Array::<f32>::ones([3])?), &["[2]", "[3]"]).map(drop)
}

pub fn a_mutable_slice_writes_through(_: &Context) -> Outcome {
    let mut a = Array::arange(0, 6, 1)?.reshape([2, 3])?;
    let before = a.clone();
    let mut row = a.slice_mut(s![1, ..;-1])?;
    row.slice_mut(s![0])?.fill(7);
    let mut ends = row.slice_mut(s![..;2])?;
    ends *= 10;
    check_error(ends.assign(&before), &["assign", "[2, 3]"])?;
    check_equal(&row.to_array(), &[3], &[70, 4, 30])?;
    check_error(a.slice_mut(s![2]), &["2"])?;
    check_equal(&a, &[2, 3], &[0, 1, 2, 30, 4, 70])?;
    check_equal(&before, &[2, 3], &[0, 1, 2, 3, 4, 5])
}

pub fn the_cpu_lends_and_gives_its_memory(cx: &Context) -> Outcome {
    let values = Vec::from_iter(0..1000u32);
    let (is_cpu, given) = (cx.device().is_cpu(), values.clone());
    let (address, a) = (given.as_ptr(), Array::from_vec(given, [10, 100])?);
    let (row, turned) = (a.slice(s![3])?, a.t());
    ensure!(*row.as_slice()? == values[300..400] && *turned.as_slice()? == turned.to_vec()?);
    ensure!(!is_cpu || row.as_slice()?.as_ptr() == address.wrapping_add(300));
    // What others share stays theirs.
    ensure!(
        a.clone().into_vec()? == values
            && a.slice(s![..])?.into_vec()? == values
            && row.into_vec()? == values[300..400]
    );
    let (doubled, cost) = cx.count(|| Ok((&a * 2).into_vec()?))?;
    ensure!(doubled[999] == 1998 && cost.launched == 1 && (!is_cpu || cost.peak < 5000), "{cost:?}");
    ensure!(a.gt(997)?.into_vec()?[997..] == [false, true, true]);
    drop(turned);
    let back = a.into_vec()?;
    ensure!(back == values && (!is_cpu || back.as_ptr() == address));
    Ok(())
}

pub fn a_copy_lets_go_of_its_source(cx: &Context) -> Outcome {
    let before = cx.device().stats().bytes_live;
    let row = Array::from_vec(Vec::from_iter(0..100_000u32), [1000, 100])?.slice(s![7])?.copy()?;
    cx.device().sync()?;
    ensure!(cx.device().stats().bytes_live <= before + 400, "{:?}", cx.device().stats());
    check_equal(&row, &[100], &Vec::from_iter(700..800))
}
