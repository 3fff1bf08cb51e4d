//! Comparison within a tolerance.

use fusor_core::Result;

use crate::Tensor;
use crate::ops::check::invalid;

impl Tensor {
    pub fn isclose(&self, other: &Self, relative: f64, absolute: f64) -> Result<Self> {
        if !(relative >= 0.0 && absolute >= 0.0) {
            let reason = format_args!("the tolerances must be 0 or more, not {relative} and {absolute}");
            return Err(invalid(reason));
        }
        self.check_fits(other)?;
        let (a, b) = (self.widened(), other.widened());
        Ok(((&a - &b).abs().le(b.abs() * relative + absolute) & !b.is_infinite()) | a.eq(b))
    }

    pub fn allclose(&self, other: &Self, relative: f64, absolute: f64) -> Result<bool> {
        self.isclose(other, relative, absolute)?.holds(Self::all)
    }
}
