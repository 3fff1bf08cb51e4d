//! Discrete Fourier transforms of any length, with NumPy's conventions.
//!
//! The forward transforms are unscaled, and the inverses divide by the length. The axes that are not
//! transformed are a batch. Elements are `f32`, `f64` or complex numbers of either;
//! [`cast`](Array::cast) others first. To transform at another length, [`pad`](Array::pad) or
//! [`slice`](Array::slice) first.
//!
//! ```
//! # use fusor::{fft, prelude::*};
//! // Two seconds of a 5 Hz tone, at 32 samples a second.
//! let time = Array::arange(0.0f32, 2.0, 1.0 / 32.0)?;
//! let tone = (time * 5.0 * std::f32::consts::TAU).sin();
//! let loudest = fft::rfft(&tone, 0)?.abs().argmax(0)?;
//! assert_eq!(fft::rfftfreq(64, 1.0f32 / 32.0)?.take(&loudest, 0)?.item()?, 5.0);
//! # Ok::<(), Error>(())
//! ```

use fusor_core::graph::Node;
use fusor_core::ir::{EdgeRule, FftKind, part_of};
use fusor_core::{DType, error};

use crate::args::{ChosenAxes, Dims, axis_of};
use crate::element::working;
use crate::elementwise::arithmetic::each_part;
use crate::elementwise::expr::Expr;
use crate::view::line;
use crate::{Array, Axes, Complex, Element, Float, Inexact, Int, Result, Shape, get_active_device};

/// The transform along `axis` of real or complex elements.
///
/// ```
/// # use fusor::{fft, prelude::*};
/// let spectrum = fft::fft(&Array::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [4])?, 0)?;
/// assert_eq!(spectrum.real().round().to_vec()?, [10.0, -2.0, -2.0, -2.0]);
/// assert_eq!(spectrum.imag().round().to_vec()?, [0.0, 2.0, 0.0, -2.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If `axis` is out of range or empty, as for every transform.
pub fn fft<T: Inexact>(a: &Array<T>, axis: impl Int) -> Result<Array<Complex<T::Part>>>
where
    Complex<T::Part>: Inexact,
{
    forward("fft", &a.tensor.node, &[axis_of("fft", axis, a.shape())?]).map(Array::from_node)
}

/// The inverse of [`fft`].
///
/// ```
/// # use fusor::{fft, prelude::*};
/// let a = Array::from_slice(&[1.0f32, 2.0, 3.0], [3])?;
/// assert_eq!(fft::ifft(&fft::fft(&a, 0)?, 0)?.real().round().to_vec()?, [1.0, 2.0, 3.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn ifft<T: Inexact>(a: &Array<T>, axis: impl Int) -> Result<Array<Complex<T::Part>>>
where
    Complex<T::Part>: Inexact,
{
    inverse("ifft", &a.tensor.node, &[axis_of("ifft", axis, a.shape())?]).map(Array::from_node)
}

/// [`fft`] along each of `axes`: `..` for all, or a list such as `[-2, -1]`.
///
/// ```
/// # use fusor::{fft, prelude::*};
/// let spectrum = fft::fftn(&Array::<f32>::ones([2, 2])?, ..)?;
/// assert_eq!(spectrum.real().to_vec()?, [4.0, 0.0, 0.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If an axis is out of range, empty or named twice.
pub fn fftn<T: Inexact>(a: &Array<T>, axes: impl Axes) -> Result<Array<Complex<T::Part>>>
where
    Complex<T::Part>: Inexact,
{
    forward("fftn", &a.tensor.node, &ChosenAxes::of("fftn", axes, a.shape())?.axes).map(Array::from_node)
}

/// The inverse of [`fftn`].
///
/// ```
/// # use fusor::{fft, prelude::*};
/// let impulse = fft::ifftn(&Array::<f32>::ones([2, 2])?, ..)?;
/// assert_eq!(impulse.real().to_vec()?, [1.0, 0.0, 0.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn ifftn<T: Inexact>(a: &Array<T>, axes: impl Axes) -> Result<Array<Complex<T::Part>>>
where
    Complex<T::Part>: Inexact,
{
    inverse("ifftn", &a.tensor.node, &ChosenAxes::of("ifftn", axes, a.shape())?.axes).map(Array::from_node)
}

/// The first `n / 2 + 1` terms of the [`fft`] of `n` real elements. The others are their conjugates.
///
/// ```
/// # use fusor::{fft, prelude::*};
/// let spectrum = fft::rfft(&Array::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [4])?, 0)?;
/// assert_eq!(spectrum.real().round().to_vec()?, [10.0, -2.0, -2.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn rfft<T: Float>(a: &Array<T>, axis: impl Int) -> Result<Array<Complex<T>>>
where
    Complex<T>: Inexact,
{
    real_forward("rfft", &a.tensor.node, &[axis_of("rfft", axis, a.shape())?]).map(Array::from_node)
}

