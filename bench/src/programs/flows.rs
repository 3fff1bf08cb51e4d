//! Fluids, whose steps have several stages.

use fusor::iterate;
use fusor::prelude::*;

use super::forms::{Runs, with_clones};
use super::inputs::{field, field64, stored};
use super::{A, D, Sizes};

/// Lattice Boltzmann flow past a cylinder: collide, bounce back, stream.
pub fn lbm_d2q9([ny, nx, steps]: Sizes) -> Result<Runs> {
    const CX: [i32; 9] = [0, 1, 0, -1, 0, 1, -1, -1, 1];
    const CY: [i32; 9] = [0, 0, 1, 0, -1, 1, 1, -1, -1];
    const W: [f32; 9] = [16.0, 4.0, 4.0, 4.0, 4.0, 1.0, 1.0, 1.0, 1.0];
    let column = |values: [f32; 9]| stored(values.to_vec(), &[9, 1, 1]);
    let (cx, cy, w) =
        (column(CX.map(|c| c as f32))?, column(CY.map(|c| c as f32))?, column(W.map(|w| w / 36.0))?);
    let opposite = stored(vec![0, 3, 4, 1, 2, 7, 8, 5, 6], &[9])?;
    let inside =
        |i: usize| (i / nx).abs_diff(ny / 2).pow(2) + (i % nx).abs_diff(nx / 4).pow(2) < (ny / 8).pow(2);
    let solid = stored((0..ny * nx).map(inside).collect(), &[ny, nx])?;
    let f = &w * (field(&[9, ny, nx], 1, 1.0, 0.01)? + 0.15 * &cx);
    f.eval()?;
    let plain = with_clones!([f, cx, cy, w, opposite, solid], move || {
        let mut f = f.clone();
        for _ in 0..steps {
            let rho = f.sum(0)?;
            let (ux, uy) = ((&f * &cx).sum(0)? / &rho, (&f * &cy).sum(0)? / &rho);
            let cu = 3.0 * (&cx * &ux + &cy * &uy);
            let equilibrium = &w * &rho * (1.0 + &cu + 0.5 * &cu * &cu - 1.5 * (&ux * &ux + &uy * &uy));
            let out = solid.select(f.take(&opposite, 0)?, &f - 1.25 * (&f - equilibrium))?;
            let moved: Vec<A> =
                (0..9).map(|i| out.slice(s![i])?.roll(CY[i], 0)?.roll(CX[i], 1)).collect::<Result<_>>()?;
            f = stack(&moved.iter().collect::<Vec<_>>(), 0)?;
        }
        Ok(vec![f])
    });
    let compiled = move || {
        let f = iterate(steps, &f, |f, _| {
            let rho = f.sum(0)?;
            let (ux, uy) = ((&f * &cx).sum(0)? / &rho, (&f * &cy).sum(0)? / &rho);
            let cu = 3.0 * (&cx * &ux + &cy * &uy);
            let equilibrium = &w * &rho * (1.0 + &cu + 0.5 * &cu * &cu - 1.5 * (&ux * &ux + &uy * &uy));
            let out = solid.select(f.take(&opposite, 0)?, &f - 1.25 * (&f - equilibrium))?;
            let moved: Vec<A> =
                (0..9).map(|i| out.slice(s![i])?.roll(CY[i], 0)?.roll(CX[i], 1)).collect::<Result<_>>()?;
            stack(&moved.iter().collect::<Vec<_>>(), 0)
        })?;
        Ok(vec![f])
    };
    Ok(Runs::new(plain, compiled))
}

