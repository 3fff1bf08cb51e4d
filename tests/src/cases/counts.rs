//! Speed, asserted by counting kernels and bytes.

use crate::harness::case::Counts;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    loop_of_100_000_steps,
    loop_bodies_of_any_length,
    conjugate_gradients_read_only_the_residual,
    a_log_of_sums_does_not_keep_what_they_sum,
    held_random_numbers_are_not_stored,
    chain_is_one_kernel,
    a_reshape_of_pending_work_fuses,
    black_scholes_is_one_kernel,
    softmax_is_one_kernel,
    layer_norm_is_one_kernel,
    heat_is_one_kernel,
    nbody_is_one_kernel_and_stores_no_pairs,
    nearest_centre_stores_no_differences,
    a_batch_does_shared_work_once,
    sums_of_any_number_of_arrays,
    stored_views_count_as_buffers,
    recording_runs_nothing,
    an_unshared_array_is_updated_in_place,
    a_shared_array_is_left_alone,
    a_transposed_operand_is_freed_once_it_is_copied,
    what_is_left_pending_keeps_the_value_of_a_copied_operand,
    sizes_and_offsets_do_not_recompile,
    scalars_and_aligned_offsets_share_a_plan,
    dropped_arrays_give_their_memory_back,
];

type Floats = Array<f32>;

/// Less than any one temporary of the workloads below.
const PARTIAL_SUMS: u64 = 16 << 10;

/// An array in device memory, with its elements: from 0.1 to 1.1.
fn input(seed: u64, shape: &[usize]) -> Outcome<(Floats, Vec<f64>)> {
    let mut random = fastrand::Rng::with_seed(seed);
    let values: Vec<_> = (0..shape.iter().product()).map(|_| 0.1 + random.f32()).collect();
    let array = Array::from_slice(&values, shape)?;
    array.eval()?;
    Ok((array, values.into_iter().map(f64::from).collect()))
}

fn bytes(array: &Floats) -> u64 {
    4 * array.len() as u64
}

/// Evaluates what `build` gives, which must take one kernel and no memory but the results'
/// and a little for partial sums.
#[track_caller]
fn one_kernel<const N: usize>(
    cx: &Context,
    build: impl FnOnce() -> Result<[Floats; N]>,
) -> Outcome<[Floats; N]> {
    let (results, counts) = cx.count(|| {
        let results = build()?;
        cx.device().resolve_batch(&results.each_ref().map(|result| result as &dyn AnyArray))?;
        Ok(results)
    })?;
    let room = results.iter().map(bytes).sum::<u64>() + PARTIAL_SUMS;
    ensure!(
        counts.launched == 1 && counts.peak <= room && counts.uploaded + counts.downloaded == 0,
        "{counts:?}"
    );
    Ok(results)
}

/// This batch of slice updates has one kernel read many views of one array, each from a buffer of its own.
fn stored_views_count_as_buffers(cx: &Context) -> Outcome {
    if cx.device().backend() != BackendKind::Wgpu {
        return skip("only wgpu binds so few buffers");
    }
    crate::programs::run_seeds(cx, crate::programs::Family::Differentiated, 136..137)
}

fn a_log_of_sums_does_not_keep_what_they_sum(cx: &Context) -> Outcome {
    const LEN: usize = 1 << 18;
    const STEPS: usize = 300;
    cx.require_real_driver()?;
    for evaluates_each_step in [false, true] {
        let (log, counts) = cx.count(|| {
            let (mut u, mut log) = (Array::from_vec(vec![0_u32; LEN], [LEN])?, Vec::new());
            for _ in 0..STEPS {
                u = u.roll(1, 0)?.maximum(&u)? + 1;
                if evaluates_each_step {
                    u.eval()?;
                }
                log.push(u.sum(..)?);
            }
            Ok(log.iter().map(Array::item).collect::<Result<Vec<_>>>()?)
        })?;
        assert_eq!(log, (1..=STEPS).map(|step| (step * LEN) as u64).collect::<Vec<_>>());
        ensure!(counts.peak <= 100 * 4 * LEN as u64 && counts.compiled <= 10, "{counts:?}");
    }
    Ok(())
}

