//! Running out of memory, ending threads and forking: each is an error, never an abort.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};

use fusor::dist::{Domain, World};
use fusor::fft::{fft, rfft};

use crate::harness::memory;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    the_system_refuses_a_library_its_memory,
    an_fft_keeps_within_the_limit,
    gathering_keeps_within_the_limit,
    fft_tables_are_bounded_and_trimmed,
    fft_tables_serve_any_number_of_rows,
    arrays_work_in_the_destructor_of_a_thread_local,
    a_forked_child_keeps_only_the_cpu,
];

fn require_cpu(cx: &Context) -> Outcome {
    if cx.device().is_cpu() { Ok(()) } else { skip("the CPU's") }
}

#[track_caller]
fn check_out_of_memory<T>(result: Result<T>) -> Outcome {
    let error = check_error(result, &["out of memory"])?;
    ensure!(matches!(error, Error::OutOfMemory { .. }), "{error:?}");
    Ok(())
}

/// A one and then zeros, whose spectrum is all ones.
fn impulse(len: usize) -> Result<Array<f32>> {
    let mut samples = vec![0.0; len];
    samples[0] = 1.0;
    Array::from_vec(samples, [len])
}

#[track_caller]
fn check_flat(spectrum: &Array<Complex<f32>>) -> Outcome {
    check_close(spectrum, spectrum.shape(), &vec![Complex::new(1.0, 0.0); spectrum.len()], 1e-4)
}

/// Runs `work` as under `ulimit -v`, with `spare` bytes of address space left.
#[cfg(target_os = "linux")]
fn with_address_space<R>(spare: u64, work: impl FnOnce() -> R) -> Outcome<R> {
    Device::cpu().trim();
    let status = std::fs::read_to_string("/proc/self/status")?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")?.strip_suffix("kB"));
    let used = size.expect("Linux tells it").trim().parse::<u64>()? << 10;
    let mut usual = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each call reads or fills the one structure that it is given.
    unsafe {
        ensure!(libc::getrlimit(libc::RLIMIT_AS, &mut usual) == 0);
        ensure!(libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: used + spare, ..usual }) == 0);
        let result = work();
        ensure!(libc::setrlimit(libc::RLIMIT_AS, &usual) == 0);
        Ok(result)
    }
}

#[cfg(not(target_os = "linux"))]
fn with_address_space<R>(_spare: u64, _work: impl FnOnce() -> R) -> Outcome<R> {
    skip("the address space cannot be limited")
}

fn the_system_refuses_a_library_its_memory(cx: &Context) -> Outcome {
    const SPARE: u64 = 300 << 20;
    let body = || {
        let square = Array::from_vec(vec![1_f32; 128 * 128], [128, 128])?;
        let product = square.matmul(&square)?;
        // faer gives each thread a buffer of at least 16 MiB, which may fit in what the allocator holds.
        let refused = with_address_space(4 << 20, || product.eval())?;
        ensure!(matches!(refused, Ok(()) | Err(Error::OutOfMemory { .. })), "{refused:?}");
        check_equal(&product, &[128, 128], &[128.0; 128 * 128])?;

        let spectrum = fft(&impulse(10_000_019)?, 0)?;
        check_out_of_memory(with_address_space(SPARE, || spectrum.eval())?)?;
        drop(spectrum);
        {
            let tall = Array::from_vec(vec![1_f32; 12_000_000], [6_000_000, 2])?;
            check_out_of_memory(with_address_space(SPARE, || fusor::linalg::qr(&tall))?)?;
        }
        // Wherever the space ends, the call fails cleanly, and with enough of it succeeds.
        let signals = Array::from_vec(impulse(100_003)?.to_vec()?.repeat(2), [2, 100_003])?;
        let spectra = fft(&signals, 1)?;
        for spare in (2..200).map(|mebibytes| mebibytes << 20) {
            match with_address_space(spare, || spectra.eval())? {
                Ok(()) => return check_flat(&spectra),
                refused => check_out_of_memory(refused)?,
            }
        }
        fail("it never had enough")
    };
    cx.in_new_processes(|start| require_cpu(cx).and_then(|()| start(&[])), body)
}