/// A lid-driven cavity on a small grid, with Jacobi sweeps for the pressure inside each step.
///
/// The cell and the step are the units, so it is stable at any size.
pub fn cavity_flow([n, steps, sweeps]: Sizes) -> Result<Runs<f64>> {
    const VISCOSITY: f64 = 0.1;
    const LID: f64 = 0.1;
    /// The interior, and its neighbours to the east, west, north and south.
    fn star(a: &D) -> Result<[D; 5]> {
        Ok([
            a.slice(s![1..-1, 1..-1])?,
            a.slice(s![1..-1, 2..])?,
            a.slice(s![1..-1, ..-2])?,
            a.slice(s![2.., 1..-1])?,
            a.slice(s![..-2, 1..-1])?,
        ])
    }
    fn gradient(a: &D) -> Result<(D, D)> {
        let [_, east, west, north, south] = star(a)?;
        Ok((0.5 * (east - west), 0.5 * (north - south)))
    }
    fn moved(a: &D, u: &D, v: &D, push: &D) -> Result<D> {
        let [centre, east, west, north, south] = star(a)?;
        let carried =
            u.slice(s![1..-1, 1..-1])? * (&centre - &west) + v.slice(s![1..-1, 1..-1])? * (&centre - &south);
        Ok(&centre - carried - push + VISCOSITY * (east + west + north + south - 4.0 * &centre))
    }
    fn set_walls(a: &mut D, lid: f64) -> Result<()> {
        a.assign(s![0], 0.0)?;
        a.assign(s![.., 0], 0.0)?;
        a.assign(s![.., -1], 0.0)?;
        a.assign(s![-1], lid)
    }
    let (u, v) = (field64(&[n, n], 1, -0.01, 0.02)?, field64(&[n, n], 2, -0.01, 0.02)?);
    let plain = with_clones!([u, v], move || {
        let (mut u, mut v, mut p) = (u.clone(), v.clone(), u.zeros_like());
        for _ in 0..steps {
            let ((ux, uy), (vx, vy)) = (gradient(&u)?, gradient(&v)?);
            let source = &ux + &vy - &ux * &ux - 2.0 * uy * vx - &vy * &vy;
            for _ in 0..sweeps {
                let [_, east, west, north, south] = star(&p)?;
                p.assign(s![1..-1, 1..-1], 0.25 * (east + west + north + south - &source))?;
                p.assign(s![.., -1], p.slice(s![.., -2])?)?;
                p.assign(s![0], p.slice(s![1])?)?;
                p.assign(s![.., 0], p.slice(s![.., 1])?)?;
                p.assign(s![-1], 0.0)?;
            }
            let (px, py) = gradient(&p)?;
            let (next_u, next_v) = (moved(&u, &u, &v, &px)?, moved(&v, &u, &v, &py)?);
            u.assign(s![1..-1, 1..-1], next_u)?;
            v.assign(s![1..-1, 1..-1], next_v)?;
            set_walls(&mut u, LID)?;
            set_walls(&mut v, 0.0)?;
        }
        Ok(vec![u, v, p])
    });
    let compiled = move || {
        let start = (u.clone(), v.clone(), u.zeros_like());
        let (u, v, p) = iterate(steps, &start, |(mut u, mut v, p), _| {
            let ((ux, uy), (vx, vy)) = (gradient(&u)?, gradient(&v)?);
            let source = &ux + &vy - &ux * &ux - 2.0 * uy * vx - &vy * &vy;
            let p = iterate(sweeps, &p, |mut p, _| {
                let [_, east, west, north, south] = star(&p)?;
                p.assign(s![1..-1, 1..-1], 0.25 * (east + west + north + south - &source))?;
                p.assign(s![.., -1], p.slice(s![.., -2])?)?;
                p.assign(s![0], p.slice(s![1])?)?;
                p.assign(s![.., 0], p.slice(s![.., 1])?)?;
                p.assign(s![-1], 0.0)?;
                Ok(p)
            })?;
            let (px, py) = gradient(&p)?;
            let (next_u, next_v) = (moved(&u, &u, &v, &px)?, moved(&v, &u, &v, &py)?);
            u.assign(s![1..-1, 1..-1], next_u)?;
            v.assign(s![1..-1, 1..-1], next_v)?;
            set_walls(&mut u, LID)?;
            set_walls(&mut v, 0.0)?;
            Ok((u, v, p))
        })?;
        Ok(vec![u, v, p])
    };
    Ok(Runs::new(plain, compiled))
}

