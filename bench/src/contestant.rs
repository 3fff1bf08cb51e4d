//! fusor's side of the race: fills a case's inputs on a device, times it and reads its outputs.

use std::time::Instant;

use fusor::prelude::*;

use crate::cases::{Case, Twist};
use crate::formulas;
use crate::protocol::{Formula, GRAIN, ROUNDS, STREAM, measure};
use crate::reference::{Expected, stride};
use crate::results::{Counts, Outcome, Timing};

/// Times `case` on `device` and checks its results.
pub fn run(device: &Device, case: &Case, expected: &Expected) -> Outcome {
    let timed = with_device(device, || time(device, case));
    device.trim();
    match timed {
        Ok((timing, values)) => {
            expected.check(&values).map_or_else(Outcome::Failed, |()| Outcome::Timed(timing))
        }
        Err(error @ Error::UnsupportedDType { .. }) => Outcome::Skipped(error.to_string()),
        Err(error) => Outcome::Failed(error.to_string()),
    }
}

/// The array whose elements are [`element`](crate::protocol::element)'s, stored on the active device.
fn input(index: usize, shape: &[usize], twist: Twist) -> Result<Array<f32>> {
    if let (Twist::Sliced, &[height, width]) = (twist, shape) {
        return input(index, &[height + 1, width + 1], Twist::None)?.slice(s![1.., 1..]);
    }
    let start = index as u32 * STREAM;
    let counters = Array::<u32>::arange(start, start + shape.iter().product::<usize>() as u32, 1)?;
    let hash = ROUNDS.iter().fold(counters, |x, &(shift, factor)| (&x ^ (&x >> shift)) * factor);
    let values = (hash >> 8_u32).cast::<f32>()? * GRAIN + 0.1;
    let values = match twist {
        Twist::Scaled(factor) => values * factor,
        Twist::MaskedAbove(limit) => values.gt(limit)?.select(f32::NEG_INFINITY, &values)?,
        Twist::None | Twist::Sliced => values,
    };
    evaluated(values.reshape(shape)?)
}

fn evaluated<T: Element>(array: Array<T>) -> Result<Array<T>> {
    array.eval()?;
    Ok(array)
}

fn time(device: &Device, case: &Case) -> Result<(Timing, Vec<Vec<f64>>)> {
    let shapes = case.job.shapes.iter().enumerate();
    let x = shapes.map(|(index, shape)| input(index, shape, case.twist)).collect::<Result<Vec<_>>>()?;
    let clock = Clock { device, calls: case.job.calls };
    let all = |arrays: [Array<f32>; 3]| {
        device.resolve_batch(&[&arrays[0], &arrays[1], &arrays[2]]).map(|()| arrays)
    };
    match case.job.formula {
        // fusor does no algebra, so this reads and writes every element.
        Formula::Copy => clock.time(|| evaluated(&x[0] * 1.0)),
        Formula::Chain => clock.time(|| evaluated(formulas::chain(&x[0], &x[1], &x[2]))),
        Formula::BlackScholes => clock.time(|| {
            let [call, put] = formulas::black_scholes(&x[0], &x[1], &x[2]);
            device.resolve_batch(&[&call, &put])?;
            Ok([call, put])
        }),
        Formula::Distance => clock.time(|| evaluated(formulas::distance(&x[0], &x[1])?)),
        Formula::ColumnSum => clock.time(|| evaluated(x[0].sum(0)?)),
        Formula::Softmax => clock.time(|| evaluated(formulas::softmax(&x[0])?)),
        Formula::LayerNorm => clock.time(|| evaluated(formulas::layer_norm(&x[0], &x[1], &x[2])?)),
        Formula::TransposeAdd => clock.time(|| evaluated(&x[0] + x[1].t())),
        Formula::Heat => clock.time(|| evaluated(formulas::heat(&x[0])?)),
        Formula::CgStep => clock.time(|| all(formulas::cg_step(&x[0], &x[1], &x[2])?)),
        Formula::Nbody => clock.time(|| all(formulas::nbody(&x[0], &x[1], &x[2], &x[3])?)),
        Formula::NearestCentre => clock.time(|| evaluated(formulas::nearest_centre(&x[0], &x[1])?)),
        Formula::Tiny => clock.time(|| evaluated(formulas::tiny(&x[0], &x[1]))),
        Formula::Matmul => clock.time(|| evaluated(x[0].matmul(&x[1])?)),
        Formula::MatmulF16 => {
            let (a, b) = (evaluated(x[0].cast::<f16>()?)?, evaluated(x[1].cast::<f16>()?)?);
            clock.time(|| evaluated(a.matmul(&b)?))
        }
        Formula::Cumsum => clock.time(|| evaluated(x[0].cumsum(0)?)),
        Formula::Sort => clock.time(|| evaluated(x[0].sort(0)?)),
        Formula::Fft => clock.time(|| evaluated(fusor::fft::rfft(&x[0], -1)?)),
        Formula::Upload => {
            let host = x[0].to_vec()?;
            clock.time(|| evaluated(device.from_slice(&host, [host.len()])?))
        }
        Formula::Download => clock.time(|| x[0].to_vec()),
    }
}

