//! `to_device` between the device under test and every other.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::Waker;

use fusor_core::error;
use fusor_core::ir::info;
use fusor_core::runtime::{Binding, Executor, Pending};

use super::traffic;
use crate::harness::intercept::Hooks;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    every_dtype_to_every_device,
    every_view_to_every_device,
    lengths_and_offsets_round_the_chunks,
    a_large_array_between_gpus,
    transfers_keep_their_place_among_kernels,
    many_threads_transfer_at_once,
    an_abandoned_download_harms_nothing,
    from_vec_on_the_cpu_does_not_copy,
    a_refused_transfer_leaves_its_source,
    a_broken_transfer_leaves_its_source,
];

/// Every other device, as far as the size of the run allows.
fn others(cx: &Context) -> Result<Vec<Device>> {
    let own = cx.device().info();
    let is_hardware = own.kind == DeviceKind::Gpu;
    Device::find_all(|other| *other != own && !(is_hardware && other.kind == DeviceKind::Software))
}

/// Bytes with no short period, so that a misplaced chunk shows.
fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

fn check_bytes(array: &Array<u8>, expected: &[u8]) -> Outcome {
    // Comparing slices is much faster, and the other says where they differ.
    if array.to_vec()? == expected { Ok(()) } else { check_equal(array, &[expected.len()], expected) }
}

/// There and back, from a start that is aligned to the element only.
fn round_trip<T: Sample>(device: &Device, others: &[Device]) -> Outcome {
    if !device.supports(T::DTYPE) {
        return Ok(());
    }
    let elements: Vec<_> = (0..301).map(|i| T::from_f64(f64::from(i * 7 % 127) * 0.75)).collect();
    let (source, bytes) = (device.from_slice(&elements, [301])?.slice(s![1..])?, 300 * size_of::<T>() as u64);
    for other in others {
        if !other.supports(T::DTYPE) {
            let error = check_error(source.to_device(other), &[&other.to_string(), &T::DTYPE.to_string()])?;
            ensure!(matches!(error, Error::UnsupportedDType { .. }), "{error:?}");
            continue;
        }
        let (there, moved) = traffic(&[device, other], || source.to_device(other))?;
        let through_host = [other, device].map(|end| if end.is_gpu() { bytes } else { 0 });
        let is_direct = moved == [0, 0, bytes] && other.backend() == device.backend();
        ensure!(is_direct || moved == [through_host[0], through_host[1], 0], "{moved:?} to {other}");
        let back = there.to_device(device)?;
        ensure!(there.device() == *other && back.device() == *device);
        check_equal(&there, &[300], &elements[1..])?;
        check_equal(&back, &[300], &elements[1..])?;
    }
    let (same, moved) = traffic(&[device], || source.to_device(device))?;
    assert_eq!(moved, [0; 3]);
    check_equal(&same, &[300], &elements[1..])
}

fn every_dtype_to_every_device(cx: &Context) -> Outcome {
    type Check = fn(&Device, &[Device]) -> Outcome;
    macro_rules! each {
        ($($type:ty),*) => { [$(round_trip::<$type> as Check),*] };
    }
    let checks: [Check; DType::ALL.len()] =
        each!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, Complex<f32>, Complex<f64>);
    let others = others(cx)?;
    checks.iter().try_for_each(|check| check(&cx.device(), &others))
}

