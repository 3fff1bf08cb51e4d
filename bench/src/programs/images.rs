//! Making images, and measuring them.

use fusor::prelude::*;
use fusor::{iterate, jit, scan};

use super::forms::{Runs, with_clones};
use super::inputs::{field, noise, stored};
use super::{A, Sizes};

/// Harris's corners in each frame: blur, Sobel's gradients, a windowed tensor, and the response's peaks.
pub fn harris_corners([frames, n, _]: Sizes) -> Result<Runs> {
    fn smooth_down(a: &A) -> Result<A> {
        Ok(0.25 * (a.slice(s![.., ..-2])? + 2.0 * a.slice(s![.., 1..-1])? + a.slice(s![.., 2..])?))
    }
    fn smooth_across(a: &A) -> Result<A> {
        Ok(0.25
            * (a.slice(s![.., .., ..-2])? + 2.0 * a.slice(s![.., .., 1..-1])? + a.slice(s![.., .., 2..])?))
    }
    fn blur(a: &A) -> Result<A> {
        smooth_across(&smooth_down(a)?)
    }
    let film = field(&[frames, n, n], 1, 0.0, 255.0)?;
    let plain = with_clones!([film], move || {
        let soft = blur(&film)?;
        let gx = smooth_down(&(soft.slice(s![.., .., 2..])? - soft.slice(s![.., .., ..-2])?))?;
        let gy = smooth_across(&(soft.slice(s![.., 2..])? - soft.slice(s![.., ..-2])?))?;
        let (xx, yy, xy) = (blur(&gx.square())?, blur(&gy.square())?, blur(&(&gx * &gy))?);
        let response = &xx * &yy - xy.square() - 0.04 * (&xx + &yy).square();
        let centre = response.slice(s![.., 1..-1, 1..-1])?;
        let vertical = response.slice(s![.., ..-2, 1..-1])?.maximum(response.slice(s![.., 2.., 1..-1])?)?;
        let horizontal =
            response.slice(s![.., 1..-1, ..-2])?.maximum(response.slice(s![.., 1..-1, 2..])?)?;
        let is_corner =
            centre.gt(vertical.maximum(horizontal)?)? & centre.gt(0.01 * response.max(Keep([1, 2]))?)?;
        Ok(vec![is_corner.select(&centre, 0.0)?])
    });
    let compiled = move || {
        let mut corners = jit(|film: &A| {
            let soft = blur(film)?;
            let gx = smooth_down(&(soft.slice(s![.., .., 2..])? - soft.slice(s![.., .., ..-2])?))?;
            let gy = smooth_across(&(soft.slice(s![.., 2..])? - soft.slice(s![.., ..-2])?))?;
            let (xx, yy, xy) = (blur(&gx.square())?, blur(&gy.square())?, blur(&(&gx * &gy))?);
            let response = &xx * &yy - xy.square() - 0.04 * (&xx + &yy).square();
            let centre = response.slice(s![.., 1..-1, 1..-1])?;
            let vertical =
                response.slice(s![.., ..-2, 1..-1])?.maximum(response.slice(s![.., 2.., 1..-1])?)?;
            let horizontal =
                response.slice(s![.., 1..-1, ..-2])?.maximum(response.slice(s![.., 1..-1, 2..])?)?;
            let is_corner =
                centre.gt(vertical.maximum(horizontal)?)? & centre.gt(0.01 * response.max(Keep([1, 2]))?)?;
            Ok(vec![is_corner.select(&centre, 0.0)?])
        });
        corners(&film)
    };
    Ok(Runs::new(plain, compiled))
}

/// The depth map of a ball in a ring over a floor. Each ray marches until it lands or leaves the scene.
pub fn sphere_tracing([n, steps, _]: Sizes) -> Result<Runs> {
    const NEAR: f32 = 1e-3;
    const FAR: f32 = 12.0;
    fn clearance(x: &A, y: &A, z: &A) -> Result<A> {
        let ball = (x * x + y * y + z * z).sqrt() - 0.8;
        let ring = (((x * x + z * z).sqrt() - 1.5).square() + (y + 0.5).square()).sqrt() - 0.3;
        ball.minimum(ring)?.minimum(y + 1.0)
    }
    let ramp = || (0..n).map(|i| (i as f32 + 0.5) / n as f32 - 0.5).collect();
    let (u, v): (A, A) = (stored(ramp(), &[1, n])?, stored(ramp(), &[n, 1])?);
    let plain = with_clones!([u, v], move || {
        let dz = (&u * &u + &v * &v + 1.0).sqrt().recip();
        let (dx, dy) = (&u * &dz, &v * &dz);
        let mut depth = A::zeros([n, n])?;
        for _ in 0..steps {
            let gap = clearance(&(&depth * &dx), &(&depth * &dy), &(&depth * &dz - 4.0))?;
            let marching = gap.gt(NEAR)? & depth.lt(FAR)?;
            depth = marching.select(&depth + gap, &depth)?;
        }
        Ok(vec![depth.minimum(FAR)?])
    });
    let compiled = move || {
        let dz = (&u * &u + &v * &v + 1.0).sqrt().recip();
        let (dx, dy) = (&u * &dz, &v * &dz);
        let depth = iterate(steps, &A::zeros([n, n])?, |depth, _| {
            let gap = clearance(&(&depth * &dx), &(&depth * &dy), &(&depth * &dz - 4.0))?;
            let marching = gap.gt(NEAR)? & depth.lt(FAR)?;
            marching.select(&depth + gap, &depth)
        })?;
        Ok(vec![depth.minimum(FAR)?])
    };
    Ok(Runs::new(plain, compiled))
}

/// What each band of an image tells about a reference band, from their joint histogram.
pub fn mutual_information([bands, pixels, _]: Sizes) -> Result<Runs> {
    const BINS: usize = 32;
    fn bin(a: &A) -> Result<Array<i32>> {
        (a * BINS as f32).clip(0.0, (BINS - 1) as f32)?.cast::<i32>()
    }
    let reference = field(&[pixels], 1, 0.0, 1.0)?;
    let mixed = (0..bands * pixels).map(|i| 0.75 * noise(i % pixels, 1) + 0.25 * noise(i, 2));
    let image = stored(mixed.collect(), &[bands, pixels])?;
    let plain = with_clones!([reference, image], move || {
        let (rows, mut information) = (bin(&reference)? * BINS as i32, A::zeros([bands])?);
        for k in 0..bands {
            let counts = (&rows + bin(&image.slice(s![k])?)?).bincount(BINS * BINS)?;
            let joint = counts.cast::<f32>()?.reshape([BINS, BINS])? / pixels as f32;
            let independent = joint.sum(Keep(1))? * joint.sum(Keep(0))?;
            let ratio = joint.gt(0.0)?.select(&joint / independent.maximum(1e-20)?, 1.0)?;
            information.assign(s![k], (joint * ratio.ln()).sum(..)?)?;
        }
        Ok(vec![information])
    });
    let compiled = move || {
        let rows = bin(&reference)? * BINS as i32;
        let ((), information) = scan(&(), &image, |(), band| {
            let counts = (&rows + bin(&band)?).bincount(BINS * BINS)?;
            let joint = counts.cast::<f32>()?.reshape([BINS, BINS])? / pixels as f32;
            let independent = joint.sum(Keep(1))? * joint.sum(Keep(0))?;
            let ratio = joint.gt(0.0)?.select(&joint / independent.maximum(1e-20)?, 1.0)?;
            Ok(((), (joint * ratio.ln()).sum(..)?))
        })?;
        Ok(vec![information])
    };
    Ok(Runs::new(plain, compiled))
}
