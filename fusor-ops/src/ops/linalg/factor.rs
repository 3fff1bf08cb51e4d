//! Factorisations, and the solvers that use them. Each is one task, which runs at its call so that a
//! singular matrix fails there.

use fusor_core::graph::{Call, run_now};
use fusor_core::ir::{FactorJob, Placement, Shape, TaskOp, part_of};
use fusor_core::runtime::wait;
use fusor_core::{DType, Result};
use half::{bf16, f16};

use crate::Tensor;
use crate::check::{broadcast, invalid, mismatch};

impl Tensor {
    /// The first `N` results of `job`, for each matrix.
    pub fn factorise<const N: usize>(&self, job: FactorJob) -> Result<[Self; N]> {
        let mut results = self.run_job(job, None, 0.0, N)?;
        match (job, &mut results[..]) {
            _ if self.dtype().is_complex() || self.is_empty() => {}
            (FactorJob::Eigh { .. }, [_, vectors]) => *vectors = &*vectors * vectors.column_signs()?,
            (FactorJob::Svd { .. }, [u, values, vh]) => {
                let (signs, last) = (u.column_signs()?, u.rank() - 1);
                let shared = signs.slice_axis(last, 0, 1, values.shape()[last - 1]).padded_slice(
                    last,
                    0,
                    vh.shape()[last - 1],
                )?;
                (*u, *vh) = (&*u * signs, shared.swap_axes(last - 1, last).lt(0.0).select(-&*vh, &*vh));
            }
            _ => {}
        }
        Ok(into_array(results))
    }

    /// A row of 1 and -1 that gives each column a positive weighted sum. Each method finds vectors with signs of its own, and this
    /// makes them the same. The weights are unequal, so that no symmetry makes a sum 0.
    fn column_signs(&self) -> Result<Self> {
        let (wide, axis) = (self.widened().stop_gradient(), self.rank() - 2);
        let weights = (wide.positions_along(axis)?.cast(wide.dtype()) + 1.5).recip();
        Ok((wide * weights).sum(&[axis])?.lt(0.0).select(self.constant(-1.0), 1.0))
    }

    pub fn lu(&self) -> Result<[Self; 3]> {
        let [p, l, u] = self.factorise(FactorJob::Lu)?;
        Ok([p.positions_below(self.matrices()?.1), l, u])
    }

    pub fn slogdet(&self) -> Result<(Self, Self)> {
        self.factorise(FactorJob::Determinant).map(|[_, sign, logarithm]| (sign, logarithm))
    }

    pub fn svdvals(&self) -> Result<Self> {
        self.first_result(FactorJob::SingularValues)
    }

    pub fn first_result(&self, job: FactorJob) -> Result<Self> {
        self.factorise(job).map(|[result]| result)
    }

    pub fn pinv(&self, tolerance: Option<f64>) -> Result<Self> {
        Ok(self.run_job(FactorJob::PseudoInverse, None, self.tolerance(tolerance)?, 1)?.remove(0))
    }

    pub fn matrix_rank(&self, tolerance: Option<f64>) -> Result<Self> {
        Ok(self.run_job(FactorJob::SingularValues, None, self.tolerance(tolerance)?, 2)?.remove(1))
    }

    /// `job` is `Solve` or `SolveTriangular`.
    pub fn solve(&self, job: FactorJob, sides: &Self) -> Result<Self> {
        Ok(self.run_with_sides(job, sides, 0.0, 1)?.remove(0))
    }

    pub fn lstsq(&self, sides: &Self, tolerance: Option<f64>) -> Result<[Self; 4]> {
        let tolerance = self.tolerance(tolerance)?;
        if let Some(found) = self.lstsq_by_blocks(sides, tolerance)? {
            return Ok(found);
        }
        let mut results = self.run_with_sides(FactorJob::LeastSquares, sides, tolerance, 4)?;
        results[1] = results[1].squeeze(&[results[1].rank() - if sides.rank() == 1 { 1 } else { 2 }])?;
        Ok(into_array(results))
    }