fn held_random_numbers_are_not_stored(cx: &Context) -> Outcome {
    const LEN: usize = 1 << 20;
    let mut rng = Rng::new(1);
    let (x, y) = (rng.uniform::<f32>([LEN])?, rng.uniform::<f32>([LEN])?);
    let (inside, counts) = cx.count(|| Ok((&x * &x + &y * &y).lt(1.0)?.count_nonzero(..)?.item()?))?;
    let pi = 4.0 * f64::from(inside) / LEN as f64;
    ensure!((pi - std::f64::consts::PI).abs() < 0.01 && counts.peak < LEN as u64 / 4, "{pi}, {counts:?}");
    Ok(())
}

fn chain_is_one_kernel(cx: &Context) -> Outcome {
    const LEN: usize = 10_001;
    let ((a, x), (b, y), (c, z)) = (input(1, &[LEN])?, input(2, &[LEN])?, input(3, &[LEN])?);
    let [result] = one_kernel(cx, || Ok([&a * &b + 2.0 * &c - (&a - &b).abs().sqrt() / (&c + 1.0)]))?;
    let expected: Vec<_> =
        (0..LEN).map(|i| x[i] * y[i] + 2.0 * z[i] - (x[i] - y[i]).abs().sqrt() / (z[i] + 1.0)).collect();
    check_within(&result, &[LEN], &expected, 0.0, 2e-6)
}

fn a_reshape_of_pending_work_fuses(cx: &Context) -> Outcome {
    let ((a, x), (b, y)) = (input(1, &[30, 4, 50])?, input(2, &[30, 4, 50])?);
    let [sums] = one_kernel(cx, || Ok([(&a * &b).reshape([30, 200])?.sum(-1)?]))?;
    let dot = |row: usize| (row * 200..(row + 1) * 200).map(|i| x[i] * y[i]).sum();
    check_close(&sums, &[30], &(0..30).map(dot).collect::<Vec<f64>>(), 2e-6)
}

fn black_scholes_is_one_kernel(cx: &Context) -> Outcome {
    const LEN: usize = 5000;
    let ((spot, s), (strike, k), (years, t)) = (input(1, &[LEN])?, input(2, &[LEN])?, input(3, &[LEN])?);
    let [call, put] = one_kernel(cx, || {
        let cdf = |x: &Floats| 0.5 + 0.5 * (x / std::f32::consts::SQRT_2).erf();
        let spread = 0.3 * years.sqrt();
        let d1 = ((&spot / &strike).ln() + 0.065 * &years) / &spread;
        let (n1, n2) = (cdf(&d1), cdf(&(&d1 - &spread)));
        let present = &strike * (-0.02 * &years).exp();
        Ok([&spot * &n1 - &present * &n2, &present * (1.0 - &n2) - &spot * (1.0 - &n1)])
    })?;
    let prices = |i: usize| {
        let cdf = |x: f64| 0.5 + 0.5 * libm::erf(x / std::f64::consts::SQRT_2);
        let (spread, present) = (0.3 * t[i].sqrt(), k[i] * (-0.02 * t[i]).exp());
        let d1 = ((s[i] / k[i]).ln() + 0.065 * t[i]) / spread;
        let call = s[i] * cdf(d1) - present * cdf(d1 - spread);
        (call, call + present - s[i])
    };
    let (calls, puts): (Vec<_>, Vec<_>) = (0..LEN).map(prices).unzip();
    check_within(&call, &[LEN], &calls, 0.0, 2e-6)?;
    check_within(&put, &[LEN], &puts, 0.0, 2e-6)
}

const ROWS: [usize; 2] = [96, 2048];

fn softmax_is_one_kernel(cx: &Context) -> Outcome {
    let (a, values) = input(1, &ROWS)?;
    // A temporary that is still held must not be stored for that.
    let e = (&a - a.max(Keep(-1))?).exp();
    let [result] = one_kernel(cx, || Ok([&e / e.sum(Keep(-1))?]))?;
    let softmax = |row: &[f64]| {
        let total: f64 = row.iter().map(|x| x.exp()).sum();
        row.iter().map(|x| x.exp() / total).collect::<Vec<_>>()
    };
    check_close(&result, &ROWS, &values.chunks(ROWS[1]).flat_map(softmax).collect::<Vec<_>>(), 4e-6)
}

