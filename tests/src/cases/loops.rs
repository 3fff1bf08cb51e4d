//! Whole programs written as plain loops: their results, and their counts of kernels, plans and bytes.

use crate::prelude::*;

pub const CASES: &[Case] = cases![
    odd_statements_settle_on_a_few_kernels,
    a_loop_over_rows_makes_few_plans_and_copies_nothing,
    a_named_row_or_a_pending_sum_costs_no_copy,
    kept_rows_and_running_sums_cost_no_copy,
    a_slice_is_added_to_in_place,
    the_four_slice_updates,
    boundary_lines_join_their_interior,
    a_stack_fuses_with_its_parts_and_its_readers,
    blocks_are_reduced_as_they_are_made,
    a_log_of_sensors_keeps_no_fields,
    a_sample_does_not_store_what_it_samples,
    an_activation_is_computed_once,
    a_costly_constant_is_kept,
    vectors_of_three_store_no_pairs,
    long_windows_give_what_short_ones_add_up_to,
    windows_of_a_row_are_written_back_to_it,
    a_pending_array_takes_any_number_of_slices,
    a_chain_through_many_threads_is_flushed,
    a_loop_of_many_sizes_stops_allocating,
    a_profile_names_source_lines,
];

pub(super) fn ramp(shape: &[usize]) -> Result<Array<i32>> {
    Array::from_vec((0..shape.iter().product::<usize>() as i32).map(|i| i * 7 % 1009).collect(), shape)
}

pub(super) fn bytes<T: Element>(array: &Array<T>) -> u64 {
    (size_of::<T>() * array.len()) as u64
}

fn odd_statements_settle_on_a_few_kernels(cx: &Context) -> Outcome {
    let run = |steps: u32| {
        let (mut x, mut expected) = (Array::from_vec(vec![1_u32; 64], [64])?, 1_u32);
        let ((), counts) = cx.count(|| {
            for step in 0..steps {
                (x, expected) = (
                    &x + 3 * &x * (step - &x),
                    expected.wrapping_add(expected.wrapping_mul(3).wrapping_mul(step.wrapping_sub(expected))),
                );
                if step % 7 == 0 {
                    (x, expected) = (&x ^ 5, expected ^ 5);
                }
                if step % 50 == 0 {
                    (x, expected) = (&x + (&x >> 3), expected.wrapping_add(expected >> 3));
                }
                if step % 113 == 0 {
                    (x, expected) = (!&x | 1, !expected | 1);
                }
            }
            Ok(x.eval()?)
        })?;
        check_equal(&x, &[64], &[expected; 64]).map(|()| counts)
    };
    let (first, longer) = (run(6000)?, run(if cx.device().is_cpu() { 30_000 } else { 9000 })?);
    ensure!(first.compiled <= 30 && longer.compiled <= 6, "{first:?}, then {longer:?}");
    Ok(())
}

/// Each line of `table` along `axis` becomes itself plus 3 times the one before.
fn recurred(mut table: Vec<i32>, [rows, columns]: [usize; 2], axis: usize) -> Vec<i32> {
    for at in (0..rows * columns).filter(|at| [at / columns, at % columns][axis] > 0) {
        table[at] = table[at].wrapping_add(table[at - [columns, 1][axis]].wrapping_mul(3));
    }
    table
}

fn a_loop_over_rows_makes_few_plans_and_copies_nothing(cx: &Context) -> Outcome {
    const SHAPE: [usize; 2] = [301, 259];
    for (axis, evaluates) in [(0, false), (0, true), (1, false), (1, true)] {
        let mut table = ramp(&SHAPE)?;
        let (expected, before) = (recurred(table.to_vec()?, SHAPE, axis), cx.device().stats().bytes_copied);
        let line = |k: usize| if axis == 0 { s![k, ..] } else { s![.., k] };
        let ((), counts) = cx.count(|| {
            for k in 1..SHAPE[axis] {
                table.assign_add(line(k), table.slice(line(k - 1))? * 3)?;
                evaluates.then(|| table.eval()).transpose()?;
            }
            Ok(table.eval()?)
        })?;
        let (copied, most) =
            (cx.device().stats().bytes_copied - before, SHAPE[axis] as u64 / if evaluates { 1 } else { 4 });
        ensure!(
            counts.planned <= 8 && counts.launched <= most && copied == 0,
            "axis {axis}, {evaluates}: {copied}, {counts:?}"
        );
        ensure!(counts.peak < bytes(&table) / 8, "{counts:?}");
        check_equal(&table, &SHAPE, &expected)?;
    }
    Ok(())
}

