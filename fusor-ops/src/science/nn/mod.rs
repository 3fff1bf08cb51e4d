//! The operations of neural networks. Layers and optimisers are the user's code.

mod attention;
mod pool;

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use fusor_core::{DType, Result};

pub use self::attention::{Attention, attention};
pub use self::pool::Pool2d;
use super::{require, require_all};
use crate::check::{check_positions, invalid, mismatch};
use crate::transform::Closure;
use crate::{Conv2d, Tensor};

/// `formula` in at least single precision.
fn widely(x: &Tensor, formula: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
    formula(&x.widened()).cast(x.dtype())
}

pub fn relu(x: &Tensor) -> Tensor {
    x.le(0.0).select(0.0, x)
}

pub fn gelu(x: &Tensor) -> Tensor {
    widely(x, |x| x * 0.5 * ((x * FRAC_1_SQRT_2).erf() + 1.0))
}

pub fn gelu_tanh(x: &Tensor) -> Tensor {
    widely(x, |x| x * ((x.square() * 0.044715 + 1.0) * x * (2.0 * FRAC_2_PI.sqrt())).sigmoid())
}

pub fn silu(x: &Tensor) -> Tensor {
    widely(x, |x| x * x.sigmoid())
}

/// Each line along the last axis over its root mean square, then scaled. With a `bias`, it first loses its mean.
pub fn normalised(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>, epsilon: f64) -> Result<Tensor> {
    require(epsilon >= 0.0, "epsilon", "0 or more", epsilon)?;
    let (wide, last) = (x.widened(), [crate::axis_of(-1, x.shape())?]);
    let fitted = |own: &Tensor| x.fitted(own, x.shape()).map(|own| own.widened());
    let centred = if bias.is_some() { &wide - wide.mean(&last)? } else { wide };
    let scaled = &centred * (centred.square().mean(&last)? + epsilon).sqrt().recip() * fitted(weight)?;
    Ok(bias.map_or(Ok(scaled.clone()), |bias| fitted(bias).map(|bias| scaled + bias))?.cast(x.dtype()))
}

/// For each label, a last axis that is true at that class.
pub fn one_hot(labels: &Tensor, classes: usize) -> Result<Tensor> {
    check_positions(classes)?;
    if !labels.dtype().is_integer() {
        return Err(invalid(format_args!("labels are integers, not {}", labels.dtype())));
    }
    labels.device().check_new(DType::Bool, &[labels.shape(), &[classes]].concat())?;
    if !labels.is_empty() && !labels.are_positions_below(classes) {
        let (wide, reason) =
            (labels.cast(DType::I64), format!("each label must be from 0 to below {classes}"));
        if labels.node.is_traced() {
            require_all(&(wide.ge(0.0) & wide.lt(classes as f64)), reason)?;
        } else if let Some(bad) =
            labels.integer_extremes()?.iter().find(|own| !(0..classes as i128).contains(own))
        {
            return Err(invalid(format_args!("{reason}, but one is {bad}")));
        }
    }
    Ok(labels.cast(DType::U32).expand_dims(labels.rank())?.eq(Tensor::iota(labels.device(), &[classes])))
}

pub fn cross_entropy(logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
    logits.check_same_device(labels)?;
    let Some((&classes, _)) = logits.shape().split_last().filter(|(_, batch)| *batch == labels.shape())
    else {
        return Err(mismatch(
            logits.shape(),
            labels.shape(),
            "the logits need the labels' shape, and then an axis of classes",
        ));
    };
    let last = [labels.rank()];
    let losses = one_hot(labels, classes)?.select(-logits.widened().log_softmax(&last)?, 0.0).sum(&last)?;
    Ok(losses.mean(&losses.all_axes())?.reshape(&[])?.cast(logits.dtype()))
}

/// The derivative of a convolution in its images, which spreads each pixel over a window.
pub fn conv_transpose2d(
    images: &Tensor,
    filters: &Tensor,
    options: Conv2d,
    extra: [usize; 2],
) -> Result<Tensor> {
    images.check_same_device(filters)?;
    let shape = options.transposed_shape(images.shape(), filters.shape(), extra)?;
    images.device().check_new(images.dtype(), &shape)?;
    let forward = |given: Vec<Tensor>| Ok(vec![given[0].conv2d(filters, options)?]);
    let closure =
        Closure::record(images.device(), &[images.zeros(images.dtype(), &shape)], Box::new(forward))?;
    Ok(closure.reverse(std::slice::from_ref(images), false)?.1.remove(0))
}
