//! Waves in rock, smoke in air and water in the ground.

use fusor::prelude::*;
use fusor::{iterate, scan};

use super::forms::{Runs, with_clones};
use super::inputs::{field, field64, stored};
use super::{A, D, Sizes};

/// Sound under a free surface, with Mur's absorbing condition on the other sides and a line of receivers.
pub fn seismic_shot([n, steps, _]: Sizes) -> Result<Runs> {
    // In cells per step, and below the stable limit of 0.7.
    let speed = field(&[n, n], 1, 0.4, 0.1)?;
    let (tremor, wavelet) = (field(&[n, n], 2, -0.1, 0.2)?, field(&[steps], 3, -1.0, 2.0)?);
    let plain = with_clones!([speed, tremor, wavelet], move || {
        let (stiffness, mur) = (speed.slice(s![1..-1, 1..-1])?.square(), (&speed - 1.0) / (&speed + 1.0));
        let (mut before, mut now, mut traces) = (tremor.clone(), tremor.clone(), A::zeros([steps, n])?);
        for t in 0..steps {
            let centre = now.slice(s![1..-1, 1..-1])?;
            let laplacian = now.slice(s![2.., 1..-1])?
                + now.slice(s![..-2, 1..-1])?
                + now.slice(s![1..-1, 2..])?
                + now.slice(s![1..-1, ..-2])?
                - 4.0 * &centre;
            let mut next = now.zeros_like();
            next.assign(
                s![1..-1, 1..-1],
                2.0 * centre - before.slice(s![1..-1, 1..-1])? + &stiffness * laplacian,
            )?;
            next.assign(s![4, n / 2], next.slice(s![4, n / 2])? + wavelet.slice(s![t])?)?;
            let left = mur.slice(s![.., 0])? * (next.slice(s![.., 1])? - now.slice(s![.., 0])?);
            next.assign(s![.., 0], now.slice(s![.., 1])? + left)?;
            let right = mur.slice(s![.., -1])? * (next.slice(s![.., -2])? - now.slice(s![.., -1])?);
            next.assign(s![.., -1], now.slice(s![.., -2])? + right)?;
            let bottom = mur.slice(s![-1])? * (next.slice(s![-2])? - now.slice(s![-1])?);
            next.assign(s![-1], now.slice(s![-2])? + bottom)?;
            traces.assign(s![t], next.slice(s![2])?)?;
            (before, now) = (now, next);
        }
        Ok(vec![now, traces])
    });
    let compiled = move || {
        let (stiffness, mur) = (speed.slice(s![1..-1, 1..-1])?.square(), (&speed - 1.0) / (&speed + 1.0));
        let ((_, now), traces) =
            scan(&(tremor.clone(), tremor.clone()), &wavelet, |(before, now), pulse| {
                let centre = now.slice(s![1..-1, 1..-1])?;
                let laplacian = now.slice(s![2.., 1..-1])?
                    + now.slice(s![..-2, 1..-1])?
                    + now.slice(s![1..-1, 2..])?
                    + now.slice(s![1..-1, ..-2])?
                    - 4.0 * &centre;
                let mut next = now.zeros_like();
                next.assign(
                    s![1..-1, 1..-1],
                    2.0 * centre - before.slice(s![1..-1, 1..-1])? + &stiffness * laplacian,
                )?;
                next.assign(s![4, n / 2], next.slice(s![4, n / 2])? + pulse)?;
                let left = mur.slice(s![.., 0])? * (next.slice(s![.., 1])? - now.slice(s![.., 0])?);
                next.assign(s![.., 0], now.slice(s![.., 1])? + left)?;
                let right = mur.slice(s![.., -1])? * (next.slice(s![.., -2])? - now.slice(s![.., -1])?);
                next.assign(s![.., -1], now.slice(s![.., -2])? + right)?;
                let bottom = mur.slice(s![-1])? * (next.slice(s![-2])? - now.slice(s![-1])?);
                next.assign(s![-1], now.slice(s![-2])? + bottom)?;
                let trace = next.slice(s![2])?;
                Ok(((now, next), trace))
            })?;
        Ok(vec![now, traces])
    };
    Ok(Runs::new(plain, compiled))
}