/// Waves in a tank with reflecting walls, by the two stages of Lax and Wendroff.
pub fn shallow_water([n, steps, _]: Sizes) -> Result<Runs<f64>> {
    const GRAVITY: f64 = 9.8;
    const DT: f64 = 0.02;
    /// The fluxes of the momenta along a direction and across it.
    fn fluxes(h: &D, along: &D, across: &D) -> (D, D) {
        (along * along / h + 0.5 * GRAVITY * h * h, along * across / h)
    }
    fn half_x(q: &D, flux: &D) -> Result<D> {
        Ok(0.5 * (q.slice(s![1.., 1..-1])? + q.slice(s![..-1, 1..-1])?)
            - 0.5 * DT * (flux.slice(s![1.., 1..-1])? - flux.slice(s![..-1, 1..-1])?))
    }
    fn half_y(q: &D, flux: &D) -> Result<D> {
        Ok(0.5 * (q.slice(s![1..-1, 1..])? + q.slice(s![1..-1, ..-1])?)
            - 0.5 * DT * (flux.slice(s![1..-1, 1..])? - flux.slice(s![1..-1, ..-1])?))
    }
    fn advance(q: &mut D, x: &D, y: &D) -> Result<()> {
        let outflow =
            x.slice(s![1..])? - x.slice(s![..-1])? + y.slice(s![.., 1..])? - y.slice(s![.., ..-1])?;
        q.assign(s![1..-1, 1..-1], q.slice(s![1..-1, 1..-1])? - DT * outflow)
    }
    fn reflect(q: &mut D, x_sign: f64, y_sign: f64) -> Result<()> {
        q.assign(s![0], x_sign * q.slice(s![1])?)?;
        q.assign(s![-1], x_sign * q.slice(s![-2])?)?;
        q.assign(s![.., 0], y_sign * q.slice(s![.., 1])?)?;
        q.assign(s![.., -1], y_sign * q.slice(s![.., -2])?)
    }
    let h = field64(&[n, n], 1, 1.0, 0.1)?;
    let plain = with_clones!([h], move || {
        let (mut h, mut u, mut v) = (h.clone(), h.zeros_like(), h.zeros_like());
        for _ in 0..steps {
            reflect(&mut h, 1.0, 1.0)?;
            reflect(&mut u, -1.0, 1.0)?;
            reflect(&mut v, 1.0, -1.0)?;
            let ((uu, uv), (vv, vu)) = (fluxes(&h, &u, &v), fluxes(&h, &v, &u));
            let (hx, ux, vx) = (half_x(&h, &u)?, half_x(&u, &uu)?, half_x(&v, &uv)?);
            let (hy, uy, vy) = (half_y(&h, &v)?, half_y(&u, &vu)?, half_y(&v, &vv)?);
            let ((uu, uv), (vv, vu)) = (fluxes(&hx, &ux, &vx), fluxes(&hy, &vy, &uy));
            advance(&mut h, &ux, &vy)?;
            advance(&mut u, &uu, &vu)?;
            advance(&mut v, &uv, &vv)?;
        }
        Ok(vec![h, u, v])
    });
    let compiled = move || {
        let start = (h.clone(), h.zeros_like(), h.zeros_like());
        let (h, u, v) = iterate(steps, &start, |(mut h, mut u, mut v), _| {
            reflect(&mut h, 1.0, 1.0)?;
            reflect(&mut u, -1.0, 1.0)?;
            reflect(&mut v, 1.0, -1.0)?;
            let ((uu, uv), (vv, vu)) = (fluxes(&h, &u, &v), fluxes(&h, &v, &u));
            let (hx, ux, vx) = (half_x(&h, &u)?, half_x(&u, &uu)?, half_x(&v, &uv)?);
            let (hy, uy, vy) = (half_y(&h, &v)?, half_y(&u, &vu)?, half_y(&v, &vv)?);
            let ((uu, uv), (vv, vu)) = (fluxes(&hx, &ux, &vx), fluxes(&hy, &vy, &uy));
            advance(&mut h, &ux, &vy)?;
            advance(&mut u, &uu, &vu)?;
            advance(&mut v, &uv, &vv)?;
            Ok((h, u, v))
        })?;
        Ok(vec![h, u, v])
    };
    Ok(Runs::new(plain, compiled))
}
