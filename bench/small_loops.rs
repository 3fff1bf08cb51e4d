//! Times loops on small arrays, on one CPU thread, against the same loops written by hand in Rust.

use std::hint::black_box;
use std::time::Instant;

use fusor::prelude::*;
use fusor::{iterate, scan};

type A = Array<f32>;

const STEPS: usize = 20_000;
const DT: f32 = 0.002;

/// The least nanoseconds of a step over several runs, and a run's result.
fn time<R>(run: impl Fn() -> Result<R>) -> Result<(f64, R)> {
    let mut least = f64::INFINITY;
    for _ in 0..15 {
        let start = Instant::now();
        black_box(run()?);
        least = least.min(start.elapsed().as_secs_f64() * 1e9 / STEPS as f64);
    }
    Ok((least, run()?))
}

fn race(name: &str, n: usize, ours: impl Fn() -> Result<A>, by_hand: impl Fn() -> Vec<f32>) -> Result<()> {
    let (ours, found) = time(|| ours().and_then(|result| result.eval().map(|()| result)))?;
    let (by_hand, expected) = time(|| Ok(by_hand()))?;
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-3 * b.abs();
    assert!(found.to_vec()?.iter().zip(&expected).all(is_close), "{name} differs from the loop by hand");
    println!("| {name} | {n} | {by_hand:.1} | {ours:.1} | {:.2}× |", by_hand / ours);
    Ok(())
}

fn ramp(len: usize) -> Vec<f32> {
    (0..len).map(|i| 0.4 + (i * 7 % 23) as f32 / 50.0).collect()
}

macro_rules! growth {
    ($x:expr) => {
        $x + 0.001 * $x * (1.0 - $x) * ($x - 0.3)
    };
}

/// One step of Runge and Kutta's method on Lorenz's system, for arrays and for numbers.
macro_rules! lorenz {
    ($state:expr) => {{
        macro_rules! slope {
            ($at:expr) => {{
                let [x, y, z] = $at;
                [10.0 * (y - x), x * (9.0 - z) - y, x * y - 8.0 / 3.0 * z]
            }};
        }
        let state = $state;
        let k1 = slope!(state);
        let k2 = slope!(&[0, 1, 2].map(|i| &state[i] + 0.5 * DT * &k1[i]));
        let k3 = slope!(&[0, 1, 2].map(|i| &state[i] + 0.5 * DT * &k2[i]));
        let k4 = slope!(&[0, 1, 2].map(|i| &state[i] + DT * &k3[i]));
        [0, 1, 2].map(|i| &state[i] + DT / 6.0 * (&k1[i] + 2.0 * &k2[i] + 2.0 * &k3[i] + &k4[i]))
    }};
}

fn races(n: usize) -> Result<()> {
    let (first, rows) = (ramp(n), ramp(STEPS * n));
    let (start, readings) = (A::from_vec(first.clone(), [n])?, A::from_vec(rows.clone(), [STEPS, n])?);
    race(
        "growth",
        n,
        || iterate(STEPS, &start, |x, _| Ok(growth!(&x))),
        || {
            let mut xs = first.clone();
            (0..STEPS).for_each(|_| xs.iter_mut().for_each(|x| *x = growth!(*x)));
            xs
        },
    )?;
    let smooth = |level: A, reading: A| Ok(0.9 * level + 0.1 * reading).map(|level| (level.clone(), level));
    race(
        "smoothing",
        n,
        || Ok(scan(&start, &readings, smooth)?.1),
        || {
            let (mut levels, mut all) = (first.clone(), Vec::with_capacity(rows.len()));
            for row in rows.chunks(n) {
                levels.iter_mut().zip(row).for_each(|(level, reading)| *level = 0.9 * *level + 0.1 * reading);
                all.extend_from_slice(&levels);
            }
            all
        },
    )?;
    let states = [start.clone(), &start + 1.0, &start + 2.0];
    race(
        "lorenz",
        n,
        || Ok(iterate(STEPS, &states, |state, _| Ok(lorenz!(&state)))?[0].clone()),
        || {
            let [mut xs, mut ys, mut zs] =
                [0.0, 1.0, 2.0].map(|by| Vec::from_iter(first.iter().map(|x| x + by)));
            for _ in 0..STEPS {
                for ((x, y), z) in xs.iter_mut().zip(&mut ys).zip(&mut zs) {
                    [*x, *y, *z] = lorenz!(&[*x, *y, *z]);
                }
            }
            xs
        },
    )
}

fn main() -> Result<()> {
    set_backend(BackendKind::Cpu)?;
    fusor::set_threads(1)?;
    println!("| Loop | Elements | By hand, ns a step | Compiled | ratio |\n|---|--:|--:|--:|--:|");
    [1, 16, 256].into_iter().try_for_each(races)?;

    const OPERATIONS: f64 = 6.0;
    let start = A::from_vec(ramp(16), [16])?;
    let (plain, _) = time(|| (0..STEPS).fold(start.clone(), |x, _| growth!(&x)).to_vec())?;
    println!("\nIn a plain loop, each operation of `growth` takes {:.0} ns.", plain / OPERATIONS);
    Ok(())
}