fn a_named_row_or_a_pending_sum_costs_no_copy(cx: &Context) -> Outcome {
    const SHAPE: [usize; 2] = [100, 512];
    for evaluates in [false, true] {
        let (mut table, mut rows, mut sums) = (ramp(&SHAPE)?, Vec::new(), Vec::new());
        let expected = recurred(table.to_vec()?, SHAPE, 0);
        let before = cx.device().stats().bytes_copied;
        for k in 1..SHAPE[0] {
            let (previous, old) = (table.slice(s![k - 1])?, table.slice(s![k])?);
            table.assign(s![k], &old + &previous * 3)?;
            sums.push(table.slice(s![k])?.wrapping_sum(..)?);
            evaluates.then(|| table.eval()).transpose()?;
            rows.push(old);
        }
        check_equal(&table, &SHAPE, &expected)?;
        ensure!(cx.device().stats().bytes_copied - before <= 2 * bytes(&table), "{evaluates}");
        check_equal(
            &stack(&Vec::from_iter(&rows), 0)?,
            &[SHAPE[0] - 1, SHAPE[1]],
            &ramp(&SHAPE)?.to_vec()?[SHAPE[1]..],
        )?;
        let totals = expected
            .chunks(SHAPE[1])
            .skip(1)
            .map(|row| row.iter().fold(0, |sum: i32, &x| sum.wrapping_add(x)));
        check_equal(&stack(&Vec::from_iter(&sums), 0)?, &[SHAPE[0] - 1], &Vec::from_iter(totals))?;
    }
    Ok(())
}

fn kept_rows_and_running_sums_cost_no_copy(cx: &Context) -> Outcome {
    const COLUMNS: usize = 128;
    type Write = fn(&mut Array<i32>, usize, Array<i32>) -> Result<()>;
    let writes: [Write; 3] = [
        |table, k, row| table.assign_add(s![k], row),
        |table, k, row| table.scatter_add(&Array::from_vec(vec![k as u32], [1])?, row, 0),
        |table, k, row| table.put(&Array::from_vec(vec![k as u32], [1])?, row + table.slice(s![k])?, 0),
    ];
    for (case, rows) in (0..9).flat_map(|case| [60, cx.size(200, 600)].map(|rows| (case, rows))) {
        let (mut table, mut kept, mut total) =
            (ramp(&[rows, COLUMNS])?, Vec::new(), Array::zeros([COLUMNS])?);
        let expected = recurred(table.to_vec()?, [rows, COLUMNS], 0);
        let before = cx.device().stats().bytes_copied;
        for k in 1..rows {
            let previous = table.slice(s![k - 1])?;
            writes[case % 3](&mut table, k, &previous * 3)?;
            match case / 3 {
                0 => kept.push(previous),
                1 => kept.push(table.slice(s![k])?),
                _ => total += table.slice(s![k])?,
            }
        }
        check_equal(&table, &[rows, COLUMNS], &expected)?;
        let copied = cx.device().stats().bytes_copied - before;
        ensure!(copied <= 2 * bytes(&table), "case {case} of {rows} rows: {} copies", copied / bytes(&table));
        if let Some(last) = kept.last() {
            check_equal(last, &[COLUMNS], &expected[(rows - 2 + case / 3) * COLUMNS..][..COLUMNS])?;
        } else {
            check_equal(&total, &[COLUMNS], &table.slice(s![1..])?.wrapping_sum(0)?.to_vec()?)?;
        }
    }
    Ok(())
}

