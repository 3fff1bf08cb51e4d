//! Inputs that have broken other array libraries, with NumPy's answers.

use crate::prelude::*;

const NAN: f32 = f32::NAN;
const INFINITY: f32 = f32::INFINITY;

pub const CASES: &[Case] = cases![
    assigning_a_transpose_of_itself,
    assigning_an_overlapping_slice,
    six_hundred_buffers,
    hundreds_of_scalars_and_views,
    a_deep_chain,
    scalars_do_not_recompile,
    scalars_keep_every_bit,
    products_are_not_contracted,
    no_algebra_on_special_values,
    nothing_cancels_with_itself,
    whole_quotients_are_exact,
    strides_are_honoured,
    windows_of_a_reversed_array,
    signed_division_and_remainder,
    division_does_not_trap,
    shifts_past_the_width,
    float_to_integer_casts,
    f64_rounds_at_every_magnitude,
    nan_is_detected,
    nan_wins_reductions,
    ties_go_to_the_first,
    tanh_saturates,
    pow_of_negative_bases,
    past_the_dispatch_limit,
    long_leading_axes,
    past_the_binding_limit,
    empty_arrays,
    no_axes_and_no_dimensions,
    thirty_two_axes,
    long_sums_are_accurate,
    narrow_floats_accumulate_widely,
    runs_repeat_their_bits;
    alone: past_signed_32_bit_positions,
];

fn assigning_a_transpose_of_itself(cx: &Context) -> Outcome {
    let matrices = cx.size(10_000, 100_000);
    let old: Vec<f32> = (0..matrices * 9).map(|i| i as f32).collect();
    let expected: Vec<f32> = (0..old.len()).map(|i| old[i / 9 * 9 + i % 3 * 3 + i % 9 / 3] + 1.0).collect();
    // A race can pass once.
    for _ in 0..5 {
        let mut a = Array::from_slice(&old, [matrices, 3, 3])?;
        let transposed = a.swap_axes(1, 2)? + 1.0;
        a.assign(s![.., .., ..], &transposed)?;
        drop(transposed);
        check_equal(&a, &[matrices, 3, 3], &expected)?;
    }
    Ok(())
}

fn assigning_an_overlapping_slice(_: &Context) -> Outcome {
    const LEN: i32 = 200_000;
    let counting: Vec<i32> = (0..LEN).collect();
    let later: Vec<_> = counting.iter().map(|i| (i - 1).max(0)).collect();
    let earlier: Vec<_> = counting.iter().map(|i| (i + 1).min(LEN - 1)).collect();
    for _ in 0..5 {
        for (to, from, expected) in [(1..LEN, 0..LEN - 1, &later), (0..LEN - 1, 1..LEN, &earlier)] {
            let mut a = Array::from_slice(&counting, [counting.len()])?;
            let shifted = a.slice(s![from])?;
            a.assign(s![to], &shifted)?;
            drop(shifted);
            check_equal(&a, &[counting.len()], expected)?;
        }
    }
    Ok(())
}

fn six_hundred_buffers(cx: &Context) -> Outcome {
    // Long enough that none is held inline.
    const LEN: usize = 300;
    let make = |k| cx.device().from_vec(vec![k as f32; LEN], [LEN]);
    let parts = (0..600).map(make).collect::<Result<Vec<_>>>()?;
    let sum = |parts: &[Array<f32>]| parts[1..].iter().fold(parts[0].clone(), |sum, part| sum + part);
    check_equal(&(sum(&parts[..300]) + sum(&parts[300..])), &[LEN], &[179_700.0; LEN])
}

/// A tree is too shallow to flush itself, so the planner alone must keep within a kernel's arguments.
fn hundreds_of_scalars_and_views(_: &Context) -> Outcome {
    fn tree(terms: &[Array<u32>]) -> Array<u32> {
        match terms.split_at(terms.len() / 2) {
            ([], [term]) => term.clone(),
            (left, right) => tree(left) + tree(right),
        }
    }
    let ones = Array::from_vec(vec![1_u32; 70 * 70], [70, 70])?;
    let multiples: Vec<_> = (0..240).map(|k| &ones * k).collect();
    check_equal(&tree(&multiples), &[70, 70], &[28_680; 70 * 70])?;
    let shifted = (1..25).map(|shift| ones.roll(shift, 0)?.roll(-shift, 1)).collect::<Result<Vec<_>>>()?;
    check_equal(&tree(&shifted), &[70, 70], &[24; 70 * 70])
}

