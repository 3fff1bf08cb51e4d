//! Counts of plans, kernels and bytes.

use fusor::{iterate, jit, scan};

use super::{Ints, ramp};
use crate::prelude::*;

fn diffuse(u: &Ints) -> Result<Ints> {
    Ok((u.roll(1, 0)? + u.roll(-1, 0)? + u.roll(1, 1)? + u.roll(-1, 1)?) ^ u)
}

pub fn results_are_lazy_and_planned_once(cx: &Context) -> Outcome {
    let (u, mut long) = (ramp(&[20, 21])?, jit(|u: &Ints| (0..80).try_fold(u.clone(), |u, _| diffuse(&u))));
    let (looped, counts) = cx.count(|| Ok(iterate(80, &u, |u, _| diffuse(&u))?))?;
    ensure!(counts.launched == 0 && counts.planned == 0, "{counts:?}");
    let (_, counts) = cx.count(|| Ok(looped.eval()?))?;
    ensure!(counts.planned <= 3 && counts.launched <= 80, "{counts:?}");
    for plans in [1, 0] {
        let (called, counts) = cx.count(|| Ok(long(&u)?))?;
        ensure!(counts.launched == 0, "{counts:?}");
        let (_, counts) = cx.count(|| Ok(called.eval()?))?;
        ensure!(counts.planned <= plans, "{counts:?}");
        check_same(&called, &looped)?;
    }
    let (_, counts) = cx.count(|| Ok(iterate(80, &ramp(&[20, 21])?, |u, _| diffuse(&u))?.eval()?))?;
    ensure!(counts.planned == 0 && counts.compiled == 0, "{counts:?}");
    Ok(())
}

pub fn a_recurrence_is_one_kernel(cx: &Context) -> Outcome {
    let inputs = ramp(&[200, 1000])?;
    for inputs in [inputs.flip(0)?, inputs] {
        let filter = |level: Ints, row: Ints| Ok(&level * 3 + row).map(|level| (level.clone(), level));
        let (_, counts) = cx.count(|| Ok(scan(&Ints::zeros([1000])?, &inputs, filter)?.1.eval()?))?;
        ensure!(counts.launched <= 2 && counts.peak < 4 * 230 * 1000, "{counts:?}");
    }
    Ok(())
}

/// Each element counts up to its own limit. Only if a flag freezes all the states may its later turns be left out.
pub fn finished_elements_change_no_result(_: &Context) -> Outcome {
    let limits = Vec::from_iter((0..3001).map(|at: u32| if at % 1000 == 999 { 150 } else { at % 7 + 1 }));
    let (stored, zeros) = (Array::from_vec(limits.clone(), [3001])?, Array::<u32>::zeros([3001])?);
    for (is_done_true, is_frozen) in [(true, true), (false, true), (true, false)] {
        let start = (zeros.clone(), zeros.clone(), Array::full([3001], !is_done_true)?);
        let (count, steps, _) = iterate(100, &start, |(count, steps, flag), step| {
            let is_active = if is_done_true { !&flag } else { flag.clone() };
            let count = count + is_active.cast::<u32>()?;
            let steps = if is_frozen { is_active.select(step, &steps)? } else { steps + 1 };
            let flag = if is_done_true { flag | count.ge(&stored)? } else { flag & count.lt(&stored)? };
            Ok((count, steps, flag))
        })?;
        let counts = Vec::from_iter(limits.iter().map(|&limit| limit.min(100)));
        check_equal(&count, &[3001], &counts)?;
        check_equal(
            &steps,
            &[3001],
            &Vec::from_iter(counts.iter().map(|own| if is_frozen { own - 1 } else { 100 })),
        )?;
    }
    Ok(())
}

pub fn a_million_steps_keep_memory_flat(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    let (start, mut peaks) = (Array::from_vec(vec![0_u32; 100], [100])?, Vec::new());
    for steps in [10_000, cx.size(100_000, 1_000_000)] {
        let (x, counts) = cx.count(|| {
            let x = iterate(steps as usize, &start, |x, step| Ok(x + step))?;
            Ok(x.eval().map(|()| x)?)
        })?;
        check_equal(&x, &[100], &[(0..steps).fold(0, u32::wrapping_add); 100])?;
        peaks.push(counts.peak);
    }
    ensure!(peaks.iter().all(|&peak| peak <= 2 * 400), "{peaks:?}");
    Ok(())
}

pub fn calls_in_a_plain_loop_are_flushed(cx: &Context) -> Outcome {
    let (start, calls) = (ramp(&[64, 64])?, cx.size(200, 2000));
    // A view as the result leaves a cut nothing else to store.
    let body = |u: &Ints| Ok(diffuse(&diffuse(u)?)?.t());
    let expected = iterate(calls, &start, |u, _| body(&u))?;
    for is_jit in [true, false] {
        let mut step = jit(body);
        let (u, counts) = cx.count(|| {
            let next = |u, _| if is_jit { step(&u) } else { iterate(1, &u, |u, _| body(&u)) };
            Ok((0..calls).try_fold(start.clone(), next)?)
        })?;
        ensure!(
            counts.launched >= calls as u64 && counts.planned <= 6 && counts.peak <= 6 << 14,
            "{counts:?}"
        );
        check_same(&u, &expected)?;
    }
    Ok(())
}

/// The second state reads the first, and fuses from call to call.
fn diffuse_and_tally((u, tally): &(Ints, Ints)) -> Result<(Ints, Ints)> {
    let next = diffuse(u)?;
    Ok((next.clone(), tally + next.max(..)? + u.min(..)?))
}

