//! Random numbers that take more than one formula of a uniform one.
//!
//! An element makes attempts, each from its own part of one draw, until one is accepted. So it depends on nothing but its
//! position. The attempts are limited, and all fail for under 3 in 10⁹, which then give the mode.

use std::f64::consts::TAU;

use fusor_core::ir::Mark;
use fusor_core::{DType, Result};

use super::{as_one, horner, require, require_all};
use crate::check::mismatch;
use crate::transform::repeat;
use crate::{Draw, Exact, Tensor, working};

/// At worst, 95% of a gamma's attempts and 71% of a count's are accepted.
const GAMMA_ATTEMPTS: usize = 7;
const COUNT_ATTEMPTS: usize = 16;
/// A count with a smaller mean is found by adding up this many probabilities.
const SMALL_MEAN: f64 = 10.0;
const SMALL_TERMS: u8 = 40;

/// The value of a parameter that was given as a number.
fn known(parameter: &Tensor) -> Option<f64> {
    parameter
        .node
        .splat_element()
        .map(|bytes| Exact::from_bytes(parameter.dtype(), &bytes[..parameter.dtype().size()]).real())
}

/// Strictly between 0 and 1, from a random word.
fn open_fraction(word: &Tensor, like: &Tensor) -> Tensor {
    ((word.cast(like.dtype()) + 0.5) * 0.5f64.powi(32))
        .minimum(1.0 - like.by_width(f32::EPSILON, f64::EPSILON) / 2.0)
}