fn views_to_every_device<T: Sample>(cx: &Context) -> Outcome {
    type View<T> = fn(&Array<T>) -> Result<Array<T>>;
    let views: &[View<T>] = &[
        |a| Ok(a.t()),
        |a| a.slice(s![1..;2, ..;-3]),
        |a| a.slice(s![2, 5]),
        |a| a.slice(s![3..3, ..]),
        |a| a.slice(s![1, ..])?.broadcast_to([5, 11]),
        |a| a.roll(2, 1),
        |a| Ok(a.zeros_like()),
        |a| a.slice(s![1, 1..4])?.to_placement(Placement::Inline),
        |a| a.to_placement(Placement::Host)?.flip(0),
    ];
    let elements: Vec<_> = (0..77).map(|i| T::from_f64(i.into())).collect();
    let (original, others) = (Device::cpu().from_slice(&elements, [7, 11])?, others(cx)?);
    for view in views {
        let expected = view(&original)?;
        for other in &others {
            let there = view(&Array::from_slice(&elements, [7, 11])?)?.to_device(other)?;
            ensure!(there.device() == *other);
            check_same(&there, &expected)?;
        }
        check_same(&view(&original)?.to_device(&cx.device())?, &expected)?;
    }
    Ok(())
}

fn every_view_to_every_device(cx: &Context) -> Outcome {
    views_to_every_device::<u8>(cx)?;
    if cx.is_large() {
        views_to_every_device::<f16>(cx)?;
        views_to_every_device::<Complex<f32>>(cx)?;
    }
    Ok(())
}

fn lengths_and_offsets_round_the_chunks(cx: &Context) -> Outcome {
    let edges = [4, 64 << 10, 2 << 20, 8 << 20, cx.size(10 << 20, 256 << 20)];
    let largest = cx.device().info().max_buffer_size as usize;
    for edge in edges.into_iter().filter(|&edge| edge < largest) {
        let bytes = noise(edge + 3);
        for len in [edge - 1, edge, edge + 3] {
            let array = Array::from_slice(&bytes[..len], [len])?;
            check_bytes(&array, &bytes[..len])?;
            check_bytes(&array.slice(s![3..])?, &bytes[3..len])?;
        }
    }
    Ok(())
}

fn a_large_array_between_gpus(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    let bytes = noise((33 << 20) + 5);
    let source = Array::from_slice(&bytes, [bytes.len()])?;
    others(cx)?
        .iter()
        .try_for_each(|other| check_bytes(&source.slice(s![1..])?.to_device(other)?, &bytes[1..]))
}

/// Copies may overtake queued kernels, but never one that uses their memory.
fn transfers_keep_their_place_among_kernels(cx: &Context) -> Outcome {
    let len = cx.size(600_000, 4_000_000);
    let (settled, mut results) = (Array::from_vec(vec![77_u32; len], [len])?, Vec::new());
    cx.device().sync()?;
    for round in 0..12_u32 {
        let input = Array::from_vec(vec![round; len], [len])?;
        let result = input.roll(1, 0)? + &input;
        result.eval()?;
        // Its memory goes to the next upload while the kernel may still be queued.
        drop(input);
        match round % 4 {
            1 => ensure!(settled.to_vec()? == vec![77; len]),
            3 => ensure!(result.to_vec()? == vec![2 * round; len]),
            _ => {}
        }
        results.push(result);
    }
    (0..).zip(results).try_for_each(|(round, result)| {
        ensure!(result.to_vec()? == vec![2 * round; len], "round {round}");
        Ok(())
    })
}

fn many_threads_transfer_at_once(cx: &Context) -> Outcome {
    let (device, others) = (cx.device(), others(cx)?);
    let travel = |thread: usize| {
        (0..6).try_for_each(|round| {
            let bytes = noise([100, 70_000, 2_500_000][(thread + round) % 3] + thread);
            let other = others.get((thread + round) % (others.len() + 1)).unwrap_or(&device);
            let there = device.from_slice(&bytes, [bytes.len()])?.to_device(other)?;
            check_bytes(&there.to_device(&device)?, &bytes)
        })
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|thread| scope.spawn(move || travel(thread))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("no thread panics"))
    })
}

fn an_abandoned_download_harms_nothing(_: &Context) -> Outcome {
    for len in [1000, 1 << 20, 3 << 20] {
        let bytes = noise(len);
        let inverse = !Array::from_slice(&bytes, [len])?;
        for _ in 0..20 {
            let _ = pin!((!&inverse).to_vec_async()).poll(&mut std::task::Context::from_waker(Waker::noop()));
        }
        check_bytes(&!inverse, &bytes)?;
    }
    Ok(())
}

