//! The exponential of a matrix: Taylor's series of `a / 2^s`, squared `s` times. It is all products, so it stays on the device.

use fusor_core::ir::part_of;
use fusor_core::{DType, Result};

use super::require_all;
use crate::check::invalid;
use crate::transform::repeat;
use crate::{MatrixNorm, Tensor};

/// The squarings of a traced matrix, whose size cannot be read. Those that it does not need change nothing.
const TRACED_SQUARINGS: usize = 32;
/// The series is summed as a polynomial in this power.
const BLOCK: usize = 4;

/// From the identity up to the power `BLOCK`.
fn powers(a: &Tensor) -> Result<Vec<Tensor>> {
    let (square, identity) = (a.matmul(a)?, Tensor::eye(a.device(), a.dtype(), a.width())?);
    Ok(vec![identity, a.clone(), square.clone(), square.matmul(a)?, square.matmul(&square)?])
}

/// Each matrix's `s`. The norms of powers bound the series more tightly than its own norm, if it is far from symmetric.
fn squarings(a: &Tensor) -> Result<Tensor> {
    let powers = powers(a)?;
    let bits = |power: usize| {
        Ok::<_, fusor_core::Error>(powers[power].matrix_norm(MatrixNorm::One)?.log2() / power as f64)
    };
    let (plain, tighter) = (bits(1)?, bits(3)?.maximum(bits(4)?));
    let needed = tighter.lt(&plain).select(tighter, plain).ceil();
    // A matrix that is not finite gives NaN without any.
    needed.is_finite().select(needed.maximum(0.0), 0.0).expand_dims(needed.rank())?.expand_dims(needed.rank())
}

impl Tensor {
    pub fn expm(&self) -> Result<Self> {
        let (_, rows, columns) = self.matrices()?;
        if rows != columns {
            return Err(invalid(format_args!("it needs square matrices, not shape {:?}", self.shape())));
        } else if self.is_empty() {
            return Ok(self.clone());
        }
        let a = self.widened();
        let needed = squarings(&a.stop_gradient())?;
        let powers = powers(&(&a * (-&needed).exp2().cast(a.dtype())))?;
        // The first term left out is below the rounding of 1.
        let terms = if part_of(a.dtype()) == DType::F64 { 20 } else { 12 };
        let weight = |term: usize| (1..=term).fold(1.0, |weight, factor| weight / factor as f64);
        let block = |first: usize| {
            (0..BLOCK).rev().map(|at| &powers[at] * weight(first + at)).reduce(|sum, term| sum + term)
        };
        let mut blocks = (0..terms).step_by(BLOCK).rev().filter_map(block);
        let highest = blocks.next().expect("there are several");
        let series =
            blocks.try_fold(highest, |sum, lower| sum.matmul(&powers[BLOCK]).map(|raised| raised + lower))?;

        let steps = if a.node.is_traced() {
            let reason = format!("in a traced function, its norm must be below 2^{TRACED_SQUARINGS}");
            require_all(&needed.le(TRACED_SQUARINGS as f64), reason).map(|()| TRACED_SQUARINGS)?
        } else {
            needed.max(&needed.all_axes())?.item()?.real() as usize
        };
        let square = |done: &Tensor, so_far: Vec<Tensor>, _| {
            Ok(vec![needed.gt(done.cast(needed.dtype())).select(so_far[0].matmul(&so_far[0])?, &so_far[0])])
        };
        Ok(repeat(a.device(), (steps, None), &[series], &[], &square)?.remove(0).cast(self.dtype()))
    }
}