impl Draw<'_> {
    /// The parameter in its working type, if it suits the draw and is within these limits.
    fn parameter(
        &self,
        name: &str,
        own: &Tensor,
        [least, greatest]: [f64; 2],
        wanted: &str,
    ) -> Result<Tensor> {
        self.device.check_new(own.dtype(), self.shape)?;
        self.device.check_same(fusor_core::error::UNNAMED, own.device())?;
        let wide = own.widened();
        own.broadcast_to(self.shape).map_err(|_| {
            mismatch(self.shape, own.shape(), "a parameter must broadcast to the shape of the draw")
        })?;
        match known(own) {
            Some(value) => require((least..=greatest).contains(&value), name, wanted, value)?,
            None => require_all(
                &(wide.ge(least) & wide.le(greatest)),
                format!("every element of `{name}` must be {wanted}"),
            )?,
        }
        Ok(wide)
    }

    fn not_negative(&self, name: &str, own: &Tensor) -> Result<Tensor> {
        self.parameter(name, own, [0.0, own.by_width(f32::MAX, f64::MAX)], "finite, and 0 or more")
    }

    fn positive(&self, name: &str, own: &Tensor) -> Result<Tensor> {
        self.parameter(
            name,
            own,
            [own.by_width(f32::MIN_POSITIVE, f64::MIN_POSITIVE), own.by_width(f32::MAX, f64::MAX)],
            "finite and positive",
        )
    }

    /// The first of some `attempts` that is accepted, or else `fallback`. They use the parts from `first` on, from the last back.
    fn by_rejection(
        &self,
        (first, attempts): (usize, usize),
        fallback: &Tensor,
        attempt: &dyn Fn([Tensor; 4]) -> (Tensor, Tensor),
    ) -> Result<Tensor> {
        let step = |number: &Tensor, states: Vec<Tensor>, _| {
            let part = (first + attempts - 1) as f64 - number;
            let ((candidate, is_accepted), is_done) = (attempt(self.words_of_part(Some(&part))?), &states[1]);
            Ok(vec![(!is_done & &is_accepted).select(candidate, &states[0]), is_done | is_accepted])
        };
        let states = [fallback.broadcast_to(self.shape)?, fallback.zeros(DType::Bool, self.shape)];
        Ok(repeat(self.device, (attempts, None), &states, &[], &step)?.remove(0))
    }

    pub fn exponential(&self, scale: &Tensor) -> Result<Tensor> {
        Ok((self.standard_exponential(None, working(self.dtype))? * self.not_negative("scale", scale)?)
            .cast(self.dtype))
    }

    /// Above 0, with all the precision of `dtype` at both ends.
    pub(super) fn standard_exponential(&self, part: Option<&Tensor>, dtype: DType) -> Result<Tensor> {
        let [a, b, c, _] = self.words_of_part(part)?;
        let half = (a.cast(dtype) + (b.cast(dtype) + 0.5) * 0.5f64.powi(32)) * 0.5f64.powi(33);
        Ok(-(c & 1.0).eq(0.0).select(half.ln(), (-&half).ln_1p()))
    }

    /// A gamma variate as a factor and the logarithm of another, which for a tiny shape would vanish. By Marsaglia and Tsang.
    fn gamma_factors(&self, shape: &Tensor, first_part: usize) -> Result<[Tensor; 2]> {
        let own = shape.stop_gradient();
        let d = own.lt(1.0).select(&own + 1.0, &own) - 1.0 / 3.0;
        let slope = (&d * 9.0).sqrt().recip();
        let cube =
            self.by_rejection((first_part + 1, GAMMA_ATTEMPTS), &d.constant(1.0), &|[a, b, c, _]| {
                let normal = (open_fraction(&a, &d).ln() * -2.0).sqrt() * (open_fraction(&b, &d) * TAU).cos();
                let y = &normal * &slope;
                // `1 - v + ln v` for `v = (1 + y)³`, in which the first two powers of `y` cancel with the normal's square.
                let series =
                    horner(&y, &[1.0 / 9.0, -1.0 / 8.0, 1.0 / 7.0, -1.0 / 6.0, 1.0 / 5.0, -1.0 / 4.0])
                        * y.powi(4);
                let rest =
                    y.abs().lt(0.1).select(series, y.ln_1p() - horner(&y, &[1.0 / 3.0, -0.5, 1.0, 0.0]));
                ((&y + 1.0).powi(3), y.gt(-1.0) & open_fraction(&c, &d).ln().lt(rest * &d * 3.0))
            })?;
        let part = Tensor::splat(self.device, DType::U32, &[], &(first_part as u32).to_ne_bytes());
        let logarithm = match known(shape) {
            Some(1.0..) => d.constant(0.0),
            _ => own.lt(1.0).select(-self.standard_exponential(Some(&part), d.dtype())? / &own, 0.0),
        };
        Ok([(cube * d).marked(Mark::Missing("a draw, in its shape,"), &[shape]), logarithm])
    }

    pub fn gamma(&self, shape: &Tensor, scale: &Tensor) -> Result<Tensor> {
        let (shape, scale) = (self.not_negative("k", shape)?, self.not_negative("scale", scale)?);
        let [factor, logarithm] = self.gamma_factors(&shape, 0)?;
        Ok((factor * logarithm.exp() * scale).cast(self.dtype))
    }

    pub fn beta(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let (a, b) = (self.positive("a", a)?, self.positive("b", b)?);
        let ([a, of_a], [b, of_b]) =
            (self.gamma_factors(&a, 0)?, self.gamma_factors(&b, 1 + GAMMA_ATTEMPTS)?);
        Ok(((a / b).ln() + (of_a - of_b)).sigmoid().cast(self.dtype))
    }

    pub fn poisson(&self, mean: &Tensor) -> Result<Tensor> {
        let (limit, wanted) = if mean.dtype() == DType::F64 {
            (1e9, "from 0 to 1e9")
        } else {
            (1e7, "from 0 to 1e7, or in f64 to 1e9")
        };
        let (given, mean) =
            (known(mean), self.parameter("mean", mean, [0.0, limit], wanted)?.stop_gradient());
        let small = || self.by_inversion([&(-&mean).exp(), &mean, &mean.constant(0.0)]);
        // Hörmann's transformed rejection.
        let large = || {
            let mean = mean.maximum(SMALL_MEAN);
            let b = mean.sqrt() * 2.53 + 0.931;
            let hat = Hat {
                a: &b * 0.02483 - 0.059,
                height: 1.1328 / (&b - 3.4) + 1.1239,
                b,
                centre: &mean + 0.43,
            };
            self.under(&hat, &mean.constant(f64::INFINITY), &|k| log_poisson(k, &mean, k - &mean))
        };
        by_size(given, &mean, small, large)
    }

    pub fn binomial(&self, trials: u32, probability: &Tensor) -> Result<Tensor> {
        let (given, p) = (
            known(probability),
            self.parameter("p", probability, [0.0, 1.0], "from 0 to 1")?.stop_gradient(),
        );
        require(
            p.dtype() == DType::F64 || trials <= 1 << 24,
            "n",
            "at most 2²⁴ unless `p` is an f64",
            trials,
        )?;
        let (n, rare) = (f64::from(trials), p.minimum(1.0 - &p));
        let (mean, odds) = (&rare * n, &rare / (1.0 - &rare));
        let small =
            || Ok(self.by_inversion([&((-&rare).ln_1p() * n).exp(), &(&odds * n), &odds])?.minimum(n));
        let large = || {
            let mean = mean.maximum(SMALL_MEAN);
            let (spread, others) = ((&mean * (1.0 - &rare)).sqrt(), (n - &mean).maximum(SMALL_MEAN));
            // Successes and failures are two Poisson counts of a known sum.
            let log_weight =
                |k: &Tensor| log_poisson(k, &mean, k - &mean) + log_poisson(&(n - k), &others, &mean - k);
            let (b, mode) = (&spread * 2.53 + 1.15, (&mean + &rare).floor());
            let height = (5.1 / &b + 2.83) * spread * log_weight(&mode).exp();
            self.under(
                &Hat { a: &b * 0.0248 + &rare * 0.01 - 0.0873, b, centre: &mean + 0.5, height },
                &p.constant(n),
                &log_weight,
            )
        };
        let count = by_size(given.map(|p| n * p.min(1.0 - p)), &mean, small, large)?;
        Ok(p.gt(0.5).select(n - &count, &count))
    }

    /// How many of the sums of the probabilities a uniform number passes. Each is `(rise - fall * k) / (k + 1)` times the last.
    fn by_inversion(&self, [first, rise, fall]: [&Tensor; 3]) -> Result<Tensor> {
        let uniform = open_fraction(&self.words_of_part(None)?[0], first);
        as_one([&uniform, first, rise, fall], |[uniform, first, rise, fall]| {
            let (mut term, mut sum, mut count) = (first.clone(), first.clone(), uniform.filled(0.0));
            for k in (0..SMALL_TERMS).map(f64::from) {
                term = term * (rise - fall * k) * (k + 1.0).recip();
                // A sum that has stopped growing may be a rounding short of 1.
                let next = &sum + &term;
                count = count + next.gt(&sum).select(&sum, 2.0).lt(uniform).cast(uniform.dtype());
                sum = next;
            }
            Ok(count.cast(DType::U32))
        })
    }

    /// A count of at most `greatest`, with these weights.
    fn under(
        &self,
        Hat { a, b, centre, height }: &Hat,
        greatest: &Tensor,
        log_weight: &dyn Fn(&Tensor) -> Tensor,
    ) -> Result<Tensor> {
        let (whole, rest) = (centre.floor(), centre.fract());
        let count = self.by_rejection((1, COUNT_ATTEMPTS), &whole, &|[u, v, ..]| {
            let u = open_fraction(&u, a) - 0.5;
            let room = 0.5 - u.abs();
            let k = ((a * 2.0 / &room + b) * u + &rest).floor() + &whole;
            let level = (open_fraction(&v, a) * height / (a / room.square() + b)).ln();
            let is_accepted = k.ge(0.0) & k.le(greatest) & level.le(log_weight(&k));
            (k, is_accepted)
        });
        Ok(count?.cast(DType::U32))
    }
}

/// The bound on a count's probabilities, in Hörmann's letters.
struct Hat {
    a: Tensor,
    b: Tensor,
    centre: Tensor,
    height: Tensor,
}

/// One way for a small `mean` and another for the rest. If it is `known`, only one is recorded.
fn by_size(
    known: Option<f64>,
    mean: &Tensor,
    small: impl Fn() -> Result<Tensor>,
    large: impl Fn() -> Result<Tensor>,
) -> Result<Tensor> {
    match known {
        Some(..SMALL_MEAN) => small(),
        Some(_) => large(),
        None => Ok(mean.lt(SMALL_MEAN).select(small()?, large()?)),
    }
}

/// The logarithm of the probability of `k`, which is `excess` above the `mean`. In Stirling's series its large terms cancel exactly.
fn log_poisson(k: &Tensor, mean: &Tensor, excess: Tensor) -> Tensor {
    let (next, excess) = (k + 1.0, excess + 1.0);
    let series = horner(&next.recip().square(), &[1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0]) / &next;
    &excess - k * (&excess / mean).ln_1p() - (next * TAU).ln() * 0.5 - series
}