fn an_fft_keeps_within_the_limit(cx: &Context) -> Outcome {
    // A prime length is a convolution, which takes many times the signal's memory on every device.
    const LEN: usize = 10_007;
    cx.require_real_driver()?;
    let device = cx.device();
    let signal = impulse(LEN)?.cast::<Complex<f32>>()?;
    signal.eval()?;
    let (spectrum, live) = (fft(&signal, 0)?, device.stats().bytes_live);
    device.set_memory_limit(live + 3 * 8 * LEN as u64);
    let refused = spectrum.eval();
    device.set_memory_limit(u64::MAX);
    check_out_of_memory(refused)?;
    assert_eq!(device.stats().bytes_live, live);
    check_flat(&spectrum)
}

fn gathering_keeps_within_the_limit(cx: &Context) -> Outcome {
    const LEN: usize = 1 << 16;
    let (device, host) = (cx.device(), Device::cpu());
    let gathered = World::local(1, |world| {
        let shard = Domain::new(world, [LEN], 0)?.shard(device.from_vec(vec![1_u8; LEN], [LEN])?)?;
        host.set_memory_limit(host.stats().bytes_live + LEN as u64);
        let refused = shard.gather(0).map(drop);
        host.set_memory_limit(u64::MAX);
        Ok((refused, shard.gather(0)?))
    });
    let (refused, whole) = gathered?.remove(0);
    check_out_of_memory(refused)?;
    check_equal(&whole.expect("rank 0 is the root"), &[LEN], &vec![1; LEN])
}

fn fft_tables_are_bounded_and_trimmed(cx: &Context) -> Outcome {
    let body = || {
        let device = cx.device();
        check_flat(&fft(&impulse(1009)?, 0)?)?;
        let before = memory::resident();
        for len in 200_000..200_100 {
            fft(&impulse(len)?, 0)?.eval()?;
            let stats = device.stats();
            ensure!(stats.bytes_live == 0 && stats.bytes_pooled <= 128 << 20, "at {len}: {stats:?}");
        }
        device.trim();
        assert_eq!(device.stats().bytes_pooled, 0);
        // A GPU's driver keeps memory of its own on the host.
        if let Some((before, after)) = before.zip(memory::resident()).filter(|_| device.is_cpu()) {
            ensure!(after < before + (16 << 20), "{before} bytes were resident, and {after} are");
        }
        check_flat(&fft(&impulse(200_000)?, 0)?)
    };
    let has_tables = matches!(cx.device().backend(), BackendKind::Cpu | BackendKind::Cuda);
    cx.in_new_processes(|start| if has_tables { start(&[]) } else { skip("it keeps no tables") }, body)
}

fn fft_tables_serve_any_number_of_rows(cx: &Context) -> Outcome {
    const LEN: usize = 10_007;
    require_cpu(cx)?;
    let device = cx.device();
    let (mut spectra, mut kept) = (Vec::new(), Vec::new());
    for rows in 1..4 {
        // All stay held, so nothing but tables is pooled.
        let signals = Array::from_vec(impulse(LEN)?.to_vec()?.repeat(rows), [rows, LEN])?;
        spectra.push(rfft(&signals, 1)?);
        check_flat(&spectra[rows - 1])?;
        kept.push(device.stats().bytes_pooled);
    }
    ensure!(kept[0] > 8 * LEN as u64 && kept.iter().all(|&bytes| bytes == kept[0]), "{kept:?}");
    Ok(())
}

/// Reaches what threads keep for themselves: the steps of maths functions, profiles, reductions, and libraries' buffers.
fn use_every_thread_local(device: &Device, function: fn(&Array<f32>) -> Array<f32>) -> Outcome {
    let zeros = device.from_vec(vec![0_f32; 64 * 64], [64, 64])?;
    let ones = function(&zeros);
    let (evaluated, profile) = device.profile(|| ones.eval());
    ensure!(evaluated.is_ok() && profile.kernels.len() == 1, "{evaluated:?}, {profile}");
    check_close(&ones.matmul(&ones)?.sum(..)?, &[], &[64_f32.powi(3)], 1e-3)?;
    let identity = device.from_vec((0..1600).map(|i| f32::from(i % 41 == 0)).collect(), [40, 40])?;
    check_same(&fusor::linalg::inv(&identity)?, &identity)?;
    Ok(())
}