fn layer_norm_is_one_kernel(cx: &Context) -> Outcome {
    let ((a, values), (gain, g), (bias, b)) =
        (input(1, &ROWS)?, input(2, &ROWS[1..])?, input(3, &ROWS[1..])?);
    let [result] = one_kernel(cx, || {
        let centred = &a - a.mean(Keep(-1))?;
        Ok([&centred / ((&centred * &centred).mean(Keep(-1))? + 1e-5).sqrt() * &gain + &bias])
    })?;
    let [by_variance] = one_kernel(cx, || {
        Ok([(&a - a.mean(Keep(-1))?) / (a.var(Keep(-1), 0)? + 1e-5).sqrt() * &gain + &bias])
    })?;
    check_within(&by_variance, &ROWS, &result.to_vec()?, 0.0, 1e-5)?;
    let normalise = |row: &[f64]| {
        let mean = row.iter().sum::<f64>() / row.len() as f64;
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64;
        (0..row.len()).map(|i| (row[i] - mean) / (variance + 1e-5).sqrt() * g[i] + b[i]).collect::<Vec<_>>()
    };
    check_within(&result, &ROWS, &values.chunks(ROWS[1]).flat_map(normalise).collect::<Vec<_>>(), 0.0, 1e-5)
}

fn neighbours(u: &Floats) -> Result<Floats> {
    Ok(u.roll(1, 0)? + u.roll(-1, 0)? + u.roll(1, 1)? + u.roll(-1, 1)?)
}

fn heat_is_one_kernel(cx: &Context) -> Outcome {
    let (rows, columns) = (67, 260);
    let (u, values) = input(1, &[rows, columns])?;
    let [result] = one_kernel(cx, || Ok([&u + 0.2 * (neighbours(&u)? - 4.0 * &u)]))?;
    let at = |i: usize, j: usize| values[i % rows * columns + j % columns];
    let step = |(i, j)| {
        0.2 * (at(i, j) + at(i + 1, j) + at(i + rows - 1, j) + at(i, j + 1) + at(i, j + columns - 1))
    };
    let expected: Vec<_> = (0..rows * columns).map(|n| step((n / columns, n % columns))).collect();
    check_within(&result, &[rows, columns], &expected, 0.0, 1e-6)
}

fn nbody_is_one_kernel_and_stores_no_pairs(cx: &Context) -> Outcome {
    const N: usize = 600;
    let (axes, (mass, m)) = ([input(1, &[N])?, input(2, &[N])?, input(3, &[N])?], input(4, &[N])?);
    let gap = |axis: usize| Ok::<_, Error>(axes[axis].0.expand_dims(0)? - axes[axis].0.expand_dims(1)?);
    let (dx, dy, dz) = (gap(0)?, gap(1)?, gap(2)?);
    let r2 = &dx * &dx + &dy * &dy + &dz * &dz + 1e-3;
    let pull = mass.expand_dims(0)? / (&r2 * r2.sqrt());
    let forces =
        one_kernel(cx, || Ok([(&dx * &pull).sum(1)?, (&dy * &pull).sum(1)?, (&dz * &pull).sum(1)?]))?;
    for (axis, force) in forces.iter().enumerate() {
        let term = |i: usize, j: usize| {
            let gaps = axes.each_ref().map(|(_, x)| x[j] - x[i]);
            gaps[axis] * m[j] / (gaps.iter().map(|d| d * d).sum::<f64>() + 1e-3).powf(1.5)
        };
        let expected: Vec<f64> = (0..N).map(|i| (0..N).map(|j| term(i, j)).sum()).collect();
        // The terms cancel, so the error goes with the sum of their sizes: some thousands.
        check_within(force, &[N], &expected, 0.0, 1e-2)?;
    }
    Ok(())
}

fn nearest_centre_stores_no_differences(cx: &Context) -> Outcome {
    let (centres, _) = input(1, &[64, 16])?;
    let points = centres.expand_dims(0)?.broadcast_to([8, 64, 16])?.reshape([512, 16])? + 1e-3;
    points.eval()?;
    let d = points.expand_dims(1)? - centres.expand_dims(0)?;
    let labels = (&d * &d).sum(2)?.argmin(1)?;
    let ((), counts) = cx.count(|| Ok(labels.eval()?))?;
    ensure!(counts.launched == 1 && counts.peak < 4 * 512 * 64, "{counts:?}");
    check_equal(&labels, &[512], &(0..512).map(|i| i % 64).collect::<Vec<_>>())
}

