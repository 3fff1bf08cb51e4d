//! Stencils on grids.

use fusor::prelude::*;

use super::inputs::field;
use super::{A, Run, Sizes};

pub fn jacobi_2d([n, steps, _]: Sizes) -> Result<Run> {
    fn average(a: &A) -> Result<A> {
        Ok(0.2
            * (a.slice(s![1..-1, 1..-1])?
                + a.slice(s![1..-1, ..-2])?
                + a.slice(s![1..-1, 2..])?
                + a.slice(s![2.., 1..-1])?
                + a.slice(s![..-2, 1..-1])?))
    }
    let (a, b) = (field(&[n, n], 1, 0.0, 1.0)?, field(&[n, n], 2, 0.0, 1.0)?);
    Ok(Box::new(move || {
        let (mut a, mut b) = (a.clone(), b.clone());
        for _ in 0..steps {
            b.assign(s![1..-1, 1..-1], average(&a)?)?;
            a.assign(s![1..-1, 1..-1], average(&b)?)?;
        }
        Ok(vec![a])
    }))
}

/// Maxwell's equations on a Yee grid, driven along the first row.
pub fn fdtd_2d([n, steps, _]: Sizes) -> Result<Run> {
    let (ex, ey, hz) =
        (field(&[n, n], 1, 0.0, 1.0)?, field(&[n, n], 2, 0.0, 1.0)?, field(&[n, n], 3, 0.0, 1.0)?);
    let source = field(&[steps], 4, 0.0, 1.0)?;
    Ok(Box::new(move || {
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
    }))
}

/// Heat in a cube with a hot face, a cold face and four insulated ones.
pub fn heat_3d([n, steps, _]: Sizes) -> Result<Run> {
    let u = field(&[n, n, n], 1, -1.0, 2.0)?;
    Ok(Box::new(move || {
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
    }))
}
