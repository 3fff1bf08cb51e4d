//! Signals, tables and linear algebra.

use fusor::linalg::Triangle;
use fusor::prelude::*;
use fusor::sparse::Csr;
use fusor::{fft, linalg};

use crate::data::{A, Data, Run, Size, stored};

/// A log-mel spectrogram with Whisper's sizes.
pub fn stft(size: Size, data: &mut Data) -> Result<Run> {
    let (clips, samples) = size.pick((2, 8000), (16, 480_000), (128, 480_000));
    let (audio, mel) = (data.floats(&[clips, samples], 0.0, 1.0)?, data.floats(&[201, 80], 0.01, 0.01)?);
    let hann = stored(0.5 - 0.5 * (A::arange(0.0, 400.0, 1.0)? * (std::f32::consts::TAU / 400.0)).cos())?;
    Ok(Box::new(move || {
        let frames = audio.sliding_window_view(400, 1)?.slice(s![.., ..;160])?;
        let power = fft::rfft(&(frames * &hann), -1)?.abs().square();
        Ok(vec![power.matmul(&mel)?.maximum(1e-10)?.log10().into()])
    }))
}

/// The mean for each key, then a rolling mean of each row's distance from its key's mean.
pub fn group_by(size: Size, data: &mut Data) -> Result<Run> {
    let (rows, groups) = size.pick((5000, 50), (4_000_000, 10_000), (32_000_000, 100_000));
    let (keys, values) = (data.below(&[rows], groups)?, data.floats(&[rows], 1.0, 1.0)?);
    Ok(Box::new(move || {
        let means = keys.bincount_weighted(groups, &values)? / keys.bincount(groups)?.cast::<f32>()?;
        let rolling = (&values - means.take(&keys, 0)?).sliding_window_view(50, 0)?.mean(-1)?;
        Ok(vec![means.into(), rolling.into()])
    }))
}

pub fn solve(size: Size, data: &mut Data) -> Result<Run> {
    let n = size.pick(96, 2048, 2048);
    let (a, b) = (stored(data.weights(&[n, n], n)? + 2.0 * A::eye(n)?)?, data.floats(&[n], 0.0, 1.0)?);
    Ok(Box::new(move || Ok(vec![linalg::solve(&a, &b)?.into()])))
}

pub fn inv3x3(size: Size, data: &mut Data) -> Result<Run> {
    let count = size.pick(1000, 300_000, 1_000_000);
    let a = stored(data.floats(&[count, 3, 3], 0.0, 0.5)? + 2.0 * A::eye(3)?)?;
    Ok(Box::new(move || Ok(vec![linalg::inv(&a)?.into()])))
}

/// The variances of the leading components, and each row's distance from the mean within them.
pub fn pca(size: Size, data: &mut Data) -> Result<Run> {
    let (rows, columns) = size.pick((500, 48), (20_000, 512), (200_000, 512));
    let fading = (A::arange(0.0, columns as f32, 1.0)? * 0.2 + 1.0).recip();
    let table = stored(data.floats(&[rows, columns], 1.0, 1.0)? * fading)?;
    Ok(Box::new(move || {
        let centred = &table - table.mean(0)?;
        let found = linalg::eigh(&(centred.t().matmul(&centred)? / (rows - 1) as f32))?;
        let scores = centred.matmul(&found.eigenvectors.slice(s![.., -16..])?)?;
        Ok(vec![found.eigenvalues.slice(s![-16..])?.into(), linalg::norm(&scores, 1)?.into()])
    }))
}

/// Tracks many targets, each with a place and a speed in three dimensions, from noisy places.
pub fn kalman(size: Size, data: &mut Data) -> Result<Run> {
    let (steps, targets) = size.pick((3, 100), (20, 10_000), (20, 100_000));
    let (seen, noise) =
        (data.floats(&[steps, targets, 3, 1], 0.0, 1.0)?, data.floats(&[targets, 1, 1], 0.5, 0.2)?);
    let motion = stored(A::eye(6)? + 0.1 * A::eye(6)?.roll(3, 1)?.triu(0)?)?;
    Ok(Box::new(move || {
        let (mut x, mut p) = (A::zeros([targets, 6, 1])?, A::eye(6)?.broadcast_to([targets, 6, 6])?);
        for step in 0..steps {
            x = motion.matmul(&x)?;
            p = motion.matmul(&p)?.matmul(&motion.t())? + 0.01 * A::eye(6)?;
            let spread = p.slice(s![.., ..3, ..3])? + &noise * A::eye(3)?;
            let gain = p.slice(s![.., .., ..3])?.matmul(&linalg::inv(&spread)?)?;
            x = &x + gain.matmul(&(seen.slice(s![step])? - x.slice(s![.., ..3])?))?;
            p = &p - gain.matmul(&p.slice(s![.., ..3])?)?;
        }
        Ok(vec![x.into(), p.into()])
    }))
}

/// A Gaussian process's mean and variance at new points.
pub fn gaussian_process(size: Size, data: &mut Data) -> Result<Run> {
    let (known, asked) = size.pick((100, 30), (2048, 512), (8192, 2048));
    let (x, y) = (data.floats(&[known, 4], 0.0, 2.0)?, data.floats(&[known, 1], 0.0, 1.0)?);
    let new = data.floats(&[asked, 4], 0.0, 2.0)?;
    Ok(Box::new(move || {
        let alike = |b: &A| -> Result<A> { Ok((-(x.reshape([known, 1, 4])? - b).square().sum(-1)?).exp()) };
        let lower = linalg::cholesky(&(alike(&x)? + 0.1 * A::eye(known)?))?;
        let v = linalg::solve_triangular(&lower, &alike(&new)?, Triangle::Lower)?;
        let mean = v.t().matmul(&linalg::solve_triangular(&lower, &y, Triangle::Lower)?)?;
        Ok(vec![mean.into(), (1.0 - v.square().sum(0)?).into()])
    }))
}

/// A hundred steps of conjugate gradients on a periodic mesh's sparse matrix.
pub fn poisson_cg(size: Size, data: &mut Data) -> Result<Run> {
    let side = size.pick(20, 500, 2000);
    let n = side * side;
    let nodes = Array::<u32>::arange(0, n as u32, 1)?.reshape([side, side])?;
    let near = [nodes.clone(), nodes.roll(1, 0)?, nodes.roll(-1, 0)?, nodes.roll(1, 1)?, nodes.roll(-1, 1)?];
    let (rows, columns) = (nodes.reshape([n, 1])?.broadcast_to([n, 5])?, stack(&near, 2)?);
    let values = A::from_vec(vec![4.01, -1.0, -1.0, -1.0, -1.0], [5])?.broadcast_to([n, 5])?;
    let a =
        Csr::from_triplets([n, n], &rows.reshape([-1])?, &columns.reshape([-1])?, &values.reshape([-1])?)?;
    let b = data.floats(&[n], 0.0, 1.0)?;
    Ok(Box::new(move || {
        let (mut x, mut r, mut p, mut old) = (A::zeros([n])?, b.clone(), b.clone(), linalg::dot(&b, &b)?);
        for _ in 0..size.pick(10, 100, 100) {
            let q = a.matmul(&p)?;
            let step = &old / linalg::dot(&p, &q)?;
            (x, r) = (x + &step * &p, r - step * q);
            let new = linalg::dot(&r, &r)?;
            (p, old) = (&r + &new / old * p, new);
        }
        Ok(vec![x.into()])
    }))
}
