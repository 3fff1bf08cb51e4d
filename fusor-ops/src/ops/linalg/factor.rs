//! Factorisations, and the solvers that use them. Each is one task, which runs at its call so that a
//! singular matrix fails there.

use fusor_core::graph::{Call, run_now};
use fusor_core::ir::{FactorJob, Placement, Shape, TaskOp, part_of};
use fusor_core::{DType, Result};
use half::{bf16, f16};
use pollster::block_on;

use crate::Tensor;
use crate::check::{broadcast, invalid, mismatch};

impl Tensor {
    /// The first `N` results of `job`, for each matrix.
    pub fn factorise<const N: usize>(&self, job: FactorJob) -> Result<[Self; N]> {
        self.run_job(job, None, 0.0, N).map(into_array)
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
        let mut results =
            self.run_with_sides(FactorJob::LeastSquares, sides, self.tolerance(tolerance)?, 4)?;
        results[1] = results[1].squeeze(&[results[1].rank() - if sides.rank() == 1 { 1 } else { 2 }])?;
        Ok(into_array(results))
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
        let moved = |x: &Self, to| if runner == device { Ok(x.clone()) } else { block_on(x.to_device(to)) };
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
