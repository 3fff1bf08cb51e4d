//! The errors of operations. They are unnamed until the typed wrapper says what the user called.

use std::fmt::Display;

use fusor_core::error::{self, UNNAMED};
use fusor_core::graph::Node;
use fusor_core::ir::{self, Shape};
use fusor_core::runtime::Device;
use fusor_core::{DType, Error, Result};

use crate::Tensor;

pub fn invalid(reason: impl Display) -> Error {
    error::invalid(UNNAMED, reason)
}

pub fn mismatch(left: &[usize], right: &[usize], expected: &'static str) -> Error {
    error::shape_mismatch(UNNAMED, left, right, expected)
}

pub fn out_of_range(index: i128, len: usize) -> Error {
    error::index_out_of_range(UNNAMED, index, len)
}

pub fn too_large(size: usize, limit: u128, unit: &'static str) -> Error {
    error::too_large(UNNAMED, size as u128, limit, unit)
}

pub fn checked_len(shape: &[usize]) -> Result<usize> {
    ir::checked_len(UNNAMED, shape)
}

pub fn check_positions(count: usize) -> Result<()> {
    ir::check_positions(UNNAMED, count)
}

pub fn broadcast(left: &[usize], right: &[usize]) -> Result<Shape> {
    ir::broadcast(UNNAMED, left, right)
}

/// The length of a new array, if `device` has its dtype and could hold it.
pub fn check_new(device: Device, dtype: DType, shape: &[usize]) -> Result<usize> {
    Node::check_new(UNNAMED, device, dtype, shape)
}

impl Tensor {
    pub(crate) fn check_same_device(&self, other: &Tensor) -> Result<()> {
        self.device().check_same(UNNAMED, other.device())
    }

    /// Checks that the two are on one device and broadcast together, so that no operator between
    /// them can panic.
    pub(crate) fn check_fits(&self, other: &Tensor) -> Result<()> {
        self.check_same_device(other)?;
        checked_len(&broadcast(self.shape(), other.shape())?).map(drop)
    }
}