struct Clock<'a> {
    device: &'a Device,
    calls: usize,
}

impl Clock<'_> {
    fn time<R: Sampled>(&self, call: impl Fn() -> Result<R>) -> Result<(Timing, Vec<Vec<f64>>)> {
        let device = self.device;
        device.sync()?;
        device.trim();
        device.reset_peak();
        let (before, start) = (device.stats(), Instant::now());
        let first = call()?;
        device.sync()?;
        let first_ms = start.elapsed().as_secs_f64() * 1e3;
        let after = device.stats();
        drop(first);
        let counts = Counts {
            kernels: after.kernels_launched - before.kernels_launched,
            peak_bytes: after.bytes_peak.saturating_sub(before.bytes_live),
            bytes_downloaded: after.bytes_downloaded - before.bytes_downloaded,
        };
        let (ms, last) = measure(self.calls, &call, || device.sync())?;
        Ok((Timing { ms, first_ms, counts: Some(counts) }, last.samples()?))
    }
}

/// A result whose outputs can be read at the checked positions.
trait Sampled {
    fn samples(&self) -> Result<Vec<Vec<f64>>>;
}

fn checked_elements<T: Element>(array: &Array<T>) -> Result<impl Iterator<Item = T>> {
    let (flat, step) = (array.flatten(), stride(array.len()) as isize);
    Ok(flat.slice(s![..;step])?.to_vec()?.into_iter().chain(flat.slice(s![..;-step])?.to_vec()?))
}

macro_rules! sampled_reals {
    ($($real:ty),*) => {$(
        impl Sampled for Array<$real> {
            fn samples(&self) -> Result<Vec<Vec<f64>>> {
                Ok(vec![checked_elements(self)?.map(f64::from).collect()])
            }
        }
    )*};
}
sampled_reals!(f32, f16, u32);

impl Sampled for Array<Complex<f32>> {
    fn samples(&self) -> Result<Vec<Vec<f64>>> {
        Ok(vec![checked_elements(self)?.flat_map(|z| [z.re.into(), z.im.into()]).collect()])
    }
}

impl<const N: usize> Sampled for [Array<f32>; N] {
    fn samples(&self) -> Result<Vec<Vec<f64>>> {
        Ok(self.iter().map(Sampled::samples).collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Sampled for Vec<f32> {
    fn samples(&self) -> Result<Vec<Vec<f64>>> {
        let step = stride(self.len());
        let elements = self.iter().step_by(step).chain(self.iter().rev().step_by(step));
        Ok(vec![elements.map(|&value| value.into()).collect()])
    }
}
