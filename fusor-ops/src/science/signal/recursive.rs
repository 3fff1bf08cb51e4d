//! Recursive filters, as matrix products over blocks of samples.
//!
//! A block's output is one matrix times its samples, plus another times the filter's state at its start. Those states follow
//! the same kind of recurrence, on a signal 64 times shorter. So one long channel is shared out like any large product.

use fusor_core::Result;

use super::matrix::Matrix;
use crate::check::{invalid, too_large};
use crate::science::{require, table};
use crate::{Method, Mode, Tensor, concat};

/// The numbers in a block.
const BLOCK: usize = 64;
const MOST_STATES: usize = 128;

/// A numerator and a denominator.
type Section<'a> = (&'a [f64], &'a [f64]);

/// For rows `x` and `s`, the output is `x direct + s observe`, and the next state is `x feed + s advance`.
struct System {
    direct: Matrix,
    feed: Matrix,
    observe: Matrix,
    advance: Matrix,
}

impl System {
    /// Of `sections` one after another, each in the transposed second direct form.
    fn of(sections: &[Section<'_>]) -> Result<Self> {
        let order = |(b, a): &Section<'_>| b.len().max(a.len()) - 1;
        let count: usize = sections.iter().map(order).sum();
        if count > MOST_STATES {
            return Err(too_large(count, MOST_STATES as u128, "delays of a recursive filter"));
        }
        // One step from each state alone, and last from an input alone. Each gives the next state, and then the output.
        let step = |only: usize| {
            let (state, mut value, mut next) =
                (|at: usize| f64::from(at == only), f64::from(only == count), Vec::new());
            for section @ (b, a) in sections {
                let (term, first, own) =
                    (|list: &[f64], k: usize| list.get(k).unwrap_or(&0.0) / a[0], next.len(), order(section));
                let delayed = |k: usize| if k < own { state(first + k) } else { 0.0 };
                let output = term(b, 0) * value + delayed(0);
                next.extend((1..=own).map(|k| term(b, k) * value - term(a, k) * output + delayed(k)));
                value = output;
            }
            next.into_iter().chain([value]).collect()
        };
        let steps: Vec<Vec<f64>> = (0..=count).map(step).collect();
        let part = |[row, rows, column, columns]: [usize; 4]| {
            Matrix::from_fn(rows, columns, |i, j| steps[row + i][column + j])
        };
        let [direct, feed, observe, advance] =
            [[count, 1, count, 1], [count, 1, 0, count], [0, count, count, 1], [0, count, 0, count]]
                .map(part);
        Ok(Self { direct, feed, observe, advance })
    }

    /// The same filter, in states whose length never grows from one step to the next.
    ///
    /// A sharp filter's usual states are nearly equal, and a rounding of one grows a millionfold. Each pass here doubles the steps
    /// over which the squares of the state are summed, and makes that sum the new squared length.
    fn balanced(mut self, len: usize) -> Self {
        let mut power = self.advance.clone();
        for _ in 0..len.ilog2() {
            if !(1e-3..1e30).contains(&power.largest()) {
                break;
            }
            let [root, inverse] = power.root_of_one_plus_square();
            (self.feed, self.observe) = (&self.feed * &root, &inverse * &self.observe);
            [self.advance, power] = [&self.advance, &power].map(|own| &(&inverse * own) * &root);
            power = &power * &power;
        }
        // Outputs of the states' own size neither vanish nor overflow before the result does.
        let size = self.observe.largest().max(f64::MIN_POSITIVE);
        self.observe.values.iter_mut().for_each(|value| *value /= size);
        self.feed.values.iter_mut().for_each(|value| *value *= size);
        self
    }

    /// From rest, for `x` as `[channels, steps, inputs]`.
    fn run(&self, x: &Tensor) -> Result<Tensor> {
        let (&[channels, steps, inputs], states) = (x.shape(), self.advance.rows) else {
            unreachable!("it has three axes")
        };
        let (outputs, len) = (self.direct.columns, (BLOCK / inputs).max(2).min(steps));
        let powers = Vec::from_iter(
            std::iter::successors(Some(Matrix::identity(states)), |power| Some(power * &self.advance))
                .take(len + 1),
        );
        let (fed, seen) = (
            Vec::from_iter(powers.iter().map(|power| &self.feed * power)),
            Vec::from_iter(powers.iter().map(|power| power * &self.observe)),
        );
        let echoes = Vec::from_iter(
            [self.direct.clone()].into_iter().chain(fed.iter().map(|own| own * &self.observe)),
        );
        let times = |x: &Tensor, columns: usize, entry: &dyn Fn(usize, usize) -> f64| {
            x.matmul(&table(x, &[x.width(), columns], Matrix::from_fn(x.width(), columns, entry).values)?)
        };
        let count = steps.div_ceil(len);
        let blocks = x.padded_slice(1, 0, count * len)?.reshape(&[channels * count, len * inputs])?;
        let echo = |i: usize, j: usize| {
            (j / outputs).checked_sub(i / inputs).map_or(0.0, |lag| echoes[lag][[i % inputs, j % outputs]])
        };
        let mut found = times(&blocks, len * outputs, &echo)?;
        if count > 1 && states > 0 {
            let added = times(&blocks, states, &|i, j| fed[len - 1 - i / inputs][[i % inputs, j]])?;
            let (direct, same) = (Matrix::from_fn(states, states, |_, _| 0.0), Matrix::identity(states));
            let carry = Self { direct, feed: same.clone(), observe: same, advance: powers[len].clone() };
            let starts = carry.run(&added.reshape(&[channels, count, states])?)?.reshape(added.shape())?;
            found = found + times(&starts, len * outputs, &|i, j| seen[j / outputs][[i, j % outputs]])?;
        }
        Ok(found.reshape(&[channels, count * len, outputs])?.stretch(1, 0, steps))
    }
}

fn check(sections: &[Section<'_>]) -> Result<()> {
    let is_finite = |list: &[f64]| !list.is_empty() && list.iter().all(|own| own.is_finite());
    match sections.iter().find(|(b, a)| !(is_finite(b) && is_finite(a)) || a[0] == 0.0) {
        Some((b, a)) => Err(invalid(format_args!(
            "the coefficients must be finite, and the first of `a` not 0; `b` is {b:?} and `a` is {a:?}"
        ))),
        None => Ok(()),
    }
}

/// Along the last axis of real floats that are not empty.
fn filtered(sections: &[Section<'_>], x: &Tensor) -> Result<Tensor> {
    let (last, len, system) = (x.rank() - 1, x.width(), System::of(sections)?);
    // A product would spread a NaN to the start of its block too. So it is left out, and all after it are made NaN.
    let (is_finite, position) = (x.is_finite(), x.positions_along(last)?);
    let found = system.balanced(len).run(&is_finite.select(x, 0.0).reshape(&[x.len() / len, len, 1])?)?;
    Ok(position
        .lt(is_finite.select(len as f64, &position).min(&[last])?)
        .select(found.reshape(x.shape())?, f64::NAN))
}

/// `work` on each part of `x` in its working type, with `axis` last.
pub(super) fn on_rows(x: &Tensor, axis: usize, work: &dyn Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    Ok(x.widened().along_last(axis, |x| x.try_each_part(work))?.cast(x.dtype()))
}

pub fn lfilter(b: &[f64], a: &[f64], x: &Tensor, axis: usize) -> Result<Tensor> {
    check(&[(b, a)])?;
    on_rows(x, axis, &|x| {
        let last = x.rank() - 1;
        let convolved = |by: f64| {
            let weights = table(x, &[b.len()], b.iter().map(|own| own / by))?;
            Ok::<_, fusor_core::Error>(x.convolve(&weights, Mode::Full, &[last], Method::Auto)?.stretch(
                last,
                0,
                x.width(),
            ))
        };
        match a.len() {
            _ if x.is_empty() => Ok(x.clone()),
            1 => convolved(a[0]),
            poles if b.len() > poles.max(BLOCK) => filtered(&[(&[1.0], a)], &convolved(1.0)?),
            _ => filtered(&[(b, a)], x),
        }
    })
}

fn sections_of(sos: &[[f64; 6]]) -> Result<Vec<Section<'_>>> {
    let sections = Vec::from_iter(sos.iter().map(|own| own.split_at(3)));
    require(!sos.is_empty(), "sos", "at least one section", "none")
        .and_then(|()| check(&sections))
        .map(|()| sections)
}

pub fn sosfilt(sos: &[[f64; 6]], x: &Tensor, axis: usize) -> Result<Tensor> {
    let sections = sections_of(sos)?;
    on_rows(x, axis, &|x| if x.is_empty() { Ok(x.clone()) } else { filtered(&sections, x) })
}

/// Each way starts as if its first sample had always been there, on a signal that is continued by half a turn about each end.
pub fn sosfiltfilt(sos: &[[f64; 6]], x: &Tensor, axis: usize) -> Result<Tensor> {
    let (sections, len) = (sections_of(sos)?, x.shape()[axis]);
    let unused = [2, 5].map(|at| sos.iter().filter(|own| own[at] == 0.0).count());
    let margin = 3 * (2 * sos.len() + 1 - unused[0].min(unused[1]));
    require(
        len > margin,
        "axis",
        format_args!("longer than the {margin} samples that this filter adds at each end"),
        len,
    )?;
    let gain: f64 = sections.iter().map(|(b, a)| b.iter().sum::<f64>() / a.iter().sum::<f64>()).product();
    require(gain.is_finite(), "sos", "a filter with a finite gain for a constant", gain)?;
    on_rows(x, axis, &|x| {
        let last = x.rank() - 1;
        let turned = |end: usize, start: usize| {
            Ok::<_, fusor_core::Error>(
                x.stretch(last, end, 1) * 2.0 - x.stretch(last, start, margin).flip(&[last])?,
            )
        };
        let one_way = |x: Tensor, _| {
            (filtered(&sections, &(&x - x.stretch(last, 0, 1)))? + x.stretch(last, 0, 1) * gain).flip(&[last])
        };
        let longer = concat(&[&turned(0, 1)?, x, &turned(len - 1, len - 1 - margin)?], last)?;
        Ok(if x.is_empty() {
            x.clone()
        } else {
            (0..2).try_fold(longer, one_way)?.stretch(last, margin, len)
        })
    })
}