    /// A GPU shrinks one tall problem for the host: each block of rows becomes its triangle from QR, which keeps the solution and the
    /// singular values. It works in `f64`, as the tolerance assumes.
    fn lstsq_by_blocks(&self, sides: &Self, tolerance: f64) -> Result<Option<[Self; 4]>> {
        const BLOCK_ROWS: usize = 4096;
        let (device, &[rows, columns]) = (self.device(), self.shape()) else { return Ok(None) };
        let is_plain = |own: &Self| {
            own.dtype().is_float()
                && !own.node.is_traced()
                && own.device() == device
                && own.node.placement() != Placement::Host
        };
        let fits = device.check_new(DType::F64, &[4, rows, columns + sides.len() / rows.max(1)]).is_ok()
            && device.check_dtype(DType::F64).is_ok();
        let is_tall = rows >= 4 * columns
            && self.len() >= 1 << 16
            && (1..=2).contains(&sides.rank())
            && sides.shape()[0] == rows;
        if device.is_cpu() || !is_tall || sides.is_empty() || !fits || !is_plain(self) || !is_plain(sides) {
            return Ok(None);
        }
        let (a, b, count) =
            (self.cast(DType::F64), sides.cast(DType::F64), rows.div_ceil(BLOCK_ROWS.max(8 * columns)));
        let in_blocks = |own: &Self| {
            own.padded_slice(0, 0, rows.next_multiple_of(count))?.reshape(&[
                count,
                rows.div_ceil(count),
                own.len() / rows,
            ])
        };
        let [q, r] = in_blocks(&a)?.factorise(FactorJob::Qr { is_complete: false })?;
        let shrunk =
            q.swap_axes(1, 2).matmul(&in_blocks(&b)?)?.reshape(&b.shape_with(0, &[count * columns]))?;
        let found = r.reshape(&[count * columns, columns])?.run_with_sides(
            FactorJob::LeastSquares,
            &shrunk,
            tolerance,
            4,
        )?;
        let residuals = (a.matmul(&found[0])? - b).square().sum(&[0])?.squeeze(&[0])?;
        let narrowed = |own: &Self| own.cast(self.dtype());
        Ok(Some([narrowed(&found[0]), narrowed(&residuals), found[2].clone(), narrowed(&found[3])]))
    }

    /// The tolerance that was `given`, or else the usual one.
    ///
    /// The greater of what the factorisation's rounding and the elements' own can add to a singular value,
    /// as a share of the greatest. The second does not grow with the longer side, so a fit to a million
    /// points keeps its rank.
    fn tolerance(&self, given: Option<f64>) -> Result<f64> {
        if let Some(given) = given {
            return if given >= 0.0 {
                Ok(given)
            } else {
                Err(invalid(format_args!("the tolerance must be 0 or more, not {given}")))
            };
        }
        let (_, rows, columns) = self.matrices()?;
        let of_elements = match part_of(self.dtype()) {
            DType::F16 => f64::from(f16::EPSILON) / 2.0,
            DType::BF16 => f64::from(bf16::EPSILON) / 2.0,
            DType::F32 => f64::from(f32::EPSILON) * (rows.min(columns) as f64).sqrt(),
            _ => 0.0,
        };
        Ok(of_elements.max(f64::EPSILON * rows.max(columns) as f64))
    }

