//! Fourier transforms along any axes.
//!
//! The primitive transforms only the last axis. So the `fftn` of a matrix transforms its rows, swaps its
//! axes, transforms the rows again, and swaps back.

use fusor_core::ir::{FftKind, Shape, part_of};
use fusor_core::runtime::Device;
use fusor_core::{DType, Result};

use super::check::invalid;
use crate::{Tensor, working};

impl Tensor {
    pub fn fft(&self, axes: &[usize]) -> Result<Self> {
        complex_transforms(self, axes, FftKind::Forward)
    }

    pub fn ifft(&self, axes: &[usize]) -> Result<Self> {
        Ok(complex_transforms(self, axes, FftKind::Inverse)? / self.count(axes) as f64)
    }

    pub fn rfft(&self, axes: &[usize]) -> Result<Self> {
        let (&halved, others) = halved_axis(axes)?;
        transform(self, halved, FftKind::RealForward, self.shape()[halved])?.fft(others)
    }

    pub fn irfft(&self, lens: &[usize], axes: &[usize]) -> Result<Self> {
        let (&halved, others) = halved_axis(axes)?;
        if lens.len() != axes.len() || lens.contains(&0) {
            let reason = format_args!("give a length of at least 1 for each of axes {axes:?}, not {lens:?}");
            return Err(invalid(reason));
        }
        let mut shape = Shape::from_slice(self.shape());
        axes.iter().zip(lens).for_each(|(&axis, &len)| shape[axis] = len);
        self.device().check_new(part_of(self.dtype()), &shape)?;
        let terms = |axis: usize| if axis == halved { shape[axis] / 2 + 1 } else { shape[axis] };
        let fitted = axes.iter().try_fold(self.clone(), |x, &axis| x.padded_slice(axis, 0, terms(axis)))?;
        let spectra = complex_transforms(&fitted, others, FftKind::Inverse)?;
        let signal = transform(&spectra, halved, FftKind::RealInverse, shape[halved])?;
        Ok(&signal / signal.count(axes) as f64)
    }

    pub fn fftshift(&self, axes: &[usize]) -> Result<Self> {
        axes.iter().try_fold(self.clone(), |x, &axis| x.roll(x.shape()[axis] as i128 / 2, axis))
    }

    pub fn ifftshift(&self, axes: &[usize]) -> Result<Self> {
        axes.iter().try_fold(self.clone(), |x, &axis| x.roll(-(x.shape()[axis] as i128 / 2), axis))
    }
}

/// The axis of the real transform, and the others.
fn halved_axis(axes: &[usize]) -> Result<(&usize, &[usize])> {
    axes.split_last().ok_or_else(|| invalid("a real transform needs at least one axis"))
}

fn complex_transforms(x: &Tensor, axes: &[usize], kind: FftKind) -> Result<Tensor> {
    let dtype = if part_of(x.dtype()) == DType::F32 { DType::Complex64 } else { DType::Complex128 };
    // The last axis goes first, while it needs no transpose.
    let mut order = (0..x.rank()).rev().filter(|axis| axes.contains(axis));
    order.try_fold(x.cast(dtype), |x, axis| transform(&x, axis, kind, x.shape()[axis]))
}

/// One unscaled transform, of a signal of `len` samples.
fn transform(x: &Tensor, axis: usize, kind: FftKind, len: usize) -> Result<Tensor> {
    if len == 0 {
        return Err(invalid(format_args!("axis {axis} of shape {:?} is empty", x.shape())));
    }
    Ok(x.swap_axes(axis, x.rank() - 1).fft_rows(kind, len).swap_axes(axis, x.rank() - 1))
}

/// `is_half` is for the terms of a real transform, of which none has a negative frequency.
pub fn frequencies(device: Device, dtype: DType, len: usize, spacing: f64, is_half: bool) -> Result<Tensor> {
    let (duration, terms) = (spacing * len as f64, if is_half { len / 2 + 1 } else { len });
    if duration == 0.0 {
        return Err(invalid("neither the length nor the spacing can be 0"));
    }
    device.check_new(dtype, &[terms])?;
    let term = Tensor::iota(device, &[terms]);
    let mut cycles = term.cast(working(dtype));
    if !is_half {
        cycles = term.ge(len.div_ceil(2) as f64).select(-(len as f64 - &term).cast(working(dtype)), cycles);
    }
    Ok((cycles / duration).cast(dtype))
}
