//! 64-bit integers, which some devices hold as pairs of words.

use fastrand::Rng as Random;
use fusor::OutOfRange;
use fusor::kernel::{Dialect, Kernel};

use crate::prelude::*;

pub const CASES: &[Case] = cases![
    every_device_has_them,
    arithmetic_carries_between_words,
    division_is_exact,
    shifts_cross_words,
    casts_to_floats_round_once,
    casts_from_floats_saturate,
    reductions_and_scans_see_both_words,
    sorts_see_both_words,
    they_index_and_scatter,
    matrices_of_them_multiply,
    made_arrays_are_the_cpus,
    positions_pass_32_bits,
    user_kernels_take_only_native_ones,
];

/// A number whose quarters are often those at which a carry or a digit's estimate goes wrong.
fn awkward(random: &mut Random) -> u64 {
    let mut quarter = || match random.usize(..9) {
        edge @ ..6 => [0, 1, 0x7fff, 0x8000, 0xfffe, 0xffff][edge],
        _ => random.u64(..1 << 16),
    };
    let bits = (0..4).fold(0, |bits, _| bits << 16 | quarter());
    let bits = if random.bool() { bits } else { bits >> random.u32(..64) };
    if random.u8(..4) == 0 { bits.wrapping_neg() } else { bits }
}

fn numbers(seed: u64, len: usize) -> Vec<u64> {
    let mut random = Random::with_seed(seed);
    (0..len).map(|_| awkward(&mut random)).collect()
}

fn stored<T: Sample>(elements: &[T]) -> Result<Array<T>> {
    Array::from_slice(elements, [elements.len()])
}

/// Holds `result` to `rule` of each pair of the elements whose bits are `a` and `b`.
#[track_caller]
fn check_pairs<T: Sample>(result: &Array<T>, a: &[u64], b: &[u64], rule: impl Fn(u64, u64) -> T) -> Outcome {
    check_equal(result, &[a.len()], &a.iter().zip(b).map(|(&a, &b)| rule(a, b)).collect::<Vec<_>>())
}

/// Holds what `work` gives on this device to what it gives on the CPU.
#[track_caller]
fn check_as_cpu<T: Sample, U: Sample>(a: &Array<T>, work: impl Fn(&Array<T>) -> Result<Array<U>>) -> Outcome {
    check_same(&work(a)?, &work(&a.to_device(&Device::cpu())?)?)
}

fn every_device_has_them(cx: &Context) -> Outcome {
    ensure!(cx.device().supports(DType::I64) && cx.device().supports(DType::U64));
    let a = stored(&[u64::from(u32::MAX), 1 << 63])?;
    check_equal(&(&a + 0x1_0000_0001), &[2], &[1 << 33, (1 << 63) + 0x1_0000_0001])
}

fn arithmetic_carries_between_words(_: &Context) -> Outcome {
    let (a, b) = (numbers(1, 4001), numbers(2, 4001));
    let (x, y) = (stored(&a)?, stored(&b)?);
    let (signed_x, signed_y) = (x.bitcast::<i64>()?, y.bitcast::<i64>()?);
    check_pairs(&((&x + &y) * &y - &x), &a, &b, |a, b| a.wrapping_add(b).wrapping_mul(b).wrapping_sub(a))?;
    check_pairs(&(x.minimum(&y)? ^ !&y), &a, &b, |a, b| a.min(b) ^ !b)?;
    check_pairs(&signed_x.maximum(&signed_y)?.abs(), &a, &b, |a, b| (a as i64).max(b as i64).wrapping_abs())?;
    check_pairs(&signed_x.le(&signed_y)?, &a, &b, |a, b| a as i64 <= b as i64)?;
    check_pairs(&x.pow(&y & 127)?, &a, &b, |a, b| a.wrapping_pow(b as u32 & 127))
}

