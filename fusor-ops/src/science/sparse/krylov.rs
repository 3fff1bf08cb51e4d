//! Solving `A x = b` with nothing but products by `A`. Each method is one loop that tests on the device.

use fusor_core::{DType, Result, error};

use crate::check::invalid;
use crate::science::require;
use crate::tracing::Status;
use crate::transform::{LinearMap, LinearSystem, repeat};
use crate::{OutOfRange, Tensor};

type Operator<'a> = &'a dyn Fn(&Tensor) -> Result<Tensor>;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    ConjugateGradients,
    Bicgstab,
    /// It starts again after so many steps.
    Gmres(usize),
}

#[derive(Clone, Copy)]
pub struct Krylov {
    pub method: Method,
    /// It stops when the residual is within this share of the length of `b`, or within the `absolute` one.
    pub tolerance: f64,
    pub absolute: f64,
    /// The most iterations. By default, ten for each unknown.
    pub limit: Option<usize>,
}

/// A system on flat vectors, scaled so that `b` has length 1 and no square underflows.
struct Problem<'a> {
    product: Operator<'a>,
    precondition: Operator<'a>,
    b: Tensor,
    /// The squared residual to reach.
    goal: Tensor,
    limit: usize,
}

fn dot(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    (a.conj() * b).sum(&[0])?.reshape(&[])
}

fn squared(a: &Tensor) -> Result<Tensor> {
    dot(a, a).map(|own| own.real())
}

/// 0 where nothing is left to divide by.
fn ratio(above: &Tensor, below: &Tensor) -> Tensor {
    below.is_nonzero().select(above / below, 0.0)
}

