//! Stencils on grids.

use fusor::prelude::*;
use fusor::{iterate, scan};

use super::forms::{Runs, with_clones};
use super::inputs::field;
use super::{A, Sizes};

pub fn jacobi_2d([n, steps, _]: Sizes) -> Result<Runs> {
    fn average(a: &A) -> Result<A> {
        Ok(0.2
            * (a.slice(s![1..-1, 1..-1])?
                + a.slice(s![1..-1, ..-2])?
                + a.slice(s![1..-1, 2..])?
                + a.slice(s![2.., 1..-1])?
                + a.slice(s![..-2, 1..-1])?))
    }
    let (a, b) = (field(&[n, n], 1, 0.0, 1.0)?, field(&[n, n], 2, 0.0, 1.0)?);
    let plain = with_clones!([a, b], move || {
        let (mut a, mut b) = (a.clone(), b.clone());
        for _ in 0..steps {
            b.assign(s![1..-1, 1..-1], average(&a)?)?;
            a.assign(s![1..-1, 1..-1], average(&b)?)?;
        }
        Ok(vec![a])
    });
    let compiled = move || {
        let (a, _) = iterate(steps, &(a.clone(), b.clone()), |(mut a, mut b), _| {
            b.assign(s![1..-1, 1..-1], average(&a)?)?;
            a.assign(s![1..-1, 1..-1], average(&b)?)?;
            Ok((a, b))
        })?;
        Ok(vec![a])
    };
    Ok(Runs::new(plain, compiled))
}

/// Maxwell's equations on a Yee grid, driven along the first row.
pub fn fdtd_2d([n, steps, _]: Sizes) -> Result<Runs> {
    let (ex, ey, hz) =
        (field(&[n, n], 1, 0.0, 1.0)?, field(&[n, n], 2, 0.0, 1.0)?, field(&[n, n], 3, 0.0, 1.0)?);
    let source = field(&[steps], 4, 0.0, 1.0)?;
    let plain = with_clones!([ex, ey, hz, source], move || {
        let (mut ex, mut ey, mut hz) = (ex.clone(), ey.clone(), hz.clone());
        for t in 0..steps {
            ey.assign(s![0], source.slice(s![t])?)?;
            ey.assign(s![1..], ey.slice(s![1..])? - 0.5 * (hz.slice(s![1..])? - hz.slice(s![..-1])?))?;
            ex.assign(
                s![.., 1..],
                ex.slice(s![.., 1..])? - 0.5 * (hz.slice(s![.., 1..])? - hz.slice(s![.., ..-1])?),
            )?;
            let curl = ex.slice(s![..-1, 1..])? - ex.slice(s![..-1, ..-1])? + ey.slice(s![1.., ..-1])?
                - ey.slice(s![..-1, ..-1])?;
            hz.assign(s![..-1, ..-1], hz.slice(s![..-1, ..-1])? - 0.7 * curl)?;
        }
        Ok(vec![ex, ey, hz])
    });
    let compiled = move || {
        let start = (ex.clone(), ey.clone(), hz.clone());
        let ((ex, ey, hz), ()) = scan(&start, &source, |(mut ex, mut ey, mut hz), drive| {
            ey.assign(s![0], drive)?;
            ey.assign(s![1..], ey.slice(s![1..])? - 0.5 * (hz.slice(s![1..])? - hz.slice(s![..-1])?))?;
            ex.assign(
                s![.., 1..],
                ex.slice(s![.., 1..])? - 0.5 * (hz.slice(s![.., 1..])? - hz.slice(s![.., ..-1])?),
            )?;
            let curl = ex.slice(s![..-1, 1..])? - ex.slice(s![..-1, ..-1])? + ey.slice(s![1.., ..-1])?
                - ey.slice(s![..-1, ..-1])?;
            hz.assign(s![..-1, ..-1], hz.slice(s![..-1, ..-1])? - 0.7 * curl)?;
            Ok(((ex, ey, hz), ()))
        })?;
        Ok(vec![ex, ey, hz])
    };
    Ok(Runs::new(plain, compiled))
}

/// Heat in a cube with a hot face, a cold face and four insulated ones.
pub fn heat_3d([n, steps, _]: Sizes) -> Result<Runs> {
    let u = field(&[n, n, n], 1, -1.0, 2.0)?;
    let plain = with_clones!([u], move || {
        let mut u = u.clone();
        for _ in 0..steps {
            let centre = u.slice(s![1..-1, 1..-1, 1..-1])?;
            let neighbours = u.slice(s![2.., 1..-1, 1..-1])?
                + u.slice(s![..-2, 1..-1, 1..-1])?
                + u.slice(s![1..-1, 2.., 1..-1])?
                + u.slice(s![1..-1, ..-2, 1..-1])?
                + u.slice(s![1..-1, 1..-1, 2..])?
                + u.slice(s![1..-1, 1..-1, ..-2])?;
            u.assign(s![1..-1, 1..-1, 1..-1], &centre + 0.125 * (neighbours - 6.0 * &centre))?;
            u.assign(s![0], 1.0)?;
            u.assign(s![-1], 0.0)?;
            u.assign(s![.., 0], u.slice(s![.., 1])?)?;
            u.assign(s![.., -1], u.slice(s![.., -2])?)?;
            u.assign(s![.., .., 0], u.slice(s![.., .., 1])?)?;
            u.assign(s![.., .., -1], u.slice(s![.., .., -2])?)?;
        }
        Ok(vec![u])
    });
    let compiled = move || {
        let u = iterate(steps, &u, |mut u, _| {
            let centre = u.slice(s![1..-1, 1..-1, 1..-1])?;
            let neighbours = u.slice(s![2.., 1..-1, 1..-1])?
                + u.slice(s![..-2, 1..-1, 1..-1])?
                + u.slice(s![1..-1, 2.., 1..-1])?
                + u.slice(s![1..-1, ..-2, 1..-1])?
                + u.slice(s![1..-1, 1..-1, 2..])?
                + u.slice(s![1..-1, 1..-1, ..-2])?;
            u.assign(s![1..-1, 1..-1, 1..-1], &centre + 0.125 * (neighbours - 6.0 * &centre))?;
            u.assign(s![0], 1.0)?;
            u.assign(s![-1], 0.0)?;
            u.assign(s![.., 0], u.slice(s![.., 1])?)?;
            u.assign(s![.., -1], u.slice(s![.., -2])?)?;
            u.assign(s![.., .., 0], u.slice(s![.., .., 1])?)?;
            u.assign(s![.., .., -1], u.slice(s![.., .., -2])?)?;
            Ok(u)
        })?;
        Ok(vec![u])
    };
    Ok(Runs::new(plain, compiled))
}
