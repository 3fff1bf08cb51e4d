//! Plasmas and magnets.

use fusor::prelude::*;
use fusor::{iterate, scan};

use super::forms::{Runs, with_clones};
use super::inputs::{field, field64, noise, stored};
use super::{A, D, Sizes};

/// Two streams of electrons on a ring: deposit the charge, integrate the field, gather it, and push.
///
/// The cell and the inverse of the plasma frequency are the units.
pub fn particle_in_cell([particles, cells, steps]: Sizes) -> Result<Runs<f64>> {
    const DT: f64 = 0.1;
    let length = cells as f64;
    let position = field64(&[particles], 1, 0.0, length)?;
    let streams = (0..particles).map(|i| [2.5, -3.5][i % 2] + f64::from(noise(i, 2)));
    let velocity: D = stored(streams.collect(), &[particles])?;
    let plain = with_clones!([position, velocity], move || {
        let (mut position, mut velocity) = (position.clone(), velocity.clone());
        for _ in 0..steps {
            let floor = position.floor();
            let (share, left) = (&position - &floor, floor.cast::<i32>()? % cells as i32);
            let right = (&left + 1) % cells as i32;
            let mut electrons = D::zeros([cells])?;
            electrons.scatter_add(&left, 1.0 - &share, 0)?;
            electrons.scatter_add(&right, &share, 0)?;
            let charge = 1.0 - electrons * (length / particles as f64);
            let integral = charge.cumsum(0)? - 0.5 * &charge;
            let electric = &integral - integral.mean(..)?;
            velocity -=
                DT * ((1.0 - &share) * electric.take(&left, 0)? + share * electric.take(&right, 0)?);
            position = (position + DT * &velocity).floor_mod(length)?;
        }
        Ok(vec![position / length, velocity])
    });
    let compiled = move || {
        let start = (position.clone(), velocity.clone());
        let (position, velocity) = iterate(steps, &start, |(position, mut velocity), _| {
            let floor = position.floor();
            let (share, left) = (&position - &floor, floor.cast::<i32>()? % cells as i32);
            let right = (&left + 1) % cells as i32;
            let mut electrons = D::zeros([cells])?;
            electrons.scatter_add(&left, 1.0 - &share, 0)?;
            electrons.scatter_add(&right, &share, 0)?;
            let charge = 1.0 - electrons * (length / particles as f64);
            let integral = charge.cumsum(0)? - 0.5 * &charge;
            let electric = &integral - integral.mean(..)?;
            velocity -=
                DT * ((1.0 - &share) * electric.take(&left, 0)? + share * electric.take(&right, 0)?);
            Ok(((position + DT * &velocity).floor_mod(length)?, velocity))
        })?;
        Ok(vec![position / length, velocity])
    };
    Ok(Runs::new(plain, compiled))
}

/// Ising's magnet at 16 temperatures, by Metropolis's method on a chequerboard, over the same draws.
pub fn ising([n, sweeps, _]: Sizes) -> Result<Runs> {
    const TEMPERATURES: usize = 16;
    fn neighbours(spins: &A) -> Result<A> {
        Ok(spins.roll(1, 1)? + spins.roll(-1, 1)? + spins.roll(1, 2)? + spins.roll(-1, 2)?)
    }
    let (draws, beta) = (field(&[sweeps, n, n], 1, 0.0, 1.0)?, field(&[TEMPERATURES, 1, 1], 2, 0.3, 0.3)?);
    let red = stored((0..n * n).map(|i| (i / n + i % n) % 2 == 0).collect(), &[n, n])?;
    let plain = with_clones!([draws, beta, red], move || {
        let (mut spins, black) = (A::ones([TEMPERATURES, n, n])?, !&red);
        let mut magnetisation = A::zeros([sweeps, TEMPERATURES])?;
        for t in 0..sweeps {
            for colour in [&red, &black] {
                let cost = 2.0 * &spins * neighbours(&spins)?;
                let accepted = draws.slice(s![t])?.lt((-&beta * cost).exp())?;
                spins = (accepted & colour).select(-&spins, &spins)?;
            }
            magnetisation.assign(s![t], spins.mean([1, 2])?)?;
        }
        let energy = -0.5 * (&spins * neighbours(&spins)?).mean([1, 2])?;
        Ok(vec![magnetisation, energy])
    });
    let compiled = move || {
        let (start, black) = (A::ones([TEMPERATURES, n, n])?, !&red);
        let (spins, magnetisation) = scan(&start, &draws, |mut spins, draw| {
            for colour in [&red, &black] {
                let cost = 2.0 * &spins * neighbours(&spins)?;
                let accepted = draw.lt((-&beta * cost).exp())?;
                spins = (accepted & colour).select(-&spins, &spins)?;
            }
            let mean = spins.mean([1, 2])?;
            Ok((spins, mean))
        })?;
        let energy = -0.5 * (&spins * neighbours(&spins)?).mean([1, 2])?;
        Ok(vec![magnetisation, energy])
    };
    Ok(Runs::new(plain, compiled))
}
