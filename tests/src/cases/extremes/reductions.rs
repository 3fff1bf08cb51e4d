//! Sums, products, moments and norms. The answers for whole tables are in `fixtures/extremes.txt`.

use fusor::{Float, Inexact, linalg};

use super::{INF, NAN, named, vector};
use crate::prelude::*;

const FORMULA: Fixture = Fixture(include_str!("../../../fixtures/extremes.txt"));

/// `found` is within 32 epsilons of the fixture's answer, or of `floor`. The least normal number is
/// allowed too, since a subnormal result has few digits.
fn agrees<T: Float + Sample>(found: Array<T>, name: &str, floor: f64) -> Outcome {
    let (shape, expected) = FORMULA.elements::<T>(&format!("{name}{}", 8 * size_of::<T>()))?;
    let [epsilon, least] = [T::epsilon(), T::min_positive_value()].map(|x| x.to_f64().unwrap());
    named(name, check_within(&found, &shape, &expected, 32.0 * epsilon, least.max(32.0 * epsilon * floor)))
}

/// The table, and its finite rows as complex numbers.
fn table<T: Float + Sample>(cx: &Context) -> Outcome<(Array<T>, Array<Complex<T>>)>
where
    Complex<T>: Inexact<Part = T>,
{
    cx.require(T::DTYPE)?;
    let a = FORMULA.array::<T>(&format!("rows{}", 8 * size_of::<T>()))?;
    let z = Array::from_parts(&a.slice(s![..15, ..3])?, a.slice(s![..15, 3..])?)?;
    Ok((a, z))
}

fn moments<T: Float + Sample>(cx: &Context) -> Outcome
where
    Complex<T>: Inexact<Part = T>,
{
    let (a, z) = table::<T>(cx)?;
    agrees(a.average(1, &a.ones_like())?, "mean", 0.0)?;
    agrees(a.var(1, 0)?, "var", 0.0)?;
    agrees(a.std(1, 1)?, "std", 0.0)?;
    agrees(z.std(1, 0)?, "std_z", 0.0)?;
    agrees(a.nanmean(1)?, "nanmean", 0.0)?;
    agrees(a.nanvar(1, 1)?, "nanvar", 0.0)?;
    agrees(a.nanstd(1, 0)?, "nanstd", 0.0)?;
    let first = a.slice(s![0])?;
    agrees(a.average(1, &first)?, "average", 0.0)?;
    agrees(first.broadcast_to([5, 6])?.average(1, &a.slice(s![..5])?)?, "weighted_by", 0.0)?;
    agrees(a.cov(1)?, "cov", 0.0)?;
    agrees(a.corrcoef()?, "corrcoef", 1.0)?;
    agrees(a.median(1)?, "median", 0.0)
}

pub fn moments_of_f32(cx: &Context) -> Outcome {
    moments::<f32>(cx)
}

pub fn moments_of_f64(cx: &Context) -> Outcome {
    moments::<f64>(cx)
}

fn norms_and_products<T: Float + Sample>(cx: &Context) -> Outcome
where
    Complex<T>: Inexact<Part = T>,
{
    let (a, z) = table::<T>(cx)?;
    agrees(linalg::norm(&a, 1)?, "norm", 0.0)?;
    agrees(linalg::norm(&z, 1)?, "norm_z", 0.0)?;
    agrees(linalg::norm_with(&a, 1, 3.0)?, "norm_cube", 0.0)?;
    agrees(linalg::norm_with(&a, 1, -2.0)?, "norm_negative", 0.0)?;
    agrees(a.prod(1)?, "prod", 0.0)?;
    agrees(a.nanprod(1)?, "nanprod", 0.0)?;
    agrees(a.cumprod(1)?, "cumprod", 0.0)?;
    agrees(a.logsumexp(1)?, "logsumexp", 0.0)?;
    agrees(a.softmax(1)?, "softmax", 0.0)
}

pub fn norms_and_products_of_f32(cx: &Context) -> Outcome {
    norms_and_products::<f32>(cx)?;
    check_close(&linalg::norm(&vector(&[1e20f32, 1.0, 1.0])?, ..)?, &[], &[1e20], 1e-6)
}

pub fn norms_and_products_of_f64(cx: &Context) -> Outcome {
    norms_and_products::<f64>(cx)
}

pub fn integer_sums_widen(_: &Context) -> Outcome {
    let bytes = vector(&[200u8, 100])?;
    check_equal(&bytes.sum(..)?, &[], &[300u64])?;
    check_equal(&bytes.cumprod(0)?, &[2], &[200u64, 20_000])?;
    check_equal(&bytes.wrapping_sum(..)?, &[], &[44u8])?;
    check_equal(&bytes.wrapping_cumprod(0)?, &[2], &[200u8, 32])?;
    check_equal(&bytes.sum_by_key(&vector(&[7, 7])?, 0)?.1, &[1], &[300u64])?;
    let words = Array::full([2, 2], i32::MIN)?;
    check_equal(&words.prod(0)?, &[2], &[1i64 << 62; 2])?;
    check_equal(&words.flatten().cumsum(0)?, &[4], &[1i64, 2, 3, 4].map(|count| -count << 31))?;
    check_equal(&linalg::trace(&words)?, &[], &[-1i64 << 32])?;
    let image = Array::from_vec(vec![u16::MAX; 300 * 300], [300, 300])?;
    check_equal(&image.sum(..)?, &[], &[90_000 * 65_535u64])
}

