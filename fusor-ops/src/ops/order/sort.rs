//! Sorting. Complex numbers take three stable sorts of real keys, the most significant last.

use fusor_core::{DType, Result};

use crate::Tensor;

impl Tensor {
    pub fn sort(&self, axis: usize) -> Result<Self> {
        if !self.dtype().is_complex() {
            return self.sort_real(axis, false);
        }
        Ok(self.rearranged(self.gather(axis, &self.argsort(axis)?)?))
    }

    pub fn argsort(&self, axis: usize) -> Result<Self> {
        if !self.dtype().is_complex() {
            return self.sort_real(axis, true);
        }
        let (re, im) = (self.real(), self.imag());
        let then_by = |order: Self, key: &Self| order.gather(axis, &key.gather(axis, &order)?.argsort(axis)?);
        [&re, &nan_class(&re, &im)].into_iter().try_fold(im.argsort(axis)?, then_by)
    }

    /// Whether sorting puts each element strictly before `other`'s.
    pub(super) fn sorts_before(&self, other: &Self) -> Self {
        if !self.dtype().is_complex() {
            return if self.dtype().is_float() { !(other.le(self) | self.is_nan()) } else { self.lt(other) };
        }
        let [a_re, a_im, b_re, b_im] = [self.real(), self.imag(), other.real(), other.imag()];
        let (a_class, b_class) = (nan_class(&a_re, &a_im), nan_class(&b_re, &b_im));
        let by_parts = a_re.sorts_before(&b_re) | (!b_re.sorts_before(&a_re) & a_im.sorts_before(&b_im));
        a_class.lt(&b_class) | (a_class.eq(&b_class) & by_parts)
    }
}

/// NumPy sorts complex numbers by this first: no NaN, an imaginary one, a real one, then both.
fn nan_class(re: &Tensor, im: &Tensor) -> Tensor {
    re.is_nan().cast(DType::U32) * 2.0 + im.is_nan().cast(DType::U32)
}
