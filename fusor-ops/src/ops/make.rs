//! Making tensors from data and constants.

use fusor_core::graph::{NO_OPERANDS, record, transfer};
use fusor_core::ir::{Op, Shape};
use fusor_core::runtime::{Device, HostMemory};
use fusor_core::{DType, Result};

use super::bounds::Bounds;
use super::check::{check_positions, checked_len};
use crate::{Tensor, line};

impl Tensor {
    /// A copy of row-major native bytes.
    pub fn upload(device: Device, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        let tensor = Self::from(transfer::upload(device, dtype, shape, bytes)?);
        // The CPU can look at its floats later, if it is ever asked whether they are ordinary.
        Ok(tensor.with_bounds(Bounds::of_elements(dtype, bytes, !device.is_cpu())))
    }

    /// As [`upload`](Self::upload), but the CPU takes the memory over without copying it.
    pub fn adopt(device: Device, dtype: DType, shape: &[usize], mut memory: HostMemory) -> Result<Self> {
        let bounds = Bounds::of_elements(dtype, memory.bytes_mut(), !device.is_cpu());
        Ok(Self::from(transfer::adopt(device, dtype, shape, memory)?).with_bounds(bounds))
    }

    /// One element, as native bytes, at every position of a shape that the user gave.
    pub fn full(device: Device, dtype: DType, shape: &[usize], element: &[u8]) -> Result<Self> {
        device.check_new(dtype, shape).map(|_| Self::splat(device, dtype, shape, &[]).full_like(element))
    }

    pub fn full_like(&self, element: &[u8]) -> Self {
        let bounds = Bounds::of_elements(self.dtype(), element, false);
        Self::splat(self.device(), self.dtype(), self.shape(), element).with_bounds(bounds)
    }

    /// The row-major positions of a checked shape: `U32` where that holds them, else `U64`.
    pub(crate) fn iota(device: Device, shape: &[usize]) -> Self {
        let is_small = shape.iter().product::<usize>() <= u32::MAX as usize;
        record(device, if is_small { DType::U32 } else { DType::U64 }, shape, Op::Iota, NO_OPERANDS).into()
    }

    /// The `U32` position along `axis`, which broadcasts against this tensor.
    pub(crate) fn positions_along(&self, axis: usize) -> Result<Self> {
        let len = self.shape()[axis];
        check_positions(len).map(|()| Self::iota(self.device(), &line(self.rank(), axis, len)))
    }

    pub fn eye(device: Device, dtype: DType, n: usize) -> Result<Self> {
        device.check_new(dtype, &[n, n])?;
        Ok(Self::iota(device, &[n, 1]).eq(Self::iota(device, &[n])).cast(dtype))
    }
}

/// Which axis of a `meshgrid` each of its first two arrays runs along.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Indexing {
    /// As in a plot: the first runs along the columns, and the second along the rows.
    Xy,
    /// As in a matrix: each runs along the axis of its own position.
    Ij,
}

pub fn meshgrid(coordinates: &[&Tensor], indexing: Indexing) -> Result<Vec<Tensor>> {
    let rank = coordinates.len();
    let axis_of = |i: usize| if indexing == Indexing::Xy && rank > 1 && i < 2 { 1 - i } else { i };
    let shape: Shape = (0..rank).map(|axis| coordinates[axis_of(axis)].len()).collect();
    checked_len(&shape)?;
    let spread =
        |(i, x): (usize, &&Tensor)| x.reshape(&line(rank, axis_of(i), x.len()))?.broadcast_to(&shape);
    coordinates.iter().enumerate().map(spread).collect()
}
