//! CUDA beside other libraries, and beside libraries that refuse. On the CPU these cases run against a
//! stand-in driver, and on an NVIDIA GPU against the real one.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use fusor::dlpack::{self, Stream, Versioned};
use fusor::fft::{fft, irfft, rfft};
use half::bf16;

use crate::cases::drivers::mock;
use crate::cases::exchange::dlpack::{address, part_of};
use crate::prelude::*;

const DRIVER: &CStr = c"libcuda.so.1";
const CUFFT: &CStr = c"libcufft.so.11";
const LIBRARIES: [&str; 4] = ["libcublas.so.12", "libcublas.so.13", "libcufft.so.11", "libcufft.so.12"];
const REST: [&str; 3] = ["libcuda.so", "libcuda.so.1", "libnvrtc.so.12"];

/// A function of a library, which takes at most a pointer and two integers.
type Function = unsafe extern "C" fn(*mut *mut c_void, c_int, c_int) -> c_int;

#[cfg(unix)]
fn function(library: &CStr, name: &CStr) -> Function {
    // SAFETY: both names are terminated, and the callers name only functions of that type.
    unsafe {
        let library = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY);
        assert!(!library.is_null());
        std::mem::transmute::<*mut c_void, Option<Function>>(libc::dlsym(library, name.as_ptr()))
            .expect("it exists")
    }
}

#[cfg(not(unix))]
fn function(_library: &CStr, _name: &CStr) -> Function {
    unreachable!("these cases are skipped off Linux")
}

/// What the function returns, and the handle that it fills.
fn call(library: &CStr, name: &CStr) -> (c_int, *mut c_void) {
    let mut handle = null_mut();
    // SAFETY: each function that is named here takes a handle to fill and zeros, or ignores them.
    (unsafe { function(library, name)(&mut handle, 0, 0) }, handle)
}

/// One of the stand-in's counters.
fn count(name: &CStr) -> c_int {
    call(CUFFT, name).0
}

/// Runs `body` in a new process, on a CUDA device. If the libraries `refuse`, they are stand-ins even
/// on a real GPU.
fn on_cuda(cx: &Context, refuse: bool, body: impl FnOnce(Device) -> Outcome) -> Outcome {
    // The new process must not open the real device before the body has had its say.
    let start = |start: crate::harness::case::Start<'_>| {
        let is_real = cx.device().backend() == BackendKind::Cuda;
        if !cfg!(all(feature = "cuda", target_os = "linux")) || !(is_real || cx.device().is_cpu()) {
            return skip("CUDA's, on Linux");
        }
        if is_real && !refuse {
            return start(&[]);
        }
        let temporary = tempfile::tempdir()?;
        let folder = temporary.path();
        let library = mock::linked_library(folder, "all.so", include_str!("cuda.c"), &["-ldl"])?;
        for name in LIBRARIES.iter().chain(if is_real { &[][..] } else { &REST }) {
            std::fs::hard_link(&library, folder.join(name))?;
        }
        let first =
            |variable| format!("{}:{}", folder.display(), std::env::var(variable).unwrap_or_default());
        let (path, libraries) = (first("LD_LIBRARY_PATH"), first("FUSOR_CUDA_LIBS"));
        let mut environment = vec![("LD_LIBRARY_PATH", &*path)];
        environment.extend(refuse.then_some(("MOCK_REFUSES", "1")));
        if !is_real || std::env::var_os("FUSOR_CUDA_LIBS").is_some() {
            environment.push(("FUSOR_CUDA_LIBS", &libraries));
        }
        if !is_real {
            mock::library(folder, "libnvrtc-builtins.so.12.8", "")?;
            environment.extend([("FUSOR_DEVICE", "cuda:0"), ("FUSOR_CACHE_DIR", "")]);
        }
        start(&environment)
    };
    cx.in_new_processes(start, || body(get_active_device()?))
}

fn computes(device: &Device) -> bool {
    device.info().name != "Mock GPU"
}

