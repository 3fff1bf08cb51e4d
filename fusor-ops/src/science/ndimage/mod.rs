//! Filters and measurements of images of any rank, with the conventions of SciPy's `ndimage`.
//!
//! A filter extends its image by a [`Mode`], and then reads shifted slices of that. So it is a stencil like any other.

pub mod colour;
pub mod filters;
mod footprint;
pub mod ranks;
pub mod regions;
pub mod resample;

use fusor_core::ir::EdgeRule;
use fusor_core::{DType, Result};

pub use self::footprint::Footprint;
use crate::check::invalid;
use crate::{Exact, Tensor, concat};

const MOST_CHANNELS: usize = 8;

/// What lies beyond the edges of an image, by SciPy's names. Only interpolation tells the last two from their namesakes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Mode {
    /// The mirror image in the edge: `2 1 | 1 2 3 | 3 2`. SciPy's filters have it by default.
    #[default]
    Reflect,
    /// This value: `0 0 | 1 2 3 | 0 0`. Interpolation gives it anywhere past the last samples, and has 0 by default in SciPy.
    Constant(f64),
    /// The nearer end: `1 1 | 1 2 3 | 3 3`.
    Nearest,
    /// The mirror image in the last sample: `3 2 | 1 2 3 | 2 1`.
    Mirror,
    /// The other end: `2 3 | 1 2 3 | 1 2`. Interpolation takes the first and the last sample for one place.
    Wrap,
    /// `Constant`, with interpolation between the last samples and the value.
    GridConstant(f64),
    /// `Wrap`, with interpolation between the last sample and the first.
    GridWrap,
}

/// `x` with more cells `before` and `after` along `axis`, which is not empty.
///
/// A kernel would crawl along the three channels of a photo, so such an image is joined to its borders as whole rows.
fn extended(x: &Tensor, axis: usize, (before, after): (usize, usize), mode: Mode) -> Result<Tensor> {
    let (len, reach, inner) =
        (x.shape()[axis], before.max(after) + 1, x.shape()[axis + 1..].iter().product::<usize>());
    if !(2..=MOST_CHANNELS).contains(&inner) || reach == 1 || 2 * reach >= len {
        return padded(x, axis, (before, after), mode);
    }
    let ends = concat(&[&x.stretch(axis, 0, reach), &x.stretch(axis, len - reach, reach)], axis)?;
    let ends = padded(&ends, axis, (before, after), mode)?;
    let as_rows = |own: &Tensor| own.reshape(&[&x.shape()[..axis], &[own.shape()[axis] * inner]].concat());
    let parts = [
        as_rows(&ends.stretch(axis, 0, before))?,
        as_rows(x)?,
        as_rows(&ends.stretch(axis, before + 2 * reach, after))?,
    ];
    concat(&parts.each_ref(), axis)?.reshape(&x.shape_with(axis, &[before + len + after]))
}

fn padded(x: &Tensor, axis: usize, (before, after): (usize, usize), mode: Mode) -> Result<Tensor> {
    let widths = Vec::from_iter((0..x.rank()).map(|own| if own == axis { (before, after) } else { (0, 0) }));
    let (len, mirrored) = (x.shape()[axis], |start, extent| x.stretch(axis, start, extent).flip(&[axis]));
    match mode {
        Mode::Constant(value) | Mode::GridConstant(value) => {
            x.pad_by(&widths, Err(&Exact::Real(value).to_bytes(x.dtype())[..x.dtype().size()]))
        }
        Mode::Wrap | Mode::GridWrap => x.pad_by(&widths, Ok(EdgeRule::Wrap)),
        Mode::Mirror => x.pad_by(&widths, Ok(EdgeRule::Reflect)),
        Mode::Reflect if before.max(after) > len => {
            let period = concat(&[x, &mirrored(0, len)?], axis)?.pad_by(&widths, Ok(EdgeRule::Wrap))?;
            Ok(period.stretch(axis, 0, period.shape()[axis] - len))
        }
        Mode::Reflect if before.max(after) > 1 => {
            concat(&[&mirrored(0, before)?, x, &mirrored(len - after, after)?], axis)
        }
        Mode::Reflect | Mode::Nearest => x.pad_by(&widths, Ok(EdgeRule::Clamp)),
    }
}

/// NumPy's `pad` in its mode `symmetric`.
pub fn mirrored(x: &Tensor, widths: &[(usize, usize)]) -> Result<Tensor> {
    // This checks the widths.
    x.pad_by(widths, Ok(EdgeRule::Clamp))?;
    widths.iter().enumerate().try_fold(x.clone(), |x, (axis, &own)| extended(&x, axis, own, Mode::Reflect))
}

/// `x` in floats that hold its elements, as far as its device has them.
fn in_floats(x: &Tensor) -> Tensor {
    match x.dtype() {
        dtype if !dtype.is_integer() => x.widened(),
        dtype if dtype.size() >= 4 && x.device().check_dtype(DType::F64).is_ok() => x.cast(DType::F64),
        _ => x.cast(DType::F32),
    }
}

/// Floats as elements of an image. A cast to integers saturates.
fn as_pixels(x: &Tensor, dtype: DType) -> Tensor {
    if dtype.is_integer() { x.round().cast(dtype) } else { x.cast(dtype) }
}

/// `work` on an image in floats, unless it is empty.
fn in_floats_and_back(x: &Tensor, work: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Tensor> {
    if x.is_empty() { Ok(x.clone()) } else { Ok(as_pixels(&work(in_floats(x))?, x.dtype())) }
}

/// A parameter that was given for every axis, or as `Err` for them all.
pub fn per_axis<V: Copy>(name: &str, given: Result<&[V], V>, shape: &[usize]) -> Result<Vec<V>> {
    match given {
        Ok(list) if list.len() != shape.len() => Err(invalid(format_args!(
            "`{name}` has {} values; give one for each axis of shape {shape:?}",
            list.len()
        ))),
        _ => Ok(given.map_or_else(|value| vec![value; shape.len()], <[V]>::to_vec)),
    }
}