fn a_deep_chain(cx: &Context) -> Outcome {
    let depth = cx.size(40_000, 400_000);
    let chain = || Ok::<_, Error>((0..depth).fold(Array::<f32>::zeros([2])?, |v, _| v + 1.0));
    drop(chain()?);
    check_equal(&chain()?, &[2], &[depth as f32; 2])
}

fn scalars_do_not_recompile(cx: &Context) -> Outcome {
    let base = Array::from_slice(&[1_f32, 2.0], [2])?;
    let mut total = [0.0; 2];
    let ((), counts) = cx.count(|| {
        for k in 0..200_u8 {
            let term = (&base * (f32::from(k) * 0.5)).to_vec()?;
            total = [total[0] + term[0], total[1] + term[1]];
        }
        Ok(())
    })?;
    assert_eq!(total, [9950.0, 19900.0]);
    ensure!(counts.compiled <= 1, "{counts:?}");
    Ok(())
}

fn scalars_keep_every_bit(_: &Context) -> Outcome {
    let product = Array::<f32>::ones([1])? * (10.0 / 9.0);
    assert_eq!(product.item()?.to_bits(), 0x3f8e_38e4);
    Ok(())
}

fn products_are_not_contracted(cx: &Context) -> Outcome {
    cx.require_ieee()?;
    let values = [0.3_f32, 0.7, 1.1].repeat(100);
    let (a, b) = (Array::from_slice(&values, [300])?, Array::from_slice(&values, [300])?);
    check_equal(&(&a * &a - &b * &b).sqrt(), &[300], &[0.0; 300])
}

fn no_algebra_on_special_values(cx: &Context) -> Outcome {
    cx.require_ieee()?;
    let a = Array::from_slice(&[NAN, INFINITY, -0.0, 1.0], [4])?;
    check_equal(&(&a * 0.0), &[4], &[NAN, NAN, 0.0, 0.0])?;
    check_equal(&(a.clone() - &a), &[4], &[NAN, NAN, 0.0, 0.0])?;
    check_equal(&(1.0 / (&a + 0.0)), &[4], &[NAN, 0.0, INFINITY, 1.0])?;
    check_equal(&(&a + 1e10 - 1e10), &[4], &[NAN, INFINITY, 0.0, 0.0])
}

fn nothing_cancels_with_itself(_: &Context) -> Outcome {
    let a = Array::from_slice(&[NAN, INFINITY, 0.0, 3.0], [4, 1])?;
    check_equal(&(a.clone() - &a), &[4, 1], &[NAN, NAN, 0.0, 0.0])?;
    check_equal(&(a.clone() / &a), &[4, 1], &[NAN, NAN, NAN, 1.0])?;
    check_equal(&(&a + 1.0 - &a), &[4, 1], &[NAN, NAN, 1.0, 1.0])?;
    check_equal(&(-&a + 1.0 + &a), &[4, 1], &[NAN, NAN, 1.0, 1.0])?;
    let mirrored = a.pad(&[(0, 0), (1, 0)], Boundary::Reflect)?;
    check_equal(&(&a - mirrored), &[4, 2], &[NAN, NAN, NAN, NAN, 0.0, 0.0, 0.0, 0.0])
}

fn whole_quotients_are_exact(_: &Context) -> Outcome {
    let counts: Vec<f32> = (1..=200_u8).map(f32::from).collect();
    let divisors = Array::from_slice(&counts, [200, 1])?;
    let products = &divisors * divisors.t();
    products.eval()?;
    check_equal(&(products / divisors), &[200, 200], &counts.repeat(200))?;
    check_equal(&Array::linspace(-1.5_f32, 2.0, 8)?, &[8], &[-1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0])
}