fn a_slice_is_added_to_in_place(cx: &Context) -> Outcome {
    const LEN: usize = 50_000;
    type IsPicked = fn(usize) -> bool;
    let parts: [(_, IsPicked); 3] =
        [(s![1..], |i| i > 0), (s![..;2], |i| i % 2 == 0), (s![7..2000], |i| (7..2000).contains(&i))];
    for (items, is_picked) in parts {
        let mut p = ramp(&[LEN])?;
        let expected =
            Vec::from_iter(p.to_vec()?.into_iter().enumerate().map(|(i, x)| x + 4 * i32::from(is_picked(i))));
        let ones = Array::from_vec(vec![1; p.slice(items)?.len()], p.slice(items)?.shape())?;
        let ((), counts) = cx.count(|| {
            p.assign(items, p.slice(items)? + &ones)?;
            p.eval()?;
            p.assign_add(items, &ones * 3)?;
            Ok(p.eval()?)
        })?;
        ensure!(counts.launched == 2 && counts.peak == 0, "{items:?}: {counts:?}");
        check_equal(&p, &[LEN], &expected)?;
    }
    Ok(())
}

fn the_four_slice_updates(_: &Context) -> Outcome {
    let start = Array::from_slice(&[8.0_f32, 4.0, 2.0, 1.0, 3.0, 6.0], [2, 3])?;
    let mut a = start.clone();
    a.assign_add(s![.., 1..], a.slice(s![.., ..-1])?)?;
    a.assign_sub(s![0], 2.0)?;
    a.assign_mul(s![.., 0], Array::from_slice(&[2.0, -1.0], [1, 2])?)?;
    a.assign_div(s![.., ..;-1], a.slice(s![1])?)?;
    check_close(&a, &[2, 3], &[12.0 / 9.0, 2.5, -4.0, -1.0 / 9.0, 1.0, -9.0], 1e-6)?;
    check_equal(&start, &[2, 3], &[8.0, 4.0, 2.0, 1.0, 3.0, 6.0])?;

    let (before, error) = (a.to_vec()?, a.assign_add(s![0], &start).unwrap_err());
    ensure!(matches!(error, Error::ShapeMismatch { op: "assign_add", .. }), "{error}");
    ensure!(matches!(a.assign_mul(s![2], 1.0), Err(Error::IndexOutOfRange { op: "assign_mul", .. })));
    check_equal(&a, &[2, 3], &before)
}

fn boundary_lines_join_their_interior(cx: &Context) -> Outcome {
    const N: usize = 41;
    const SWEEPS: u64 = 60;
    let mut p = ramp(&[N, N])?;
    let mut expected = p.to_vec()?;
    let ((), counts) = cx.count(|| {
        for _ in 0..SWEEPS {
            let across = p.slice(s![1..-1, 2..])? + p.slice(s![1..-1, ..-2])?;
            p.assign(s![1..-1, 1..-1], across + p.slice(s![2.., 1..-1])? - p.slice(s![..-2, 1..-1])?)?;
            p.assign(s![.., -1], p.slice(s![.., -2])?)?;
            p.assign(s![0], p.slice(s![1])?)?;
            p.assign(s![.., 0], -p.slice(s![.., 1])?)?;
            p.assign(s![-1], 5)?;
        }
        Ok(p.eval()?)
    })?;
    for _ in 0..SWEEPS {
        let old = expected.clone();
        for at in (N..N * N - N).filter(|at| (1..N - 1).contains(&(at % N))) {
            expected[at] =
                old[at + 1].wrapping_add(old[at - 1]).wrapping_add(old[at + N]).wrapping_sub(old[at - N]);
        }
        (0..N).for_each(|i| expected[i * N + N - 1] = expected[i * N + N - 2]);
        expected.copy_within(N..2 * N, 0);
        (0..N).for_each(|i| expected[i * N] = expected[i * N + 1].wrapping_neg());
        expected[N * N - N..].fill(5);
    }
    ensure!(counts.launched == SWEEPS, "{counts:?}");
    check_equal(&p, &[N, N], &expected)
}

