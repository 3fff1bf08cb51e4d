//! What a program meets in a browser. These cases run [`unaided`], so no blocking call can wait.

use std::pin::pin;
use std::task::Waker;

use fusor::kernel::{Dialect, Kernel};
use fusor::sparse::Csr;
use fusor::{io, wgpu};

use crate::harness::browser::unaided;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    devices_before_any_await,
    the_cpu_uses_simd_and_may_block,
    every_read_has_an_async_form,
    a_blocking_read_names_its_async_form,
    a_hidden_wait_is_an_error,
    a_long_loop_needs_no_wait,
    large_and_odd_transfers_are_whole,
    abandoned_reads_harm_nothing,
    a_kernel_that_does_not_compile_is_reported,
    a_users_device_computes_and_its_loss_is_reported,
    files_threads_and_large_arrays_are_errors,
    work_past_32_bits_is_planned,
];

fn on_webgpu(cx: &Context, body: impl Future<Output = Outcome>) -> Outcome {
    if cx.device().is_gpu() { unaided(body) } else { skip("WebGPU's") }
}

#[track_caller]
fn check_blocks<T>(result: Result<T>, words: &[&str]) -> Outcome {
    let error = check_error(result, words)?;
    ensure!(matches!(error, Error::WouldBlock { .. }), "{error:?}");
    Ok(())
}

/// Stored on the device, so that a read must ask it.
fn doubled() -> Result<Array<i32>> {
    Ok(Array::from_vec(Vec::from_iter(0..100), [100])? * 2)
}

fn evens() -> Vec<i32> {
    Vec::from_iter((0..200).step_by(2))
}

fn devices_before_any_await(cx: &Context) -> Outcome {
    let body = async {
        assert_eq!(get_available_backends(), [BackendKind::Cpu]);
        check_blocks(Device::open(BackendKind::Wgpu, 0), &["open_async"])?;
        check_blocks(set_backend(BackendKind::Wgpu), &["open_async"])?;
        check_blocks(Device::gpu_blocking(), &["gpu_blocking", "Device::gpu"])?;
        ensure!(Device::auto_blocking().is_cpu() && doubled()?.device().is_cpu());

        let device = Device::open_async(BackendKind::Wgpu, 0).await?;
        assert_eq!(get_available_backends(), [BackendKind::Cpu, BackendKind::Wgpu]);
        assert_eq!(Device::open(BackendKind::Wgpu, 0)?, device);
        assert_eq!(Device::auto().await.is_gpu(), device.info().kind == DeviceKind::Gpu);
        check_error(Device::open_async(BackendKind::Wgpu, 1).await, &["wgpu:1"]).map(drop)
    };
    // Only a new worker has yet to connect.
    cx.in_new_processes(|start| start(&[]), || unaided(body))
}

fn the_cpu_uses_simd_and_may_block(_: &Context) -> Outcome {
    unaided(async {
        let cpu = Device::cpu();
        assert_eq!(cpu.info().extensions, ["simd128"]);
        let a = with_device(&cpu, doubled)?;
        ensure!(a.explain().contains("simd128"), "{}", a.explain());
        assert_eq!((a.to_vec()?, a.to_vec_async().await?), (evens(), evens()));
        assert_eq!(a.gt(194)?.flatnonzero()?.to_vec()?, [98, 99]);
        Ok(cpu.sync()?)
    })
}

fn every_read_has_an_async_form(cx: &Context) -> Outcome {
    unaided(async {
        let (a, cpu) = (doubled()?, Device::cpu());
        assert_eq!(a.to_vec_async().await?, evens());
        assert_eq!(a.as_slice_async().await?, evens());
        assert_eq!(doubled()?.into_vec_async().await?, evens());
        assert_eq!(a.max(..)?.item_async().await?, 198);
        assert_eq!(a.slice(s![..3])?.to_string_async().await?, "[0 2 4]");
        assert_eq!(a.to_device_async(&cpu).await?.to_vec()?, evens());
        assert_eq!(a.to_dyn().to_device_async(&cpu).await?.typed::<i32>()?.to_vec()?, evens());
        assert_eq!(a.to_placement_async(Placement::Host).await?.as_slice_async().await?, evens());
        let matrix = Csr::from_dense(&with_device(&cpu, || Array::<f32>::eye(3))?)?;
        let scaled = matrix.to_device_async(&cx.device()).await?.scale(2.0)?.transpose()?;
        assert_eq!(scaled.to_device_async(&cpu).await?.values().to_vec()?, [2.0; 3]);
        Ok(cx.device().sync_async().await?)
    })
}

