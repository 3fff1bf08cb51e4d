//! Forecasts of demand, and routes from depots.

use fusor::prelude::*;
use fusor::{iterate, scan};

use super::Sizes;
use super::forms::{Runs, with_clones};
use super::inputs::{field, field64, noise, stored};

/// Holt and Winters's smoothing of each product's monthly sales: the next forecast, and the past ones' error.
pub fn holt_winters([months, products, _]: Sizes) -> Result<Runs<f64>> {
    const YEAR: usize = 12;
    const ALPHA: f64 = 0.3;
    const BETA: f64 = 0.05;
    const GAMMA: f64 = 0.2;
    let sales = field64(&[months, products], 1, 8.0, 4.0)?;
    let plain = with_clones!([sales], move || {
        let mut level = sales.slice(s![..YEAR])?.mean(0)?;
        let mut seasons = sales.slice(s![..YEAR])? / &level;
        let (mut trend, mut squared) = (level.zeros_like(), level.zeros_like());
        for t in YEAR..months {
            let (sold, season) = (sales.slice(s![t])?, seasons.slice(s![t % YEAR])?);
            let expected = &level + &trend;
            squared += (&sold - &expected * &season).square();
            let next = ALPHA * &sold / &season + (1.0 - ALPHA) * expected;
            trend = BETA * (&next - level) + (1.0 - BETA) * trend;
            seasons.assign(s![t % YEAR], GAMMA * sold / &next + (1.0 - GAMMA) * season)?;
            level = next;
        }
        let forecast = (level + trend) * seasons.slice(s![months % YEAR])?;
        Ok(vec![forecast, (squared / (months - YEAR) as f64).sqrt()])
    });
    let compiled = move || {
        let level = sales.slice(s![..YEAR])?.mean(0)?;
        let seasons = sales.slice(s![..YEAR])? / &level;
        let start = (level.clone(), level.zeros_like(), level.zeros_like(), seasons);
        let rows = (sales.slice(s![YEAR..])?, Array::arange(YEAR as u32, months as u32, 1)?);
        let (end, ()) = scan(&start, &rows, |(level, mut trend, mut squared, mut seasons), (sold, t)| {
            let month = t % YEAR as u32;
            let season = seasons.take(&month, 0)?;
            let expected = &level + &trend;
            squared += (&sold - &expected * &season).square();
            let next = ALPHA * &sold / &season + (1.0 - ALPHA) * expected;
            trend = BETA * (&next - level) + (1.0 - BETA) * trend;
            seasons.put(&month, GAMMA * sold / &next + (1.0 - GAMMA) * season, 0)?;
            Ok(((next, trend, squared, seasons), ()))
        })?;
        let (level, trend, squared, seasons) = end;
        let forecast = (level + trend) * seasons.slice(s![months % YEAR])?;
        Ok(vec![forecast, (squared / (months - YEAR) as f64).sqrt()])
    };
    Ok(Runs::new(plain, compiled))
}

/// The distance to the nearest depot, by Bellman and Ford's rounds over each town's eight roads.
pub fn shortest_paths([towns, rounds, _]: Sizes) -> Result<Runs> {
    const ROADS: usize = 8;
    const TOWNS_PER_DEPOT: usize = 1000;
    // Finite, so that a town out of reach leaves the checksum a number.
    const OUT_OF_REACH: f32 = 100.0;
    let ends = (0..towns * ROADS).map(|i| (f64::from(noise(i, 1)) * towns as f64) as i32);
    let (ends, lengths) = (stored(ends.collect(), &[towns * ROADS])?, field(&[towns, ROADS], 2, 0.1, 5.0)?);
    let start = (0..towns).map(|i| if i % TOWNS_PER_DEPOT == 0 { 0.0 } else { OUT_OF_REACH });
    let start = stored(start.collect(), &[towns])?;
    let plain = with_clones!([ends, lengths, start], move || {
        let mut distance = start.clone();
        for _ in 0..rounds {
            let through = distance.take(&ends, 0)?.reshape([towns, ROADS])? + &lengths;
            distance = distance.minimum(through.min(1)?)?;
        }
        Ok(vec![distance])
    });
    let compiled = move || {
        let distance = iterate(rounds, &start, |distance, _| {
            let through = distance.take(&ends, 0)?.reshape([towns, ROADS])? + &lengths;
            distance.minimum(through.min(1)?)
        })?;
        Ok(vec![distance])
    };
    Ok(Runs::new(plain, compiled))
}
