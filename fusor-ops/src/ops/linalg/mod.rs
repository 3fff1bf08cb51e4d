//! Linear algebra. A matrix is the last two axes of a tensor, and any axes before them are a batch.

mod composite;
mod contraction;
mod factor;
pub(super) mod norm;
mod product;
pub(super) mod subscripts;

use fusor_core::Result;

use super::check::invalid;
use crate::Tensor;

impl Tensor {
    /// The batch axes, rows and columns of a stack of matrices.
    pub fn matrices(&self) -> Result<(&[usize], usize, usize)> {
        match self.shape() {
            &[ref batch @ .., rows, columns] => Ok((batch, rows, columns)),
            shape => Err(invalid(format_args!("shape {shape:?} is not of a matrix or a stack of them"))),
        }
    }
}
