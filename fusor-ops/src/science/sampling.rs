//! Random orders, choices among slices, and correlated normals.

use std::ops::RangeInclusive;

use fusor_core::ir::FactorJob;
use fusor_core::{DType, Result};

use super::{require, require_all};
use crate::check::{check_positions, mismatch};
use crate::{Draw, Side, Tensor, concat, mul_high, working};

/// Of this many random keys, more than eight share an upper half once in 10¹⁵ draws at most.
const NEARLY_SORTED_LENS: RangeInclusive<usize> = 1 << 16..=1 << 25;
const FURTHEST_MOVE: usize = 7;

/// Whether a slice may be chosen again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Replace {
    /// Each choice is among them all.
    Yes,
    /// Each is among those not yet chosen.
    No,
}

impl Draw<'_> {
    fn with<'a>(&'a self, dtype: DType, shape: &'a [usize]) -> Draw<'a> {
        Draw { dtype, shape, ..*self }
    }

    fn bits(&self, len: usize) -> Result<Tensor> {
        self.with(DType::U64, &[len]).integers([0, u64::MAX.into()])
    }

    /// The order of random keys, which are long enough hardly ever to tie.
    pub fn permutation(&self, len: usize) -> Result<Tensor> {
        check_positions(len)?;
        let keys = || self.bits(len);
        if self.device.is_cpu() || !NEARLY_SORTED_LENS.contains(&len) {
            return keys()?.argsort(0);
        }
        // On a GPU the keys' upper halves take half as long to sort, and leave each key within a few places of its own.
        let order = (keys()? >> 32.0).cast(DType::U32).argsort(0)?;
        let keys = keys()?.gather(0, &order)?;
        // Each element's neighbours in order, with itself in the middle.
        let neighbours = |list: &Tensor, [before, after]: [i128; 2]| {
            let [before, after] = [before, after].map(|end| list.integer(end).broadcast_to(&[FURTHEST_MOVE]));
            let padded = concat(&[&before?, list, &after?], 0)?;
            Result::Ok(Vec::from_iter((0..=2 * FURTHEST_MOVE).map(|first| padded.stretch(0, first, len))))
        };
        let around = neighbours(&keys, [0, u64::MAX.into()])?;
        let (own, mut noted) = (&around[FURTHEST_MOVE], order << 4.0);
        // The low bits count the neighbours that belong before it.
        for (at, other) in around.iter().enumerate().filter(|&(at, _)| at != FURTHEST_MOVE) {
            noted = noted + if at < FURTHEST_MOVE { other.le(own) } else { other.lt(own) }.cast(DType::U32);
        }
        let around = neighbours(&noted, [15; 2])?;
        let arrive =
            |found, (other, rank): (&Tensor, u8)| (other & 15.0).eq(f64::from(rank)).select(other, found);
        let found = around.iter().rev().zip(0..).fold(around[FURTHEST_MOVE].clone(), arrive);
        Ok((found >> 4.0).positions_below(len))
    }

    /// `count` slices along the first axis of `items`.
    pub fn choice(
        &self,
        items: &Tensor,
        count: usize,
        replace: Replace,
        weights: Option<&Tensor>,
    ) -> Result<Tensor> {
        require(items.rank() > 0, "a", "1-d or more", "0-d")?;
        let len = items.shape()[0];
        check_positions(len)?;
        let is_possible = count <= len || (replace == Replace::Yes && len > 0);
        require(is_possible, "count", format_args!("at most the {len} items"), count)?;
        if let Some(weights) = weights.filter(|weights| weights.shape() != [len]) {
            return Err(mismatch(
                items.shape(),
                weights.shape(),
                "give one weight for each slice along the first axis",
            ));
        }
        let positions = match (weights, replace) {
            _ if count == 0 => items.zeros(DType::U32, &[0]),
            (Some(weights), _) => {
                items.check_same_device(weights)?;
                self.weighted(&weights.widened().stop_gradient(), count, replace)?
            }
            (None, Replace::Yes) => self.with(DType::U32, &[count]).integers([0, len as i128 - 1])?,
            (None, Replace::No) => self.permutation(len)?.stretch(0, 0, count),
        };
        items.take(&positions.positions_below(len), 0, None)
    }

    fn weighted(&self, weights: &Tensor, count: usize, replace: Replace) -> Result<Tensor> {
        let needed = if replace == Replace::Yes { 1 } else { count };
        let are_enough = weights.gt(0.0).cast(DType::U32).wrapping_sum(&[0])?.ge(needed as f64);
        let reason =
            format!("the `weights` must be finite and not negative, and at least {needed} of them positive");
        require_all(&(weights.ge(0.0) & weights.is_finite() & are_enough), reason)?;
        let shares = weights / weights.max(&[0])?;
        if replace == Replace::No {
            // Each item waits for an exponential time at its own rate, and the first to come are chosen.
            let waits =
                self.with(weights.dtype(), weights.shape()).standard_exponential(None, weights.dtype())?;
            return Ok((waits.ln() - weights.ln()).bottom_k(count, 0)?.1);
        }
        // As integers, the sums lose no small weight.
        let ends = (shares * 2f64.powi(62 - weights.len().ilog2() as i32)).cast(DType::U64).cumsum(0)?;
        ends.searchsorted(&mul_high(&self.bits(count)?, &ends.stretch(0, ends.len() - 1, 1)), Side::Right)
    }

    /// By the symmetric root of the `covariance`, which is the same whichever eigenvectors are found.
    pub fn multivariate_normal(&self, mean: &Tensor, covariance: &Tensor) -> Result<Tensor> {
        mean.check_same_device(covariance)?;
        if mean.rank() != 1 || covariance.shape() != [mean.len(); 2] {
            return Err(mismatch(
                mean.shape(),
                covariance.shape(),
                "a mean of n elements needs an n × n covariance",
            ));
        }
        let wide = covariance.widened();
        let [values, vectors] = wide.factorise(FactorJob::Eigh { has_vectors: true })?;
        let slack = values.abs().max_or_zero(&[0])? * wide.by_width(1e-5, 1e-8);
        let is_right = (&wide - wide.swap_axes(0, 1)).abs().le(&slack) & values.ge(-&slack);
        require_all(&is_right, "the `covariance` must be symmetric and positive semidefinite".into())?;
        let root = (&vectors * values.maximum(0.0).sqrt()).matmul(&vectors.swap_axes(0, 1))?;
        let normals = self.with(working(self.dtype), &[self.shape, &[mean.len()]].concat()).normal()?;
        Ok((normals.matmul(&root)? + mean.widened()).cast(self.dtype))
    }
}