fn arrays_work_in_the_destructor_of_a_thread_local(cx: &Context) -> Outcome {
    /// A failure ends the process, since the main thread has nobody to tell.
    struct LastWords(Device);
    impl Drop for LastWords {
        fn drop(&mut self) {
            // The first to come here records this function's steps.
            if let Err(stop) = use_every_thread_local(&self.0, Array::cos) {
                eprintln!("{stop:?}");
                std::process::abort();
            }
            SPOKEN.fetch_add(1, Ordering::Relaxed);
        }
    }
    static SPOKEN: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static LAST: RefCell<Option<LastWords>> = const { RefCell::new(None) });
    let live = |device: Device, uses_fusor: bool| {
        // It is made first, and so is destroyed after all of fusor's.
        LAST.set(Some(LastWords(device.clone())));
        if uses_fusor { use_every_thread_local(&device, Array::exp) } else { Ok(()) }
    };
    if cfg!(windows) {
        return skip("Windows starts no thread while one ends");
    }
    if cx.device().info().name.starts_with("Oclgrind") {
        return skip("the simulator uses thread-locals of its own after it has destroyed them");
    }
    cx.in_new_process(&[], || {
        for uses_fusor in [true, false] {
            let device = cx.device();
            std::thread::spawn(move || live(device, uses_fusor)).join().expect("it does not panic")?;
        }
        assert_eq!(SPOKEN.load(Ordering::Relaxed), 2);
        live(cx.device(), true)
    })
}

/// Runs `work` in the child of a `fork`, which then exits as a program does, through its exit handlers.
#[cfg(unix)]
fn in_forked_child(work: impl FnOnce() -> Outcome) -> Outcome {
    const PATIENCE_SECONDS: u32 = 25;
    let mut status = 0;
    // SAFETY: no other thread is at work in fusor, and the child never returns to the harness.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(PATIENCE_SECONDS);
            let outcome = crate::harness::catch_panic(work);
            let has_passed = outcome == Ok(Ok(()));
            if !has_passed {
                eprintln!("{outcome:?}");
            }
            std::process::exit(i32::from(!has_passed));
        }
        ensure!(child > 0 && libc::waitpid(child, &mut status, 0) == child);
    }
    ensure!(status == 0, "the child ended with the wait status {status:#x}");
    Ok(())
}

#[cfg(not(unix))]
fn in_forked_child(_work: impl FnOnce() -> Outcome) -> Outcome {
    skip("there is no fork")
}

fn a_forked_child_keeps_only_the_cpu(cx: &Context) -> Outcome {
    const LEN: usize = 1 << 20;
    let sum_on_the_cpu = || {
        let ones = Device::cpu().from_vec(vec![1_f32; LEN], [LEN])?;
        check_equal(&(ones + 1.0).sum(..)?, &[], &[2.0 * LEN as f32])
    };
    cx.in_new_process(&[("FUSOR_THREADS", "2")], || {
        let device = cx.device();
        let mut kept = Some(Array::from_vec(vec![1_f32; 300], [300])? * 2.0);
        let pending = kept.as_ref().expect("it is set") + 1.0;
        check_equal(kept.as_ref().expect("it is set"), &[300], &[2.0; 300])?;
        sum_on_the_cpu()?;
        in_forked_child(|| {
            let kept = kept.take().expect("it is set");
            if device.is_cpu() {
                check_equal(&pending, &[300], &[3.0; 300])?;
            } else {
                let uses = [
                    kept.to_vec().map(drop),
                    pending.eval(),
                    device.from_vec(vec![0_u8; 999], [999]).map(drop),
                    device.sync(),
                    set_backend(device.backend()),
                ];
                for result in uses {
                    let error = check_error(result, &["fork", "Device::cpu()"])?;
                    ensure!(matches!(error, Error::DeviceLost { .. }), "{error:?}");
                }
                ensure!(Device::auto_blocking().is_cpu());
            }
            drop(kept);
            device.trim();
            sum_on_the_cpu()?;
            if let Ok(threads) = std::fs::read_dir("/proc/self/task") {
                ensure!(threads.count() == 2, "the child has not started a worker of its own");
            }
            Ok(())
        })?;
        check_equal(&pending, &[300], &[3.0; 300])
    })
}
