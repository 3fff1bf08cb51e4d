//! Filters that are weighted sums.

use fusor_core::Result;
use fusor_core::ir::Reduction;

use super::{Footprint, Mode, extended, in_floats_and_back};
use crate::check::{mismatch, too_large};
use crate::science::signal::rolling;
use crate::science::{as_one, require, table};
use crate::{Method, Tensor, line};

/// Up to this many weights are written out as scalars.
const MOST_WRITTEN_OUT: usize = 65;
const LONGEST_RADIUS: usize = 1 << 24;

/// If it `is_convolution`, the weights are turned about their centre.
pub fn correlate(x: &Tensor, weights: &Tensor, mode: Mode, is_convolution: bool) -> Result<Tensor> {
    x.check_same_device(weights)?;
    if weights.rank() != x.rank() || weights.is_empty() {
        return Err(mismatch(
            x.shape(),
            weights.shape(),
            "the `weights` need the image's rank, and at least one element",
        ));
    }
    let (footprint, axes) = (Footprint::of_size(weights.shape())?, x.all_axes());
    let (footprint, weights) = if is_convolution {
        (footprint.turned(), weights.flip(&axes)?)
    } else {
        (footprint, weights.clone())
    };
    in_floats_and_back(x, |x| {
        footprint.extend(&x, mode)?.correlate(
            &weights.cast(x.dtype()),
            crate::Mode::Valid,
            &axes,
            Method::Auto,
        )
    })
}

/// The correlation of floats along `axis` with an odd number of `weights`, which are the same both ways but for their sign.
pub(super) fn along(x: &Tensor, axis: usize, weights: &[f64], mode: Mode) -> Result<Tensor> {
    let (radius, len) = (weights.len() / 2, x.shape()[axis]);
    let wide = extended(x, axis, (radius, radius), mode)?;
    if weights.len() > MOST_WRITTEN_OUT {
        let weights = table(x, &line(x.rank(), axis, weights.len()), weights.iter().copied())?;
        return wide.correlate(&weights, crate::Mode::Valid, &[axis], Method::Auto);
    }
    as_one([&wide], |[wide]| {
        let pair = |tap: usize| {
            let [before, after] = [tap, 2 * radius - tap].map(|start| wide.stretch(axis, start, len));
            (if weights[tap] == weights[2 * radius - tap] { before + after } else { before - after })
                * weights[tap]
        };
        // The smallest weights are added first.
        Ok((0..radius)
            .map(pair)
            .chain([wide.stretch(axis, radius, len) * weights[radius]])
            .reduce(|a, b| a + b)
            .expect("it has a centre"))
    })
}

fn radius_of(sigma: f64, truncate: f64) -> Result<usize> {
    require(sigma >= 0.0, "sigma", "0 or more", sigma)?;
    require(truncate >= 0.0, "truncate", "0 or more", truncate)?;
    let radius = (truncate * sigma + 0.5) as usize;
    if radius > LONGEST_RADIUS {
        Err(too_large(radius, LONGEST_RADIUS as u128, "cells of a Gaussian's radius"))
    } else {
        Ok(radius)
    }
}

/// The weights that correlate an image with a Gaussian's derivative of this `order`, which is a Hermite polynomial times it.
fn bell(sigma: f64, radius: usize, order: usize) -> Vec<f64> {
    let scaled = (0..=2 * radius).map(|tap| (tap as f64 - radius as f64) / sigma);
    let total: f64 = scaled.clone().map(|z| (-0.5 * z * z).exp()).sum();
    let hermite =
        |z: f64| (0..order).fold([0.0, 1.0], |[before, now], n| [now, z * now - n as f64 * before])[1];
    scaled.map(|z| hermite(z) * (-0.5 * z * z).exp() / total / sigma.powi(order as i32)).collect()
}

pub fn gaussian(x: &Tensor, sigmas: &[f64], orders: &[usize], truncate: f64, mode: Mode) -> Result<Tensor> {
    let radii = sigmas.iter().map(|&sigma| radius_of(sigma, truncate)).collect::<Result<Vec<_>>>()?;
    orders.iter().try_for_each(|&order| require(order <= 32, "order", "at most 32", order))?;
    let blur = |x: Tensor, axis: usize| along(&x, axis, &bell(sigmas[axis], radii[axis], orders[axis]), mode);
    in_floats_and_back(x, |x| (0..x.rank()).filter(|&axis| sigmas[axis] > 1e-15).try_fold(x, blur))
}

pub fn uniform(x: &Tensor, footprint: &Footprint, mode: Mode) -> Result<Tensor> {
    in_floats_and_back(x, |x| Ok(over_box(&x, footprint, mode, Reduction::Sum)? / footprint.count() as f64))
}

/// A reduction over each box, one axis at a time.
pub(super) fn over_box(
    x: &Tensor,
    footprint: &Footprint,
    mode: Mode,
    reduction: Reduction,
) -> Result<Tensor> {
    (0..x.rank()).try_fold(footprint.extend(x, mode)?, |x, axis| {
        rolling::reduce(&x, reduction, footprint.shape[axis], axis)
    })
}

pub fn sobel(x: &Tensor, axis: usize, mode: Mode) -> Result<Tensor> {
    in_floats_and_back(x, |x| {
        let mut others = (0..x.rank()).filter(|&other| other != axis);
        others.try_fold(along(&x, axis, &[-1.0, 0.0, 1.0], mode)?, |x, other| {
            along(&x, other, &[1.0, 2.0, 1.0], mode)
        })
    })
}

pub fn laplace(x: &Tensor, mode: Mode) -> Result<Tensor> {
    in_floats_and_back(x, |x| {
        (0..x.rank()).try_fold(x.filled(0.0), |sum, axis| Ok(sum + along(&x, axis, &[1.0, -2.0, 1.0], mode)?))
    })
}

/// The mean of the cells within three `sigmas`, each weighted by how near it is and by how near its value is.
pub fn bilateral(x: &Tensor, sigmas: &[f64], sigma_value: f64, mode: Mode) -> Result<Tensor> {
    require(sigma_value > 0.0, "sigma_value", "positive", sigma_value)?;
    let radii = sigmas.iter().map(|&sigma| radius_of(sigma, 3.0)).collect::<Result<Vec<_>>>()?;
    let footprint = Footprint::of_size(&Vec::from_iter(radii.iter().map(|radius| 2 * radius + 1)))?;
    in_floats_and_back(x, |x| {
        let (boxes, axes) = footprint.boxes(&footprint.extend(&x, mode)?)?;
        let mut exponents = x.constant(0.0);
        for axis in (0..x.rank()).filter(|&axis| radii[axis] > 0) {
            let distances =
                (boxes.positions_along(axes[axis])?.cast(x.dtype()) - radii[axis] as f64) / sigmas[axis];
            exponents = exponents - distances.square() * 0.5;
        }
        let differences = boxes - x.reshape(&[x.shape(), &vec![1; x.rank()]].concat())?;
        let weights = (exponents - differences.square() * (0.5 / sigma_value / sigma_value)).exp();
        Ok(((&weights * differences).sum(&axes)? / weights.sum(&axes)?).reshape(x.shape())? + x)
    })
}