fn strides_are_honoured(_: &Context) -> Outcome {
    let a = Array::from_slice(&[0_f32, 1.0, 2.0, 3.0, 4.0, 5.0], [2, 3])?;
    let column_major = Array::from_slice(&[0_f32, 3.0, 1.0, 4.0, 2.0, 5.0], [3, 2])?.t();
    check_equal(&(a + column_major), &[2, 3], &[0.0, 2.0, 4.0, 6.0, 8.0, 10.0])
}

fn windows_of_a_reversed_array(_: &Context) -> Outcome {
    let windows = Array::arange(0, 5, 1)?.slice(s![..;-1])?.sliding_window_view(3, 0)?;
    check_equal(&windows, &[3, 3], &[4, 3, 2, 3, 2, 1, 2, 1, 0])
}

fn signed_division_and_remainder(_: &Context) -> Outcome {
    let (a, b) = (Array::from_slice(&[-8, 8, -8, -1], [4])?, Array::from_slice(&[3, -3, -3, 7], [4])?);
    check_equal(&a.floor_div(&b)?, &[4], &[-3, -3, 2, -1])?;
    check_equal(&a.floor_mod(&b)?, &[4], &[1, -1, -2, 6])?;
    check_equal(&(&a / &b), &[4], &[-2, -2, 2, 0])?;
    check_equal(&(&a % &b), &[4], &[-2, 2, -2, -1])
}

fn division_does_not_trap(_: &Context) -> Outcome {
    let (a, b) = (Array::from_slice(&[9, -9, i32::MIN], [3])?, Array::from_slice(&[0, 0, -1], [3])?);
    check_equal(&stack(&[&a.floor_div(&b)?, &(&a / &b)], 0)?, &[2, 3], &[0, 0, i32::MIN].repeat(2))?;
    check_equal(&stack(&[&a.floor_mod(&b)?, &(&a % &b)], 0)?, &[2, 3], &[0; 6])
}

fn shifts_past_the_width(_: &Context) -> Outcome {
    let (a, by) = (Array::from_slice(&[5, -5, -5, 5], [4])?, Array::from_slice(&[32, 40, 1, -1], [4])?);
    check_equal(&(&a << &by), &[4], &[0, 0, -10, 0])?;
    check_equal(&(&a >> &by), &[4], &[0, -1, -3, 0])
}

fn float_to_integer_casts(_: &Context) -> Outcome {
    let a = Array::from_slice(&[-3.5, 7.9, 300.0, NAN, INFINITY], [5])?;
    check_equal(&a.cast::<i32>()?.cast::<u8>()?, &[5], &[253, 7, 44, 0, 255])?;
    check_equal(&a.cast::<u8>()?, &[5], &[0, 7, 255, 0, 255])
}

fn f64_rounds_at_every_magnitude(cx: &Context) -> Outcome {
    cx.require(DType::F64)?;
    let near = |power| [-1.0, -0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 1.5].map(|step| 2_f64.powi(power) + step);
    let centres = (-2..=64).flat_map(near).chain([f64::MIN_POSITIVE * 4.0, 1e300]).filter(|&x| x != 0.0);
    let magnitudes = centres.flat_map(|x| [x.next_down(), x, x.next_up()]).chain([0.0, f64::INFINITY]);
    let values: Vec<f64> = magnitudes.flat_map(|x| [x, -x]).collect();
    let a = Array::from_slice(&values, [values.len()])?;
    let roundings = [
        ("floor", a.floor(), f64::floor as fn(f64) -> f64),
        ("ceil", a.ceil(), f64::ceil),
        ("trunc", a.trunc(), f64::trunc),
        ("round", a.round(), f64::round_ties_even),
    ];
    // Only an IEEE device promises the sign of a zero.
    let is_ieee = cx.device().info().ieee;
    let same = |a: f64, b: f64| if is_ieee { a.to_bits() == b.to_bits() } else { a == b };
    let mut wrong = Vec::new();
    for (name, rounded, exact) in roundings {
        let mut pairs = values.iter().zip(rounded.to_vec()?);
        let first = pairs.find(|&(&x, found)| !same(found, exact(x)));
        wrong.extend(first.map(|(x, found)| format!("{name} of {x:?} is {found:?}")));
    }
    ensure!(wrong.is_empty(), "{}", wrong.join("; "));
    Ok(())
}