pub fn a_second_state_keeps_no_old_values(cx: &Context) -> Outcome {
    let (start, mut step) = ((ramp(&[512, 512])?, ramp(&[])?), jit(diffuse_and_tally));
    let (end, counts) = cx.count(|| {
        let end = (0..30).try_fold(start.clone(), |state, _| step(&state))?;
        Ok(end.1.eval().map(|()| end)?)
    })?;
    ensure!(counts.peak <= 6 << 20, "{counts:?}");
    let expected = (0..30).try_fold(start, |state, _| diffuse_and_tally(&state))?;
    check_same(&end.0, &expected.0)?;
    check_same(&end.1, &expected.1)?;

    let write = |(mut table, at): (Ints, Ints), _: &_| {
        table.put(&at, &at, 0)?;
        Ok((table, at + 1))
    };
    let start = (ramp(&[1 << 16])?, Ints::zeros([1])?);
    let ((table, _), counts) = cx.count(|| Ok(iterate(200, &start, write)?))?;
    ensure!(counts.peak < 3 << 17, "{counts:?}");
    check_equal(&table.slice(s![..200])?, &[200], &Vec::from_iter(0..200))
}

pub fn a_failed_chain_of_calls_can_run_again(cx: &Context) -> Outcome {
    cx.in_new_process(&[], || {
        let (device, start) = (cx.device(), || Ok::<_, Error>((ramp(&[256, 256])?, ramp(&[])?)));
        let expected = (0..4).try_fold(start()?, |state, _| diffuse_and_tally(&state))?;
        let expected = (expected.0.sort(0)?.to_vec()?, expected.1.to_vec()?);
        let mut failures = 0;
        for spare in 0..8 {
            let mut step = jit(diffuse_and_tally);
            let (u, tally) = (0..4).try_fold(start()?, |state, _| step(&state))?;
            let sorted = { u }.sort(0)?;
            device.set_memory_limit(device.stats().bytes_live + (spare << 17));
            failures += usize::from(device.resolve_batch(&[&sorted, &tally]).is_err());
            device.set_memory_limit(1 << 30);
            ensure!((sorted.to_vec()?, tally.to_vec()?) == expected, "with {spare} to spare");
        }
        ensure!(failures > 0);
        Ok(())
    })
}

/// A device may replay these, though each step has other scalars, rows and buffers.
pub fn replayed_kernels_get_new_arguments(cx: &Context) -> Outcome {
    let rows = ramp(&[cx.size(300, 3000), 8, 8])?;
    let mix = |u: &Ints, row: Ints, step: Ints| Ok::<_, Error>(diffuse(&diffuse(&(u * 3 + row))?)? + step);
    let run = |rows: &Ints| {
        let (steps, start) = (Ints::arange(0, rows.shape()[0] as i32, 1)?, ramp(&[8, 8])?);
        let body = |u: Ints, (row, step)| mix(&u, row, step).map(|u| (u.clone(), u));
        let (mut u, mut log) = (start.clone(), Vec::new());
        for step in 0..rows.shape()[0] {
            u = mix(&u, rows.slice(s![step])?, Ints::full([], step as i32)?)?;
            log.push(u.clone());
        }
        Ok::<_, Error>([scan(&start, &(rows.clone(), steps), body)?.1, stack(&Vec::from_iter(&log), 0)?])
    };
    let expected = with_device(&Device::cpu(), || run(&rows.to_device(&Device::cpu())?))?[1].to_vec()?;
    run(&rows)?.iter().try_for_each(|found| check_equal(found, rows.shape(), &expected))
}

pub fn a_broadcast_capture_is_never_stored(cx: &Context) -> Outcome {
    let (n, places) = (500, ramp(&[500])?);
    let (apart, unit) = (places.expand_dims(0)? - places.expand_dims(1)?, Ints::ones([n, n])?);
    let step = |x: Ints| (&apart * &apart * x + &unit).wrapping_sum(1);
    let (x, counts) = cx.count(|| {
        let x = iterate(3, &places, |x, _| step(x))?;
        Ok(x.eval().map(|()| x)?)
    })?;
    ensure!(counts.peak < (n * n) as u64, "{counts:?}");
    check_same(&x, &(0..3).try_fold(places.clone(), |x, _| step(x))?)
}

pub fn a_failed_loop_can_run_again(cx: &Context) -> Outcome {
    cx.in_new_process(&[], || {
        let device = cx.device();
        let expected = (0..9).try_fold(ramp(&[256, 256])?, |u, _| diffuse(&u))?.to_vec()?;
        let looped = iterate(9, &ramp(&[256, 256])?, |u, _| diffuse(&u))?;
        device.set_memory_limit(device.stats().bytes_live + (3 << 17));
        ensure!(matches!(looped.eval(), Err(Error::OutOfMemory { .. })));
        device.set_memory_limit(1 << 30);
        check_equal(&looped, &[256, 256], &expected)
    })
}

pub fn a_profile_names_the_bodys_lines(cx: &Context) -> Outcome {
    let (looped, line) = (iterate(3, &ramp(&[9, 9])?, |u, _| u.sort(0)?.wrapping_cumsum(1))?, line!());
    ensure!(looped.explain().contains("loop[3 steps]") && looped.explain().contains("sort ["));
    let (done, profile) = cx.device().profile(|| looped.eval());
    done?;
    let lines = Vec::from_iter(profile.kernels.iter().map(|kernel| kernel.location.map(|site| site.line())));
    ensure!(!lines.is_empty() && lines.iter().all(|&own| own == Some(line)), "{lines:?}");
    Ok(())
}
