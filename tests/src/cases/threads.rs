//! Arrays and devices, shared between threads.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rayon::prelude::*;

use crate::prelude::*;

pub const CASES: &[Case] = cases![
    sixteen_threads_share_pending_arrays,
    rayon_shares_pending_arrays,
    new_threads_see_the_active_device,
    with_device_is_for_one_thread,
    concurrent_first_use,
];

/// Long enough for the CPU to share a kernel among its own threads.
const SHAPE: [usize; 2] = [300, 512];

/// Unevaluated arrays that build on one another, and the sum of each.
fn pending(device: &Device, round: i32) -> Result<[(Array<i32>, i32); 4]> {
    let [rows, columns] = SHAPE.map(|extent| extent as i32);
    let base = device.from_vec(vec![round; SHAPE[0] * SHAPE[1]], SHAPE)? + 1;
    let (row_sums, total) = (base.wrapping_sum(Keep(1))?, (round + 1) * rows * columns);
    let (stencil, centred) = (base.roll(1, 0)? + &base, &row_sums - &base);
    Ok([(base, total), (row_sums, total), (stencil, 2 * total), (centred, (columns - 1) * total)])
}

/// What one of many threads does with the arrays that they share.
fn consume(shared: &[(Array<i32>, i32)], user: usize) -> Outcome {
    let (array, sum) = &shared[user % shared.len()];
    let mut own = array.clone();
    match user % 3 {
        0 => array.eval()?,
        1 => assert_eq!(array.to_vec()?.iter().sum::<i32>(), *sum),
        _ => {}
    }
    own *= 2;
    check_equal(&own.sum(..)?, &[], &[i64::from(2 * sum)])
}

/// Runs `work` while another thread keeps changing the active device.
fn while_switching(device: &Device, work: impl FnOnce() -> Outcome + Send) -> Outcome {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let switcher = scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                set_backend(BackendKind::Cpu)?;
                check_equal(&Array::<u8>::ones([2])?, &[2], &[1, 1])?;
                set_device(device);
                thread::yield_now();
            }
            Ok(())
        });
        let outcome = scope.spawn(work).join();
        is_done.store(true, Ordering::Relaxed);
        outcome.expect("the work does not panic").and(switcher.join().expect("switching does not panic"))
    })
}

fn sixteen_threads_share_pending_arrays(cx: &Context) -> Outcome {
    let device = cx.device();
    while_switching(&device, || {
        (0..12).try_for_each(|round| {
            let (shared, start) = (&pending(&device, round)?, &Barrier::new(16));
            thread::scope(|scope| {
                let user = |user| {
                    scope.spawn(move || {
                        start.wait();
                        consume(shared, user)
                    })
                };
                let users: Vec<_> = (0..16).map(user).collect();
                users.into_iter().try_for_each(|user| user.join().expect("a user does not panic"))
            })
        })
    })
}

fn rayon_shares_pending_arrays(cx: &Context) -> Outcome {
    let (device, pool) = (cx.device(), rayon::ThreadPoolBuilder::new().num_threads(8).build()?);
    while_switching(&device, || {
        (0..6).try_for_each(|round| {
            let shared = pending(&device, round)?;
            pool.install(|| (0..32).into_par_iter().try_for_each(|user| consume(&shared, user)))
        })
    })
}

fn new_threads_see_the_active_device(cx: &Context) -> Outcome {
    let a = Array::from_slice(&[1_f32, 2.0], [2])?;
    let sum = thread::spawn(move || a.try_add(Array::ones([2])?)).join().expect("it does not panic")?;
    ensure!(sum.device() == cx.device());
    // An operation runs where its operands are, whatever is active.
    set_backend(BackendKind::Cpu)?;
    let doubled = sum * 2.0;
    ensure!(doubled.device() == cx.device() && Array::<f32>::ones([2])?.device().is_cpu());
    check_equal(&doubled, &[2], &[4.0, 6.0])
}

fn with_device_is_for_one_thread(cx: &Context) -> Outcome {
    set_backend(BackendKind::Cpu)?;
    let (here, elsewhere) =
        with_device(&cx.device(), || (get_active_device(), thread::spawn(get_active_device).join()));
    ensure!(here? == cx.device() && elsewhere.expect("it does not panic")?.is_cpu());
    ensure!(crate::harness::catch_panic(|| with_device(&cx.device(), || panic!("unwind"))).is_err());
    ensure!(get_active_device()?.is_cpu(), "unwinding did not restore the device");
    Ok(())
}

fn concurrent_first_use(cx: &Context) -> Outcome {
    cx.in_new_process(&[], || {
        let start = &Barrier::new(4);
        let sums = thread::scope(|scope| {
            let user = |k| {
                scope.spawn(move || {
                    start.wait();
                    Array::full([3], k)?.sum(..)?.item()
                })
            };
            [0_f32, 1.0, 2.0, 3.0].map(user).map(|user| user.join().expect("it does not panic"))
        });
        assert_eq!(sums, [0.0, 3.0, 6.0, 9.0].map(Ok));
        Ok(())
    })
}