impl Problem<'_> {
    /// Repeats `step` until it is done. The states start with the squared residual and the count of iterations.
    fn iterate<const N: usize>(
        &self,
        steps: usize,
        states: [Tensor; N],
        step: impl Fn(&Tensor, [Tensor; N]) -> Result<[Tensor; N]>,
    ) -> Result<[Tensor; N]> {
        let tested = |states: [Tensor; N]| {
            let goes_on = states[0].gt(&self.goal) & states[1].lt(self.limit as f64);
            Vec::from_iter(states.into_iter().chain([goes_on]))
        };
        let own = |all: Vec<Tensor>| std::array::from_fn(|at| all[at].clone());
        let body = |number: &Tensor, all, _| step(number, own(all)).map(tested);
        repeat(self.b.device(), (steps, Some(N)), &tested(states), &[], &body).map(own)
    }

    fn residual(&self, x: &Tensor) -> Result<Tensor> {
        Ok(&self.b - (self.product)(x)?)
    }

    /// Each method gives the squared residual as it has tracked that, the count, and the solution.
    fn conjugate_gradients(&self, x: Tensor, count: Tensor) -> Result<[Tensor; 3]> {
        let r = self.residual(&x)?;
        let p = (self.precondition)(&r)?;
        let start = [squared(&r)?, count, x, dot(&r, &p)?, r, p];
        let [left, count, x, ..] = self.iterate(self.limit, start, |_, [_, count, x, rho, r, p]| {
            let q = (self.product)(&p)?;
            let alpha = &rho / dot(&p, &q)?;
            let r = r - &alpha * q;
            let z = (self.precondition)(&r)?;
            let next = dot(&r, &z)?;
            Ok([squared(&r)?, count + 1.0, x + alpha * &p, next.clone(), r, z + next / rho * p])
        })?;
        Ok([left, count, x])
    }

    fn bicgstab(&self, x: Tensor, count: Tensor) -> Result<[Tensor; 3]> {
        let r = self.residual(&x)?;
        let start = [squared(&r)?, count, x, dot(&r, &r)?, r.clone(), r.clone(), r];
        let [left, count, x, ..] =
            self.iterate(self.limit, start, |_, [_, count, x, rho, r, p, shadow]| {
                let along = (self.precondition)(&p)?;
                let v = (self.product)(&along)?;
                let alpha = &rho / dot(&shadow, &v)?;
                let s = r - &alpha * &v;
                let across = (self.precondition)(&s)?;
                let t = (self.product)(&across)?;
                let omega = ratio(&dot(&t, &s)?, &dot(&t, &t)?);
                let r = s - &omega * t;
                let (left, next) = (squared(&r)?, dot(&shadow, &r)?);
                let p = &r + &next / rho * &alpha / &omega * (p - &omega * v);
                // Once the residual is at right angles to its shadow, the method can only start again.
                let is_broken =
                    !next.abs().gt(&left * left.by_width(f32::EPSILON, f64::EPSILON)) | !omega.is_nonzero();
                let rho = is_broken.select(left.cast(next.dtype()), next);
                let (p, shadow) = (is_broken.select(&r, p), is_broken.select(&r, shadow));
                Ok([left, count + 1.0, x + alpha * along + omega * across, rho, r, p, shadow])
            })?;
        Ok([left, count, x])
    }

    fn gmres(&self, x: Tensor, count: Tensor, restart: usize) -> Result<[Tensor; 3]> {
        let r = self.residual(&x)?;
        let [left, count, x, _] =
            self.iterate(self.limit, [squared(&r)?, count, x, r], |_, [left, count, x, r]| {
                let (count, change) = self.gmres_cycle(&r, left, count, restart)?;
                let x = x + (self.precondition)(&change)?;
                let r = self.residual(&x)?;
                Ok([squared(&r)?, count, x, r])
            })?;
        Ok([left, count, x])
    }

    /// The change that best removes `r` among the first `steps` products.
    ///
    /// `turns` is the product of the rotations that make Arnoldi's matrix a triangle, and `inverse` is that triangle's inverse.
    /// Rows and columns that a cycle has not reached are 0, so every step has the same shapes.
    fn gmres_cycle(&self, r: &Tensor, left: Tensor, count: Tensor, steps: usize) -> Result<(Tensor, Tensor)> {
        let (device, dtype, size) = (r.device(), r.dtype(), steps + 1);
        let (length, places) = (left.sqrt().cast(dtype), Tensor::iota(device, &[size]));
        device.check_new(dtype, &[size, r.len()])?;
        let basis = places.eq(0.0).expand_dims(1)?.select(ratio(r, &length), 0.0);
        let start = [left, count, basis, Tensor::eye(device, dtype, size)?, r.zeros(dtype, &[size, size])];
        let [_, count, basis, turns, inverse] =
            self.iterate(steps, start, |now, [_, count, basis, turns, inverse]| {
                let (next, clip) = (now + 1.0, Some(OutOfRange::Clip));
                let mut w = (self.product)(&(self.precondition)(&basis.take(now, 0, clip)?)?)?;
                let mut column = r.zeros(dtype, &[size]);
                // Gram and Schmidt's classical method is products of matrices, and done twice it loses nothing.
                for _ in 0..2 {
                    let shares = basis.matmul(&w.conj())?.conj();
                    (w, column) = (w - shares.matmul(&basis)?, column + shares);
                }
                let (below, column) = (squared(&w)?.sqrt().cast(dtype), turns.matmul(&column)?);
                let own = column.take(now, 0, clip)?;
                let pivot = (own.abs().square() + below.real().square()).sqrt().cast(dtype);
                let (cosine, sine) = (&own / &pivot, &below / &pivot);
                let (upper, lower) = (turns.take(now, 0, clip)?, turns.take(&next, 0, clip)?);
                let rotated = &cosine * &lower - &sine * &upper;
                let left = (rotated.stretch(0, 0, 1).reshape(&[])? * &length).abs().square();
                let turns = turns
                    .put(now, &(cosine.conj() * upper + sine * lower), 0, clip)?
                    .put(&next, &rotated, 0, clip)?;
                let solved = (places.eq(now).cast(dtype) - inverse.matmul(&column)?) / pivot;
                let basis = basis.put(&next, &ratio(&w, &below), 0, clip)?;
                Ok([left, count + 1.0, basis, turns, inverse.put(now, &solved, 1, clip)?])
            })?;
        Ok((count, inverse.matmul(&(turns.stretch(1, 0, 1).flatten() * length))?.matmul(&basis)?))
    }
}

