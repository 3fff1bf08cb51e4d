//! Loops whose arrays grow at every step, by a longer slice or by `concat`: their results, and their counts of plans and bytes.

use super::loops::{bytes, ramp};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    a_growing_cache_plans_only_what_reads_it,
    attention_over_a_sliced_cache_has_few_plans,
    a_cache_that_grows_by_concat_has_few_plans,
    appending_in_a_loop_takes_linear_work,
    appending_from_the_last_rows_has_few_plans,
    appended_arrays_keep_their_values,
    the_variance_of_a_growing_slice_has_few_plans,
    slices_with_no_size_class_are_planned_together,
];

/// Each token is put in the cache of each of 12 layers, which then adds up its cache so far.
fn a_growing_cache_plans_only_what_reads_it(cx: &Context) -> Outcome {
    let (mut caches, mut expected) = (vec![Array::<u32>::zeros([64, 8])?; 12], [0_u32; 12]);
    let mut generate = |tokens: std::ops::Range<usize>| -> Outcome {
        for at in tokens {
            let (mut x, mut own) = (Array::from_vec(vec![at as u32; 8], [8])?, at as u32);
            for (cache, total) in caches.iter_mut().zip(&mut expected) {
                for step in 0..24 {
                    (x, own) =
                        ((&x ^ (&x >> 3)) * (2 * step + 3), (own ^ (own >> 3)).wrapping_mul(2 * step + 3));
                    if step == 11 {
                        cache.assign(s![at], &x)?;
                        *total = total.wrapping_add(own);
                        (x, own) = ((cache.slice(s![..at + 1])? * 3).sum(0)?.cast()?, total.wrapping_mul(3));
                    }
                }
            }
            check_equal(&x, &[8], &[own; 8])?;
        }
        Ok(())
    };
    generate(0..24)?;
    let planned = cx.device().stats().plans_made;
    generate(24..44)?;
    let planned = cx.device().stats().plans_made - planned;
    ensure!(planned <= 4, "20 tokens took {planned} plans");
    Ok(())
}

/// What is still empty is NaN, which a plan for a longer slice reads.
fn attention_over_a_sliced_cache_has_few_plans(cx: &Context) -> Outcome {
    let (tokens, mut planned) = (cx.size(90, 1000), 0);
    let rows = Rng::new(1).normal::<f32>([tokens, 2, 1, 8])?.copy()?;
    let mut caches = vec![Array::full([2, tokens + 3, 8], f32::NAN)?; 4];
    let attend = |query: &Array<f32>, keys: &Array<f32>| {
        let scores = query.matmul(&keys.swap_axes(1, 2)?)? - 100.0;
        Ok::<_, Error>(
            scores.softmax(-1)?.matmul(keys)?
                + scores.mean(Keep(-1))? * 0.01
                + scores.abs().min(Keep(-1))? * 0.01,
        )
    };
    let steady = |x: Array<f32>| (0..20).fold(x, |x, _| (&x + x.abs() * 0.5) * 0.6);
    for at in 0..tokens {
        let (x, counts) = cx.count(|| {
            let mut x = rows.slice(s![at])?.copy()?;
            for cache in &mut caches {
                x = steady(x) + rows.slice(s![at])?;
                cache.assign(s![.., at..at + 1], &x)?;
                x = steady(attend(&x, &cache.slice(s![.., ..at + 1])?)?);
            }
            Ok(x.eval().map(|()| x)?)
        })?;
        planned += if at >= 30 { counts.planned } else { 0 };
        if at % 29 == 0 || at + 1 == tokens {
            let keys = caches[3].to_device(&Device::cpu())?.slice(s![.., ..at + 1])?.copy()?;
            let expected = steady(attend(&keys.slice(s![.., at..])?, &keys)?);
            check_within(&x, &[2, 1, 8], &expected.to_vec()?, 1e-4, 1e-4)?;
        }
    }
    ensure!(planned <= cx.size(6, 24) as u64, "{planned} plans");
    Ok(())
}