fn a_batch_does_shared_work_once(cx: &Context) -> Outcome {
    let (a, values) = input(1, &[3000])?;
    let shared = a.sqrt();
    let (scaled, large) = (&shared * 2.0, shared.gt(0.5)?);
    let ((), counts) = cx.count(|| Ok(cx.device().resolve_batch(&[&scaled, &large])?))?;
    ensure!(counts.launched == 1, "{counts:?}");
    let (_, counts) = cx.count(|| Ok((scaled.to_vec()?, large.to_vec()?)))?;
    ensure!(counts.launched == 0, "reading them again ran {counts:?}");
    check_close(&scaled, &[3000], &values.iter().map(|x| 2.0 * x.sqrt()).collect::<Vec<_>>(), 1e-6)
}

/// Around WebGPU's 8 buffers and the 32 of other GPUs, with a reduction that needs one for its parts.
fn sums_of_any_number_of_arrays(cx: &Context) -> Outcome {
    const LEN: usize = 20_000;
    let terms = (0..33).map(|k| Array::from_vec((k..k + LEN as u32).collect(), [LEN]));
    let terms = terms.collect::<Result<Vec<_>>>()?;
    terms.iter().try_for_each(Array::eval)?;
    for count in [6, 7, 8, 30, 31, 33] {
        let sum = || terms[1..count].iter().fold(&terms[0] * 3, |sum, term| term * 3 + sum);
        let at = |i: usize| 3 * (count * i + count * (count - 1) / 2) as u32;
        let (whole, counts) = cx.count(|| Ok(sum().to_vec()?))?;
        assert_eq!(whole, (0..LEN).map(at).collect::<Vec<_>>());
        ensure!(counts.launched <= count.div_ceil(3) as u64, "{count} arrays: {counts:?}");
        ensure!(count > 6 || counts.launched == 1, "{count} arrays: {counts:?}");
        assert_eq!(sum().sum(..)?.item()?, (0..LEN).map(at).map(u64::from).sum::<u64>());
        assert_eq!(sum().argmax(..)?.item()?, LEN as u32 - 1);
    }
    Ok(())
}

fn recording_runs_nothing(cx: &Context) -> Outcome {
    let (a, _) = input(1, &[40, 50])?;
    let (text, counts) = cx.count(|| {
        let pending = (a.t().exp() + 1.0).slice(s![1..;2, ..])?.sum(0)?;
        Ok(format!("{pending:?} {:?}", pending.shape()))
    })?;
    ensure!(counts.launched == 0 && counts.peak == 0 && counts.downloaded == 0, "{text}: {counts:?}");
    Ok(())
}

fn an_unshared_array_is_updated_in_place(cx: &Context) -> Outcome {
    const LEN: usize = 100_000;
    let mut a = Array::from_vec(vec![1_f32; LEN], [LEN])?;
    a.eval()?;
    let ((), counts) = cx.count(|| {
        for _ in 0..3 {
            a *= 2.0;
            a += 1.0;
            a.eval()?;
        }
        a.assign(s![..2], &Array::scalar(0.0)?)?;
        Ok(a.eval()?)
    })?;
    ensure!(counts.peak < bytes(&a) / 10, "{counts:?}");
    check_equal(&a, &[LEN], &[vec![0.0; 2], vec![15.0; LEN - 2]].concat())
}

fn a_shared_array_is_left_alone(_: &Context) -> Outcome {
    const LEN: usize = 1000;
    let sharers: [fn(&Floats) -> Result<Floats>; 3] = [|a| Ok(a.clone()), |a| a.flip(0), |a| Ok(a * 1.0)];
    // The first round leaves a cached plan that writes in place, which the others must not trust.
    for share in [None].into_iter().chain(sharers.map(Some)) {
        let mut a = Array::from_vec(vec![1_f32; LEN], [LEN])?;
        let other = share.map(|share| share(&a)).transpose()?;
        a += 1.0;
        check_equal(&a, &[LEN], &[2.0; LEN])?;
        other.iter().try_for_each(|other| check_equal(other, &[LEN], &[1.0; LEN]))?;
    }
    Ok(())
}