/// Smoke from the ground in a wind that grows with height. Clean air blows in, and the sides are periodic.
pub fn plume_3d([levels, n, steps]: Sizes) -> Result<Runs<f64>> {
    const ACROSS: f64 = 0.05;
    const UPWARD: f64 = 0.1;
    let (smoke, emission) = (field64(&[levels, n, n], 1, 0.0, 1.0)?, field64(&[n, n], 2, 0.0, 0.2)?);
    let profile = (1..levels - 1).map(|k| 0.4 * (k as f64 / levels as f64).sqrt()).collect();
    let wind = stored(profile, &[levels - 2, 1, 1])?;
    let plain = with_clones!([smoke, emission, wind], move || {
        let mut c = smoke.clone();
        for _ in 0..steps {
            let (centre, upwind) = (c.slice(s![1..-1, 1..-1, 1..-1])?, c.slice(s![1..-1, 1..-1, ..-2])?);
            let across = c.slice(s![1..-1, 1..-1, 2..])?
                + &upwind
                + c.slice(s![1..-1, 2.., 1..-1])?
                + c.slice(s![1..-1, ..-2, 1..-1])?
                - 4.0 * &centre;
            let upward = c.slice(s![2.., 1..-1, 1..-1])? + c.slice(s![..-2, 1..-1, 1..-1])? - 2.0 * &centre;
            let carried = &wind * (&centre - upwind);
            c.assign(s![1..-1, 1..-1, 1..-1], centre - carried + ACROSS * across + UPWARD * upward)?;
            c.assign(s![0], 0.9 * c.slice(s![1])? + &emission)?;
            c.assign(s![-1], c.slice(s![-2])?)?;
            c.assign(s![.., 0], c.slice(s![.., -2])?)?;
            c.assign(s![.., -1], c.slice(s![.., 1])?)?;
            c.assign(s![.., .., 0], 0.0)?;
            c.assign(s![.., .., -1], c.slice(s![.., .., -2])?)?;
        }
        let column = c.sum(0)?;
        Ok(vec![c, column])
    });
    let compiled = move || {
        let c = iterate(steps, &smoke, |mut c, _| {
            let (centre, upwind) = (c.slice(s![1..-1, 1..-1, 1..-1])?, c.slice(s![1..-1, 1..-1, ..-2])?);
            let across = c.slice(s![1..-1, 1..-1, 2..])?
                + &upwind
                + c.slice(s![1..-1, 2.., 1..-1])?
                + c.slice(s![1..-1, ..-2, 1..-1])?
                - 4.0 * &centre;
            let upward = c.slice(s![2.., 1..-1, 1..-1])? + c.slice(s![..-2, 1..-1, 1..-1])? - 2.0 * &centre;
            let carried = &wind * (&centre - upwind);
            c.assign(s![1..-1, 1..-1, 1..-1], centre - carried + ACROSS * across + UPWARD * upward)?;
            c.assign(s![0], 0.9 * c.slice(s![1])? + &emission)?;
            c.assign(s![-1], c.slice(s![-2])?)?;
            c.assign(s![.., 0], c.slice(s![.., -2])?)?;
            c.assign(s![.., -1], c.slice(s![.., 1])?)?;
            c.assign(s![.., .., 0], 0.0)?;
            c.assign(s![.., .., -1], c.slice(s![.., .., -2])?)?;
            Ok(c)
        })?;
        let column = c.sum(0)?;
        Ok(vec![c, column])
    };
    Ok(Runs::new(plain, compiled))
}

/// The water table between two rivers on a small grid, by implicit steps of red-black over-relaxation.
pub fn aquifer([n, steps, sweeps]: Sizes) -> Result<Runs<f64>> {
    const RELAXATION: f64 = 1.4;
    fn neighbours(a: &D) -> Result<[D; 4]> {
        Ok([
            a.slice(s![1..-1, 2..])?,
            a.slice(s![1..-1, ..-2])?,
            a.slice(s![2.., 1..-1])?,
            a.slice(s![..-2, 1..-1])?,
        ])
    }
    let inner = n - 2;
    let (head, conductivity) = (field64(&[n, n], 1, 9.5, 1.0)?, field64(&[n, n], 2, 0.1, 0.9)?);
    let recharge = field64(&[inner, inner], 3, -0.02, 0.05)?;
    let red =
        stored((0..inner * inner).map(|i| (i / inner + i % inner) % 2 == 0).collect(), &[inner, inner])?;
    let plain = with_clones!([head, conductivity, recharge, red], move || {
        let (mut head, black) = (head.clone(), !&red);
        head.assign(s![.., 0], 11.0)?;
        head.assign(s![.., -1], 9.0)?;
        for _ in 0..steps {
            // Taking the wet thickness from the start of the step makes the step linear.
            let transmissivity = &conductivity * &head;
            let own = transmissivity.slice(s![1..-1, 1..-1])?;
            let [te, tw, tn, ts] =
                neighbours(&transmissivity)?.map(|other| 2.0 * &own * &other / (&own + &other));
            let diagonal = 1.0 + &te + &tw + &tn + &ts;
            let known = head.slice(s![1..-1, 1..-1])? + &recharge;
            for _ in 0..sweeps {
                for colour in [&red, &black] {
                    let (centre, [east, west, north, south]) =
                        (head.slice(s![1..-1, 1..-1])?, neighbours(&head)?);
                    let balanced = (&known + &te * east + &tw * west + &tn * north + &ts * south) / &diagonal;
                    let relaxed = &centre + RELAXATION * (balanced - &centre);
                    head.assign(s![1..-1, 1..-1], colour.select(relaxed, &centre)?)?;
                }
                head.assign(s![0], head.slice(s![1])?)?;
                head.assign(s![-1], head.slice(s![-2])?)?;
            }
        }
        Ok(vec![head - 10.0])
    });
    let compiled = move || {
        let (mut head, black) = (head.clone(), !&red);
        head.assign(s![.., 0], 11.0)?;
        head.assign(s![.., -1], 9.0)?;
        let head = iterate(steps, &head, |head, _| {
            let transmissivity = &conductivity * &head;
            let own = transmissivity.slice(s![1..-1, 1..-1])?;
            let [te, tw, tn, ts] =
                neighbours(&transmissivity)?.map(|other| 2.0 * &own * &other / (&own + &other));
            let diagonal = 1.0 + &te + &tw + &tn + &ts;
            let known = head.slice(s![1..-1, 1..-1])? + &recharge;
            iterate(sweeps, &head, |mut head, _| {
                for colour in [&red, &black] {
                    let (centre, [east, west, north, south]) =
                        (head.slice(s![1..-1, 1..-1])?, neighbours(&head)?);
                    let balanced = (&known + &te * east + &tw * west + &tn * north + &ts * south) / &diagonal;
                    let relaxed = &centre + RELAXATION * (balanced - &centre);
                    head.assign(s![1..-1, 1..-1], colour.select(relaxed, &centre)?)?;
                }
                head.assign(s![0], head.slice(s![1])?)?;
                head.assign(s![-1], head.slice(s![-2])?)?;
                Ok(head)
            })
        })?;
        Ok(vec![head - 10.0])
    };
    Ok(Runs::new(plain, compiled))
}