/// The `len` real elements whose [`rfft`] is `a`, which is cut or padded with zeros to `len / 2 + 1`
/// terms.
///
/// ```
/// # use fusor::{fft, prelude::*};
/// let a = Array::from_slice(&[1.0f32, 2.0, 3.0], [3])?;
/// assert_eq!(fft::irfft(&fft::rfft(&a, 0)?, 3, 0)?.round().to_vec()?, [1.0, 2.0, 3.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If `axis` is out of range, or `len` is 0 or too large.
pub fn irfft<T: Float>(a: &Array<Complex<T>>, len: usize, axis: impl Int) -> Result<Array<T>> {
    real_inverse("irfft", &a.tensor.node, &[len], &[axis_of("irfft", axis, a.shape())?]).map(Array::from_node)
}

/// [`rfft`] along the last of `axes`, and then [`fft`] along the others.
///
/// ```
/// # use fusor::{fft, prelude::*};
/// assert_eq!(fft::rfftn(&Array::<f32>::ones([4, 6])?, ..)?.shape(), [4, 4]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there are no axes, or one is out of range, empty or named twice.
pub fn rfftn<T: Float>(a: &Array<T>, axes: impl Axes) -> Result<Array<Complex<T>>>
where
    Complex<T>: Inexact,
{
    real_forward("rfftn", &a.tensor.node, &ChosenAxes::of("rfftn", axes, a.shape())?.axes)
        .map(Array::from_node)
}

/// The inverse of [`rfftn`]. The result has `lens` along `axes`, and `a` is cut or padded with zeros
/// to fit.
///
/// ```
/// # use fusor::{fft, prelude::*};
/// let a = Array::arange(0.0f32, 6.0, 1.0)?.reshape([2, 3])?;
/// let back = fft::irfftn(&fft::rfftn(&a, ..)?, a.shape(), ..)?;
/// assert_eq!(back.round().to_vec()?, a.to_vec()?);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there are no axes, one is out of range or named twice, or `lens` does not have a length of at
/// least 1 for each.
pub fn irfftn<T: Float>(a: &Array<Complex<T>>, lens: impl Shape, axes: impl Axes) -> Result<Array<T>> {
    let axes = ChosenAxes::of("irfftn", axes, a.shape())?.axes;
    real_inverse("irfftn", &a.tensor.node, &lens.to_dims(), &axes).map(Array::from_node)
}

/// Rolls each of `axes` so that frequency 0 is in the middle.
///
/// ```
/// # use fusor::{fft, prelude::*};
/// let frequencies = Array::from_slice(&[0, 1, 2, -2, -1], [5])?;
/// assert_eq!(fft::fftshift(&frequencies, ..)?.to_vec()?, [-2, -1, 0, 1, 2]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If an axis is out of range or named twice.
pub fn fftshift<T: Element>(a: &Array<T>, axes: impl Axes) -> Result<Array<T>> {
    let axes = ChosenAxes::of("fftshift", axes, a.shape())?.axes;
    axes.iter().try_fold(a.clone(), |a, &axis| a.roll(a.shape()[axis] / 2, axis))
}

/// The inverse of [`fftshift`], from which it differs at odd lengths.
///
/// ```
/// # use fusor::{fft, prelude::*};
/// assert_eq!(fft::ifftshift(&Array::arange(-2, 3, 1)?, ..)?.to_vec()?, [0, 1, 2, -2, -1]);
/// # Ok::<(), Error>(())
/// ```
pub fn ifftshift<T: Element>(a: &Array<T>, axes: impl Axes) -> Result<Array<T>> {
    let axes = ChosenAxes::of("ifftshift", axes, a.shape())?.axes;
    axes.iter().try_fold(a.clone(), |a, &axis| a.roll(a.shape()[axis].div_ceil(2), axis))
}

/// The frequency of each term of the [`fft`] of `len` samples that are `spacing` apart, in cycles per
/// unit of the spacing. The array is on the active device.
///
/// ```
/// # use fusor::{fft, prelude::*};
/// assert_eq!(fft::fftfreq(4, 0.5f32)?.to_vec()?, [0.0, 0.5, -1.0, -0.5]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If `len` or `spacing` is 0, and as every constructor.
pub fn fftfreq<T: Float>(len: usize, spacing: T) -> Result<Array<T>> {
    frequencies("fftfreq", T::DTYPE, len, spacing.to_f64(), false).map(Array::from_node)
}

/// As [`fftfreq`], for the `len / 2 + 1` terms of an [`rfft`].
///
/// ```
/// # use fusor::{fft, prelude::*};
/// assert_eq!(fft::rfftfreq(4, 0.5f32)?.to_vec()?, [0.0, 0.5, 1.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn rfftfreq<T: Float>(len: usize, spacing: T) -> Result<Array<T>> {
    frequencies("rfftfreq", T::DTYPE, len, spacing.to_f64(), true).map(Array::from_node)
}