fn division_is_exact(cx: &Context) -> Outcome {
    let len = cx.size(50_000, 1 << 22);
    let (mut a, b) = (numbers(3, len), numbers(4, len));
    // Every other dividend is next to a multiple of its divisor.
    for (position, (a, &b)) in a.iter_mut().zip(&b).enumerate().step_by(2) {
        *a = (*a - a.checked_rem(b).unwrap_or(0)).wrapping_add_signed(position as i64 % 3 - 1);
    }
    let (x, y) = (stored(&a)?, stored(&b)?);
    check_pairs(&(&x / &y), &a, &b, |a, b| a.checked_div(b).unwrap_or(0))?;
    check_pairs(&(&x % &y), &a, &b, |a, b| a.checked_rem(b).unwrap_or(0))?;
    let (x, y) = (x.bitcast::<i64>()?, y.bitcast::<i64>()?);
    check_pairs(&(&x / &y), &a, &b, |a, b| if b == 0 { 0 } else { (a as i64).wrapping_div(b as i64) })?;
    check_pairs(&(&x % &y), &a, &b, |a, b| (a as i64).checked_rem(b as i64).unwrap_or(0))
}

fn shifts_cross_words(_: &Context) -> Outcome {
    let counts: Vec<u64> = (0..66).chain([1 << 32, (1 << 32) + 1, u64::MAX]).cycle().take(2000).collect();
    let a = numbers(5, counts.len());
    let (x, by) = (stored(&a)?, stored(&counts)?);
    check_pairs(&(&x << &by), &a, &counts, |a, count| if count < 64 { a << count } else { 0 })?;
    check_pairs(&(&x >> &by), &a, &counts, |a, count| if count < 64 { a >> count } else { 0 })?;
    let signed = x.bitcast::<i64>()? >> by.bitcast::<i64>()?;
    check_pairs(&signed, &a, &counts, |a, count| a as i64 >> count.min(63))
}

fn casts_to_floats_round_once(_: &Context) -> Outcome {
    // At, just under and just over the ties of f32 and bf16, after an even last place and an odd one.
    let ties = [(1_u64 << 24) + 1, (1 << 24) + 3, (1 << 25) - 1, 0x101 << 16, 0x103 << 16];
    let near =
        |tie: u64| (0..40).flat_map(move |shift| [-1, 0, 1].map(|by| (tie << shift).wrapping_add_signed(by)));
    let a: Vec<_> = ties.into_iter().flat_map(near).flat_map(|bits| [bits, bits.wrapping_neg()]).collect();
    let a = [a, numbers(6, 2000)].concat();
    let (x, signed) = (stored(&a)?, stored(&a)?.bitcast::<i64>()?);
    check_pairs(&x.cast::<f32>()?, &a, &a, |a, _| a as f32)?;
    check_pairs(&signed.cast::<f32>()?, &a, &a, |a, _| a as i64 as f32)?;
    check_as_cpu(&x, Array::cast::<bf16>)?;
    check_as_cpu(&signed, Array::cast::<bf16>)?;
    check_as_cpu(&signed, Array::cast::<f16>)
}

fn casts_from_floats_saturate(_: &Context) -> Outcome {
    // Both signs of every exponent, infinity and NaN among them.
    let floats = (0..512).flat_map(|top| [0, 1, 0x55_5555, 0x7f_ffff].map(|digits| top << 23 | digits));
    let a: Vec<_> = floats.map(f32::from_bits).collect();
    let x = stored(&a)?;
    check_equal(&x.cast::<i64>()?, &[a.len()], &a.iter().map(|&a| a as i64).collect::<Vec<_>>())?;
    check_equal(&x.cast::<u64>()?, &[a.len()], &a.iter().map(|&a| a as u64).collect::<Vec<_>>())
}

fn reductions_and_scans_see_both_words(_: &Context) -> Outcome {
    let a = stored(&numbers(7, 70 * 300))?.bitcast::<i64>()?.reshape([70, 300])?;
    check_as_cpu(&a, |a| a.sum(..))?;
    check_as_cpu(&a, |a| (a | 1).prod(0))?;
    check_as_cpu(&a, |a| a.min(1))?;
    check_as_cpu(&a, |a| a.argmax(..))?;
    check_as_cpu(&a, |a| a.flatten().cumsum(0))?;
    check_as_cpu(&a, |a| a.bitcast::<u64>()?.cummax(0))?;
    check_as_cpu(&a, |a| Ok(a.t() + a.reshape([300, 70])?))
}

