//! Splits one job over every device of the machine at once: the area of the Mandelbrot set.
//!
//! A thread for each device takes the next strip of the plane whenever it is free, so a faster
//! device does more of them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use fusor::prelude::*;

const SIDE: usize = 2048;
const STRIP: usize = 64;
const ITERATIONS: usize = 200;
/// The set lies within a square of this side, whose lower left corner is (-2, -1.25).
const SPAN: f32 = 2.5;
const STEP: f32 = SPAN / SIDE as f32;

/// How many points of each row of a strip stay bounded, computed on the active device.
fn count_inside(strip: usize) -> Result<Array<u32>> {
    let real = Array::arange(0.0, SIDE as f32, 1.0)? * STEP - 2.0;
    let rows = Array::arange(0.0, STRIP as f32, 1.0)? + (strip * STRIP) as f32;
    let imaginary = (rows * STEP - SPAN / 2.0).expand_dims(1)?;
    let (mut x, mut y) = (Array::zeros([STRIP, SIDE])?, Array::zeros([STRIP, SIDE])?);
    for _ in 0..ITERATIONS {
        // Clipping keeps an escaped point outside, and finite.
        let next = (&x * &x - &y * &y + &real).clip(-10.0, 10.0)?;
        y = (&x * &y * 2.0 + &imaginary).clip(-10.0, 10.0)?;
        x = next;
    }
    (&x * &x + &y * &y).le(4.0)?.count_nonzero(1)
}

/// Does strips on `device` until none is left, and brings their counts to the CPU.
fn work(device: &Device, next: &AtomicUsize, first: usize) -> Result<Vec<Array<u32>>> {
    let strips = std::iter::successors(Some(first), |_| Some(next.fetch_add(1, Ordering::Relaxed)));
    let strips = strips.take_while(|&strip| strip < SIDE / STRIP);
    with_device(device, || strips.map(|strip| count_inside(strip)?.to_device(&Device::cpu())).collect())
}

fn main() -> Result<()> {
    let devices = Device::find_all(|_| true)?;
    // Each device starts on a strip of its own.
    let next = &AtomicUsize::new(devices.len());
    let start = Instant::now();
    let shares = std::thread::scope(|scope| {
        let spawn = |(first, device)| scope.spawn(move || work(device, next, first));
        let threads: Vec<_> = devices.iter().enumerate().map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().expect("no thread panics")).collect::<Result<Vec<_>>>()
    })?;

    for (device, share) in devices.iter().zip(&shares) {
        println!("{:3} strips on {}", share.len(), device.info());
    }
    let counts: Vec<_> = shares.iter().flatten().collect();
    let inside = concat(&counts, 0)?.sum(..)?.item()?;
    let area = inside as f32 * STEP * STEP;
    println!("area after {ITERATIONS} iterations: {area:.3}, in {:.2?}", start.elapsed());
    Ok(())
}
