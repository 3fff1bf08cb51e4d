//! Statistics of samples, and searches among them.

use fusor::prelude::*;
use fusor::{jit, scan};

use super::forms::{Runs, with_clones};
use super::inputs::{field, field64, noise, stored};
use super::{A, D, Sizes};

/// Evens out the grey levels of each dark frame of a film, through the frame's histogram.
pub fn equalise_frames([frames, pixels, _]: Sizes) -> Result<Runs> {
    const LEVELS: usize = 256;
    let film = stored((0..frames * pixels).map(|i| noise(i, 1) * noise(i, 2)).collect(), &[frames, pixels])?;
    let plain = with_clones!([film], move || {
        let mut evened = film.zeros_like();
        for k in 0..frames {
            let levels = (film.slice(s![k])? * LEVELS as f32).cast::<i32>()?;
            let below = levels.bincount(LEVELS)?.cast::<f32>()?.cumsum(0)? / pixels as f32;
            evened.assign(s![k], below.take(&levels, 0)?)?;
        }
        Ok(vec![evened])
    });
    let compiled = move || {
        let ((), evened) = scan(&(), &film, |(), frame| {
            let levels = (frame * LEVELS as f32).cast::<i32>()?;
            // The length of a `bincount` depends on the levels, which have no values here.
            let mut counts = Array::<u32>::zeros([LEVELS])?;
            counts.scatter_add(&levels, 1, 0)?;
            let below = counts.cast::<f32>()?.cumsum(0)? / pixels as f32;
            Ok(((), below.take(&levels, 0)?))
        })?;
        Ok(vec![evened])
    };
    Ok(Runs::new(plain, compiled))
}

/// An Asian call's price at 16 volatilities, by Monte Carlo over the same draws.
pub fn asian_option([paths, steps, _]: Sizes) -> Result<Runs> {
    const SCENARIOS: usize = 16;
    const RATE: f32 = 0.03;
    let (radii, angles) = (field(&[steps, paths], 1, 0.0, 1.0)?, field(&[steps, paths], 2, 0.0, 1.0)?);
    let volatility = field(&[SCENARIOS, 1], 3, 0.1, 0.4)?;
    let dt = 1.0 / steps as f32;
    let plain = with_clones!([radii, angles, volatility], move || {
        let (mut log_spot, mut total) = (A::zeros([SCENARIOS, paths])?, A::zeros([SCENARIOS, paths])?);
        for t in 0..steps {
            let radius = (-2.0 * (1.0 - radii.slice(s![t])?).ln()).sqrt();
            let normal = radius * (std::f32::consts::TAU * angles.slice(s![t])?).cos();
            log_spot += (RATE - 0.5 * &volatility * &volatility) * dt + &volatility * dt.sqrt() * normal;
            total += log_spot.exp();
        }
        let payoff = (total / steps as f32 - 1.0).maximum(0.0)?;
        Ok(vec![(-RATE).exp() * payoff.mean(1)?])
    });
    let compiled = move || {
        let start = (A::zeros([SCENARIOS, paths])?, A::zeros([SCENARIOS, paths])?);
        let draws = (radii.clone(), angles.clone());
        let ((_, total), ()) = scan(&start, &draws, |(mut log_spot, mut total), (radii, angles)| {
            let radius = (-2.0 * (1.0 - radii).ln()).sqrt();
            let normal = radius * (std::f32::consts::TAU * angles).cos();
            log_spot += (RATE - 0.5 * &volatility * &volatility) * dt + &volatility * dt.sqrt() * normal;
            total += log_spot.exp();
            Ok(((log_spot, total), ()))
        })?;
        let payoff = (total / steps as f32 - 1.0).maximum(0.0)?;
        Ok(vec![(-RATE).exp() * payoff.mean(1)?])
    };
    Ok(Runs::new(plain, compiled))
}

/// The distance from each query to the nearest key, a block of queries at a time to bound the memory.
pub fn blocked_search([queries, keys, block]: Sizes) -> Result<Runs> {
    const WIDTH: usize = 32;
    let (points, keys) = (field(&[queries, WIDTH], 1, -1.0, 2.0)?, field(&[keys, WIDTH], 2, -1.0, 2.0)?);
    let plain = with_clones!([points, keys], move || {
        let norms = keys.square().sum(1)?;
        let mut nearest = Vec::new();
        for start in (0..queries).step_by(block) {
            let part = points.slice(s![start..start + block])?;
            let squared = part.square().sum(Keep(1))? - 2.0 * part.matmul(&keys.t())? + &norms;
            nearest.push(squared.min(1)?.sqrt());
        }
        Ok(vec![concat(&nearest.iter().collect::<Vec<_>>(), 0)?])
    });
    let compiled = move || {
        let norms = keys.square().sum(1)?;
        let blocks = points.reshape([queries / block, block, WIDTH])?;
        let ((), nearest) = scan(&(), &blocks, |(), part| {
            let squared = part.square().sum(Keep(1))? - 2.0 * part.matmul(&keys.t())? + &norms;
            Ok(((), squared.min(1)?.sqrt()))
        })?;
        Ok(vec![nearest.reshape([queries])?])
    };
    Ok(Runs::new(plain, compiled))
}

/// How many deviations each reading is from the mean of the window that ends with it.
pub fn rolling_score([sensors, readings, window]: Sizes) -> Result<Runs<f64>> {
    let rolling_mean = move |a: &D| a.sliding_window_view(window, 1)?.mean(-1);
    let series = field64(&[sensors, readings], 1, -1.0, 3.0)?;
    let plain = with_clones!([series], move || {
        let mean = rolling_mean(&series)?;
        let variance = rolling_mean(&series.square())? - mean.square();
        Ok(vec![(series.slice(s![.., window - 1..])? - mean) / variance.sqrt()])
    });
    let compiled = move || {
        let mut score = jit(|series: &D| {
            let mean = rolling_mean(series)?;
            let variance = rolling_mean(&series.square())? - mean.square();
            Ok(vec![(series.slice(s![.., window - 1..])? - mean) / variance.sqrt()])
        });
        score(&series)
    };
    Ok(Runs::new(plain, compiled))
}
