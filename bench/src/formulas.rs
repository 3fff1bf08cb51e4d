//! The workloads, in plain fusor code.

use std::f32::consts::SQRT_2;

use fusor::prelude::*;

type A = Array<f32>;

pub fn chain(a: &A, b: &A, c: &A) -> A {
    a * b + 2.0 * c - (a - b).abs().sqrt() / (c + 1.0)
}

/// The prices of a call and of a put.
pub fn black_scholes(spot: &A, strike: &A, years: &A) -> [A; 2] {
    let (rate, vol) = (0.02_f32, 0.3_f32);
    let spread = vol * years.sqrt();
    let d1 = ((spot / strike).ln() + (rate + 0.5 * vol * vol) * years) / &spread;
    let n1: A = 0.5 + 0.5 * (&d1 / SQRT_2).erf();
    let n2: A = 0.5 + 0.5 * ((d1 - spread) / SQRT_2).erf();
    let present = strike * (-rate * years).exp();
    [spot * &n1 - &present * &n2, present * (1.0 - n2) - spot * (1.0 - n1)]
}

pub fn distance(a: &A, b: &A) -> Result<A> {
    Ok(((a - b) * (a - b)).sum(..)?.sqrt())
}

pub fn softmax(a: &A) -> Result<A> {
    let e = (a - a.max(Keep(1))?).exp();
    Ok(&e / e.sum(Keep(1))?)
}

pub fn layer_norm(a: &A, gain: &A, bias: &A) -> Result<A> {
    let centred = a - a.mean(Keep(1))?;
    Ok(&centred / ((&centred * &centred).mean(Keep(1))? + 1e-5).sqrt() * gain + bias)
}

fn neighbours(u: &A) -> Result<A> {
    Ok(u.roll(1, 0)? + u.roll(-1, 0)? + u.roll(1, 1)? + u.roll(-1, 1)?)
}

pub fn heat(u: &A) -> Result<A> {
    Ok(u + 0.2 * (neighbours(u)? - 4.0 * u))
}

/// The next solution, residual and direction of conjugate gradients.
pub fn cg_step(x: &A, r: &A, p: &A) -> Result<[A; 3]> {
    let q: A = 4.1 * p - neighbours(p)?;
    let rr = (r * r).sum(..)?;
    let alpha = &rr / (p * &q).sum(..)?;
    let r = r - &alpha * q;
    let direction = &r + (&r * &r).sum(..)? / rr * p;
    Ok([x + alpha * p, r, direction])
}

/// Each body's acceleration along the three axes.
pub fn nbody(x: &A, y: &A, z: &A, mass: &A) -> Result<[A; 3]> {
    let offsets = |v: &A| -> Result<A> { Ok(v.expand_dims(0)? - v.expand_dims(1)?) };
    let (dx, dy, dz) = (offsets(x)?, offsets(y)?, offsets(z)?);
    let r2 = &dx * &dx + &dy * &dy + &dz * &dz + 1e-3;
    let pull = mass.expand_dims(0)? / (&r2 * r2.sqrt());
    Ok([(dx * &pull).sum(1)?, (dy * &pull).sum(1)?, (dz * &pull).sum(1)?])
}

pub fn nearest_centre(points: &A, centres: &A) -> Result<Array<u32>> {
    let d = points.expand_dims(1)? - centres.expand_dims(0)?;
    (&d * &d).sum(2)?.argmin(1)
}

pub fn tiny(a: &A, b: &A) -> A {
    (a * 0.99 + b).tanh() - a * b
}
