//! Linear algebra that is a few products or factorisations.

use fusor_core::ir::{FactorJob, Shape, part_of};
use fusor_core::{DType, Result};

use crate::ops::check::{invalid, mismatch};
use crate::{MatrixNorm, Tensor, working};

impl Tensor {
    /// The eigenvalues, and the eigenvectors if `N` is 2. Both are complex.
    pub fn eig<const N: usize>(&self) -> Result<[Self; N]> {
        let complex =
            if part_of(working(self.dtype())) == DType::F64 { DType::Complex128 } else { DType::Complex64 };
        if N == 1 && self.node.is_traced() {
            // A derivative needs the vectors, and a second run might find them in another order.
            return self.eig::<2>().map(|found| std::array::from_fn(|at| found[at].clone()));
        }
        self.cast(complex).factorise(FactorJob::Eig { has_vectors: N == 2 })
    }

    pub fn matrix_power(&self, exponent: i128) -> Result<Self> {
        let (_, rows, columns) = self.matrices()?;
        if rows != columns || (exponent < 0 && !self.dtype().is_inexact()) {
            return Err(invalid(format_args!(
                "it needs square matrices, of floats for a negative power; shape {:?}",
                self.shape()
            )));
        }
        let (base, size) = match exponent {
            0 => return Self::eye(self.device(), self.dtype(), rows)?.broadcast_to(self.shape()),
            1.. => (self.clone(), exponent.unsigned_abs()),
            _ => (self.first_result(FactorJob::Inverse)?, exponent.unsigned_abs()),
        };
        (0..size.ilog2()).rev().try_fold(base.clone(), |power, bit| {
            let squared = power.matmul(&power)?;
            if size >> bit & 1 == 1 { squared.matmul(&base) } else { Ok(squared) }
        })
    }

    /// In the spectral norm, where a singular matrix has an infinite one; or else by the inverse.
    pub fn cond(&self, norm: MatrixNorm) -> Result<Self> {
        if norm != MatrixNorm::Spectral {
            return Ok(self.matrix_norm(norm)? * self.first_result(FactorJob::Inverse)?.matrix_norm(norm)?);
        }
        let values = self.svdvals()?;
        let last = [values.rank() - 1];
        let least = values.min(&last)?;
        least.eq(0.0).select(f64::INFINITY, values.max(&last)? / &least).squeeze(&last)
    }

    pub fn kron(&self, other: &Self) -> Result<Self> {
        let rank = self.rank().max(other.rank());
        let (a, b) = (self.with_rank(rank)?, other.with_rank(rank)?);
        let outer = a.reshape(&Shape::from_iter(a.shape().iter().flat_map(|&len| [len, 1])))?;
        let inner = b.reshape(&Shape::from_iter(b.shape().iter().flat_map(|&len| [1, len])))?;
        outer.check_fits(&inner)?;
        (outer * inner).reshape(&Shape::from_iter(a.shape().iter().zip(b.shape()).map(|(a, b)| a * b)))
    }

    /// Of vectors along the last axis.
    pub fn cross(&self, other: &Self) -> Result<Self> {
        if [self, other].iter().any(|own| own.shape().last() != Some(&3)) {
            return Err(mismatch(self.shape(), other.shape(), "each vector needs 3 elements"));
        }
        self.check_fits(other)?;
        let turned = |x: &Self, by| x.widened().roll(by, x.rank() - 1);
        Ok((turned(self, -1)? * turned(other, 1)? - turned(self, 1)? * turned(other, -1)?).cast(self.dtype()))
    }
}