fn from_vec_on_the_cpu_does_not_copy(cx: &Context) -> Outcome {
    if cx.device().is_gpu() {
        return skip("the CPU's");
    }
    let elements = vec![5_u16; 1000];
    let address = elements.as_ptr().addr() as u64;
    let locate = fusor::kernel::Kernel::builder("locate").input::<u16>("x").output::<u64>("address");
    let locate = locate.host(|args| {
        args.output::<u64>("address")?[0] = args.input::<u16>("x")?.as_ptr().addr() as u64;
        Ok(())
    });
    let x = Array::from_vec(elements, [10, 100])?;
    // SAFETY: a host closure has nothing to uphold.
    let found = unsafe { locate.build()?.call(&cx.device()).input("x", &x).output("address", [1]).run()? };
    check_equal(&found.get("address")?, &[1], &[address])
}

fn a_refused_transfer_leaves_its_source(cx: &Context) -> Outcome {
    let bytes = noise(100_000);
    let source = Array::from_slice(&bytes, [bytes.len()])?;
    for other in others(cx)? {
        other.set_memory_limit(other.stats().bytes_live + 1000);
        let refused = source.to_device(&other);
        other.set_memory_limit(u64::MAX);
        let error = check_error(refused, &[&other.to_string()])?;
        ensure!(matches!(error, Error::OutOfMemory { .. }), "{error:?}");
        check_bytes(&source.to_device(&other)?, &bytes)?;

        let rows = other.info().max_buffer_size as usize / bytes.len() + 1;
        let error =
            check_error(source.broadcast_to([rows, bytes.len()]).and_then(|a| a.to_device(&other)), &[])?;
        ensure!(matches!(error, Error::TooLarge { .. }), "{error:?}");
    }
    check_bytes(&source, &bytes)
}

/// The copies that succeed before one fails.
static SPARED: AtomicUsize = AtomicUsize::new(usize::MAX);

fn attempt() -> Result<()> {
    match SPARED.fetch_sub(1, SeqCst) {
        0 => Err(error::driver(info::device_id(BackendKind::Cpu, 0), "injected")),
        _ => Ok(()),
    }
}

#[derive(Default)]
struct Brittle;

impl Hooks for Brittle {
    fn upload(&self, real: &dyn Executor, source: &[u8], target: Binding<'_>) -> Result<()> {
        attempt().and_then(|()| real.upload(source, target))
    }

    fn download<'a>(&self, real: &'a dyn Executor, source: Binding<'a>, target: &'a mut [u8]) -> Pending<'a> {
        Box::pin(async move {
            attempt()?;
            real.download(source, target).await
        })
    }

    fn copy(
        &self,
        real: &dyn Executor,
        source: Binding<'_>,
        target: Binding<'_>,
        bytes: usize,
    ) -> Result<()> {
        attempt().and_then(|()| real.copy(source, target, bytes))
    }
}

/// The nth copy of a transfer fails, for every n.
fn a_broken_transfer_leaves_its_source(cx: &Context) -> Outcome {
    cx.intercepted::<Brittle>(|| {
        let bytes = noise((32 << 20) + 100);
        let source = Array::from_slice(&bytes, [bytes.len()])?;
        for other in others(cx)? {
            let live = || [&cx.device(), &other, &Device::cpu()].map(|device| device.stats().bytes_live);
            let before = live();
            for spared in 0.. {
                SPARED.store(spared, SeqCst);
                let result = source.to_device(&other);
                SPARED.store(usize::MAX, SeqCst);
                if let Ok(there) = result {
                    ensure!(spared > 0, "the fault never struck");
                    check_bytes(&there, &bytes)?;
                    break;
                }
                check_error(result, &["injected"])?;
                assert_eq!(live(), before);
            }
        }
        check_bytes(&source, &bytes)
    })
}
