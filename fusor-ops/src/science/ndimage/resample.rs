//! Reading an image between its samples, by splines.
//!
//! A cubic spline's coefficients come from a recursive filter whose echoes shrink by 0.27 a cell. So a few dozen weights give them to
//! the last bit, and that filter is a stencil.

use fusor_core::ir::Shape;
use fusor_core::{DType, Result};

use super::{Mode, as_pixels, extended, filters, in_floats};
use crate::check::{check_positions, checked_len, invalid, mismatch, too_large};
use crate::science::{as_one, horner, require};
use crate::{OutOfRange, Tensor, line, working};

/// How far SciPy extends an image before it finds a spline, for the modes that have no exact rule.
const MARGIN: usize = 12;
/// Positions are `i32`s, and a period is twice an axis.
const LONGEST_AXIS: usize = 1 << 29;

/// The spline through an image's samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Order {
    /// The nearest sample: SciPy's `order=0`.
    Nearest,
    /// Straight lines: `order=1`.
    Linear,
    /// A cubic spline: `order=3`, its default.
    #[default]
    Cubic,
}

#[derive(Clone, Copy)]
pub struct Spline(pub Order, pub Mode);

/// One of the coefficients that a point is made of, along one axis.
struct Tap {
    position: Tensor,
    /// Whether that is a coefficient, where it may be the constant.
    is_inside: Option<Tensor>,
    weight: Option<Tensor>,
}

impl Spline {
    fn margin(self) -> usize {
        if matches!(self, Self(Order::Cubic, Mode::Nearest | Mode::GridConstant(_))) { MARGIN } else { 0 }
    }

    /// The nearest sample is taken as it is, whatever its type.
    fn samples(self, x: &Tensor) -> Tensor {
        if self.0 == Order::Nearest { x.clone() } else { in_floats(x) }
    }

    fn finish(self, found: &Tensor, dtype: DType) -> Tensor {
        if self.0 == Order::Nearest { found.clone() } else { as_pixels(found, dtype) }
    }

    fn coefficients(self, x: Tensor, axis: usize) -> Result<Tensor> {
        match x.shape()[axis] {
            0 => {
                return Err(invalid(format_args!(
                    "axis {axis} of shape {:?} has no sample to interpolate",
                    x.shape()
                )));
            }
            len if len > LONGEST_AXIS => {
                return Err(too_large(len, LONGEST_AXIS as u128, "samples along an axis"));
            }
            _ if self.0 != Order::Cubic => return Ok(x),
            _ => {}
        }
        let (root, radius) = (3_f64.sqrt(), if x.dtype() == DType::F64 { 28_i32 } else { 13 });
        let weights = Vec::from_iter((-radius..=radius).map(|tap| root * (root - 2.0).powi(tap.abs())));
        let mode = match self.1 {
            Mode::Reflect | Mode::Nearest => Mode::Reflect,
            Mode::GridWrap => Mode::GridWrap,
            _ => Mode::Mirror,
        };
        filters::along(&extended(&x, axis, (self.margin(), self.margin()), self.1)?, axis, &weights, mode)
    }

    /// For points at `whole + fraction`, among `len` coefficients.
    fn taps(self, whole: &Tensor, fraction: &Tensor, len: usize) -> Result<Vec<Tap>> {
        let (rest, centre) = (1.0 - fraction, |t: &Tensor| horner(t, &[0.5, -1.0]) * t.square() + 2.0 / 3.0);
        let (first, weights) = match self.0 {
            Order::Nearest => (whole + fraction.ge(0.5).cast(DType::I32), vec![None]),
            Order::Linear => (whole.clone(), vec![Some(rest), Some(fraction.clone())]),
            Order::Cubic => (
                whole - 1.0,
                [rest.powi(3) * (1.0 / 6.0), centre(fraction), centre(&rest), fraction.powi(3) * (1.0 / 6.0)]
                    .map(Some)
                    .into(),
            ),
        };
        let (len, last) = (len as f64, (len - 1) as f64);
        let period = match self.1 {
            Mode::Reflect => 2.0 * len,
            Mode::Mirror => (2.0 * last).max(1.0),
            _ => len,
        };
        // A division is slow, so only the first tap takes one. Each later one is a step on.
        let mut phase = (&first + self.margin() as f64).floor_mod(&first.constant(period))?;
        let tap = |(weight, number): (Option<Tensor>, usize)| {
            let at = &first + (number + self.margin()) as f64;
            let position = match self.1 {
                Mode::Nearest | Mode::GridConstant(_) => at.clone(),
                // These have their points within the image.
                Mode::Constant(_) | Mode::Wrap => at.abs().minimum(2.0 * last - at.abs()).abs(),
                Mode::GridWrap => phase.clone(),
                Mode::Reflect => phase.minimum(period - 1.0 - &phase),
                Mode::Mirror => phase.minimum(period - &phase),
            };
            phase = phase.lt(period - 1.0).select(&phase + 1.0, 0.0);
            let is_inside = matches!(self.1, Mode::GridConstant(_)).then(|| at.ge(0.0) & at.le(last));
            Ok(Tap { position: position.maximum(0.0).minimum(last).cast(DType::U32), is_inside, weight })
        };
        weights.into_iter().zip(0..).map(tap).collect()
    }