fn nan_is_detected(_: &Context) -> Outcome {
    let a = Array::from_slice(&[2.0, NAN, INFINITY, -INFINITY], [4])?;
    check_equal(&a.is_nan(), &[4], &[false, true, false, false])?;
    check_equal(&a.ne(&a)?, &[4], &[false, true, false, false])
}

fn nan_wins_reductions(_: &Context) -> Outcome {
    let a = Array::from_slice(&[4.0, 9.0, NAN, -2.0, NAN], [5])?;
    assert_eq!((a.argmax(..)?.item()?, a.argmin(..)?.item()?), (2, 2));
    ensure!(a.max(..)?.item()?.is_nan() && a.min(..)?.item()?.is_nan());
    Ok(())
}

fn ties_go_to_the_first(_: &Context) -> Outcome {
    let a = Array::from_vec([5_f32, 1.0, 8.0, 1.0, 8.0].repeat(20_000), [100_000])?;
    assert_eq!((a.argmin(..)?.item()?, a.argmax(..)?.item()?), (1, 2));
    Ok(())
}

fn tanh_saturates(_: &Context) -> Outcome {
    let a = Array::from_slice(&[44.0, 50.0, 95.0, -95.0, INFINITY], [5])?;
    check_equal(&a.tanh(), &[5], &[1.0, 1.0, 1.0, -1.0, 1.0])
}

fn pow_of_negative_bases(_: &Context) -> Outcome {
    let base = Array::from_slice(&[-3_f32, -3.0, -3.0, 0.0], [4])?;
    let power = base.pow(&Array::from_slice(&[2.0, 3.0, 0.5, 0.0], [4])?)?;
    check_close(&power, &[4], &[9.0, -27.0, NAN, 1.0], f64::from(4.0 * f32::EPSILON))
}

fn past_the_dispatch_limit(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    let a = Array::arange(0_i32, (1 << 24) + 3, 1)? + 1;
    a.eval()?;
    assert_eq!((a.slice(s![0])?.item()?, a.slice(s![-1])?.item()?), (1, 16_777_219));
    assert_eq!(a.sum(..)?.item()?, 140_737_547_075_590);
    Ok(())
}

fn long_leading_axes(_: &Context) -> Outcome {
    const LONG: usize = 70_001;
    let counting: Vec<i32> = (0..6 * LONG as i32).collect();
    for shape in [[LONG, 2, 3], [2, LONG, 3]] {
        let a = Array::from_slice(&counting, shape)?;
        let sums: Vec<i64> = counting.chunks(3).map(|row| row.iter().sum::<i32>().into()).collect();
        check_equal(&a.sum(-1)?, &shape[..2], &sums)?;
        let reversed = a.t() + 0;
        reversed.eval()?;
        check_equal(&reversed.t(), &shape, &counting)?;
    }
    let pairs = Array::from_vec([0_f32, 1.0, 1.0, 0.0].repeat(LONG), [LONG, 2, 2])?;
    check_equal(&pairs.matmul(&pairs)?, &[LONG, 2, 2], &[1.0, 0.0, 0.0, 1.0].repeat(LONG))
}

fn past_the_binding_limit(cx: &Context) -> Outcome {
    const LEN: usize = (1 << 26) + 1;
    let tail = || {
        let ones = Array::from_vec(vec![1_f32; LEN], [LEN])?;
        (ones.slice(s![-2..])? * 2.0).to_vec()
    };
    let limit = cx.device().info().max_buffer_size;
    if limit >= 4 * LEN as u64 {
        assert_eq!(tail()?, [2.0, 2.0]);
    } else {
        let error = check_error(tail(), &[&(4 * LEN).to_string(), &limit.to_string()])?;
        ensure!(matches!(error, Error::TooLarge { .. }), "{error:?}");
    }
    Ok(())
}

