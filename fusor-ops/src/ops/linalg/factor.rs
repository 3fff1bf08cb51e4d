//! Factorisations.

use crate::Tensor;

impl Tensor {
    pub fn svdvals(&self) -> fusor_core::Result<Tensor> {
        todo!()
    }
}
