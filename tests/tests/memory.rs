//! All the memory that an operation takes counts against the limit, its libraries' too.
//!
//! The bytes that the libraries will take are worked out beforehand. This holds those figures to what
//! the allocator sees, which takes a process of its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use fusor::fft::{fft, ifft, irfft, rfft};
use fusor::prelude::*;

struct Counting;

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // A search for headroom allocates plain bytes that it never uses, and frees them at once.
        if layout.align() > 1 {
            PEAK.fetch_max(HELD.load(Relaxed) + layout.size(), Relaxed);
        }
        HELD.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// For the graph, and the few lists that do not grow with the arrays.
const SMALL: usize = 24 << 10;

/// `work` takes no more than it is charged, and fails cleanly under a lower limit.
fn check(name: String, work: impl Fn() -> Result<()>) -> Option<String> {
    let device = Device::cpu();
    device.reset_peak();
    let live = device.stats().bytes_live;
    work().unwrap();
    let peak = device.stats().bytes_peak;

    // The first run has compiled the kernels. Setting a limit frees its tables, so this one makes them again.
    device.set_memory_limit(peak);
    let before = HELD.load(Relaxed);
    PEAK.store(before, Relaxed);
    work().unwrap();
    let (taken, charged) = (PEAK.load(Relaxed) - before, (peak - live) as usize);

    device.set_memory_limit(peak - 1);
    assert!(matches!(work(), Err(Error::OutOfMemory { .. })), "{name}");
    assert_eq!(device.stats().bytes_live, live, "{name}");
    device.set_memory_limit(u64::MAX);
    // A buffer is rounded up by at most an eighth.
    let is_right = taken <= charged + charged / 8 + SMALL && charged <= 3 * taken + SMALL;
    (!is_right).then(|| format!("{name} took {taken} bytes, and was charged {charged}"))
}

fn transforms(faults: &mut Vec<String>) -> Result<()> {
    // Small factors, Rader's primes, Bluestein's, and products of those.
    for len in
        [4096, 30_030, 59_049, 12_289, 40_961, 10_007, 16_411, 32_771, 2 * 10_007, 101 * 103, 13 * 4096]
    {
        let real = Array::from_vec(vec![1_f64; len], [len])?;
        let complex = Array::from_vec(vec![Complex::new(1_f32, 0.0); len], [len])?;
        let half = Array::from_vec(vec![Complex::new(1_f32, 0.0); len / 2 + 1], [len / 2 + 1])?;
        faults.extend(check(format!("fft of {len}"), || fft(&complex, 0)?.eval()));
        faults.extend(check(format!("ifft of {len}"), || ifft(&real, 0)?.eval()));
        faults.extend(check(format!("rfft of {len}"), || rfft(&real, 0)?.eval()));
        faults.extend(check(format!("irfft of {len}"), || irfft(&half, len, 0)?.eval()));
    }
    Ok(())
}

fn sorts(faults: &mut Vec<String>) -> Result<()> {
    for len in [50_000, 200_000] {
        // Nearly all keys are in one bucket.
        let skewed = Array::from_vec((0..len).map(|i| u32::from(i % 1000 == 0)).collect(), [len])?;
        faults.extend(check(format!("argsort of {len}"), || skewed.argsort(0)?.eval()));
    }
    Ok(())
}

fn factorisations<T: fusor::Inexact>(shapes: &[[usize; 2]], faults: &mut Vec<String>) -> Result<()>
where
    Complex<T::Part>: fusor::Inexact<Part = T::Part>,
{
    use fusor::linalg::{self, Basis, Triangle};
    for &[m, n] in shapes {
        let mut random = Rng::new(1);
        let diagonal = (0..m * n).map(|i| if i / n == i % n { 100.0 } else { 0.0 }).collect();
        let a = (random.uniform::<f64>([m, n])? + Array::from_vec(diagonal, [m, n])?).cast::<T>()?;
        let b = random.uniform::<f64>([m, 12])?.cast::<T>()?;
        Device::cpu().resolve_batch(&[&a, &b])?;
        let mut run = |name: &str, work: &dyn Fn() -> Result<()>| {
            faults.extend(check(format!("{name} of {} [{m}, {n}]", T::DTYPE), work));
        };
        run("lu", &|| linalg::lu(&a).map(drop));
        run("qr", &|| linalg::qr(&a).map(drop));
        run("svd", &|| linalg::svd(&a).map(drop));
        run("svdvals", &|| linalg::svdvals(&a).map(drop));
        run("pinv", &|| linalg::pinv(&a).map(drop));
        run("lstsq", &|| linalg::lstsq(&a, &b).map(drop));
        if m.max(n) < 1000 {
            run("complete qr", &|| linalg::qr_with(&a, Basis::Complete).map(drop));
            run("complete svd", &|| linalg::svd_with(&a, Basis::Complete).map(drop));
        }
        if m == n {
            run("solve", &|| linalg::solve(&a, &b).map(drop));
            run("solve_triangular", &|| linalg::solve_triangular(&a, &b, Triangle::Lower).map(drop));
            run("inv", &|| linalg::inv(&a).map(drop));
            run("det", &|| linalg::det(&a).map(drop));
            run("cholesky", &|| linalg::cholesky(&a).map(drop));
            run("eig", &|| linalg::eig(&a).map(drop));
            run("eigvals", &|| linalg::eigvals(&a).map(drop));
            run("eigh", &|| linalg::eigh(&a).map(drop));
            run("eigvalsh", &|| linalg::eigvalsh(&a).map(drop));
        }
    }
    Ok(())
}

#[test]
fn operations_are_charged_what_they_take() -> Result<()> {
    set_device(&Device::cpu());
    fusor::set_threads(1)?;
    let mut faults = Vec::new();
    transforms(&mut faults)?;
    sorts(&mut faults)?;
    factorisations::<f32>(&[[56, 56], [1500, 2], [2, 1500], [100, 16]], &mut faults)?;
    factorisations::<Complex<f64>>(&[[32, 32], [12, 80]], &mut faults)?;
    factorisations::<f64>(&[[200, 192], [192, 400]], &mut faults)?;
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}
