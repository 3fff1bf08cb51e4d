//! SciPy's routines and the rest of NumPy's, as formulas over the operations and the loops beneath.

mod cosine;
mod distributions;
mod exponential;
pub mod ndimage;
pub mod nn;
pub mod numerics;
mod sampling;
pub mod signal;
pub mod sparse;
pub mod special;
mod tridiagonal;

use std::fmt::Display;

use fusor_core::{DType, Result};

pub use self::cosine::{Norm, Trigonometric};
pub use self::sampling::Replace;
pub use self::tridiagonal::solve_tridiagonal;
use crate::check::invalid;
use crate::tracing::Status;
use crate::{Exact, Tensor, transform};

/// Numbers that the host has worked out, with the dtype and device of `like`.
fn table(like: &Tensor, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Result<Tensor> {
    let dtype = like.dtype();
    let bytes = values
        .into_iter()
        .flat_map(|value| Exact::Real(value).to_bytes(dtype).into_iter().take(dtype.size()));
    Tensor::upload(like.device(), dtype, shape, &Vec::from_iter(bytes))
}

/// A formula as one call. As hundreds of plain operations, it could be cut in the middle, where many values are live.
fn as_one<const N: usize>(
    inputs: [&Tensor; N],
    mut formula: impl FnMut([&Tensor; N]) -> Result<Tensor>,
) -> Result<Tensor> {
    let mut untyped = |given: Vec<Tensor>| Ok(vec![formula(std::array::from_fn(|at| &given[at]))?]);
    Ok(transform::call(&inputs.map(Tensor::clone), &mut untyped)?.remove(0))
}

/// Fails with "`name` must be `wanted`, not `value`", unless it `is_right`.
fn require(is_right: bool, name: &str, wanted: impl Display, value: impl Display) -> Result<()> {
    if is_right { Ok(()) } else { Err(invalid(format_args!("`{name}` must be {wanted}, not {value}"))) }
}

/// Fails with this `reason` unless all of a mask is true. It waits for that, or leaves it to the outermost call.
fn require_all(is_right: &Tensor, reason: String) -> Result<()> {
    let has_failed = !is_right.all(&is_right.all_axes())?;
    Status::of(&has_failed, &has_failed.zeros(DType::I64, &[]), move |_| invalid(&reason))?.settle()
}

impl Tensor {
    /// `extent` slices along `axis`, from `start` on.
    fn stretch(&self, axis: usize, start: usize, extent: usize) -> Self {
        self.slice_axis(axis, start, 1, extent)
    }

    /// Every window of this `len` that starts a multiple of `hop` along the last axis, as a new last axis.
    fn frames(&self, len: usize, hop: usize) -> Result<Self> {
        let (last, all) = (self.rank() - 1, self.sliding_window_view(len, self.rank() - 1)?);
        Ok(all.slice_axis(last, 0, hop as isize, all.shape()[last].div_ceil(hop)))
    }

    /// `work` along the last axis, applied along `axis`.
    fn along_last(&self, axis: usize, work: impl FnOnce(&Self) -> Result<Self>) -> Result<Self> {
        Ok(work(&self.move_axis(axis, self.rank() - 1))?.move_axis(self.rank() - 1, axis))
    }

    /// The last axis's extent.
    fn width(&self) -> usize {
        self.shape()[self.rank() - 1]
    }
}

/// The value of a polynomial whose highest coefficient comes first.
fn horner(x: &Tensor, coefficients: &[f64]) -> Tensor {
    coefficients[1..].iter().fold(x.constant(coefficients[0]), |sum, &next| sum * x + next)
}
