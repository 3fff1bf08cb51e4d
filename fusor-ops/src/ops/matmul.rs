//! The matrix product.

use fusor_core::Result;
use fusor_core::ir::{Binary, Op, TaskOp};

use super::check::{broadcast, checked_len, mismatch};
use crate::Tensor;

impl Tensor {
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        self.check_same_device(other)?;
        let mismatch = |expected| mismatch(self.shape(), other.shape(), expected);
        if self.rank() == 0 || other.rank() == 0 {
            return Err(mismatch("both need at least one axis; scale with `*`"));
        }
        let a = if self.rank() == 1 { self.expand_dims(0)? } else { self.clone() };
        let b = if other.rank() == 1 { other.expand_dims(1)? } else { other.clone() };
        let (&[ref a_batch @ .., m, k], &[ref b_batch @ .., rows, n]) = (a.shape(), b.shape()) else {
            unreachable!("both have two axes by now")
        };
        if k != rows {
            return Err(mismatch("the first needs as many columns as the second has rows"));
        }
        let mut shape = broadcast(a_batch, b_batch).map_err(|_| mismatch("the batch axes must broadcast"))?;
        shape.extend((self.rank() > 1).then_some(m).into_iter().chain((other.rank() > 1).then_some(n)));

        let product = |a: &Self, b: &Self| {
            if a.dtype().is_float() && m.min(k).min(n) > 1 {
                return checked_len(&shape)
                    .map(|_| Self::record(Op::Task(TaskOp::Matmul), &[a, b], a.dtype(), &shape));
            }
            // With a vector on either side there is nothing for tiles to reuse, and a plain sum fuses
            // with the work around it.
            let (rows, columns) =
                (a.expand_dims(a.rank())?.widened(), b.expand_dims(b.rank() - 2)?.widened());
            let products = rows.try_binary(Binary::Mul, &columns)?;
            let sums = products.wrapping_sum(&[products.rank() - 2])?.cast(a.dtype()).reshape(&shape)?;
            Ok(if k > 1 { sums.differentiated_like(Op::Task(TaskOp::Matmul), &[a, b]) } else { sums })
        };
        if !self.dtype().is_complex() {
            return product(&a, &b);
        }
        let [a_re, a_im, b_re, b_im] = [a.real(), a.imag(), b.real(), b.imag()];
        let re = product(&a_re, &b_re)? - product(&a_im, &b_im)?;
        Self::complex(&re, &(product(&a_re, &b_im)? + product(&a_im, &b_re)?))
    }
}