fn a_stack_fuses_with_its_parts_and_its_readers(cx: &Context) -> Outcome {
    const LEN: usize = 1000;
    let x = ramp(&[LEN])?;
    let values = x.to_vec()?;
    for (parts, axis) in [(3, 0), (3, 1), (9, 0), (9, 1)] {
        let (result, counts) = cx.count(|| {
            let multiples = Vec::from_iter((1..=parts).map(|k| &x * k));
            let result = stack(&Vec::from_iter(&multiples), axis)? * 2 + 1;
            result.eval()?;
            Ok(result)
        })?;
        ensure!(counts.launched == 1 && counts.peak <= bytes(&result), "{parts} along {axis}: {counts:?}");
        let rows = if axis == 0 { result } else { result.t() };
        let expected = (1..=parts).flat_map(|k| values.iter().map(move |x| 2 * k * x + 1));
        check_equal(&rows, &[parts as usize, LEN], &Vec::from_iter(expected))?;
    }
    Ok(())
}

fn blocks_are_reduced_as_they_are_made(cx: &Context) -> Outcome {
    const BLOCK: usize = 256;
    const KEYS: usize = 1024;
    cx.require_real_driver()?;
    let keys = Array::from_vec((0..8 * KEYS).map(|i| (i % KEYS) as f32).collect(), [8, KEYS])?;
    for blocks in [20, 200] {
        let queries = Array::from_vec(
            (0..blocks * BLOCK * 8).map(|i| (i / 8 % 5) as f32).collect(),
            [blocks * BLOCK, 8],
        )?;
        let (best, counts) = cx.count(|| {
            let block = |k: usize| queries.slice(s![k * BLOCK..(k + 1) * BLOCK])?.matmul(&keys)?.max(1);
            let parts = (0..blocks).map(block).collect::<Result<Vec<_>>>()?;
            Ok(concat(&Vec::from_iter(&parts), 0)?.to_vec()?)
        })?;
        ensure!(counts.peak <= 5 * (4 * BLOCK * KEYS) as u64, "{blocks} blocks: {counts:?}");
        assert_eq!(best, Vec::from_iter((0..blocks * BLOCK).map(|i| (i % 5 * 8 * (KEYS - 1)) as f32)));
    }
    Ok(())
}

fn a_log_of_sensors_keeps_no_fields(cx: &Context) -> Outcome {
    const LEN: usize = 1 << 20;
    cx.require_real_driver()?;
    let sensors = Array::from_vec(vec![3_u32, 1000], [2])?;
    for evaluates in [false, true] {
        let (mut u, mut log) = (Array::from_vec((0..LEN as u32).collect(), [LEN])?, Vec::new());
        let (readings, counts) = cx.count(|| {
            for _ in 0..150 {
                u = u.roll(-1, 0)?.maximum(&u)?.maximum(u.roll(1, 0)? & 1)?;
                log.push(u.take(&sensors, 0)?);
                evaluates.then(|| u.eval()).transpose()?;
            }
            Ok(concat(&Vec::from_iter(&log), 0)?.to_vec()?)
        })?;
        ensure!(counts.peak <= 3 * bytes(&u), "{evaluates}: {counts:?}");
        assert_eq!(readings, Vec::from_iter((1..=150).flat_map(|step| [3 + step, 1000 + step])));
    }
    Ok(())
}

fn a_sample_does_not_store_what_it_samples(cx: &Context) -> Outcome {
    let huge = Rng::new(1).uniform::<f32>([1 << 24])?;
    let (texts, counts) = cx.count(|| Ok([(); 3].map(|()| huge.to_string())))?;
    ensure!(texts[0] == texts[2] && counts.peak < 1 << 16, "{counts:?}");

    // What is read whole a second time is kept, but only if there is room.
    let (device, before) = (cx.device(), cx.device().stats().bytes_live);
    let numbers = Rng::new(2).uniform::<f32>([1 << 18])?;
    device.set_memory_limit(before + bytes(&numbers) / 2);
    let sums = [(); 3].map(|()| numbers.sum(..)?.item());
    device.set_memory_limit(u64::MAX);
    ensure!(sums[0].is_ok() && sums[0] == sums[2], "{sums:?}");
    Ok(())
}

