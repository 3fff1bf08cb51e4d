//! Long runs, huge arrays and full memory.

use crate::harness::memory;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    a_million_steps_hold_memory_flat,
    many_shapes_hold_memory_flat,
    dropping_a_million_nodes_on_a_small_stack,
    a_backlog_is_evaluated_in_pieces,
    a_memory_limit_is_survived;
    alone: past_32_bit_positions,
    exhausting_the_device_is_survived,
];

/// Runs `step` `count` times. Caches have the first half to fill; then neither memory may grow.
fn check_flat(cx: &Context, count: usize, mut step: impl FnMut(usize) -> Outcome) -> Outcome {
    /// What an allocator's own habits may add.
    const HOST_SLACK: u64 = 8 << 20;
    let mut run = |mut steps: std::ops::Range<usize>| {
        let ((), counts) = cx.count(|| steps.try_for_each(&mut step))?;
        let Some(host) = memory::resident() else { return skip("no /proc") };
        Ok((counts.peak, cx.device().stats().bytes_pooled, host))
    };
    let (first, second) = (run(0..count / 2)?, run(count / 2..count)?);
    let is_flat = second.0 <= first.0 && second.1 <= first.1 + first.0 && second.2 <= first.2 + HOST_SLACK;
    ensure!(is_flat, "peak, pooled and host bytes went from {first:?} to {second:?}");
    Ok(())
}

fn a_million_steps_hold_memory_flat(cx: &Context) -> Outcome {
    cx.in_new_process(&[], || {
        let (mut x, mut expected) = (Array::from_vec(vec![0_u32; 100], [100])?, 0_u32);
        check_flat(cx, cx.size(50_000, 1_000_000), |step| {
            x += step as u32;
            expected = expected.wrapping_add(step as u32);
            Ok(())
        })?;
        check_equal(&x, &[100], &[expected; 100])
    })
}

fn many_shapes_hold_memory_flat(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    cx.in_new_process(&[], || {
        let count = cx.size(3000, 100_000);
        let base = Array::from_vec(vec![1_u32; 1 << 18], [64, 64, 64])?;
        check_flat(cx, count, |step| {
            // Every shape is new, the first is the largest, and each half has large ones and small.
            let code = 47 * 47 * 47 - 1 - step * 7919 % (47 * 47 * 47);
            let shape = [code % 47 + 2, code / 47 % 47 + 2, code / (47 * 47) + 2];
            let block = base.slice(s![..shape[0], ..shape[1], ..shape[2]])? + step as u32;
            block.eval()?;
            if step % 1000 == 0 {
                check_equal(&block, &shape, &vec![step as u32 + 1; block.len()])?;
            }
            Ok(())
        })
    })
}

fn dropping_a_million_nodes_on_a_small_stack(cx: &Context) -> Outcome {
    let (device, nodes) = (cx.device(), cx.size(20_000, 1_000_000));
    let before = device.stats().bytes_live;
    let start = Array::from_vec(vec![0_u32; 100], [100])?;
    // With no memory to flush into, the whole chain stays pending.
    device.set_memory_limit(0);
    let chain = (0..nodes).fold(start.clone(), |x, _| x + 1);
    device.set_memory_limit(u64::MAX);
    let small_stack = std::thread::Builder::new().stack_size(256 << 10);
    small_stack.spawn(move || drop((chain, start)))?.join().expect("dropping does not panic");
    assert_eq!(device.stats().bytes_live, before);
    Ok(())
}

fn a_backlog_is_evaluated_in_pieces(cx: &Context) -> Outcome {
    cx.require_large()?;
    cx.in_new_process(&[], || {
        let (device, start) = (cx.device(), Array::from_vec(vec![0_u32; 100], [100])?);
        device.set_memory_limit(0);
        let chain = (0..100_000).fold(start.clone(), |x, _| x + 1);
        device.set_memory_limit(u64::MAX);
        let ((), counts) = cx.count(|| check_equal(&chain, &[100], &[100_000; 100]))?;
        ensure!(counts.planned <= 6, "{counts:?}");
        Ok(())
    })
}

fn a_memory_limit_is_survived(cx: &Context) -> Outcome {
    const LEN: usize = 1 << 18;
    cx.in_new_process(&[], || {
        let device = cx.device();
        let (a, ballast) = (Array::from_vec(vec![2_f32; LEN], [LEN])?, Array::<f32>::ones([4 * LEN])? + 1.0);
        device.resolve_batch(&[&a, &ballast])?;
        device.set_memory_limit(device.stats().bytes_live + 1024);
        let result = (&a * 3.0).roll(1, 0)? + &a;
        let error = check_error(result.to_vec(), &["out of memory"])?;
        ensure!(matches!(error, Error::OutOfMemory { .. }), "{error:?}");
        check_equal(&a, &[LEN], &vec![2.0; LEN])?;
        drop(ballast);
        check_equal(&result, &[LEN], &vec![8.0; LEN])
    })
}

fn past_32_bit_positions(cx: &Context) -> Outcome {
    let Ok(len) = usize::try_from((1_u64 << 32) + 1000) else { return skip("a 32-bit `usize`") };
    cx.require_memory(2 * len as u64)?;
    let run = || {
        let mut bytes = vec![0_u8; len];
        (bytes[998], bytes[len - 2]) = (1, 7);
        let a = Array::from_vec(bytes, [len])? + 1;
        a.eval()?;
        Ok((a.slice(s![-3..])?.to_vec()?, a.max(..)?.item()?, a.cast::<u32>()?.sum(..)?.item()?))
    };
    match run() {
        Err(Error::TooLarge { .. }) if cx.device().is_gpu() => {}
        found => assert_eq!(found?, (vec![1, 8, 1], 8, len as u64 + 8)),
    }
    Ok(())
}

fn exhausting_the_device_is_survived(cx: &Context) -> Outcome {
    let info = cx.device().info();
    if info.kind != DeviceKind::Gpu || info.unified_memory == Some(true) {
        return skip("needs a GPU with its own memory");
    }
    // Some drivers page to the host instead of refusing, which must not be exhausted in its turn.
    const PAGED: u64 = 4 << 30;
    cx.require_memory(PAGED)?;
    let free_on_host = memory::available().unwrap_or(0);
    let len = info.max_buffer_size.min(1 << 30) as usize / 4;
    let filled = |k: u32| Ok::<_, Error>(Array::arange(0, len as u32, 1)? + k);
    let last = |array: &Array<u32>| array.slice(s![-1])?.item();
    let mut held = Vec::new();
    let refused = loop {
        let array = filled(held.len() as u32)?;
        match array.eval().and_then(|()| cx.device().sync()) {
            Ok(()) => held.push(array),
            Err(Error::OutOfMemory { .. }) => break array,
            Err(other) => return fail(format_args!("after {} arrays: {other}", held.len())),
        }
        let surplus = ((4 * len * held.len()) as u64).saturating_sub(info.memory.unwrap_or(192 << 30));
        if surplus.max(free_on_host.saturating_sub(memory::available().unwrap_or(0))) > PAGED {
            return skip("the driver pages");
        }
    };
    let count = held.len() as u32;
    held.truncate(held.len().saturating_sub(2));
    refused.eval()?;
    assert_eq!(last(&refused)?, len as u32 - 1 + count);
    for (k, array) in (0..).zip(&held) {
        assert_eq!(last(array)?, len as u32 - 1 + k);
    }
    Ok(())
}