fn a_blocking_read_names_its_async_form(cx: &Context) -> Outcome {
    on_webgpu(cx, async {
        let (a, cpu) = (doubled()?, Device::cpu());
        check_blocks(a.to_vec(), &["to_vec:", "`to_vec_async`"])?;
        check_blocks(a.as_slice(), &["as_slice:", "`as_slice_async`"])?;
        check_blocks(a.clone().into_vec(), &["into_vec:", "`into_vec_async`"])?;
        check_blocks(a.max(..)?.item(), &["item:", "`item_async`"])?;
        check_blocks(a.to_device(&cpu), &["to_device:", "`to_device_async`"])?;
        check_blocks(a.to_dyn().to_device(&cpu), &["to_device:", "`to_device_async`"])?;
        check_blocks(a.to_placement(Placement::Host), &["to_placement:", "`to_placement_async`"])?;
        check_blocks(cx.device().sync(), &["sync:", "`sync_async`"])?;
        ensure!(a.to_string().contains("`to_string_async`"), "{a}");
        assert_eq!(a.to_vec_async().await?, evens());
        Ok(())
    })
}

fn a_hidden_wait_is_an_error(cx: &Context) -> Outcome {
    on_webgpu(cx, async {
        let (a, instead) = (doubled()?, "`to_device_async`");
        check_blocks(a.flatnonzero(), &["flatnonzero:", instead])?;
        // Nothing is known of the range of a float.
        let places = (a.cast::<f32>()? * 0.5).cast::<i32>()?;
        check_blocks(a.take(&places, 0), &["take:", instead])?;
        assert_eq!(a.take_with(&places, 0, fusor::OutOfRange::Clip)?.to_vec_async().await?, evens());
        for side in [3, 20, 100] {
            let matrix = Array::<f32>::eye(side)?;
            check_blocks(fusor::linalg::inv(&matrix), &["inv:", instead])?;
            check_blocks(fusor::linalg::svd(&matrix), &["svd:", instead])?;
            check_blocks(fusor::linalg::eigh(&matrix), &["eigh:", instead])?;
        }
        let halved = fusor::while_loop(1000, &a, |a| a.max(..)?.gt(1), |a| Ok(a / 2));
        check_blocks(async { halved?.0.to_vec_async().await }.await, &[instead])?;
        let watched =
            fusor::iterate_with(10, &a, |a, _| Ok(a + 1), |_, _| std::ops::ControlFlow::Continue(()));
        check_blocks(watched, &["`sync_async`"])?;
        ensure!(matches!(cx.device().profile(|| (&a + 1).eval()).0, Err(Error::WouldBlock { .. })));
        assert_eq!(a.to_vec_async().await?, evens());
        Ok(())
    })
}

/// Far more launches and uploads than a native program may queue without waiting.
fn a_long_loop_needs_no_wait(_: &Context) -> Outcome {
    unaided(async {
        let mut total = doubled()?;
        for step in 0..1500 {
            total += Array::from_vec(vec![step; 100], [100])?;
            total.eval()?;
        }
        let total = fusor::iterate(1000, &total, |total, _| total.roll(1, 0))?;
        assert_eq!((total - 1499 * 750).to_vec_async().await?, evens());
        Ok(())
    })
}

fn large_and_odd_transfers_are_whole(_: &Context) -> Outcome {
    unaided(async {
        for len in [1, 2, 3, 301, 65_537, (2 << 20) + 3, (33 << 20) + 1] {
            let mut bytes = Vec::from_iter(0..251_u8).repeat(len / 251 + 1);
            bytes.truncate(len);
            let a = Array::from_slice(&bytes, [len])?;
            ensure!(a.to_vec_async().await? == bytes, "{len} bytes differ");
            ensure!(a.slice(s![1..])?.to_vec_async().await? == bytes[1..], "the last of {len} bytes differ");
        }
        Ok(())
    })
}

fn abandoned_reads_harm_nothing(cx: &Context) -> Outcome {
    on_webgpu(cx, async {
        let a = doubled()?;
        let mut held = pin!(a.to_vec_async());
        ensure!(held.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())).is_pending());
        for step in 0..100 {
            check_blocks((&a + step).to_vec(), &[])?;
            // It frees buffers that those reads have yet to copy.
            cx.device().trim();
        }
        assert_eq!((&a / 2).to_vec_async().await?, Vec::from_iter(0..100));
        assert_eq!(held.await?, evens());
        Ok(())
    })
}

fn a_kernel_that_does_not_compile_is_reported(cx: &Context) -> Outcome {
    let body = async {
        let kernel = Kernel::builder("broken")
            .output::<u32>("out")
            .source(Dialect::Wgsl, "out[0] = no_such_name;")
            .build()?;
        // SAFETY: it cannot run.
        let out: Array<u32> =
            unsafe { kernel.call(&cx.device()).output("out", [100]).grid(1, 1).run() }?.get("out")?;
        let error = check_error(out.to_vec_async().await, &["no_such_name"])?;
        ensure!(matches!(error, Error::DeviceLost { .. }), "{error:?}");
        Ok(())
    };
    cx.in_new_process(&[], || on_webgpu(cx, body))
}

