//! The derivatives of factorisations and solvers, for real and complex matrices.
//!
//! A rule follows what its function really reads: `cholesky` reads one triangle, so the other's gradient is 0.

use fusor_core::Result;
use fusor_core::ir::FactorJob::{self, *};
use fusor_core::ir::{Op, TaskOp};

use super::reverse::add;
use super::{Step, Tangents, no_rule};
use crate::Tensor;
use crate::transform::program::apply;

/// Records further factorisations, whose errors name the user's call.
struct Jobs<'a> {
    call: &'static str,
    tolerance: &'a Tensor,
}

impl Jobs<'_> {
    fn run(&self, job: FactorJob, a: &Tensor, sides: Option<&Tensor>) -> Result<Vec<Tensor>> {
        let (batch, rows, columns) = a.matrices()?;
        let sides = sides.cloned().unwrap_or_else(|| a.zeros(a.dtype(), &a.shape_with(a.rank() - 1, &[0])));
        let results = job.results(a.dtype(), batch, [rows, columns, sides.matrices()?.2]);
        let op = Op::Task(TaskOp::Factor(job, self.call));
        let results = apply(a.device(), &op, &[a.clone(), sides, self.tolerance.clone()], &results)?;
        results[0].fail_at_outermost_call().map(|()| results)
    }

    fn first(&self, job: FactorJob, a: &Tensor, sides: Option<&Tensor>) -> Result<Tensor> {
        Ok(self.run(job, a, sides)?.remove(0))
    }

    /// `lower⁻¹ b`.
    fn divide_left(&self, lower: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.first(SolveTriangular { is_lower: true }, lower, Some(b))
    }

    /// `b upper⁻¹`.
    fn divide_right(&self, b: &Tensor, upper: &Tensor) -> Result<Tensor> {
        Ok(adjoint(&self.divide_left(&adjoint(upper), &adjoint(b))?))
    }
}

fn adjoint(a: &Tensor) -> Tensor {
    a.conj().swap_axes(a.rank() - 2, a.rank() - 1)
}

fn product(factors: &[&Tensor]) -> Result<Tensor> {
    factors[1..].iter().try_fold(factors[0].clone(), |so_far, next| so_far.matmul(next))
}

fn diagonal(a: &Tensor) -> Result<Tensor> {
    a.diagonal(0, &[a.rank() - 2, a.rank() - 1])
}

fn is_diagonal(a: &Tensor) -> Result<Tensor> {
    Ok(a.positions_along(a.rank() - 2)?.eq(a.positions_along(a.rank() - 1)?))
}

/// The first `rows` and `columns`, with zeros where there are fewer.
fn corner(a: &Tensor, rows: usize, columns: usize) -> Result<Tensor> {
    a.padded_slice(a.rank() - 2, 0, rows)?.padded_slice(a.rank() - 1, 0, columns)
}

/// The Hermitian matrix that a lower triangle stands for.
fn hermitian(a: &Tensor) -> Result<Tensor> {
    Ok(is_diagonal(a)?.select(a.real().cast(a.dtype()), a.tril(-1)? + adjoint(&a.tril(-1)?)))
}

/// `1 / (x[j] - x[i])` at `[i, j]`, and 0 on the diagonal.
fn inverse_gaps(x: &Tensor) -> Result<Tensor> {
    let gaps = x.expand_dims(x.rank() - 1)? - x.expand_dims(x.rank())?;
    let is_own = is_diagonal(&gaps)?;
    Ok(is_own.select(0.0, is_own.select(1.0, gaps).recip()))
}

/// What a solver reads of its matrix.
fn as_read(job: FactorJob, a: &Tensor) -> Result<Tensor> {
    match job {
        SolveTriangular { is_lower } => {
            if is_lower {
                a.tril(0)
            } else {
                a.triu(0)
            }
        }
        _ => Ok(a.clone()),
    }
}

pub(super) fn add_solver_cotangents(
    job: FactorJob,
    call: &'static str,
    Step { operands, results, .. }: Step<'_>,
    cotangent: &Tensor,
    wanted: &[bool],
    totals: &mut [Option<Tensor>],
) -> Result<()> {
    let turned =
        if let SolveTriangular { is_lower } = job { SolveTriangular { is_lower: !is_lower } } else { job };
    let of_sides =
        Jobs { call, tolerance: &operands[2] }.first(turned, &adjoint(&operands[0]), Some(cotangent))?;
    add(
        &mut totals[0],
        wanted[0].then(|| as_read(job, &-of_sides.matmul(&adjoint(&results[0]))?)).transpose()?,
    );
    add(&mut totals[1], wanted[1].then_some(of_sides));
    Ok(())
}