fn sorts_see_both_words(_: &Context) -> Outcome {
    let a = stored(&numbers(8, 2100))?;
    check_as_cpu(&a, |a| a.bitcast::<i64>()?.argsort(0))?;
    check_as_cpu(&a, |a| a.reshape([3, 700])?.argsort(1))?;
    check_as_cpu(&a, |a| a.reshape([21, 100])?.sort(1))
}

fn they_index_and_scatter(_: &Context) -> Outcome {
    let a = stored(&[10_u64 << 32, 11 << 32, u64::from(u32::MAX)])?;
    check_equal(&a.take(&stored(&[-1_i64, 0])?, 0)?, &[2], &[u64::from(u32::MAX), 10 << 32])?;
    // Their low words alone would be in range.
    let far = stored(&[(1_i64 << 32) + 1, -(1 << 32)])?;
    check_error(a.take(&(&far + 0), 0), &["out of range"])?;
    check_equal(&a.take_with(&far, 0, OutOfRange::Clip)?, &[2], &[u64::from(u32::MAX), 10 << 32])?;
    check_equal(&a.take_with(&far, 0, OutOfRange::Wrap)?, &[2], &[u64::from(u32::MAX); 2])?;
    check_as_cpu(&stored(&numbers(9, 3000))?, |values| {
        let mut sums = values.slice(s![..7])?;
        sums.scatter_add(&(values % 7), values, 0)?;
        Ok(sums)
    })
}

fn matrices_of_them_multiply(_: &Context) -> Outcome {
    let a = stored(&numbers(10, 33 * 70))?.bitcast::<i64>()?.reshape([33, 70])?;
    check_as_cpu(&a, |a| a.matmul(&a.t()))
}

fn made_arrays_are_the_cpus(_: &Context) -> Outcome {
    let steps: Vec<_> = (-3..4).map(|step| step * 0x1234_5678_9abc_i64).collect();
    check_equal(&Array::arange(steps[0], steps[6] + 1, steps[4])?, &[7], &steps)?;
    let draw = || Rng::new(5).integers(-(1_i64 << 62)..(1 << 62) + 12_345, [1000]);
    check_same(&draw()?, &with_device(&Device::cpu(), draw)?)
}

/// An array that is never stored may have more elements than a word can count.
fn positions_pass_32_bits(_: &Context) -> Outcome {
    let Some(long) = 1_usize.checked_shl(32) else { return skip("a 32-bit `usize`") };
    let rows = stored(&[1_u8, 2, 3])?.broadcast_to([long + 1, 3])?;
    let padded = rows.pad(&[(2, 2), (0, 0)], Boundary::Constant(9))?;
    let ends = padded.slice(s![..;long + 2, ..])?;
    check_equal(&ends, &[2, 3], &[9, 9, 9, 1, 2, 3])?;
    check_equal(&padded.slice(s![-3.., ..])?.max(1)?, &[3], &[3, 9, 9])
}

fn user_kernels_take_only_native_ones(cx: &Context) -> Outcome {
    let builder = Kernel::builder("double").input::<i64>("x").output::<i64>("y");
    let builder = [Dialect::Wgsl, Dialect::OpenCl, Dialect::Cuda]
        .into_iter()
        .fold(builder, |builder, dialect| builder.source(dialect, "y[0] = x[0] + x[0];"));
    let double = builder.host(|args| {
        args.output::<i64>("y")?[0] = 2 * args.input::<i64>("x")?[0];
        Ok(())
    });
    let (double, x) = (double.build()?, stored(&[3_i64 << 31])?);
    let call = double.call(&cx.device()).input("x", &x).output("y", [1]).grid(1, 1);
    // SAFETY: the one thread reads and writes the one element of each array.
    let outputs = unsafe { call.run() };
    if cx.device().info().native_int64 {
        assert_eq!(outputs?.get::<i64>("y")?.to_vec()?, [3 << 32]);
    } else {
        check_error(outputs, &["double", "i64 or u64", "cast"])?;
    }
    Ok(())
}
