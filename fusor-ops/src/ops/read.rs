//! Evaluating tensors, reading them, and moving them between devices and kinds of memory.

use fusor_core::Result;
use fusor_core::graph::{self, transfer};
use fusor_core::ir::Placement;
use fusor_core::runtime::Device;
use fusor_core::runtime::wait;

use crate::{Exact, Tensor};

impl Tensor {
    /// Starts computing all of `tensors`, which are on `device`, in one plan.
    pub fn evaluate_all(device: Device, tensors: &[&Self]) -> Result<()> {
        graph::evaluate(device, &tensors.iter().map(|tensor| &tensor.node).collect::<Vec<_>>())
    }

    pub fn evaluate(&self) -> Result<()> {
        graph::evaluate(self.device(), &[&self.node])
    }

    /// Waits for it, and fills `target` with its row-major native bytes.
    pub fn download(&self, target: &mut [u8]) -> Result<()> {
        wait::midway(transfer::download(&self.node, target))
    }

    /// Waits for its one element.
    pub fn item(&self) -> Result<Exact> {
        let bytes = &mut [0; 16][..self.dtype().size()];
        self.download(bytes).map(|()| Exact::from_bytes(self.dtype(), bytes))
    }

    /// Waits to learn whether this mask is true everywhere or anywhere, by `Tensor::all` or `Tensor::any`.
    pub(crate) fn holds(&self, reduce: fn(&Self, &[usize]) -> Result<Self>) -> Result<bool> {
        Ok(reduce(self, &self.all_axes())?.reshape(&[])?.item()? == Exact::Bool(true))
    }

    pub async fn to_device(&self, device: Device) -> Result<Self> {
        Ok(self.rearranged(transfer::to_device(&self.node, device).await?))
    }

    pub async fn placed(&self, device: Device, placement: Placement) -> Result<Self> {
        Ok(self.rearranged(transfer::place(&self.node, device, placement).await?))
    }
}