/// Rising along both axes, so that sorting changes nothing.
fn rising(side: usize) -> Outcome<(Array<i32>, Vec<i32>, Vec<i32>)> {
    let rows = Vec::from_iter(0..(side * side) as i32);
    let columns = (0..side * side).map(|at| rows[at % side * side + at / side]).collect();
    Ok((Array::from_slice(&rows, [side, side])?, rows, columns))
}

fn a_transposed_operand_is_freed_once_it_is_copied(cx: &Context) -> Outcome {
    let (mut x, _, columns) = rising(256)?;
    x = x.t().cummax(1)?;
    let ((), counts) = cx.count(|| Ok(x.eval()?))?;
    ensure!(counts.peak < 4 * x.len() as u64 + PARTIAL_SUMS, "{counts:?}");
    check_equal(&x, &[256, 256], &columns)
}

fn what_is_left_pending_keeps_the_value_of_a_copied_operand(cx: &Context) -> Outcome {
    const SIDE: usize = 64;
    let (device, shape, mut refusals) = (cx.device(), [SIDE, SIDE], 0);
    // Each limit stops the evaluation at another step.
    let mut evaluate_within = |spare: u64, arrays: &[&dyn AnyArray]| {
        device.set_memory_limit(device.stats().bytes_live + spare);
        refusals += u32::from(device.resolve_batch(arrays).is_err());
        device.set_memory_limit(u64::MAX);
    };
    for spare in [1, 3, 5, 7, 99].map(|halves| halves * 2 * (SIDE * SIDE) as u64) {
        // The product may write over `x` before the scan fails.
        let (x, rows, columns) = rising(SIDE)?;
        let (greatest, doubled) = (x.t().cummax(1)?, &x * 2);
        drop(x);
        evaluate_within(spare, &[&greatest, &doubled]);
        check_equal(&greatest, &shape, &columns)?;
        check_equal(&doubled, &shape, &Vec::from_iter(rows.iter().map(|x| 2 * x)))?;

        // The write must not go over the copy that `unread` still needs.
        let mut written = rising(SIDE)?.0.t();
        let unread = &written + 1;
        written.assign(s![0, 0], -1)?;
        evaluate_within(spare, &[&written, &(&unread - &written).max(1)?]);
        check_equal(&unread, &shape, &Vec::from_iter(columns.iter().map(|x| x + 1)))?;
        check_equal(&written, &shape, &[&[-1], &columns[1..]].concat())?;
    }
    ensure!((1..9).contains(&refusals), "{refusals} of 10 ran out of memory");
    Ok(())
}

fn sizes_and_offsets_do_not_recompile(cx: &Context) -> Outcome {
    let a = Array::from_vec((0..4000).collect::<Vec<i32>>(), [4000])?;
    let ((), counts) = cx.count(|| {
        (0..100).try_for_each(|k| {
            let expected: Vec<_> = (k..2000 + 3 * k).map(|i| i * 5 - 1).collect();
            check_equal(&(a.slice(s![k..2000 + 3 * k])? * 5 - 1), &[expected.len()], &expected)
        })
    })?;
    // A few layouts, by alignment.
    ensure!(counts.compiled <= 4, "{counts:?}");
    // Extents are part of a plan, so each size has its own.
    assert_eq!(counts.planned, 100);
    Ok(())
}

fn scalars_and_aligned_offsets_share_a_plan(cx: &Context) -> Outcome {
    let a = Array::from_vec((0..6400).collect::<Vec<i32>>(), [100, 64])?;
    let ((), counts) = cx.count(|| {
        (0..100).try_for_each(|k| {
            let expected: Vec<_> = (64 * k..64 * k + 64).map(|i| i * k).collect();
            let scaled = a.slice(s![k])? * k;
            check_equal(&scaled, &[64], &expected)
        })
    })?;
    assert_eq!(counts.planned, 1);
    Ok(())
}

fn dropped_arrays_give_their_memory_back(cx: &Context) -> Outcome {
    let device = cx.device();
    let before = device.stats().bytes_live;
    let (a, _) = input(1, &[300, 300])?;
    let product = (&a + 1.0).matmul(&a)?.sum(0)?;
    product.eval()?;
    ensure!(device.stats().bytes_live >= before + bytes(&a));
    drop(a);
    ensure!(device.stats().bytes_live < before + 4096, "an evaluated array still holds its inputs");
    drop(product);
    device.trim();
    assert_eq!((device.stats().bytes_live, device.stats().bytes_pooled), (before, 0));
    Ok(())
}

