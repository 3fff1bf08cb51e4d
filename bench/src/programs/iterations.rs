//! Recurrences over rows, and iterations under a mask.

use fusor::prelude::*;
use fusor::{iterate, scan};

use super::forms::{Runs, with_clones};
use super::inputs::{field, field64, stored};
use super::{A, Sizes};

/// A tridiagonal system in each column: a recurrence down the levels, and one back up.
pub fn thomas([levels, columns, _]: Sizes) -> Result<Runs> {
    let shape = [levels, columns];
    let (a, b) = (field(&shape, 1, -1.0, 1.0)?, field(&shape, 2, 2.5, 1.0)?);
    let (c, d) = (field(&shape, 3, -1.0, 1.0)?, field(&shape, 4, 0.0, 1.0)?);
    let plain = with_clones!([a, b, c, d], move || {
        let (mut cp, mut dp, mut x) = (a.zeros_like(), a.zeros_like(), a.zeros_like());
        cp.assign(s![0], c.slice(s![0])? / b.slice(s![0])?)?;
        dp.assign(s![0], d.slice(s![0])? / b.slice(s![0])?)?;
        for k in 1..levels {
            let pivot = b.slice(s![k])? - a.slice(s![k])? * cp.slice(s![k - 1])?;
            cp.assign(s![k], c.slice(s![k])? / &pivot)?;
            dp.assign(s![k], (d.slice(s![k])? - a.slice(s![k])? * dp.slice(s![k - 1])?) / &pivot)?;
        }
        x.assign(s![-1], dp.slice(s![-1])?)?;
        for k in (0..levels - 1).rev() {
            x.assign(s![k], dp.slice(s![k])? - cp.slice(s![k])? * x.slice(s![k + 1])?)?;
        }
        Ok(vec![x])
    });
    let compiled = move || {
        // From zeros, the general step gives exactly the first row of each pass.
        let (zeros, rows) = (A::zeros([columns])?, (a.clone(), b.clone(), c.clone(), d.clone()));
        let (_, (cp, dp)) = scan(&(zeros.clone(), zeros.clone()), &rows, |(cp, dp), (a, b, c, d)| {
            let pivot = b - &a * cp;
            let next = (c / &pivot, (d - a * dp) / &pivot);
            Ok((next.clone(), next))
        })?;
        let (_, x) = scan(&zeros, &(cp.flip(0)?, dp.flip(0)?), |below, (cp, dp)| {
            let x = dp - cp * below;
            Ok((x.clone(), x))
        })?;
        Ok(vec![x.flip(0)?])
    };
    Ok(Runs::new(plain, compiled))
}

pub fn mandelbrot([n, iterations, _]: Sizes) -> Result<Runs> {
    let ramp = |low: f32, width: f32| (0..n).map(|i| low + width * (i as f32 / n as f32)).collect();
    let (cr, ci) = (stored(ramp(-2.25, 3.0), &[1, n])?, stored(ramp(-1.25, 2.5), &[n, 1])?);
    let plain = with_clones!([cr, ci], move || {
        let (mut zr, mut zi, mut count) = (A::zeros([n, n])?, A::zeros([n, n])?, A::zeros([n, n])?);
        for _ in 0..iterations {
            let (r2, i2) = (&zr * &zr, &zi * &zi);
            let alive = (&r2 + &i2).lt(4.0)?;
            count += alive.cast::<f32>()?;
            (zr, zi) = (alive.select(r2 - i2 + &cr, &zr)?, alive.select(2.0 * &zr * &zi + &ci, &zi)?);
        }
        Ok(vec![count])
    });
    let compiled = move || {
        let start = (A::zeros([n, n])?, A::zeros([n, n])?, A::zeros([n, n])?);
        let (_, _, count) = iterate(iterations, &start, |(zr, zi, mut count), _| {
            let (r2, i2) = (&zr * &zr, &zi * &zi);
            let alive = (&r2 + &i2).lt(4.0)?;
            count += alive.cast::<f32>()?;
            Ok((alive.select(r2 - i2 + &cr, &zr)?, alive.select(2.0 * &zr * &zi + &ci, &zi)?, count))
        })?;
        Ok(vec![count])
    };
    Ok(Runs::new(plain, compiled))
}

/// Seam carving's table: the cost of the cheapest path from the top row to each pixel.
pub fn seam_costs([rows, columns, _]: Sizes) -> Result<Runs> {
    let energy = field(&[rows, columns], 1, 0.0, 1.0)?;
    let plain = with_clones!([energy], move || {
        let (mut costs, mut previous) = (energy.zeros_like(), A::zeros([columns])?);
        for k in 0..rows {
            let left = concat(&[&previous.slice(s![..1])?, &previous.slice(s![..-1])?], 0)?;
            let right = concat(&[&previous.slice(s![1..])?, &previous.slice(s![-1..])?], 0)?;
            costs.assign(s![k], energy.slice(s![k])? + left.minimum(&previous)?.minimum(&right)?)?;
            previous = costs.slice(s![k])?;
        }
        Ok(vec![costs])
    });
    let compiled = move || {
        let (_, costs) = scan(&A::zeros([columns])?, &energy, |previous, row| {
            let left = concat(&[&previous.slice(s![..1])?, &previous.slice(s![..-1])?], 0)?;
            let right = concat(&[&previous.slice(s![1..])?, &previous.slice(s![-1..])?], 0)?;
            let costs = row + left.minimum(&previous)?.minimum(&right)?;
            Ok((costs.clone(), costs))
        })?;
        Ok(vec![costs])
    };
    Ok(Runs::new(plain, compiled))
}

/// Kepler's equation for many orbits, by Newton's method on those that have not yet converged.
pub fn kepler([n, iterations, _]: Sizes) -> Result<Runs<f64>> {
    let (mean, eccentricity) = (field64(&[n], 1, 0.1, 6.0)?, field64(&[n], 2, 0.0, 0.9)?);
    let plain = with_clones!([mean, eccentricity], move || {
        // From this start the method converges for every ellipse.
        let mut anomaly = mean.full_like(std::f64::consts::PI);
        for _ in 0..iterations {
            let residual = &anomaly - &eccentricity * anomaly.sin() - &mean;
            let active = residual.abs().gt(1e-12)?;
            anomaly = active.select(&anomaly - residual / (1.0 - &eccentricity * anomaly.cos()), &anomaly)?;
        }
        let radius = 1.0 - &eccentricity * anomaly.cos();
        Ok(vec![anomaly, radius])
    });
    let compiled = move || {
        let anomaly = iterate(iterations, &mean.full_like(std::f64::consts::PI), |anomaly, _| {
            let residual = &anomaly - &eccentricity * anomaly.sin() - &mean;
            let active = residual.abs().gt(1e-12)?;
            active.select(&anomaly - residual / (1.0 - &eccentricity * anomaly.cos()), &anomaly)
        })?;
        let radius = 1.0 - &eccentricity * anomaly.cos();
        Ok(vec![anomaly, radius])
    };
    Ok(Runs::new(plain, compiled))
}
