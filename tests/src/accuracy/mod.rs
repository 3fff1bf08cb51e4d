//! Measures the error of the maths functions, in units in the last place of the true value.

mod functions;
mod operands;
mod search;
mod table;

pub use functions::Function;
use fusor::{AnyArray, Array, DType, Device, Float, Result, bf16, f16};
use rayon::prelude::*;
pub use table::main;

use crate::oracle::{format_of, least_normal, round_to, ulp};

/// Functions that are evaluated together, which saves compiling a kernel for each.
const BATCH: usize = 9;

/// How hard to look for errors.
#[derive(Clone, Copy)]
pub struct Effort {
    /// The operands that are drawn for each function.
    pub samples: usize,
    /// Whether to try every `f32` too, on a device that has `f64`.
    pub exhaustive: bool,
}

/// The greatest error of a function.
#[derive(Clone, Copy, Debug)]
pub struct Worst {
    pub function: Function,
    pub ulps: f64,
    pub bound: f64,
    pub operands: [f64; 2],
    pub found: f64,
}

impl std::fmt::Display for Worst {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { function, ulps, bound, operands, found } = *self;
        let (name, truth) = (function.name(), function.reference(operands));
        let operands = &operands[..1 + usize::from(function.is_binary())];
        write!(
            f,
            "{name} of {operands:?} is {found:?}, not {truth:?}: {ulps:.3} ulp, where {bound} is promised"
        )
    }
}

/// The greatest error of each function in one float type.
pub fn measure(device: &Device, dtype: DType, functions: &[Function], effort: Effort) -> Result<Vec<Worst>> {
    let measure = match dtype {
        DType::F16 => measure_batch::<f16>,
        DType::BF16 => measure_batch::<bf16>,
        DType::F32 => measure_batch::<f32>,
        _ => measure_batch::<f64>,
    };
    let batches = functions.par_chunks(BATCH).map(|batch| measure(device, batch, effort));
    Ok(batches.collect::<Result<Vec<_>>>()?.concat())
}

fn measure_batch<T: Float>(device: &Device, functions: &[Function], effort: Effort) -> Result<Vec<Worst>> {
    let (dtype, ieee) = (T::DTYPE, device.info().ieee);
    let searches = effort.exhaustive && dtype == DType::F32 && device.supports(DType::F64);
    let draw = |&function: &Function| {
        let mut operands = operands::operands(function, dtype, effort.samples);
        if searches && !function.is_binary() {
            operands.extend(fusor::with_device(device, || search::finalists(function, ieee))?);
        }
        let upload = |side: usize| {
            device.from_vec(operands.iter().map(|pair| T::from_f64(pair[side])).collect(), [operands.len()])
        };
        Ok((function, function.apply(&upload(0)?, &upload(1)?)?, operands))
    };
    let trials: Vec<(Function, Array<T>, _)> = functions.par_iter().map(draw).collect::<Result<_>>()?;
    device
        .resolve_batch(&trials.iter().map(|(_, results, _)| results as &dyn AnyArray).collect::<Vec<_>>())?;

    let judge = |(function, results, operands): (Function, Array<T>, Vec<[f64; 2]>)| {
        let each = operands.into_par_iter().zip(results.to_vec()?).map(|(operands, found)| {
            let (found, bound) = (found.to_f64().expect("a float widens"), function.bound(dtype, ieee));
            let ulps = if ieee { strict_error } else { relaxed_error }(function, dtype, operands, found);
            Worst { function, ulps, bound, operands, found }
        });
        Ok(each.max_by(|a, b| a.ulps.total_cmp(&b.ulps)).expect("there are special values"))
    };
    trials.into_par_iter().map(judge).collect()
}

fn strict_error(function: Function, dtype: DType, operands: [f64; 2], found: f64) -> f64 {
    let truth = function.reference(operands);
    let wrong_zero =
        truth == 0.0 && found == 0.0 && truth.to_bits() != found.to_bits() && !function.is_formula();
    if wrong_zero { f64::INFINITY } else { distance(function, dtype, operands, truth, found) }
}

/// Where a subnormal operand or result may count as zero, and zeros have either sign.
fn relaxed_error(function: Function, dtype: DType, [x, y]: [f64; 2], found: f64) -> f64 {
    let normal = least_normal(if dtype == DType::F64 { dtype } else { DType::F32 });
    let readings = |x: f64| [x, 0.0, -0.0].into_iter().take(if x.abs() < normal { 3 } else { 1 });
    let errors = readings(x).flat_map(|x| readings(y).map(move |y| [x, y])).map(|operands| {
        let truth = function.reference(operands);
        let flushed = found == 0.0 && truth.abs() < normal;
        if flushed { 0.0 } else { distance(function, dtype, operands, truth, found) }
    });
    errors.fold(f64::INFINITY, f64::min)
}

fn distance(function: Function, dtype: DType, [x, _]: [f64; 2], truth: f64, found: f64) -> f64 {
    if truth.is_nan() || found.is_nan() {
        return if truth.is_nan() == found.is_nan() { 0.0 } else { f64::INFINITY };
    }
    if found.is_infinite() && found == round_to(dtype, truth) {
        return 0.0;
    }
    // Infinity is the number after the greatest. Halving keeps that one finite.
    let top = libm::scalbn(1.0, format_of(dtype).1);
    let gap = match found.is_infinite() {
        true => (top.copysign(found) - truth / 2.0).abs() * 2.0,
        false => (found - truth).abs(),
    };
    let size = truth.abs().max(function.least_size(x));
    // In `f64` the reference is itself rounded.
    gap / ulp(dtype, size.min(top)) + if dtype == DType::F64 { 0.5 } else { 0.0 }
}