fn loop_of_100_000_steps(cx: &Context) -> Outcome {
    const LEN: usize = 256;
    let run = |steps: u32| {
        let (x, counts) = cx.count(|| {
            let start = Array::from_vec(vec![1_u32; LEN], [LEN])?;
            let x = (0..steps).fold(start, |x, step| x * 3 + step);
            x.eval()?;
            Ok(x)
        })?;
        let expected = (0..steps).fold(1_u32, |x, step| x.wrapping_mul(3).wrapping_add(step));
        check_equal(&x, &[LEN], &[expected; LEN]).map(|()| counts)
    };
    let (long, short) = (run(100_000)?, run(2000)?);
    ensure!(long.compiled <= 10 && long.peak <= short.peak, "{long:?} against {short:?}");
    Ok(())
}

/// Checks that a loop, run for longer, compiles no more than its last partial flush and holds no
/// more memory.
#[track_caller]
fn check_steady(what: &str, short: Counts, long: Counts) -> Outcome {
    let is_steady = short.compiled <= 10 && long.compiled <= 2 && long.peak <= short.peak;
    ensure!(is_steady, "{what}: {short:?}, then for longer {long:?}");
    Ok(())
}

fn loop_bodies_of_any_length(cx: &Context) -> Outcome {
    const LEN: usize = 256;
    for length in if cx.device().is_cpu() { (1..=40).collect() } else { vec![1, 3, 7, 13, 40] } {
        let run = |steps: u32| {
            let (mut x, mut expected) = (Array::from_vec(vec![1_u32; LEN], [LEN])?, 1_u32);
            let ((), counts) = cx.count(|| {
                for step in 0..steps {
                    let mut next = x.clone();
                    for operation in 0..length {
                        (next, expected) = match operation % 3 {
                            0 => (next + step, expected.wrapping_add(step)),
                            1 => (next * 5, expected.wrapping_mul(5)),
                            _ => (next ^ operation, expected ^ operation),
                        };
                    }
                    x = next;
                }
                Ok(x.eval()?)
            })?;
            check_equal(&x, &[LEN], &[expected; LEN]).map(|()| counts)
        };
        check_steady(&format!("{length} operations"), run(3000 / length)?, run(12_000 / length)?)?;
    }
    Ok(())
}

fn conjugate_gradients_read_only_the_residual(cx: &Context) -> Outcome {
    const GRID: [usize; 2] = [48, 48];
    let (b, values) = input(1, &GRID)?;
    let apply = |p: &Floats| Ok::<_, Error>(4.1 * p - neighbours(p)?);
    let solve = |steps: usize| {
        cx.count(|| {
            let (mut x, mut r, mut p) = (b.zeros_like(), b.clone(), b.clone());
            for _ in 0..steps {
                let (q, rr) = (apply(&p)?, (&r * &r).sum(..)?);
                // The floor keeps a converged run finite.
                let alpha = &rr / ((&p * &q).sum(..)? + 1e-20);
                x += &alpha * &p;
                r -= &alpha * &q;
                let residual = (&r * &r).sum(..)?;
                p = &r + &residual / (&rr + 1e-20) * &p;
                ensure!(residual.item()?.is_finite());
            }
            Ok(x)
        })
    };
    let ((_, short), (x, long)) = (solve(150)?, solve(600)?);
    ensure!(short.compiled <= 20 && long.compiled <= 2, "{short:?}, then for longer {long:?}");
    // The flushes of `x` fall on any step of the loop, which is worth one array either way.
    ensure!(long.peak <= short.peak + bytes(&b), "{short:?}, then for longer {long:?}");
    check_within(&apply(&x)?, &GRID, &values, 0.0, 1e-3)?;
    // Pending work may keep many small arrays alive, but not when memory is short.
    cx.device().set_memory_limit(cx.device().stats().bytes_live + 32 * bytes(&b));
    let within_limit = solve(150);
    cx.device().set_memory_limit(u64::MAX);
    check_within(&apply(&within_limit?.0)?, &GRID, &values, 0.0, 1e-3)
}