    /// A job with right-hand sides `b`: one vector, or matrices whose batch axes broadcast with these.
    /// The first two results have a column for each side.
    fn run_with_sides(&self, job: FactorJob, b: &Self, tolerance: f64, wanted: usize) -> Result<Vec<Self>> {
        self.check_same_device(b)?;
        let mismatch = |expected| mismatch(self.shape(), b.shape(), expected);
        let (own_batch, rows, _) = self.matrices()?;
        let sides = if b.rank() == 1 { b.expand_dims(1)? } else { b.clone() };
        let Some((side_batch, _, count)) = sides.matrices().ok().filter(|sides| sides.1 == rows) else {
            return self.check_square(job).and(Err(mismatch("the second needs as many rows as the first")));
        };
        let batch =
            broadcast(own_batch, side_batch).map_err(|_| mismatch("the batch axes must broadcast"))?;

        // Sides that share a matrix become more of its columns, so that it is factorised once.
        let own = self.with_rank(batch.len() + 2)?;
        let (shared, mut order): (Shape, Shape) = (0..batch.len()).partition(|&axis| own.shape()[axis] == 1);
        let row_axis = order.len();
        order.extend([batch.len()].into_iter().chain(shared).chain([batch.len() + 1]));
        let sorted = sides.broadcast_to(&[&batch[..], &[rows, count]].concat())?.permute(&order)?;
        let columns = sorted.shape()[row_axis + 1..].iter().product();
        let mut results = self.run_job(
            job,
            Some(sorted.reshape(&[own_batch, &[rows, columns]].concat())?),
            tolerance,
            wanted,
        )?;

        let mut undone = Shape::from_iter(0..order.len());
        undone.sort_by_key(|&axis| order[axis]);
        for result in results.iter_mut().take(2) {
            let spread = result
                .reshape(&sorted.shape_with(row_axis, &[result.shape()[own_batch.len()]]))?
                .permute(&undone)?;
            *result = spread.reshape(&spread.shape()[..spread.rank() - usize::from(b.rank() == 1)])?;
        }
        Ok(results)
    }

    fn check_square(&self, job: FactorJob) -> Result<()> {
        let (_, rows, columns) = self.matrices()?;
        if job.needs_square() && rows != columns {
            return Err(invalid(format_args!("the matrix of shape {:?} is not square", self.shape())));
        }
        Ok(())
    }

    /// The first `wanted` results, where `sides` has the batch axes and rows of this tensor.
    fn run_job(
        &self,
        job: FactorJob,
        sides: Option<Self>,
        tolerance: f64,
        wanted: usize,
    ) -> Result<Vec<Self>> {
        self.check_square(job)?;
        let (device, (batch, rows, columns)) = (self.device(), self.matrices()?);
        let sides =
            sides.unwrap_or_else(|| self.zeros(self.dtype(), &self.shape_with(self.rank() - 1, &[0])));
        let results = &job.results(self.dtype(), batch, [rows, columns, sides.matrices()?.2])[..wanted];
        results.iter().try_for_each(|result| device.check_new(result.dtype, &result.shape).map(drop))?;

        // What a GPU has left in host memory, perhaps for want of room, need not go there and back.
        let is_on_host = [self, &sides].iter().any(|x| x.node.placement() == Placement::Host)
            && ![self, &sides].iter().any(|x| x.node.is_traced());
        let runner = if is_on_host { device.host() } else { device };
        let moved =
            |x: &Self, to| if runner == device { Ok(x.clone()) } else { wait::midway(x.to_device(to)) };
        let tolerance = Self::splat(runner, DType::F64, &[], &tolerance.to_ne_bytes());
        let operands = vec![moved(self, runner)?.node, moved(&sides, runner)?.node, tolerance.node];
        // SAFETY: it is no user's kernel.
        let results = unsafe { run_now(runner, TaskOp::Factor(job, Call::name()), operands, results) }?;
        let first = results.iter().find(|result| !result.is_empty());
        first.map(|result| Self::from(result.clone()).fail_at_outermost_call()).transpose()?;
        results.into_iter().map(|result| moved(&result.into(), device)).collect()
    }
}

fn into_array<const N: usize>(results: Vec<Tensor>) -> [Tensor; N] {
    results.try_into().unwrap_or_else(|_| unreachable!("the job has that many results"))
}