    /// The sum over `taps` of what `read` gives for each one's position. That has this many more `axes` than a tap.
    fn blend(self, taps: &[Tap], axes: usize, read: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        let term = |Tap { position, is_inside, weight }: &Tap| {
            let mut value = read(position)?;
            if let (Some(is_inside), Mode::GridConstant(outside)) = (is_inside, self.1) {
                value = with_more_axes(is_inside, axes)?.select(value, outside);
            }
            weight.iter().try_fold(value, |value, weight| {
                Ok(with_more_axes(&weight.cast(value.dtype()), axes)? * value)
            })
        };
        Ok(taps
            .iter()
            .map(term)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .reduce(|a, b| a + b)
            .expect("there is a tap"))
    }

    /// The image at some points, which have `coordinates` along its first axes. The result has the points' axes, then its others.
    fn at_points(self, x: &Tensor, coordinates: &[Tensor], shape: &[usize]) -> Result<Tensor> {
        let (count, rest) = (coordinates.len(), &x.shape()[coordinates.len()..]);
        if checked_len(&[shape, rest].concat())? == 0 {
            return Ok(x.zeros(x.dtype(), &[shape, rest].concat()));
        }
        let all = (0..count).try_fold(self.samples(x), |x, axis| self.coefficients(x, axis))?;
        let lens = &all.shape()[..count];
        check_positions(lens.iter().product())?;
        let flat = all.reshape(&[&[lens.iter().product()], rest].concat())?;
        let inputs = [std::slice::from_ref(&flat), coordinates].concat();
        let found = crate::transform::call(&inputs, &mut |given| {
            let (mut taps, mut is_inside) = (Vec::new(), given[0].constant(0.0).eq(0.0));
            for ((own, &len), &samples) in given[1..].iter().zip(lens).zip(x.shape()) {
                let (last, own) = ((samples - 1) as f64, own.broadcast_to(shape)?);
                let is_within = own.ge(0.0) & own.le(last);
                let own = if self.1 == Mode::Wrap {
                    is_within.select(&own, own.floor_mod(&own.constant(last.max(1.0)))?)
                } else {
                    own
                };
                let whole = own.floor().maximum(-(LONGEST_AXIS as f64)).minimum(LONGEST_AXIS as f64);
                taps.push(self.taps(&whole.cast(DType::I32), &(&own - own.floor()), len)?);
                is_inside = is_inside & is_within;
            }
            let found = self.blend_all(&given[0], &taps, lens, &given[0].zeros(DType::U32, shape))?;
            Ok(vec![if let Mode::Constant(outside) = self.1 {
                with_more_axes(&is_inside, rest.len())?.select(found, outside)
            } else {
                found
            }])
        })?;
        Ok(self.finish(&found[0], x.dtype()))
    }

    /// `outer` is each point's position along the axes before those of these `taps`.
    fn blend_all(self, flat: &Tensor, taps: &[Vec<Tap>], lens: &[usize], outer: &Tensor) -> Result<Tensor> {
        let Some(own) = taps.first() else {
            return flat.take(&outer.clone().positions_below(flat.shape()[0]), 0, Some(OutOfRange::Clip));
        };
        self.blend(own, flat.rank() - 1, |position| {
            self.blend_all(flat, &taps[1..], &lens[1..], &(outer * lens[0] as f64 + position))
        })
    }