fn an_activation_is_computed_once(cx: &Context) -> Outcome {
    const N: usize = 300;
    let weights = Array::from_vec((0..N * N).map(|i| (i % 7) as f32 / 900.0).collect(), [N, N])?;
    let x = Array::from_vec(vec![1_f32; N], [N])?;
    let y = weights.matmul(&weights.matmul(&x)?.tanh())?;
    // The second product only loads, multiplies and adds.
    let (done, profile) = cx.device().profile(|| y.eval());
    done?;
    ensure!(profile.kernels.len() == 2 && profile.kernels[1].name.contains(" 4 instructions"), "{profile}");
    let weight = |i: usize, j: usize| ((i * N + j) % 7) as f64 / 900.0;
    let hidden = Vec::from_iter((0..N).map(|i| (0..N).map(|j| weight(i, j)).sum::<f64>().tanh()));
    check_close(
        &y,
        &[N],
        &Vec::from_iter((0..N).map(|i| (0..N).map(|j| weight(i, j) * hidden[j]).sum::<f64>())),
        1e-5,
    )
}

fn a_costly_constant_is_kept(cx: &Context) -> Outcome {
    const N: usize = 128;
    let line = Array::from_vec((0..N).map(|i| i as f32 / N as f32).collect(), [N])?;
    for evaluates in [false, true] {
        let forcing = (line.expand_dims(1)? * &line).sin().exp();
        let mut u = Array::from_vec(vec![0_f32; N * N], [N, N])?;
        for _ in 0..if evaluates { 3 } else { 200 } {
            u = (u.roll(1, 0)? + u.roll(1, 1)? + u.roll(-1, 1)?) / 3.0 + &forcing;
            evaluates.then(|| u.eval()).transpose()?;
        }
        u.eval()?;
        let ((), counts) = cx.count(|| Ok(forcing.eval()?))?;
        ensure!(counts.launched == 0, "{evaluates}: {counts:?}");
    }
    Ok(())
}

fn vectors_of_three_store_no_pairs(cx: &Context) -> Outcome {
    const N: usize = 500;
    let points = Array::from_vec((0..3 * N).map(|i| (i * 37 % 101) as f32 / 50.0).collect(), [N, 3])?;
    let apart = points.expand_dims(0)? - points.expand_dims(1)?;
    let pull = (&apart / (apart.square().sum(Keep(-1))? + 1.0).sqrt()).sum(1)?;
    let ((), counts) = cx.count(|| Ok(pull.eval()?))?;
    ensure!(counts.launched <= 2 && counts.peak < (N * N) as u64, "{counts:?}");
    let p = points.to_vec()?;
    let term = |i: usize, j: usize, axis: usize| {
        let gap = |axis: usize| f64::from(p[3 * j + axis] - p[3 * i + axis]);
        gap(axis) / ((0..3).map(|axis| gap(axis).powi(2)).sum::<f64>() + 1.0).sqrt()
    };
    check_within(
        &pull,
        &[N, 3],
        &Vec::from_iter((0..3 * N).map(|at| (0..N).map(|j| term(at / 3, j, at % 3)).sum::<f64>())),
        0.0,
        1e-3,
    )
}

