//! The triangles and diagonals of matrices. Each keeps a band of diagonals, and zeroes the rest.
//!
//! The diagonals of a 2 × 3 matrix are numbered `[[1, 2, 3], [0, 1, 2]]`. Starting from 0 at the bottom
//! left corner keeps the numbers unsigned.

use fusor_core::Result;
use fusor_core::ir::{Term, ViewMap};

use crate::ops::check::invalid;
use crate::{Boundary, Tensor};

impl Tensor {
    pub fn tril(&self, k: i128) -> Result<Self> {
        self.band(i128::MIN, k)
    }

    pub fn triu(&self, k: i128) -> Result<Self> {
        self.band(k, i128::MAX)
    }

    pub fn diagflat(&self, k: i128) -> Result<Self> {
        // An element of no bytes is zero in every dtype.
        let (gap, zero) = (k.unsigned_abs() as usize, Boundary::Constant(()));
        let column = self.flatten().pad(&[if k < 0 { (gap, 0) } else { (0, gap) }], &zero)?.expand_dims(1)?;
        column.broadcast_to(&[column.len(); 2])?.band(k, k)
    }

    /// Zeroes what is outside diagonals `lowest..=highest`, where the main diagonal is 0.
    fn band(&self, lowest: i128, highest: i128) -> Result<Self> {
        let &[.., rows, columns] = self.shape() else {
            return Err(invalid(format_args!(
                "shape {:?} is not of a matrix or a stack of them",
                self.shape()
            )));
        };
        if self.is_empty() {
            return Ok(self.clone());
        }
        let count = rows + columns - 1;
        let terms = [Term { output: 0, input: 0, step: -1 }, Term { output: 1, input: 0, step: 1 }];
        let map = ViewMap { starts: [rows - 1].into_iter().collect(), terms: terms.into_iter().collect() };
        let numbers = Self::iota(self.device(), &[count]).view(&[rows, columns], map)?;
        let number_of = |diagonal: i128, past| {
            diagonal.saturating_add(rows as i128 - 1 + past).clamp(0, count as i128) as f64
        };
        let inside = numbers.ge(number_of(lowest, 0)) & numbers.lt(number_of(highest, 1));
        inside.try_select(self, &self.zeros(self.dtype(), &[]))
    }
}