    pub fn map_coordinates(self, x: &Tensor, coordinates: &Tensor) -> Result<Tensor> {
        x.check_same_device(coordinates)?;
        let Some((_, shape)) = coordinates.shape().split_first().filter(|(count, _)| **count == x.rank())
        else {
            return Err(mismatch(
                x.shape(),
                coordinates.shape(),
                "the first axis of the `coordinates` needs one row for each axis of the image",
            ));
        };
        let rows = (0..x.rank()).map(|axis| coordinates.widened().stretch(0, axis, 1).reshape(shape));
        self.at_points(x, &rows.collect::<Result<Vec<_>>>()?, shape)
    }

    /// Element `o` of the result is the image at `matrix × o`, plus the last column if it has one more.
    pub fn affine(self, x: &Tensor, matrix: &Tensor, shape: &[usize]) -> Result<Tensor> {
        x.check_same_device(matrix)?;
        let (rank, matrix) =
            (x.rank(), if matrix.rank() == 1 { matrix.widened().diagflat(0)? } else { matrix.widened() });
        if shape.len() != rank
            || ![[rank, rank], [rank, rank + 1], [rank + 1, rank + 1]].iter().any(|own| own == matrix.shape())
        {
            let expected = "for n axes, the `matrix` is [n], [n, n], [n, n + 1] or [n + 1, n + 1], and the result has n axes";
            return Err(mismatch(x.shape(), matrix.shape(), expected));
        }
        let entry = |row: usize, column: usize| {
            matrix.padded_slice(1, column as isize, 1)?.stretch(0, row, 1).reshape(&[])
        };
        self.at_points(x, &mapped(shape, &entry)?, shape)
    }

    pub fn rotate(self, x: &Tensor, degrees: f64, axes: &[usize], is_reshaped: bool) -> Result<Tensor> {
        require(degrees.is_finite(), "degrees", "finite", degrees)?;
        require(axes.len() == 2, "axes", "two", axes.len())?;
        let (down, across) = (axes[0].min(axes[1]), axes[0].max(axes[1]));
        // A quarter turn is exact, or its last samples could fall outside.
        let exact = |own: f64| if degrees % 90.0 == 0.0 { own.round() } else { own };
        let (sin, cos) = (degrees % 360.0).to_radians().sin_cos();
        let (turn, old) = (
            [[exact(cos), exact(sin)], [-exact(sin), exact(cos)]],
            [down, across].map(|axis| x.shape()[axis]),
        );
        let grown =
            turn.map(|row| (row[0].abs() * old[0] as f64 + row[1].abs() * old[1] as f64 + 0.5) as usize);
        let (new, middle) = (if is_reshaped { grown } else { old }, |len: usize| (len as f64 - 1.0) / 2.0);
        let offsets = [0, 1]
            .map(|row| middle(old[row]) - turn[row][0] * middle(new[0]) - turn[row][1] * middle(new[1]));
        let like = x.zeros(if x.dtype().is_float() { working(x.dtype()) } else { DType::F32 }, &[]);
        let entry =
            |row: usize, column: usize| Ok(like.constant(*turn[row].get(column).unwrap_or(&offsets[row])));
        let turned =
            self.at_points(&x.move_axis(down, 0).move_axis(across, 1), &mapped(&new, &entry)?, &new)?;
        Ok(turned.move_axis(1, across).move_axis(0, down))
    }

