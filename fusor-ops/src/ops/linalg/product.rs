//! The products that have names of their own.

use fusor_core::Result;
use fusor_core::ir::Binary;

use super::contraction::{Labels, contract};
use crate::Tensor;
use crate::ops::check::mismatch;

impl Tensor {
    pub fn dot(&self, other: &Self) -> Result<Self> {
        if self.rank() == 0 || other.rank() == 0 {
            return self.try_binary(Binary::Mul, other);
        }
        let extents = [self.shape(), other.shape()].concat();
        let (last, matching) = (self.rank() - 1, self.rank() + other.rank().saturating_sub(2));
        if extents[last] != extents[matching] {
            let expected = "the first needs as many columns as the second has rows";
            return Err(mismatch(self.shape(), other.shape(), expected));
        }
        let right = (self.rank()..extents.len()).map(|label| if label == matching { last } else { label });
        let output: Labels = (0..extents.len()).filter(|label| ![last, matching].contains(label)).collect();
        contract(&[(self, (0..self.rank()).collect()), (other, right.collect())], &output, &extents)
    }

    pub fn vdot(&self, other: &Self) -> Result<Self> {
        if self.len() != other.len() {
            return Err(mismatch(self.shape(), other.shape(), "both must have as many elements"));
        }
        self.flatten().conj().matmul(&other.flatten())
    }

    pub fn outer(&self, other: &Self) -> Result<Self> {
        self.reshape(&[self.len(), 1])?.try_binary(Binary::Mul, &other.flatten())
    }

    pub fn trace(&self) -> Result<Self> {
        let batch = self.matrices()?.0;
        self.diagonal(0, &[batch.len(), batch.len() + 1])?.sum(&[batch.len()])?.reshape(batch)
    }
}