pub fn the_cuda_context_is_restored(cx: &Context) -> Outcome {
    on_cuda(cx, false, |device| {
        let use_everything = |expected: *mut c_void| {
            let after = |step: &str| {
                let current = call(DRIVER, c"cuCtxGetCurrent");
                ensure!(current == (0, expected), "after {step}: {current:?}, not {expected:?}");
                Ok(())
            };
            after("opening the device")?;
            let a = device.from_vec(vec![1_f32; 256 * 256], [256, 256])?;
            after("an upload")?;
            let doubled = &a * 2.0;
            device.profile(|| doubled.eval()).0?;
            after("a profiled kernel")?;
            // cuBLAS would be passed over for so small a product of `f32`.
            let product = doubled.cast::<f64>()?.matmul(&a.cast()?)?.cast::<f32>()?;
            product.eval()?;
            after("a product")?;
            let restored = irfft(&rfft(&product, 1)?, 256, 1)?;
            device.resolve_batch(&[&restored])?;
            device.sync()?;
            after("transforms")?;
            let values = restored.to_placement(Placement::DevicePeer)?.to_vec()?;
            ensure!(!computes(&device) || values.iter().all(|value| (value - 512.0).abs() < 0.01));
            after("a copy and a download")?;
            drop((a, doubled, product, restored));
            device.trim();
            after("freeing everything")
        };
        use_everything(null_mut())?;
        let (status, foreign) = call(DRIVER, c"cuCtxCreate_v2");
        ensure!(status == 0 && !foreign.is_null(), "cuCtxCreate gave {status}");
        use_everything(foreign)
    })
}

pub fn dlpack_orders_the_streams(cx: &Context) -> Outcome {
    if !cx.device().is_cpu() {
        return skip("it reads the stand-in's counters");
    }
    on_cuda(cx, false, |device| {
        let last_wait = || [c"mock_waiting", c"mock_awaited"].map(|name| call(CUFFT, name).1.addr());
        let syncs = || [c"mock_stream_syncs", c"mock_context_syncs"].map(count);
        let ours = Stream::of(&device)?.and_then(Stream::as_raw).expect("it is CUDA's").addr();
        // SAFETY: the stand-in takes any number for a stream.
        let side = unsafe { Stream::from_raw(std::ptr::without_provenance_mut(77)) };
        let array = device.from_vec(Vec::from_iter(0..100), [100])?;

        let (before, mut tensors) = (syncs(), Vec::<Versioned>::new());
        for (stream, wait) in [(side, [77, ours]), (Stream::LEGACY, [1, ours]), (Stream::UNORDERED, [0, 0])] {
            tensors.push(dlpack::export_shared(&array, stream)?);
            assert_eq!(last_wait(), wait);
        }
        ensure!(syncs() == before, "an export made the host wait");
        let whole = Arc::new(tensors.remove(0));
        ensure!(whole.validate()?.device() == dlpack::dl_device(&device)?);
        drop(tensors);
        ensure!(syncs()[1] == before[1] + 2, "memory came back while the consumer might be reading it");

        for (stream, wait, whole_device) in
            [(side, [ours, 77], 0), (Stream::UNORDERED, [0, 0], 0), (Stream::ANY, [0, 0], 1)]
        {
            let (tensor, before) = (part_of(&whole, &[3], &[1], |own| own.byte_offset = 4 * 67), syncs());
            // SAFETY: nothing writes to it.
            let shared = unsafe { dlpack::import_shared(tensor, stream) }?.typed::<i32>()?;
            assert_eq!((last_wait(), syncs()), (wait, [before[0], before[1] + whole_device]));
            check_equal(&shared, &[3], &[67, 68, 69])?;
            ensure!(address(&dlpack::export_shared(&shared, Stream::UNORDERED)?) == address(&whole) + 4 * 67);
            drop(shared);
            ensure!(
                syncs()[0] > before[0] && Arc::strong_count(&whole) == 1,
                "it was not released after a wait"
            );
        }
        ensure!(call(DRIVER, c"cuCtxGetCurrent") == (0, null_mut()));
        Ok(())
    })
}