    /// One axis at a time. If it `is_by_cells`, the edges of the old and new cells meet, and otherwise the first and last samples.
    fn stretched(self, x: &Tensor, shape: &[usize], is_by_cells: bool) -> Result<Tensor> {
        let mut axes = Shape::from_iter((0..x.rank()).filter(|&axis| shape[axis] != x.shape()[axis]));
        // A gather along the last axis costs most, so it comes where the image is smallest.
        axes.sort_by_key(|&axis| if shape[axis] < x.shape()[axis] { axis } else { 2 * x.rank() - axis });
        axes.into_iter().try_fold(x.clone(), |x, axis| {
            let (old, new) = (x.shape()[axis] as f64, shape[axis] as f64);
            let (all, places) = (self.coefficients(x, axis)?, line(axis + 2, axis, shape[axis]));
            // The later axes are gathered as one row.
            let (rest, whole_shape) =
                (all.shape()[axis + 1..].iter().product(), all.shape_with(axis, &[shape[axis]]));
            let all = all.reshape(&[&all.shape()[..=axis], &[rest]].concat())?;
            check_positions(shape[axis])?;
            // As a fraction of integers, each position is the same on every device.
            let (rise, start, run) = if is_by_cells {
                (2.0 * old, old - new, 2.0 * new)
            } else {
                (old - 1.0, 0.0, (new - 1.0).max(1.0))
            };
            let numerators = Tensor::iota(all.device(), &places).cast(DType::I64) * rise + start;
            let (run, floats) = (numerators.constant(run), in_floats(&all).dtype());
            let rest = numerators.floor_mod(&run)?;
            let fraction = if self.0 == Order::Nearest {
                (rest * 2.0).ge(&run).cast(floats)
            } else {
                rest.cast(floats) / run.cast(floats)
            };
            as_one(
                [&all, &numerators.floor_div(&run)?.cast(DType::I32), &fraction],
                |[all, whole, fraction]| {
                    self.blend(&self.taps(whole, fraction, all.shape()[axis])?, 0, |position| {
                        all.gather(axis, position)
                    })
                },
            )?
            .reshape(&whole_shape)
        })
    }

    pub fn zoom(self, x: &Tensor, factors: &[f64]) -> Result<Tensor> {
        factors.iter().try_for_each(|&own| {
            require(own >= 0.0 && own.is_finite(), "factor", "finite, and 0 or more", own)
        })?;
        let shape = Shape::from_iter(
            x.shape()
                .iter()
                .zip(factors)
                .map(|(&len, factor)| (len as f64 * factor).round_ties_even() as usize),
        );
        if x.device().check_new(x.dtype(), &shape).and_then(|_| checked_len(&shape))? == 0 {
            return Ok(x.zeros(x.dtype(), &shape));
        }
        Ok(self.finish(&self.stretched(&self.samples(x), &shape, false)?, x.dtype()))
    }

    /// An axis that shrinks is first blurred, unless the nearest sample is asked for.
    pub fn resize(self, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
        if shape.len() > x.rank() {
            return Err(mismatch(x.shape(), shape, "the new `shape` can have at most the image's axes"));
        }
        let (shape, samples) = ([shape, &x.shape()[shape.len()..]].concat(), self.samples(x));
        if x.device().check_new(x.dtype(), &shape).and_then(|_| checked_len(&shape))? == 0 {
            return Ok(x.zeros(x.dtype(), &shape));
        }
        let sigma = |(&old, &new): (&usize, &usize)| {
            if self.0 == Order::Nearest { 0.0 } else { (old as f64 / new as f64 - 1.0).max(0.0) / 2.0 }
        };
        let sigmas = Vec::from_iter(x.shape().iter().zip(&shape).map(sigma));
        let blurred = if self.0 == Order::Nearest {
            samples.clone()
        } else {
            filters::gaussian(&samples, &sigmas, &vec![0; x.rank()], 4.0, self.1)?
        };
        let mut found = self.stretched(&blurred, &shape, true)?;
        if self.0 == Order::Cubic {
            let axes = x.all_axes();
            found = found.clip(&samples.nanmin(&axes)?, &samples.nanmax(&axes)?)?;
        }
        Ok(self.finish(&found, x.dtype()))
    }
}

fn with_more_axes(x: &Tensor, count: usize) -> Result<Tensor> {
    x.reshape(&[x.shape(), &vec![1; count]].concat())
}

/// For each element of `shape`, its coordinates times a matrix of 0-d entries, whose last column is added.
fn mapped(shape: &[usize], entry: &dyn Fn(usize, usize) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    let coordinate = |row: usize| {
        (0..shape.len()).try_fold(entry(row, shape.len())?, |sum, axis| {
            check_positions(shape[axis])?;
            Ok(Tensor::iota(sum.device(), &line(shape.len(), axis, shape[axis])).cast(sum.dtype())
                * entry(row, axis)?
                + sum)
        })
    };
    checked_len(shape)?;
    (0..shape.len()).map(coordinate).collect()
}
