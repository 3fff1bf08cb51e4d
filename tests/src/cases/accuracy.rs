//! Every maths function is within its bound, over the whole range of each float type.

use crate::accuracy::{Effort, Function, measure};
use crate::prelude::*;

pub const CASES: &[Case] = cases![of_f32, of_f64, of_f16, of_bf16];

fn within_bounds(cx: &Context, dtype: DType) -> Outcome {
    cx.require(dtype)?;
    let errors = measure(
        &cx.device(),
        dtype,
        Function::ALL,
        Effort { samples: cx.size(2000, 10_000), exhaustive: false },
    )?;
    let over: Vec<_> =
        errors.iter().filter(|worst| worst.ulps > worst.bound).map(ToString::to_string).collect();
    ensure!(over.is_empty(), "\n{}", over.join("\n"));
    Ok(())
}

fn of_f32(cx: &Context) -> Outcome {
    within_bounds(cx, DType::F32)
}

fn of_f64(cx: &Context) -> Outcome {
    within_bounds(cx, DType::F64)
}

fn of_f16(cx: &Context) -> Outcome {
    cx.require_large()?;
    within_bounds(cx, DType::F16)
}

fn of_bf16(cx: &Context) -> Outcome {
    cx.require_large()?;
    within_bounds(cx, DType::BF16)
}
