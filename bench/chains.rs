//! Times stencil programs on grids far larger than the cache, against the same with an `eval` after each step.

use std::time::Instant;

use fusor::prelude::*;
use fusor::{Float, iterate};

const RUNS: usize = 5;
const SQUARE: &[usize] = &[6000, 6000];
const CUBE: &[usize] = &[384, 384, 384];

type Fields<T = f32> = Vec<Array<T>>;

fn evaluated<T: Element>(fields: Fields<T>) -> Result<Fields<T>> {
    let device = fields[0].device();
    device.resolve_batch(&Vec::from_iter(fields.iter().map(|own| own as &dyn AnyArray)))?;
    device.sync().map(|()| fields)
}

fn race<T: Float>(
    name: &str,
    shape: &[usize],
    fields: usize,
    step: impl Fn(Fields<T>) -> Result<Fields<T>> + Sync,
) -> Result<()> {
    let (mut rng, steps) = (Rng::new(1), if get_active_device()?.is_cpu() { 48 } else { 100 });
    let start = evaluated((0..fields).map(|_| rng.uniform(shape)).collect::<Result<_>>()?)?;
    let stepwise = || (0..steps).try_fold(start.clone(), |fields, _| evaluated(step(fields)?));
    let plain = || evaluated((0..steps).try_fold(start.clone(), |fields, _| step(fields))?);
    let compiled = || evaluated(iterate(steps, &start, |fields, _| step(fields))?);
    let (forms, expected): ([&dyn Fn() -> Result<Fields<T>>; 3], _) =
        ([&stepwise, &plain, &compiled], stepwise()?);
    // The forms take turns, so that a busy machine slows all alike.
    let mut times = [[0.0; RUNS]; 3];
    for (run, form) in (0..RUNS).flat_map(|run| (0..3).map(move |form| (run, form))) {
        let begun = Instant::now();
        let found = forms[form]()?;
        times[form][run] = begun.elapsed().as_secs_f64() * 1e3 / steps as f64;
        for (found, expected) in found.iter().zip(&expected) {
            // A driver that is not IEEE may contract products and sums as it likes.
            let same = match found.device().info().ieee {
                true => found.eq(expected)?.all(..)?.item()?,
                false => found.allclose(expected, 1e-4, 1e-4)?,
            };
            assert!(same, "{name} differs from one step at a time");
        }
    }
    let [apart, plain, compiled] =
        times.map(|mut own| *own.select_nth_unstable_by(RUNS / 2, f64::total_cmp).1);
    println!(
        "| {name} | {shape:?} | {apart:.3} | {plain:.3} ({:.2}×) | {compiled:.3} ({:.2}×) |",
        apart / plain,
        apart / compiled
    );
    Ok(())
}

fn laplacian<T: Float>(u: &Array<T>) -> Result<Array<T>> {
    let own = u * T::from_f64(-2.0 * u.ndim() as f64);
    (0..u.ndim()).try_fold(own, |sum, axis| Ok(sum + u.roll(1, axis)? + u.roll(-1, axis)?))
}

fn heat<T: Float>(fields: Fields<T>) -> Result<Fields<T>> {
    Ok(vec![&fields[0] + laplacian(&fields[0])? * T::from_f64(0.1)])
}

fn neighbours(u: &Array<f32>) -> Result<Array<f32>> {
    Ok(u.slice(s![2.., 1..-1])?
        + u.slice(s![..-2, 1..-1])?
        + u.slice(s![1..-1, 2..])?
        + u.slice(s![1..-1, ..-2])?)
}

fn padded_heat(fields: Fields) -> Result<Fields> {
    Ok(vec![neighbours(&fields[0].pad(&[(1, 1); 2], Boundary::Edge)?)? * 0.125 + &fields[0] * 0.5])
}

fn jacobi(mut fields: Fields) -> Result<Fields> {
    let u = &mut fields[0];
    u.assign(s![1..-1, 1..-1], neighbours(u)? * 0.25)?;
    u.assign(s![0], u.slice(s![1])?)?;
    u.assign(s![-1], 1.0)?;
    u.assign(s![.., 0], u.slice(s![.., 1])?)?;
    u.assign(s![.., -1], 0.0).map(|()| fields)
}

fn jacobi_3d(mut fields: Fields) -> Result<Fields> {
    let u = &mut fields[0];
    let down = u.slice(s![2.., 1..-1, 1..-1])? + u.slice(s![..-2, 1..-1, 1..-1])?;
    let across = u.slice(s![1..-1, 2.., 1..-1])? + u.slice(s![1..-1, ..-2, 1..-1])?;
    let along = u.slice(s![1..-1, 1..-1, 2..])? + u.slice(s![1..-1, 1..-1, ..-2])?;
    u.assign(s![1..-1, 1..-1, 1..-1], (down + across + along) * (1.0 / 6.0)).map(|()| fields)
}

fn wave(fields: Fields) -> Result<Fields> {
    let [u, before, stiffness] = &fields[..] else { unreachable!("it has three") };
    Ok(vec![2.0 * u - before + 0.2 * stiffness * laplacian(u)?, u.clone(), stiffness.clone()])
}

fn reaction(fields: Fields) -> Result<Fields> {
    let (u, v) = (&fields[0], &fields[1]);
    let rate = 0.1 * u * v * v;
    Ok(vec![u + 0.16 * laplacian(u)? - &rate + 0.035 * (1.0 - u), v + 0.08 * laplacian(v)? + rate - 0.01 * v])
}

fn fdtd(mut fields: Fields) -> Result<Fields> {
    let [hz, ex, ey] = &mut fields[..] else { unreachable!("it has three") };
    ey.assign(s![0], 0.5)?;
    ey.assign_sub(s![1..], hz.diff(1, 0)? * 0.5)?;
    ex.assign_sub(s![.., 1..], hz.diff(1, 1)? * 0.5)?;
    let curl = ex.slice(s![..-1])?.diff(1, 1)? + ey.slice(s![.., ..-1])?.diff(1, 0)?;
    hz.assign_sub(s![..-1, ..-1], curl * 0.7).map(|()| fields)
}

fn main() -> Result<()> {
    println!("Milliseconds a step on {}\n", get_active_device()?.info());
    println!("| Program | Grid | One step at a time | Plain loop | `iterate` |\n|---|---|--:|--:|--:|");
    race::<f32>("Heat", &[1 << 25], 1, heat)?;
    race::<f32>("Heat", &[8192, 8192], 1, heat)?;
    race::<f64>("Heat in `f64`", &[4099, 4097], 1, heat)?;
    race("Heat with `pad`", SQUARE, 1, padded_heat)?;
    race("Jacobi with walls", SQUARE, 1, jacobi)?;
    race("A wave whose speed varies", SQUARE, 3, wave)?;
    race("Two fields that react", SQUARE, 2, reaction)?;
    race("FDTD, three fields", SQUARE, 3, fdtd)?;
    race::<f32>("Heat", CUBE, 1, heat)?;
    race("Jacobi with walls", CUBE, 1, jacobi_3d)
}
