//! The errors of operations. They are unnamed until the typed wrapper says what the user called.

use std::fmt::Display;

use fusor_core::error::{self, UNNAMED};
pub use fusor_core::ir::{broadcast, check_positions, checked_len};
use fusor_core::{Error, Result};

use crate::Tensor;

pub fn invalid(reason: impl Display) -> Error {
    error::invalid(UNNAMED, reason)
}

/// For what a traced closure may not do.
pub fn misuse(reason: impl Display) -> Error {
    error::traced(UNNAMED, reason)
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

impl Tensor {
    #[inline]
    pub(crate) fn check_same_device(&self, other: &Tensor) -> Result<()> {
        self.device().check_same(UNNAMED, other.device())
    }

    /// Checks that the two have one device and one dtype.
    pub(crate) fn check_same_kind(&self, other: &Tensor) -> Result<()> {
        self.check_same_device(other)?;
        if self.dtype() == other.dtype() {
            Ok(())
        } else {
            Err(error::dtype_mismatch(UNNAMED, self.dtype(), other.dtype()))
        }
    }

    /// Checks that the two are on one device and broadcast together, so that no operator between
    /// them can panic.
    pub(crate) fn check_fits(&self, other: &Tensor) -> Result<()> {
        self.check_same_device(other)?;
        checked_len(&broadcast(self.shape(), other.shape())?).map(drop)
    }
}