impl Krylov {
    /// Checks the options, and records the closures.
    pub fn record(
        self,
        product: Operator<'_>,
        preconditioner: Option<Operator<'_>>,
        b: &Tensor,
    ) -> Result<LinearSystem> {
        for (name, value) in [("tolerance", self.tolerance), ("absolute", self.absolute)] {
            require(value >= 0.0, name, "0 or more", value)?;
        }
        require(self.method != Method::Gmres(0), "restart", "at least 1", 0)?;
        if !b.dtype().is_inexact() || b.dtype().size() < 4 {
            return Err(invalid(format_args!("it needs floats of 32 bits or more, not {}", b.dtype())));
        }
        let matrix = LinearMap::record(b, product, "the matrix's product")?;
        let rough =
            preconditioner.map(|own| LinearMap::record(b, own, "the preconditioner's result")).transpose()?;
        Ok(LinearSystem { matrix, rough, is_hermitian: self.method == Method::ConjugateGradients })
    }

    /// The solution, the iterations, and the residual as a share of the length of `b`.
    pub fn solve(self, system: LinearSystem, b: &Tensor, guess: Option<&Tensor>) -> Result<[Tensor; 3]> {
        let guess =
            guess.map_or_else(|| Ok(b.filled(0.0)), |guess| LinearMap::alike(b, guess, "the guess"))?;
        let found = system.solve(b, &guess, &|system, b, guess| self.run(system, b, guess))?;
        Ok(std::array::from_fn(|at| found[at].clone()))
    }

    fn run(self, system: &LinearSystem, b: &Tensor, guess: &Tensor) -> Result<Vec<Tensor>> {
        let flat = |map: &LinearMap, x: &Tensor| Ok(map.apply(&x.reshape(b.shape())?)?.flatten());
        let length = b.flatten().norm(&[0], 2.0)?.reshape(&[])?;
        let scaled = |x: &Tensor| ratio(&x.flatten(), &length.cast(b.dtype()));
        let problem = Problem {
            product: &|x| flat(&system.matrix, x),
            precondition: &|x| system.rough.as_ref().map_or_else(|| Ok(x.clone()), |rough| flat(rough, x)),
            b: scaled(b),
            goal: ratio(&length.constant(self.absolute), &length).maximum(self.tolerance).square(),
            limit: self.limit.unwrap_or(b.len().saturating_mul(10)).min(u32::MAX as usize),
        };
        let (start, none) = (scaled(guess), b.zeros(DType::U32, &[]));
        let [left, count, x] = match self.method {
            Method::ConjugateGradients => problem.conjugate_gradients(start, none)?,
            Method::Bicgstab => problem.bicgstab(start, none)?,
            Method::Gmres(restart) => problem.gmres(start, none, restart.min(b.len()).max(1))?,
        };
        let (limit, bits) =
            (problem.limit, left.stop_gradient().sqrt().cast(DType::F32).bitcast(DType::U32)?);
        Status::of(&!left.le(&problem.goal), &bits, move |bits| failure(f32::from_bits(bits as u32), limit))?
            .settle()?;
        let residual = squared(&problem.residual(&x)?)?.sqrt();
        Ok(vec![(x * length.cast(b.dtype())).reshape(b.shape())?, count, residual])
    }
}

fn failure(residual: f32, limit: usize) -> fusor_core::Error {
    let reason = match residual.is_nan() {
        true => "it broke down: the system is singular, is not finite, or is not of the kind that this method needs".into(),
        false => format!("it did not converge in {limit} iterations; the relative residual is {residual:.1e}"),
    };
    error::linalg(error::UNNAMED, reason)
}