pub(super) fn tangents(
    job: FactorJob,
    call: &'static str,
    Step { operands, results, .. }: Step<'_>,
    given: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Tangents> {
    let (jobs, a, y) = (Jobs { call, tolerance: &operands[2] }, &operands[0], &results[0]);
    let (da, (_, rows, columns)) = (&given[0].clone().unwrap_or_else(|| a.filled(0.0)), a.matrices()?);
    // What the sides lack for the solutions to stay as they are.
    let shortfall = || {
        let mut sum = given[1].clone();
        add(&mut sum, given[0].as_ref().map(|da| as_read(job, &-da)?.matmul(y)).transpose()?);
        Ok::<_, fusor_core::Error>(sum.expect("one is live"))
    };
    let of_singular_values = || {
        let found = jobs.run(Svd { is_complete: false }, a, None)?;
        diagonal(&product(&[&adjoint(&found[0]), da, &adjoint(&found[2])])?).map(|own| own.real())
    };
    let mut tangents = match job {
        Solve | SolveTriangular { .. } => vec![Some(jobs.first(job, a, Some(&shortfall()?))?)],
        Inverse => vec![Some(-product(&[y, da, y])?)],
        Determinant => {
            let axes = [a.rank() - 2, a.rank() - 1];
            let trace_with = |b: Tensor| (da * b.swap_axes(axes[0], axes[1])).sum(&axes)?.squeeze(&axes);
            let mut own = vec![wanted[0].then(|| trace_with(adjugate(&jobs, a)?)).transpose()?];
            if wanted[1..].contains(&true) {
                let trace = trace_with(jobs.first(Inverse, a, None)?)?;
                own.extend([Some((&trace - trace.real().cast(a.dtype())) * &results[1]), Some(trace.real())]);
            }
            own
        }
        Lu => of_lu(&jobs, results, da)?,
        Cholesky => {
            let inner = jobs.divide_right(&jobs.divide_left(y, &hermitian(da)?)?, &adjoint(y))?;
            vec![Some(y.matmul(&is_diagonal(a)?.select(&inner * 0.5, inner.tril(-1)?))?)]
        }
        Qr { is_complete } if is_complete && rows > columns => {
            return Err(no_rule("the complete `qr` of a tall matrix, which is not unique,"));
        }
        Qr { .. } => of_qr(&jobs, y, &results[1], da)?,
        Svd { .. } if !wanted[0] && !wanted[2] => vec![None, Some(of_singular_values()?)],
        Svd { is_complete } if is_complete && rows != columns => {
            return Err(no_rule("the complete `svd` of a matrix that is not square, which is not unique,"));
        }
        Svd { .. } => of_svd(results, da)?,
        SingularValues => vec![Some(of_singular_values()?)],
        PseudoInverse => vec![Some(of_pseudo_inverse(a, y, da)?)],
        LeastSquares => {
            let (b, inverse) = (&operands[1], jobs.first(PseudoInverse, a, None)?);
            let mut solutions = given[1].as_ref().map(|db| inverse.matmul(db)).transpose()?;
            add(
                &mut solutions,
                given[0].as_ref().map(|da| of_pseudo_inverse(a, &inverse, da)?.matmul(b)).transpose()?,
            );
            let squares = (shortfall()? * (b - a.matmul(y)?).conj()).real().sum(&[a.rank() - 2])? * 2.0;
            let is_wanted = given[0].is_some() && wanted.get(3) == Some(&true);
            vec![solutions, Some(squares), None, is_wanted.then(of_singular_values).transpose()?]
        }
        Eig { .. } => {
            let (vectors, down) = (&results[1], a.rank() - 2);
            let turned = jobs.first(Solve, vectors, Some(&da.matmul(vectors)?))?;
            let of_vectors = || {
                let free = vectors.matmul(&(inverse_gaps(y)? * &turned))?;
                // Each keeps its length, and its greatest element stays real.
                let stretch = (vectors.conj() * &free).real().sum(&[down])?;
                let is_greatest = vectors.positions_along(down)?.eq(vectors.real().argmax(&[down])?);
                let there = |part: Tensor| is_greatest.select(part, 0.0).sum(&[down]);
                let turn = there(free.imag())? / there(vectors.real())?;
                Ok::<_, fusor_core::Error>(&free - vectors * Tensor::complex(&stretch, &turn)?)
            };
            vec![Some(diagonal(&turned)?), (wanted.get(1) == Some(&true)).then(of_vectors).transpose()?]
        }
        Eigh { has_vectors } => {
            let vectors = if has_vectors {
                results[1].clone()
            } else {
                jobs.run(Eigh { has_vectors: true }, a, None)?.remove(1)
            };
            let inner = product(&[&adjoint(&vectors), &hermitian(da)?, &vectors])?;
            vec![Some(diagonal(&inner)?.real()), Some(vectors.matmul(&(inner * inverse_gaps(y)?))?)]
        }
    };
    tangents.resize(results.len(), None);
    Ok(tangents)
}

/// The determinant times the inverse, which a singular matrix has too.
///
/// It is a polynomial in the pivots, so a pivot of 0 may be moved by a rounding, and then be divided by.
fn adjugate(jobs: &Jobs<'_>, a: &Tensor) -> Result<Tensor> {
    let (factors, axis) = (jobs.run(Lu, a, None)?, a.rank() - 2);
    let order = factors[0].expand_dims(axis)?.eq(a.positions_along(axis)?).cast(a.dtype());
    let largest = factors[2].abs().max(&[axis, axis + 1])?.stop_gradient();
    let rounding = largest.eq(0.0).select(1e-18, &largest * a.by_width(f32::EPSILON, f64::EPSILON) / 16.0);
    let u =
        (is_diagonal(a)? & factors[2].eq(0.0)).select(&factors[2] + rounding.cast(a.dtype()), &factors[2]);
    let sign = jobs.first(Determinant, &order, None)?.reshape(largest.shape())?;
    let determinant = diagonal(&u)?.prod(&[axis])?.reshape(largest.shape())? * sign;
    Ok(jobs.first(SolveTriangular { is_lower: false }, &u, Some(&jobs.divide_left(&factors[1], &order)?))?
        * determinant)
}

fn of_lu(jobs: &Jobs<'_>, results: &[Tensor], da: &Tensor) -> Result<Tangents> {
    let ([places, l, u], (_, rows, columns)) = ([0, 1, 2].map(|at| &results[at]), da.matrices()?);
    let (axis, shorter) = (da.rank() - 2, rows.min(columns));
    let completed = |factor: &Tensor, side: usize| {
        let square = corner(factor, side, side)?;
        let is_added = is_diagonal(&square)? & square.positions_along(axis)?.ge(shorter as f64);
        Ok::<_, fusor_core::Error>(is_added.select(1.0, square))
    };
    let (l, u) = (completed(l, rows)?, completed(u, columns)?);
    let ordered = da.gather(axis, &places.argsort(axis)?.expand_dims(axis + 1)?)?;
    let inner = jobs.divide_right(&jobs.divide_left(&l, &ordered)?, &u)?;
    let (dl, du) = (l.matmul(&inner.tril(-1)?)?, inner.triu(0)?.matmul(&u)?);
    Ok(vec![None, Some(corner(&dl, rows, shorter)?), Some(corner(&du, shorter, columns)?)])
}

fn of_qr(jobs: &Jobs<'_>, q: &Tensor, r: &Tensor, da: &Tensor) -> Result<Tangents> {
    let (_, rows, shorter) = q.matrices()?;
    let scaled = jobs.divide_right(&corner(da, rows, shorter)?, &corner(r, shorter, shorter)?)?;
    let inner = adjoint(q).matmul(&scaled)?;
    // How `q` turns within its own span, which must leave `r` triangular, with a real diagonal.
    let (angles, below) = (&inner - inner.real().cast(inner.dtype()), inner.tril(-1)?);
    let turn = is_diagonal(&inner)?.select(angles, &below - adjoint(&below));
    Ok(vec![Some(q.matmul(&(&turn - inner))? + scaled), Some(adjoint(q).matmul(da)? - turn.matmul(r)?)])
}

fn of_svd(results: &[Tensor], da: &Tensor) -> Result<Tangents> {
    let (u, s, v, (_, rows, columns)) = (&results[0], &results[1], &adjoint(&results[2]), da.matrices()?);
    let (across, down) = (s.expand_dims(s.rank() - 1)?, s.expand_dims(s.rank())?);
    let (inner, gaps) = (product(&[&adjoint(u), da, v])?, inverse_gaps(&s.square())?);
    let both_ways = |x: Tensor| (adjoint(&x) + x) * &gaps;
    let mut turn = both_ways(&inner * &across);
    if da.dtype().is_complex() {
        turn = is_diagonal(&inner)?.select((&inner - adjoint(&inner)) * 0.5 / &across, turn);
    }
    let (mut du, mut dv) = (u.matmul(&turn)?, v.matmul(&both_ways(&inner * down))?);
    if rows > columns {
        du = du + (da.matmul(v)? - u.matmul(&inner)?) / &across;
    } else if columns > rows {
        dv = dv + (adjoint(da).matmul(u)? - v.matmul(&adjoint(&inner))?) / &across;
    }
    Ok(vec![Some(du), Some(diagonal(&inner)?.real()), Some(adjoint(&dv))])
}

/// Golub and Pereyra's formula, for a rank that stays as it is.
fn of_pseudo_inverse(a: &Tensor, y: &Tensor, da: &Tensor) -> Result<Tensor> {
    let (left, right) =
        (product(&[y, &adjoint(y), &adjoint(da)])?, product(&[&adjoint(da), &adjoint(y), y])?);
    Ok(&left - product(&[&left, a, y])? + &right - product(&[y, a, &right])? - product(&[y, da, y])?)
}