fn long_windows_give_what_short_ones_add_up_to(_: &Context) -> Outcome {
    const LEN: usize = 3000;
    let series = ramp(&[LEN, 2])?;
    let values = series.to_vec()?;
    for (window, source) in [(97, series.clone()), (200, &series + 0), (1201, series.clone())] {
        let windows = source.sliding_window_view(window, 0)?;
        let each = |at: usize| values[at..].iter().step_by(2).take(window);
        let (shape, positions) = ([LEN - window + 1, 2], 0..2 * (LEN - window + 1));
        check_equal(
            &windows.sum(-1)?,
            &shape,
            &Vec::from_iter(positions.clone().map(|at| each(at).map(|&x| i64::from(x)).sum::<i64>())),
        )?;
        check_equal(
            &windows.max(-1)?,
            &shape,
            &Vec::from_iter(positions.filter_map(|at| each(at).copied().max())),
        )?;
    }
    // A NaN spoils the windows that hold it, and no others.
    let spoilt = Array::from_vec((0..LEN).map(|i| if i == 1000 { f32::NAN } else { 1.0 }).collect(), [LEN])?;
    let is_nan = spoilt.sliding_window_view(300, 0)?.mean(-1)?.is_nan();
    check_equal(&is_nan, &[LEN - 299], &Vec::from_iter((0..LEN - 299).map(|i| (701..=1000).contains(&i))))
}

fn windows_of_a_row_are_written_back_to_it(_: &Context) -> Outcome {
    for window in [37, 40, 101] {
        let (mut table, count) = (Array::from_vec(Vec::from_iter(0..160_000), [400, 400])?, 401 - window);
        let greatest = table.slice(s![0])?.sliding_window_view(window, 0)?.max(1)?;
        table.assign(s![0, ..count], greatest)?;
        let expected = (0..160_000).map(|i| if i < count { i + window - 1 } else { i } as i32);
        check_equal(&table, &[400, 400], &Vec::from_iter(expected))?;
    }
    Ok(())
}

fn a_pending_array_takes_any_number_of_slices(cx: &Context) -> Outcome {
    let pending = ramp(&[4])? + 1;
    let slices = if cx.device().backend() == BackendKind::Cpu { 70_000 } else { 4 };
    (0..slices).try_for_each(|k| pending.slice(s![k % 4])?.eval())?;
    check_equal(&pending, &[4], &(ramp(&[4])? + 1).to_vec()?)
}

fn a_chain_through_many_threads_is_flushed(cx: &Context) -> Outcome {
    let mut x = Array::from_vec(vec![0_u32; 16], [16])?;
    let ((), counts) = cx.count(|| {
        (0..400).for_each(|_| std::thread::scope(|scope| _ = scope.spawn(|| x += 1)));
        Ok(())
    })?;
    ensure!((4..40).contains(&counts.launched), "{counts:?}");
    check_equal(&x, &[16], &[400; 16])
}

/// The three sizes together are over twice what is ever live at once.
fn a_loop_of_many_sizes_stops_allocating(cx: &Context) -> Outcome {
    if cx.device().is_cpu() {
        return skip("a GPU's");
    }
    let (device, megabytes) = (cx.device(), [16, 20, 32]);
    device.trim();
    for size in megabytes.into_iter().cycle().take(12) {
        Array::<u32>::arange(0, size << 18, 1)?.copy()?.eval()?;
    }
    let pooled = device.stats().bytes_pooled >> 20;
    ensure!(pooled == 68, "{pooled} MiB are kept");
    Ok(())
}

fn a_profile_names_source_lines(cx: &Context) -> Outcome {
    let a = ramp(&[64, 64])?;
    let (sorted, first) = ((&a * 2).sort(1)?, line!());
    let (result, second) = (-(sorted + 1), line!());
    let (done, profile) = cx.device().profile(|| result.eval());
    done?;
    let lines =
        Vec::from_iter(profile.kernels.iter().map(|kernel| kernel.location.map(|at| (at.file(), at.line()))));
    assert_eq!(lines, [first, first, second].map(|line| Some((file!(), line))));
    let text = profile.to_string();
    ensure!(text.contains(&format!("{}:{second}", file!())) && text.contains("the host"), "{text}");
    ensure!(!profile.host_time.is_zero() && (0.0..=1.0).contains(&profile.host_share()), "{text}");
    Ok(())
}