/// Of the kernels of a compiled loop and of a plain one, how many there were and how many a graph replayed.
fn replayed_in_loops(device: &Device) -> Outcome<[[u64; 2]; 2]> {
    let step = |u: Array<f32>| Ok::<_, Error>(u.roll(1, 0)? + u.roll(-1, 0)? + u.roll(1, 1)?);
    let (start, mut counts) = (device.from_vec(vec![0_f32; 64], [8, 8])?, [[0; 2]; 2]);
    for (is_compiled, counts) in [true, false].into_iter().zip(&mut counts) {
        let so_far = || [device.stats().kernels_launched, count(c"mock_replayed") as u64];
        let before = so_far();
        match is_compiled {
            true => fusor::iterate(5000, &start, |u, _| step(u))?.eval()?,
            false => (0..5000).try_fold(start.clone(), |u, _| step(u))?.eval()?,
        }
        *counts = [0, 1].map(|at| so_far()[at] - before[at]);
        let started = count(c"mock_launches") + count(c"mock_replayed");
        ensure!(started as u64 == so_far()[0], "{started} of {} have started", so_far()[0]);
    }
    Ok(counts)
}

pub fn loops_are_replayed_as_graphs(cx: &Context) -> Outcome {
    if !cx.device().is_cpu() {
        return skip("it reads the stand-in's counters");
    }
    on_cuda(cx, false, |device| {
        let counts = replayed_in_loops(&device)?;
        ensure!(counts.iter().all(|[all, replayed]| 10 * replayed > 9 * all), "{counts:?}");
        Ok(())
    })
}

pub fn a_loop_does_without_a_refused_graph(cx: &Context) -> Outcome {
    if !cx.device().is_cpu() {
        return skip("it reads the stand-in's counters");
    }
    on_cuda(cx, true, |device| {
        let counts = replayed_in_loops(&device)?;
        ensure!(counts.iter().all(|&[all, replayed]| all > 1000 && replayed == 0), "{counts:?}");
        Ok(())
    })
}

pub fn what_a_library_refuses_is_generated(cx: &Context) -> Outcome {
    on_cuda(cx, true, |device| {
        let program = |device: &Device| {
            let counts = (0..6 * 160 * 160).map(|i| bf16::from_f32((i % 7 == 0).into())).collect();
            let a = device.from_vec(counts, [2, 3, 160, 160])?;
            let matrix = a.slice(s![0, 0, .., ..])?;
            // One product is evenly spaced and one is listed, and each follows a step that has succeeded.
            let square = (&matrix + &matrix).matmul(&matrix)?;
            let products = a.matmul(&a.slice(s![..1, .., .., ..])?)? + square;
            Result::<_>::Ok(fft(&products.cast::<f32>()?, 3)?.abs())
        };
        for _ in 0..2 {
            let found = program(&device)?;
            found.eval()?;
            ensure!(count(c"mock_refusals") == 3, "each is tried once, not {}", count(c"mock_refusals"));
            let expected = program(&Device::cpu())?;
            match computes(&device) {
                true => check_within(&found, expected.shape(), &expected.to_vec()?, 1e-4, 0.01)?,
                false => ensure!(count(c"mock_launches") >= 3),
            }
            let plan = program(&device)?.explain();
            ensure!(plan.contains("matmul by") && plan.contains("fft: "), "{plan}");
        }
        Ok(())
    })
}

pub fn cufft_plans_are_shared_bounded_and_trimmed(cx: &Context) -> Outcome {
    if !cx.device().is_cpu() {
        return skip("only the stand-in counts plans");
    }
    on_cuda(cx, false, |device| {
        let signal = |len: usize| device.from_vec(vec![Complex::new(1_f32, 0.0); len], [len]);
        (0..4).try_fold(signal(1000)?, |x, _| fft(&x, 0))?.eval()?;
        (fft(&signal(1000)?, 0)? * Complex::new(2.0, 0.0)).eval()?;
        ensure!(count(c"mock_plans_made") == 1, "equal transforms share a plan");
        for len in 200_000..200_030 {
            fft(&signal(len)?, 0)?.eval()?;
        }
        let (made, live) = (count(c"mock_plans_made"), count(c"mock_plans_live"));
        ensure!(made == 31 && (1..10).contains(&live), "{made} plans were made, and {live} are kept");
        // The evaluation is cached, and its transform's plan is made again.
        fft(&signal(1000)?, 0)?.eval()?;
        assert_eq!(count(c"mock_plans_made"), 32);
        device.trim();
        assert_eq!((count(c"mock_plans_live"), device.stats().bytes_pooled), (0, 0));
        Ok(())
    })
}