fn frequencies(
    op: &'static str,
    dtype: DType,
    len: usize,
    spacing: Option<f64>,
    is_half: bool,
) -> Result<Node> {
    let Some(duration) = spacing.map(|spacing| spacing * len as f64).filter(|&duration| duration != 0.0)
    else {
        return Err(error::invalid(op, "neither the length nor the spacing can be 0"));
    };
    let (device, terms) = (get_active_device()?.0, if is_half { len / 2 + 1 } else { len });
    Node::check_new(op, device, dtype, &[terms])?;
    let term = Expr::iota(device, &[terms])?;
    let mut cycles = term.cast(working(dtype));
    if !is_half {
        cycles = term.ge(len.div_ceil(2) as f64).select(-(len as f64 - &term).cast(working(dtype)), cycles);
    }
    Ok((cycles / duration).cast(dtype).0)
}

/// One unscaled transform, of a signal of `len` samples.
fn along(op: &'static str, x: &Node, axis: usize, kind: FftKind, len: usize) -> Result<Node> {
    if len == 0 {
        return Err(error::invalid(op, format_args!("axis {axis} of shape {:?} is empty", x.shape())));
    }
    let last = x.rank() - 1;
    Ok(x.swap_axes(axis, last).fft(kind, len).swap_axes(axis, last))
}

fn complex_transforms(op: &'static str, x: &Node, axes: &[usize], kind: FftKind) -> Result<Node> {
    let x = x.cast(if part_of(x.dtype()) == DType::F32 { DType::Complex64 } else { DType::Complex128 })?;
    // The last axis goes first, while it needs no transpose.
    let mut order = (0..x.rank()).rev().filter(|axis| axes.contains(axis));
    order.try_fold(x, |x, axis| along(op, &x, axis, kind, x.shape()[axis]))
}

/// Divides by the number of samples along `axes`.
fn normalised(x: &Node, axes: &[usize]) -> Node {
    let samples = axes.iter().map(|&axis| x.shape()[axis] as f64).product::<f64>();
    each_part(x, &|part| part / samples)
}

pub(crate) fn forward(op: &'static str, x: &Node, axes: &[usize]) -> Result<Node> {
    complex_transforms(op, x, axes, FftKind::Forward)
}

pub(crate) fn inverse(op: &'static str, x: &Node, axes: &[usize]) -> Result<Node> {
    Ok(normalised(&complex_transforms(op, x, axes, FftKind::Inverse)?, axes))
}

/// The axis of the real transform, and the others.
fn halved_axis<'a>(op: &'static str, axes: &'a [usize]) -> Result<(&'a usize, &'a [usize])> {
    axes.split_last().ok_or_else(|| error::invalid(op, "a real transform needs at least one axis"))
}

pub(crate) fn real_forward(op: &'static str, x: &Node, axes: &[usize]) -> Result<Node> {
    let (&halved, others) = halved_axis(op, axes)?;
    forward(op, &along(op, x, halved, FftKind::RealForward, x.shape()[halved])?, others)
}

pub(crate) fn real_inverse(op: &'static str, x: &Node, lens: &[usize], axes: &[usize]) -> Result<Node> {
    let (&halved, others) = halved_axis(op, axes)?;
    if lens.len() != axes.len() || lens.contains(&0) {
        let reason = format_args!("give a length of at least 1 for each of axes {axes:?}, not {lens:?}");
        return Err(error::invalid(op, reason));
    }
    let mut shape = Dims::from_slice(x.shape());
    axes.iter().zip(lens).for_each(|(&axis, &len)| shape[axis] = len);
    Node::check_new(op, x.device(), part_of(x.dtype()), &shape)?;
    let terms = |axis: usize| if axis == halved { shape[axis] / 2 + 1 } else { shape[axis] };
    let fitted = axes.iter().try_fold(x.clone(), |x, &axis| window(op, &x, axis, 0, terms(axis)))?;
    let spectra = complex_transforms(op, &fitted, others, FftKind::Inverse)?;
    Ok(normalised(&along(op, &spectra, halved, FftKind::RealInverse, shape[halved])?, axes))
}

/// `extent` elements along `axis` from position `start` on, with zeros beyond either end.
pub(crate) fn window(op: &'static str, x: &Node, axis: usize, start: isize, extent: usize) -> Result<Node> {
    let (len, mut shape) = (x.shape()[axis], Dims::from_slice(x.shape()));
    shape[axis] = extent;
    let zero = Node::splat(x.device(), x.dtype(), Dims::new(), &[]);
    match usize::try_from(start) {
        Ok(0) if extent == len => Ok(x.clone()),
        _ if len == 0 => zero.broadcast_to(op, &shape),
        Ok(start) if start + extent <= len => Ok(x.slice_axis(axis, start, 1, extent)),
        _ => {
            let inside = Node::inside(x.device(), &line(x.rank(), axis, extent), axis, start, len);
            Node::select(op, &inside, &x.fold(op, axis, EdgeRule::Clamp, start, extent)?, &zero)
        }
    }
}
