//! Graphs and sparse matrices.

use fusor::prelude::*;
use fusor::{OutOfRange, iterate};

use super::Sizes;
use super::forms::{Runs, with_clones};
use super::inputs::{field, noise, stored};

/// Conjugate gradients on a graph Laplacian with 1 to 17 entries in a row, sorted by row.
pub fn sparse_cg([n, iterations, _]: Sizes) -> Result<Runs> {
    const OFFSETS: [usize; 8] = [1, 2, 7, 61, 509, 4099, 32771, 131101];
    let (mut rows, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for i in 0..n {
        let mut diagonal = 0.05f32;
        for (k, offset) in OFFSETS.iter().enumerate() {
            let (ahead, behind) = ((i + offset) % n, (i + n - offset % n) % n);
            for (j, edge) in [(ahead, noise(8 * i + k, 1)), (behind, noise(8 * behind + k, 1))] {
                if edge < 0.6 {
                    columns.push(j as i32);
                    values.push(-(0.5 + edge));
                    diagonal += 0.5 + edge;
                }
            }
        }
        columns.push(i as i32);
        values.push(diagonal);
        rows.resize(columns.len(), i as i32);
    }
    let entries = [rows.len()];
    let (rows, columns, values) =
        (stored(rows, &entries)?, stored(columns, &entries)?, stored(values, &entries)?);
    let b = field(&[n], 2, -0.5, 1.0)?;
    let plain = with_clones!([rows, columns, values, b], move || {
        let (mut x, mut r, mut p) = (b.zeros_like(), b.clone(), b.clone());
        let mut squared = r.square().sum(..)?;
        for _ in 0..iterations {
            // The `_with` forms, since the guide says that the others wait for the device.
            let mut q = p.zeros_like();
            q.scatter_add_with(
                &rows,
                &values * p.take_with(&columns, 0, OutOfRange::Clip)?,
                0,
                OutOfRange::Clip,
            )?;
            let alpha = &squared / (&p * &q).sum(..)?;
            x += &alpha * &p;
            r -= alpha * q;
            let next = r.square().sum(..)?;
            p = &r + &next / squared * p;
            squared = next;
        }
        Ok(vec![x])
    });
    let compiled = move || {
        let start = (b.zeros_like(), b.clone(), b.clone(), b.square().sum(..)?);
        let (x, ..) = iterate(iterations, &start, |(mut x, mut r, p, squared), _| {
            let mut q = p.zeros_like();
            q.scatter_add_with(
                &rows,
                &values * p.take_with(&columns, 0, OutOfRange::Clip)?,
                0,
                OutOfRange::Clip,
            )?;
            let alpha = &squared / (&p * &q).sum(..)?;
            x += &alpha * &p;
            r -= alpha * q;
            let next = r.square().sum(..)?;
            let p = &r + &next / squared * p;
            Ok((x, r, p, next))
        })?;
        Ok(vec![x])
    };
    Ok(Runs::new(plain, compiled))
}

/// PageRank over an unsorted list of links that favour a few pages. The ranks' mean is 1.
pub fn pagerank([n, links, iterations]: Sizes) -> Result<Runs<f64>> {
    const DAMPING: f64 = 0.85;
    let page = |share: f64| (share * n as f64) as i32;
    let sources: Vec<i32> = (0..links).map(|i| page(noise(i, 1).into())).collect();
    let targets = (0..links).map(|i| f64::from(noise(i, 2))).map(|share| page(share * share)).collect();
    let mut degree = vec![0.0_f64; n];
    for &source in &sources {
        degree[source as usize] += 1.0;
    }
    let (sources, targets, degree) =
        (stored(sources, &[links])?, stored(targets, &[links])?, stored(degree, &[n])?);
    let plain = with_clones!([sources, targets, degree], move || {
        let mut rank = degree.ones_like();
        for _ in 0..iterations {
            let dangling = degree.eq(0.0)?;
            let share = &rank / dangling.select(1.0, &degree)?;
            let mut incoming = rank.zeros_like();
            incoming.scatter_add(&targets, share.take(&sources, 0)?, 0)?;
            let stranded = dangling.select(&rank, 0.0)?.mean(..)?;
            rank = 1.0 - DAMPING + DAMPING * (incoming + stranded);
        }
        Ok(vec![rank])
    });
    let compiled = move || {
        let rank = iterate(iterations, &degree.ones_like(), |rank, _| {
            let dangling = degree.eq(0.0)?;
            let share = &rank / dangling.select(1.0, &degree)?;
            let mut incoming = rank.zeros_like();
            incoming.scatter_add(&targets, share.take(&sources, 0)?, 0)?;
            let stranded = dangling.select(&rank, 0.0)?.mean(..)?;
            Ok(1.0 - DAMPING + DAMPING * (incoming + stranded))
        })?;
        Ok(vec![rank])
    };
    Ok(Runs::new(plain, compiled))
}