fn past_signed_32_bit_positions(cx: &Context) -> Outcome {
    const LEN: usize = (1 << 31) + 9;
    cx.require_memory(2 * LEN as u64)?;
    let position = || {
        let mut bytes = vec![0_u8; LEN];
        bytes[LEN - 2] = 1;
        Array::from_vec(bytes, [LEN])?.argmax(..)?.item()
    };
    match position() {
        Err(Error::TooLarge { .. }) if cx.device().info().max_buffer_size < LEN as u64 => {}
        found => assert_eq!(found?, 2_147_483_655),
    }
    Ok(())
}

fn empty_arrays(_: &Context) -> Outcome {
    let none = Array::from_slice(&[1_f32, 2.0, 3.0, 4.0], [4])?.gt(9.0)?.nonzero()?;
    check_equal(&none, &[0, 1], &[])?;
    let empty = Array::<f32>::zeros([0, 3])?;
    check_equal(&(&empty + 1.0).exp(), &[0, 3], &[])?;
    check_equal(&empty.sum(0)?, &[3], &[0.0; 3])?;
    check_equal(&empty.prod(..)?, &[], &[1.0])?;
    check_equal(&empty.max(1)?, &[0], &[])?;
    check_equal(&empty.t().matmul(&empty)?, &[3, 3], &[0.0; 9])
}

fn no_axes_and_no_dimensions(_: &Context) -> Outcome {
    let (a, no_axes) = (Array::scalar(6_f32)?, [0_usize; 0]);
    check_equal(&a.sum(no_axes)?, &[], &[6.0])?;
    check_equal(&a.sum(..)?, &[], &[6.0])?;
    check_equal(&Array::<f32>::ones([2, 3])?.sum(no_axes)?, &[2, 3], &[1.0; 6])?;
    check_equal(&a.flatten().cumsum(0)?, &[1], &[6.0])?;
    ensure!(matches!(a.sum(1), Err(Error::InvalidAxis { .. })));
    Ok(())
}

fn thirty_two_axes(_: &Context) -> Outcome {
    let shape: Vec<usize> = (0..32).map(|axis| if axis % 3 == 0 { 2 } else { 1 }).collect();
    let a = Array::from_vec((0..2048).collect::<Vec<u32>>(), &shape[..])?;
    let bit_reversed: Vec<_> = (0..2048_u32).map(|i| (i.reverse_bits() >> 21) + 1).collect();
    check_equal(&(a.t() + 1).flatten(), &[2048], &bit_reversed)
}

fn long_sums_are_accurate(cx: &Context) -> Outcome {
    let most = cx.device().info().max_buffer_size as usize / size_of::<f32>();
    let len = cx.size(1 << 22, 1 << 26).min(1 << most.ilog2());
    let a = Array::from_vec(vec![0.3_f32; len], [len])?;
    let sum_of = |terms: usize| f64::from(0.3_f32) * terms as f64;
    check_close(&a.sum(..)?, &[], &[sum_of(len)], 2e-6)?;
    check_close(&a.reshape([-1, 4])?.sum(0)?, &[4], &[sum_of(len / 4); 4], 2e-6)?;
    check_close(&a.reshape([-1, 256])?.sum(0)?, &[256], &[sum_of(len / 256); 256], 2e-6)?;
    check_close(&a.reshape([4, -1])?.sum(1)?, &[4], &[sum_of(len / 4); 4], 2e-6)
}

fn narrow_floats_accumulate_widely(_: &Context) -> Outcome {
    let forty = f16::from_f32(40.0);
    check_equal(&Array::from_vec(vec![forty; 5000], [5000])?.mean(..)?, &[], &[forty])
}

fn runs_repeat_their_bits(_: &Context) -> Outcome {
    let a = Rng::new(3).normal::<f32>([700, 900])?;
    a.eval()?;
    let run = || concat(&[&a.sum(..)?.flatten(), &a.sum(0)?, &a.sum(1)?], 0);
    let first = run()?;
    (0..4).try_for_each(|_| check_same(&run()?, &first))
}