/// The model is so small that a token does not fill the tape, and the values are joined after the keys have been sliced.
fn a_cache_that_grows_by_concat_has_few_plans(cx: &Context) -> Outcome {
    let (tokens, mut planned) = (cx.size(250, 1000), Vec::new());
    let rows = Rng::new(1).normal::<f32>([tokens, 2, 1, 8])?.copy()?;
    let mut caches = vec![[(); 2].map(|()| Array::<f32>::zeros([2, 0, 8]).expect("it is small")); 2];
    for at in 0..tokens {
        let mut x = rows.slice(s![at])?.copy()?;
        let ((), counts) = cx.count(|| {
            for [keys, values] in &mut caches {
                *keys = concat(&[&*keys, &x], 1)?;
                *values = concat(&[&*values, &x.sin()], 1)?;
                x = fusor::nn::attention(&x, keys, values)?.tanh();
            }
            Ok(x.eval()?)
        })?;
        planned.push(counts.planned);
        if at + 1 == tokens {
            let keys = caches[1][0].to_device(&Device::cpu())?.copy()?;
            let expected = fusor::nn::attention(&keys.slice(s![.., at..])?, &keys, &keys.sin())?.tanh();
            check_within(&x, &[2, 1, 8], &expected.to_vec()?, 1e-4, 1e-4)?;
        }
    }
    check_equal(&caches[0][0], &[2, tokens, 8], &rows.reshape([tokens, 2, 8])?.swap_axes(0, 1)?.to_vec()?)?;
    // The room last doubled at just past half the tokens.
    let [all, last] = [0, tokens * 5 / 9].map(|first| planned[first..].iter().sum::<u64>());
    ensure!(all <= 150 && last <= 8, "{all} plans, and {last} since the room last doubled: {planned:?}");
    Ok(())
}

fn appending_in_a_loop_takes_linear_work(cx: &Context) -> Outcome {
    let (table, mut log) = (ramp(&[1000, 1024])?, Array::zeros([0, 1024])?);
    let ((), counts) = cx.count(|| {
        for at in 0..1000 {
            log = concat(&[&log, &(table.slice(s![at..at + 1])? + 1)], 0)?;
        }
        Ok(log.eval()?)
    })?;
    ensure!(counts.planned <= 60 && counts.peak <= 3 * bytes(&table), "{counts:?}");
    check_equal(&log, &[1000, 1024], &(table + 1).to_vec()?)
}

fn appending_from_the_last_rows_has_few_plans(cx: &Context) -> Outcome {
    let (mut all, mut expected) = (Array::from_vec(vec![1_u32, 1], [2])?, vec![1_u32, 1]);
    let ((), counts) = cx.count(|| {
        for at in 0..1000 {
            all = concat(&[&all, &(all.slice(s![-1..])? + all.slice(s![-2..-1])?)], 0)?;
            expected.push(expected[at].wrapping_add(expected[at + 1]));
        }
        Ok(all.eval()?)
    })?;
    ensure!(counts.planned <= 30, "{counts:?}");
    check_equal(&all, &[1002], &expected)
}

fn the_variance_of_a_growing_slice_has_few_plans(cx: &Context) -> Outcome {
    let (mut table, mut found) = (Array::<f32>::zeros([300])?, 0.0);
    let ((), counts) = cx.count(|| {
        for at in 0..cx.size(120, 290) {
            table.assign(s![at], at as f32)?;
            found = table.slice(s![..=at])?.var(.., 0)?.item()?;
        }
        Ok(())
    })?;
    let expected = (cx.size(120_usize, 290).pow(2) - 1) as f32 / 12.0;
    ensure!(
        (found / expected - 1.0).abs() < 1e-5 && counts.planned <= 40,
        "{found}, not {expected}: {counts:?}"
    );
    Ok(())
}

/// A row of the stored matrix has a new length each time, so cutting round each step would only make more plans.
fn slices_with_no_size_class_are_planned_together(cx: &Context) -> Outcome {
    if !cx.device().is_cpu() {
        return skip("the CPU's");
    }
    let (lower, mut x) = (Array::from_vec(vec![1_i32; 400 * 400], [400, 400])?, Array::<i32>::ones([400])?);
    let ((), counts) = cx.count(|| {
        for at in 1..400 {
            let sum = (lower.slice(s![at, ..at])? * x.slice(s![..at])?).wrapping_sum(..)?;
            x.assign(s![at], at + 1 - sum)?;
        }
        Ok(x.eval()?)
    })?;
    ensure!(counts.planned <= 60, "{counts:?}");
    check_equal(&x, &[400], &[1; 400])
}

/// Earlier results are kept, read, and extended in other ways, though they share their room.
fn appended_arrays_keep_their_values(_: &Context) -> Outcome {
    let (mut random, start) = (fastrand::Rng::with_seed(3), Array::from_vec(vec![0], [1])?);
    let mut known = vec![(start, vec![0])];
    for step in 1..400 {
        let back = if step % 11 == 0 { random.usize(..known.len().min(3)) } else { 0 };
        let (array, values) = &known[known.len() - 1 - back];
        let tail = vec![step; random.usize(1..4)];
        let longer =
            (concat(&[array, &Array::from_slice(&tail, [tail.len()])?], 0)?, [&values[..], &tail].concat());
        if step % 137 == 0 {
            check_equal(&longer.0, &[longer.1.len()], &longer.1)?;
        }
        known.push(longer);
        known
            .drain(..known.len().saturating_sub(4))
            .filter(|_| step % 13 == 0)
            .try_for_each(|(array, values)| check_equal(&array, &[values.len()], &values))?;
    }
    known.iter().try_for_each(|(array, values)| check_equal(array, &[values.len()], values))
}
