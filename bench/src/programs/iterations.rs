//! Recurrences over rows, and iterations under a mask.

use fusor::prelude::*;

use super::inputs::{field, field64, stored};
use super::{A, Run, Sizes};

/// A tridiagonal system in each column: a recurrence down the levels, and one back up.
pub fn thomas([levels, columns, _]: Sizes) -> Result<Run> {
    let shape = [levels, columns];
    let (a, b) = (field(&shape, 1, -1.0, 1.0)?, field(&shape, 2, 2.5, 1.0)?);
    let (c, d) = (field(&shape, 3, -1.0, 1.0)?, field(&shape, 4, 0.0, 1.0)?);
    Ok(Box::new(move || {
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
    }))
}

pub fn mandelbrot([n, iterations, _]: Sizes) -> Result<Run> {
    let ramp = |low: f32, width: f32| (0..n).map(|i| low + width * (i as f32 / n as f32)).collect();
    let (cr, ci) = (stored(ramp(-2.25, 3.0), &[1, n])?, stored(ramp(-1.25, 2.5), &[n, 1])?);
    Ok(Box::new(move || {
        let (mut zr, mut zi, mut count) = (A::zeros([n, n])?, A::zeros([n, n])?, A::zeros([n, n])?);
        for _ in 0..iterations {
            let (r2, i2) = (&zr * &zr, &zi * &zi);
            let alive = (&r2 + &i2).lt(4.0)?;
            count += alive.cast::<f32>()?;
            (zr, zi) = (alive.select(r2 - i2 + &cr, &zr)?, alive.select(2.0 * &zr * &zi + &ci, &zi)?);
        }
        Ok(vec![count])
    }))
}

/// Seam carving's table: the cost of the cheapest path from the top row to each pixel.
pub fn seam_costs([rows, columns, _]: Sizes) -> Result<Run> {
    let energy = field(&[rows, columns], 1, 0.0, 1.0)?;
    Ok(Box::new(move || {
        let (mut costs, mut previous) = (energy.zeros_like(), A::zeros([columns])?);
        for k in 0..rows {
            let left = concat(&[&previous.slice(s![..1])?, &previous.slice(s![..-1])?], 0)?;
            let right = concat(&[&previous.slice(s![1..])?, &previous.slice(s![-1..])?], 0)?;
            costs.assign(s![k], energy.slice(s![k])? + left.minimum(&previous)?.minimum(&right)?)?;
            previous = costs.slice(s![k])?;
        }
        Ok(vec![costs])
    }))
}

/// Kepler's equation for many orbits, by Newton's method on those that have not yet converged.
pub fn kepler([n, iterations, _]: Sizes) -> Result<Run<f64>> {
    let (mean, eccentricity) = (field64(&[n], 1, 0.1, 6.0)?, field64(&[n], 2, 0.0, 0.9)?);
    Ok(Box::new(move || {
        // From this start the method converges for every ellipse.
        let mut anomaly = mean.full_like(std::f64::consts::PI);
        for _ in 0..iterations {
            let residual = &anomaly - &eccentricity * anomaly.sin() - &mean;
            let active = residual.abs().gt(1e-12)?;
            anomaly = active.select(&anomaly - residual / (1.0 - &eccentricity * anomaly.cos()), &anomaly)?;
        }
        let radius = 1.0 - &eccentricity * anomaly.cos();
        Ok(vec![anomaly, radius])
    }))
}
