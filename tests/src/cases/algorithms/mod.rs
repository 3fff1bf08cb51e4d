//! Matrix products, scans, sorts, Fourier transforms and scatters, on each side of the sizes at which
//! a backend changes its algorithm.

mod fft;
mod matmul;
mod put;
mod repeated;
mod scan;
mod scatter;
mod sort;

use self::fft::*;
use self::matmul::*;
use self::put::*;
use self::repeated::*;
use self::scan::*;
use self::scatter::*;
use self::sort::*;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    matmul_tiles,
    matmul_thin_and_deep,
    matmul_views,
    matmul_of_heads,
    matmul_f64,
    matmul_f16,
    matmul_bf16,
    matmul_keeps_every_bit_of_f32,
    matmul_of_pending_views,
    scan_rows,
    scan_columns,
    scan_operations,
    scan_wide_and_narrow_types,
    scan_is_accurate_and_repeatable,
    scan_of_many_pieces,
    sort_f32,
    sort_32_bit_integers,
    sort_64_bit_types,
    sort_narrow_types,
    sort_of_many_tiles,
    fft_complex,
    fft_real,
    fft_f64,
    fft_keeps_rows_apart,
    scatter_f32,
    scatter_f64,
    scatter_integers,
    scatter_64_bit_integers,
    counts_store_no_values,
    long_rows_are_put_in_order,
    scatter_is_accurate_and_repeatable,
    weighted_histograms_are_accurate_f32,
    weighted_histograms_are_accurate_f64,
    indices_are_checked_once,
    repeated_scatters_keep_their_bits_f32,
    repeated_scatters_keep_their_bits_f64,
    repeated_scatters_sort_nothing,
    each_target_has_its_own_segments,
    put_keeps_the_last_value,
    put_costs_the_rows_written,
    nothing_in_nothing_out,
];

/// `small`, and then `large` where that is affordable.
fn sizes<T: Copy>(cx: &Context, small: &[T], large: &[T]) -> Vec<T> {
    [small, cx.size(&[], large)].concat()
}

/// Runs `check`, and says what it was of if it fails.
pub(super) fn about(what: impl std::fmt::Debug, check: impl FnOnce() -> Outcome) -> Outcome {
    crate::harness::progress(format_args!("{what:?}"));
    check().map_err(|stop| match stop {
        Stop::Failed(cause) => Stop::Failed(format!("{what:?}: {cause}")),
        skipped => skipped,
    })
}

/// Bits that look random, and are the same for the same number.
pub(super) fn scramble(number: usize) -> u64 {
    let product = (number as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let product = (product ^ product >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    product ^ product >> 32
}

/// A number from 0 to 1 that is exact in `f32`.
fn fraction(number: usize) -> f64 {
    (scramble(number) >> 40) as f64 / f64::from(1 << 24)
}

/// Computes `result` several times, and gives it if every run had the same elements.
fn repeatable(mut result: impl FnMut() -> Result<Array<f32>>) -> Outcome<Array<f32>> {
    let first = result()?;
    first.eval()?;
    for _ in 0..3 {
        let differing = result()?.ne(&first)?.count_nonzero(..)?.item()?;
        ensure!(differing == 0, "{differing} elements differ between two runs");
    }
    Ok(first)
}

fn nothing_in_nothing_out(_: &Context) -> Outcome {
    let stored = |shape: [usize; 2]| Array::from_vec(vec![1f32; shape[0] * shape[1]], shape);
    let (no_rows, no_columns) = (stored([0, 300])?, stored([300, 0])?);
    check_equal(&no_columns.matmul(&no_rows)?, &[300, 300], &vec![0.0; 90_000])?;
    check_equal(&no_rows.matmul(&stored([300, 5])?)?, &[0, 5], &[])?;
    for axis in [0, 1] {
        check_equal(&no_rows.cumsum(axis)?, &[0, 300], &[])?;
        check_equal(&no_rows.sort(axis)?, &[0, 300], &[])?;
        check_equal(&no_rows.argsort(axis)?, &[0, 300], &[])?;
    }
    check_equal(&fusor::fft::rfft(&no_rows, 1)?, &[0, 151], &[])?;
    let mut target = stored([2, 300])?;
    target.scatter_add(&Array::<u32>::zeros([0])?, &no_rows, 0)?;
    check_equal(&target, &[2, 300], &[1.0; 600])
}