fn a_users_device_computes_and_its_loss_is_reported(cx: &Context) -> Outcome {
    on_webgpu(cx, async {
        let adapter = wgpu::Instance::default().request_adapter(&Default::default()).await?;
        let (raw, queue) = adapter.request_device(&Default::default()).await?;
        let device = Device::from_wgpu(&raw, &queue)?;
        let a = with_device(&device, doubled)?;
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST;
        let own = raw.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 512,
            usage,
            mapped_at_creation: false,
        });
        let (lent, mut encoder) = (a.as_wgpu_buffer()?, raw.create_command_encoder(&Default::default()));
        encoder.copy_buffer_to_buffer(lent.buffer(), lent.offset(), &own, 0, lent.size());
        queue.submit([encoder.finish()]);
        // SAFETY: nothing writes to it again.
        let copy = unsafe { device.from_wgpu_buffer::<i32>(&own, [100]) }?;
        assert_eq!((&copy * 2 - &a).to_vec_async().await?, evens());

        raw.destroy();
        ensure!(matches!((&a + 1).to_vec_async().await, Err(Error::DeviceLost { .. })));
        assert_eq!(doubled()?.to_vec_async().await?, evens());
        Ok(())
    })
}

fn files_threads_and_large_arrays_are_errors(_: &Context) -> Outcome {
    unaided(async {
        let a = with_device(&Device::cpu(), doubled)?;
        check_error(io::load_npy::<i32>("a.npy"), &["a.npy", "not supported"])?;
        check_error(io::save_npy("a.npy", &a), &["a.npy", "not supported"])?;
        check_error(io::save_npz("a.npz", [("a", &a)]), &["a.npz", "not supported"])?;
        check_error(fusor::dist::World::local(2, |_| Ok(())), &["not supported"])?;
        ensure!(matches!(Array::<f32>::zeros([1 << 16, 1 << 16]), Err(Error::TooLarge { .. })));
        // The threads that cannot start leave their work to this one.
        fusor::set_threads(4)?;
        let total = Device::cpu().arange(0, 1 << 20, 1_i32)?.sum(..)?.item();
        fusor::set_threads(1)?;
        assert_eq!(total?, (1 << 39) - (1 << 19));
        Ok(())
    })
}

/// The arrays fit, but their products' operations and their plans' bytes are more than a `usize` counts. Nothing is run.
fn work_past_32_bits_is_planned(_: &Context) -> Outcome {
    type Program = fn(&Array<f32>) -> Result<Array<f32>>;
    let programs: [(&str, Program); 15] = [
        ("matmul", |a| a.matmul(a)),
        ("batched matmul", |a| a.reshape([16, 1024, 1024])?.matmul(&a.reshape([16, 1024, 1024])?)),
        ("softmax", |a| (a.exp() * a.sin()).softmax(-1)),
        ("column sums", |a| a.exp().sum(0)),
        ("pairs", |a| {
            let x = a.reshape([-1])?.slice(s![..11_000])?;
            (x.expand_dims(1)? - x).exp().sum(1)
        }),
        ("nearest", |a| {
            let x = a.reshape([-1, 4])?.slice(s![..5700])?;
            (x.expand_dims(1)? - x).square().sum(-1)?.argmin(1)?.cast()
        }),
        ("windows", |a| a.sliding_window_view(7, 1)?.max(-1)),
        ("filter", |a| fusor::ndimage::gaussian_filter(a, 3.0, fusor::ndimage::Mode::Reflect)),
        ("stencils", |a| {
            (0..40).try_fold(a.clone(), |u, _| Ok((u.roll(1, 0)? + u.roll(-1, 1)? + &u).tanh()))
        }),
        ("iterate", |a| fusor::iterate(100_000, a, |u, _| Ok(u.roll(1, 0)? + u.sin()))),
        ("recurrence", |a| fusor::iterate(100_000, a, |u, _| Ok(u.sin()))),
        ("sort", |a| a.reshape([-1])?.sort(0)),
        ("cumsum", |a| a.cumsum(0)),
        ("fft", |a| Ok(fusor::fft::rfft(a, -1)?.abs())),
        ("attention", |a| {
            let x = a.slice(s![.., ..128])?;
            x.matmul(&x.t())?.softmax(-1)?.matmul(&x)
        }),
    ];
    let a = Array::from_vec(vec![1.0_f32; 1 << 24], [4096, 4096])?;
    for (name, program) in programs {
        crate::harness::progress(name);
        let plan = program(&a)?.explain();
        ensure!(plan.contains(" kernel"), "{name}: {plan}");
    }
    Ok(())
}