pub fn sums_of_float_literals_need_no_annotation(cx: &Context) -> Outcome {
    cx.require(DType::F64)?;
    assert_eq!(Array::from_slice(&[1.5, 2.0], [2])?.sum(..)?.item()?, 3.5);
    assert_eq!(Array::full([2], Complex::new(0.0, 2.0))?.prod(..)?.item()?.re, -4.0);
    Ok(())
}

pub fn long_products(cx: &Context) -> Outcome {
    let pairs = |a: f32, b: f32, count: usize| vector(&[a, b].repeat(count));
    check_equal(&pairs(2.0, 0.5, 500)?.prod(..)?, &[], &[1.0])?;
    check_equal(&Array::arange(0.0f32, 1000.0, 1.0)?.prod(..)?, &[], &[0.0])?;
    check_equal(
        &pairs(1.0, 1.0, 500)?.maximum(Array::arange(-988.0, 12.0, 1.0)?)?.prod(..)?,
        &[],
        &[39_916_800.0],
    )?;
    check_equal(&pairs(INF, 0.5, 500)?.prod(..)?, &[], &[INF])?;
    check_equal(&pairs(INF, 0.0, 500)?.prod(..)?, &[], &[NAN])?;
    for (a, b, count) in
        [(-10.0, 0.1, 499), (3e30, 1.0 / 3e30, 500), (1.0 - 1e-6, 1.0, cx.size(500, 1 << 20))]
    {
        let expected = (f64::from(a) * f64::from(b)).powi(count as i32);
        named((a, b), check_close(&pairs(a, b, count)?.prod(..)?, &[], &[expected], 1.2e-7 * count as f64))?;
    }
    // Down the columns, half of the factors come before the others.
    let halves = vector(&[[4.0f32; 600], [0.25; 600]].concat())?.reshape([400, 3])?;
    check_equal(&halves.prod(0)?, &[3], &[1.0; 3])?;
    check_equal(&halves.cast::<f16>()?.prod(..)?, &[], &[f16::ONE])
}

pub fn products_of_pairs_store_no_pairs(cx: &Context) -> Outcome {
    const LEN: usize = 2000;
    let x = Array::from_vec([2.0f32, 0.5].repeat(LEN / 2), [LEN])?;
    let products = (x.expand_dims(0)? * x.signum().expand_dims(1)?).prod(1)?;
    let ((), counts) = cx.count(|| Ok(products.eval()?))?;
    // The pairs would take 16 MB.
    ensure!(counts.peak < 1 << 20, "{counts:?}");
    check_equal(&products, &[LEN], &[1.0; LEN])
}

pub fn complex_and_keyed_products(cx: &Context) -> Outcome {
    let len = cx.size(8, 1000);
    let (huge, tiny) = (2f32.powi(100), 2f32.powi(-100));
    let x = vector(&[huge, huge, tiny, tiny].repeat(len / 4))?;
    let z = Array::from_parts(&x.zeros_like(), &x)?;
    check_equal(&z.prod(..)?, &[], &[Complex::from(1.0)])?;
    check_equal(&z.cumprod(0)?.slice(s![3..;4])?, &[len / 4], &vec![Complex::from(1.0); len / 4])?;
    let keys = Array::arange(0, len as i32, 1)? / (len as i32 / 2);
    check_equal(&x.prod_by_key(&keys, 0)?.1, &[2], &[1.0; 2])
}

pub fn long_constant_rows_have_no_spread(cx: &Context) -> Outcome {
    for len in [7, 1001, cx.size(40_001, 3_000_001)] {
        let rows = [0.1f32, 1e8 + 8.0, -3e-30].map(|value| vec![value; len]).concat();
        let a = Array::from_vec(rows, [3, len])?;
        named(len, check_equal(&a.std(1, 1)?, &[3], &[0.0; 3]))?;
        named(len, check_equal(&a.corrcoef()?, &[3, 3], &[NAN; 9]))?;
    }
    // Two outliers whose sum overflows are still a spread.
    let mut outliers = vec![0.0f32; 1_000_000];
    outliers[..2].fill(3e38);
    check_close(&vector(&outliers)?.std(.., 0)?, &[], &[3e38 * (2e-6 * (1.0 - 2e-6f64)).sqrt()], 4e-6)?;
    check_equal(&vector(&[1.0f32, 2.0])?.average(0, &vector(&[1.0, -1.0])?)?, &[], &[NAN])
}

pub fn small_exponentials_are_not_absorbed(_: &Context) -> Outcome {
    let (logits, small) = (vector(&[0.0f32, -40.0])?, (-40f64).exp());
    check_close(&logits.logsumexp(..)?, &[], &[small], 1e-6)?;
    check_close(&logits.log_softmax(0)?, &[2], &[-small, -40.0], 1e-6)?;
    check_equal(&vector(&[INF, 0.0])?.log_softmax(0)?, &[2], &[NAN, -INF])
}
