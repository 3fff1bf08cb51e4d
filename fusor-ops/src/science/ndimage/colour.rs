//! Conversions between colour spaces, and the evening out of grey levels, with scikit-image's formulas.
//!
//! White is 1 in floats, and the greatest value in integers.

use fusor_core::ir::Reduction;
use fusor_core::{DType, Result};

use super::{as_pixels, in_floats};
use crate::science::require;
use crate::{Bounds, Tensor, stack};

const LUMINANCE: [f64; 3] = [0.2125, 0.7154, 0.0721];
/// ITU-R BT.601, in levels of which 255 are white.
const TO_YCBCR: [[f64; 3]; 3] =
    [[65.481, 128.553, 24.966], [-37.797, -74.203, 112.0], [112.0, -93.786, -18.214]];
const YCBCR_OF_BLACK: [f64; 3] = [16.0, 128.0, 128.0];
const LEVELS: f64 = 256.0;

type Channels = [Tensor; 3];

fn white(dtype: DType) -> f64 {
    Bounds::of_dtype(dtype).filter(|_| dtype.is_integer()).map_or(1.0, |bounds| bounds.ends()[1] as f64)
}

/// The three along the last axis, as floats.
fn channels(x: &Tensor) -> Result<Channels> {
    require(
        x.shape().last() == Some(&3),
        "image",
        "of 3 channels along its last axis",
        format_args!("of shape {:?}", x.shape()),
    )?;
    let (last, floats) = (x.rank() - 1, in_floats(x));
    let [a, b, c] = [0, 1, 2].map(|channel| floats.stretch(last, channel, 1).squeeze(&[last]));
    Ok([a?, b?, c?])
}

/// `convert` is given the channels, and what white is.
fn converted(x: &Tensor, convert: impl FnOnce(Channels, f64) -> Channels) -> Result<Tensor> {
    stack(
        &convert(channels(x)?, white(x.dtype())).map(|own| as_pixels(&own, x.dtype())).each_ref(),
        x.rank() - 1,
    )
}

fn mixed([a, b, c]: &Channels, weights: [f64; 3]) -> Tensor {
    a * weights[0] + b * weights[1] + c * weights[2]
}

pub fn rgb2gray(x: &Tensor) -> Result<Tensor> {
    Ok(as_pixels(&mixed(&channels(x)?, LUMINANCE), x.dtype()))
}

pub fn gray2rgb(x: &Tensor) -> Result<Tensor> {
    x.expand_dims(x.rank())?.broadcast_to(&[x.shape(), &[3]].concat())
}

pub fn rgb2hsv(x: &Tensor) -> Result<Tensor> {
    converted(x, |[red, green, blue], white| {
        let value = red.maximum(&green).maximum(&blue);
        let range = &value - red.minimum(&green).minimum(&blue);
        let (is_grey, is_blue, is_green) = (range.eq(0.0), blue.eq(&value), green.eq(&value));
        let lean = is_blue.select(&red - &green, is_green.select(&blue - &red, &green - &blue))
            / is_grey.select(1.0, &range);
        let sixths = lean + is_blue.select(4.0, is_green.cast(value.dtype()) * 2.0);
        let hue = is_grey.select(0.0, sixths.lt(0.0).select(&sixths + 6.0, &sixths));
        [hue * (white / 6.0), &range / is_grey.select(1.0, &value) * white, value]
    })
}

pub fn hsv2rgb(x: &Tensor) -> Result<Tensor> {
    converted(x, |[hue, saturation, value], white| {
        [5.0, 3.0, 1.0].map(|start| {
            let turn = &hue * white.recip() + start / 6.0;
            let sixths = (&turn - turn.floor()) * 6.0;
            &value
                - &value
                    * &saturation
                    * white.recip()
                    * sixths.minimum(4.0 - &sixths).minimum(1.0).maximum(0.0)
        })
    })
}

/// What one of 255 levels is. Floats count in levels.
fn level(dtype: DType) -> f64 {
    if dtype.is_integer() { white(dtype) / 255.0 } else { 1.0 }
}

pub fn rgb2ycbcr(x: &Tensor) -> Result<Tensor> {
    let level = level(x.dtype());
    converted(x, |rgb, white| {
        [0, 1, 2].map(|row| {
            mixed(&rgb, TO_YCBCR[row].map(|own| own * level / white)) + YCBCR_OF_BLACK[row] * level
        })
    })
}

pub fn ycbcr2rgb(x: &Tensor) -> Result<Tensor> {
    let entry = |row: usize, column: usize| TO_YCBCR[row % 3][column % 3];
    let cofactor = |row: usize, column: usize| {
        entry(row + 1, column + 1) * entry(row + 2, column + 2)
            - entry(row + 1, column + 2) * entry(row + 2, column + 1)
    };
    let (determinant, level) =
        ((0..3).map(|column| entry(0, column) * cofactor(0, column)).sum::<f64>(), level(x.dtype()));
    converted(x, |given, white| {
        let given = [0, 1, 2].map(|at| &given[at] - YCBCR_OF_BLACK[at] * level);
        [0, 1, 2].map(|row| {
            mixed(&given, [0, 1, 2].map(|column| cofactor(column, row) / determinant * white / level))
        })
    })
}

/// Each element becomes the share that is no brighter, times white. Narrow integers have a bin for each value.
pub fn equalize_hist(x: &Tensor) -> Result<Tensor> {
    let (dtype, flat) = (x.dtype(), x.flatten());
    let floats = in_floats(&flat);
    let shares = |bins: &Tensor, count: f64| {
        let counts = bins
            .zeros(DType::U32, &[count as usize])
            .add_at(0, bins, &bins.constant(1.0))?
            .cumulative(Reduction::Sum, 0);
        let counts = counts.cast(floats.dtype());
        Ok::<_, fusor_core::Error>(&counts / counts.stretch(0, counts.len() - 1, 1) * white(dtype))
    };
    if x.is_empty() {
        return Ok(x.clone());
    }
    if let Some([least, greatest]) =
        Bounds::of_dtype(dtype).filter(|_| dtype.is_integer() && dtype.size() <= 2).map(Bounds::ends)
    {
        let bins = (flat.cast(DType::I32) - least as f64).cast(DType::U32);
        return as_pixels(&shares(&bins, (greatest - least + 1) as f64)?, dtype)
            .gather(0, &bins)?
            .reshape(x.shape());
    }
    let finite = floats.is_finite();
    let [low, high] = [
        finite.select(&floats, f64::INFINITY).min(&[0])?,
        finite.select(&floats, f64::NEG_INFINITY).max(&[0])?,
    ];
    let place = high.gt(&low).select(
        (&floats - &low) * (LEVELS / high.gt(&low).select(&high - &low, 1.0)),
        &floats - &low + LEVELS / 2.0,
    );
    // A scatter passes over a position that is out of range.
    let shares = shares(&finite.select(place.minimum(LEVELS - 1.0), LEVELS).cast(DType::U32), LEVELS)?;
    let from_centres = (place - 0.5).maximum(0.0).minimum(LEVELS - 1.0);
    let bin = from_centres.floor().minimum(LEVELS - 2.0);
    let [here, next] =
        [0, 1].map(|start| shares.stretch(0, start, LEVELS as usize - 1).gather(0, &bin.cast(DType::U32)));
    let (here, next) = (here?, next?);
    as_pixels(&((next - &here) * (from_centres - bin) + here), dtype).reshape(x.shape())
}
